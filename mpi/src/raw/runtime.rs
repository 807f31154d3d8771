//! One rank's MPI.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use ironrail_bootstrap::hotline::Matter;
use ironrail_bootstrap::{Job, Settings};
use ironrail_collectives::{Draft, Library};
use ironrail_transport::{Endpoint, tcp_addresses};
use parking_lot::Mutex;

use super::buffered::Outbox;
use super::dynamic::Abroad;
use super::fault::Sentry;
use super::handler::Registry;
use super::reactor::Reactor;
use super::strays::Strays;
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
    pub(super) const ALL: [ThreadLevel; 4] = [Self::Single, Self::Funneled, Self::Serialized, Self::Multiple];

    pub(super) fn name(self) -> &'static str {
        match self {
            ThreadLevel::Single => "MPI_THREAD_SINGLE",
            ThreadLevel::Funneled => "MPI_THREAD_FUNNELED",
            ThreadLevel::Serialized => "MPI_THREAD_SERIALIZED",
            ThreadLevel::Multiple => "MPI_THREAD_MULTIPLE",
        }
    }
}

const WARY: u8 = 1;
const TRACED: u8 = 2;

fn detours(settings: &Settings, is_quiesced: bool) -> u8 {
    let is_wary = is_quiesced || settings.survive || settings.check;
    (if is_wary { WARY } else { 0 }) | (if settings.trace.is_empty() { 0 } else { TRACED })
}

/// One rank's MPI. It is never freed, so communicators and requests reach it without counting references; its end
/// releases all but this shell.
pub struct Runtime {
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) library: Arc<Library>,
    pub(super) outbox: Mutex<Outbox>,
    pub(super) strays: Mutex<Strays>,
    pub(super) registry: Mutex<Registry>,
    pub(super) windows: Mutex<Windows>,
    pub(super) abroad: Abroad,
    pub(super) reactor: Reactor,
    pub(super) settings: Settings,
    pub(super) sentry: Sentry,
    /// Why calls take the slow paths, if they do.
    detours: AtomicU8,
    is_quiesced: AtomicBool,
    chores: AtomicUsize,
    /// `MPI_COMM_WORLD` and `MPI_COMM_SELF`, which point back here and so are set last.
    predefined: OnceLock<[Arc<Comm>; 2]>,
    /// What `MPI_Init_thread` was asked for, and by which thread.
    world_model: OnceLock<(ThreadLevel, ThreadId)>,
}

impl Runtime {
    /// Starts one rank of `job`, and touches no process-wide state unless it is traced.
    pub(crate) fn open(job: Arc<dyn Job>, settings: &Settings) -> Result<&'static Runtime> {
        let (mut settings, leads, refused) = (settings.clone(), job.rank() == 0, |cause| error!(Other, "{cause}"));
        let draft = Draft::new(&mut settings, job.size(), leads).map_err(refused)?;
        let finished = if leads { Ok(draft.publish(&*job).map_err(refused)?) } else { Err(draft) };
        let (abroad, sentry) = (Abroad::new(&*job)?, Sentry::new(&*job, &settings)?);
        begin_trace(&*job, &settings).map_err(refused)?;
        let endpoint = Endpoint::open(job, &settings).map_err(Error::transport)?;
        let runtime: &'static Runtime = Box::leak(Box::new(Runtime {
            library: finished.or_else(|draft| draft.adopt(endpoint.job())).map_err(refused)?,
            endpoint,
            outbox: Mutex::default(),
            strays: Mutex::default(),
            registry: Mutex::default(),
            windows: Mutex::default(),
            detours: detours(&settings, false).into(),
            is_quiesced: false.into(),
            sentry,
            settings,
            predefined: OnceLock::new(),
            abroad,
            chores: AtomicUsize::new(0),
            reactor: Reactor::default(),
            world_model: OnceLock::new(),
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
        runtime.sentry.start(runtime).map(|()| runtime)
    }

    pub(super) fn start_world(&self, level: ThreadLevel) {
        _ = self.world_model.set((level, thread::current().id()));
    }

    /// Ends what [`open`](Self::open) started. Every step is taken even if one fails, since other ranks wait for them.
    ///
    /// # Safety
    /// No other thread is in MPI, and the runtime, its communicators and its requests are afterwards only dropped.
    pub(crate) unsafe fn close(&self) -> Result<()> {
        ironrail_trace::end();
        self.sentry.begin_to_leave();
        self.endpoint.watch_until(|| self.chores.load(Ordering::Acquire) == 0);
        self.detach_strays();
        self.reactor.stop(&self.endpoint);
        let flushed = self.flush_all_buffers();
        self.leave_windows();
        self.come_home();
        let closed = self.endpoint.close().map_err(Error::transport);
        self.sentry.relieve();
        self.library.close();
        if self.settings.stats {
            self.print_stats();
        }
        let left = self.endpoint.job().finalize().map_err(|cause| error!(Other, "{cause}"));
        self.sentry.stop();
        flushed.and(closed).and(left)
    }

    /// `MPIX_Quiesce`: waits until nothing is on its way, and closes the adapters and the network's sockets. All the job's
    /// ranks call it, while no other thread is in MPI.
    pub fn quiesce(&self) -> Result<()> {
        self.set_quiesced(true, Endpoint::quiesce).map(|()| self.library.quiesce())
    }

    /// `MPIX_Resume`, which undoes [`quiesce`](Self::quiesce). If it fails it does so on every rank, and may be called again.
    pub fn resume(&self) -> Result<()> {
        self.set_quiesced(false, Endpoint::resume).map(|()| self.library.resume())
    }

    fn set_quiesced(
        &self,
        is: bool,
        step: fn(&Arc<Endpoint>, &Settings) -> ironrail_transport::Result<()>,
    ) -> Result<()> {
        let _note = self.note_wait(self.world().whole().context(), Matter::Collective);
        step(&self.endpoint, &self.settings).map_err(Error::transport)?;
        self.is_quiesced.store(is, Ordering::Relaxed);
        self.detours.store(detours(&self.settings, is), Ordering::Relaxed);
        Ok(())
    }

    /// Whether it survives, checks or is quiesced.
    #[inline(always)]
    pub(super) fn is_wary(&self) -> bool {
        self.detours.load(Ordering::Relaxed) & WARY != 0
    }

    /// Whether it is wary or traced, by one test.
    #[inline(always)]
    pub(super) fn has_detour(&self) -> bool {
        self.detours.load(Ordering::Relaxed) != 0
    }

    pub(super) fn check_not_quiesced(&self) -> Result<()> {
        match self.is_quiesced.load(Ordering::Relaxed) {
            true => Err(error!(Other, "the job has been quiesced; resume it before it communicates")),
            false => Ok(()),
        }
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
        self.world_model.get().map_or(ThreadLevel::Multiple, |&(level, _)| level)
    }

    /// Whether this thread started MPI.
    pub fn is_main_thread(&self) -> bool {
        self.world_model.get().is_some_and(|&(_, main)| main == thread::current().id())
    }

    /// Which of the launcher's programs this rank runs (`MPI_APPNUM`).
    pub fn app_number(&self) -> u32 {
        self.endpoint.job().app_number()
    }

    /// Has the threads that wait look again, after an [activity](super::Activity) has completed by itself.
    pub fn nudge(&self) {
        self.endpoint.nudge();
    }

    /// Keeps MPI from ending, for work on another thread.
    pub fn chore(&'static self) -> Chore {
        self.chores.fetch_add(1, Ordering::Relaxed);
        Chore(self)
    }

    /// Ends the whole job with an exit code. `message` says why.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        let job = self.endpoint.job();
        job.abort(code, &format!("ironrail: rank {}: {message}", job.rank()))
    }
}

/// From [`Runtime::chore`]. Dropping it [nudges](Runtime::nudge).
pub struct Chore(&'static Runtime);

impl Drop for Chore {
    fn drop(&mut self) {
        self.0.nudge();
        self.0.chores.fetch_sub(1, Ordering::Release);
    }
}

fn begin_trace(job: &dyn Job, settings: &Settings) -> std::result::Result<(), String> {
    if settings.trace.is_empty() {
        return Ok(());
    }
    let identity = ironrail_trace::Identity {
        rank: job.rank(),
        ranks: job.size(),
        host: super::processor_name(),
        addresses: tcp_addresses(&settings.tcp).unwrap_or_default().into_iter().map(|(_, address)| address).collect(),
        program: std::env::args_os().next().unwrap_or_default().to_string_lossy().into(),
    };
    ironrail_trace::begin(settings.trace.as_ref(), identity, settings.trace_mib << 20)
}

/// In one write, so that ranks do not interleave, and without `eprint!`'s panic on a closed stream.
fn print_error(text: &str) {
    let _nowhere_to_report = std::io::stderr().write_all(text.as_bytes());
}
