//! Handles. A predefined one is a constant of the ABI, and any other is 32 bits that index a table.

mod datatype;
mod table;

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use ironrail::raw::{self, Comm, Group, Info, Message, Request};
use ironrail::{Error, ErrorClass, Result};
use parking_lot::Mutex;

pub use self::datatype::{AnyType, DeferredType, Type};
pub(crate) use self::datatype::{KeptType, UnnamedType};
use self::table::{CAPACITY, Table, Tagged};
use crate::Abi;
use crate::calls::{Opened, UserOperation, Win};

/// A handle of any kind, as C passes it.
#[repr(transparent)]
pub struct Handle<A: Abi, B = <A as Abi>::Bits>(B, PhantomData<fn() -> A>);

/// That of a file or of the tool interface, which is as wide as a pointer in every ABI.
pub type WideHandle<A> = Handle<A, usize>;

impl<A: Abi, B: Copy> Clone for Handle<A, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A: Abi, B: Copy> Copy for Handle<A, B> {}

/// The integer that an ABI's handles are passed as.
pub trait HandleBits: Copy + 'static {
    /// The handle with these 32 bits.
    fn from_u32(bits: u32) -> Self;
    /// All its bits.
    fn to_u64(self) -> u64;
}

macro_rules! handle_bits {
    ($($type:ty),*) => {$(
        impl HandleBits for $type {
            #[inline(always)]
            fn from_u32(bits: u32) -> Self {
                bits as Self
            }

            #[inline(always)]
            fn to_u64(self) -> u64 {
                self as u64
            }
        }
    )*};
}
handle_bits!(u32, usize);

/// How errors speak of a kind of object.
pub(crate) struct Kind {
    noun: &'static str,
    class: ErrorClass,
}

/// What a handle that is not predefined stands for.
pub(crate) trait Object: Tagged + Sized + 'static {
    const KIND: Kind;

    fn table() -> &'static Table<Self>;
}

macro_rules! objects {
    ($($tag:literal $type:ty, $class:ident, $noun:literal;)*) => {
        $(
            impl Tagged for $type {
                const TAG: u32 = $tag;
            }

            impl Object for $type {
                const KIND: Kind = Kind { noun: $noun, class: ErrorClass::$class };

                #[inline(always)]
                fn table() -> &'static Table<Self> {
                    #[cfg(not(loom))]
                    static TABLE: Table<$type> = Table::new();
                    #[cfg(loom)]
                    static TABLE: std::sync::LazyLock<Table<$type>> = std::sync::LazyLock::new(Table::new);
                    &TABLE
                }
            }
        )*

        const NOUNS: &[(u64, &str)] = &[$(($tag, $noun)),*];
    };
}

// Tags start at 18, which keeps handles clear of the predefined ones of both the standard ABI and MPICH's.
objects! {
    18 Arc<Comm>, Comm, "a communicator";
    19 Arc<raw::ErrorCallback>, Errhandler, "an error handler";
    20 Group, Group, "a group";
    21 Mutex<Info>, Info, "an info object";
    22 Message, Request, "a message";
    23 UserOperation, Op, "an operation";
    24 Request, Request, "a request";
    25 UnnamedType, Type, "a datatype";
    26 Win, Win, "a window";
    27 Opened, File, "a file";
    28 raw::Session, Session, "a session";
}

/// The one handle of all the sends that completed as they started.
pub(crate) const IMMEDIATE: u32 = table::reserved(Request::TAG);

/// Says whether requests may be made and freed without atomic read-modify-writes.
///
/// # Safety
/// While they may, only one thread at a time calls MPI.
pub(crate) unsafe fn serialize_requests(is_serial: bool) {
    // SAFETY: the caller's promise.
    unsafe { Request::table().set_exclusive(is_serial) }
}

impl<A: Abi, B: HandleBits> Handle<A, B> {
    #[inline(always)]
    pub(crate) fn new(bits: u32) -> Self {
        Handle(B::from_u32(bits), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn bits(self) -> u64 {
        self.0.to_u64()
    }

    #[inline(always)]
    pub(crate) fn is(self, predefined: u32) -> bool {
        self.bits() == predefined.into()
    }

    /// A new handle for `object`, or the object and why there is none.
    #[inline(always)]
    pub(crate) fn try_insert<T: Object>(object: T) -> Result<Self, (T, Error)> {
        #[cold]
        fn full(kind: Kind) -> Error {
            error!(NoMem, "there is no handle left for {}: all {CAPACITY} are in use; free some", kind.noun)
        }
        T::table().insert(object).map(Handle::new).map_err(|object| (object, full(T::KIND)))
    }

    /// A new handle for what `make` gives, which is not called unless there is one.
    #[inline(always)]
    pub(crate) fn insert_with<T: Object>(make: impl FnOnce() -> Option<T>) -> Option<Self> {
        T::table().insert_with(make).map(Handle::new)
    }

    /// A new handle for `object`.
    pub(crate) fn insert<T: Object>(object: T) -> Result<Self> {
        Handle::try_insert(object).map_err(|(_, error)| error)
    }

    /// Where the object lies, if this is the handle of one.
    #[inline(always)]
    pub(crate) fn find<T: Object>(self) -> Option<NonNull<T>> {
        T::table().get(self.bits())
    }

    /// The object, or an error about the parameter `name`.
    ///
    /// # Safety
    /// The object is not freed or changed while the reference is in use.
    #[inline(always)]
    pub(crate) unsafe fn get<'a, T: Object>(self, name: &str) -> Result<&'a T> {
        // SAFETY: the caller's promise.
        self.find().map(|object| unsafe { object.as_ref() }).ok_or_else(|| self.invalid::<T>(name))
    }

    /// Frees the handle, and gives its object.
    ///
    /// # Safety
    /// Nothing else is using the object.
    #[inline(always)]
    pub(crate) unsafe fn remove<T: Object>(self, name: &str) -> Result<T> {
        self.find::<T>().ok_or_else(|| self.invalid::<T>(name))?;
        // SAFETY: it was just found, and the caller's promise.
        Ok(unsafe { self.remove_found() })
    }

    /// [`remove`](Self::remove), for a handle that [`find`](Self::find) has found.
    ///
    /// # Safety
    /// It has, and nothing else is using the object.
    #[inline(always)]
    pub(crate) unsafe fn remove_found<T: Object>(self) -> T {
        // SAFETY: the caller's promise.
        unsafe { T::table().remove(self.bits() as u32) }
    }

    /// The name of a predefined handle.
    pub(crate) fn name(self) -> Option<&'static str> {
        A::HANDLES.iter().find(|&&(bits, _)| self.is(bits)).map(|&(_, name)| name)
    }

    /// The error for freeing a predefined object.
    #[cold]
    pub(crate) fn permanent<T: Object>(self) -> Error {
        Error::new(T::KIND.class, format!("{} is predefined, and cannot be freed", self.name().unwrap_or_default()))
    }

    /// The error for a parameter `name` that should have been a `T`.
    #[inline(always)]
    pub(crate) fn invalid<T: Object>(self, name: &str) -> Error {
        self.is_not(T::KIND, name)
    }

    #[cold]
    #[inline(never)]
    fn is_not(self, Kind { noun, class }: Kind, name: &str) -> Error {
        let bits = self.bits();
        let actual = NOUNS.iter().find(|&&(tag, _)| tag == table::tag_of(bits)).map(|&(_, noun)| noun);
        // In the MPICH ABI two null handles have the same bits, and that of files is what an unset variable often holds.
        let names = || A::HANDLES.iter().filter(|&&(predefined, _)| self.is(predefined)).map(|&(_, name)| name);
        let of_this_kind = names().find(|name| name.contains(&noun.rsplit(' ').next().unwrap_or(noun).to_uppercase()));
        let problem = match (of_this_kind.or(names().find(|_| bits != 0)), actual) {
            (Some(predefined), _) => format!("{predefined}, where {noun} is needed"),
            (_, Some(actual)) if actual == noun => format!("{bits:#x}, {noun} that has been freed or completed"),
            (_, Some(actual)) => format!("{bits:#x}, which is {actual} and not {noun}"),
            (None, None) => format!("{bits:#x}, which is not the handle of {noun}; was the variable set?"),
        };
        Error::new(class, format!("{name} is {problem}"))
    }
}
