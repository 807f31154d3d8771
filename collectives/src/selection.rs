//! Which algorithm a call uses, where there is a choice. Every input is the same on all ranks.

use ironrail_transport::{Endpoint, Team};

use crate::algorithm::Algorithm;

/// The longest vector that one rank of a crowded team reduces for all.
const FLAT_UP_TO: usize = 4 << 10;
/// Vectors from this length on are cut into a block for each rank...
const SPLIT_FROM: usize = 16 << 10;
/// ...unless that would make the blocks shorter than this.
const SHORTEST_BLOCK: usize = 2 << 10;

/// What selection knows of a team.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub size: u32,
    /// All ranks take turns on one host's cores, so each wait for a message costs a trip through the scheduler.
    pub crowded: bool,
}

impl Shape {
    pub fn of(endpoint: &Endpoint, team: &Team) -> Shape {
        let mut hosts = team.members().iter().map(|peer| endpoint.host_of(peer));
        let first = hosts.next();
        // Two ranks exchange in one round anyway.
        let crowded = team.size() > 2 && endpoint.is_oversubscribed() && hosts.all(|host| Some(host) == first);
        Shape { size: team.size(), crowded }
    }

    #[inline]
    pub fn barrier(self) -> Algorithm {
        if self.crowded { Algorithm::FlatBarrier } else { Algorithm::DisseminationBarrier }
    }

    /// For vectors of `len` packed bytes.
    #[inline]
    pub fn allreduce(self, len: usize) -> Algorithm {
        if self.crowded && len <= FLAT_UP_TO {
            Algorithm::FlatAllreduce
        } else if len >= SPLIT_FROM && len >= SHORTEST_BLOCK * self.size as usize {
            Algorithm::SplitAllreduce
        } else {
            Algorithm::DoublingAllreduce
        }
    }
}
