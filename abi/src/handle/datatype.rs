//! Datatypes' handles.

use std::ffi::c_char;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ironrail::raw::{Attributes, Datatype, Primitive};
use ironrail::{Error, Result};

use super::Handle;
use crate::recipe::Definition;
use crate::{Abi, Argument, NamedDatatype};

static LAYOUTS: [&Datatype; NamedDatatype::ALL.len()] = {
    let mut layouts = [Primitive::Byte.datatype(); _];
    let mut index = 0;
    while index < layouts.len() {
        layouts[index] = representation(NamedDatatype::ALL[index]).datatype();
        index += 1;
    }
    layouts
};

/// The size of each that has no gaps, and otherwise 0. One more entry stands for all other handles.
static PLAIN_SIZES: [u8; NamedDatatype::ALL.len() + 1] = {
    let (mut sizes, mut index) = ([0; _], 0);
    while index < NamedDatatype::ALL.len() {
        let primitive = representation(NamedDatatype::ALL[index]);
        sizes[index] = if primitive.size() == primitive.extent() { primitive.size() as u8 } else { 0 };
        index += 1;
    }
    sizes
};

static ATTRIBUTES: [Attributes; NamedDatatype::ALL.len()] = [const { Attributes::new() }; _];

/// What the handle of a datatype stands for, unless it is a constant of the ABI.
pub(crate) struct UnnamedType {
    /// Shared with the types that were built on this one, which is why it may be freed before them.
    pub definition: Arc<Definition>,
    /// A layout is ready as soon as it is made. This only catches programs that other libraries would refuse.
    pub is_committed: AtomicBool,
    pub attributes: Attributes,
}

impl UnnamedType {
    pub fn new(definition: Arc<Definition>, is_committed: bool) -> UnnamedType {
        UnnamedType { definition, is_committed: is_committed.into(), attributes: Attributes::new() }
    }
}

/// A datatype that can describe a message, with the handle that a callback of the program's is given for it.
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

/// A datatype for a callback that may come after the program has freed its handle.
pub(crate) struct KeptType {
    layout: Datatype,
    handle: u32,
    /// Unless it is predefined.
    definition: Option<Arc<Definition>>,
}

impl KeptType {
    pub fn new<A: Abi>(Type { layout, handle }: Type) -> KeptType {
        KeptType { layout: layout.clone(), handle, definition: Self::definition_of::<A>(handle) }
    }

    fn definition_of<A: Abi>(handle: u32) -> Option<Arc<Definition>> {
        // SAFETY: a program whose callback is given a handle frees it on no other thread meanwhile.
        Handle::<A>::new(handle).find::<UnnamedType>().map(|unnamed| unsafe { unnamed.as_ref() }.definition.clone())
    }

    /// Gives `call` the program's own handle while that lasts, and otherwise one for the occasion.
    pub fn lend<A: Abi>(&self, call: impl FnOnce(Type)) {
        let is_freed =
            |ours: &&Arc<_>| Self::definition_of::<A>(self.handle).is_none_or(|now| !Arc::ptr_eq(&now, ours));
        let freed = self.definition.as_ref().filter(is_freed);
        let deputy = freed.and_then(|definition| Handle::<A>::insert(UnnamedType::new(definition.clone(), true)).ok());
        call(Type { layout: &self.layout, handle: deputy.map_or(self.handle, |deputy| deputy.bits() as u32) });
        // SAFETY: only the callback knew of it.
        _ = deputy.map(|deputy| unsafe { deputy.remove::<UnnamedType>("datatype") });
    }
}

/// A datatype that need not be committed.
#[derive(Clone, Copy)]
pub struct AnyType<'a> {
    pub(crate) layout: &'a Datatype,
    pub(crate) handle: u32,
    pub(crate) unnamed: Option<&'a UnnamedType>,
    attributes: &'a Attributes,
}

impl<A: Abi> Argument<A, Handle<A>> for AnyType<'_> {
    #[inline]
    unsafe fn convert(handle: Handle<A>, name: &'static str) -> Result<Self> {
        DeferredType { handle, name }.get_any()
    }
}

impl AnyType<'_> {
    pub(crate) fn handle(&self) -> usize {
        self.handle as usize
    }

    pub(crate) fn attributes(&self) -> &Attributes {
        self.attributes
    }

    pub(crate) fn is_committed(&self) -> bool {
        self.unnamed.is_none_or(|unnamed| unnamed.is_committed.load(Relaxed))
    }
}

/// A datatype that is checked only if it is used, since some ranks ignore it. Like any argument, what it gives is
/// used only during the call.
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
        self.of(1)
    }

    /// The type of so many elements. Programs give `MPI_DATATYPE_NULL` for none, and other libraries take that.
    #[inline(always)]
    pub(crate) fn of(&self, count: i64) -> Result<Type<'static>> {
        match self.handle.named_layout().or_else(|| self.handle.committed_layout()) {
            Some(layout) => Ok(Type { layout, handle: self.handle.bits() as u32 }),
            None if count == 0 && self.handle.is(A::DATATYPE_NULL) => {
                Ok(Type { layout: Primitive::Byte.datatype(), handle: A::BYTE })
            }
            None => Err(self.handle.unusable_type(self.name)),
        }
    }

    #[inline]
    pub(crate) fn get_any(&self) -> Result<AnyType<'static>> {
        let handle = self.handle.bits() as u32;
        if let Some(index) = self.handle.named_index() {
            return Ok(AnyType { layout: LAYOUTS[index], handle, unnamed: None, attributes: &ATTRIBUTES[index] });
        }
        // SAFETY: the promise of `convert`.
        let unnamed: &UnnamedType = unsafe { self.handle.get(self.name) }?;
        Ok(AnyType {
            layout: &unnamed.definition.layout,
            handle,
            unnamed: Some(unnamed),
            attributes: &unnamed.attributes,
        })
    }
}

impl<A: Abi> Handle<A> {
    #[inline(always)]
    fn named_index(self) -> Option<usize> {
        u32::try_from(self.bits()).ok().and_then(A::named_datatype).map(|named| named as usize)
    }

    /// The size of a predefined type whose elements make one run.
    #[inline(always)]
    pub(crate) fn plain_size(self) -> Option<usize> {
        Some(PLAIN_SIZES[self.named_index().unwrap_or(NamedDatatype::ALL.len())].into()).filter(|&size| size != 0)
    }

    #[inline(always)]
    fn named_layout(self) -> Option<&'static Datatype> {
        self.named_index().map(|index| LAYOUTS[index])
    }

    /// It calls nothing, so that the predefined types' path need save no register for it.
    #[inline(always)]
    fn committed_layout(self) -> Option<&'static Datatype> {
        std::hint::cold_path();
        // SAFETY: the promise of `convert`.
        let unnamed = unsafe { self.find::<UnnamedType>()?.as_ref() };
        unnamed.is_committed.load(Relaxed).then_some(&unnamed.definition.layout)
    }

    #[cold]
    #[inline(never)]
    fn unusable_type(self, name: &str) -> Error {
        match self.find::<UnnamedType>() {
            Some(_) => error!(Type, "{name} is {:#x}, which is not committed; call MPI_Type_commit first", self.bits()),
            None => self.invalid::<UnnamedType>(name),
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
        MPI_LONG => Long,
        MPI_UNSIGNED_LONG => UnsignedLong,
        MPI_LONG_LONG_INT | MPI_INT64_T | MPI_INTEGER8 | MPI_AINT | MPI_COUNT | MPI_OFFSET => I64,
        MPI_UNSIGNED_LONG_LONG | MPI_UINT64_T => U64,
        MPI_INTEGER16 => I128,
        MPI_REAL2 => F16,
        MPI_FLOAT | MPI_REAL | MPI_REAL4 => F32,
        MPI_DOUBLE | MPI_DOUBLE_PRECISION | MPI_REAL8 => F64,
        MPI_REAL16 => F128,
        MPI_LONG_DOUBLE => LongDouble,
        MPI_COMPLEX4 => ComplexF16,
        MPI_C_COMPLEX | MPI_CXX_FLOAT_COMPLEX | MPI_COMPLEX | MPI_COMPLEX8 => ComplexF32,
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
