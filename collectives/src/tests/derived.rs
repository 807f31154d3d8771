//! Every collective on random derived types, against their plain type maps.
#![expect(clippy::undocumented_unsafe_blocks, reason = "every buffer is a live `Memory` of the count given")]

use std::ops::Range;
use std::ptr::null_mut;

use ironrail_datatype::testing::{Memory, Sample};
use ironrail_datatype::{Buffer, Operator, Primitive, kernel};
use ironrail_transport::Rank;
use ironrail_transport::strict::Network;

use super::{Member, ranks, ranks_on};
use crate::{Blocks, Kind, Operation, Reduction};

/// Runs `test` with seeds and lengths in bytes, the last of which goes by rendezvous.
fn each_case(test: impl Fn(&Member, u64, usize) + Sync) {
    let test = |member: &Member| {
        for (case, len) in [40, 40, 300, 300, 300, 2000, 2000, 2000, 100_000, 100_000].into_iter().enumerate() {
            test(member, (100 * member.size + case) as u64, len);
        }
    };
    [1, 2, 5].into_iter().for_each(|size| ranks(size, test));
    ranks_on(&[0, 1, 1], &Network::new(2), test).into_iter().for_each(|closed| closed.unwrap());
}

/// A block for each seed, filled from it or else blank.
fn table(block: &Sample, seeds: impl IntoIterator<Item = Option<usize>>) -> Memory {
    let seeds: Vec<_> = seeds.into_iter().collect();
    let mut memory = block.with_count(block.count * seeds.len()).blank();
    for (index, seed) in seeds.into_iter().enumerate() {
        if let Some(seed) = seed {
            let mut packed = vec![0; block.len()];
            fastrand::Rng::with_seed(seed as u64).fill(&mut packed);
            memory.write(index * packed.len(), &packed);
        }
    }
    memory
}

fn blocks<'a>(memory: &mut Memory, block: &'a Sample) -> Blocks<'a> {
    Blocks::Uniform { base: memory.base(), count: block.count, datatype: &block.datatype }
}

#[test]
fn data_moves_between_layouts() {
    each_case(|&Member { endpoint, ref collectives, me, size }, seed, len| {
        let algorithms = ["", "shared", "rdma", "binomial, broadcast=scatter-allgather, bruck"];
        collectives.force(algorithms[(seed % 4) as usize].parse().unwrap());
        // Neighbours differ too, so a relayed block changes its layout on the way.
        let (a, b) = Sample::pair(seed, len);
        let (from, to) = if me % 2 == 0 { (&a, &b) } else { (&b, &a) };
        let (root, is_root) = (Rank(size as u32 / 2), me == size / 2);
        let one = |block, seed| table(block, [seed]);
        let all = |block, seed: &dyn Fn(usize) -> Option<usize>| table(block, (0..size).map(seed));

        let mut got = one(to, is_root.then_some(9));
        unsafe { collectives.broadcast(endpoint, got.buffer(), root).unwrap() };
        assert_eq!(got, one(to, Some(9)));

        for in_place in [false, true] {
            let mut mine = one(from, Some(me));
            let send = Some(mine.buffer()).filter(|_| !in_place);
            let before = all(to, &|rank| Some(me).filter(|_| in_place && rank == me));

            let mut got = before.clone();
            unsafe { collectives.allgather(endpoint, send, blocks(&mut got, to)).unwrap() };
            assert_eq!(got, all(to, &Some));

            let (mut got, send) = (before.clone(), if is_root { send } else { Some(mine.buffer()) });
            unsafe { collectives.gather(endpoint, send, blocks(&mut got, to), root).unwrap() };
            assert_eq!(got, if is_root { all(to, &Some) } else { before });

            let (mut each, mut got, stays) = (all(from, &Some), one(to, None), in_place && is_root);
            let receive = Some(got.buffer()).filter(|_| !stays);
            unsafe { collectives.scatter(endpoint, blocks(&mut each, from), receive, root).unwrap() };
            assert_eq!(got, one(to, Some(me).filter(|_| !stays)));

            let mut each = all(from, &|rank| Some(10 * me + rank));
            let mut got = all(to, &|rank| in_place.then_some(10 * me + rank));
            let send = Some(blocks(&mut each, from)).filter(|_| !in_place);
            unsafe { collectives.alltoall(endpoint, send, blocks(&mut got, to)).unwrap() };
            assert_eq!(got, all(to, &|rank| Some(10 * rank + me)));
        }
    });
}

#[test]
fn a_broadcast_outlives_its_datatype() {
    each_case(|member @ &Member { endpoint, ref collectives, me, .. }, seed, len| {
        let (sample, _) = Sample::pair(seed, len);
        let mut got = if me == 0 { sample.filled(1) } else { sample.blank() };
        let absolute = sample.datatype.hindexed([(sample.count, got.base().expose_provenance() as isize)]).unwrap();
        let buffer = Buffer::new(null_mut(), 1, &absolute).unwrap();
        let request = member.start(|form| unsafe { collectives.broadcast(form, buffer, Rank(0)) });
        drop(absolute);
        // It would take the freed type's memory.
        let _successor = sample.datatype.contiguous(0).unwrap();
        endpoint.wait(request).unwrap();
        assert_eq!(got, sample.filled(1));
    });
}

/// Composes maps `x → ax + b`, held in halves of a word: associative, but not commutative.
fn compose(left: u32, right: u32) -> u32 {
    let [(a, b), (c, d)] = [left, right].map(|map| ((map >> 16) as u16 | 1, map as u16));
    u32::from(a.wrapping_mul(c)) << 16 | u32::from(a.wrapping_mul(d).wrapping_add(b))
}

#[test]
fn reductions_keep_the_layout() {
    each_case(|member @ &Member { endpoint, me, size, .. }, seed, len| {
        let element = Sample::of(seed, Primitive::U32, 12);
        let block = len.div_ceil(element.len() * size);
        let (count, entries) = (block * size, element.entries().collect::<Vec<_>>());
        let (vector, extent) = (element.with_count(count), element.datatype.extent());
        let user = |input: *const u8, inout: *mut u8, count: usize| {
            for at in (0..count as isize).flat_map(|i| entries.iter().map(move |&(_, at)| at + i * extent)) {
                let (left, right) = (input.wrapping_offset(at).cast::<u32>(), inout.wrapping_offset(at).cast::<u32>());
                unsafe { right.write_unaligned(compose(left.read_unaligned(), right.read_unaligned())) };
            }
        };
        let sum = Operation::Predefined(kernel(Operator::Sum, Primitive::U32).unwrap());
        let inputs: Vec<_> = (0..size as u64).map(|rank| vector.filled(rank)).collect();
        let packed: Vec<_> = inputs.iter().map(Memory::packed).collect();

        for (operation, function) in [(Operation::User(&user), compose as fn(_, _) -> _), (sum, u32::wrapping_add)] {
            let reduction = Reduction { datatype: &element.datatype, operation };
            let serial = |ranks: Range<usize>| -> Vec<u8> {
                let word = |rank: usize, i: usize| u32::from_ne_bytes(packed[rank].as_chunks().0[i]);
                let result = |i| ranks.clone().map(|rank| word(rank, i)).reduce(function);
                (0..vector.len() / 4).filter_map(result).flat_map(u32::to_ne_bytes).collect()
            };
            let (whole, collectives) = (serial(0..size), &member.collectives);
            for in_place in [false, true] {
                let check = |result: &[u8], call: &dyn Fn(Option<*const u8>, *mut u8) -> crate::Result<()>| {
                    let mut send = inputs[me].clone();
                    let mut got = if in_place { send.clone() } else { vector.blank() };
                    let mut expected = got.clone();
                    expected.write(0, result);
                    call((!in_place).then_some(send.base().cast_const()), got.base()).unwrap();
                    assert_eq!((&got, &send), (&expected, &inputs[me]));
                };
                member.with_each(Kind::Allreduce, |_| {
                    check(&whole, &|send, to| unsafe { collectives.allreduce(endpoint, send, to, count, reduction) });
                });
                check(if me == 0 { &whole } else { &[] }, &|send, to| unsafe {
                    let send = send.or(Some(to.cast_const()).filter(|_| me != 0));
                    collectives.reduce(endpoint, send, to, count, reduction, Rank(0))
                });
                check(whole.chunks(whole.len() / size).nth(me).unwrap(), &|send, to| unsafe {
                    collectives.reduce_scatter(endpoint, send, to, |_| block, reduction)
                });
                check(&serial(0..me + 1), &|send, to| unsafe {
                    collectives.scan(endpoint, send, to, count, reduction)
                });
                check(&serial(0..me), &|send, to| unsafe { collectives.exscan(endpoint, send, to, count, reduction) });
            }
        }
    });
}

#[test]
fn reductions_take_negative_extents_and_absolute_addresses() {
    ranks(3, |&Member { endpoint, ref collectives, me, .. }| {
        let mut words = [0, 1, 2, 3, 4, 5, 6].map(|word| word + 10 * me as u32);
        let last = Primitive::U32.datatype().hindexed([(1, words.as_mut_ptr().expose_provenance() as isize + 20)]);
        let datatype = &last.and_then(|last| last.resized(0, -8)).unwrap();
        let operation = Operation::Predefined(kernel(Operator::Sum, Primitive::U32).unwrap());
        unsafe { collectives.allreduce(endpoint, None, null_mut(), 3, Reduction { datatype, operation }).unwrap() };
        let mine = 10 * me as u32;
        assert_eq!(words, [mine, 33, mine + 2, 39, mine + 4, 45, mine + 6]);
    });
}
