//! Running each collective algorithm on the present fabric.

use ironrail::op::Sum;
use ironrail::{Communicator, Info, Result};
use ironrail_collectives::{Algorithm, Kind};

use crate::{Fabric, Job, Outcome};

/// The collectives that have a choice.
fn choices() -> impl Iterator<Item = (Kind, Algorithm)> {
    let kinds = Kind::ALL.iter().filter(|kind| kind.algorithms().len() > 1);
    kinds.flat_map(|&kind| kind.algorithms().iter().map(move |&algorithm| (kind, algorithm)))
}

/// Checks every algorithm with blocks of so many words, and that each ran if it can on this fabric.
pub fn check_all(ranks: u32, counts: &[usize]) -> Outcome {
    let outcome = Job::ranks(ranks).env("IRONRAIL_COLL_LEADERS", "2").rust(|world| {
        for (kind, algorithm) in choices() {
            let mut info = Info::new();
            info.set("ironrail_coll_algorithms", &format!("{kind}={algorithm}")).unwrap();
            let comm = world.duplicate_with(&info).unwrap();
            counts.iter().for_each(|&count| check(&comm, kind, count).unwrap());
        }
    });
    for (kind, algorithm) in choices() {
        let can_run = match algorithm {
            Algorithm::Shared => Fabric::current() == Fabric::Shm,
            Algorithm::Datagram | Algorithm::Multicast => Fabric::current() == Fabric::Ud,
            _ => true,
        };
        assert_eq!(
            outcome.has_counter(&format!("coll.{kind}.{algorithm}")),
            can_run,
            "{kind} by {algorithm}: {outcome}"
        );
    }
    outcome
}

/// Checks one collective, whose root is the last rank.
pub fn check(comm: &Communicator, kind: Kind, count: usize) -> Result<()> {
    let (me, size, root) = (comm.rank(), comm.size(), comm.size() - 1);
    let block = |from: usize, to: usize| (0..count).map(move |at| (at * size + from) * size + to);
    let (own, each): (Vec<_>, Vec<_>) = (block(me, 0).collect(), (0..size).flat_map(|to| block(me, to)).collect());
    let all = |to| (0..size).flat_map(|from| block(from, to)).collect::<Vec<_>>();
    let total = || (0..count).map(|at| (0..size).map(|from| (at * size + from) * size).sum()).collect::<Vec<usize>>();
    let (mut one, mut many) = (own.clone(), vec![0; count * size]);
    let is_right = match kind {
        Kind::Broadcast => comm.broadcast(&mut one, root).map(|()| one.into_iter().eq(block(root, 0))),
        Kind::Gather => comm.gather(&own, &mut many, root).map(|()| me != root || many == all(0)),
        Kind::Scatter => comm.scatter(&each, &mut one, root).map(|()| one.into_iter().eq(block(root, me))),
        Kind::Allgather => comm.all_gather(&own, &mut many).map(|()| many == all(0)),
        Kind::Alltoall => comm.all_to_all(&each, &mut many).map(|()| many == all(me)),
        Kind::Reduce => comm.reduce(&own, &mut one, Sum, root).map(|()| me != root || one == total()),
        Kind::Allreduce => comm.all_reduce(&own, &mut one, Sum).map(|()| one == total()),
        _ => comm.barrier().map(|()| true),
    };
    assert!(is_right?, "a {kind} of {count} words went wrong on rank {me}");
    Ok(())
}
