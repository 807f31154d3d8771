//! Packing into, and unpacking from, a buffer of the program's.

use ironrail_datatype::Datatype;

use super::Data;
use crate::error::{Error, Result, error};

/// How packed values are written. Neither has a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Representation {
    /// As in a message, so that packed bytes can be received as the types that they came from.
    Native,
    /// The standard's portable one.
    External32,
}

/// A place in a buffer of packed bytes, as the program gave it.
#[derive(Clone, Copy, Debug)]
pub struct Packed {
    /// The buffer's first byte.
    pub address: *mut u8,
    /// Its length.
    pub size: i64,
    /// Where the next value begins.
    pub position: i64,
}

impl Packed {
    /// The address of the next `len` bytes, and the position after them.
    fn take(self, len: usize) -> Result<(*mut u8, usize)> {
        let Packed { address, size, position } = self;
        if size < 0 {
            return Err(error!(Arg, "the packed buffer's size is {size}; it must be 0 or more"));
        }
        if !(0..=size).contains(&position) {
            return Err(error!(Arg, "position is {position}, which is outside the packed buffer of {size} bytes"));
        }
        if len > (size - position) as usize {
            return Err(error!(
                Truncate,
                "the data takes {len} bytes from position {position}, but the packed buffer ends at {size}"
            ));
        }
        if address.is_null() && len > 0 {
            return Err(error!(Buffer, "the packed buffer is null, but the data takes {len} bytes"));
        }
        Ok((address.wrapping_add(position as usize), position as usize + len))
    }
}

impl Representation {
    /// The one that the `datarep` of `MPI_Pack_external` names.
    pub fn external(name: &[u8]) -> Result<Representation> {
        if name == b"external32" {
            return Ok(Representation::External32);
        }
        Err(error!(UnsupportedDatarep, "datarep is {:?}; it must be \"external32\"", String::from_utf8_lossy(name)))
    }

    /// `MPI_Pack_size`: exactly the bytes that [`pack`](Self::pack) writes.
    pub fn packed_len(self, count: i64, datatype: &Datatype) -> Result<usize> {
        let len = Data::new(std::ptr::dangling(), count, datatype).buffer()?.len();
        match self {
            Representation::Native => Ok(len),
            Representation::External32 => datatype.external_len(count as usize).map_err(Error::datatype),
        }
    }

    /// `MPI_Pack`. Gives the next position.
    ///
    /// # Safety
    /// See [Memory](super#memory). `data` is read, and `packed` is written.
    pub unsafe fn pack(self, data: Data<'_>, packed: Packed) -> Result<usize> {
        let buffer = data.buffer()?;
        let (to, end) = packed.take(self.packed_len(data.count, data.datatype)?)?;
        // SAFETY: the caller's promise, and there is room at `to`.
        unsafe {
            match self {
                _ if buffer.is_empty() => {}
                Representation::Native => buffer.pack(0, to, buffer.len()),
                Representation::External32 => {
                    data.datatype.pack_external(data.address, data.count as usize, to).map_err(Error::datatype)?;
                }
            }
        }
        Ok(end)
    }

    /// `MPI_Unpack`. Gives the next position.
    ///
    /// # Safety
    /// See [Memory](super#memory). `packed` is read, and `data` is written.
    pub unsafe fn unpack(self, packed: Packed, data: Data<'_>) -> Result<usize> {
        let buffer = data.buffer()?;
        let (from, end) = packed.take(self.packed_len(data.count, data.datatype)?)?;
        // SAFETY: the caller's promise, and there are enough bytes at `from`.
        unsafe {
            match self {
                _ if buffer.is_empty() => {}
                Representation::Native => buffer.unpack(0, from, buffer.len()),
                Representation::External32 => {
                    data.datatype.unpack_external(data.address, data.count as usize, from).map_err(Error::datatype)?;
                }
            }
        }
        Ok(end)
    }
}
