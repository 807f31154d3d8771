//! What the controller would do on an idle network.

use std::fmt::Write;

use super::picture;
use super::plan::{Need, Plan};
use super::routing::{self, Loads, Router, Routes};
use super::rules::{self, Rule};
use super::topology::Topology;

/// The text, and what each link would carry in the whole run.
pub fn describe(topology: &Topology, plan: &Plan) -> (String, Loads) {
    let (mut text, mut totals) = (picture::text(topology), [Loads::new(), Loads::new()]);
    let router = Router { topology, plan, taken: &vec![0; topology.links.len()] };
    for stage in plan.stages.iter().filter(|stage| !stage.needs.is_empty()) {
        let routes = router.place(&stage.needs, &Routes::new());
        let usual = stage.ordinary.keys().filter_map(|&need| match need {
            Need::Pair { from, to } => Some((need, routing::static_route(topology, from, to))),
            Need::Tree { .. } => None,
        });
        let loads = [routing::loads(&stage.needs, &routes), routing::loads(&stage.ordinary, &usual.collect())];
        let rules: Vec<_> = routes.iter().flat_map(|(&need, route)| rules::along(topology, 0, need, route)).collect();
        let times = if stage.times == 1 { "once".into() } else { format!("{} times", stage.times) };
        _ = write!(text, "\n{}, {times}\n{}{}", stage.title, list(topology, &rules), table(topology, &loads));
        for (total, loads) in totals.iter_mut().zip(loads) {
            for (link, bytes) in loads {
                let sum = total.entry(link).or_default();
                *sum = sum.saturating_add(bytes.saturating_mul(stage.times));
            }
        }
    }
    _ = write!(text, "\nThe whole run\n{}", table(topology, &totals));
    let [steered, _] = totals;
    (text, steered)
}

pub fn list(topology: &Topology, rules: &[Rule]) -> String {
    let width = rules.iter().map(|rule| topology.name(rule.switch).chars().count()).max().unwrap_or(0);
    rules.iter().map(|rule| format!("  {:width$}  {rule}\n", topology.name(rule.switch))).collect()
}

/// Of the links that carry anything, when steered or under static routing.
fn table(topology: &Topology, loads: &[Loads; 2]) -> String {
    let bytes = |link| loads.each_ref().map(|loads| loads.get(&link).copied().unwrap_or(0));
    let used = (0..topology.links.len()).filter(|&link| bytes(link) != [0; 2]);
    let rows = used.map(|link| (format!("{} -> {}", topology.start(link), topology.start(link ^ 1)), bytes(link)));
    let busiest = loads.each_ref().map(|loads| loads.values().copied().max().unwrap_or(0));
    let rows: Vec<_> = rows.chain([("the busiest".into(), busiest)]).collect();
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let lines = rows.iter().map(|(name, [steered, usual])| format!("  {name:width$}  {steered:>14}  {usual:>14}\n"));
    format!("  {:width$}  {:>14}  {:>14}\n{}", "link", "bytes, steered", "bytes, static", lines.collect::<String>())
}
