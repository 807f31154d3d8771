//! Reliable queue pairs, and how their work crosses to the other side.

use std::collections::VecDeque;
use std::ops::Range;

use smallvec::SmallVec;

use super::state::{Frees, State, require};
use crate::fabric::{Completion, Failure, Operation, QueueId, Receive, Rights, Work};

pub(super) struct Pair {
    pub node: usize,
    pub id: QueueId,
    /// The other end's node and identity.
    pub peer: Option<(usize, QueueId)>,
    broken: bool,
    posted: u64,
    /// How much of the posted work has given its slot back.
    pub freed: u64,
    /// Work that has not been acknowledged, oldest first.
    pending: VecDeque<Request>,
    /// The receive that the peer's current send has taken from the shared queue.
    filling: Option<Receive>,
}

struct Request {
    work: Work,
    /// Its place among the queue pair's work, from 1.
    count: u64,
    source: Source,
    /// What has yet to be placed, in the order in which it will be.
    pieces: SmallVec<[Range<usize>; 6]>,
}

enum Source {
    Inline(Vec<u8>),
    /// The digest of the local bytes when they were posted.
    Local(u64),
    Remote,
}

impl Pair {
    pub fn new(node: usize, id: QueueId) -> Pair {
        Pair { node, id, peer: None, broken: false, posted: 0, freed: 0, pending: VecDeque::new(), filling: None }
    }
}

impl State {
    pub(super) fn pair(&mut self, number: u32) -> &mut Pair {
        self.pairs.get_mut(&number).expect("a queue pair lives as long as its handle")
    }

    /// # Safety
    /// The bytes of inline work must be readable.
    pub(super) unsafe fn post(&mut self, number: u32, work: Work) {
        let &mut Pair { node, peer, posted, freed, broken, .. } = self.pair(number);
        let (len, depth) = (work.local.len as usize, self.nodes[node].depths.work);
        let Some((other, _)) = peer else { self.violated(format_args!("work was posted before connecting")) };
        require!(self, posted - freed < depth.into(), "a send queue of {depth} slots overflowed");
        require!(self, len <= self.max_message, "{len} bytes are above the largest message");
        let source = match (work.operation, work.inline) {
            (Operation::Read(_), true) => self.violated(format_args!("a read cannot be inline")),
            (Operation::Read(_), false) => Source::Remote,
            (_, true) => {
                require!(self, len <= self.max_inline, "{len} bytes are above the inline limit");
                let bytes = std::ptr::with_exposed_provenance(work.local.address as usize);
                // SAFETY: the caller's promise. Inline bytes need no key.
                Source::Inline(unsafe { std::slice::from_raw_parts(bytes, len) }.to_vec())
            }
            (_, false) => Source::Local(self.digest(node, work.local)),
        };
        let pieces = self.shatter(len);
        let pair = self.pair(number);
        pair.posted += 1;
        pair.pending.push_back(Request { work, count: posted + 1, source, pieces });
        if broken {
            return self.break_pair(number, Failure::Flushed);
        }
        self.nodes[node].busy.insert(number);
        self.nodes[other].busy.insert(number);
        let summons = self.nodes[other].listening && matches!(work.operation, Operation::Send { solicited: true });
        if self.nodes[node].armed || self.nodes[other].armed || summons {
            while self.step(number) {}
        }
    }

    /// Cuts `0..len` at random, and shuffles the pieces. There is always at least one.
    fn shatter(&mut self, len: usize) -> SmallVec<[Range<usize>; 6]> {
        let mut cuts: SmallVec<[usize; 7]> = (0..self.random.u8(..6)).map(|_| self.random.usize(..=len)).collect();
        cuts.extend([0, len]);
        cuts.sort_unstable();
        let mut pieces: SmallVec<_> = cuts.windows(2).map(|cut| cut[0]..cut[1]).collect();
        self.random.shuffle(&mut pieces);
        pieces
    }

    /// Moves some of the work that leaves or reaches a node, or else all.
    pub(super) fn move_work(&mut self, node: usize, all: bool) {
        let mut busy = std::mem::take(&mut self.nodes[node].busy);
        busy.retain(|&number| {
            let steps = if all { usize::MAX } else { [0, 1, 2, 4, 16, 100][self.random.usize(..6)] };
            (0..steps).all(|_| self.step(number))
        });
        self.nodes[node].busy = busy;
    }

    /// Places one piece or acknowledges one request. False if there is nothing to do.
    fn step(&mut self, number: u32) -> bool {
        let Some(pair) = self.pairs.get(&number).filter(|pair| !pair.pending.is_empty()) else { return false };
        let (other, peer) = pair.peer.expect("only connected queue pairs have work");
        let Some(far) = self.pairs.get(&peer.number).filter(|far| !far.broken && self.is_linked(pair.node, other))
        else {
            self.break_pair(number, Failure::Unanswered);
            return false;
        };
        let mutual = far.node == other && far.id == peer && far.peer == Some((pair.node, pair.id));
        require!(self, mutual, "work reached a queue pair that is not connected to its sender");

        let unplaced = |request: &Request| !request.pieces.is_empty();
        match pair.pending.iter().position(unplaced) {
            Some(first) if first == 0 || self.random.u8(..4) != 0 => {
                let is_read = |request: &Request| matches!(request.source, Source::Remote);
                let passing = pair.pending.iter().position(|request| unplaced(request) && !is_read(request));
                let index = passing.filter(|_| self.random.bool()).unwrap_or(first);
                self.place(number, index, other, peer.number);
            }
            _ => self.acknowledge(number),
        }
        true
    }

    fn place(&mut self, number: u32, index: usize, other: usize, far: u32) {
        let pair = self.pair(number);
        let (node, request) = (pair.node, &mut pair.pending[index]);
        let piece = request.pieces.pop().expect("the request is unplaced");
        let (Work { operation, local, .. }, finished) = (request.work, request.pieces.is_empty());
        let to = match operation {
            Operation::Send { .. } => {
                let buffer = self.take_receive(other, far).buffer;
                require!(
                    self,
                    local.len <= buffer.len,
                    "a send of {} bytes met a receive that is too short",
                    local.len
                );
                self.destination(other, buffer)
            }
            Operation::Write(at) => self.exposed(other, at, local.len, Rights::RemoteWrite),
            Operation::Read(_) => self.destination(node, local),
        };
        let from = match (operation, &self.pairs[&number].pending[index].source) {
            (Operation::Read(at), _) => self.exposed(other, at, local.len, Rights::RemoteRead),
            (_, Source::Inline(bytes)) => bytes.as_ptr(),
            _ => self.source(node, local),
        };
        // SAFETY: both ends have just been checked against live registrations, and the piece lies within them.
        unsafe { to.add(piece.start).copy_from(from.add(piece.start), piece.len()) };
        if finished && let Operation::Send { solicited } = operation {
            let id = self.pair(far).filling.take().expect("the send has taken a receive").id;
            self.complete(other, Completion { id, queue: far, outcome: Ok(local.len) }, Frees::Nothing);
            self.nodes[other].notify(solicited);
        }
    }

    fn take_receive(&mut self, node: usize, number: u32) -> Receive {
        let Some(receive) = self.pair(number).filling.or_else(|| self.nodes[node].receives.pop_front()) else {
            self.violated(format_args!("a send reached rank {} with no receive posted", self.nodes[node].rank));
        };
        *self.pair(number).filling.insert(receive)
    }

    fn acknowledge(&mut self, number: u32) {
        let pair = self.pair(number);
        let (node, Request { work, count, source, .. }) = (pair.node, pair.pending.pop_front().expect("there is work"));
        if let Source::Local(digest) = source {
            require!(self, self.digest(node, work.local) == digest, "a source changed before its work completed");
        }
        if work.signalled {
            self.complete(node, Completion { id: work.id, queue: number, outcome: Ok(0) }, Frees::Work(count));
        }
    }

    /// Completes all the work of a queue pair with errors, signalled or not, placed or not.
    pub(super) fn break_pair(&mut self, number: u32, mut failure: Failure) {
        let pair = self.pair(number);
        pair.broken = true;
        let (node, filling) = (pair.node, pair.filling.take());
        for Request { work, count, .. } in std::mem::take(&mut pair.pending) {
            self.complete(node, Completion { id: work.id, queue: number, outcome: Err(failure) }, Frees::Work(count));
            failure = Failure::Flushed;
        }
        if let Some(Receive { id, .. }) = filling {
            self.complete(node, Completion { id, queue: number, outcome: Err(Failure::Flushed) }, Frees::Nothing);
        }
    }
}
