//! The collectives that combine data.
#![expect(clippy::undocumented_unsafe_blocks, reason = "every vector is a live `Memory` of the count given")]

use std::ops::Range;
use std::sync::OnceLock;

use ironrail_datatype::{Buffer, Datatype, Operator, Primitive, kernel};
use ironrail_transport::Rank;

use super::{Member, Memory, every_size, is_thorough, lossy, ranks, ranks_with};
use crate::{Algorithm, Blocks, Kind, Operation, Reduction};

/// Composes maps `x → ax + b` held as `MPI_SHORT_INT`: associative, but not commutative.
fn compose(input: *const u8, inout: *mut u8, count: usize) {
    assert!(count > 0 && input != inout);
    for at in (0..count).map(|i| 8 * i) {
        let read = |base: *const u8| unsafe {
            // An odd factor loses none of what it is multiplied with.
            (base.add(at).cast::<u16>().read_unaligned() | 1, base.add(at + 4).cast::<u16>().read_unaligned())
        };
        let ((a, b), (c, d)) = (read(input), read(inout));
        unsafe {
            inout.add(at).cast::<u16>().write_unaligned(a.wrapping_mul(c));
            inout.add(at + 4).cast::<u32>().write_unaligned(a.wrapping_mul(d).wrapping_add(b).into());
        }
    }
}

struct Case {
    primitive: Primitive,
    datatype: Datatype,
    operation: Operation<'static>,
    count: usize,
    in_place: bool,
}

fn predefined(operator: Operator, primitive: Primitive) -> (Primitive, Operation<'static>) {
    (primitive, Operation::Predefined(kernel(operator, primitive).unwrap()))
}

/// The longest count takes more than a tray, and messages go by rendezvous.
fn cases(member: &Member) -> impl Iterator<Item = Case> {
    let long = if is_thorough() { 300_007 } else { 17_007 };
    let counts = [0, 1, 7, if member.takes_long() { long } else { 311 }];
    let kinds = [
        predefined(Operator::Sum, Primitive::U64),
        predefined(Operator::MinLoc, Primitive::LongInt),
        (Primitive::ShortInt, Operation::User(&compose)),
        (Primitive::TwoInt, Operation::User(&compose)),
    ];
    kinds.into_iter().flat_map(move |(primitive, operation)| {
        counts.into_iter().flat_map(move |count| {
            [false, true].map(|in_place| Case { primitive, datatype: primitive.into(), operation, count, in_place })
        })
    })
}

impl Case {
    fn input(&self, rank: usize) -> Memory {
        Memory::random(self.primitive, self.count, rank)
    }

    fn serial(&self, ranks: Range<usize>) -> Memory {
        let fold = |mut left: Memory, mut right: Memory| {
            match self.operation {
                Operation::Predefined(kernel) => unsafe { kernel.apply(left.base(), right.base(), self.count) },
                Operation::User(_) if self.count == 0 => {}
                Operation::User(function) => function(left.base(), right.base(), self.count),
                Operation::Shared(_) => unreachable!("these cases block"),
            }
            right
        };
        ranks.map(|rank| self.input(rank)).reduce(fold).unwrap()
    }

    /// What a receive buffer holds before the call.
    fn untouched(&self, me: usize) -> Memory {
        if self.in_place { self.input(me) } else { Memory::blank(self.primitive, self.count) }
    }

    /// Checks that `collective` leaves `expected` in the receive buffer, and the send buffer as it was.
    fn check(
        &self,
        me: usize,
        expected: Memory,
        collective: impl FnOnce(Option<*const u8>, *mut u8, Reduction) -> crate::Result<()>,
    ) {
        let (mut send, mut receive) = (self.input(me), self.untouched(me));
        let reduction = Reduction { datatype: &self.datatype, operation: self.operation };
        collective((!self.in_place).then_some(send.base().cast_const()), receive.base(), reduction).unwrap();
        let case = (self.primitive, self.count, self.in_place);
        assert!(receive == expected, "wrong result for {case:?}");
        assert!(send == self.input(me), "input changed for {case:?}");
    }
}

#[test]
fn reduce() {
    every_size(|member @ &Member { endpoint, me, size, .. }| {
        for case in cases(member) {
            for (root, is_root) in member.roots(case.count > 7 || size > 8 && !is_thorough() && case.count != 7) {
                let expected = if is_root { case.serial(0..size) } else { case.untouched(me) };
                member.with_each(Kind::Reduce, |_| {
                    case.check(me, expected.clone(), |send, receive, reduction| {
                        let (send, receive) = match is_root {
                            true => (send, receive),
                            false => (send.or(Some(receive.cast_const())), std::ptr::null_mut()),
                        };
                        unsafe { member.collectives.reduce(endpoint, send, receive, case.count, reduction, root) }
                    });
                });
            }
        }
        member.assert_each_ran(Kind::Reduce);
    });
}

#[test]
fn allreduce() {
    every_size(|member @ &Member { endpoint, me, size, ref collectives }| {
        for case in cases(member) {
            let expected = case.serial(0..size);
            member.with_each(Kind::Allreduce, |_| {
                case.check(me, expected.clone(), |send, receive, reduction| unsafe {
                    collectives.allreduce(endpoint, send, receive, case.count, reduction)
                });
            });
        }
        member.assert_each_ran(Kind::Allreduce);
    });
}

/// The bits of a reduction of numbers whose sum rounds, or whose maximum depends on the order of its operands.
fn delicate(member: &Member, kind: Kind, operator: Operator, count: usize) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(member.me as u64);
    let value = |_| match operator {
        Operator::Sum => rng.f64() * 10f64.powi(rng.i32(-8..8)),
        _ => [0.0, -0.0, f64::NAN][rng.usize(..3)],
    };
    let (mine, mut result): (Vec<u64>, _) = ((0..count).map(value).map(f64::to_bits).collect(), vec![0; count]);
    let reduction =
        Reduction { datatype: Primitive::F64.datatype(), operation: predefined(operator, Primitive::F64).1 };
    let (send, receive, endpoint) = (Some(mine.as_ptr().cast()), result.as_mut_ptr().cast(), member.endpoint);
    match kind {
        Kind::Reduce => unsafe { member.collectives.reduce(endpoint, send, receive, count, reduction, Rank(0)) },
        _ => unsafe { member.collectives.allreduce(endpoint, send, receive, count, reduction) },
    }
    .unwrap();
    result
}

#[test]
fn allreduce_gives_every_rank_the_same_bits() {
    every_size(|member @ &Member { endpoint, size, ref collectives, .. }| {
        for (operator, count) in
            [(Operator::Sum, 20), (Operator::Sum, if size == 3 { 7000 } else { 1000 }), (Operator::Max, 100)]
        {
            let mut canonical = None;
            member.with_each(Kind::Allreduce, |algorithm| {
                let (mut mine, mut all) =
                    (delicate(member, Kind::Allreduce, operator, count), vec![0u64; count * size]);
                let blocks =
                    Blocks::Uniform { base: all.as_mut_ptr().cast(), count, datatype: Primitive::U64.datatype() };
                unsafe {
                    collectives.allgather(endpoint, Some(Buffer::bytes(mine.as_mut_ptr().cast(), 8 * count)), blocks)
                }
                .unwrap();
                assert!(all.chunks(count).all(|theirs| theirs == mine), "{operator:?} of {count} by {algorithm}");
                let is_canonical = matches!(
                    algorithm,
                    Algorithm::RecursiveDoubling | Algorithm::Flat | Algorithm::Rabenseifner | Algorithm::Rdma
                );
                if is_canonical || algorithm == Algorithm::Shared && endpoint.job().neighbours().len() == size {
                    assert!(*canonical.get_or_insert(mine.clone()) == mine, "{algorithm} is not canonical");
                }
            });
        }
    });
}

#[test]
fn a_setting_makes_the_bits_independent_of_placement() {
    let are_equal = |setting| {
        let (first, is_same) = (OnceLock::new(), std::sync::atomic::AtomicBool::new(true));
        for hosts in [[0; 7], [0, 0, 0, 1, 1, 2, 2], [0, 1, 0, 1, 0, 1, 0]] {
            ranks_with(&[("COLL_REPRODUCIBLE", setting)], &hosts, &lossy(5, 7), |member| {
                let cases = [Kind::Allreduce, Kind::Reduce].into_iter().flat_map(|kind| [(kind, 50), (kind, 3000)]);
                let bits: Vec<_> =
                    cases.cycle().take(24).map(|(kind, count)| delicate(member, kind, Operator::Sum, count)).collect();
                if member.me == 0 && *first.get_or_init(|| bits.clone()) != bits {
                    is_same.store(false, std::sync::atomic::Ordering::Relaxed);
                }
            });
        }
        is_same.into_inner()
    };
    assert_eq!(["0", "1"].map(are_equal), [false, true]);
}

#[test]
fn reduce_scatter() {
    every_size(|member @ &Member { endpoint, me, size, .. }| {
        for (mut case, varying) in cases(member).map(|case| (case, false)).chain(cases(member).map(|case| (case, true)))
        {
            let block = if case.count > 100 { case.count / size } else { case.count };
            let counts: Vec<_> = (0..size).map(|rank| if varying { block * ((rank + 1) % 3) } else { block }).collect();
            case.count = counts.iter().sum();
            let mut expected = case.untouched(me);
            let mut whole = case.serial(0..size);
            unsafe { expected.range(0, counts[me]).copy_from(&whole.range(counts[..me].iter().sum(), counts[me])) };
            case.check(me, expected, |send, receive, reduction| unsafe {
                member.collectives.reduce_scatter(endpoint, send, receive, |rank| counts[rank], reduction)
            });
        }
    });
}

#[test]
fn scan_and_exscan() {
    every_size(|member @ &Member { endpoint, me, .. }| {
        for case in cases(member) {
            case.check(me, case.serial(0..me + 1), |send, receive, reduction| unsafe {
                member.collectives.scan(endpoint, send, receive, case.count, reduction)
            });
            let expected = if me == 0 { case.untouched(me) } else { case.serial(0..me) };
            case.check(me, expected, |send, receive, reduction| unsafe {
                member.collectives.exscan(endpoint, send, receive, case.count, reduction)
            });
        }
    });
}

#[test]
fn long_vectors_have_the_same_bits_whichever_way_the_referee_takes() {
    for size in [2, 3] {
        ranks(size, |member @ &Member { endpoint, me, ref collectives, .. }| {
            member.force(Kind::Allreduce, Algorithm::RecursiveDoubling);
            let both = || [Operator::Sum, Operator::Max].map(|it| delicate(member, Kind::Allreduce, it, 40_001));
            let canonical = both();
            member.force(Kind::Allreduce, Algorithm::Shared);
            assert!((0..4).all(|_| both() == canonical));
            // Each length has a referee of its own, whose first six calls try both ways.
            for (count, in_place) in [(17_007, true), (9001, false)] {
                let (primitive, operation) = (Primitive::TwoInt, Operation::User(&compose));
                let case = Case { primitive, datatype: primitive.into(), operation, count, in_place };
                for _ in 0..7 {
                    case.check(me, case.serial(0..size), |send, receive, reduction| unsafe {
                        collectives.allreduce(endpoint, send, receive, count, reduction)
                    });
                }
            }
            assert_eq!(member.count("coll.allreduce.shared"), 22);
        });
    }
}

#[test]
fn long_vectors_go_through_the_trays_where_the_kernel_may_not_copy() {
    let closed = ranks_with(&[("SHM_DIRECT", "0"), ("COLL_ALGORITHMS", "shared")], &[0; 3], &lossy(0, 0), |member| {
        for case in cases(member) {
            case.check(member.me, case.serial(0..3), |send, receive, reduction| unsafe {
                member.collectives.allreduce(member.endpoint, send, receive, case.count, reduction)
            });
        }
        let dense = cases(member).filter(|case| case.primitive.size() == case.primitive.extent());
        assert_eq!(member.count("coll.allreduce.shared"), dense.count() as u64);
    });
    assert!(closed.iter().all(Result::is_ok));
}
