//! Layouts against C's, and packing against a list of every data byte's offset.

use std::mem::offset_of;

use ironrail_datatype::{Buffer, Datatype, Error, Primitive};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const GAP: u8 = 0xee;

/// The extent, and the offset of each data byte, as the compiler lays the type out.
fn type_map(primitive: Primitive) -> (usize, Vec<usize>) {
    #[repr(C)]
    struct Pair<A, B>(A, B);
    fn pair<A, B>() -> (usize, Vec<usize>) {
        let second = offset_of!(Pair<A, B>, 1);
        (size_of::<Pair<A, B>>(), (0..size_of::<A>()).chain(second..second + size_of::<B>()).collect())
    }
    match primitive {
        Primitive::FloatInt | Primitive::TwoInt | Primitive::TwoFloat => pair::<i32, i32>(),
        Primitive::DoubleInt | Primitive::LongInt => pair::<i64, i32>(),
        Primitive::ShortInt => pair::<i16, i32>(),
        Primitive::LongDoubleInt => pair::<u128, i32>(),
        Primitive::TwoDouble => pair::<f64, f64>(),
        _ => (primitive.size(), (0..primitive.size()).collect()),
    }
}

fn offsets(primitive: Primitive, count: usize) -> Vec<usize> {
    let (extent, map) = type_map(primitive);
    (0..count).flat_map(|i| map.iter().map(move |offset| i * extent + offset)).collect()
}

fn numbered(primitive: Primitive, count: usize) -> Vec<u8> {
    (0..count * primitive.extent()).map(|i| (i % 199) as u8).collect()
}

fn buffer(memory: &mut [u8], primitive: Primitive) -> Buffer {
    Buffer::new(memory.as_mut_ptr(), memory.len() / primitive.extent(), &primitive.into()).unwrap()
}

fn primitives() -> impl Strategy<Value = Primitive> {
    const WITH_GAPS: &[Primitive] = &[Primitive::ShortInt, Primitive::DoubleInt, Primitive::LongDoubleInt];
    prop_oneof![select(Primitive::ALL), select(WITH_GAPS)]
}

#[test]
fn layouts_are_the_compilers() {
    for &primitive in Primitive::ALL {
        let (datatype, (extent, map)) = (Datatype::primitive(primitive), type_map(primitive));
        assert_eq!(datatype.as_primitive(), Some(primitive));
        assert_eq!((datatype.size(), datatype.extent()), (map.len(), extent as isize), "{primitive:?}");
        assert_eq!(datatype.true_extent(), map[map.len() - 1] as isize + 1, "{primitive:?}");
        assert_eq!(datatype.is_contiguous(), map.len() == extent, "{primitive:?}");
    }
}

#[test]
fn counts_whole_and_basic_elements() {
    let short_int = Datatype::primitive(Primitive::ShortInt);
    let counts = [0, 1, 2, 4, 6, 8, 12].map(|len| (short_int.count_in(len), short_int.basic_elements_in(len)));
    let none = (None, None);
    let expected = [(Some(0), Some(0)), none, (None, Some(1)), none, (Some(1), Some(2)), (None, Some(3))];
    assert_eq!((&counts[..6], counts[6]), (&expected[..], (Some(2), Some(4))));
    assert_eq!(short_int.len_of_basic_elements(3), Some(8));
    assert_eq!(short_int.len_of_basic_elements(usize::MAX), None);

    let complex = Datatype::primitive(Primitive::ComplexF64);
    assert_eq!([8, 32].map(|len| complex.basic_elements_in(len)), [None, Some(2)]);
    assert_eq!(complex.len_of_basic_elements(3), Some(48));
}

#[test]
fn refuses_counts_beyond_the_address_space() {
    let (datatype, most) = (Datatype::primitive(Primitive::DoubleInt), isize::MAX as usize / 16);
    assert_eq!(Buffer::new(std::ptr::null_mut(), most, &datatype).unwrap().len(), most * 12);
    let error = Buffer::new(std::ptr::null_mut(), most + 1, &datatype).unwrap_err();
    assert_eq!(error, Error::Overflow { count: most + 1, extent: 16 });
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_range_packs_and_unpacks(primitive in primitives(), count in 0..20usize, start: Index, len: Index) {
        let offsets = offsets(primitive, count);
        let start = start.index(offsets.len() + 1);
        let range = &offsets[start..][..len.index(offsets.len() - start + 1)];
        let mut source = numbered(primitive, count);
        let (mut packed, mut target) = (vec![GAP; range.len()], vec![GAP; source.len()]);
        // SAFETY: the range lies within both buffers, and `packed` is as long as it.
        unsafe {
            buffer(&mut source, primitive).pack(start, packed.as_mut_ptr(), range.len());
            buffer(&mut target, primitive).unpack(start, packed.as_ptr(), range.len());
        }
        prop_assert_eq!(packed, range.iter().map(|&at| source[at]).collect::<Vec<_>>());
        let expected: Vec<_> = (0..source.len()).map(|at| if range.contains(&at) { source[at] } else { GAP }).collect();
        prop_assert_eq!(target, expected);
    }

    #[test]
    fn copies_between_any_layouts(from in primitives(), to in primitives(), have in 0..900usize, room in 0..900usize) {
        let (mut source, mut target) = (numbered(from, have), vec![GAP; room * to.extent()]);
        let mut expected = target.clone();
        for (read, write) in offsets(from, have).into_iter().zip(offsets(to, room)) {
            expected[write] = source[read];
        }
        // SAFETY: each buffer covers a vector of its own.
        unsafe { buffer(&mut target, to).copy_from(&buffer(&mut source, from)) };
        prop_assert_eq!(target, expected);
    }
}
