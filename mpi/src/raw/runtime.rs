//! The life of MPI in one process.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use ironrail_bootstrap::{Job, Settings};
use ironrail_collectives::{Draft, Library};
use ironrail_transport::Endpoint;
use parking_lot::Mutex;

use super::buffered::Outbox;
use super::handler::Registry;
use super::window::Windows;
use super::{Comm, ErrorHandler};
use crate::error::{Error, Result, error};

/// How a program uses threads. Every level is granted, and they all cost the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    /// There is one thread.
    Single,
    /// Only the thread that started MPI calls it.
    Funneled,
    /// One thread at a time calls MPI.
    Serialized,
    /// Any thread calls MPI at any time.
    Multiple,
}

impl ThreadLevel {
    pub(super) fn name(self) -> &'static str {
        match self {
            ThreadLevel::Single => "MPI_THREAD_SINGLE",
            ThreadLevel::Funneled => "MPI_THREAD_FUNNELED",
            ThreadLevel::Serialized => "MPI_THREAD_SERIALIZED",
            ThreadLevel::Multiple => "MPI_THREAD_MULTIPLE",
        }
    }
}

/// One rank's MPI. It is never freed, so communicators and requests reach it without counting references; its end
/// releases all but this shell.
pub struct Runtime {
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) library: Arc<Library>,
    pub(super) outbox: Mutex<Outbox>,
    pub(super) registry: Mutex<Registry>,
    pub(super) windows: Mutex<Windows>,
    pub(super) settings: Settings,
    /// `MPI_COMM_WORLD` and `MPI_COMM_SELF`, which point back here and so are set last.
    predefined: OnceLock<[Arc<Comm>; 2]>,
    thread_level: ThreadLevel,
    main_thread: ThreadId,
}

const FRESH: u8 = 0;
const STARTING: u8 = 1;
const RUNNING: u8 = 2;
const FINALIZED: u8 = 3;

/// A process joins its job once, whichever API it does so by.
static PHASE: AtomicU8 = AtomicU8::new(FRESH);

/// The runtime between [`init`] and [`finalize`]. That of the safe API is not here, where it could be kept past its end.
static CURRENT: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());

/// `MPI_Init_thread`: joins the job that started this process, or makes it a job of one rank.
pub fn init(thread_level: ThreadLevel) -> Result<&'static Runtime> {
    let runtime = Runtime::join(thread_level)?;
    CURRENT.store(std::ptr::from_ref(runtime).cast_mut(), Ordering::Release);
    Ok(runtime)
}

/// The runtime that [`init`] started.
#[inline]
pub fn runtime() -> Result<&'static Runtime> {
    // SAFETY: the pointer is null or was a `&'static Runtime`.
    unsafe { CURRENT.load(Ordering::Acquire).as_ref() }.ok_or_else(not_running)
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

/// `MPI_Finalize`. Collective over the job.
///
/// # Safety
/// No other thread is in MPI, and the runtime, its communicators and its requests are afterwards only dropped.
pub unsafe fn finalize() -> Result<()> {
    let runtime = runtime()?;
    // Libraries clean up in these callbacks, so MPI still runs.
    [runtime.alone(), runtime.world()].iter().try_for_each(|comm| comm.attributes().clear(comm.handle()))?;
    // SAFETY: the caller's promise.
    let outcome = unsafe { runtime.leave() };
    CURRENT.store(std::ptr::null_mut(), Ordering::Release);
    outcome
}

/// Whether MPI has been started, even if it has since ended.
pub fn is_initialized() -> bool {
    PHASE.load(Ordering::Acquire) >= RUNNING
}

/// Whether MPI has ended.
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

impl Runtime {
    /// Starts this process's one runtime, from its environment.
    pub(crate) fn join(thread_level: ThreadLevel) -> Result<&'static Runtime> {
        if let Err(phase) = PHASE.compare_exchange(FRESH, STARTING, Ordering::AcqRel, Ordering::Acquire) {
            let state = if phase == FINALIZED { "has ended" } else { "has already been started" };
            return Err(error!(Other, "MPI {state} in this process, and can be started only once"));
        }
        let job = ironrail_bootstrap::join().map_err(|cause| error!(Other, "{cause}"))?;
        let settings = Settings::from_env().map_err(|cause| error!(Other, "{cause}"))?;
        let runtime = Runtime::open(job, &settings, thread_level)?;
        PHASE.store(RUNNING, Ordering::Release);
        Ok(runtime)
    }

    /// Starts one rank of `job`, and touches no process-wide state.
    pub(crate) fn open(job: Arc<dyn Job>, settings: &Settings, thread_level: ThreadLevel) -> Result<&'static Runtime> {
        let (mut settings, leads, refused) = (settings.clone(), job.rank() == 0, |cause| error!(Other, "{cause}"));
        let draft = Draft::new(&mut settings, job.size(), leads).map_err(refused)?;
        let finished = if leads { Ok(draft.publish(&*job).map_err(refused)?) } else { Err(draft) };
        let endpoint = Endpoint::open(job, &settings).map_err(Error::transport)?;
        let runtime: &'static Runtime = Box::leak(Box::new(Runtime {
            library: finished.or_else(|draft| draft.adopt(endpoint.job())).map_err(refused)?,
            endpoint,
            outbox: Mutex::default(),
            registry: Mutex::default(),
            windows: Mutex::default(),
            settings,
            predefined: OnceLock::new(),
            thread_level,
            main_thread: thread::current().id(),
        }));
        runtime.library.take_stock(&runtime.endpoint).map_err(super::collective::failure)?;
        runtime.predefined.get_or_init(|| {
            [(runtime.endpoint.world(), "MPI_COMM_WORLD"), (runtime.endpoint.alone(), "MPI_COMM_SELF")].map(
                |(team, name)| {
                    let comm = Comm::new(runtime, team, ErrorHandler::Fatal);
                    comm.set_name(name.as_bytes());
                    comm
                },
            )
        });
        Ok(runtime)
    }

    /// Ends what [`join`](Self::join) started.
    ///
    /// # Safety
    /// As for [`finalize`].
    pub(crate) unsafe fn leave(&self) -> Result<()> {
        // SAFETY: the caller's promise.
        let outcome = unsafe { self.close() };
        PHASE.store(FINALIZED, Ordering::Release);
        outcome
    }

    /// Ends what [`open`](Self::open) started. Every step is taken even if one fails, since other ranks wait for them.
    ///
    /// # Safety
    /// As for [`finalize`].
    pub(crate) unsafe fn close(&self) -> Result<()> {
        let flushed = self.flush_buffer();
        self.leave_windows();
        let closed = self.endpoint.close().map_err(Error::transport);
        self.library.close();
        if self.settings.stats {
            self.print_stats();
        }
        flushed.and(closed).and(self.endpoint.job().finalize().map_err(|cause| error!(Other, "{cause}")))
    }

    /// What has been sent, and by which channels, protocols and algorithms.
    pub fn counters(&self) -> BTreeMap<String, u64> {
        self.endpoint.counters().into_iter().chain(self.library.counters()).collect()
    }

    fn print_stats(&self) {
        let rank = self.endpoint.job().rank();
        let mut lines = String::new();
        for (name, value) in self.counters() {
            let _infallible = writeln!(lines, "ironrail: stats: rank {rank} {name} {value}");
        }
        print_error(&lines);
    }

    /// `MPI_COMM_WORLD`.
    #[inline]
    pub fn world(&self) -> &Arc<Comm> {
        &self.predefined()[0]
    }

    /// `MPI_COMM_SELF`.
    #[inline]
    pub fn alone(&self) -> &Arc<Comm> {
        &self.predefined()[1]
    }

    #[inline]
    fn predefined(&self) -> &[Arc<Comm>; 2] {
        self.predefined.get().expect("`open` sets the communicators before it hands out the runtime")
    }

    /// The level that the program asked for, and was granted.
    pub fn thread_level(&self) -> ThreadLevel {
        self.thread_level
    }

    /// Whether this thread started MPI.
    pub fn is_main_thread(&self) -> bool {
        thread::current().id() == self.main_thread
    }

    /// Which of the launcher's programs this rank runs (`MPI_APPNUM`).
    pub fn app_number(&self) -> u32 {
        self.endpoint.job().app_number()
    }

    /// Ends the whole job with an exit code. `message` says why.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        let job = self.endpoint.job();
        job.abort(code, &format!("ironrail: rank {}: {message}", job.rank()))
    }
}

/// In one write, so that ranks do not interleave, and without `eprint!`'s panic on a closed stream.
fn print_error(text: &str) {
    let _nowhere_to_report = std::io::stderr().write_all(text.as_bytes());
}
