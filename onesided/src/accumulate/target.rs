//! Applies the updates that other ranks send. The [origin](super::origin) has the diagram.

use std::collections::VecDeque;

use ironrail_datatype::Buffer;
use ironrail_transport::Rank;
use ironrail_transport::remote::Delivery;
use rustc_hash::FxHashMap;

use super::apply::{Memory, Way};
use super::packet::{Flags, Head, Request};
use super::{Update, ranges_of};
use crate::agent::{Context, Part};

/// How far a request has come.
#[derive(Default)]
struct Progress {
    done: usize,
    old: Vec<u8>,
}

struct Held {
    head: Head,
    payload: Box<[u8]>,
    progress: Progress,
}

#[derive(Default)]
pub(super) struct Server {
    /// For each origin, a request that met a locked range, and all that came after it. No queue is empty.
    held: FxHashMap<Rank, VecDeque<Held>>,
    spare: Progress,
    /// The origins whose next answer must say that a request was skipped, and why.
    refused: FxHashMap<Rank, Flags>,
}

impl Server {
    /// `None` if it is malformed.
    pub fn on_request(&mut self, cx: &mut Context, from: Rank, head: Head, payload: &[u8]) -> Option<()> {
        let request = Request::parse(head, payload).filter(Request::is_consistent)?;
        self.spare.done = 0;
        if self.held.contains_key(&from) || !serve(cx, from, head, &request, &mut self.spare, &mut self.refused) {
            let progress = std::mem::take(&mut self.spare);
            self.held.entry(from).or_default().push_back(Held { head, payload: payload.into(), progress });
            cx.port.count("accumulate.held_back", 1);
            cx.port.poll_again();
        }
        Some(())
    }

    /// Tries again what was held back. `true` if any of it is now done.
    pub fn retry(&mut self, cx: &mut Context) -> bool {
        let mut has_served = false;
        self.held.retain(|&from, queue| {
            let mut is_served = |held: &mut Held| {
                let request = Request::parse(held.head, &held.payload).expect("it was parsed when it came");
                serve(cx, from, held.head, &request, &mut held.progress, &mut self.refused)
            };
            while queue.pop_front_if(&mut is_served).is_some() {
                has_served = true;
            }
            !queue.is_empty()
        });
        if !self.held.is_empty() {
            cx.port.poll_again();
        }
        has_served
    }
}

/// `false` if it stopped at a locked range.
fn serve(
    cx: &mut Context,
    from: Rank,
    head: Head,
    request: &Request,
    progress: &mut Progress,
    refused: &mut FxHashMap<Rank, Flags>,
) -> bool {
    // Memory can be detached after the origin has checked it, and between two tries.
    let refusal = if !request.is_within(|addresses| cx.exposes(addresses)) {
        Some(Flags::REFUSED)
    } else if apply(cx, head, request, progress) {
        None
    } else if cx.site.lost_neighbour.get().is_some() {
        Some(Flags::STRANDED)
    } else {
        return false;
    };
    if let Some(why) = refusal {
        refused.entry(from).or_insert(why);
        progress.old.clear();
    }
    if head.flags.contains(Flags::ASKS) {
        let flags = Flags::ANSWER | refused.remove(&from).unwrap_or_default();
        let word = Part::Accumulate.word(Head { flags, ..Head::default() }.to_word());
        let delivery = Delivery { summons: head.flags.contains(Flags::PRESSES), ..Delivery::default() };
        cx.port.send(cx.site.seat(from).peer, word, &[&progress.old], delivery);
    }
    true
}

/// Applies a request that lies within the window. `false` if it stopped at a locked range.
fn apply(cx: &Context, head: Head, request: &Request, Progress { done, old }: &mut Progress) -> bool {
    let (len, fetches) = (request.len(), head.flags.contains(Flags::FETCHES));
    old.resize(if fetches { len } else { 0 }, 0);
    let action = request.action;
    let (operands, compare) = request.values.split_at(if action.writes() { len } else { 0 });
    let [origin, compare] = [operands, compare].map(|bytes| Buffer::bytes(bytes.as_ptr().cast_mut(), bytes.len()));
    let update = Update { action, origin, compare, result: fetches.then(|| Buffer::bytes(old.as_mut_ptr(), len)) };

    let ranges = ranges_of(cx.site, cx.site.me()).expect("a rank maps its own control block");
    let way = Way { ranges, memory: Memory::Mapped { shift: 0 } };
    // SAFETY: the buffers were just made, and `serve` has checked the runs.
    unsafe { way.advance(&update, request.runs(*done), done) }.expect("only copies between processes fail")
}
