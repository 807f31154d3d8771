//! Choosing among the shortest ways. A link's strain is the seconds that it needs for its bytes, at the rate that other
//! traffic leaves. Only links between switches count, since a host has no other.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::plan::{Need, Plan};
use super::topology::{LinkId, NodeId, Topology};

/// The links that carry something, each after the one that leads to it.
pub type Route = Vec<LinkId>;
pub type Routes = BTreeMap<Need, Route>;
/// Bytes.
pub type Loads = BTreeMap<LinkId, u64>;

pub struct Router<'a> {
    pub topology: &'a Topology,
    pub plan: &'a Plan,
    /// The tenths of each link that other traffic takes.
    pub taken: &'a [u8],
}

/// Static routing: of the ways that bring a host nearer, that which its number gives modulo theirs.
pub fn static_hop(topology: &Topology, switch: NodeId, host: NodeId) -> LinkId {
    let mut ways = topology.towards(switch, topology.switch_of(host));
    let choice = (host - topology.switches).checked_rem(ways.clone().count());
    choice.and_then(|choice| ways.nth(choice)).unwrap_or(topology.uplink(host) ^ 1)
}

pub fn static_route(topology: &Topology, from: NodeId, to: NodeId) -> Route {
    let next =
        |&link: &LinkId| Some(topology.links[link].to).filter(|&at| at != to).map(|at| static_hop(topology, at, to));
    std::iter::successors(Some(topology.uplink(from)), next).collect()
}

/// Of the needs that have routes.
pub fn loads(needs: &BTreeMap<Need, u64>, routes: &Routes) -> Loads {
    let mut loads = Loads::new();
    needs.iter().for_each(|(need, &bytes)| burden(&mut loads, routes.get(need).map_or(&[], |route| route), bytes));
    loads
}

fn burden(loads: &mut Loads, route: &[LinkId], bytes: u64) {
    for &link in route {
        let load = loads.entry(link).or_default();
        *load = load.saturating_add(bytes);
    }
}

impl Router<'_> {
    /// The strain of the worst link.
    pub fn bottleneck(&self, needs: &BTreeMap<Need, u64>, routes: &Routes) -> f64 {
        let trunks = loads(needs, routes).into_iter().filter(|&(link, _)| self.topology.is_trunk(link));
        trunks.map(|(link, bytes)| self.strain(link, bytes)).fold(0.0, f64::max)
    }

    /// Routes for all the needs, of which some are `fixed`. They are never worse than static ones.
    pub fn place(&self, needs: &BTreeMap<Need, u64>, fixed: &Routes) -> Routes {
        let mut open: Vec<_> = needs.iter().filter(|(need, _)| !fixed.contains_key(need)).collect();
        open.sort_by_key(|&(_, bytes)| Reverse(bytes));
        let [chosen, usual] = [false, true].map(|is_static| {
            let (mut routes, mut loads) = (fixed.clone(), loads(needs, fixed));
            for &(&need, &bytes) in &open {
                let route = match need {
                    Need::Pair { from, to } if is_static => static_route(self.topology, from, to),
                    Need::Pair { from, to } => self.tree(from, &[to], bytes, &loads),
                    Need::Tree { root, circle } => self.tree(root, &self.plan.circles[circle].hosts, bytes, &loads),
                };
                burden(&mut loads, &route, bytes);
                routes.insert(need, route);
            }
            routes
        });
        if self.bottleneck(needs, &usual) < self.bottleneck(needs, &chosen) { usual } else { chosen }
    }

    fn strain(&self, link: LinkId, bytes: u64) -> f64 {
        let left = 1.0 - f64::from(self.taken[link].min(9)) / 10.0;
        8.0 * bytes.max(1) as f64 / (left * self.topology.links[link].rate as f64)
    }

    /// Reaches each host in turn by the least strained way, where the links that it has already cost nothing.
    fn tree(&self, root: NodeId, hosts: &[NodeId], bytes: u64, loads: &Loads) -> Route {
        let (topology, top) = (self.topology, self.topology.switch_of(root));
        let (mut route, mut reached) = (vec![topology.uplink(root)], HashSet::from([root, top]));
        for &host in hosts {
            if reached.contains(&host) {
                continue;
            }
            let cost = |link| self.strain(link, loads.get(&link).map_or(bytes, |load| load.saturating_add(bytes)));
            let mut search = Search { topology, top, reached: &reached, cost: &cost, best: HashMap::new() };
            let mut branch = vec![topology.uplink(host) ^ 1];
            while let (.., Some(link)) = search.way_to(topology.links[branch[branch.len() - 1]].from) {
                branch.push(link);
            }
            reached.extend(branch.iter().map(|&link| topology.links[link].to));
            route.extend(branch.iter().rev());
        }
        route
    }
}

/// The worst strain on a way, the sum of them, and its last link.
type Way = (f64, f64, Option<LinkId>);

/// For ways from a tree to a switch, which lead away from its top.
struct Search<'a> {
    topology: &'a Topology,
    top: NodeId,
    reached: &'a HashSet<NodeId>,
    cost: &'a dyn Fn(LinkId) -> f64,
    best: HashMap<NodeId, Way>,
}

impl Search<'_> {
    fn way_to(&mut self, switch: NodeId) -> Way {
        if self.reached.contains(&switch) {
            return (0.0, 0.0, None);
        } else if let Some(&way) = self.best.get(&switch) {
            return way;
        }
        let mut best = (f64::INFINITY, 0.0, None);
        for link in self.topology.towards(switch, self.top).map(|up| up ^ 1) {
            let ((worst, sum, _), cost) = (self.way_to(self.topology.links[link].from), (self.cost)(link));
            if (worst.max(cost), sum + cost) < (best.0, best.1) {
                best = (worst.max(cost), sum + cost, Some(link));
            }
        }
        self.best.insert(switch, best);
        best
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::sdn::{fat_tree, plan};

    fn trunks(topology: &Topology, plan: &Plan, taken: &[u8]) -> Vec<(String, u64)> {
        let needs = &plan.stages[0].needs;
        let loads = loads(needs, &Router { topology, plan, taken }.place(needs, &Routes::new()));
        loads
            .into_iter()
            .filter(|&(link, _)| topology.is_trunk(link))
            .map(|(link, bytes)| (topology.start(link), bytes))
            .collect()
    }

    #[test]
    fn flows_that_static_routes_put_together_are_spread_and_avoid_other_traffic() {
        let topology = fat_tree::example([2, 2, 4, 1]);
        let plan = plan::example(&topology, &[0, 4, 2, 6], "<allreduce null 1000 rabenseifner true>");
        let mut taken = vec![0; topology.links.len()];
        assert_eq!(Vec::from_iter(trunks(&topology, &plan, &taken).into_iter().map(|(_, bytes)| bytes)), [1000; 8]);
        taken[topology.link_at(0, 5).unwrap()] = 8;
        let loads = trunks(&topology, &plan, &taken);
        assert!(loads.contains(&("leaf0:6".into(), 2000)) && loads.contains(&("leaf1:5".into(), 1000)), "{loads:?}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn a_tree_reaches_each_host_once_and_no_other(hosts in prop::collection::vec(0..16u32, 2..12), seed: u64) {
            let topology = fat_tree::example([2, 2, 2, 4]);
            let plan = plan::example(&topology, &hosts, "<broadcast 0 1000 binomial true>");
            let taken: Vec<_> = (0..topology.links.len()).map(|link| (seed.rotate_left(link as u32) % 10) as u8).collect();
            let routes = Router { topology: &topology, plan: &plan, taken: &taken }.place(&plan.stages[0].needs, &Routes::new());
            let mut reached = HashSet::from([plan.circles[0].hosts[0]]);
            for link in routes.values().flatten().map(|&link| &topology.links[link]) {
                prop_assert!(reached.contains(&link.from) && reached.insert(link.to));
            }
            reached.retain(|&node| node >= topology.switches);
            prop_assert_eq!(reached, HashSet::from_iter(plan.circles[0].hosts.clone()));
        }
    }
}
