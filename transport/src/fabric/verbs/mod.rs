//! The fabric that rdma-core provides.

mod calls;
mod nearness;
mod site;

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use ironrail_verbs::{
    self as verbs, Access, AddressHandle, Atomicity, CompletionChannel, CompletionQueue, CompletionStatus, Connection,
    DatagramRequest, EventSubject, LocalKey, LocalPort, MemoryRegion, PostError, PreparedQueuePair, ProtectionDomain,
    QueueKey, QueuePairNumber, QueuePairOptions, RcAddress, RcQueuePair, ReceiveRequest, RemoteKey, RetryOptions,
    SendRequest, Sge, SharedReceiveQueue, Transport, UdQueuePair,
};
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use smallvec::SmallVec;

use self::calls::Exchange;
pub(crate) use self::site::{Site, locked_limit};
use super::{
    Address, Atomic, Completion, DATAGRAM_PREFIX, Datagram, Depths, Event, Fabric, Failure, Fault, Keys, MAX_LIST,
    Operation, POLL_BATCH, Port, QueueId, Receive, Remote, Rights, Span, Work,
};

/// Keeps other software's datagrams out. Jobs tell theirs apart by content.
const QUEUE_KEY: QueueKey = QueueKey(0x4972_6f6e);

/// With its own segments, that fills four of mlx5's 64-byte blocks.
const INLINE_WANTED: usize = 188;

/// The longest work request on iWARP, where only completions show that a slow link is alive.
const LONGEST_ON_IWARP: usize = 256 << 10;

/// The most receives or datagrams in one chain.
const CHAIN: usize = 16;

const _: () = assert!(DATAGRAM_PREFIX == verbs::GRH_LEN);

/// The queues of one port.
pub(crate) struct Adapter {
    port: Port,
    local_port: LocalPort,
    domain: ProtectionDomain,
    channel: CompletionChannel,
    /// An epoll of the channel and the device's events, from which they can be taken while others wait on it.
    bell: OwnedFd,
    completions: CompletionQueue,
    /// It has either these two or the third.
    receives: Option<SharedReceiveQueue>,
    datagrams: Option<UdQueuePair>,
    exchange: Option<Exchange>,
    depths: Depths,
    polled: [verbs::Completion; POLL_BATCH],
    opened: Instant,
}

/// A reliable queue pair.
pub(crate) enum Queue {
    Prepared(Box<PreparedQueuePair>),
    Connected(RcQueuePair),
    Called(Connection),
    /// It could not be connected, and has been destroyed.
    Gone,
}

impl Queue {
    #[inline]
    fn connected(&self) -> &RcQueuePair {
        match self {
            Queue::Connected(queue) => queue,
            Queue::Called(queue) => queue,
            _ => unreachable!("work is posted only after connecting"),
        }
    }

    fn take_prepared(&mut self) -> PreparedQueuePair {
        let Queue::Prepared(prepared) = std::mem::replace(self, Queue::Gone) else {
            unreachable!("a queue pair is connected once");
        };
        *prepared
    }
}

impl From<verbs::Error> for Fault {
    #[cold]
    fn from(error: verbs::Error) -> Fault {
        Fault { out_of_memory: error.is_exhaustion(), message: error.to_string() }
    }
}

impl Adapter {
    pub fn open(site: &Site, depths: Depths) -> Result<Adapter, Fault> {
        let (domain, context) = (&site.domain, site.domain.context());
        let iwarp = context.device().transport() == Transport::Iwarp;
        let calls = depths.connections > 0 && (iwarp || site.prefers_calls);
        let exchange = calls.then(|| Exchange::open(&site.port)).transpose()?;
        let channel = context.completion_channel()?;
        let bell = epoll::create(CreateFlags::CLOEXEC).and_then(|bell| {
            let watch = |source| epoll::add(&bell, source, EventData::new_u64(0), EventFlags::IN);
            let mut sources = [channel.as_fd(), context.as_fd()].into_iter().chain(signals(&exchange));
            sources.try_for_each(watch).map(|()| bell)
        });
        let bell =
            bell.map_err(|cause| Fault { message: format!("cannot make an epoll: {cause}"), out_of_memory: false })?;
        let completions = context.completion_queue(depths.all_completions(calls), Some(&channel))?;
        let mut options = QueuePairOptions::new(&completions, &completions);
        let capacity = &mut options.capacity;
        (capacity.send_depth, capacity.receive_depth) = (depths.datagram_sends, depths.datagram_receives);
        capacity.inline_len = INLINE_WANTED as u32;
        let datagrams = (!calls).then(|| domain.ud_queue_pair(&site.port, QUEUE_KEY, &options)).transpose()?;
        let receives = (!calls).then(|| domain.shared_receive_queue(depths.receives, 1)).transpose()?;
        let (address, datagram_queue) = match (&exchange, &datagrams) {
            (Some(exchange), _) => exchange.address(),
            (_, datagrams) => (site.port.address().to_bytes(), datagrams.as_ref().map_or(0, |queue| queue.number().0)),
        };
        let datagram_inline = datagrams.as_ref().map_or(0, |queue| queue.capacity().inline_len as usize);
        let max_message = site.port.port().max_message_len as usize;
        Ok(Adapter {
            port: Port {
                name: site.name(),
                address,
                datagram_queue,
                face: site.face(),
                mtu: site.port.address().mtu().bytes(),
                datagram_inline: INLINE_WANTED.min(datagram_inline),
                max_inline: INLINE_WANTED,
                max_message: if iwarp { max_message.min(LONGEST_ON_IWARP) } else { max_message },
                max_list: if iwarp { 0 } else { MAX_LIST.min(context.limits().max_sges as usize) },
                atomics: !iwarp && context.limits().atomicity != Atomicity::None,
                software: context.limits().is_software(),
                calls,
                iwarp,
            },
            local_port: site.port.clone(),
            domain: domain.clone(),
            channel,
            bell,
            completions,
            receives,
            datagrams,
            exchange,
            depths,
            polled: Default::default(),
            opened: Instant::now(),
        })
    }

    #[inline]
    fn datagrams(&self) -> &UdQueuePair {
        self.datagrams.as_ref().expect("a port that makes calls is not asked for datagrams")
    }

    #[cold]
    fn refused(&self, why: impl std::fmt::Display) -> Fault {
        Fault { message: format!("{} refused a work request: {why}", self.port.name), out_of_memory: false }
    }

    /// Turns receives into chains of requests.
    fn chain(
        &self,
        receives: &[Receive],
        post: impl Fn(&mut [ReceiveRequest<'_>]) -> Result<(), PostError>,
    ) -> Result<(), Fault> {
        receives.chunks(CHAIN).try_for_each(|receives| {
            let (mut lists, mut requests) = ([[Sge::default()]; CHAIN], [ReceiveRequest::default(); CHAIN]);
            for ((receive, list), request) in receives.iter().zip(&mut lists).zip(&mut requests) {
                *list = list_of(receive.buffer);
                *request = ReceiveRequest::new(receive.id, list);
            }
            post(&mut requests[..receives.len()]).map_err(|error| self.refused(error.cause))
        })
    }
}

fn signals(exchange: &Option<Exchange>) -> Option<BorrowedFd<'_>> {
    exchange.as_ref().map(|exchange| exchange.manager.as_fd())
}

#[inline]
fn list_of(span: Span) -> [Sge; 1] {
    [Sge::new(std::ptr::with_exposed_provenance(span.address as usize), span.len, LocalKey(span.key))]
}

fn entries_of(list: &[Span]) -> SmallVec<[Sge; MAX_LIST]> {
    list.iter().flat_map(|&span| list_of(span)).collect()
}

#[inline(always)]
fn request_for(operation: Operation, list: &[Sge]) -> SendRequest<'_> {
    match operation {
        Operation::Send { solicited: false } => SendRequest::send(list),
        Operation::Send { solicited: true } => SendRequest::send(list).solicited(),
        Operation::Write(to) => SendRequest::write(list, remote(to)),
        Operation::Read(from) => SendRequest::read(list, remote(from)),
    }
}

fn prepared(queue: PreparedQueuePair) -> (Queue, QueueId) {
    let id = QueueId { number: queue.number().0, details: queue.address().to_bytes() };
    (Queue::Prepared(Box::new(queue)), id)
}

#[inline]
fn remote(at: Remote) -> verbs::RemoteAddress {
    verbs::RemoteAddress { address: at.address, key: RemoteKey(at.key) }
}

pub(crate) fn access(rights: Rights, domain: &ProtectionDomain) -> Access {
    match rights {
        Rights::ReadInto if domain.context().device().transport() == Transport::Iwarp => Access::REMOTE_WRITE,
        Rights::LocalWrite | Rights::ReadInto => Access::LOCAL_WRITE,
        Rights::RemoteRead => Access::REMOTE_READ,
        Rights::RemoteWrite => Access::REMOTE_WRITE,
        Rights::RemoteReadWrite => Access::REMOTE_READ | Access::REMOTE_WRITE,
        Rights::RemoteAtomic => Access::REMOTE_READ | Access::REMOTE_WRITE | Access::REMOTE_ATOMIC,
    }
}

pub(crate) fn keys(region: &MemoryRegion) -> Keys {
    Keys { local: region.local_key().0, remote: region.remote_key().0 }
}

impl Fabric for Adapter {
    type Queue = Queue;
    type Route = AddressHandle;
    type Region = MemoryRegion;

    #[inline]
    fn port(&self) -> &Port {
        &self.port
    }

    fn now(&self) -> Duration {
        self.opened.elapsed()
    }

    unsafe fn register(&self, address: *mut u8, len: usize, rights: Rights) -> Result<(MemoryRegion, Keys), Fault> {
        // SAFETY: the caller's promise.
        let region = unsafe { self.domain.register(address, len, access(rights, &self.domain)) }?;
        let keys = keys(&region);
        Ok((region, keys))
    }

    fn route(&self, to: &Address) -> Result<AddressHandle, Fault> {
        if calls::ip_of(to).is_some() {
            return Err(calls::mismatch());
        }
        Ok(self.domain.address_handle(&self.local_port, &verbs::Address::from_bytes(to)?)?)
    }

    fn create_queue(&mut self) -> Result<(Queue, QueueId), Fault> {
        let mut options = QueuePairOptions::new(&self.completions, &self.completions);
        (options.shared_receives, options.capacity.receive_depth) = (self.receives.as_ref(), self.depths.work);
        (options.capacity.send_depth, options.capacity.inline_len) = (self.depths.work, self.port.max_inline as u32);
        let queue = self.domain.rc_queue_pair(&self.local_port, &options)?;
        self.port.max_inline = self.port.max_inline.min(queue.capacity().inline_len as usize);
        Ok(prepared(queue))
    }

    fn create_list_queue(&mut self) -> Result<(Queue, QueueId), Fault> {
        let mut options = QueuePairOptions::new(&self.completions, &self.completions);
        let (capacity, entries) = (&mut options.capacity, self.port.max_list as u32);
        (capacity.send_depth, capacity.receive_depth) = (self.depths.lists, self.depths.lists);
        (capacity.send_sges, capacity.receive_sges, capacity.inline_len) = (entries, entries, 0);
        Ok(prepared(self.domain.rc_queue_pair(&self.local_port, &options)?))
    }

    fn connect(&mut self, queue: &mut Queue, peer: QueueId) -> Result<(), Fault> {
        let prepared = queue.take_prepared();
        *queue = Queue::Connected(prepared.connect(&RcAddress::from_bytes(&peer.details)?, &RetryOptions::default())?);
        Ok(())
    }

    fn disconnect(&mut self, queue: &mut Queue) {
        match queue {
            // Only a device that has stopped altogether refuses this.
            Queue::Connected(queue) => _ = queue.shut_down(),
            Queue::Called(connection) => connection.close(),
            Queue::Prepared(_) | Queue::Gone => {}
        }
    }

    #[inline]
    unsafe fn post(&mut self, queue: &mut Queue, work: Work) -> Result<(), Fault> {
        let queue = queue.connected();
        let list = list_of(work.local);
        let mut request = request_for(work.operation, &list).id(work.id);
        if work.signalled {
            request = request.signalled();
        }
        if work.inline {
            request = request.inline();
        }
        // SAFETY: the caller lends the bytes.
        unsafe { queue.post(std::slice::from_mut(&mut request)) }.map_err(|error| self.refused(error.cause))
    }

    unsafe fn post_list(
        &mut self,
        queue: &mut Queue,
        id: u64,
        operation: Operation,
        list: &[Span],
    ) -> Result<(), Fault> {
        let queue = queue.connected();
        let list = entries_of(list);
        // SAFETY: the caller lends the bytes.
        unsafe { queue.post(&mut [request_for(operation, &list).id(id).signalled()]) }
            .map_err(|error| self.refused(error.cause))
    }

    unsafe fn post_atomic(
        &mut self,
        queue: &mut Queue,
        id: u64,
        word: Remote,
        atomic: Atomic,
        old: Span,
    ) -> Result<(), Fault> {
        let queue = queue.connected();
        let [old] = list_of(old);
        let request = match atomic {
            Atomic::FetchAdd(addend) => SendRequest::fetch_add(&old, remote(word), addend),
            Atomic::CompareSwap { expected, new } => SendRequest::compare_swap(&old, remote(word), expected, new),
        };
        // SAFETY: the caller lends the bytes.
        unsafe { queue.post(&mut [request.id(id).signalled()]) }.map_err(|error| self.refused(error.cause))
    }

    unsafe fn post_scatter(&mut self, queue: &mut Queue, id: u64, list: &[Span]) -> Result<(), Fault> {
        let queue: &verbs::QueuePair = if let Queue::Prepared(queue) = &*queue { queue } else { queue.connected() };
        // SAFETY: the caller lends the bytes.
        unsafe { queue.post_receive(&mut [ReceiveRequest::new(id, &entries_of(list))]) }
            .map_err(|error| self.refused(error.cause))
    }

    unsafe fn post_receives(&mut self, receives: &[Receive]) -> Result<(), Fault> {
        let shared = self.receives.as_ref().expect("a port that makes calls is given no shared receives");
        // SAFETY: the caller lends the buffers.
        self.chain(receives, |requests| unsafe { shared.post_receive(requests) })
    }

    unsafe fn post_datagrams(&mut self, datagrams: &[Datagram], route: &AddressHandle) -> Result<(), Fault> {
        datagrams.chunks(CHAIN).try_for_each(|datagrams| {
            let lists: SmallVec<[_; CHAIN]> = datagrams.iter().map(|datagram| list_of(datagram.bytes)).collect();
            let mut requests = SmallVec::<[_; CHAIN]>::new();
            for (datagram, list) in datagrams.iter().zip(&lists) {
                let request = DatagramRequest::new(list, route, QueuePairNumber(datagram.queue), QUEUE_KEY);
                let request = request.map_err(|cause| self.refused(cause))?.id(datagram.id);
                let request = if datagram.solicited { request.solicited() } else { request };
                let request = if datagram.signalled { request.signalled() } else { request };
                requests.push(if datagram.inline { request.inline() } else { request });
            }
            // SAFETY: the caller lends the bytes and the route.
            unsafe { self.datagrams().post(&mut requests) }.map_err(|error| self.refused(error.cause))
        })
    }

    fn join(&mut self, group: u32) -> Result<AddressHandle, Fault> {
        let datagrams = self.datagrams.as_mut().expect("a port that makes calls is not asked for datagrams");
        Ok(datagrams.join(&self.local_port, group)?)
    }

    fn is_active(&self) -> bool {
        self.domain
            .context()
            .port(self.local_port.port().number)
            .is_ok_and(|port| port.state == verbs::PortState::Active)
    }

    fn restart_datagrams(&mut self) -> Result<(), Fault> {
        Ok(self.datagrams().restart(&self.local_port, QUEUE_KEY)?)
    }

    unsafe fn post_datagram_receives(&mut self, receives: &[Receive]) -> Result<(), Fault> {
        // SAFETY: the caller lends the buffers.
        self.chain(receives, |requests| unsafe { self.datagrams().post_receive(requests) })
    }

    #[inline]
    fn poll(&mut self, mut each: impl FnMut(Completion)) -> Result<(), Fault> {
        for completion in self.completions.poll(&mut self.polled)? {
            let outcome =
                completion.result().map(|_| completion.byte_len() as u32).map_err(|error| match error.status {
                    CompletionStatus::RetriesExceeded => Failure::Unanswered,
                    CompletionStatus::Flushed => Failure::Flushed,
                    _ => Failure::Other(error),
                });
            each(Completion { id: completion.id(), queue: completion.queue_pair().0, outcome });
        }
        Ok(())
    }

    fn arm(&mut self) -> Result<(), Fault> {
        Ok(self.completions.arm()?)
    }

    fn listen(&mut self) -> Result<(), Fault> {
        // Soft-iWARP takes no receive for a solicited one.
        if self.port.iwarp && self.port.software { self.arm() } else { Ok(self.completions.arm_solicited()?) }
    }

    fn acknowledge(&mut self) {
        while let Ok(Some(_)) = self.channel.next_event() {}
    }

    /// Passes over the events that are not fatal. If a port stays down, the work on it fails.
    fn next_event(&mut self) -> Option<Event> {
        loop {
            let event = match self.domain.context().next_event() {
                Ok(event) => event?,
                Err(error) => return Some(Event::AdapterFailed(error.to_string())),
            };
            match event.subject {
                _ if !event.kind.is_fatal() => {}
                EventSubject::QueuePair(queue) => return Some(Event::QueueFailed(queue.0, event.kind.to_string())),
                _ => return Some(Event::AdapterFailed(event.to_string())),
            }
        }
    }

    fn hush(&mut self) {
        // It fails only if they have been taken out already.
        for source in [self.channel.as_fd(), self.domain.context().as_fd()].into_iter().chain(signals(&self.exchange)) {
            _ = epoll::delete(&self.bell, source);
        }
    }

    fn descriptors(&self) -> Vec<RawFd> {
        vec![self.bell.as_raw_fd()]
    }
}
