//! The collectives that move data.
#![expect(clippy::undocumented_unsafe_blocks, reason = "every buffer is a checked range of a live `Memory`")]

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ironrail_datatype::Buffer;
use ironrail_datatype::Primitive::{self, Byte, DoubleInt, I32, ShortInt};

use super::{Member, Memory, every_size, ranks};
use crate::Blocks;

/// Lengths are in units of 12 bytes, which every type here divides.
const UNIT: usize = 12;

#[derive(Clone, Copy, Debug)]
struct Case {
    send: Primitive,
    receive: Primitive,
    units: usize,
    /// Blocks differ in length, lie in reverse order, and have holes between them.
    varying: bool,
    in_place: bool,
}

fn cases() -> impl Iterator<Item = Case> {
    let shapes = [(Byte, Byte, 0), (I32, Byte, 1), (ShortInt, DoubleInt, 7), (Byte, Byte, 6001), (I32, ShortInt, 1501)];
    shapes.into_iter().flat_map(|(send, receive, units)| {
        (0..4).map(move |bits| Case { send, receive, units, varying: bits & 1 != 0, in_place: bits & 2 != 0 })
    })
}

impl Case {
    /// The elements in the block between two ranks. In place, alltoall needs it to be the same both ways.
    fn count(self, primitive: Primitive, (from, to): (usize, usize)) -> usize {
        let weight = if self.in_place { from + to } else { from + 2 * to };
        (if self.varying { self.units * (weight % 3) } else { self.units }) * UNIT / primitive.size()
    }

    /// What one rank has for another.
    fn block(self, primitive: Primitive, pair: (usize, usize)) -> Memory {
        Memory::random(primitive, self.count(primitive, pair), pair.0 * 100 + pair.1)
    }

    /// A block for each rank, as long as `pair` says, of which those that `content` names are filled.
    fn table(
        self,
        primitive: Primitive,
        size: usize,
        pair: impl Fn(usize) -> (usize, usize),
        content: impl Fn(usize) -> Option<(usize, usize)>,
    ) -> Table {
        let pitch = if self.varying { 2 * self.units + 1 } else { self.units } * UNIT / primitive.size();
        let mut memory = Memory::blank(primitive, pitch * size);
        let position = |rank| if self.varying { size - 1 - rank } else { rank };
        let each: Vec<_> =
            (0..size).map(|r| memory.range(position(r) * pitch, self.count(primitive, pair(r)))).collect();
        for (rank, block) in each.iter().enumerate() {
            if let Some(pair) = content(rank) {
                unsafe { block.copy_from(&self.block(primitive, pair).buffer()) };
            }
        }
        Table { base: memory.base(), memory, each, uniform: (!self.varying).then_some(pitch) }
    }
}

struct Table {
    memory: Memory,
    base: *mut u8,
    each: Vec<Buffer>,
    uniform: Option<usize>,
}

impl Table {
    fn blocks(&self) -> Blocks<'_> {
        let uniform = |count| Blocks::Uniform { base: self.base, count, datatype: &self.memory.datatype };
        self.uniform.map_or(Blocks::Each(&self.each), uniform)
    }
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_entered() {
    for size in 1..=9 {
        let entered = AtomicUsize::new(0);
        ranks(size, |member| {
            let mut expected = 0;
            member.with_each_shape(|collectives, _| {
                for late in 0..size {
                    if late == member.me {
                        std::thread::sleep(std::time::Duration::from_millis(2));
                    }
                    entered.fetch_add(1, SeqCst);
                    collectives.barrier(member.endpoint).unwrap();
                    expected += size;
                    assert!(entered.load(SeqCst) >= expected, "left without rank {late}");
                }
            });
        });
    }
}

#[test]
fn broadcast() {
    every_size(|member| {
        for case in cases().filter(|case| !case.varying && !case.in_place) {
            for (root, is_root) in member.roots() {
                let primitive = if is_root { case.send } else { case.receive };
                let expected = case.block(primitive, (root.0 as usize, 0));
                let mut memory = if is_root { expected.clone() } else { Memory::blank(primitive, expected.count) };
                unsafe { member.collectives.broadcast(member.endpoint, memory.buffer(), root) }.unwrap();
                assert!(memory == expected, "{case:?} from {root:?}");
            }
        }
    });
}

#[test]
fn overlapping_broadcasts_do_not_cross() {
    every_size(|member @ &Member { endpoint, .. }| {
        let collectives = crate::Collectives::new(endpoint.world());
        let mut started = Vec::new();
        for (root, is_root) in member.roots().chain(member.roots()) {
            let expected = Memory::random(Byte, [8, 70_000][started.len() % 2], started.len());
            let mut memory = if is_root { expected.clone() } else { Memory::blank(Byte, expected.count) };
            let request = unsafe { collectives.start_broadcast(endpoint, memory.buffer(), root) }.unwrap();
            started.push((request, memory, expected));
        }
        collectives.barrier(endpoint).unwrap();
        drop(collectives);
        for (request, memory, expected) in started.into_iter().rev() {
            endpoint.wait(request).unwrap();
            assert!(memory == expected, "{} bytes", expected.count);
        }
    });
}

#[test]
fn gather() {
    every_size(|member @ &Member { endpoint, me, size, .. }| {
        for case in cases() {
            for (root, is_root) in member.roots() {
                let pair = |rank| (rank, root.0 as usize);
                let mut send = case.block(case.send, pair(me));
                if !is_root {
                    unsafe { member.collectives.gather(endpoint, Some(send.buffer()), Blocks::NONE, root) }.unwrap();
                    continue;
                }
                let table = case.table(case.receive, size, pair, |r| (case.in_place && r == me).then(|| pair(r)));
                let send = (!case.in_place).then(|| send.buffer());
                unsafe { member.collectives.gather(endpoint, send, table.blocks(), root) }.unwrap();
                assert!(table.memory == case.table(case.receive, size, pair, |r| Some(pair(r))).memory, "{case:?}");
            }
        }
    });
}

#[test]
fn scatter() {
    every_size(|member @ &Member { endpoint, me, size, .. }| {
        for case in cases() {
            for (root, is_root) in member.roots() {
                let pair = |rank| (root.0 as usize, rank);
                let table = is_root.then(|| case.table(case.send, size, pair, |r| Some(pair(r))));
                let before = table.as_ref().map(|table| table.memory.clone());
                let mut memory = Memory::blank(case.receive, case.count(case.receive, pair(me)));
                let receive = (!(is_root && case.in_place)).then(|| memory.buffer());
                let send = table.as_ref().map_or(Blocks::NONE, Table::blocks);
                unsafe { member.collectives.scatter(endpoint, send, receive, root) }.unwrap();
                assert!(receive.is_none() || memory == case.block(case.receive, pair(me)), "{case:?} from {root:?}");
                assert!(table.map(|table| table.memory) == before, "{case:?} wrote to its input");
            }
        }
    });
}

#[test]
fn allgather() {
    every_size(|member @ &Member { endpoint, me, size, .. }| {
        for case in cases() {
            let pair = |rank| (rank, 0);
            let mut send = case.block(case.send, pair(me));
            let table = case.table(case.receive, size, pair, |r| (case.in_place && r == me).then(|| pair(r)));
            let send = (!case.in_place).then(|| send.buffer());
            unsafe { member.collectives.allgather(endpoint, send, table.blocks()) }.unwrap();
            assert!(table.memory == case.table(case.receive, size, pair, |r| Some(pair(r))).memory, "{case:?}");
        }
    });
}

fn check_alltoall(member @ &Member { endpoint, me, size, .. }: &Member, case: Case) {
    let send = case.table(case.send, size, |r| (me, r), |r| Some((me, r)));
    let table = case.table(case.receive, size, |r| (r, me), |r| case.in_place.then_some((me, r)));
    unsafe { member.collectives.alltoall(endpoint, (!case.in_place).then(|| send.blocks()), table.blocks()) }.unwrap();
    assert!(table.memory == case.table(case.receive, size, |r| (r, me), |r| Some((r, me))).memory, "{case:?}");
}

#[test]
fn alltoall() {
    every_size(|member| cases().for_each(|case| check_alltoall(member, case)));
}

#[test]
fn alltoall_with_more_ranks_than_one_window() {
    ranks(35, |member| cases().filter(|case| case.units == 1).for_each(|case| check_alltoall(member, case)));
}
