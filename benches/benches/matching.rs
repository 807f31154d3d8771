//! The cost of matching one message, by the depth of the queue and the order of arrival.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput};
use ironrail_transport::internals::{Envelope, Posted, Selector, Unexpected};
use ironrail_transport::{ContextId, Rank, Tag};

const CONTEXT: ContextId = ContextId(2);
const SOURCE: Rank = Rank(1);

fn matching(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("matching");
    for depth in [1, 64, 4096, 262_144] {
        group.throughput(Throughput::Elements(depth.into()));
        let forwards: Vec<_> = (0..depth).map(Tag).collect();
        let backwards: Vec<_> = forwards.iter().rev().copied().collect();
        for (order, tags) in [("in order", &forwards), ("reversed", &backwards)] {
            for (kind, source) in [("posted", Some(SOURCE)), ("posted, any source", None)] {
                let mut posted = Posted::default();
                group.bench_function(BenchmarkId::new(format!("{kind}, {order}"), depth), |bencher| {
                    bencher.iter(|| {
                        forwards.iter().for_each(|&tag| posted.push(Selector::new(CONTEXT, source, Some(tag)), tag));
                        for &tag in tags {
                            assert_eq!(posted.take(black_box(Envelope::new(CONTEXT, SOURCE, tag))), Some(tag));
                        }
                    });
                });
            }
            let mut unexpected = Unexpected::default();
            group.bench_function(BenchmarkId::new(format!("unexpected, {order}"), depth), |bencher| {
                bencher.iter(|| {
                    forwards.iter().for_each(|&tag| unexpected.push(Envelope::new(CONTEXT, SOURCE, tag), tag));
                    for &tag in tags {
                        let selector = black_box(Selector::new(CONTEXT, Some(SOURCE), Some(tag)));
                        assert_eq!(unexpected.take(selector).map(|(_, message)| message), Some(tag));
                    }
                });
            });
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    matching(&mut criterion);
    criterion.final_summary();
}
