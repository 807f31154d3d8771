//! Data representations other than the native one.

use ironrail::Result;
use ironrail::raw::{Data, Datatype, Packed, Representation};

/// Converts the memory of one access. It is called on the program's own threads: when a write starts, and when a read is
/// completed.
pub trait Codec: Send + Sync {
    /// The bytes that the data takes in the file.
    fn file_len(&self) -> usize;

    /// Fills `bytes`, which are that many.
    ///
    /// # Safety
    /// The access's memory is readable.
    unsafe fn encode(&self, bytes: &mut [u8]) -> Result<()>;

    /// Stores as much as `bytes` hold, and gives the packed length of that in memory.
    ///
    /// # Safety
    /// The access's memory is writable.
    unsafe fn decode(&self, bytes: &mut [u8]) -> Result<usize>;
}

/// The standard's portable representation.
pub struct External32 {
    address: usize,
    count: usize,
    datatype: Datatype,
    /// Of one element.
    file_len: usize,
}

impl External32 {
    /// For an access to `data`.
    pub fn boxed(data: Data<'_>) -> Result<Box<dyn Codec>> {
        Representation::External32.packed_len(data.count, data.datatype)?;
        Ok(Box::new(External32 {
            address: data.address.expose_provenance(),
            count: data.count as usize,
            datatype: data.datatype.clone(),
            file_len: Representation::External32.packed_len(1, data.datatype)?,
        }))
    }

    fn data(&self, count: usize) -> Data<'_> {
        Data::new(std::ptr::with_exposed_provenance(self.address), count as i64, &self.datatype)
    }
}

fn packed(bytes: &mut [u8]) -> Packed {
    Packed { address: bytes.as_mut_ptr(), size: bytes.len() as i64, position: 0 }
}

impl Codec for External32 {
    fn file_len(&self) -> usize {
        self.count * self.file_len
    }

    unsafe fn encode(&self, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { Representation::External32.pack(self.data(self.count), packed(bytes)) }.map(drop)
    }

    unsafe fn decode(&self, bytes: &mut [u8]) -> Result<usize> {
        let count = bytes.len().checked_div(self.file_len).unwrap_or(0).min(self.count);
        // SAFETY: the caller's promise.
        unsafe { Representation::External32.unpack(packed(bytes), self.data(count)) }
            .map(|_| count * self.datatype.size())
    }
}
