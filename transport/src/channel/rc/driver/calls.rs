//! Making connections by calls.
//!
//! ```text
//!          starved            accepted: it sends the first notice
//!   Idle ──────────▶ Calling ─────────────────────────────────────▶ Open
//!    ▲ │               │ a lower rank calls too                      ▲
//!    │ │ a call        ▼                                             │ the first notice
//!    │ └───────────▶ Answered ───────────────────────────────────────┘
//!    └── Calling or Answered comes to nothing: a new queue pair
//! ```
//! A greeting and a reply begin with the secret of the rank that reads them. Of two ranks that call each other, the lower
//! has its way. A starved rank calls again and again, since a peer that is computing may not answer, and has not failed.

use bytemuck::{Pod, Zeroable};

use super::Driver;
use crate::channel::rc::line::Stage;
use crate::channel::rc::notice::Card;
use crate::channel::rc::peer::{Link, Peer};
use crate::channel::rc::rail::Rail;
use crate::fabric::{Fabric, MAX_GREETING, Outcome, Remote, Signal};
use crate::team::PeerId;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct Greeting {
    secret: u64,
    from: u32,
    /// Tells the call from those for connections that have been [forgotten](Driver::forget).
    incarnation: u32,
    card: Card,
}

const _: () = assert!(size_of::<Greeting>() <= MAX_GREETING);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct Reply {
    secret: u64,
    /// Where the caller writes its doze flag.
    flag: Remote,
}

/// Why a call is rejected. After any other reason, or none, it is made again.
#[derive(Clone, Copy)]
enum Refusal {
    /// The callee has a connection to the caller, is making one, or is not ready for the next.
    Engaged = 1,
    Stranger,
    /// The callee cannot connect to the caller.
    Unable,
}

/// Reads what may be followed by padding.
fn read<T: Pod>(bytes: &[u8]) -> Option<T> {
    bytes.get(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

impl<F: Fabric> Peer<F> {
    #[cold]
    pub(in crate::channel::rc) fn place_call(&mut self, rail: &mut Rail<F>) {
        let incarnation = rail.incarnation(self.id);
        let greeting = Greeting { secret: self.card.secret, from: rail.rank.0, incarnation, card: rail.card };
        let to = (&self.card.address, self.card.datagram_queue);
        rail.tally.calls += 1;
        self.line.iter_mut().for_each(|line| line.stage = Stage::Calling);
        if let Err(fault) = rail.fabric.call(&mut self.queue, to, bytemuck::bytes_of(&greeting)) {
            self.fail(rail, fault.message);
        }
    }

    fn stage(&self) -> Stage {
        self.line.as_ref().expect("the port makes calls").stage
    }
}

impl<F: Fabric> Driver<F> {
    #[inline(never)]
    pub(super) fn take_signals(&mut self) {
        while let Some(signal) = self.rail.fabric.next_signal() {
            match signal {
                Signal::Incoming(call, greeting) => match self.screen(&greeting) {
                    Ok(caller) => self.answer(caller, call),
                    Err(refusal) => self.rail.fabric.reject(call, &[refusal as u8]),
                },
                Signal::Outcome(queue, outcome) if let Some(&peer) = self.by_queue.get(&queue) => {
                    self.follow_up(peer, outcome);
                }
                Signal::Outcome(..) => {}
                Signal::Broken(why) => {
                    self.rail.fabric.hush();
                    self.is_removed = true;
                    return self.rail.fail(&why);
                }
            }
        }
    }

    /// Decides on a call. If it is to be accepted, the caller has a new queue pair.
    fn screen(&mut self, greeting: &[u8]) -> Result<PeerId, Refusal> {
        let Rail { card, rank, ranks, .. } = self.rail;
        let is_ours = |it: &Greeting| it.secret == card.secret && it.from < ranks && it.from != rank.0;
        let Some(greeting) = read(greeting).filter(is_ours) else {
            self.rail.tally.strangers += 1;
            return Err(Refusal::Stranger);
        };
        let id = PeerId(greeting.from);
        let is_resting = self.unreachable.contains(&id) && self.rail.routes.contains_key(&id);
        if is_resting || greeting.incarnation != self.rail.incarnation(id) {
            return Err(Refusal::Engaged);
        }
        if self.peers.get(id).is_none() && !self.admit(id, Some(greeting.card)) {
            return Err(Refusal::Unable);
        }
        let peer = self.peers.known(id);
        match (&peer.link, peer.stage()) {
            (Link::Failed, _) => Err(Refusal::Unable),
            (Link::Calling, Stage::Idle) => Ok(id),
            (Link::Calling, Stage::Calling) if id.0 > rank.0 => Err(Refusal::Engaged),
            // A rank calls again only when it has given up its last call.
            (Link::Calling, _) => self.start_over(id).then_some(id).ok_or(Refusal::Unable),
            _ => Err(Refusal::Engaged),
        }
    }

    fn answer(&mut self, id: PeerId, call: F::Call) {
        let (peer, rail) = (self.peers.known(id), &mut self.rail);
        peer.open_line(rail, Stage::Answered);
        let reply = Reply { secret: peer.card.secret, flag: rail.flags.offset(id.index()) };
        match rail.fabric.accept(&mut peer.queue, call, bytemuck::bytes_of(&reply)) {
            Ok(true) => {}
            Ok(false) => _ = self.start_over(id),
            Err(fault) => peer.fail(rail, fault.message),
        }
    }

    fn follow_up(&mut self, id: PeerId, outcome: Outcome) {
        let (peer, rail) = (self.peers.known(id), &mut self.rail);
        let device = &rail.fabric.port().name;
        let stranger = || format!("{device} reached a process of another job at its address: it has ended");
        let cause = match outcome {
            _ if peer.is_broken() => return,
            Outcome::Accepted(reply) => match read::<Reply>(&reply).filter(|it| it.secret == rail.card.secret) {
                Some(reply) => {
                    peer.come_up(rail, reply.flag);
                    peer.open_line(rail, Stage::Open);
                    return peer.notify(rail);
                }
                None => stranger(),
            },
            Outcome::Rejected(reason) if reason.first() == Some(&(Refusal::Stranger as u8)) => stranger(),
            Outcome::Rejected(reason) if reason.first() == Some(&(Refusal::Unable as u8)) => {
                format!("it refused the call from {device}, because it cannot connect to this rank; see its own error")
            }
            Outcome::Unreachable(cause) => cause,
            _ if peer.is_up() => {
                let cause = format!("its connection to {device} was closed: it has ended, or its link has failed");
                rail.fabric.disconnect(&mut peer.queue);
                return peer.lose(rail, cause);
            }
            _ => {
                self.start_over(id);
                return;
            }
        };
        peer.fail(rail, cause);
    }

    /// Replaces the queue pair of a connection that never came up. False if that fails the peer.
    fn start_over(&mut self, id: PeerId) -> bool {
        let (peer, rail) = (self.peers.known(id), &mut self.rail);
        match rail.fabric.create_queue() {
            Ok((queue, queue_id)) => {
                self.by_queue.remove(&peer.queue_id.number);
                self.by_queue.insert(queue_id.number, id);
                (peer.queue, peer.queue_id) = (queue, queue_id);
                peer.reclaim_buffers(rail);
                peer.line.iter_mut().for_each(|line| line.stage = Stage::Idle);
            }
            Err(fault) => peer.fail(rail, fault.message),
        }
        !peer.is_broken()
    }
}
