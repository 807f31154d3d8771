//! Drawing a topology, in layers by the distance from the hosts.

use std::fmt::Write;

use super::routing::Loads;
use super::topology::{NodeId, Topology};
use crate::markup::Escaped;
use crate::units::bytes;

/// In pixels.
const NODE_PITCH: usize = 90;
const LAYER_PITCH: usize = 110;

/// The hosts, their switches, the switches next to those, and so on.
fn layers(topology: &Topology) -> Vec<Vec<NodeId>> {
    let mut hosts: Vec<_> = topology.hosts().collect();
    hosts.sort_by_key(|&host| topology.switch_of(host));
    let heights = topology.hops_to_any(hosts.iter().map(|&host| topology.switch_of(host)));
    let mut layers = vec![hosts];
    for (switch, height) in heights.into_iter().map(usize::from).enumerate() {
        layers.resize(layers.len().max(height + 2), Vec::new());
        layers[height + 1].push(switch);
    }
    layers
}

/// Each switch from the top down, with the cables that lead from it to what comes later.
pub fn text(topology: &Topology) -> String {
    let (mut text, mut is_drawn) = (String::new(), vec![false; topology.nodes.len()]);
    for &switch in layers(topology)[1..].iter().rev().flatten() {
        is_drawn[switch] = true;
        _ = writeln!(text, "{}", topology.name(switch));
        let mut cables =
            topology.nodes[switch].links.iter().filter(|&&link| !is_drawn[topology.links[link].to]).peekable();
        while let Some(&link) = cables.next() {
            let (corner, end) = (if cables.peek().is_some() { '├' } else { '└' }, topology.links[link].to);
            let address = if topology.is_trunk(link) { String::new() } else { format!("  {}", topology.address(end)) };
            _ = writeln!(text, "  {corner}─{}── {}{address}", topology.links[link].port, topology.start(link ^ 1));
        }
    }
    text
}

/// A cable is as thick as its busier direction is loaded.
pub fn svg(topology: &Topology, loads: &Loads) -> String {
    let layers = layers(topology);
    let width = NODE_PITCH * layers.iter().map(Vec::len).max().unwrap_or(1).max(5);
    let (height, mut places) = (LAYER_PITCH * (layers.len() - 1) + 90, vec![(0, 0); topology.nodes.len()]);
    for (depth, layer) in layers.iter().rev().enumerate() {
        for (index, &node) in layer.iter().enumerate() {
            places[node] = ((2 * index + 1) * width / (2 * layer.len()), 30 + depth * LAYER_PITCH);
        }
    }
    let most = loads.values().copied().max().unwrap_or(0);
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" font-family=\"sans-serif\" \
         font-size=\"13\" text-anchor=\"middle\">\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n"
    );
    for link in (0..topology.links.len()).step_by(2) {
        let [(x1, y1), (x2, y2)] = [link, link ^ 1].map(|link| places[topology.links[link].from]);
        let [there, back] = [link, link ^ 1].map(|link| loads.get(&link).copied().unwrap_or(0));
        let (colour, share) =
            (if there.max(back) > 0 { "#d55e00" } else { "#b8c0cc" }, there.max(back) as f64 / most.max(1) as f64);
        let tip = format!(
            "{} to {}: {}, and back {}",
            topology.start(link),
            topology.start(link ^ 1),
            bytes(there),
            bytes(back)
        );
        _ = writeln!(
            svg,
            "<path d=\"M{x1} {y1}L{x2} {y2}\" stroke=\"{colour}\" stroke-width=\"{:.1}\"><title>{}</title></path>",
            1.0 + 7.0 * share,
            Escaped(&tip)
        );
    }
    for (node, (x, y)) in places.into_iter().enumerate() {
        let fill = if node < topology.switches { "#cfe3f3" } else { "#eef1f5" };
        _ = writeln!(
            svg,
            "<g transform=\"translate({x} {y})\"><rect x=\"-38\" y=\"-14\" width=\"76\" height=\"28\" rx=\"5\" fill=\"{fill}\" \
             stroke=\"#5d6878\"/><text y=\"5\">{}</text></g>",
            Escaped(topology.name(node))
        );
    }
    svg + &format!(
        "<text x=\"{}\" y=\"{}\">The thickest line carries {}.</text>\n</svg>\n",
        width / 2,
        height - 14,
        bytes(most)
    )
}
