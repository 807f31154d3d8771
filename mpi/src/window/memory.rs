//! Copies in and out of window memory that this process can reach with loads and stores.

use std::arch::asm;
use std::fmt;
use std::marker::PhantomData;

use crate::error::{Result, error};
use crate::raw::{Data, Segment};
use crate::{Buffer, BufferMut, Element, Place, view};

/// Elements of a [`Window`](crate::Window) that are in this process's memory. Using them needs no epoch, and takes no
/// lock: elements that another rank or thread is writing at that moment have unspecified values.
///
/// ```
/// # ironrail::run(|world| {
/// let window = world.allocate_window::<u32>(4)?;
/// window.local().write(&[1, 2, 3], 1)?;
/// assert_eq!((window.local().get(2)?, window.local().to_vec()), (2, vec![0, 1, 2, 3]));
/// # Ok(()) }).unwrap();
/// ```
///
/// It gives no reference, and does not outlive its window:
///
/// ```compile_fail,E0608
/// # ironrail::run(|world| {
/// let window = world.allocate_window::<u32>(4)?;
/// let first = &window.local()[0];
/// # Ok(()) });
/// ```
/// ```compile_fail,E0505
/// # ironrail::run(|world| {
/// let window = world.allocate_window::<u32>(4)?;
/// let memory = window.local();
/// window.free()?;
/// memory.get(0)?;
/// # Ok(()) });
/// ```
#[derive(Clone, Copy)]
pub struct Memory<'window, T> {
    base: *mut T,
    len: usize,
    start: usize,
    window: PhantomData<&'window ()>,
}

// SAFETY: the memory is shared with other processes and the adapter already, and any bytes in it make a value.
unsafe impl<T: Element> Send for Memory<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Element> Sync for Memory<'_, T> {}

impl<T: Element> Memory<'_, T> {
    /// # Safety
    /// The segment is initialised, and can be read and written, for as long as the result lives. Nothing refers to it.
    #[inline]
    pub(super) unsafe fn new(segment: Segment, start: usize) -> Self {
        Memory { base: segment.base.cast(), len: segment.len / size_of::<T>(), start, window: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The index by which origins know the first element: 0, unless it was [attached](crate::Window::attach). This
    /// type's own methods count from 0.
    pub fn start(&self) -> usize {
        self.start
    }

    /// The address of the first element (`MPI_WIN_BASE`).
    pub fn as_ptr(&self) -> *mut T {
        self.base
    }

    /// One element.
    #[inline]
    pub fn get(&self, index: usize) -> Result<T> {
        let mut value = T::zero();
        self.read(&mut value, index).map(|()| value)
    }

    /// Sets one element.
    #[inline]
    pub fn set(&self, index: usize, value: T) -> Result<()> {
        self.write(&value, index)
    }

    /// Copies elements out.
    #[inline]
    pub fn read<B: BufferMut<Element = T> + ?Sized>(&self, into: &mut B, at: impl Place) -> Result<()> {
        let len = into.element_count();
        // SAFETY: the buffer is borrowed, so it is not the window's memory.
        self.with(at, len, |here| unsafe { copy_volatile(here, into.data_mut()) })
    }

    /// Copies elements in.
    #[inline]
    pub fn write<B: Buffer<Element = T> + ?Sized>(&self, data: &B, at: impl Place) -> Result<()> {
        // SAFETY: as above.
        self.with(at, data.element_count(), |here| unsafe { copy_volatile(data.data(), here) })
    }

    /// A copy of all the elements.
    pub fn to_vec(&self) -> Vec<T> {
        let mut vector = vec![T::zero(); self.len];
        self.read(&mut vector, 0).expect("the vector is as long as the memory");
        vector
    }

    /// Calls `access` with `len` elements, if they are all there.
    #[inline]
    fn with(&self, at: impl Place, len: usize, access: impl FnOnce(Data<'_>)) -> Result<()> {
        at.pick(T::datatype(), len, |index, count, datatype| {
            // A place's datatype has no data before its first element, nor beyond its extent.
            let reach = count * (datatype.extent() as usize).div_ceil(size_of::<T>());
            if index.checked_add(reach).is_none_or(|end| end > self.len) {
                let len = self.len;
                return Err(error!(RmaRange, "{reach} elements at index {index} are not within this memory's {len}"));
            }
            access(Data::new(self.base.wrapping_add(index).cast(), count as i64, datatype));
            Ok(())
        })
    }
}

/// [`view::copy`], to or from memory that can change at any time. The compiler must neither reuse an earlier read nor
/// repeat one for a later use of the copy, so it is told that unknown code touches both sides before and after.
///
/// # Safety
/// `from` is readable, `to` is writable, and they have no byte in common.
#[inline]
unsafe fn copy_volatile(from: Data<'_>, to: Data<'_>) {
    // SAFETY: it is only a comment.
    let conceal =
        || unsafe { asm!("/* {} {} */", in(reg) from.address, in(reg) to.address, options(nostack, preserves_flags)) };
    conceal();
    // SAFETY: the caller's promise.
    unsafe { view::copy(from, to) };
    conceal();
}

impl<T> fmt::Debug for Memory<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").field("start", &self.start).field("len", &self.len).finish()
    }
}
