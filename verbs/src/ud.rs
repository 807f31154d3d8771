//! Unreliable datagrams: one packet each, to any peer, possibly lost or reordered.

use std::io;
use std::marker::PhantomData;
use std::ops::Deref;

use ibverbs_sys::{
    ibv_ah, ibv_ah_attr, ibv_gid, ibv_qp_attr, ibv_qp_attr_mask as Mask, ibv_qp_state, ibv_qp_type, ibv_send_wr,
};

use crate::cm::Membership;
use crate::error::check_range;
use crate::fork::Birthplace;
use crate::handle::Handle;
use crate::library::status;
use crate::queue_pair::attributes;
use crate::request::Chained;
use crate::{
    Address, Context, LocalPort, Mtu, PostError, PostFailure, ProtectionDomain, QueuePair, QueuePairNumber,
    QueuePairOptions, Result, SendRequest, Sge, Transport,
};

/// A received datagram's payload starts this far into its buffer, after room for a routing header.
pub const GRH_LEN: usize = 40;

/// A number below 2³¹ that a datagram must carry to be accepted. One with the wrong key is dropped silently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueueKey(pub u32);

/// A datagram queue pair, ready to send and receive.
#[derive(Debug)]
pub struct UdQueuePair(QueuePair, Vec<Group>);

/// A multicast group that a queue pair is attached to.
#[derive(Debug)]
struct Group {
    gid: [u8; 16],
    lid: u16,
    birthplace: Birthplace,
    _membership: Membership,
}

/// The path to a peer's port, for datagrams.
#[derive(Debug)]
pub struct AddressHandle {
    handle: Handle<ibv_ah>,
    mtu: Mtu,
    _domain: ProtectionDomain,
}

impl ProtectionDomain {
    /// Creates a datagram queue pair on `port` that accepts datagrams carrying `key`.
    pub fn ud_queue_pair(
        &self,
        port: &LocalPort,
        key: QueueKey,
        options: &QueuePairOptions<'_>,
    ) -> Result<UdQueuePair> {
        check_datagrams(self.context())?;
        let queue_pair = UdQueuePair(QueuePair::create(self, port, ibv_qp_type::IBV_QPT_UD, options)?, Vec::new());
        queue_pair.start(port, key)?;
        Ok(queue_pair)
    }

    /// Resolves the path from `port` to `peer`. On RoCE this may wait for ARP or neighbour discovery.
    pub fn address_handle(&self, port: &LocalPort, peer: &Address) -> Result<AddressHandle> {
        let context = self.context();
        check_datagrams(context)?;
        context.check_owns(&port.context)?;
        self.handle_for(port.path_to(peer)?, port.address().mtu().min(peer.mtu()))
            .map_err(|cause| context.refused(format!("find a path to {peer}"), cause))
    }

    fn handle_for(&self, mut path: ibv_ah_attr, mtu: Mtu) -> io::Result<AddressHandle> {
        let library = self.context().library();
        // SAFETY: the domain is alive, and the new handle is ours.
        let handle = unsafe { Handle::new((library.ibv_create_ah)(self.as_ptr(), &mut path), library.ibv_destroy_ah) }?;
        Ok(AddressHandle { handle, mtu, _domain: self.clone() })
    }
}

fn check_datagrams(context: &Context) -> Result<()> {
    match context.device().transport() {
        Transport::Iwarp => {
            Err(context.unsupported("unreliable datagrams (UD): it is iWARP, which has only connections"))
        }
        _ => Ok(()),
    }
}

impl AddressHandle {
    /// The longest datagram that this path carries.
    pub fn mtu(&self) -> Mtu {
        self.mtu
    }
}

/// A datagram for [`UdQueuePair::post`].
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct DatagramRequest<'a>(SendRequest<'a>, PhantomData<&'a AddressHandle>);

impl<'a> DatagramRequest<'a> {
    /// Sends the bytes of `from` along `path`, to the queue pair there with this number and key.
    ///
    /// # Errors
    /// [`PostFailure::TooLong`] if they exceed the path's MTU: a device would report success and deliver nothing.
    #[inline]
    pub fn new(
        from: &'a [Sge],
        path: &'a AddressHandle,
        to: QueuePairNumber,
        key: QueueKey,
    ) -> Result<Self, PostFailure> {
        let (len, mtu) = (from.iter().map(Sge::byte_len).sum(), path.mtu.bytes());
        if len > mtu {
            return Err(PostFailure::TooLong { len, mtu });
        }
        let mut request = SendRequest::send(from);
        request.0.wr.ud.ah = path.handle.as_ptr();
        request.0.wr.ud.remote_qpn = to.0;
        request.0.wr.ud.remote_qkey = key.0;
        Ok(Self(request, PhantomData))
    }

    /// See [`SendRequest::id`].
    #[inline]
    #[must_use]
    pub fn id(self, id: u64) -> Self {
        Self(self.0.id(id), PhantomData)
    }

    /// See [`SendRequest::signalled`]. The completion means only that the datagram has left.
    #[inline]
    #[must_use]
    pub fn signalled(self) -> Self {
        Self(self.0.signalled(), PhantomData)
    }

    /// See [`SendRequest::inline`].
    #[inline]
    #[must_use]
    pub fn inline(self) -> Self {
        Self(self.0.inline(), PhantomData)
    }

    /// See [`SendRequest::solicited`].
    #[inline]
    #[must_use]
    pub fn solicited(self) -> Self {
        Self(self.0.solicited(), PhantomData)
    }
}

// SAFETY: it is `repr(transparent)` over a type that is.
unsafe impl Chained for DatagramRequest<'_> {
    type Raw = ibv_send_wr;

    #[inline]
    fn link(&mut self, next: *mut ibv_send_wr) {
        self.0.link(next);
    }
}

impl UdQueuePair {
    /// Makes the queue pair as new, under the same number, whatever its state. Outstanding requests are abandoned, and
    /// their buffers are free.
    pub fn restart(&self, port: &LocalPort, key: QueueKey) -> Result<()> {
        self.context().check_owns(&port.context)?;
        self.modify(attributes(ibv_qp_state::IBV_QPS_RESET), Mask(0))
            .map_err(|cause| self.context().refused("reset a datagram queue pair", cause))?;
        self.start(port, key)
    }

    fn start(&self, port: &LocalPort, key: QueueKey) -> Result<()> {
        // Keys with the top bit set are reserved for privileged users.
        check_range("a queue key", key.0, 0, u32::MAX >> 1)?;
        let initial = ibv_qp_attr {
            pkey_index: port.pkey_index,
            port_num: port.port().number,
            qkey: key.0,
            ..attributes(ibv_qp_state::IBV_QPS_INIT)
        };
        self.modify(initial, Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_QKEY)
            .and_then(|()| self.modify(attributes(ibv_qp_state::IBV_QPS_RTR), Mask(0)))
            .and_then(|()| self.modify(attributes(ibv_qp_state::IBV_QPS_RTS), Mask::IBV_QP_SQ_PSN))
            .map_err(|cause| self.context().refused("start a datagram queue pair", cause))
    }

    /// Starts to receive from a group that the port has joined, and makes the path to it.
    pub(crate) fn attach(&mut self, port: &LocalPort, path: ibv_ah_attr, joined: Membership) -> Result<AddressHandle> {
        let refused = |cause| port.context.refused("attach to a multicast group", cause);
        let handle = self.domain().handle_for(path, port.address().mtu()).map_err(refused)?;
        // SAFETY: the queue pair is alive, and any bytes make a GID.
        let gid = unsafe {
            let attach = self.context().library().ibv_attach_mcast;
            status(attach(self.as_ptr(), &path.grh.dgid, path.dlid)).map_err(refused)?;
            path.grh.dgid.raw
        };
        self.1.push(Group { gid, lid: path.dlid, birthplace: Birthplace::here(), _membership: joined });
        Ok(handle)
    }

    /// Posts datagrams, in order, with one doorbell.
    ///
    /// # Safety
    /// As for [`RcQueuePair::post`](crate::RcQueuePair::post). Each address handle must be of this queue pair's
    /// domain, and live until that request or a later one completes, or the queue pair is dropped.
    #[inline]
    pub unsafe fn post(&self, requests: &mut [DatagramRequest<'_>]) -> Result<(), PostError> {
        // SAFETY: every `DatagramRequest` suits a datagram queue pair, and the caller vouches for the rest.
        unsafe { self.0.post_send(requests) }
    }
}

/// A queue pair that is attached cannot be destroyed.
impl Drop for UdQueuePair {
    fn drop(&mut self) {
        for group in self.1.iter().filter(|group| group.birthplace.is_here()) {
            // SAFETY: the queue pair is alive. It fails only if the device has been removed.
            unsafe {
                (self.context().library().ibv_detach_mcast)(self.as_ptr(), &ibv_gid { raw: group.gid }, group.lid)
            };
        }
    }
}

impl Deref for UdQueuePair {
    type Target = QueuePair;

    #[inline]
    fn deref(&self) -> &QueuePair {
        &self.0
    }
}
