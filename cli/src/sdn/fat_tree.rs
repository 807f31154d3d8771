//! The topology file of a fat tree: leaves and spines, and with several pods a layer of cores.

use std::net::Ipv4Addr;

use clap::value_parser;

use super::topology::{self, HEADING, MOST_HOSTS, MOST_SWITCHES};

#[derive(clap::Args)]
pub struct Options {
    /// The switches that have hosts, in each pod
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u16).range(1..=256))]
    pub leaves: u16,
    /// The switches that join a pod's leaves
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u16).range(1..=256))]
    pub spines: u16,
    /// The hosts on each leaf
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u16).range(1..=256))]
    pub hosts_per_leaf: u16,
    /// With more than one, each spine has as many links up to cores as down to leaves
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=256))]
    pub pods: u16,
    /// That of every link
    #[arg(long, default_value = "1gbit", value_parser = topology::rate)]
    pub rate: u64,
    /// That of h0. The other hosts have those that follow
    #[arg(long, value_name = "ADDRESS", default_value = "10.0.0.1")]
    pub first_address: Ipv4Addr,
}

pub fn text(options: &Options) -> Result<String, String> {
    let &Options { leaves, spines, hosts_per_leaf, pods, rate, first_address } = options;
    let [leaves, spines, each, pods] = [leaves, spines, hosts_per_leaf, pods].map(usize::from);
    let layers =
        [("leaf", pods * leaves), ("spine", pods * spines), ("core", if pods > 1 { spines * leaves } else { 0 })];
    let (switches, hosts) = (layers.iter().map(|layer| layer.1).sum::<usize>(), pods * leaves * each);
    if switches > MOST_SWITCHES || hosts > MOST_HOSTS {
        return Err(format!(
            "that is {switches} switches and {hosts} hosts; the limits are {MOST_SWITCHES} and {MOST_HOSTS}"
        ));
    }
    let address = |host: usize| Ipv4Addr::from_bits(first_address.to_bits().saturating_add(host as u32));
    if first_address.is_unspecified() || address(hosts - 1).octets()[0] >= 224 {
        return Err(format!("{hosts} hosts cannot have the addresses from {first_address} on; try 10.0.0.1"));
    }
    let units = [(1_000_000_000, 'g'), (1_000_000, 'm')].into_iter().find(|(scale, _)| rate.is_multiple_of(*scale));
    let rate = units.map_or(format!("{}kbit", rate / 1000), |(scale, prefix)| format!("{}{prefix}bit", rate / scale));

    let mut lines = vec![HEADING.to_owned()];
    for (layer, (name, count)) in (1..).zip(layers) {
        lines.extend((0..count).map(|index| format!("switch {name}{index} {:#x}", layer << 16 | index)));
    }
    lines.extend(
        (0..hosts).map(|host| format!("host h{host} {} leaf{}:{} {rate}", address(host), host / each, host % each + 1)),
    );
    for (pod, leaf, spine) in
        (0..pods * leaves * spines).map(|at| (at / spines / leaves, at / spines % leaves, at % spines))
    {
        let (lower, upper) = (pod * leaves + leaf, pod * spines + spine);
        lines.push(format!("link leaf{lower}:{} spine{upper}:{} {rate}", each + spine + 1, leaf + 1));
        lines.extend((pods > 1).then(|| {
            format!("link spine{upper}:{} core{}:{} {rate}", leaves + leaf + 1, spine * leaves + leaf, pod + 1)
        }));
    }
    Ok(lines.join("\n") + "\n")
}

#[cfg(test)]
pub fn example([leaves, spines, hosts_per_leaf, pods]: [u16; 4]) -> topology::Topology {
    let options =
        Options { leaves, spines, hosts_per_leaf, pods, rate: 80_000_000, first_address: [10, 0, 0, 1].into() };
    topology::Topology::parse(&text(&options).unwrap()).unwrap()
}

#[cfg(test)]
mod tests {
    #[test]
    fn four_pods_of_four_port_switches_are_the_classic_tree() {
        let tree = super::example([2, 2, 2, 4]);
        assert_eq!((tree.switches, tree.hosts().len()), (20, 16));
        assert!(tree.nodes[..20].iter().all(|switch| switch.links.len() == 4));
        assert_eq!(tree.hops_to(0)[..3], [0, 2, 4]);
    }
}
