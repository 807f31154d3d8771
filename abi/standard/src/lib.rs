//! The MPI 5.0 standard ABI: `libmpi_abi.so.1`, whose header is `include/mpi.h`.

use ironrail_abi::{Abi, StatusFields, StatusLayout};

enum Standard {}

impl Abi for Standard {
    type Bits = usize;
    type Status = Status;
}

/// `MPI_Status`. The last three fields are its `MPI_internal`.
#[repr(C)]
struct Status {
    source: i32,
    tag: i32,
    error: i32,
    cancelled: i32,
    /// Not a `u64`, because the structure is aligned only for `int`.
    len: [u8; 8],
    unused: [i32; 2],
}

const _: () = assert!(size_of::<Status>() == 32 && align_of::<Status>() == 4);

impl StatusLayout for Status {
    #[inline]
    fn get(&self) -> StatusFields {
        let &Status { source, tag, error, cancelled, len, .. } = self;
        StatusFields { source, tag, error, cancelled: cancelled != 0, len: u64::from_ne_bytes(len) }
    }

    #[inline]
    fn set(&mut self, fields: StatusFields) {
        (self.source, self.tag, self.error) = (fields.source, fields.tag, fields.error);
        (self.cancelled, self.len) = (fields.cancelled.into(), fields.len.to_ne_bytes());
    }
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
