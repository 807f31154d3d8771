//! What each built-in set offers for a call. `ironrail tune` finds better limits for a given cluster.

use super::{Policy, Question};
use crate::layout::Shape;
use crate::{Algorithm, Kind, Set};

const KIB: usize = 1024;

/// From this length on, a vector is worth cutting up.
pub(crate) const LONG_VECTOR: usize = 16 * KIB;
/// A message up to this length costs about what an empty one does.
const SHORT: usize = 2 * KIB;
/// Up to so many ranks, one can deal with all the others sooner than a tree would.
const SEVERAL: u32 = 16;

pub(super) fn offer(set: Set, question: Question, shape: Shape, policy: &Policy) -> Option<Algorithm> {
    match set {
        Set::Basic => Some(basic(question, shape, policy)),
        Set::Hierarchical => hierarchical(question, shape),
        Set::Shared => shared(question, shape).then_some(Algorithm::Shared),
        Set::Rdma => rdma(question, shape, policy),
    }
}

fn basic(question: Question, Shape { size, hosts, is_crowded, .. }: Shape, policy: &Policy) -> Algorithm {
    use Algorithm::*;
    let Question { kind, bytes, is_blocking, is_uniform, in_place, .. } = question;
    let has_long_pieces = bytes >= LONG_VECTOR && bytes >= SHORT * size as usize;
    let are_many_short = is_uniform && size > SEVERAL && bytes <= SHORT;
    match kind {
        Kind::Barrier if is_crowded => Flat,
        Kind::Broadcast if are_many_short => Knomial,
        Kind::Broadcast if size >= 8 && !is_crowded && has_long_pieces && bytes >= 256 * KIB => ScatterAllgather,
        Kind::Gather | Kind::Scatter if are_many_short => Binomial,
        Kind::Allgather if size <= 3 => Direct,
        Kind::Allgather if bytes >= 256 * KIB && !is_crowded => Ring,
        Kind::Alltoall if are_many_short && bytes <= 128 => Bruck,
        Kind::Alltoall if in_place => Pairwise,
        Kind::Alltoall if are_many_short && hosts > 1 && is_blocking && policy.has_datagrams => Datagram,
        Kind::Alltoall if bytes < 256 * KIB || hosts == 1 => Direct,
        Kind::Reduce if size > 2 && has_long_pieces && !policy.is_reproducible => Rabenseifner,
        Kind::Allreduce if is_crowded && bytes <= 4 * KIB => Flat,
        // On one host it must round as `shared` does. Otherwise sitting out costs more than a few more messages.
        Kind::Allreduce if has_long_pieces && (hosts == 1 || size.is_power_of_two() || size > 64) => Rabenseifner,
        Kind::Allreduce if has_long_pieces => [Pairwise, Rabenseifner][usize::from(policy.is_reproducible)],
        _ => kind.algorithms()[0],
    }
}

fn hierarchical(Question { kind, bytes, .. }: Question, Shape { size, hosts, .. }: Shape) -> Option<Algorithm> {
    match kind {
        _ if hosts == 1 || hosts == size => None,
        // One leader would do the work that all of a host's cores can share.
        _ if bytes >= 256 * KIB => None,
        Kind::Barrier | Kind::Broadcast | Kind::Reduce | Kind::Allreduce => Some(Algorithm::Hierarchical),
        Kind::Allgather => Some(Algorithm::MultiLeader),
        _ => None,
    }
}

/// Each rank reads a line of every other's, which only long vectors repay among many. Messages let a root run ahead.
fn shared(Question { kind, bytes, .. }: Question, Shape { size, is_crowded, .. }: Shape) -> bool {
    match kind {
        Kind::Barrier | Kind::Allgather | Kind::Alltoall => size <= SEVERAL || is_crowded,
        Kind::Allreduce => size <= SEVERAL || is_crowded || bytes >= LONG_VECTOR,
        Kind::Reduce => bytes >= LONG_VECTOR,
        Kind::Broadcast => size >= 4 && bytes >= 8 * KIB,
        _ => false,
    }
}

fn rdma(Question { kind, bytes, .. }: Question, Shape { size, .. }: Shape, policy: &Policy) -> Option<Algorithm> {
    match kind {
        Kind::Broadcast if policy.has_datagrams && size > SEVERAL && bytes > SHORT => Some(Algorithm::Multicast),
        _ => (bytes <= 8 * KIB && kind.algorithms().contains(&Algorithm::Rdma)).then_some(Algorithm::Rdma),
    }
}
