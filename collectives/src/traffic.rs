//! The messages that a collective would send, worked out from its schedules with no job.

use std::collections::BTreeMap;

use ironrail_bootstrap::settings::CollectiveSettings;

use crate::algorithm::{Recipe, Seat, Surroundings};
use crate::layout::Layout;
use crate::operands::even;
use crate::schedule::{Place, Step};
use crate::selection::LONG_VECTOR;
use crate::{Algorithm, Kind};

/// A collective with equal blocks, within one group.
#[derive(Clone, Copy, Debug)]
pub struct Traffic<'a> {
    /// Which collective.
    pub kind: Kind,
    /// One of its algorithms. Those that send no messages count as its first.
    pub algorithm: Algorithm,
    /// 0 if it has none.
    pub root: u32,
    /// The length of the message, the vector or a block.
    pub bytes: u64,
    /// For each rank, a number that its host alone has.
    pub hosts: &'a [u32],
}

impl Traffic<'_> {
    /// The bytes that `rank` sends to each other rank. Vectors are cut by bytes here, and by elements in a job.
    ///
    /// ```
    /// use ironrail_collectives::{Algorithm, Kind, Traffic};
    /// let (kind, algorithm) = (Kind::Allreduce, Algorithm::Rabenseifner);
    /// let traffic = Traffic { kind, algorithm, root: 0, bytes: 4000, hosts: &[0, 1, 2, 3] };
    /// assert_eq!(Vec::from_iter(traffic.sent_by(0)), [(1, 4000), (2, 2000)]);
    /// ```
    pub fn sent_by(self, rank: u32) -> BTreeMap<u32, u64> {
        let Traffic { kind, algorithm, root, bytes, hosts } = self;
        let (seat, mut sent) = (Seat { me: rank, size: hosts.len() as u32 }, BTreeMap::new());
        if rank.max(root) >= seat.size || matches!(kind, Kind::NeighbourAllgather | Kind::NeighbourAlltoall) {
            return sent;
        }
        let is_scheduled =
            kind.algorithms().contains(&algorithm) && !matches!(algorithm, Algorithm::Shared | Algorithm::Multicast);
        let algorithm = if is_scheduled { algorithm } else { kind.algorithms()[0] };
        let recipe = Recipe { root, is_long: bytes >= LONG_VECTOR as u64, ..Recipe::new(kind, algorithm) };
        let (radix, layout) = (CollectiveSettings::default().radix, &|| Layout::by_host(hosts));
        let schedule = recipe.schedule(&Surroundings { seat, radix, layout, neighbours: None });
        let pieces = if kind == Kind::ReduceScatter { hosts.len() } else { schedule.pieces() };
        for &step in schedule.steps() {
            let Step::Send { to, from } = step else { continue };
            let (Place::Input(part) | Place::Output(part) | Place::Scratch(_, part) | Place::Mirror(_, part)) = from;
            let len = match part.blocks() {
                None => bytes,
                Some(blocks) if kind.reduces() || kind == Kind::Broadcast => {
                    even(bytes as usize, pieces, blocks).len() as u64
                }
                Some(blocks) => bytes.saturating_mul(blocks.len() as u64),
            };
            let total: &mut u64 = sent.entry(to.0).or_default();
            *total = total.saturating_add(len);
        }
        sent
    }
}
