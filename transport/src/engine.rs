//! The state that one thread at a time advances, and the work that other threads can leave for it.

use std::sync::Arc;
use std::task::Poll;

use crate::bedroom::Bedroom;
use crate::channel::Channels;
use crate::channel::rc::Registration;
use crate::counters::Counters;
use crate::endpoint::Endpoint;
use crate::error::Result;
use crate::helper::{Charge, Duty, Need, SystemAlarm};
use crate::ownership::Serve;
use crate::protocol::{Message, Outbound, Protocol, Token};
use crate::remote::{Port, Service};
use crate::request::{Pool, Request, Status, Ticket};
use crate::team::{ContextId, Pattern};

/// After this many polls that found nothing, some tens of microseconds, the engine has time to spare.
const IDLE_POLLS: u32 = 2048;

/// An operation made of other operations, such as a non-blocking collective. See [`Endpoint::spawn`].
pub trait Task: Send {
    /// Does all that can be done without waiting. It may start operations, and collect those that are complete.
    fn advance(&mut self, endpoint: &Endpoint) -> Poll<Result<()>>;

    /// Whether the helper may advance it, and drop it, while the program computes. It then runs none of the program's
    /// code, and waits for nothing but its own requests. The answer never changes.
    fn suits_helper(&self) -> bool {
        false
    }
}

pub(crate) type Tasks = Vec<(Box<dyn Task>, Ticket)>;

/// What a thread can ask of the engine without owning it.
pub(crate) enum Work {
    Send(Outbound),
    Receive(Pattern, Ticket),
    ReceiveClaimed(Message, Ticket),
    Detach(Request),
    Registered(Token, Option<Registration>),
    /// A read from this process itself has been copied.
    Copied(u32),
    Spawn(Box<dyn Task>, Ticket),
    /// Tasks that were taken out when [`Engine::events`] was `seen`, and have not ended.
    Resume {
        tasks: Tasks,
        seen: u64,
    },
    TaskEnded {
        ticket: Ticket,
        outcome: Result<()>,
        /// Whether it was one of [`Engine::minded`].
        was_minded: bool,
    },
    /// See [`Engine::call`].
    Call(Box<dyn FnOnce(&mut Engine) + Send>),
    /// A thread is leaving MPI. See [`Charge::mind`].
    Mind,
}

pub(crate) struct Engine {
    pub protocol: Protocol,
    pub channels: Channels,
    pub pool: Pool,
    /// Those that no thread is advancing at the moment.
    pub tasks: Tasks,
    /// How many tasks suit the helper, wherever they are.
    minded: usize,
    /// What `events` was when those last had nothing left to do.
    settled: u64,
    /// Counts the occasions on which a request may have completed.
    pub events: u64,
    idle_polls: u32,
    /// Whether a thread sleeps, or is about to, until something happens.
    armed: bool,
    bedroom: Arc<Bedroom>,
    pub duty: Duty,
}

impl Engine {
    pub fn new(protocol: Protocol, channels: Channels, bedroom: Arc<Bedroom>, duty: Duty) -> Self {
        Self {
            protocol,
            channels,
            pool: Pool::default(),
            tasks: Vec::new(),
            minded: 0,
            settled: 0,
            events: 0,
            idle_polls: 0,
            armed: false,
            bedroom,
            duty,
        }
    }

    /// Says whether anything happened.
    #[inline(always)]
    pub fn poll(&mut self) -> bool {
        let mut progressed = self.channels.poll(&mut self.protocol);
        if self.protocol.has_output() {
            progressed |= self.protocol.after_poll() | self.protocol.flush(&mut self.channels);
            self.duty.note(self.need());
        }
        if progressed {
            self.stir();
        } else {
            self.idle_polls = self.idle_polls.wrapping_add(1);
            if self.idle_polls.is_multiple_of(IDLE_POLLS) {
                self.absorb();
            }
        }
        progressed
    }

    /// Whether there may be work to do outside the engine.
    #[inline(always)]
    pub fn has_chores(&self) -> bool {
        self.channels.has_copying() || !self.protocol.unregistered.is_empty() || !self.tasks.is_empty()
    }

    /// The tasks that suit the helper, if anything has happened since they were last advanced.
    pub fn take_helpers_tasks(&mut self) -> Tasks {
        let is_due = self.minded > 0 && self.settled != self.events;
        self.tasks.extract_if(.., |(task, _)| is_due && task.suits_helper()).collect()
    }

    #[inline(always)]
    pub fn receive(&mut self, pattern: Pattern, ticket: Ticket) {
        if self.protocol.post(pattern, ticket) {
            self.follow_up();
        }
    }

    /// As [`Self::receive`], for a caller that may not wait.
    #[inline(always)]
    pub fn start_receive(&mut self, pattern: Pattern, ticket: Ticket) {
        if self.protocol.post(pattern, ticket) { self.follow_up() } else { self.duty.note(Need::Answers) }
    }

    /// Sends what an operation has left in the outbox, and lets sleepers see what it changed.
    #[inline(never)]
    pub fn follow_up(&mut self) {
        if self.protocol.has_output() {
            self.protocol.flush(&mut self.channels);
        }
        self.stir();
        self.duty.note(self.need());
    }

    /// Calls an installed service, and sends what it starts.
    #[inline]
    pub fn call<S: Service, R>(&mut self, context: ContextId, call: impl FnOnce(&mut S, &mut Port<'_>) -> R) -> R {
        let (result, active) = self.protocol.remote.call(context, call);
        if active {
            self.protocol.ask_for_flush();
            self.follow_up();
        } else {
            self.note_need();
        }
        result
    }

    /// Follows a change that may need more of the helper, and that no sleeper waits for.
    pub fn note_need(&mut self) {
        self.duty.note(self.need());
    }

    /// Notes that something has happened.
    #[inline(always)]
    pub fn stir(&mut self) {
        self.events += 1;
        self.idle_polls = 0;
        if self.armed {
            self.disarm();
        }
    }

    /// Prepares for a sleep that ends when something next happens, and gives the night to sleep in.
    pub fn prepare_to_sleep(&mut self) -> u32 {
        self.absorb();
        self.bedroom.furnish(|| self.channels.descriptors());
        self.arm();
        self.bedroom.night()
    }

    #[cold]
    fn absorb(&mut self) {
        self.protocol.absorb();
        self.duty.note(self.need());
    }

    #[cold]
    fn disarm(&mut self) {
        self.armed = false;
        self.channels.disarm();
        self.bedroom.wake_all();
        self.duty.on_disarmed();
    }

    pub fn report(&self, counters: &mut Counters) {
        self.protocol.report(counters);
        self.channels.report(counters);
        self.bedroom.report(counters);
    }
}

impl Serve for Engine {
    type Work = Work;

    fn serve(&mut self, work: Work) {
        match work {
            Work::Send(outbound) => {
                if self.protocol.send(outbound) {
                    self.poll();
                }
            }
            Work::Receive(pattern, ticket) => return self.start_receive(pattern, ticket),
            Work::ReceiveClaimed(message, ticket) => self.protocol.receive_claimed(message, ticket),
            Work::Detach(request) => {
                // SAFETY: the request came from this engine's endpoint, and `&mut self` shows ownership.
                unsafe { request.detach() };
                // Nobody will wait for a send that is being held back until a poll.
                if self.protocol.has_output() {
                    self.poll();
                }
            }
            Work::Registered(token, registration) => self.protocol.on_registered(token, registration),
            Work::Copied(token) => crate::channel::Sink::transfer_ended(&mut self.protocol, token, true),
            Work::Spawn(task, ticket) => {
                self.minded += usize::from(task.suits_helper());
                self.tasks.push((task, ticket));
            }
            Work::Resume { mut tasks, seen } => {
                let are_minded = tasks.iter().any(|(task, _)| task.suits_helper());
                tasks.append(&mut self.tasks);
                self.tasks = tasks;
                if seen == self.events {
                    self.settled = if are_minded { seen } else { self.settled };
                    return;
                }
            }
            Work::TaskEnded { ticket, outcome, was_minded } => {
                self.minded -= usize::from(was_minded);
                match outcome {
                    Ok(()) => ticket.complete(Status::default()),
                    Err(error) => ticket.fail(error),
                }
            }
            Work::Call(call) => call(self),
            Work::Mind => return self.mind(),
        }
        self.follow_up();
    }

    fn on_drained(&mut self) {
        self.mind();
    }
}

impl Charge for Engine {
    type Alarm = SystemAlarm;

    fn duty(&mut self) -> &mut Duty {
        &mut self.duty
    }

    #[inline]
    fn need(&self) -> Need {
        if self.minded > 0 { Need::Everything } else { self.channels.need().max(self.protocol.need()) }
    }

    #[inline(never)]
    fn poll(&mut self) -> bool {
        Engine::poll(self)
    }

    fn acknowledge(&mut self) {
        self.channels.acknowledge();
        self.duty.on_acknowledged();
        // What made a descriptor readable has spent the arming too, so sleepers must make another.
        if self.armed {
            self.disarm();
        }
    }

    fn listen(&mut self) {
        self.channels.listen();
    }

    fn arm(&mut self) {
        self.armed = true;
        self.channels.arm();
    }
}
