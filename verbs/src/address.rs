//! What peers exchange in order to reach each other.
//!
//! ```text
//! Address    0 version │ 1 GID kind │ 2 MTU │ 3 needs GRH │ 4..6 LID │ 6..8 pkey │ 8..24 GID
//! RcAddress  0..24 Address │ 24..28 queue pair │ 28..31 first packet number │ 31 incoming reads
//! ```
//! Numbers are little-endian.

use std::fmt;

use crate::{Error, Gid, GidKind, Mtu, QueuePairNumber, Result};

const VERSION: u8 = 1;

/// The address of a port, on InfiniBand or RoCE.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    gid: Gid,
    kind: GidKind,
    lid: u16,
    pkey: u16,
    mtu: Mtu,
    needs_grh: bool,
}

impl Address {
    /// The length of [`to_bytes`](Self::to_bytes).
    pub const LEN: usize = 24;

    pub(crate) fn new(gid: Gid, kind: GidKind, lid: u16, pkey: u16, mtu: Mtu, needs_grh: bool) -> Self {
        Self { gid, kind, lid, pkey, mtu, needs_grh }
    }

    /// The port's global identifier.
    pub fn gid(&self) -> Gid {
        self.gid
    }

    /// The port's local identifier; zero on RoCE.
    pub fn lid(&self) -> u16 {
        self.lid
    }

    /// The key of the port's partition.
    pub fn pkey(&self) -> u16 {
        self.pkey
    }

    /// The port's MTU. A path has the smaller of its two ends'.
    pub fn mtu(&self) -> Mtu {
        self.mtu
    }

    /// The form to send to a peer, which is the same on every architecture.
    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        bytes[..4].copy_from_slice(&[VERSION, self.kind as u8, self.mtu as u8, self.needs_grh.into()]);
        bytes[4..6].copy_from_slice(&self.lid.to_le_bytes());
        bytes[6..8].copy_from_slice(&self.pkey.to_le_bytes());
        bytes[8..].copy_from_slice(&self.gid.0);
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let bad = |reason| Error::BadAddress { len: bytes.len(), reason };
        let [version, kind, mtu, needs_grh, lid0, lid1, pkey0, pkey1, gid @ ..] =
            <[u8; Self::LEN]>::try_from(bytes).map_err(|_| bad("a port's address has 24"))?;
        if version != VERSION {
            return Err(bad("unknown version"));
        }
        let (Some(kind), 1..=5, 0..=1) = (GidKind::from_raw(kind.into()), mtu, needs_grh) else {
            return Err(bad("unknown GID kind, MTU or flag"));
        };
        let (lid, pkey) = (u16::from_le_bytes([lid0, lid1]), u16::from_le_bytes([pkey0, pkey1]));
        Ok(Self::new(Gid(gid), kind, lid, pkey, Mtu::from_raw(mtu.into()), needs_grh == 1))
    }

    /// Whether packets to `peer` need a global routing header. Refuses pairs whose packets would be dropped silently.
    pub(crate) fn needs_grh_to(&self, peer: &Self) -> Result<bool> {
        let reason = if self.kind != peer.kind {
            "they speak different protocols; choose devices and GIDs of one kind"
        } else if self.kind == GidKind::RoceV2 && self.gid.is_ipv4() != peer.gid.is_ipv4() {
            "one is IPv4 and the other IPv6; choose GIDs of one family"
        } else if self.pkey != peer.pkey {
            "they are in different partitions; choose the same pkey on both"
        } else {
            return Ok(self.needs_grh || peer.needs_grh || self.gid.subnet_prefix() != peer.gid.subnet_prefix());
        };
        Err(Error::Unreachable { local: *self, peer: *peer, reason })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            GidKind::InfiniBand => write!(f, "{} (InfiniBand, LID {}, pkey {:#06x})", self.gid, self.lid, self.pkey),
            kind => write!(f, "{} ({kind})", self.gid),
        }
    }
}

/// One end of a reliable connection: all that the other end needs in order to connect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RcAddress {
    pub(crate) port: Address,
    pub(crate) queue_pair: QueuePairNumber,
    /// 24 bits.
    pub(crate) first_packet: u32,
    /// How many reads and atomics this end serves at once.
    pub(crate) incoming_reads: u8,
}

impl RcAddress {
    /// The length of [`to_bytes`](Self::to_bytes).
    pub const LEN: usize = 32;

    /// The address of the queue pair's port.
    pub fn port(&self) -> Address {
        self.port
    }

    /// The queue pair's number.
    pub fn queue_pair(&self) -> QueuePairNumber {
        self.queue_pair
    }

    /// The form to send to a peer, which is the same on every architecture.
    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        bytes[..24].copy_from_slice(&self.port.to_bytes());
        bytes[24..28].copy_from_slice(&self.queue_pair.0.to_le_bytes());
        bytes[28..31].copy_from_slice(&self.first_packet.to_le_bytes()[..3]);
        bytes[31] = self.incoming_reads;
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let [port @ .., n0, n1, n2, n3, p0, p1, p2, incoming_reads] = <[u8; Self::LEN]>::try_from(bytes)
            .map_err(|_| Error::BadAddress { len: bytes.len(), reason: "a queue pair's address has 32" })?;
        Ok(Self {
            port: Address::from_bytes(&port)?,
            queue_pair: QueuePairNumber(u32::from_le_bytes([n0, n1, n2, n3])),
            first_packet: u32::from_le_bytes([p0, p1, p2, 0]),
            incoming_reads,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn address(kind: GidKind, ip: &str, lid: u16) -> Address {
        let gid = Gid(ip.parse::<std::net::Ipv6Addr>().unwrap().octets());
        Address::new(gid, kind, lid, 0xffff, Mtu::B4096, kind != GidKind::InfiniBand)
    }

    #[test]
    fn infiniband_routes_globally_only_when_it_must() {
        let here = address(GidKind::InfiniBand, "fe80::1", 1);
        let near = address(GidKind::InfiniBand, "fe80::2", 2);
        assert!(!here.needs_grh_to(&near).unwrap());
        assert!(here.needs_grh_to(&address(GidKind::InfiniBand, "fec0:0:0:1::2", 2)).unwrap());
        let strict = Address { needs_grh: true, ..near };
        assert!(here.needs_grh_to(&strict).unwrap() && strict.needs_grh_to(&here).unwrap());
    }

    #[test]
    fn pairs_that_cannot_talk_are_refused() {
        let here = address(GidKind::RoceV2, "::ffff:192.0.2.1", 0);
        assert!(here.needs_grh_to(&here).unwrap());
        for (peer, cause) in [
            (address(GidKind::RoceV1, "::ffff:192.0.2.2", 0), "protocols"),
            (address(GidKind::InfiniBand, "fe80::2", 2), "LID 2"),
            (address(GidKind::RoceV2, "fe80::2", 0), "IPv6"),
            (Address { pkey: 0x8001, ..here }, "partitions"),
        ] {
            let text = here.needs_grh_to(&peer).unwrap_err().to_string();
            assert!(text.contains(cause) && text.contains("192.0.2.1"), "{text}");
        }
    }

    #[test]
    fn the_wire_form_is_fixed() {
        let port = address(GidKind::InfiniBand, "fe80::9", 0x0102);
        let end = RcAddress { port, queue_pair: QueuePairNumber(0x030405), first_packet: 0x060708, incoming_reads: 16 };
        let bytes = end.to_bytes();
        assert_eq!(bytes[..10], [1, 0, 5, 0, 2, 1, 0xff, 0xff, 0xfe, 0x80]);
        assert_eq!(bytes[23..], [9, 5, 4, 3, 0, 8, 7, 6, 16]);
        assert_eq!(RcAddress::from_bytes(&bytes).unwrap(), end);
        assert!(matches!(RcAddress::from_bytes(&bytes[1..]), Err(Error::BadAddress { len: 31, .. })));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn bytes_are_refused_or_kept_exactly(head in (0..3u8, 0..4u8, 0..7u8, 0..3u8), mut bytes: [u8; 32]) {
            bytes[..4].copy_from_slice(&<[u8; 4]>::from(head));
            let valid = matches!(head, (1, 0..=2, 1..=5, 0..=1));
            prop_assert_eq!(RcAddress::from_bytes(&bytes).ok().map(|end| end.to_bytes()), valid.then_some(bytes));
        }
    }
}
