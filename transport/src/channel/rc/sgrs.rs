//! Send gather, receive scatter: sends that leave one program's blocks and land in another's.
//!
//! ```text
//!   sender                                         receiver
//!      │◀── news: my list queue, my limits ───────────│  only the first time
//!      │─── news: my list queue, my limits ──────────▶│
//!      │                                    posts a scatter list for each piece, as there is room
//!      │◀── news: lists posted so far ────────────────│
//!      │═══ a gather send for each of those ═════════▶│
//! ```
//! A send takes whichever receive is next, so the lists have a queue pair to themselves. News travels in frames. No send
//! is posted before its list, so none depends on being tried again. Both sides [cut](super::cut) by the smaller limits.
//!
//! A rank has only so many list queues. One that cannot make another says so, and the transfers then fail on both sides
//! having touched nothing.

use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable};

use super::cut::Cutter;
use super::peer::Peer;
use super::rail::Rail;
use super::work::Ticket;
use crate::channel::{Acceptance, Header, Sink, Urgency};
use crate::fabric::{Fabric, Failure, Operation, QueueId};

/// The slots for sends in a list queue, and those for receives. Each has its entry in the completion queue.
pub(super) const LIST_DEPTH: u32 = 32;

/// The kind of packet that holds [`News`].
pub(super) const NEWS: u8 = 128;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct News {
    queue: QueueId,
    /// The longest list, or 0 for a refusal.
    entries: u32,
    max_message: u32,
    /// How many scatter lists have been posted in all. It wraps.
    posted: u32,
}

enum Link {
    /// The peer's news has yet to come.
    Proposed,
    /// With the limits that suit both.
    Agreed {
        entries: usize,
        max_message: usize,
    },
    Refused,
}

/// One connection's list queue, and the transfers on it.
pub(super) struct Lists<F: Fabric> {
    /// There is none after a refusal.
    pub queue: Option<(F::Queue, QueueId)>,
    link: Link,
    /// Whether the peer has had any news.
    introduced: bool,
    pub gathers: VecDeque<Cutter>,
    pub scatters: VecDeque<Cutter>,
    /// The sends that have not completed. The last of a transfer has its token.
    sending: VecDeque<Option<u32>>,
    /// The same for receives, with the length that each expects.
    receiving: VecDeque<(Option<u32>, usize)>,
    /// Our scatter lists, and how many of them the peer knows of.
    posted: u32,
    told: u32,
    /// The peer's scatter lists, and how many of them we have used.
    granted: u32,
    used: u32,
}

impl<F: Fabric> Lists<F> {
    fn new(rail: &mut Rail<F>) -> Self {
        let queue = (rail.list_queues_left > 0).then(|| rail.fabric.create_list_queue().ok()).flatten();
        rail.list_queues_left -= u32::from(queue.is_some());
        Self {
            link: if queue.is_some() { Link::Proposed } else { Link::Refused },
            queue,
            introduced: false,
            gathers: VecDeque::new(),
            scatters: VecDeque::new(),
            sending: VecDeque::new(),
            receiving: VecDeque::new(),
            posted: 0,
            told: 0,
            granted: 0,
            used: 0,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.gathers.len() + self.scatters.len() + self.sending.len() + self.receiving.len() != 0
    }

    /// Forgets every transfer, and gives their tokens.
    pub fn abandon(&mut self) -> impl Iterator<Item = u32> {
        let posted = self.sending.drain(..).chain(self.receiving.drain(..).map(|(token, _)| token)).flatten();
        posted.chain(self.gathers.drain(..).chain(self.scatters.drain(..)).map(|cutter| cutter.token))
    }

    /// While more lists are to come they are told in batches. The sender then still has half a queue to fill.
    fn has_news(&self) -> bool {
        let untold = self.posted.wrapping_sub(self.told);
        !self.introduced || untold >= LIST_DEPTH / 2 || untold > 0 && self.scatters.is_empty()
    }

    fn news(&self, rail: &Rail<F>) -> News {
        let port = rail.fabric.port();
        self.queue.as_ref().map_or(News::zeroed(), |&(_, queue)| News {
            queue,
            entries: port.max_list as u32,
            max_message: port.max_message.try_into().unwrap_or(u32::MAX),
            posted: self.posted,
        })
    }
}

/// Cuts the next piece off a queue of transfers, and gives the token if that ends one.
fn next_piece(
    cutters: &mut VecDeque<Cutter>,
    entries: usize,
    longest: usize,
) -> Option<(super::cut::Piece, Option<u32>)> {
    let piece = cutters.front_mut()?.cut(entries, longest);
    Some((piece, cutters.pop_front_if(|cutter| cutter.is_finished()).map(|cutter| cutter.token)))
}

impl<F: Fabric> Peer<F> {
    pub fn lists(&mut self, rail: &mut Rail<F>) -> &mut Lists<F> {
        self.lists.get_or_insert_with(|| Box::new(Lists::new(rail)))
    }

    /// Answers later, because the frame that holds the news is still being read.
    #[cold]
    pub fn accept_news(&mut self, rail: &mut Rail<F>, payload: &[u8]) {
        let Ok(news) = bytemuck::try_pod_read_unaligned::<News>(payload) else { return self.garbled(rail) };
        if !self.is_up() {
            return;
        }
        self.post_transfers_later(rail);
        let lists = self.lists(rail);
        lists.granted = news.posted;
        let (Link::Proposed, Some((queue, _))) = (&lists.link, &mut lists.queue) else { return };
        if news.entries == 0 {
            (lists.link, lists.queue) = (Link::Refused, None);
            rail.list_queues_left += 1;
        } else if let Err(fault) = rail.fabric.connect(queue, news.queue) {
            self.fail(rail, fault.message);
        } else {
            let ours = lists.news(rail);
            let (entries, max_message) = (ours.entries.min(news.entries), ours.max_message.min(news.max_message));
            lists.link = Link::Agreed { entries: entries as usize, max_message: max_message as usize };
            rail.tally.list_queues += 1;
        }
    }

    /// Posts the lists and the news that there is room for, and says whether that was all.
    pub fn post_lists(&mut self, rail: &mut Rail<F>) -> bool {
        if self.lists.is_none() || !self.is_up() {
            return true;
        }
        if let Err(cause) = self.post_pieces(rail) {
            self.fail(rail, cause);
            return true;
        }
        if self.lists(rail).has_news() && !self.send_news(rail) {
            return false;
        }
        let lists = self.lists(rail);
        // Only now that the peer has been told, for it may be waiting, and nothing would make this rank come back.
        if matches!(lists.link, Link::Refused) {
            rail.agenda.stillborn.extend(lists.abandon());
        }
        lists.gathers.is_empty() && lists.scatters.is_empty()
    }

    fn post_pieces(&mut self, rail: &mut Rail<F>) -> Result<(), String> {
        let (id, lists) = (self.id, self.lists(rail));
        let (&Link::Agreed { entries, max_message }, Some((queue, _))) = (&lists.link, &mut lists.queue) else {
            return Ok(());
        };
        while lists.receiving.len() < LIST_DEPTH as usize
            && let Some((piece, token)) = next_piece(&mut lists.scatters, entries, max_message)
        {
            lists.receiving.push_back((token, piece.len));
            lists.posted = lists.posted.wrapping_add(1);
            rail.tally.scatter_lists += 1;
            // SAFETY: the caller of `transfer` lends the buffer until the token is reported, after this completes.
            unsafe { rail.fabric.post_scatter(queue, Ticket::Scatter(id).id(), &piece.here) }
                .map_err(|fault| fault.message)?;
        }
        while lists.sending.len() < LIST_DEPTH as usize
            && lists.used != lists.granted
            && let Some((piece, token)) = next_piece(&mut lists.gathers, entries, max_message)
        {
            lists.sending.push_back(token);
            lists.used = lists.used.wrapping_add(1);
            rail.tally.gathered_bytes += piece.len as u64;
            rail.tally.work_requests += 1;
            rail.tally.work_bytes += piece.len as u64;
            rail.tally.signalled += 1;
            let send = Operation::Send { solicited: false };
            // SAFETY: as above.
            unsafe { rail.fabric.post_list(queue, Ticket::Gather(id).id(), send, &piece.here) }
                .map_err(|fault| fault.message)?;
        }
        Ok(())
    }

    fn send_news(&mut self, rail: &mut Rail<F>) -> bool {
        let news = self.lists(rail).news(rail);
        // SAFETY: the channel gives room for the bytes that were asked for.
        let fill = |to: *mut u8| unsafe { to.cast::<News>().write_unaligned(news) };
        let header = Header { kind: NEWS, words: [0; 2] };
        let sent = self.try_send(rail, header, size_of::<News>(), Urgency::Now, fill) != Acceptance::Refused;
        if sent {
            let lists = self.lists(rail);
            (lists.introduced, lists.told) = (true, news.posted);
        }
        sent
    }

    /// Handles the completion of the oldest gather send. What has failed ends when the peer is buried.
    pub fn gathered(&mut self, rail: &mut Rail<F>, outcome: Result<u32, Failure>, sink: &mut impl Sink) {
        match outcome {
            Ok(_) => self.lists(rail).sending.pop_front().flatten().into_iter().for_each(|token| {
                sink.transfer_ended(token, true);
            }),
            Err(failure) => self.work_failed(rail, failure),
        }
    }

    /// The same for the oldest scatter list.
    pub fn scattered(&mut self, rail: &mut Rail<F>, outcome: Result<u32, Failure>, sink: &mut impl Sink) {
        let len = match outcome {
            Ok(len) => len as usize,
            Err(failure) => return self.work_failed(rail, failure),
        };
        let receiving = &mut self.lists(rail).receiving;
        match receiving.pop_front_if(|(_, expected)| *expected == len) {
            Some((token, _)) => token.into_iter().for_each(|token| sink.transfer_ended(token, true)),
            None => {
                // No later completion may pass for this one.
                receiving.iter_mut().for_each(|(_, expected)| *expected = usize::MAX);
                let cause = "it cut a message differently; run the same version of Ironrail on every host";
                self.fail(rail, cause.into());
            }
        }
    }
}
