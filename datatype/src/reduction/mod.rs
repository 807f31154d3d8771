//! The predefined reduction operators, and which types each applies to.

mod loops;
mod real;
mod width;
#[cfg(target_arch = "x86_64")]
mod x87;

use half::f16;

use self::loops::{elementwise, located};
#[cfg(target_arch = "aarch64")]
use self::real::Binary128 as LongDouble;
use self::real::{Binary128, Real};
pub use self::width::Width;
#[cfg(target_arch = "x86_64")]
use self::x87::Extended as LongDouble;
use crate::{Buffer, Datatype, Primitive};

/// A predefined reduction operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operator {
    /// `MPI_MAX`, on integers and reals.
    Max,
    /// `MPI_MIN`, on integers and reals.
    Min,
    /// `MPI_SUM`, on integers, which wrap, reals and complex numbers.
    Sum,
    /// `MPI_PROD`, on integers, which wrap, reals and complex numbers.
    Product,
    /// `MPI_LAND`, on integers and logicals.
    LogicalAnd,
    /// `MPI_LOR`, on integers and logicals.
    LogicalOr,
    /// `MPI_LXOR`, on integers and logicals.
    LogicalXor,
    /// `MPI_BAND`, on integers and bytes.
    BitAnd,
    /// `MPI_BOR`, on integers and bytes.
    BitOr,
    /// `MPI_BXOR`, on integers and bytes.
    BitXor,
    /// `MPI_MAXLOC`, on pairs. Of equal values, the one with the lower index wins.
    MaxLoc,
    /// `MPI_MINLOC`, on pairs. Of equal values, the one with the lower index wins.
    MinLoc,
}

impl Operator {
    /// Every operator.
    pub const ALL: &[Operator] = {
        use Operator::*;
        &[Max, Min, Sum, Product, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor, MaxLoc, MinLoc]
    };
}

/// The loop that applies one operator to vectors of one type.
///
/// Vectors are laid out as in the program's memory, and need no alignment. Gaps are neither read nor written.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(Code);

/// A kernel of somebody else's, with the arguments and the contract of [`Kernel::combine`].
pub type ForeignKernel = unsafe extern "C" fn(*const u8, *const u8, *mut u8, usize);

#[derive(Clone, Copy, Debug)]
enum Code {
    /// The processor has the width.
    Own(unsafe fn(*const u8, *const u8, *mut u8, usize, Width), Width),
    Foreign(ForeignKernel),
}

impl Kernel {
    #[inline]
    fn own(code: unsafe fn(*const u8, *const u8, *mut u8, usize, Width)) -> Kernel {
        Kernel(Code::Own(code, Width::widest()))
    }

    /// Wraps somebody else's loop.
    pub fn foreign(code: ForeignKernel) -> Kernel {
        Kernel(Code::Foreign(code))
    }

    /// The same with vectors of at most this width, where it would use the widest that the processor has.
    #[must_use]
    pub fn within(self, width: Width) -> Kernel {
        match self.0 {
            Code::Own(code, own) => Kernel(Code::Own(code, own.min(width))),
            Code::Foreign(_) => self,
        }
    }

    /// `inout[i] = input[i] op inout[i]`.
    ///
    /// # Safety
    /// Both point to `count` elements, of which `inout`'s are writable. They are the same vector or do not overlap.
    #[inline]
    pub unsafe fn apply(self, input: *const u8, inout: *mut u8, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.combine(input, inout, inout, count) }
    }

    /// `output[i] = left[i] op right[i]`.
    ///
    /// # Safety
    /// All point to `count` elements, of which `output`'s are writable. `output` may be the same vector as either
    /// operand, but overlaps them in no other way.
    #[inline]
    pub unsafe fn combine(self, left: *const u8, right: *const u8, output: *mut u8, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.0 {
                Code::Own(code, width) => code(left, right, output, count, width),
                Code::Foreign(code) => code(left, right, output, count),
            }
        }
    }

    /// [`combine`](Self::combine) for `count` elements of a type that is made of this kernel's primitive alone.
    ///
    /// # Safety
    /// As for `combine`, with elements of `datatype`, whose [sole primitive](Datatype::sole_primitive) is the kernel's
    /// if it has any data.
    #[inline]
    pub unsafe fn combine_as(
        self,
        datatype: &Datatype,
        left: *const u8,
        right: *const u8,
        output: *mut u8,
        count: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match datatype.as_primitive() {
                Some(_) => self.combine(left, right, output, count),
                None => self.combine_blocks(datatype, left, right, output, count),
            }
        }
    }

    #[inline(never)]
    unsafe fn combine_blocks(
        self,
        datatype: &Datatype,
        left: *const u8,
        right: *const u8,
        output: *mut u8,
        count: usize,
    ) {
        let Some(primitive) = datatype.sole_primitive() else { return };
        let buffer = Buffer::new(output, count, datatype).expect("elements that exist fit in memory");
        let size = primitive.size();
        let combine = |to: *mut u8, count| {
            let offset = to.addr().wrapping_sub(output.addr());
            // SAFETY: all three operands have `count` primitives at this offset.
            unsafe { self.combine(left.wrapping_add(offset), right.wrapping_add(offset), to, count) }
        };
        // SAFETY: `datatype` is borrowed.
        let blocks = |offset| unsafe { buffer.blocks(offset) };
        if size == primitive.extent() {
            blocks(0).for_each(|(to, len)| combine(to, len / size));
        } else {
            // A run is no vector of pairs that have gaps, so each pair is found by its first byte.
            (0..buffer.len())
                .step_by(size)
                .filter_map(|offset| blocks(offset).next())
                .for_each(|(to, _)| combine(to, 1));
        }
    }
}

/// The kernel that applies `$function` to each pair of `$type`s.
macro_rules! each {
    ($type:ty, $function:expr) => {
        // SAFETY: the promise of `Kernel::combine`'s caller, and a kernel holds only a width that the processor has.
        Kernel::own(|left, right, output, count, width| unsafe {
            width.run::<$type>(
                count,
                #[inline(always)]
                || elementwise::<$type>(left, right, output, count, $function),
            )
        })
    };
}

macro_rules! ordered {
    ($type:ty, $operator:expr) => {
        match $operator {
            Operator::Max => Some(each!($type, |a, b| if a > b { a } else { b })),
            Operator::Min => Some(each!($type, |a, b| if a < b { a } else { b })),
            _ => None,
        }
    };
}

macro_rules! logical {
    ($type:ty, $operator:expr) => {
        match $operator {
            Operator::LogicalAnd => Some(each!($type, |a, b| <$type>::from((a != 0) & (b != 0)))),
            Operator::LogicalOr => Some(each!($type, |a, b| <$type>::from((a != 0) | (b != 0)))),
            Operator::LogicalXor => Some(each!($type, |a, b| <$type>::from((a != 0) ^ (b != 0)))),
            _ => None,
        }
    };
}

macro_rules! bitwise {
    ($type:ty, $operator:expr) => {
        match $operator {
            Operator::BitAnd => Some(each!($type, |a, b| a & b)),
            Operator::BitOr => Some(each!($type, |a, b| a | b)),
            Operator::BitXor => Some(each!($type, |a, b| a ^ b)),
            _ => None,
        }
    };
}

/// Only the order of integers depends on their sign, so both signs share the other loops.
macro_rules! integer {
    ($signed:ty, $unsigned:ty, $operator:expr, $is_signed:expr) => {
        match $operator {
            Operator::Max | Operator::Min if $is_signed => ordered!($signed, $operator),
            Operator::Max | Operator::Min => ordered!($unsigned, $operator),
            Operator::Sum => Some(each!($unsigned, <$unsigned>::wrapping_add)),
            Operator::Product => Some(each!($unsigned, <$unsigned>::wrapping_mul)),
            _ => logical!($unsigned, $operator).or(bitwise!($unsigned, $operator)),
        }
    };
}

#[inline]
fn real<R: Real>(operator: Operator) -> Option<Kernel> {
    match operator {
        Operator::Sum => Some(each!(R, |a, b| a + b)),
        Operator::Product => Some(each!(R, |a, b| a * b)),
        _ => ordered!(R, operator),
    }
}

#[inline]
fn complex<R: Real>(operator: Operator) -> Option<Kernel> {
    match operator {
        Operator::Sum => Some(each!([R; 2], |[a, b], [c, d]| [a + c, b + d])),
        Operator::Product => Some(each!([R; 2], |[a, b], [c, d]| [a * c - b * d, a * d + b * c])),
        _ => None,
    }
}

#[inline]
fn pair<Value: Copy + PartialOrd, Index: Copy + PartialOrd>(operator: Operator) -> Option<Kernel> {
    match operator {
        Operator::MaxLoc => Some(Kernel::own(located::<Value, Index, true>)),
        Operator::MinLoc => Some(Kernel::own(located::<Value, Index, false>)),
        _ => None,
    }
}

/// The kernel for `operator` on `primitive`, or `None` if the standard does not define one.
pub fn kernel(operator: Operator, primitive: Primitive) -> Option<Kernel> {
    use Primitive as P;
    match primitive {
        P::I8 | P::U8 => integer!(i8, u8, operator, primitive == P::I8),
        P::I16 | P::U16 => integer!(i16, u16, operator, primitive == P::I16),
        P::I32 | P::U32 => integer!(i32, u32, operator, primitive == P::I32),
        P::I64 | P::U64 | P::Long | P::UnsignedLong => {
            integer!(i64, u64, operator, matches!(primitive, P::I64 | P::Long))
        }
        P::I128 | P::U128 => integer!(i128, u128, operator, primitive == P::I128),
        P::F16 => real::<f16>(operator),
        P::F32 => real::<f32>(operator),
        P::F64 => real::<f64>(operator),
        P::F128 => real::<Binary128>(operator),
        P::LongDouble => real::<LongDouble>(operator),
        P::ComplexF16 => complex::<f16>(operator),
        P::ComplexF32 => complex::<f32>(operator),
        P::ComplexF64 => complex::<f64>(operator),
        P::ComplexF128 => complex::<Binary128>(operator),
        P::ComplexLongDouble => complex::<LongDouble>(operator),
        P::Bool => logical!(u8, operator),
        P::Logical16 => logical!(u16, operator),
        P::Logical32 => logical!(u32, operator),
        P::Logical64 => logical!(u64, operator),
        P::Logical128 => logical!(u128, operator),
        P::Byte => bitwise!(u8, operator),
        P::Char | P::WideChar | P::Packed => None,
        P::FloatInt => pair::<f32, i32>(operator),
        P::DoubleInt => pair::<f64, i32>(operator),
        P::LongInt => pair::<i64, i32>(operator),
        P::TwoInt => pair::<i32, i32>(operator),
        P::ShortInt => pair::<i16, i32>(operator),
        P::LongDoubleInt => pair::<LongDouble, i32>(operator),
        P::TwoFloat => pair::<f32, f32>(operator),
        P::TwoDouble => pair::<f64, f64>(operator),
    }
}
