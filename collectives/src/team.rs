//! The collective operations of one team: each checks its arguments, picks an algorithm and binds its memory.

use std::sync::{Arc, OnceLock};

use ironrail_datatype::Buffer;
use ironrail_transport::{Endpoint, Rank, Request, Tag, Team};
use parking_lot::Mutex;

use crate::algorithm::{Algorithm, Seat};
use crate::cache::Cache;
use crate::executor::{Call, Run};
use crate::operands::{Movement, Operands, Side, Vectors, advance, room};
use crate::schedule::{Part, Schedule};
use crate::scratch::{Scratch, Slots};
use crate::selection::Shape;
use crate::{Blocks, Error, Reduction, Result, task};

/// Blocking collectives run one after the other and take all their messages, so the order of messages keeps them apart.
const BLOCKING: Tag = Tag(0);
/// The others may overlap, and take turns with tags 1 to this.
const LAST_TAG: u32 = i32::MAX as u32;

/// A team, with what its collectives keep between calls. Making one allocates nothing.
///
/// All members call the same collectives in the same order, with the same root, and with buffers whose packed lengths
/// agree. A buffer given as `None` is `MPI_IN_PLACE`. A send buffer is only read, even where it is given as `*mut`.
///
/// # Safety
/// The unsafe methods share one contract: the memory that this rank's role uses is valid for the counts given, is not
/// used by anything else during the call, and outputs overlap neither inputs nor each other. It holds even if the
/// ranks' arguments disagree: nothing is written beyond a buffer, and no transfer outlives a failed call.
pub struct Collectives {
    team: Team,
    shape: OnceLock<Shape>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    cache: Cache,
    scratch: Scratch,
    run: Run,
    /// Kept for its allocation: see [`Vectors::cuts`].
    cuts: Vec<usize>,
    /// The tag of the latest non-blocking collective.
    sequence: u32,
}

/// How a reduction's vector is cut into a block for each rank.
#[derive(Clone, Copy)]
enum Split<'a> {
    None,
    /// As evenly as possible.
    Even,
    /// By these counts. The output holds only this rank's block.
    Scattered(&'a dyn Fn(usize) -> usize),
}

#[expect(clippy::missing_safety_doc, reason = "the contract is stated once, on the type")]
impl Collectives {
    /// The collectives of `team`. They take the tags up to `i32::MAX` in the collective lane of its context.
    pub fn new(team: Team) -> Collectives {
        Collectives { team, shape: OnceLock::new(), state: Mutex::default() }
    }

    /// The team.
    #[inline]
    pub fn team(&self) -> &Team {
        &self.team
    }

    /// Returns once every rank has called it.
    pub fn barrier(&self, endpoint: &Endpoint) -> Result<()> {
        // SAFETY: no memory is involved.
        unsafe { self.pass(endpoint, self.shape(endpoint).barrier(), Buffer::EMPTY) }
    }

    /// Copies the root's buffer to every other rank's.
    pub unsafe fn broadcast(&self, endpoint: &Endpoint, buffer: Buffer, root: Rank) -> Result<()> {
        self.is_root(root)?;
        // SAFETY: the caller's promise.
        unsafe { self.pass(endpoint, Algorithm::Broadcast { root }, buffer) }
    }

    /// Starts a broadcast, which may overlap other collectives and outlive `self`. The buffer is in use until the
    /// request completes.
    pub unsafe fn start_broadcast(&self, endpoint: &Endpoint, buffer: Buffer, root: Rank) -> Result<Request> {
        self.is_root(root)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { self.start_pass(endpoint, Algorithm::Broadcast { root }, buffer) })
    }

    /// Starts a barrier, which may overlap other collectives and outlive `self`.
    pub fn start_barrier(&self, endpoint: &Endpoint) -> Request {
        // SAFETY: no memory is involved.
        unsafe { self.start_pass(endpoint, self.shape(endpoint).barrier(), Buffer::EMPTY) }
    }

    /// Puts rank r's `send` in block r of the root's `receive`. The other ranks' `receive` is ignored.
    pub unsafe fn gather(&self, endpoint: &Endpoint, send: Option<Buffer>, receive: Blocks, root: Rank) -> Result<()> {
        let output = self.root_side(receive, root, send.is_none())?;
        let input = send.map_or(Side::UNUSED, Side::One);
        // SAFETY: the caller's promise.
        unsafe { self.exchange(endpoint, Algorithm::Gather { root }, input, output, send.is_none()) }
    }

    /// Puts block r of the root's `send` in rank r's `receive`. The other ranks' `send` is ignored.
    pub unsafe fn scatter(&self, endpoint: &Endpoint, send: Blocks, receive: Option<Buffer>, root: Rank) -> Result<()> {
        let input = self.root_side(send, root, receive.is_none())?;
        let output = receive.map_or(Side::UNUSED, Side::One);
        // SAFETY: the caller's promise.
        unsafe { self.exchange(endpoint, Algorithm::Scatter { root }, input, output, receive.is_none()) }
    }

    /// Puts rank r's `send` in block r of every rank's `receive`.
    pub unsafe fn allgather(&self, endpoint: &Endpoint, send: Option<Buffer>, receive: Blocks) -> Result<()> {
        let output = Side::many(receive, self.team.size())?;
        let input = Side::One(send.unwrap_or_else(|| output.get(Part::Block(self.team.rank().0))));
        // SAFETY: the caller's promise.
        unsafe { self.exchange(endpoint, Algorithm::Allgather, input, output, send.is_none()) }
    }

    /// Puts block s of rank r's `send` in block r of rank s's `receive`.
    pub unsafe fn alltoall(&self, endpoint: &Endpoint, send: Option<Blocks>, receive: Blocks) -> Result<()> {
        let output = Side::many(receive, self.team.size())?;
        let (algorithm, input) = match send {
            Some(send) => (Algorithm::Alltoall, Side::many(send, self.team.size())?),
            None => (Algorithm::AlltoallInPlace, output),
        };
        // SAFETY: the caller's promise.
        unsafe { self.exchange(endpoint, algorithm, input, output, send.is_none()) }
    }

    /// Combines the ranks' vectors of `count` elements into the root's `receive`. The other ranks' is ignored.
    pub unsafe fn reduce(
        &self,
        endpoint: &Endpoint,
        send: Option<*const u8>,
        receive: *mut u8,
        count: usize,
        reduction: Reduction,
        root: Rank,
    ) -> Result<()> {
        if !self.is_root(root)? && send.is_none() {
            return Err(Error::InPlace { root }.boxed());
        }
        let vectors = vectors(send, receive, count, reduction);
        // SAFETY: the caller's promise.
        unsafe { self.combine(endpoint, Algorithm::Reduce { root }, vectors, Split::None) }
    }

    /// Combines the ranks' vectors of `count` elements into every rank's `receive`.
    pub unsafe fn allreduce(
        &self,
        endpoint: &Endpoint,
        send: Option<*const u8>,
        receive: *mut u8,
        count: usize,
        reduction: Reduction,
    ) -> Result<()> {
        let algorithm = self.shape(endpoint).allreduce(count.saturating_mul(reduction.datatype.size()));
        let split = if algorithm == Algorithm::SplitAllreduce { Split::Even } else { Split::None };
        // SAFETY: the caller's promise.
        unsafe { self.combine(endpoint, algorithm, vectors(send, receive, count, reduction), split) }
    }

    /// Combines the ranks' vectors, cuts the result into blocks of `counts` elements, and puts block r in rank r's
    /// `receive`. In place, `receive` holds the whole input, and the block goes to its start.
    pub unsafe fn reduce_scatter(
        &self,
        endpoint: &Endpoint,
        send: Option<*const u8>,
        receive: *mut u8,
        counts: &[usize],
        reduction: Reduction,
    ) -> Result<()> {
        if counts.len() != self.team.size() as usize {
            return Err(Error::BlockCount { given: counts.len(), size: self.team.size() }.boxed());
        }
        // SAFETY: the caller's promise.
        unsafe { self.reduce_scatter_by(endpoint, send, receive, &|rank| counts[rank], reduction) }
    }

    /// [`reduce_scatter`](Self::reduce_scatter) with `count` elements in every block.
    pub unsafe fn reduce_scatter_block(
        &self,
        endpoint: &Endpoint,
        send: Option<*const u8>,
        receive: *mut u8,
        count: usize,
        reduction: Reduction,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.reduce_scatter_by(endpoint, send, receive, &|_| count, reduction) }
    }

    /// Combines the vectors of ranks 0 to r into rank r's `receive`.
    pub unsafe fn scan(
        &self,
        endpoint: &Endpoint,
        send: Option<*const u8>,
        receive: *mut u8,
        count: usize,
        reduction: Reduction,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.combine(endpoint, Algorithm::Scan, vectors(send, receive, count, reduction), Split::None) }
    }

    /// Combines the vectors of ranks 0 to r − 1 into rank r's `receive`. Rank 0's is not written.
    pub unsafe fn exscan(
        &self,
        endpoint: &Endpoint,
        send: Option<*const u8>,
        receive: *mut u8,
        count: usize,
        reduction: Reduction,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.combine(endpoint, Algorithm::Exscan, vectors(send, receive, count, reduction), Split::None) }
    }
}

impl Collectives {
    /// Selects as if the team had this shape.
    #[cfg(test)]
    pub(crate) fn with_shape(team: Team, shape: Shape) -> Collectives {
        Collectives { shape: shape.into(), ..Collectives::new(team) }
    }

    #[inline]
    fn seat(&self) -> Seat {
        Seat { me: self.team.rank().0, size: self.team.size() }
    }

    #[inline]
    fn shape(&self, endpoint: &Endpoint) -> Shape {
        *self.shape.get_or_init(|| Shape::of(endpoint, &self.team))
    }

    #[inline]
    fn is_root(&self, root: Rank) -> Result<bool> {
        let size = self.team.size();
        if root.0 < size { Ok(root == self.team.rank()) } else { Err(Error::InvalidRoot { root, size }.boxed()) }
    }

    /// The side of a gather or scatter that only the root has.
    fn root_side<'a>(&self, blocks: Blocks<'a>, root: Rank, in_place: bool) -> Result<Side<'a>> {
        match self.is_root(root)? {
            true => Side::many(blocks, self.team.size()),
            false if in_place => Err(Error::InPlace { root }.boxed()),
            false => Ok(Side::UNUSED),
        }
    }

    #[inline]
    fn call<'a, O: Operands>(&'a self, endpoint: &'a Endpoint, schedule: &'a Schedule, operands: &'a O) -> Call<'a, O> {
        Call { endpoint, team: &self.team, tag: BLOCKING, schedule, operands }
    }

    /// Runs an algorithm that passes one buffer along.
    unsafe fn pass(&self, endpoint: &Endpoint, algorithm: Algorithm, buffer: Buffer) -> Result<()> {
        let State { cache, run, .. } = &mut *self.state.lock();
        // SAFETY: the caller's promise.
        unsafe { run.finish(&self.call(endpoint, cache.get(algorithm, self.seat()), &buffer)) }
    }

    /// Starts [`pass`](Self::pass) as a task.
    unsafe fn start_pass(&self, endpoint: &Endpoint, algorithm: Algorithm, buffer: Buffer) -> Request {
        let mut state = self.state.lock();
        state.sequence = state.sequence % LAST_TAG + 1;
        let schedule = Arc::clone(state.cache.get(algorithm, self.seat()));
        // SAFETY: the caller's promise.
        unsafe { task::spawn(endpoint, &self.team, Tag(state.sequence), schedule, buffer) }
    }

    /// Runs an algorithm that moves blocks.
    unsafe fn exchange(
        &self,
        endpoint: &Endpoint,
        algorithm: Algorithm,
        input: Side,
        output: Side,
        in_place: bool,
    ) -> Result<()> {
        let State { cache, scratch, run, .. } = &mut *self.state.lock();
        let schedule = cache.get(algorithm, self.seat());
        let longest = || (0..self.team.size()).map(|rank| output.get(Part::Block(rank)).len()).fold(0, usize::max);
        let slots =
            if schedule.slots() == 0 { Slots::NONE } else { scratch.slots(schedule.slots(), 0..longest() as isize)? };
        // SAFETY: the caller's promise; the lock keeps the scratch memory ours.
        let outcome =
            unsafe { run.finish(&self.call(endpoint, schedule, &Movement { input, output, slots, in_place })) };
        scratch.trim();
        outcome
    }

    unsafe fn reduce_scatter_by(
        &self,
        endpoint: &Endpoint,
        send: Option<*const u8>,
        receive: *mut u8,
        count_of: &dyn Fn(usize) -> usize,
        reduction: Reduction,
    ) -> Result<()> {
        let count = (0..self.team.size() as usize).map(count_of).fold(0, usize::saturating_add);
        let algorithm = if send.is_some() { Algorithm::ReduceScatter } else { Algorithm::ReduceScatterInPlace };
        // SAFETY: the caller's promise.
        unsafe {
            self.combine(endpoint, algorithm, vectors(send, receive, count, reduction), Split::Scattered(count_of))
        }
    }

    /// Runs a reduction, once it has given `vectors` their cuts and scratch memory.
    unsafe fn combine(&self, endpoint: &Endpoint, algorithm: Algorithm, vectors: Vectors, split: Split) -> Result<()> {
        let Vectors { count, mut output, reduction: Reduction { datatype, .. }, .. } = vectors;
        let mut slot = room(count, datatype)?;
        let State { cache, scratch, run, cuts, .. } = &mut *self.state.lock();
        if !matches!(split, Split::None) {
            let (me, size) = (self.team.rank().0 as usize, self.team.size() as usize);
            cuts.clear();
            cuts.push(0);
            for rank in 0..size {
                let block = match split {
                    Split::Scattered(count_of) => count_of(rank),
                    _ => (count - cuts[rank]) / (size - rank),
                };
                cuts.push(cuts[rank] + block);
            }
            slot = room(cuts[me + 1] - cuts[me], datatype)?;
            if matches!(split, Split::Scattered(_)) {
                // Where the whole output would begin, if this rank's block were part of one.
                output = advance(output, -(cuts[me] as isize), datatype);
            }
        }
        let schedule = cache.get(algorithm, self.seat());
        let vectors = Vectors { output, slots: scratch.slots(schedule.slots(), slot)?, cuts, ..vectors };
        // SAFETY: the caller's promise; the lock keeps the scratch memory ours.
        let outcome = unsafe { run.finish(&self.call(endpoint, schedule, &vectors)) };
        scratch.trim();
        outcome
    }
}

#[inline]
fn vectors(send: Option<*const u8>, output: *mut u8, count: usize, reduction: Reduction) -> Vectors {
    let input = send.map_or(output, <*const u8>::cast_mut);
    Vectors { input, output, slots: Slots::NONE, count, cuts: &[], reduction }
}
