//! The records of an events file. Each is two little-endian words, and one whose code is 0 ends the file.
//!
//! ```text
//!                  32 bits    32 bits    32 bits   24 bits    8 bits
//! a call           gap        duration   bytes     peer + 1   16 + the call
//! WIDE             the bits of the next record's four fields that do not fit there
//! COLLECTIVE       habit                 bytes     root + 1
//! FLOW, TRANSFER                         bytes     peer + 1
//! REPEATS          calls                                      the next call stands for so many
//! echoes           up to four more calls; see `echo`          192 or more
//! ```
//!
//! The gap is in ticks since the last call ended. Other records belong to the call that follows them.

pub(crate) const WIDE: u8 = 1;
pub(crate) const COLLECTIVE: u8 = 2;
/// What the last collective sends to one rank.
pub(crate) const FLOW: u8 = 3;
/// Any other message that is sent within the call.
pub(crate) const TRANSFER: u8 = 4;
pub(crate) const REPEATS: u8 = 5;
pub(crate) const FIRST_CALL: u8 = 16;

pub(crate) const LEN: usize = 16;
pub(crate) type Words = [u64; 2];

const PEER_BITS: u32 = 24;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Record {
    pub code: u8,
    /// A call's gap, or what stands in its place.
    pub first: u64,
    pub duration: u64,
    pub bytes: u64,
    /// One more than a rank, or 0.
    pub peer: u32,
}

impl Record {
    /// The low bits of each field.
    #[inline(always)]
    pub fn narrow(self) -> Words {
        let low = |field: u64| field & u64::from(u32::MAX);
        let peer = u64::from(self.peer & ((1 << PEER_BITS) - 1));
        [low(self.first) | self.duration << 32, low(self.bytes) | peer << 32 | u64::from(self.code) << 56]
    }

    /// The record that must come before it, if any bits are left.
    #[inline(always)]
    pub fn wide(self) -> Option<Words> {
        let Record { first, duration, bytes, peer, .. } = self;
        ((first | duration | bytes) >> 32 != 0 || peer >> PEER_BITS != 0).then(|| {
            Record {
                code: WIDE,
                first: first >> 32,
                duration: duration >> 32,
                bytes: bytes >> 32,
                peer: peer >> PEER_BITS,
            }
            .narrow()
        })
    }

    /// `wide` is the record before if that was [`WIDE`], and otherwise the default.
    #[inline]
    pub fn decode([one, two]: Words, wide: Record) -> Record {
        Record {
            code: (two >> 56) as u8,
            first: u64::from(one as u32) | wide.first << 32,
            duration: one >> 32 | wide.duration << 32,
            bytes: u64::from(two as u32) | wide.bytes << 32,
            peer: (two >> 32) as u32 & ((1 << PEER_BITS) - 1) | wide.peer << PEER_BITS,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Call;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_bit_comes_back(code: u8, fields: [u64; 4], shifts in prop::array::uniform4(0..64u32)) {
            let [first, duration, bytes, peer] = std::array::from_fn(|at| fields[at] >> shifts[at]);
            let record = Record { code, first, duration, bytes, peer: (peer >> 32) as u32 };
            let wide = record.wide().map_or_else(Record::default, |words| Record::decode(words, Record::default()));
            prop_assert_eq!(Record::decode(record.narrow(), wide), record);
        }
    }

    #[test]
    fn stored_codes_keep_their_meaning() {
        let codes = [Call::Send, Call::Recv, Call::Bcast, Call::Put, Call::File_iwrite_all].map(|call| call as u8);
        assert_eq!(codes, [0, 13, 31, 78, 109]);
        assert!(Call::ALL.len() <= usize::from(crate::echo::FIRST_CODE - FIRST_CALL));
    }
}
