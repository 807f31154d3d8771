//! The standard's portable representation, external32: big-endian, IEEE and without gaps.

use std::slice;

use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use crate::{Buffer, Datatype, Error, Primitive};

/// Native bytes are packed this many at a time, whatever their types, since finding an offset costs a step per level.
const STAGE: usize = 4096;

/// How one number differs between memory and external32.
#[derive(Clone, Copy)]
enum Number {
    /// Only in the order of its bytes.
    Swapped(usize),
    /// `long`: 4 bytes of 8.
    Long,
    UnsignedLong,
    /// `wchar_t`: 2 bytes of 4.
    WideChar,
    /// The x87's format becomes binary128.
    Extended,
}

impl Primitive {
    /// The bytes of one element in external32.
    pub(crate) fn external_size(self) -> usize {
        self.numbers().iter().flatten().map(|number| number.sizes().1).sum()
    }

    fn numbers(self) -> [Option<Number>; 2] {
        use Primitive as P;
        let long_double = if cfg!(target_arch = "x86_64") { Number::Extended } else { Number::Swapped(16) };
        match (self, self.members()) {
            (_, Some(members)) => members.map(|member| member.numbers()[0]),
            (P::ComplexF16 | P::ComplexF32 | P::ComplexF64 | P::ComplexF128, _) => {
                [Some(Number::Swapped(self.size() / 2)); 2]
            }
            (P::ComplexLongDouble, _) => [Some(long_double); 2],
            (P::LongDouble, _) => [Some(long_double), None],
            (P::Long, _) => [Some(Number::Long), None],
            (P::UnsignedLong, _) => [Some(Number::UnsignedLong), None],
            (P::WideChar, _) => [Some(Number::WideChar), None],
            _ => [Some(Number::Swapped(self.size())), None],
        }
    }
}

impl Number {
    /// In memory, and in external32.
    fn sizes(self) -> (usize, usize) {
        match self {
            Number::Swapped(len) => (len, len),
            Number::Long | Number::UnsignedLong => (8, 4),
            Number::WideChar => (4, 2),
            Number::Extended => (16, 16),
        }
    }

    /// Both take and give the bits of a number, in the low end.
    fn export(self, bits: u128) -> Result<u128, Error> {
        let narrow = |value: i128, fits: bool, name| {
            if fits { Ok(value as u128) } else { Err(Error::Unrepresentable { value, name, len: self.sizes().1 }) }
        };
        match self {
            Number::Swapped(_) => Ok(bits),
            Number::Long => narrow((bits as i64).into(), i32::try_from(bits as i64).is_ok(), "long"),
            Number::UnsignedLong => narrow(bits as i128, u32::try_from(bits).is_ok(), "unsigned long"),
            Number::WideChar => narrow(bits as i128, u16::try_from(bits).is_ok(), "wchar_t"),
            Number::Extended => Ok(convert::<X87DoubleExtended, Quad>(bits & ((1 << 80) - 1))),
        }
    }

    fn import(self, bits: u128) -> u128 {
        match self {
            Number::Swapped(_) | Number::UnsignedLong | Number::WideChar => bits,
            Number::Long => bits as i32 as u128,
            Number::Extended => convert::<Quad, X87DoubleExtended>(bits),
        }
    }
}

/// Rounds to the nearest.
fn convert<From: FloatConvert<To>, To: Float>(bits: u128) -> u128 {
    From::from_bits(bits).convert(&mut false).value.to_bits()
}

impl Datatype {
    /// The bytes that `count` elements take in external32.
    pub fn external_len(&self, count: usize) -> Result<usize, Error> {
        self.layout().check_count(count)?;
        let tally = self.layout().signature.prefix(count * self.size(), |tally| tally.len);
        Ok(tally.expect("whole elements that fit").external_len)
    }

    /// Writes `count` elements at `base` to `to` in external32. Fails, with `to` partly written, at a `long` or a
    /// `wchar_t` whose value does not fit in the fewer bytes that it has there.
    ///
    /// # Safety
    /// The elements are readable, and `to` is [`external_len`](Self::external_len) writable bytes outside them.
    pub unsafe fn pack_external(&self, base: *const u8, count: usize, mut to: *mut u8) -> Result<(), Error> {
        let buffer = Buffer::new(base.cast_mut(), count, self)?;
        let (mut stage, mut staged, mut offset) = ([0; STAGE], 0..0, 0);
        self.each_number(buffer.len(), |number| {
            let (mut bits, (native_len, len)) = ([0; 16], number.sizes());
            if offset + native_len > staged.end {
                staged = offset..buffer.len().min(offset + STAGE);
                // SAFETY: these bytes lie within the buffer, and fit in the stage.
                unsafe { buffer.pack(offset, stage.as_mut_ptr(), staged.len()) };
            }
            bits[..native_len].copy_from_slice(&stage[offset - staged.start..][..native_len]);
            offset += native_len;
            let external = number.export(u128::from_le_bytes(bits))?.to_be_bytes();
            // SAFETY: the numbers' external sizes add up to the length that the caller vouched for.
            unsafe {
                to.copy_from_nonoverlapping(external[16 - len..].as_ptr(), len);
                to = to.add(len);
            }
            Ok(())
        })
    }

    /// Reads `count` elements in external32 at `from` into memory at `base`. Gaps are not written.
    ///
    /// # Safety
    /// The elements are writable, and `from` is [`external_len`](Self::external_len) readable bytes outside them.
    pub unsafe fn unpack_external(&self, base: *mut u8, count: usize, mut from: *const u8) -> Result<(), Error> {
        let buffer = Buffer::new(base, count, self)?;
        let (mut stage, mut staged) = ([0; STAGE], 0..0);
        self.each_number(buffer.len(), |number| {
            let (mut bits, (native_len, len)) = ([0; 16], number.sizes());
            // SAFETY: the numbers' external sizes add up to the length that the caller vouched for.
            unsafe {
                bits[16 - len..].copy_from_slice(slice::from_raw_parts(from, len));
                from = from.add(len);
            }
            let native = number.import(u128::from_be_bytes(bits)).to_le_bytes();
            stage[staged.len()..][..native_len].copy_from_slice(&native[..native_len]);
            staged.end += native_len;
            if staged.end == buffer.len() || staged.len() + native.len() > STAGE {
                // SAFETY: the numbers' native sizes add up to the buffer's length.
                unsafe { buffer.unpack(staged.start, stage.as_ptr(), staged.len()) };
                staged.start = staged.end;
            }
            Ok(())
        })
    }

    /// Visits the numbers that make up `len` packed bytes, in order.
    fn each_number(&self, len: usize, mut visit: impl FnMut(Number) -> Result<(), Error>) -> Result<(), Error> {
        self.layout().signature.try_for_each(len, |primitive, count| {
            let numbers = primitive.numbers();
            (0..count).try_for_each(|_| numbers.into_iter().flatten().try_for_each(&mut visit))
        })
    }
}
