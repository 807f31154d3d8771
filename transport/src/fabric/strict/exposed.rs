//! What adapters may do to exposed memory, and software devices never do.
//!
//! A write may be acknowledged while its bytes are still on their way to memory. They arrive before a later read, atomic
//! or send of its queue pair takes effect, and otherwise at some poll by the target.
//!
//! An atomic is a load and then, some steps later, a store. Only the atomics through the same adapter wait for that, so
//! what a CPU or another adapter does to the word meanwhile is lost.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::state::{State, require};
use crate::fabric::{Atomic, Remote, Rights, Span};

/// Part of a write that has reached the target's adapter.
pub(super) struct LateBytes {
    /// The queue pair that wrote them.
    pub pair: u32,
    pub at: Remote,
    pub bytes: Vec<u8>,
}

impl State {
    /// Lets some of a node's late bytes arrive, in order.
    pub(super) fn reveal(&mut self, node: usize, mut is_due: impl FnMut(&mut Self, &LateBytes) -> bool) {
        let mut late = std::mem::take(&mut self.nodes[node].late);
        late.retain(|part| {
            let is_due = is_due(self, part);
            if is_due {
                let to = self.exposed(node, part.at, part.bytes.len() as u32, Rights::RemoteWrite);
                // SAFETY: the range has just been checked against a live registration.
                unsafe { to.copy_from(part.bytes.as_ptr(), part.bytes.len()) };
            }
            !is_due
        });
        self.nodes[node].late = late;
    }

    /// The first half of a queue pair's atomic on a word of `other`.
    pub(super) fn load_word(&mut self, pair: u32, old: Span, other: usize, word: Remote, atomic: Atomic) {
        require!(self, word.address.is_multiple_of(8) && old.len == 8, "an atomic is not on 8 aligned bytes");
        self.store_word(other);
        let order = if self.swaps_atomics { u64::swap_bytes } else { std::convert::identity };
        let found = order(self.word(other, word).load(SeqCst));
        let new = match atomic {
            Atomic::FetchAdd(addend) => found.wrapping_add(addend),
            Atomic::CompareSwap { expected, new } if found == expected => new,
            Atomic::CompareSwap { .. } => found,
        };
        // SAFETY: the 8 bytes have just been checked against a live registration.
        unsafe { self.destination(self.pairs[&pair].node, old).cast::<u64>().write_unaligned(order(found)) };
        self.nodes[other].unstored = Some((pair, word, order(new)));
    }

    /// The second half of the atomic that a node's adapter has begun, if there is one.
    pub(super) fn store_word(&mut self, node: usize) {
        if let Some((_, word, new)) = self.nodes[node].unstored.take() {
            self.word(node, word).store(new, SeqCst);
        }
    }

    fn word(&self, node: usize, at: Remote) -> &AtomicU64 {
        // SAFETY: it is aligned, and a live registration covers it for as long as the state is borrowed.
        unsafe { AtomicU64::from_ptr(self.exposed(node, at, 8, Rights::RemoteAtomic).cast()) }
    }
}
