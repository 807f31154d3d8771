//! Reaching a peer at one of its addresses.
//!
//! ```text
//!   untried ─▶ connecting ─▶ greeted ── a true answer ──▶ the link; all other attempts are dropped
//!      ▲           │            ├────── a false one ────▶ given up
//!      │           └─ refused, or silent for the time-out ─▶ given up
//!      └──────── hung up on, a few times at most ─┘
//! ```
//! An attempt that is slow stays open while the next address is tried. One that has greeted has no time limit while its
//! host is alive, because the peer answers only when it polls.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use rustix::event::epoll::EventFlags;
use rustix::io::{Errno, Result};
use rustix::net::sockopt;

use super::door::{PATIENCE, Visitor};
use super::greeting::{Hearing, Kind, Terms};
use super::socket::{self, Owner, Poller, Socket};

/// How long an address has before the next is tried too: to connect, and then to answer.
const TO_CONNECT: Duration = Duration::from_millis(250);
const TO_ANSWER: Duration = Duration::from_secs(2);

/// How often an address may hang up. A rank does that when strangers crowd its door, and when it is of another job.
const HANG_UPS: u32 = 8;

#[derive(Clone, Copy)]
struct Target {
    terms: Terms,
    hang_ups: u32,
}

struct Attempt {
    target: Target,
    socket: Socket,
    started: Duration,
    /// `None` until we have greeted.
    hearing: Option<Hearing>,
    /// We were away for so long before greeting that the peer may well have hung up.
    was_late: bool,
}

pub(super) struct Call {
    untried: VecDeque<Target>,
    attempts: Vec<Attempt>,
    /// What became of each address that was given up.
    setbacks: Vec<String>,
    /// The peer's own call, which is answered only if ours fails.
    pub rival: Option<Visitor>,
}

pub(super) enum Outcome {
    Pending,
    Answered(Socket, SocketAddr),
    /// With the cause, for users.
    Failed(String),
}

impl Call {
    /// The terms differ only in their addresses, of which the likeliest is first.
    pub fn new(terms: impl Iterator<Item = Terms>) -> Self {
        let untried = terms.map(|terms| Target { terms, hang_ups: 0 }).collect();
        Self { untried, attempts: Vec::new(), setbacks: Vec::new(), rival: None }
    }

    /// Does all that can be done now.
    pub fn advance(&mut self, poller: &Poller, timeout: Duration, now: Duration) -> Outcome {
        loop {
            for mut attempt in std::mem::take(&mut self.attempts) {
                match attempt.advance(now) {
                    Ok(()) => return Outcome::Answered(attempt.socket, attempt.target.terms.dialled),
                    Err(Errno::AGAIN) => self.attempts.push(attempt),
                    Err(Errno::CONNRESET | Errno::PIPE) if attempt.target.hang_ups < HANG_UPS => {
                        let hang_ups = attempt.target.hang_ups + u32::from(!attempt.was_late);
                        self.untried.push_back(Target { hang_ups, ..attempt.target });
                    }
                    Err(error) => self.give_up(attempt.target, error),
                }
            }
            let is_time = self.attempts.last().is_none_or(|latest| latest.is_slow(now));
            let Some(target) = self.untried.pop_front_if(|_| is_time) else { break };
            match dial(&target.terms, poller, timeout) {
                Ok(socket) => {
                    self.attempts.push(Attempt { target, socket, started: now, hearing: None, was_late: false })
                }
                Err(error @ (Errno::MFILE | Errno::NFILE)) if self.attempts.is_empty() => {
                    return Outcome::Failed(format!("cannot open a tcp connection: {}", socket::explain(error)));
                }
                Err(error) => self.give_up(target, error),
            }
        }
        if !self.attempts.is_empty() {
            return Outcome::Pending;
        }
        Outcome::Failed(format!(
            "no address of its takes a tcp connection ({}); if it is alive, name a network that the hosts share in \
             IRONRAIL_TCP_INTERFACES, or ports that their firewalls pass in IRONRAIL_TCP_PORTS",
            self.setbacks.join("; ")
        ))
    }

    fn give_up(&mut self, target: Target, error: Errno) {
        let what = match error {
            Errno::BADMSG => "something else answers there".into(),
            Errno::CONNRESET | Errno::PIPE => "it hangs up, so it is of another job or short of open files".into(),
            _ => socket::explain(error),
        };
        self.setbacks.push(format!("{}: {what}", target.terms.dialled));
    }
}

fn dial(terms: &Terms, poller: &Poller, timeout: Duration) -> Result<Socket> {
    let descriptor = socket::open(terms.dialled)?;
    socket::tune(&descriptor, timeout)?;
    // Until the answer, which is sent into an empty window.
    sockopt::set_tcp_user_timeout(&descriptor, timeout.as_millis() as u32)?;
    match rustix::net::connect(&descriptor, &terms.dialled) {
        Ok(()) | Err(Errno::INPROGRESS) => poller.adopt(descriptor, Owner::Peer(terms.callee), EventFlags::OUT),
        Err(error) => Err(error),
    }
}

impl Attempt {
    /// Would block until the peer has answered.
    fn advance(&mut self, now: Duration) -> Result<()> {
        let terms = &self.target.terms;
        if self.hearing.is_none() {
            self.was_late = now - self.started > PATIENCE / 2;
            terms.greeting(Kind::Call).send(&self.socket)?;
            self.socket.watch(Owner::Peer(terms.callee), EventFlags::IN);
        }
        let answer = self.hearing.get_or_insert_default().hear(&self.socket)?;
        if terms.admit(Kind::Answer, &answer) {
            sockopt::set_tcp_user_timeout(&self.socket, 0)
        } else {
            Err(Errno::BADMSG)
        }
    }

    fn is_slow(&self, now: Duration) -> bool {
        now - self.started >= if self.hearing.is_some() { TO_ANSWER } else { TO_CONNECT }
    }
}
