//! The collectives that move data.
#![expect(clippy::undocumented_unsafe_blocks, reason = "every buffer is a checked range of a live `Memory`")]

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ironrail_datatype::Buffer;
use ironrail_datatype::Primitive::{self, Byte, DoubleInt, I32, ShortInt};

use super::{Member, Memory, every_size, is_thorough, lossy, ranks, ranks_with};
use crate::{Algorithm, Blocks, Kind};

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

fn cases(member: &Member) -> impl Iterator<Item = Case> {
    let mut shapes = vec![(Byte, Byte, 0), (I32, Byte, 1), (ShortInt, DoubleInt, 7)];
    if member.takes_long() {
        // The first takes more than a tray, and in all several megabytes if there is time.
        shapes.extend([
            (Byte, Byte, if is_thorough() { 200_001 / member.size + 12_000 } else { 12_001 }),
            (I32, ShortInt, 1501),
        ]);
    }
    shapes.into_iter().flat_map(|(send, receive, units)| {
        (0..4).map(move |bits| Case { send, receive, units, varying: bits & 1 != 0, in_place: bits & 2 != 0 })
    })
}

impl Case {
    fn is_long(self) -> bool {
        self.units > 100
    }

    /// The argument that only the root uses, on another rank.
    fn elsewhere(self) -> Blocks<'static> {
        if self.varying { Blocks::ROOTS_EACH } else { Blocks::ROOTS_UNIFORM }
    }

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
    let entered: [AtomicUsize; 18] = Default::default();
    every_size(|member @ &Member { endpoint, me, size, ref collectives }| {
        collectives.barrier(endpoint).unwrap();
        let (entered, mut expected) = (&entered[size], entered[size].load(SeqCst));
        collectives.barrier(endpoint).unwrap();
        member.with_each(Kind::Barrier, |algorithm| {
            for late in 0..size {
                if late == me {
                    std::thread::sleep(std::time::Duration::from_micros(300));
                }
                entered.fetch_add(1, SeqCst);
                collectives.barrier(endpoint).unwrap();
                expected += size;
                assert!(entered.load(SeqCst) >= expected, "{algorithm} left without rank {late}");
            }
        });
        member.assert_each_ran(Kind::Barrier);
    });
}

#[test]
fn broadcast() {
    every_size(|member| {
        for case in cases(member).filter(|case| !case.varying && !case.in_place) {
            let case = Case { units: case.units * if is_thorough() && case.is_long() { 9 } else { 1 }, ..case };
            for (root, is_root) in member.roots(case.is_long()) {
                let primitive = if is_root { case.send } else { case.receive };
                let expected = case.block(primitive, (root.0 as usize, 0));
                member.with_each(Kind::Broadcast, |algorithm| {
                    let mut memory = if is_root { expected.clone() } else { Memory::blank(primitive, expected.count) };
                    unsafe { member.collectives.broadcast(member.endpoint, memory.buffer(), root) }.unwrap();
                    assert!(memory == expected, "{case:?} from {root:?} by {algorithm}");
                });
            }
        }
        member.assert_each_ran(Kind::Broadcast);
    });
}

#[test]
fn multicast_carries_nearly_all_and_repair_the_rest() {
    const LEN: usize = 1_200_000;
    let (heard, repaired) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let closed = ranks_with(&[("COLL_ALGORITHMS", "multicast")], &[0, 1, 2, 3, 4, 5], &lossy(3, 6), |member| {
        for (root, is_root) in member.roots(true) {
            let mut memory = if is_root { Memory::random(Byte, LEN, 1) } else { Memory::blank(Byte, LEN) };
            unsafe { member.collectives.broadcast(member.endpoint, memory.buffer(), root) }.unwrap();
            assert!(memory == Memory::random(Byte, LEN, 1));
        }
        heard.fetch_add(member.count("coll.multicast.bytes") as usize, SeqCst);
        repaired.fetch_add(member.count("coll.multicast.repaired_bytes") as usize, SeqCst);
    });
    let (heard, repaired) = (heard.into_inner(), repaired.into_inner());
    println!("{heard} bytes came by multicast, and {repaired} by repair");
    assert!(closed.iter().all(Result::is_ok) && heard + repaired == 5 * LEN && (1..heard / 9).contains(&repaired));
}

#[test]
fn overlapping_broadcasts_do_not_cross() {
    ranks(6, |member @ &Member { endpoint, ref collectives, .. }| {
        let mut started = Vec::new();
        member.with_each(Kind::Broadcast, |_| {
            for (root, is_root) in member.roots(false) {
                let expected = Memory::random(Byte, [8, 70_000][started.len() % 2], started.len());
                let mut memory = if is_root { expected.clone() } else { Memory::blank(Byte, expected.count) };
                let request = member.start(|form| unsafe { collectives.broadcast(form, memory.buffer(), root) });
                started.push((request, memory, expected));
            }
        });
        collectives.barrier(endpoint).unwrap();
        for (request, memory, expected) in started.into_iter().rev() {
            endpoint.wait(request).unwrap();
            assert!(memory == expected, "{} bytes", expected.count);
        }
    });
}

#[test]
fn gather() {
    every_size(|member @ &Member { endpoint, me, size, ref collectives }| {
        for (case, (root, is_root)) in
            cases(member).flat_map(|case| member.roots(case.is_long()).map(move |it| (case, it)))
        {
            let pair = |rank| (rank, root.0 as usize);
            let mut send = case.block(case.send, pair(me));
            member.with_each(Kind::Gather, |algorithm| {
                if !is_root {
                    return unsafe { collectives.gather(endpoint, Some(send.buffer()), case.elsewhere(), root) }
                        .unwrap();
                }
                let table = case.table(case.receive, size, pair, |r| (case.in_place && r == me).then(|| pair(r)));
                unsafe { collectives.gather(endpoint, (!case.in_place).then(|| send.buffer()), table.blocks(), root) }
                    .unwrap();
                assert!(
                    table.memory == case.table(case.receive, size, pair, |r| Some(pair(r))).memory,
                    "{case:?} by {algorithm}"
                );
            });
        }
        member.assert_each_ran(Kind::Gather);
    });
}

#[test]
fn scatter() {
    every_size(|member @ &Member { endpoint, me, size, ref collectives }| {
        for (case, (root, is_root)) in
            cases(member).flat_map(|case| member.roots(case.is_long()).map(move |it| (case, it)))
        {
            let pair = |rank| (root.0 as usize, rank);
            let table = is_root.then(|| case.table(case.send, size, pair, |r| Some(pair(r))));
            let before = table.as_ref().map(|table| table.memory.clone());
            member.with_each(Kind::Scatter, |algorithm| {
                let mut memory = Memory::blank(case.receive, case.count(case.receive, pair(me)));
                let receive = (!(is_root && case.in_place)).then(|| memory.buffer());
                let send = table.as_ref().map_or(case.elsewhere(), Table::blocks);
                unsafe { collectives.scatter(endpoint, send, receive, root) }.unwrap();
                assert!(receive.is_none() || memory == case.block(case.receive, pair(me)), "{case:?} by {algorithm}");
            });
            assert!(table.map(|table| table.memory) == before, "{case:?} wrote to its input");
        }
        member.assert_each_ran(Kind::Scatter);
    });
}

#[test]
fn allgather() {
    every_size(|member| {
        cases(member).for_each(|case| check_allgather(member, case));
        member.assert_each_ran(Kind::Allgather);
    });
}

fn check_allgather(member @ &Member { endpoint, me, size, ref collectives }: &Member, case: Case) {
    let pair = |rank| (rank, 0);
    let (mut send, expected) =
        (case.block(case.send, pair(me)), case.table(case.receive, size, pair, |r| Some(pair(r))));
    member.with_each(Kind::Allgather, |algorithm| {
        let table = case.table(case.receive, size, pair, |r| (case.in_place && r == me).then(|| pair(r)));
        unsafe { collectives.allgather(endpoint, (!case.in_place).then(|| send.buffer()), table.blocks()) }.unwrap();
        assert!(table.memory == expected.memory, "{case:?} by {algorithm}");
    });
}

fn check_alltoall(member @ &Member { endpoint, me, size, ref collectives }: &Member, case: Case) {
    let send = case.table(case.send, size, |r| (me, r), |r| Some((me, r)));
    let expected = case.table(case.receive, size, |r| (r, me), |r| Some((r, me)));
    member.with_each(Kind::Alltoall, |algorithm| {
        let table = case.table(case.receive, size, |r| (r, me), |r| case.in_place.then_some((me, r)));
        unsafe { collectives.alltoall(endpoint, (!case.in_place).then(|| send.blocks()), table.blocks()) }.unwrap();
        assert!(table.memory == expected.memory, "{case:?} by {algorithm}");
    });
}

#[test]
fn alltoall() {
    every_size(|member| {
        cases(member).for_each(|case| check_alltoall(member, case));
        member.assert_each_ran(Kind::Alltoall);
    });
}

#[test]
fn long_blocks_arrive_whichever_way_the_referee_takes() {
    ranks(3, |member| {
        for call in 0..7 {
            let case = Case { send: Byte, receive: Byte, units: 12_001, varying: false, in_place: call % 3 == 2 };
            check_allgather(member, case);
            check_alltoall(member, case);
        }
    });
}

#[test]
fn alltoall_with_more_ranks_than_one_window() {
    ranks(35, |member| {
        cases(member).filter(|case| case.units == 1).take(2).for_each(|case| check_alltoall(member, case))
    });
}

#[test]
fn alltoall_by_datagram_asks_for_no_connection() {
    let closed = ranks_with(&[("UD_THRESHOLD", "0")], &[0, 1, 2], &lossy(4, 3), |member| {
        let case = Case { send: Byte, receive: Byte, units: 1, varying: false, in_place: false };
        let [send, table] = [0, 1].map(|_| case.table(Byte, 3, |r| (r, 0), |r| Some((r, 0))));
        for (algorithm, asks) in [(Algorithm::Datagram, false), (Algorithm::Direct, true)] {
            member.force(Kind::Alltoall, algorithm);
            (0..300).for_each(|_| {
                unsafe { member.collectives.alltoall(member.endpoint, Some(send.blocks()), table.blocks()) }.unwrap()
            });
            assert_eq!(member.count("promotion.requests") + member.count("promotion.peers") > 0, asks, "{algorithm}");
        }
    });
    assert!(closed.iter().all(Result::is_ok));
}
