//! Putting the ranks' collectives in one order.
//!
//! A collective's turn comes once it is next for each of its members, and those whose turns come together are concurrent.
//! No two ranks' clocks are compared, so every run gives the same sequence unless threads race for their rank's order.

use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;

use ironrail_collectives::Kind;
use ironrail_trace::{self as trace, Habit, Rank, Trace};
use rustc_hash::FxHashMap;

use super::fold::{Folder, Item};
use super::{Collective, Communicator, FORMAT, Member, Sequence, Step, VERSION};
use crate::trace::scan::{self, Progress, Scan};

/// How far a collective is looked for in a rank that has started others first.
const MOST_AHEAD: usize = 4096;

/// Gives equal things equal numbers, from 0.
struct Register<T>(FxHashMap<T, u32>);

impl<T: Hash + Eq> Register<T> {
    fn number(&mut self, thing: T) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(thing).or_insert(next)
    }

    fn into_list(self) -> Vec<T> {
        let mut all: Vec<_> = self.0.into_iter().collect();
        all.sort_by_key(|&(_, number)| number);
        all.into_iter().map(|(thing, _)| thing).collect()
    }
}

/// One rank's collectives, over all its threads.
struct Queue<'a> {
    rank: &'a Rank,
    /// Each with the start of its next call that has collectives, and those in reverse.
    threads: Vec<(Scan<'a>, u64, Vec<trace::Collective>)>,
    /// How many it has taken on each context.
    taken: FxHashMap<u64, u64>,
    head: Option<Head<'a>>,
    /// Those that have been read beyond the head.
    ahead: VecDeque<Head<'a>>,
}

struct Head<'a> {
    /// The context, and the number of the call on it.
    key: (u64, u64),
    habit: &'a Habit,
    call: trace::Collective,
}

impl<'a> Queue<'a> {
    fn advance(&mut self) -> Result<(), String> {
        self.head = if self.ahead.is_empty() { self.read()? } else { self.ahead.pop_front() };
        Ok(())
    }

    /// Makes a collective the head, if it comes soon.
    fn bring_forward(&mut self, key: (u64, u64)) -> Result<(), String> {
        if self.head.as_ref().is_none_or(|head| head.key == key) {
            return Ok(());
        }
        for place in 0..MOST_AHEAD {
            if place == self.ahead.len() {
                let Some(next) = self.read()? else { break };
                self.ahead.push_back(next);
            }
            if self.ahead[place].key == key {
                let overtaken = std::mem::replace(&mut self.head, self.ahead.remove(place));
                overtaken.into_iter().for_each(|head| self.ahead.push_front(head));
                break;
            }
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Head<'a>>, String> {
        for (scan, start, pending) in &mut self.threads {
            while pending.is_empty()
                && let Some(event) = scan.read()?
            {
                *start = event.start;
                pending.extend(event.collectives.iter().rev().cloned());
            }
        }
        self.threads.retain(|(.., pending)| !pending.is_empty());
        let earliest = self.threads.iter_mut().min_by_key(|(_, start, _)| *start);
        Ok(earliest.and_then(|(.., pending)| pending.pop()).map(|call| {
            let habit = &self.rank.habits[call.habit];
            let number = *self.taken.entry(habit.context).and_modify(|taken| *taken += 1).or_insert(1);
            Head { key: (habit.context, number), habit, call }
        }))
    }
}

pub fn of(trace: &Trace) -> Result<Sequence, String> {
    if trace.ranks.len() < trace.size as usize {
        return Err("a sequence needs the trace of every rank".into());
    }
    let progress = Progress::new(trace, 1);
    let mut queues = Vec::new();
    for rank in &trace.ranks {
        let threads = rank.threads().map(|events| (progress.scan(events), 0, Vec::new())).collect();
        queues.push(Queue { rank, threads, taken: FxHashMap::default(), head: None, ahead: VecDeque::new() });
    }
    queues.iter_mut().try_for_each(Queue::advance)?;

    let (mut communicators, mut stages) = (Register(FxHashMap::default()), Register(FxHashMap::default()));
    let (mut folder, mut done) = (Folder::default(), FxHashMap::<u64, u64>::default());
    loop {
        let mut turns = next_turns(&queues);
        if let [&Head { key, habit, .. }] = turns[..] {
            for member in habit.members.iter().cloned().flatten() {
                queues.get_mut(member as usize).map_or(Ok(()), |queue| queue.bring_forward(key))?;
            }
            turns =
                queues.iter().filter_map(|queue| queue.head.as_ref()).filter(|head| head.key == key).take(1).collect();
        }
        if turns.is_empty() {
            break;
        }
        let stage: Vec<_> = turns.iter().filter_map(|&first| describe(&queues, first, &mut communicators)).collect();
        if !stage.is_empty() {
            folder.push(stages.number(stage));
        }
        done.extend(turns.iter().map(|head| head.key));
        for queue in &mut queues {
            while queue.head.as_ref().is_some_and(|Head { key, .. }| done.get(&key.0) >= Some(&key.1)) {
                queue.advance()?;
            }
        }
    }
    let member = |rank: u32| {
        let identity = &trace.ranks[rank as usize].identity;
        Member { rank, host: identity.host.clone(), addresses: identity.addresses.clone() }
    };
    let communicators = communicators.into_list().into_iter().map(|(name, members): (&str, &[_])| Communicator {
        name: name.into(),
        members: members.iter().cloned().flatten().map(member).collect(),
    });
    let steps = steps(&folder, &folder.items, &stages.into_list());
    Ok(Sequence { format: FORMAT.into(), version: VERSION, communicators: communicators.collect(), steps })
}

/// What the collectives whose turns have come are to the lowest of their members.
fn next_turns<'q, 'a>(queues: &'q [Queue<'a>]) -> Vec<&'q Head<'a>> {
    let mut heads = queues.iter().filter_map(|queue| queue.head.as_ref());
    let mut seen = FxHashMap::default();
    let firsts = heads.clone().filter(|head| seen.insert(head.key, ()).is_none());
    // A rank whose trace has ended holds nobody up, and nor does one of another job.
    let is_due = |head: &&Head| {
        let mut members = head.habit.members.iter().cloned().flatten();
        members.all(|member| {
            queues.get(member as usize).and_then(|it| it.head.as_ref()).is_none_or(|it| it.key == head.key)
        })
    };
    let mut due: Vec<_> = firsts.filter(is_due).collect();
    // Collectives that do not block may be started in different orders. And ranks that have ended are in no two at once.
    if due.is_empty() || due.len() > 1 && queues.iter().any(|queue| queue.head.is_none()) && overlap(&due) {
        due = due.first().copied().or(heads.next()).into_iter().collect();
    }
    due
}

fn overlap(heads: &[&Head]) -> bool {
    let mut seen = FxHashMap::default();
    heads
        .iter()
        .flat_map(|head| head.habit.members.iter().cloned().flatten())
        .any(|rank| seen.insert(rank, ()).is_some())
}

/// `None` if it reaches into another job.
fn describe<'a>(
    queues: &[Queue<'a>],
    first: &Head<'a>,
    communicators: &mut Register<(&'a str, &'a [std::ops::Range<u32>])>,
) -> Option<Collective> {
    let members = scan::members(first.habit);
    let heads: Vec<_> =
        members.iter().map(|&rank| queues.get(rank as usize).map(|it| it.head.as_ref())).collect::<Option<_>>()?;
    let parts = (0..).zip(heads).filter_map(|(rank, head)| Some((rank, head.filter(|head| head.key == first.key)?)));
    let Head { habit, call, .. } = parts.clone().map(|(_, head)| head).find(|head| !head.habit.kind.is_empty())?;
    let mut flows = BTreeMap::<_, u64>::new();
    for (from, flow) in parts.flat_map(|(rank, head)| head.call.flows.iter().map(move |flow| (rank, flow))) {
        let sum = flows.entry((from, flow.to)).or_default();
        *sum = sum.saturating_add(flow.bytes);
    }
    // What a component sends is not known, so its calls count as the plainest algorithm's.
    let kind = Kind::parse(&habit.kind).ok()?;
    let algorithm =
        if habit.has_flows { Ok(&*habit.algorithm) } else { kind.algorithm(&habit.algorithm).map(|it| it.name()) };
    Some(Collective {
        kind: habit.kind.clone(),
        communicator: communicators.number((&habit.name, &habit.members)) as usize,
        root: call.root,
        bytes: if habit.has_flows { flows.values().fold(0, |sum, &it| it.saturating_add(sum)) } else { call.bytes },
        algorithm: algorithm.unwrap_or(kind.algorithms()[0].name()).into(),
        form: habit.form,
        announced: habit.is_offered,
        flows: habit.has_flows.then(|| flows.into_iter().map(|((from, to), bytes)| (from, to, bytes)).collect()),
    })
}

fn steps(folder: &Folder, items: &[Item], stages: &[Vec<Collective>]) -> Vec<Step> {
    let step = |&item| match item {
        Item::Step(stage) if let [one] = &stages[stage as usize][..] => Step::Collective(one.clone()),
        Item::Step(stage) => Step::Concurrent(stages[stage as usize].clone()),
        Item::Loop { body, times } => Step::Loop { times, steps: steps(folder, folder.body(body), stages) },
    };
    items.iter().map(step).collect()
}
