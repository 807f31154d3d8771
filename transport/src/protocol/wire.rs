//! The packets that the protocols exchange.

use bytemuck::{Pod, Zeroable};

use crate::channel::{Header, RemoteAddress, Urgency};
use crate::matching::Envelope;

const EAGER: u8 = 0;
const ANNOUNCE: u8 = 1;
const DATA: u8 = 2;
const PULL: u8 = 3;
const DONE: u8 = 4;
const CANCEL: u8 = 5;
const CANCELLED: u8 = 6;
const CREDIT: u8 = 7;

/// A transfer, as its sender numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SendId(pub u32);

/// A transfer, as its receiver numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ReceiveId(pub u32);

impl ReceiveId {
    /// Stands for the sender's latest pushed message, whose number it does not wait to learn.
    pub const PUSHED: Self = Self(u32::MAX);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packet {
    /// A whole message, which is the payload.
    Eager(Envelope),
    /// The start of any other message. The payload is an [`Announcement`].
    Announce(Envelope),
    /// The next bytes of a transfer.
    Data(ReceiveId),
    /// Asks for the first `len` bytes of an offer as [`Packet::Data`].
    Pull { send: SendId, receive: ReceiveId, len: u64 },
    /// The receiver needs nothing more from the sender.
    Done(SendId),
    /// Asks for an announcement back. Ignored if a receive has matched it.
    Cancel(SendId),
    /// Grants a [`Packet::Cancel`].
    Cancelled(SendId),
    /// Lets the peer send this many more bytes unasked.
    Credit(u64),
}

impl Packet {
    #[inline(always)]
    pub fn encode(self) -> Header {
        let (kind, words) = match self {
            Self::Eager(envelope) => (EAGER, envelope.to_words()),
            Self::Announce(envelope) => (ANNOUNCE, envelope.to_words()),
            Self::Data(receive) => (DATA, [receive.0.into(), 0]),
            Self::Pull { send, receive, len } => (PULL, [u64::from(send.0) | u64::from(receive.0) << 32, len]),
            Self::Done(send) => (DONE, [send.0.into(), 0]),
            Self::Cancel(send) => (CANCEL, [send.0.into(), 0]),
            Self::Cancelled(send) => (CANCELLED, [send.0.into(), 0]),
            Self::Credit(bytes) => (CREDIT, [bytes, 0]),
        };
        Header { kind, words }
    }

    #[inline(always)]
    pub fn decode(Header { kind, words }: Header) -> Option<Self> {
        let (low, high) = (words[0] as u32, (words[0] >> 32) as u32);
        Some(match kind {
            EAGER => Self::Eager(Envelope::from_words(words)),
            ANNOUNCE => Self::Announce(Envelope::from_words(words)),
            DATA => Self::Data(ReceiveId(low)),
            PULL => Self::Pull { send: SendId(low), receive: ReceiveId(high), len: words[1] },
            DONE => Self::Done(SendId(low)),
            CANCEL => Self::Cancel(SendId(low)),
            CANCELLED => Self::Cancelled(SendId(low)),
            CREDIT => Self::Credit(words[0]),
            _ => return None,
        })
    }

    /// How a packet with no payload must leave.
    pub fn urgency(self) -> Urgency {
        if matches!(self, Self::Pull { .. } | Self::Cancel(_)) { Urgency::Summons } else { Urgency::Now }
    }

    /// The envelope if this is [`Packet::Eager`], without the jump through a table that decoding takes.
    #[inline(always)]
    pub fn eager(header: Header) -> Option<Envelope> {
        (header.kind == EAGER).then(|| Envelope::from_words(header.words))
    }
}

/// How the bytes of an announced message will travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Carriage {
    /// They follow at once.
    Pushed,
    /// The receiver pulls them.
    Offered,
    /// The receiver reads them from here, or pulls them.
    Exposed(RemoteAddress),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Announcement {
    pub send: SendId,
    pub len: usize,
    /// The sender must not finish before a receive has matched.
    pub synchronous: bool,
    pub carriage: Carriage,
}

/// An [`Announcement`] as bytes. It fits a shared-memory slot beside its header.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Encoded {
    len: u64,
    address: u64,
    key: u32,
    send: u32,
    carriage: u32,
    synchronous: u32,
}

impl Announcement {
    pub fn encode(self) -> Encoded {
        let (carriage, address, key) = match self.carriage {
            Carriage::Pushed => (0, 0, 0),
            Carriage::Offered => (1, 0, 0),
            Carriage::Exposed(RemoteAddress { address, key }) => (2, address, key),
        };
        Encoded {
            len: self.len as u64,
            address,
            key,
            send: self.send.0,
            carriage,
            synchronous: self.synchronous.into(),
        }
    }

    pub fn decode(payload: &[u8]) -> Option<Self> {
        let Encoded { len, address, key, send, carriage, synchronous } =
            bytemuck::try_pod_read_unaligned(payload).ok()?;
        let carriage = match carriage {
            0 => Carriage::Pushed,
            1 => Carriage::Offered,
            2 => Carriage::Exposed(RemoteAddress { address, key }),
            _ => return None,
        };
        Some(Self { send: SendId(send), len: len.try_into().ok()?, synchronous: synchronous != 0, carriage })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn packets_survive_the_wire(kind in 0..12u8, words: [u64; 2]) {
            let packet = Packet::decode(Header { kind, words });
            prop_assert_eq!(packet.is_some(), kind <= CREDIT);
            prop_assert_eq!(packet.and_then(|packet| Packet::decode(packet.encode())), packet);
        }

        #[test]
        fn announcements_survive_the_wire(send: u32, len: usize, synchronous: bool, address: u64, key: u32) {
            for carriage in [Carriage::Pushed, Carriage::Offered, Carriage::Exposed(RemoteAddress { address, key })] {
                let announcement = Announcement { send: SendId(send), len, synchronous, carriage };
                let encoded = announcement.encode();
                prop_assert_eq!(Announcement::decode(bytemuck::bytes_of(&encoded)), Some(announcement));
                prop_assert_eq!(Announcement::decode(&bytemuck::bytes_of(&encoded)[1..]), None);
            }
        }
    }
}
