//! Kernels against scalar arithmetic, and against the standard's table of what applies to what.

use ironrail_datatype::Operator::*;
use ironrail_datatype::Primitive::{self, *};
use ironrail_datatype::{Kernel, Operator, Width, kernel};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rustc_apfloat::{Float, FloatConvert, ieee};

#[cfg(target_arch = "x86_64")]
type CLongDouble = ieee::X87DoubleExtended;
#[cfg(target_arch = "aarch64")]
type CLongDouble = ieee::Quad;

const INTEGERS: &[Primitive] = &[I8, U8, I16, U16, I32, U32, I64, U64, Long, UnsignedLong, I128, U128];
const REALS: &[Primitive] = &[F16, F32, F64, F128, LongDouble];
const COMPLEX: &[Primitive] = &[ComplexF16, ComplexF32, ComplexF64, ComplexF128, ComplexLongDouble];
const LOGICALS: &[Primitive] = &[Bool, Logical16, Logical32, Logical64, Logical128];
/// Each pair, with the types of its members.
const PAIRS: &[(Primitive, Primitive, Primitive)] = &[
    (FloatInt, F32, I32),
    (DoubleInt, F64, I32),
    (LongInt, I64, I32),
    (TwoInt, I32, I32),
    (ShortInt, I16, I32),
    (LongDoubleInt, LongDouble, I32),
    (TwoFloat, F32, F32),
    (TwoDouble, F64, F64),
];
const GAP: u8 = 0xee;

/// `left op right`, checked to be the same with vectors of each width that the processor has, and many times over.
fn reduce(operator: Operator, primitive: Primitive, left: &[u8], right: &[u8]) -> Vec<u8> {
    let (kernel, count) = (kernel(operator, primitive).unwrap(), left.len() / primitive.extent());
    let result = reduce_by(kernel, count, left, right);
    let times = 1 + 700 / left.len().max(1);
    for width in Width::available() {
        let long = reduce_by(kernel.within(width), times * count, &left.repeat(times), &right.repeat(times));
        assert!(long == result.repeat(times), "{operator:?} on {primitive:?} differs with {width:?}");
    }
    result
}

/// Works at odd addresses, and checks that the result is the same whether it is written to a third vector or over either
/// operand. The byte after the result must stay as it was.
fn reduce_by(kernel: Kernel, count: usize, left: &[u8], right: &[u8]) -> Vec<u8> {
    let framed = |bytes: &[u8]| [&[GAP], bytes, &[GAP]].concat();
    let (mut a, mut b, mut third) = (framed(left), framed(right), vec![GAP; left.len() + 2]);
    // SAFETY: each vector holds `count` elements after its first byte.
    unsafe {
        kernel.combine(left.as_ptr(), right.as_ptr(), third.as_mut_ptr().add(1), count);
        kernel.apply(a.as_ptr().add(1), b.as_mut_ptr().add(1), count);
        let in_place = a.as_mut_ptr().add(1);
        kernel.combine(in_place, right.as_ptr(), in_place, count);
    }
    assert_eq!((&a, &b), (&third, &third));
    assert_eq!((third.remove(0), third.pop()), (GAP, Some(GAP)));
    third
}

fn bytes(primitive: Primitive, bits: u128) -> Vec<u8> {
    bits.to_le_bytes()[..primitive.size()].to_vec()
}

/// A small whole number, which every numeric type holds exactly.
fn encode(primitive: Primitive, value: i32) -> Vec<u8> {
    fn bits<F: Float>(value: i32) -> u128 {
        F::from_i128(value.into()).value.to_bits()
    }
    let bits = match primitive {
        F16 => bits::<ieee::Half>(value),
        F32 => bits::<ieee::Single>(value),
        F64 => bits::<ieee::Double>(value),
        F128 => bits::<ieee::Quad>(value),
        LongDouble => bits::<CLongDouble>(value),
        _ => value as u128,
    };
    bytes(primitive, bits)
}

/// Checks that each case `[left, right, expected]` holds, all in one call of the kernel.
fn check(operator: Operator, primitive: Primitive, cases: impl Iterator<Item = [Vec<u8>; 3]>) {
    let cases: Vec<_> = cases.collect();
    let [left, right, expected] = [0, 1, 2].map(|i| cases.iter().flat_map(|case| case[i].clone()).collect::<Vec<_>>());
    assert_eq!(reduce(operator, primitive, &left, &right), expected, "{operator:?} on {primitive:?}");
}

#[test]
fn operators_apply_to_the_types_that_the_standard_lists() {
    for &operator in Operator::ALL {
        let allowed = match operator {
            Max | Min => [INTEGERS, REALS].concat(),
            Sum | Product => [INTEGERS, REALS, COMPLEX].concat(),
            LogicalAnd | LogicalOr | LogicalXor => [INTEGERS, LOGICALS].concat(),
            BitAnd | BitOr | BitXor => [INTEGERS, &[Byte]].concat(),
            _ => PAIRS.iter().map(|pair| pair.0).collect(),
        };
        for &primitive in Primitive::ALL {
            assert_eq!(
                kernel(operator, primitive).is_some(),
                allowed.contains(&primitive),
                "{operator:?} {primitive:?}"
            );
        }
    }
}

#[test]
fn long_double_keeps_more_bits_than_double() {
    let [big, one, sum] =
        [1 << 60, 1, (1 << 60) + 1].map(|n| bytes(LongDouble, CLongDouble::from_u128(n).value.to_bits()));
    assert_eq!(reduce(Sum, LongDouble, &big, &one), sum);
    assert_eq!(reduce(Max, LongDouble, &sum, &big), sum);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn integers_logicals_and_bytes(
        primitive in select([INTEGERS, LOGICALS, &[Byte]].concat()),
        values in vec([prop_oneof![Just(0), any::<u128>()], prop_oneof![Just(0), any::<u128>()]], 0..70),
    ) {
        let unused = 128 - 8 * primitive.size();
        let sign = if [I8, I16, I32, I64, Long, I128].contains(&primitive) { 1 << 127 } else { 0 };
        let order = |value: &u128| (value << unused) ^ sign;
        let truth = |value: u128| value << unused != 0;
        for &operator in Operator::ALL.iter().filter(|&&operator| kernel(operator, primitive).is_some()) {
            check(operator, primitive, values.iter().map(|&[a, b]| {
                let expected = match operator {
                    Max => std::cmp::max_by_key(a, b, order),
                    Min => std::cmp::min_by_key(a, b, order),
                    Sum => a.wrapping_add(b),
                    Product => a.wrapping_mul(b),
                    LogicalAnd => (truth(a) && truth(b)).into(),
                    LogicalOr => (truth(a) || truth(b)).into(),
                    LogicalXor => (truth(a) != truth(b)).into(),
                    BitAnd => a & b,
                    BitOr => a | b,
                    _ => a ^ b,
                };
                [a, b, expected].map(|bits| bytes(primitive, bits))
            }));
        }
    }

    #[test]
    fn reals_and_complex_numbers(kind in 0..REALS.len(), values in vec([1..20, -20..-1, 1..20, 21..40], 0..40)) {
        let real = |values: [i32; 3]| values.map(|value| encode(REALS[kind], value));
        check(Sum, REALS[kind], values.iter().map(|&[a, b, ..]| real([a, b, a + b])));
        check(Product, REALS[kind], values.iter().map(|&[a, b, ..]| real([a, b, a * b])));
        check(Max, REALS[kind], values.iter().map(|&[a, b, c, _]| real([a + b, c, c.max(a + b)])));
        check(Min, REALS[kind], values.iter().map(|&[a, b, c, _]| real([a + b, c, c.min(a + b)])));

        let complex = |values: [[i32; 2]; 3]| values.map(|z| z.map(|part| encode(REALS[kind], part)).concat());
        check(Sum, COMPLEX[kind], values.iter().map(|&[a, b, c, d]| complex([[a, b], [c, d], [a + c, b + d]])));
        let product = |&[a, b, c, d]: &[i32; 4]| complex([[a, b], [c, d], [a * c - b * d, a * d + b * c]]);
        check(Product, COMPLEX[kind], values.iter().map(product));
    }

    #[test]
    fn long_double_rounds_as_ieee_754_says(values in vec(any::<[f64; 2]>(), 1..20)) {
        let widen = |x: f64| -> CLongDouble { ieee::Double::from_bits(x.to_bits().into()).convert(&mut false).value };
        let values: Vec<_> = values.iter().map(|pair| pair.map(widen)).collect();
        let encode = |case: [CLongDouble; 3]| case.map(|x| bytes(LongDouble, x.to_bits()));
        check(Sum, LongDouble, values.iter().map(|&[a, b]| encode([a, b, (a + b).value])));
        check(Product, LongDouble, values.iter().map(|&[a, b]| encode([a, b, (a * b).value])));
        check(Min, LongDouble, values.iter().map(|&[a, b]| encode([a, b, if a < b { a } else { b }])));
    }

    #[test]
    fn pairs_break_ties_by_the_lower_index(
        (primitive, value, index) in select(PAIRS),
        pairs in vec([(-2..2, -3..3), (-2..2, -3..3)], 0..20),
    ) {
        let encode = |(v, i): (i32, i32)| {
            let mut element = encode(value, v);
            element.resize(value.size().max(index.size()), GAP);
            element.extend(encode(index, i));
            element.resize(primitive.extent(), GAP);
            element
        };
        check(MinLoc, primitive, pairs.iter().map(|&[a, b]| [a, b, a.min(b)].map(encode)));
        let highest = |a, b| std::cmp::max_by_key(a, b, |&(v, i): &(i32, i32)| (v, -i));
        check(MaxLoc, primitive, pairs.iter().map(|&[a, b]| [a, b, highest(a, b)].map(encode)));
    }
}
