//! A second socket between a rank and our own launcher, for what PMI cannot say.
//!
//! ```text
//! rank                     launcher
//! Hello           ──▶      Died, Revoked     all so far, and from then on as they happen
//! Ready           ──▶                        the job can now survive this rank
//! Revoke          ──▶      Revoked           to the members
//! Vote            ──▶      Verdict           once every member has voted or died
//! Standing        ◀─▶      Inquiry
//! Farewell        ──▶      Farewell          nothing follows, until another program says Hello
//! ```
//!
//! The launcher reaps the ranks, so it alone can tell a death from a pause. All ranks hear of deaths in one order.

mod socket;
mod standing;

use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use socket::Hotline;
pub use standing::{Item, Matter, Standing};

/// Holds the descriptor. Its number changes with the format, so other versions do without the hotline.
pub const VARIABLE: &str = "_IRONRAIL_HOTLINE_1";

const LONGEST_FRAME: usize = 16 << 20;

/// From a rank.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the module's picture shows them")]
pub enum Word {
    Hello,
    Ready,
    Revoke { context: u64, members: Ranks },
    Vote(Vote),
    Standing(Standing),
    Farewell,
}

/// To a rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the module's picture shows them")]
pub enum Notice {
    Died { ranks: Ranks, cause: String },
    Revoked { context: u64 },
    Verdict(Verdict),
    Inquiry,
    Farewell,
}

/// Names an agreement: a communicator's context, and how many it has had before.
pub type Motion = (u64, u64);

/// A rank's part in an agreement.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Vote {
    /// What it is on.
    pub motion: Motion,
    /// All who may vote.
    pub members: Ranks,
    /// For each group of the communicator. A rank sets every bit in that of the other group.
    pub flags: [u32; 2],
    /// How many of the members' deaths the rank has acknowledged.
    pub acknowledged: u32,
    /// A context that nothing uses.
    pub spare_context: u64,
}

/// What all the survivors are told.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// What it is on.
    pub motion: Motion,
    /// The bits that all votes had.
    pub flags: [u32; 2],
    /// The least of all votes.
    pub acknowledged: u32,
    /// That of one vote.
    pub spare_context: u64,
    /// How many of the job's ranks had died.
    pub deaths: u32,
}

/// Ranks of the job, as runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ranks(Vec<Range<u32>>);

impl Ranks {
    /// Those below `size`, in the order in which they were collected.
    pub fn below(&self, size: u32) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().flat_map(move |run| run.start..run.end.min(size))
    }

    /// Whether the rank is among them.
    pub fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|run| run.contains(&rank))
    }
}

impl FromIterator<u32> for Ranks {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Ranks {
        let mut runs = Vec::<Range<u32>>::new();
        for rank in ranks {
            match runs.last_mut() {
                Some(run) if run.end == rank => run.end += 1,
                _ => runs.push(rank..rank.saturating_add(1)),
            }
        }
        Ranks(runs)
    }
}

/// A message as it travels. It ends with its only zero byte.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec_cobs(message).expect("plain data can be encoded")
}

/// Bytes that are no message.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("bytes that are no message of the hotline")]
pub struct Garbled;

/// Cuts a stream of bytes into messages.
#[derive(Default)]
pub struct Frames(Vec<u8>);

impl Frames {
    /// Appends bytes from the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// Removes the first message, if all of it has arrived.
    pub fn pop<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Garbled> {
        let Some(end) = self.0.iter().position(|&byte| byte == 0) else {
            return if self.0.len() > LONGEST_FRAME { Err(Garbled) } else { Ok(None) };
        };
        let message = postcard::from_bytes_cobs(&mut self.0[..=end]);
        self.0.drain(..=end);
        message.map(Some).map_err(|_| Garbled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_any_fragmentation_and_garbage_is_refused() {
        let words = [Word::Hello, Word::Revoke { context: 0, members: [4, 5, 0, 9].into_iter().collect() }];
        let stream: Vec<u8> = words.iter().flat_map(encode).collect();
        for piece in 1..stream.len() {
            let (mut frames, mut heard) = (Frames::default(), Vec::<Word>::new());
            for bytes in stream.chunks(piece) {
                frames.push(bytes);
                heard.extend(std::iter::from_fn(|| frames.pop::<Word>().unwrap()));
            }
            assert_eq!(heard, words);
            frames.push(&[2, 99, 0]);
            assert_eq!(frames.pop::<Word>(), Err(Garbled));
        }
    }
}
