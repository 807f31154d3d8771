//! The thread that listens to the launcher, and what it has heard. It sleeps until there is news.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ironrail_bootstrap::hotline::{Hotline, Matter, Motion, Notice, Verdict, Word};
use ironrail_bootstrap::{Job, Settings, spawn_thread};
use ironrail_transport::{ContextId, PeerId};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::vigil::Wildcards;
use crate::error::{ErrorClass, Result, error};
use crate::raw::Runtime;

/// How soon it tries again to clear away what the dead have left.
const MENDING_PAUSE: Duration = Duration::from_millis(1);
/// How long the launcher has to confirm a death that a channel has noticed. It never does if only the network has failed.
const CONFIRMATION: Duration = Duration::from_secs(2);

/// In a job that survives, the peers whose failure a call has reported since [`Sentry::confirm_suspects`].
static SUSPECTS: Mutex<Option<Vec<PeerId>>> = Mutex::new(None);

/// The class of an error that a failed process has caused.
pub(crate) fn note_failure(peer: Option<PeerId>) -> ErrorClass {
    let Some(suspects) = &mut *SUSPECTS.lock() else { return ErrorClass::ProcAborted };
    suspects.extend(peer.filter(|peer| !suspects.contains(peer)));
    ErrorClass::ProcFailed
}

pub(in crate::raw) struct Sentry {
    hotline: Option<Arc<Hotline>>,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// In the launcher's order, which all ranks share. The engine is never taken under this lock.
    dead: Mutex<Vec<PeerId>>,
    has_grown: Condvar,
    deaths: AtomicUsize,
    pub(super) verdicts: Mutex<FxHashMap<Motion, Verdict>>,
    pub(super) wildcards: Wildcards,
    pub(super) is_leaving: AtomicBool,
    /// Pairs of contexts, of which the second is revoked with the first.
    pub(super) dependents: Mutex<Vec<(ContextId, ContextId)>>,
    /// The waits that the transport knows nothing of.
    pub(super) waits: Mutex<Slab<(ContextId, Matter)>>,
    /// Whether the endpoint has closed. A burial holds this, since it may ask the launcher where the rank was.
    is_relieved: Mutex<bool>,
}

impl Sentry {
    pub fn new(job: &dyn Job, settings: &Settings) -> Result<Sentry> {
        let hotline = job.hotline().map(Arc::new);
        if settings.survive && hotline.is_none() && job.size() > 1 {
            return Err(error!(
                Other,
                "IRONRAIL_SURVIVE is set, but this launcher does not say which ranks have died; use `mpiexec --survive` of \
                 this version of Ironrail"
            ));
        } else if settings.survive {
            *SUSPECTS.lock() = Some(Vec::new());
        }
        let (thread, dead, has_grown, deaths, verdicts, wildcards, is_leaving) = Default::default();
        let (dependents, waits, is_relieved) = Default::default();
        Ok(Sentry {
            dependents,
            waits,
            is_relieved,
            hotline,
            thread,
            dead,
            has_grown,
            deaths,
            verdicts,
            wildcards,
            is_leaving,
        })
    }

    pub fn start(&self, runtime: &'static Runtime) -> Result<()> {
        let Some(hotline) = self.hotline.clone() else { return Ok(()) };
        self.say(&Word::Hello)?;
        let thread = spawn_thread("ironrail-sentry", move || runtime.keep_watch(&hotline));
        *self.thread.lock() = Some(thread.map_err(|cause| error!(Other, "cannot start a thread: {cause}"))?);
        if runtime.endpoint.survives() { self.say(&Word::Ready) } else { Ok(()) }
    }

    pub fn begin_to_leave(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
    }

    pub fn relieve(&self) {
        *self.is_relieved.lock() = true;
    }

    pub fn stop(&self) {
        if let Some(thread) = self.thread.lock().take().filter(|_| self.say(&Word::Farewell).is_ok()) {
            _ = thread.join();
        }
    }

    pub(super) fn say(&self, word: &Word) -> Result<()> {
        self.hotline.iter().try_for_each(|hotline| hotline.say(word)).map_err(|cause| error!(Other, "{cause}"))
    }

    #[inline]
    pub(super) fn deaths(&self) -> usize {
        self.deaths.load(Ordering::SeqCst)
    }

    /// The first so many of the dead.
    pub(super) fn dead(&self, deaths: usize) -> Vec<PeerId> {
        self.dead.lock().iter().copied().take(deaths).collect()
    }

    /// Waits until those of the job's ranks that calls have reported as failed are among the dead.
    pub(super) fn confirm_suspects(&self, ranks: u32) {
        let suspects = SUSPECTS.lock().as_mut().map(std::mem::take).unwrap_or_default();
        let is_missing = |dead: &mut Vec<_>| suspects.iter().any(|peer| peer.0 < ranks && !dead.contains(peer));
        self.has_grown.wait_while_until(&mut self.dead.lock(), is_missing, Instant::now() + CONFIRMATION);
    }
}

impl Runtime {
    fn keep_watch(&self, hotline: &Hotline) {
        let mut is_mended = true;
        while let Ok(notice) = hotline.listen((!is_mended).then_some(MENDING_PAUSE)) {
            let is_relieved = self.sentry.is_relieved.lock();
            match notice {
                None => {}
                Some(Notice::Died { .. } | Notice::Revoked { .. }) if *is_relieved => {}
                Some(Notice::Died { ranks, cause }) => {
                    self.bury(ranks.below(self.endpoint.job().size()).map(PeerId).collect(), &cause);
                    is_mended = false;
                }
                Some(Notice::Revoked { context }) => self.revoke_here(ContextId(context)),
                Some(Notice::Verdict(verdict)) => _ = self.sentry.verdicts.lock().insert(verdict.motion, verdict),
                Some(Notice::Inquiry) => _ = hotline.say(&Word::Standing(self.standing())),
                Some(Notice::Farewell) => return,
            }
            is_mended = is_mended || *is_relieved || self.endpoint.mend();
            self.nudge();
        }
    }

    pub(super) fn revoke_here(&self, context: ContextId) {
        self.endpoint.revoke(context);
        let dependents = self.sentry.dependents.lock();
        dependents.iter().filter(|link| link.0 == context).for_each(|link| self.endpoint.revoke(link.1));
    }

    /// The list grows first, so that a program which meets an error finds its cause there.
    fn bury(&self, peers: Vec<PeerId>, cause: &str) {
        self.sentry.dead.lock().extend(&peers);
        self.sentry.deaths.fetch_add(peers.len(), Ordering::SeqCst);
        self.sentry.has_grown.notify_all();
        peers.into_iter().for_each(|peer| self.endpoint.bury(peer, cause));
        self.sentry.wildcards.interrupt();
    }
}
