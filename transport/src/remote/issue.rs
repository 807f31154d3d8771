//! Handing each stream's entries to the channels, in order, and keeping the promises of flushes and releases.
//!
//! | Earlier | Is proven by | An adapter's release atomic | Any other release |
//! |---|---|---|---|
//! | Writes by the adapter | A read or an atomic behind them | Follows at once | Waits for those with no copy |
//! | Reads by the adapter | Their completion | Waits | Waits |
//! | Packets that count as puts | A request behind them, once answered | Sends one, and waits | Follows at once |
//!
//! An atomic that goes by the adapter waits for earlier ones that went by packets, and the reverse.

use std::collections::VecDeque;

use super::emulation::{Packet, encode_update};
use super::exposure::Exposed;
use super::stream::{Carrier, Entry, Letter, Pin, Purpose, StreamId, Update};
use super::traffic::Traffic;
use super::{Delivery, Flush, Order, Token};
use crate::channel::{Acceptance, Channels, Fetch, Header, Urgency};
use crate::error::Error;
use crate::protocol::{self, Unregistered};

/// Traffic, with what it takes to send some.
pub(super) struct Issuer<'a> {
    pub traffic: &'a mut Traffic,
    pub channels: &'a mut Channels,
    pub exposed: &'a Exposed,
    pub unregistered: &'a mut VecDeque<Unregistered>,
    pub progressed: bool,
}

impl Issuer<'_> {
    /// Hands the channels all that they will take.
    pub fn run(&mut self) {
        self.forward();
        let mut at = 0;
        while let Some(&id) = self.traffic.listed.get(at) {
            if self.drain(id) {
                self.traffic.listed.swap_remove(at);
                self.traffic.streams[id].listed = false;
                self.traffic.reap(id);
            } else {
                at += 1;
            }
        }
    }

    /// Says whether the queue is now empty.
    fn drain(&mut self, id: StreamId) -> bool {
        let stream = &mut self.traffic.streams[id];
        // Even a failed entry must wait for the thread that is registering its buffer.
        if matches!(stream.pin, Pin::Asked) {
            return false;
        }
        let (mut queue, peer) = (std::mem::take(&mut stream.queue), stream.peer);
        if let Some(error) = self.traffic.failure(peer) {
            self.abandon(id, &mut queue, &error);
        }
        loop {
            // A packet may wait for the one behind it. If that is refused, the stream stays listed, and a poll follows.
            let has_company = match queue.get(1) {
                Some(Entry::Letter(letter)) => !letter.delivery.release,
                Some(Entry::Haul(haul)) => haul.is_emulated(),
                _ => false,
            };
            let urgency = if has_company { Urgency::NextPoll } else { Urgency::Now };
            let finished = match queue.front_mut() {
                Some(Entry::Haul(haul)) => self.haul(id, haul, urgency),
                Some(Entry::Update(update)) => self.update(id, update),
                Some(Entry::Letter(letter)) => self.letter(id, letter, urgency),
                Some(&mut Entry::Flush(flush, token)) => self.flush(id, flush, token),
                Some(Entry::Excerpt(excerpt)) => self.excerpt(id, excerpt),
                None => false,
            };
            if !finished {
                let emptied = queue.is_empty();
                self.traffic.streams[id].queue = queue;
                return emptied;
            }
            queue.pop_front();
            self.progressed = true;
        }
    }

    /// Fails every entry, each once no flight uses its buffer.
    #[cold]
    fn abandon(&mut self, id: StreamId, queue: &mut VecDeque<Entry>, error: &Error) {
        let stream = &mut self.traffic.streams[id];
        (stream.pin, stream.unproven_writes, stream.unproven_packets) = (Pin::Unasked, false, false);
        for entry in queue.drain(..) {
            let token = match entry {
                Entry::Haul(haul) => haul.token,
                Entry::Update(Update { token, .. }) => token,
                Entry::Flush(_, token) => Some(token),
                Entry::Excerpt(_) | Entry::Letter(_) => None,
            };
            match token {
                Some(token) => self.traffic.end_after_flights(id, token, None),
                None => self.traffic.end(id, None, Err(Box::new(error.clone()))),
            }
            self.progressed = true;
        }
    }

    /// Offers the peer's channel a packet, and says whether it was taken.
    pub fn send(
        &mut self,
        id: StreamId,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let stream = &self.traffic.streams[id];
        let taken = self.channels.try_send(stream.path, stream.peer, header, len, urgency, fill) != Acceptance::Refused;
        self.progressed |= taken;
        taken
    }

    pub fn send_bytes(&mut self, id: StreamId, packet: Packet, payload: &[u8], urgency: Urgency) -> bool {
        // SAFETY: the channel gives room for the bytes that were asked for.
        let fill = |to: *mut u8| unsafe { to.copy_from_nonoverlapping(payload.as_ptr(), payload.len()) };
        self.send(id, packet.encode(), payload.len(), urgency, fill)
    }

    /// Offers the adapter the next flight, and says whether it was taken.
    pub fn fetch(&mut self, id: StreamId, fetch: Fetch) -> bool {
        let token = protocol::Token::Flight(self.traffic.next_flight()).encode();
        let taken = self.channels.try_fetch(self.traffic.streams[id].peer, fetch, token);
        self.progressed |= taken;
        taken
    }

    fn letter(&mut self, id: StreamId, letter: &Letter, urgency: Urgency) -> bool {
        let Letter { header, ref payload, delivery } = *letter;
        let stream = &self.traffic.streams[id];
        let urgency = match delivery {
            Delivery { release: true, .. } if stream.span() > 0 => return false,
            Delivery { summons: true, .. } => Urgency::Summons,
            Delivery { release: true, .. } if stream.unproven_writes => Urgency::BehindWrites,
            _ => urgency,
        };
        // SAFETY: the channel gives room for the bytes that were asked for.
        let fill = |to: *mut u8| unsafe { to.copy_from_nonoverlapping(payload.as_ptr(), payload.len()) };
        let sent = self.send(id, header, payload.len(), urgency, fill);
        if sent {
            self.traffic.streams[id].unproven_packets |= delivery.flushed;
        }
        sent
    }

    fn update(&mut self, id: StreamId, update: &Update) -> bool {
        let Update { handle, address, atomic, order, token } = *update;
        let release = order == Order::Release;
        let stream = &self.traffic.streams[id];
        let by_adapter = handle.has_adapter_atomics() && self.channels.updates_by_adapter(stream.path, stream.peer);
        if stream.would_pass_atomic(if by_adapter { Carrier::Adapter } else { Carrier::Packets }) {
            return false;
        }
        if by_adapter {
            let must_wait = release && (!self.prove_packets(id) || self.traffic.streams[id].passable > 0);
            if must_wait || !self.fetch(id, Fetch::Atomic(handle.at(address), atomic)) {
                return false;
            }
            self.traffic.take_off(id, Carrier::Adapter, Purpose::Atomic(order, token));
            self.traffic.streams[id].unproven_writes = false;
            self.traffic.tally.adapter_atomics += 1;
            return true;
        }
        let packet = Packet::Update { flight: self.traffic.next_flight(), exposure: handle.id };
        let must_wait = release && self.traffic.streams[id].span() > 0;
        if must_wait || !self.send_bytes(id, packet, &encode_update(address, atomic), Urgency::Summons) {
            return false;
        }
        self.traffic.take_off(id, Carrier::Packets, Purpose::Atomic(order, token));
        let stream = &mut self.traffic.streams[id];
        (stream.unproven_packets, stream.unproven_writes) = (false, stream.unproven_writes && !release);
        self.traffic.tally.emulated_atomics += 1;
        true
    }

    fn flush(&mut self, id: StreamId, flush: Flush, token: Token) -> bool {
        let started = flush == Flush::Local || self.prove_packets(id) && self.prove_writes(id);
        if started {
            self.traffic.end_after_flights(id, token, None);
        }
        started
    }

    /// Sees that a flight follows the packets that count as puts. False if there is no room for it.
    fn prove_packets(&mut self, id: StreamId) -> bool {
        if self.traffic.streams[id].unproven_packets {
            if !self.send_bytes(id, Packet::Ping(self.traffic.next_flight()), &[], Urgency::Summons) {
                return false;
            }
            self.traffic.take_off(id, Carrier::Packets, Purpose::Proof);
            self.traffic.streams[id].unproven_packets = false;
            self.traffic.tally.emulated_flushes += 1;
        }
        true
    }

    /// The same for the adapter's writes.
    fn prove_writes(&mut self, id: StreamId) -> bool {
        if self.traffic.streams[id].unproven_writes {
            if !self.fetch(id, Fetch::Flush) {
                return false;
            }
            self.traffic.take_off(id, Carrier::Adapter, Purpose::Proof);
            self.traffic.streams[id].unproven_writes = false;
            self.traffic.tally.adapter_flushes += 1;
        }
        true
    }
}
