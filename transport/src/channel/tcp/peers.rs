//! How a peer comes by its link, and how it loses it.
//!
//! ```text
//!   unknown ── a packet for it ──▶ Calling ── answered, or its own call is taken ──▶ Up ── closed at the end ──▶ Left
//!      └────── its call ──────────────│──────────────────────────────────────────────▲│                          │ used
//!                                     └── no address works ──▶ Failed ◀── broken ─────┘◀─────────────────────────┘
//! ```
//! When two ranks call each other at once, the lower rank's call is the link. That rank leaves the other call unanswered,
//! unless its own fails. No packet travels before an answer, so none can pass another.

use std::net::SocketAddr;
use std::time::Duration;

use rustix::event::epoll::EventFlags;
use rustix::io::Errno;

use super::Tcp;
use super::call::{Call, Outcome};
use super::card::Card;
use super::door::Visitor;
use super::greeting::{Kind, Terms};
use super::link::{End, Link};
use super::socket::{self, Owner, Socket};
use crate::team::PeerId;

/// How long the loss of a link goes unreported. If the peer has died, its launcher knows why, and should speak first.
pub(super) const MOURNING: Duration = Duration::from_secs(1);

pub(super) enum Peer {
    Calling(Box<Call>),
    Up(Link),
    /// It has finished with the job, which is an error only if it is sent more.
    Left(SocketAddr),
    Failed,
}

/// A failure that is to be reported.
pub(super) struct Obituary {
    pub due: Duration,
    pub peer: PeerId,
    pub cause: String,
}

impl Tcp {
    /// Sees to it that a peer with no link gets one, or fails.
    #[cold]
    pub(super) fn seek(&mut self, peer: PeerId) {
        match self.peers.get(&peer) {
            None => match self.card_of(peer) {
                Ok(card) => self.call(peer, &card),
                Err(cause) => self.fail(peer, cause),
            },
            Some(&Peer::Left(address)) => self.fail(peer, format!("it has finalised, and closed its end ({address})")),
            Some(_) => {}
        }
    }

    fn card_of(&self, peer: PeerId) -> Result<Card, String> {
        let bytes = self.job.lookup(peer.0, Card::KEY).map_err(|cause| format!("cannot look it up: {cause}"))?;
        let card = bytes.as_deref().and_then(Card::decode);
        card.ok_or_else(|| "it has no tcp address; run the same version of Ironrail on every host".into())
    }

    fn call(&mut self, callee: PeerId, card: &Card) {
        let addresses = super::interfaces::candidates(&self.locals, &card.addresses);
        self.call_at(callee, card, addresses.into_iter().map(|ip| SocketAddr::new(ip, card.port)));
    }

    pub(super) fn call_at(&mut self, callee: PeerId, card: &Card, addresses: impl Iterator<Item = SocketAddr>) {
        let caller = PeerId(self.job.rank());
        let call = Call::new(addresses.map(|dialled| Terms { caller, callee, dialled, secret: card.secret }));
        self.peers.insert(callee, Peer::Calling(Box::new(call)));
        self.pursue(callee);
    }

    /// Advances the call to a peer, and says whether it is over.
    pub(super) fn pursue(&mut self, peer: PeerId) -> bool {
        let Some(Peer::Calling(call)) = self.peers.get_mut(&peer) else { return false };
        match call.advance(&self.poller, self.timeout, self.now) {
            Outcome::Pending => return false,
            Outcome::Answered(socket, address) => self.establish(peer, socket, address),
            Outcome::Failed(cause) => {
                if !call.rival.take().is_some_and(|rival| self.answer(rival)) {
                    self.fail(peer, cause);
                }
            }
        }
        true
    }

    /// Decides on a peer's call, and says whether that has settled anything.
    pub(super) fn welcome(&mut self, visitor: Visitor) -> bool {
        let Terms { caller, callee, .. } = visitor.terms;
        match self.peers.get_mut(&caller) {
            Some(Peer::Calling(call)) if callee < caller => {
                // Its news, such as being dropped, must not wake anybody more than once.
                visitor.socket.watch(Owner::Peer(caller), EventFlags::ONESHOT);
                call.rival.get_or_insert(visitor);
                false
            }
            Some(Peer::Calling(_)) => self.answer(visitor),
            None => match self.door.keep_spare() {
                Ok(()) => self.answer(visitor),
                Err(error) => {
                    let cause = socket::explain(error);
                    self.fail(caller, format!("cannot keep its tcp connection from {}: {cause}", visitor.from));
                    true
                }
            },
            Some(_) => false,
        }
    }

    /// False if the visitor has gone.
    fn answer(&mut self, Visitor { socket, from, terms }: Visitor) -> bool {
        let answered = socket::tune(&socket, self.timeout).and_then(|()| terms.greeting(Kind::Answer).send(&socket));
        answered.map(|()| self.establish(terms.caller, socket, from)).is_ok()
    }

    fn establish(&mut self, peer: PeerId, socket: Socket, address: SocketAddr) {
        self.peers.insert(peer, Peer::Up(Link::new(peer, socket, address)));
        self.connections += 1;
    }

    #[cold]
    pub(super) fn lose(&mut self, peer: PeerId, address: SocketAddr, end: End) {
        let what = match end {
            End::Garbled => "carried bytes that are no packet; run the same version of Ironrail on every host".into(),
            End::Closed | End::Error(Errno::CONNRESET | Errno::PIPE) if self.expects_departures => {
                return self.replace(peer, Peer::Left(address));
            }
            End::Closed | End::Error(Errno::CONNRESET | Errno::PIPE) => {
                "was closed at the other end; that rank has probably died".into()
            }
            End::Error(Errno::TIMEDOUT | Errno::HOSTUNREACH | Errno::NETUNREACH) => format!(
                "has had no answer for {} s; check that host and the network, or raise IRONRAIL_TCP_TIMEOUT",
                self.timeout.as_secs()
            ),
            End::Error(error) => format!("has failed: {error}"),
        };
        self.fail(peer, format!("the tcp connection with {address} {what}"));
    }

    /// Closes what there is with a peer that is known to be dead.
    pub fn give_up(&mut self, peer: PeerId) {
        self.peers.contains_key(&peer).then(|| self.replace(peer, Peer::Failed));
    }

    fn fail(&mut self, peer: PeerId, cause: String) {
        self.replace(peer, Peer::Failed);
        self.obituaries.push_back(Obituary { due: self.now + MOURNING, peer, cause });
    }

    fn replace(&mut self, peer: PeerId, state: Peer) {
        if let Some(Peer::Up(link)) = self.peers.insert(peer, state) {
            link.close(&mut self.commons);
        }
    }
}
