//! Which routes the switches should have now, with no I/O.

use std::collections::{BTreeMap, HashSet};

use super::plan::{Need, Plan};
use super::routing::{Route, Router, Routes};
use super::topology::Topology;

/// Moving a flow may reorder its packets, so it must save this share of a step's time, and this many seconds.
const LEAST_GAIN: f64 = 0.1;
const LEAST_SAVING: f64 = 100e-6;

#[derive(Default)]
pub struct Steering {
    pub routes: Routes,
    /// The stages whose routes have been chosen since anything changed.
    settled: HashSet<usize>,
    /// Those that have been prepared since the last sweep.
    recent: HashSet<usize>,
}

impl Steering {
    /// Other traffic has changed.
    pub fn unsettle(&mut self) {
        self.settled.clear();
    }

    /// Routes a stage that is next, and gives the routes that are new.
    pub fn prepare(&mut self, topology: &Topology, plan: &Plan, taken: &[u8], stage: usize) -> Vec<(Need, Route)> {
        self.recent.insert(stage);
        if self.settled.contains(&stage) {
            return Vec::new();
        }
        let needs = &plan.stages[stage].needs;
        // A route stays while another active stage has as much use for it.
        let others: HashSet<_> = plan.active().filter(|&other| other != stage).collect();
        let is_held = |need| others.iter().any(|&other| plan.stages[other].needs.get(need) >= needs.get(need));
        let had = || needs.keys().filter_map(|need| Some((need, self.routes.get(need)?)));
        let held: Routes =
            had().filter(|(need, _)| is_held(need)).map(|(&need, route)| (need, route.clone())).collect();
        let router = Router { topology, plan, taken };
        let kept = router.place(needs, &had().map(|(&need, route)| (need, route.clone())).collect());
        let fresh = router.place(needs, &held);
        let [old, new] = [&kept, &fresh].map(|routes| router.bottleneck(needs, routes));
        let chosen = if old - new > (LEAST_GAIN * old).max(LEAST_SAVING) { fresh } else { kept };

        let changes: Vec<_> = chosen.into_iter().filter(|(need, route)| self.routes.get(need) != Some(route)).collect();
        if changes.iter().any(|(need, _)| self.routes.contains_key(need)) {
            self.unsettle();
        }
        self.routes.extend(changes.iter().cloned());
        self.settled.insert(stage);
        changes
    }

    /// Drops the routes that no stage has needed since the last sweep, and gives their needs.
    pub fn sweep(&mut self, plan: &Plan) -> Vec<Need> {
        let stages: HashSet<_> = self.recent.drain().chain(plan.active()).collect();
        let wanted: BTreeMap<_, _> = stages.iter().flat_map(|&stage| &plan.stages[stage].needs).collect();
        self.settled.retain(|stage| stages.contains(stage));
        self.routes.extract_if(.., |need, _| !wanted.contains_key(need)).map(|(need, _)| need).collect()
    }
}

#[cfg(test)]
mod tests {
    use ironrail_sdn::protocol::Signature;

    use super::*;
    use crate::sdn::{fat_tree, plan};

    #[test]
    fn routes_move_only_for_a_gain_and_go_when_unused() {
        let topology = fat_tree::example([2, 2, 4, 1]);
        let steps = "<allreduce null 1000000 rabenseifner true>,<broadcast 0 9000 binomial true>";
        let (mut plan, mut steering) = (plan::example(&topology, &[0, 4, 2, 6], steps), Steering::default());
        let (mut taken, busy) = (vec![0; topology.links.len()], topology.link_at(0, 5).unwrap());
        assert_eq!(steering.prepare(&topology, &plan, &taken, 0).len(), 8);
        for (tenths, moved) in [(0, 0), (1, 0), (8, 1), (7, 0), (0, 1)] {
            taken[busy] = tenths;
            steering.unsettle();
            assert_eq!(steering.prepare(&topology, &plan, &taken, 0).len(), moved, "{tenths}");
        }
        for (kind, root, bytes) in [("allreduce", None, 1_000_000), ("broadcast", Some(0), 9000)] {
            assert_eq!(steering.sweep(&plan), []);
            plan.circles[0].track.follow(&Signature { kind: kind.into(), root, bytes }).unwrap();
        }
        assert_eq!(steering.sweep(&plan).len(), 8);
    }
}
