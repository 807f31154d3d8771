//! A service that notes what it is told, and blocking calls on top of it. The tests on a device use it too.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier};

use ironrail_datatype::Buffer;
use ironrail_transport::remote::{Atomic, Exposure, Flush, Installed, Order, Pinning, Port, Service, Target, Token};
use ironrail_transport::{ContextId, Endpoint, Error, Lane, Mode, PeerId, Rank, Result, Tag};

#[derive(Default)]
pub struct Clerk {
    pub outcomes: HashMap<u64, Result<u64>>,
    pub packets: Vec<(u32, u64, Vec<u8>)>,
    pub failed: Vec<PeerId>,
}

impl Service for Clerk {
    fn on_packet(&mut self, _: &mut Port<'_>, from: PeerId, word: u64, payload: &[u8]) {
        self.packets.push((from.0, word, payload.to_vec()));
    }

    fn on_complete(&mut self, _: &mut Port<'_>, token: Token, outcome: Result<u64>) {
        assert!(self.outcomes.insert(token.0, outcome).is_none(), "a token came back twice");
    }

    fn on_peer_failed(&mut self, _: &mut Port<'_>, peer: PeerId, _: &Error) {
        self.failed.push(peer);
    }
}

pub struct Desk<'a> {
    pub endpoint: &'a Arc<Endpoint>,
    pub clerk: Installed<Clerk>,
    pub rank: u32,
    pub size: u32,
    barrier: &'a Barrier,
    tokens: AtomicU64,
}

/// Every rank's exposure of some memory.
pub struct Exposures {
    pub targets: Vec<Target>,
    pub own: Option<Exposure>,
}

pub fn buffer(bytes: &mut [u8]) -> Buffer {
    Buffer::bytes(bytes.as_mut_ptr(), bytes.len())
}

/// Bytes of a target, from the start of its exposure.
pub fn span(target: Target, offset: usize, len: usize) -> Buffer {
    Buffer::bytes(std::ptr::without_provenance_mut(target.handle.base() as usize + offset), len)
}

impl<'a> Desk<'a> {
    pub fn new(endpoint: &'a Arc<Endpoint>, barrier: &'a Barrier) -> Self {
        let clerk = endpoint.install(ContextId(1 << 20), Clerk::default());
        barrier.wait();
        Desk { endpoint, clerk, rank: endpoint.job().rank(), size: endpoint.job().size(), barrier, tokens: 0.into() }
    }

    /// Waits for all ranks, making no progress and sending nothing.
    pub fn meet(&self) {
        self.barrier.wait();
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.endpoint.counters()[name]
    }

    /// Each rank's value.
    pub fn gather<T: bytemuck::Pod>(&self, mut mine: T) -> Vec<T> {
        let (team, mut all) = (self.endpoint.world(), vec![mine; self.size as usize]);
        let mine = buffer(bytemuck::bytes_of_mut(&mut mine));
        let requests = (0..).map(Rank).zip(&mut all).flat_map(|(rank, theirs)| {
            let route = team.route(Lane::Collective, rank, Tag(0)).unwrap();
            let pattern = team.pattern(Lane::Collective, Some(rank), None).unwrap();
            let theirs = buffer(bytemuck::bytes_of_mut(theirs));
            // SAFETY: both values outlive the requests.
            unsafe {
                [self.endpoint.start_receive(pattern, theirs), self.endpoint.start_send(route, mine, Mode::Standard)]
            }
        });
        requests.collect::<Vec<_>>().into_iter().for_each(|request| _ = self.endpoint.wait(request).unwrap());
        all
    }

    /// The caller keeps the memory for as long as the result.
    pub fn expose(&self, memory: Buffer) -> Exposures {
        // SAFETY: see above.
        let own = unsafe { self.endpoint.expose(memory.base(), memory.len(), Pinning::Preferred) }.unwrap();
        let targets = (0..).zip(self.gather(own.handle())).map(|(rank, handle)| Target { peer: PeerId(rank), handle });
        Exposures { targets: targets.collect(), own: Some(own) }
    }

    pub fn start(&self, start: impl FnOnce(&mut Port<'_>, Token)) -> Token {
        let token = Token(self.tokens.fetch_add(1, Relaxed));
        self.clerk.with(|_, port| start(port, token));
        token
    }

    pub fn until<T>(&self, mut look: impl FnMut(&mut Clerk) -> Option<T>) -> T {
        let mut found = None;
        self.endpoint.wait_until(|| {
            // Ranks outnumber the cores.
            std::thread::yield_now();
            found = found.take().or_else(|| self.clerk.with(|clerk, _| look(clerk)));
            found.is_some()
        });
        found.unwrap()
    }

    pub fn finish(&self, token: Token) -> Result<u64> {
        self.until(|clerk| clerk.outcomes.remove(&token.0))
    }

    pub fn run(&self, start: impl FnOnce(&mut Port<'_>, Token)) -> Result<u64> {
        let _attendance = self.endpoint.attend();
        self.finish(self.start(start))
    }

    pub fn put(&self, target: Target, there: Buffer, here: Buffer) -> Result<u64> {
        // SAFETY: the tests pass their own memory, and this waits.
        self.run(|port, token| unsafe { port.put(target, there, here, Some(token)) })
    }

    pub fn get(&self, target: Target, there: Buffer, here: Buffer) -> Result<u64> {
        // SAFETY: as above.
        self.run(|port, token| unsafe { port.get(target, there, here, Some(token)) })
    }

    pub fn flush(&self, target: Target) -> Result<u64> {
        self.run(|port, token| port.flush(target.peer, Flush::Remote, token))
    }

    pub fn atomic(&self, target: Target, offset: u64, atomic: Atomic, order: Order) -> Result<u64> {
        self.run(|port, token| port.atomic(target, target.handle.base() + offset, atomic, order, Some(token)))
    }
}
