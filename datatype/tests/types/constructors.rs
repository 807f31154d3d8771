//! The standard's examples, the normal form, and the limits.

use std::ptr::{null_mut, without_provenance_mut};

use ironrail_datatype::Primitive::{Char, F64, I32};
use ironrail_datatype::{Buffer, Class, Datatype, Distribution, Error, Order, Slice, Spread};

const BYTE: &Datatype = Char.datatype();
const INT: &Datatype = I32.datatype();
const DOUBLE: &Datatype = F64.datatype();

fn bounds(datatype: Result<Datatype, Error>) -> (isize, isize) {
    datatype.map(|datatype| (datatype.lower_bound(), datatype.upper_bound())).unwrap()
}

fn wire(datatype: &Datatype) -> Vec<u8> {
    let mut wire = Vec::new();
    datatype.encode(&mut wire);
    wire
}

#[track_caller]
fn assert_refused(datatype: Result<Datatype, Error>, class: Class, cause: &str) {
    let error = datatype.unwrap_err();
    assert!(error.class() == class && error.to_string().contains(cause), "{:?}: {error}", error.class());
}

#[test]
fn extents_are_padded_unless_a_marker_sticks() -> Result<(), Error> {
    let padded = Datatype::structure([(1, 0, DOUBLE), (1, 8, BYTE)])?;
    assert_eq!((padded.extent(), padded.true_extent()), (16, 9));
    assert_eq!(bounds(padded.vector(3, 1, -2)), (-64, 16));

    let resized = INT.resized(-3, 9)?;
    assert_eq!(bounds(resized.contiguous(2)), (-3, 15));
    assert_eq!(bounds(Datatype::structure([(1, 0, &resized), (1, 100, DOUBLE)])), (-3, 6));
    assert_eq!(bounds(Datatype::structure([(0, 0, &resized), (1, 100, DOUBLE)])), (100, 108));
    assert_eq!(bounds(INT.resized(6, -9)?.contiguous(3)), (-12, -3));
    Ok(())
}

#[test]
fn a_type_without_data_counts_nothing() -> Result<(), Error> {
    let empty = INT.vector(0, usize::MAX, isize::MAX)?;
    assert_eq!((empty.size(), empty.extent(), empty.sole_primitive()), (0, 0, None));
    assert_eq!(
        [0, 4].map(|len| (empty.count_in(len), empty.basic_elements_in(len))),
        [(Some(0), Some(0)), (None, None)]
    );
    assert!(Buffer::new(null_mut(), isize::MAX as usize, &empty)?.is_empty());
    assert!(Buffer::new(null_mut(), usize::MAX, &empty).is_err());
    assert_eq!(Buffer::with_len(null_mut(), 1, &empty).unwrap_err().class(), Class::Type);
    Ok(())
}

#[test]
fn regular_types_have_one_form_however_they_are_made() -> Result<(), Error> {
    let vector = wire(&INT.vector(6000, 2, 5)?);
    assert!(vector.len() < 20);
    let same = [
        INT.indexed((0..6000).map(|i| (2, 5 * i)))?,
        INT.indexed((0..12_000).map(|i| (1, i / 2 * 5 + i % 2)))?,
        INT.contiguous(2)?.vector(1, 1, 9)?.hvector(60, 1, 20)?.hvector(100, 1, 1200)?,
        INT.vector(3, 2, 5)?.hindexed((0..2000).map(|i| (1, 60 * i)))?,
    ];
    same.iter().for_each(|datatype| assert_eq!(wire(datatype), vector));

    let face = INT.vector(50, 2, 5)?.hvector(70, 1, 4000)?;
    assert_eq!(wire(&INT.indexed((0..3500).map(|i| (2, i / 50 * 1000 + i % 50 * 5)))?), wire(&face));
    Ok(())
}

#[test]
fn large_counts_cost_nothing() -> Result<(), Error> {
    let pair = Datatype::structure([(1, 0, INT), (1, 8, DOUBLE)])?;
    let huge = pair.vector(1 << 30, 1 << 20, 1 << 21)?;
    assert!(wire(&huge).len() < 80);
    assert_eq!((huge.size(), huge.basic_elements_in(huge.size() - 8)), (12 << 50, Some((2 << 50) - 1)));
    let buffer = Buffer::new(null_mut(), 1, &huge)?;
    let last: Vec<_> = unsafe { buffer.blocks(buffer.len() - 9) }.map(|(at, len)| (at.addr() as isize, len)).collect();
    assert_eq!(last, [(huge.extent() - 13, 1), (huge.extent() - 8, 8)]);
    assert_eq!(unsafe { buffer.block_count() }, (1 << 50) + (1 << 30));

    // Each level holds the one below twice.
    let mut tree = INT.vector(99, 1, 2)?;
    for _ in 0..35 {
        tree = Datatype::structure([(1, 0, &tree), (1, tree.extent() + 4, BYTE), (1, tree.extent() + 8, &tree)])?;
    }
    assert_eq!(Datatype::decode(&wire(&tree))?.size(), tree.size());
    Ok(())
}

#[test]
fn overflow_is_refused_with_its_cause() -> Result<(), Error> {
    assert_refused(DOUBLE.contiguous(1 << 60), Class::Count, "count");
    assert_refused(DOUBLE.hvector(1 << 40, 1 << 40, 0), Class::Count, "count");
    assert_refused(BYTE.hindexed([(1 << 62, 0); 2]), Class::Count, "count");
    assert_refused(DOUBLE.vector(2, 1, 1 << 60), Class::Argument, "9223372036854775808");
    assert_refused(DOUBLE.hvector(4, 1, -(1 << 62)), Class::Argument, "-13835058055282163712");
    assert_refused(DOUBLE.indexed([(1, isize::MIN)]), Class::Argument, "displacements");
    assert_refused(DOUBLE.hindexed([(1, isize::MAX - 7)]), Class::Argument, "9223372036854775808");
    assert_refused(BYTE.hindexed([(1, -(1 << 62)), (1, 1 << 62)]), Class::Argument, "9223372036854775809");
    assert_refused(BYTE.resized(1, isize::MAX), Class::Argument, "bounds");
    assert_refused(
        INT.subarray(&[Slice { size: 1 << 31, subsize: 1, start: 0 }; 2], Order::C),
        Class::Argument,
        "reach",
    );

    let far = INT.hindexed([(1, isize::MAX - 11)])?;
    assert_eq!(far.span(2)?.end, isize::MAX - 3);
    assert_eq!(Buffer::new(null_mut(), 3, &far).unwrap_err().class(), Class::Count);
    assert!(Buffer::new(null_mut(), 1 << 61, &INT.resized(0, 0)?).is_err());
    let wraps = Buffer::with_len(without_provenance_mut(7), 8, &INT.vector(2, 1, -2)?).unwrap_err();
    assert_eq!(wraps, Error::Wraps { base: 7, len: 8 });
    Ok(())
}

#[test]
fn invalid_arrays_are_refused_with_their_cause() {
    let refused = |datatype, cause| assert_refused(datatype, Class::Argument, cause);
    let slice = |size, subsize, start| {
        INT.subarray(&[Slice { size: 1, subsize: 1, start: 0 }, Slice { size, subsize, start }], Order::C)
    };
    refused(INT.subarray(&[], Order::C), "0 dimensions");
    refused(slice(0, 0, 0), "array's size is 0 in dimension 1, but must be at least 1");
    refused(slice(4, 5, 0), "subarray's size is 5 in dimension 1, but must be from 0 to 4");
    refused(slice(4, 3, 2), "start is 2 in dimension 1, but must be from 0 to 1");

    let spread = |size, rank, processes, distribution| {
        INT.darray(size, rank, &[Spread { size: 10, processes, distribution }], Order::Fortran)
    };
    refused(INT.darray(1, 0, &[], Order::C), "0 dimensions");
    refused(spread(3, 0, 2, Distribution::Block(None)), "2 processes, but the size is 3");
    refused(spread(2, 2, 2, Distribution::Block(None)), "rank is 2");
    refused(spread(0, 0, 0, Distribution::Cyclic(None)), "processes is 0");
    refused(spread(2, 0, 2, Distribution::None), "processes is 2 in dimension 0, but must be 1");
    refused(spread(3, 0, 3, Distribution::Block(Some(3))), "argument is 3 in dimension 0, but must be at least 4");
    refused(spread(2, 0, 2, Distribution::Cyclic(Some(0))), "argument is 0");
}

#[test]
fn deep_nests_need_no_stack() {
    const DEPTH: usize = 100_000;
    let nest = || {
        // Each level adds a gap, and one or two bytes by turns, so neither the layout nor the signature folds.
        let len = |level: usize| 1 + level % 2;
        let mut nest = BYTE.clone();
        for level in 1..=DEPTH {
            nest = Datatype::structure([(1, 0, &nest), (len(level), 3 * level as isize, &Datatype::BYTE)]).unwrap();
        }
        assert!(wire(&nest).len() > DEPTH);
        let data = |at: usize| (at % 3 < len(at / 3)).then_some((at % 251) as u8);
        let mut memory: Vec<u8> = (0..=3 * DEPTH).map(|at| data(at).unwrap_or(0xff)).collect();
        let expected: Vec<u8> = (0..=3 * DEPTH).filter_map(data).collect();
        for datatype in [&nest, &Datatype::decode(&wire(&nest)).unwrap()] {
            let (buffer, mut packed) = (Buffer::new(memory.as_mut_ptr(), 1, datatype).unwrap(), vec![0; nest.size()]);
            unsafe { buffer.pack(1, packed[1..].as_mut_ptr(), nest.size() - 1) };
            assert!(packed == expected);
            packed.fill(0);
            unsafe { datatype.pack_external(memory.as_ptr(), 1, packed.as_mut_ptr()).unwrap() };
            assert!(packed == expected);
            let mut unpacked = vec![0xff; memory.len()];
            unsafe { datatype.unpack_external(unpacked.as_mut_ptr(), 1, packed.as_ptr()).unwrap() };
            assert!(unpacked == memory);
            assert_eq!((unsafe { buffer.blocks(0) }.count(), datatype.basic_elements_in(1)), (DEPTH + 1, Some(1)));
        }
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(nest).unwrap().join().unwrap();
}
