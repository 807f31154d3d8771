//! A queue of packets in shared memory, with one reader and either one writer or many.
//!
//! ```text
//!   slots   [ stamp header payload ] [ stamp header ·· ] [ stamp header payload ] …     one cache line each
//!                                              │
//!   lines                    … [ a payload too long for its slot ] …                     in the same order
//! ```
//!
//! A short payload shares a cache line with the word that publishes it, so it costs one trip between cores. The stamp
//! counts packets, so slots need no clearing, and because slots hold nothing but packets a stale payload is never taken
//! for a stamp. A lone writer reads the reader's position only when the ring looks full. All zeros is an empty ring.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;
use ironrail_datatype::{prefetch, prefetch_for_writing};

use crate::channel::Header;
use crate::sync::{self, AtomicU64, UnsafeCell};

const LINE: usize = 64;
const SLOTS: u32 = if cfg!(loom) { 2 } else { 512 };
const LINES: u32 = if cfg!(loom) { 2 } else { 4096 };
/// A writer takes a slot's line back from the reader's cache so many packets early, so that a burst does not wait for each.
const SLOTS_AHEAD: u32 = 4;
/// A reader that has found so many packets at once is behind its writer, and fetches twice as far ahead.
const BACKLOG: u32 = 4;
/// The longest payload that stays in its slot.
const INLINE: usize = 40;
/// The longest payload. One that does not stay in its slot starts a cache line.
pub const MAX_PAYLOAD: usize = if cfg!(loom) { LINE } else { 32 << 10 };

// Positions wrap, a 16-bit stamp tells laps apart, and a payload that skips the end of the lines still fits.
const _: () = assert!(SLOTS.is_power_of_two() && LINES.is_power_of_two() && SLOTS < 1 << 16);
const _: () = assert!(MAX_PAYLOAD < 1 << 16 && 2 * MAX_PAYLOAD <= LINES as usize * LINE);
#[cfg(not(loom))]
const _: () = assert!(size_of::<Slot>() == LINE);

/// What a writer says about a packet, beside its [`Header`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Postmark {
    /// Which of the host's ranks wrote it.
    pub sender: u16,
    /// The writer's own business.
    pub note: u8,
}

#[repr(C, align(64))]
struct Slot {
    /// From the bottom: the stamp (16 bits), the length (16), the kind (8), the note (8) and the sender (16).
    word: AtomicU64,
    body: UnsafeCell<Body>,
}

#[repr(C)]
struct Body {
    words: [u64; 2],
    payload: [u8; INLINE],
}

#[repr(C, align(64))]
struct Line([u8; LINE]);

/// A position in both halves of a ring.
#[derive(Clone, Copy, Default)]
struct Cursor {
    slot: u32,
    line: u32,
}

impl Cursor {
    /// The position after a packet of `len` bytes. Its lines, if it has any, end there.
    #[inline(always)]
    fn after(self, len: usize) -> Self {
        let slot = self.slot.wrapping_add(1);
        if len <= INLINE {
            return Self { slot, line: self.line };
        }
        let (lines, left) = (len.div_ceil(LINE) as u32, LINES - self.line % LINES);
        Self { slot, line: self.line.wrapping_add(if lines > left { left + lines } else { lines }) }
    }

    #[inline(always)]
    fn is_within_a_lap_of(self, read: Self) -> bool {
        self.slot.wrapping_sub(read.slot) <= SLOTS && self.line.wrapping_sub(read.line) <= LINES
    }

    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        Self { slot: bits as u32, line: (bits >> 32) as u32 }
    }

    #[inline(always)]
    fn to_bits(self) -> u64 {
        u64::from(self.slot) | u64::from(self.line) << 32
    }
}

/// The shared part. It has one [`Reader`], and either one [`Writer`] or any number of callers of [`Ring::push_shared`].
#[repr(C)]
pub struct Ring {
    /// How far the reader has read.
    read: CachePadded<AtomicU64>,
    /// How far shared writers have reserved.
    reserved: CachePadded<AtomicU64>,
    slots: [Slot; SLOTS as usize],
    lines: [UnsafeCell<Line>; LINES as usize],
}

// SAFETY: each cell belongs to the writer that reserved it until its stamp is stored, and then to the reader until it
// stores its position.
unsafe impl Sync for Ring {}

impl Ring {
    /// Appends a packet unless the ring is full. `fill` writes its `len` bytes.
    ///
    /// # Safety
    /// The ring has no [`Writer`], and `len <= MAX_PAYLOAD`.
    pub unsafe fn push_shared(
        &self,
        postmark: Postmark,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let read = Cursor::from_bits(self.read.load(Acquire));
        let reserve = |bits| Some(Cursor::from_bits(bits).after(len)).filter(|end| end.is_within_a_lap_of(read));
        let Ok(start) = self.reserved.fetch_update(Release, Relaxed, |bits| reserve(bits).map(Cursor::to_bits)) else {
            return false;
        };
        // SAFETY: the exchange reserved the room, which the reader has left.
        unsafe { self.write(Cursor::from_bits(start).after(len), postmark, header, len, fill) };
        true
    }

    /// # Safety
    /// The room for the packet that ends at `end` is the caller's alone.
    #[inline(always)]
    unsafe fn write(&self, end: Cursor, postmark: Postmark, header: Header, len: usize, fill: impl FnOnce(*mut u8)) {
        let slot = self.slot(end.slot.wrapping_sub(1));
        slot.body.with_mut(
            #[inline(always)]
            |body| {
                if len <= INLINE {
                    // SAFETY: the slot is the caller's.
                    fill(unsafe { &raw mut (*body).payload }.cast());
                } else {
                    sync::write_run(self.lines_before(end, len), |lines| fill(lines.cast()));
                    // SAFETY: as above. It is for a reader that has had to skip a packet.
                    unsafe { (&raw mut (*body).payload).cast::<u32>().write_unaligned(end.line) };
                }
                // SAFETY: as above. The reader spins on this line, so all the stores to it come together, last.
                unsafe { (*body).words = header.words };
            },
        );
        let about = u64::from(header.kind) | u64::from(postmark.note) << 8 | u64::from(postmark.sender) << 16;
        slot.word.store(u64::from(end.slot as u16) | (len as u64) << 16 | about << 32, Release);
    }

    #[inline(always)]
    fn slot(&self, position: u32) -> &Slot {
        &self.slots[(position % SLOTS) as usize]
    }

    #[inline(always)]
    fn lines_before(&self, end: Cursor, len: usize) -> &[UnsafeCell<Line>] {
        let count = len.div_ceil(LINE);
        &self.lines[(end.line.wrapping_sub(count as u32) % LINES) as usize..][..count]
    }
}

/// A ring's only writer.
pub struct Writer<'a> {
    ring: &'a Ring,
    written: Cursor,
    /// Where the reader was last seen.
    read: Cursor,
}

impl<'a> Writer<'a> {
    /// # Safety
    /// The ring is new, and nothing else will write to it.
    pub unsafe fn new(ring: &'a Ring) -> Self {
        Self { ring, written: Cursor::default(), read: Cursor::default() }
    }

    /// Appends a packet unless the ring is full. `fill` writes its `len` bytes.
    ///
    /// # Safety
    /// `len <= MAX_PAYLOAD`.
    #[inline(always)]
    pub unsafe fn push(&mut self, header: Header, len: usize, fill: impl FnOnce(*mut u8)) -> bool {
        let end = self.written.after(len);
        if !end.is_within_a_lap_of(self.read) {
            self.read = Cursor::from_bits(self.ring.read.load(Acquire));
            if !end.is_within_a_lap_of(self.read) {
                return false;
            }
        }
        self.written = end;
        prefetch_for_writing(std::ptr::from_ref(self.ring.slot(end.slot.wrapping_add(SLOTS_AHEAD))).cast());
        // SAFETY: there is no other writer, and the reader has left the room.
        unsafe { self.ring.write(end, Postmark { sender: 0, note: 0 }, header, len, fill) };
        true
    }
}

/// A ring's reader.
pub struct Reader<'a> {
    ring: &'a Ring,
    read: Cursor,
}

impl<'a> Reader<'a> {
    /// # Safety
    /// Nothing else has read or will read the ring.
    pub unsafe fn new(ring: &'a Ring) -> Self {
        Self { ring, read: Cursor::default() }
    }

    /// Whether a packet is there.
    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        self.ring.slot(self.read.slot).word.load(Relaxed) as u16 == self.read.slot.wrapping_add(1) as u16
    }

    /// Gives packets to `take` for as long as there are any and it returns `true`. It stops after a quarter of the ring,
    /// so that a writer that has filled it can go on while the rest is read.
    #[inline(always)]
    pub fn drain(&mut self, mut take: impl FnMut(Postmark, Header, &[u8]) -> bool) {
        let start = self.read;
        let mut more = true;
        while more {
            let Some(wants_more) = self.next::<false>(
                #[inline(always)]
                |postmark, header, payload| take(postmark, header, payload),
            ) else {
                break;
            };
            if self.read.slot.wrapping_sub(start.slot) >= BACKLOG {
                prefetch(std::ptr::from_ref(self.ring.slot(self.read.slot.wrapping_add(2 * BACKLOG))).cast());
            }
            more = wants_more
                && self.read.slot.wrapping_sub(start.slot) < SLOTS / 4
                && self.read.line.wrapping_sub(start.line) < LINES / 4;
        }
        self.ring.read.store(self.read.to_bits(), Release);
    }

    /// Offers the next packet to `take`, and leaves it if that says `None`.
    #[inline(always)]
    pub fn take_if<T>(&mut self, mut take: impl FnMut(Header, &[u8]) -> Option<T>) -> Option<T> {
        let (mut ahead, mut taken) = (Reader { ring: self.ring, read: self.read }, None);
        ahead.next::<false>(
            #[inline(always)]
            |_, header, payload| {
                taken = take(header, payload);
                true
            },
        );
        taken.inspect(
            #[inline(always)]
            |_| {
                self.read = ahead.read;
                self.ring.read.store(self.read.to_bits(), Release);
            },
        )
    }

    /// Gives `take` all that shared writers have written, and skips the room that they have only reserved. It does nothing, and
    /// says false, unless `are_all_done`: each writer has by then finished what it had reserved before this call, or never will.
    pub fn salvage(
        &mut self,
        are_all_done: impl FnOnce() -> bool,
        mut take: impl FnMut(Postmark, Header, &[u8]) -> bool,
    ) -> bool {
        let end = Cursor::from_bits(self.ring.reserved.load(Acquire));
        if !are_all_done() {
            return false;
        }
        while self.read.slot != end.slot {
            if self.next::<true>(&mut take).is_none() {
                self.read.slot = self.read.slot.wrapping_add(1);
            }
        }
        self.read = end;
        self.ring.read.store(end.to_bits(), Release);
        true
    }

    /// What `take` says of the next packet, if that is there. A reader that `IS_LOST` does not know which line it has come to.
    #[inline(always)]
    fn next<const IS_LOST: bool>(&mut self, take: impl FnOnce(Postmark, Header, &[u8]) -> bool) -> Option<bool> {
        let slot = self.ring.slot(self.read.slot);
        let word = slot.word.load(Acquire);
        if word as u16 != self.read.slot.wrapping_add(1) as u16 {
            return None;
        }
        let len = usize::from((word >> 16) as u16);
        let postmark = Postmark { sender: (word >> 48) as u16, note: (word >> 40) as u8 };
        self.read = self.read.after(len);
        let mut more = false;
        slot.body.with(
            #[inline(always)]
            |body| {
                // SAFETY: the stamp gave the slot and its lines to the reader, until it stores its position.
                let body = unsafe { &*body };
                let mut payload = body.payload.as_ptr();
                if len > INLINE {
                    if IS_LOST {
                        self.read.line = bytemuck::pod_read_unaligned(&body.payload[..size_of::<u32>()]);
                    }
                    sync::read_run(self.ring.lines_before(self.read, len), |lines| payload = lines.cast());
                }
                // SAFETY: as above, and either place has room for `len` bytes.
                let payload = unsafe { std::slice::from_raw_parts(payload, len) };
                more = take(postmark, Header { kind: (word >> 32) as u8, words: body.words }, payload);
            },
        );
        Some(more)
    }
}

#[cfg(not(loom))]
impl Ring {
    /// An empty ring in private memory.
    pub fn boxed() -> Box<Self> {
        // SAFETY: all zeros is an empty ring.
        unsafe { Box::new_zeroed().assume_init() }
    }
}

#[cfg(test)]
mod tests;
