//! An in-process fabric for tests, as strict and as hostile as the rules of verbs allow.
//!
//! It places the bytes of a transfer out of order and over several steps, reads sources late, lets writes pass earlier
//! reads, delays completions, and drops, doubles and reorders datagrams. Writes to exposed memory become visible late,
//! and atomics are atomic only against those through the same adapter. It checks keys, bounds, rights and every limit.
//! Breaking a rule panics, in the thread that finds out and then in each one that touches the network.
//!
//! There is no thread behind it. Work moves when either of its ends polls, and at once when either is armed.

mod adapter;
mod datagrams;
mod exposed;
mod iwarp;
mod memory;
mod outage;
mod state;
#[cfg(test)]
mod tests;
mod wire;
mod wiring;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

pub(crate) use self::adapter::Adapter;
pub use self::datagrams::Weather;
pub(crate) use self::memory::{Domain, Region};
use self::state::State;
pub use self::wiring::Wiring;
use super::LockedLimit;

/// The switch that joins the ranks of a test. Clones are the same network.
#[derive(Clone)]
pub struct Network(Arc<Mutex<State>>);

/// What a rank holds of its adapters.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// Registered memory, in whole pages.
    pub locked_bytes: usize,
    /// Reliable ones.
    pub queue_pairs: usize,
    /// All that it has made.
    pub address_handles: usize,
}

impl Network {
    /// The seed decides the adapters' limits and every delay and loss. A test on one thread repeats exactly.
    pub fn new(seed: u64) -> Network {
        Network(Arc::new(Mutex::new(State::new(seed))))
    }

    /// Gives a rank a rail on each of these subnets, before it opens. Otherwise it has one, on subnet 0. Work gets from
    /// one subnet to another only if both are from 128 up.
    pub fn set_rails(&self, rank: u32, subnets: &[u8]) {
        self.lock().wiring.insert(rank, subnets.to_vec());
    }

    /// Gives so many ranks from two to four rails each, with different ones first.
    pub fn mix_rails(&self, ranks: u32) {
        let subnets: [&[u8]; 3] = [&[1, 2, 3], &[2, 1], &[1, 4, 3, 2]];
        (0..ranks).zip(subnets.iter().cycle()).for_each(|(rank, subnets)| self.set_rails(rank, subnets));
    }

    pub(crate) fn has_datagrams(&self) -> bool {
        !self.lock().iwarp
    }

    pub(crate) fn rails(&self, rank: u32) -> usize {
        self.lock().subnets(rank).len()
    }

    /// The same with iWARP adapters.
    pub fn iwarp(seed: u64) -> Network {
        let network = Network::new(seed);
        network.lock().iwarp = true;
        network
    }

    /// Gives each rank this `RLIMIT_MEMLOCK`, in bytes.
    pub fn limit_locked_memory(&self, bytes: usize) {
        self.lock().locked_limit = Some(bytes);
    }

    /// Makes the adapters' atomics work in the byte order that is not the host's.
    pub fn swap_atomics(&self) {
        self.lock().swaps_atomics = true;
    }

    /// Gives a rank an adapter with no atomics, if it has not opened one yet.
    pub fn deny_atomics(&self, rank: u32) {
        self.lock().without_atomics.insert(rank);
    }

    /// Cuts the link between two ranks for good. As on hardware, a rank finds out only when it sends.
    pub fn fail_link(&self, rank: u32, other: u32) {
        self.lock().cut.insert((rank.min(other), rank.max(other)));
    }

    /// Breaks a rank's adapter for good, which tells it so with an asynchronous event.
    pub fn fail_adapter(&self, rank: u32) {
        self.lock().fail_adapter(rank);
    }

    /// What a rank holds now.
    pub fn footprint(&self, rank: u32) -> Footprint {
        let state = self.lock();
        let nodes = || state.nodes.iter().filter(|node| node.rank == rank);
        Footprint {
            locked_bytes: state.locked.get(&rank).copied().unwrap_or(0),
            queue_pairs: state.pairs.values().filter(|pair| state.nodes[pair.node].rank == rank).count(),
            address_handles: nodes().map(|node| node.routes).sum(),
        }
    }

    pub(crate) fn locked_limit(&self) -> LockedLimit {
        LockedLimit { bytes: self.lock().locked_limit, privileged: false }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        let state = self.0.lock();
        if let Some(violation) = state.violation.get()
            && !std::thread::panicking()
        {
            panic!("{violation}");
        }
        state
    }

    /// For destructors, which must not panic.
    fn lock_quietly(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}
