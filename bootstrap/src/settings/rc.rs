//! Settings of the `rc` channel.

use super::declare::settings;
use super::syntax::{Bytes, Integer, Optional, Parsed, Syntax};

settings! {
    /// Settings of the `rc` channel.
    pub struct RcSettings {
        /// Which entry of the port's GID table to use as its address.
        gid_index: Option<u8> = None, "IRONRAIL_GID_INDEX", Optional(Integer(0..=255));

        /// The InfiniBand partition to join. By default, the first of which the port is a full member.
        pkey: Option<u16> = None, "IRONRAIL_PKEY", Optional(PartitionKey);

        /// The InfiniBand service level.
        service_level: u8 = 0, "IRONRAIL_SERVICE_LEVEL", Integer(0..=15);

        /// How many busy peers may each have a ring at a rank, which they fill with RDMA writes.
        rings: usize = 16, "IRONRAIL_RC_RINGS", Integer(0..=1024);

        /// The longest message that is copied through the `rc` channel's buffers. Longer ones are read in place.
        eager_limit: Option<usize> = None, "IRONRAIL_RC_EAGER_LIMIT", Optional(Bytes(8 << 10..=1 << 20));

        /// How much of the program's memory stays registered with the device after its transfers, for the next ones.
        registration_cache: usize = 1 << 30, "IRONRAIL_REGISTRATION_CACHE", Bytes(0..=1 << 40);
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
