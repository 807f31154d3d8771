//! Making a neighbour's doorbell readable.

use std::io;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// Knocks that nobody has read count against the socket that sent them, which holds fewer than 300. A helper that
/// listens has no timer, so it must not lose its knock to those of other neighbours.
pub(super) fn knock(socket: &UnixDatagram, doorbell: &SocketAddr) -> io::Result<usize> {
    match socket.send_to_addr(&[0], doorbell) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            let spare = UnixDatagram::unbound()?;
            spare.set_nonblocking(true)?;
            spare.send_to_addr(&[0], doorbell)
        }
        outcome => outcome,
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::os::linux::net::SocketAddrExt;

    use super::*;

    #[test]
    fn a_knock_arrives_however_many_others_lie_unread() {
        let job = fastrand::u64(..);
        let doorbell = |index: u32| {
            let address = SocketAddr::from_abstract_name(format!("ironrail-test.{job:x}.{index}")).unwrap();
            let socket = UnixDatagram::bind_addr(&address).unwrap();
            socket.set_nonblocking(true).unwrap();
            (socket, address)
        };
        let (ours, _) = doorbell(0);
        // The least that the kernel grants, so that a few neighbours stand for hundreds.
        rustix::net::sockopt::set_socket_send_buffer_size(&ours, 1).unwrap();
        let neighbours: Vec<_> = (1..=40).map(doorbell).collect();
        neighbours.iter().for_each(|(_, address)| drop(knock(&ours, address)));
        assert!(ours.send_to_addr(&[0], &neighbours[0].1).is_err(), "the socket should be full");
        assert!(neighbours.iter().all(|(socket, _)| socket.recv(&mut [0]).is_ok()));
    }
}
