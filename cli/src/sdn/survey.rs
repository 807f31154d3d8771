//! Checking the cables against the topology, since a rule for the wrong port would swallow the job's packets.
//!
//! Each switch sends a frame down each link to another, and an ARP probe to each of the job's hosts. A rule brings both the
//! frames and the answers to the controller.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::openflow::{self, ARP, CONTROLLER, Message};
use super::rules::{Packets, Rule};
use super::switches::Switches;
use super::topology::{LinkId, NodeId, Topology};

const ROUNDS: u32 = 10;
const ROUND: Duration = Duration::from_millis(300);
/// In seconds: for longer than all the rounds.
const LEASE: u16 = 10;

/// The EtherType for local experiments.
const EXPERIMENT: [u8; 2] = [0x88, 0xb5];
const SHORTEST_FRAME: usize = 60;

pub fn check(switches: &mut Switches, hosts: impl Iterator<Item = NodeId>, job: u32) -> Result<(), String> {
    let (topology, cookie, [a, b, c, d]) = (switches.topology, u64::from(job) << 32, job.to_be_bytes());
    let station = [2, b'I', a, b, c, d];
    let trunks = (0..topology.links.len()).filter(|&link| topology.is_trunk(link));
    let unproved = trunks.chain(hosts.map(|host| topology.uplink(host) ^ 1)).collect();
    for switch in 0..topology.switches {
        switches.install(
            &Rule { switch, packets: Packets::ToStation(station), ports: vec![CONTROLLER] },
            cookie,
            LEASE,
        );
    }
    let outcome = switches.settle().and_then(|()| prove(switches, station, unproved));
    switches.remove(cookie, u64::MAX);
    outcome.and(switches.settle())
}

fn prove(switches: &mut Switches, station: [u8; 6], mut unproved: BTreeSet<LinkId>) -> Result<(), String> {
    let topology = switches.topology;
    for _ in 0..ROUNDS {
        for &link in &unproved {
            switches.send(
                topology.links[link].from,
                &openflow::emit(topology.links[link].port, &probe(topology, station, link)),
            );
        }
        let start = Instant::now();
        while !unproved.is_empty() && start.elapsed() < ROUND {
            for (switch, message) in switches.listen()? {
                if let Message::Packet { port, frame } = message
                    && let Some(link) = proof(topology, switch, port, &frame)
                {
                    unproved.remove(&link);
                }
            }
        }
    }
    let Some(&link) = unproved.first() else { return Ok(()) };
    let (here, there) = (topology.start(link), topology.start(link ^ 1));
    Err(match topology.is_trunk(link) {
        true => format!("what leaves by {here} does not arrive at {there}; mend the link, or correct the topology"),
        false => format!(
            "{there} does not answer for {} at {here}; start it, or correct the topology",
            topology.address(topology.links[link].to)
        ),
    })
}

fn probe(topology: &Topology, station: [u8; 6], link: LinkId) -> Vec<u8> {
    let mut frame = if topology.is_trunk(link) {
        [&station[..], &station, &EXPERIMENT, &(link as u32).to_be_bytes()].concat()
    } else {
        // With no sender's address, so that the host remembers nothing.
        let (request, target) = ([0, 1, 8, 0, 6, 4, 0, 1], topology.address(topology.links[link].to).octets());
        [&[0xff; 6][..], &station, &ARP, &request, &station, &[0; 10], &target].concat()
    };
    frame.resize(SHORTEST_FRAME, 0);
    frame
}

/// The link that a frame shows to be as the topology has it.
fn proof(topology: &Topology, switch: NodeId, port: u32, frame: &[u8]) -> Option<LinkId> {
    let (out, (&kind, body)) = (topology.link_at(switch, port)?, frame.get(12..)?.split_first_chunk()?);
    match kind {
        EXPERIMENT => body.starts_with(&(out as u32 ^ 1).to_be_bytes()).then_some(out ^ 1),
        ARP if !topology.is_trunk(out) => {
            (body.get(14..18)? == topology.address(topology.links[out].to).octets()).then_some(out)
        }
        _ => None,
    }
}
