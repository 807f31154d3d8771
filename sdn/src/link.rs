//! This process's connection to the controller. Once anything has gone wrong it is never used again.
//!
//! Only rank 0 warns, so a job warns once. It hears of other ranks' troubles from the controller.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::net::{RecvFlags, SendFlags};

use crate::protocol::{self, CONTROLLER_VARIABLE, Reply, Request, Signature, Welcome};

/// For the controller to connect, listen or answer.
const PATIENCE: Duration = Duration::from_secs(2);

static LINK: Mutex<Link> = Mutex::new(Link::Closed);

enum Link {
    Unused {
        controller: String,
        key: String,
    },
    Open {
        stream: TcpStream,
        arrived: Vec<u8>,
        warns: bool,
    },
    /// On a rank that does not warn. It goes on bidding, so that rank 0 gets to join a communicator and learn of the trouble.
    Broken,
    Closed,
}

pub fn configure(controller: String, key: String) {
    *LINK.lock() = if controller.is_empty() { Link::Closed } else { Link::Unused { controller, key } };
}

pub fn may_serve() -> bool {
    !matches!(*LINK.lock(), Link::Closed)
}

/// Introduces a communicator. `rank` is this process's in the job.
pub fn join(rank: u32, members: &[u32]) -> Option<Welcome> {
    let mut link = LINK.lock();
    link.connect(rank);
    match link.converse(Some(&Request::Join { members: members.into() }), true)? {
        Reply::Welcome(welcome) => Some(welcome).filter(|welcome| welcome.addresses.len() == members.len()),
        _ => None,
    }
}

/// Says where the program is. If it `asks`, it waits to hear whether the step's rules are in.
pub fn announce(circle: u32, signature: Signature, asks: bool) -> bool {
    matches!(LINK.lock().converse(Some(&Request::Step { circle, signature, asks }), asks), Some(Reply::Go))
}

/// Ends the steering of the whole job.
pub fn report(trouble: String) {
    let mut link = LINK.lock();
    link.converse(Some(&Request::Trouble(trouble.clone())), false);
    link.fail(&trouble);
}

/// Takes the controller's last word, if there is one.
pub fn close() {
    let mut link = LINK.lock();
    link.converse(None, false);
    *link = Link::Closed;
}

impl Link {
    fn connect(&mut self, rank: u32) {
        let Link::Unused { controller, key } = self else { return };
        let hello = protocol::encode(&Request::Hello { version: protocol::VERSION, key: key.clone(), rank });
        let dial = |address: SocketAddr| {
            let stream = TcpStream::connect_timeout(&address, PATIENCE)?;
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(PATIENCE))?;
            stream.set_write_timeout(Some(PATIENCE))?;
            send(&stream, &hello).map(|()| stream)
        };
        let outcome = match controller.parse() {
            Ok(address) => {
                dial(address).map_err(|error| format!("the controller at {address} cannot be reached: {error}"))
            }
            Err(_) => Err(format!("{CONTROLLER_VARIABLE} is {controller:?}, and not an address with a port")),
        };
        *self = match outcome {
            Ok(stream) => Link::Open { stream, arrived: Vec::new(), warns: rank == 0 },
            Err(why) => Link::after_failure(rank == 0, &why),
        };
    }

    /// Sends a request, and takes what has come or, if it `waits`, what comes.
    fn converse(&mut self, request: Option<&Request>, waits: bool) -> Option<Reply> {
        let Link::Open { stream, arrived, .. } = self else { return None };
        // If the controller has gone, it may have said why first.
        let sent = request.map_or(Ok(()), |request| send(stream, &protocol::encode(request)));
        match receive(stream, arrived, waits && sent.is_ok())
            .and_then(|reply| reply.map_or(sent.map(|()| None), |it| Ok(Some(it))))
        {
            Ok(Some(Reply::Stop(why))) => self.fail(&why),
            Ok(reply) => return reply,
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.fail("the controller does not answer"),
            Err(_) => self.fail("the controller has gone"),
        }
        None
    }

    fn fail(&mut self, why: &str) {
        if !matches!(self, Link::Closed) {
            *self = Link::after_failure(matches!(self, Link::Open { warns: true, .. }), why);
        }
    }

    fn after_failure(warns: bool, why: &str) -> Link {
        if !warns {
            return Link::Broken;
        }
        let line = format!("ironrail: warning: {why}; the job goes on with ordinary collectives\n");
        let _nowhere_to_report = io::stderr().write_all(line.as_bytes());
        Link::Closed
    }
}

/// Without a signal if the controller has gone.
fn send(stream: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[rustix::io::retry_on_intr(|| rustix::net::send(stream, bytes, SendFlags::NOSIGNAL))?..];
    }
    Ok(())
}

fn receive(mut stream: &TcpStream, arrived: &mut Vec<u8>, waits: bool) -> io::Result<Option<Reply>> {
    let mut room = [0; 1024];
    loop {
        if let Some(reply) = protocol::decode(arrived).map_err(|_| ErrorKind::InvalidData)? {
            return Ok(Some(reply));
        }
        let read = match waits {
            true => stream.read(&mut room),
            false => rustix::net::recv(stream, &mut room, RecvFlags::DONTWAIT).map(|(len, _)| len).map_err(Into::into),
        };
        match read {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(len) => arrived.extend(&room[..len]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock && !waits => return Ok(None),
            Err(error) => return Err(error),
        }
    }
}
