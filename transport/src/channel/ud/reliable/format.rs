//! What is in a datagram, and in the stream that datagrams carry.
//!
//! ```text
//!   stream     │ record │ payload │ record │ payload ............................ │ record │ ..
//!   datagrams  ├─ preamble + segment ─────────┤├─ preamble + segment ─────────┤├─ preamble + ..
//! ```
//! Records and segments start at multiples of [`GRAIN`].

use bytemuck::{Pod, Zeroable};

use crate::channel::Header;
use crate::remote::MAX_PACKET;

pub(super) const GRAIN: usize = 4;

/// The most bytes of the stream that one packet takes.
pub(super) const LONGEST_RECORD: usize = Record::span(MAX_PACKET);

/// A count that wraps. Two can be compared while they are less than 2³¹ apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Count(pub u32);

impl Count {
    /// Where offsets and serials start, so that both wrap early in every job and not once in a long one.
    pub const FIRST: Count = Count(0u32.wrapping_sub(512));

    #[inline]
    pub fn plus(self, steps: usize) -> Count {
        Count(self.0.wrapping_add(steps as u32))
    }

    /// Negative if `other` is the later one.
    #[inline]
    pub fn since(self, other: Count) -> isize {
        self.0.wrapping_sub(other.0) as i32 as isize
    }
}

/// All that a receiver knows. Every datagram has one, so any may be lost.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Receipt {
    /// Every packet before this offset has been given to the sink.
    pub delivered: Count,
    /// The latest serial whose segment was taken.
    pub newest: Count,
    /// Bit `n` says the same of the serial `n` before that.
    pub taken: u64,
    /// How many datagrams the sender may have in flight. With 0 it may have one, and a segment has just found no room.
    pub window: u16,
    /// How often the receiver has thrown away what it had taken and not delivered.
    pub evictions: u8,
}

/// How soon the sender wants a [`Receipt`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Plea {
    /// It may wait a little for a datagram to ride on.
    Patient,
    Prompt,
    /// As [`Plea::Prompt`], from a sender whose timer has run out.
    Probe,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Preamble {
    /// Counts the segments sent. One that is sent again gets a new serial, so a receipt is never ambiguous.
    pub(super) serial: Count,
    /// Where the segment starts in the stream.
    pub(super) offset: Count,
    pub(super) receipt: Receipt,
    pub(super) plea: u8,
}

const _: () = assert!(size_of::<Preamble>().is_multiple_of(GRAIN));

impl Preamble {
    pub(super) fn plea(&self) -> Plea {
        [Plea::Patient, Plea::Prompt, Plea::Probe].get(usize::from(self.plea)).copied().unwrap_or(Plea::Patient)
    }

    /// Whether its sender has waited in vain for a receipt.
    pub fn is_probe(&self) -> bool {
        self.plea() == Plea::Probe
    }

    /// Splits a datagram into its preamble and its segment, if it can be one.
    pub fn parse(datagram: &[u8]) -> Option<(Preamble, &[u8])> {
        let (preamble, segment) = datagram.split_at_checked(size_of::<Preamble>())?;
        let preamble: Preamble = bytemuck::pod_read_unaligned(preamble);
        ((preamble.offset.0 as usize | segment.len()).is_multiple_of(GRAIN)).then_some((preamble, segment))
    }
}

/// What stands in front of each payload.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Record {
    kind: u16,
    len: u16,
    words: [u64; 2],
}

/// The stream holds what no sender writes.
#[derive(Debug)]
pub(crate) struct Garbled;

impl Record {
    pub fn new(Header { kind, words }: Header, len: usize) -> Record {
        Record { kind: kind.into(), len: len as u16, words }
    }

    /// How much of the stream a payload of `len` bytes takes.
    pub const fn span(len: usize) -> usize {
        size_of::<Record>() + len.next_multiple_of(GRAIN)
    }

    /// Hands over each whole packet at the start of `stream`, and says how many bytes they took.
    #[inline]
    pub fn read_all(stream: &[u8], each: &mut impl FnMut(Header, &[u8])) -> Result<usize, Garbled> {
        let mut used = 0;
        while let Some((record, rest)) = stream[used..].split_at_checked(size_of::<Record>()) {
            let Record { kind, len, words } = bytemuck::pod_read_unaligned(record);
            let (kind, len) = (u8::try_from(kind).map_err(|_| Garbled)?, usize::from(len));
            if len > MAX_PACKET {
                return Err(Garbled);
            }
            let Some(padded) = rest.get(..len.next_multiple_of(GRAIN)) else { break };
            each(Header { kind, words }, &padded[..len]);
            used += Record::span(len);
        }
        Ok(used)
    }
}
