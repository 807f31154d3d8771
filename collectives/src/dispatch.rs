//! Taking a call to whatever serves it, and setting that up when a team first needs it.

use std::sync::Arc;

use bytemuck::Pod;
use ironrail_bootstrap::warn;
use ironrail_datatype::{Buffer, Primitive, prefetch_for_writing};
use ironrail_trace as trace;
use ironrail_transport::{Endpoint, Tag, Team};

use crate::algorithm::{Recipe, Seat, Surroundings};
use crate::cache::Cache;
use crate::component::{HIGHEST_PRIORITY, Staff, code_of};
use crate::executor::{Call, Run};
use crate::hall::Hall;
use crate::layout::{self, Division, Layout, Shape};
use crate::logbook::{self, Entry};
use crate::multicast::Antenna;
use crate::operands::{Message, Movement, Operands, Side};
use crate::pigeonholes::Pigeonholes;
use crate::schedule::{Part, Schedule};
use crate::scratch::Scratch;
use crate::selection::{LONG_VECTOR, Question, Reason, Verdict};
use crate::{Algorithm, Blocks, Collectives, Forced, Form, Kind, Life, Neighbours, Plan, Result};

/// Blocking collectives run one after the other and take all their messages, so the order of messages keeps them apart.
pub(crate) const BLOCKING: Tag = Tag(0);
/// The others may overlap, and take turns with the tags from 1 to this. Persistent ones have as many above it.
const LAST_TAG: u32 = (1 << 30) - 1;

/// How many blocking calls a team makes before it sets anything up unasked. They take about as long as that does.
const WARM_AFTER: u32 = 16;

/// A call whose arguments have been checked.
pub(crate) struct Order<'a> {
    pub question: Question,
    pub root: u32,
    pub operands: Operands<'a>,
    pub neighbours: Option<&'a Neighbours>,
}

impl<'a> Order<'a> {
    #[inline]
    pub fn new(question: Question, operands: Operands<'a>) -> Order<'a> {
        Order { question, root: 0, operands, neighbours: None }
    }
}

/// What a team keeps between calls.
#[derive(Default)]
pub(crate) struct State {
    /// Made by the first call.
    kept: Option<Box<Kept>>,
    hint: Forced,
    /// It works for a component, and so has none working for it.
    pub is_crew: bool,
}

struct Kept {
    shape: Shape,
    division: Division,
    /// The last choice for each collective.
    memo: [Option<(Question, Verdict)>; Kind::ALL.len()],
    refused: Vec<Algorithm>,
    blocking_calls: u32,
    /// The tags that were last given out, for each [`Life`].
    tags: [u32; 2],
    cache: Cache,
    scratch: Scratch,
    run: Run,
    staff: Option<Staff>,
    hall: Option<Hall>,
    holes: Option<Pigeonholes>,
    antenna: Option<Antenna>,
    watch: Option<Arc<Team>>,
}

impl State {
    pub fn force(&mut self, hint: Forced) {
        self.hint = hint;
        self.kept.iter_mut().for_each(|kept| kept.memo = Default::default());
    }
}

/// Lets the ranks of a team agree on what they set up.
pub(crate) struct Meeting<'a> {
    pub endpoint: &'a Arc<Endpoint>,
    pub team: &'a Team,
    run: &'a mut Run,
}

impl Meeting<'_> {
    /// Every rank's value.
    pub fn collect<T: Pod>(&mut self, own: T) -> Result<Vec<T>> {
        let Meeting { endpoint, team, .. } = *self;
        let mut all = vec![own; team.size() as usize];
        let blocks = Blocks::Uniform {
            base: all.as_mut_ptr().cast(),
            count: size_of::<T>(),
            datatype: Primitive::Byte.datatype(),
        };
        let output = Side::many(blocks, team.size())?;
        let input = Side::One(output.get(Part::Block(team.rank().0)));
        let operands = &Operands::Movement(Movement::new(input, output, true));
        let surroundings = Surroundings { seat: seat(team), radix: 2, layout: &|| unreachable!(), neighbours: None };
        let schedule = &Recipe::new(Kind::Allgather, Algorithm::Bruck).schedule(&surroundings);
        // SAFETY: there is a block for each rank, any bytes make one, and the schedule needs no scratch memory.
        unsafe { self.run.finish(&Call { endpoint, team, tag: BLOCKING, schedule, operands, by_datagram: false }) }?;
        Ok(all)
    }

    /// Each rank's value if all have one, and otherwise the reason, which all but its own rank know only vaguely.
    pub fn agree<T: Pod>(&mut self, own: std::result::Result<T, &String>) -> Result<Agreed<Vec<T>>> {
        let failed = self.collect(u8::from(own.is_err()))?.iter().position(|&failed| failed != 0);
        Ok(match (own, failed) {
            (Ok(own), None) => Ok(self.collect(own)?),
            (Err(why), _) => Err(why.clone()),
            (_, Some(rank)) => Err(format!("rank {rank} of the communicator cannot set it up")),
        })
    }
}

/// What a team has set up, or why it could not.
pub(crate) type Agreed<T> = std::result::Result<T, String>;

#[inline]
pub(crate) fn seat(team: &Team) -> Seat {
    Seat { me: team.rank().0, size: team.size() }
}

impl Collectives {
    /// Whether a thread is in one of the team's calls.
    pub fn is_busy(&self) -> bool {
        self.state.is_locked()
    }

    /// Takes the place of a call between groups in which this rank has no part.
    pub fn abstain(&self, form: Form) -> Result<()> {
        let entry = self.logbook.absence(&self.team, form.life());
        let Some((life, slot)) = form.plan else {
            entry.iter().for_each(|entry| drop(entry.start()));
            return Ok(());
        };
        let tag = next_tag(&mut self.state.lock().kept.get_or_insert_with(|| self.prepare(form.endpoint)).tags, life);
        // SAFETY: there is no datatype.
        let plan = unsafe {
            Plan::new(&self.team, None, tag, Arc::default(), Operands::Message(Message::new(Buffer::EMPTY)), entry)
        };
        plan.map(|plan| slot.set(Some(plan)))
    }

    /// # Safety
    /// See [`Collectives`].
    pub(crate) unsafe fn carry_out(&self, form: Form, order: Order) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { if trace::is_on() { self.carry_out_traced(form, order) } else { self.serve(form, order, None) } }
    }

    #[cold]
    #[inline(never)]
    unsafe fn carry_out_traced(&self, form: Form, order: Order) -> Result<()> {
        // A plan is recorded when it starts.
        let mut span = form.is_blocking().then(|| trace::enter(logbook::call_of(&order, None)));
        let mut entry = None;
        // SAFETY: the caller's promise.
        let outcome = unsafe { self.serve(form, order, Some(&mut entry)) };
        entry.zip(span.as_mut()).into_iter().for_each(|(entry, span)| entry.record(span));
        outcome
    }

    /// Describes a blocking call in `log`, if there is one.
    #[inline(always)]
    unsafe fn serve(&self, form: Form, mut order: Order, mut log: Option<&mut Option<Entry>>) -> Result<()> {
        let mut state = self.state.lock();
        let State { kept, hint, is_crew } = &mut *state;
        let kept = &mut **kept.get_or_insert_with(|| self.prepare(form.endpoint));
        let (endpoint, team, library) = (form.endpoint, &self.team, &*self.library);
        order.question.is_blocking = form.is_blocking();
        let Question { kind, bytes, is_uniform, in_place, .. } = order.question;

        let mut is_offered = false;
        let algorithm = if form.halves.is_some() {
            Algorithm::Direct
        } else {
            order.question.is_warm = kept.blocking_calls >= WARM_AFTER;
            kept.blocking_calls = kept.blocking_calls.saturating_add(form.is_blocking().into());
            let verdict = match kept.memo[kind as usize] {
                Some((question, verdict)) if question == order.question => verdict,
                _ => self.select(endpoint, kept, hint, order.question)?,
            };
            let is_open = || !*is_crew && !endpoint.survives() && library.lets_components_serve(order.question);
            is_offered = log.is_some()
                && is_open()
                && kept.shape.hosts > 1
                && verdict.priority < HIGHEST_PRIORITY
                && code_of(kind).is_some();
            if !library.components.is_empty() && is_open() {
                // SAFETY: the caller's promise.
                if let Some(name) = unsafe { self.offer_to_components(endpoint, kept, &order, verdict.priority) }? {
                    log.into_iter().for_each(|log| *log = self.logbook.entry(team, form, &order, name, is_offered));
                    return Ok(());
                }
            }
            verdict.algorithm
        };
        library.count(kind, algorithm);
        if let Some(log) = &mut log {
            **log = self.logbook.entry(team, form, &order, algorithm.name(), is_offered);
        }

        let Kept { cache, scratch, run, hall, holes, antenna, division, .. } = kept;
        // SAFETY: the caller's promise.
        unsafe {
            match (algorithm, hall, antenna) {
                (Algorithm::Shared, Some(hall), _) => {
                    let (outcome, next) = (hall.serve(endpoint, &order), hall.next_post());
                    // The line comes back while the program goes on. Unlocking would wait for it.
                    drop(state);
                    next.into_iter().for_each(prefetch_for_writing);
                    return outcome;
                }
                (Algorithm::Multicast, _, Some(antenna)) => return antenna.broadcast(endpoint, team, &order),
                _ => {}
            }
        }
        let Order { root, mut operands, neighbours, .. } = order;
        let is_long = algorithm == Algorithm::Hierarchical && kind == Kind::Allreduce && bytes >= LONG_VECTOR;
        let recipe = Recipe { kind, algorithm, root, is_uniform, in_place, is_long, halves: form.halves };
        let schedule = cache.get(recipe, || {
            let layout = &|| Layout::of(endpoint, team, division.clone());
            recipe.schedule(&Surroundings { seat: seat(team), radix: library.radix, layout, neighbours })
        });
        if let Some((life, slot)) = form.plan {
            let (schedule, entry): (Arc<Schedule>, _) = (schedule.clone(), log.and_then(Option::take));
            // SAFETY: the call is still borrowing the datatypes.
            return unsafe {
                Plan::new(team, kept.watch.clone(), next_tag(&mut kept.tags, life), schedule, operands, entry)
            }
            .map(|plan| slot.set(Some(plan)));
        }
        operands.bind(schedule, scratch)?;
        log.into_iter().flatten().for_each(|entry| entry.follow(schedule, &operands));
        let by_datagram = algorithm == Algorithm::Datagram;
        let tag = if by_datagram { next_tag(&mut kept.tags, Life::Once) } else { BLOCKING };
        let call = Call { endpoint, team, tag, schedule, operands: &operands, by_datagram };
        // SAFETY: the caller's promise; the lock keeps the scratch memory ours.
        let outcome = unsafe {
            match holes {
                Some(holes) if algorithm == Algorithm::Rdma => run.finish_by(&call, holes),
                _ => run.finish(&call),
            }
        };
        scratch.trim();
        outcome
    }

    #[cold]
    fn prepare(&self, endpoint: &Endpoint) -> Box<Kept> {
        Box::new(Kept {
            shape: Shape::of(endpoint, &self.team),
            division: self.library.leaders.map_or(Division::Unknown, Division::Even),
            memo: Default::default(),
            // Only messages notice a death or a revocation.
            refused: if endpoint.survives() {
                vec![Algorithm::Shared, Algorithm::Rdma, Algorithm::Multicast]
            } else {
                Vec::new()
            },
            blocking_calls: 0,
            tags: [0; 2],
            cache: Cache::default(),
            scratch: Scratch::default(),
            run: Run::default(),
            staff: None,
            hall: None,
            holes: None,
            antenna: None,
            watch: endpoint.watch(&self.team),
        })
    }

    /// Chooses an algorithm, and sees that the team has what it needs.
    #[inline(never)]
    fn select(&self, endpoint: &Arc<Endpoint>, kept: &mut Kept, hint: &Forced, question: Question) -> Result<Verdict> {
        loop {
            let verdict = self.library.policy.choose(question, kept.shape, hint, &kept.refused);
            let Verdict { algorithm, reason, .. } = verdict;
            let meeting = &mut Meeting { endpoint, team: &self.team, run: &mut kept.run };
            let ready = match algorithm {
                Algorithm::Shared if kept.hall.is_none() => {
                    Hall::open(meeting, &self.library)?.map(|it| kept.hall = Some(it))
                }
                Algorithm::Rdma if kept.holes.is_none() => {
                    Pigeonholes::open(meeting, &self.library)?.map(|it| kept.holes = Some(it))
                }
                Algorithm::Multicast if kept.antenna.is_none() => {
                    Antenna::open(meeting)?.map(|it| kept.antenna = Some(it))
                }
                Algorithm::MultiLeader
                    if matches!(kept.division, Division::Unknown)
                        && question.is_blocking
                        && (question.is_warm || reason == Reason::Forced) =>
                {
                    (kept.division, kept.cache) =
                        (Division::Domains(meeting.collect(layout::domain())?), Cache::default());
                    Ok(())
                }
                _ => Ok(()),
            };
            let Err(why) = ready else {
                kept.memo[question.kind as usize] = Some((question, verdict));
                return Ok(verdict);
            };
            if reason == Reason::Forced && self.team.rank().0 == 0 {
                warn(format_args!("a communicator does without the forced algorithm {algorithm}: {why}"));
            }
            kept.refused.push(algorithm);
        }
    }

    /// The name of the component that served the call, if one did.
    #[inline(never)]
    unsafe fn offer_to_components<'k>(
        &self,
        endpoint: &Arc<Endpoint>,
        kept: &'k mut Kept,
        order: &Order,
        to_beat: u32,
    ) -> Result<Option<&'k str>> {
        let staff = match &mut kept.staff {
            Some(staff) => staff,
            none => none
                .insert(Staff::engage(&mut Meeting { endpoint, team: &self.team, run: &mut kept.run }, &self.library)?),
        };
        // SAFETY: the caller's promise.
        unsafe { staff.serve(seat(&self.team), order, to_beat) }
    }
}

fn next_tag(tags: &mut [u32; 2], life: Life) -> Tag {
    let last = &mut tags[life as usize];
    *last = *last % LAST_TAG + 1;
    Tag(*last + life as u32 * LAST_TAG)
}
