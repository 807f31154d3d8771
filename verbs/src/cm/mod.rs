//! Connections through rdma_cm, which is the only way to make them on iWARP.
//!
//! ```text
//!  caller                                      listener
//!  call ─ resolves the address and the route
//!           ──────────── greeting ───────────▶ ConnectionEvent::Request
//!  Accepted ◀──────────── reply ────────────── accept
//!           ═════════ the first send ════════▶
//! ```
//! Every step is taken in [`ConnectionManager::next_event`]. Queue pairs stay in their own context, which librdmacm
//! never sees.

mod connection;
mod id;
mod library;
mod multicast;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

use rustix::net::SocketAddrAny;

pub use self::connection::Connection;
use self::connection::{Joint, Reads};
use self::id::{Channel, Id};
use self::library::{Parameters, RELIABLE, RawEvent, kind};
pub(crate) use self::multicast::Membership;
use crate::error::check_range;
use crate::library::status;
use crate::{Context, Error, LocalPort, PreparedQueuePair, QueuePairNumber, Result};

/// The most bytes in a greeting, a reply or a reason: what InfiniBand's request has room for.
pub const MAX_GREETING: usize = 56;

/// How long the kernel may take to find an address, and then a route.
const RESOLVING_MILLIS: i32 = 10_000;

/// Requests that may wait unread. The kernel's own limit has this default.
const BACKLOG: i32 = 1024;

/// InfiniBand's reason for rejecting a request that nobody listens for.
const INVALID_SERVICE: i32 = 8;

/// Listens on one port's own address, and makes calls from it.
///
/// Its descriptor ([`AsFd`]) is readable while [`next_event`](Self::next_event) has something to do. On iWARP,
/// dropping it waits for the calls that are still unanswered, which soft-iWARP gives up after some seconds.
#[derive(Debug)]
pub struct ConnectionManager {
    /// Dropped first, which ends the calls that peers are making to us.
    listener: Id,
    address: SocketAddr,
    /// The calls that have no outcome yet, with their addressees and greetings, by identifier. They are kept even if their
    /// [`Connection`] is dropped, because destroying one on iWARP blocks until it has an outcome.
    calls: HashMap<usize, (Arc<Joint>, SocketAddr, Vec<u8>)>,
    open: HashMap<usize, Weak<Joint>>,
    context: Context,
}

/// What rdma_cm has to tell.
#[derive(Debug)]
pub enum ConnectionEvent {
    /// Somebody, who may be anybody, wants a connection.
    Request(ConnectionRequest),
    /// News of the [`Connection`] whose queue pair has this number.
    Outcome(QueuePairNumber, Outcome),
}

/// What became of a call or a connection. The bytes of a reply or a reason may be followed by padding.
#[derive(Debug)]
pub enum Outcome {
    /// The call was accepted, with this reply.
    Accepted(Vec<u8>),
    /// It was rejected with this reason, or with none by a kernel whose backlog is full.
    Rejected(Vec<u8>),
    /// No answer came in time. The other end may only be busy.
    Unanswered,
    /// The address cannot be reached, or nobody listens there.
    Failed(Error),
    /// The connection has ended, or one that was accepted never began.
    Closed,
}

/// A call that waits for an answer. Dropping it rejects it.
#[derive(Debug)]
pub struct ConnectionRequest {
    id: Id,
    greeting: Vec<u8>,
    reads: Reads,
}

impl ConnectionRequest {
    /// What the caller sent, which may be followed by padding.
    pub fn greeting(&self) -> &[u8] {
        &self.greeting
    }

    /// Refuses the call, with up to [`MAX_GREETING`] bytes of `reason`.
    pub fn reject(self, reason: &[u8]) {
        let len = reason.len().min(MAX_GREETING) as u8;
        // SAFETY: the identifier is alive, and the reason is copied. It fails only if the caller has gone.
        unsafe { (self.id.channel.library.rdma_reject)(self.id.as_ptr(), reason.as_ptr(), len) };
    }
}

impl ConnectionManager {
    /// Loads librdmacm, and listens on a free service of [the port's address](LocalPort::ip_address).
    pub fn listen(port: &LocalPort) -> Result<Self> {
        let (listener, address) = Id::bound_to(&Channel::open(port)?, port, RELIABLE)?;
        // SAFETY: the identifier is alive.
        status(unsafe { (listener.channel.library.rdma_listen)(listener.as_ptr(), BACKLOG) })
            .map_err(|cause| port.context.refused(format!("listen on {address}"), cause))?;
        Ok(Self { listener, address, calls: HashMap::new(), open: HashMap::new(), context: port.context.clone() })
    }

    /// What peers call.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Whether any call has yet to have its [`Outcome`].
    pub fn is_calling(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Starts to connect a queue pair of this port to a listener.
    pub fn call(&mut self, queue_pair: PreparedQueuePair, to: SocketAddr, greeting: &[u8]) -> Result<Connection> {
        self.check(&queue_pair, greeting)?;
        let refused = |cause| self.context.refused(format!("call {to}"), cause);
        let id = Id::new(&self.listener.channel, RELIABLE).map_err(refused)?;
        let [from, there] = [SocketAddr::new(self.address.ip(), 0), to].map(SocketAddrAny::from);
        let resolve = id.channel.library.rdma_resolve_addr;
        // SAFETY: the identifier is alive, and both addresses are whole.
        status(unsafe { resolve(id.as_ptr(), from.as_ptr().cast(), there.as_ptr().cast(), RESOLVING_MILLIS) })
            .map_err(refused)?;
        let joint = Joint::new(id, queue_pair);
        self.calls.insert(joint.id.as_ptr().addr(), (joint.clone(), to, greeting.to_vec()));
        Ok(Connection(joint))
    }

    /// Connects a queue pair of this port to the caller, who may send at once. It fails if the caller has given up.
    pub fn accept(
        &mut self,
        request: ConnectionRequest,
        queue_pair: PreparedQueuePair,
        reply: &[u8],
    ) -> Result<Connection> {
        self.check(&queue_pair, reply)?;
        let joint = Joint::new(request.id, queue_pair);
        joint.accept(reply, request.reads).map_err(|cause| self.context.refused("accept a connection", cause))?;
        self.note_open(&joint);
        Ok(Connection(joint))
    }

    fn check(&self, queue_pair: &PreparedQueuePair, data: &[u8]) -> Result<()> {
        self.context.check_owns(queue_pair.context())?;
        check_range("the length of a greeting or a reply", data.len() as u64, 0, MAX_GREETING as u64)
    }

    fn note_open(&mut self, joint: &Arc<Joint>) {
        if self.open.len() == self.open.capacity() {
            self.open.retain(|_, joint| joint.strong_count() > 0);
        }
        self.open.insert(joint.id.as_ptr().addr(), Arc::downgrade(joint));
    }

    /// Takes the calls a step further, and gives the next event if there is one.
    ///
    /// It waits for no peer's program, but soft-iWARP makes its TCP handshake within the call.
    pub fn next_event(&mut self) -> Result<Option<ConnectionEvent>> {
        loop {
            let channel = &self.listener.channel;
            let mut raw = null_mut();
            // SAFETY: the channel is alive, and `raw` is writable.
            match status(unsafe { (channel.library.rdma_get_cm_event)(channel.handle.as_ptr(), &mut raw) }) {
                Ok(()) => {}
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(cause) => return Err(self.context.refused("read an event of rdma_cm", cause)),
            }
            // SAFETY: the event and its data are valid until it is acknowledged.
            let (id, what, code, reads, data) = unsafe {
                let RawEvent { id, kind, status, parameters: Parameters { data, data_len, .. }, .. } = *raw;
                let Parameters { incoming_reads: incoming, outgoing_reads: outgoing, .. } = (*raw).parameters;
                let data = data.as_ref().map(|_| std::slice::from_raw_parts(data, data_len.into()).to_vec());
                (channel.library.rdma_ack_cm_event)(raw);
                (id, kind, status, Reads { incoming, outgoing }, data.unwrap_or_default())
            };
            if what == kind::CONNECT_REQUEST {
                // SAFETY: a request comes with a new identifier, which is ours.
                let id = unsafe { Id::adopt(channel, id) }.map_err(|cause| self.context.refused("listen", cause))?;
                return Ok(Some(ConnectionEvent::Request(ConnectionRequest { id, greeting: data, reads })));
            }
            if id == self.listener.as_ptr() && what == kind::DEVICE_REMOVAL {
                return Err(self.context.refused("listen", io::Error::from_raw_os_error(libc::ENODEV)));
            }
            if let Some((joint, outcome)) = self.advance(id.addr(), what, code, data)
                // Nobody waits for news of a connection that has been dropped.
                && Arc::strong_count(&joint) > 1
            {
                return Ok(Some(ConnectionEvent::Outcome(joint.queue_pair.number(), outcome)));
            }
        }
    }

    fn advance(&mut self, id: usize, what: u32, code: i32, data: Vec<u8>) -> Option<(Arc<Joint>, Outcome)> {
        use kind::*;
        let Some((joint, to, greeting)) = self.calls.get(&id) else {
            let has_ended = matches!(what, CONNECT_ERROR | UNREACHABLE | REJECTED | DISCONNECTED | DEVICE_REMOVAL);
            return Some((has_ended.then(|| self.open.remove(&id))??.upgrade()?, Outcome::Closed));
        };
        let failed = |step, cause| Outcome::Failed(self.context.refused(format!("{step} {to}"), cause));
        let error = |code: i32| io::Error::from_raw_os_error(if code < 0 { -code } else { libc::EPROTO });
        let outcome = match what {
            ADDR_RESOLVED | ROUTE_RESOLVED if Arc::strong_count(joint) == 1 => Outcome::Closed,
            ADDR_RESOLVED => {
                // SAFETY: the identifier is alive.
                let started =
                    unsafe { (joint.id.channel.library.rdma_resolve_route)(joint.id.as_ptr(), RESOLVING_MILLIS) };
                failed("find a route to", status(started).err()?)
            }
            ROUTE_RESOLVED => failed("connect to", joint.connect(greeting).err()?),
            CONNECT_RESPONSE => {
                joint.establish().map_or_else(|cause| failed("connect to", cause), |()| Outcome::Accepted(data))
            }
            ESTABLISHED => Outcome::Accepted(data),
            ADDR_ERROR => failed("reach", error(code)),
            ROUTE_ERROR => failed("find a route to", error(code)),
            REJECTED if code == INVALID_SERVICE || code == -libc::ECONNREFUSED && data.is_empty() => {
                failed("connect to", error(-libc::ECONNREFUSED))
            }
            REJECTED => Outcome::Rejected(data),
            UNREACHABLE | CONNECT_ERROR | DISCONNECTED => match -code {
                libc::EHOSTUNREACH | libc::ENETUNREACH => failed("connect to", error(code)),
                _ => Outcome::Unanswered,
            },
            DEVICE_REMOVAL => failed("connect to", error(-libc::ENODEV)),
            _ => return None,
        };
        let (joint, ..) = self.calls.remove(&id)?;
        if matches!(outcome, Outcome::Accepted(_)) {
            self.note_open(&joint);
        }
        Some((joint, outcome))
    }
}

impl AsFd for ConnectionManager {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.channel.as_fd()
    }
}
