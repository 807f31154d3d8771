//! The buffers of `mpi_f08`, which are array sections and may have gaps.
//!
//! The standard reads a section as if its elements were contiguous. So one that has gaps becomes a datatype, if the
//! call has one message whose datatype fits an element; and otherwise it is [copied](super::staging).

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::argument::{Word, handle};
use super::c;
use super::descriptor::{Array, Axis};
use super::staging::Stage;
use super::strings::terminated;

/// A buffer as C is to have it.
pub(super) enum Section {
    Contiguous(*mut u8),
    /// One element of this datatype, which is ours to free.
    Described(*mut u8, OwnType),
    Copied(Box<Stage>),
}

impl Section {
    /// `size` is the count and the datatype of what the call uses, which a description may replace if `may_describe`. The
    /// error says why there is no way.
    #[inline(always)]
    pub unsafe fn new<A: Array>(
        given: *const A,
        size: Option<(i64, c::Datatype)>,
        may_describe: bool,
        may_copy: bool,
        is_written: bool,
    ) -> Result<Section, &'static str> {
        // SAFETY: the module's contract.
        unsafe {
            let (base, element_len) = ((*given).address(), (*given).element_len());
            match A::gapped(given).filter(|_| size.is_none_or(|(count, _)| count > 0)) {
                None => Ok(Section::Contiguous(base)),
                Some(axes) => Section::with_gaps(base, element_len, axes, size, [may_describe, may_copy, is_written]),
            }
        }
    }

    #[inline(never)]
    unsafe fn with_gaps(
        base: *mut u8,
        element_len: usize,
        mut axes: Vec<Axis>,
        size: Option<(i64, c::Datatype)>,
        [may_describe, may_copy, is_written]: [bool; 3],
    ) -> Result<Section, &'static str> {
        let len = axes.iter().map(|axis| axis.len).product::<usize>() * element_len;
        if let Some((count, datatype)) = size
            && let Some([extent, start, end]) = bounds(datatype)
        {
            let last = (i128::from(count) - 1) * extent as i128;
            if last.min(0) + (start as i128) < 0 || last.max(0) + end as i128 > len as i128 {
                return Err("is shorter than the count says");
            }
            if may_describe && extent > 0 && end <= extent && element_len.is_multiple_of(extent as usize) {
                axes.insert(0, Axis { len: element_len / extent as usize, stride: extent });
                return Ok(Section::Described(base, describe(&axes, count as usize, datatype)?));
            }
        }
        if may_copy {
            // SAFETY: the module's contract.
            Ok(Section::Copied(Box::new(unsafe { Stage::new(base, element_len, axes, is_written) })))
        } else if may_describe {
            Err("has gaps, and the datatype reaches across its elements; give a contiguous array")
        } else {
            Err("has gaps, which this call cannot take; give a contiguous array")
        }
    }

    #[inline(always)]
    pub fn address(&self) -> *mut u8 {
        match self {
            Section::Contiguous(address) | Section::Described(address, _) => *address,
            Section::Copied(stage) => stage.address(),
        }
    }

    #[inline(always)]
    pub fn count<N: Word>(&self, given: N) -> N {
        if matches!(self, Section::Described(..)) { N::wrap(1) } else { given }
    }

    #[inline(always)]
    pub fn datatype(&self, given: i32) -> c::Datatype {
        if let Section::Described(_, datatype) = self { datatype.0 } else { handle(given) }
    }
}

/// A datatype that is freed when it is dropped. Requests, and types built on it, keep what they need.
pub(super) struct OwnType(c::Datatype);

impl OwnType {
    fn make(constructor: impl FnOnce(*mut c::Datatype) -> i32) -> Result<OwnType, &'static str> {
        let mut made = c::DATATYPE_NULL as c::Datatype;
        (constructor(&mut made) == c::SUCCESS)
            .then(|| OwnType(made))
            .ok_or("has gaps, and no datatype could be made for it")
    }
}

impl Drop for OwnType {
    fn drop(&mut self) {
        // SAFETY: the pointer is to our own field.
        unsafe { c::PMPI_Type_free(&mut self.0) };
    }
}

/// The extent of a datatype, and where its data starts and ends.
fn bounds(datatype: c::Datatype) -> Option<[isize; 3]> {
    let [mut lower, mut extent, mut start, mut len] = [0; 4];
    // SAFETY: C checks the handle, and the pointers are to locals.
    let is_known = datatype != c::DATATYPE_NULL as c::Datatype
        && unsafe {
            c::PMPI_Type_get_extent(datatype, &mut lower, &mut extent) == c::SUCCESS
                && c::PMPI_Type_get_true_extent(datatype, &mut start, &mut len) == c::SUCCESS
        };
    (is_known && len > 0).then_some([extent, start, start + len])
}

/// The datatype of the first `count` places on `axes`: some whole planes, then some whole rows, and so on.
fn describe(axes: &[Axis], mut count: usize, datatype: c::Datatype) -> Result<OwnType, &'static str> {
    let repeat = |times: usize, axis: &Axis, unit| {
        // SAFETY: C checks the handle, and the pointer is to a local.
        OwnType::make(|made| unsafe { c::PMPI_Type_create_hvector_c(times as i64, 1, axis.stride as i64, unit, made) })
    };
    let (mut pieces, mut unit) = (Vec::new(), None::<OwnType>);
    for (index, axis) in axes.iter().enumerate() {
        let (inner, is_last) = (unit.as_ref().map_or(datatype, |unit| unit.0), index + 1 == axes.len());
        let times = if is_last { count } else { count % axis.len };
        pieces.push((repeat(times, axis, inner)?, times as i64 * axis.stride as i64));
        (unit, count) = (Some(repeat(axis.len, axis, inner)?), count / axis.len);
    }
    let (mut types, mut places, mut place) = (Vec::new(), Vec::new(), 0);
    for (piece, len) in pieces.iter().rev() {
        types.push(piece.0);
        places.push(place);
        place += len;
    }
    let (len, mut ones) = (types.len() as i64, vec![1; types.len()]);
    // SAFETY: the arrays have that length, and the other pointers are to locals.
    unsafe {
        let join =
            |made| c::PMPI_Type_create_struct_c(len, ones.as_mut_ptr(), places.as_mut_ptr(), types.as_mut_ptr(), made);
        OwnType::make(join).map(|mut whole| {
            c::PMPI_Type_commit(&mut whole.0);
            whole
        })
    }
}

/// Gives an object's handler an `MPI_ERR_BUFFER` about the section `what`, and returns its code.
#[cold]
pub(super) fn refuse<H>(
    what: &'static str,
    why: &'static str,
    raise: unsafe extern "C" fn(H, i32) -> i32,
    object: H,
) -> i32 {
    static CODES: Mutex<BTreeMap<(&str, &str), i32>> = Mutex::new(BTreeMap::new());
    let known = CODES.lock().get(&(what, why)).copied();
    let mut code = known.unwrap_or(c::ERR_BUFFER);
    // SAFETY: C checks the handle, and the pointers are to locals.
    unsafe {
        if known.is_none() && c::PMPI_Add_error_code(c::ERR_BUFFER, &mut code) == c::SUCCESS {
            c::PMPI_Add_error_string(code, terminated(format!("{what} {why}").as_bytes()).as_mut_ptr());
            CODES.lock().insert((what, why), code);
        }
        raise(object, code);
    }
    code
}
