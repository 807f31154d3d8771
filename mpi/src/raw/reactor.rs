//! Wakes the tasks that await requests. A thread waits for all of them as any caller of a wait would, and so sleeps when
//! nothing happens. It is started by the first future that cannot complete at once.

use std::sync::Arc;
use std::task::Waker;
use std::thread::JoinHandle;

use ironrail_transport::Endpoint;
use parking_lot::{Condvar, Mutex};
use slab::Slab;

use super::{Request, Runtime};
use crate::error::{Result, error};

#[derive(Default)]
pub(super) struct Reactor {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    /// Each with its waker, until that has been woken.
    watched: Slab<(Request, Option<Waker>)>,
    is_stopped: bool,
}

impl State {
    fn is_idle(&self) -> bool {
        self.watched.iter().all(|(_, (_, waker))| waker.is_none())
    }

    fn has_news(&self) -> bool {
        self.watched.iter().any(|(_, (request, waker))| waker.is_some() && request.is_complete())
    }
}

/// A request that the reactor holds.
pub(crate) struct Watch(usize);

impl Reactor {
    pub fn stop(&self, endpoint: &Endpoint) {
        if let Some(thread) = self.thread.lock().take() {
            self.shared.state.lock().is_stopped = true;
            self.shared.has_work.notify_one();
            endpoint.nudge();
            _ = thread.join();
        }
    }
}

fn react(shared: &Shared, endpoint: &Endpoint) {
    loop {
        let mut state = shared.state.lock();
        shared.has_work.wait_while(&mut state, |state| !state.is_stopped && state.is_idle());
        if state.is_stopped {
            return;
        }
        drop(state);
        endpoint.wait_until(|| {
            let state = shared.state.lock();
            state.is_stopped || state.has_news() || state.is_idle()
        });
        let mut state = shared.state.lock();
        let due = state.watched.iter_mut().filter_map(|(_, (request, waker))| waker.take_if(|_| request.is_complete()));
        let due: Vec<_> = due.collect();
        drop(state);
        due.into_iter().for_each(Waker::wake);
    }
}

impl Runtime {
    /// Takes `request` out of its place, until [`unwatch`](Self::unwatch).
    pub(crate) fn watch(&self, request: &mut Request) -> Result<Watch> {
        let Reactor { shared, thread } = &self.reactor;
        if let place @ None = &mut *thread.lock() {
            let (shared, endpoint) = (shared.clone(), self.endpoint.clone());
            let started = ironrail_bootstrap::spawn_thread("ironrail-waker", move || react(&shared, &endpoint));
            *place = Some(started.map_err(|cause| {
                error!(Other, "cannot start the thread that wakes futures: {cause}; raise `ulimit -u`")
            })?);
        }
        Ok(Watch(shared.state.lock().watched.insert((std::mem::replace(request, Request::inactive()), None))))
    }

    /// Says whether the request is complete. If it is not, `waker` is woken when it is.
    pub(crate) fn poll_watched(&self, watch: &Watch, waker: &Waker) -> bool {
        // A waker's code runs outside the lock.
        let (shared, mut waker) = (&self.reactor.shared, Some(waker.clone()));
        let mut state = shared.state.lock();
        let (request, place) = &mut state.watched[watch.0];
        let is_complete = request.is_complete();
        if !is_complete {
            std::mem::swap(place, &mut waker);
            shared.has_work.notify_one();
        }
        drop(state);
        is_complete
    }

    pub(crate) fn unwatch(&self, watch: Watch) -> Request {
        let (request, _waker) = self.reactor.shared.state.lock().watched.remove(watch.0);
        request
    }
}
