//! Packing and unpacking.

use ironrail::Result;
use ironrail::raw::{Comm, Packed, Representation};

use crate::argument::{Address, Integer, Out};
use crate::handle::{AnyType, Type};
use crate::{Abi, Calls};

impl<A: Abi> Calls<A> {
    /// `MPI_Pack`.
    pub fn pack(
        inbuf: Address<A>,
        incount: i64,
        datatype: Type,
        outbuf: Address<A>,
        outsize: i64,
        position: Out<impl Integer>,
        _: &Comm,
    ) -> Result<()> {
        let data = inbuf.data(incount, datatype)?;
        // SAFETY: the promise of `Address`.
        advance(outbuf, outsize, position, |packed| unsafe { Representation::Native.pack(data, packed) })
    }

    /// `MPI_Unpack`.
    pub fn unpack(
        inbuf: Address<A>,
        insize: i64,
        position: Out<impl Integer>,
        outbuf: Address<A>,
        outcount: i64,
        datatype: Type,
        _: &Comm,
    ) -> Result<()> {
        let data = outbuf.data(outcount, datatype)?;
        // SAFETY: the promise of `Address`.
        advance(inbuf, insize, position, |packed| unsafe { Representation::Native.unpack(packed, data) })
    }

    /// `MPI_Pack_size`.
    pub fn pack_size(incount: i64, datatype: AnyType, _: &Comm, size: Out<impl Integer>) -> Result<()> {
        size.set_or_undefined::<A>(Some(Representation::Native.packed_len(incount, datatype.layout)?));
        Ok(())
    }

    /// `MPI_Pack_external`.
    pub fn pack_external(
        datarep: &[u8],
        inbuf: Address<A>,
        incount: i64,
        datatype: Type,
        outbuf: Address<A>,
        outsize: i64,
        position: Out<impl Integer>,
    ) -> Result<()> {
        let (representation, data) = (Representation::external(datarep)?, inbuf.data(incount, datatype)?);
        // SAFETY: the promise of `Address`.
        advance(outbuf, outsize, position, |packed| unsafe { representation.pack(data, packed) })
    }

    /// `MPI_Unpack_external`.
    pub fn unpack_external(
        datarep: &[u8],
        inbuf: Address<A>,
        insize: i64,
        position: Out<impl Integer>,
        outbuf: Address<A>,
        outcount: i64,
        datatype: Type,
    ) -> Result<()> {
        let (representation, data) = (Representation::external(datarep)?, outbuf.data(outcount, datatype)?);
        // SAFETY: the promise of `Address`.
        advance(inbuf, insize, position, |packed| unsafe { representation.unpack(packed, data) })
    }

    /// `MPI_Pack_external_size`.
    pub fn pack_external_size(datarep: &[u8], incount: i64, datatype: AnyType, size: Out<impl Integer>) -> Result<()> {
        size.set_or_undefined::<A>(Some(Representation::external(datarep)?.packed_len(incount, datatype.layout)?));
        Ok(())
    }
}

/// Moves `position` to where `step` ends. That is within `size`, which has the same C type, and so it fits.
fn advance<A: Abi>(
    buffer: Address<A>,
    size: i64,
    position: Out<impl Integer>,
    step: impl FnOnce(Packed) -> Result<usize>,
) -> Result<()> {
    let end = step(Packed { address: buffer.of(size)?.cast_mut(), size, position: position.get().widen() })?;
    position.set_or_undefined::<A>(Some(end));
    Ok(())
}
