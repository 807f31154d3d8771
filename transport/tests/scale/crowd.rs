//! Thousands of endpoints, each on a host of its own, which one thread polls in turn.

use std::collections::HashMap;
use std::sync::Arc;

use ironrail_bootstrap::{Error, HostId, Job, Settings};
use ironrail_datatype::Buffer;
use ironrail_transport::strict::{Footprint, Network};
use ironrail_transport::{Endpoint, Lane, Mode, Rank, Request, Tag};
use parking_lot::Mutex;

use crate::heap;

type Store = Mutex<HashMap<(u32, String), Vec<u8>>>;

/// A job whose barrier waits for nobody. That does, since all ranks open before any sends.
struct Member {
    rank: [u32; 1],
    size: u32,
    store: Arc<Store>,
}

impl Job for Member {
    fn rank(&self) -> u32 {
        self.rank[0]
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn app_number(&self) -> u32 {
        0
    }

    fn host_of(&self, rank: u32) -> HostId {
        HostId(rank)
    }

    fn neighbours(&self) -> &[u32] {
        &self.rank
    }

    fn publish(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.store.lock().insert((self.rank(), key.into()), value.into());
        Ok(())
    }

    fn barrier(&self, _: &mut dyn FnMut()) -> Result<(), Error> {
        Ok(())
    }

    fn lookup(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.store.lock().get(&(rank, key.into())).cloned())
    }

    fn abort(&self, _: i32, message: &str) -> ! {
        panic!("{message}")
    }

    fn finalize(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// What a rank starts together, and waits for before its next step.
#[derive(Default)]
pub struct Step {
    pub to: Vec<u32>,
    pub from: Vec<u32>,
    pub len: usize,
    /// The same on both sides of a message. It is the tag, and part of what the bytes are made from.
    pub round: u32,
}

struct Transfer {
    request: Request,
    bytes: Vec<u8>,
    /// The seed of what a receive must get.
    expected: Option<u64>,
}

fn seed(from: u32, to: u32, round: u32) -> u64 {
    u64::from(from) << 44 | u64::from(to) << 24 | u64::from(round)
}

fn message(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub struct Crowd {
    network: Network,
    endpoints: Vec<Arc<Endpoint>>,
}

impl Crowd {
    pub fn open(size: u32, mut settings: Settings, network: Network) -> Crowd {
        // No rank is ever away from MPI.
        settings.transport.helper = false;
        let store = Arc::new(Store::default());
        let open = |rank| {
            let job = Arc::new(Member { rank: [rank], size, store: store.clone() });
            Endpoint::open_strict(job, &settings, &network).unwrap()
        };
        Crowd { endpoints: (0..size).map(open).collect(), network }
    }

    /// Runs each rank's steps, which are numbered from 0 until there is none. Says how many messages came, all intact.
    pub fn run(&self, program: impl Fn(u32, u32) -> Option<Step>) -> u64 {
        let mut ranks: Vec<_> = self.endpoints.iter().map(|_| (Some(0), Vec::<Transfer>::new())).collect();
        let (mut running, mut received) = (ranks.len(), 0);
        while running > 0 {
            for ((rank, endpoint), (step, transfers)) in (0..).zip(&self.endpoints).zip(&mut ranks) {
                while endpoint.progress() {}
                while let Some(transfer) = transfers.pop_if(|transfer| transfer.request.is_complete()) {
                    let status = endpoint.wait(transfer.request).unwrap();
                    if let Some(seed) = transfer.expected {
                        assert!(transfer.bytes == message(seed, status.len), "rank {rank} got the wrong bytes");
                        received += 1;
                    }
                }
                if let Some(number) = step.filter(|_| transfers.is_empty()) {
                    *step = program(rank, number).map(|next| start(endpoint, next, transfers)).map(|()| number + 1);
                    running -= usize::from(step.is_none());
                }
            }
        }
        received
    }

    /// A counter's value at each rank.
    pub fn counts(&self, name: &str) -> impl Iterator<Item = u64> {
        self.endpoints.iter().map(move |endpoint| endpoint.counters().get(name).copied().unwrap_or(0))
    }

    /// What rank 0 holds of its adapter, and of the heap.
    pub fn weigh(mut self) -> (Footprint, usize) {
        (self.network.footprint(0), heap::freed_by_dropping(self.endpoints.swap_remove(0)))
    }
}

fn start(endpoint: &Endpoint, Step { to, from, len, round }: Step, transfers: &mut Vec<Transfer>) {
    let (team, me) = (endpoint.world(), endpoint.job().rank());
    for from in from {
        let pattern = team.pattern(Lane::PointToPoint, Some(Rank(from)), Some(Tag(round))).unwrap();
        let mut bytes = vec![0; len];
        // SAFETY: the bytes stay with the request.
        let request = unsafe { endpoint.start_receive(pattern, Buffer::bytes(bytes.as_mut_ptr(), len)) };
        transfers.push(Transfer { request, bytes, expected: Some(seed(from, me, round)) });
    }
    for to in to {
        let route = team.route(Lane::PointToPoint, Rank(to), Tag(round)).unwrap();
        let mut bytes = message(seed(me, to, round), len);
        // SAFETY: as above.
        let request = unsafe { endpoint.start_send(route, Buffer::bytes(bytes.as_mut_ptr(), len), Mode::Standard) };
        transfers.push(Transfer { request, bytes, expected: None });
    }
}
