//! Which algorithm a call uses. Every input is the same on all ranks.
//!
//! The first of these that can serve the call wins: what a hint or a setting forces; the tuning table; and the offers of
//! the sets, by priority. A component wins over those whose priority is lower than its own.

mod forced;
mod offers;
mod table;

pub use self::forced::Forced;
pub(crate) use self::offers::LONG_VECTOR;
pub use self::table::{Rule, Table};
use crate::layout::Shape;
use crate::{Algorithm, Kind, Set, hall, pigeonholes};

/// The priority of a tuning table's choices.
pub(crate) const TABLE_PRIORITY: u32 = 50;

/// What selection knows of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Question {
    pub kind: Kind,
    /// The packed length of the message, the vector or a block. It is 0 where the ranks know different ones.
    pub bytes: usize,
    pub is_blocking: bool,
    /// The blocks are equal, and follow each other.
    pub is_uniform: bool,
    /// Only for alltoall and reduce-scatter.
    pub in_place: bool,
    /// For reductions, see [`Vectors`](crate::operands::Vectors).
    pub commutes: bool,
    pub is_dense: bool,
    /// The team has been used enough to be worth setting something up for.
    pub is_warm: bool,
}

impl Question {
    #[inline]
    pub fn new(kind: Kind, bytes: usize) -> Question {
        let (is_blocking, is_uniform, commutes, is_dense, is_warm) = (true, true, true, true, true);
        Question { kind, bytes, is_blocking, is_uniform, in_place: false, commutes, is_dense, is_warm }
    }
}

/// Why an algorithm was chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Forced,
    Table,
    Offer(Set),
    /// No set made one.
    Default,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub algorithm: Algorithm,
    pub reason: Reason,
    /// What a component must beat.
    pub priority: u32,
}

/// How a job selects.
#[derive(Debug, Default)]
pub(crate) struct Policy {
    pub forced: Forced,
    /// Those that are in use, the highest priority first.
    pub sets: Vec<(Set, u32)>,
    pub table: Table,
    pub is_reproducible: bool,
    /// The job starts on `ud`.
    pub has_datagrams: bool,
}

impl Policy {
    /// `refused` lists what the team could not set up.
    pub fn choose(&self, question: Question, shape: Shape, hint: &Forced, refused: &[Algorithm]) -> Verdict {
        let Question { kind, bytes, is_warm, .. } = question;
        let forced = [hint, &self.forced].into_iter().filter_map(|forced| forced.get(kind));
        let tuned = self.table.find(kind, shape.size, shape.hosts, bytes);
        let tuned = tuned.filter(|_| question.is_uniform && !(self.is_reproducible && kind.reduces()));
        let offered = self.sets.iter().filter_map(|&(set, priority)| {
            Some((offers::offer(set, question, shape, self)?, Reason::Offer(set), priority))
        });
        let unforced = tuned.map(|algorithm| (algorithm, Reason::Table, TABLE_PRIORITY)).into_iter().chain(offered);
        let is_wanted = |algorithm: Algorithm| {
            (is_warm || !algorithm.needs_setting_up()) && self.sets.iter().any(|&(set, _)| set == algorithm.set())
        };
        forced
            .map(|algorithm| (algorithm, Reason::Forced, u32::MAX))
            .chain(unforced.filter(|&(algorithm, ..)| is_wanted(algorithm)))
            .find(|&(algorithm, ..)| {
                !refused.contains(&algorithm) && self.obstacle(algorithm, question, shape).is_none()
            })
            .map(|(algorithm, reason, priority)| Verdict { algorithm, reason, priority })
            .unwrap_or(Verdict { algorithm: kind.algorithms()[0], reason: Reason::Default, priority: 0 })
    }

    /// Why one of a collective's algorithms cannot serve a call.
    pub fn obstacle(&self, algorithm: Algorithm, question: Question, shape: Shape) -> Option<&'static str> {
        use Algorithm::*;
        let Question { kind, is_blocking, is_uniform, in_place, commutes, is_dense, .. } = question;
        let needs_equal_blocks = matches!(
            (kind, algorithm),
            (Kind::Gather | Kind::Scatter, Binomial) | (Kind::Alltoall, Bruck) | (_, Shared)
        );
        let follows_placement = match kind {
            Kind::Reduce => algorithm != Binomial,
            Kind::Allreduce => matches!(algorithm, Ring | Pairwise | Hierarchical),
            _ => false,
        };
        Some(match algorithm {
            Shared | Rdma | Multicast | Datagram if !is_blocking => "it serves only blocking calls",
            _ if needs_equal_blocks && !is_uniform => "it needs equal blocks",
            _ if follows_placement && self.is_reproducible => "IRONRAIL_COLL_REPRODUCIBLE is set",
            Shared if !shape.is_near => "it needs several ranks that reach each other by shm",
            Shared if shape.size > hall::MOST_RANKS => "it serves up to 512 ranks",
            Shared if !is_dense => "it needs elements of up to 256 bytes, with no gaps",
            Rdma if shape.size > pigeonholes::MOST_RANKS => "it serves up to 256 ranks",
            Multicast | Datagram if !self.has_datagrams => "it needs a job that starts on ud",
            Direct | Datagram if in_place => "it does not work in place",
            Ring if !commutes => "it needs a predefined operation",
            Hierarchical if !commutes && !shape.is_blocked => {
                "it needs a predefined operation, or hosts with consecutive ranks"
            }
            _ => return None,
        })
    }
}
