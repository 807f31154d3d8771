//! What a switch is told to do with some packets.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;

use super::plan::Need;
use super::routing::static_hop;
use super::topology::{LinkId, NodeId, Topology};

/// Marks the rules of `ironrail sdn static`.
pub const STATIC_COOKIE: u64 = u64::from_be_bytes(*b"ironrail");

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub switch: NodeId,
    pub packets: Packets,
    /// Each gets a copy. Unlike a group, a list of ports expires with its rule.
    pub ports: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packets {
    /// Those of one route. Any that come by another port are left to the network's own forwarding.
    Steered {
        port: u32,
        from: Ipv4Addr,
        to: Ipv4Addr,
    },
    To(Ipv4Addr),
    ArpFor(Ipv4Addr),
    /// The controller's probes of the cables, and hosts' answers to them.
    ToStation([u8; 6]),
}

impl Packets {
    pub fn priority(self) -> u16 {
        match self {
            Packets::To(_) | Packets::ArpFor(_) => 100,
            Packets::Steered { .. } | Packets::ToStation(_) => 60_000,
        }
    }
}

/// As `ovs-ofctl` has it.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "priority={},", self.packets.priority())?;
        match self.packets {
            Packets::Steered { port, from, to } => write!(f, "ip,in_port={port},nw_src={from},nw_dst={to}"),
            Packets::To(address) => write!(f, "ip,nw_dst={address}"),
            Packets::ArpFor(address) => write!(f, "arp,arp_tpa={address}"),
            Packets::ToStation(address) => write!(f, "dl_dst={}", address.map(|byte| format!("{byte:02x}")).join(":")),
        }?;
        write!(f, " actions={}", Vec::from_iter(self.ports.iter().map(|port| format!("output:{port}"))).join(","))
    }
}

/// Where a circle's broadcasts are sent, in 239.192.0.0/14. `job` keeps one job's apart from another's.
pub fn group(job: u32, circle: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(0xefc0_0000 | job.wrapping_add(circle as u32) & 0x3_ffff)
}

/// One for each switch on the route.
pub fn along(topology: &Topology, job: u32, need: Need, route: &[LinkId]) -> Vec<Rule> {
    let (from, to) = match need {
        Need::Pair { from, to } => (topology.address(from), topology.address(to)),
        Need::Tree { root, circle } => (topology.address(root), group(job, circle)),
    };
    let mut rules = BTreeMap::<_, Rule>::new();
    for (link, back) in route.iter().map(|&link| (&topology.links[link], &topology.links[link ^ 1])) {
        rules.get_mut(&link.from).into_iter().for_each(|rule| rule.ports.push(link.port));
        if link.to < topology.switches {
            let packets = Packets::Steered { port: back.port, from, to };
            rules.insert(link.to, Rule { switch: link.to, packets, ports: Vec::new() });
        }
    }
    rules.into_values().collect()
}

/// Static routing, for IP and ARP.
pub fn by_destination(topology: &Topology) -> Vec<Rule> {
    let rules = |switch, host| {
        let (port, address) = (topology.links[static_hop(topology, switch, host)].port, topology.address(host));
        [Packets::To(address), Packets::ArpFor(address)].map(|packets| Rule { switch, packets, ports: vec![port] })
    };
    (0..topology.switches).flat_map(|switch| topology.hosts().flat_map(move |host| rules(switch, host))).collect()
}
