//! Info objects.

use std::ffi::c_char;

use ironrail::Result;
use ironrail::raw::Info;
use parking_lot::Mutex;

use crate::argument::{Array, Length, Out};
use crate::{Abi, Argument, Calls, Handle};

/// `MPI_INFO_ENV`.
static ENVIRONMENT: Mutex<Info> = Mutex::new(Info::new());

impl<A: Abi> Argument<A, Handle<A>> for &Mutex<Info> {
    unsafe fn convert(info: Handle<A>, name: &'static str) -> Result<Self> {
        if info.is(A::INFO_ENV) {
            // It learns more at `MPI_Init`, and nothing that the program does to it lasts.
            *ENVIRONMENT.lock() = Info::running_environment();
            return Ok(&ENVIRONMENT);
        }
        // SAFETY: the caller's promise.
        unsafe { info.get(name) }
    }
}

impl<A: Abi> Argument<A, Handle<A>> for Option<&Mutex<Info>> {
    unsafe fn convert(info: Handle<A>, name: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise.
        (!info.is(A::INFO_NULL)).then(|| unsafe { <&Mutex<Info>>::convert(info, name) }).transpose()
    }
}

/// A copy of an info object that may be `MPI_INFO_NULL`, so that no lock is held while a call blocks.
pub struct Hints(pub(super) Option<Info>);

impl<A: Abi> Argument<A, Handle<A>> for Hints {
    unsafe fn convert(info: Handle<A>, name: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise.
        Ok(Hints(unsafe { Option::<&Mutex<Info>>::convert(info, name) }?.map(|info| info.lock().clone())))
    }
}

impl<A: Abi> Out<Handle<A>> {
    pub(super) fn set_info(&self, info: Info) -> Result<()> {
        Handle::insert(Mutex::new(info)).map(|handle| self.set(handle))
    }
}

impl<A: Abi> Calls<A> {
    /// `MPI_Info_create`.
    pub fn info_create(info: Out<Handle<A>>) -> Result<()> {
        info.set_info(Info::new())
    }

    /// `MPI_Info_create_env`.
    pub fn info_create_env(_argc: i32, _argv: *mut *mut c_char, info: Out<Handle<A>>) -> Result<()> {
        info.set_info(Info::environment())
    }

    /// `MPI_Info_dup`.
    pub fn info_dup(info: &Mutex<Info>, newinfo: Out<Handle<A>>) -> Result<()> {
        newinfo.set_info(info.lock().clone())
    }

    /// `MPI_Info_free`.
    pub fn info_free(info: Out<Handle<A>>) -> Result<()> {
        if info.get().is(A::INFO_ENV) {
            return Err(info.get().permanent::<Mutex<Info>>());
        }
        // SAFETY: the standard lets no call use an info object while it is freed.
        unsafe { info.get().remove::<Mutex<Info>>(info.name) }?;
        info.set(Handle::new(A::INFO_NULL));
        Ok(())
    }

    /// `MPI_Info_set`.
    pub fn info_set(info: &Mutex<Info>, key: &[u8], value: &[u8]) -> Result<()> {
        info.lock().set(key, value)
    }

    /// `MPI_Info_delete`.
    pub fn info_delete(info: &Mutex<Info>, key: &[u8]) -> Result<()> {
        info.lock().delete(key)
    }

    /// `MPI_Info_get_string`.
    pub fn info_get_string(
        info: &Mutex<Info>,
        key: &[u8],
        buflen: Out<i32>,
        value: Array<c_char>,
        flag: Out<i32>,
    ) -> Result<()> {
        look_up(info, key, flag, |found| {
            if buflen.get() < 0 {
                return Err(error!(Arg, "buflen is {}; it must be 0 or more", buflen.get()));
            }
            // SAFETY: `buflen` is the room.
            unsafe { value.write(found, buflen.get().into()) }?;
            buflen.set(found.len() as i32 + 1);
            Ok(())
        })
    }

    /// `MPI_Info_get`.
    pub fn info_get(
        info: &Mutex<Info>,
        key: &[u8],
        valuelen: Length,
        value: Array<c_char>,
        flag: Out<i32>,
    ) -> Result<()> {
        // SAFETY: `valuelen` is the room, without the terminator.
        look_up(info, key, flag, |found| unsafe { value.write(found, valuelen.0 as i64 + 1) }.map(drop))
    }

    /// `MPI_Info_get_valuelen`.
    pub fn info_get_valuelen(info: &Mutex<Info>, key: &[u8], valuelen: Out<i32>, flag: Out<i32>) -> Result<()> {
        look_up(info, key, flag, |found| {
            valuelen.set(found.len() as i32);
            Ok(())
        })
    }

    /// `MPI_Info_get_nkeys`.
    pub fn info_get_nkeys(info: &Mutex<Info>, nkeys: Out<i32>) -> Result<()> {
        nkeys.set(info.lock().len() as i32);
        Ok(())
    }

    /// `MPI_Info_get_nthkey`.
    pub fn info_get_nthkey(info: &Mutex<Info>, n: i64, key: Array<c_char>) -> Result<()> {
        // SAFETY: the standard asks for this much room.
        unsafe { key.write(info.lock().nth_key(n)?, A::MAX_INFO_KEY.into()) }.map(drop)
    }
}

fn look_up(info: &Mutex<Info>, key: &[u8], flag: Out<i32>, give: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
    let info = info.lock();
    let value = info.get(key)?;
    flag.set(value.is_some().into());
    value.map_or(Ok(()), give)
}
