//! Connections that are made by calling, as rdma_cm makes them.
//!
//! ```text
//!  caller                             callee
//!  call      ────── greeting ──────▶  Signal::Incoming
//!  Accepted  ◀────── reply ─────────  accept
//!            ═══ the first send ═══▶  may send from now on
//! ```

use super::{Address, Fault};

/// The most bytes in a greeting, a reply or a reason. They may arrive with padding behind them.
pub(crate) const MAX_GREETING: usize = ironrail_verbs::MAX_GREETING;

/// What the connection manager has to tell.
pub(crate) enum Signal<Call> {
    /// With its greeting. Anybody may call, and the caller may have given up since.
    Incoming(Call, Vec<u8>),
    /// About the queue pair with this number, which has not been dropped.
    Outcome(u32, Outcome),
    /// No call will be made or taken again.
    Broken(String),
}

/// What became of a call or a connection. After any but `Accepted`, the queue pair is of no more use.
pub(crate) enum Outcome {
    /// With the reply.
    Accepted(Vec<u8>),
    /// With the reason, if one was given.
    Rejected(Vec<u8>),
    /// The callee may only be busy.
    Unanswered,
    /// With the cause, for users.
    Unreachable(String),
    /// The connection has ended, or one that was accepted never began.
    Closed,
}

/// The part of a fabric that is used only if its port [makes calls](super::Port::calls).
pub(crate) trait Calls<Queue> {
    /// One that waits for an answer.
    type Call: Send;

    /// Starts to connect a new queue pair to the port with this address and [service](super::Port::datagram_queue).
    fn call(&mut self, queue: &mut Queue, to: (&Address, u32), greeting: &[u8]) -> Result<(), Fault>;

    /// Connects a new queue pair, on which the caller may send at once. False if the caller has given up, which uses up
    /// the queue pair too.
    fn accept(&mut self, queue: &mut Queue, call: Self::Call, reply: &[u8]) -> Result<bool, Fault>;

    fn reject(&mut self, call: Self::Call, reason: &[u8]);

    /// Whether [`Calls::next_signal`] is worth its system call. This makes none, and is true within milliseconds of a
    /// signal. The fabric's descriptors are readable at once, armed or not.
    fn may_have_signal(&mut self) -> bool;

    fn next_signal(&mut self) -> Option<Signal<Self::Call>>;
}
