//! Receives that need more than the transport gives: those from any source in a job that survives, which a death interrupts,
//! and those whose types are checked.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use ironrail_datatype::Datatype;
use ironrail_transport as transport;
use parking_lot::Mutex;

use super::Losses;
use crate::error::{Error, Result, error};
use crate::raw::point_to_point::Incoming;
use crate::raw::{Activity, Comm, Runtime, Status};

/// What a receive is watched for.
#[derive(Clone)]
pub(in crate::raw) struct Vigil {
    runtime: &'static Runtime,
    datatype: Option<Datatype>,
    losses: Option<Arc<Losses>>,
    /// A death leaves it posted, and only ends the wait for it. If not, it is cancelled.
    lingers: bool,
}

struct Watched {
    vigil: Vigil,
    /// `None` only while it is dropped.
    receive: Option<transport::Request>,
    is_interrupted: AtomicBool,
}

/// The receives that a death is to cancel.
#[derive(Default)]
pub(super) struct Wildcards(Mutex<Vec<Weak<Watched>>>);

impl Wildcards {
    fn add(&self, watched: &Arc<Watched>) {
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|watched| watched.strong_count() > 0);
            let live = all.len();
            all.reserve(live);
        }
        all.push(Arc::downgrade(watched));
    }

    pub fn interrupt(&self) {
        let all: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        all.iter().for_each(|watched| watched.cancel_if_bereft());
    }
}

impl Comm {
    /// What this receive must be watched for, if anything. Only one that has a request of its own `may_linger`.
    pub(in crate::raw) fn vigil(&self, incoming: Incoming, datatype: &Datatype, may_linger: bool) -> Option<Vigil> {
        let (runtime, pattern) = (self.runtime(), incoming.pattern?);
        let datatype = runtime.settings.check.then(|| datatype.clone());
        let losses = (pattern.is_wild() && runtime.endpoint.survives()).then(|| self.losses().clone());
        // The safe API's wait gives the buffer back, so there nothing may stay posted.
        let lingers = may_linger && crate::raw::runtime().is_ok();
        (datatype.is_some() || losses.is_some()).then_some(Vigil { runtime, datatype, losses, lingers })
    }
}

impl Vigil {
    /// # Safety
    /// See [Memory](crate::raw#memory).
    pub unsafe fn start(self, incoming: Incoming) -> Arc<dyn Activity> {
        let runtime = self.runtime;
        // SAFETY: the caller's promise.
        let receive = unsafe { incoming.start(runtime) };
        let watched = Arc::new(Watched { vigil: self, receive, is_interrupted: false.into() });
        if watched.vigil.losses.is_some() && !watched.vigil.lingers {
            runtime.sentry.wildcards.add(&watched);
            watched.cancel_if_bereft();
        }
        watched
    }
}

impl Watched {
    fn receive(&self) -> &transport::Request {
        self.receive.as_ref().expect("only a receive with a pattern is watched")
    }

    fn is_bereft(&self) -> bool {
        self.vigil.losses.as_ref().is_some_and(|losses| losses.news().is_some())
    }

    fn cancel_if_bereft(&self) {
        if self.is_bereft() {
            self.is_interrupted.store(true, SeqCst);
            self.vigil.runtime.endpoint.cancel(self.receive());
        }
    }

    fn check_types(&self, status: transport::Status) -> Result<()> {
        match self.vigil.datatype.as_ref().map(|datatype| datatype.stamp(status.len)) {
            Some(own) if own.contradicts(status.stamp) => Err(error!(
                Type,
                "rank {} sent {} bytes of {} with tag {}, and they were received as {own}; give both calls the same types",
                status.source.0,
                status.len,
                status.stamp,
                status.tag.0
            )),
            _ => Ok(()),
        }
    }
}

impl Activity for Watched {
    fn is_complete(&self) -> bool {
        // Another thread may acknowledge the death before this one asks for the outcome.
        if self.vigil.lingers && self.is_bereft() {
            self.is_interrupted.store(true, SeqCst);
        }
        self.receive().is_complete() || self.vigil.lingers && self.is_interrupted.load(SeqCst)
    }

    fn outcome(&self) -> Result<Status> {
        const CAUSE: &str = "a rank has died that this receive from any source might have matched";
        let Some(outcome) = self.receive().outcome() else {
            return Err(error!(ProcFailedPending, "{CAUSE}; acknowledge that and wait again, or cancel the receive"));
        };
        let status = outcome.map_err(Error::transport)?;
        if status.cancelled && !self.vigil.lingers && self.is_interrupted.load(SeqCst) {
            return Err(error!(ProcFailed, "{CAUSE}; acknowledge that, or shrink the communicator"));
        }
        self.check_types(status).map(|()| Status::of_receive(status))
    }

    fn finish(&self) -> Result<Status> {
        let outcome = self.outcome();
        self.is_interrupted.store(false, SeqCst);
        outcome
    }

    fn cancel(&self) -> Result<()> {
        self.renounce();
        Ok(())
    }

    fn renounce(&self) {
        self.vigil.runtime.endpoint.cancel(self.receive());
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        if let Some(receive) = self.receive.take().filter(|receive| !receive.is_complete()) {
            self.vigil.runtime.endpoint.detach(receive);
        }
    }
}
