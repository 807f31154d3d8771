//! Threads as ranks, each on a host of its own, so that all their traffic crosses the device.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use ironrail_bootstrap::{Settings, in_process};
use ironrail_datatype::Buffer;
use ironrail_transport::{Endpoint, Lane, Mode, Rank, Request, Result, Route, Tag};

pub type Counters = BTreeMap<String, u64>;

pub fn device() -> String {
    std::env::var("TEST_DEVICE").expect("TEST_DEVICE names the RDMA device to test; `make test` sets it")
}

/// The test device, the same eager limit on every kind of device, and waiters that never sleep.
pub fn settings() -> Settings {
    let mut settings = Settings::default();
    settings.devices = vec![device()];
    settings.rc.eager_limit = Some(16 << 10);
    settings.transport.spin_micros = Some(3_600_000_000);
    settings
}

/// Runs `body` on each rank, and returns their counters.
pub fn run(size: u32, settings: &Settings, body: impl Fn(&Me) + Sync) -> Vec<Counters> {
    let hosts: Vec<u32> = (0..size).collect();
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let rank = |job| {
        let me = Me::new(Endpoint::open(job, settings).unwrap());
        // The other ranks would wait for this one for ever. Exiting loses the captured output, so the cause is repeated.
        if let Err(panic) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| body(&me))) {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            _ = writeln!(std::io::stderr(), "rank {} of {test:?} failed: {}", me.rank, cause.unwrap_or("a panic"));
            std::process::exit(101);
        }
        me.endpoint.close().unwrap();
        me.endpoint.counters()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = in_process(&hosts).into_iter().map(|job| scope.spawn(|| rank(job))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

pub struct Me {
    pub endpoint: Arc<Endpoint>,
    pub rank: u32,
}

impl Me {
    pub fn new(endpoint: Arc<Endpoint>) -> Me {
        Me { rank: endpoint.job().rank(), endpoint }
    }

    fn route(&self, to: u32) -> Route {
        self.endpoint.world().route(Lane::PointToPoint, Rank(to), Tag(0)).unwrap()
    }

    /// # Safety
    /// The bytes must outlive the request.
    pub unsafe fn start_send(&self, to: u32, bytes: &[u8], mode: Mode) -> Request {
        // SAFETY: the caller's promise. A send only reads.
        unsafe { self.endpoint.start_send(self.route(to), Buffer::bytes(bytes.as_ptr().cast_mut(), bytes.len()), mode) }
    }

    pub fn send(&self, to: u32, bytes: &[u8]) {
        // SAFETY: the bytes outlive the call, which only reads them.
        unsafe {
            self.endpoint.send(self.route(to), Buffer::bytes(bytes.as_ptr().cast_mut(), bytes.len()), Mode::Standard)
        }
        .unwrap();
    }

    pub fn receive(&self, from: u32, into: &mut [u8]) {
        let pattern = self.endpoint.world().pattern(Lane::PointToPoint, Some(Rank(from)), None).unwrap();
        // SAFETY: the bytes outlive the call.
        let request = unsafe { self.endpoint.start_receive(pattern, Buffer::bytes(into.as_mut_ptr(), into.len())) };
        assert_eq!(self.wait(request).unwrap(), into.len());
    }

    /// Rank 0 sends its buffer to rank 1's.
    ///
    /// # Safety
    /// The memory and its datatype are valid.
    pub unsafe fn pass(&self, buffer: Buffer) {
        let pattern = self.endpoint.world().pattern(Lane::PointToPoint, None, None).unwrap();
        let request = match self.rank {
            // SAFETY: the caller's promise.
            0 => unsafe { self.endpoint.start_send(self.route(1), buffer, Mode::Synchronous) },
            // SAFETY: as above.
            _ => unsafe { self.endpoint.start_receive(pattern, buffer) },
        };
        self.wait(request).unwrap();
    }

    pub fn expect(&self, from: u32, expected: &[u8]) {
        let mut bytes = vec![0; expected.len()];
        self.receive(from, &mut bytes);
        assert!(bytes == expected, "a message of {} bytes from rank {from} is damaged", bytes.len());
    }

    /// Gives the length received. Where it would only spin it yields, because ranks outnumber a guest's cores.
    pub fn wait(&self, request: Request) -> Result<usize> {
        self.endpoint.wait_until(|| {
            std::thread::yield_now();
            request.is_complete()
        });
        Ok(self.endpoint.wait(request)?.len)
    }

    /// Bounces messages between ranks 0 and 1.
    pub fn ping_pong(&self, times: usize, len: usize) {
        for turn in 0..2 * times {
            let message = pattern(turn, len);
            if turn as u32 % 2 == self.rank {
                self.send(1 - self.rank, &message)
            } else {
                self.expect(1 - self.rank, &message)
            }
        }
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.endpoint.counters()[name]
    }
}

/// Four ranks send each other messages on both sides of every limit, all at once. `inline` is the first such limit.
pub fn flood(settings: &Settings, inline: usize) -> Vec<Counters> {
    let lens = [0, 1, inline, inline + 1, 2004, 2005, 8148, 8149, 16_385].into_iter().chain([24; 60]);
    let messages: Vec<_> = lens.cycle().take(150).enumerate().map(|(seed, len)| pattern(seed, len)).collect();
    let counters = run(4, settings, |me| {
        let others = || (0..4).filter(|&rank| rank != me.rank);
        let pairs = || messages.iter().flat_map(|bytes| others().map(move |rank| (rank, bytes)));
        // SAFETY: the messages outlive the requests.
        let requests: Vec<_> = pairs().map(|(to, bytes)| unsafe { me.start_send(to, bytes, Mode::Standard) }).collect();
        pairs().for_each(|(from, bytes)| me.expect(from, bytes));
        requests.into_iter().for_each(|request| _ = me.wait(request).unwrap());
    });
    for counters in &counters {
        // A long message is read, unless its receiver was idle before it posted the receive, and took it in.
        assert_eq!([counters["rc.connections"], counters["rc.reads"] + counters["rendezvous.absorbed"]], [3, 9]);
    }
    counters
}
