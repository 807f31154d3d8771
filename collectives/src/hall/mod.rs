//! The hall: memory in which the ranks of one host carry out collectives, with no messages.
//!
//! ```text
//!   │ two posts of a cache line for each rank │ rank 0's two trays │ rank 1's two trays │ ...
//! ```
//!
//! Each [turn](turns), every rank writes a payload of its own and then reads the others'. A short one lies in the post
//! itself, beside the turn's number, and so costs one trip between cores. Each post also says how long its rank takes the
//! whole call to be, so if the ranks disagree they all find out in the first turn.

mod movement;
mod reduction;
mod referee;
mod turns;

use std::time::Instant;

use ironrail_transport::remote::{Doorbells, Neighbour, SharedMemory};
use ironrail_transport::{Endpoint, Rank};

use self::referee::{Referee, Way};
use self::turns::{AtomicU32, Board, Turns};
use crate::algorithm::Seat;
use crate::dispatch::{Agreed, BLOCKING, Meeting, Order, seat};
use crate::library::{Library, Permit};
use crate::operands::Operands;
use crate::scratch::Scratch;
use crate::{Error, Kind, Result, Set};

/// The longest payload. Two of them, and what is read of the others', stay in a core's second-level cache.
const TRAY: usize = 128 << 10;
const INLINE: usize = 48;

/// A tray has room for an element for each rank.
pub(crate) const LONGEST_ELEMENT: usize = 256;
pub(crate) const MOST_RANKS: u32 = (TRAY / LONGEST_ELEMENT) as u32;

/// Processors fetch lines in pairs, so each has a pair to itself.
#[repr(C, align(128))]
struct Post {
    /// First, so that a program's operation finds its elements aligned.
    inline: [u8; INLINE],
    number: AtomicU32,
    len: usize,
}

pub(crate) struct Hall {
    room: Room,
    seat: Seat,
    turns: Turns,
    /// In the order of [`Seat::others`], if the kernel lets every rank read every other.
    neighbours: Option<Box<[Neighbour]>>,
    /// By the kind of call, and the logarithm of its length.
    referees: Vec<((Kind, u32), Referee)>,
    /// For partial results, and for what the kernel reads.
    scratch: Scratch,
    fetched: Scratch,
    _permit: Permit,
}

struct Room {
    memory: SharedMemory,
    /// Where the trays start.
    front: usize,
    doorbells: Doorbells,
}

impl Room {
    #[inline]
    fn post(&self, rank: u32, side: usize) -> *mut Post {
        self.memory.as_ptr().cast::<Post>().wrapping_add(2 * rank as usize + side)
    }
}

impl Board for (&Room, &Endpoint) {
    #[inline]
    fn number(&self, rank: u32, side: usize) -> &AtomicU32 {
        // SAFETY: each rank has two posts, which start as zeros, and this field is only ever used as an atomic.
        unsafe { &(*self.0.post(rank, side)).number }
    }

    #[inline]
    fn wait_until(&self, mut done: impl FnMut() -> bool) {
        if !done() {
            self.1.wait_until(done);
        }
    }
}

impl Hall {
    #[cold]
    pub fn open(meeting: &mut Meeting, library: &Library) -> Result<Agreed<Hall>> {
        let (endpoint, team) = (meeting.endpoint, meeting.team);
        let seat @ Seat { me, size } = seat(team);
        let peers = seat.others().filter_map(|rank| team.members().get(Rank(rank)));
        let doorbells = endpoint.doorbells(peers.clone()).ok_or_else(|| "a rank is not reached by shm".to_owned());
        let own = library.permit(Set::Shared).and_then(|permit| Ok((permit, doorbells?)));
        let agreed = meeting.agree(own.as_ref().map(|_| 0u8))?;
        let (_permit, doorbells) = match agreed.and(own) {
            Ok(own) => own,
            Err(why) => return Ok(Err(why)),
        };
        let neighbours: Option<Box<[_]>> = peers.map(|peer| endpoint.neighbour(peer)).collect();
        let may_all_read = meeting.collect(u8::from(neighbours.is_some()))?.iter().all(|&may| may != 0);

        let front = (2 * size as usize * size_of::<Post>()).next_multiple_of(4096);
        let end_of = |ranks: u32| front + ranks as usize * 2 * TRAY;
        let (ranks, own): (Vec<_>, _) =
            ((0..size).map(Rank).collect(), if me == 0 { 0 } else { end_of(me) }..end_of(me + 1));
        Ok(endpoint.share(team, BLOCKING, &ranks, end_of(size), own).map_err(|error| error.to_string()).map(|memory| {
            Hall {
                room: Room { memory, front, doorbells },
                seat,
                turns: Turns::new(me, size),
                neighbours: neighbours.filter(|_| may_all_read),
                referees: Vec::new(),
                scratch: Scratch::default(),
                fetched: Scratch::default(),
                _permit,
            }
        }))
    }

    /// # Safety
    /// See [`Collectives`](crate::Collectives). Selection has chosen the hall for the order.
    #[inline]
    pub unsafe fn serve(&mut self, endpoint: &Endpoint, order: &Order) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match (order.question.kind, &order.operands) {
                (Kind::Barrier, _) => self.meet(endpoint, 0, 0, |_| ()),
                (Kind::Broadcast, Operands::Message(message)) => self.broadcast(endpoint, message.buffer, order.root),
                (Kind::Allgather, Operands::Movement(movement)) => self.allgather(endpoint, movement),
                (Kind::Alltoall, Operands::Movement(movement)) => self.alltoall(endpoint, movement),
                (kind, Operands::Vectors(vectors)) => {
                    self.reduce(endpoint, kind, vectors, kind == Kind::Allreduce || self.seat.me == order.root)
                }
                (kind, _) => unreachable!("the hall does not serve {kind}"),
            }
        }
    }

    /// Where this rank will post next, if all have finished reading there.
    #[inline]
    pub fn next_post(&self) -> Option<*const u8> {
        self.turns.is_settled().then(|| self.room.post(self.seat.me, 1 - self.turns.side()).cast_const().cast())
    }

    /// Makes a call of `len` bytes the quicker way. The kernel is an option only if it `is_long`.
    #[inline(always)]
    fn either_way(
        &mut self,
        endpoint: &Endpoint,
        (kind, len, is_long): (Kind, usize, bool),
        mut call: impl FnMut(&mut Hall, Way) -> Result<()>,
    ) -> Result<()> {
        match is_long && self.neighbours.is_some() {
            true => self.refereed(endpoint, kind, len, &mut call),
            false => call(self, Way::Trays),
        }
    }

    /// Ranks that disagree on the length fail in the first turn, whichever way each has taken, and none counts that call.
    #[inline(never)]
    fn refereed(
        &mut self,
        endpoint: &Endpoint,
        kind: Kind,
        len: usize,
        call: &mut dyn FnMut(&mut Hall, Way) -> Result<()>,
    ) -> Result<()> {
        let class = (kind, len.ilog2());
        let place = self.referees.iter().position(|(other, _)| *other == class).unwrap_or_else(|| {
            self.referees.push((class, Referee::default()));
            self.referees.len() - 1
        });
        let (way, is_timing) = (self.referees[place].1.way(), self.referees[place].1.is_timing());
        // The wait for a rank that comes late is not timed.
        let start = is_timing.then(|| self.meet(endpoint, len, 0, |_| ()).map(|()| Instant::now())).transpose()?;
        let first = self.turns.number().wrapping_add(1);
        let outcome = call(self, way);
        if outcome.is_err() && self.turns.number() == first && !is_timing {
            return outcome;
        }
        let mut verdict = start.map(|start| self.referees[place].1.time(start.elapsed()));
        if let Some(verdict) = &mut verdict {
            // SAFETY: a post has room for a byte.
            self.meet(endpoint, len, 1, |to| unsafe { to.write(*verdict as u8) })?;
            // SAFETY: as above, and the turn has been waited for.
            *verdict = if unsafe { self.payload(0, 1).read() } == Way::Trays as u8 { Way::Trays } else { Way::Kernel };
        }
        self.referees[place].1.count(verdict);
        outcome
    }

    /// Where a rank's payload of this turn is, if it has so many bytes.
    #[inline]
    fn payload(&self, rank: u32, bytes: usize) -> *mut u8 {
        let side = self.turns.side();
        if bytes <= INLINE {
            return self.room.post(rank, side).cast();
        }
        self.room.memory.as_ptr().wrapping_add(self.room.front + (2 * rank as usize + side) * TRAY)
    }

    /// The length that a rank has posted this turn, which has been waited for.
    #[inline]
    fn len_of(&self, rank: u32) -> usize {
        // SAFETY: the rank does not write there again until this one has posted the next turn.
        unsafe { (*self.room.post(rank, self.turns.side())).len }
    }

    /// Takes a turn in a call of `len` bytes. `fill` writes the payload, of at most `bytes`.
    #[inline]
    fn post(&mut self, endpoint: &Endpoint, len: usize, bytes: usize, fill: impl FnOnce(*mut u8)) {
        self.turns.begin(&(&self.room, endpoint));
        fill(self.payload(self.seat.me, bytes));
        self.publish(endpoint, len);
    }

    #[inline]
    fn publish(&mut self, endpoint: &Endpoint, len: usize) {
        // SAFETY: a turn has begun, so nobody reads this side of this rank's.
        unsafe { (*self.room.post(self.seat.me, self.turns.side())).len = len };
        self.turns.post(&(&self.room, endpoint));
        self.room.doorbells.ring();
    }

    /// Waits for every rank's post, and checks that they all say `len`.
    #[inline]
    fn gather(&mut self, endpoint: &Endpoint, len: usize) -> Result<()> {
        self.turns.await_all(&(&self.room, endpoint));
        match self.seat.others().find(|&rank| self.len_of(rank) != len) {
            Some(rank) => Err(Error::Mismatch { from: Rank(rank), sent: self.len_of(rank), expected: len }.boxed()),
            None => Ok(()),
        }
    }

    #[inline(always)]
    fn meet(&mut self, endpoint: &Endpoint, len: usize, bytes: usize, fill: impl FnOnce(*mut u8)) -> Result<()> {
        self.post(endpoint, len, bytes, fill);
        self.gather(endpoint, len)
    }
}

/// The offset and length of each piece of `len`. Even nothing has one piece.
#[inline]
fn pieces(len: usize, longest: usize) -> impl Iterator<Item = (usize, usize)> {
    let offsets = std::iter::successors(Some(0), move |offset| Some(offset + longest).filter(|&next| next < len));
    offsets.map(move |offset| (offset, longest.min(len - offset)))
}
