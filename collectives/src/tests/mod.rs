//! Every collective against a serial reference, with threads as ranks.

mod derived;
mod failure;
mod large;
mod movement;
mod reduction;
mod selection;
mod steady_state;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use ironrail_bootstrap::{Settings, in_process};
use ironrail_datatype::{Buffer, Datatype, Primitive};
use ironrail_transport::strict::{Network, Weather};
use ironrail_transport::{Endpoint, Rank, Request};

use crate::{Algorithm, Collectives, Draft, Forced, Form, Kind, Life};

/// Fills gaps, and memory that has not been written yet.
const BLANK: u8 = 0xee;

/// Whether to take the time for every size and root with every layout, and for several megabytes.
fn is_thorough() -> bool {
    std::env::var_os("TEST_THOROUGH").is_some()
}

struct Member<'a> {
    endpoint: &'a Arc<Endpoint>,
    collectives: Collectives,
    me: usize,
    size: usize,
}

impl Member<'_> {
    /// Every root, unless the case is long.
    fn roots(&self, is_long: bool) -> impl Iterator<Item = (Rank, bool)> {
        let roots = (0..self.size).filter(move |&root| !is_long || root == self.size / 2);
        roots.map(|root| (Rank(root as u32), root == self.me))
    }

    /// Whether it is worth trying long cases with so many ranks.
    fn takes_long(&self) -> bool {
        is_thorough() || self.size <= 6
    }

    fn force(&self, kind: Kind, algorithm: Algorithm) {
        self.collectives.force(format!("{kind}={algorithm}").parse().unwrap());
    }

    /// Runs `test` with each of a collective's algorithms, which is used wherever it can serve.
    fn with_each(&self, kind: Kind, mut test: impl FnMut(Algorithm)) {
        for &algorithm in kind.algorithms() {
            self.force(kind, algorithm);
            test(algorithm);
        }
        self.collectives.force(Forced::default());
    }

    /// Checks that each algorithm has served a call, but for those that this layout has no means for.
    fn assert_each_ran(&self, kind: Kind) {
        let has_one_host = self.endpoint.job().neighbours().len() == self.size;
        for &algorithm in kind.algorithms() {
            let can_run = match algorithm {
                Algorithm::Shared => has_one_host && (2..=512).contains(&self.size),
                Algorithm::Datagram | Algorithm::Multicast => self.collectives.library.policy.has_datagrams,
                Algorithm::Rdma => self.size <= 256,
                _ => true,
            };
            assert_eq!(self.count(&format!("coll.{kind}.{algorithm}")) > 0, can_run, "{kind} by {algorithm}");
        }
    }

    fn count(&self, name: &str) -> u64 {
        let mut all = self.endpoint.counters().into_iter().chain(self.collectives.library.counters());
        all.find(|(other, _)| other == name).map_or(0, |(_, count)| count)
    }

    /// Starts the collective that `call` makes.
    fn start(&self, call: impl FnOnce(Form) -> crate::Result<()>) -> Request {
        let slot = Cell::new(None);
        call(Form::planned(self.endpoint, Life::Once, &slot)).unwrap();
        // SAFETY: the tests keep their memory until they have waited.
        unsafe { slot.take().unwrap().start(self.endpoint) }
    }
}

/// Runs `test` on ranks that share a host.
fn ranks(size: usize, test: impl Fn(&Member) + Sync) {
    ranks_on(&vec![0; size], &Network::new(0), test).into_iter().for_each(|closed| closed.unwrap());
}

/// Runs `test` with rank r on `hosts[r]`, and says how each rank's endpoint closed.
fn ranks_on(hosts: &[u32], network: &Network, test: impl Fn(&Member) + Sync) -> Vec<ironrail_transport::Result<()>> {
    ranks_with(&[], hosts, network, test)
}

/// The same with settings, whose names lack their prefix.
fn ranks_with(
    settings: &[(&str, &str)],
    hosts: &[u32],
    network: &Network,
    test: impl Fn(&Member) + Sync,
) -> Vec<ironrail_transport::Result<()>> {
    let (test, size) = (&test, hosts.len());
    thread::scope(|scope| {
        let start = |(me, job)| {
            scope.spawn(move || {
                let variables = settings.iter().map(|(name, value)| (format!("IRONRAIL_{name}"), value));
                let mut settings = Settings::from_vars(variables).unwrap();
                let library = Draft::new(&mut settings, size as u32, true).and_then(Draft::finish).unwrap();
                let endpoint = Endpoint::open_strict(job, &settings, network).unwrap();
                let member =
                    Member { endpoint: &endpoint, collectives: Collectives::new(endpoint.world(), library), me, size };
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| test(&member))) {
                    // The other ranks would wait for ever. Ending the process loses captured output, so bypass it.
                    let message = panic.downcast_ref::<String>().map_or("see it with --nocapture", String::as_str);
                    let report = format!(
                        "rank {me} of {size} failed in {}: {message:.2000}\n",
                        std::any::type_name_of_val(test)
                    );
                    _ = std::io::Write::write_all(&mut std::io::stderr(), report.as_bytes());
                    std::process::exit(101);
                }
                endpoint.close()
            })
        };
        let threads: Vec<_> = in_process(hosts).into_iter().enumerate().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// A network whose datagrams are as long as hardware's, and of which 2% are lost.
fn lossy(seed: u64, ranks: usize) -> Network {
    let network = Network::new(seed);
    network.set_weather(Weather { loss: 0.02, duplication: 0.02, reordering: 0.2 });
    (0..ranks as u32).for_each(|rank| network.set_mtu(rank, 4096));
    network
}

/// Runs `test` on 1 to 17 ranks of one host, and on hosts that the strict fabric joins: with runs of ranks on two rails of
/// `rc`, and with ranks dealt round on `ud`.
fn every_size(test: impl Fn(&Member) + Sync) {
    (1..=17).for_each(|size| ranks(size, &test));
    for size in (2..=17u32).filter(|size| is_thorough() || [5, 7].contains(size)) {
        let (network, is_dealt) = (lossy(size.into(), size as usize), size > 5);
        let hosts: Vec<_> = (0..size).map(|rank| if is_dealt { rank % 3 } else { rank.div_ceil(3) }).collect();
        if !is_dealt {
            network.mix_rails(size);
        }
        let settings =
            [("COLL_LEADERS", "2"), ("COLL_RADIX", "3"), ("UD_THRESHOLD", if size == 5 { "99" } else { "0" })];
        ranks_with(&settings, &hosts, &network, &test).into_iter().for_each(|closed| closed.unwrap());
    }
}

/// Elements in the program's layout, followed by one more that must stay blank.
#[derive(Clone, Debug, PartialEq)]
struct Memory {
    bytes: Vec<u8>,
    datatype: Datatype,
    count: usize,
}

impl Memory {
    fn blank(primitive: Primitive, count: usize) -> Memory {
        Memory { bytes: vec![BLANK; (count + 1) * primitive.extent()], datatype: primitive.into(), count }
    }

    /// The same `seed` gives the same packed bytes, whatever the type.
    fn random(primitive: Primitive, count: usize, seed: usize) -> Memory {
        let mut memory = Memory::blank(primitive, count);
        let mut packed = vec![0; count * primitive.size()];
        fastrand::Rng::with_seed(seed as u64).fill(&mut packed);
        // SAFETY: `packed` is as long as the buffer.
        unsafe { memory.buffer().unpack(0, packed.as_ptr(), packed.len()) };
        memory
    }

    fn base(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr()
    }

    fn buffer(&mut self) -> Buffer {
        self.range(0, self.count)
    }

    fn range(&mut self, first: usize, count: usize) -> Buffer {
        assert!(first + count <= self.count);
        Buffer::new(self.base().wrapping_add(first * self.datatype.extent() as usize), count, &self.datatype).unwrap()
    }
}
