//! A rank's socket to its launcher.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, FdFlags, fcntl_getfd, fcntl_setfd};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType, recv, send, sockopt};

use super::{Line, LineBuffer};
use crate::Error;

/// Takes over the inherited descriptor `fd`, unless it cannot be the launcher's.
///
/// The descriptor is never closed. Its number therefore cannot come to mean something else to a child that inherits
/// `PMI_FD`: the child finds it closed by `exec`, or finds a descriptor of its own, which the checks here refuse.
pub(super) fn adopt(fd: RawFd) -> Result<BorrowedFd<'static>, Error> {
    // SAFETY: `F_GETFD` only inspects a descriptor number, open or not.
    if unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0 {
        return Err(Error::NotALauncher { fd });
    }
    // SAFETY: the descriptor is open. It is kept only if it is the launcher's, which nothing in the process closes.
    let socket = unsafe { BorrowedFd::borrow_raw(fd) };
    let inherited = fcntl_getfd(socket).is_ok_and(|flags| !flags.contains(FdFlags::CLOEXEC));
    if !inherited || maker_of_pair(socket).is_none_or(|maker| maker == std::process::id()) {
        return Err(Error::NotALauncher { fd });
    }
    fcntl_setfd(socket, FdFlags::CLOEXEC).map_err(lost)?;
    Ok(socket)
}

/// The process that made `socket`, if it is one end of a stream socket pair.
pub(super) fn maker_of_pair(socket: BorrowedFd<'_>) -> Option<u32> {
    let fd = socket.as_raw_fd();
    let mut maker = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut maker_len = size_of_val(&maker) as libc::socklen_t;
    let mut peer = libc::sockaddr { sa_family: 0, sa_data: [0; 14] };
    let mut peer_len = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: each call writes at most the given length to a plain structure of that length.
    let answered = unsafe {
        libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut maker).cast(), &mut maker_len) == 0
            && libc::getpeername(fd, &mut peer, &mut peer_len) == 0
    };
    let is_pair = answered
        && peer.sa_family == AddressFamily::UNIX.as_raw()
        && peer_len as usize == size_of::<libc::sa_family_t>()
        && sockopt::socket_type(socket) == Ok(SocketType::STREAM);
    is_pair.then_some(maker.pid as u32)
}

pub(super) fn send_line(socket: BorrowedFd<'_>, line: &Line) -> Result<(), Error> {
    send_all(socket, &line.to_bytes())
}

/// A closed socket is an error, and never a `SIGPIPE`.
pub(crate) fn send_all(socket: BorrowedFd<'_>, mut rest: &[u8]) -> Result<(), Error> {
    while !rest.is_empty() {
        match send(socket, rest, SendFlags::NOSIGNAL) {
            Ok(sent) => rest = &rest[sent..],
            Err(Errno::AGAIN | Errno::INTR) => wait(socket, PollFlags::OUT, None)?,
            Err(error) => return Err(lost(error)),
        }
    }
    Ok(())
}

/// Requests and their answers. A barrier's answer may arrive between any other request and its answer.
pub(super) struct Connection {
    socket: BorrowedFd<'static>,
    incoming: LineBuffer,
    /// The launcher has ended a barrier, and its waiter has not been told yet.
    released: bool,
}

impl Connection {
    pub(super) fn new(socket: BorrowedFd<'static>) -> Connection {
        Connection { socket, incoming: LineBuffer::default(), released: false }
    }

    /// Sends `request`, and returns the answer, whose command must be `expected`.
    pub(super) fn ask(&mut self, request: &Line, expected: &str) -> Result<Line, Error> {
        send_line(self.socket, request)?;
        loop {
            match self.receive(request, None)? {
                Some(answer) if answer.command() == expected => return Ok(answer),
                Some(answer) => self.accept_release(request, &answer)?,
                None => {}
            }
        }
    }

    /// Like `ask`, but a refusal is an error, and so is an answer in which `extract` finds nothing.
    pub(super) fn demand<T>(
        &mut self,
        request: &Line,
        expected: &str,
        extract: impl FnOnce(&Line) -> Option<T>,
    ) -> Result<T, Error> {
        let answer = self.ask(request, expected)?;
        answer.is_success().then(|| extract(&answer)).flatten().ok_or_else(|| unexpected(request, &answer))
    }

    /// Whether the barrier that `request` entered has ended, after waiting at most `patience` for that.
    pub(super) fn is_released(&mut self, request: &Line, patience: Duration) -> Result<bool, Error> {
        if !self.released
            && let Some(answer) = self.receive(request, Some(patience))?
        {
            self.accept_release(request, &answer)?;
        }
        Ok(std::mem::take(&mut self.released))
    }

    fn accept_release(&mut self, request: &Line, answer: &Line) -> Result<(), Error> {
        if answer.command() != "barrier_out" || !answer.is_success() {
            return Err(unexpected(request, answer));
        }
        self.released = true;
        Ok(())
    }

    /// The next line, if one is buffered or a single wait brings one.
    fn receive(&mut self, request: &Line, patience: Option<Duration>) -> Result<Option<Line>, Error> {
        if let Some(line) = self.incoming.pop().map_err(|error| unexpected(request, &error))? {
            return Ok(Some(line));
        }
        receive_some(self.socket, patience, |bytes| self.incoming.push(bytes))?;
        self.incoming.pop().map_err(|error| unexpected(request, &error))
    }
}

/// Gives `take` the bytes that a single wait brings, if any.
pub(crate) fn receive_some(
    socket: BorrowedFd<'_>,
    patience: Option<Duration>,
    take: impl FnOnce(&[u8]),
) -> Result<(), Error> {
    wait(socket, PollFlags::IN, patience)?;
    let mut bytes = [0; 2048];
    match recv(socket, &mut bytes, RecvFlags::DONTWAIT) {
        Ok((0, _)) => return Err(lost(io::ErrorKind::UnexpectedEof)),
        Ok((len, _)) => take(&bytes[..len]),
        Err(Errno::AGAIN | Errno::INTR) => {}
        Err(error) => return Err(lost(error)),
    }
    Ok(())
}

fn wait(socket: BorrowedFd<'_>, event: PollFlags, patience: Option<Duration>) -> Result<(), Error> {
    let timeout = patience.and_then(|patience| Timespec::try_from(patience).ok());
    match poll(&mut [PollFd::new(&socket, event)], timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(lost(error)),
    }
}

#[cold]
fn lost(cause: impl Into<io::Error>) -> Error {
    Error::LauncherLost(cause.into())
}

#[cold]
pub(super) fn unexpected(request: &Line, answer: &dyn ToString) -> Error {
    let request = match request.get("key") {
        Some(key) => format!("{} {key}", request.command()),
        None => request.command().to_owned(),
    };
    Error::Protocol { request, answer: answer.to_string().chars().take(200).collect() }
}
