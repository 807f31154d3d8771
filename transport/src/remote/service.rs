//! Objects of the layers above that live in the engine.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use ironrail_bootstrap::hotline::Matter;
use ironrail_datatype::Buffer;

use super::{Need, Port, Token};
use crate::endpoint::Endpoint;
use crate::engine::Work;
use crate::error::{Error, Result};
use crate::request::{Record, Request, Ticket};
use crate::team::{ContextId, PeerId};

/// Code that runs inside the engine, on whichever thread owns that: one of the program's, or the helper.
///
/// It must not block or call the [`Endpoint`]. No method is called from within another, and threads that wait in
/// [`Endpoint::wait_until`] look again after each.
pub trait Service: Any + Send {
    /// A packet has come from the service that a peer installed in the same context. The payload is not aligned.
    fn on_packet(&mut self, port: &mut Port<'_>, from: PeerId, word: u64, payload: &[u8]);

    /// The operation that was given this token has ended. The value is what an atomic found, and otherwise 0.
    fn on_complete(&mut self, port: &mut Port<'_>, token: Token, outcome: Result<u64>);

    /// A peer cannot be reached any more. Each operation on it fails too, whenever it was started.
    fn on_peer_failed(&mut self, _port: &mut Port<'_>, _peer: PeerId, _error: &Error) {}

    /// Answers [`Port::poll_again`], and says whether anything happened.
    fn on_poll(&mut self, _port: &mut Port<'_>) -> bool {
        false
    }

    /// What it waits for and holds, for the report on a job that hangs.
    fn survey(&self) -> Vec<Matter> {
        Vec::new()
    }

    /// What it needs while the program is away, beyond what its operations and the rank's exposures do. This is asked
    /// after each call.
    fn need(&self) -> Need {
        Need::Nothing
    }
}

/// The way to a service from outside the engine. Dropping it removes the service, whose operations go on unobserved.
pub struct Installed<S: Service> {
    endpoint: Arc<Endpoint>,
    context: ContextId,
    service: PhantomData<fn(S)>,
}

impl<S: Service> Installed<S> {
    /// Has `call` made now, or else before the engine's present owner lets go. One thread's calls keep their order.
    #[inline]
    pub fn tell(&self, call: impl FnOnce(&mut S, &mut Port<'_>) + Send + 'static) {
        let (endpoint, context) = (&*self.endpoint, self.context);
        let Some(mut engine) = endpoint.engine().try_own() else {
            return endpoint.leave_work(Work::Call(Box::new(move |engine| engine.call(context, call))));
        };
        engine.call(context, call);
        engine.stir();
        endpoint.depart(engine);
    }

    /// Waits for the engine, and makes `call`. That wakes no sleeper unless it starts something.
    #[inline]
    pub fn with<R>(&self, call: impl FnOnce(&mut S, &mut Port<'_>) -> R) -> R {
        let mut engine = self.endpoint.engine().own();
        let result = engine.call(self.context, call);
        self.endpoint.depart(engine);
        result
    }
}

impl<S: Service> Drop for Installed<S> {
    fn drop(&mut self) {
        let service = self.endpoint.engine().own().protocol.remote.remove(self.context);
        // What it owns may need the engine.
        drop(service);
    }
}

/// The duty to end a request, with [`Port::keep`].
#[derive(Debug)]
#[must_use]
pub struct Promise(pub(super) Ticket);

impl Endpoint {
    /// Puts a service in the engine. Packets that come for its context before this, or after its removal, are dropped.
    ///
    /// # Panics
    /// If the context is unset, or has a service.
    pub fn install<S: Service>(self: &Arc<Self>, context: ContextId, service: S) -> Installed<S> {
        let mut engine = self.engine().own();
        engine.protocol.remote.install(context, Box::new(service));
        engine.note_need();
        self.depart(engine);
        Installed { endpoint: self.clone(), context, service: PhantomData }
    }

    /// A request for a service of this endpoint to end.
    pub fn promise(&self) -> (Request, Promise) {
        let record = Record::new(None, Buffer::EMPTY);
        let (request, ticket) = match self.engine().try_own() {
            Some(mut engine) => engine.pool.issue(record),
            None => Request::issue(Box::new(record)),
        };
        (request, Promise(ticket))
    }

    /// Adds to one of the [counters](Self::counters).
    pub fn count(&self, name: &'static str, amount: u64) {
        self.engine().own().protocol.remote.count(name, amount);
    }
}
