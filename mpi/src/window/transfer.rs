//! The request of a one-sided access.

use std::marker::PhantomData;
use std::mem::{self, MaybeUninit};

use crate::raw::{self, Runtime};
use crate::request_set::sealed::{self, Engine};
use crate::{Pending, Result};

/// An access in progress. Waiting for it gives back `Loan`, the reference to its buffer. Dropping it leaves the
/// waiting to the epoch.
///
/// ```
/// # ironrail::run(|world| {
/// let window = world.create_window(vec![1, 2, 3])?;
/// let mut room = [0; 3];
/// let sum = window.lock_all(|epoch| {
///     let fetch = epoch.target(0).start_get(&mut room, 0)?;
///     // compute here
///     Ok(fetch.wait()?.iter().sum::<i32>())
/// })?;
/// assert_eq!(sum, 6);
/// # Ok(()) }).unwrap();
/// ```
///
/// Forgetting it does not end the loan:
///
/// ```compile_fail,E0502
/// # ironrail::run(|world| {
/// let window = world.create_window(vec![1, 2, 3])?;
/// let mut room = [0; 3];
/// window.lock_all(|epoch| {
///     std::mem::forget(epoch.target(0).start_get(&mut room, 0)?);
///     println!("{room:?}");
///     Ok(())
/// })?;
/// # Ok(()) });
/// ```
pub struct Transfer<'scope, Loan> {
    runtime: &'static Runtime,
    request: raw::Request,
    /// Always initialised. Moving a bare `&mut` would claim memory that the library is writing.
    loan: MaybeUninit<Loan>,
    epoch: PhantomData<&'scope ()>,
}

impl<Loan> Transfer<'_, Loan> {
    /// # Safety
    /// `loan` is initialised.
    #[inline]
    pub(super) unsafe fn new(runtime: &'static Runtime, request: raw::Request, loan: MaybeUninit<Loan>) -> Self {
        Transfer { runtime, request, loan, epoch: PhantomData }
    }

    /// Waits until the buffer is no longer in use, and gives it back.
    #[inline]
    pub fn wait(mut self) -> Result<Loan> {
        self.runtime.wait(&mut self.request)?;
        // SAFETY: see the field, which is never dropped.
        Ok(unsafe { self.loan.assume_init_read() })
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    #[inline]
    pub fn test(&self) -> bool {
        self.runtime.poll(|| self.request.is_complete())
    }
}

impl<Loan> Pending for Transfer<'_, Loan> {
    type Output = Loan;

    #[inline]
    fn wait(self) -> Result<Loan> {
        self.wait()
    }
}

impl<Loan> sealed::Pending for Transfer<'_, Loan> {
    #[inline]
    fn engine(&self) -> Engine<'_> {
        Engine(self.runtime)
    }

    #[inline]
    fn is_complete(&self) -> bool {
        self.request.is_complete()
    }
}

impl<Loan> Drop for Transfer<'_, Loan> {
    #[inline]
    fn drop(&mut self) {
        self.runtime.free(mem::replace(&mut self.request, raw::Request::inactive()));
    }
}
