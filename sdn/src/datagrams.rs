//! A communicator's UDP sockets, and what goes through them. Whatever fails here is a lost datagram.

use std::io::{self, IoSlice};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, AddressFamily, SendAncillaryBuffer, SendFlags, SocketFlags, SocketType, sockopt};

const PORT: u16 = 6654;

/// The token, the number of the broadcast, a tag and a word.
const HEADER_LEN: usize = 17;

/// With IP's and UDP's headers and ours, it fills an ordinary Ethernet frame.
pub const PIECE_LEN: usize = 1500 - 28 - HEADER_LEN;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Datagram<'a> {
    /// From the root, with its index.
    Piece(u32, &'a [u8]),
    /// From the root: it has sent so many pieces, and waits to hear.
    Probe(u32),
    /// From the root: no more will come.
    End,
    /// To the root: a member, and how many pieces have reached it or never will.
    Seen(u32, u32),
}

pub struct Sockets {
    /// Hears the group.
    shared: UdpSocket,
    /// Sends everything, and as the root's hears the others.
    own: UdpSocket,
    group: SocketAddr,
    token: [u8; 8],
    serial: u32,
    room: Box<[u8; HEADER_LEN + PIECE_LEN]>,
}

/// What a broadcast needs of a network.
pub trait Network {
    /// Starts the next broadcast, and forgets all that has come before.
    fn turn(&mut self);
    /// To one address, or else to the group.
    fn send(&self, datagram: Datagram, to: Option<SocketAddr>);
    /// Waits a millisecond at most, for what comes to the root or else to the group.
    fn receive(&mut self, is_root: bool) -> Option<(Datagram<'_>, SocketAddr)>;
}

impl Sockets {
    pub fn open(address: Ipv4Addr, group: Ipv4Addr, token: [u8; 8]) -> io::Result<Sockets> {
        let own = UdpSocket::bind((address, 0))?;
        own.set_nonblocking(true)?;
        sockopt::set_ip_multicast_if(&own, &address)?;
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let shared = UdpSocket::from(net::socket_with(AddressFamily::INET, SocketType::DGRAM, flags, None)?);
        sockopt::set_socket_reuseaddr(&shared, true)?;
        net::bind(&shared, &SocketAddrV4::new(group, PORT))?;
        shared.join_multicast_v4(&group, &address)?;
        Ok(Sockets { shared, own, group: (group, PORT).into(), token, serial: 0, room: Box::new([0; _]) })
    }
}

impl Network for Sockets {
    fn turn(&mut self) {
        self.serial = self.serial.wrapping_add(1);
        for socket in [&self.shared, &self.own] {
            // More than a socket holds, and still an end if a stranger keeps sending.
            (0..4096).take_while(|_| socket.recv(&mut []).is_ok()).for_each(drop);
        }
    }

    fn send(&self, datagram: Datagram, to: Option<SocketAddr>) {
        let (tag, word, rest) = match datagram {
            Datagram::Piece(index, bytes) => (0, index, bytes),
            Datagram::Probe(sent) => (1, sent, &[][..]),
            Datagram::End => (2, 0, &[][..]),
            Datagram::Seen(member, seen) => (3, member, &seen.to_le_bytes()[..]),
        };
        let parts = [&self.token[..], &self.serial.to_le_bytes(), &[tag], &word.to_le_bytes(), rest];
        let (to, control) = (to.unwrap_or(self.group), &mut SendAncillaryBuffer::default());
        _ = net::sendmsg_addr(&self.own, &to, &parts.map(IoSlice::new), control, SendFlags::empty());
    }

    fn receive(&mut self, is_root: bool) -> Option<(Datagram<'_>, SocketAddr)> {
        let socket = if is_root { &self.own } else { &self.shared };
        let (len, from) = socket.recv_from(&mut self.room[..]).ok().or_else(|| {
            poll(&mut [PollFd::new(socket, PollFlags::IN)], Some(&Timespec { tv_sec: 0, tv_nsec: 1_000_000 })).ok()?;
            socket.recv_from(&mut self.room[..]).ok()
        })?;
        let ours = self.room[..len].strip_prefix(&self.token)?.strip_prefix(&self.serial.to_le_bytes())?;
        let (&[tag, word @ ..], rest) = ours.split_first_chunk::<5>()?;
        let word = u32::from_le_bytes(word);
        let datagram = match tag {
            0 => Datagram::Piece(word, rest),
            1 => Datagram::Probe(word),
            2 => Datagram::End,
            3 => Datagram::Seen(word, u32::from_le_bytes(rest.try_into().ok()?)),
            _ => return None,
        };
        Some((datagram, from))
    }
}
