//! Answering for what a lane may lose, until the peer is known to have it. A bond with one lane needs none of this.
//!
//! | Kept | Until |
//! |---|---|
//! | A copy of each packet | A report counts it as delivered |
//! | A copy of each short write | A fetch behind it ends, or a packet that stays behind it is delivered |
//! | The token of each gather | A report counts its scatter as whole |
//!
//! Packets and scatters carry no numbers. Both ends count them.

use bytemuck::{Pod, Zeroable};

use super::Rails;
use super::bond::{Bond, Lane};
use super::failover::Stage;
use super::fence::{Accord, Terms};
use super::journal::{self, Journal};
use super::relay::Errand;
use crate::channel::rc::driver::Driver;
use crate::channel::{Acceptance, Channel, Header, Sink, Spot, Transfer, Urgency, Verb};
use crate::fabric::Fabric;
use crate::team::PeerId;

/// The kind of packet that holds a [`Report`]. It is neither kept nor counted.
pub(super) const REPORT: u8 = 129;

/// All that a rank knows of a bond. Every field only rises, so any report does for all earlier ones.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Report {
    pub terms: Terms,
    delivered: u64,
    scattered: u64,
    /// How many answers the sender has asked for, and how many of the addressee's requests this answers.
    asked: u32,
    answered: u32,
}

/// Why a report is due.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owed {
    #[default]
    Nothing,
    /// The home lane will do, and it need wake nobody.
    Counts,
    /// It goes on every lane, since any may be the next to fail, and wakes the helper.
    Tidings,
}

/// What goes with a packet's copy.
pub(super) struct Label {
    pub header: Header,
    pub urgency: Urgency,
    /// Its lane, and how many short writes of that lane its delivery proves.
    lane: u8,
    proves: u64,
}

/// A gather or a scatter whose outcome the sink has yet to hear.
pub(super) struct Verdict {
    pub token: u32,
    /// It has succeeded if the peer counts more scatters than this.
    pub serial: u64,
    /// Whether it is known to have failed, unless its lane did.
    pub refused: bool,
}

#[derive(Default)]
pub(super) struct Custody {
    pub accord: Accord,
    pub stage: Stage,
    pub owed: Owed,
    pub packets: Journal<Label>,
    /// The peer's packets, and the weight of those since the last report.
    delivered: u64,
    unreported: usize,
    /// The lane of SGRS: the first home, for as long as its first connection lasts.
    pub lists: usize,
    gathers: u64,
    scattered: u64,
    scattered_there: u64,
    pub verdicts: Vec<Verdict>,
    /// Our requests for an answer, those of them that have one, and the peer's.
    asked: u32,
    answered: u32,
    asked_there: u32,
    /// Whether the home lane has fallen, and no other has been chosen.
    pub homeless: bool,
    /// The next packet to send again, while a new home catches up.
    pub unsent: Option<u64>,
    /// The tokens of the atomics that the anchor had when it fell, and how many short writes and stripes were ahead of them.
    pub doubts: Vec<u32>,
    pub doubted_writes: u64,
    pub doubted_stripes: u64,
}

impl Custody {
    pub fn new(home: usize) -> Custody {
        Custody { lists: home, ..Custody::default() }
    }

    pub fn owe(&mut self, owed: Owed) {
        self.owed = self.owed.max(owed);
    }

    /// Counts a packet from the peer, and says whether that has made a report due.
    #[inline]
    pub fn count(&mut self, len: usize) -> bool {
        self.delivered += 1;
        self.unreported += journal::weight(len);
        let is_due = self.unreported >= journal::BATCH && self.owed == Owed::Nothing;
        if is_due {
            self.owed = Owed::Counts;
        }
        is_due
    }

    /// Whether the peer has answered every request.
    pub fn is_answered(&self) -> bool {
        self.answered >= self.asked
    }

    pub fn ask(&mut self) {
        self.asked += 1;
        self.owe(Owed::Tidings);
    }

    /// Whether there is anything to do but wait for the peer.
    pub fn is_busy(&self) -> bool {
        self.owed != Owed::Nothing || self.stage != Stage::Steady
    }

    fn has_lists(&self) -> bool {
        self.accord.incarnation(self.lists) == 0
    }
}

impl Lane {
    /// Notes that so many of its short writes are visible.
    #[inline]
    pub fn note_proven(&mut self, writes: u64) {
        if writes > self.proven {
            (self.proven, self.asked) = (writes, self.asked.max(writes));
            self.copies.trim(writes).for_each(drop);
        }
    }
}

impl Bond {
    #[inline]
    pub fn is_redundant(&self) -> bool {
        self.lanes.len() > 1
    }

    /// Takes in a report, but for its terms.
    pub fn accept_counts(&mut self, report: &Report) {
        let custody = &mut self.custody;
        for Label { lane, proves, .. } in custody.packets.trim(report.delivered) {
            self.lanes[usize::from(lane)].note_proven(proves);
        }
        custody.scattered_there = custody.scattered_there.max(report.scattered);
        custody.answered = custody.answered.max(report.answered);
        if report.asked > custody.asked_there {
            custody.asked_there = report.asked;
            custody.owe(Owed::Tidings);
        }
    }

    /// Sends the report that is due, if there is room, and says whether it did. No lane may be closing.
    pub fn send_report<F: Fabric>(&mut self, drivers: &mut [Driver<F>], peer: PeerId) -> bool {
        let Custody { ref accord, owed, delivered, scattered, asked, asked_there: answered, .. } = self.custody;
        let (lanes, urgency) = match owed {
            Owed::Nothing => return false,
            Owed::Counts if accord.serves(self.home) => (self.home..self.home + 1, Urgency::Now),
            Owed::Counts | Owed::Tidings => (0..self.lanes.len(), Urgency::Summons),
        };
        let report = Report { terms: accord.terms(), delivered, scattered, asked, answered };
        // SAFETY: the channel gives room for the bytes that were asked for.
        let fill = |to: *mut u8| unsafe { to.cast::<Report>().write_unaligned(report) };
        let (header, mut sent) = (Header { kind: REPORT, words: [0; 2] }, false);
        for lane in lanes.filter(|&lane| accord.serves(lane)) {
            let driver = &mut drivers[self.lanes[lane].rail];
            sent |= driver.try_send(peer, header, size_of::<Report>(), urgency, fill) != Acceptance::Refused;
        }
        // If those lanes lose it they fail, and that is reported too.
        if sent {
            (self.custody.owed, self.custody.unreported) = (Owed::Nothing, 0);
        }
        sent
    }

    /// Ends the gathers and scatters whose outcome is now known, and says whether there were any.
    pub fn give_verdicts(&mut self, sink: &mut impl Sink) -> bool {
        let custody = &mut self.custody;
        let (before, count, has_lists) = (custody.verdicts.len(), custody.scattered_there, custody.has_lists());
        let is_final = !has_lists && custody.accord.is_fenced();
        let is_known = |verdict: &mut Verdict| verdict.serial < count || is_final || verdict.refused && has_lists;
        for Verdict { token, serial, .. } in custody.verdicts.extract_if(.., is_known) {
            sink.transfer_ended(token, serial < count);
        }
        custody.verdicts.len() < before
    }
}

/// Fills a channel's room, and lets `keep` copy it.
///
/// # Safety
/// `fill` initialises `len` bytes at `to`.
#[inline(always)]
unsafe fn fill_and_keep(to: *mut u8, len: usize, fill: impl FnOnce(*mut u8), keep: impl FnOnce(&[u8])) {
    fill(to);
    // SAFETY: the caller's promise.
    keep(unsafe { std::slice::from_raw_parts(to, len) });
}

impl<F: Fabric> Rails<F> {
    /// As [`Channel::try_send`], for a rank with several rails.
    #[inline]
    pub(super) fn send_home(
        &mut self,
        to: PeerId,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        let (custody, follows) = (&self.bonds.get(to).custody, urgency >= Urgency::BehindWrites);
        if custody.packets.is_full() {
            return self.await_counts(to);
        }
        if custody.stage != Stage::Steady || follows && !self.clear_the_way(to) {
            return Acceptance::Refused;
        }
        let bond = self.bonds.get(to);
        let (home, is_redundant) = (&bond.lanes[bond.home], bond.is_redundant());
        let label = Label { header, urgency, lane: bond.home as u8, proves: if follows { home.written } else { 0 } };
        let keep = |bytes: &[u8]| {
            if is_redundant {
                bond.custody.packets.push(label, bytes);
            }
        };
        // SAFETY: that is what `try_send` asks of `fill`.
        let fill = |room| unsafe { fill_and_keep(room, len, fill, keep) };
        self.drivers[home.rail].try_send(to, header, len, urgency, fill)
    }

    /// The peer may be computing, and short packets can fill the journal before they use up the credit that would wake it.
    #[cold]
    fn await_counts(&mut self, peer: PeerId) -> Acceptance {
        let custody = &mut self.bonds.get(peer).custody;
        if custody.is_answered() {
            custody.ask();
            self.list(peer);
        }
        Acceptance::Refused
    }

    /// As [`Driver::try_write`], on one lane.
    #[inline]
    pub(super) fn write_and_keep(
        &mut self,
        lane: usize,
        to: PeerId,
        at: Spot,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let bond = self.bonds.get(to);
        let (is_redundant, lane) = (bond.is_redundant(), &mut bond.lanes[lane]);
        if !lane.usable || lane.copies.is_full() {
            return false;
        }
        let keep = |bytes: &[u8]| {
            if is_redundant {
                lane.copies.push(at, bytes);
                lane.unasked += journal::weight(len);
            }
        };
        // SAFETY: that is what `try_write` asks of `fill`.
        if !self.drivers[lane.rail].try_write(to, at, len, |room| unsafe { fill_and_keep(room, len, fill, keep) }) {
            return false;
        }
        lane.written += 1;
        if lane.unasked >= journal::BATCH {
            (lane.wanted, lane.unasked) = (lane.written, 0);
            self.list(to);
        }
        true
    }

    /// Starts a gather or a scatter. Once their lane has fallen they fail on both sides, and messages go another way.
    ///
    /// # Safety
    /// As for [`Channels::transfer`](crate::channel::Channels::transfer).
    pub(super) unsafe fn start_list(&mut self, peer: PeerId, mut transfer: Transfer) {
        let (bond, token) = (self.bonds.get(peer), transfer.token);
        let (is_gather, custody) = (transfer.verb == Verb::Gather && bond.is_redundant(), &mut bond.custody);
        if !custody.has_lists() {
            custody.verdicts.push(Verdict { token, serial: u64::MAX, refused: true });
            return self.list(peer);
        }
        let gather = is_gather.then_some(custody.gathers);
        custody.gathers += u64::from(is_gather);
        transfer.token = self.errands.insert(Errand::Listed { peer, token, gather }) as u32;
        // SAFETY: the caller's promise.
        unsafe { self.drivers[bond.lanes[custody.lists].rail].transfer(peer, transfer) }
    }

    /// A gather's own outcome proves nothing: the peer's may differ if the lane fails.
    pub(super) fn list_ended(
        &mut self,
        peer: PeerId,
        token: u32,
        gather: Option<u64>,
        succeeded: bool,
        sink: &mut impl Sink,
    ) {
        let bond = self.bonds.get(peer);
        match gather {
            Some(serial) => bond.custody.verdicts.push(Verdict { token, serial, refused: !succeeded }),
            None => sink.transfer_ended(token, succeeded),
        }
        if gather.is_none() && succeeded && bond.is_redundant() {
            bond.custody.scattered += 1;
            bond.custody.owe(Owed::Counts);
        }
        self.list(peer);
    }
}
