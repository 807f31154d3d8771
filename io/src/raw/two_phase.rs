//! Collective reads and writes. Ranks whose runs are short pass them through aggregators, which make long ones of them.
//!
//! ```text
//!  the file   │ stripe │ stripe │ stripe │ stripe │ ...      each round starts at the first stripe that anybody needs
//!              └── round 1 ─────┘└── round 2 ─────┘
//!  aggregator      0        1        0        1
//! ```
//! In a round each rank tells every other what it has in that one's stripe, and where it goes on. Then it sends the list of
//! those runs, and sends or receives their bytes. Gaps are never written.

use std::iter::Peekable;
use std::ops::Range;

use ironrail::Result;
use ironrail::raw::bridge::{data, data_mut};
use ironrail::raw::{Blocks, Comm, Data, Destination, Operation, Operator, Primitive, Request, SendMode, Source};
use ironrail_datatype::Buffer;

use super::hints::Hints;
use super::job::Job;
use super::{Direction, independent};

/// Runs of this length gain nothing from being joined.
const LONG_RUN: usize = 64 << 10;

const LIST_TAG: i64 = 0;
const BYTES_TAG: i64 = 1;

/// A place within a stripe, and a length.
type Run = [u32; 2];

/// The number of runs, their bytes, and the sender's first offset beyond this round.
type Notice = [usize; 3];

/// Says how many bytes have moved.
pub(super) fn run(job: &Job, comm: &Comm, hints: &Hints) -> Result<usize> {
    let (view, mut bytes) = (&*job.view, job.bytes());
    let has_short_runs = view.run_count(bytes.clone()) > 1 + bytes.len() / LONG_RUN;
    let wants = hints.is_buffered.unwrap_or(has_short_runs);
    let file_len = if job.direction() == Direction::Read { job.common.storage.len() } else { Ok(0) };
    let first = if bytes.is_empty() { usize::MAX } else { view.span(bytes.clone()).start };
    let mut votes = [wants.into(), (!view.is_ascending || file_len.is_err()).into(), !first, file_len.unwrap_or(0)];
    // SAFETY: the array is borrowed for the call.
    unsafe { comm.blocking().allreduce(None, data_mut(&mut votes), Operation::Predefined(Operator::Max)) }?;
    let [1, 0, first, file_len] = votes else { return independent::run(job) };
    if job.direction() == Direction::Read {
        bytes.end = view.bytes_within(file_len).clamp(bytes.start, bytes.end);
    }
    let mut rounds = Rounds {
        job,
        comm,
        hints,
        runs: view.runs(bytes.clone()).peekable(),
        done: 0,
        own: hints.aggregators.iter().map(|_| Share::default()).collect(),
        others: (0..comm.size()).map(|_| Share::default()).collect(),
        stripe: Vec::new(),
        outcome: Ok(()),
    };
    let mut next = !first;
    while next != usize::MAX {
        next = rounds.round(next - next % hints.stripe)?;
    }
    comm.agree(rounds.outcome).map(|()| bytes.len())
}

/// What one rank has in one stripe.
#[derive(Default)]
struct Share {
    runs: Vec<Run>,
    /// At their owner, where their bytes are in its cargo.
    bytes: Range<usize>,
    stage: Vec<u8>,
}

impl Share {
    fn places(&self) -> impl Iterator<Item = Range<usize>> {
        self.runs.iter().map(|&[at, len]| at as usize..(at + len) as usize)
    }

    /// Whether the runs that have come are those that were announced.
    fn fits(&self, stripe: usize) -> bool {
        let total: usize = self.runs.iter().map(|&[_, len]| len as usize).sum();
        total == self.bytes.len() && self.runs.iter().all(|&[at, len]| at as usize + len as usize <= stripe)
    }

    /// Where the bytes travel from or to, if not straight from or to `cargo`.
    fn staged(&mut self) -> Data<'static> {
        if self.stage.len() < self.bytes.len() {
            self.stage.resize(self.bytes.len(), 0);
        }
        raw_bytes(self.stage.as_mut_ptr(), self.bytes.len())
    }

    fn in_or_beside(&mut self, cargo: Buffer) -> Data<'static> {
        match cargo.contiguous() {
            Some(base) => raw_bytes(base.wrapping_add(self.bytes.start), self.bytes.len()),
            None => self.staged(),
        }
    }
}

fn raw_bytes(address: *mut u8, len: usize) -> Data<'static> {
    Data::new(address, len as i64, Primitive::Byte.datatype())
}

struct Rounds<'a, R: Iterator> {
    job: &'a Job,
    comm: &'a Comm,
    hints: &'a Hints,
    /// This rank's that are left, and the bytes in those that are not.
    runs: Peekable<R>,
    done: usize,
    /// This rank's share of each aggregator's stripe.
    own: Vec<Share>,
    /// Each rank's share of this one's stripe.
    others: Vec<Share>,
    stripe: Vec<u8>,
    /// The file's first failure. The rounds go on, since the others are in them.
    outcome: Result<()>,
}

impl<R: Iterator<Item = Range<usize>>> Rounds<'_, R> {
    /// Gives the lowest offset that any rank has left.
    fn round(&mut self, base: usize) -> Result<usize> {
        let (comm, cargo, me) = (self.comm, self.job.cargo.buffer, self.comm.rank());
        let next = self.exchange_notices(base)?;
        let is_write = self.job.direction() == Direction::Write;
        let (mut arriving, mut leaving) = (Traffic::new(comm), Traffic::new(comm));
        let mut turn = None;
        // SAFETY: the shares and the cargo are left alone until their traffic has been waited for.
        unsafe {
            for (rank, share) in
                (0..).zip(&mut self.others).filter(|(rank, share)| *rank != me && !share.runs.is_empty())
            {
                arriving.receive(data_mut(share.runs.as_flattened_mut()), rank, LIST_TAG);
                if is_write {
                    arriving.receive(share.staged(), rank, BYTES_TAG);
                }
            }
            for (index, (&rank, share)) in self.hints.aggregators.iter().zip(&mut self.own).enumerate() {
                if rank == me {
                    turn = Some(index);
                } else if !share.runs.is_empty() {
                    let bytes = share.in_or_beside(cargo);
                    leaving.send(data(share.runs.as_flattened()), rank, LIST_TAG);
                    if !is_write {
                        leaving.receive(bytes, rank, BYTES_TAG);
                        continue;
                    }
                    if cargo.contiguous().is_none() {
                        cargo.pack(share.bytes.start, bytes.address, share.bytes.len());
                    }
                    leaving.send(bytes, rank, BYTES_TAG);
                }
            }
        }
        let served = arriving.wait().and_then(|()| match turn {
            Some(turn) => self.serve(turn, base + turn * self.hints.stripe),
            None => Ok(()),
        });
        leaving.wait().and(served)?;
        if !is_write && cargo.contiguous().is_none() {
            for (_, share) in self.own.iter().enumerate().filter(|&(index, _)| Some(index) != turn) {
                // SAFETY: the cargo is the job's to write, and these bytes of it have arrived.
                unsafe { cargo.unpack(share.bytes.start, share.stage.as_ptr(), share.bytes.len()) };
            }
        }
        Ok(next)
    }

    /// Cuts this rank's runs into shares, and learns the sizes of the others' shares.
    fn exchange_notices(&mut self, base: usize) -> Result<usize> {
        for (index, share) in self.own.iter_mut().enumerate() {
            let start = base.saturating_add(index * self.hints.stripe);
            let end = start.saturating_add(self.hints.stripe);
            share.runs.clear();
            share.bytes.start = self.done;
            while let Some(run) = self.runs.peek_mut().filter(|run| run.start < end) {
                let len = run.end.min(end) - run.start;
                share.runs.push([(run.start - start) as u32, len as u32]);
                run.start += len;
                self.done += len;
                self.runs.next_if(|run| run.start == run.end);
            }
            share.bytes.end = self.done;
        }
        let next = self.runs.peek().map_or(usize::MAX, |run| run.start);
        let mut notices: Vec<Notice> = vec![[0, 0, next]; self.others.len()];
        for (&rank, share) in
            self.hints.aggregators.iter().zip(&self.own).filter(|&(&rank, _)| rank != self.comm.rank())
        {
            notices[rank as usize] = [share.runs.len(), share.bytes.len(), next];
        }
        let each = Data { count: 3, ..data_mut(notices.as_flattened_mut()) };
        // SAFETY: there is a notice for each rank.
        unsafe { self.comm.blocking().alltoall(None, Blocks::Uniform(each)) }?;
        for (share, &[count, len, _]) in self.others.iter_mut().zip(&notices) {
            share.runs.resize(count, [0; 2]);
            share.bytes = 0..len;
        }
        Ok(notices.iter().map(|&[_, _, next]| next).min().unwrap_or(next))
    }

    /// The aggregator's part, for the stripe at `start`.
    fn serve(&mut self, turn: usize, start: usize) -> Result<()> {
        if !self.others.iter().all(|share| share.fits(self.hints.stripe)) {
            return Err(error!(
                NotSame,
                "another rank made a different collective call on {:?}",
                self.job.common.storage.path()
            ));
        }
        let mut places: Vec<_> = self.others.iter().chain([&self.own[turn]]).flat_map(Share::places).collect();
        // The stable sort merges lists that are sorted already.
        places.sort_by_key(|place| place.start);
        places.dedup_by(|next, joined| {
            let touches = next.start <= joined.end;
            joined.end = if touches { joined.end.max(next.end) } else { joined.end };
            touches
        });
        let (Some(first), Some(last)) = (places.first(), places.last()) else { return Ok(()) };
        self.stripe.resize(self.stripe.len().max(last.end), 0);
        let storage = &self.job.common.storage;
        if self.job.direction() == Direction::Write {
            self.shuffle(turn);
            let write = |place: &Range<usize>| storage.write(&self.stripe[place.clone()], start + place.start);
            self.outcome = self.outcome.clone().and_then(|()| places.iter().try_for_each(write));
            return Ok(());
        }
        let room = &mut self.stripe[first.start..last.end];
        self.outcome = self.outcome.clone().and_then(|()| match storage.read(room, start + first.start)? {
            len if len < room.len() => Err(error!(Io, "{:?} was cut short while it was being read", storage.path())),
            _ => Ok(()),
        });
        self.shuffle(turn);
        let mut answers = Traffic::new(self.comm);
        for (rank, share) in (0..).zip(&mut self.others).filter(|(_, share)| !share.runs.is_empty()) {
            // SAFETY: it is waited for below.
            unsafe { answers.send(share.staged(), rank, BYTES_TAG) };
        }
        answers.wait()
    }

    /// Copies every share into the stripe, or out of it.
    fn shuffle(&mut self, turn: usize) {
        let (direction, stripe) = (self.job.direction(), &mut self.stripe);
        let mut copy = |memory: Buffer, mut offset, share: &Share| {
            for place in share.places() {
                let (len, place) = (place.len(), stripe[place].as_mut_ptr());
                // SAFETY: the runs of a share add up to its bytes, which are in a stage or are the job's to use.
                unsafe {
                    match direction {
                        Direction::Write => memory.pack(offset, place, len),
                        Direction::Read => memory.unpack(offset, place, len),
                    }
                }
                offset += len;
            }
        };
        copy(self.job.cargo.buffer, self.own[turn].bytes.start, &self.own[turn]);
        for share in &mut self.others {
            copy(Buffer::bytes(share.staged().address, share.bytes.len()), 0, share);
        }
    }
}

/// Messages that are waited for together.
#[must_use]
struct Traffic<'a> {
    comm: &'a Comm,
    requests: Vec<Result<Request>>,
}

impl<'a> Traffic<'a> {
    fn new(comm: &'a Comm) -> Self {
        Traffic { comm, requests: Vec::new() }
    }

    /// # Safety
    /// Nobody writes the data before [`wait`](Self::wait) returns.
    unsafe fn send(&mut self, data: Data<'_>, to: u32, tag: i64) {
        // SAFETY: the caller's promise.
        self.requests
            .push(unsafe { self.comm.start_send(data, Destination::Rank(to.into()), tag, SendMode::Standard) });
    }

    /// # Safety
    /// Nobody touches the data before [`wait`](Self::wait) returns.
    unsafe fn receive(&mut self, data: Data<'_>, from: u32, tag: i64) {
        // SAFETY: the caller's promise.
        self.requests.push(unsafe { self.comm.start_receive(data, Source::Rank(from.into()), Some(tag)) });
    }

    /// Waits for all, and gives the first error.
    fn wait(self) -> Result<()> {
        let outcomes = self.requests.into_iter().map(|request| self.comm.runtime().wait(&mut request?).map(drop));
        outcomes.reduce(Result::and).unwrap_or(Ok(()))
    }
}
