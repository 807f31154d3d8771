//! Settings of the `rc` channel.

use super::declare::settings;
use super::syntax::{Bytes, Choice, Integer, Optional, Parsed, Switch, Syntax};

/// Which side moves a long contiguous message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rendezvous {
    /// The receiver reads it.
    Read,
    /// The sender writes it.
    Write,
}

/// How a long message with gaps travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Noncontiguous {
    /// Gather sends meet scatter receives.
    Sgrs,
    /// An RDMA write for each block.
    MultiW,
    /// Packed into packets.
    Pack,
}

settings! {
    /// Settings of the `rc` channel.
    pub struct RcSettings {
        /// Which entry of the port's GID table to use as its address.
        gid_index: Option<u8> = None, "IRONRAIL_GID_INDEX", Optional(Integer(0..=255));

        /// The InfiniBand partition to join. By default, the first of which the port is a full member.
        pkey: Option<u16> = None, "IRONRAIL_PKEY", Optional(PartitionKey);

        /// The InfiniBand service level.
        service_level: u8 = 0, "IRONRAIL_SERVICE_LEVEL", Integer(0..=15);

        /// Whether rdma_cm makes the connections on InfiniBand and RoCE too, as it always does on iWARP.
        rdma_cm: bool = false, "IRONRAIL_RDMA_CM", Switch;

        /// How many busy peers may each have a ring at a rank, which they fill with RDMA writes.
        rings: usize = 16, "IRONRAIL_RC_RINGS", Integer(0..=1024);

        /// In a job that starts on `ud`, how many busy peers of each rank may be promoted to an `rc` connection.
        connections: u32 = 64, "IRONRAIL_RC_CONNECTIONS", Integer(0..=4096);

        /// The longest message that is copied through the `rc` channel's buffers. By default 16K, or 64K on a software device.
        eager_limit: Option<usize> = None, "IRONRAIL_RC_EAGER_LIMIT", Optional(Bytes(8 << 10..=1 << 20));

        /// How much of the program's memory stays registered for later transfers. The helper may keep as much again.
        registration_cache: usize = 1 << 30, "IRONRAIL_REGISTRATION_CACHE", Bytes(0..=1 << 40);

        /// Longer messages are registered in pieces of this size, each while the one before it moves.
        registration_piece: usize = 8 << 20, "IRONRAIL_REGISTRATION_PIECE", Bytes(32 << 10..=1 << 40);

        /// Whether the receiver reads a long contiguous message, or the sender writes it.
        rendezvous: Option<Rendezvous> = None, "IRONRAIL_RENDEZVOUS",
            Optional(Choice(&[("read", Rendezvous::Read), ("write", Rendezvous::Write)]));

        /// How a long message with gaps travels. On one host, `sgrs` and `multi-w` both copy the blocks directly.
        noncontiguous: Option<Noncontiguous> = None, "IRONRAIL_NONCONTIGUOUS", Optional(Choice(&[
            ("sgrs", Noncontiguous::Sgrs), ("multi-w", Noncontiguous::MultiW), ("pack", Noncontiguous::Pack)
        ]));
    }
}

/// In hexadecimal, as InfiniBand's tools print it, or in decimal.
struct PartitionKey;

impl Syntax<u16> for PartitionKey {
    fn parse(&self, text: &str) -> Parsed<u16> {
        let hexadecimal = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"));
        let key = hexadecimal.map_or_else(|| text.parse(), |digits| u16::from_str_radix(digits, 16));
        key.ok().filter(|key| key & 0x7fff != 0).ok_or(None)
    }

    fn show(&self, key: &u16) -> String {
        format!("{key:#06x}")
    }

    fn allowed(&self) -> String {
        "a partition key from 0x0001 to 0x7fff, with or without the membership bit 0x8000".into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partition_keys_are_read_in_both_bases() {
        assert_eq!(["0x8001", "0XFFFF", "18"].map(|text| PartitionKey.parse(text)), [0x8001, 0xffff, 18].map(Ok));
        assert!(["0", "0x8000", "0x10000", "ffff", "-1"].iter().all(|text| PartitionKey.parse(text).is_err()));
    }
}
