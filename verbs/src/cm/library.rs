//! librdmacm, loaded at run time, and the parts of its interface that are used.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::OnceLock;

use ibverbs_sys::{ibv_ah_attr, ibv_context, ibv_qp_attr};
use libc::{sockaddr, sockaddr_storage};

use crate::library::functions;
use crate::{Error, Result};

/// `RDMA_PS_TCP`: reliable connections, on any transport.
pub(super) const RELIABLE: c_uint = 0x0106;
/// `RDMA_PS_UDP`: datagrams.
pub(super) const UNRELIABLE: c_uint = 0x0111;

/// The values of `rdma_cm_event_type`.
pub(super) mod kind {
    pub const ADDR_RESOLVED: u32 = 0;
    pub const ADDR_ERROR: u32 = 1;
    pub const ROUTE_RESOLVED: u32 = 2;
    pub const ROUTE_ERROR: u32 = 3;
    pub const CONNECT_REQUEST: u32 = 4;
    pub const CONNECT_RESPONSE: u32 = 5;
    pub const CONNECT_ERROR: u32 = 6;
    pub const UNREACHABLE: u32 = 7;
    pub const REJECTED: u32 = 8;
    pub const ESTABLISHED: u32 = 9;
    pub const DISCONNECTED: u32 = 10;
    pub const DEVICE_REMOVAL: u32 = 11;
    pub const MULTICAST_JOIN: u32 = 12;
}

/// `rdma_event_channel`.
#[repr(C)]
pub(crate) struct RawChannel {
    pub descriptor: c_int,
}

/// The start of `rdma_cm_id`.
#[repr(C)]
pub(crate) struct RawId {
    /// The library's own context on the device, once the identifier is bound to one.
    pub device: *mut ibv_context,
    _channel_context_and_queue_pair: [*mut c_void; 3],
    pub source: sockaddr_storage,
    _destination: sockaddr_storage,
    _gids_and_pkey: [u64; 5],
    _route: RawPaths,
    _port_space: c_uint,
    pub port: u8,
}

#[repr(C)]
struct RawPaths {
    _records: *mut c_void,
    _count: c_int,
}

/// `rdma_conn_param`.
#[repr(C)]
pub(crate) struct Parameters {
    pub data: *const u8,
    pub data_len: u8,
    pub incoming_reads: u8,
    pub outgoing_reads: u8,
    pub flow_control: u8,
    pub retries: u8,
    pub receiver_retries: u8,
    pub shares_receives: u8,
    pub queue_pair: u32,
}

/// The start of `rdma_cm_event`.
#[repr(C)]
pub(crate) struct RawEvent {
    pub id: *mut RawId,
    _listener: *mut RawId,
    pub kind: u32,
    pub status: c_int,
    pub parameters: Parameters,
}

/// The same for an identifier of datagrams, with the start of `rdma_ud_param`.
#[repr(C)]
pub(crate) struct RawGroupEvent {
    _ids: [*mut RawId; 2],
    pub kind: u32,
    pub status: c_int,
    _data: *const u8,
    _data_len: u8,
    pub path: ibv_ah_attr,
}

functions! {
    /// The functions that librdmacm exports. Those with a status return -1 and set `errno`.
    Library;
    rdma_create_event_channel() -> *mut RawChannel;
    rdma_destroy_event_channel(*mut RawChannel);
    rdma_get_cm_event(*mut RawChannel, *mut *mut RawEvent) -> c_int;
    rdma_ack_cm_event(*mut RawEvent) -> c_int;
    rdma_create_id(*mut RawChannel, *mut *mut RawId, *mut c_void, c_uint) -> c_int;
    rdma_destroy_id(*mut RawId) -> c_int;
    rdma_bind_addr(*mut RawId, *const sockaddr) -> c_int;
    rdma_listen(*mut RawId, c_int) -> c_int;
    rdma_resolve_addr(*mut RawId, *const sockaddr, *const sockaddr, c_int) -> c_int;
    rdma_resolve_route(*mut RawId, c_int) -> c_int;
    rdma_init_qp_attr(*mut RawId, *mut ibv_qp_attr, *mut c_int) -> c_int;
    rdma_connect(*mut RawId, *mut Parameters) -> c_int;
    rdma_establish(*mut RawId) -> c_int;
    rdma_accept(*mut RawId, *mut Parameters) -> c_int;
    rdma_reject(*mut RawId, *const u8, u8) -> c_int;
    rdma_disconnect(*mut RawId) -> c_int;
    rdma_join_multicast(*mut RawId, *const sockaddr, *mut c_void) -> c_int;
}

impl Library {
    pub(super) fn get() -> Result<&'static Self> {
        static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
        LIBRARY
            .get_or_init(|| Self::load("librdmacm.so.1").map_err(|error| error.to_string()))
            .as_ref()
            .map_err(|reason| Error::ManagerMissing { reason: reason.clone() })
    }
}
