//! Every collective against a serial reference, with threads as ranks.

mod derived;
mod failure;
mod movement;
mod reduction;
mod steady_state;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use ironrail_bootstrap::{Settings, in_process};
use ironrail_datatype::{Buffer, Datatype, Primitive};
use ironrail_transport::strict::Network;
use ironrail_transport::{Endpoint, Rank};

use crate::Collectives;
use crate::selection::Shape;

/// Fills gaps, and memory that has not been written yet.
const BLANK: u8 = 0xee;

struct Member<'a> {
    endpoint: &'a Endpoint,
    collectives: Collectives,
    me: usize,
    size: usize,
}

impl Member<'_> {
    fn roots(&self) -> impl Iterator<Item = (Rank, bool)> {
        (0..self.size).map(|root| (Rank(root as u32), root == self.me))
    }

    /// Runs `test` with the algorithms for ranks that have cores of their own, and again with those for a crowd.
    fn with_each_shape(&self, mut test: impl FnMut(&Collectives, bool)) {
        for crowded in [false, true] {
            test(&Collectives::with_shape(self.endpoint.world(), Shape { size: self.size as u32, crowded }), crowded);
        }
    }
}

/// Runs `test` on ranks that share a host.
fn ranks(size: usize, test: impl Fn(&Member) + Sync) {
    ranks_on(&vec![0; size], &Network::new(0), test).into_iter().for_each(|closed| closed.unwrap());
}

/// Runs `test` with rank r on `hosts[r]`, and says how each rank's endpoint closed.
fn ranks_on(hosts: &[u32], network: &Network, test: impl Fn(&Member) + Sync) -> Vec<ironrail_transport::Result<()>> {
    let (test, size) = (&test, hosts.len());
    thread::scope(|scope| {
        let start = |(me, job)| {
            scope.spawn(move || {
                let endpoint = Endpoint::open_strict(job, &Settings::default(), network).unwrap();
                let member = Member { endpoint: &endpoint, collectives: Collectives::new(endpoint.world()), me, size };
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| test(&member))) {
                    // The other ranks would wait for ever. Ending the process loses captured output, so bypass it.
                    let message = panic.downcast_ref::<String>().map_or("see it with --nocapture", String::as_str);
                    let report = format!("rank {me} of {size} failed: {message:.2000}\n");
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

/// Runs `test` on 1 to 9 ranks of one host, and on three hosts joined by the strict fabric.
fn every_size(test: impl Fn(&Member) + Sync) {
    (1..=9).for_each(|size| ranks(size, &test));
    let test = |member: &Member| {
        test(member);
        assert!(member.me != 2 || member.endpoint.counters()["rc.messages"] > 0);
    };
    ranks_on(&[0, 0, 1, 2, 2], &Network::new(1), test).into_iter().for_each(|closed| closed.unwrap());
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
