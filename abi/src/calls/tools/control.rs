//! Control variables: each setting, as the text that one would give it in the environment.

use std::ffi::{c_char, c_void};

use ironrail::Result;
use ironrail::raw::{self, Setting};

use super::{TOOLS, give, give_index, give_text, nth, refusal};
use crate::argument::{Array, Out};
use crate::{Abi, Argument, Calls, Handle, WideHandle};

/// The room that a value is said to need, unless it needs more already. No longer one can be written.
const ROOM: usize = 512;

pub(super) fn settings<A: Abi>() -> Result<Vec<Setting>> {
    raw::settings().map_err(|_| refusal(A::T_ERR_NOT_ACCESSIBLE))
}

fn bound<A: Abi>(handle: WideHandle<A>) -> Result<Setting> {
    let index = TOOLS.lock().controls.get(&handle.bits()).copied().ok_or_else(|| refusal(A::T_ERR_INVALID_HANDLE))?;
    Ok(settings::<A>()?.swap_remove(index))
}

impl<A: Abi> Calls<A> {
    /// `MPI_T_cvar_get_num`.
    pub fn t_cvar_get_num(num_cvar: Out<i32>) -> Result<()> {
        settings::<A>().map(|all| num_cvar.set(all.len() as i32))
    }

    /// `MPI_T_cvar_get_index`.
    pub fn t_cvar_get_index(name: &[u8], cvar_index: Out<i32>) -> Result<()> {
        give_index::<A>(settings::<A>()?.iter().position(|setting| setting.name.as_bytes() == name), cvar_index)
    }

    /// `MPI_T_cvar_get_info`.
    pub fn t_cvar_get_info(
        cvar_index: i32,
        name: Array<c_char>,
        name_len: Option<Out<i32>>,
        verbosity: Option<Out<i32>>,
        datatype: Option<Out<Handle<A>>>,
        enumtype: Option<Out<WideHandle<A>>>,
        desc: Array<c_char>,
        desc_len: Option<Out<i32>>,
        bind: Option<Out<i32>>,
        scope: Option<Out<i32>>,
    ) -> Result<()> {
        let setting = nth::<A, _>(settings::<A>()?, cvar_index)?;
        give(verbosity, A::T_VERBOSITY_USER_BASIC);
        give(datatype, Handle::new(A::CHAR));
        give(enumtype, Handle::new(A::T_ENUM_NULL));
        give(bind, A::T_BIND_NO_OBJECT);
        give(scope, A::T_SCOPE_ALL_EQ);
        give_text(name, name_len, setting.name).and(give_text(
            desc,
            desc_len,
            &format!("{} It takes {}.", setting.help, setting.allowed),
        ))
    }

    /// `MPI_T_cvar_handle_alloc`.
    pub fn t_cvar_handle_alloc(
        cvar_index: i32,
        _object: *mut c_void,
        handle: Out<WideHandle<A>>,
        count: Out<i32>,
    ) -> Result<()> {
        count.set(ROOM.max(nth::<A, _>(settings::<A>()?, cvar_index)?.value.len() + 1) as i32);
        let mut tools = TOOLS.lock();
        handle.set(tools.new_handle()?);
        tools.controls.insert(handle.get().bits(), cvar_index as usize);
        Ok(())
    }

    /// `MPI_T_cvar_handle_free`.
    pub fn t_cvar_handle_free(handle: Out<WideHandle<A>>) -> Result<()> {
        TOOLS.lock().controls.remove(&handle.get().bits()).ok_or_else(|| refusal(A::T_ERR_INVALID_HANDLE))?;
        handle.set(Handle::new(A::T_CVAR_HANDLE_NULL));
        Ok(())
    }

    /// `MPI_T_cvar_read`.
    pub fn t_cvar_read(handle: WideHandle<A>, buf: Array<c_void>) -> Result<()> {
        let value = bound(handle)?.value;
        // SAFETY: the handle's count was at least so much, since a value that is written is shorter than `ROOM`.
        unsafe { buf.cast::<c_char>().write(value.as_bytes(), value.len() as i64 + 1) }.map(drop)
    }

    /// `MPI_T_cvar_write`, which works only while MPI is not running.
    pub fn t_cvar_write(handle: WideHandle<A>, buf: Text) -> Result<()> {
        let value =
            str::from_utf8(buf.0).ok().filter(|value| value.len() < ROOM).ok_or_else(|| refusal(A::T_ERR_INVALID))?;
        raw::override_setting(bound(handle)?.name, value)?
            .then_some(())
            .ok_or_else(|| refusal(A::T_ERR_CVAR_SET_NOT_NOW))
    }
}

/// A string that C passes as `const void *`.
pub struct Text<'a>(&'a [u8]);

impl<A: Abi> Argument<A, *const c_void> for Text<'_> {
    unsafe fn convert(pointer: *const c_void, name: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { <&[u8] as Argument<A, _>>::convert(pointer.cast::<c_char>(), name) }.map(Text)
    }
}
