//! Connections that never block the controller.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt;

/// A caller must say who it is within so long, and so many may be yet to.
const GREETING_TIME: Duration = Duration::from_secs(5);
pub const MOST_STRANGERS: usize = 256;

pub struct Wire {
    stream: TcpStream,
    pub arrived: Vec<u8>,
    leaving: Vec<u8>,
    pub is_closed: bool,
    since: Instant,
}

pub fn listen(address: SocketAddr, option: &str) -> Result<TcpListener, String> {
    let listener = TcpListener::bind(address).and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
    listener.map_err(|error| format!("cannot listen on {address}: {error}; give another {option}"))
}

/// Returns when any of them is ready, or after so long.
pub fn wait<'a>(watched: impl IntoIterator<Item = PollFd<'a>>, most: Duration) {
    _ = poll(&mut Vec::from_iter(watched), most.try_into().ok().as_ref());
}

impl Wire {
    pub fn accept(listener: &TcpListener) -> Option<Wire> {
        let (stream, _) = listener.accept().ok()?;
        stream.set_nonblocking(true).and_then(|()| stream.set_nodelay(true)).ok()?;
        // A host that dies says nothing.
        _ = sockopt::set_socket_keepalive(&stream, true);
        _ = sockopt::set_tcp_keepidle(&stream, Duration::from_secs(10));
        _ = sockopt::set_tcp_keepintvl(&stream, Duration::from_secs(2));
        Some(Wire { stream, arrived: Vec::new(), leaving: Vec::new(), is_closed: false, since: Instant::now() })
    }

    pub fn watch(&self) -> PollFd<'_> {
        PollFd::new(&self.stream, if self.leaving.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT })
    }

    pub fn is_late_to_greet(&self) -> bool {
        self.since.elapsed() > GREETING_TIME
    }

    /// They leave at the next [`flush`](Self::flush).
    pub fn send(&mut self, bytes: &[u8]) {
        self.leaving.extend(bytes);
    }

    pub fn flush(&mut self) {
        if !self.leaving.is_empty() {
            match self.stream.write(&self.leaving) {
                Ok(len) => drop(self.leaving.drain(..len)),
                Err(error) => self.is_closed |= error.kind() != ErrorKind::WouldBlock,
            }
        }
    }

    pub fn fill(&mut self) {
        let mut room = [0; 8192];
        match self.stream.read(&mut room) {
            Ok(0) => self.is_closed = true,
            Ok(len) => self.arrived.extend(&room[..len]),
            Err(error) => self.is_closed |= error.kind() != ErrorKind::WouldBlock,
        }
    }
}
