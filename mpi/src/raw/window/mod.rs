//! Windows. `ironrail-onesided` does the work; this adds MPI's checks of arguments, `MPI_PROC_NULL`, groups and hints.

mod access;
mod epoch;
mod life;

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use ironrail_onesided::{self as onesided, Hints};
pub use ironrail_onesided::{Assertions, Flavour, LockKind, Operation as Accumulation, Segment};
use ironrail_transport::Rank;
use parking_lot::Mutex;

pub use self::access::{Access, Target};
pub use self::life::WindowMemory;
pub(super) use self::life::Windows;
use super::info::MEMORY_KINDS;
use super::{Attributes, Comm, Destination, ErrorHandler, Group, Info, ObjectKind, Runtime};
use crate::error::{Error, Result, error};

/// A window. One that is dropped, and not [freed](Self::free), stays exposed until MPI ends.
pub struct Window {
    inner: ManuallyDrop<onesided::Window>,
    size: u32,
    /// How many times `MPI_PROC_NULL` is locked.
    null_locks: AtomicU32,
    /// Keeps the name, the group, the handler and the attributes. Its one message is that a rank has let go.
    comm: Arc<Comm>,
    /// What the program has promised, at the window's creation and since.
    hints: Mutex<Hints>,
}

impl Window {
    /// The runtime that this window belongs to.
    #[inline]
    pub fn runtime(&self) -> &'static Runtime {
        self.comm.runtime()
    }

    /// This process's rank.
    pub fn rank(&self) -> u32 {
        self.comm.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The processes, in rank order.
    pub fn group(&self) -> Group {
        self.comm.group()
    }

    /// How it was made.
    pub fn flavour(&self) -> Flavour {
        self.inner.flavour()
    }

    /// This rank's memory. That of a dynamic window is null and empty.
    #[inline]
    pub fn own(&self) -> Segment {
        Segment { base: self.inner.base(), len: self.inner.len(), unit: self.inner.unit() }
    }

    /// The bytes in a rank's part, if there is such a rank.
    pub fn len_of(&self, rank: u32) -> Option<usize> {
        self.inner.len_of(Rank(rank))
    }

    /// `MPI_Win_shared_query`. Memory that this process cannot load from has no length.
    pub fn shared_query(&self, rank: Destination) -> Result<Segment> {
        self.inner.shared_query(self.checked(rank)?).map_err(Error::onesided)
    }

    /// `MPI_Win_attach`.
    ///
    /// # Safety
    /// Other ranks may read and write the memory until it is detached, or the window freed.
    pub unsafe fn attach(&self, base: *mut u8, len: i64) -> Result<()> {
        let len = life::checked_memory(base, len)?;
        // SAFETY: the caller's promise.
        unsafe { self.inner.attach(base, len) }.map_err(Error::onesided)
    }

    /// `MPI_Win_detach`.
    pub fn detach(&self, base: *const u8) -> Result<()> {
        self.inner.detach(base).map_err(Error::onesided)
    }

    /// The name, which is empty until one is set.
    pub fn name(&self) -> Vec<u8> {
        self.comm.name()
    }

    /// Sets the name that this process knows the window by, to the [`object_name`](super::object_name) of `name`.
    pub fn set_name(&self, name: &[u8]) {
        self.comm.set_name(name);
    }

    /// The hints in force.
    pub fn info(&self) -> Info {
        let mut info = Info::new();
        self.hints.lock().pairs().into_iter().for_each(|(key, value)| info.offer(key, value));
        info.offer(MEMORY_KINDS.0, MEMORY_KINDS.1);
        info
    }

    /// Takes the promises in `info`. Those that the window was made with cannot be taken back, since it relies on them.
    pub fn set_info(&self, info: &Info) {
        let (first, hints) = (self.inner.hints(), &mut *self.hints.lock());
        let asked = with_hints(*hints, info);
        hints.no_locks = first.no_locks || asked.no_locks;
        hints.ordering = first.ordering & asked.ordering;
        hints.same_op = first.same_op || asked.same_op;
        hints.same_size = asked.same_size;
        hints.same_disp_unit = asked.same_disp_unit;
    }

    /// What the program has cached on it.
    pub fn attributes(&self) -> &Attributes {
        self.comm.attributes()
    }

    /// The error handler, which is at first [`ErrorHandler::Fatal`], whatever the communicator's was.
    pub fn error_handler(&self) -> ErrorHandler {
        self.comm.error_handler()
    }

    /// Sets the error handler.
    pub fn set_error_handler(&self, handler: ErrorHandler) -> Result<()> {
        self.comm.choose_handler(ObjectKind::Window, handler)
    }

    /// The word by which a binding knows this window.
    pub fn handle(&self) -> usize {
        self.comm.handle()
    }

    /// Sets that word. A program's callbacks are given it.
    pub fn set_handle(&self, handle: usize) {
        self.comm.set_handle(handle);
    }

    /// The rank, or `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn checked(&self, rank: Destination) -> Result<Option<Rank>> {
        match rank {
            Destination::Rank(rank) if (rank as u64) < self.size.into() => Ok(Some(Rank(rank as u32))),
            Destination::Rank(rank) => Err(self.no_such_rank(rank)),
            Destination::Null => {
                std::hint::cold_path();
                Ok(None)
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn no_such_rank(&self, rank: i64) -> Error {
        error!(Rank, "target rank {rank} does not exist: {}", self.comm.describe_as("the window"))
    }
}

fn with_hints(mut hints: Hints, info: &Info) -> Hints {
    for (key, value) in info.iter() {
        hints.set(String::from_utf8_lossy(key).trim(), String::from_utf8_lossy(value).trim());
    }
    hints
}
