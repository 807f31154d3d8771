//! The closed set of channels.

use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::Arc;

use ironrail_bootstrap::Job;
use ironrail_datatype::Buffer;

use super::annex::Annexes;
use super::loopback::Loopback;
use super::promotion::STREAM_POINTS;
use super::rc::{Rc, Registrar};
use super::shm::{Chunk, Doorbells, Neighbour, Shm};
use super::ud::Ud;
use super::uplink::Uplink;
use super::{Acceptance, Channel, Fetch, Header, Limits, Path, Read, Router, Sink, Spot, Transfer, Urgency};
use crate::counters::Counters;
use crate::helper::Need;
use crate::team::PeerId;

/// A copy that is too long to make inside the engine.
pub(crate) enum Copying {
    Loopback(Read),
    Shm(Chunk),
}

impl Copying {
    /// Makes the copy, and gives the token of the read that it ends unless the channel finds that out by itself.
    pub fn run(self) -> Option<u32> {
        match self {
            Self::Loopback(read) => {
                // SAFETY: a send and a receive of this process have lent the two buffers until the read ends.
                unsafe { read.to.copy_from(&read.from.prefix(read.len)) };
                Some(read.token)
            }
            Self::Shm(chunk) => {
                chunk.copy();
                None
            }
        }
    }
}

/// The channels that an endpoint has open.
pub(crate) struct Channels {
    shm: Option<Shm>,
    uplink: Option<Box<Uplink>>,
    loopback: Loopback,
    pub annexes: Annexes,
    /// What the channels that are gone had counted.
    closed: Counters,
}

/// Runs `$body` for each open channel.
macro_rules! for_each {
    ($channel:ident in $($borrow:ident)? ($set:expr) => $body:expr) => {{
        if let Some($channel) = &$($borrow)? $set.shm {
            $body;
        }
        if let Some($channel) = &$($borrow)? $set.uplink {
            $body;
        }
        let $channel = &$($borrow)? $set.loopback;
        $body;
    }};
}

impl Channels {
    pub fn new(me: PeerId, shm: Option<Shm>, uplink: Option<Uplink>) -> Self {
        let (annexes, closed) = Default::default();
        Self { shm, uplink: uplink.map(Box::new), loopback: Loopback::new(me), annexes, closed }
    }

    pub fn router(&self, job: Arc<dyn Job>) -> Router {
        let uplink = self.uplink.as_deref();
        let limits = |path| match path {
            Path::Loopback | Path::Nowhere => Some(self.loopback.limits()),
            Path::Shm => self.shm.as_ref().map(Shm::limits),
            _ => uplink?.limits(path),
        };
        let adapter = uplink.and_then(|uplink| uplink.rc.as_ref()).map(Rc::abilities).unwrap_or_default();
        Router::new(job, limits, adapter, uplink.map(|uplink| uplink.profile.clone()))
    }

    #[inline(always)]
    pub fn shm(&mut self) -> Option<&mut Shm> {
        self.shm.as_mut()
    }

    #[inline(always)]
    fn rc(&mut self) -> Option<&mut Rc> {
        self.uplink.as_mut()?.rc.as_mut()
    }

    /// Peers may finish and leave from now on, so one that falls silent has not failed.
    pub fn expect_departures(&mut self) {
        self.uplink.iter_mut().for_each(|uplink| uplink.expect_departures());
    }

    /// Stops all dealings with a rank of the job that has died.
    pub fn give_up(&mut self, path: Path, peer: PeerId, cause: &str, sink: &mut impl Sink) {
        self.shm.iter_mut().filter(|_| path == Path::Shm).for_each(|shm| shm.give_up(peer, sink));
        self.uplink.iter_mut().for_each(|uplink| uplink.give_up(peer, cause));
    }

    /// See [`Shm::mend`].
    pub fn mend(&mut self, sink: &mut impl Sink) -> bool {
        self.shm.as_mut().is_none_or(|shm| shm.mend(sink))
    }

    /// Replaces the channels that can leave the host.
    pub fn replace_uplink(&mut self, new: Option<Uplink>) -> Option<Box<Uplink>> {
        if new.is_some() {
            self.closed.forget_levels();
        }
        std::mem::replace(&mut self.uplink, new.map(Box::new)).inspect(|old| old.report(&mut self.closed))
    }

    /// The registrar of the adapters, if any is open.
    pub fn registrar(&self) -> Option<Registrar> {
        self.uplink.as_ref()?.rc.as_ref().map(Rc::registrar)
    }

    /// How much this process may lock, if an adapter is open and there is a limit.
    pub fn lockable(&self) -> Option<usize> {
        self.uplink.as_ref()?.rc.as_ref()?.lockable()
    }

    /// Whether there is a way off the host.
    pub fn has_uplink(&self) -> bool {
        self.uplink.is_some()
    }

    /// See [`Uplink::is_software`].
    pub fn is_software(&self) -> bool {
        self.uplink.as_deref().is_some_and(Uplink::is_software)
    }

    /// Releases the annex whose first member this is.
    pub fn close_annex(&mut self, first: PeerId) {
        self.annexes.remove(first).inspect(|channels| channels.report_as_annex(&mut self.closed));
    }

    /// Releases everything. Nothing may be sent afterwards.
    pub fn close(&mut self) {
        self.shm.take().inspect(|shm| shm.report(&mut self.closed));
        self.uplink.take().inspect(|uplink| uplink.report(&mut self.closed));
        std::mem::take(&mut self.annexes).iter().for_each(|channels| channels.report_as_annex(&mut self.closed));
    }

    /// See [`Channel::try_send`].
    #[inline(always)]
    pub fn try_send(
        &mut self,
        path: Path,
        to: PeerId,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        match (path, &mut self.shm, &mut self.uplink) {
            (Path::Shm, Some(shm), _) => shm.try_send(to, header, len, urgency, fill),
            (Path::Loopback, ..) => self.loopback.try_send(to, header, len, urgency, fill),
            (Path::GuestShm | Path::GuestRc | Path::GuestOther, ..) => {
                let mut fill = Some(fill);
                self.annexes
                    .try_send(to, header, len, urgency, &mut |room| fill.take().into_iter().for_each(|it| it(room)))
            }
            (_, _, Some(uplink)) => uplink.try_send(path, to, header, len, urgency, fill),
            _ => Acceptance::Refused,
        }
    }

    /// Sends a packet with the first of the buffer's packed bytes that are `left`, and says how many it was meant to hold:
    /// at most `limits.packet`, unless the channel has a better size for streams.
    ///
    /// # Safety
    /// The buffer is valid for reading, and the range lies inside it.
    pub unsafe fn try_stream(
        &mut self,
        path: Path,
        limits: Limits,
        to: PeerId,
        header: Header,
        buffer: &Buffer,
        left: Range<usize>,
    ) -> (Acceptance, usize) {
        if let (Path::Shm, Some(shm)) = (path, &mut self.shm) {
            // SAFETY: as the caller promises.
            return unsafe { shm.try_stream(to, header, buffer, left) };
        }
        if let (Path::Tcp, Some(Uplink { tcp: Some(tcp), .. })) = (path, self.uplink.as_deref_mut()) {
            // SAFETY: as the caller promises.
            return unsafe { tcp.try_stream(to, header, buffer, left) };
        }
        if path.is_to_guest()
            && let Some((channels, path, to)) = self.annexes.find(to)
        {
            // SAFETY: as the caller promises.
            return unsafe { channels.try_stream(path, limits, to, header, buffer, left) };
        }
        let len = left.len().min(limits.packet);
        let urgency = if len < left.len() { Urgency::NextPoll } else { Urgency::Now };
        // SAFETY: as the caller promises, and the channel gives room for the bytes that were asked for.
        let fill = |room| unsafe { buffer.pack(left.start, room, len) };
        if let (Path::Ud, Some(uplink)) = (path, &mut self.uplink) {
            let points = if len < left.len() { 0 } else { STREAM_POINTS };
            return (uplink.try_send_by_ud(points, to, header, len, urgency, fill), len);
        }
        (self.try_send(path, to, header, len, urgency, fill), len)
    }

    /// See [`Channel::read`], for its safety too.
    pub unsafe fn read(&mut self, path: Path, from: PeerId, read: Read) {
        // SAFETY: as the caller promises.
        unsafe {
            match path {
                Path::Shm if let Some(shm) = &mut self.shm => shm.read(from, read),
                Path::Rc if let Some(rc) = self.rc() => rc.read(from, read),
                Path::Loopback => self.loopback.read(from, read),
                _ if let Some((channels, path, from)) = self.annexes.find(from) => channels.read(path, from, read),
                _ => unreachable!("the peers of a closed channel have failed"),
            }
        }
    }

    /// Starts a transfer on a path that [needs registration](Path::needs_registration).
    ///
    /// # Safety
    /// The range of `transfer.here` belongs to the adapter, its registration lasts, and both datatypes stay alive, until
    /// [`Sink::transfer_ended`] reports the token.
    pub unsafe fn transfer(&mut self, path: Path, peer: PeerId, transfer: Transfer) {
        // SAFETY: as the caller promises.
        unsafe {
            match path {
                Path::Rc if let Some(rc) = self.rc() => rc.transfer(peer, transfer),
                _ if let Some((channels, path, peer)) = self.annexes.find(peer) => {
                    channels.transfer(path, peer, transfer)
                }
                _ => unreachable!("only an adapter makes transfers, and the peers of a closed channel have failed"),
            }
        }
    }

    /// Whether the adapter can reach a peer, whatever its path. If not, this sees that it will or that the peer fails.
    pub fn connect(&mut self, peer: PeerId) -> bool {
        self.rc().is_some_and(|rc| rc.connect(peer))
    }

    /// Whether this rank's adapter can now carry an atomic to the adapter that keeps a peer's words. If not, the atomic goes
    /// in a packet. For this rank itself, false means that nothing reaches its words through that adapter any more.
    #[inline]
    pub fn updates_by_adapter(&mut self, path: Path, peer: PeerId) -> bool {
        let Some(uplink) = &mut self.uplink else { return false };
        let may_connect =
            matches!(path, Path::Loopback | Path::Rc) || path == Path::Shm && !uplink.rations_connections();
        may_connect && uplink.rc.as_mut().is_some_and(|rc| rc.takes_atomics(peer))
    }

    /// Has the adapter write `1..=MAX_BOUNCE` bytes, which `fill` gives as for [`Channel::try_send`]. False if it has no
    /// room, or is not [connected](Self::connect) yet.
    #[inline]
    pub fn try_write(&mut self, to: PeerId, at: Spot, len: usize, fill: impl FnOnce(*mut u8)) -> bool {
        self.rc().is_some_and(|rc| rc.try_write(to, at, len, fill))
    }

    /// The same for a fetch.
    pub fn try_fetch(&mut self, from: PeerId, fetch: Fetch, token: u32) -> bool {
        self.rc().is_some_and(|rc| rc.try_fetch(from, fetch, token))
    }

    /// The `ud` channel, if it is open.
    pub fn ud(&mut self) -> Option<&mut Ud> {
        self.uplink.as_mut()?.ud.as_mut()
    }

    /// See [`Uplink::datagrams_to`].
    pub fn datagrams_to(&mut self, path: Path, peer: PeerId) -> Option<&mut Ud> {
        self.uplink.as_mut().filter(|_| !path.is_to_guest())?.datagrams_to(path, peer)
    }

    /// See [`Shm::doorbells`]. The peers' paths are [`Path::Shm`].
    pub fn doorbells(&self, peers: impl Iterator<Item = PeerId>) -> Option<Doorbells> {
        Some(self.shm.as_ref()?.doorbells(peers))
    }

    /// See [`Shm::neighbour`]. The peer's path is [`Path::Shm`].
    pub fn neighbour(&self, peer: PeerId) -> Option<Neighbour> {
        self.shm.as_ref()?.neighbour(peer)
    }

    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let progressed = self.poll_own(sink);
        if self.annexes.is_empty() { progressed } else { self.annexes.poll(sink) | progressed }
    }

    /// Without the annexes.
    #[inline(always)]
    pub(super) fn poll_own(&mut self, sink: &mut impl Sink) -> bool {
        let mut progressed = self.shm.as_mut().is_some_and(|shm| shm.poll(sink));
        if let Some(uplink) = &mut self.uplink {
            progressed |= uplink.poll(sink);
        }
        if !self.loopback.is_flushed() {
            progressed |= self.loopback.poll(sink);
        }
        progressed
    }

    /// Whether [`Self::take_copying`] may have something.
    #[inline(always)]
    pub fn has_copying(&self) -> bool {
        self.shm.as_ref().is_some_and(Shm::has_chunks)
            || !self.loopback.reads.is_empty()
            || !self.annexes.is_empty() && self.annexes.has_copying()
    }

    pub fn take_copying(&mut self) -> Option<Copying> {
        self.take_copying_by(Shm::take_chunk)
    }

    /// As [`Self::take_copying`], but only what no other process is seeing to.
    pub fn take_neglected_copying(&mut self) -> Option<Copying> {
        self.take_copying_by(Shm::take_neglected_chunk)
    }

    fn take_copying_by(&mut self, take: impl Fn(&mut Shm) -> Option<Chunk> + Copy) -> Option<Copying> {
        let chunk = self.shm.as_mut().and_then(take);
        let own = chunk.map(Copying::Shm).or_else(|| self.loopback.reads.pop_front().map(Copying::Loopback));
        own.or_else(|| self.annexes.iter_mut().find_map(|annex| annex.take_copying_by(take)))
    }

    /// What the channels need of the helper, whatever the operations above them need.
    #[inline]
    pub fn need(&self) -> Need {
        let own = match &self.uplink {
            _ if !self.loopback.is_flushed() => Need::Everything,
            Some(uplink) => uplink.need(),
            None => Need::Nothing,
        };
        if self.annexes.is_empty() { own } else { own.max(self.annexes.need()) }
    }

    pub fn is_flushed(&self) -> bool {
        let mut flushed = true;
        for_each!(channel in (self) => flushed &= channel.is_flushed());
        flushed && self.annexes.iter().all(Channels::is_flushed)
    }

    pub fn arm(&mut self) {
        for_each!(channel in mut (self) => channel.arm());
        self.annexes.iter_mut().for_each(Channels::arm);
    }

    pub fn disarm(&mut self) {
        for_each!(channel in mut (self) => channel.disarm());
        self.annexes.iter_mut().for_each(Channels::disarm);
    }

    pub fn listen(&mut self) {
        for_each!(channel in mut (self) => channel.listen());
        self.annexes.iter_mut().for_each(Channels::listen);
    }

    pub fn acknowledge(&mut self) {
        for_each!(channel in mut (self) => channel.acknowledge());
        self.annexes.iter_mut().for_each(Channels::acknowledge);
    }

    pub fn descriptors(&self) -> Vec<RawFd> {
        let mut all = Vec::from_iter(self.annexes.descriptor());
        for_each!(channel in (self) => all.extend(channel.descriptors()));
        all
    }

    pub fn report(&self, counters: &mut Counters) {
        for_each!(channel in (self) => channel.report(counters));
        self.closed.0.iter().for_each(|(name, &value)| counters.add(name, value));
        self.annexes.iter().for_each(|channels| channels.report_as_annex(counters));
    }

    /// Adds to the usual counters, and says under `guests.` how many packets each channel carried.
    fn report_as_annex(&self, counters: &mut Counters) {
        let mut own = Counters::default();
        self.report(&mut own);
        for (name, value) in own.0 {
            if name.ends_with(".messages") {
                counters.add(format!("guests.{name}"), value);
            }
            counters.add(name, value);
        }
    }
}
