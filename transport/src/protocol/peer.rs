//! What the protocols remember about each peer.

use std::collections::VecDeque;

use super::credit::Widths;
use super::layouts::Layouts;
use super::outbox::Outgoing;
use super::wire::ReceiveId;
use crate::channel::{Limits, Path, Router};
use crate::error::Error;
use crate::team::PeerId;

pub(super) struct Peer {
    pub path: Path,
    pub limits: Limits,
    /// How much more we may send unasked. Zero once the peer has failed, which keeps sends off the fast path.
    pub credit: usize,
    /// How much the peer has sent unasked since we last gave it credit.
    pub owed: usize,
    /// How much it may send unasked, and how often that has not been enough.
    pub window: u32,
    pub shortages: u8,
    /// Whether it is on the list of those whose credit is held back.
    pub throttled: bool,
    /// Whether it is on the outbox's list of those with a backlog.
    pub listed: bool,
    /// What the channel had no room for, in order.
    pub backlog: VecDeque<Outgoing>,
    /// The latest message that the peer pushed.
    pub pushed: Option<ReceiveId>,
    pub layouts: Option<Box<Layouts>>,
    pub failure: Option<Box<Error>>,
}

/// The table of peers. One that has never been spoken to costs a word.
pub(super) struct Peers {
    table: Vec<Option<Box<Peer>>>,
    router: Router,
    widths: Widths,
    closed: bool,
}

impl Peers {
    pub fn new(router: Router, widths: Widths) -> Self {
        Self { table: Vec::new(), router, widths, closed: false }
    }

    /// The peer, if it has been spoken to.
    #[inline]
    pub fn known(&mut self, id: PeerId) -> Option<&mut Peer> {
        self.table.get_mut(id.index())?.as_deref_mut()
    }

    #[inline]
    pub fn get(&mut self, id: PeerId) -> &mut Peer {
        if self.known(id).is_none() {
            self.introduce(id);
        }
        self.known(id).expect("it has just been introduced")
    }

    /// A transfer that is under way goes on as it began, and packets suit any path.
    pub fn promote(&mut self, id: PeerId) {
        self.router.promote(id);
        self.reroute(id);
    }

    pub fn reroute(&mut self, id: PeerId) {
        let (path, limits) = self.router.route(id);
        let peer = self.get(id);
        (peer.path, peer.limits) = (path, limits);
    }

    /// Makes every peer that is met from now on a failed one, and lists those met so far.
    pub fn close(&mut self) -> Vec<PeerId> {
        self.closed = true;
        self.acquaintances()
    }

    /// Those that have been spoken to.
    pub fn acquaintances(&self) -> Vec<PeerId> {
        (0..).zip(&self.table).filter(|(_, peer)| peer.is_some()).map(|(id, _)| PeerId(id)).collect()
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    #[cold]
    fn introduce(&mut self, id: PeerId) {
        let (path, limits) = self.router.route(id);
        let window = match path {
            Path::Loopback | Path::Shm => self.widths.wide,
            _ if path.is_to_guest() => Widths::GUEST,
            _ => self.widths.narrow,
        };
        let failure = self.closed.then(|| Box::new(Error::PeerFailed { peer: id, cause: super::CLOSED.into() }));
        if self.table.len() <= id.index() {
            self.table.resize_with(id.index() + 1, || None);
        }
        self.table[id.index()] = Some(Box::new(Peer {
            path,
            limits,
            credit: if self.closed { 0 } else { window as usize },
            owed: 0,
            window,
            shortages: 0,
            throttled: false,
            listed: false,
            backlog: VecDeque::new(),
            pushed: None,
            layouts: None,
            failure,
        }));
    }
}
