//! What one rank holds after a pattern of traffic, against the size of the job.

use ironrail_bootstrap::{ChannelKind, ChannelSet, Settings};

use crate::crowd::Step;
use crate::{RANKS_PER_PORT, WINDOW, crowd_on_ports};

/// What the driver and the provider keep for each, which the strict fabric does not have. docs/scale.md gives the source.
const QUEUE_PAIR: usize = 86_000;
const ADDRESS_HANDLE: usize = 640;

const PROJECTED: u32 = 100_000;

#[derive(Clone, Copy, Debug)]
enum Pattern {
    /// A hundred exchanges with each of six ranks.
    Neighbours,
    /// One exchange with every rank.
    AllToAll,
    /// That, and then enough with 64 of them to use every connection that the default allows.
    Both,
    /// The same with a port for each rank, so that none shares an address handle.
    BothUnshared,
}

impl Pattern {
    /// The peers of rank 0 in a round. Only its part is run, since the others' do not change what it holds.
    fn peers(self, size: u32, round: u32) -> Vec<u32> {
        let rounds = (size - 1).div_ceil(WINDOW);
        match self {
            Pattern::Neighbours if round < 100 => vec![1, 2, 3, size - 3, size - 2, size - 1],
            Pattern::AllToAll | Pattern::Both | Pattern::BothUnshared if round < rounds => {
                (1 + round * WINDOW..size.min(1 + (round + 1) * WINDOW)).collect()
            }
            Pattern::Both | Pattern::BothUnshared if round < rounds + 400 => (1..=64).collect(),
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Weight {
    heap: usize,
    locked: usize,
    queue_pairs: usize,
    address_handles: usize,
}

impl Weight {
    fn of(channel: Option<ChannelKind>, pattern: Pattern, size: u32) -> Weight {
        let mut settings = Settings::default();
        settings.channels = channel.map_or(settings.channels, ChannelSet::only);
        let rounds: Vec<_> = (0..).map(|round| pattern.peers(size, round)).take_while(|it| !it.is_empty()).collect();
        let mut turns = vec![Vec::new(); size as usize];
        for (round, peers) in (0..).zip(&rounds) {
            peers.iter().for_each(|&peer| turns[peer as usize].push(round));
        }
        let crowd =
            crowd_on_ports(size, settings, if matches!(pattern, Pattern::BothUnshared) { 1 } else { RANKS_PER_PORT });
        // Each of the others waits for rank 0, and then answers.
        crowd.run(|rank, step| {
            if rank == 0 {
                let peers = rounds.get(step as usize)?;
                return Some(Step { to: peers.clone(), from: peers.clone(), len: 64, round: step });
            }
            let (to, from) = if step % 2 == 0 { (vec![], vec![0]) } else { (vec![0], vec![]) };
            turns[rank as usize].get(step as usize / 2).map(|&round| Step { to, from, len: 64, round })
        });
        let (footprint, heap) = crowd.weigh();
        let (queue_pairs, address_handles) = (footprint.queue_pairs, footprint.address_handles);
        Weight { heap, locked: footprint.locked_bytes, queue_pairs, address_handles }
    }

    fn total(self) -> usize {
        self.heap + self.locked + self.queue_pairs * QUEUE_PAIR + self.address_handles * ADDRESS_HANDLE
    }
}

/// The bytes that each further rank costs, and the total that this line gives for [`PROJECTED`] ranks.
fn project([(small, less), (large, more)]: [(u32, Weight); 2]) -> (usize, usize) {
    let slope = more.total().saturating_sub(less.total()).div_ceil((large - small) as usize);
    (slope, more.total() + slope * (PROJECTED - large) as usize)
}

#[test]
fn memory_grows_by_bytes_for_a_rank_and_hundreds_for_a_peer() {
    let measure = |pattern| [256, 1024].map(|size| (size, Weight::of(None, pattern, size)));
    let (neighbours, both) = (measure(Pattern::Neighbours), measure(Pattern::Both));
    assert!(project(neighbours).0 <= 40, "{neighbours:?}");
    assert!(project(both).1 < 64_000_000, "{:?}: {both:?}", project(both));
    assert_eq!([neighbours, both].map(|weights| weights[1].1.queue_pairs), [6, 64]);
}

#[test]
#[ignore = "takes a minute, and prints the table of docs/scale.md"]
fn table() {
    use Pattern::*;
    let megabytes = |bytes: usize| format!("{:.1}", bytes as f64 / 1e6);
    println!("| Channel | Traffic | 256 ranks | 1,024 | 4,096 | Bytes a rank | 100,000 |");
    for channel in [Some(ChannelKind::Rc), Some(ChannelKind::Ud), None] {
        let name = channel.map_or("default", ChannelKind::name);
        for &pattern in &[Neighbours, AllToAll, Both, BothUnshared][..if channel.is_some() { 2 } else { 4 }] {
            let weights = [256, 1024, 4096].map(|size| (size, Weight::of(channel, pattern, size)));
            let (slope, projected) = project([weights[1], weights[2]]);
            let totals = weights.map(|(_, weight)| megabytes(weight.total())).join(" | ");
            println!("| {name} | {pattern:?} | {totals} | {slope} | {} | {:?}", megabytes(projected), weights[2].1);
        }
    }
}
