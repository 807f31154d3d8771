//! Sessions, and communicators that are made from groups.

use std::ffi::c_char;

use ironrail::Result;
use ironrail::raw::{self, ErrorHandler, Group, Session};

use super::info::Hints;
use crate::argument::{Array, Deferred, Out};
use crate::{Abi, Argument, Calls, Handle, handle};

impl<A: Abi> Argument<A, Handle<A>> for &Session {
    unsafe fn convert(session: Handle<A>, name: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { session.get(name) }
    }
}

impl<A: Abi> Calls<A> {
    /// `MPI_Session_init`.
    pub fn session_init(info: Hints, errhandler: ErrorHandler, session: Out<Handle<A>>) -> Result<()> {
        session.set(Handle::new(A::SESSION_NULL));
        let opened = Session::open(info.0.as_ref(), errhandler)?;
        // SAFETY: nothing is promised.
        unsafe { handle::serialize_requests(false) };
        session.set(Handle::insert(opened)?);
        // SAFETY: the program has not seen it yet.
        unsafe { session.get().get::<Session>(session.name) }
            .map(|it| it.keeper().set_handle(session.get().bits() as usize))
    }

    /// `MPI_Session_finalize`.
    pub fn session_finalize(session: Out<Handle<A>>) -> Result<()> {
        // SAFETY: the standard lets no call use a session while it is finalized.
        let ended = unsafe { session.get().remove::<Session>(session.name) }?;
        session.set(Handle::new(A::SESSION_NULL));
        ended.close()
    }

    /// `MPI_Session_get_info`.
    pub fn session_get_info(session: &Session, info_used: Out<Handle<A>>) -> Result<()> {
        info_used.set_info(session.info())
    }

    /// `MPI_Session_get_num_psets`.
    pub fn session_get_num_psets(session: &Session, _: Hints, npset_names: Out<i32>) -> Result<()> {
        npset_names.set(session.process_sets().len() as i32);
        Ok(())
    }

    /// `MPI_Session_get_nth_pset`.
    pub fn session_get_nth_pset(
        session: &Session,
        _: Hints,
        n: i32,
        pset_len: Out<i32>,
        pset_name: Array<c_char>,
    ) -> Result<()> {
        let (name, count) =
            (usize::try_from(n).ok().and_then(|n| session.process_sets().nth(n)), session.process_sets().len());
        let name =
            name.ok_or_else(|| error!(Arg, "there is no process set {n}: the session has {count}, counted from 0"))?;
        match pset_len.get() {
            room @ ..0 => return Err(error!(Arg, "pset_len is {room}; it must be 0 or more")),
            // SAFETY: `pset_len` is the room.
            room => unsafe { pset_name.write(name.as_bytes(), room.into()) }?,
        };
        pset_len.set(name.len() as i32 + 1);
        Ok(())
    }

    /// `MPI_Session_get_pset_info`.
    pub fn session_get_pset_info(session: &Session, pset_name: &[u8], info: Out<Handle<A>>) -> Result<()> {
        info.set_info(session.describe(pset_name)?)
    }

    /// `MPI_Group_from_session_pset`.
    pub fn group_from_session_pset(session: &Session, pset_name: &[u8], newgroup: Out<Handle<A>>) -> Result<()> {
        newgroup.set(Handle::new(A::GROUP_NULL));
        newgroup.set_group(session.group(pset_name)?)
    }

    /// `MPI_Comm_create_from_group`.
    pub fn comm_create_from_group(
        group: &Group,
        stringtag: &[u8],
        info: Hints,
        errhandler: ErrorHandler,
        newcomm: Out<Handle<A>>,
    ) -> Result<()> {
        newcomm.set_comm(raw::runtime()?.found(group, stringtag, info.0.as_ref(), errhandler)?)
    }

    /// `MPI_Intercomm_create_from_groups`.
    pub fn intercomm_create_from_groups(
        local_group: &Group,
        local_leader: i64,
        remote_group: Deferred<&Group>,
        remote_leader: i64,
        stringtag: &[u8],
        info: Hints,
        errhandler: ErrorHandler,
        newintercomm: Out<Handle<A>>,
    ) -> Result<()> {
        let (local, remote) = ((local_group, local_leader), (remote_group.0, remote_leader));
        newintercomm.set_comm(raw::runtime()?.found_between(local, remote, stringtag, info.0.as_ref(), errhandler)?)
    }
}
