//! Global identifiers, and the choice among a port's.

use std::fmt;
use std::net::Ipv6Addr;

/// A port's global identifier. On RoCE it is one of the interface's IP addresses.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Gid(pub [u8; 16]);

impl Gid {
    pub(crate) fn is_ipv4(self) -> bool {
        Ipv6Addr::from(self.0).to_ipv4_mapped().is_some()
    }

    pub(crate) fn subnet_prefix(&self) -> &[u8] {
        &self.0[..8]
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ipv6Addr::from(self.0).to_canonical().fmt(f)
    }
}

impl fmt::Debug for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The wire protocol that a GID selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GidKind {
    /// InfiniBand. iWARP ports report this too.
    InfiniBand = 0,
    /// RoCE v1, directly on Ethernet and not routable.
    RoceV1 = 1,
    /// RoCE v2, on UDP.
    RoceV2 = 2,
}

impl GidKind {
    pub(crate) fn from_raw(raw: u32) -> Option<Self> {
        [Self::InfiniBand, Self::RoceV1, Self::RoceV2].into_iter().find(|&kind| kind as u32 == raw)
    }
}

impl fmt::Display for GidKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::InfiniBand => "InfiniBand",
            Self::RoceV1 => "RoCE v1",
            Self::RoceV2 => "RoCE v2",
        })
    }
}

/// An occupied entry of a port's GID table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GidEntry {
    /// The position in the table.
    pub index: u8,
    /// The identifier.
    pub gid: Gid,
    /// The wire protocol.
    pub kind: GidKind,
}

impl fmt::Display for GidEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}, {})", self.index, self.gid, self.kind)
    }
}

/// Picks the entry with index `wanted`, or else the one most likely to reach other hosts.
///
/// RoCE v2 comes before v1, and within each: IPv4, global IPv6, link-local IPv6, self-assigned IPv4. The lowest index
/// breaks ties, and decides alone on InfiniBand.
///
/// ```
/// use ironrail_verbs::{Gid, GidEntry, GidKind, choose_gid};
///
/// let entry = |index, ip: &str| {
///     GidEntry { index, gid: Gid(ip.parse::<std::net::Ipv6Addr>().unwrap().octets()), kind: GidKind::RoceV2 }
/// };
/// let table = [entry(0, "fe80::1"), entry(1, "::ffff:192.0.2.1")];
/// assert_eq!(choose_gid(&table, None), Some(table[1]));
/// assert_eq!(choose_gid(&table, Some(0)), Some(table[0]));
/// ```
pub fn choose_gid(table: &[GidEntry], wanted: Option<u8>) -> Option<GidEntry> {
    table
        .iter()
        .filter(|entry| entry.gid != Gid::default() && wanted.is_none_or(|index| index == entry.index))
        .min_by_key(|entry| (demerit(entry), entry.index))
        .copied()
}

fn demerit(entry: &GidEntry) -> (u8, u8) {
    let ip = Ipv6Addr::from(entry.gid.0);
    let reach = match ip.to_ipv4_mapped() {
        Some(ipv4) if ipv4.is_link_local() => 3,
        Some(_) => 0,
        None if ip.is_unicast_link_local() => 2,
        None => 1,
    };
    match entry.kind {
        GidKind::RoceV2 => (0, reach),
        GidKind::RoceV1 => (1, reach),
        GidKind::InfiniBand => (2, 0),
    }
}

#[cfg(test)]
mod tests {
    use super::GidKind::*;
    use super::*;

    fn entry(index: u8, kind: GidKind, ip: &str) -> GidEntry {
        GidEntry { index, gid: Gid(ip.parse::<Ipv6Addr>().unwrap().octets()), kind }
    }

    #[test]
    fn entries_are_chosen_in_order_of_reach() {
        let mut table = vec![
            entry(0, RoceV1, "fe80::1"),
            entry(1, RoceV2, "fe80::1"),
            entry(2, RoceV2, "::ffff:169.254.0.9"),
            entry(4, RoceV1, "::ffff:192.0.2.1"),
            entry(5, RoceV2, "2001:db8::1"),
            entry(9, RoceV2, "::ffff:192.0.2.2"),
            entry(7, RoceV2, "::ffff:192.0.2.1"),
            entry(3, RoceV2, "::"),
        ];
        let mut order = Vec::new();
        while let Some(best) = choose_gid(&table, None) {
            order.push(best.index);
            table.retain(|entry| *entry != best);
        }
        assert_eq!(order, [7, 9, 5, 1, 2, 4, 0]);
    }

    #[test]
    fn infiniband_takes_the_first_entry() {
        let table = [entry(0, InfiniBand, "fe80::2:c903:1:1"), entry(1, InfiniBand, "fec0::2:c903:1:2")];
        assert_eq!(choose_gid(&table, None), Some(table[0]));
    }

    #[test]
    fn an_override_is_obeyed_or_refused_but_never_replaced() {
        let table = [entry(0, RoceV1, "fe80::1"), entry(1, RoceV2, "::"), entry(3, RoceV2, "::ffff:192.0.2.1")];
        assert_eq!(choose_gid(&table, Some(0)), Some(table[0]));
        assert_eq!(choose_gid(&table, Some(1)), None);
        assert_eq!(choose_gid(&table, Some(2)), None);
    }
}
