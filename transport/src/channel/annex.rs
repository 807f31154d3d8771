//! Channels to the processes of other jobs, which are called *guests*.
//!
//! A job's channels are sized for its ranks and number their peers by rank. So processes that meet later open an *annex*:
//! a further set of the same channels, for a job that is made up of just them. Here its numbers become the endpoint's.
//!
//! ```text
//!   peers   │ the job's ranks │ an annex's members │ (one that has closed) │ another's │ …
//! ```
//! A member of the endpoint's own job keeps its rank as its number, and its place in the annex is not used.

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;

use ironrail_bootstrap::HostId;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

use super::rc::Registrar;
use super::{Acceptance, Channels, Header, Limits, Path, Router, Sink, Urgency};
use crate::helper::Need;
use crate::team::PeerId;

/// What can be asked of an annex outside the engine.
pub(crate) struct Wing {
    /// The endpoint's numbers for its members.
    pub peers: Range<u32>,
    /// In its own numbers.
    pub router: Router,
    /// For the program's threads, and for the helper.
    pub registrars: Option<[Registrar; 2]>,
    /// Each member's, where each other job has hosts of its own.
    pub hosts: Box<[HostId]>,
}

impl Wing {
    /// The annex's own number for a guest.
    pub fn inside(&self, peer: PeerId) -> PeerId {
        PeerId(peer.0 - self.peers.start)
    }

    pub fn route(&self, peer: PeerId) -> (Path, Limits) {
        match self.router.route(self.inside(peer)) {
            (Path::Shm, limits) => (Path::GuestShm, limits),
            (Path::Rc, limits) => (Path::GuestRc, limits),
            (_, limits) => (Path::GuestOther, limits),
        }
    }
}

/// The annexes of an endpoint.
#[derive(Default)]
pub(crate) struct Annexes {
    open: Vec<(Arc<Wing>, Channels)>,
    /// An epoll of their descriptors, since sleepers fix what they wait on before there is any annex.
    bell: Option<OwnedFd>,
}

impl Annexes {
    pub fn new() -> io::Result<Annexes> {
        Ok(Annexes { open: Vec::new(), bell: Some(epoll::create(CreateFlags::CLOEXEC)?) })
    }

    pub fn descriptor(&self) -> Option<RawFd> {
        self.bell.as_ref().map(AsRawFd::as_raw_fd)
    }

    pub fn add(&mut self, wing: Arc<Wing>, channels: Channels) -> io::Result<()> {
        let bell = self.bell.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        for raw in channels.descriptors() {
            // SAFETY: the channels are open now, and an epoll forgets a descriptor that is closed later.
            epoll::add(bell, unsafe { BorrowedFd::borrow_raw(raw) }, EventData::new_u64(0), EventFlags::IN)?;
        }
        self.open.push((wing, channels));
        Ok(())
    }

    pub fn remove(&mut self, first: PeerId) -> Option<Channels> {
        Some(self.open.remove(self.open.iter().position(|(wing, _)| wing.peers.start == first.0)?).1)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Channels> {
        self.open.iter().map(|(_, channels)| channels)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Channels> {
        self.open.iter_mut().map(|(_, channels)| channels)
    }

    /// The channels that reach a guest, and its path and number there.
    pub fn find(&mut self, peer: PeerId) -> Option<(&mut Channels, Path, PeerId)> {
        let (wing, channels) = self.open.iter_mut().find(|(wing, _)| wing.peers.contains(&peer.0))?;
        let inside = wing.inside(peer);
        Some((channels, wing.router.route(inside).0, inside))
    }

    /// See [`Channel::try_send`](super::Channel::try_send).
    #[inline(never)]
    pub fn try_send(
        &mut self,
        to: PeerId,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: &mut dyn FnMut(*mut u8),
    ) -> Acceptance {
        let Some((channels, path, to)) = self.find(to) else { return Acceptance::Refused };
        channels.try_send(path, to, header, len, urgency, fill)
    }

    #[inline(never)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let poll = |(wing, channels): &mut (Arc<Wing>, Channels)| {
            channels.poll_own(&mut Interpreter { sink, first: wing.peers.start })
        };
        self.open.iter_mut().map(poll).fold(false, |any, progressed| any | progressed)
    }

    #[inline(never)]
    pub fn has_copying(&self) -> bool {
        self.iter().any(Channels::has_copying)
    }

    #[inline(never)]
    pub fn need(&self) -> Need {
        self.iter().map(Channels::need).max().unwrap_or(Need::Nothing)
    }
}

/// Gives the endpoint an annex's news in its own numbers.
struct Interpreter<'a, S> {
    sink: &'a mut S,
    first: u32,
}

impl<S: Sink> Sink for Interpreter<'_, S> {
    fn deliver(&mut self, from: PeerId, header: Header, payload: &[u8]) {
        self.sink.deliver(PeerId(self.first + from.0), header, payload);
    }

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
        let cause = format!("it stands for process {} of a connection with another job, and {cause}", peer.0);
        self.sink.peer_failed(PeerId(self.first + peer.0), cause);
    }

    fn promoted(&mut self, peer: PeerId) {
        self.sink.promoted(PeerId(self.first + peer.0));
    }
}
