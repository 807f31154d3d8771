//! external32 against bytes written out by hand.

use ironrail_datatype::Primitive::{self, *};
use ironrail_datatype::testing::{GAP, Sample};
use ironrail_datatype::{Class, Datatype, Error};

fn export(datatype: &Datatype, base: *const u8, count: usize) -> Result<Vec<u8>, Error> {
    let mut external = vec![GAP; datatype.external_len(count)? + 1];
    unsafe { datatype.pack_external(base, count, external.as_mut_ptr())? };
    assert_eq!(external.pop(), Some(GAP));
    Ok(external)
}

#[track_caller]
fn assert_converts(primitive: Primitive, native: &[u8], external: &[u8]) {
    assert_eq!(export(primitive.datatype(), native.as_ptr(), 1).unwrap(), external);
    let mut back = vec![GAP; native.len()];
    unsafe { primitive.datatype().unpack_external(back.as_mut_ptr(), 1, external.as_ptr()).unwrap() };
    assert_eq!(back, native);
}

#[test]
fn numbers_are_big_endian_and_of_the_standards_sizes() {
    assert_converts(I64, &(-2i64).to_le_bytes(), &(-2i64).to_be_bytes());
    assert_converts(Long, &(-2i64).to_le_bytes(), &[0xff, 0xff, 0xff, 0xfe]);
    assert_converts(UnsignedLong, &0xffff_fffe_u64.to_le_bytes(), &[0xff, 0xff, 0xff, 0xfe]);
    assert_converts(WideChar, &u32::from('\u{ff21}').to_le_bytes(), &[0xff, 0x21]);
    assert_converts(ComplexF32, &[1, 2, 3, 4, 5, 6, 7, 8], &[4, 3, 2, 1, 8, 7, 6, 5]);
    assert_converts(ShortInt, &[1, 2, GAP, GAP, 3, 4, 5, 6], &[2, 1, 6, 5, 4, 3]);
    assert_converts(LongInt, &[1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0], &[0, 0, 0, 1, 0, 0, 0, 2]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn long_double_is_binary128() {
    // -1.5, the number after 1, the least subnormal, and infinity.
    let values: [(u128, u128); 4] = [
        (0xbfff_c000 << 48, 0xbfff_8000 << 96),
        ((0x3fff_8000 << 48) + 1, (0x3fff << 112) + (1 << 49)),
        (1, 1 << 49),
        (0x7fff_8000 << 48, 0x7fff << 112),
    ];
    for (extended, quad) in values.map(|(extended, quad)| (extended.to_le_bytes(), quad.to_be_bytes())) {
        assert_converts(LongDouble, &extended, &quad);
        assert_converts(ComplexLongDouble, &extended.repeat(2), &quad.repeat(2));
        let padded = [&extended[..10], &[0x55; 6]].concat();
        assert_eq!(export(LongDouble.datatype(), padded.as_ptr(), 1).unwrap(), quad);
    }
}

#[test]
fn a_value_that_would_be_cut_is_refused() {
    for (primitive, value) in [(Long, 1i64 << 31), (Long, -(1 << 31) - 1), (UnsignedLong, 1 << 32), (WideChar, 1 << 16)]
    {
        let error = export(primitive.datatype(), value.to_le_bytes().as_ptr(), 1).unwrap_err();
        assert!(error.class() == Class::Conversion && error.to_string().contains(&value.to_string()), "{error}");
    }
}

#[test]
fn nests_convert_value_by_value() {
    let lossy = [Long, UnsignedLong, LongInt, WideChar, LongDouble, ComplexLongDouble, LongDoubleInt];
    for (from, to) in (0..300).map(|seed| Sample::pair(seed, 30 << (seed % 10))) {
        let each = from.entries().map(|(primitive, _)| primitive.datatype().external_len(1).unwrap());
        assert_eq!(from.datatype.external_len(from.count), Ok(each.sum()));
        if from.entries().any(|(primitive, _)| lossy.contains(&primitive)) {
            continue;
        }
        let (mut source, mut target) = (from.filled(1), to.blank());
        let base = source.base();
        let external = export(&from.datatype, base, from.count).unwrap();
        let values = from.entries().map(|(primitive, at)| export(primitive.datatype(), base.wrapping_offset(at), 1));
        assert!(external == values.flat_map(Result::unwrap).collect::<Vec<_>>(), "{from:?}");
        unsafe { to.datatype.unpack_external(target.base(), to.count, external.as_ptr()).unwrap() };
        assert_eq!(target, to.filled(1));
    }
}
