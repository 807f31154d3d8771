//! A window's life, and what can be asked of it.

use std::ffi::{c_char, c_void};
use std::ops::Deref;
use std::ptr;

use ironrail::Result;
use ironrail::raw::{self, Comm, Destination, Flavour, Window, WindowMemory};

use super::info::Hints;
use crate::argument::{Address, Array, Deferred, Integer, Out};
use crate::{Abi, Argument, Calls, Handle};

/// A window, and the values of its predefined attributes, to which the program is given pointers.
pub struct Win {
    window: Window,
    size: isize,
    disp_unit: i32,
    flavor: i32,
    model: i32,
}

impl Deref for Win {
    type Target = Window;

    #[inline(always)]
    fn deref(&self) -> &Window {
        &self.window
    }
}

impl Win {
    fn new<A: Abi>(window: Window) -> Win {
        let flavor = match window.flavour() {
            Flavour::Created => A::WIN_FLAVOR_CREATE,
            Flavour::Allocated => A::WIN_FLAVOR_ALLOCATE,
            Flavour::Shared => A::WIN_FLAVOR_SHARED,
            Flavour::Dynamic => A::WIN_FLAVOR_DYNAMIC,
        };
        let own = window.own();
        let disp_unit = own.unit.try_into().unwrap_or(A::UNDEFINED);
        Win { window, size: own.len as isize, disp_unit, flavor, model: A::WIN_UNIFIED }
    }

    pub(super) fn predefined_attribute<A: Abi>(&self, keyval: i32) -> Option<*mut u8> {
        let values: [(i32, *const u8); _] = [
            (A::WIN_BASE, self.own().base),
            (A::WIN_SIZE, ptr::from_ref(&self.size).cast()),
            (A::WIN_DISP_UNIT, ptr::from_ref(&self.disp_unit).cast()),
            (A::WIN_CREATE_FLAVOR, ptr::from_ref(&self.flavor).cast()),
            (A::WIN_MODEL, ptr::from_ref(&self.model).cast()),
        ];
        values.iter().find(|&&(key, _)| key == keyval).map(|&(_, value)| value.cast_mut())
    }
}

impl<A: Abi> Argument<A, Handle<A>> for &Win {
    #[inline(always)]
    unsafe fn convert(win: Handle<A>, name: &'static str) -> Result<Self> {
        raw::runtime()?;
        // SAFETY: the caller's promise.
        unsafe { win.get(name) }
    }
}

impl<A: Abi> Deferred<Out<Handle<A>>> {
    /// Makes a window, and gives the address of this rank's memory. A bad argument on any rank fails them all.
    fn set_window(
        self,
        comm: &Comm,
        memory: Result<WindowMemory>,
        disp_unit: i64,
        info: Deferred<Hints>,
    ) -> Result<*mut u8> {
        let memory = info.check().and(self.check()).and(memory);
        let out = self.0.inspect(|out| out.set(Handle::new(A::WIN_NULL)));
        let hints = info.0.ok().and_then(|hints| hints.0);
        // SAFETY: memory that is given has the promise of `Address`.
        let window = unsafe { comm.new_window(memory, disp_unit, hints.as_ref()) }?;
        let out = out?;
        out.set(Handle::insert(Win::new::<A>(window))?);
        // SAFETY: the program has not seen it yet.
        let win = unsafe { out.get().get::<Win>(out.name) }?;
        win.set_handle(out.get().bits() as usize);
        Ok(win.own().base)
    }
}

impl<A: Abi> Calls<A> {
    /// `MPI_Win_create`.
    pub fn win_create(
        base: Address<A>,
        size: i64,
        disp_unit: i64,
        info: Deferred<Hints>,
        comm: &Comm,
        win: Deferred<Out<Handle<A>>>,
    ) -> Result<()> {
        let memory = base.of(size).map(|base| WindowMemory::Given(base.cast_mut(), size));
        win.set_window(comm, memory, disp_unit, info).map(drop)
    }

    /// `MPI_Win_allocate`.
    pub fn win_allocate(
        size: i64,
        disp_unit: i64,
        info: Deferred<Hints>,
        comm: &Comm,
        baseptr: Deferred<Out<*mut u8>>,
        win: Deferred<Out<Handle<A>>>,
    ) -> Result<()> {
        let base = win.set_window(comm, baseptr.check().map(|()| WindowMemory::Allocated(size)), disp_unit, info)?;
        baseptr.0.map(|baseptr| baseptr.set(base))
    }

    /// `MPI_Win_allocate_shared`.
    pub fn win_allocate_shared(
        size: i64,
        disp_unit: i64,
        info: Deferred<Hints>,
        comm: &Comm,
        baseptr: Deferred<Out<*mut u8>>,
        win: Deferred<Out<Handle<A>>>,
    ) -> Result<()> {
        let base = win.set_window(comm, baseptr.check().map(|()| WindowMemory::Shared(size)), disp_unit, info)?;
        baseptr.0.map(|baseptr| baseptr.set(base))
    }

    /// `MPI_Win_create_dynamic`.
    pub fn win_create_dynamic(info: Deferred<Hints>, comm: &Comm, win: Deferred<Out<Handle<A>>>) -> Result<()> {
        win.set_window(comm, Ok(WindowMemory::Dynamic), 1, info).map(drop)
    }

    /// `MPI_Win_free`.
    pub fn win_free(win: Out<Handle<A>>) -> Result<()> {
        let handle = win.get();
        // SAFETY: the standard lets no call use a window while it is freed.
        let Win { window, .. } = unsafe {
            handle.get::<Win>(win.name)?.prepare_to_free()?;
            handle.remove(win.name)
        }?;
        win.set(Handle::new(A::WIN_NULL));
        window.free()
    }

    /// `MPI_Win_attach`.
    pub fn win_attach(win: &Win, base: Address<A>, size: i64) -> Result<()> {
        // SAFETY: the promise of `Address`.
        unsafe { win.attach(base.of(size)?.cast_mut(), size) }
    }

    /// `MPI_Win_detach`.
    pub fn win_detach(win: &Win, base: *const c_void) -> Result<()> {
        win.detach(base.cast())
    }

    /// `MPI_Win_shared_query`.
    pub fn win_shared_query(
        win: &Win,
        rank: Destination,
        size: Out<isize>,
        disp_unit: Out<impl Integer>,
        baseptr: Out<*mut u8>,
    ) -> Result<()> {
        let segment = win.shared_query(rank)?;
        size.set(segment.len as isize);
        disp_unit.set_or_undefined::<A>(Some(segment.unit));
        baseptr.set(segment.base);
        Ok(())
    }

    /// `MPI_Win_get_group`.
    pub fn win_get_group(win: &Win, group: Out<Handle<A>>) -> Result<()> {
        group.set_group(win.group())
    }

    /// `MPI_Win_get_info`.
    pub fn win_get_info(win: &Win, info_used: Out<Handle<A>>) -> Result<()> {
        info_used.set_info(win.info())
    }

    /// `MPI_Win_set_info`.
    pub fn win_set_info(win: &Win, info: Hints) -> Result<()> {
        info.0.inspect(|info| win.set_info(info));
        Ok(())
    }

    /// `MPI_Win_get_name`.
    pub fn win_get_name(win: Handle<A>, win_name: Array<c_char>, resultlen: Out<i32>) -> Result<()> {
        let name = match win.is(A::WIN_NULL) {
            true => b"MPI_WIN_NULL".into(),
            // SAFETY: the standard lets no call free a window while it is used.
            false => unsafe { <&Win>::convert(win, "win") }?.name(),
        };
        // SAFETY: the standard asks for this much room.
        resultlen.set(unsafe { win_name.write(&name, A::MAX_OBJECT_NAME.into()) }?);
        Ok(())
    }

    /// `MPI_Win_set_name`.
    pub fn win_set_name(win: &Win, win_name: &[u8]) -> Result<()> {
        win.set_name(win_name);
        Ok(())
    }
}
