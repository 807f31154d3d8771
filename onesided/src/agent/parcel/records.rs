//! The bytes of a parcel: how they are written and read.

use ironrail_transport::remote::MAX_PACKET;

use super::Parcel;
use crate::agent::schedule::Block;

/// A packet has its region's base and then records. Each has a word, with its offset in the region above its length,
/// and then its bytes.
const WORD: usize = size_of::<u64>();
const LEN_BITS: u32 = 16;
pub(super) const MOST_OFFSETS: u64 = 1 << (u64::BITS - LEN_BITS);
const ROOM: usize = MAX_PACKET - WORD;
const _: () = assert!(Block::LONGEST + WORD <= ROOM && ROOM < 1 << LEN_BITS);

/// The parcel that is being filled.
pub(super) struct Filling {
    pub parcel: Parcel,
    pub blocks: u32,
    /// How many there were at the last poll.
    seen: u32,
    /// Where the last record begins, and the offset at which a block would continue it.
    last: usize,
    end: u64,
}

impl Filling {
    pub fn new(mut parcel: Parcel) -> Filling {
        parcel.records.reserve(ROOM);
        Filling { parcel, blocks: 0, seen: 0, last: 0, end: u64::MAX }
    }

    /// Whether it has not grown since the last call.
    pub fn has_stopped_growing(&mut self) -> bool {
        std::mem::replace(&mut self.seen, self.blocks) == self.blocks
    }

    #[inline(always)]
    pub fn has_room(&self, len: usize) -> bool {
        self.parcel.records.len() + WORD + len <= ROOM
    }

    /// Adds a block, and gives the place for its bytes.
    ///
    /// # Safety
    /// There is room, and the caller writes the bytes at once.
    #[inline(always)]
    pub unsafe fn extend(&mut self, offset: u64, len: usize) -> *mut u8 {
        let records = &mut self.parcel.records;
        let (start, mut at) = (records.as_mut_ptr(), records.len());
        self.blocks += 1;
        // SAFETY: the vector has `ROOM`, and `last` is a record's word.
        unsafe {
            if std::mem::replace(&mut self.end, offset + len as u64) == offset {
                let word = start.add(self.last).cast::<u64>();
                word.write_unaligned(word.read_unaligned() + len as u64);
            } else {
                start.add(at).cast::<u64>().write_unaligned(offset << LEN_BITS | len as u64);
                (self.last, at) = (at, at + WORD);
                self.parcel.runs += 1;
            }
            records.set_len(at + len);
            start.add(at)
        }
    }
}

/// The offset and bytes of each record.
pub(super) fn runs(mut records: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    std::iter::from_fn(move || {
        let (word, rest) = records.split_first_chunk()?;
        let word = u64::from_ne_bytes(*word);
        let bytes;
        (bytes, records) = rest.split_at_checked(word as usize & ((1 << LEN_BITS) - 1))?;
        Some((word >> LEN_BITS, bytes))
    })
}
