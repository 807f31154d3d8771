//! What other ranks know of a port, and which of two ranks' ports are wired together.

use std::fmt;
use std::net::Ipv6Addr;

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

/// The most ports that a rank uses.
pub(crate) const MAX_RAILS: usize = 4;

type Pairs = SmallVec<[(usize, usize); MAX_RAILS]>;

/// A port as its rank publishes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Face {
    /// An index into [`Self::PROTOCOLS`].
    pub protocol: u8,
    pub partition: [u8; 2],
    pub subnet: Subnet,
    /// Its place in its host's list of ports, which is the same for ranks on different CPUs.
    pub place: u8,
    /// How much less the rank would like to use it than a quick port beside its CPUs.
    pub distance: u8,
}

/// The leading bits that a subnet's addresses share. IPv4 addresses are mapped into IPv6.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Subnet {
    prefix: [u8; 16],
    bits: u8,
}

impl Subnet {
    pub fn new(address: Ipv6Addr, bits: u8) -> Subnet {
        let mask = !u128::MAX.unbounded_shr(bits.into());
        Subnet { prefix: (address.to_bits() & mask).to_be_bytes(), bits }
    }

    fn is_ipv4(&self) -> bool {
        Ipv6Addr::from(self.prefix).to_ipv4_mapped().is_some()
    }
}

impl fmt::Display for Subnet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = if self.is_ipv4() { self.bits.saturating_sub(96) } else { self.bits };
        write!(formatter, "{}/{bits}", Ipv6Addr::from(self.prefix).to_canonical())
    }
}

impl Face {
    const PROTOCOLS: [&str; 4] = ["InfiniBand", "RoCE v1", "RoCE v2", "iWARP"];
    pub const IWARP: u8 = 3;

    /// A port on 10.0.`subnet`.0/24.
    #[cfg(any(test, feature = "strict"))]
    pub fn on_subnet(subnet: u8) -> Face {
        let address = std::net::Ipv4Addr::new(10, 0, subnet, 0).to_ipv6_mapped();
        Face { protocol: 2, subnet: Subnet::new(address, 120), ..Face::default() }
    }

    /// Ports of different kinds cannot reach each other, even through a router.
    fn kind(&self) -> (u8, [u8; 2], bool) {
        (self.protocol, self.partition, self.subnet.is_ipv4())
    }
}

impl fmt::Display for Face {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol = Self::PROTOCOLS.get(usize::from(self.protocol)).unwrap_or(&"an unknown protocol");
        write!(formatter, "{protocol} on {}", self.subnet)?;
        match u16::from_be_bytes(self.partition) {
            0 | u16::MAX => Ok(()),
            partition => write!(formatter, " with pkey {partition:#06x}"),
        }
    }
}

/// The indices of the ports that can reach each other, ours first. Both ranks find the same pairs, and no port is in two.
///
/// Ports of one subnet are paired nearest with nearest. If there are none, the network is taken to be routed. Its rails
/// may still be apart, so ports of one kind are then paired in their hosts' order.
pub(crate) fn pair(ours: &[Face], theirs: &[Face]) -> Pairs {
    let local = pair_alike(ours, theirs, |face| (face.kind(), face.subnet), |_| 0);
    if local.is_empty() { pair_alike(ours, theirs, Face::kind, |face| face.place) } else { local }
}

/// Within each class, pairs the first of ours with the first of theirs, and so on.
fn pair_alike<C: Eq>(ours: &[Face], theirs: &[Face], class: impl Fn(&Face) -> C, order: impl Fn(&Face) -> u8) -> Pairs {
    let [near, mut far] = [ours, theirs].map(|faces| {
        let mut indices: SmallVec<[usize; MAX_RAILS]> = (0..faces.len()).collect();
        indices.sort_by_key(|&index| order(&faces[index]));
        indices
    });
    let partner = |our: usize| {
        let at = far.iter().position(|&their| class(&ours[our]) == class(&theirs[their]))?;
        Some((our, far.remove(at)))
    };
    near.into_iter().filter_map(partner).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(subnets: &[u8]) -> Vec<Face> {
        subnets.iter().zip(0..).map(|(&subnet, place)| Face { place, ..Face::on_subnet(subnet) }).collect()
    }

    #[test]
    fn ports_are_paired_by_subnet_and_only_failing_that_by_kind_in_their_hosts_order() {
        assert_eq!(pair(&on(&[1, 2]), &on(&[2, 1]))[..], [(0, 1), (1, 0)]);
        assert_eq!(pair(&on(&[1, 1, 1]), &on(&[1, 1]))[..], [(0, 0), (1, 1)]);
        assert_eq!(pair(&on(&[1, 2, 3]), &on(&[4, 3]))[..], [(2, 1)]);
        let mut routed = on(&[3, 4]);
        routed.reverse();
        assert_eq!(pair(&on(&[1, 2]), &routed)[..], [(0, 1), (1, 0)]);
        let (port, ipv6) = (Face::on_subnet(1), Subnet::new("fd00::1".parse().unwrap(), 64));
        for other in
            [Face { protocol: 3, ..port }, Face { partition: [0x80, 1], ..port }, Face { subnet: ipv6, ..port }]
        {
            assert_eq!(pair(&[port], &[other])[..], [], "{other}");
        }
    }

    #[test]
    fn both_ranks_find_the_same_pairs_and_a_rank_pairs_each_port_with_itself() {
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let [a, b]: [Vec<Face>; 2] = [(); 2].map(|()| {
                let face =
                    |_| Face { protocol: random.u8(..2), place: random.u8(..4), ..Face::on_subnet(random.u8(..4)) };
                let mut faces: Vec<Face> = (0..MAX_RAILS).map(face).collect();
                faces.truncate(random.usize(..=MAX_RAILS));
                faces
            });
            let (mut ours, mut theirs) = (pair(&a, &b), pair(&b, &a));
            ours.sort_unstable();
            theirs.iter_mut().for_each(|(near, far)| std::mem::swap(near, far));
            theirs.sort_unstable();
            assert_eq!(ours, theirs, "{a:?} and {b:?}");
            assert!(pair(&a, &a).into_iter().eq((0..a.len()).zip(0..)));
        }
    }

    #[test]
    fn a_face_is_shown_with_its_subnet() {
        assert_eq!(Face::on_subnet(7).to_string(), "RoCE v2 on 10.0.7.0/24");
        let subnet = Subnet::new("fe80::2:3".parse().unwrap(), 64);
        let face = Face { subnet, partition: [0x80, 1], ..Face::default() };
        assert_eq!(face.to_string(), "InfiniBand on fe80::/64 with pkey 0x8001");
    }
}
