//! One peer: both halves, and the datagrams that they share.

use std::time::Duration;

use super::format::{Count, Garbled, Plea, Preamble, Receipt, Record};
use super::inbound::{Arrival, Inbound};
use super::outbound::{Flow, Stretch};
use super::pace::Pace;
use super::{ABSENCE, Common, Wire};
use crate::channel::{Acceptance, Header, Urgency};
use crate::team::PeerId;

/// So many packets of a burst leave at once, before the rest wait for company.
const UNHELD: usize = 2;

/// One segment in this many wakes a listener, so that many senders seldom fill its buffers while it sleeps.
const WAKING_TURN: u32 = 64;

/// A datagram that is this many serials old may be from before the offsets last wrapped.
const ANCIENT: isize = 1 << 16;

/// What a peer costs while nothing is under way.
pub(super) struct Link<Way> {
    pub way: Way,
    pub id: PeerId,
    pub inbound: Inbound,
    pub flow: Option<Box<Flow>>,
    /// Where the next flow starts.
    offset: Count,
    /// The latest that has been used.
    serial: Count,
    pace: Pace,
    /// The peer's count of evictions, as far as they have been made good.
    evictions: u8,
    /// The receipt that it is owed.
    pub owed: Option<Plea>,
    /// The latest [census](super::Census) that counted it.
    pub census: u16,
    pub is_heard: bool,
    /// Whether a segment has been refused since the last receipt.
    has_refused: bool,
    pub has_failed: bool,
    pub listed: Listed,
}

/// Which lists of the [agenda](super::Agenda) name a peer.
#[derive(Default)]
pub(super) struct Listed {
    pub timed: bool,
    pub patient: bool,
    pub pressing: bool,
}

impl<Way> Link<Way> {
    pub fn new(id: PeerId, way: Way) -> Self {
        Link {
            way,
            id,
            inbound: Inbound::NEW,
            flow: None,
            offset: Count::FIRST,
            serial: Count::FIRST,
            pace: Pace::NEW,
            evictions: 0,
            owed: None,
            census: 0,
            is_heard: true,
            has_refused: false,
            has_failed: false,
            listed: Listed::default(),
        }
    }

    /// Sees that there is a flow, with its timer running. False if there is none to be had.
    #[inline]
    pub fn open_flow(&mut self, common: &mut Common, now: Duration) -> bool {
        if self.flow.is_none()
            && !self.has_failed
            && let Some(mut flow) = common.flows.lend()
        {
            flow.begin(self.offset, self.serial);
            self.flow = Some(flow);
            common.agenda.flows += 1;
            self.set_timer(common, now, self.pace.timeout(common.tuning.timeout, 0));
        }
        self.flow.is_some()
    }

    pub fn close_flow(&mut self, common: &mut Common) {
        self.forget_silence(common);
        if let Some(flow) = self.flow.take() {
            self.offset = flow.tape.end;
            common.agenda.flows -= 1;
            common.flows.restore(flow);
        }
    }

    #[inline]
    pub fn forget_silence(&mut self, common: &mut Common) {
        if let Some(flow) = &mut self.flow {
            common.flows.counted += usize::from(std::mem::take(&mut flow.timer.silence) >= ABSENCE);
        }
    }

    #[inline]
    pub fn set_timer(&mut self, common: &mut Common, now: Duration, term: Duration) {
        let Some(flow) = &mut self.flow else { return };
        flow.timer.set(now, term);
        common.agenda.next_timer = common.agenda.next_timer.min(flow.timer.due);
        if !std::mem::replace(&mut self.listed.timed, true) {
            common.agenda.timed.push(self.id);
        }
    }

    /// See [`Channel::try_send`](crate::channel::Channel::try_send). A packet that is taken leaves whole, even beyond
    /// the window, because its sender may not come back for long.
    #[inline]
    pub fn try_send(
        &mut self,
        (common, wire): (&mut Common, &mut impl Wire<Way = Way>),
        now: Duration,
        (header, len, urgency): (Header, usize, Urgency),
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        let (span, held) = (Record::span(len), self.flow.as_ref().map_or(0, |flow| flow.held()));
        if !(wire.has_room(&self.way, held + span) && self.open_flow(common, now)) {
            return Acceptance::Refused;
        }
        let flow = self.flow.as_mut().expect("it has just been opened");
        if flow.has_losses() || flow.in_flight() >= self.pace.window() {
            return Acceptance::Refused;
        }
        if flow.tape.len() + span > flow.tape.capacity() {
            let Some(grown) = common.flows.grant(flow.tape.capacity(), flow.tape.len() + span) else {
                return Acceptance::Refused;
            };
            flow.tape.grow(grown);
        }
        flow.tape.append(Record::new(header, len), len, fill);
        let may_hold = urgency == Urgency::NextPoll && flow.in_flight() >= UNHELD;
        common.tally.messages += 1;
        common.tally.bytes += len as u64;
        common.tally.coalesced += u64::from(held > 0);
        let holds = self.send_fresh((common, wire), now, may_hold, urgency == Urgency::Summons);
        common.agenda.holder = holds.then_some(self.id);
        if holds { Acceptance::Held } else { Acceptance::Sent }
    }

    /// Sends the bytes that have never left, or with `may_hold` those that fill segments. Says whether any are left.
    #[inline]
    pub fn send_fresh(
        &mut self,
        (common, wire): (&mut Common, &mut impl Wire<Way = Way>),
        now: Duration,
        may_hold: bool,
        summons: bool,
    ) -> bool {
        let (most, window) = (wire.segment(&self.way), self.pace.window());
        let least = if may_hold { most } else { 1 };
        while let Some(flow) = self.flow.as_mut().filter(|flow| flow.held() >= least) {
            let stretch = Stretch { offset: flow.sent, len: flow.held().min(most) };
            flow.sent = flow.sent.plus(stretch.len);
            let (is_last, flights) = (flow.held() < least, flow.in_flight() + 1);
            let is_blocking = is_last && flights >= window;
            let asks = is_blocking || flights.is_multiple_of((window / 4).clamp(2, 32));
            let plea = if asks { Plea::Prompt } else { Plea::Patient };
            self.emit((common, wire), now, Some(stretch), plea, is_blocking || is_last && summons);
        }
        wire.dispatch(&self.way);
        self.flow.as_ref().is_some_and(|flow| flow.held() > 0)
    }

    /// Sends what is lost as far as the window allows, and a receipt that is due. False if the wire lacked room.
    pub fn catch_up(&mut self, (common, wire): (&mut Common, &mut impl Wire<Way = Way>), now: Duration) -> bool {
        let most = wire.segment(&self.way);
        let mut has_room;
        while {
            has_room = wire.has_room(&self.way, most);
            has_room
        } && let Some(flow) = self.flow.as_mut().filter(|flow| flow.in_flight() < self.pace.window())
            && let Some(stretch) = flow.next_loss(most)
        {
            common.tally.retransmissions += 1;
            self.emit((common, wire), now, Some(stretch), Plea::Prompt, true);
        }
        if has_room && self.owed >= Some(Plea::Prompt) {
            common.tally.receipts += 1;
            self.emit((common, wire), now, None, Plea::Patient, false);
        }
        wire.dispatch(&self.way);
        has_room
    }

    /// The timer has run out.
    pub fn probe(&mut self, (common, wire): (&mut Common, &mut impl Wire<Way = Way>), now: Duration) {
        let Some(flow) = &mut self.flow else { return };
        let was_present = flow.timer.silence < ABSENCE;
        flow.timer.strike(!flow.tape.is_empty());
        // An absent peer keeps its flow, and no longer keeps another peer from having one.
        common.flows.counted -= usize::from(was_present && flow.timer.silence >= ABSENCE);
        let (most, term) = (wire.segment(&self.way), self.pace.timeout(common.tuning.timeout, flow.timer.strikes));
        if wire.has_room(&self.way, most) {
            let stretch = flow.next_probe(self.serial.plus(1), most);
            common.tally.probes += 1;
            common.tally.retransmissions += u64::from(stretch.is_some());
            self.emit((common, wire), now, stretch, Plea::Probe, true);
            wire.dispatch(&self.way);
        }
        self.set_timer(common, now, term);
    }

    #[inline]
    fn emit(
        &mut self,
        (common, wire): (&mut Common, &mut impl Wire<Way = Way>),
        now: Duration,
        stretch: Option<Stretch>,
        plea: Plea,
        mut wakes: bool,
    ) {
        let (mut offset, mut segment) = (self.offset, [&[][..]; 2]);
        if let Some((flow, stretch)) = self.flow.as_mut().zip(stretch) {
            self.serial = self.serial.plus(1);
            flow.launch(stretch, self.serial, now);
            (offset, segment) = (stretch.offset, flow.tape.read(stretch.offset, stretch.len));
            wakes |= self.serial.plus(common.tuning.rank.index()).0.is_multiple_of(WAKING_TURN);
        }
        let receipt = self.inbound.receipt(if std::mem::take(&mut self.has_refused) { 0 } else { common.census.share });
        self.owed = None;
        // An answer that is always in time must not inherit the deadline of an earlier question.
        self.listed.patient &= common.agenda.patient.pop_if(|last| *last == self.id).is_none();
        wire.put(&self.way, &Preamble { serial: self.serial, offset, receipt, plea: plea as u8 }, segment, wakes);
    }

    /// Handles a datagram, and says whether it delivered a packet or told of an arrival.
    #[inline]
    pub fn receive(
        &mut self,
        common: &mut Common,
        now: Duration,
        (preamble, segment): (Preamble, &[u8]),
        mut deliver: impl FnMut(Header, &[u8]),
    ) -> Result<bool, Garbled> {
        let Preamble { serial, offset, receipt, .. } = preamble;
        if self.inbound.newest.since(serial) >= ANCIENT {
            return Ok(false);
        }
        self.is_heard = true;
        let mut is_news = self.accept_receipt(common, now, receipt);
        let mut plea = preamble.plea();
        if !segment.is_empty() {
            let had_gap = self.inbound.has_gap();
            let mut count = |header: Header, payload: &[u8]| {
                is_news = true;
                deliver(header, payload);
            };
            let arrival = self.inbound.take(offset, segment, &mut common.assemblies, now, &mut count)?;
            match arrival {
                Arrival::Taken => common.tally.reordered += u64::from(self.inbound.newest.since(serial) > 0),
                Arrival::Duplicate => common.tally.duplicates += 1,
                Arrival::Refused => (common.tally.refused, common.agenda.is_crowded) = (common.tally.refused + 1, true),
            }
            self.has_refused |= arrival == Arrival::Refused;
            if arrival != Arrival::Refused {
                self.inbound.mark(serial);
            }
            if arrival != Arrival::Taken || had_gap || self.inbound.has_gap() {
                plea = plea.max(Plea::Prompt);
            }
            common.census.count(&mut self.census);
        }
        if !segment.is_empty() || plea > Plea::Patient {
            self.owe(common, now, plea);
        }
        Ok(is_news)
    }

    #[inline]
    fn accept_receipt(&mut self, common: &mut Common, now: Duration, receipt: Receipt) -> bool {
        self.forget_silence(common);
        if !(0..ANCIENT).contains(&self.serial.since(receipt.newest)) {
            return false;
        }
        self.pace.offered = receipt.window;
        let is_evicted = receipt.evictions.wrapping_sub(self.evictions).cast_signed() > 0;
        if is_evicted {
            self.evictions = receipt.evictions;
        }
        let Some(flow) = &mut self.flow else { return false };
        let advanced = flow.settle(receipt, self.serial, &mut self.pace, (now, common.tuning.timeout));
        if flow.tape.is_empty() {
            self.close_flow(common);
            return advanced;
        }
        if is_evicted {
            flow.go_back();
        }
        if advanced || receipt.window == 0 {
            flow.timer.stall = Duration::ZERO;
        }
        let (has_losses, has_straggler) = (flow.has_losses(), flow.has_straggler(receipt.newest));
        if advanced {
            flow.timer.strikes = 0;
            let (brief, usual) =
                (self.pace.trip() + common.tuning.delay(), self.pace.timeout(common.tuning.timeout, 0));
            self.set_timer(common, now, if has_straggler { brief } else { usual });
        }
        if has_losses {
            self.press(common);
        }
        advanced
    }

    #[inline]
    fn owe(&mut self, common: &mut Common, now: Duration, plea: Plea) {
        self.owed = self.owed.max(Some(plea));
        if plea > Plea::Patient {
            self.press(common);
        } else if !std::mem::replace(&mut self.listed.patient, true) {
            if common.agenda.patient.is_empty() {
                common.agenda.patience_ends = now + common.tuning.delay();
            }
            common.agenda.patient.push(self.id);
        }
    }

    /// Has it [catch up](Self::catch_up) at the end of this poll.
    pub fn press(&mut self, common: &mut Common) {
        if !std::mem::replace(&mut self.listed.pressing, true) {
            common.agenda.pressing.push(self.id);
        }
    }
}
