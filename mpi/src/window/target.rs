//! Puts, gets and atomic updates of one rank's part of a window.

use std::mem::MaybeUninit;
use std::{fmt, ptr};

use super::{Epoch, Passive, Transfer};
use crate::buffer::sealed::{Buffer as _, BufferMut as _};
use crate::error::{Result, error};
use crate::op::{Accumulation, Integer};
use crate::raw::{self, Access, Destination};
use crate::{Buffer, BufferMut, Element, Place};

/// One rank's part of a window, during an epoch.
///
/// [`put`](Self::put), [`get`](Self::get) and the accumulates only start, so that many can be in flight, and borrow
/// their buffers until the epoch ends. Puts and gets are in no order among themselves; accumulates of one origin on one
/// element are in the order of their calls.
///
/// What a get fetches cannot be seen too early, and what a put sends cannot go too early:
///
/// ```compile_fail,E0503
/// # ironrail::run(|world| {
/// let window = world.allocate_window::<u64>(1)?;
/// let mut value = 0;
/// window.lock_all(|epoch| {
///     epoch.target(0).get(&mut value, 0)?;
///     Ok(value + 1)
/// })?;
/// # Ok(()) });
/// ```
/// ```compile_fail,E0597
/// # ironrail::run(|world| {
/// let window = world.allocate_window::<u64>(8)?;
/// window.lock_all(|epoch| {
///     let numbers = vec![1; 8];
///     epoch.target(0).put(&numbers, 0)?;
///     Ok(())
/// })?;
/// # Ok(()) });
/// ```
#[derive(Clone, Copy)]
pub struct Target<'scope, 'env: 'scope, T, Mode = Passive> {
    pub(super) epoch: Epoch<'scope, 'env, T, Mode>,
    pub(super) rank: usize,
}

impl<'scope, T: Element, Mode> Target<'scope, '_, T, Mode> {
    /// Whose part it is.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// Starts to copy `data` there.
    #[inline]
    pub fn put<B: Buffer<Element = T> + ?Sized>(self, data: &'scope B, at: impl Place) -> Result<()> {
        // SAFETY: the borrow lasts for the epoch.
        unsafe { self.issue(Access::Put(data.data()), data.element_count(), at) }
    }

    /// Starts to copy from there.
    #[inline]
    pub fn get<B: BufferMut<Element = T> + ?Sized>(self, into: &'scope mut B, at: impl Place) -> Result<()> {
        let len = into.element_count();
        // SAFETY: the borrow lasts for the epoch.
        unsafe { self.issue(Access::Get(into.data_mut()), len, at) }
    }

    /// Starts to combine `data` with what is there. Each element is updated atomically; of a struct, whose fields must
    /// all have one type, each field.
    #[inline]
    pub fn accumulate<B: Buffer<Element = T> + ?Sized>(
        self,
        data: &'scope B,
        at: impl Place,
        operation: impl Accumulation<T>,
    ) -> Result<()> {
        // SAFETY: the borrow lasts for the epoch.
        unsafe { self.issue(Access::Accumulate(data.data(), operation.accumulation()), data.element_count(), at) }
    }

    /// [`accumulate`](Self::accumulate), and fetches what was there before.
    pub fn get_accumulate<B: Buffer<Element = T> + ?Sized, C: BufferMut<Element = T> + ?Sized>(
        self,
        data: &'scope B,
        old: &'scope mut C,
        at: impl Place,
        operation: impl Accumulation<T>,
    ) -> Result<()> {
        let len = same_count(data.element_count(), old.element_count())?;
        let access = Access::Fetch { origin: data.data(), result: old.data_mut(), operation: operation.accumulation() };
        // SAFETY: the borrows last for the epoch.
        unsafe { self.issue(access, len, at) }
    }

    /// [`get`](Self::get), where each element is read atomically (`MPI_NO_OP`).
    pub fn get_atomically<B: BufferMut<Element = T> + ?Sized>(self, into: &'scope mut B, at: impl Place) -> Result<()> {
        let len = into.element_count();
        // SAFETY: the borrow lasts for the epoch.
        unsafe { self.issue(reading(into.data_mut()), len, at) }
    }

    /// Starts to set one element to `new` if it is `expected`, atomically, and to fetch what it was before. Under a
    /// lock, [`compare_and_swap`](Target::compare_and_swap) gives that at once.
    pub fn compare_and_swap_into(
        self,
        expected: &'scope T,
        new: &'scope T,
        old: &'scope mut T,
        index: usize,
    ) -> Result<()>
    where
        T: Integer,
    {
        // SAFETY: the borrows last for the epoch.
        unsafe { self.issue(swapping(expected, new, old), 1, index) }
    }

    /// # Safety
    /// The access's memory is its own until the epoch ends.
    #[inline(always)]
    unsafe fn issue(&self, access: Access<'_>, len: usize, at: impl Place) -> Result<()> {
        // SAFETY: the caller's promise.
        self.aim(len, at, |target| unsafe { self.epoch.raw.access(access, target) })
    }

    #[inline(always)]
    fn aim<R>(&self, len: usize, at: impl Place, access: impl FnOnce(raw::Target<'_>) -> Result<R>) -> Result<R> {
        at.pick(T::datatype(), len, |index, count, datatype| {
            let Some(Ok(displacement)) = index.checked_mul(self.epoch.scale).map(isize::try_from) else {
                return Err(error!(RmaRange, "index {index} is beyond any window"));
            };
            access(raw::Target { rank: self.destination(), displacement, count: count as i64, datatype })
        })
    }

    #[inline(always)]
    fn destination(&self) -> Destination {
        Destination::Rank(self.rank as i64)
    }
}

/// In a passive epoch, operations can also be completed one by one.
impl<'scope, T: Element> Target<'scope, '_, T> {
    /// [`put`](Self::put), and waits until `data` is no longer needed. It is there after a [`flush`](Self::flush), or
    /// the epoch's end.
    #[inline]
    pub fn write<B: Buffer<Element = T> + ?Sized>(self, data: &B, at: impl Place) -> Result<()> {
        // SAFETY: the borrow lasts for the call.
        unsafe { self.perform(Access::Put(data.data()), data.element_count(), at) }
    }

    /// [`get`](Self::get), and waits for the elements.
    #[inline]
    pub fn read<B: BufferMut<Element = T> + ?Sized>(self, into: &mut B, at: impl Place) -> Result<()> {
        let len = into.element_count();
        // SAFETY: the borrow lasts for the call.
        unsafe { self.perform(Access::Get(into.data_mut()), len, at) }
    }

    /// [`read`](Self::read)s one element.
    #[inline]
    pub fn read_value(self, index: usize) -> Result<T> {
        let mut value = T::zero();
        self.read(&mut value, index).map(|()| value)
    }

    /// Reads one element atomically.
    #[inline]
    pub fn load(self, index: usize) -> Result<T> {
        let mut value = T::zero();
        // SAFETY: the variable outlives the call.
        unsafe { self.perform(reading(value.data_mut()), 1, index) }.map(|()| value)
    }

    /// Combines `value` with one element atomically, and gives what that was before.
    #[inline]
    pub fn fetch_and_op(self, value: T, index: usize, operation: impl Accumulation<T>) -> Result<T> {
        let (mut old, operation) = (T::zero(), operation.accumulation());
        let access = Access::Fetch { origin: value.data(), result: old.data_mut(), operation };
        // SAFETY: both variables outlive the call.
        unsafe { self.perform(access, 1, index) }.map(|()| old)
    }

    /// Sets one element to `new` if it is `expected`, atomically, and gives what it was before.
    #[inline]
    pub fn compare_and_swap(self, expected: T, new: T, index: usize) -> Result<T>
    where
        T: Integer,
    {
        let mut old = T::zero();
        // SAFETY: the three variables outlive the call.
        unsafe { self.perform(swapping(&expected, &new, &mut old), 1, index) }.map(|()| old)
    }

    /// [`put`](Self::put), with a request (`MPI_Rput`).
    #[inline]
    pub fn start_put<B: Buffer<Element = T> + ?Sized>(
        self,
        data: &'scope B,
        at: impl Place,
    ) -> Result<Transfer<'scope, &'scope B>> {
        // SAFETY: the borrow lasts for the epoch.
        let request = unsafe { self.start(Access::Put(data.data()), data.element_count(), at) }?;
        Ok(self.transfer(request, MaybeUninit::new(data)))
    }

    /// [`get`](Self::get), with a request that gives the buffer back (`MPI_Rget`).
    #[inline]
    pub fn start_get<B: BufferMut<Element = T> + ?Sized>(
        self,
        into: &'scope mut B,
        at: impl Place,
    ) -> Result<Transfer<'scope, &'scope mut B>> {
        let (len, mut loan) = (into.element_count(), MaybeUninit::new(into));
        // SAFETY: the loan was just made. It lasts for the epoch, and is given back only by a wait.
        let request = unsafe { self.start(Access::Get(loan.assume_init_mut().data_mut()), len, at) }?;
        Ok(self.transfer(request, loan))
    }

    /// [`accumulate`](Self::accumulate), with a request (`MPI_Raccumulate`).
    pub fn start_accumulate<B: Buffer<Element = T> + ?Sized>(
        self,
        data: &'scope B,
        at: impl Place,
        operation: impl Accumulation<T>,
    ) -> Result<Transfer<'scope, &'scope B>> {
        let access = Access::Accumulate(data.data(), operation.accumulation());
        // SAFETY: the borrow lasts for the epoch.
        let request = unsafe { self.start(access, data.element_count(), at) }?;
        Ok(self.transfer(request, MaybeUninit::new(data)))
    }

    /// [`get_accumulate`](Self::get_accumulate), with a request that gives `old` back (`MPI_Rget_accumulate`).
    ///
    /// ```
    /// # use ironrail::op::Sum;
    /// # ironrail::run(|world| {
    /// let (window, mut old) = (world.create_window(vec![1, 2])?, [0; 2]);
    /// window.lock_all(|epoch| {
    ///     epoch.target(0).start_accumulate(&[10, 20], 0, Sum)?.wait()?;
    ///     let fetch = epoch.target(0).start_get_accumulate(&[100, 200], &mut old, 0, Sum)?;
    ///     assert_eq!(*fetch.wait()?, [11, 22]);
    ///     Ok(())
    /// })?;
    /// assert_eq!(window.into_vec()?, [111, 222]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn start_get_accumulate<B: Buffer<Element = T> + ?Sized, C: BufferMut<Element = T> + ?Sized>(
        self,
        data: &'scope B,
        old: &'scope mut C,
        at: impl Place,
        operation: impl Accumulation<T>,
    ) -> Result<Transfer<'scope, &'scope mut C>> {
        let (len, mut loan) = (same_count(data.element_count(), old.element_count())?, MaybeUninit::new(old));
        // SAFETY: as in `start_get`.
        let request = unsafe {
            let result = loan.assume_init_mut().data_mut();
            self.start(Access::Fetch { origin: data.data(), result, operation: operation.accumulation() }, len, at)
        }?;
        Ok(self.transfer(request, loan))
    }

    /// [`get_atomically`](Self::get_atomically), with a request that gives the buffer back.
    pub fn start_get_atomically<B: BufferMut<Element = T> + ?Sized>(
        self,
        into: &'scope mut B,
        at: impl Place,
    ) -> Result<Transfer<'scope, &'scope mut B>> {
        let (len, mut loan) = (into.element_count(), MaybeUninit::new(into));
        // SAFETY: as in `start_get`.
        let request = unsafe { self.start(reading(loan.assume_init_mut().data_mut()), len, at) }?;
        Ok(self.transfer(request, loan))
    }

    /// Completes all that has been started on this target, at this end (`MPI_Win_flush_local`): each [`Transfer`] can
    /// then give its buffer back at once.
    #[inline]
    pub fn flush_local(self) -> Result<()> {
        self.epoch.raw.flush_local(self.destination())
    }

    /// Completes all that has been started on this target, there too (`MPI_Win_flush`).
    #[inline]
    pub fn flush(self) -> Result<()> {
        self.epoch.raw.flush(self.destination())
    }

    /// # Safety
    /// The access's memory is its own for the call.
    #[inline(always)]
    unsafe fn perform(&self, access: Access<'_>, len: usize, at: impl Place) -> Result<()> {
        // SAFETY: the caller's promise, and the wait.
        let mut request = unsafe { self.start(access, len, at) }?;
        if request.is_immediate() { Ok(()) } else { self.epoch.raw.runtime().wait(&mut request).map(drop) }
    }

    /// # Safety
    /// The access's memory is its own until the request completes or the epoch ends.
    #[inline(always)]
    unsafe fn start(&self, access: Access<'_>, len: usize, at: impl Place) -> Result<raw::Request> {
        // SAFETY: the caller's promise.
        self.aim(len, at, |target| unsafe { self.epoch.raw.start_access(access, target) })
    }

    #[inline]
    fn transfer<Loan>(&self, request: raw::Request, loan: MaybeUninit<Loan>) -> Transfer<'scope, Loan> {
        // SAFETY: each caller has just made the loan.
        unsafe { Transfer::new(self.epoch.raw.runtime(), request, loan) }
    }
}

fn same_count(len: usize, room: usize) -> Result<usize> {
    match len == room {
        true => Ok(len),
        false => Err(error!(Count, "there are {len} elements to accumulate, and room for {room} old ones")),
    }
}

#[inline]
fn reading(result: raw::Data<'_>) -> Access<'_> {
    Access::Fetch { origin: result, result, operation: raw::Accumulation::NoOp }
}

#[inline]
fn swapping<'a, T>(expected: &'a T, new: &'a T, old: &'a mut T) -> Access<'a> {
    let [new, expected] = [new, expected].map(|value| ptr::from_ref(value).cast());
    Access::CompareAndSwap { new, expected, result: ptr::from_mut(old).cast() }
}

impl<T, Mode> fmt::Debug for Target<'_, '_, T, Mode> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Target").field("rank", &self.rank).finish()
    }
}
