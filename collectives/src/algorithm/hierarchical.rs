//! Algorithms that cross the network once for each host, and not once for each rank.
//!
//! ```text
//!   host 0       0 ◄─ 1 2 3            0 ─► 1 2 3
//!                      ╲  the leaders ╱
//!   host 1       4 ◄─ 5 6 7            4 ─► 5 6 7
//! ```

use super::{Recipe, Seat, allgather, allreduce, barrier, broadcast, halving, reduce, tree};
use crate::layout::Layout;
use crate::schedule::{Part, Place, Schedule};
use crate::{Algorithm, Kind};

pub(super) fn build(steps: &mut Schedule, Seat { me, .. }: Seat, layout: Layout, recipe: Recipe) {
    if recipe.kind == Kind::Allgather {
        let groups = if recipe.algorithm == Algorithm::MultiLeader { layout.groups() } else { layout.whole_hosts() };
        return allgather(steps, me, &groups);
    }
    // The root leads its own host.
    let leader = |host: &[u32]| host.iter().position(|&rank| rank == recipe.root).unwrap_or(0);
    let leaders: Vec<_> = layout.hosts.iter().map(|host| host[leader(host)]).collect();
    let host = layout.hosts.iter().find(|host| host.contains(&me)).expect("every rank has a host");
    let (near_root, far_root) = (leader(host) as u32, leader(&leaders) as u32);
    let reduce_to = |steps: &mut Schedule, result| {
        steps.among(host, me, |steps, seat| reduce::tree(steps, seat, near_root, 2, Place::INPUT, result));
    };
    match recipe.kind {
        Kind::Barrier => {
            steps.among(host, me, |steps, seat| barrier::arrive(steps, seat, 2));
            steps.among(&leaders, me, barrier::dissemination);
        }
        Kind::Broadcast => steps.among(&leaders, me, |steps, seat| broadcast::tree(steps, seat, far_root, 2)),
        Kind::Allreduce => {
            let across = if recipe.is_long { halving::allreduce } else { allreduce::doubling };
            reduce_to(steps, Place::OUTPUT);
            steps.among(&leaders, me, |steps, seat| across(steps, seat, Place::OUTPUT));
        }
        Kind::Reduce => {
            let hosts_sum = Place::scratch(2);
            reduce_to(steps, hosts_sum);
            return steps
                .among(&leaders, me, |steps, seat| reduce::tree(steps, seat, far_root, 2, hosts_sum, Place::OUTPUT));
        }
        kind => unreachable!("{kind} has no hierarchical algorithm"),
    }
    steps.among(host, me, |steps, seat| broadcast::tree(steps, seat, near_root, 2));
}

/// `groups[h][g]` is group g of host h, and all hosts have as many. The leaders of the groups numbered g are a *plane*,
/// which carries only those groups' blocks.
///
/// ```text
///   gather in each group ─► allgather in each plane ─► swap among a host's leaders ─► broadcast in each group
/// ```
fn allgather(steps: &mut Schedule, me: u32, groups: &[Vec<Vec<u32>>]) {
    let planes = groups[0].len();
    let find = |host: &Vec<Vec<u32>>| host.iter().position(|group| group.contains(&me));
    let (host, plane) = groups.iter().find_map(|host| Some((host, find(host)?))).expect("every rank has a group");
    // A pair's rail goes by its lower rank, so leaders whose ranks follow each other use different ones.
    let place = |group: &[u32], plane| group.iter().position(|&rank| rank as usize % planes == plane).unwrap_or(0);
    let leader = |host: &[Vec<u32>], plane: usize| host[plane][place(&host[plane], plane)];
    let blocks_of = |plane: usize| groups.iter().flat_map(move |host| host[plane].iter().copied());
    let group = &host[plane];

    if me == leader(host, plane) {
        steps.copy(Place::INPUT, Place::Output(Part::Block(me)));
        group
            .iter()
            .filter(|&&rank| rank != me)
            .for_each(|&rank| steps.receive(rank, Place::Output(Part::Block(rank))));
        let leaders: Vec<_> = groups.iter().map(|host| leader(host, plane)).collect();
        steps.among(&leaders, me, |steps, seat| {
            allgather::spread(steps, seat, Place::OUTPUT, |host| groups[host as usize][plane].iter().copied(), None);
        });
        for other in (0..planes).filter(|&other| other != plane) {
            steps.send_blocks(leader(host, other), Place::OUTPUT, blocks_of(plane));
            steps.receive_blocks(leader(host, other), Place::OUTPUT, blocks_of(other));
        }
    } else {
        steps.send(leader(host, plane), Place::INPUT);
    }
    let all = 0..groups.iter().flatten().map(|group| group.len() as u32).sum();
    steps.among(group, me, |steps, seat| {
        let node = tree::node(seat, place(group, plane) as u32, 2);
        node.parent.into_iter().for_each(|parent| steps.receive_blocks(parent, Place::OUTPUT, all.clone()));
        steps.wait();
        node.children.iter().for_each(|child| steps.send_blocks(child.start, Place::OUTPUT, all.clone()));
    });
}
