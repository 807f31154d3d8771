//! The (address, count, datatype) triple of MPI's calls, and its checks.

use ironrail_datatype::{Buffer, Datatype, Primitive};

use crate::error::{Error, Result, error};

/// No process maps its first page, so a displacement within it is not an absolute address.
const LOWEST_ADDRESS: isize = 4096;

/// `count` elements of `datatype` at `address`, as the program gave them.
#[derive(Clone, Copy, Debug)]
pub struct Data<'a> {
    /// The first element, or null (`MPI_BOTTOM`) if the type holds absolute addresses. Memory that is only sent is
    /// never written through it.
    pub address: *mut u8,
    /// The number of elements.
    pub count: i64,
    /// The layout of one element.
    pub datatype: &'a Datatype,
}

impl<'a> Data<'a> {
    /// No elements.
    pub const NONE: Data<'static> = Data::new(std::ptr::null(), 0, Primitive::Byte.datatype());

    /// Describes memory, and checks nothing.
    #[inline]
    pub const fn new(address: *const u8, count: i64, datatype: &'a Datatype) -> Data<'a> {
        Data { address: address.cast_mut(), count, datatype }
    }

    /// The same, `displacement` elements further on. A missing buffer stays null, so that the checks see it.
    #[inline]
    pub fn at_element(self, displacement: i64) -> Data<'a> {
        if self.is_missing() { self } else { self.at_byte(displacement.wrapping_mul(self.datatype.extent() as i64)) }
    }

    /// The same, `displacement` bytes further on. From a null address (`MPI_BOTTOM`), that is an absolute address.
    #[inline]
    pub fn at_byte(self, displacement: i64) -> Data<'a> {
        Data { address: self.address.wrapping_offset(displacement as isize), ..self }
    }

    /// Whether the address is null by mistake, and not as `MPI_BOTTOM`.
    #[inline]
    fn is_missing(self) -> bool {
        self.address.is_null() && self.datatype.true_lower_bound() < LOWEST_ADDRESS
    }

    /// Checks the count and the address.
    #[inline]
    pub fn buffer(self) -> Result<Buffer> {
        // A negative count becomes one too large for any type.
        match Buffer::new(self.address, self.count as usize, self.datatype) {
            Ok(buffer) if !self.is_missing() || buffer.is_empty() => Ok(buffer),
            _ => Err(invalid(self.address, self.count, self.datatype)),
        }
    }
}

#[cold]
#[inline(never)]
fn invalid(address: *mut u8, count: i64, datatype: &Datatype) -> Error {
    let Ok(elements) = usize::try_from(count) else {
        return error!(Count, "count {count} is negative; a count is 0 or more");
    };
    match Buffer::new(address, elements, datatype) {
        Err(overflow) => error!(Count, "{overflow}"),
        Ok(_) => error!(
            Buffer,
            "the buffer is null but its count is {count}; only an empty buffer may be null, or one whose \
             datatype holds addresses from MPI_Get_address"
        ),
    }
}

/// The outcome of one of [`Datatype`]'s constructors, in MPI's terms.
pub fn constructed(outcome: Result<Datatype, ironrail_datatype::Error>) -> Result<Datatype> {
    outcome.map_err(Error::datatype)
}

/// A packed copy of `buffer`. Running out of memory is an error, because the program chose the size.
///
/// # Safety
/// `buffer` is readable.
pub(super) unsafe fn packed_copy(buffer: Buffer) -> Result<Vec<u8>> {
    let len = buffer.len();
    let mut copy = Vec::new();
    copy.try_reserve_exact(len).map_err(|_| error!(NoMem, "no memory for a copy of a message of {len} bytes"))?;
    // SAFETY: the caller's promise; `pack` fills the `len` bytes just reserved.
    unsafe {
        buffer.pack(0, copy.as_mut_ptr(), len);
        copy.set_len(len);
    }
    Ok(copy)
}
