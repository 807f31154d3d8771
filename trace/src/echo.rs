//! Echoes: a short call with the function, peer and size of a recent one takes four bytes. The kernel's work for the file's pages
//! is the largest part of a trace's cost, and only short calls notice it.
//!
//! ```text
//!   14 bits    12 bits   4 bits   2 bits
//!   duration   gap       slot     ones
//! ```
//!
//! A record holds up to four, filled from its end, so the first gives it a code of [`FIRST_CODE`] or more. The rest is zeros.

use crate::record::{FIRST_CALL, Record};

pub(crate) const FIRST_CODE: u8 = 0b11 << 6;
pub(crate) const LEN: usize = size_of::<u32>();

const DURATION_BITS: u32 = 14;
const GAP_BITS: u32 = 12;
const SLOT_SHIFT: u32 = DURATION_BITS + GAP_BITS;
const SLOTS: usize = 16;
const ONES: u32 = (FIRST_CODE as u32) << 24;

/// The calls that can be echoed. The writer and the reader each keep it, by the same rule.
#[derive(Default)]
pub(crate) struct Originals([Record; SLOTS]);

impl Originals {
    /// Takes each whole record, and keeps it if it is a call.
    #[inline(always)]
    pub fn remember(&mut self, record: Record) {
        if record.code >= FIRST_CALL {
            self.0[slot(record)] = record;
        }
    }

    #[inline(always)]
    pub fn echo(&self, call: Record) -> Option<u32> {
        let (slot, Record { code, first: gap, duration, bytes, peer }) = (slot(call), call);
        let original = &self.0[slot];
        let is_short = gap >> GAP_BITS | duration >> DURATION_BITS == 0;
        (is_short && (original.code, original.peer, original.bytes) == (code, peer, bytes))
            .then_some(ONES | (slot as u32) << SLOT_SHIFT | (gap as u32) << DURATION_BITS | duration as u32)
    }

    /// `None` if no writer would have made that echo.
    #[inline]
    pub fn recall(&self, echo: u32) -> Option<Record> {
        let field = |shift: u32, bits: u32| u64::from(echo >> shift & ((1 << bits) - 1));
        let original = self.0[(echo >> SLOT_SHIFT) as usize % SLOTS];
        let call = Record { first: field(DURATION_BITS, GAP_BITS), duration: field(0, DURATION_BITS), ..original };
        (echo & ONES == ONES && original.code != 0).then_some(call)
    }
}

/// The code is added last, so that a send and a receive of one size with one peer never displace each other.
#[inline(always)]
fn slot(Record { code, bytes, peer, .. }: Record) -> usize {
    let mixed = (bytes ^ u64::from(peer) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOTS.ilog2());
    (mixed as usize + usize::from(code)) % SLOTS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_echoes_keep_their_meaning() {
        const ECHO: u32 = 0xf000_c005;
        let (mut originals, call) =
            (Originals::default(), Record { code: 29, first: 3, duration: 5, bytes: 8, peer: 2 });
        assert_eq!((originals.echo(call), originals.recall(ECHO)), (None, None));
        originals.remember(Record { first: 1 << 40, ..call });
        assert_eq!((originals.echo(call), originals.recall(ECHO)), (Some(ECHO), Some(call)));
        assert_eq!(originals.recall(ECHO & !(1 << 31)), None);
    }
}
