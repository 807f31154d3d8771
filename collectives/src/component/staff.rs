//! The components that work for one team.

use std::cmp::Reverse;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ironrail_bootstrap::warn;
use ironrail_datatype::Buffer;
use ironrail_transport::{ContextId, Rank, Team};
use parking_lot::Mutex;

use super::crew::{Crew, Roster};
use super::{Component, code_of, table};
use crate::algorithm::Seat;
use crate::dispatch::{Meeting, Order};
use crate::operands::{Operands, Side};
use crate::schedule::Part;
use crate::scratch::Scratch;
use crate::{Error, Kind, Library, Result};

/// One component's work for one team.
pub(super) struct Engagement {
    component: Arc<Component>,
    /// Its address, from a successful `init` until it is finalized.
    state: Mutex<Option<usize>>,
    crew: Crew,
}

impl Engagement {
    pub fn finalize(&self) {
        if let Some((state, finalize)) = self.state.lock().take().zip(self.component.table.finalize) {
            // SAFETY: `init` gave the state, which is not used again.
            unsafe { finalize(std::ptr::with_exposed_provenance_mut(state)) };
        }
    }
}

impl Drop for Engagement {
    fn drop(&mut self) {
        self.finalize();
    }
}

pub(crate) struct Staff {
    /// With their priorities, the highest first.
    engaged: Vec<(u32, Arc<Engagement>)>,
    /// For an input and an output that are not packed already.
    stages: [Scratch; 2],
}

impl Staff {
    /// Takes on the components that all ranks have, and for which all bid and all can set up.
    #[cold]
    pub fn engage(meeting: &mut Meeting, library: &Arc<Library>) -> Result<Staff> {
        let (endpoint, team) = (meeting.endpoint, meeting.team);
        let (roster, mut engaged) = (Roster::of(endpoint, team), Vec::new());
        for component in &library.components {
            let bid = component.as_ref().map_or(0, |component| component.bid(&roster));
            let votes = meeting.collect([bid.into(), endpoint.new_context().0])?;
            let priority = votes.iter().map(|&[bid, _]| bid as u32).fold(bid, u32::min);
            let Some(component) = component.clone().filter(|_| priority > 0) else { continue };

            let crew =
                Crew::new(endpoint, Team::new(team.members().clone(), team.rank(), ContextId(votes[0][1])), library);
            let engagement = Arc::new(Engagement { component: component.clone(), state: Mutex::default(), crew });
            let mut state: *mut c_void = null_mut();
            // SAFETY: the component is open, and the crew stays where it is until the state has been finalized.
            let code = component.table.init.map_or(table::OK, |init| unsafe { init(&engagement.crew, &mut state) });
            if code == table::OK {
                *engagement.state.lock() = Some(state.expose_provenance());
            }
            match meeting.collect(code)?.into_iter().enumerate().find(|&(_, code)| code != table::OK) {
                None => engaged.push((priority, engagement.clone())),
                Some((rank, code)) if code != table::DECLINED && team.rank() == Rank(0) => {
                    warn(format_args!(
                        "a communicator does without the component {}, whose init returned {code} on its rank {rank}",
                        component.name
                    ));
                }
                Some(_) => {}
            }
            if let Some(all) = &mut *component.engaged.lock() {
                all.retain(|other| other.strong_count() > 0);
                all.push(Arc::downgrade(&engagement));
            }
        }
        engaged.sort_by_key(|&(priority, _)| Reverse(priority));
        Ok(Staff { engaged, stages: Default::default() })
    }

    /// Offers a call to each component whose priority is high enough, and gives the name of the one that took it.
    ///
    /// # Safety
    /// See [`Collectives`](crate::Collectives). The order's blocks are uniform, or its vectors dense.
    pub unsafe fn serve(&mut self, seat: Seat, order: &Order, to_beat: u32) -> Result<Option<&str>> {
        let (kind, bytes) = (order.question.kind, order.question.bytes);
        let is_candidate =
            |(priority, it): &&(u32, Arc<Engagement>)| *priority > to_beat && it.component.supplies(kind);
        let Some(collective) = code_of(kind).filter(|_| self.engaged.iter().any(|it| is_candidate(&it))) else {
            return Ok(None);
        };
        let Memory { input, output, in_place } = Memory::of(seat, order)?;
        let [input_stage, output_stage] = &mut self.stages;
        let packed = |buffer: Option<Buffer>, is_apart: bool, stage: &mut Scratch| match buffer {
            None => Ok((null_mut(), None)),
            Some(buffer) if is_apart && buffer.contiguous().is_some() => Ok((buffer.base(), None)),
            Some(buffer) => stage.packed(1, buffer.len()).map(|slots| (slots.get(0), Some(buffer))),
        };
        let ((input, to_pack), (output, to_unpack)) =
            (packed(input, !in_place, input_stage)?, packed(output, true, output_stage)?);
        let is_source = kind == Kind::Broadcast && seat.me == order.root;
        let reduction = if let Operands::Vectors(vectors) = &order.operands { Some(vectors) } else { None };
        let (element, commutes) = reduction.map_or((0, 0), |it| (it.datatype.size(), it.commutes().into()));
        // A scatter's root that works in place has no output of its own.
        let spare = (kind == Kind::Scatter && output.is_null()).then(|| output_stage.packed(1, bytes)).transpose()?;
        let output = spare.map_or(output, |slots| slots.get(0));
        let call = table::Call { collective, root: order.root, input, output, bytes, reduction, element, commutes };

        // SAFETY: the caller's promise; each stage is as long as its buffer, and the component keeps the header's rules.
        let served = unsafe {
            to_pack.into_iter().for_each(|buffer| buffer.pack(0, input, buffer.len()));
            to_unpack.filter(|_| is_source).into_iter().for_each(|buffer| buffer.pack(0, output, buffer.len()));
            let mut answers =
                self.engaged.iter().filter(is_candidate).map(|(_, engagement)| engagement.serve(kind, &call));
            let served = answers.find(|answer| !matches!(answer, Ok(None))).unwrap_or(Ok(None));
            let arrived = to_unpack.filter(|_| !is_source && matches!(served, Ok(Some(_))));
            arrived.into_iter().for_each(|buffer| buffer.unpack(0, output, buffer.len()));
            served
        };
        self.stages.iter_mut().for_each(Scratch::trim);
        served
    }
}

impl Engagement {
    unsafe fn serve(&self, kind: Kind, call: &table::Call) -> Result<Option<&str>> {
        let Some((state, serve)) = (*self.state.lock()).zip(self.component.table.serve) else { return Ok(None) };
        // SAFETY: `init` gave the state, and the caller vouches for the call.
        match unsafe { serve(std::ptr::with_exposed_provenance_mut(state), call) } {
            table::OK => _ = self.component.calls(kind).fetch_add(1, Relaxed),
            table::DECLINED => return Ok(None),
            code => {
                let cause = self.crew.trouble.lock().take().map(|error| format!(": {error}")).unwrap_or_default();
                return Err(Error::Component { name: self.component.name.clone(), code, cause }.boxed());
            }
        }
        Ok(Some(&self.component.name))
    }
}

/// All that this rank reads and writes in a call.
struct Memory {
    input: Option<Buffer>,
    output: Option<Buffer>,
    /// The two overlap.
    in_place: bool,
}

impl Memory {
    fn of(seat: Seat, order: &Order) -> Result<Memory> {
        let (kind, is_root, expected) = (order.question.kind, seat.me == order.root, order.question.bytes);
        let (input, output, in_place) = match &order.operands {
            Operands::Message(message) => (None, Some(message.buffer).filter(|_| kind == Kind::Broadcast), false),
            Operands::Vectors(vectors) => {
                let [input, output] = [vectors.input, vectors.output].map(|base| Buffer::bytes(base, expected));
                (
                    Some(input),
                    Some(output).filter(|_| kind == Kind::Allreduce || is_root),
                    vectors.input == vectors.output,
                )
            }
            Operands::Movement(movement) => {
                let whole = |side: &Side| match side.longest() {
                    sent if sent == expected => Ok(Some(side.get(Part::Run(0, seat.size)))),
                    sent => Err(Error::Mismatch { from: Rank(seat.me), sent, expected }.boxed()),
                };
                let (input, output) = match (kind, is_root, movement.in_place) {
                    (Kind::Gather, false, _) => (whole(&movement.input)?, None),
                    (Kind::Gather, true, true) => {
                        (Some(movement.output.get(Part::Block(seat.me))), whole(&movement.output)?)
                    }
                    (Kind::Scatter, false, _) => (None, whole(&movement.output)?),
                    (Kind::Scatter, true, true) => (whole(&movement.input)?, None),
                    _ => (whole(&movement.input)?, whole(&movement.output)?),
                };
                (input, output, movement.in_place)
            }
        };
        Ok(Memory { input, output, in_place })
    }
}
