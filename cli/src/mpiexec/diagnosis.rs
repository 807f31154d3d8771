//! The report on what a job's ranks wait for.

use std::collections::{HashMap, HashSet};
use std::fmt::Write as _;

use ironrail_bootstrap::hotline::{Item, Matter, Standing};

use super::switchboard::State;

/// How many ranks are described, besides those of a cycle, and how many runs of ranks a list has.
const MOST_RANKS: usize = 64;
const MOST_RUNS: usize = 8;

pub struct Diagnosis<'a> {
    ranks: &'a [(State, Option<&'a Standing>)],
    /// By context: the ranks that are in a collective.
    arrived: HashMap<u64, HashSet<u32>>,
    /// By context and target.
    holders: HashMap<(u64, u32), Vec<u32>>,
}

impl<'a> Diagnosis<'a> {
    pub fn new(ranks: &'a [(State, Option<&'a Standing>)]) -> Diagnosis<'a> {
        let mut diagnosis = Diagnosis { ranks, arrived: HashMap::new(), holders: HashMap::new() };
        for (rank, (_, standing)) in (0..).zip(ranks) {
            for item in standing.iter().flat_map(|standing| &standing.items) {
                match item.matter {
                    Matter::Collective => _ = diagnosis.arrived.entry(item.context).or_default().insert(rank),
                    Matter::Holding { target, .. } => {
                        diagnosis.holders.entry((item.context, target)).or_default().push(rank)
                    }
                    _ => {}
                }
            }
        }
        diagnosis
    }

    /// `host` names the host of a rank.
    pub fn report(&self, host: impl Fn(u32) -> &'a str) -> String {
        let cycle = self.cycle();
        let mut shown: Vec<_> = (0..self.size()).collect();
        // In a long list, those that do not wait are likelier to be the cause.
        shown.sort_by_cached_key(|&rank| {
            (!cycle.iter().take(MOST_RANKS).any(|&it| it == rank), self.stuck(rank).is_some())
        });
        let mut left_out = shown.split_off(MOST_RANKS.min(shown.len()));
        shown.sort_unstable();
        left_out.sort_unstable();

        let mut text = String::new();
        for rank in shown {
            let (state, standing) = self.ranks[rank as usize];
            _ = writeln!(text, "rank {rank} on {} {}", host(rank), activity(state, standing));
            for item in standing.iter().flat_map(|standing| &standing.items) {
                _ = writeln!(text, "    {}", self.describe(rank, item));
            }
            if let Some(Standing { omitted: more @ 1.., .. }) = standing {
                _ = writeln!(text, "    and {more} more");
            }
        }
        if !left_out.is_empty() {
            _ = writeln!(text, "not shown: {}", list(left_out));
        }
        let is_total =
            (0..self.size()).all(|rank| self.stuck(rank).is_some() || self.ranks[rank as usize].0 == State::Dead);
        let links: String = cycle.iter().skip(1).chain(cycle.first()).map(|rank| format!(" -> rank {rank}")).collect();
        match (cycle.first(), is_total) {
            (Some(first), true) => _ = writeln!(text, "deadlock: each waits for the next in rank {first}{links}"),
            (Some(first), false) => {
                _ = writeln!(text, "possible deadlock: each waits for the next in rank {first}{links}")
            }
            (None, true) => text += "every rank is waiting, and nothing is on its way\n",
            (None, false) => {}
        }
        text
    }

    fn size(&self) -> u32 {
        self.ranks.len() as u32
    }

    fn stuck(&self, rank: u32) -> Option<&'a Standing> {
        self.ranks.get(rank as usize)?.1.filter(|standing| standing.is_stuck || standing.is_leaving)
    }

    /// The ranks that have to act before `item` can end.
    fn awaited(&self, rank: u32, item: &'a Item) -> Box<dyn Iterator<Item = u32> + '_> {
        match item.matter {
            Matter::Collective => {
                Box::new(item.members.below(self.size()).filter(|other| !self.arrived[&item.context].contains(other)))
            }
            Matter::Step { peer }
            | Matter::Epoch { peer }
            | Matter::Send { to: peer, .. }
            | Matter::Receive { from: Some(peer), .. } => Box::new([peer].into_iter()),
            Matter::Lock { target } => Box::new(
                self.holders.get(&(item.context, target)).into_iter().flatten().copied().filter(move |&it| it != rank),
            ),
            _ => Box::new([].into_iter()),
        }
    }

    /// Ranks that are stuck, of which each waits for the next, and the last for the first. It is a depth-first search.
    fn cycle(&self) -> Vec<u32> {
        let is_staying = |rank: &u32| self.ranks[*rank as usize].1.is_some_and(|standing| !standing.is_leaving);
        let staying: Vec<_> = (0..self.size()).filter(is_staying).collect();
        let edges = |rank: u32| -> Box<dyn Iterator<Item = u32>> {
            match self.stuck(rank) {
                Some(standing) if standing.is_leaving => Box::new(staying.iter().copied()),
                standing => Box::new(
                    standing.into_iter().flat_map(|it| &it.items).flat_map(move |item| self.awaited(rank, item)),
                ),
            }
        };
        let (mut seen, mut places) = (HashSet::new(), HashMap::new());
        for start in 0..self.size() {
            let mut path = Vec::new();
            let mut next = Some(start);
            loop {
                match next {
                    Some(rank) if let Some(&place) = places.get(&rank) => {
                        return path.drain(place..).map(|(rank, _)| rank).collect();
                    }
                    Some(rank) if seen.insert(rank) => {
                        places.insert(rank, path.len());
                        path.push((rank, edges(rank)));
                    }
                    Some(_) => {}
                    None => _ = path.pop().map(|(rank, _)| places.remove(&rank)),
                }
                let Some((_, edges)) = path.last_mut() else { break };
                next = edges.next();
            }
        }
        Vec::new()
    }

    fn describe(&self, rank: u32, item: &'a Item) -> String {
        let who = |rank| if rank < self.size() { format!("rank {rank}") } else { "a process of another job".into() };
        let (place, awaited) = (item.place.escape_debug(), || list(self.awaited(rank, item)));
        let has_awaited = || self.awaited(rank, item).next().is_some();
        match item.matter {
            Matter::Collective if has_awaited() => format!("a collective on {place}, which lacks {}", awaited()),
            Matter::Collective => {
                format!("a collective on {place}, as all its ranks are; IRONRAIL_CHECK=1 tells whether they agree")
            }
            Matter::Step { peer } => format!("a collective's message to or from {}, on {place}", who(peer)),
            Matter::Receive { from, tag } => {
                let tag = tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
                format!("a receive from {} with {tag}, on {place}", from.map_or_else(|| "any rank".into(), who))
            }
            Matter::Send { to, tag, len } => format!("a send of {len} bytes to {} with tag {tag}, on {place}", who(to)),
            Matter::Lock { target } if has_awaited() => {
                format!("the lock of {} in {place}, held by {}", who(target), awaited())
            }
            Matter::Lock { target } => format!("the lock of {} in {place}", who(target)),
            Matter::Epoch { peer } => format!("the post or the complete of {} in {place}", who(peer)),
            Matter::Holding { target, is_exclusive } => {
                format!(
                    "it holds the {} lock of {} in {place}",
                    if is_exclusive { "exclusive" } else { "shared" },
                    who(target)
                )
            }
            Matter::Unmatched { from, tag, len } => {
                format!("unmatched: {len} bytes from {} with tag {tag}, on {place}", who(from))
            }
        }
    }
}

fn activity(state: State, standing: Option<&Standing>) -> String {
    let call = standing.and_then(|standing| standing.call.as_deref()).map(str::escape_debug);
    match (state, standing, call) {
        (State::Dead, ..) => "has died".into(),
        (State::Silent, ..) => "is not between MPI_Init and MPI_Finalize".into(),
        (_, None, _) => "does not answer; it may be stopped, or in a debugger".into(),
        (_, Some(Standing { is_leaving: true, .. }), _) => "waits in MPI_Finalize".into(),
        (_, Some(&Standing { is_waiting: true, is_stuck, .. }), call) => {
            format!(
                "{} in {}",
                if is_stuck { "waits" } else { "is busy" },
                call.map_or("MPI".into(), |call| call.to_string())
            )
        }
        (.., Some(call)) => format!("is computing or polling, since {call}"),
        (.., None) => "is computing or polling".into(),
    }
}

/// As in `ranks 0-3, 7`.
pub fn list(ranks: impl IntoIterator<Item = u32>) -> String {
    let mut runs = Vec::<(u32, u32)>::new();
    for rank in ranks {
        match runs.last_mut() {
            Some((_, last)) if *last + 1 == rank => *last = rank,
            _ => runs.push((rank, rank)),
        }
    }
    let show = |&(first, last): &(u32, u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
    let shown: Vec<_> =
        runs.iter().take(MOST_RUNS).map(show).chain((runs.len() > MOST_RUNS).then(|| "and more".into())).collect();
    format!(
        "{} {}",
        if matches!(runs[..], [(first, last)] if first == last) { "rank" } else { "ranks" },
        shown.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting(is_stuck: bool, matter: Matter) -> Standing {
        let item = Item { context: 4, place: "team".into(), members: (0..4).collect(), matter };
        Standing { is_waiting: true, is_stuck, items: vec![item], ..Standing::default() }
    }

    fn report(standings: &[Standing]) -> String {
        let ranks: Vec<_> = standings.iter().map(|standing| (State::Listening, Some(standing))).collect();
        Diagnosis::new(&ranks).report(|_| "host")
    }

    #[test]
    fn a_cycle_leaves_out_its_tail_and_needs_all_its_ranks_stuck() {
        let from = |rank| Matter::Receive { from: Some(rank), tag: None };
        let mut ranks = [from(1), from(3), from(9), Matter::Collective].map(|matter| waiting(true, matter));
        ranks[0] = waiting(true, Matter::Collective);
        let text = report(&ranks);
        assert!(text.ends_with("\ndeadlock: each waits for the next in rank 1 -> rank 3 -> rank 1\n"), "{text}");
        assert!(text.contains("which lacks ranks 1-2") && text.contains("a process of another job"), "{text}");
        ranks[1].is_stuck = false;
        assert!(!report(&ranks).contains("deadlock"));
    }
}
