//! How a reader describes a read to the owner of the data.
//!
//! ```text
//!   payload   [ Plan ][ the source's datatype ][ the destination's datatype ]     none for a contiguous buffer
//!   header    the length of the source's datatype
//! ```
//!
//! The source's datatype goes back to its owner, so that the channel need know nothing of sends. Blocks that are worth a
//! system call dwarf their description.

use bytemuck::{Pod, Zeroable};
use ironrail_datatype::{Buffer, Datatype, Hold};

use super::ring::MAX_PAYLOAD;
use crate::channel::Header;

/// The channel's own kind of packet.
pub(super) const INVITATION: u8 = 128;

/// Below this, a second system call costs more than a second core saves.
const MIN_CHUNK: usize = 8 << 10;
/// Long enough to hide the system call, and short enough that a thread soon polls again.
const MAX_CHUNK: usize = 512 << 10;
const PAGE: usize = 4096;

/// What both processes must agree on to share a read.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Plan {
    pub from: u64,
    pub to: u64,
    pub len: u64,
    pub edition: u32,
    pub board: u32,
}

impl Plan {
    /// The chunks come in pairs, so that neither process is left to copy one while the other waits.
    pub fn chunk_len(&self) -> usize {
        let len = self.len as usize;
        let pairs = len.div_ceil(2 * MAX_CHUNK).clamp(1, usize::from(u16::MAX / 2));
        len.div_ceil(2 * pairs).max(MIN_CHUNK).next_multiple_of(PAGE)
    }

    pub fn chunks(&self) -> u16 {
        (self.len as usize).div_ceil(self.chunk_len()) as u16
    }
}

/// An invitation, ready to send.
pub(super) struct Invitation {
    plan: Plan,
    datatypes: Vec<u8>,
    /// Where the destination's starts.
    second: usize,
}

impl Invitation {
    /// `None` if the datatypes do not fit a packet.
    ///
    /// # Safety
    /// The buffers' datatypes are alive.
    pub unsafe fn new(plan: Plan, from: &Buffer, to: &Buffer) -> Option<Self> {
        let mut datatypes = Vec::new();
        let [second, _] = [from, to].map(|buffer| {
            // SAFETY: as the caller promises.
            unsafe { buffer.datatype() }.inspect(|datatype| datatype.encode(&mut datatypes));
            datatypes.len()
        });
        Some(Self { plan, datatypes, second }).filter(|invitation| invitation.len() <= MAX_PAYLOAD)
    }

    pub fn header(&self) -> Header {
        Header { kind: INVITATION, words: [self.second as u64, 0] }
    }

    pub fn len(&self) -> usize {
        size_of::<Plan>() + self.datatypes.len()
    }

    /// # Safety
    /// `to` has room for [`Self::len`] bytes.
    pub unsafe fn write(&self, to: *mut u8) {
        // SAFETY: as the caller promises.
        unsafe {
            to.cast::<Plan>().write_unaligned(self.plan);
            to.add(size_of::<Plan>()).copy_from_nonoverlapping(self.datatypes.as_ptr(), self.datatypes.len());
        }
    }

    /// Gives the plan, and the source and the destination, each with what keeps its datatype alive.
    pub fn read(header: Header, payload: &[u8]) -> Option<(Plan, [(Buffer, Hold); 2])> {
        let (plan, datatypes) = payload.split_at_checked(size_of::<Plan>())?;
        let plan: Plan = bytemuck::pod_read_unaligned(plan);
        let (from, to) = datatypes.split_at_checked(header.words[0] as usize)?;
        let buffer = |address: u64, encoded: &[u8]| {
            let (base, len) = (address as *mut u8, plan.len as usize);
            if encoded.is_empty() {
                return Some((Buffer::bytes(base, len), Hold::NONE));
            }
            let datatype = Datatype::decode(encoded).ok()?;
            let buffer = Buffer::with_len(base, len, &datatype).ok()?;
            // SAFETY: the datatype is right here.
            Some((buffer, unsafe { buffer.hold() }))
        };
        Some((plan, [buffer(plan.from, from)?, buffer(plan.to, to)?]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_processes_get_equal_shares_of_any_length() {
        for len in (16 << 10..8 << 20).step_by(37_001).chain([3 << 19, 1 << 32, 1 << 40]) {
            let plan = Plan { len: len as u64, ..Plan::zeroed() };
            let (chunks, each) = (usize::from(plan.chunks()), plan.chunk_len());
            assert!((chunks - 1) * each < len && len <= chunks * each, "{len} bytes in {chunks} of {each}");
            assert!(chunks.div_ceil(2) * each <= len / 2 + PAGE.max(len / 100), "{len} bytes in {chunks} of {each}");
        }
    }
}
