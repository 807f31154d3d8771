//! The shared-memory ring by itself: on one core, and between two.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion};
use ironrail_transport::internals::Header;
use ironrail_transport::internals::ring::{MAX_PAYLOAD, Reader, Ring, Writer};

/// One side of a pair of rings.
struct Side<'a> {
    writer: Writer<'a>,
    reader: Reader<'a>,
    bytes: Vec<u8>,
}

impl Side<'_> {
    fn send(&mut self) {
        let (from, len) = (self.bytes.as_ptr(), self.bytes.len());
        // SAFETY: no length here is above the limit, and the ring gives room for it.
        while !unsafe { self.writer.push(Header { kind: 0, words: [0; 2] }, len, |to| to.copy_from(from, len)) } {}
    }

    fn receive(&mut self) {
        while !self.reader.is_ready() {}
        self.reader.drain(|_, _, payload| {
            self.bytes.copy_from_slice(black_box(payload));
            false
        });
    }
}

fn time(len: usize, run: impl FnOnce(Side, Side)) -> Duration {
    let (there, back) = (Ring::boxed(), Ring::boxed());
    // SAFETY: each ring is new, and gets one writer and one reader.
    let side = |out, from| unsafe { Side { writer: Writer::new(out), reader: Reader::new(from), bytes: vec![1; len] } };
    let start = Instant::now();
    run(side(&there, &back), side(&back, &there));
    start.elapsed()
}

fn in_parallel(count: u64, mut here: impl FnMut(), mut there: impl FnMut() + Send) {
    std::thread::scope(|scope| {
        scope.spawn(|| (0..count).for_each(|_| there()));
        (0..count).for_each(|_| here());
    });
}

fn rings(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("rings");
    let cross = |from: &mut Side, to: &mut Side| (from.send(), to.receive());
    for len in [8, 1024, MAX_PAYLOAD] {
        group.bench_function(BenchmarkId::new("one core", len), |bencher| {
            bencher.iter_custom(|count| time(len, |mut a, mut b| (0..count).for_each(|_| _ = cross(&mut a, &mut b))));
        });
        group.bench_function(BenchmarkId::new("stream", len), |bencher| {
            bencher.iter_custom(|count| time(len, |mut a, mut b| in_parallel(count, || a.send(), || b.receive())));
        });
        group.bench_function(BenchmarkId::new("round trip", len), |bencher| {
            bencher.iter_custom(|count| {
                time(len, |mut a, mut b| {
                    in_parallel(count, || _ = (a.send(), a.receive()), || _ = (b.receive(), b.send()))
                })
            });
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    rings(&mut criterion);
    criterion.final_summary();
}
