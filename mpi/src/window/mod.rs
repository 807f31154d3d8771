//! One-sided communication: memory that other ranks read and write while this one computes.
//!
//! Soundness rests on three things. A window owns its memory, and lends no reference to it, because another rank may
//! write there at any time. That memory goes only when every rank has let go of the window. And an epoch is a closure,
//! whose end completes the operations on the buffers that it borrowed.

mod attributes;
mod dynamic;
mod epoch;
mod gate;
mod memory;
mod target;
mod transfer;

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::{fmt, ptr};

use parking_lot::Mutex;

use self::attributes::Attributes;
use self::dynamic::Heap;
pub use self::epoch::{Active, Epoch, Exposure, Lock, Passive};
use self::gate::Gate;
pub use self::memory::Memory;
pub use self::target::Target;
pub use self::transfer::Transfer;
use crate::error::{ErrorClass, Result, error};
use crate::raw::{self, Flavour, Runtime, WindowMemory};
use crate::{Communicator, Element, Group, Info};

/// Hints that let a rank skip the checks of another's bounds, and so are not taken on trust.
const UNCHECKED_HINTS: [&str; 2] = ["same_size", "same_disp_unit"];

/// An array of `T` on each rank of a communicator, which the others reach without its help.
///
/// ```
/// use ironrail::{Lock, op::Sum};
/// # ironrail::run(|world| {
/// let counter = world.allocate_window::<u64>(1)?;
/// let ticket = counter.lock(0, Lock::Shared, |target| target.fetch_and_op(1, 0, Sum))?;
/// assert!(ticket < world.size() as u64);
/// # Ok(()) }).unwrap();
/// ```
///
/// Accesses take place in an epoch: [`lock`](Self::lock) and [`lock_all`](Self::lock_all), in which the target plays no
/// part; or [`fence`](Self::fence), and [`access`](Self::access) with [`expose`](Self::expose), in which it does.
/// Accesses that conflict leave unspecified values, and harm nothing else.
///
/// Threads may share a window, or an epoch. Dropping a window does not wait: once every rank has dropped or freed
/// it, its memory goes when this rank next makes or drops one. Like a communicator, it cannot outlive MPI:
///
/// ```compile_fail
/// let kept = ironrail::run(|world| Ok(world.allocate_window::<u8>(8)?)).unwrap();
/// ```
///
/// It holds only types for which any bytes are a value:
///
/// ```compile_fail,E0277
/// # ironrail::run(|world| {
/// world.create_window(vec![false; 8])?;
/// # Ok(()) });
/// ```
pub struct Window<'mpi, T: Element> {
    /// Until it is freed or dropped.
    parts: ManuallyDrop<Parts<T>>,
    mpi: PhantomData<&'mpi Runtime>,
}

struct Parts<T> {
    raw: raw::Window,
    gate: Gate,
    /// The displacement of one element: 1, but in a dynamic window, whose displacements are addresses, its size.
    scale: usize,
    /// The memory of a created window, which is touched only through the window's pointer.
    given: Vec<T>,
    /// That of a dynamic one.
    attached: Mutex<Heap>,
    /// Dropped only once the memory is in safe keeping, since the program's `drop` may panic.
    attributes: Attributes,
}

impl<'mpi> Communicator<'mpi> {
    /// A window with `len` zeroed elements on this rank. Collective. This is the fastest kind, since ranks of one host
    /// map each other's memory.
    pub fn allocate_window<T: Element>(&self, len: usize) -> Result<Window<'mpi, T>> {
        self.allocate_window_with(len, &Info::new())
    }

    /// [`allocate_window`](Self::allocate_window), with hints.
    pub fn allocate_window_with<T: Element>(&self, len: usize, info: &Info) -> Result<Window<'mpi, T>> {
        self.window(bytes_of::<T>(len).map(WindowMemory::Allocated), Vec::new(), info)
    }

    /// [`allocate_window`](Self::allocate_window) for ranks of one host, all of whose memory is [`Window::shared`].
    pub fn allocate_shared_window<T: Element>(&self, len: usize) -> Result<Window<'mpi, T>> {
        self.allocate_shared_window_with(len, &Info::new())
    }

    /// [`allocate_shared_window`](Self::allocate_shared_window), with hints.
    pub fn allocate_shared_window_with<T: Element>(&self, len: usize, info: &Info) -> Result<Window<'mpi, T>> {
        self.window(bytes_of::<T>(len).map(WindowMemory::Shared), Vec::new(), info)
    }

    /// A window over the elements of `memory`, which stay where they are. Collective. [`Window::into_vec`] gives them
    /// back.
    ///
    /// A window cannot borrow, since forgetting it would end the loan and not the exposure:
    ///
    /// ```compile_fail,E0308
    /// # ironrail::run(|world| {
    /// let mut numbers = [0; 8];
    /// std::mem::forget(world.create_window(&mut numbers[..])?);
    /// # Ok(()) });
    /// ```
    pub fn create_window<T: Element>(&self, memory: Vec<T>) -> Result<Window<'mpi, T>> {
        self.create_window_with(memory, &Info::new())
    }

    /// [`create_window`](Self::create_window), with hints.
    pub fn create_window_with<T: Element>(&self, mut memory: Vec<T>, info: &Info) -> Result<Window<'mpi, T>> {
        if T::datatype().size() != size_of::<T>() {
            // A rank that takes the window for one of bytes would read the padding.
            for element in memory.iter_mut().map(ptr::from_mut) {
                // SAFETY: the element is ours, and gets its value back.
                unsafe {
                    let value = element.read();
                    element.write_bytes(0, 1);
                    value.store(element);
                }
            }
        }
        let given = WindowMemory::Given(memory.as_mut_ptr().cast(), size_of_val(&*memory) as i64);
        self.window(Ok(given), memory, info)
    }

    /// A window with no elements, to which each rank can [`attach`](Window::attach) some by itself. Collective.
    pub fn dynamic_window<T: Element>(&self) -> Result<Window<'mpi, T>> {
        self.dynamic_window_with(&Info::new())
    }

    /// [`dynamic_window`](Self::dynamic_window), with hints.
    pub fn dynamic_window_with<T: Element>(&self, info: &Info) -> Result<Window<'mpi, T>> {
        self.window(Ok(WindowMemory::Dynamic), Vec::new(), info)
    }

    fn window<T: Element>(&self, memory: Result<WindowMemory>, given: Vec<T>, info: &Info) -> Result<Window<'mpi, T>> {
        let hints = trusted(info);
        let (unit, scale) =
            if let Ok(WindowMemory::Dynamic) = memory { (1, size_of::<T>()) } else { (size_of::<T>(), 1) };
        // SAFETY: the window keeps `given` until every rank has let go, and lends no reference to it.
        let raw = match unsafe { self.raw.new_window(memory, unit as i64, Some(&hints)) } {
            Ok(raw) => raw,
            Err(error) => {
                // Only a lost rank can leave the others disagreeing, and one that has the window may write to it.
                if matches!(error.class(), ErrorClass::ProcAborted | ErrorClass::Other) {
                    std::mem::forget(given);
                }
                return Err(error);
            }
        };
        let parts = Parts {
            gate: Gate::new(self.size()),
            raw,
            scale,
            given,
            attached: Mutex::default(),
            attributes: Attributes::default(),
        };
        Ok(Window { parts: ManuallyDrop::new(parts), mpi: PhantomData })
    }
}

fn trusted(info: &Info) -> raw::Info {
    let mut hints = info.clone();
    for (key, _) in info.iter().filter(|(key, _)| UNCHECKED_HINTS.contains(&key.trim())) {
        hints.remove(key);
    }
    hints.0
}

fn bytes_of<T>(len: usize) -> Result<i64> {
    let bytes = len.checked_mul(size_of::<T>()).and_then(|bytes| i64::try_from(bytes).ok());
    bytes.ok_or_else(|| error!(NoMem, "there is no memory for {len} elements of {} bytes", size_of::<T>()))
}

impl<T: Element> Window<'_, T> {
    /// This process's rank, which is the one that it had in the communicator.
    pub fn rank(&self) -> usize {
        self.parts.raw.rank() as usize
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.parts.raw.size() as usize
    }

    /// The processes, in rank order.
    pub fn group(&self) -> Group {
        Group(self.parts.raw.group())
    }

    /// The name that error messages use. That of a new window is empty.
    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.parts.raw.name()).into_owned()
    }

    /// Names the window on this rank. At most 127 bytes are kept.
    pub fn set_name(&self, name: &str) {
        self.parts.raw.set_name(&name.as_bytes()[..name.floor_char_boundary(raw::MAX_NAME_LEN)]);
    }

    /// The hints in force.
    pub fn info(&self) -> Info {
        Info(self.parts.raw.info())
    }

    /// Adds promises to the hints. Those that the window was made with cannot be taken back.
    pub fn set_info(&self, info: &Info) {
        self.parts.raw.set_info(&trusted(info));
    }

    /// How it was made.
    pub fn flavour(&self) -> Flavour {
        self.parts.raw.flavour()
    }

    /// This rank's elements. A dynamic window has none but those [attached](Self::attach).
    #[inline]
    pub fn local(&self) -> Memory<'_, T> {
        // SAFETY: the window keeps its memory while it is borrowed.
        unsafe { Memory::new(self.parts.raw.own(), 0) }
    }

    /// The elements of a rank whose memory is mapped here, as all of a [shared](Communicator::allocate_shared_window)
    /// window's is (`MPI_Win_shared_query`). `None` asks for the first rank that has any.
    pub fn shared(&self, rank: impl Into<Option<usize>>) -> Result<Memory<'_, T>> {
        let rank = rank.into();
        let destination = rank.map_or(raw::Destination::Null, |rank| raw::Destination::Rank(rank as i64));
        let segment = self.parts.raw.shared_query(destination)?;
        if let Some(rank) = rank
            && segment.len == 0
            && self.parts.raw.len_of(rank as u32) != Some(0)
        {
            return Err(error!(
                RmaShared,
                "the memory of rank {rank} is not mapped here; use `allocate_shared_window`"
            ));
        }
        // SAFETY: the window keeps its mappings while it is borrowed.
        Ok(unsafe { Memory::new(segment, 0) })
    }

    /// Orders this thread's use of [`Memory`] against other ranks' accesses (`MPI_Win_sync`).
    #[inline]
    pub fn sync(&self) {
        self.parts.raw.sync();
    }

    /// Frees the window, and waits until every rank has freed or dropped it.
    pub fn free(self) -> Result<()> {
        self.end(|_, _| ())
    }

    /// [`free`](Self::free), and gives this rank's elements as every rank left them. A created window's are not copied.
    pub fn into_vec(self) -> Result<Vec<T>> {
        let is_created = self.flavour() == Flavour::Created;
        self.end(|local, given| if is_created { given } else { local.to_vec() })
    }

    fn end<R>(self, last: impl FnOnce(Memory<'_, T>, Vec<T>) -> R) -> Result<R> {
        // SAFETY: the window is not dropped, so its parts are taken once.
        let Parts { raw, given, attached, attributes: _last, .. } =
            unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).parts) };
        // Leaked if the window cannot be freed, because it then stays exposed.
        let (memory, own) = (ManuallyDrop::new((given, attached)), raw.own());
        let (result, _attached) = raw.free_after(|| {
            let (given, attached) = ManuallyDrop::into_inner(memory);
            // SAFETY: the memory is still there.
            (last(unsafe { Memory::new(own, 0) }, given), attached)
        })?;
        Ok(result)
    }
}

impl<T: Element> Drop for Window<'_, T> {
    fn drop(&mut self) {
        // SAFETY: nothing uses them afterwards.
        let Parts { raw, given, attached, attributes: _last, .. } = unsafe { ManuallyDrop::take(&mut self.parts) };
        raw.abandon((given, attached));
    }
}

impl<T: Element> fmt::Debug for Window<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window")
            .field("name", &self.name())
            .field("rank", &self.rank())
            .field("size", &self.size())
            .field("len", &self.local().len())
            .finish()
    }
}
