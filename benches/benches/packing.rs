//! Packing and unpacking 1 MiB in pieces of 8 KiB, by a datatype and by the loop that a program would have instead.

use std::hint::black_box;
use std::ptr;

use criterion::{Criterion, Throughput};
use ironrail_datatype::{Buffer, Datatype, Primitive};

const LEN: usize = 1 << 20;
const PIECE: usize = 8 << 10;

/// The loop calls `copy(offset in memory, packed offset, length)` for each run of the piece at `start`.
macro_rules! compare {
    ($criterion:expr, $name:expr, $datatype:expr, |$start:ident, $copy:ident| $by_hand:expr) => {{
        let (datatype, mut group): (Datatype, _) = ($datatype.unwrap(), $criterion.benchmark_group($name));
        let (mut memory, mut packed) = (vec![1u8; 2 * LEN], vec![2u8; LEN]);
        let (memory, packed) = black_box((memory.as_mut_ptr(), packed.as_mut_ptr()));
        let count = LEN / datatype.size();
        assert!(datatype.span(count).is_ok_and(|span| span.start >= 0 && span.end <= 2 * LEN as isize));
        let buffer = Buffer::new(memory, count, &datatype).unwrap();
        group.throughput(Throughput::Bytes(LEN as u64));
        let mut time = |name: &str, piece: &dyn Fn(usize)| {
            group.bench_function(name, |bencher| bencher.iter(|| (0..LEN).step_by(PIECE).for_each(piece)));
        };
        // SAFETY: the type's span was checked, and each loop copies the same bytes as its type.
        unsafe {
            time("pack", &|start| buffer.pack(start, packed.add(start), PIECE));
            time("unpack", &|start| buffer.unpack(start, packed.add(start), PIECE));
            time("pack by hand", &|$start| {
                let $copy = |at, offset, len| ptr::copy_nonoverlapping(memory.add(at), packed.add(offset), len);
                $by_hand
            });
            time("unpack by hand", &|$start| {
                let $copy = |at, offset, len| ptr::copy_nonoverlapping(packed.add(offset), memory.add(at), len);
                $by_hand
            });
        }
    }};
}

fn vector<const BLOCK: usize>(criterion: &mut Criterion) {
    let datatype = Datatype::BYTE.vector(LEN / BLOCK, BLOCK, 2 * BLOCK as isize);
    compare!(criterion, format!("vector-{BLOCK}"), datatype, |start, copy| {
        (0..PIECE / BLOCK).map(|block| start + block * BLOCK).for_each(|offset| copy(2 * offset, offset, BLOCK))
    });
}

/// An array of `struct { int a; double b; int c; }`.
fn structs(criterion: &mut Criterion) {
    let (int, double) = (Primitive::I32.datatype(), Primitive::F64.datatype());
    compare!(criterion, "struct", Datatype::structure([(1, 0, int), (1, 8, double), (1, 16, int)]), |start, copy| {
        for index in start / 16..(start + PIECE) / 16 {
            copy(24 * index, 16 * index, 4);
            copy(24 * index + 8, 16 * index + 4, 12);
        }
    });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for bench in [vector::<1>, vector::<4>, vector::<8>, vector::<16>, vector::<256>, vector::<4096>, structs] {
        bench(&mut criterion);
    }
    criterion.final_summary();
}
