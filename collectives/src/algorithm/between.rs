//! The collectives between two groups. Blocks go straight to the other group, and vectors through the groups' first ranks.

use super::{Recipe, Seat, alltoall, barrier, broadcast, reduce};
use crate::schedule::{Part, Place, Schedule};
use crate::{Halves, Kind};

pub(super) fn build(steps: &mut Schedule, seat @ Seat { me, size }: Seat, halves: Halves, recipe: Recipe) {
    let [own, other]: [Vec<u32>; 2] = halves.seen_by(me, size).map(Vec::from_iter);
    let (root, leads, total) = (recipe.root, me == own[0], Place::scratch(2));
    let blocks = || (0..).map(Part::Block).zip(other.iter().copied());
    let reduce_here = |steps: &mut Schedule| {
        steps.among(&own, me, |steps, seat| reduce::tree(steps, seat, 0, 2, Place::INPUT, total));
    };
    let swap_totals = |steps: &mut Schedule, theirs| {
        reduce_here(steps);
        if leads {
            steps.send(other[0], total);
            steps.receive(other[0], theirs);
        }
    };
    match recipe.kind {
        Kind::Barrier => barrier::dissemination(steps, seat),
        Kind::Broadcast => {
            let ranks = [&[root], &if me == root { other } else { own }[..]].concat();
            steps.among(&ranks, me, |steps, seat| broadcast::tree(steps, seat, 0, 2));
        }
        Kind::Gather if me == root => blocks().for_each(|(block, rank)| steps.receive(rank, Place::Output(block))),
        Kind::Gather => steps.send(root, Place::INPUT),
        Kind::Scatter if me == root => blocks().for_each(|(block, rank)| steps.send(rank, Place::Input(block))),
        Kind::Scatter => steps.receive(root, Place::OUTPUT),
        Kind::Allgather | Kind::Alltoall => exchange(steps, me - own[0], own.len() as u32, &other),
        Kind::Reduce if me == root => steps.receive(other[0], Place::OUTPUT),
        Kind::Reduce => {
            reduce_here(steps);
            if leads {
                steps.send(root, total);
            }
        }
        Kind::Allreduce => {
            swap_totals(steps, Place::OUTPUT);
            steps.among(&own, me, |steps, seat| broadcast::tree(steps, seat, 0, 2));
        }
        Kind::ReduceScatter => {
            let theirs = Place::Mirror(3, Part::Whole);
            swap_totals(steps, theirs);
            steps.among(&own, me, |steps, seat| {
                if seat.me != 0 {
                    return steps.receive(0, Place::Output(Part::Block(seat.me)));
                }
                seat.others().for_each(|rank| steps.send(rank, theirs.part(Part::Block(rank))));
                steps.copy(theirs.part(Part::Block(0)), Place::Output(Part::Block(0)));
            });
        }
        kind => unreachable!("{kind} has no meaning between groups"),
    }
}

/// Places a and b of the two groups swap blocks at turn a + b, modulo the larger size, and a window of turns is a round.
fn exchange(steps: &mut Schedule, place: u32, size: u32, other: &[u32]) {
    let turns = size.max(other.len() as u32);
    for turn in 0..turns {
        if turn % alltoall::WINDOW == 0 {
            steps.wait();
        }
        let block = (turn + turns - place) % turns;
        if let Some(&rank) = other.get(block as usize) {
            steps.receive(rank, Place::Output(Part::Block(block)));
            steps.send(rank, Place::Input(Part::Block(block)));
        }
    }
}
