//! Runs a test's ranks as threads, once on each way of connecting them.

use std::collections::BTreeMap;
use std::sync::{Arc, Barrier};

use ironrail_bootstrap::settings::Interface;
use ironrail_bootstrap::{ChannelKind, ChannelSet, Settings, in_process};
use ironrail_datatype::Buffer;
use ironrail_transport::strict::{Network, Weather};
use ironrail_transport::{Endpoint, Lane, Mode, Pattern, Rank, Request, Result, Route, Status, Tag, Team};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wiring {
    Shm,
    /// As in a sandbox that forbids copies between processes.
    ShmIndirect,
    Rc,
    Iwarp,
    /// As `Rc`, with two to four rails a rank, in different orders.
    Rails,
    Ud,
    /// Two ranks on each host.
    Mixed,
    /// Through the loopback interface.
    Tcp,
}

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
    use Wiring::*;
    for wiring in [Shm, ShmIndirect, Rc, Iwarp, Rails, Ud, Mixed, Tcp] {
        if wiring != Wiring::Mixed || ranks > 2 {
            let network = if wiring == Wiring::Iwarp { Network::iwarp } else { Network::new };
            run(wiring, ranks, settings, &network(ranks.into()), &test);
        }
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
    settings.transport.shm_direct = wiring != Wiring::ShmIndirect;
    // The threads share the CPUs without the endpoints knowing, so they should not spin for long.
    settings.transport.spin_micros.get_or_insert(20);
    if wiring == Wiring::Ud {
        settings.channels = ChannelSet::only(ChannelKind::Ud);
        // Each loss that takes a timer costs a real nap. The channel's own tests have worse weather, in virtual time.
        network.set_weather(Weather { loss: 0.01, duplication: 0.02, reordering: 0.02 });
        (0..ranks).for_each(|rank| network.set_mtu(rank, 4096 >> (rank % 3)));
    }
    if wiring == Wiring::Tcp {
        settings.channels = ChannelSet::only(ChannelKind::Tcp);
        settings.tcp.interfaces = vec![Interface::Named("lo".into())];
    }
    let host = |rank: u32| match wiring {
        Wiring::Shm | Wiring::ShmIndirect => 0,
        Wiring::Rc | Wiring::Iwarp | Wiring::Rails | Wiring::Ud | Wiring::Tcp => rank,
        Wiring::Mixed => rank / 2,
    };
    let (barrier, settings) = (&Barrier::new(ranks as usize), &settings);
    if wiring == Wiring::Rails {
        network.mix_rails(ranks);
    }
    std::thread::scope(|scope| {
        let jobs = in_process(&(0..ranks).map(host).collect::<Vec<_>>());
        let threads: Vec<_> = jobs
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
