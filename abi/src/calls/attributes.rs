//! Attributes and their keys, for communicators, datatypes and windows.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicI32, Ordering};

use ironrail::Result;
use ironrail::raw::{self, Attribute, Attributes, Comm, Key, ObjectKind};

use super::windows::Win;
use crate::argument::Out;
use crate::handle::AnyType;
use crate::{Abi, Argument, Calls, Handle, code};

type CopyFunction<A> = unsafe extern "C" fn(Handle<A>, i32, *mut c_void, *mut c_void, *mut c_void, *mut i32) -> i32;
type DeleteFunction<A> = unsafe extern "C" fn(Handle<A>, i32, *mut c_void, *mut c_void) -> i32;

/// A key's function: the program's, which does what the standard asks of its type, or one of the ABI's sentinels.
pub struct KeyFunction<F>(Option<F>);

impl<A: Abi, F> Argument<A, Option<F>> for KeyFunction<F> {
    unsafe fn convert(function: Option<F>, _: &'static str) -> Result<Self> {
        Ok(KeyFunction(function))
    }
}

/// Defines the calls that are the same for each kind of object.
macro_rules! caching {
    ($($kind:ident, $object:ty, $duplicating:ident: $create:ident, $free:ident, $set:ident, $delete:ident;)*) => {
        impl<A: Abi> Calls<A> {$(
            /// Makes a key.
            pub fn $create(
                copy: KeyFunction<CopyFunction<A>>,
                delete: KeyFunction<DeleteFunction<A>>,
                keyval: Out<i32>,
                extra_state: *mut c_void,
            ) -> Result<()> {
                let extra_state = extra_state.expose_provenance();
                let (copy, delete) = (copying(copy, A::$duplicating, extra_state), deleting(delete, extra_state));
                Key::create(ObjectKind::$kind, copy, delete).map(|number| keyval.set(number))
            }

            /// Frees a key.
            pub fn $free(keyval: Out<i32>) -> Result<()> {
                Key::find(ObjectKind::$kind, keyval.get()).map(|key| key.free()).map(|()| keyval.set(A::KEYVAL_INVALID))
            }

            /// Sets an attribute.
            pub fn $set(object: $object, keyval: i32, attribute_val: *mut c_void) -> Result<()> {
                let key = Key::find(ObjectKind::$kind, keyval)?;
                object.attributes().set(object.handle(), key, attribute_val.expose_provenance())
            }

            /// Deletes an attribute.
            pub fn $delete(object: $object, keyval: i32) -> Result<()> {
                object.attributes().delete(object.handle(), &*Key::find(ObjectKind::$kind, keyval)?)
            }
        )*}
    };
}

caching! {
    Comm, &Comm, COMM_DUP_FN: comm_create_keyval, comm_free_keyval, comm_set_attr, comm_delete_attr;
    Datatype, AnyType, TYPE_DUP_FN: type_create_keyval, type_free_keyval, type_set_attr, type_delete_attr;
    Window, &Win, WIN_DUP_FN: win_create_keyval, win_free_keyval, win_set_attr, win_delete_attr;
}

impl<A: Abi> Calls<A> {
    /// `MPI_Comm_get_attr`.
    pub fn comm_get_attr(comm: &Comm, keyval: i32, attribute_val: Out<*mut u8>, flag: Out<i32>) -> Result<()> {
        /// The program is given pointers to these.
        static VALUES: [AtomicI32; 7] = [const { AtomicI32::new(0) }; _];
        let predefined = [
            (A::TAG_UB, Some(raw::MAX_TAG as i32)),
            (A::IO, Some(A::ANY_SOURCE)),
            (A::HOST, Some(A::PROC_NULL)),
            (A::WTIME_IS_GLOBAL, Some(0)),
            (A::APPNUM, Some(comm.runtime().app_number() as i32)),
            (A::LASTUSEDCODE, Some(code::last_class::<A>())),
            (A::UNIVERSE_SIZE, None),
        ];
        let value = match predefined.iter().zip(&VALUES).find(|((key, _), _)| *key == keyval) {
            Some((&(_, value), place)) => value.map(|value| {
                place.store(value, Ordering::Relaxed);
                place.as_ptr().cast()
            }),
            None => cached(comm.attributes(), ObjectKind::Comm, keyval)?,
        };
        report(value, attribute_val, flag)
    }

    /// `MPI_Type_get_attr`.
    pub fn type_get_attr(datatype: AnyType, keyval: i32, attribute_val: Out<*mut u8>, flag: Out<i32>) -> Result<()> {
        report(cached(datatype.attributes(), ObjectKind::Datatype, keyval)?, attribute_val, flag)
    }

    /// `MPI_Win_get_attr`.
    pub fn win_get_attr(win: &Win, keyval: i32, attribute_val: Out<*mut u8>, flag: Out<i32>) -> Result<()> {
        let value = match win.predefined_attribute::<A>(keyval) {
            None => cached(win.attributes(), ObjectKind::Window, keyval)?,
            value => value,
        };
        report(value, attribute_val, flag)
    }
}

fn cached(attributes: &Attributes, kind: ObjectKind, keyval: i32) -> Result<Option<*mut u8>> {
    Ok(attributes.get(&*Key::find(kind, keyval)?).map(ptr::with_exposed_provenance_mut))
}

fn report(value: Option<*mut u8>, attribute_val: Out<*mut u8>, flag: Out<i32>) -> Result<()> {
    flag.set(value.is_some().into());
    value.inspect(|&value| attribute_val.set(value));
    Ok(())
}

fn word(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

/// `duplicating` is the sentinel that stands for a function which copies the value as it is.
fn copying<A: Abi>(copy: KeyFunction<CopyFunction<A>>, duplicating: usize, extra: usize) -> Box<raw::CopyCallback> {
    match copy.0 {
        None => Box::new(|_| Ok(None)),
        Some(sentinel) if sentinel as usize == duplicating => Box::new(|attribute| Ok(Some(attribute.value))),
        Some(copy) => Box::new(move |Attribute { handle, key, value }| {
            let (mut copied, mut flag) = (word(0), 0);
            let out = (&raw mut copied).cast();
            // SAFETY: the promise of `KeyFunction`.
            let code = unsafe { copy(Handle::new(handle as u32), key, word(extra), word(value), out, &mut flag) };
            code::verdict::<A>(code, format_args!("the copy function of attribute key {key}"))
                .map(|()| (flag != 0).then(|| copied.expose_provenance()))
        }),
    }
}

fn deleting<A: Abi>(delete: KeyFunction<DeleteFunction<A>>, extra: usize) -> Box<raw::DeleteCallback> {
    let Some(delete) = delete.0 else { return Box::new(|_| Ok(())) };
    Box::new(move |Attribute { handle, key, value }| {
        // SAFETY: the promise of `KeyFunction`.
        let code = unsafe { delete(Handle::new(handle as u32), key, word(value), word(extra)) };
        code::verdict::<A>(code, format_args!("the delete function of attribute key {key}"))
    })
}
