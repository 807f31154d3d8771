//! Ports: where one group waits for another.
//!
//! ```text
//!  ironrail1/NUMBER/SECRET/ADDRESS/ADDRESS…     a Unix socket that is named after the number, and a TCP port on each address
//!
//!  the caller ── secret ──► ◄── go on ── ── I am still here ──► the meeting
//! ```

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixListener, UnixStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ironrail_bootstrap::Settings;
use ironrail_trace::{self as trace, Call};
use ironrail_transport::{Endpoint, random_bytes, tcp_addresses};
use parking_lot::Mutex;
use rustix::net::{SocketFlags, SocketType, accept_with, sockopt};
use subtle::ConstantTimeEq;

use super::link::{Link, Place, Socket, patiently};
use crate::error::{Result, error};
use crate::raw::{Comm, Info, Runtime};

/// The longest name of a port, in bytes: `MPI_MAX_PORT_NAME` less C's terminator.
pub const MAX_PORT_NAME_LEN: usize = 1023;

const SCHEME: &str = "ironrail1";
/// The longest name that we give a port, so that it fits the MPICH ABI. The addresses that find no room are left out.
const LONGEST_OWN_NAME: usize = 255;
/// Beyond so many callers who have not given the secret, the oldest is dropped.
const MOST_STRANGERS: usize = 256;
/// For a TCP connection to be made, and for a caller to answer.
const PATIENCE: Duration = Duration::from_secs(10);

struct Name {
    number: u128,
    secret: u128,
    addresses: Vec<SocketAddr>,
}

impl Name {
    fn parse(text: &[u8]) -> Option<Name> {
        let mut parts = str::from_utf8(text.trim_ascii()).ok()?.strip_prefix(SCHEME)?.strip_prefix('/')?.split('/');
        let mut word = || u128::from_str_radix(parts.next().filter(|digits| digits.len() == 32)?, 16).ok();
        Some(Name {
            number: word()?,
            secret: word()?,
            addresses: parts.map(|it| it.parse().ok()).collect::<Option<_>>()?,
        })
    }

    fn text(&self) -> String {
        let start = format!("{SCHEME}/{:032x}/{:032x}", self.number, self.secret);
        self.addresses.iter().fold(start, |text, address| format!("{text}/{address}"))
    }

    fn local(&self) -> io::Result<unix::SocketAddr> {
        unix::SocketAddr::from_abstract_name(format!("ironrail-port-{:032x}", self.number))
    }

    /// A socket to the port, by the first way that leads there and is answered.
    fn call(&self, endpoint: &Endpoint, deadline: Instant) -> io::Result<Socket> {
        let near = std::iter::once_with(|| Ok(UnixStream::connect_addr(&self.local()?)?.into()));
        let far = self.addresses.iter().zip((1..=self.addresses.len() as u32).rev()).map(|(address, untried)| {
            let share = deadline.saturating_duration_since(Instant::now()) / untried;
            let stream = TcpStream::connect_timeout(address, share.min(PATIENCE))?;
            stream.set_nodelay(true).map(|()| stream.into())
        });
        let mut failure = io::ErrorKind::NotFound.into();
        for socket in near.chain(far) {
            let greeted = socket.map(Socket).and_then(|socket| {
                socket.cross(endpoint, &self.secret.to_le_bytes(), &mut [0], Some(deadline))?;
                socket.cross(endpoint, &[0], &mut [], None).map(|()| socket)
            });
            match greeted {
                Err(cause) if Instant::now() < deadline => failure = cause,
                outcome => return outcome,
            }
        }
        Err(failure)
    }
}

pub(super) struct Port {
    name: Name,
    /// `None` once it is closed.
    door: Mutex<Option<Door>>,
}

struct Door {
    listeners: Vec<OwnedFd>,
    /// Each with what it has said so far.
    callers: VecDeque<(Socket, Vec<u8>)>,
}

impl Port {
    /// One that is not `networked` can be reached only from this host.
    pub fn open(settings: &Settings, networked: bool) -> Result<Port> {
        let [number, secret] = [(); 2].map(|()| u128::from_le_bytes(random_bytes()));
        let mut name = Name { number, secret, addresses: Vec::new() };
        let hosts = if networked { tcp_addresses(&settings.tcp).unwrap_or_default() } else { Vec::new() };
        let mut listen = || {
            let mut listeners = vec![OwnedFd::from(UnixListener::bind_addr(&name.local()?)?)];
            for &(_, host) in &hosts {
                let listener = listen_on(host, settings)?;
                name.addresses.push(listener.local_addr()?);
                if name.text().len() > LONGEST_OWN_NAME {
                    name.addresses.pop();
                    break;
                }
                listeners.push(listener.into());
            }
            listeners.iter().try_for_each(|listener| rustix::io::ioctl_fionbio(listener, true))?;
            Ok(listeners)
        };
        let listeners = listen().map_err(|cause: io::Error| error!(Port, "cannot open a port: {cause}"))?;
        Ok(Port { name, door: Mutex::new(Some(Door { listeners, callers: VecDeque::new() })) })
    }

    pub fn name(&self) -> String {
        self.name.text()
    }

    /// Waits for a caller who knows the secret, unless `check` fails first.
    pub fn answer(
        &self,
        endpoint: &Endpoint,
        deadline: Option<Instant>,
        mut check: impl FnMut() -> io::Result<()>,
    ) -> io::Result<Link> {
        loop {
            let socket = patiently(endpoint, deadline, || check().and_then(|()| self.next_caller()))?;
            _ = sockopt::set_tcp_nodelay(&socket.0, true);
            // It may have given up while nobody was accepting.
            if socket.cross(endpoint, &[0], &mut [0], Some(Instant::now() + PATIENCE)).is_ok() {
                return Ok(Link::through(socket, Some(Place::First)));
            }
        }
    }

    fn next_caller(&self) -> io::Result<Option<Socket>> {
        let mut door = self.door.lock();
        let Door { listeners, callers } = door.as_mut().ok_or_else(|| io::Error::other("it has been closed"))?;
        // One at a time, so that a crowd of honest callers waits in the kernel's queue and is not dropped from ours.
        let new = listeners.iter().filter_map(|listener| accept_with(listener, SocketFlags::CLOEXEC).ok());
        callers.extend(new.map(|socket| (Socket(socket), Vec::new())));
        let secret = self.name.secret.to_le_bytes();
        callers.retain_mut(|(socket, said)| {
            let room = &mut [0; 16][said.len()..];
            let is_open = socket.receive(room).map(|len| said.extend(&room[..len])).is_ok();
            is_open && (said.len() < secret.len() || said.ct_eq(&secret).into())
        });
        let known = callers.iter().position(|(_, said)| said.len() == secret.len());
        let caller = known.and_then(|index| callers.remove(index));
        callers.drain(..callers.len().saturating_sub(MOST_STRANGERS));
        Ok(caller.map(|(socket, _)| socket))
    }
}

/// A socket between two leaders whose link is not one of ours: the first opens a port, and the second calls it.
pub(super) fn lifeline(runtime: &Runtime, link: &Link, is_second: bool, networked: bool) -> Option<Socket> {
    let (endpoint, port) =
        (&runtime.endpoint, (!is_second).then(|| Port::open(&runtime.settings, networked).ok()).flatten());
    let theirs = link.swap(endpoint, port.as_ref().map(Port::name).unwrap_or_default().as_bytes()).ok()?;
    let deadline = Instant::now() + PATIENCE;
    match port {
        Some(port) => port.answer(endpoint, Some(deadline), || Ok(())).ok()?.into_own_socket(),
        None => Name::parse(&theirs)?.call(endpoint, deadline).ok(),
    }
}

fn listen_on(host: IpAddr, settings: &Settings) -> io::Result<TcpListener> {
    let candidates: Vec<SocketAddr> =
        settings.tcp.ports.clone().unwrap_or(0..=0).map(|port| (host, port).into()).collect();
    TcpListener::bind(&candidates[..])
}

/// The info key `timeout`.
fn timeout(info: Option<&Info>) -> Result<Option<Duration>> {
    let Some(text) = info.and_then(|info| info.hint("timeout")) else { return Ok(None) };
    let seconds = str::from_utf8(text).ok().and_then(|text| text.parse().ok()).filter(|it| (0.0..=1e9).contains(it));
    let invalid = || error!(InfoValue, "timeout is \"{}\"; give a number of seconds up to 1e9", text.escape_ascii());
    seconds.map(|seconds| Some(Duration::from_secs_f64(seconds))).ok_or_else(invalid)
}

fn not_ours(name: &[u8]) -> crate::Error {
    error!(Port, "\"{}\" is not a port that this process has open; use a name from MPI_Open_port", name.escape_ascii())
}

impl Runtime {
    /// `MPI_Open_port`. Whoever knows the name can connect.
    pub fn open_port(&self) -> Result<String> {
        let port = Port::open(&self.settings, true)?;
        let name = port.name();
        self.abroad.ports.lock().insert(name.clone().into(), Arc::new(port));
        Ok(name)
    }

    /// `MPI_Close_port`.
    pub fn close_port(&self, name: &[u8]) -> Result<()> {
        let port = self.abroad.ports.lock().remove(name.trim_ascii());
        port.map(|port| *port.door.lock() = None).ok_or_else(|| not_ours(name))
    }

    /// `MPI_Comm_join`, with the process at the other end of a connected socket.
    pub fn join(&self, descriptor: RawFd) -> Result<Arc<Comm>> {
        let refusal = || error!(Arg, "fd is {descriptor}, which is not a connected stream socket");
        // SAFETY: it is not -1, and is only duplicated, which fails if it is not open.
        let copy = (descriptor >= 0).then(|| unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().ok());
        let is_stream =
            |it: &OwnedFd| sockopt::socket_type(it) == Ok(SocketType::STREAM) && rustix::net::getpeername(it).is_ok();
        let socket = copy.flatten().filter(is_stream).ok_or_else(refusal)?;
        self.alone().meet(0, || Ok(Link::through(Socket(socket), None)))
    }
}

impl Comm {
    /// `MPI_Comm_accept`. Only the root looks at the port and the hints.
    pub fn accept(&self, root: i64, arguments: Result<(&[u8], Option<&Info>)>) -> Result<Arc<Comm>> {
        let _span = trace::enter(Call::Comm_accept);
        self.meet(self.leader("MPI_Comm_accept", root)?, || {
            let (name, info) = arguments?;
            let port =
                self.runtime().abroad.ports.lock().get(name.trim_ascii()).cloned().ok_or_else(|| not_ours(name))?;
            let deadline = timeout(info)?.map(|timeout| Instant::now() + timeout);
            port.answer(self.endpoint(), deadline, || Ok(()))
                .map_err(|cause| error!(Port, "nobody connected to the port: {cause}"))
        })
    }

    /// `MPI_Comm_connect`. Only the root looks at the port and the hints.
    pub fn dial(&self, root: i64, arguments: Result<(&[u8], Option<&Info>)>) -> Result<Arc<Comm>> {
        let _span = trace::enter(Call::Comm_connect);
        self.meet(self.leader("MPI_Comm_connect", root)?, || {
            let (text, info) = arguments?;
            let garbled = || error!(Port, "\"{}\" is not the name of a port; use one from MPI_Open_port", text.escape_ascii());
            let name = Name::parse(text).ok_or_else(garbled)?;
            let timeout = timeout(info)?.unwrap_or(Duration::from_secs(self.runtime().settings.connect_timeout));
            let deadline = Instant::now() + timeout;
            match name.call(self.endpoint(), deadline) {
                Ok(socket) => Ok(Link::through(socket, Some(Place::Second))),
                Err(_) if Instant::now() >= deadline => Err(error!(
                    Port,
                    "nobody accepted on the port within {timeout:?}; IRONRAIL_CONNECT_TIMEOUT or the info key `timeout` allows more"
                )),
                Err(cause) => Err(error!(Port, "the port is closed, or cannot be reached at {:?}: {cause}", name.addresses)),
            }
        })
    }
}
