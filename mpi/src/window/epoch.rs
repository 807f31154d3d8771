//! Epochs. Each is a closure, so that its end cannot be skipped.
//!
//! Every assertion is safe. One changes only when an access happens, and memory is safe from accesses at any time; the
//! end of an epoch completes this rank's operations whatever was asserted.

use std::marker::PhantomData;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{fmt, mem, thread};

use parking_lot::Mutex;

use super::gate::{ACCESS, EXPOSURE};
use super::{Target, Window};
use crate::raw::{self, Assertions, Destination, LockKind, Runtime};
use crate::run::PANIC_EXIT_CODE;
use crate::scope::GRACE;
use crate::{Element, Group, Result};

/// Whom a lock keeps out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Those who want it exclusively.
    Shared,
    /// Everyone.
    Exclusive,
}

/// The mode of an epoch in which the targets play no part. Operations can be completed within it.
#[derive(Clone, Copy, Debug)]
pub enum Passive {}

/// The mode of an epoch that the targets open too. Operations complete at its end.
#[derive(Clone, Copy, Debug)]
pub enum Active {}

/// An open epoch. It borrows buffers for `'scope`, from an environment that lasts for `'env`.
///
/// Threads may share one, but it cannot leave its closure:
///
/// ```compile_fail
/// # ironrail::run(|world| {
/// let window = world.allocate_window::<u8>(8)?;
/// let kept = window.lock_all(|epoch| Ok(epoch))?;
/// # Ok(()) });
/// ```
#[derive(Clone, Copy)]
pub struct Epoch<'scope, 'env: 'scope, T, Mode = Passive> {
    pub(super) raw: &'env raw::Window,
    pub(super) scale: usize,
    /// Invariant, or a buffer could be borrowed for less than the whole epoch.
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
    kind: PhantomData<(T, Mode)>,
}

impl<'scope, 'env, T: Element, Mode> Epoch<'scope, 'env, T, Mode> {
    /// One rank's part of the window. Whether the epoch reaches that rank is checked by each access.
    #[inline]
    pub fn target(self, rank: usize) -> Target<'scope, 'env, T, Mode> {
        Target { epoch: self, rank }
    }
}

impl<T: Element> Epoch<'_, '_, T> {
    /// Completes all that has been started, at every target too (`MPI_Win_flush_all`).
    #[inline]
    pub fn flush(self) -> Result<()> {
        self.raw.flush_all()
    }

    /// Completes all that has been started, at this end (`MPI_Win_flush_local_all`): every
    /// [`Transfer`](crate::Transfer) can then give its buffer back at once.
    #[inline]
    pub fn flush_local(self) -> Result<()> {
        self.raw.flush_local_all()
    }
}

/// The epoch of [`Window::expose`], in which other ranks access this one.
pub struct Exposure<'window> {
    /// Until the origins have finished.
    open: Mutex<Option<&'window raw::Window>>,
}

impl Exposure<'_> {
    /// Makes progress, and says whether every origin has finished (`MPI_Win_test`). Once it has said so, their
    /// operations are complete here.
    pub fn test(&self) -> Result<bool> {
        let mut open = self.open.lock();
        let Some(raw) = *open else { return Ok(true) };
        let finished = raw.test();
        // An error ends the epoch too.
        if !matches!(finished, Ok(false)) {
            *open = None;
        }
        finished
    }

    fn wait(&self) -> Result<()> {
        self.open.lock().take().map_or(Ok(()), raw::Window::wait)
    }
}

impl fmt::Debug for Exposure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exposure").finish_non_exhaustive()
    }
}

impl<T, Mode> fmt::Debug for Epoch<'_, '_, T, Mode> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Epoch").finish_non_exhaustive()
    }
}

impl<T: Element> Window<'_, T> {
    /// Locks one rank's part, calls `body`, completes its operations and unlocks. That rank need not call MPI. `body`
    /// may begin before the lock is granted, and its operations wait for that.
    ///
    /// ```
    /// use ironrail::Lock;
    /// # ironrail::run(|world| {
    /// let window = world.create_window(vec![10, 20, 30])?;
    /// let mut pair = [0; 2];
    /// window.lock(0, Lock::Exclusive, |target| {
    ///     let first = target.read_value(0)?;
    ///     target.write(&(first + 1), 0)?;
    ///     target.get(&mut pair, 1)
    /// })?;
    /// assert_eq!((pair, window.into_vec()?), ([20, 30], vec![11, 20, 30]));
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// If `body` returns an error or panics, the epoch still ends. Other ranks get five seconds to allow that, and then
    /// the job is ended. The same holds for the other kinds of epoch.
    ///
    /// The threads of a process can hold locks on different ranks. A second lock on one rank is an error.
    #[inline]
    pub fn lock<'env, R>(
        &'env self,
        rank: usize,
        lock: Lock,
        body: impl for<'scope> FnOnce(Target<'scope, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.lock_with(rank, lock, Assertions::empty(), body)
    }

    /// [`lock`](Self::lock), with [`NO_CHECK`](Assertions::NO_CHECK) if no rank will want a lock that conflicts. None
    /// is then taken, so if that is false, accesses may conflict.
    #[inline]
    pub fn lock_with<'env, R>(
        &'env self,
        rank: usize,
        lock: Lock,
        assertions: Assertions,
        body: impl for<'scope> FnOnce(Target<'scope, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let (raw, destination) = (&self.parts.raw, Destination::Rank(rank as i64));
        // The raw layer explains a rank that does not exist.
        let _pass = (rank < self.size()).then(|| self.parts.gate.lock(rank)).transpose()?;
        let kind = if lock == Lock::Shared { LockKind::Shared } else { LockKind::Exclusive };
        raw.lock(kind, destination, assertions)?;
        within(raw.runtime(), || body(self.epoch().target(rank)), || raw.unlock(destination))
    }

    /// [`lock`](Self::lock), shared, on every rank. It costs nothing at the ranks that `body` does not access.
    pub fn lock_all<'env, R>(
        &'env self,
        body: impl for<'scope> FnOnce(Epoch<'scope, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.lock_all_with(Assertions::empty(), body)
    }

    /// [`lock_all`](Self::lock_all), with the assertion of [`lock_with`](Self::lock_with).
    pub fn lock_all_with<'env, R>(
        &'env self,
        assertions: Assertions,
        body: impl for<'scope> FnOnce(Epoch<'scope, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let (raw, _pass) = (&self.parts.raw, self.parts.gate.open(ACCESS)?);
        raw.lock_all(assertions)?;
        within(raw.runtime(), || body(self.epoch()), || raw.unlock_all())
    }

    /// Calls `body` between two fences. Collective. Its operations come after all that the ranks did before, and
    /// afterwards every rank's are complete at this one.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let halo = world.allocate_window::<f64>(2)?;
    /// let edge = [1.0, 2.0];
    /// halo.fence(|epoch| epoch.target((world.rank() + 1) % world.size()).put(&edge, 0))?;
    /// assert_eq!(halo.local().to_vec(), edge);
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// Nothing can be waited for in it:
    ///
    /// ```compile_fail,E0599
    /// # ironrail::run(|world| {
    /// world.allocate_window::<f64>(2)?.fence(|epoch| epoch.target(0).read_value(0))?;
    /// # Ok(()) });
    /// ```
    pub fn fence<'env, R>(
        &'env self,
        body: impl for<'scope> FnOnce(Epoch<'scope, 'env, T, Active>) -> Result<R>,
    ) -> Result<R> {
        self.fence_with(Assertions::empty(), body)
    }

    /// [`fence`](Self::fence), with [`NO_STORE`](Assertions::NO_STORE) or [`NO_PUT`](Assertions::NO_PUT) for the first
    /// of the two. That one always has `NO_PRECEDE`, and the second `NO_SUCCEED`, since the closure makes them true.
    pub fn fence_with<'env, R>(
        &'env self,
        assertions: Assertions,
        body: impl for<'scope> FnOnce(Epoch<'scope, 'env, T, Active>) -> Result<R>,
    ) -> Result<R> {
        let (raw, _pass) = (&self.parts.raw, self.parts.gate.open(ACCESS | EXPOSURE)?);
        raw.fence(assertions.difference(Assertions::NO_SUCCEED) | Assertions::NO_PRECEDE)?;
        within(raw.runtime(), || body(self.epoch()), || raw.fence(Assertions::NO_SUCCEED))
    }

    /// Calls `body`, which can access `targets`, each of which [exposes](Self::expose) its part to this rank
    /// (`MPI_Win_start` and `MPI_Win_complete`).
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
    /// let (origins, targets) = (world.group().include([left])?, world.group().include([right])?);
    /// let window = world.allocate_window::<usize>(1)?;
    /// window.expose(&origins, |_| window.access(&targets, |epoch| epoch.target(right).put(&rank, 0)))?;
    /// assert_eq!(window.local().get(0)?, left);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn access<'env, R>(
        &'env self,
        targets: &Group,
        body: impl for<'scope> FnOnce(Epoch<'scope, 'env, T, Active>) -> Result<R>,
    ) -> Result<R> {
        self.access_with(targets, Assertions::empty(), body)
    }

    /// [`access`](Self::access), with [`NO_CHECK`](Assertions::NO_CHECK) if every target is already in
    /// [`expose_with`](Self::expose_with) and has asserted the same. If that is false, accesses may conflict, and an
    /// epoch may never end.
    pub fn access_with<'env, R>(
        &'env self,
        targets: &Group,
        assertions: Assertions,
        body: impl for<'scope> FnOnce(Epoch<'scope, 'env, T, Active>) -> Result<R>,
    ) -> Result<R> {
        let (raw, _pass) = (&self.parts.raw, self.parts.gate.open(ACCESS)?);
        raw.start(&targets.0, assertions)?;
        within(raw.runtime(), || body(self.epoch()), || raw.complete())
    }

    /// Lets `origins` [`access`](Self::access) this rank's part, calls `body`, and waits until they have all finished
    /// (`MPI_Win_post` and `MPI_Win_wait`). `body` can [ask](Exposure::test) whether they have.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let (window, everyone) = (world.allocate_window::<u8>(1)?, world.group());
    /// window.expose(&everyone, |exposure| {
    ///     window.access(&everyone, |epoch| epoch.target(0).put(&7, 0))?;
    ///     while !exposure.test()? {
    ///         // compute here
    ///     }
    ///     Ok(())
    /// })?;
    /// assert_eq!(window.local().get(0)?, 7);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn expose<R>(&self, origins: &Group, body: impl FnOnce(&Exposure<'_>) -> Result<R>) -> Result<R> {
        self.expose_with(origins, Assertions::empty(), body)
    }

    /// [`expose`](Self::expose), with [`NO_STORE`](Assertions::NO_STORE), [`NO_PUT`](Assertions::NO_PUT), or the
    /// [`NO_CHECK`](Assertions::NO_CHECK) of [`access_with`](Self::access_with), which saves a message to each origin.
    pub fn expose_with<R>(
        &self,
        origins: &Group,
        assertions: Assertions,
        body: impl FnOnce(&Exposure<'_>) -> Result<R>,
    ) -> Result<R> {
        let (raw, _pass) = (&self.parts.raw, self.parts.gate.open(EXPOSURE)?);
        raw.post(&origins.0, assertions)?;
        let exposure = Exposure { open: Mutex::new(Some(raw)) };
        within(raw.runtime(), || body(&exposure), || exposure.wait())
    }

    #[inline]
    fn epoch<'scope, Mode>(&self) -> Epoch<'scope, '_, T, Mode> {
        let (raw, scale) = (&self.parts.raw, self.parts.scale);
        Epoch { raw, scale, scope: PhantomData, env: PhantomData, kind: PhantomData }
    }
}

/// Calls `body` and then, however that ends, `close`.
#[inline]
fn within<R>(runtime: &Runtime, body: impl FnOnce() -> Result<R>, close: impl Fn() -> Result<()>) -> Result<R> {
    struct Unwinding<'a, Close: Fn() -> Result<()>>(&'a Runtime, &'a Close);

    impl<Close: Fn() -> Result<()>> Drop for Unwinding<'_, Close> {
        fn drop(&mut self) {
            give_up(self.0, self.1, PANIC_EXIT_CODE, "the program panicked".into());
        }
    }

    let unwinding = Unwinding(runtime, &close);
    let outcome = body();
    mem::forget(unwinding);
    match outcome {
        Ok(value) => close().map(|()| value),
        Err(error) => {
            give_up(runtime, &close, 1, error.to_string());
            Err(error)
        }
    }
}

/// Closes an epoch, or else ends the job. The ranks that it waits for may be waiting for the one that has failed.
#[cold]
fn give_up(runtime: &Runtime, close: &dyn Fn() -> Result<()>, exit_code: i32, cause: String) {
    thread::scope(|threads| {
        let (_closing, closed) = mpsc::channel::<()>();
        let _unwatched_if_there_is_no_thread = thread::Builder::new().spawn_scoped(threads, move || {
            if closed.recv_timeout(GRACE) == Err(RecvTimeoutError::Timeout) {
                runtime.abort(exit_code, &format!("{cause}; its epoch had not ended {} s later", GRACE.as_secs()));
            }
        });
        let _hidden_by_the_cause = close();
    });
}
