//! MPI's type constructors.
//!
//! Each fails if the new type's size, bounds or extent would be beyond `isize`. Blocks of length 0 leave no trace.

mod array;

pub use self::array::{Distribution, Order, Slice, Spread};
use crate::bounds::{Bounds, fit};
use crate::geometry::{Builder, Piece};
use crate::layout::Layout;
use crate::signature::{Field, Signature};
use crate::{Datatype, Error};

impl Datatype {
    /// `MPI_Type_contiguous`: `count` elements, one after the other.
    pub fn contiguous(&self, count: usize) -> Result<Datatype, Error> {
        self.hvector(1, count, 0)
    }

    /// `MPI_Type_vector`: `count` blocks of `length` elements, which begin `stride` elements apart.
    ///
    /// ```
    /// # use ironrail_datatype::Primitive;
    /// let column = Primitive::F64.datatype().vector(4, 1, 10)?;
    /// assert_eq!((column.size(), column.extent()), (32, 248));
    /// # Ok::<(), ironrail_datatype::Error>(())
    /// ```
    pub fn vector(&self, count: usize, length: usize, stride: isize) -> Result<Datatype, Error> {
        self.hvector(count, length, if count > 1 && length > 0 { self.in_bytes(stride as i128)? } else { 0 })
    }

    /// `MPI_Type_create_hvector`: `count` blocks of `length` elements, which begin `stride` bytes apart.
    pub fn hvector(&self, count: usize, length: usize, stride: isize) -> Result<Datatype, Error> {
        let (count, length) = if count == 0 || length == 0 { (0, 0) } else { (count, length) };
        let layout = self.layout();
        let bounds = layout.bounds.repeat(length, layout.extent, 0)?.repeat(count, stride, 0)?;
        Datatype::assemble(bounds, layout.signature.clone(), layout.elements(length).repeat(count, stride))
    }

    /// `MPI_Type_indexed` and its block form: blocks of (length, displacement), both in elements.
    pub fn indexed(&self, blocks: impl IntoIterator<Item = (usize, isize)>) -> Result<Datatype, Error> {
        let mut list = List::default();
        for (length, displacement) in blocks.into_iter().filter(|&(length, _)| length > 0) {
            list.push(length, self.in_bytes(displacement as i128)?, self)?;
        }
        list.finish()
    }

    /// `MPI_Type_create_hindexed` and its block form: blocks of (length in elements, displacement in bytes).
    pub fn hindexed(&self, blocks: impl IntoIterator<Item = (usize, isize)>) -> Result<Datatype, Error> {
        Datatype::structure(blocks.into_iter().map(|(length, displacement)| (length, displacement, self)))
    }

    /// `MPI_Type_create_struct`: blocks of (length in elements, displacement in bytes, type).
    pub fn structure<'a>(fields: impl IntoIterator<Item = (usize, isize, &'a Datatype)>) -> Result<Datatype, Error> {
        let mut list = List::default();
        for (length, displacement, datatype) in fields {
            list.push(length, displacement, datatype)?;
        }
        list.finish()
    }

    /// `MPI_Type_create_resized`: the same data within other bounds, which then stick to every type made of it.
    pub fn resized(&self, lower_bound: isize, extent: isize) -> Result<Datatype, Error> {
        let layout = self.layout();
        let markers = (Some(lower_bound), Some(fit(lower_bound as i128 + extent as i128)?));
        Datatype::assemble(Bounds { markers, ..layout.bounds }, layout.signature.clone(), layout.element.clone())
    }

    /// The same data, with MPI 1's `MPI_LB` or `MPI_UB` among it. Each sticks by itself.
    pub fn marked(&self, lower: Option<isize>, upper: Option<isize>) -> Result<Datatype, Error> {
        let layout = self.layout();
        let bounds = layout.bounds.join(&Bounds { markers: (lower, upper), ..Bounds::EMPTY })?;
        Datatype::assemble(bounds, layout.signature.clone(), layout.element.clone())
    }

    pub(crate) fn assemble(bounds: Bounds, signature: Signature, element: Piece) -> Result<Datatype, Error> {
        Layout::derived(bounds, signature, element).map(Datatype::derived)
    }

    /// The bytes that so many extents make.
    fn in_bytes(&self, extents: i128) -> Result<isize, Error> {
        fit(extents.saturating_mul(self.extent() as i128))
    }
}

/// A struct in the making.
struct List {
    bounds: Bounds,
    fields: Vec<Field>,
    pieces: Builder,
}

impl Default for List {
    fn default() -> List {
        List { bounds: Bounds::EMPTY, fields: Vec::new(), pieces: Builder::default() }
    }
}

impl List {
    fn push(&mut self, length: usize, displacement: isize, datatype: &Datatype) -> Result<(), Error> {
        let layout = datatype.layout();
        let block = layout.bounds.repeat(length, layout.extent, displacement)?;
        self.bounds = self.bounds.join(&block)?;
        Field::append(&mut self.fields, &layout.signature, block.size);
        self.pieces.push(layout.elements(length).moved(displacement));
        Ok(())
    }

    fn finish(self) -> Result<Datatype, Error> {
        Datatype::assemble(self.bounds, Signature::of(self.fields), self.pieces.finish())
    }
}
