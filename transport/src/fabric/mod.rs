//! What the verbs channels ask of an adapter.
//!
//! The software devices forgive much that hardware does not, so the channels are written against [`Fabric`], which has
//! two implementations: [`verbs`] for rdma-core, and `strict` for tests. The rules below are those of the least
//! forgiving hardware, and `strict` enforces every one.

mod calls;
pub(crate) mod face;
pub(crate) mod pinned;
#[cfg(feature = "strict")]
pub mod strict;
pub(crate) mod verbs;

use std::fmt;
use std::os::fd::RawFd;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};

pub(crate) use self::calls::{Calls, MAX_GREETING, Outcome, Signal};
use self::face::Face;

/// The adapter puts this many bytes of its own in front of each datagram that it receives.
pub(crate) const DATAGRAM_PREFIX: usize = 40;

/// The number of the datagram queue pair at the end of a [group's](Fabric::join) route.
pub(crate) const GROUP_QUEUE: u32 = ironrail_verbs::QueuePairNumber::MULTICAST.0;

/// The most completions that one poll returns.
pub(crate) const POLL_BATCH: usize = 16;

/// The most entries in a list, whatever the device allows.
pub(crate) const MAX_LIST: usize = 32;

/// On iWARP, work of this many bytes must be signalled. Otherwise soft-iWARP lends them to TCP, which may read them after
/// later work has completed.
pub(crate) const ZERO_COPY_FROM: usize = 4096;

/// All that a peer must know of a port to reach it, in the fabric's own form.
pub(crate) type Address = [u8; ironrail_verbs::Address::LEN];

/// The port that a fabric has opened, and its limits.
#[derive(Clone, Debug)]
pub(crate) struct Port {
    /// The device's name, such as `mlx5_0`.
    pub name: String,
    pub address: Address,
    pub face: Face,
    /// The number of the one datagram queue pair, or of the service that takes calls.
    pub datagram_queue: u32,
    /// The longest datagram. Between two ports, the smaller of the two counts.
    pub mtu: usize,
    /// The longest that may be inline.
    pub datagram_inline: usize,
    /// Known once a queue pair has been created.
    pub max_inline: usize,
    pub max_message: usize,
    /// The most entries in a list on a [list queue](Fabric::create_list_queue), or 0 if it has none. Elsewhere it is 1.
    pub max_list: usize,
    /// Whether it has [atomics](Fabric::post_atomic).
    pub atomics: bool,
    /// Whether the kernel does the adapter's work, on the CPUs that the ranks use.
    pub software: bool,
    /// Whether it connects by [calls](Calls). It then has no datagrams and no shared receive queue, and each connection
    /// takes [receives of its own](Fabric::post_scatter).
    pub calls: bool,
    /// Whether it is iWARP, which makes calls, and has no list queues and no atomics. A send that finds no receive ends
    /// its connection. A send or write completes when TCP has its bytes, which may be before an earlier read.
    pub iwarp: bool,
}

/// How many entries each queue must hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Depths {
    /// The one completion queue. Overrunning it is fatal, and unsignalled work completes too when it fails.
    pub completions: u32,
    /// The receive queue that all connections share.
    pub receives: u32,
    /// The most connections. An adapter for none has datagrams, or does not open.
    pub connections: u32,
    /// Each connection's send queue, and its receive queue if it has its own.
    pub work: u32,
    /// Each list queue's send queue, and its receive queue.
    pub lists: u32,
    pub datagram_receives: u32,
    pub datagram_sends: u32,
}

impl Depths {
    /// The size of the completion queue. On a port that makes calls, each connection has one receive more.
    pub fn all_completions(self, calls: bool) -> u32 {
        self.completions + if calls { self.connections } else { 0 }
    }
}

/// What the adapter may do to registered memory, besides reading it for this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rights {
    LocalWrite,
    /// For the local end of a read. On iWARP that takes [`Rights::RemoteWrite`], and elsewhere [`Rights::LocalWrite`].
    ReadInto,
    RemoteRead,
    /// Includes [`Rights::LocalWrite`].
    RemoteWrite,
    /// All of the above.
    RemoteReadWrite,
    /// All of the above, and atomics.
    RemoteAtomic,
}

/// An indivisible update of a 64-bit word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    /// Adds to it, wrapping.
    FetchAdd(u64),
    /// Replaces it if it has the expected value.
    CompareSwap {
        /// What it must hold.
        expected: u64,
        /// What it then gets.
        new: u64,
    },
}

/// The keys of a registration.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Keys {
    pub local: u32,
    pub remote: u32,
}

/// Registered bytes of this process.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub address: u64,
    pub len: u32,
    pub key: u32,
}

/// A place in a peer's registered memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Remote {
    pub address: u64,
    pub key: u32,
}

impl Remote {
    pub fn offset(self, bytes: usize) -> Remote {
        Remote { address: self.address + bytes as u64, key: self.key }
    }
}

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct QueueId {
    pub number: u32,
    /// All that the other end needs to connect, in the fabric's own form.
    pub details: [u8; ironrail_verbs::RcAddress::LEN],
}

/// On one connection everything stays behind an earlier send, write or atomic, and reads behind reads. Nothing else is
/// ordered, not even the bytes of one write.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation {
    /// The peer must have a receive posted. Only a solicited send wakes one that [listens](Fabric::listen).
    Send {
        solicited: bool,
    },
    /// Completes nothing at the peer, and so wakes nobody. Its own completion does not prove it visible there, and
    /// neither does the sight of a write that was posted before that completion.
    Write(Remote),
    Read(Remote),
}

/// A work request. Its slot in the send queue is free once its completion, or a later one, has been polled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    pub id: u64,
    pub operation: Operation,
    pub local: Span,
    pub signalled: bool,
    /// The bytes are copied before the post returns.
    pub inline: bool,
}

/// A send on the datagram queue pair. Its slot is free once its completion, or a later one, has been polled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Datagram {
    pub id: u64,
    pub bytes: Span,
    /// The number of the addressee's datagram queue pair.
    pub queue: u32,
    /// As for [`Operation::Send`].
    pub solicited: bool,
    pub signalled: bool,
    /// As for [`Work`].
    pub inline: bool,
}

/// An empty buffer for a send or a datagram to land in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receive {
    pub id: u64,
    pub buffer: Span,
}

/// Why work failed. Its queue pair is broken for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// No acknowledgement came, however often the adapter tried.
    Unanswered,
    /// The queue pair was already broken.
    Flushed,
    Other(ironrail_verbs::CompletionError),
}

/// The end of a work request or a receive.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Completion {
    pub id: u64,
    /// The number of the local queue pair.
    pub queue: u32,
    /// For a receive, the bytes that arrived.
    pub outcome: Result<u32, Failure>,
}

/// Bad news that comes with no completion.
#[derive(Clone, Debug)]
pub(crate) enum Event {
    /// The queue pair with this number is broken.
    QueueFailed(u32, String),
    /// Nothing on this adapter will work again.
    AdapterFailed(String),
}

/// A call that the adapter refused.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    /// For users.
    pub message: String,
    /// Whether asking for less memory may help.
    pub out_of_memory: bool,
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// How much memory this process may lock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LockedLimit {
    /// `RLIMIT_MEMLOCK`, if there is one.
    pub bytes: Option<usize>,
    /// Whether the process seems to have the privilege to exceed it. In a user namespace it only seems so.
    pub privileged: bool,
}

impl LockedLimit {
    pub fn enforced(self) -> Option<usize> {
        self.bytes.filter(|_| !self.privileged)
    }

    /// Says why `needed` bytes could not be locked.
    pub fn explain(self, channel: &str, needed: usize, fault: &Fault) -> String {
        let needed = needed.div_ceil(1024);
        match self.bytes {
            Some(limit) => format!(
                "the limit on locked memory (RLIMIT_MEMLOCK) is {} KiB, and the {channel} channel needs {needed} KiB \
                 besides what the device's queues take; raise it with `ulimit -l unlimited`, or in /etc/security/limits.conf",
                limit / 1024
            ),
            None => format!("the {channel} channel needs {needed} KiB of locked memory: {fault}"),
        }
    }
}

/// One port, with one completion queue, one shared receive queue and one datagram queue pair.
pub(crate) trait Fabric: Calls<Self::Queue> + Send {
    /// A reliable queue pair. Dropping it ends all its work.
    type Queue: Send;
    /// The way to a port, for datagrams.
    type Route: Send;
    /// A registration, which ends when it is dropped.
    type Region: Send;

    fn port(&self) -> &Port;

    /// The time since some fixed moment. The strict fabric's time is virtual, so that a seed repeats a run.
    fn now(&self) -> Duration;

    /// Whether a port that has not answered for long may be taken for lost. Virtual clocks run at different speeds, so
    /// the strict fabric says so only of one that is.
    fn may_be_lost(&self, _route: &Self::Route) -> bool {
        true
    }

    /// # Safety
    /// The memory must stay mapped while the region lives, and must tolerate the writes that `rights` allow.
    unsafe fn register(&self, address: *mut u8, len: usize, rights: Rights) -> Result<(Self::Region, Keys), Fault>;

    fn route(&self, to: &Address) -> Result<Self::Route, Fault>;

    /// Has the datagram queue pair receive what is sent to a multicast group, perhaps by itself too, and gives the way there.
    fn join(&mut self, group: u32) -> Result<Self::Route, Fault>;

    fn create_queue(&mut self) -> Result<(Self::Queue, QueueId), Fault>;

    /// Makes a queue pair that takes lists, and has a receive queue of its own.
    fn create_list_queue(&mut self) -> Result<(Self::Queue, QueueId), Fault>;

    /// Lets the queue pair receive. It may send once its peer is connected too.
    fn connect(&mut self, queue: &mut Self::Queue, peer: QueueId) -> Result<(), Fault>;

    /// Breaks the queue pair, which flushes its work and stops it touching memory.
    fn disconnect(&mut self, queue: &mut Self::Queue);

    /// # Safety
    /// Unless the work is inline, its bytes belong to the adapter until its slot is free.
    unsafe fn post(&mut self, queue: &mut Self::Queue, work: Work) -> Result<(), Fault>;

    /// Posts a signalled send or write of the bytes in `list`, which has no empty entry.
    ///
    /// # Safety
    /// As for [`Fabric::post`].
    unsafe fn post_list(
        &mut self,
        queue: &mut Self::Queue,
        id: u64,
        operation: Operation,
        list: &[Span],
    ) -> Result<(), Fault>;

    /// Posts a signalled atomic on an aligned word, whose previous value goes to the 8 bytes of `old`. It is atomic
    /// against the others that reach the word through the same adapter, and against nothing else.
    ///
    /// # Safety
    /// As for [`Fabric::post`].
    unsafe fn post_atomic(
        &mut self,
        queue: &mut Self::Queue,
        id: u64,
        word: Remote,
        atomic: Atomic,
        old: Span,
    ) -> Result<(), Fault>;

    /// Posts a receive on a connected list queue, or on any queue pair of a port that makes calls. If the queue pair breaks, the receive completes as flushed.
    ///
    /// # Safety
    /// The bytes belong to the adapter until the completion is polled, or the queue pair is broken or dropped.
    unsafe fn post_scatter(&mut self, queue: &mut Self::Queue, id: u64, list: &[Span]) -> Result<(), Fault>;

    /// Adds to the shared receive queue.
    ///
    /// # Safety
    /// Each buffer belongs to the adapter until its completion is polled or the fabric is dropped.
    unsafe fn post_receives(&mut self, receives: &[Receive]) -> Result<(), Fault>;

    /// Sends datagrams, any of which may be lost, doubled or overtaken.
    ///
    /// # Safety
    /// The bytes belong to the adapter, and the route must live, until the slot is free or the fabric is dropped.
    unsafe fn post_datagrams(&mut self, datagrams: &[Datagram], route: &Self::Route) -> Result<(), Fault>;

    /// Whether the port's link is up now. Makes a system call.
    fn is_active(&self) -> bool;

    /// Makes a broken datagram queue pair as new, under the same number. Its sends and receives are abandoned, though
    /// their completions may still be queued.
    fn restart_datagrams(&mut self) -> Result<(), Fault>;

    /// # Safety
    /// As for [`Fabric::post_receives`].
    unsafe fn post_datagram_receives(&mut self, receives: &[Receive]) -> Result<(), Fault>;

    /// Hands over up to [`POLL_BATCH`] completions, and none only if there are none.
    fn poll(&mut self, each: impl FnMut(Completion)) -> Result<(), Fault>;

    /// Makes a descriptor readable at the next completion, once. Those that are already queued do not count.
    fn arm(&mut self) -> Result<(), Fault>;

    /// The same for the next failure or solicited arrival. It does not narrow an [`arm`](Self::arm) that is in force.
    fn listen(&mut self) -> Result<(), Fault>;

    /// Consumes the readiness that completions have caused.
    fn acknowledge(&mut self);

    /// Makes a system call, and does not block.
    fn next_event(&mut self) -> Option<Event>;

    /// Keeps the descriptors from ever being readable again. Those of a device that has been removed always are.
    fn hush(&mut self);

    /// Readable after [`Fabric::arm`] and a completion, or when there is an event.
    fn descriptors(&self) -> Vec<RawFd>;
}
