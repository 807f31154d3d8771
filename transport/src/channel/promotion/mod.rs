//! Moving busy peers from `ud` to a bounded number of `rc` connections, with nothing reordered.
//!
//! ```text
//!   A finds B busy, and has room                   B
//!   Asking      │── Request ─────────────────────▶│  no room: Decline, and both forget it
//!   Connecting  │◀──────────────────────── Accept ─│  Connecting    packets still go by ud,
//!               │◀═══════ rc connects ════════════▶│                and so do all these signals
//!   Ready       │◀─────────── Ready ──────────────▶│  Ready
//!   Draining    │   until ud has delivered all     │  Draining      packets are refused
//!   Promoted    │═══════════ packets ═════════════▶│  Promoted      each end at its own moment
//! ```
//! Two requests that cross accept each other. A connection that cannot be made is declined instead of `Ready`, so the
//! other end cannot have used it, and the two stay on `ud`.

mod meter;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use self::meter::{BUSY, Demand, Meter};
use super::rc::Rc;
use super::ud::Ud;
use super::{Acceptance, Channel, Header, Sink, Urgency};
use crate::counters::Counters;
use crate::helper::Need;
use crate::team::PeerId;

/// The kind of a signal's packet, which no protocol uses.
const KIND: u8 = 127;

/// What a message of several packets counts for, however long it is. One alone must not make a peer busy.
pub(super) const STREAM_POINTS: u32 = BUSY / 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Signal {
    Request(Demand),
    Accept,
    Decline,
    Ready,
}

impl Signal {
    const ALL: [Signal; 5] =
        [Self::Request(Demand::Busy), Self::Request(Demand::Steady), Self::Accept, Self::Decline, Self::Ready];

    fn encode(self) -> Header {
        let code = Self::ALL.iter().position(|&signal| signal == self).expect("all are listed");
        Header { kind: KIND, words: [code as u64, 0] }
    }

    #[inline]
    fn decode(header: Header) -> Option<Signal> {
        (header.kind == KIND).then(|| Self::ALL.get(usize::try_from(header.words[0]).ok()?).copied())?
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Asking,
    Connecting {
        peer_is_ready: bool,
    },
    Ready,
    Draining,
    Promoted,
    /// It stays on `ud` for good, and what `rc` says of it is no news.
    Barred,
}

#[derive(Default)]
struct Tally {
    requests: u64,
    declined: u64,
    promoted: u64,
}

pub(super) struct Promotion {
    meter: Meter,
    /// Every peer that is not simply on `ud`.
    stages: FxHashMap<PeerId, Stage>,
    bound: u32,
    /// The connections that have been made or promised.
    taken: u32,
    /// Peers that have become busy, and have not been asked yet.
    candidates: Vec<(PeerId, Demand)>,
    /// Peers that are connecting, and those that are draining.
    connecting: Vec<PeerId>,
    draining: Vec<PeerId>,
    signals: VecDeque<(PeerId, Signal)>,
    /// Peers that one channel has lost, and the other must give up too. `rc` needs the cause, since it reports them.
    lost_by_ud: Vec<(PeerId, String)>,
    lost_by_rc: Vec<PeerId>,
    /// Peers may have left, so nothing more is asked of them.
    is_closing: bool,
    tally: Tally,
}

impl Promotion {
    pub fn new(bound: u32) -> Promotion {
        Promotion {
            meter: Meter::new(bound),
            stages: FxHashMap::default(),
            bound,
            taken: 0,
            candidates: Vec::new(),
            connecting: Vec::new(),
            draining: Vec::new(),
            signals: VecDeque::new(),
            lost_by_ud: Vec::new(),
            lost_by_rc: Vec::new(),
            is_closing: false,
            tally: Tally::default(),
        }
    }

    /// Sends a packet by `ud` and counts its points, unless it must wait for the peer's connection.
    #[inline]
    pub fn meter_send(&mut self, peer: PeerId, points: u32, send: impl FnOnce() -> Acceptance) -> Acceptance {
        let acceptance = if self.draining.contains(&peer) { Acceptance::Refused } else { send() };
        if acceptance != Acceptance::Refused
            && self.taken < self.bound
            && let Some(demand) = self.meter.add(peer, points)
        {
            self.candidates.push((peer, demand));
        }
        acceptance
    }

    pub fn has_promoted(&self, peer: PeerId) -> bool {
        self.stages.get(&peer) == Some(&Stage::Promoted)
    }

    /// Promises a connection if there is one. The second half of them is kept for steady peers.
    fn take_connection(&mut self, demand: Demand) -> bool {
        let most = if demand == Demand::Steady { self.bound } else { self.bound.div_ceil(2) };
        let has_room = self.taken < most;
        self.taken += u32::from(has_room);
        has_room
    }

    #[inline]
    fn has_work(&self) -> bool {
        let is_idle = self.candidates.is_empty() && self.signals.is_empty();
        !(is_idle && self.connecting.is_empty() && self.draining.is_empty())
    }

    /// Signals are summonses, and `ud` always listens for those.
    #[inline]
    pub fn need(&self) -> Need {
        if self.has_work() { Need::Everything } else { Need::Nothing }
    }

    /// Gives up what is under way. A peer that is ready has a connection that works, and may go on.
    pub fn close(&mut self) {
        self.is_closing = true;
    }

    /// Polls both channels, and takes each promotion a step on. `can_connect` says whether `rc` has a way to a peer.
    #[inline]
    pub fn poll(
        &mut self,
        ud: &mut Ud,
        rc: &mut Rc,
        sink: &mut impl Sink,
        can_connect: impl Fn(PeerId) -> bool,
    ) -> bool {
        let mut progressed = ud.poll(&mut Sieve::<_, true> { promotion: self, sink });
        while let Some((peer, cause)) = self.lost_by_ud.pop() {
            rc.give_up(peer, cause);
        }
        progressed |= rc.poll(&mut Sieve::<_, false> { promotion: self, sink });
        while let Some(peer) = self.lost_by_rc.pop() {
            ud.abandon(peer);
        }
        if self.has_work() {
            self.ask(can_connect);
            progressed |= self.connect(rc) | self.signal(ud) | self.switch(ud, sink);
        }
        progressed
    }

    fn ask(&mut self, can_connect: impl Fn(PeerId) -> bool) {
        if self.is_closing {
            self.candidates.clear();
            self.connecting.clear();
            self.signals.clear();
        }
        while let Some((peer, demand)) = self.candidates.pop() {
            if self.stages.contains_key(&peer) || !self.take_connection(demand) {
                continue;
            }
            if can_connect(peer) {
                self.stages.insert(peer, Stage::Asking);
                self.signals.push_back((peer, Signal::Request(demand)));
                self.tally.requests += 1;
            } else {
                self.stages.insert(peer, Stage::Barred);
                self.taken -= 1;
            }
        }
    }

    fn connect(&mut self, rc: &mut Rc) -> bool {
        let before = self.connecting.len();
        for peer in self.connecting.extract_if(.., |peer| rc.connect(*peer)) {
            self.signals.push_back((peer, Signal::Ready));
            let stage = self.stages.get_mut(&peer).expect("a peer that connects has a stage");
            *stage = if *stage == (Stage::Connecting { peer_is_ready: true }) { Stage::Draining } else { Stage::Ready };
            self.draining.extend((*stage == Stage::Draining).then_some(peer));
        }
        self.connecting.len() < before
    }

    /// All signals are as long, so none passes one for the same peer that was refused.
    fn signal(&mut self, ud: &mut Ud) -> bool {
        let before = self.signals.len();
        self.signals.retain(|&(peer, signal)| {
            ud.try_send(peer, signal.encode(), 0, Urgency::Summons, |_| ()) == Acceptance::Refused
        });
        self.signals.len() < before
    }

    fn switch(&mut self, ud: &Ud, sink: &mut impl Sink) -> bool {
        let before = self.draining.len();
        for peer in self.draining.extract_if(.., |peer| ud.is_acknowledged(*peer)) {
            self.stages.insert(peer, Stage::Promoted);
            self.tally.promoted += 1;
            sink.promoted(peer);
        }
        self.draining.len() < before
    }

    #[cold]
    fn on_signal(&mut self, peer: PeerId, signal: Signal) {
        match (self.stages.get(&peer).copied(), signal) {
            (None, Signal::Request(demand)) if self.take_connection(demand) => {
                self.signals.push_back((peer, Signal::Accept));
                self.start_connecting(peer);
            }
            (None | Some(Stage::Barred), Signal::Request(_)) => self.signals.push_back((peer, Signal::Decline)),
            (Some(Stage::Asking), Signal::Request(_) | Signal::Accept) => self.start_connecting(peer),
            (Some(Stage::Asking), Signal::Decline) => {
                self.stages.remove(&peer);
                self.taken -= 1;
                self.tally.declined += 1;
            }
            (Some(Stage::Connecting { .. } | Stage::Ready), Signal::Decline) => self.bar(peer),
            (Some(Stage::Connecting { .. }), Signal::Ready) => {
                self.stages.insert(peer, Stage::Connecting { peer_is_ready: true });
            }
            (Some(Stage::Ready), Signal::Ready) => {
                self.stages.insert(peer, Stage::Draining);
                self.draining.push(peer);
            }
            // It crossed this rank's `Decline`.
            _ => {}
        }
    }

    fn start_connecting(&mut self, peer: PeerId) {
        self.stages.insert(peer, Stage::Connecting { peer_is_ready: false });
        self.connecting.push(peer);
    }

    /// A queue pair that was made for the peer is never destroyed, so its connection stays taken.
    #[cold]
    fn bar(&mut self, peer: PeerId) {
        self.taken -= u32::from(self.stages.insert(peer, Stage::Barred) == Some(Stage::Asking));
        self.connecting.retain(|&other| other != peer);
        self.draining.retain(|&other| other != peer);
    }

    /// `rc` has lost a peer. Says whether anything depended on that connection.
    #[cold]
    fn on_connection_failed(&mut self, peer: PeerId) -> bool {
        match self.stages.get(&peer) {
            Some(Stage::Barred) => false,
            Some(Stage::Asking | Stage::Connecting { .. }) => {
                self.bar(peer);
                self.signals.push_back((peer, Signal::Decline));
                self.tally.declined += 1;
                false
            }
            _ => {
                self.forget(peer);
                self.lost_by_rc.push(peer);
                true
            }
        }
    }

    /// `ud` has lost a peer. Gives the cause back if that is for the sink to hear now.
    #[cold]
    fn on_datagrams_failed(&mut self, peer: PeerId, cause: String) -> Option<String> {
        match self.stages.get(&peer) {
            // It may only be stopped, and `rc` keeps its own watch.
            Some(Stage::Promoted) => None,
            // The peer may be using the connection, so no buffer goes back to the program until that has been stopped.
            Some(Stage::Ready | Stage::Draining) => {
                self.draining.retain(|&other| other != peer);
                self.lost_by_ud.push((peer, cause));
                None
            }
            _ => {
                self.forget(peer);
                Some(cause)
            }
        }
    }

    fn forget(&mut self, peer: PeerId) {
        self.signals.retain(|&(other, _)| other != peer);
        self.bar(peer);
    }

    pub fn report(&self, counters: &mut Counters) {
        counters.add("promotion.requests", self.tally.requests);
        counters.add("promotion.declined", self.tally.declined);
        counters.add("promotion.peers", self.tally.promoted);
    }
}

/// Stands between one of the two channels and the sink, and takes out what concerns only promotion.
struct Sieve<'a, S, const IS_UD: bool> {
    promotion: &'a mut Promotion,
    sink: &'a mut S,
}

impl<S: Sink, const IS_UD: bool> Sink for Sieve<'_, S, IS_UD> {
    #[inline(always)]
    fn deliver(&mut self, from: PeerId, header: Header, payload: &[u8]) {
        match Signal::decode(header) {
            Some(signal) if IS_UD => self.promotion.on_signal(from, signal),
            _ => self.sink.deliver(from, header, payload),
        }
    }

    #[inline(always)]
    fn is_hungry(&self) -> bool {
        self.sink.is_hungry()
    }

    fn transfer_ended(&mut self, token: u32, succeeded: bool) {
        self.sink.transfer_ended(token, succeeded);
    }

    fn fetched(&mut self, token: u32, bytes: &[u8]) {
        self.sink.fetched(token, bytes);
    }

    fn atomic_in_doubt(&mut self, token: u32, cause: String) {
        self.sink.atomic_in_doubt(token, cause);
    }

    fn peer_failed(&mut self, peer: PeerId, cause: String) {
        let news = match IS_UD {
            true => self.promotion.on_datagrams_failed(peer, cause),
            false => self.promotion.on_connection_failed(peer).then_some(cause),
        };
        news.into_iter().for_each(|cause| self.sink.peer_failed(peer, cause));
    }
}
