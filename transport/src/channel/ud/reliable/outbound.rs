//! The sending half of a link: it keeps each byte until the peer has delivered it, and finds out which to send again.
//!
//! ```text
//!   tape.start                                        sent     tape.end
//!        ├─ taken ─┬─ lost ─┬─ taken ─┬── in flight ───┼─ held ─┤
//! ```
//! Only a receipt shows that a segment is lost: by reporting one that left well after it. A timer that runs out sends one
//! probe and concludes nothing, because the receiver may just be computing.

use std::collections::VecDeque;
use std::time::Duration;

use super::format::{Count, Receipt};
use super::pace::Pace;
use super::stock::Roomy;
use super::tape::Tape;

/// A segment is lost, and not just overtaken, once one that left this much later has arrived.
const OVERTAKERS: isize = 3;

/// Bytes of the stream.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    pub offset: Count,
    pub len: usize,
}

impl Stretch {
    /// What is left of it from `start` on.
    fn after(self, start: Count) -> Option<Stretch> {
        let stale = start.since(self.offset).max(0) as usize;
        (stale < self.len).then(|| Stretch { offset: self.offset.plus(stale), len: self.len - stale })
    }
}

struct Flight {
    stretch: Stretch,
    serial: Count,
    left: Duration,
}

/// Exists only while something is unacknowledged.
pub(super) struct Flow {
    pub tape: Tape,
    /// The bytes before this have left at least once.
    pub sent: Count,
    /// In the order of their serials.
    flights: VecDeque<Flight>,
    lost: VecDeque<Stretch>,
    /// The serial of the latest probe.
    probe: Count,
    /// The first segment that a probe has replaced and no receipt has reached. It may only be slow.
    replaced: Option<Flight>,
    /// The loss of segments up to this serial has narrowed the window already.
    forgiven: Count,
    pub timer: Timer,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Timer {
    pub due: Duration,
    /// How long it was set for.
    term: Duration,
    /// How often it has run out since a segment last arrived.
    pub strikes: u32,
    /// The sum of the terms that have run out since the peer was last heard. Unlike the clock, it stands still while this
    /// process is stopped or is not asking.
    pub silence: Duration,
    /// The same since a segment last reached the peer, while one waits. A network may pass only short datagrams.
    pub stall: Duration,
}

impl Timer {
    pub fn set(&mut self, now: Duration, term: Duration) {
        (self.due, self.term) = (now + term, term);
    }

    pub fn futility(&self) -> Duration {
        self.silence.max(self.stall)
    }

    pub fn strike(&mut self, has_cargo: bool) {
        self.stall += if has_cargo { self.term } else { Duration::ZERO };
        (self.strikes, self.silence) = (self.strikes.saturating_add(1), self.silence + self.term);
    }
}

impl Default for Flow {
    fn default() -> Flow {
        let (tape, flights, lost, replaced, timer) = Default::default();
        Flow { tape, sent: Count::FIRST, flights, lost, probe: Count::FIRST, replaced, forgiven: Count::FIRST, timer }
    }
}

impl Roomy for Flow {
    fn capacity(&self) -> usize {
        self.tape.capacity()
    }
}

impl Flow {
    /// Readies it for a stream that goes on at `offset`, after the segment with this serial.
    pub fn begin(&mut self, offset: Count, serial: Count) {
        self.tape.rewind(offset);
        self.flights.clear();
        self.lost.clear();
        self.replaced = None;
        (self.sent, self.probe, self.forgiven, self.timer) = (offset, serial, serial, Timer::default());
    }

    pub fn in_flight(&self) -> usize {
        self.flights.len()
    }

    /// How many bytes have never left.
    pub fn held(&self) -> usize {
        self.tape.end.since(self.sent) as usize
    }

    pub fn has_losses(&self) -> bool {
        !self.lost.is_empty()
    }

    pub fn launch(&mut self, stretch: Stretch, serial: Count, now: Duration) {
        self.flights.push_back(Flight { stretch, serial, left: now });
    }

    /// Takes up to `most` of the bytes that are lost.
    pub fn next_loss(&mut self, most: usize) -> Option<Stretch> {
        let (lost, start) = (&mut self.lost, self.tape.start);
        let whole = std::iter::from_fn(|| lost.pop_front()).find_map(|stretch| stretch.after(start))?;
        if let Some(rest) = whole.after(whole.offset.plus(most)) {
            lost.push_front(rest);
        }
        Some(Stretch { len: whole.len.min(most), ..whole })
    }

    /// Takes what the probe with this serial is to carry: the earliest bytes that the receiver may lack, for which it
    /// has room whenever it has any.
    pub fn next_probe(&mut self, serial: Count, most: usize) -> Option<Stretch> {
        let start = self.tape.start;
        self.probe = serial;
        self.flights.retain(|flight| flight.stretch.after(start).is_some());
        let earliest = (0..self.flights.len()).min_by_key(|&at| self.flights[at].stretch.offset.since(start));
        if let Some(flight) = earliest.and_then(|at| self.flights.remove(at)) {
            self.lost.push_back(flight.stretch);
            self.replaced.get_or_insert(flight);
        }
        self.lost.make_contiguous().sort_unstable_by_key(|stretch| stretch.offset.since(start));
        self.next_loss(most)
    }

    /// Takes all that the receiver has not delivered for lost.
    pub fn go_back(&mut self) {
        self.flights.clear();
        self.lost.clear();
        self.lost.push_back(Stretch { offset: self.tape.start, len: self.sent.since(self.tape.start) as usize });
    }

    /// Acts on a receipt, and says whether it told of an arrival. `serial` is the latest that has been used, and
    /// `floor` the shortest timeout.
    #[inline]
    pub fn settle(
        &mut self,
        receipt: Receipt,
        serial: Count,
        pace: &mut Pace,
        (now, floor): (Duration, Duration),
    ) -> bool {
        let Receipt { delivered, newest, taken, .. } = receipt;
        let mut advanced = delivered.since(self.tape.start) > 0 && self.sent.since(delivered) >= 0;
        if advanced {
            self.tape.start = delivered;
        }
        if let Some(flight) = self.replaced.take_if(|flight| newest.since(flight.serial) >= 0)
            && flight.serial == newest
        {
            pace.measure(now.saturating_sub(flight.left), floor);
        }
        let mut at = 0;
        while let Some(flight) = self.flights.get(at)
            && let behind @ 0.. = newest.since(flight.serial)
        {
            let is_taken = taken.unbounded_shr(behind as u32) & 1 == 1;
            let is_passed_by_probe = self.probe.since(flight.serial) > 0 && newest.since(self.probe) >= 0;
            match flight.stretch.after(self.tape.start).filter(|_| !is_taken) {
                None => {
                    if behind == 0 {
                        pace.measure(now.saturating_sub(flight.left), floor);
                    }
                    pace.widen();
                    advanced = true;
                }
                Some(missing) if behind >= OVERTAKERS || is_passed_by_probe => {
                    if flight.serial.since(self.forgiven) > 0 {
                        self.forgiven = serial;
                        pace.back_off();
                    }
                    self.lost.push_back(missing);
                }
                Some(_) => {
                    at += 1;
                    continue;
                }
            }
            self.flights.remove(at);
        }
        // A flow may outlast 2³¹ segments, so these must not fall far behind.
        for mark in [&mut self.probe, &mut self.forgiven] {
            if let Some(oldest) = self.flights.front().filter(|oldest| oldest.serial.since(*mark) > 1) {
                *mark = Count(oldest.serial.0.wrapping_sub(1));
            }
        }
        advanced
    }

    /// Whether a segment has been overtaken, though not yet by enough to be called lost.
    pub fn has_straggler(&self, newest: Count) -> bool {
        self.flights.front().is_some_and(|flight| newest.since(flight.serial) > 0)
    }
}
