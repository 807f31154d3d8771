//! Numbered packets for tests, and an inbox that checks each one.

use std::collections::{BTreeMap, VecDeque};

use crate::channel::{Acceptance, Header, Sink, Urgency};
use crate::remote::MAX_PACKET;
use crate::team::PeerId;

/// The seeds of a test that usually runs so many. `TEST_SEEDS` asks for more.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("TEST_SEEDS").map_or(usual, |count| count.parse().expect("TEST_SEEDS is a number"))
}

fn packet(from: u32, to: u32, number: u64, len: usize) -> (Header, Vec<u8>) {
    let (label, mut payload) = (u64::from(from) << 48 | u64::from(to) << 32 | number, vec![0; len]);
    fastrand::Rng::with_seed(label).fill(&mut payload);
    (Header { kind: (number % 128) as u8, words: [label, len as u64] }, payload)
}

/// One rank's packets, in and out.
#[derive(Default)]
pub struct Mail {
    rank: u32,
    waiting: BTreeMap<u32, VecDeque<(usize, Urgency)>>,
    /// How many packets, by peer.
    pub sent: BTreeMap<u32, u64>,
    received: BTreeMap<u32, u64>,
    pub failures: BTreeMap<u32, String>,
    pub is_hungry: bool,
}

impl Mail {
    pub fn new(rank: u32) -> Mail {
        Mail { rank, ..Mail::default() }
    }

    pub fn queue(&mut self, to: u32, count: usize, len: usize, urgency: Urgency) {
        self.waiting.entry(to).or_default().extend(std::iter::repeat_n((len, urgency), count));
    }

    /// Mostly short, with every length possible and the longest common.
    pub fn queue_mixed(&mut self, to: u32, count: usize, random: &mut fastrand::Rng) {
        for _ in 0..count {
            let len = match random.u8(..16) {
                0 => MAX_PACKET - random.usize(..4),
                1 => random.usize(..=MAX_PACKET),
                2..5 => random.usize(..600),
                _ => random.usize(..100),
            };
            let urgencies = [Urgency::Now, Urgency::NextPoll, Urgency::NextPoll, Urgency::Summons];
            self.queue(to, 1, len, urgencies[random.usize(..4)]);
        }
    }

    /// Offers what waits, until each peer's is refused.
    pub fn offer(&mut self, mut send: impl FnMut(PeerId, (Header, usize, Urgency), &dyn Fn(*mut u8)) -> Acceptance) {
        self.waiting.retain(|&to, packets| {
            while !self.failures.contains_key(&to)
                && let Some(&(len, urgency)) = packets.front()
            {
                let number = self.sent.entry(to).or_default();
                let (header, _) = packet(self.rank, to, *number, 0);
                // SAFETY: the channel gives room for `len` bytes.
                let fill = |at: *mut u8| unsafe { at.copy_from(packet(self.rank, to, *number, len).1.as_ptr(), len) };
                match send(PeerId(to), (Header { words: [header.words[0], len as u64], ..header }, len, urgency), &fill)
                {
                    Acceptance::Refused => return true,
                    acceptance => assert!(acceptance == Acceptance::Sent || urgency == Urgency::NextPoll),
                }
                *number += 1;
                packets.pop_front();
            }
            false
        });
    }

    pub fn received(&self, from: u32) -> u64 {
        self.received.get(&from).copied().unwrap_or(0)
    }

    /// Whether all that was queued has reached the inboxes that `inbox` gives.
    pub fn has_arrived<'a>(&self, inbox: impl Fn(u32) -> &'a Mail) -> bool {
        assert_eq!(self.failures, BTreeMap::new());
        self.waiting.is_empty() && self.sent.iter().all(|(&to, &count)| inbox(to).received(self.rank) == count)
    }
}

impl Sink for Mail {
    fn deliver(&mut self, from: PeerId, header: Header, payload: &[u8]) {
        assert!(!self.failures.contains_key(&from.0), "a packet came from a failed peer");
        let number = self.received.entry(from.0).or_default();
        let expected = packet(from.0, self.rank, *number, payload.len());
        assert_eq!(header, expected.0, "packet {number} from rank {} is out of order", from.0);
        assert!(payload == expected.1, "packet {number} from rank {} is damaged", from.0);
        *number += 1;
    }

    fn is_hungry(&self) -> bool {
        self.is_hungry
    }

    fn transfer_ended(&mut self, _: u32, _: bool) {
        unreachable!("the channel makes no transfers")
    }

    fn fetched(&mut self, _: u32, _: &[u8]) {
        unreachable!("the channel makes no fetches")
    }

    fn peer_failed(&mut self, peer: PeerId, cause: String) {
        assert_eq!(self.failures.insert(peer.0, cause), None, "a failure was reported twice");
    }
}
