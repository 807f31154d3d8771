//! Sends updates to a target whose memory this process cannot reach.
//!
//! ```text
//! origin                                  target's engine or helper
//!   request, asks ──────────────────────►  applies each in order, and holds
//!   request ────────────────────────────►  the rest back at a locked range
//!   empty request, asks (a flush) ──────►
//!        ◄────────────────────────────── an answer for each that asks
//! ```
//!
//! A request asks if it fetches, if no answer is awaited, and every so many bytes. What is unanswered is bounded, and so
//! is what a target holds back.

use std::collections::VecDeque;
use std::ops::Range;

use ironrail_datatype::Buffer;
use ironrail_transport::remote::Delivery;
use ironrail_transport::{Error, Rank};

use super::Job;
use super::packet::{self, Flags, Head, Stretch};
use crate::agent::{Context, Part, Receipt};

/// The most that may be unanswered, in bytes, of which each request counts some for itself.
const WINDOW: usize = 256 << 10;
const OVERHEAD: usize = 64;
const ASK_EVERY: usize = WINDOW / 4;

/// Where a request is put together.
#[derive(Default)]
pub(super) struct Scratch {
    stretches: Vec<Stretch>,
    operands: Vec<u8>,
}

struct Awaited {
    /// Of the requests that the answer covers.
    cost: usize,
    /// The result buffer, and where in its packed bytes the answer's values go.
    fetch: Option<(Buffer, Range<usize>)>,
    /// The update that the answer completes.
    receipt: Option<Receipt>,
}

/// The updates for one target.
#[derive(Default)]
pub(super) struct Stream {
    unsent: VecDeque<Job>,
    awaited: VecDeque<Awaited>,
    unanswered: usize,
    /// The part of that which no awaited answer covers.
    unasked: usize,
}

impl Stream {
    pub fn is_idle(&self) -> bool {
        self.unanswered == 0
    }

    pub fn start(&mut self, cx: &mut Context, job: Job, scratch: &mut Scratch) {
        self.unsent.push_back(job);
        self.send(cx, scratch);
    }

    /// Asks for an answer that covers all that has been sent.
    pub fn ask(&mut self, cx: &mut Context, rank: Rank) {
        if self.unasked != 0 {
            let flags = self.await_answer(None, None);
            post(cx, rank, Head { flags, ..Head::default() }, &[]);
        }
    }

    /// `None` if no such answer is awaited. That to a request which was skipped has no values.
    pub fn on_answer(
        &mut self,
        cx: &mut Context,
        rank: Rank,
        flags: Flags,
        values: &[u8],
        scratch: &mut Scratch,
    ) -> Option<()> {
        let refusal = refusal(rank, flags);
        let Awaited { cost, fetch, receipt } = self.awaited.pop_front_if(|awaited| {
            let asked = awaited.fetch.as_ref().map_or(0, |(_, range)| range.len());
            values.len() == asked || values.is_empty() && refusal.is_some()
        })?;
        self.unanswered -= cost;
        if let Some(error) = refusal {
            cx.refused(rank, Box::new(error));
        }
        if let Some((result, range)) = fetch.filter(|_| !values.is_empty()) {
            // SAFETY: the result is lent until its update completes, and the answer is as long as was asked.
            unsafe { result.unpack(range.start, values.as_ptr(), values.len()) };
        }
        if let Some(receipt) = receipt {
            cx.updated(receipt, Ok(()));
        }
        self.send(cx, scratch);
        if self.awaited.is_empty() {
            self.ask(cx, rank);
        }
        Some(())
    }

    pub fn fail(self, cx: &mut Context, error: &Error) {
        let awaited = self.awaited.into_iter().filter_map(|awaited| awaited.receipt);
        for receipt in awaited.chain(self.unsent.into_iter().map(|job| job.receipt)) {
            cx.updated(receipt, Err(Box::new(error.clone())));
        }
    }

    fn send(&mut self, cx: &mut Context, Scratch { stretches, operands }: &mut Scratch) {
        while self.unanswered < WINDOW
            && let Some(job) = self.unsent.front_mut()
        {
            let (rank, update, offset) = (job.rank, job.update, job.done);
            let len = packet::describe(job.runs(), update.action.primitive.size(), stretches);
            job.done += len;
            let finished = if job.is_done() { self.unsent.pop_front().map(|job| job.receipt) } else { None };

            let operand_len = if update.action.writes() { len } else { 0 };
            let total = operand_len + update.compare.len();
            operands.clear();
            operands.reserve(total);
            // SAFETY: the update's buffers are lent until it completes. They hold these bytes, which fill the vector.
            unsafe {
                if operand_len != 0 {
                    update.origin.pack(offset, operands.as_mut_ptr(), operand_len);
                }
                update.compare.pack(0, operands.as_mut_ptr().add(operand_len), update.compare.len());
                operands.set_len(total);
            }

            self.unanswered += OVERHEAD + len;
            self.unasked += OVERHEAD + len;
            let flags = match update.result {
                Some(result) => Flags::FETCHES | self.await_answer(Some((result, offset..offset + len)), finished),
                None => {
                    finished.into_iter().for_each(|receipt| cx.updated(receipt, Ok(())));
                    let asks = self.awaited.is_empty() || self.unasked >= ASK_EVERY;
                    if asks { self.await_answer(None, None) } else { Flags::empty() }
                }
            };
            let head = Head { action: update.action.encode(), stretches: stretches.len() as u16, flags };
            post(cx, rank, head, &[bytemuck::cast_slice(stretches), operands]);
        }
    }

    fn await_answer(&mut self, fetch: Option<(Buffer, Range<usize>)>, receipt: Option<Receipt>) -> Flags {
        self.awaited.push_back(Awaited { cost: std::mem::take(&mut self.unasked), fetch, receipt });
        if self.unanswered >= ASK_EVERY { Flags::ASKS | Flags::PRESSES } else { Flags::ASKS }
    }
}

/// Why a target skipped a request, if its answer says that it did.
fn refusal(Rank(rank): Rank, flags: Flags) -> Option<Error> {
    if flags.contains(Flags::REFUSED) {
        return Some(Error::Remote(format!(
            "rank {rank} had detached the memory that an accumulate was for; flush all accesses before detaching"
        )));
    }
    flags.contains(Flags::STRANDED).then(|| {
        Error::Bereft(format!(
            "rank {rank} gave up an accumulate, whose bytes may have been locked since a rank on its host failed"
        ))
    })
}

fn post(cx: &mut Context, to: Rank, head: Head, parts: &[&[u8]]) {
    cx.port.count("accumulate.packets", 1);
    let delivery = Delivery { summons: true, ..Delivery::default() };
    cx.port.send(cx.site.seat(to).peer, Part::Accumulate.word(head.to_word()), parts, delivery);
}
