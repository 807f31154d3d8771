//! When a process's runtime opens and closes. `MPI_Init` and any number of sessions share one.
//!
//! It opens with the first of them. It closes at `MPI_Finalize` if no session is open then, and otherwise when the process
//! exits: closing is collective over the job, and the end of a session is not.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering};

use ironrail_bootstrap::Settings;
use ironrail_bootstrap::settings::Description;
use parking_lot::Mutex;

use super::{CommId, Runtime, ThreadLevel, dynamic};
use crate::error::{Error, Result, error};

const FRESH: u8 = 0;
const RUNNING: u8 = 1;
const FINALIZED: u8 = 2;

/// That of the world model, which a process goes through once. It changes under [`LIFE`].
static PHASE: AtomicU8 = AtomicU8::new(FRESH);

/// The open runtime. That of the safe API is not here, where it could be kept past its end.
static CURRENT: AtomicPtr<Runtime> = AtomicPtr::new(ptr::null_mut());

static LIFE: Mutex<Life> = Mutex::new(Life { sessions: 0, opener: None, is_exiting: false, overrides: Vec::new() });

struct Life {
    sessions: usize,
    /// The process in which a runtime is open. Its forked copies must leave that alone.
    opener: Option<u32>,
    /// Whether it has called `exit(0)`. Its own exit handlers may still be using MPI.
    is_exiting: bool,
    /// Settings that the program has changed, in order.
    overrides: Vec<(&'static str, String)>,
}

impl Life {
    fn settings(&self) -> Result<Settings, ironrail_bootstrap::Error> {
        let overrides = self.overrides.iter().map(|(name, value)| (name.into(), value.into()));
        Settings::from_vars(std::env::vars_os().chain(overrides))
    }

    fn open(&mut self) -> Result<&'static Runtime> {
        static AT_EXIT: Once = Once::new();
        if self.opener.is_some() {
            return Err(error!(Other, "MPI has already been started in this process, and can be started only once"));
        }
        let job = ironrail_bootstrap::join().map_err(|cause| error!(Other, "{cause}"))?;
        let runtime = Runtime::open(job, &self.settings().map_err(|cause| error!(Other, "{cause}"))?)?;
        self.opener = Some(std::process::id());
        let mut is_first = false;
        AT_EXIT.call_once(|| {
            is_first = true;
            // SAFETY: the function suits the call, and the library is never unloaded.
            unsafe { on_exit(at_exit, ptr::null_mut()) };
        });
        if is_first {
            runtime.greet_parents()?;
        }
        Ok(runtime)
    }

    fn share(&mut self) -> Result<&'static Runtime> {
        let open = runtime().or_else(|_| self.open())?;
        CURRENT.store(ptr::from_ref(open).cast_mut(), Ordering::Release);
        Ok(open)
    }

    /// # Safety
    /// As for [`finalize`].
    unsafe fn close(&mut self, runtime: &Runtime) -> Result<()> {
        // SAFETY: the caller's promise.
        let outcome = unsafe { runtime.close() };
        CURRENT.store(ptr::null_mut(), Ordering::Release);
        self.opener = None;
        outcome
    }

    /// The last of MPI in a process that is exiting, once nothing uses it.
    fn wind_up(&mut self) {
        let is_unused = self.is_exiting && self.sessions == 0 && PHASE.load(Ordering::Acquire) != RUNNING;
        if let Some(runtime) = runtime().ok().filter(|_| is_unused && self.opener == Some(std::process::id())) {
            // SAFETY: everything through which a thread could be in MPI has been finalized.
            if let Err(error) = unsafe { self.close(runtime) } {
                ironrail_bootstrap::warn(format_args!("at exit, {error}"));
            }
        }
        if self.opener.is_none() {
            dynamic::outlast_children();
        }
    }
}

unsafe extern "C" {
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// A process that fails, or that has not finalized, must not wait for others.
extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    if let Some(mut life) = LIFE.try_lock() {
        life.is_exiting = status == 0;
        life.wind_up();
    }
}

fn start_world(level: ThreadLevel, open: fn(&mut Life) -> Result<&'static Runtime>) -> Result<&'static Runtime> {
    let mut life = LIFE.lock();
    if is_initialized() {
        let state = if is_finalized() { "has ended" } else { "has already been started" };
        return Err(error!(Other, "MPI {state} in this process, and can be started only once"));
    }
    let runtime = open(&mut life)?;
    runtime.start_world(level);
    PHASE.store(RUNNING, Ordering::Release);
    Ok(runtime)
}

/// `MPI_Init_thread`: joins the job that started this process, or makes it a job of one rank.
pub fn init(thread_level: ThreadLevel) -> Result<&'static Runtime> {
    start_world(thread_level, Life::share)
}

/// [`init`], for a runtime that [`runtime`] does not give.
pub(crate) fn init_private() -> Result<&'static Runtime> {
    start_world(ThreadLevel::Multiple, Life::open)
}

/// The runtime that [`init`] or a session has opened.
#[inline]
pub fn runtime() -> Result<&'static Runtime> {
    running().ok_or_else(not_running)
}

/// The same, with no error.
#[inline(always)]
pub fn running() -> Option<&'static Runtime> {
    // SAFETY: the pointer is null or was a `&'static Runtime`.
    unsafe { CURRENT.load(Ordering::Acquire).as_ref() }
}

#[cold]
#[inline(never)]
fn not_running() -> Error {
    if is_finalized() {
        error!(Other, "MPI has been finalized; move this call before MPI_Finalize")
    } else {
        error!(Other, "MPI has not been initialized; call MPI_Init first")
    }
}

/// `MPI_Finalize`. Collective over the job, and those connected to it.
///
/// # Safety
/// Unless a session is open, no other thread is in MPI, and the runtime, its communicators and its requests are
/// afterwards only dropped.
pub unsafe fn finalize() -> Result<()> {
    let runtime = runtime().ok().filter(|_| PHASE.load(Ordering::Acquire) == RUNNING).ok_or_else(not_running)?;
    // Libraries clean up in these callbacks, so MPI still runs.
    [runtime.alone(), runtime.world()].iter().try_for_each(|comm| comm.attributes().clear(comm.handle()))?;
    // SAFETY: the caller's promise.
    unsafe { end_world(runtime) }
}

/// # Safety
/// As for [`finalize`].
pub(crate) unsafe fn end_world(runtime: &'static Runtime) -> Result<()> {
    let mut life = LIFE.lock();
    let outcome = if life.sessions == 0 {
        // SAFETY: the caller's promise.
        unsafe { life.close(runtime) }
    } else {
        runtime.wait_for_strays(|stray| stray.session.is_none_or(|session| session == CommId::NONE));
        runtime.budget().flush()
    };
    PHASE.store(FINALIZED, Ordering::Release);
    if life.is_exiting {
        life.wind_up();
    }
    outcome
}

pub(super) fn enter_session() -> Result<&'static Runtime> {
    let mut life = LIFE.lock();
    life.share().inspect(|_| life.sessions += 1)
}

pub(super) fn leave_session() {
    let mut life = LIFE.lock();
    life.sessions -= 1;
    if life.is_exiting {
        life.wind_up();
    }
}

/// Whether any session is open.
pub fn has_sessions() -> bool {
    LIFE.lock().sessions > 0
}

/// Whether [`init`] has been called, even if [`finalize`] has too.
pub fn is_initialized() -> bool {
    PHASE.load(Ordering::Acquire) >= RUNNING
}

/// Whether [`finalize`] has been called.
pub fn is_finalized() -> bool {
    PHASE.load(Ordering::Acquire) == FINALIZED
}

/// Ends the whole job with an exit code, or only this process if MPI is not running. `message` says why.
pub fn abort(code: i32, message: &str) -> ! {
    if let Ok(runtime) = runtime() {
        runtime.abort(code, message);
    }
    ironrail_bootstrap::in_process(&[0])[0].abort(code, &format!("ironrail: {message}"))
}

/// Every setting, with the value that it has or would have in a runtime.
pub fn settings() -> Result<Vec<Description>> {
    match runtime() {
        Ok(runtime) => Ok(runtime.settings.describe()),
        Err(_) => Ok(LIFE.lock().settings().map_err(|cause| error!(Other, "{cause}"))?.describe()),
    }
}

/// Gives a setting a value in place of the environment's. Says `false` if that comes too late, since a runtime is open.
pub fn override_setting(name: &'static str, value: &str) -> Result<bool> {
    let mut life = LIFE.lock();
    if life.opener.is_none() {
        Settings::from_vars([(name, value)]).map_err(|cause| error!(Arg, "{cause}"))?;
        life.overrides.push((name, value.into()));
    }
    Ok(life.opener.is_none())
}
