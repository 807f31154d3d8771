//! Calls that are wrong fail where it matters, hang nobody, and leave the team usable.
#![expect(clippy::undocumented_unsafe_blocks, reason = "every buffer is a live `Memory`, or is refused unread")]

use std::ptr::null_mut;
use std::sync::Barrier;

use ironrail_datatype::Primitive::{Byte, U64};
use ironrail_datatype::{Buffer, Datatype, Operator, kernel};
use ironrail_transport::Rank;
use ironrail_transport::strict::Network;

use super::{Member, Memory, ranks, ranks_on};
use crate::{Algorithm, Blocks, Error, Kind, Operation, Reduction};

pub(super) fn sum() -> Reduction<'static> {
    const DATATYPE: &Datatype = &Datatype::primitive(U64);
    Reduction { datatype: DATATYPE, operation: Operation::Predefined(kernel(Operator::Sum, U64).unwrap()) }
}

fn assert_usable(member: &Member) {
    let mut total = 1u64;
    unsafe { member.collectives.allreduce(member.endpoint, None, (&raw mut total).cast(), 1, sum()) }.unwrap();
    assert_eq!(total, member.size as u64);
}

#[test]
fn bad_arguments_are_refused_before_anything_is_sent() {
    ranks(2, |member @ &Member { endpoint, me, ref collectives, .. }| unsafe {
        let message = |outcome: crate::Result<()>| outcome.unwrap_err().to_string();
        assert_eq!(
            message(collectives.broadcast(endpoint, Buffer::EMPTY, Rank(2))),
            "the root is 2, but the ranks are 0 to 1"
        );
        let other = Rank(1 - me as u32);
        assert!(message(collectives.gather(endpoint, None, Blocks::ROOTS_EACH, other)).contains("only the root"));
        assert!(message(collectives.reduce(endpoint, None, null_mut(), 0, sum(), other)).contains("only the root"));
        assert!(message(collectives.alltoall(endpoint, None, Blocks::Each(&[Buffer::EMPTY; 3]))).contains("3 blocks"));
        let huge = Blocks::Uniform { base: null_mut(), count: usize::MAX / 2, datatype: &Datatype::BYTE };
        assert!(message(collectives.allgather(endpoint, None, huge)).contains("address space"));
        assert!(message(collectives.allreduce(endpoint, None, null_mut(), 1 << 61, sum())).contains("address space"));
        assert!(message(collectives.allreduce(endpoint, None, null_mut(), 1 << 58, sum())).contains("cannot allocate"));
        assert_usable(member);
    });
}

#[test]
fn a_truncated_broadcast_fails_on_the_ranks_below() {
    for (len, blocking) in [(16, true), (200_000, true), (16, false)] {
        ranks(4, |member @ &Member { endpoint, me, ref collectives, .. }| {
            // Rank 2 has too little room, and rank 3 hears from it.
            let mut memory = Memory::random(Byte, if me == 2 { len / 2 } else { len }, me);
            let failed = match blocking {
                true => unsafe { collectives.broadcast(endpoint, memory.buffer(), Rank(0)) }.is_err(),
                false => {
                    let request = member.start(|form| unsafe { collectives.broadcast(form, memory.buffer(), Rank(0)) });
                    endpoint.wait(request).is_err()
                }
            };
            assert_eq!(failed, me >= 2);
            assert!(memory == Memory::random(Byte, memory.count, if me == 3 { 3 } else { 0 }), "{len} bytes");
            assert_usable(member);
        });
    }
}

#[test]
fn an_allreduce_with_one_odd_count_fails_everywhere() {
    ranks(7, |member @ &Member { endpoint, me, ref collectives, .. }| {
        // The others cut the vector up, and find out only where two ranks' pieces differ.
        for algorithm in [Algorithm::RecursiveDoubling, Algorithm::Flat, Algorithm::Shared, Algorithm::Rdma] {
            member.force(Kind::Allreduce, algorithm);
            for (odd, usual) in [(3, 4), (5, 4), (0, 4), (1, 0), (20_001, 20_000)] {
                let mut memory = Memory::random(U64, if me == 4 { odd } else { usual }, me);
                let outcome = unsafe { collectives.allreduce(endpoint, None, memory.base(), memory.count, sum()) };
                let failed = matches!(outcome.map_err(|error| *error), Err(Error::Mismatch { .. }));
                // The one rank that asked for nothing may get just that.
                assert!(failed || (me, odd) == (4, 0), "{odd} among {usual} by {algorithm}");
            }
        }
        assert_usable(member);
    });
}

#[test]
fn gather_accepts_short_blocks_and_refuses_long_ones() {
    ranks(3, |member @ &Member { endpoint, me, .. }| {
        for (odd_rank, len) in [(1, 2), (1, 6), (0, 6)] {
            let mut send = Memory::random(Byte, if me == odd_rank { len } else { 4 }, me);
            let mut receive = Memory::blank(Byte, 12);
            let blocks = Blocks::Uniform { base: receive.base(), count: 4, datatype: &Datatype::BYTE };
            let outcome = unsafe { member.collectives.gather(endpoint, Some(send.buffer()), blocks, Rank(0)) };
            let expected = (me == 0 && len > 4).then(|| format!("rank {odd_rank} sent 6 bytes where 4 were expected"));
            assert_eq!(outcome.err().map(|error| error.to_string().split(':').next().unwrap().to_owned()), expected);
            assert!(me != 0 || receive.bytes[8..] == Memory::random(Byte, 4, 2).bytes, "rank 2's block was damaged");
        }
        assert_usable(member);
    });
}

/// Runs an allreduce, cuts the link between ranks 0 and 1 of 4, and hands `test` a way to run more.
fn after_a_cut(algorithm: Algorithm, count: usize, test: impl Fn(usize, &Network, &mut dyn FnMut() -> Error) + Sync) {
    let (network, together) = (Network::new(2), Barrier::new(4));
    ranks_on(&[0, 1, 2, 3], &network, |member @ &Member { endpoint, me, .. }| {
        member.force(Kind::Allreduce, algorithm);
        let mut memory = Memory::random(U64, count, me);
        let mut allreduce = || unsafe { member.collectives.allreduce(endpoint, None, memory.base(), count, sum()) };
        allreduce().unwrap();
        member.collectives.barrier(endpoint).unwrap();
        if together.wait().is_leader() {
            network.fail_link(0, 1);
        }
        together.wait();
        test(me, &network, &mut || *allreduce().unwrap_err());
    });
}

#[test]
fn a_cut_link_fails_the_ranks_beyond_its_ends_too() {
    for algorithm in [Algorithm::RecursiveDoubling, Algorithm::Rdma] {
        after_a_cut(algorithm, 1, |me, _, allreduce| {
            for _ in 0..2 {
                let error = allreduce();
                assert_eq!(matches!(error, Error::Transport(_)), me < 2, "{error}");
            }
        });
    }
}

#[test]
fn the_rank_that_finds_a_link_cut_does_not_wait_for_those_that_cannot() {
    // In its first round, rank 0 sends to rank 1, which only receives from it and so notices nothing.
    after_a_cut(Algorithm::Pairwise, 200_000, |me, network, allreduce| {
        let error = allreduce();
        if me == 0 {
            assert!(error.to_string().contains("rank 1 of the job cannot be reached"), "{error}");
            (1..4).for_each(|rank| network.fail_adapter(rank));
        }
    });
}

#[test]
fn the_hall_fails_those_that_disagree_and_stays_in_step() {
    ranks(3, |member @ &Member { endpoint, me, ref collectives, .. }| {
        collectives.force("shared".parse().unwrap());
        for (odd, usual) in [(0, 9), (200_000, 9), (9, 200_000)] {
            let mut memory = Memory::random(Byte, if me == 1 { odd } else { usual }, me);
            assert_eq!(unsafe { collectives.broadcast(endpoint, memory.buffer(), Rank(0)) }.is_err(), me == 1);
            for count in [memory.count, usual] {
                let mut all = Memory::blank(Byte, 3 * count);
                let blocks = Blocks::Uniform { base: all.base(), count, datatype: Byte.datatype() };
                assert!(unsafe { collectives.allgather(endpoint, Some(memory.buffer()), blocks) }.is_err());
            }
            assert_usable(member);
        }
    });
}
