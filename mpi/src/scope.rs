//! Non-blocking operations that borrow their buffers.
//!
//! The scope, and not the request, is what remembers an operation. So a request can be dropped or forgotten, and the
//! borrow still does not end before the operation does.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::{self, MaybeUninit};
use std::thread;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use crate::raw::{self, Runtime};
use crate::request_set::sealed::{self, Engine};
use crate::run::PANIC_EXIT_CODE;
use crate::{Buffer, BufferMut, Communicator, Destination, Pending, Result, SendMode, Source, Status, TagFilter};

/// How long a scope or an epoch that has failed waits for its operations.
pub(crate) const GRACE: Duration = Duration::from_secs(5);

/// A scope allocates only for more operations in progress than this.
const INLINE_SLOTS: usize = 16;

/// Starts operations on borrowed memory. See [`Communicator::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    comm: &'env raw::Comm,
    ledger: Ledger,
    /// Invariant, or a buffer could be borrowed for less than the whole scope.
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

impl Communicator<'_> {
    /// Calls `body`, which can start operations on borrowed buffers, and waits for all that it has not waited for.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
    /// let cells = [1.0, 2.0, 3.0];
    /// let (mut before, mut after) = (0.0, 0.0);
    /// let inner: f64 = world.scope(|scope| {
    ///     scope.receive(&mut before, left, 0)?;
    ///     scope.receive(&mut after, right, 1)?;
    ///     scope.send(&cells[2], right, 0)?;
    ///     scope.send(&cells[0], left, 1)?;
    ///     Ok(cells.iter().sum())
    /// })?;
    /// assert_eq!((before, inner, after), (3.0, 6.0, 1.0));
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// If `body` returns an error or panics, its receives are cancelled. What cannot be cancelled gets five seconds to
    /// finish. If it has not by then, the job is ended, since the memory can neither be kept nor given back.
    ///
    /// A buffer cannot be touched while it is in use, even if its request is forgotten:
    ///
    /// ```compile_fail,E0502
    /// # ironrail::run(|world| {
    /// let mut numbers = [0; 8];
    /// world.scope(|scope| {
    ///     std::mem::forget(scope.receive(&mut numbers, 0, 0)?);
    ///     println!("{numbers:?}");
    ///     Ok(())
    /// })?;
    /// # Ok(()) });
    /// ```
    ///
    /// It must also outlive the scope:
    ///
    /// ```compile_fail,E0597
    /// # ironrail::run(|world| {
    /// world.scope(|scope| {
    ///     let numbers = vec![0; 8];
    ///     scope.send(&numbers, 0, 0)?;
    ///     Ok(())
    /// })?;
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn scope<'env, T>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>,
    ) -> Result<T> {
        let ledger = Ledger { runtime: self.raw.runtime(), slots: RefCell::default() };
        let scope = Scope { comm: &self.raw, ledger, scope: PhantomData, env: PhantomData };
        match body(&scope) {
            Ok(value) => scope.ledger.settle().map(|()| value),
            Err(error) => {
                scope.ledger.give_up(1, &error);
                Err(error)
            }
        }
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts a [`Communicator::send`].
    #[inline]
    pub fn send<B: Buffer + ?Sized>(
        &'scope self,
        data: &'scope B,
        to: impl Into<Destination>,
        tag: u32,
    ) -> Result<ScopedRequest<'scope, &'scope B>> {
        self.send_with(data, to, tag, SendMode::Standard)
    }

    /// Starts a [`Communicator::send_with`].
    #[inline]
    pub fn send_with<B: Buffer + ?Sized>(
        &'scope self,
        data: &'scope B,
        to: impl Into<Destination>,
        tag: u32,
        mode: SendMode,
    ) -> Result<ScopedRequest<'scope, &'scope B>> {
        // SAFETY: the borrow lasts for the scope, whose ledger completes the operation.
        let request = unsafe { self.comm.start_send(data.data(), to.into().0, tag.into(), mode) }?;
        Ok(ScopedRequest { ledger: &self.ledger, slot: self.ledger.add(request), loan: MaybeUninit::new(data) })
    }

    /// Starts a [`Communicator::receive`].
    #[inline]
    pub fn receive<B: BufferMut + ?Sized>(
        &'scope self,
        buffer: &'scope mut B,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> Result<ScopedRequest<'scope, &'scope mut B>> {
        let mut loan = MaybeUninit::new(buffer);
        // SAFETY: the loan was just made. It lasts for the scope, whose ledger completes the operation, and is given
        // back only by a wait.
        let request =
            unsafe { self.comm.start_receive(loan.assume_init_mut().data_mut(), from.into().0, tag.into().0) }?;
        Ok(ScopedRequest { ledger: &self.ledger, slot: self.ledger.add(request), loan })
    }
}

/// An operation of a [`Scope`]. Waiting for it gives back `Loan`, the reference to its buffer, so that the data can be
/// used before the scope ends. Dropping it leaves the waiting to the scope.
///
/// ```
/// # ironrail::run(|world| {
/// let mut room = [0; 4];
/// world.scope(|scope| {
///     let request = scope.receive(&mut room, 0, 0)?;
///     world.send(&[5, 6], 0, 0)?;
///     let (room, status) = request.wait()?;
///     assert_eq!((*room, status.count::<i32>()), ([5, 6, 0, 0], Some(2)));
///     Ok(())
/// })?;
/// # Ok(()) }).unwrap();
/// ```
pub struct ScopedRequest<'scope, Loan> {
    ledger: &'scope Ledger,
    /// `None` for a send that completed at once.
    slot: Option<usize>,
    /// Always initialised. Moving a bare `&mut` would claim memory that the library is writing.
    loan: MaybeUninit<Loan>,
}

impl<Loan> ScopedRequest<'_, Loan> {
    /// Waits until the operation is complete, and gives back its buffer.
    #[inline]
    pub fn wait(self) -> Result<(Loan, Status)> {
        let status = self.slot.map_or(Ok(raw::Status::EMPTY), |slot| self.ledger.wait(slot))?;
        // SAFETY: see the field.
        Ok((unsafe { self.loan.assume_init() }, Status(status)))
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    #[inline]
    pub fn test(&self) -> bool {
        self.ledger.runtime.poll(|| sealed::Pending::is_complete(self))
    }

    /// Asks that the operation not happen. The status from [`wait`](Self::wait) says whether it was too late.
    pub fn cancel(&self) {
        if let Some(slot) = self.slot {
            let _only_custom_requests_fail = self.ledger.runtime.cancel(&self.ledger.slots.borrow().list[slot].request);
        }
    }
}

impl<Loan> Pending for ScopedRequest<'_, Loan> {
    type Output = (Loan, Status);

    #[inline]
    fn wait(self) -> Result<Self::Output> {
        self.wait()
    }
}

impl<Loan> sealed::Pending for ScopedRequest<'_, Loan> {
    #[inline]
    fn engine(&self) -> Engine<'_> {
        Engine(self.ledger.runtime)
    }

    #[inline]
    fn is_complete(&self) -> bool {
        self.slot.is_none_or(|slot| self.ledger.slots.borrow().list[slot].request.is_complete())
    }
}

/// The operations of a scope that have not been waited for. None outlives it.
struct Ledger {
    runtime: &'static Runtime,
    slots: RefCell<Slots>,
}

#[derive(Default)]
struct Slots {
    list: SmallVec<[Slot; INLINE_SLOTS]>,
    first_free: Option<usize>,
}

struct Slot {
    /// Inactive if the slot is free.
    request: raw::Request,
    next_free: Option<usize>,
}

impl Ledger {
    #[inline]
    fn add(&self, request: raw::Request) -> Option<usize> {
        if request.is_immediate() {
            return None;
        }
        let Slots { list, first_free } = &mut *self.slots.borrow_mut();
        let slot = Slot { request, next_free: None };
        let index = first_free.unwrap_or(list.len());
        match list.get_mut(index) {
            Some(free) => *first_free = mem::replace(free, slot).next_free,
            None => list.push(slot),
        }
        Some(index)
    }

    #[inline]
    fn wait(&self, index: usize) -> Result<raw::Status> {
        let Slots { list, first_free } = &mut *self.slots.borrow_mut();
        let slot = &mut list[index];
        slot.next_free = first_free.replace(index);
        self.runtime.wait(&mut slot.request)
    }

    /// Waits for everything, and returns the first error.
    #[inline]
    fn settle(&self) -> Result<()> {
        let list = &mut self.slots.borrow_mut().list;
        let mut outcome = Ok(());
        for slot in list.iter_mut().filter(|slot| slot.request.is_active()) {
            outcome = outcome.and(self.runtime.wait(&mut slot.request).map(drop));
        }
        list.clear();
        outcome
    }

    /// Ends everything, or else the job. The peers of a rank that has failed may never do their half.
    #[cold]
    fn give_up(&self, exit_code: i32, cause: &dyn std::fmt::Display) {
        let slots = self.slots.borrow();
        slots.list.iter().for_each(|slot| self.runtime.cancel_receive(&slot.request));
        let unfinished = || slots.list.iter().filter(|slot| !slot.request.is_complete()).count();
        let deadline = Instant::now() + GRACE;
        while unfinished() > 0 {
            if Instant::now() > deadline {
                let (count, seconds) = (unfinished(), GRACE.as_secs());
                let message = format!("{cause}; {count} of the scope's operations had not finished {seconds} s later");
                self.runtime.abort(exit_code, &message);
            }
            if !self.runtime.progress() {
                thread::sleep(Duration::from_micros(100));
            }
        }
        drop(slots);
        let _hidden_by_the_cause = self.settle();
    }
}

impl Drop for Ledger {
    #[inline]
    fn drop(&mut self) {
        if !self.slots.get_mut().list.is_empty() {
            self.give_up(PANIC_EXIT_CODE, &"the program panicked");
        }
    }
}
