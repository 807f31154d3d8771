//! Reliable queue pairs, and how their work crosses to the other side.

use std::collections::VecDeque;
use std::ops::Range;

use smallvec::SmallVec;

use super::exposed::LateBytes;
use super::iwarp::Stage;
use super::state::{Frees, State, require};
use crate::fabric::{Atomic, Completion, Failure, Operation, QueueId, Rights, Span};

type List = SmallVec<[Span; 1]>;

/// Where the entries of a list are, once their keys have been checked.
type Places = SmallVec<[(*mut u8, usize); 1]>;

/// A work request, with a list of any length.
pub(super) struct Order {
    pub id: u64,
    pub operation: Operation,
    pub list: List,
    pub signalled: bool,
    /// Makes a read of one word an atomic.
    pub atomic: Option<Atomic>,
}

pub(super) struct Pair {
    pub node: usize,
    pub id: QueueId,
    /// The other end's node and identity.
    pub peer: Option<(usize, QueueId)>,
    /// Of its send queue, and of its own receive queue.
    depth: u32,
    /// The longest list, if it is a list queue. It then takes its `receives`, and not the shared ones.
    lists: Option<usize>,
    receives: VecDeque<(u64, List)>,
    pub stage: Stage,
    pub broken: bool,
    posted: u64,
    /// How much of the posted work has given its slot back.
    pub freed: u64,
    /// Work that has not been acknowledged, oldest first.
    pub pending: VecDeque<Request>,
    /// The receive that the peer's current send has taken.
    filling: Option<(u64, List)>,
}

pub(super) struct Request {
    pub work: Order,
    /// Its place among the queue pair's work, from 1.
    pub count: u64,
    pub source: Source,
    /// Whether TCP has it, so that it has completed.
    pub handed: bool,
    /// What has yet to be placed, in the order in which it will be.
    pieces: SmallVec<[Range<usize>; 6]>,
}

pub(super) enum Source {
    Inline(Vec<u8>),
    /// The digest of the local bytes when they were posted.
    Local(u64),
    Remote,
}

impl Pair {
    pub fn new(node: usize, id: QueueId, depth: u32, lists: Option<usize>) -> Pair {
        let (receives, pending) = Default::default();
        Pair {
            node,
            id,
            peer: None,
            depth,
            lists,
            receives,
            stage: Stage::New,
            broken: false,
            posted: 0,
            freed: 0,
            pending,
            filling: None,
        }
    }
}

fn total(list: &[Span]) -> usize {
    list.iter().map(|span| span.len as usize).sum()
}

/// The addresses that `range` of a list's bytes have.
fn runs(places: &Places, range: Range<usize>) -> impl Iterator<Item = (*mut u8, usize)> {
    let mut end = 0;
    places.iter().filter_map(move |&(address, len)| {
        let start = end;
        end += len;
        let (from, to) = (range.start.max(start), range.end.min(end));
        (from < to).then(|| (address.wrapping_add(from - start), to - from))
    })
}

impl State {
    pub(super) fn pair(&mut self, number: u32) -> &mut Pair {
        self.pairs.get_mut(&number).expect("a queue pair lives as long as its handle")
    }

    /// # Safety
    /// The bytes of inline work must be readable.
    pub(super) unsafe fn post(&mut self, number: u32, work: Order, inline: bool) {
        let &mut Pair { node, peer, posted, freed, broken, depth, .. } = self.pair(number);
        let (len, operation) = (total(&work.list), work.operation);
        self.check_list(number, &work.list);
        let Some((other, _)) = peer else { self.violated(format_args!("work was posted before connecting")) };
        require!(self, posted - freed < depth.into(), "a send queue of {depth} slots overflowed");
        require!(self, len <= self.max_message, "{len} bytes are above the largest message");
        self.check_iwarp_work(number, len, work.signalled, matches!(operation, Operation::Read(_)));
        require!(self, !(self.iwarp && work.atomic.is_some()), "iWARP has no atomics");
        let source = match (operation, inline) {
            (Operation::Read(_), true) => self.violated(format_args!("a read cannot be inline")),
            (Operation::Read(_), false) => {
                require!(self, work.list.len() == 1, "a read has one entry");
                Source::Remote
            }
            (_, true) => {
                require!(self, len <= self.max_inline, "{len} bytes are above the inline limit");
                let bytes = std::ptr::with_exposed_provenance(work.list[0].address as usize);
                // SAFETY: the caller's promise. Inline bytes need no key.
                Source::Inline(unsafe { std::slice::from_raw_parts(bytes, len) }.to_vec())
            }
            (_, false) => Source::Local(self.digest_list(node, &work.list)),
        };
        // An atomic's two pieces are its store and its load.
        let pieces = if work.atomic.is_some() { [0..0, 0..len].into_iter().collect() } else { self.shatter(len) };
        let pair = self.pair(number);
        pair.posted += 1;
        pair.pending.push_back(Request { work, count: posted + 1, source, handed: false, pieces });
        if broken {
            return self.break_pair(number, Failure::Flushed);
        }
        self.nodes[node].busy.insert(number);
        self.nodes[other].busy.insert(number);
        let summons = self.nodes[other].listening && matches!(operation, Operation::Send { solicited: true });
        if self.nodes[node].armed || self.nodes[other].armed || summons {
            while self.step(number) {}
        }
    }

    pub(super) fn post_scatter(&mut self, number: u32, id: u64, list: List) {
        self.check_list(number, &list);
        let Pair { node, depth, lists, broken, ref receives, .. } = self.pairs[&number];
        require!(self, lists.is_some(), "a queue pair that shares its receives was given one");
        require!(self, receives.len() < depth as usize, "a receive queue of {depth} entries overflowed");
        list.iter().for_each(|&span| _ = self.destination(node, span));
        self.pair(number).receives.push_back((id, list));
        if broken {
            self.break_pair(number, Failure::Flushed);
        }
    }

    fn check_list(&self, number: u32, list: &[Span]) {
        let (entries, most) = (list.len(), self.pairs[&number].lists.unwrap_or(1));
        require!(self, entries <= most, "a list of {entries} entries is above the limit of {most}");
        require!(self, list.iter().all(|span| span.len > 0), "a list has an empty entry");
    }

    fn digest_list(&self, node: usize, list: &[Span]) -> u64 {
        list.iter().fold(0, |digest: u64, &span| digest.rotate_left(1) ^ self.digest(node, span))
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
        self.land_stray(node);
        let mut goes_on = true;
        self.reveal(node, |state, _| {
            goes_on = goes_on && (all || state.random.u8(..8) == 0);
            goes_on
        });
    }

    /// Places one piece or acknowledges one request. False if there is nothing to do.
    fn step(&mut self, number: u32) -> bool {
        if self.iwarp && self.pairs.contains_key(&number) && self.random.u8(..4) != 0 && self.hand_over(number) {
            return true;
        }
        let Some(pair) = self.pairs.get(&number).filter(|pair| !pair.pending.is_empty()) else { return false };
        let (other, peer) = pair.peer.expect("only connected queue pairs have work");
        let Some(far) = self.pairs.get(&peer.number).filter(|far| !far.broken && self.is_linked(pair.node, other))
        else {
            if self.iwarp {
                return self.hand_over(number);
            }
            self.break_pair(number, Failure::Unanswered);
            return false;
        };
        let mutual = far.node == other && far.id == peer && far.peer == Some((pair.node, pair.id));
        require!(self, mutual, "work reached a queue pair that is not connected to its sender");

        let unplaced = |request: &Request| !request.pieces.is_empty();
        match pair.pending.iter().position(unplaced) {
            Some(first) if first == 0 || self.random.u8(..4) != 0 => {
                let is_read =
                    |request: &Request| matches!(request.source, Source::Remote) && request.work.atomic.is_none();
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
        let (operation, list, finished) =
            (request.work.operation, request.work.list.clone(), request.pieces.is_empty());
        let (len, atomic) = (total(&list), request.work.atomic);
        let late = match operation {
            Operation::Write(at) if self.lands_late(node, at) => Some(at.offset(piece.start)),
            _ => None,
        };
        if !matches!(operation, Operation::Write(_)) {
            self.reveal(other, |_, part| part.pair == number);
        }
        if let (Operation::Read(word), Some(atomic)) = (operation, atomic) {
            return if finished {
                self.store_word(other)
            } else {
                self.load_word(number, list[0], other, word, atomic)
            };
        }
        let destinations = |state: &State, node, list: &List| -> Places {
            list.iter().map(|&span| (state.destination(node, span), span.len as usize)).collect()
        };
        let to = match operation {
            Operation::Send { .. } => {
                let room = self.take_receive(other, far);
                require!(self, len <= total(&room), "a send of {len} bytes met a receive that is too short");
                destinations(self, other, &room)
            }
            Operation::Write(at) => [(self.exposed(other, at, len as u32, Rights::RemoteWrite), len)].into(),
            Operation::Read(_) => [(self.landing(node, list[0]), len)].into(),
        };
        let from: Places = match (operation, &self.pairs[&number].pending[index].source) {
            (Operation::Read(at), _) => [(self.exposed(other, at, len as u32, Rights::RemoteRead), len)].into(),
            (_, Source::Inline(bytes)) => [(bytes.as_ptr().cast_mut(), len)].into(),
            _ => list.iter().map(|&span| (self.source(node, span), span.len as usize)).collect(),
        };
        if let Some(at) = late {
            // SAFETY: the source has just been checked against a live registration, and the runs lie within it.
            let parts = runs(&from, piece).map(|(start, len)| unsafe { std::slice::from_raw_parts(start, len) });
            let bytes = parts.collect::<Vec<_>>().concat();
            return self.nodes[other].late.push(LateBytes { pair: number, at, bytes });
        }
        let mut offset = piece.start;
        for (mut source, run) in runs(&from, piece) {
            for (target, len) in runs(&to, offset..offset + run) {
                // SAFETY: both ends have just been checked against live registrations, and the run lies within them.
                unsafe { target.copy_from(source, len) };
                source = source.wrapping_add(len);
            }
            offset += run;
        }
        if finished && let Operation::Send { solicited } = operation {
            self.pair(far).stage = Stage::Spent;
            let (id, _) = self.pair(far).filling.take().expect("the send has taken a receive");
            self.complete(other, Completion { id, queue: far, outcome: Ok(len as u32) }, Frees::Nothing);
            self.nodes[other].notify(solicited);
        }
    }

    fn take_receive(&mut self, node: usize, number: u32) -> List {
        let receive = match self.pair(number) {
            Pair { filling: filling @ Some(_), .. } => filling.take(),
            Pair { lists: Some(_), receives, .. } => receives.pop_front(),
            _ => self.nodes[node].receives.pop_front().map(|receive| (receive.id, [receive.buffer].into())),
        };
        let Some(receive) = receive else {
            self.violated(format_args!("a send reached rank {} with no receive posted", self.nodes[node].rank));
        };
        self.pair(number).filling.insert(receive).1.clone()
    }

    fn acknowledge(&mut self, number: u32) {
        let pair = self.pair(number);
        let (node, Request { work, count, source, handed, .. }) =
            (pair.node, pair.pending.pop_front().expect("there is work"));
        if let Source::Local(digest) = source {
            require!(self, self.digest_list(node, &work.list) == digest, "a source changed before its work completed");
        }
        if work.signalled && !handed {
            self.complete(node, Completion { id: work.id, queue: number, outcome: Ok(0) }, Frees::Work(count));
        }
    }

    /// Forgets what a queue pair has left half done at its other end, whose memory may now be withdrawn.
    pub(super) fn drop_unfinished(&mut self, number: u32) {
        self.strand(number);
        let Some(Pair { peer: Some((other, _)), .. }) = self.pairs.get(&number) else { return };
        let other = &mut self.nodes[*other];
        other.late.retain(|part| part.pair != number);
        other.unstored.take_if(|(pair, ..)| *pair == number);
    }

    /// Completes all the work of a queue pair with errors, signalled or not, placed or not.
    pub(super) fn break_pair(&mut self, number: u32, mut failure: Failure) {
        self.drop_unfinished(number);
        let pair = self.pair(number);
        pair.broken = true;
        let (node, receives) = (pair.node, pair.filling.take().into_iter().chain(std::mem::take(&mut pair.receives)));
        for Request { work, count, .. } in std::mem::take(&mut pair.pending).into_iter().filter(|it| !it.handed) {
            self.complete(node, Completion { id: work.id, queue: number, outcome: Err(failure) }, Frees::Work(count));
            failure = Failure::Flushed;
        }
        for (id, _) in receives {
            self.complete(node, Completion { id, queue: number, outcome: Err(Failure::Flushed) }, Frees::Nothing);
        }
    }
}
