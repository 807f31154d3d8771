//! Reads of a neighbour's memory, made by both processes at once.
//!
//! ```text
//!   owner of the data                      reader
//!        │◀──────── Invitation ───────────────│ opens a board
//!   writes chunks from the back         reads chunks from the front
//!        └──────────▶ board: all finished ───▶│ the read ends
//! ```

use std::collections::VecDeque;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::board::End;
use super::neighbourhood::{Direction, Neighbourhood};
use super::segment::BOARDS;
use crate::channel::{Read, Sink};

/// Below this, a second system call costs more than a second core saves.
const MIN_CHUNK: usize = 8 << 10;
/// Long enough to hide the system call, and short enough that a thread soon polls again.
const MAX_CHUNK: usize = 512 << 10;
const PAGE: usize = 4096;

/// A read, as its reader describes it to the owner of the data.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Invitation {
    from: u64,
    to: u64,
    len: u64,
    edition: u32,
    board: u32,
}

impl Invitation {
    fn chunk_len(&self) -> usize {
        let len = self.len as usize;
        len.div_ceil(2).clamp(MIN_CHUNK, MAX_CHUNK).max(len.div_ceil(u16::MAX.into())).next_multiple_of(PAGE)
    }

    fn chunks(&self) -> u16 {
        (self.len as usize).div_ceil(self.chunk_len()) as u16
    }
}

/// A read that this process has a part in.
#[derive(Clone, Copy)]
struct Share {
    peer: u16,
    direction: Direction,
    plan: Invitation,
}

/// A piece of a read that has been claimed, and must be copied.
#[must_use]
pub(crate) struct Chunk {
    neighbourhood: Arc<Neighbourhood>,
    share: Share,
    offset: u64,
    len: usize,
}

impl Chunk {
    pub fn copy(self) {
        let Share { peer, direction, plan } = self.share;
        let (reader, here, there) = match direction {
            Direction::FromPeer => (self.neighbourhood.me, plan.to, plan.from),
            Direction::ToPeer => (peer, plan.from, plan.to),
        };
        // SAFETY: the reader lent its buffer until the board has an outcome, which waits for this chunk.
        let succeeded =
            unsafe { self.neighbourhood.copy(peer, direction, here + self.offset, there + self.offset, self.len) };
        let mailbox = self.neighbourhood.segment.mailbox(reader);
        if mailbox.boards[plan.board as usize].finish(succeeded) == plan.chunks() {
            self.neighbourhood.rouse(mailbox, reader);
        }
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
        let mut plan = Invitation {
            from: read.from.base() as u64,
            to: read.to.base() as u64,
            len: read.len as u64,
            edition: 0,
            board,
        };
        plan.edition =
            self.neighbourhood.segment.mailbox(self.neighbourhood.me).boards[board as usize].open(plan.chunks());
        let share = Share { peer, direction: Direction::FromPeer, plan };
        self.running.push((share, read.token));
        self.ours.push_back(share);
        Some((peer, (plan.chunks() > 1).then_some(plan)))
    }

    /// Reports the reads that have ended or cannot start, and says whether there were any.
    pub fn reap(&mut self, sink: &mut impl Sink) -> bool {
        let before = self.running.len() + self.waiting.len();
        let boards = &self.neighbourhood.segment.mailbox(self.neighbourhood.me).boards;
        self.running.retain(|(Share { plan, .. }, token)| {
            let Some(succeeded) = boards[plan.board as usize].outcome(plan.chunks()) else { return true };
            self.free_boards.push(plan.board);
            sink.read_ended(*token, succeeded);
            false
        });
        while let Some((_, read)) = self.waiting.pop_front_if(|(peer, _)| !self.neighbourhood.can_copy(*peer)) {
            sink.read_ended(read.token, false);
        }
        self.running.len() + self.waiting.len() != before
    }

    /// Takes up a peer's invitation, if this process may write to it.
    pub fn accept(&mut self, peer: u16, payload: &[u8]) {
        if let Ok(plan) = bytemuck::try_pod_read_unaligned(payload)
            && self.neighbourhood.can_copy(peer)
        {
            self.theirs.push_back(Share { peer, direction: Direction::ToPeer, plan });
        }
    }

    pub fn take_chunk(&mut self) -> Option<Chunk> {
        while let Some(&share) = self.ours.front().or(self.theirs.front()) {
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
            if let Some(chunk) = self.claim(self.ours[at]) {
                return Some(chunk);
            }
            self.ours.remove(at);
        }
    }

    fn claim(&mut self, share @ Share { peer, direction, plan }: Share) -> Option<Chunk> {
        let (reader, end, copied) = match direction {
            Direction::FromPeer => (self.neighbourhood.me, End::Front, &mut self.read_bytes),
            Direction::ToPeer => (peer, End::Back, &mut self.written_bytes),
        };
        let index = self.neighbourhood.segment.mailbox(reader).boards[plan.board as usize].claim(plan.edition, end)?;
        let offset = usize::from(index) * plan.chunk_len();
        let len = plan.chunk_len().min(plan.len as usize - offset);
        *copied += len as u64;
        Some(Chunk { neighbourhood: self.neighbourhood.clone(), share, offset: offset as u64, len })
    }
}
