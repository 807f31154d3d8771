//! Multicast groups, which only rdma_cm can join: it asks InfiniBand's subnet manager, or sends IGMP.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ptr::null_mut;

use ibverbs_sys::ibv_ah_attr;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::SocketAddrAny;

use super::id::{Channel, Id};
use super::library::{RawGroupEvent, UNRELIABLE, kind};
use crate::library::status;
use crate::{AddressHandle, LocalPort, QueuePairNumber, Result, UdQueuePair};

/// How long the network may take to answer a join.
const PATIENCE: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };

impl QueuePairNumber {
    /// The number to which a multicast datagram is addressed.
    pub const MULTICAST: QueuePairNumber = QueuePairNumber(0xff_ffff);
}

/// Keeps a port in a group.
#[derive(Debug)]
pub(crate) struct Membership {
    _id: Id,
}

impl UdQueuePair {
    /// Receives the datagrams of the group with this number, of which 18 bits count, for as long as the queue pair lives.
    /// Gives the path on which to send to [`QueuePairNumber::MULTICAST`]. A sender may get its own datagrams.
    ///
    /// It loads librdmacm, needs an [IP address](LocalPort::ip_address), and waits for the network's answer.
    pub fn join(&mut self, port: &LocalPort, group: u32) -> Result<AddressHandle> {
        self.context().check_owns(&port.context)?;
        let (id, local) = Id::bound_to(&Channel::open(port)?, port, UNRELIABLE)?;
        let address = group_address(local.ip(), group);
        let mut path = join(&id, address).map_err(|cause| port.context.refused(format!("join {address}"), cause))?;
        path.grh.sgid_index = port.gid().index;
        self.attach(port, path, Membership { _id: id })
    }
}

/// An address that no router takes out of the organisation, in the family of the port's own.
fn group_address(local: IpAddr, group: u32) -> IpAddr {
    let group = group % (1 << 18);
    match local {
        IpAddr::V4(_) => Ipv4Addr::from_bits(Ipv4Addr::new(239, 192, 0, 0).to_bits() | group).into(),
        IpAddr::V6(_) => Ipv6Addr::from_bits(0xff18 << 112 | 0x8000_0000 | u128::from(group)).into(),
    }
}

fn join(id: &Id, group: IpAddr) -> io::Result<ibv_ah_attr> {
    let (channel, address) = (&*id.channel, SocketAddrAny::from(SocketAddr::new(group, 0)));
    // SAFETY: the identifier is alive, and the address is whole.
    status(unsafe { (channel.library.rdma_join_multicast)(id.as_ptr(), address.as_ptr().cast(), null_mut()) })?;
    let mut descriptor = [PollFd::new(channel, PollFlags::IN)];
    if rustix::io::retry_on_intr(|| rustix::event::poll(&mut descriptor, Some(&PATIENCE)))? == 0 {
        return Err(ErrorKind::TimedOut.into());
    }
    let mut raw = null_mut();
    // SAFETY: the channel is alive and has only this identifier, whose events have this form until they are acknowledged.
    let RawGroupEvent { kind: what, status: code, path, .. } = unsafe {
        status((channel.library.rdma_get_cm_event)(channel.handle.as_ptr(), &mut raw))?;
        let event = raw.cast::<RawGroupEvent>().read();
        (channel.library.rdma_ack_cm_event)(raw);
        event
    };
    if what == kind::MULTICAST_JOIN { Ok(path) } else { Err(io::Error::from_raw_os_error(code.wrapping_abs())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_stay_within_the_organisation() {
        let address = |local: &str, group| group_address(local.parse().unwrap(), group).to_string();
        assert_eq!(address("192.0.2.1", u32::MAX), "239.195.255.255");
        assert_eq!(address("2001:db8::1", 0x1_0002), "ff18::8001:2");
    }
}
