//! Finding and opening devices.

use std::ffi::{CStr, c_int};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::{fmt, io};

use ibverbs_sys::{ibv_context, ibv_context_ops, ibv_device, ibv_device_attr};

use crate::handle::{Handle, prepare_for_polling};
use crate::library::{Library, status};
use crate::{Error, ForkSafety, Result};

/// Lists the machine's RDMA devices, by name. A machine that has none, or whose kernel lacks RDMA, gives an empty list.
///
/// # Errors
/// [`Error::LibraryMissing`] if libibverbs is not installed.
pub fn devices() -> Result<Vec<Device>> {
    let library = Library::get()?;
    let mut count = 0;
    // SAFETY: `count` is writable.
    let entries = unsafe { (library.ibv_get_device_list)(&mut count) };
    if entries.is_null() {
        let cause = io::Error::last_os_error();
        return match cause.raw_os_error() {
            Some(libc::ENOSYS | libc::ENOENT) => Ok(Vec::new()),
            _ => Err(Error::refused("this machine", "list the RDMA devices", cause)),
        };
    }
    let list = Arc::new(DeviceList { library, entries });
    let mut devices: Vec<_> = (0..count as usize).map(|index| Device::describe(&list, index)).collect();
    devices.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(devices)
}

struct DeviceList {
    library: &'static Library,
    entries: *mut *mut ibv_device,
}

// SAFETY: the list is never changed, and libibverbs counts references to devices atomically.
unsafe impl Send for DeviceList {}
// SAFETY: as above.
unsafe impl Sync for DeviceList {}

impl Drop for DeviceList {
    fn drop(&mut self) {
        // SAFETY: the list came from `ibv_get_device_list`, and no `Device` refers to it any more.
        unsafe { (self.library.ibv_free_device_list)(self.entries) }
    }
}

/// The protocol family that a device speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// InfiniBand's transport, which RoCE also uses: a port's [`LinkLayer`](crate::LinkLayer) tells them apart.
    InfiniBand,
    /// iWARP, whose connections only rdma_cm can make.
    Iwarp,
    /// Something else, such as EFA or usNIC.
    Other,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::InfiniBand => "InfiniBand",
            Self::Iwarp => "iWARP",
            Self::Other => "other",
        })
    }
}

/// An RDMA device, not yet open.
#[derive(Clone)]
pub struct Device {
    list: Arc<DeviceList>,
    index: usize,
    name: String,
    guid: u64,
    transport: Transport,
}

impl Device {
    fn describe(list: &Arc<DeviceList>, index: usize) -> Self {
        // SAFETY: `index` is within the list, whose devices are valid and have NUL-terminated names.
        let (name, guid, transport) = unsafe {
            let device = *list.entries.add(index);
            let name = CStr::from_ptr((&raw const (*device).name).cast()).to_string_lossy().into_owned();
            (name, (list.library.ibv_get_device_guid)(device), (*device).transport_type)
        };
        let transport = match transport {
            ibverbs_sys::IBV_TRANSPORT_IB => Transport::InfiniBand,
            ibverbs_sys::IBV_TRANSPORT_IWARP => Transport::Iwarp,
            _ => Transport::Other,
        };
        Self { list: list.clone(), index, name, guid: u64::from_be(guid), transport }
    }

    /// The kernel's name for the device, such as `mlx5_0`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The node's globally unique identifier.
    pub fn guid(&self) -> u64 {
        self.guid
    }

    /// The protocol family.
    pub fn transport(&self) -> Transport {
        self.transport
    }

    /// Opens the device.
    pub fn open(&self) -> Result<Context> {
        let library = self.list.library;
        let fork_safety = ForkSafety::arrange(library);
        // SAFETY: the list keeps the device valid, and the new context is ours.
        let handle = unsafe {
            Handle::new((library.ibv_open_device)(*self.list.entries.add(self.index)), library.ibv_close_device)
        }
        .map_err(|cause| Error::refused(&self.name, "open a context", cause))?;
        let limits = DeviceLimits::query(library, &handle)
            .map_err(|cause| Error::refused(&self.name, "query the limits", cause))?;
        let context = Context(Arc::new(OpenDevice { handle, device: self.clone(), limits, fork_safety }));
        prepare_for_polling(context.as_fd()).map_err(|cause| context.refused("set up asynchronous events", cause))?;
        Ok(context)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("name", &self.name).field("transport", &self.transport).finish_non_exhaustive()
    }
}

/// Against what a device's atomic operations are atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Atomicity {
    /// The device has no atomic operations.
    None,
    /// Against other atomic operations through the same device, but not against the CPU or a second device.
    Device,
    /// Against the CPU and other devices too.
    Global,
}

/// What a device can do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceLimits {
    /// The firmware's version.
    pub firmware: String,
    /// The maker's IEEE identifier.
    pub vendor: u32,
    /// The maker's part number.
    pub part: u32,
    /// The number of ports, which are numbered from 1.
    pub ports: u8,
    /// Queue pairs.
    pub max_queue_pairs: u32,
    /// Outstanding requests in a send or receive queue.
    pub max_queue_depth: u32,
    /// Entries in the scatter/gather list of a send, write or receive.
    pub max_sges: u32,
    /// Entries in the scatter list of a read.
    pub max_read_sges: u32,
    /// Entries in a completion queue.
    pub max_completions: u32,
    /// Memory regions.
    pub max_regions: u32,
    /// Bytes in a memory region.
    pub max_region_len: u64,
    /// Reads and atomics that a queue pair may have in flight.
    pub max_outgoing_reads: u32,
    /// Reads and atomics that a queue pair may serve at once.
    pub max_incoming_reads: u32,
    /// Shared receive queues; zero if there are none.
    pub max_srqs: u32,
    /// Outstanding requests in a shared receive queue.
    pub max_srq_depth: u32,
    /// Entries in the scatter list of a shared receive.
    pub max_srq_sges: u32,
    /// The scope of atomic operations.
    pub atomicity: Atomicity,
}

impl DeviceLimits {
    /// Whether the kernel does the device's work on the host's own CPUs, as soft-RoCE and soft-iWARP do. A thread that
    /// spins on such a device's queue can keep it from running.
    pub fn is_software(&self) -> bool {
        const RXE: u32 = 0xff_ffff;
        const SIW: u32 = 0x62_6d74;
        matches!(self.vendor, RXE | SIW)
    }

    fn query(library: &Library, context: &Handle<ibv_context>) -> io::Result<Self> {
        let count = |value: c_int| u32::try_from(value).unwrap_or(0);
        let mut raw = ibv_device_attr::default();
        // SAFETY: the context is open and `raw` is writable.
        status(unsafe { (library.ibv_query_device)(context.as_ptr(), &mut raw) })?;
        let firmware = raw.fw_ver.map(|letter| letter.to_ne_bytes()[0]);
        Ok(Self {
            firmware: firmware.into_iter().take_while(|&letter| letter != 0).map(char::from).collect(),
            vendor: raw.vendor_id,
            part: raw.vendor_part_id,
            ports: raw.phys_port_cnt,
            max_queue_pairs: count(raw.max_qp),
            max_queue_depth: count(raw.max_qp_wr),
            max_sges: count(raw.max_sge),
            max_read_sges: count(raw.max_sge_rd),
            max_completions: count(raw.max_cqe),
            max_regions: count(raw.max_mr),
            max_region_len: raw.max_mr_size,
            max_outgoing_reads: count(raw.max_qp_init_rd_atom),
            max_incoming_reads: count(raw.max_qp_rd_atom),
            max_srqs: count(raw.max_srq),
            max_srq_depth: count(raw.max_srq_wr),
            max_srq_sges: count(raw.max_srq_sge),
            atomicity: match raw.atomic_cap {
                ibverbs_sys::IBV_ATOMIC_HCA => Atomicity::Device,
                ibverbs_sys::IBV_ATOMIC_GLOB => Atomicity::Global,
                _ => Atomicity::None,
            },
        })
    }
}

/// An open device. Clones share it.
///
/// Its descriptor ([`AsFd`]) is readable while [`next_event`](Self::next_event) has something to return.
#[derive(Clone, Debug)]
pub struct Context(Arc<OpenDevice>);

#[derive(Debug)]
struct OpenDevice {
    handle: Handle<ibv_context>,
    device: Device,
    limits: DeviceLimits,
    fork_safety: ForkSafety,
}

impl Context {
    /// The device that was opened.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// What the device can do.
    pub fn limits(&self) -> &DeviceLimits {
        &self.0.limits
    }

    /// How registered memory survives `fork` on this kernel.
    pub fn fork_safety(&self) -> ForkSafety {
        self.0.fork_safety
    }

    pub(crate) fn library(&self) -> &'static Library {
        self.0.device.list.library
    }

    pub(crate) fn as_ptr(&self) -> *mut ibv_context {
        self.0.handle.as_ptr()
    }

    /// One of the provider's data-path functions, which verbs.h calls inline.
    pub(crate) fn operation<F>(
        &self,
        name: &'static str,
        pick: impl FnOnce(&ibv_context_ops) -> Option<F>,
    ) -> Result<F> {
        // SAFETY: the context is open, and its table never changes.
        pick(unsafe { &(*self.as_ptr()).ops }).ok_or_else(|| self.unsupported(name))
    }

    /// Refuses an object of another context, which libibverbs would misread as one of its own.
    pub(crate) fn check_owns(&self, owner: &Context) -> Result<()> {
        if Arc::ptr_eq(&self.0, &owner.0) {
            return Ok(());
        }
        Err(self.unsupported("ports, queues or channels of another context: create them all from the same one"))
    }

    #[cold]
    pub(crate) fn refused(&self, action: impl Into<String>, cause: io::Error) -> Error {
        Error::refused(self.device().name(), action, cause)
    }

    #[cold]
    pub(crate) fn unsupported(&self, feature: &'static str) -> Error {
        Error::Unsupported { device: self.device().name().to_owned(), feature }
    }
}

impl AsFd for Context {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open for as long as the context.
        unsafe { BorrowedFd::borrow_raw((*self.as_ptr()).async_fd) }
    }
}
