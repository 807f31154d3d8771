//! The packets that the protocols exchange.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use ironrail_datatype::Stamp;

use super::scheme::Scheme;
use crate::channel::{Header, Key, Keyring, RailKeys, Urgency};
use crate::matching::Envelope;

const EAGER: u8 = 0;
const ANNOUNCE: u8 = 1;
const DATA: u8 = 2;
const PULL: u8 = 3;
const DONE: u8 = 4;
const CANCEL: u8 = 5;
const CANCELLED: u8 = 6;
const CREDIT: u8 = 7;
const LAYOUT: u8 = 8;
const ASK: u8 = 9;
const WRITTEN: u8 = 10;
const KNOCK: u8 = 11;
const ECHO: u8 = 12;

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
    /// The bytes of a transfer that start at `offset`.
    Data { receive: ReceiveId, offset: u64 },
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
    /// The next part of the wire form of a datatype, which is `len` bytes in all.
    Layout { len: u64 },
    /// Asks the sender to move one piece of an offer. The payload is an [`Ask`].
    Ask { send: SendId, receive: ReceiveId },
    /// The piece that starts at `offset` is in the receiver's buffer.
    Written { receive: ReceiveId, offset: u64 },
    /// Asks for an [`Packet::Echo`].
    Knock,
    /// All that came before the knock has been handled.
    Echo,
}

impl Packet {
    #[inline(always)]
    pub fn encode(self) -> Header {
        let (kind, words) = match self {
            Self::Eager(envelope) => (EAGER, envelope.to_words()),
            Self::Announce(envelope) => (ANNOUNCE, envelope.to_words()),
            Self::Data { receive, offset } => (DATA, [receive.0.into(), offset]),
            Self::Pull { send, receive, len } => (PULL, [u64::from(send.0) | u64::from(receive.0) << 32, len]),
            Self::Done(send) => (DONE, [send.0.into(), 0]),
            Self::Cancel(send) => (CANCEL, [send.0.into(), 0]),
            Self::Cancelled(send) => (CANCELLED, [send.0.into(), 0]),
            Self::Credit(bytes) => (CREDIT, [bytes, 0]),
            Self::Layout { len } => (LAYOUT, [len, 0]),
            Self::Ask { send, receive } => (ASK, [u64::from(send.0) | u64::from(receive.0) << 32, 0]),
            Self::Written { receive, offset } => (WRITTEN, [receive.0.into(), offset]),
            Self::Knock => (KNOCK, [0; 2]),
            Self::Echo => (ECHO, [0; 2]),
        };
        Header { kind, words }
    }

    #[inline(always)]
    pub fn decode(Header { kind, words }: Header) -> Option<Self> {
        let (low, high) = (words[0] as u32, (words[0] >> 32) as u32);
        Some(match kind {
            EAGER => Self::Eager(Envelope::from_words(words)),
            ANNOUNCE => Self::Announce(Envelope::from_words(words)),
            DATA => Self::Data { receive: ReceiveId(low), offset: words[1] },
            PULL => Self::Pull { send: SendId(low), receive: ReceiveId(high), len: words[1] },
            DONE => Self::Done(SendId(low)),
            CANCEL => Self::Cancel(SendId(low)),
            CANCELLED => Self::Cancelled(SendId(low)),
            CREDIT => Self::Credit(words[0]),
            LAYOUT => Self::Layout { len: words[0] },
            ASK => Self::Ask { send: SendId(low), receive: ReceiveId(high) },
            WRITTEN => Self::Written { receive: ReceiveId(low), offset: words[1] },
            KNOCK => Self::Knock,
            ECHO => Self::Echo,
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

/// Where a buffer is in its own process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Place {
    pub address: u64,
    /// The number of its [layout](super::layouts), or 0 if it has no gaps.
    pub layout: u64,
}

/// How the bytes of an announced message will travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Carriage {
    /// They follow at once.
    Pushed,
    /// The receiver pulls them.
    Offered,
    /// They are here, and registered if the channel needs that. The receiver chooses any scheme.
    Exposed { place: Place, key: RailKeys },
    /// They have no gaps, and the sender registers up to `piece` of them for each [`Ask`].
    Piecewise { piece: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Announcement {
    pub send: SendId,
    pub len: usize,
    /// The sender must not finish before a receive has matched.
    pub synchronous: bool,
    pub carriage: Carriage,
    /// Only a message that comes in packets can have one.
    pub stamp: Stamp,
}

/// An [`Announcement`] as bytes. With one key it fits a shared-memory slot beside its header.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Encoded {
    len: u64,
    place: Place,
    send: u32,
    carriage: u8,
    synchronous: u8,
    key: RailKeys,
}

impl Encoded {
    /// Its length with the first rail's key alone.
    const SHORT: usize = std::mem::offset_of!(Self, key) + size_of::<u32>();

    /// The later rails' keys are left out if they are zero.
    pub fn bytes(&self) -> &[u8] {
        let (all, [_, later @ ..]) = (bytemuck::bytes_of(self), self.key);
        if later.iter().all(|&key| key == 0) { &all[..Self::SHORT] } else { all }
    }
}

impl Announcement {
    pub fn encode(self) -> Encoded {
        let stamped = Place { address: self.stamp.0.into(), layout: 0 };
        let (carriage, place, key) = match self.carriage {
            Carriage::Pushed => (0, stamped, RailKeys::default()),
            Carriage::Offered => (1, stamped, RailKeys::default()),
            Carriage::Exposed { place, key } => (2, place, key),
            Carriage::Piecewise { piece } => (3, Place { address: piece as u64, layout: 0 }, RailKeys::default()),
        };
        Encoded { len: self.len as u64, place, key, send: self.send.0, carriage, synchronous: self.synchronous.into() }
    }

    pub fn decode(payload: &[u8]) -> Option<Self> {
        let mut encoded = Encoded::default();
        match payload.len() {
            Encoded::SHORT => bytemuck::bytes_of_mut(&mut encoded)[..Encoded::SHORT].copy_from_slice(payload),
            _ => encoded = bytemuck::try_pod_read_unaligned(payload).ok()?,
        }
        let Encoded { len, place, key, send, carriage, synchronous } = encoded;
        let stamp = if carriage <= 1 { Stamp(place.address as u32) } else { Stamp::NONE };
        let carriage = match carriage {
            0 => Carriage::Pushed,
            1 => Carriage::Offered,
            2 => Carriage::Exposed { place, key },
            3 if place.address > 0 => Carriage::Piecewise { piece: place.address.try_into().ok()? },
            _ => return None,
        };
        Some(Self { send: SendId(send), len: len.try_into().ok()?, synchronous: synchronous != 0, carriage, stamp })
    }
}

/// A receiver's request for one piece of a message.
#[derive(Debug)]
pub(crate) struct Ask {
    pub scheme: Scheme,
    /// Not empty, and within `total`.
    pub range: Range<usize>,
    /// How much of the message is wanted, in all the pieces.
    pub total: usize,
    /// The receiver's buffer, and the keys that let the sender write the piece.
    pub place: Place,
    pub keys: Keyring,
}

impl Ask {
    const SCHEMES: [Scheme; 4] = [Scheme::Stream, Scheme::Read, Scheme::Write, Scheme::Sgrs];

    pub fn encode(&self) -> Vec<u8> {
        let Self { scheme, range, total, place, keys } = self;
        let words = [*scheme as u64, range.start as u64, range.end as u64, *total as u64, place.address, place.layout];
        [bytemuck::cast_slice::<u64, u8>(&words), bytemuck::cast_slice(&keys.0)].concat()
    }

    pub fn decode(payload: &[u8]) -> Option<Self> {
        let (words, keys) = payload.split_at_checked(size_of::<[u64; 6]>())?;
        let [scheme, start, end, total, address, layout]: [u64; 6] = bytemuck::pod_read_unaligned(words);
        let scheme = Self::SCHEMES.into_iter().find(|&each| each as u64 == scheme)?;
        let keys = Keyring(bytemuck::try_cast_slice::<u8, Key>(keys).ok()?.into());
        let (range, place) = (start as usize..end as usize, Place { address, layout });
        (start < end && end <= total).then_some(Self { scheme, range, total: total.try_into().ok()?, place, keys })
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
        fn packets_survive_the_wire(kind in 0..14u8, words: [u64; 2]) {
            let packet = Packet::decode(Header { kind, words });
            prop_assert_eq!(packet.is_some(), kind <= ECHO);
            prop_assert_eq!(packet.and_then(|packet| Packet::decode(packet.encode())), packet);
        }

        #[test]
        fn announcements_survive_the_wire(send: u32, len: usize, synchronous: bool, address: u64, key: RailKeys) {
            let exposed = Carriage::Exposed { place: Place { address, layout: !address }, key };
            for carriage in [Carriage::Pushed, Carriage::Offered, exposed, Carriage::Piecewise { piece: len | 1 }] {
                let stamp = Stamp(if matches!(carriage, Carriage::Pushed | Carriage::Offered) { !send } else { 0 });
                let announcement = Announcement { send: SendId(send), len, synchronous, carriage, stamp };
                let encoded = announcement.encode();
                prop_assert_eq!(Announcement::decode(encoded.bytes()), Some(announcement));
                prop_assert_eq!(Announcement::decode(&encoded.bytes()[1..]), None);
            }
        }
    }
}
