//! What a trace is told of a team's collectives.

use std::ops::Range;
use std::sync::OnceLock;

use ironrail_trace::{self as trace, Call, Habit, HabitId};
use ironrail_transport::Team;
use parking_lot::Mutex;

use crate::dispatch::Order;
use crate::operands::Operands;
use crate::schedule::{Schedule, Step};
use crate::{Form, Kind, Life};

/// Only a team that has been given a name, be it empty, is the program's and is traced.
#[derive(Default)]
pub(crate) struct Logbook(OnceLock<Box<Mutex<Pages>>>);

#[derive(Default)]
struct Pages {
    name: String,
    /// How many persistent collectives the team has made.
    plans: u64,
    declared: Vec<(Manner, String, Option<HabitId>)>,
}

#[derive(Clone, Copy, PartialEq)]
struct Manner {
    kind: Option<Kind>,
    life: Option<Life>,
    is_offered: bool,
    has_flows: bool,
}

/// One rank's part in a collective, ready to be recorded each time that it starts.
pub(crate) struct Entry {
    call: Call,
    habit: HabitId,
    root: Option<u32>,
    bytes: usize,
    flows: Option<Vec<(u32, usize)>>,
}

impl Logbook {
    pub fn set_name(&self, name: &[u8]) {
        let mut pages = self.0.get_or_init(Box::default).lock();
        (pages.name, pages.declared) = (String::from_utf8_lossy(name).into(), Vec::new());
    }

    /// `algorithm` may be a component's name.
    #[cold]
    #[inline(never)]
    pub fn entry(&self, team: &Team, form: Form, order: &Order, algorithm: &str, is_offered: bool) -> Option<Entry> {
        let (kind, life) = (order.question.kind, form.life());
        let has_flows = !order.question.is_uniform || form.halves.is_some() || kind == Kind::ReduceScatter;
        Some(Entry {
            call: call_of(order, life),
            habit: self.habit(team, Manner { kind: Some(kind), life, is_offered, has_flows }, algorithm)?,
            root: kind.has_root().then_some(order.root),
            bytes: order.question.bytes,
            flows: has_flows.then(Vec::new),
        })
    }

    /// For a rank that has no part in a call between two groups.
    #[cold]
    pub fn absence(&self, team: &Team, life: Option<Life>) -> Option<Entry> {
        let habit = self.habit(team, Manner { kind: None, life, is_offered: false, has_flows: true }, "")?;
        Some(Entry { call: Call::Start, habit, root: None, bytes: 0, flows: None })
    }

    fn habit(&self, team: &Team, manner: Manner, algorithm: &str) -> Option<HabitId> {
        let Pages { name, plans, declared } = &mut *self.0.get()?.lock();
        if let Some(&(.., id)) = declared.iter().find(|(other, name, _)| *other == manner && name == algorithm) {
            return id;
        }
        let mut members = Vec::<Range<u32>>::new();
        for peer in team.members().iter() {
            match members.last_mut() {
                Some(run) if run.end == peer.0 => run.end += 1,
                _ => members.push(peer.0..peer.0 + 1),
            }
        }
        // Ranks make persistent collectives in one order, and may start them in any. So each counts its own calls.
        let is_persistent = manner.life == Some(Life::Persistent);
        *plans += u64::from(is_persistent);
        let id = trace::declare(Habit {
            context: team.context().0 ^ if is_persistent { plans.wrapping_mul(0x9e37_79b9_7f4a_7c15) } else { 0 },
            name: name.clone(),
            members,
            kind: manner.kind.map_or("", Kind::name).into(),
            algorithm: algorithm.into(),
            form: match manner.life {
                None => trace::Form::Blocking,
                Some(Life::Once) => trace::Form::NonBlocking,
                Some(Life::Persistent) => trace::Form::Persistent,
            },
            is_offered: manner.is_offered,
            has_flows: manner.has_flows,
        });
        declared.extend((!is_persistent).then(|| (manner, algorithm.into(), id)));
        id
    }
}

impl Entry {
    /// Adds what the schedule sends, if nothing else tells that. The operands have been bound to it.
    #[cold]
    pub fn follow(&mut self, schedule: &Schedule, operands: &Operands) {
        let Some(flows) = &mut self.flows else { return };
        let sends = schedule.steps().iter().filter_map(|step| match *step {
            Step::Send { to, from } => Some((to.0, operands.buffer(from).len())),
            _ => None,
        });
        flows.extend(sends.filter(|&(_, bytes)| bytes > 0));
    }

    /// Records it as a part of the call in progress, and gives that its bytes.
    #[cold]
    pub fn record(&self, span: &mut trace::Span) {
        trace::collective(self.habit, self.root, self.bytes);
        self.flows.iter().flatten().for_each(|&(to, bytes)| trace::flow(to, bytes));
        span.moves(None, self.flows.as_ref().map_or(self.bytes, |flows| flows.iter().map(|flow| flow.1).sum()));
    }

    /// Records that its plan starts.
    #[cold]
    pub fn start(&self) -> trace::Span {
        let mut span = trace::enter(self.call);
        self.record(&mut span);
        span
    }
}

pub(crate) fn call_of(order: &Order, life: Option<Life>) -> Call {
    use Call::*;
    let [blocking, started] = match (order.question.kind, order.question.is_uniform) {
        (Kind::Barrier, _) => [Barrier, Ibarrier],
        (Kind::Broadcast, _) => [Bcast, Ibcast],
        (Kind::Gather, true) => [Gather, Igather],
        (Kind::Gather, false) => [Gatherv, Igatherv],
        (Kind::Scatter, true) => [Scatter, Iscatter],
        (Kind::Scatter, false) => [Scatterv, Iscatterv],
        (Kind::Allgather, true) => [Allgather, Iallgather],
        (Kind::Allgather, false) => [Allgatherv, Iallgatherv],
        (Kind::Alltoall, true) => [Alltoall, Ialltoall],
        (Kind::Alltoall, false) => [Alltoallv, Ialltoallv],
        (Kind::Reduce, _) => [Reduce, Ireduce],
        (Kind::Allreduce, _) => [Allreduce, Iallreduce],
        (Kind::ReduceScatter, _) => [Reduce_scatter, Ireduce_scatter],
        (Kind::Scan, _) => [Scan, Iscan],
        (Kind::Exscan, _) => [Exscan, Iexscan],
        (Kind::NeighbourAllgather, _) => [Neighbor_allgather, Ineighbor_allgather],
        (Kind::NeighbourAlltoall, _) => [Neighbor_alltoall, Ineighbor_alltoall],
    };
    life.map_or(blocking, |life| if life == Life::Once { started } else { Start })
}
