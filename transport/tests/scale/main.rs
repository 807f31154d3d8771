//! Jobs of thousands of ranks on the strict fabric, and the memory that a rank needs in them. See docs/scale.md.

mod crowd;
mod heap;
mod memory;

use ironrail_bootstrap::Settings;
use ironrail_transport::strict::{Network, Weather};

use self::crowd::{Crowd, Step};

/// As many peers at a time as `MPI_Alltoall` takes.
const WINDOW: u32 = 32;

const RANKS_PER_PORT: u32 = 16;

fn crowd(size: u32, settings: Settings) -> Crowd {
    crowd_on_ports(size, settings, RANKS_PER_PORT)
}

fn crowd_on_ports(size: u32, settings: Settings, ranks_per_port: u32) -> Crowd {
    let network = Network::new(size.into());
    network.share_ports(ranks_per_port);
    network.set_weather(Weather { loss: 0.001, duplication: 0.001, reordering: 0.01 });
    (0..size).for_each(|rank| network.set_mtu(rank, 4096));
    Crowd::open(size, settings, network)
}

#[test]
fn a_job_of_4096_ranks_exchanges_with_its_neighbours() {
    const SIZE: u32 = 4096;
    const LENGTHS: [usize; 3] = [8, 300, 1500];
    let received = crowd(SIZE, Settings::default()).run(|rank, round| {
        let neighbours = [1, 16, 256].into_iter().flat_map(|stride| [rank + stride, rank + SIZE - stride]);
        let to: Vec<_> = neighbours.map(|rank| rank % SIZE).collect();
        LENGTHS.get(round as usize).map(|&len| Step { from: to.clone(), to, len, round })
    });
    assert_eq!(received, u64::from(SIZE) * 6 * LENGTHS.len() as u64);
}

#[test]
fn a_job_of_1024_ranks_makes_an_all_to_all_with_no_connection() {
    const SIZE: u32 = 1024;
    let crowd = crowd(SIZE, Settings::default());
    let received = crowd.run(|rank, round| {
        let distances = 1 + round * WINDOW..SIZE.min(1 + (round + 1) * WINDOW);
        let to = distances.clone().map(|distance| (rank + distance) % SIZE).collect();
        let from = distances.clone().map(|distance| (rank + SIZE - distance) % SIZE).collect();
        (!distances.is_empty()).then_some(Step { to, from, len: 16, round })
    });
    assert_eq!(received, u64::from(SIZE * (SIZE - 1)));
    assert_eq!(crowd.counts("rc.connections").sum::<u64>(), 0);
}

/// Ranks 0 and 1 go on, and ranks 2 and 3 say too little to be noticed. The first window is 64 KiB, less than a message takes.
#[test]
fn a_narrow_window_is_widened_for_a_peer_that_outgrows_it() {
    let mut settings = Settings::default();
    settings.rc.connections = 0;
    let crowd = crowd(1024, settings);
    crowd.run(|rank, round| {
        let rounds = [40, 5].get(rank as usize / 2)?;
        (round < *rounds).then(|| Step { to: vec![rank ^ 1], from: vec![rank ^ 1], len: 64 << 10, round })
    });
    let first = |name| crowd.counts(name).take(4).collect::<Vec<_>>();
    assert_eq!(first("unexpected.widenings"), [1, 1, 0, 0]);
    let offered = first("rendezvous.messages");
    assert!(offered[..2].iter().all(|&count| count < 30) && offered[2..] == [5, 5], "{offered:?}");
}
