//! Reads of a neighbour's memory, made by both processes at once.
//!
//! ```text
//!   owner of the data                      reader
//!        │◀──────── Invitation ───────────────│ opens a board
//!   writes chunks from the back         reads chunks from the front
//!        └──────────▶ board: all finished ───▶│ the read ends
//! ```
//!
//! A chunk is a range of packed bytes, so the two buffers may have gaps in different places.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ironrail_datatype::{Buffer, Hold};

use super::board::End;
use super::invitation::{Invitation, Plan};
use super::neighbourhood::{Direction, Neighbourhood};
use super::segment::BOARDS;
use crate::channel::{Header, Read, Sink};

/// A read that this process has a part in.
#[derive(Clone)]
struct Share {
    peer: u16,
    direction: Direction,
    plan: Plan,
    here: Buffer,
    there: Buffer,
    /// The datatypes that came with an invitation. Those of our own reads are lent with the buffers.
    _datatypes: [Hold; 2],
}

/// A piece of a read that has been claimed, and must be copied.
#[must_use]
pub(crate) struct Chunk {
    neighbourhood: Arc<Neighbourhood>,
    share: Share,
    bytes: Range<usize>,
}

impl Chunk {
    pub fn copy(self) {
        let Share { peer, direction, plan, ref here, ref there, .. } = self.share;
        let reader = if direction == Direction::FromPeer { self.neighbourhood.me } else { peer };
        // SAFETY: the reader lent its buffer and datatypes until the board has an outcome, which waits for this chunk.
        let succeeded = unsafe { self.neighbourhood.copy(peer, direction, here, there, self.bytes) }.is_ok();
        let mailbox = self.neighbourhood.segment.mailbox(reader);
        if mailbox.boards[plan.board as usize].finish(succeeded) == plan.chunks() {
            self.neighbourhood.rouse(mailbox, reader);
        }
        self.neighbourhood.chunks_out.fetch_sub(1, Release);
    }
}

pub(super) struct Copier {
    neighbourhood: Arc<Neighbourhood>,
    /// Our reads that wait for a board.
    waiting: VecDeque<(u16, Read)>,
    /// Our reads under way, with their tokens.
    running: Vec<(Share, u32)>,
    free_boards: Vec<u32>,
    /// Reads that may have chunks left. Ours come first, since what we copy lands in our own cache.
    ours: VecDeque<Share>,
    theirs: VecDeque<Share>,
    pub read_bytes: u64,
    pub written_bytes: u64,
}

impl Copier {
    pub fn new(neighbourhood: Arc<Neighbourhood>) -> Self {
        Self {
            neighbourhood,
            waiting: VecDeque::new(),
            running: Vec::new(),
            free_boards: (0..BOARDS as u32).collect(),
            ours: VecDeque::new(),
            theirs: VecDeque::new(),
            read_bytes: 0,
            written_bytes: 0,
        }
    }

    /// Whether any of our reads has yet to end.
    #[inline(always)]
    pub fn is_reading(&self) -> bool {
        self.running.len() + self.waiting.len() != 0
    }

    #[inline(always)]
    pub fn has_chunks(&self) -> bool {
        self.ours.len() + self.theirs.len() != 0
    }

    pub fn read(&mut self, peer: u16, read: Read) {
        self.waiting.push_back((peer, read));
    }

    /// Starts the next read that waits, if it can. Gives its peer, and the invitation to send there if help would pay.
    pub fn start_next(&mut self) -> Option<(u16, Option<Invitation>)> {
        let &(peer, read) = self.waiting.front().filter(|(peer, _)| self.neighbourhood.can_copy(*peer))?;
        let board = self.free_boards.pop()?;
        self.waiting.pop_front();
        let Read { from, to, len, token, .. } = read;
        let mut plan = Plan { from: from.base() as u64, to: to.base() as u64, len: len as u64, edition: 0, board };
        plan.edition =
            self.neighbourhood.segment.mailbox(self.neighbourhood.me).boards[board as usize].open(plan.chunks());
        let share =
            Share { peer, direction: Direction::FromPeer, plan, here: to, there: from, _datatypes: Default::default() };
        self.running.push((share.clone(), token));
        self.ours.push_back(share);
        // SAFETY: the datatypes are lent until the read ends.
        Some((peer, (plan.chunks() > 1).then(|| unsafe { Invitation::new(plan, &from, &to) }).flatten()))
    }

    /// Reports the reads that have ended or cannot start, and says whether there were any.
    pub fn reap(&mut self, sink: &mut impl Sink) -> bool {
        let before = self.running.len() + self.waiting.len();
        let boards = &self.neighbourhood.segment.mailbox(self.neighbourhood.me).boards;
        self.running.retain(|(Share { plan, .. }, token)| {
            let Some(succeeded) = boards[plan.board as usize].outcome(plan.chunks()) else { return true };
            self.free_boards.push(plan.board);
            sink.transfer_ended(*token, succeeded);
            false
        });
        while let Some((_, read)) = self.waiting.pop_front_if(|(peer, _)| !self.neighbourhood.can_copy(*peer)) {
            sink.transfer_ended(read.token, false);
        }
        self.running.len() + self.waiting.len() != before
    }

    /// Fails the reads from a peer that has died, perhaps with a chunk. The calling thread has none.
    pub fn abandon(&mut self, dead: u16, sink: &mut impl Sink) {
        while self.neighbourhood.chunks_out.load(Acquire) > 0 {
            std::thread::yield_now();
        }
        [&mut self.ours, &mut self.theirs].into_iter().for_each(|shares| shares.retain(|share| share.peer != dead));
        for (Share { plan, .. }, token) in self.running.extract_if(.., |(share, _)| share.peer == dead) {
            self.free_boards.push(plan.board);
            sink.transfer_ended(token, false);
        }
    }

    /// Takes up a peer's invitation, if this process may write to it.
    pub fn accept(&mut self, peer: u16, header: Header, payload: &[u8]) {
        if self.neighbourhood.can_copy(peer)
            && let Some((plan, [(here, ours), (there, theirs)])) = Invitation::read(header, payload)
        {
            let _datatypes = [ours, theirs];
            self.theirs.push_back(Share { peer, direction: Direction::ToPeer, plan, here, there, _datatypes });
        }
    }

    pub fn take_chunk(&mut self) -> Option<Chunk> {
        while let Some(share) = self.ours.front().or(self.theirs.front()).cloned() {
            if let Some(chunk) = self.claim(share) {
                return Some(chunk);
            }
            self.ours.pop_front().or_else(|| self.theirs.pop_front());
        }
        None
    }

    /// A chunk of one of our reads, from a peer that is copying none of them.
    pub fn take_neglected_chunk(&mut self) -> Option<Chunk> {
        loop {
            let boards = &self.neighbourhood.segment.mailbox(self.neighbourhood.me).boards;
            let is_copying = |peer: u16| {
                let mut reads = self.running.iter().map(|(share, _)| share).filter(|share| share.peer == peer);
                reads.any(|Share { plan, .. }| boards[plan.board as usize].is_attended(plan.chunks()))
            };
            let at = self.ours.iter().position(|share| !is_copying(share.peer))?;
            if let Some(chunk) = self.claim(self.ours[at].clone()) {
                return Some(chunk);
            }
            self.ours.remove(at);
        }
    }

    fn claim(&mut self, share: Share) -> Option<Chunk> {
        let Share { peer, direction, plan, .. } = share;
        let (reader, end, copied) = match direction {
            Direction::FromPeer => (self.neighbourhood.me, End::Front, &mut self.read_bytes),
            Direction::ToPeer => (peer, End::Back, &mut self.written_bytes),
        };
        let index = self.neighbourhood.segment.mailbox(reader).boards[plan.board as usize].claim(plan.edition, end)?;
        let offset = usize::from(index) * plan.chunk_len();
        let len = plan.chunk_len().min(plan.len as usize - offset);
        *copied += len as u64;
        self.neighbourhood.chunks_out.fetch_add(1, Relaxed);
        Some(Chunk { neighbourhood: self.neighbourhood.clone(), share, bytes: offset..offset + len })
    }
}
