//! Event channels and identifiers: rdma_cm's counterparts of an epoll and a socket.

use std::ffi::{CStr, c_uint};
use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::Arc;

use rustix::net::SocketAddrAny;

use super::library::{Library, RELIABLE, RawChannel, RawId};
use crate::handle::{Handle, prepare_for_polling};
use crate::library::status;
use crate::{Error, GidKind, LocalPort, Result};

#[derive(Debug)]
pub(super) struct Channel {
    pub handle: Handle<RawChannel, ()>,
    pub library: &'static Library,
}

impl Channel {
    pub fn open(port: &LocalPort) -> Result<Arc<Self>> {
        let library = Library::get()?;
        let refused = |cause| port.context.refused("open rdma_cm (the kernel module rdma_ucm)", cause);
        // SAFETY: the new channel is ours.
        let handle = unsafe { Handle::new((library.rdma_create_event_channel)(), library.rdma_destroy_event_channel) };
        let channel = Self { handle: handle.map_err(refused)?, library };
        prepare_for_polling(channel.as_fd()).map_err(refused)?;
        Ok(Arc::new(channel))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open for as long as the channel.
        unsafe { BorrowedFd::borrow_raw((*self.handle.as_ptr()).descriptor) }
    }
}

/// Dropping it closes its connection, rejects its request, and discards its events.
#[derive(Debug)]
pub(super) struct Id {
    handle: Handle<RawId>,
    pub channel: Arc<Channel>,
}

impl Id {
    pub fn new(channel: &Arc<Channel>, space: c_uint) -> io::Result<Self> {
        let mut raw = null_mut();
        // SAFETY: the channel is alive, and the new identifier is ours.
        unsafe {
            status((channel.library.rdma_create_id)(channel.handle.as_ptr(), &mut raw, null_mut(), space))?;
            Self::adopt(channel, raw)
        }
    }

    /// # Safety
    /// `raw` belongs to the channel, and has no other owner.
    pub unsafe fn adopt(channel: &Arc<Channel>, raw: *mut RawId) -> io::Result<Self> {
        // SAFETY: the caller's promise.
        let handle = unsafe { Handle::new(raw, channel.library.rdma_destroy_id) }?;
        Ok(Self { handle, channel: channel.clone() })
    }

    /// One that is bound to a free service on an address of `port`.
    pub fn bound_to(channel: &Arc<Channel>, port: &LocalPort, space: c_uint) -> Result<(Self, SocketAddr)> {
        let refused = |cause| port.context.refused("make an rdma_cm identifier", cause);
        let candidates = match port.gid() {
            entry if entry.kind == GidKind::InfiniBand => host_addresses().map_err(refused)?,
            entry => vec![Ipv6Addr::from(entry.gid.0).to_canonical()],
        };
        // Only the kernel knows which interfaces lie on a port, and binding is how it is asked.
        for ip in candidates {
            let id = Self::new(channel, space).map_err(refused)?;
            if let Some(address) = id.bind(ip, port) {
                return Ok((id, address));
            }
        }
        let (device, port) = (port.context.device().name().to_owned(), port.port().number);
        let reason = "rdma_cm needs an IP address on its network interface (IPoIB, on InfiniBand), other than a \
                      loopback or link-local one; see `rdma link` and `ip address`";
        Err(Error::PortUnusable { device, port, reason: reason.into() })
    }

    /// `None` unless `ip` is an address of `port`.
    fn bind(&self, ip: IpAddr, port: &LocalPort) -> Option<SocketAddr> {
        let wanted = SocketAddrAny::from(SocketAddr::new(ip, 0));
        // SAFETY: the identifier is alive and not shared, and the address is whole. The library keeps its context on a
        // device, whose name ends in NUL, for as long as an identifier is bound to it.
        unsafe {
            status((self.channel.library.rdma_bind_addr)(self.as_ptr(), wanted.as_ptr().cast())).ok()?;
            let bound = &*self.as_ptr();
            let name = CStr::from_ptr((&raw const (*bound.device.as_ref()?.device).name).cast());
            let is_ours =
                name.to_bytes() == port.context.device().name().as_bytes() && bound.port == port.port().number;
            socket_address((&raw const bound.source).cast()).filter(|_| is_ours)
        }
    }

    pub fn as_ptr(&self) -> *mut RawId {
        self.handle.as_ptr()
    }
}

/// # Safety
/// `raw` is null, or a whole address of its family.
unsafe fn socket_address(raw: *const libc::sockaddr) -> Option<SocketAddr> {
    // SAFETY: the caller's promise.
    unsafe {
        let len = match raw.as_ref()?.sa_family.into() {
            libc::AF_INET => size_of::<libc::sockaddr_in>(),
            libc::AF_INET6 => size_of::<libc::sockaddr_in6>(),
            _ => return None,
        };
        SocketAddrAny::read(raw.cast(), len as _).try_into().ok()
    }
}

/// The addresses by which other hosts may reach this one, IPv4 first.
fn host_addresses() -> io::Result<Vec<IpAddr>> {
    let mut first = null_mut();
    // SAFETY: the list is whole, and is freed only after it has been read.
    let mut addresses: Vec<IpAddr> = unsafe {
        status(libc::getifaddrs(&mut first))?;
        let entries = std::iter::successors(first.as_ref(), |entry| entry.ifa_next.as_ref());
        let addresses = entries.filter_map(|entry| Some(socket_address(entry.ifa_addr)?.ip())).collect();
        libc::freeifaddrs(first);
        addresses
    };
    addresses.retain(|ip| !ip.is_loopback() && !matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local()));
    addresses.sort_by_key(IpAddr::is_ipv6);
    Ok(addresses)
}

impl LocalPort {
    /// The address on which a [`ConnectionManager`](super::ConnectionManager) would listen. It loads librdmacm.
    pub fn ip_address(&self) -> Result<IpAddr> {
        Ok(Id::bound_to(&Channel::open(self)?, self, RELIABLE)?.1.ip())
    }
}
