//! The types that messages are made of.

use num_complex::Complex;

use crate::raw::{Datatype, Primitive};

/// A type that can be sent and received: an integer, a float, a [`Complex`] number, a [`Located`] value, or a struct
/// that derives it.
///
/// ```
/// use ironrail::Element;
///
/// #[derive(Clone, Copy, Debug, PartialEq, Element)]
/// struct Particle<T> {
///     id: u32,
///     position: [T; 3],
/// }
/// # ironrail::run(|world| {
/// let particles = [Particle { id: 7, position: [0.5, 1.5, 2.5] }];
/// world.send(&particles, 0, 0)?;
/// assert_eq!(world.receive_vec::<Particle<f64>>(0, 0)?.0, particles);
/// # Ok(()) }).unwrap();
/// ```
///
/// A struct's fields are elements, arrays of them to any depth, or `PhantomData`. They travel in the order in which
/// they are declared, and padding is neither sent nor written. So any `repr` will do, and a `#[repr(C)]` struct without
/// padding is the fastest, because a slice of those is one run of bytes.
///
/// Another rank can send any bytes at all, so every bit pattern must be a value of the type. That rules out `bool`,
/// `char`, enums and references:
///
/// ```compile_fail,E0277
/// # ironrail::run(|world| {
/// let mut flag = false;
/// world.receive(&mut flag, 0, 0)?;
/// # Ok(()) });
/// ```
///
/// They cannot hide in a struct, whether plainly or as its parameter, and neither an enum nor a union can derive this:
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy, ironrail::Element)]
/// struct Cell {
///     is_alive: [bool; 2], // a field of type `[bool; 2]` cannot be sent
/// }
/// ```
/// ```compile_fail,E0277
/// #[derive(Clone, Copy, ironrail::Element)]
/// struct Pair<T>(T, T);
/// # ironrail::run(|world| {
/// world.receive(&mut Pair('a', 'b'), 0, 0)?;
/// # Ok(()) });
/// ```
/// ```compile_fail
/// #[derive(Clone, Copy, ironrail::Element)]
/// enum Spin { Up, Down } // an enum cannot be an `Element`, because any bytes may arrive
/// ```
/// ```compile_fail
/// #[derive(Clone, Copy, ironrail::Element)]
/// union Either { short: u8, long: u64 }
/// ```
///
/// Send `[[f64; 3]]` with `as_flattened`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent or received",
    note = "use a number, or a struct with `#[derive(Clone, Copy, ironrail::Element)]`"
)]
pub trait Element: sealed::Element {}

pub(crate) mod sealed {
    use super::Datatype;

    /// What the library needs of an element.
    ///
    /// # Safety
    /// Every bit pattern is a value. `datatype` has the type's size, which is not zero, as its extent, and covers all
    /// but its padding.
    pub unsafe trait Element: Copy + Send + Sync + 'static {
        /// How it lies in memory.
        fn datatype() -> &'static Datatype;

        /// All bits zero.
        #[inline]
        fn zero() -> Self {
            // SAFETY: every bit pattern is a value.
            unsafe { std::mem::zeroed() }
        }

        /// Writes the value, and leaves the bytes under its padding initialised if they were.
        ///
        /// # Safety
        /// `to` is writable. It need not be aligned.
        #[inline]
        unsafe fn store(self, to: *mut Self) {
            // SAFETY: the caller's promise.
            unsafe { to.write_unaligned(self) }
        }
    }
}

/// A value and where it was found, for [`MinLoc`](crate::op::MinLoc) and [`MaxLoc`](crate::op::MaxLoc). `T` is `i16`,
/// `i32`, `i64`, `f32` or `f64`.
///
/// ```
/// use ironrail::{Located, op::MaxLoc};
/// # ironrail::run(|world| {
/// let mine = Located { value: 2.5, index: world.rank() as i32 };
/// let best = world.all_reduce_value(mine, MaxLoc)?;
/// assert_eq!(best.index, 0);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Located<T> {
    /// What is compared.
    pub value: T,
    /// Whatever says where it came from, often a rank.
    pub index: i32,
}

macro_rules! element {
    ($type:ty => $primitive:ident $(, $store:item)?) => {
        const _: () = assert!(size_of::<$type>() == Primitive::$primitive.extent());

        impl Element for $type {}

        // SAFETY: the type is made of integers and floats, laid out as in C.
        unsafe impl sealed::Element for $type {
            #[inline]
            fn datatype() -> &'static Datatype {
                Primitive::$primitive.datatype()
            }

            $($store)?
        }
    };
}

macro_rules! located {
    ($type:ty => $primitive:ident) => {
        element!(Located<$type> => $primitive,
            #[inline]
            unsafe fn store(self, to: *mut Self) {
                // SAFETY: the caller's promise.
                unsafe {
                    (&raw mut (*to).value).write_unaligned(self.value);
                    (&raw mut (*to).index).write_unaligned(self.index);
                }
            }
        );
    };
}

element!(i8 => I8);
element!(i16 => I16);
element!(i32 => I32);
element!(i64 => I64);
element!(i128 => I128);
element!(isize => I64);
element!(u8 => U8);
element!(u16 => U16);
element!(u32 => U32);
element!(u64 => U64);
element!(u128 => U128);
element!(usize => U64);
element!(f32 => F32);
element!(f64 => F64);
element!(Complex<f32> => ComplexF32);
element!(Complex<f64> => ComplexF64);
located!(i16 => ShortInt);
located!(i32 => TwoInt);
located!(i64 => LongInt);
located!(f32 => FloatInt);
located!(f64 => DoubleInt);
