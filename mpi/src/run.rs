//! The start and the end of MPI, and the rule that a rank which fails takes the job with it.

use std::any::Any;
use std::fmt::Write as _;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::raw::{self, Attachment, Runtime};
use crate::{Communicator, Result};

/// What a Rust program exits with when it panics.
pub(crate) const PANIC_EXIT_CODE: i32 = 101;

/// Joins the job, calls `main` with the communicator of all its ranks, and leaves the job together with them.
///
/// A program that no launcher started is a job of one rank. Any thread may call MPI at any time.
///
/// If `main` returns an error or panics, the other ranks may be waiting for this one, so the whole job is ended: the
/// cause is printed, and the exit code is 1 or 101. The errors that `run` itself returns are those of joining and
/// leaving, such as a bad `IRONRAIL_*` setting, or a second call in one process.
///
/// ```
/// let size = ironrail::run(|world| {
///     println!("rank {} of {} on {}", world.rank(), world.size(), ironrail::processor_name());
///     Ok(world.size())
/// })?;
/// assert_eq!(size, 1);
/// assert!(ironrail::run(|_| Ok(())).is_err());
/// # Ok::<(), ironrail::Error>(())
/// ```
///
/// Nothing that can communicate gets out of `main`, by its result or by another thread:
///
/// ```compile_fail
/// let kept = ironrail::run(|world| Ok(world.duplicate()?)).unwrap();
/// ```
///
/// ```compile_fail,E0521
/// ironrail::run(|world| {
///     let copy = world.duplicate()?;
///     std::thread::spawn(move || copy.barrier());
///     Ok(())
/// });
/// ```
pub fn run<T>(main: impl FnOnce(&Communicator<'_>) -> Result<T, Box<dyn std::error::Error>>) -> Result<T> {
    let runtime = raw::init_private()?;
    runtime.budget().attach(Attachment::Automatic)?;
    let world = Communicator::new(runtime.world().clone());
    let value = abort_on_panic(runtime, "the program", || {
        main(&world).unwrap_or_else(|error| runtime.abort(1, &with_causes(&*error)))
    });
    // SAFETY: all that could reach the runtime carried the lifetime that `main` was given, which has ended.
    unsafe { raw::end_world(runtime) }.map(|()| value)
}

/// Calls `work`, which belongs to `culprit`, and ends the job if it panics.
#[inline]
pub(crate) fn abort_on_panic<T>(runtime: &Runtime, culprit: &str, work: impl FnOnce() -> T) -> T {
    // Unwind safety is moot: nothing runs after the panic.
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| abort_after(runtime, culprit, &*panic))
}

#[cold]
fn abort_after(runtime: &Runtime, culprit: &str, panic: &(dyn Any + Send)) -> ! {
    let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    runtime.abort(PANIC_EXIT_CODE, &format!("{culprit} panicked: {}", text.unwrap_or("no message")))
}

fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let _infallible = write!(text, ": {cause}");
    }
    text
}
