//! The types that C's arguments become.
//!
//! Converting is the unsafe step: it is where the program's promise to keep the standard's rules is taken. The types
//! here can be made in no other way, and carry that promise to the code that uses them.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use ironrail::raw::{Data, Destination, Root, Source};
use ironrail::{Error, Result};

use crate::Abi;
use crate::handle::Type;

/// What an argument of the C type `C` can become.
pub trait Argument<A: Abi, C>: Sized {
    /// Converts the argument of the parameter `name`.
    ///
    /// # Safety
    /// A pointer is null, a sentinel, or what the standard asks of this parameter. No other thread frees an object that
    /// a handle names. The result is used only during the call.
    unsafe fn convert(value: C, name: &'static str) -> Result<Self>;
}

impl<A: Abi, T: Copy> Argument<A, T> for T {
    #[inline(always)]
    unsafe fn convert(value: T, _: &'static str) -> Result<T> {
        Ok(value)
    }
}

macro_rules! scalars {
    ($($from:ty => $to:ty, |$value:ident| $conversion:expr;)*) => {$(
        impl<A: Abi> Argument<A, $from> for $to {
            #[inline(always)]
            unsafe fn convert($value: $from, _: &'static str) -> Result<$to> {
                Ok($conversion)
            }
        }
    )*};
}

scalars! {
    i32 => i64, |number| number.into();
    isize => i64, |number| number as i64;
    i32 => bool, |flag| flag != 0;
    i32 => Option<i64>, |tag| (tag != A::ANY_TAG).then_some(tag.into());
    i32 => Destination, |rank| if rank == A::PROC_NULL { Destination::Null } else { Destination::Rank(rank.into()) };
    i32 => Root, |rank| match rank {
        _ if rank == A::ROOT => Root::Here,
        _ if rank == A::PROC_NULL => Root::Null,
        _ => Root::Rank(rank.into()),
    };
    i32 => Source, |rank| match rank {
        _ if rank == A::ANY_SOURCE => Source::Any,
        _ if rank == A::PROC_NULL => Source::Null,
        _ => Source::Rank(rank.into()),
    };
}

/// An argument of a collective call, whose fault the other ranks must hear of before this one returns.
pub struct Deferred<T>(pub(crate) Result<T>);

impl<A: Abi, C, T: Argument<A, C>> Argument<A, C> for Deferred<T> {
    unsafe fn convert(value: C, name: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise.
        Ok(Deferred(unsafe { T::convert(value, name) }))
    }
}

impl<T> Deferred<T> {
    pub(crate) fn check(&self) -> Result<()> {
        self.0.as_ref().map(drop).map_err(Error::clone)
    }
}

/// Which of C's integers a number came as.
#[derive(Clone, Copy)]
pub enum Width {
    /// `int`.
    Int,
    /// `MPI_Aint`.
    Address,
    /// `MPI_Count`.
    Count,
}

/// A type that differs between a function's plain and large-count forms.
pub trait Integer: Copy + TryFrom<i64> + 'static {
    /// The largest value.
    const MAX: usize;

    /// Its name in C.
    const WIDTH: Width;

    /// The same number.
    fn from_int(number: i32) -> Self;

    /// The same number.
    fn widen(self) -> i64;
}

macro_rules! integers {
    ($($type:ty: $width:ident),*) => {$(
        impl Integer for $type {
            const MAX: usize = <$type>::MAX as usize;
            const WIDTH: Width = Width::$width;

            #[inline(always)]
            fn from_int(number: i32) -> Self {
                number as Self
            }

            #[inline(always)]
            fn widen(self) -> i64 {
                self as i64
            }
        }
    )*};
}
integers!(i32: Int, i64: Count, isize: Address);

/// A number that keeps its C type and its parameter's name.
#[derive(Clone, Copy)]
pub struct Given<N> {
    pub(crate) value: N,
    pub(crate) name: &'static str,
}

impl<A: Abi, N: Integer> Argument<A, N> for Given<N> {
    unsafe fn convert(value: N, name: &'static str) -> Result<Self> {
        Ok(Given { value, name })
    }
}

/// The length of an array.
pub struct Length(pub(crate) usize);

impl<A: Abi> Argument<A, i32> for Length {
    #[inline]
    unsafe fn convert(value: i32, name: &'static str) -> Result<Length> {
        #[cold]
        fn negative(value: i32, name: &str) -> Error {
            match name.ends_with("count") {
                true => error!(Count, "{name} is {value}; it must be 0 or more"),
                false => error!(Arg, "{name} is {value}; it must be 0 or more"),
            }
        }
        usize::try_from(value).map(Length).map_err(|_| negative(value, name))
    }
}

#[cold]
#[inline(never)]
pub(crate) fn null(name: &str) -> Error {
    error!(Arg, "{name} is a null pointer")
}

/// A variable of the program's. Two may be the same one.
pub struct Out<T> {
    pointer: NonNull<T>,
    pub(crate) name: &'static str,
}

impl<A: Abi, T> Argument<A, *mut T> for Out<T> {
    #[inline(always)]
    unsafe fn convert(pointer: *mut T, name: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Out::new(pointer, name) }.ok_or_else(|| null(name))
    }
}

/// One that the program may leave out, by a null pointer.
impl<A: Abi, T> Argument<A, *mut T> for Option<Out<T>> {
    unsafe fn convert(pointer: *mut T, name: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise.
        Ok(unsafe { Out::new(pointer, name) })
    }
}

/// C declares the address of a pointer variable as `void *`.
impl<A: Abi> Argument<A, *mut c_void> for Out<*mut u8> {
    unsafe fn convert(pointer: *mut c_void, name: &'static str) -> Result<Self> {
        Ok(Out { pointer: NonNull::new(pointer.cast()).ok_or_else(|| null(name))?, name })
    }
}

impl<T> Out<T> {
    /// # Safety
    /// As for [`Argument::convert`].
    #[inline(always)]
    pub(crate) unsafe fn new(pointer: *mut T, name: &'static str) -> Option<Self> {
        NonNull::new(pointer).map(|pointer| Out { pointer, name })
    }
}

impl<T: Copy> Out<T> {
    #[inline(always)]
    pub(crate) fn get(&self) -> T {
        // SAFETY: the promise of `convert`.
        unsafe { self.pointer.read() }
    }

    #[inline(always)]
    pub(crate) fn set(&self, value: T) {
        // SAFETY: the promise of `convert`.
        unsafe { self.pointer.write(value) }
    }
}

impl<N: Integer> Out<N> {
    /// Sets a number, or `MPI_UNDEFINED` if there is none or it does not fit.
    #[inline]
    pub(crate) fn set_or_undefined<A: Abi>(&self, number: Option<impl TryInto<i64>>) {
        let fitting = number.and_then(|number| N::try_from(number.try_into().ok()?).ok());
        self.set(fitting.unwrap_or(N::from_int(A::UNDEFINED)));
    }
}

/// An array whose length other arguments give. It is checked only if it is used, since some ranks ignore it.
pub struct Array<T> {
    pointer: *const T,
    pub(crate) name: &'static str,
}

impl<A: Abi, T> Argument<A, *const T> for Array<T> {
    #[inline(always)]
    unsafe fn convert(pointer: *const T, name: &'static str) -> Result<Self> {
        Ok(Array { pointer, name })
    }
}

impl<A: Abi, T> Argument<A, *mut T> for Array<T> {
    #[inline(always)]
    unsafe fn convert(pointer: *mut T, name: &'static str) -> Result<Self> {
        Ok(Array { pointer, name })
    }
}

impl<T> Array<T> {
    /// Whether it is the constant with this address.
    pub(crate) fn is(&self, constant: usize) -> bool {
        self.pointer.addr() == constant
    }

    /// The same address, for a parameter whose type C does not say.
    pub(crate) fn cast<U>(&self) -> Array<U> {
        Array { pointer: self.pointer.cast(), name: self.name }
    }

    /// The elements, as cells because an input and an output may be one array. Only an output's may be set.
    ///
    /// # Safety
    /// `len` is at most the length that the standard asks of this parameter.
    #[inline]
    pub(crate) unsafe fn cells(&self, len: usize) -> Result<&[Cell<T>]> {
        match self.pointer.is_null() {
            true if len == 0 => Ok(&[]),
            true => Err(null(self.name)),
            // SAFETY: the caller's promise, and that of `convert`.
            false => Ok(unsafe { std::slice::from_raw_parts(self.pointer.cast(), len) }),
        }
    }
}

/// A string, without its terminator.
impl<A: Abi> Argument<A, *const c_char> for &[u8] {
    unsafe fn convert(pointer: *const c_char, name: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise.
        (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_bytes()).ok_or_else(|| null(name))
    }
}

impl Array<c_char> {
    /// Writes as much of `text` as fits in `room` bytes with a terminator, and gives the length of that part.
    ///
    /// # Safety
    /// `room` is at most the space that the standard asks of this parameter, which is an output.
    pub(crate) unsafe fn write(&self, text: &[u8], room: i64) -> Result<i32> {
        let Ok(limit) = usize::try_from(room - 1) else { return Ok(0) };
        let text = &text[..text.len().min(limit)];
        // SAFETY: the caller's promise.
        let cells = unsafe { self.cells(text.len() + 1) }?;
        cells.iter().zip(text.iter().chain(&[0])).for_each(|(cell, &byte)| cell.set(byte as c_char));
        Ok(text.len() as i32)
    }
}

/// The address of a message's data, or `MPI_IN_PLACE`. Its promise is the one in `ironrail::raw`, under "Memory".
pub struct Address<A> {
    pointer: *const u8,
    name: &'static str,
    abi: PhantomData<A>,
}

impl<A: Abi> Argument<A, *const c_void> for Address<A> {
    #[inline(always)]
    unsafe fn convert(pointer: *const c_void, name: &'static str) -> Result<Self> {
        Ok(Address { pointer: pointer.cast(), name, abi: PhantomData })
    }
}

impl<A: Abi> Argument<A, *mut c_void> for Address<A> {
    #[inline(always)]
    unsafe fn convert(pointer: *mut c_void, name: &'static str) -> Result<Self> {
        Ok(Address { pointer: pointer.cast(), name, abi: PhantomData })
    }
}

impl<A: Abi> Address<A> {
    /// The address, or `None` for `MPI_IN_PLACE`.
    #[inline(always)]
    pub(crate) fn unless_in_place(&self) -> Option<*const u8> {
        (self.pointer.addr() != A::IN_PLACE).then_some(self.pointer)
    }

    /// The address of `count` elements, where `MPI_IN_PLACE` has no meaning. Without elements any address will do.
    #[inline(always)]
    pub(crate) fn of(&self, count: i64) -> Result<*const u8> {
        #[cold]
        fn misplaced(name: &str) -> Error {
            error!(Buffer, "{name} is MPI_IN_PLACE, which this call does not accept there")
        }
        self.unless_in_place().or((count == 0).then(ptr::null)).ok_or_else(|| misplaced(self.name))
    }

    #[inline(always)]
    pub(crate) fn data<'a>(&self, count: i64, datatype: Type<'a>) -> Result<Data<'a>> {
        Ok(Data::new(self.of(count)?, count, datatype.layout))
    }
}

/// A function of the program's, which does what the standard asks of its type.
pub struct Callback<F>(pub(crate) F);

impl<A: Abi, F> Argument<A, Option<F>> for Callback<F> {
    unsafe fn convert(function: Option<F>, name: &'static str) -> Result<Self> {
        function.map(Callback).ok_or_else(|| null(name))
    }
}

/// The same, or a null pointer.
impl<A: Abi, F> Argument<A, Option<F>> for Option<Callback<F>> {
    unsafe fn convert(function: Option<F>, _: &'static str) -> Result<Self> {
        Ok(function.map(Callback))
    }
}
