//! What repeated calls cost: the messages of the intended algorithm, no allocation, and none of a computing rank's time.

use std::sync::Barrier;

use super::failure::sum;
use super::{Member, lossy, ranks, ranks_on};

#[test]
fn repeated_small_collectives_do_not_allocate() {
    ranks(4, |&Member { endpoint, ref collectives, .. }| {
        for algorithms in ["recursive-doubling, dissemination", "flat", "shared"] {
            collectives.force(algorithms.parse().unwrap());
            let mut values = [1u64; 1000];
            let allocations = |value: &mut u64| {
                let allocations = allocation_counter::measure(|| {
                    // SAFETY: one `u64`, at a new address each time.
                    unsafe { collectives.allreduce(endpoint, None, (&raw mut *value).cast(), 1, sum()) }.unwrap();
                    collectives.barrier(endpoint).unwrap();
                });
                allocations.count_total
            };
            // The transport allocates when a pool grows or it wakes a sleeper, so not every round can be free of it.
            assert_eq!(values.iter_mut().map(allocations).min(), Some(0));
            assert_eq!(values, [4; 1000]);
        }
    });
}

#[test]
fn each_algorithm_sends_the_messages_that_it_should() {
    ranks(8, |member @ &Member { endpoint, me, ref collectives, .. }| {
        let flat = if me == 0 { 7 } else { 1 };
        for (algorithms, each) in [("recursive-doubling, dissemination", 3), ("flat", flat), ("shared", 0), ("rdma", 0)]
        {
            collectives.force(algorithms.parse().unwrap());
            collectives.barrier(endpoint).unwrap();
            let (before, mut value) = (member.count("eager.messages"), 1u64);
            // SAFETY: one `u64`.
            unsafe { collectives.allreduce(endpoint, None, (&raw mut value).cast(), 1, sum()) }.unwrap();
            collectives.barrier(endpoint).unwrap();
            assert_eq!(member.count("eager.messages") - before, 2 * each, "{algorithms}");
        }
    });
}

#[test]
fn a_team_moves_into_the_hall_once_it_is_warm() {
    ranks(2, |member| {
        (0..20).for_each(|_| member.collectives.barrier(member.endpoint).unwrap());
        assert_eq!(["dissemination", "shared"].map(|name| member.count(&format!("coll.barrier.{name}"))), [16, 4]);
    });
}

/// The test hangs unless the helpers do all the work.
#[test]
fn a_collective_ends_while_every_rank_computes() {
    for (hosts, count) in [([0; 5], 1), ([0; 5], 100_000), ([0, 0, 1, 1, 2], 1), ([0, 1, 2, 3, 4], 30_000)] {
        let together = Barrier::new(5);
        ranks_on(&hosts, &lossy(6, 5), |member @ &Member { endpoint, ref collectives, .. }| {
            let mut values = vec![1u64; count];
            // SAFETY: so many `u64`, which outlive the request.
            let request = member
                .start(|form| unsafe { collectives.allreduce(form, None, values.as_mut_ptr().cast(), count, sum()) });
            while !request.is_complete() {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            together.wait();
            endpoint.wait(request).unwrap();
            assert!(values.iter().all(|&value| value == 5));
        });
    }
}
