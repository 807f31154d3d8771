//! The operations of reductions and accumulates: the standard's and, for reductions, any closure.
//!
//! ```
//! use ironrail::op::{Max, Sum};
//! # ironrail::run(|world| {
//! let total = world.all_reduce_value(2.5, Sum)?;
//! let highest = world.all_reduce_value(world.rank(), Max)?;
//! let length = world.all_reduce_value(3.0, f64::hypot)?;
//! let first_nonzero = world.all_reduce_value(7, |a: u8, b: u8| if a != 0 { a } else { b })?;
//! # assert_eq!((total, highest, length, first_nonzero), (2.5, 0, 3.0, 7));
//! # Ok(()) }).unwrap();
//! ```
//!
//! An operation that the type does not have is refused by the compiler:
//!
//! ```compile_fail,E0277
//! # ironrail::run(|world| {
//! world.all_reduce_value(1.0f64, ironrail::op::BitXor)?;
//! # Ok(()) });
//! ```

use num_complex::Complex;

use crate::raw::{self, Operator};
use crate::request_set::sealed::Engine;
use crate::run::abort_on_panic;
use crate::{Element, Located};

/// A way to combine two `T`: one of this module's, or a function `Fn(T, T) -> T`.
///
/// A function must be associative. It need not commute: its first argument always comes from lower ranks than its
/// second. It must not call MPI, and if it panics the job ends, because the other ranks are waiting for its result.
pub trait Operation<T: Element>: sealed::Operation<T> {}

impl<T: Element, O: sealed::Operation<T>> Operation<T> for O {}

/// A way to update a `T` in a [`Window`](crate::Window): one of this module's. The target takes no part, so it cannot be
/// a closure:
///
/// ```compile_fail,E0277
/// # ironrail::run(|world| {
/// world.allocate_window::<u8>(1)?.lock_all(|epoch| epoch.target(0).fetch_and_op(1, 0, |a: u8, b: u8| a + b))?;
/// # Ok(()) });
/// ```
pub trait Accumulation<T: Element>: sealed::Accumulation<T> {}

impl<T: Element, O: sealed::Accumulation<T>> Accumulation<T> for O {}

/// The primitive integers.
pub trait Integer: Element + sealed::Integer {}

impl<T: Element + sealed::Integer> Integer for T {}

/// The new value takes the old one's place. It is for windows, and is no reduction.
#[derive(Clone, Copy, Debug)]
pub struct Replace;

impl<T> sealed::Accumulation<T> for Replace {
    #[inline]
    fn accumulation(&self) -> raw::Accumulation {
        raw::Accumulation::Replace
    }
}

pub(crate) mod sealed {
    use super::{Engine, raw};

    pub trait Operation<T> {
        /// Calls `reduce` with this operation in the form that the raw layer takes.
        ///
        /// # Safety
        /// `reduce` applies it only to valid runs of `T`. Sealing does not keep other crates from calling this:
        ///
        /// ```compile_fail,E0133
        /// fn misuse(operation: impl ironrail::op::Operation<u8>, request: impl ironrail::Pending) {
        ///     operation.lend(request.engine(), |lent| {
        ///         if let ironrail::raw::Operation::User(function) = lent {
        ///             function(std::ptr::null(), std::ptr::null_mut(), 1);
        ///         }
        ///     });
        /// }
        /// ```
        unsafe fn lend<R>(&self, engine: Engine<'_>, reduce: impl FnOnce(raw::Operation<'_>) -> R) -> R;
    }

    pub trait Accumulation<T> {
        fn accumulation(&self) -> raw::Accumulation;
    }

    pub trait Integer {}
    pub trait Real {}
    pub trait Number {}
    pub trait Pair {}
}

impl<T: Element, F: Fn(T, T) -> T + Sync> sealed::Operation<T> for F {
    #[inline]
    unsafe fn lend<R>(&self, engine: Engine<'_>, reduce: impl FnOnce(raw::Operation<'_>) -> R) -> R {
        reduce(raw::Operation::User(&|input, inout, count| {
            let (input, inout) = (input.cast::<T>(), inout.cast::<T>());
            abort_on_panic(engine.0, "a reduction's operation", || {
                for index in 0..count {
                    // SAFETY: the reduction's datatype is `T`'s, so both hold `count` of them, and any bytes make one.
                    unsafe {
                        let (left, right) = (input.add(index), inout.add(index));
                        self(left.read_unaligned(), right.read_unaligned()).store(right);
                    }
                }
            });
        }))
    }
}

macro_rules! predefined {
    ($($(#[$doc:meta])* $name:ident: $kind:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<T: sealed::$kind> sealed::Operation<T> for $name {
            #[inline]
            unsafe fn lend<R>(&self, _: Engine<'_>, reduce: impl FnOnce(raw::Operation<'_>) -> R) -> R {
                reduce(raw::Operation::Predefined(Operator::$name))
            }
        }

        impl<T: sealed::$kind> sealed::Accumulation<T> for $name {
            #[inline]
            fn accumulation(&self) -> raw::Accumulation {
                raw::Accumulation::Reduce(Operator::$name)
            }
        }
    )*};
}

predefined! {
    /// The sum of integers, which wraps, or of real or complex numbers.
    Sum: Number,
    /// The product of integers, which wraps, or of real or complex numbers.
    Product: Number,
    /// The greatest integer or real number.
    Max: Real,
    /// The least integer or real number.
    Min: Real,
    /// Whether every integer is other than 0.
    LogicalAnd: Integer,
    /// Whether any integer is other than 0.
    LogicalOr: Integer,
    /// Whether an odd number of the integers are other than 0.
    LogicalXor: Integer,
    /// `&` of integers.
    BitAnd: Integer,
    /// `|` of integers.
    BitOr: Integer,
    /// `^` of integers.
    BitXor: Integer,
    /// The [`Located`] with the greatest value; of equal ones, that with the lowest index.
    MaxLoc: Pair,
    /// The [`Located`] with the least value; of equal ones, that with the lowest index.
    MinLoc: Pair,
}

macro_rules! kind {
    ($kind:ident: $($type:ty),*) => {
        $(impl sealed::$kind for $type {})*
    };
}

kind!(Integer: i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
kind!(Real: i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, f32, f64);
kind!(Number: Complex<f32>, Complex<f64>);
impl<T: sealed::Real> sealed::Number for T {}
impl<T> sealed::Pair for Located<T> {}
