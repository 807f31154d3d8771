//! Filling frames and posting work.
//!
//! A frame goes to the peer's ring if it is short, the ring has room and the peer is awake. Otherwise it spends a credit
//! and goes to the shared receive queue. So does a packet that must stay behind earlier writes, since an adapter may place
//! two writes in either order, and a summons, since only a solicited send wakes a peer's helper.

use super::frame::{self, FRAME_HEADER, FrameHeader, MAX_FRAME, MAX_PAYLOAD};
use super::peer::Peer;
use super::rail::Rail;
use super::work::{Hold, Ticket};
use crate::channel::{Acceptance, Header, Sink, Urgency};
use crate::fabric::{Fabric, Failure, Operation, Span, Work, ZERO_COPY_FROM};

/// How many frames leave for a peer between two polls before packets start to wait for company. A halo exchange sends
/// a neighbour one or two messages and then computes; a stream sends many.
const PROMPT_FRAMES: u32 = 2;

/// A frame that is being filled. It can always be posted: it has a slot, and a credit or room in the ring.
pub(super) struct Draft {
    pub buffer: u32,
    len: usize,
    packets: u32,
    /// That of its last packet.
    urgency: Urgency,
}

impl<F: Fabric> Peer<F> {
    #[inline]
    pub fn try_send(
        &mut self,
        rail: &mut Rail<F>,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        assert!(len <= MAX_PAYLOAD);
        let size = frame::packet_size(len);
        if self.draft.as_ref().is_some_and(|draft| draft.len + size > MAX_FRAME) {
            self.post_held(rail);
        }
        // A draft is held only while there is a credit for it.
        let Some(mut draft) = self.draft.take().or_else(|| self.start_draft(rail, FRAME_HEADER + size, urgency)) else {
            self.refuse(rail);
            return Acceptance::Refused;
        };
        // SAFETY: the draft owns its buffer, which has room for the packet.
        fill(unsafe { frame::start_packet(rail.frames_out.buffers.start(draft.buffer).add(draft.len), header, len) });
        draft.len += size;
        draft.packets += 1;
        draft.urgency = urgency;
        rail.tally.copied_bytes += len as u64;

        let hold = urgency == Urgency::NextPoll
            && self.burst.0 == rail.polls
            && self.burst.1 >= PROMPT_FRAMES
            && self.credit.remains()
            && draft.len + size <= MAX_FRAME;
        if !hold {
            self.post_frame(rail, draft);
            return Acceptance::Sent;
        }
        if draft.packets == 1 && rail.agenda.holding.last() != Some(&self.id) {
            rail.agenda.holding.push(self.id);
        }
        self.draft = Some(draft);
        Acceptance::Held
    }

    #[inline]
    pub fn can_post(&self, rail: &Rail<F>) -> bool {
        self.is_up() && self.work.has_room() && rail.has_room()
    }

    #[inline]
    fn start_draft(&self, rail: &mut Rail<F>, len: usize, urgency: Urgency) -> Option<Draft> {
        let by_ring = || self.ring_out.as_ref().is_some_and(|ring| ring.fits(len)) && !rail.is_dozing(self.id);
        if !(self.can_post(rail) && (self.credit.remains() || urgency < Urgency::BehindWrites && by_ring())) {
            return None;
        }
        Some(Draft { buffer: rail.frames_out.free.pop()?, len: FRAME_HEADER, packets: 0, urgency })
    }

    /// Slots and buffers come back by themselves. Credit may have to be asked for.
    #[cold]
    fn refuse(&mut self, rail: &mut Rail<F>) {
        if self.is_broken() {
            self.fail_if_lost(rail);
        } else if !self.credit.remains() {
            self.starve(rail);
        }
    }

    pub fn post_held(&mut self, rail: &mut Rail<F>) {
        if let Some(draft) = self.draft.take() {
            self.post_frame(rail, draft);
        }
    }

    /// Spends a credit on nothing, to give it back. False if there is no room.
    pub fn post_empty_frame(&mut self, rail: &mut Rail<F>) -> bool {
        self.start_draft(rail, FRAME_HEADER, Urgency::Now).map(|draft| self.post_frame(rail, draft)).is_some()
    }

    #[inline]
    fn post_frame(&mut self, rail: &mut Rail<F>, Draft { buffer, len, packets, urgency }: Draft) {
        let (may_write, summons) = (urgency < Urgency::BehindWrites, urgency == Urgency::Summons);
        let start = rail.frames_out.buffers.start(buffer);
        let (sequence, receipt) = (self.frames_sent, self.receipt(rail));
        let header = FrameHeader { checksum: 0, sequence: sequence as u16, len: len as u16, receipt };
        // SAFETY: the draft owns its buffer, which is aligned.
        unsafe { start.cast::<FrameHeader>().write(header) };
        let operation = match &mut self.ring_out {
            // Without a credit the draft was started for the ring, and goes there even if the peer has just dozed off.
            Some(ring) if may_write && ring.fits(len) && !(self.credit.remains() && rail.is_dozing(self.id)) => {
                // SAFETY: as above, and the buffer is initialised throughout.
                let frame = unsafe { std::slice::from_raw_parts(start, len) };
                let checksum = frame::checksum(frame, self.card.secret ^ sequence);
                // SAFETY: as above. The checksum is the header's first field.
                unsafe { start.cast::<u64>().write(checksum) };
                rail.tally.ring_packets += u64::from(packets);
                Operation::Write(ring.claim(len))
            }
            _ => {
                self.credit.used = self.credit.used.wrapping_add(1);
                rail.tally.srq_packets += u64::from(packets);
                // After the last credit nothing more can be sent until the peer polls.
                Operation::Send { solicited: summons || self.credit.has_window && !self.credit.remains() }
            }
        };
        if packets > 0 {
            self.work.expect_cargo();
            rail.tally.coalesced += u64::from(packets - 1);
        }
        self.frames_sent += 1;
        self.burst = (rail.polls, if self.burst.0 == rail.polls { self.burst.1 + 1 } else { 1 });
        self.post_buffer(rail, operation, buffer, len);
    }

    /// Posts the start of a buffer that has been filled, and gives the buffer back when it can. There is a slot.
    #[inline(always)]
    pub fn post_buffer(&mut self, rail: &mut Rail<F>, operation: Operation, buffer: u32, len: usize) {
        let inline = len <= rail.fabric.port().max_inline;
        let hold = (!inline).then_some(Hold::Buffer(buffer));
        // SAFETY: the buffer is copied at once, or else held until the work is retired.
        unsafe { self.post(rail, operation, rail.frames_out.buffers.span(buffer, len), hold, false) };
        if inline {
            rail.frames_out.free.push(buffer);
        }
    }

    /// Posts work whose completion vouches for all earlier work, and shows that the peer is still there, if there is room.
    pub fn vouch(&mut self, rail: &mut Rail<F>) {
        if self.work.proof.is_none() {
            self.write_flag(rail, self.dozing, true);
        } else if self.can_post(rail) {
            // SAFETY: nothing reads the scratch byte.
            unsafe { self.post(rail, Operation::Read(self.flag), rail.scratch, None, true) };
        }
    }

    /// Writes our doze flag at the peer, if there is room.
    pub fn write_flag(&mut self, rail: &mut Rail<F>, dozing: bool, signalled: bool) {
        if self.can_post(rail) {
            self.dozing = dozing;
            let value = rail.flag_values.span(dozing.into(), 1);
            // SAFETY: the two values never change.
            unsafe { self.post(rail, Operation::Write(self.flag), value, None, signalled) };
        }
    }

    /// Posts work that has a slot. A send or write goes inline if it holds nothing and is short enough.
    ///
    /// # Safety
    /// As for [`Fabric::post`].
    #[inline]
    pub unsafe fn post(
        &mut self,
        rail: &mut Rail<F>,
        operation: Operation,
        local: Span,
        hold: Option<Hold>,
        insist: bool,
    ) {
        let (len, is_read) = (local.len as usize, matches!(operation, Operation::Read(_)));
        let inline = hold.is_none() && !is_read && len <= rail.fabric.port().max_inline;
        let (id, signalled) =
            self.book(rail, local, hold, insist || len >= ZERO_COPY_FROM && self.work.proof.is_some());
        if let (true, count, Some(proof)) = (is_read, self.work.posted(), &mut self.work.proof) {
            proof.note_read(count);
        }
        rail.tally.inline += u64::from(inline);
        let work = Work { id, operation, local, signalled, inline };
        // SAFETY: the caller's promise.
        if let Err(fault) = unsafe { rail.fabric.post(&mut self.queue, work) } {
            self.fail(rail, fault.message);
        }
    }

    /// Takes a slot for work that is about to be posted. Gives its id, and whether to signal it.
    #[inline(always)]
    pub fn book(&mut self, rail: &mut Rail<F>, local: Span, hold: Option<Hold>, insist: bool) -> (u64, bool) {
        let (count, signalled) = self.work.push(hold, insist || rail.is_tight(hold.is_some()));
        rail.outstanding += 1;
        rail.tally.work_requests += 1;
        rail.tally.work_bytes += u64::from(local.len);
        rail.tally.signalled += u64::from(signalled);
        (Ticket::Work(self.id, count).id(), signalled)
    }

    /// Handles the completion of the work with this count, which ends all earlier work too.
    pub fn complete(&mut self, rail: &mut Rail<F>, count: u32, failure: Option<Failure>, sink: &mut impl Sink) {
        if self.work.proof.is_some() {
            // A failure says nothing of earlier work, which ends when the peer is buried.
            return match failure {
                Some(failure) => self.work_failed(rail, failure),
                None => self.work.prove(count).into_iter().for_each(|count| self.retire(rail, count, true, sink)),
            };
        }
        if let Some(failure) = failure {
            // What came before the first failure did succeed.
            self.retire(rail, count.wrapping_sub(1), !self.is_broken(), sink);
            self.work_failed(rail, failure);
        }
        self.retire(rail, count, failure.is_none(), sink);
    }

    pub fn retire(&mut self, rail: &mut Rail<F>, count: u32, succeeded: bool, sink: &mut impl Sink) {
        rail.outstanding -= self.work.retire(count);
        while let Some(hold) = self.work.release() {
            match hold {
                Hold::Buffer(buffer) => rail.frames_out.free.push(buffer),
                Hold::Access(token) => {
                    self.accesses_posted -= 1;
                    token.into_iter().for_each(|token| sink.transfer_ended(token, succeeded));
                }
                Hold::Fetch { buffer, len, token } => {
                    if succeeded {
                        let start = rail.frames_out.buffers.start(buffer);
                        // SAFETY: the adapter has finished with the buffer, which is not free yet.
                        sink.fetched(token, unsafe { std::slice::from_raw_parts(start, len.into()) });
                    } else {
                        sink.transfer_ended(token, false);
                    }
                    rail.frames_out.free.push(buffer);
                }
            }
        }
    }
}
