//! The part of a stream that a sender must keep: a ring of bytes, addressed by offset.

use super::format::{Count, LONGEST_RECORD, Record};

pub(super) struct Tape {
    /// Its length is a power of two, or 0.
    ring: Box<[u8]>,
    /// The offset that `ring[0]` has had.
    origin: Count,
    pub start: Count,
    pub end: Count,
}

impl Default for Tape {
    fn default() -> Tape {
        Tape { ring: Box::default(), origin: Count::FIRST, start: Count::FIRST, end: Count::FIRST }
    }
}

impl Tape {
    /// Empties it, for a stream that goes on at `offset`.
    pub fn rewind(&mut self, offset: Count) {
        (self.origin, self.start, self.end) = (offset, offset, offset);
    }

    pub fn capacity(&self) -> usize {
        self.ring.len()
    }

    pub fn len(&self) -> usize {
        self.end.since(self.start) as usize
    }

    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    fn index(&self, offset: Count) -> usize {
        offset.since(self.origin) as usize & self.ring.len().saturating_sub(1)
    }

    pub fn grow(&mut self, capacity: usize) {
        let mut ring = self.read(self.start, self.len()).concat();
        ring.resize(capacity, 0);
        (self.ring, self.origin) = (ring.into(), self.start);
    }

    /// The bytes, which may wrap round the ring.
    #[inline]
    pub fn read(&self, offset: Count, len: usize) -> [&[u8]; 2] {
        let (front, back) = self.ring.split_at(self.index(offset));
        let straight = len.min(back.len());
        [&back[..straight], &front[..len - straight]]
    }

    /// Adds a record and the `len` bytes that `fill` writes. There must be room.
    #[inline]
    pub fn append(&mut self, record: Record, len: usize, fill: impl FnOnce(*mut u8)) {
        let (at, span) = (self.index(self.end), Record::span(len));
        debug_assert!(self.len() + span <= self.capacity());
        let write = |room: &mut [u8]| {
            let (head, payload) = room.split_at_mut(size_of::<Record>());
            head.copy_from_slice(bytemuck::bytes_of(&record));
            fill(payload.as_mut_ptr());
        };
        match self.ring.get_mut(at..at + span) {
            Some(room) => write(room),
            None => self.write_around(at, span, write),
        }
        self.end = self.end.plus(span);
    }

    #[inline(never)]
    fn write_around(&mut self, at: usize, span: usize, write: impl FnOnce(&mut [u8])) {
        let whole = &mut [0; LONGEST_RECORD][..span];
        write(whole);
        let (back, front) = whole.split_at(self.ring.len() - at);
        self.ring[at..].copy_from_slice(back);
        self.ring[..front.len()].copy_from_slice(front);
    }
}
