//! The time of a collective that follows others of its kind. The root moves on with each, so that no rank runs ahead.

use std::time::Duration;

use ironrail::Communicator;
use ironrail::op::Sum;
use ironrail_collectives::Kind;

use super::batches::median_seconds;
use super::payload::zeroes;
use crate::bench::Error;

/// In microseconds, for a message, a vector of doubles or a block of so many bytes. `comm` makes the calls, and `control`,
/// which has the same ranks, times them.
pub fn time(
    control: &Communicator,
    comm: &Communicator,
    kind: Kind,
    bytes: usize,
    time: Duration,
) -> Result<f64, Error> {
    let (me, size) = (comm.rank(), comm.size());
    let mut roots = (0..size).cycle();
    let mut root = || roots.next().unwrap_or(0);
    if matches!(kind, Kind::Reduce | Kind::Allreduce) {
        let (mut own, mut total) = (zeroes::<f64>(bytes.div_ceil(8))?, zeroes::<f64>(bytes.div_ceil(8))?);
        own.fill((me + 1) as f64);
        let mut step = |root| match kind {
            Kind::Reduce => comm.reduce(&own, &mut total, Sum, root),
            _ => comm.all_reduce(&own, &mut total, Sum),
        };
        let seconds = median_seconds(control, time, &mut [], |_| step(root()))?;
        step(0)?;
        let wrong = total.iter().position(|&sum| me == 0 && sum != (size * (size + 1) / 2) as f64);
        return wrong.map_or(Ok(1e6 * seconds), |at| Err(Error::Damaged { size: bytes, offset: 8 * at }));
    }

    let lens = match kind {
        Kind::Barrier => [0, 0],
        Kind::Broadcast => [1, 1],
        Kind::Scatter => [size, 1],
        Kind::Alltoall => [size, size],
        _ => [1, size],
    };
    let [mut outgoing, mut incoming] = [zeroes::<u8>(bytes * lens[0])?, zeroes(bytes * lens[1])?];
    outgoing.fill(mark(me));
    let mut step = |incoming: &mut [u8], root| match kind {
        Kind::Broadcast => comm.broadcast(if me == root { &mut outgoing[..] } else { incoming }, root),
        Kind::Gather => comm.gather(&outgoing, incoming, root),
        Kind::Scatter => comm.scatter(&outgoing, incoming, root),
        Kind::Allgather => comm.all_gather(&outgoing, incoming),
        Kind::Alltoall => comm.all_to_all(&outgoing, incoming),
        _ => comm.barrier(),
    };
    let seconds = median_seconds(control, time, &mut incoming, |incoming| step(incoming, root()))?;
    incoming.fill(0);
    step(&mut incoming, 0)?;
    let receives = if me == 0 { kind != Kind::Broadcast } else { kind != Kind::Gather };
    let wrong = incoming.iter().enumerate().position(|(at, &byte)| receives && byte != mark(at / bytes));
    wrong.map_or(Ok(1e6 * seconds), |offset| Err(Error::Damaged { size: bytes, offset }))
}

fn mark(rank: usize) -> u8 {
    (rank % 255) as u8 + 1
}
