//! The collectives that combine data.
#![expect(clippy::undocumented_unsafe_blocks, reason = "every vector is a live `Memory` of the count given")]

use std::ops::Range;

use ironrail_datatype::{Buffer, Datatype, Operator, Primitive, kernel};

use super::{Member, Memory, every_size};
use crate::{Blocks, Operation, Reduction};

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

/// The longest count is past the point at which allreduce splits its vector, and messages go by rendezvous.
fn cases() -> impl Iterator<Item = Case> {
    let kinds = [
        predefined(Operator::Sum, Primitive::U64),
        predefined(Operator::MinLoc, Primitive::LongInt),
        (Primitive::ShortInt, Operation::User(&compose)),
    ];
    kinds.into_iter().flat_map(|(primitive, operation)| {
        [0, 1, 7, 12_007].into_iter().flat_map(move |count| {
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
        for case in cases() {
            for (root, is_root) in member.roots() {
                let expected = if is_root { case.serial(0..size) } else { case.untouched(me) };
                case.check(me, expected, |send, receive, reduction| {
                    let (send, receive) = match is_root {
                        true => (send, receive),
                        false => (send.or(Some(receive.cast_const())), std::ptr::null_mut()),
                    };
                    unsafe { member.collectives.reduce(endpoint, send, receive, case.count, reduction, root) }
                });
            }
        }
    });
}

#[test]
fn allreduce() {
    every_size(|member @ &Member { endpoint, me, size, .. }| {
        member.with_each_shape(|collectives, _| {
            for case in cases() {
                case.check(me, case.serial(0..size), |send, receive, reduction| unsafe {
                    collectives.allreduce(endpoint, send, receive, case.count, reduction)
                });
            }
        });
    });
}

#[test]
fn allreduce_gives_every_rank_the_same_bits() {
    every_size(|member @ &Member { endpoint, me, size, .. }| {
        member.with_each_shape(|collectives, _| {
            // Sums round, and a maximum depends on the order of its operands where it meets a NaN or two zeros.
            for (operator, count) in [(Operator::Sum, 200), (Operator::Sum, 5000), (Operator::Max, 200)] {
                let mut rng = fastrand::Rng::with_seed(me as u64);
                let value = |_| match operator {
                    Operator::Sum => rng.f64() * 10f64.powi(rng.i32(-8..8)),
                    _ => [0.0, -0.0, f64::NAN][rng.usize(..3)],
                };
                let mut mine: Vec<u64> = (0..count).map(value).map(f64::to_bits).collect();
                let mut all = vec![0u64; count * size];
                let datatype = &Primitive::F64.into();
                let reduction = Reduction { datatype, operation: predefined(operator, Primitive::F64).1 };
                let base = mine.as_mut_ptr().cast();
                unsafe {
                    collectives.allreduce(endpoint, None, base, count, reduction).unwrap();
                    let blocks = Blocks::Uniform { base: all.as_mut_ptr().cast(), count, datatype };
                    collectives.allgather(endpoint, Some(Buffer::bytes(base, 8 * count)), blocks).unwrap();
                }
                assert!(all.chunks(count).all(|theirs| theirs == mine), "{operator:?} of {count}");
            }
        });
    });
}

#[test]
fn reduce_scatter() {
    every_size(|member @ &Member { endpoint, me, size, .. }| {
        for (mut case, varying) in cases().map(|case| (case, false)).chain(cases().map(|case| (case, true))) {
            let block = if case.count > 100 { case.count / size } else { case.count };
            let counts: Vec<_> = (0..size).map(|rank| if varying { block * ((rank + 1) % 3) } else { block }).collect();
            case.count = counts.iter().sum();
            let mut expected = case.untouched(me);
            let mut whole = case.serial(0..size);
            unsafe { expected.range(0, counts[me]).copy_from(&whole.range(counts[..me].iter().sum(), counts[me])) };
            case.check(me, expected, |send, receive, reduction| match varying {
                true => unsafe { member.collectives.reduce_scatter(endpoint, send, receive, &counts, reduction) },
                false => unsafe { member.collectives.reduce_scatter_block(endpoint, send, receive, block, reduction) },
            });
        }
    });
}

#[test]
fn scan_and_exscan() {
    every_size(|member @ &Member { endpoint, me, .. }| {
        for case in cases() {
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
