//! One connection: its state, and how it fails.
//!
//! ```text
//! Calling --notice--> Up --only a flag or an empty frame failed--> Lost
//!    |                 |                                            | used again, or visited by the watch
//!    +-----------------+--> Failing <-------------------------------+
//!                              | the sink is told
//!                            Failed
//! ```

use std::collections::VecDeque;

use super::credit::{Account, Credit};
use super::cut::Cutter;
use super::line::Line;
use super::notice::{Card, Timer};
use super::rail::Rail;
use super::ring::{RingReader, RingWriter};
use super::send::Draft;
use super::sgrs::Lists;
use super::work::WorkQueue;
use crate::channel::{Sink, Verb};
use crate::fabric::{Fabric, Failure, Fault, QueueId, Remote};
use crate::team::PeerId;

pub(super) enum Link {
    Calling,
    Up,
    /// Broken, with nothing of value lost. That is how a peer that has finished and left looks, so it is no error yet.
    Lost(String),
    Failing,
    Failed,
}

pub(super) struct Peer<F: Fabric> {
    pub id: PeerId,
    pub link: Link,
    /// Comes before `ring_in`, so that it is dropped before the memory that it writes to.
    pub queue: F::Queue,
    pub queue_id: QueueId,
    /// Notices take the first on a port that has datagrams, and the second on one that makes calls.
    pub route: Option<F::Route>,
    pub line: Option<Box<Line<F>>>,
    pub card: Card,
    /// Made when either side first gathers or scatters.
    pub lists: Option<Box<Lists<F>>>,

    // Towards the peer.
    pub work: WorkQueue,
    pub frames_sent: u64,
    pub credit: Credit,
    pub ring_out: Option<RingWriter>,
    pub draft: Option<Draft>,
    /// The value of [`Rail::polls`] at the last frame, and how many frames have left under that value.
    pub burst: (u64, u32),
    /// Reads and writes that have not all been posted, and how many work requests of any are in the queue.
    pub accesses: VecDeque<(Verb, Cutter)>,
    pub accesses_posted: u32,

    // From the peer.
    pub frames_received: u64,
    pub account: Account,
    pub ring_in: Option<RingReader<F>>,
    /// Frames that came through the shared queue.
    pub sends_received: u32,
    /// Those of them that a ring would have taken, since the peer last had a ring offered or this rank last slept.
    pub small_sends: u32,
    /// Our doze flag in the peer's memory.
    pub flag: Remote,
    /// What we last wrote there.
    pub dozing: bool,

    // Notices.
    pub timer: Option<Timer>,
    /// A notice must go even if a frame has carried the receipt since.
    pub notice_wanted: bool,
    pub listed: Listed,
}

/// Which lists of the agenda the peer is on.
#[derive(Default)]
pub(super) struct Listed {
    pub owed: bool,
    pub borrower: bool,
    pub timed: bool,
    pub transferring: bool,
}

impl<F: Fabric> Peer<F> {
    pub fn new(rail: &mut Rail<F>, id: PeerId, card: Card) -> Result<Peer<F>, Fault> {
        let find_route = || (!rail.fabric.port().calls).then(|| rail.fabric.route(&card.address)).transpose();
        let route = rail.routes.remove(&id).map_or_else(find_route, Ok)?;
        let (queue, queue_id) = rail.fabric.create_queue()?;
        Ok(Peer {
            id,
            link: Link::Calling,
            queue,
            queue_id,
            route,
            line: Line::new(rail)?,
            card,
            lists: None,
            work: WorkQueue::new(rail.fabric.port().iwarp),
            frames_sent: 0,
            credit: Credit::default(),
            ring_out: None,
            draft: None,
            burst: (0, 0),
            accesses: VecDeque::new(),
            accesses_posted: 0,
            frames_received: 0,
            account: Account::default(),
            ring_in: None,
            sends_received: 0,
            small_sends: 0,
            flag: Remote::default(),
            dozing: false,
            timer: None,
            notice_wanted: false,
            listed: Listed::default(),
        })
    }

    #[inline]
    pub fn is_up(&self) -> bool {
        matches!(self.link, Link::Up)
    }

    pub fn is_broken(&self) -> bool {
        !matches!(self.link, Link::Calling | Link::Up)
    }

    /// Whether the layers above wait for anything that this connection has to do.
    pub fn has_cargo(&self) -> bool {
        let transferring = !self.accesses.is_empty() || self.lists.as_ref().is_some_and(|lists| lists.is_busy());
        self.work.has_cargo() || self.draft.is_some() || transferring
    }

    pub fn has_queue(&self, number: u32) -> bool {
        let list_queue = self.lists.as_ref().and_then(|lists| lists.queue.as_ref());
        self.queue_id.number == number || list_queue.is_some_and(|(_, id)| id.number == number)
    }

    /// Handles a failed completion.
    #[cold]
    pub fn work_failed(&mut self, rail: &mut Rail<F>, failure: Failure) {
        if self.is_broken() {
            return;
        }
        let device = &rail.fabric.port().name;
        let cause = match failure {
            Failure::Unanswered => format!(
                "{device} got no answer from it (transport retries exceeded): it has died, or the network between the \
                 two is down; check its host, and `rdma link` on both"
            ),
            Failure::Flushed => format!("{device} closed the connection to it; see `rdma link` and the kernel's log"),
            Failure::Other(status) => format!("{device} reported an error on the connection to it: {status}"),
        };
        self.lose(rail, cause);
    }

    /// Notes that a connection that was up has broken.
    #[cold]
    pub fn lose(&mut self, rail: &mut Rail<F>, cause: String) {
        if self.has_cargo() {
            self.fail(rail, cause);
        } else {
            (self.link, self.timer) = (Link::Lost(cause), None);
        }
    }

    /// Reports a connection that broke while idle, now that it is wanted or its peer cannot have left.
    #[cold]
    pub fn fail_if_lost(&mut self, rail: &mut Rail<F>) {
        if let Link::Lost(cause) = &mut self.link {
            let cause = std::mem::take(cause);
            self.fail(rail, cause);
        }
    }

    /// Stops the connection. The next poll delivers what has already arrived, and then reports it.
    #[cold]
    pub fn fail(&mut self, rail: &mut Rail<F>, cause: String) {
        if !matches!(self.link, Link::Failing | Link::Failed) {
            rail.fabric.disconnect(&mut self.queue);
            if let Some((queue, _)) = self.lists.as_mut().and_then(|lists| lists.queue.as_mut()) {
                rail.fabric.disconnect(queue);
            }
            (self.link, self.timer) = (Link::Failing, None);
            rail.frames_out.free.extend(self.draft.take().map(|draft| draft.buffer));
            rail.agenda.failing.push((self.id, cause));
        }
    }

    /// Winds up a failing connection, once the completion queue has been emptied.
    #[cold]
    pub fn bury(&mut self, rail: &mut Rail<F>, sink: &mut impl Sink) {
        while self.poll_ring(rail, sink) {}
        self.link = Link::Failed;
        let unposted = self.accesses.drain(..).map(|(_, cutter)| cutter.token);
        let listed = self.lists.iter_mut().flat_map(|lists| lists.abandon());
        for token in self.work.abandon_accesses().chain(unposted).chain(listed) {
            sink.transfer_ended(token, false);
        }
        if self.work.proof.is_some() {
            // Soft-iWARP never completes what was posted after the stream ended.
            self.retire(rail, self.work.posted() as u32, false, sink);
        }
        self.close_line(rail);
        rail.ledger.close(&mut self.account);
        if self.ring_in.take().is_some() {
            rail.agenda.rings.retain(|&peer| peer != self.id);
            rail.rings_left += 1;
        }
    }
}
