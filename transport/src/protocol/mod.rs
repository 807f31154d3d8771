//! The protocols, written once above all channels.
//!
//! | Message | Packets | Where |
//! |---|---|---|
//! | Fits a packet | `Eager` | [`eager`] |
//! | Up to the channel's eager limit, or short and synchronous | `Announce`, `Data`… | [`outbound`], [`inbound`] |
//! | Longer, with short blocks, or the sender is out of [`credit`] | `Announce`, `Pull`, `Data`… | [`outbound`], [`inbound`] |
//! | Longer, by a [`scheme`] that copies nothing | Any [`layouts`], `Announce`, then a read or `Ask` | [`rendezvous`], [`errand`] |
//!
//! Handling a packet never calls a channel: answers wait in the [`outbox`] until the poll is over.

mod bars;
mod credit;
mod eager;
mod errand;
mod inbound;
mod layouts;
mod outbound;
mod outbox;
mod pause;
mod peer;
mod rendezvous;
mod scheme;
mod survey;
pub(crate) mod wire;

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashSet;
use slab::Slab;

use self::bars::Bars;
use self::credit::{Ledger, Widths};
use self::eager::Arrival;
pub use self::eager::Message;
use self::errand::{Errand, ErrandId};
use self::inbound::Inbound;
pub use self::outbound::Mode;
pub(crate) use self::outbound::Outbound;
use self::outbox::Outbox;
use self::peer::Peers;
pub(crate) use self::rendezvous::Unregistered;
pub(crate) use self::scheme::Policy;
use self::wire::{Announcement, Ask, Packet, ReceiveId};
use crate::channel::rc::Registration;
use crate::channel::{Header, Router, Sink};
use crate::counters::Counters;
use crate::error::Error;
use crate::helper::Need;
use crate::matching::{Posted, Unexpected};
use crate::remote::{self, FlightId, Hub, StreamId};
use crate::request::{Request, Status, Ticket};
use crate::team::PeerId;

const CLOSED: &str = "this process has closed its endpoint";

/// Who waits for a registration, or for a channel to move bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    Receive(ReceiveId),
    Errand(ErrandId),
    Flight(FlightId),
    Stream(StreamId),
}

impl Token {
    pub fn encode(self) -> u32 {
        match self {
            Self::Receive(ReceiveId(id)) => id << 2,
            Self::Errand(ErrandId(id)) => id << 2 | 1,
            Self::Flight(FlightId(id)) => id << 2 | 2,
            Self::Stream(StreamId(id)) => id << 2 | 3,
        }
    }

    fn decode(token: u32) -> Self {
        match (token & 3, token >> 2) {
            (0, id) => Self::Receive(ReceiveId(id)),
            (1, id) => Self::Errand(ErrandId(id)),
            (2, id) => Self::Flight(FlightId(id)),
            (_, id) => Self::Stream(StreamId(id)),
        }
    }
}

/// The state of every message in flight to or from this process.
pub(crate) struct Protocol {
    peers: Peers,
    posted: Posted<Ticket>,
    unexpected: Unexpected<Arrival>,
    sends: Slab<Outbound>,
    receives: Slab<Inbound>,
    /// How many of `receives` have been matched.
    moving: usize,
    errands: Slab<Errand>,
    policy: Policy,
    outbox: Outbox,
    ledger: Ledger,
    pub remote: Hub,
    /// Buffers that must be registered, which is done outside the engine.
    pub unregistered: VecDeque<Unregistered>,
    /// Whether an offer may be waiting that [`Self::absorb`] would take.
    absorbable: bool,
    /// Whether any peer has failed, or anything has been barred. Until then, sends and receives need not look.
    bereaved: bool,
    bars: Bars,
    /// The peers that owe an echo.
    knocked: FxHashSet<PeerId>,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    eager_messages: u64,
    eager_bytes: u64,
    rendezvous_messages: u64,
    read_bytes: u64,
    written_bytes: u64,
    sgrs_bytes: u64,
    streamed_bytes: u64,
    absorbed: u64,
    unexpected_messages: u64,
    throttles: u64,
    widenings: u64,
    layouts_sent: u64,
    layout_hits: u64,
    /// Packets that were neither whole messages, nor knocks and echoes.
    dispatched: u64,
}

impl Protocol {
    pub fn new(router: Router, me: PeerId, job_size: u32, unexpected_limit: usize, policy: Policy) -> Self {
        let widths = Widths::of(job_size);
        Self {
            remote: Hub::new(me, router.clone(), policy.piece),
            peers: Peers::new(router, widths),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            sends: Slab::new(),
            receives: Slab::new(),
            moving: 0,
            errands: Slab::new(),
            policy,
            outbox: Outbox::default(),
            ledger: Ledger::new(unexpected_limit, widths),
            unregistered: VecDeque::new(),
            absorbable: false,
            bereaved: false,
            bars: Bars::default(),
            knocked: FxHashSet::default(),
            tally: Tally::default(),
        }
    }

    /// Cancels an operation, if it has had no effect yet. A send that was announced ends when its receiver answers.
    ///
    /// # Safety
    /// The request is this engine's.
    pub unsafe fn cancel(&mut self, request: &Request) {
        // SAFETY: `&mut self` shows that the caller owns the engine.
        match unsafe { request.pattern() } {
            Some(pattern) => {
                if let Some(ticket) = self.posted.withdraw(pattern.selector, |ticket| ticket.belongs_to(request)) {
                    ticket.complete(Status::CANCELLED);
                }
            }
            None => self.cancel_send(request),
        }
    }

    /// Goes on with what was [`Unregistered`], and could or could not be registered.
    pub fn on_registered(&mut self, token: Token, registration: Option<Registration>) {
        match token {
            Token::Receive(id) => self.on_receive_registered(id, registration),
            Token::Errand(id) => self.on_errand_registered(id, registration),
            Token::Stream(id) => self.remote.on_registered(id, registration),
            Token::Flight(_) => unreachable!("a flight's buffer is registered before it starts"),
        }
    }

    /// Whether no bytes are on the move, as far as this process can tell.
    pub fn is_quiet(&self) -> bool {
        !self.has_output() && self.moving == 0 && self.errands.is_empty() && self.remote.is_quiet()
    }

    /// What the operations in flight need from this process, if the program leaves them now.
    #[inline]
    pub fn need(&self) -> Need {
        match (self.is_quiet(), self.posted.is_empty() && self.sends.is_empty()) {
            (false, _) => Need::Everything,
            (true, false) => self.remote.need().max(Need::Answers),
            (true, true) => self.remote.need(),
        }
    }

    /// Fails all that is left, and all that is started from now on. The channels are gone.
    pub fn close(&mut self) {
        for id in self.peers.close() {
            self.peer_failed(id, CLOSED.into());
        }
        self.bereaved = true;
        self.remote.close(Error::setup(CLOSED));
        self.ask_for_flush();
        for ticket in self.posted.withdraw_all(|_| true) {
            ticket.fail(Error::setup(CLOSED));
        }
    }

    /// Fails all that is left with the members of an annex that closes.
    pub fn part_with(&mut self, guests: Range<u32>) {
        // No team has them any more, so no receive need look for their failure.
        let was_bereaved = self.bereaved;
        for id in guests.map(PeerId) {
            if self.peers.known(id).is_some() {
                self.peer_failed(id, "it has been disconnected".into());
            }
        }
        self.bereaved = was_bereaved;
    }

    pub fn report(&self, counters: &mut Counters) {
        counters.add("eager.messages", self.tally.eager_messages);
        counters.add("eager.bytes", self.tally.eager_bytes);
        counters.add("rendezvous.messages", self.tally.rendezvous_messages);
        counters.add("rendezvous.read_bytes", self.tally.read_bytes);
        counters.add("rendezvous.written_bytes", self.tally.written_bytes);
        counters.add("rendezvous.sgrs_bytes", self.tally.sgrs_bytes);
        counters.add("rendezvous.streamed_bytes", self.tally.streamed_bytes);
        counters.add("rendezvous.absorbed", self.tally.absorbed);
        counters.add("layouts.sent", self.tally.layouts_sent);
        counters.add("layouts.hits", self.tally.layout_hits);
        counters.add("unexpected.messages", self.tally.unexpected_messages);
        counters.add("unexpected.peak_bytes", self.ledger.peak as u64);
        counters.add("unexpected.throttles", self.tally.throttles);
        counters.add("unexpected.widenings", self.tally.widenings);
        self.remote.report(counters);
    }

    #[inline(never)]
    fn dispatch(&mut self, from: PeerId, header: Header, payload: &[u8]) {
        self.ask_for_flush();
        if self.peers.get(from).failure.is_none() && self.handle(from, header, payload).is_none() {
            let misfit = || format!("a packet (kind {}) that fits no transfer", header.kind);
            let what = self.remote.take_rejection().map_or_else(misfit, String::from);
            self.peer_failed(from, format!("it sent {what}; run the same version of Ironrail on every host"));
        }
    }

    /// `None` if the packet makes no sense.
    fn handle(&mut self, from: PeerId, header: Header, payload: &[u8]) -> Option<()> {
        if header.kind >= remote::FIRST_KIND {
            self.tally.dispatched += 1;
            return self.remote.deliver(from, header, payload);
        }
        let packet = Packet::decode(header)?;
        self.tally.dispatched += u64::from(!matches!(packet, Packet::Knock | Packet::Echo));
        match packet {
            Packet::Knock => self.tell(from, Packet::Echo),
            Packet::Echo => self.knocked.take(&from).map(drop)?,
            Packet::Eager(envelope) => self.on_eager(from, envelope, payload),
            Packet::Announce(envelope) => self.on_announce(from, envelope, Announcement::decode(payload)?)?,
            Packet::Data { receive, offset } => self.on_data(from, receive, offset.try_into().ok()?, payload)?,
            Packet::Layout { len } => self.on_layout(from, len.try_into().ok()?, payload)?,
            Packet::Ask { send, receive } => self.on_ask(from, send, receive, Ask::decode(payload)?)?,
            Packet::Written { receive, offset } => self.on_written(from, receive, offset.try_into().ok()?)?,
            Packet::Pull { send, receive, len } => self.on_pull(from, send, receive, len.try_into().ok()?)?,
            Packet::Done(send) => self.on_answer(from, send, Status::default())?,
            Packet::Cancel(send) => self.on_cancel(from, send),
            Packet::Cancelled(send) => self.on_answer(from, send, Status::CANCELLED)?,
            Packet::Credit(bytes) => {
                let peer = self.peers.get(from);
                peer.credit = peer.credit.checked_add(bytes.try_into().ok()?)?;
            }
        }
        Some(())
    }
}

impl Sink for Protocol {
    #[inline(always)]
    fn deliver(&mut self, from: PeerId, header: Header, payload: &[u8]) {
        match Packet::eager(header) {
            Some(envelope) => self.on_eager(from, envelope, payload),
            None => self.dispatch(from, header, payload),
        }
    }

    #[inline(always)]
    fn is_hungry(&self) -> bool {
        !self.posted.is_empty() || !self.receives.is_empty()
    }

    fn transfer_ended(&mut self, token: u32, succeeded: bool) {
        match Token::decode(token) {
            Token::Receive(id) => self.on_receive_moved(id, succeeded),
            Token::Errand(id) => self.on_errand_ended(id, succeeded),
            Token::Flight(id) => {
                self.ask_for_flush();
                self.remote.on_landed(id, succeeded.then_some(&[]));
            }
            Token::Stream(_) => unreachable!("a stream's transfers are flights"),
        }
    }

    fn fetched(&mut self, token: u32, bytes: &[u8]) {
        let Token::Flight(id) = Token::decode(token) else { unreachable!("only flights fetch") };
        self.ask_for_flush();
        self.remote.on_landed(id, Some(bytes));
    }

    #[cold]
    fn promoted(&mut self, id: PeerId) {
        self.peers.promote(id);
        self.remote.on_promoted(id);
        self.widen(id);
    }

    #[cold]
    fn atomic_in_doubt(&mut self, token: u32, cause: String) {
        let Token::Flight(id) = Token::decode(token) else { unreachable!("only flights fetch") };
        self.ask_for_flush();
        self.remote.on_doubt(id, Error::remote(cause));
    }

    #[cold]
    fn peer_failed(&mut self, id: PeerId, cause: String) {
        let peer = self.peers.get(id);
        let error = peer.failure.get_or_insert_with(|| Box::new(Error::PeerFailed { peer: id, cause })).clone();
        peer.credit = 0;
        peer.backlog.clear();
        self.bereaved = true;
        for ticket in self.posted.withdraw_all(|ticket| ticket.pattern().is_some_and(|wish| wish.peer == Some(id))) {
            ticket.fail(error.clone());
        }
        self.fail_sends(id, &error);
        self.fail_receives(id);
        self.bar_teams_of(id, &error);
        self.knocked.remove(&id);
        self.ask_for_flush();
        self.remote.on_peer_failed(id, &error);
    }
}
