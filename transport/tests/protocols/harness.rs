//! Runs a test's ranks as threads, once on each way of connecting them.

use std::collections::BTreeMap;
use std::sync::{Arc, Barrier};

use ironrail_bootstrap::{Settings, in_process};
use ironrail_datatype::Buffer;
use ironrail_transport::strict::Network;
pub use ironrail_transport::strict::Wiring;
use ironrail_transport::{Endpoint, Lane, Mode, Pattern, Rank, Request, Result, Route, Status, Tag, Team};

pub struct Member<'a> {
    pub endpoint: &'a Arc<Endpoint>,
    pub team: Team,
    pub wiring: Wiring,
    pub barrier: &'a Barrier,
}

pub fn everywhere(ranks: u32, test: impl Fn(&Member) + Sync) {
    everywhere_with(ranks, &Settings::default(), test);
}

pub fn everywhere_with(ranks: u32, settings: &Settings, test: impl Fn(&Member) + Sync) {
    for wiring in Wiring::all_for(ranks) {
        run(wiring, ranks, settings, &Network::new(ranks.into()), &test);
    }
}

/// Gives each rank's final counters.
pub fn run(
    wiring: Wiring,
    ranks: u32,
    settings: &Settings,
    network: &Network,
    test: &(impl Fn(&Member) + Sync),
) -> Vec<BTreeMap<String, u64>> {
    let mut settings = settings.clone();
    let hosts = wiring.lay(network, ranks, &mut settings);
    let (barrier, settings) = (&Barrier::new(ranks as usize), &settings);
    std::thread::scope(|scope| {
        let threads: Vec<_> = in_process(&hosts)
            .into_iter()
            .map(|job| {
                scope.spawn(move || {
                    let _guard = ExitOnPanic(wiring);
                    let endpoint = &Endpoint::open_strict(job, settings, network).unwrap();
                    test(&Member { endpoint, team: endpoint.world(), wiring, barrier });
                    endpoint.close().unwrap();
                    endpoint.counters()
                })
            })
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// The other ranks would wait for ever for one that has panicked.
struct ExitOnPanic(Wiring);

impl Drop for ExitOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            use std::io::Write;
            let _ = writeln!(std::io::stderr(), "a rank panicked on {:?}; run with --nocapture to see why", self.0);
            std::process::exit(101);
        }
    }
}

/// Bytes that differ with `seed` and have no short period.
pub fn bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// A request with the buffer that it uses.
pub struct Pending {
    pub request: Request,
    bytes: Vec<u8>,
    room: usize,
}

const GUARD: [u8; 64] = [0xa5; 64];

impl Member<'_> {
    pub fn rank(&self) -> u32 {
        self.team.rank().0
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.endpoint.counters()[name]
    }

    /// Waits for all ranks, making no progress.
    pub fn meet(&self) {
        self.barrier.wait();
    }

    pub fn route(&self, to: u32, tag: u32) -> Route {
        self.team.route(Lane::PointToPoint, Rank(to), Tag(tag)).unwrap()
    }

    pub fn pattern(&self, from: impl Into<Option<u32>>, tag: impl Into<Option<u32>>) -> Pattern {
        self.team.pattern(Lane::PointToPoint, from.into().map(Rank), tag.into().map(Tag)).unwrap()
    }

    pub fn try_send(&self, to: u32, tag: u32, bytes: &[u8]) -> Result<()> {
        let buffer = Buffer::bytes(bytes.as_ptr().cast_mut(), bytes.len());
        // SAFETY: the bytes outlive the call, which only reads them.
        unsafe { self.endpoint.send(self.route(to, tag), buffer, Mode::Standard) }
    }

    pub fn send(&self, to: u32, tag: u32, bytes: &[u8]) {
        self.try_send(to, tag, bytes).unwrap();
    }

    pub fn receive(&self, from: u32, tag: u32, room: usize) -> Vec<u8> {
        let mut bytes = vec![0; room];
        // SAFETY: the bytes outlive the call.
        let status = unsafe { self.endpoint.receive(self.pattern(from, tag), Buffer::bytes(bytes.as_mut_ptr(), room)) };
        bytes.truncate(status.unwrap().len);
        bytes
    }

    pub fn start_send(&self, to: u32, tag: u32, mut bytes: Vec<u8>, mode: Mode) -> Pending {
        let room = bytes.len();
        bytes.extend(GUARD);
        // SAFETY: the bytes stay with the request.
        let request =
            unsafe { self.endpoint.start_send(self.route(to, tag), Buffer::bytes(bytes.as_mut_ptr(), room), mode) };
        Pending { request, bytes, room }
    }

    pub fn start_receive(&self, pattern: Pattern, room: usize) -> Pending {
        // SAFETY: the bytes stay with the request.
        self.start_into(room, |buffer| unsafe { self.endpoint.start_receive(pattern, buffer) })
    }

    pub fn start_into(&self, room: usize, start: impl FnOnce(Buffer) -> Request) -> Pending {
        let mut bytes = vec![0; room];
        bytes.extend(GUARD);
        Pending { request: start(Buffer::bytes(bytes.as_mut_ptr(), room)), bytes, room }
    }

    /// Waits, and checks that nothing past the buffer was written.
    pub fn finish(&self, Pending { request, mut bytes, room }: Pending) -> (Result<Status>, Vec<u8>) {
        let outcome = self.endpoint.wait(request);
        assert_eq!(bytes.split_off(room), GUARD);
        (outcome, bytes)
    }

    /// Waits until a message is there.
    pub fn probe(&self, from: u32, tag: u32) -> Status {
        let pattern = self.pattern(from, tag);
        self.endpoint.wait_until(|| self.endpoint.probe(pattern).is_some());
        self.endpoint.probe(pattern).unwrap()
    }
}
