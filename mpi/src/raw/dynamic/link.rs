//! How the leaders of two groups talk before the groups have a communicator.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use ironrail_datatype::Buffer;
use ironrail_transport::{Endpoint, Lane, Mode, Pattern, Rank, Route, Tag, Team};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use crate::buffer::room_for;
use crate::error::{Error, Result, error};

/// Starts each message on a socket. Its last byte is the version of all that jobs say to each other.
const MAGIC: [u8; 4] = *b"irm1";

pub(in crate::raw) struct Link {
    medium: Medium,
    /// Where this leader's group goes among all the processes, if not by chance.
    pub(super) place: Option<Place>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    First,
    Second,
}

enum Medium {
    Messages(Route, Pattern),
    Socket(Socket),
}

impl Link {
    /// Through the messages of a team that has this rank.
    pub fn over(team: &Team, lane: Lane, other: Rank, tag: Tag) -> Link {
        let ends = team.route(lane, other, tag).zip(team.pattern(lane, Some(other), Some(tag)));
        let (route, pattern) = ends.expect("the caller has checked the rank");
        Link { medium: Medium::Messages(route, pattern), place: None }
    }

    /// A socket with a `place` came from a port, and is ours to keep. Any other is the program's.
    pub(super) fn through(socket: Socket, place: Option<Place>) -> Link {
        Link { medium: Medium::Socket(socket), place }
    }

    pub(super) fn into_own_socket(self) -> Option<Socket> {
        if let (Medium::Socket(socket), Some(_)) = (self.medium, self.place) { Some(socket) } else { None }
    }

    /// Sends `ours`, and gives what the other leader has sent.
    pub(super) fn swap(&self, endpoint: &Endpoint, ours: &[u8]) -> Result<Vec<u8>> {
        let mut header = [0; 12];
        self.cross(endpoint, &[&MAGIC[..], &(ours.len() as u64).to_le_bytes()].concat(), &mut header)?;
        let len = header.strip_prefix(&MAGIC).and_then(|len| len.try_into().ok()).map(usize::from_le_bytes);
        let len =
            len.ok_or_else(|| error!(Other, "the other side is not this version of Ironrail, or made another call"))?;
        let mut theirs = room_for(len)?;
        theirs.resize(len, 0);
        self.cross(endpoint, ours, &mut theirs).map(|()| theirs)
    }

    fn cross(&self, endpoint: &Endpoint, ours: &[u8], theirs: &mut [u8]) -> Result<()> {
        match self.medium {
            Medium::Socket(ref socket) => socket.cross(endpoint, ours, theirs, None).map_err(|cause| {
                error!(ProcAborted, "the other side left while the connection was being made: {cause}")
            }),
            Medium::Messages(route, pattern) => {
                let ours = Buffer::bytes(ours.as_ptr().cast_mut(), ours.len());
                let theirs = Buffer::bytes(theirs.as_mut_ptr(), theirs.len());
                // SAFETY: both are waited for.
                let (sending, received) =
                    unsafe { (endpoint.start_send(route, ours, Mode::Standard), endpoint.receive(pattern, theirs)) };
                endpoint.wait(sending).and(received).map(drop).map_err(Error::transport)
            }
        }
    }
}

/// A connected stream. Nothing here blocks on it, so that messages move meanwhile.
pub(super) struct Socket(pub OwnedFd);

impl Socket {
    /// Sends all of `ours` while it fills `theirs`.
    pub fn cross(
        &self,
        endpoint: &Endpoint,
        ours: &[u8],
        theirs: &mut [u8],
        deadline: Option<Instant>,
    ) -> io::Result<()> {
        let (mut sent, mut received) = (0, 0);
        patiently(endpoint, deadline, || {
            sent += self.send(&ours[sent..])?;
            received += self.receive(&mut theirs[received..])?;
            Ok((sent == ours.len() && received == theirs.len()).then_some(()))
        })
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        match bytes {
            [] => Ok(0),
            _ => unless_busy(send(&self.0, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)),
        }
    }

    /// Takes what has come. The end of the stream is an error.
    pub fn receive(&self, room: &mut [u8]) -> io::Result<usize> {
        if room.is_empty() {
            return Ok(0);
        }
        match recv(&self.0, room, RecvFlags::DONTWAIT) {
            Ok((0, _)) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
            outcome => unless_busy(outcome.map(|(len, _)| len)),
        }
    }
}

fn unless_busy(outcome: rustix::io::Result<usize>) -> io::Result<usize> {
    outcome.or_else(|errno| if matches!(errno, Errno::AGAIN | Errno::INTR) { Ok(0) } else { Err(errno.into()) })
}

/// Makes progress until `attempt` gives something or fails.
pub(super) fn patiently<T>(
    endpoint: &Endpoint,
    deadline: Option<Instant>,
    mut attempt: impl FnMut() -> io::Result<Option<T>>,
) -> io::Result<T> {
    let mut outcome = None;
    endpoint.watch_until(|| {
        let is_late = || deadline.is_some_and(|deadline| Instant::now() > deadline);
        let late = || is_late().then(|| Err(io::ErrorKind::TimedOut.into()));
        outcome = outcome.take().or_else(|| attempt().transpose()).or_else(late);
        outcome.is_some()
    });
    outcome.expect("the wait ends only with an outcome")
}
