//! The face of the transport: a process's connection to its job.

mod annex;
mod attendance;
mod datagrams;
mod express;
mod faults;
mod life;
mod pause;
mod progress;
mod remote;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use ironrail_bootstrap::settings::Emulation;
use ironrail_bootstrap::{HostId, Job};
use ironrail_datatype::Buffer;
use parking_lot::{Mutex, RwLock};

pub use self::annex::{Annex, AnnexDraft};
pub use self::attendance::Attendance;
pub use self::faults::Survey;
use self::pause::Pause;
use crate::bedroom::Bedroom;
use crate::channel::rc::{Access, Registrar};
use crate::channel::{Acceptance, Router, Urgency};
use crate::counters::Counters;
use crate::engine::{Engine, Task, Work};
use crate::error::Result;
use crate::helper::{Helper, Need, Post};
use crate::ownership::{Guard, Ownership};
use crate::protocol::{Message, Mode, Outbound, Policy};
use crate::request::{Record, Request, Status, Ticket};
use crate::team::{ContextId, Members, Pattern, PeerId, Rank, Route, Team};

/// Sends and receives for one rank. Any thread may call any method at any time.
///
/// Routes, patterns, messages and requests belong to the endpoint whose teams and calls made them.
pub struct Endpoint {
    /// Locked only to start it and to end it.
    helper: Mutex<Option<Helper>>,
    engine: Ownership<Engine>,
    post: Arc<Post>,
    bedroom: Arc<Bedroom>,
    job: Arc<dyn Job>,
    router: Router,
    policy: Policy,
    emulation: Emulation,
    /// For the program's threads, and for the helper.
    registrars: RwLock<Option<[Registrar; 2]>>,
    pause: Mutex<Pause>,
    survives: bool,
    next_context: AtomicU64,
    /// The first number that no peer has had.
    next_peer: AtomicU32,
    oversubscribed: bool,
    /// Whether other ranks, or a software adapter, need this CPU.
    courteous: AtomicBool,
    /// How long a waiter polls before it sleeps.
    spin: Duration,
    /// How much longer, if nobody else wants the CPU.
    linger: Duration,
    /// For how many more waits the CPU counts as wanted.
    abstinence: AtomicU32,
}

impl Endpoint {
    /// The job that this rank belongs to.
    pub fn job(&self) -> &dyn Job {
        &*self.job
    }

    /// The team of all the job's ranks.
    pub fn world(&self) -> Team {
        Team::new(Members::range(0..self.job.size()), Rank(self.job.rank()), ContextId::WORLD)
    }

    /// The team of this rank alone.
    pub fn alone(&self) -> Team {
        Team::new(Members::range(self.job.rank()..self.job.rank() + 1), Rank(0), ContextId::ALONE)
    }

    /// A context that no other call, on any rank, gives. A team's leader makes one and tells the other members, who may
    /// be sent messages in it before they hear.
    pub fn new_context(&self) -> ContextId {
        if self.router.is_guest(PeerId(self.next_peer.load(Relaxed) - 1)) {
            return ContextId::random();
        }
        ContextId::new(PeerId(self.job.rank()), self.next_context.fetch_add(1, Relaxed))
    }

    /// The host of each of these peers, numbered in the order in which they first appear. So all of them get the same
    /// answer. Processes of different jobs count as on different hosts.
    pub fn hosts_of(&self, peers: &Members) -> Vec<HostId> {
        let host_of = |peer: PeerId| match self.router.wing_of(peer) {
            Some(wing) => (true, wing.hosts[wing.inside(peer).index()]),
            None if self.router.is_guest(peer) => (true, HostId(u32::MAX)),
            None => (false, self.job.host_of(peer.0)),
        };
        HostId::number(peers.iter().map(host_of))
    }

    /// Whether this host has more ranks than CPUs for them. All its ranks agree.
    #[inline]
    pub fn is_oversubscribed(&self) -> bool {
        self.oversubscribed
    }

    /// What has been sent, by channel and protocol.
    pub fn counters(&self) -> BTreeMap<String, u64> {
        let mut counters = Counters::default();
        self.engine.own().report(&mut counters);
        self.post.report(&mut counters);
        counters.0
    }

    /// [`Self::send`] for any thread, buffer and channel.
    #[inline(always)]
    unsafe fn send_generally(&self, route: Route, buffer: Buffer, mode: Mode) -> Result<()> {
        // SAFETY: the request is complete before this returns.
        let request = unsafe { self.launch(route, buffer, mode, Urgency::Now) };
        if request.is_immediate() {
            std::mem::forget(request);
            return Ok(());
        }
        let _attendance = self.attend();
        self.wait(request).map(drop)
    }

    #[inline(always)]
    unsafe fn start_send_generally(&self, route: Route, buffer: Buffer, mode: Mode) -> Request {
        // SAFETY: as the caller promises.
        let request = unsafe { self.launch(route, buffer, mode, Urgency::NextPoll) };
        if !request.is_immediate() {
            self.leave();
        }
        request
    }

    #[inline(always)]
    unsafe fn launch(&self, route: Route, buffer: Buffer, mode: Mode, urgency: Urgency) -> Request {
        if mode == Mode::Standard
            && let Some(mut engine) = self.engine.try_own()
        {
            let Engine { protocol, channels, .. } = &mut *engine;
            // SAFETY: as the caller promises.
            match unsafe { protocol.send_now(channels, route, buffer, urgency) } {
                Acceptance::Sent if channels.need() == Need::Nothing => return Request::COMPLETE,
                Acceptance::Sent => return self.see_off(engine),
                Acceptance::Held => return Self::hold(&mut engine, route.peer),
                Acceptance::Refused => {}
            }
        }
        self.queue_send(route, buffer, mode)
    }

    /// Completes a send whose channel may have to make it again while the program is away.
    #[inline(never)]
    fn see_off(&self, engine: Guard<'_, Engine>) -> Request {
        engine.duty.note(engine.channels.need());
        drop(engine);
        self.leave();
        Request::COMPLETE
    }

    #[inline(never)]
    fn hold(engine: &mut Engine, to: PeerId) -> Request {
        let (request, ticket) = engine.pool.issue(Record::new(None, Buffer::EMPTY));
        engine.protocol.hold(to, ticket);
        engine.stir();
        engine.duty.note(Need::Everything);
        request
    }

    #[inline(never)]
    fn queue_send(&self, route: Route, buffer: Buffer, mode: Mode) -> Request {
        let may_register = self.router.adapter().copies || self.router.is_guest(route.peer);
        // SAFETY: the caller of the send lends the datatype, and a buffer that is registered first is not empty.
        let register = |(path, limits)| unsafe {
            let is_first = self.policy.registers_first(path, limits, buffer);
            is_first.then(|| self.register(route.peer, buffer, 0..buffer.len(), Access::Source))?
        };
        let registration = may_register.then(|| self.router.route(route.peer)).and_then(register);
        self.submit(Record::new(None, buffer), |ticket| Work::Send(Outbound::new(route, mode, registration, ticket)))
    }

    #[inline(always)]
    unsafe fn receive_generally(&self, pattern: Pattern, buffer: Buffer) -> Result<Status> {
        let mut record = Record::new(Some(pattern), buffer);
        // SAFETY: the wait below neither returns nor unwinds before the record is complete.
        let ticket = unsafe { record.ticket() };
        match self.engine.try_own() {
            Some(mut engine) => engine.receive(pattern, ticket),
            None => self.engine.submit(Work::Receive(pattern, ticket)),
        }
        if record.is_complete() {
            self.leave()
        } else {
            self.wait_for(&record)
        }
        record.take_outcome()
    }

    #[inline(always)]
    unsafe fn start_receive_generally(&self, pattern: Pattern, buffer: Buffer) -> Request {
        let record = Record::new(Some(pattern), buffer);
        let Some(mut engine) = self.engine.try_own() else {
            return self.start(record, |ticket| Work::Receive(pattern, ticket));
        };
        let (request, ticket) = engine.pool.issue(record);
        engine.start_receive(pattern, ticket);
        if engine.protocol.unregistered.is_empty() {
            drop(engine);
        } else {
            // The adapter can then move the message while the caller computes.
            self.register_next(engine);
        }
        self.leave();
        request
    }

    /// Why no further message will fit the pattern, if none will.
    pub fn hindrance(&self, pattern: Pattern) -> Option<Box<crate::Error>> {
        self.engine.own().protocol.hindrance(pattern)
    }

    /// The oldest message that has arrived and fits the pattern. This makes no progress.
    pub fn probe(&self, pattern: Pattern) -> Option<Status> {
        self.engine.own().protocol.probe(pattern)
    }

    /// Takes the message that [`Self::probe`] would find, so that no receive can match it.
    pub fn claim(&self, pattern: Pattern) -> Option<Message> {
        self.engine.own().protocol.claim(pattern)
    }

    /// Starts to receive a claimed message.
    ///
    /// # Safety
    /// As for [`Self::start_receive`], and the message is this endpoint's.
    pub unsafe fn start_receive_claimed(&self, message: Message, buffer: Buffer) -> Request {
        self.start(Record::new(None, buffer), |ticket| Work::ReceiveClaimed(message, ticket))
    }

    /// Starts a task. Every call that makes progress advances it, outside the engine and on one thread at a time.
    /// So does the helper, if the task [allows](Task::suits_helper) that.
    pub fn spawn(&self, mut task: Box<dyn Task>) -> Request {
        let first = task.advance(self);
        self.start(Record::new(None, Buffer::EMPTY), |ticket| match first {
            std::task::Poll::Pending => Work::Spawn(task, ticket),
            std::task::Poll::Ready(outcome) => Work::TaskEnded { ticket, outcome, was_minded: false },
        })
    }

    /// Asks that a send or receive be cancelled. It must still be waited for, and its status says whether it was.
    pub fn cancel(&self, request: &Request) {
        let mut engine = self.engine.own();
        // SAFETY: requests belong to the endpoint that made them, as the unsafe calls that start them require.
        unsafe { engine.protocol.cancel(request) };
        engine.follow_up();
        drop(engine);
        // A send to this rank itself is settled at once: one poll takes the question, and one the answer.
        for _ in 0..2 {
            if !request.is_complete() {
                self.poll_owning(self.engine.own());
            }
        }
        self.leave();
    }

    /// Waits until a request is complete, and gives its outcome.
    #[inline(always)]
    pub fn wait(&self, request: Request) -> Result<Status> {
        let Some(record) = request.record() else { return Ok(Status::default()) };
        if !record.is_complete() {
            self.wait_for(record);
        }
        let mut record = request.into_record().expect("it is complete");
        let outcome = record.take_outcome();
        if let Some(mut engine) = self.engine.try_own() {
            engine.pool.recycle(record);
        }
        outcome
    }

    /// Lets an operation run to its end unobserved.
    pub fn detach(&self, request: Request) {
        if !request.is_complete() {
            self.engine.submit(Work::Detach(request));
            self.leave();
        }
    }

    /// As [`Self::submit`], for a caller that may not wait.
    fn start(&self, record: Record, work: impl FnOnce(Ticket) -> Work) -> Request {
        let request = self.submit(record, work);
        self.leave();
        request
    }

    /// Issues a request, and has the engine do the work that goes with it.
    #[inline(never)]
    fn submit(&self, record: Record, work: impl FnOnce(Ticket) -> Work) -> Request {
        let (request, ticket) = match self.engine.try_own() {
            Some(mut engine) => engine.pool.issue(record),
            None => Request::issue(Box::new(record)),
        };
        self.engine.submit(work(ticket));
        request
    }
}
