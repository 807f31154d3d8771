//! Random nests of constructors against their plain type maps.

use std::ops::Range;
use std::ptr::{null_mut, without_provenance_mut};

use fastrand::Rng;
use ironrail_datatype::testing::{GAP, Sample};
use ironrail_datatype::{Buffer, Class, Datatype, Operator, Primitive, kernel};

/// Far from 0, so that negative offsets have addresses.
const BASE: usize = 1 << 40;

fn pairs() -> impl Iterator<Item = (Sample, Sample)> {
    (0..400).map(|seed| Sample::pair(seed, 40 << (seed % 11)))
}

fn samples() -> impl Iterator<Item = Sample> {
    (0..4000).map(Sample::random).chain(pairs().map(|(sample, _)| sample))
}

/// Ranges that cover `len` bytes, in any order.
fn pieces(rng: &mut Rng, len: usize) -> Vec<Range<usize>> {
    let mut cuts: Vec<_> = (0..rng.usize(..12)).map(|_| rng.usize(..=len)).collect();
    cuts.extend([0, len, (cuts.first().unwrap_or(&0) + 1).min(len)]);
    cuts.sort_unstable();
    let mut pieces: Vec<_> = cuts.array_windows().map(|&[start, end]| start..end).collect();
    rng.shuffle(&mut pieces);
    pieces
}

fn runs(offsets: &[isize]) -> Vec<(usize, usize)> {
    offsets.chunk_by(|a, b| a + 1 == *b).map(|run| (BASE.strict_add_signed(run[0]), run.len())).collect()
}

fn hull(offsets: &[isize]) -> Option<Range<isize>> {
    Some(*offsets.iter().min()?..offsets.iter().max()? + 1)
}

fn addresses(offsets: Range<isize>) -> Range<usize> {
    BASE.strict_add_signed(offsets.start)..BASE.strict_add_signed(offsets.end)
}

fn blocks(buffer: Buffer, offset: usize) -> Vec<(usize, usize)> {
    unsafe { buffer.blocks(offset) }.map(|(address, len)| (address.addr(), len)).collect()
}

fn shape(datatype: &Datatype) -> (usize, Range<isize>, Range<isize>, Option<Primitive>) {
    let data = datatype.true_lower_bound()..datatype.true_lower_bound() + datatype.true_extent();
    (datatype.size(), datatype.lower_bound()..datatype.upper_bound(), data, datatype.sole_primitive())
}

#[test]
fn bounds_are_the_standards() {
    for sample in samples() {
        let one = sample.with_count(1);
        let first = one.entries().next().map(|(primitive, _)| primitive);
        let sole = first.filter(|&first| one.entries().all(|(primitive, _)| primitive == first));
        let expected = (one.len(), one.bounds(), hull(&one.offsets()).unwrap_or(0..0), sole);
        assert_eq!(shape(&sample.datatype), expected, "{sample:?}");
        assert_eq!(sample.datatype.span(sample.count), Ok(hull(&sample.offsets()).unwrap_or(0..0)), "{sample:?}");
        assert_eq!(sample.datatype.is_contiguous(), runs(&sample.with_count(2).offsets()).len() <= 1, "{sample:?}");
    }
}

#[test]
fn packs_in_any_pieces() {
    let rng = &mut Rng::with_seed(1);
    for sample in samples() {
        let mut memory = sample.filled(1);
        let expected = memory.packed();
        for piece in pieces(rng, sample.len()) {
            let mut packed = vec![GAP; piece.len() + 2];
            unsafe { memory.buffer().pack(piece.start, packed[1..].as_mut_ptr(), piece.len()) };
            assert!(packed == [&[GAP], &expected[piece.clone()], &[GAP]].concat(), "{piece:?} of {sample:?}");
        }
    }
}

#[test]
fn unpacks_in_any_pieces_and_writes_nothing_else() {
    let rng = &mut Rng::with_seed(2);
    for (from, to) in pairs() {
        let mut source = from.filled(2);
        let (packed, mut memory, mut expected) = (source.packed(), to.blank(), to.blank());
        for piece in pieces(rng, to.len()) {
            unsafe { memory.buffer().unpack(piece.start, packed[piece.clone()].as_ptr(), piece.len()) };
            expected.write(piece.start, &packed[piece.clone()]);
            assert_eq!(memory, expected, "{piece:?}");
        }
        assert!(memory.packed() == packed, "{to:?} overlaps itself");
        let mut copy = to.blank();
        unsafe { copy.buffer().copy_from(&source.buffer()) };
        assert_eq!(copy, to.filled(2), "from {from:?}");
    }
}

#[test]
fn blocks_are_the_merged_runs() {
    let rng = &mut Rng::with_seed(3);
    for sample in samples() {
        let offsets = sample.offsets();
        let buffer = Buffer::new(without_provenance_mut(BASE), sample.count, &sample.datatype).unwrap();
        let all = runs(&offsets);
        assert_eq!(buffer.contiguous().is_some(), all.len() <= 1, "{sample:?}");
        assert_eq!(unsafe { buffer.block_count() }, all.len(), "{sample:?}");
        assert_eq!(unsafe { buffer.mean_block_len() }, offsets.len() / all.len().max(1), "{sample:?}");
        for piece in pieces(rng, offsets.len()).into_iter().chain(Some(0..offsets.len())) {
            let (prefix, covered) = (buffer.prefix(piece.end), &offsets[piece.clone()]);
            assert_eq!(blocks(prefix, piece.start), runs(covered), "{piece:?} of {sample:?}");
            if let Some(span) = hull(covered) {
                assert_eq!(unsafe { buffer.span_of(piece.start, piece.len()) }, addresses(span), "{sample:?}");
                assert_eq!(Some(unsafe { prefix.span() }), hull(&offsets[..piece.end]).map(addresses), "{sample:?}");
            }
        }
    }
}

#[test]
fn counts_basic_elements_both_ways() {
    use Primitive::*;
    let rng = &mut Rng::with_seed(4);
    for sample in samples().filter(|sample| !sample.is_empty()) {
        let mut ends = vec![0];
        for (primitive, _) in sample.entries() {
            let start = ends[ends.len() - 1];
            match primitive {
                FloatInt | DoubleInt | LongInt | TwoInt | ShortInt | LongDoubleInt | TwoFloat => {
                    ends.push(start + primitive.size() - 4);
                }
                TwoDouble => ends.push(start + 8),
                _ => {}
            }
            ends.push(start + primitive.size());
        }
        for _ in 0..20 {
            let (len, elements) = (rng.usize(..=sample.len()), rng.usize(..ends.len()));
            assert_eq!(sample.datatype.basic_elements_in(len), ends.binary_search(&len).ok(), "{len} of {sample:?}");
            assert_eq!(sample.datatype.basic_elements_in(ends[elements]), Some(elements), "{sample:?}");
            assert_eq!(sample.datatype.len_of_basic_elements(elements), Some(ends[elements]), "{sample:?}");
        }
    }
}

#[test]
fn the_wire_form_keeps_the_layout() {
    for sample in samples() {
        let mut wire = vec![7];
        sample.datatype.encode(&mut wire);
        let decoded = Datatype::decode(&wire[1..]).unwrap();
        assert_eq!(shape(&decoded), shape(&sample.datatype), "{sample:?}");
        assert_ne!(decoded.id(), sample.datatype.id());
        let remote = Buffer::with_len(without_provenance_mut(BASE), sample.len(), &decoded).unwrap();
        assert_eq!(blocks(remote, 0), runs(&sample.offsets()), "{sample:?}");
    }
}

#[test]
fn a_garbled_wire_form_is_refused_or_is_a_valid_type() {
    let (rng, mut accepted) = (&mut Rng::with_seed(5), 0);
    for sample in (0..1500).map(Sample::random) {
        let mut wire = Vec::new();
        sample.datatype.encode(&mut wire);
        for broken in [&wire[..rng.usize(..wire.len())], &[&wire[..], &[0]].concat(), &[&[0], &wire[1..]].concat()] {
            assert_eq!(Datatype::decode(broken).unwrap_err().class(), Class::Type);
        }
        for _ in 0..20 {
            let (mut garbled, at) = (wire.clone(), rng.usize(..wire.len()));
            // Either any byte, or a number of up to 64 bits.
            let huge = [&[0xff; 9][rng.usize(..2)..], &[rng.u8(..2) << rng.u8(..7)]].concat();
            garbled.splice(at..=at, if rng.bool() { vec![rng.u8(..)] } else { huge });
            let Ok(datatype) = Datatype::decode(&garbled) else { continue };
            let Ok(buffer) = Buffer::with_len(without_provenance_mut(1 << 63), 2 * datatype.size(), &datatype) else {
                continue;
            };
            accepted += 1;
            let span = unsafe { buffer.span() };
            assert!(unsafe { buffer.block_count() } <= buffer.len());
            for (address, len) in unsafe { buffer.blocks(rng.usize(..=buffer.len())) }.take(50) {
                assert!(span.start <= address.addr() && address.addr() + len <= span.end, "{garbled:?}");
            }
        }
    }
    assert!(accepted > 1000);
}

#[test]
fn absolute_addresses_need_no_base() {
    for (from, to) in pairs().take(40) {
        let (mut source, mut target) = (from.filled(6), to.blank());
        let absolute = |sample: &Sample, base: *mut u8| {
            sample.datatype.hindexed([(sample.count, base.expose_provenance() as isize)]).unwrap()
        };
        let types = [absolute(&from, source.base()), absolute(&to, target.base())];
        let [send, receive] = types.each_ref().map(|datatype| Buffer::new(null_mut(), 1, datatype).unwrap());
        let _holds = unsafe { [send.hold(), receive.hold()] };
        drop(types);
        unsafe { receive.copy_from(&send) };
        assert_eq!(target, to.filled(6));
    }
}

#[test]
fn reduces_types_of_one_primitive_in_their_layout() {
    use {Operator::*, Primitive::*};
    for seed in 0..200 {
        let (operator, primitive) = [(Sum, I32), (MaxLoc, ShortInt), (MinLoc, LongInt), (BitXor, Byte)][seed % 4];
        let (kernel, sample) = (kernel(operator, primitive).unwrap(), Sample::of(seed as u64, primitive, 60));
        let sample = sample.with_count(seed % 3);
        let (mut left, mut right, mut output, mut expected) =
            (sample.filled(1), sample.filled(2), sample.blank(), sample.blank());
        for (_, at) in sample.entries() {
            let [left, right, expected] = [&mut left, &mut right, &mut expected].map(|m| m.base().wrapping_offset(at));
            unsafe { kernel.combine(left, right, expected, 1) };
        }
        unsafe { kernel.combine_as(&sample.datatype, left.base(), right.base(), output.base(), sample.count) };
        assert_eq!(output, expected);
    }
}
