//! Sockets that never block or raise a signal, and the one descriptor that is readable when any of them has news.

use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::team::PeerId;

pub(super) const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// How many of the kernel's retransmissions or probes must go unanswered in a row before a link counts as dead.
const UNANSWERED: u8 = 3;

/// Linux 6.15's bound on the time between those, which is otherwise two minutes.
const TCP_RTO_MAX_MS: libc::c_int = 44;

/// Whom a socket's news is for. It may be stale, which costs a call that would block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    Door,
    Stranger(RawFd),
    Peer(PeerId),
}

impl Owner {
    fn encode(self) -> EventData {
        EventData::new_u64(match self {
            Self::Peer(peer) => peer.0.into(),
            Self::Stranger(descriptor) => 1 << 32 | descriptor as u64,
            Self::Door => 2 << 32,
        })
    }

    fn decode(data: EventData) -> Self {
        match (data.u64() >> 32, data.u64() as u32) {
            (0, peer) => Self::Peer(PeerId(peer)),
            (1, descriptor) => Self::Stranger(descriptor as RawFd),
            _ => Self::Door,
        }
    }
}

/// It is level-triggered: news that a poll leaves is there for the next, and keeps the descriptor readable.
#[derive(Clone)]
pub(super) struct Poller(Arc<OwnedFd>);

/// Room for the news of one poll.
pub(super) type Room = [MaybeUninit<epoll::Event>; 32];

impl Poller {
    pub fn new() -> Result<Self> {
        with_room(|| epoll::create(CreateFlags::CLOEXEC)).map(|epoll| Self(Arc::new(epoll)))
    }

    pub fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    pub fn news<'a>(&self, room: &'a mut Room) -> impl Iterator<Item = (Owner, EventFlags)> + use<'a> {
        let events = epoll::wait(&*self.0, room, Some(&Timespec::default())).map_or(&[][..], |(events, _)| events);
        events.iter().map(|&epoll::Event { flags, data, .. }| (Owner::decode(data), flags))
    }

    pub fn adopt(&self, descriptor: OwnedFd, owner: Owner, interest: EventFlags) -> Result<Socket> {
        epoll::add(&*self.0, &descriptor, owner.encode(), interest)?;
        Ok(Socket { descriptor, poller: self.clone() })
    }
}

pub(super) struct Socket {
    descriptor: OwnedFd,
    poller: Poller,
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Closing is not enough while a child of the program has a copy of the descriptor.
        let _ = epoll::delete(&*self.poller.0, &self.descriptor);
    }
}

impl Socket {
    pub fn watch(&self, owner: Owner, interest: EventFlags) {
        // It fails only if the program has closed our descriptors.
        let _ = epoll::modify(&*self.poller.0, &self.descriptor, owner.encode(), interest);
    }

    /// Whether the other host has acknowledged all that was written.
    pub fn is_acknowledged(&self) -> bool {
        let mut bytes: libc::c_int = 0;
        // SAFETY: this request writes one `int`.
        unsafe { libc::ioctl(self.descriptor.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
        bytes == 0
    }

    /// Whether the other host has ignored us for `timeout`. `TCP_USER_TIMEOUT` would also end a connection whose window
    /// stays full, although its host answers every probe and its rank is only computing.
    pub fn is_ignored(&self, timeout: Duration) -> bool {
        // SAFETY: all zeros is a valid structure.
        let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
        let (descriptor, mut len) = (self.descriptor.as_raw_fd(), size_of_val(&info) as libc::socklen_t);
        // SAFETY: the kernel writes at most `len` bytes.
        unsafe { libc::getsockopt(descriptor, libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut len) };
        let silence = Duration::from_millis(info.tcpi_last_ack_recv.min(info.tcpi_last_data_recv).into());
        silence >= timeout && info.tcpi_retransmits.max(info.tcpi_probes) >= UNANSWERED
    }
}

pub(super) fn open(address: SocketAddr) -> Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    with_room(|| rustix::net::socket_with(family, SocketType::STREAM, FLAGS, None))
}

/// Makes a connection send at once, and has the kernel end it when it is idle and its other host silent for `timeout`.
pub(super) fn tune(socket: impl AsFd, timeout: Duration) -> Result<()> {
    let interval = Duration::from_secs(timeout.as_secs() / 5);
    sockopt::set_tcp_nodelay(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, timeout - interval * UNANSWERED.into())?;
    sockopt::set_tcp_keepintvl(&socket, interval)?;
    sockopt::set_tcp_keepcnt(&socket, UNANSWERED.into())?;
    sockopt::set_socket_keepalive(&socket, true)?;
    let (descriptor, millis) = (socket.as_fd().as_raw_fd(), interval.as_millis() as libc::c_int);
    // SAFETY: the kernel reads one `int`. An older one refuses, and so does any if that would raise the bound.
    unsafe { libc::setsockopt(descriptor, libc::IPPROTO_TCP, TCP_RTO_MAX_MS, (&raw const millis).cast(), 4) };
    Ok(())
}

/// Makes a descriptor, and raises the soft limit on their number if that stands in the way.
pub(super) fn with_room(make: impl Fn() -> Result<OwnedFd>) -> Result<OwnedFd> {
    make().or_else(|error| {
        if error != Errno::MFILE {
            return Err(error);
        }
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let doubled = current.map(|current| (2 * current).min(maximum.unwrap_or(u64::MAX)));
        setrlimit(Resource::Nofile, Rlimit { current: doubled, maximum }).or(Err(error))?;
        make()
    })
}

/// An error in words, with the cure if it is a lack of descriptors.
pub(super) fn explain(error: Errno) -> String {
    match error {
        Errno::MFILE => format!(
            "this rank has all of its {} files open, and needs one for each peer; raise the hard limit of `ulimit -n`",
            getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
        ),
        Errno::NFILE => "this host has run out of open files; raise the sysctl fs.file-max".into(),
        _ => error.to_string(),
    }
}
