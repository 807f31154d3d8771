//! The predefined datatypes' handles.

use std::ffi::c_char;

use ironrail::raw::{Datatype, Primitive};
use ironrail::{ErrorClass, Result};

use super::{Handle, Kind};
use crate::{Abi, Argument, NamedDatatype};

const KIND: Kind = Kind { noun: "a datatype", class: ErrorClass::Type };

static LAYOUTS: [Datatype; NamedDatatype::ALL.len()] = {
    let mut layouts = [Datatype::BYTE; _];
    let mut index = 0;
    while index < layouts.len() {
        // A constant cannot run a destructor, and a predefined type's has nothing to do.
        let layout = Datatype::primitive(representation(NamedDatatype::ALL[index]));
        std::mem::forget(std::mem::replace(&mut layouts[index], layout));
        index += 1;
    }
    layouts
};

/// A datatype, with the handle that a callback of the program's is given for it.
#[derive(Clone, Copy)]
pub struct Type<'a> {
    pub(crate) layout: &'a Datatype,
    pub(crate) handle: u32,
}

impl<A: Abi> Argument<A, Handle<A>> for Type<'_> {
    #[inline(always)]
    unsafe fn convert(handle: Handle<A>, name: &'static str) -> Result<Self> {
        DeferredType { handle, name }.get()
    }
}

/// A datatype that is checked only if it is used, since some ranks ignore it.
pub struct DeferredType<A: Abi> {
    pub(crate) handle: Handle<A>,
    pub(crate) name: &'static str,
}

impl<A: Abi> Argument<A, Handle<A>> for DeferredType<A> {
    #[inline(always)]
    unsafe fn convert(handle: Handle<A>, name: &'static str) -> Result<Self> {
        Ok(DeferredType { handle, name })
    }
}

impl<A: Abi> DeferredType<A> {
    #[inline(always)]
    pub(crate) fn get(&self) -> Result<Type<'static>> {
        match u32::try_from(self.handle.bits()).ok().and_then(A::named_datatype) {
            Some(named) => Ok(Type { layout: &LAYOUTS[named as usize], handle: self.handle.bits() as u32 }),
            None => Err(self.handle.is_not(KIND, self.name)),
        }
    }
}

/// Fortran's types are those of gfortran's defaults.
const fn representation(datatype: NamedDatatype) -> Primitive {
    use NamedDatatype::*;
    use Primitive::*;
    match datatype {
        // The standard allows no reduction of MPI_CHAR, but other libraries do, and programs rely on that.
        MPI_CHAR if c_char::MIN == 0 => U8,
        MPI_CHAR | MPI_SIGNED_CHAR | MPI_INT8_T | MPI_INTEGER1 => I8,
        MPI_UNSIGNED_CHAR | MPI_UINT8_T => U8,
        MPI_SHORT | MPI_INT16_T | MPI_INTEGER2 => I16,
        MPI_UNSIGNED_SHORT | MPI_UINT16_T => U16,
        MPI_INT | MPI_INT32_T | MPI_INTEGER | MPI_INTEGER4 => I32,
        MPI_UNSIGNED | MPI_UINT32_T => U32,
        MPI_LONG | MPI_LONG_LONG | MPI_INT64_T | MPI_INTEGER8 | MPI_AINT | MPI_COUNT | MPI_OFFSET => I64,
        MPI_UNSIGNED_LONG | MPI_UNSIGNED_LONG_LONG | MPI_UINT64_T => U64,
        MPI_INTEGER16 => I128,
        MPI_REAL2 => F16,
        MPI_FLOAT | MPI_REAL | MPI_REAL4 => F32,
        MPI_DOUBLE | MPI_DOUBLE_PRECISION | MPI_REAL8 => F64,
        MPI_REAL16 => F128,
        MPI_LONG_DOUBLE => LongDouble,
        MPI_COMPLEX4 => ComplexF16,
        MPI_C_FLOAT_COMPLEX | MPI_CXX_FLOAT_COMPLEX | MPI_COMPLEX | MPI_COMPLEX8 => ComplexF32,
        MPI_C_DOUBLE_COMPLEX | MPI_CXX_DOUBLE_COMPLEX | MPI_DOUBLE_COMPLEX | MPI_COMPLEX16 => ComplexF64,
        MPI_COMPLEX32 => ComplexF128,
        MPI_C_LONG_DOUBLE_COMPLEX | MPI_CXX_LONG_DOUBLE_COMPLEX => ComplexLongDouble,
        MPI_C_BOOL | MPI_CXX_BOOL | MPI_LOGICAL1 => Bool,
        MPI_LOGICAL2 => Logical16,
        MPI_LOGICAL | MPI_LOGICAL4 => Logical32,
        MPI_LOGICAL8 => Logical64,
        MPI_LOGICAL16 => Logical128,
        MPI_BYTE => Byte,
        MPI_CHARACTER => Char,
        MPI_WCHAR => WideChar,
        MPI_PACKED => Packed,
        MPI_FLOAT_INT => FloatInt,
        MPI_DOUBLE_INT => DoubleInt,
        MPI_LONG_INT => LongInt,
        MPI_2INT | MPI_2INTEGER => TwoInt,
        MPI_SHORT_INT => ShortInt,
        MPI_LONG_DOUBLE_INT => LongDoubleInt,
        MPI_2REAL => TwoFloat,
        MPI_2DOUBLE_PRECISION => TwoDouble,
    }
}
