//! A network's switches, hosts and links, and the file that lists them.
//!
//! ```text
//! ironrail-topology 1
//! switch leaf0 0x101                 its datapath id
//! host h0 10.0.0.1 leaf0:1 100mbit   where it is plugged in, and if need be the rate
//! link leaf0:5 spine0:1 100mbit
//! ```

use std::cell::OnceCell;
use std::collections::{HashMap, VecDeque};
use std::net::Ipv4Addr;

pub const HEADING: &str = "ironrail-topology 1";
pub const MOST_SWITCHES: usize = 4096;
pub const MOST_HOSTS: usize = 65_536;

/// Higher numbers are OpenFlow's own.
const LAST_PORT: u32 = 0xffff_ff00;
const USUAL_RATE: u64 = 1_000_000_000;

/// Indices of [`Topology::nodes`] and [`Topology::links`].
pub type NodeId = usize;
pub type LinkId = usize;

#[derive(Default)]
pub struct Topology {
    /// The switches, and then the hosts, each in the file's order.
    pub nodes: Vec<Node>,
    /// A cable is two, whose numbers differ in the lowest bit.
    pub links: Vec<Link>,
    pub switches: usize,
    ports: HashMap<(NodeId, u32), LinkId>,
}

pub struct Node {
    pub name: String,
    pub role: Role,
    /// Those that leave it.
    pub links: Vec<LinkId>,
    hops: OnceCell<Vec<u16>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Switch(u64),
    Host(Ipv4Addr),
}

pub struct Link {
    pub from: NodeId,
    pub to: NodeId,
    /// By which it leaves a switch.
    pub port: u32,
    /// In bits a second.
    pub rate: u64,
}

impl Topology {
    pub fn parse(text: &str) -> Result<Topology, String> {
        let words =
            |line: &'_ str| Vec::from_iter(line.split('#').next().unwrap_or("").split_whitespace().map(String::from));
        let text = text.replace("\r\n", "\n");
        let mut lines: Vec<_> =
            (1..).zip(text.split(['\n', '\r']).map(words)).filter(|(_, words)| !words.is_empty()).collect();
        lines.iter_mut().for_each(|(_, words)| words[0].make_ascii_lowercase());
        match lines.first().map(|(number, words)| (number, words.join(" "))) {
            Some((_, heading)) if heading == HEADING => lines.remove(0),
            Some((number, other)) => {
                return Err(format!("line {number}: expected `{HEADING}`, and found {:?}", format!("{other:.40}")));
            }
            None => return Err("it is empty; `ironrail sdn fat-tree` prints an example".into()),
        };
        // A switch may be used before its own line.
        lines.sort_by_key(|(_, words)| words[0] != "switch");
        let mut reader = Reader::default();
        for (number, words) in &lines {
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            reader.read(*number, &words).map_err(|why| format!("line {number}: {why}"))?;
        }
        let Reader { topology, lines, .. } = reader;
        if topology.hosts().is_empty() {
            return Err("it has no host; add lines such as `host h0 10.0.0.1 leaf0:1`".into());
        }
        match topology.hops_to(0).iter().position(|&hops| hops == u16::MAX) {
            Some(lost) => {
                let [one, other] = [lost, 0].map(|node| topology.name(node));
                Err(format!("line {}: no links lead from {one} to {other}; add one, or remove the switch", lines[lost]))
            }
            None => Ok(topology),
        }
    }

    pub fn hosts(&self) -> std::ops::Range<NodeId> {
        self.switches..self.nodes.len()
    }

    pub fn name(&self, node: NodeId) -> &str {
        &self.nodes[node].name
    }

    /// That of a host.
    pub fn address(&self, host: NodeId) -> Ipv4Addr {
        if let Role::Host(address) = self.nodes[host].role { address } else { Ipv4Addr::UNSPECIFIED }
    }

    /// The link from a host to its switch.
    pub fn uplink(&self, host: NodeId) -> LinkId {
        self.nodes[host].links[0]
    }

    pub fn switch_of(&self, host: NodeId) -> NodeId {
        self.links[self.uplink(host)].to
    }

    /// The link that leaves by a switch's port.
    pub fn link_at(&self, switch: NodeId, port: u32) -> Option<LinkId> {
        self.ports.get(&(switch, port)).copied()
    }

    /// Whether it joins two switches.
    pub fn is_trunk(&self, link: LinkId) -> bool {
        self.links[link].from.max(self.links[link].to) < self.switches
    }

    /// Where a link starts, as in `leaf0:5` or `h0`.
    pub fn start(&self, link: LinkId) -> String {
        let Link { from, port, .. } = self.links[link];
        if from < self.switches { format!("{}:{port}", self.name(from)) } else { self.name(from).into() }
    }

    /// From each switch to this one.
    pub fn hops_to(&self, switch: NodeId) -> &[u16] {
        self.nodes[switch].hops.get_or_init(|| self.hops_to_any([switch]))
    }

    /// From each switch to the nearest of these.
    pub fn hops_to_any(&self, switches: impl IntoIterator<Item = NodeId>) -> Vec<u16> {
        let (mut hops, mut frontier) = (vec![u16::MAX; self.switches], VecDeque::from_iter(switches));
        frontier.iter().for_each(|&switch| hops[switch] = 0);
        while let Some(switch) = frontier.pop_front() {
            for next in self.nodes[switch].links.iter().map(|&link| self.links[link].to) {
                if hops.get(next) == Some(&u16::MAX) {
                    hops[next] = hops[switch] + 1;
                    frontier.push_back(next);
                }
            }
        }
        hops
    }

    /// The links from one switch that bring another nearer.
    pub fn towards(&self, from: NodeId, to: NodeId) -> impl Iterator<Item = LinkId> + Clone {
        let hops = self.hops_to(to);
        let is_nearer = move |&link: &LinkId| hops.get(self.links[link].to).is_some_and(|&left| left < hops[from]);
        self.nodes[from].links.iter().copied().filter(is_nearer)
    }
}

#[derive(Default)]
struct Reader {
    topology: Topology,
    names: HashMap<String, NodeId>,
    roles: HashMap<Role, NodeId>,
    /// Where each node is declared.
    lines: Vec<usize>,
}

impl Reader {
    fn read(&mut self, line: usize, words: &[&str]) -> Result<(), String> {
        match *words {
            ["switch", ..] if self.topology.switches == MOST_SWITCHES => {
                Err(format!("the limit is {MOST_SWITCHES} switches"))
            }
            ["host", ..] if self.topology.hosts().len() == MOST_HOSTS => {
                Err(format!("the limit is {MOST_HOSTS} hosts"))
            }
            ["switch", name, id] => {
                let digits = id.to_ascii_lowercase().replace(':', "");
                let id = u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(&digits), 16)
                    .map_err(|_| format!("{id:?} is not a datapath id; give up to 16 hexadecimal digits"))?;
                self.declare(line, name, Role::Switch(id)).map(|_| self.topology.switches += 1)
            }
            ["host", name, address, port, ref rate @ ..] => {
                let parsed = address.parse().ok().filter(|it: &Ipv4Addr| !it.is_multicast() && !it.is_unspecified());
                let address =
                    parsed.ok_or_else(|| format!("{address:?} is not a host's IPv4 address, such as 10.0.0.1"))?;
                let (port, host) = (self.port(port)?, self.declare(line, name, Role::Host(address))?);
                self.join([(host, 0), port], rate)
            }
            ["link", one, other, ref rate @ ..] => match [self.port(one)?, self.port(other)?] {
                [one, other] if one.0 == other.0 => Err("both ends are on one switch; a link joins two".into()),
                ends => self.join(ends, rate),
            },
            ["switch", ..] => Err("expected `switch NAME DATAPATH-ID`".into()),
            ["host", ..] => Err("expected `host NAME ADDRESS SWITCH:PORT [RATE]`".into()),
            ["link", ..] => Err("expected `link SWITCH:PORT SWITCH:PORT [RATE]`".into()),
            _ => Err(format!("expected switch, host or link, and found {:?}", format!("{:.40}", words[0]))),
        }
    }

    fn declare(&mut self, line: usize, name: &str, role: Role) -> Result<NodeId, String> {
        let node = self.topology.nodes.len();
        if name.contains(|c: char| c == ':' || c.is_control()) {
            return Err(format!("the name {name:?} has a colon or a control character; choose another"));
        } else if let Some(other) = self.names.insert(name.into(), node) {
            return Err(format!("line {} has the name {name} too; choose another", self.lines[other]));
        } else if let Some(other) = self.roles.insert(role, node) {
            let what = if matches!(role, Role::Host(_)) { "address" } else { "datapath id" };
            return Err(format!("{name} has the same {what} as {}; each needs its own", self.topology.name(other)));
        }
        self.lines.push(line);
        self.topology.nodes.push(Node { name: name.into(), role, links: Vec::new(), hops: OnceCell::new() });
        Ok(node)
    }

    fn port(&self, text: &str) -> Result<(NodeId, u32), String> {
        let (name, number) = text.split_once(':').ok_or_else(|| format!("{text:?} is not of the form SWITCH:PORT"))?;
        let switch = self.names.get(name).filter(|&&node| node < self.topology.switches);
        let &switch =
            switch.ok_or_else(|| format!("there is no switch called {name:?}; add `switch {name} DATAPATH-ID`"))?;
        let port = number.parse().ok().filter(|port| (1..=LAST_PORT).contains(port));
        let port = port.ok_or_else(|| format!("{number:?} is not a port's number, from 1 to {LAST_PORT}"))?;
        match self.topology.link_at(switch, port) {
            Some(link) => Err(format!("{text} already leads to {}; use another port", self.topology.start(link ^ 1))),
            None => Ok((switch, port)),
        }
    }

    fn join(&mut self, [one, other]: [(NodeId, u32); 2], words: &[&str]) -> Result<(), String> {
        let rate = if words.is_empty() { USUAL_RATE } else { rate(&words.join(" "))? };
        let Topology { nodes, links, ports, .. } = &mut self.topology;
        for ((from, port), (to, _)) in [(one, other), (other, one)] {
            nodes[from].links.push(links.len());
            ports.insert((from, port), links.len());
            links.push(Link { from, to, port, rate });
        }
        Ok(())
    }
}

/// In bits a second.
pub fn rate(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let bare = ["bit/s", "bit", "bps"].iter().find_map(|unit| lower.strip_suffix(unit)).unwrap_or(&lower);
    let scaled = |(prefix, scale)| Some(bare.strip_suffix(prefix)?.trim().parse::<f64>().ok()? * scale);
    let rate = [('k', 1e3), ('m', 1e6), ('g', 1e9), ('t', 1e12)].into_iter().find_map(scaled);
    // `GBps` would be bytes.
    let rate = rate.filter(|rate| (1e3..=1e15).contains(rate) && !text.contains("Bps"));
    rate.map(|rate| rate as u64).ok_or_else(|| format!("{text:?} is not a rate, such as 100mbit or 25gbit"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const STORED: &str =
        "ironrail-topology 1\nswitch a 0x1\nswitch b 00:1f\nhost h 10.0.0.1 a:1\nlink a:2 b:1 2.5gbit\n";

    #[test]
    fn a_file_is_read_as_people_type_it() {
        let typed = "# ours\r\n\r\n IronRail-Topology\t1\r\nLINK a:2  b:1 2.5 Gbit/s # trunk\r\nhost h 10.0.0.1 a:1\rswitch a 1\nswitch b 0X1F";
        for text in [STORED, typed] {
            let topology = Topology::parse(text).unwrap();
            let link = topology.link_at(0, 2).unwrap();
            assert_eq!((topology.start(link ^ 1), topology.links[link].rate), ("b:1".into(), 2_500_000_000));
            assert!(topology.nodes[1].role == Role::Switch(31) && topology.switch_of(2) == 0);
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (right, wrong, message) in [
            ("topology 1", "topology 2", "line 1: expected `ironrail-topology 1`"),
            ("0x1", "one", "line 2: \"one\" is not a datapath id"),
            ("00:1f", "1", "line 3: b has the same datapath id as a"),
            ("switch b", "switch a", "line 3: line 2 has the name a too"),
            ("10.0.0.1", "10.0.0", "line 4: \"10.0.0\" is not a host's IPv4 address"),
            ("a:1", "c:1", "line 4: there is no switch called \"c\""),
            ("a:1", "a:0", "line 4: \"0\" is not a port's number"),
            ("a:2", "a:1", "line 5: a:1 already leads to h"),
            ("b:1", "a:3", "line 5: both ends"),
            ("2.5gbit", "100", "line 5: \"100\" is not a rate"),
            ("2.5gbit", "1 10gbit", "line 5: \"1 10gbit\" is not a rate"),
            ("2.5gbit", "1GBps", "line 5: \"1GBps\" is not a rate"),
            ("link a", "cable a", "line 5: expected switch, host or link"),
            ("link a", "# a", "line 3: no links lead from b to a"),
            ("host", "#", "it has no host"),
        ] {
            let error = Topology::parse(&STORED.replace(right, wrong)).err().unwrap();
            assert!(error.starts_with(message), "{wrong}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_change_gives_a_connected_network_or_a_place(at in 0..STORED.len(), cut in 0..9usize, new in "[abh:# \n0-9é]{0,4}") {
            match Topology::parse(&[&STORED[..at], &new, &STORED[STORED.len().min(at + cut)..]].concat()) {
                Ok(topology) => prop_assert!(topology.hosts().all(|host| topology.hops_to(0)[topology.switch_of(host)] < 2)),
                Err(error) => prop_assert!(error.starts_with("line ") || error.starts_with("it has no host")),
            }
        }
    }
}
