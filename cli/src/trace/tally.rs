//! The sums that a report shows. Their size depends on the ranks, and not on the length of the trace.

use std::collections::BTreeMap;
use std::ops::Range;

use ironrail_bootstrap::HostId;
use ironrail_collectives::{Kind, Traffic};
use ironrail_trace::{Activity, Call, Event, Rank, Trace, Transfer};
use rustc_hash::FxHashMap;

use super::scan::{self, Progress};

/// The timeline has so many columns, and at most so many rows.
pub const COLUMNS: usize = 500;
const MOST_ROWS: u32 = 64;

/// Nanoseconds, by [`Activity`].
pub type Times = [u64; Activity::ALL.len()];

pub struct Tally<'a> {
    pub trace: &'a Trace,
    /// The time that is covered.
    pub window: Range<u64>,
    /// By [`Call`].
    pub calls: Vec<CallSums>,
    /// In the order of the trace's ranks.
    pub ranks: Vec<RankSums>,
    /// Bytes by sender and receiver.
    pub matrix: BTreeMap<(u32, u32), u64>,
    /// Calls and nanoseconds, summed over the ranks, by communicator, collective and algorithm.
    pub collectives: BTreeMap<[String; 3], [u64; 2]>,
    pub rows: Groups,
    pub timeline: Vec<[Times; COLUMNS]>,
}

#[derive(Clone, Copy, Default)]
pub struct CallSums {
    pub count: u64,
    pub time: u64,
    pub longest: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct RankSums {
    /// How long it ran within the window.
    pub life: u64,
    pub times: Times,
}

impl RankSums {
    pub fn in_mpi(&self) -> u64 {
        self.times.iter().fold(0, |sum, &time| sum.saturating_add(time))
    }

    pub fn waiting(&self) -> u64 {
        let waits = Activity::ALL.iter().zip(self.times).filter(|(activity, _)| activity.is_waiting());
        waits.fold(0, |sum, (_, time)| sum.saturating_add(time))
    }
}

/// A job's ranks, in runs of equal length.
#[derive(Clone, Copy)]
pub struct Groups {
    size: u32,
    pub each: u32,
}

impl Groups {
    pub fn at_most(most: u32, size: u32) -> Groups {
        Groups { size, each: size.div_ceil(most) }
    }

    pub fn count(self) -> usize {
        self.size.div_ceil(self.each) as usize
    }

    pub fn of(self, rank: u32) -> usize {
        (rank / self.each) as usize
    }

    pub fn ranks(self, group: usize) -> Range<u32> {
        let first = group as u32 * self.each;
        first..self.size.min(first + self.each)
    }

    pub fn label(self, group: usize) -> String {
        let Range { start, end } = self.ranks(group);
        if end - start == 1 { start.to_string() } else { format!("{start}-{}", end - 1) }
    }
}

/// What is gathered of one rank before it joins the tally.
#[derive(Default)]
struct Outgoing {
    /// Bytes, by sender and receiver.
    direct: FxHashMap<(u32, u32), u64>,
    /// Bytes, by habit and the receiver's rank in its communicator.
    flows: FxHashMap<(usize, u32), u64>,
    /// Calls and bytes of the collectives whose messages follow from these: by habit, root and the bits in the length.
    regular: FxHashMap<(usize, u32, u32), [u64; 2]>,
    /// Calls and nanoseconds, by habit.
    habits: FxHashMap<usize, [u64; 2]>,
}

fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

fn count([calls, sum]: &mut [u64; 2], amount: u64) {
    *calls += 1;
    add(sum, amount);
}

impl<'a> Tally<'a> {
    pub fn of(trace: &'a Trace, window: Range<u64>) -> Result<Tally<'a>, String> {
        let progress = Progress::new(trace, 2);
        let ends = trace.ranks.iter().map(|rank| end_of(rank, &progress)).collect::<Result<Vec<_>, _>>()?;
        let last = ends.iter().copied().max().unwrap_or(0);
        if window.start > last {
            return Err(format!("the trace ends after {}; give an earlier --from", crate::units::time(last)));
        }
        let rows = Groups::at_most(MOST_ROWS, trace.size);
        let mut tally = Tally {
            trace,
            window: window.start..window.end.min(last.saturating_add(1)),
            calls: vec![CallSums::default(); Call::ALL.len()],
            ranks: Vec::new(),
            matrix: BTreeMap::new(),
            collectives: BTreeMap::new(),
            rows,
            timeline: vec![[Times::default(); COLUMNS]; rows.count()],
        };
        let places = trace.ranks.iter().map(|rank| (&rank.identity.host, &rank.identity.addresses));
        let hosts = trace.ranks.iter().map(|rank| rank.identity.rank).zip(HostId::number(places)).collect();
        for (rank, end) in trace.ranks.iter().zip(ends) {
            let life = end.min(tally.window.end).saturating_sub(rank.start.max(window.start));
            let (mut sums, mut outgoing) = (RankSums { life, ..RankSums::default() }, Outgoing::default());
            for events in rank.threads() {
                let mut scan = progress.scan(events);
                while let Some(event) = scan.read()? {
                    if let Some(span) = scan::within(event, &tally.window) {
                        outgoing.take(rank, event, span.end - span.start);
                        tally.take(rank, event, span, &mut sums);
                    }
                }
            }
            tally.ranks.push(sums);
            tally.merge(rank, outgoing, &hosts);
        }
        Ok(tally)
    }

    /// The nanoseconds in a column of the timeline.
    pub fn column(&self) -> u64 {
        (self.window.end - self.window.start).div_ceil(COLUMNS as u64).max(1)
    }

    /// The matrix between groups of ranks, by rows.
    pub fn matrix_of(&self, groups: Groups) -> Vec<Vec<u64>> {
        let mut cells = vec![vec![0; groups.count()]; groups.count()];
        self.matrix.iter().for_each(|(&(from, to), &bytes)| add(&mut cells[groups.of(from)][groups.of(to)], bytes));
        cells
    }

    #[inline]
    fn take(&mut self, rank: &Rank, event: &Event, span: Range<u64>, sums: &mut RankSums) {
        let (call, activity) = (&mut self.calls[event.call as usize], event.call.activity() as usize);
        add(&mut call.count, event.count);
        add(&mut call.time, span.end - span.start);
        add(&mut call.bytes, event.bytes);
        call.longest = call.longest.max(event.duration / event.count.max(1));
        add(&mut sums.times[activity], span.end - span.start);

        let (width, start, end) = (self.column(), span.start - self.window.start, span.end - self.window.start);
        let row = &mut self.timeline[self.rows.of(rank.identity.rank)];
        let (mut at, mut column) = (start, (start / width) as usize);
        while at < end {
            let until = end.min((column as u64 + 1).saturating_mul(width));
            add(&mut row[column][activity], until - at);
            (at, column) = (until, column + 1);
        }
    }

    fn merge(&mut self, rank: &Rank, outgoing: Outgoing, hosts: &FxHashMap<u32, HostId>) {
        let (me, size) = (rank.identity.rank, self.trace.size);
        let mut send = |from: u32, to: Option<&u32>, bytes: u64| {
            if let Some(&to) = to.filter(|&&to| to < size && bytes > 0) {
                add(self.matrix.entry((from, to)).or_default(), bytes);
            }
        };
        outgoing.direct.into_iter().for_each(|((from, to), bytes)| send(from, Some(&to), bytes));
        for ((habit, to), bytes) in outgoing.flows {
            send(me, rank.habits[habit].members.iter().cloned().flatten().nth(to as usize).as_ref(), bytes);
        }
        for ((habit, root, _), [calls, bytes]) in outgoing.regular {
            let (habit, members) = (&rank.habits[habit], scan::members(&rank.habits[habit]));
            let (Ok(kind), Some(own)) = (Kind::parse(&habit.kind), members.iter().position(|&it| it == me)) else {
                continue;
            };
            let hosts: Vec<_> = members.iter().map(|member| hosts.get(member).map_or(u32::MAX, |it| it.0)).collect();
            let algorithm = kind.algorithm(&habit.algorithm).unwrap_or(kind.algorithms()[0]);
            for (to, each) in
                (Traffic { kind, algorithm, root, bytes: bytes / calls, hosts: &hosts }).sent_by(own as u32)
            {
                send(me, members.get(to as usize), each.saturating_mul(calls));
            }
        }
        for (habit, [calls, time]) in outgoing.habits {
            let habit = &rank.habits[habit];
            let ranks: usize = habit.members.iter().map(Range::len).sum();
            let name = if habit.name.is_empty() { format!("unnamed, of {ranks} ranks") } else { habit.name.clone() };
            let sums = self.collectives.entry([name, habit.kind.clone(), habit.algorithm.clone()]).or_default();
            add(&mut sums[0], calls);
            add(&mut sums[1], time);
        }
    }
}

impl Outgoing {
    #[inline]
    fn take(&mut self, rank: &Rank, event: &Event, time: u64) {
        let me = rank.identity.rank;
        match (event.peer, event.call) {
            (Some(peer), Call::Get) => add(self.direct.entry((peer, me)).or_default(), event.bytes),
            (Some(peer), call) if call.gives() => add(self.direct.entry((me, peer)).or_default(), event.bytes),
            _ => {}
        }
        event.transfers.iter().for_each(|&Transfer { to, bytes }| add(self.direct.entry((me, to)).or_default(), bytes));
        for it in event.collectives.iter().filter(|it| !rank.habits[it.habit].kind.is_empty()) {
            count(self.habits.entry(it.habit).or_default(), time / event.collectives.len() as u64);
            it.flows.iter().for_each(|flow| add(self.flows.entry((it.habit, flow.to)).or_default(), flow.bytes));
            if !rank.habits[it.habit].has_flows && it.bytes > 0 {
                count(self.regular.entry((it.habit, it.root.unwrap_or(0), it.bytes.ilog2())).or_default(), it.bytes);
            }
        }
    }
}

/// When the rank finalized, or else when its last call returned.
fn end_of(rank: &Rank, progress: &Progress) -> Result<u64, String> {
    let mut end = rank.end.unwrap_or(rank.start);
    for events in rank.threads() {
        let mut scan = progress.scan(events);
        while let Some(event) = scan.read()? {
            end = end.max(event.start + event.duration);
        }
    }
    Ok(end)
}
