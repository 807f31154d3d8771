//! The listening socket, and the connections that have yet to prove themselves.
//!
//! ```text
//!   accepted ─▶ stranger ── a true greeting ──▶ Visitor
//!                  └─ anything else, silence, or too many behind it ──▶ closed
//! ```
//! A rank that is taken for a stranger, because it was slow, calls again.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use rustix::event::epoll::EventFlags;
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::{Errno, Result};
use rustix::net::sockopt;

use super::card::Card;
use super::greeting::{Hearing, Kind, Terms};
use super::interfaces::LOOPBACK;
use super::socket::{self, Owner, Poller, Socket};
use crate::secret::Secret;
use crate::team::PeerId;

pub(super) const MOST_STRANGERS: usize = 64;

/// How long a stranger may keep silent.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

/// A connection from a rank of the job, which waits for our answer.
pub(super) struct Visitor {
    pub socket: Socket,
    pub from: SocketAddr,
    pub terms: Terms,
}

struct Stranger {
    socket: Socket,
    from: SocketAddr,
    hearing: Hearing,
    due: Duration,
}

pub(super) struct Door {
    me: PeerId,
    pub card: Card,
    listener: Socket,
    /// Whether the listener goes unwatched until the next round, because nothing can be accepted.
    is_shut: bool,
    poller: Poller,
    /// The oldest first.
    strangers: VecDeque<Stranger>,
    /// A descriptor to give up when there is no other, to learn whom we must turn away.
    spare: Option<OwnedFd>,
    pub accepted: u64,
}

impl Door {
    /// With no addresses, it listens on loopback alone. The error is for users.
    pub fn open(
        me: PeerId,
        addresses: Vec<IpAddr>,
        ports: Option<RangeInclusive<u16>>,
        poller: &Poller,
    ) -> std::result::Result<Self, String> {
        let ip = match addresses.iter().any(IpAddr::is_ipv6) {
            true => Ipv6Addr::UNSPECIFIED.into(),
            false if addresses.is_empty() => LOOPBACK,
            false => Ipv4Addr::UNSPECIFIED.into(),
        };
        let mut tries = ports.clone().unwrap_or(0..=0).map(|port| listen(SocketAddr::new(ip, port), poller));
        let found = tries.find(|outcome| !matches!(outcome, Err(Errno::ADDRINUSE | Errno::ACCESS)));
        let (listener, port) = match (found.unwrap_or(Err(Errno::ADDRINUSE)), ports.map(RangeInclusive::into_inner)) {
            (Err(Errno::ADDRINUSE), Some((first, last))) => Err(format!(
                "no port of IRONRAIL_TCP_PORTS={first}-{last} is free to this user; allow one for each rank of a host"
            )),
            (outcome, _) => outcome.map_err(|error| format!("cannot listen on {ip}: {}", socket::explain(error))),
        }?;
        let (card, poller) = (Card { secret: Secret::random(), port, addresses }, poller.clone());
        let mut door =
            Self { me, card, listener, is_shut: false, poller, strangers: VecDeque::new(), spare: None, accepted: 0 };
        door.keep_spare().map_err(socket::explain)?;
        Ok(door)
    }

    /// Fails if the process has no descriptor left for it.
    pub fn keep_spare(&mut self) -> Result<()> {
        while self.spare.is_none() {
            match socket::with_room(|| eventfd(0, EventfdFlags::CLOEXEC)) {
                Ok(spare) => self.spare = Some(spare),
                Err(error) => drop(self.strangers.pop_front().ok_or(error)?),
            }
        }
        Ok(())
    }

    /// Takes the spare back if a descriptor is free, before anything else in the process takes that.
    pub fn restock(&mut self) {
        self.spare = self.spare.take().or_else(|| eventfd(0, EventfdFlags::CLOEXEC).ok());
    }

    /// Takes one connection, if any waits.
    pub fn accept(&mut self, now: Duration) -> Option<Visitor> {
        let descriptor = loop {
            match socket::with_room(|| rustix::net::accept_with(&self.listener, socket::FLAGS)) {
                Ok(descriptor) => break descriptor,
                Err(Errno::MFILE | Errno::NFILE) if self.strangers.pop_front().is_some() => {}
                Err(Errno::MFILE | Errno::NFILE) if self.spare.take().is_some() => {}
                Err(Errno::AGAIN | Errno::CONNABORTED) => return None,
                Err(_) => {
                    self.is_shut = true;
                    self.listener.watch(Owner::Door, EventFlags::empty());
                    return None;
                }
            }
        };
        self.accepted += 1;
        let from = plain(rustix::net::getpeername(&descriptor).ok()??.try_into().ok()?);
        let raw = descriptor.as_raw_fd();
        let socket = self.poller.adopt(descriptor, Owner::Stranger(raw), EventFlags::IN).ok()?;
        self.strangers.push_back(Stranger { socket, from, hearing: Hearing::default(), due: now + PATIENCE });
        let visitor = self.hear(raw);
        if self.strangers.len() > MOST_STRANGERS {
            self.strangers.pop_front();
        }
        visitor
    }

    /// Reads what a stranger has sent.
    pub fn hear(&mut self, raw: RawFd) -> Option<Visitor> {
        let at = self.strangers.iter().rposition(|stranger| stranger.socket.as_fd().as_raw_fd() == raw)?;
        let Stranger { socket, hearing, .. } = &mut self.strangers[at];
        let heard = hearing.hear(socket);
        if matches!(heard, Err(Errno::AGAIN)) {
            return None;
        }
        let (Stranger { socket, from, .. }, greeting) = (self.strangers.remove(at)?, heard.ok()?);
        let dialled = plain(rustix::net::getsockname(&socket).ok()?.try_into().ok()?);
        let terms = Terms { caller: greeting.caller(), callee: self.me, dialled, secret: self.card.secret };
        terms.admit(Kind::Call, &greeting).then_some(Visitor { socket, from, terms })
    }

    /// Sends away the strangers whose time is up, and lets connections in again.
    pub fn tidy(&mut self, now: Duration) {
        self.strangers.retain(|stranger| now < stranger.due);
        self.restock();
        if std::mem::take(&mut self.is_shut) {
            self.listener.watch(Owner::Door, EventFlags::IN);
        }
    }
}

fn listen(address: SocketAddr, poller: &Poller) -> Result<(Socket, u16)> {
    let listener = socket::open(address)?;
    // The connections of an earlier job linger on a port for a minute.
    sockopt::set_socket_reuseaddr(&listener, address.port() != 0)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&listener, false)?;
    }
    rustix::net::bind(&listener, &address)?;
    rustix::net::listen(&listener, i32::MAX)?;
    let port = SocketAddr::try_from(rustix::net::getsockname(&listener)?)?.port();
    Ok((poller.adopt(listener, Owner::Door, EventFlags::IN)?, port))
}

/// An IPv6 socket shows IPv4 addresses in a form of its own.
fn plain(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}
