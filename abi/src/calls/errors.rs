//! Error handlers.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use ironrail::raw::{Comm, ErrorCallback, ErrorHandler, ObjectKind, Session};
use ironrail::{Error, Result};
use parking_lot::Mutex;

use super::{Opened, Win};
use crate::argument::{Callback, Out};
use crate::{Abi, Argument, Calls, Handle, HandleBits, code};

type HandlerFunction<A, B = <A as Abi>::Bits> = unsafe extern "C" fn(*mut Handle<A, B>, *mut i32, ...);

/// A handler has one handle, however many times the program has been given it. It is freed with the last of them.
struct Lent {
    handle: u32,
    times: usize,
}

/// By the address of the callback. It is held wherever the table of handlers is used.
static LENT: Mutex<BTreeMap<usize, Lent>> = Mutex::new(BTreeMap::new());

impl<A: Abi> Argument<A, Handle<A>> for ErrorHandler {
    unsafe fn convert(handler: Handle<A>, name: &'static str) -> Result<Self> {
        let _lent = LENT.lock();
        Ok(match handler {
            _ if handler.is(A::ERRORS_ARE_FATAL) => ErrorHandler::Fatal,
            _ if handler.is(A::ERRORS_ABORT) => ErrorHandler::Abort,
            _ if handler.is(A::ERRORS_RETURN) => ErrorHandler::Return,
            // SAFETY: the lock keeps it from being freed.
            _ => ErrorHandler::User(unsafe { handler.get::<Arc<ErrorCallback>>(name) }?.clone()),
        })
    }
}

fn lend<A: Abi>(handler: ErrorHandler) -> Result<Handle<A>> {
    Ok(Handle::new(match handler {
        ErrorHandler::Fatal => A::ERRORS_ARE_FATAL,
        ErrorHandler::Abort => A::ERRORS_ABORT,
        ErrorHandler::Return => A::ERRORS_RETURN,
        ErrorHandler::User(callback) => {
            let mut all = LENT.lock();
            let lent = match all.entry(Arc::as_ptr(&callback).addr()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    entry.insert(Lent { handle: Handle::<A>::insert(callback)?.bits() as u32, times: 0 })
                }
            };
            lent.times += 1;
            lent.handle
        }
    }))
}

fn create<A: Abi, B: HandleBits>(
    kind: ObjectKind,
    function: Callback<HandlerFunction<A, B>>,
    errhandler: Out<Handle<A>>,
) -> Result<()> {
    // SAFETY: the promise of `Callback`.
    let call =
        move |object: usize, _: &Error| code::lend(|code| unsafe { function.0(&mut Handle::new(object as u32), code) });
    lend(ErrorHandler::user(kind, call)).map(|handle| errhandler.set(handle))
}

/// `MPI_Comm_call_errhandler` and its kin.
fn call<A: Abi>(function: &str, handler: ErrorHandler, handle: usize, errorcode: i32) -> Result<()> {
    let error = code::error_of::<A>(errorcode, format_args!("the program raised error code {errorcode}"));
    code::while_raising(errorcode, || handler.raise(handle, function, &error));
    Ok(())
}

impl<A: Abi> Calls<A> {
    /// `MPI_Comm_create_errhandler`.
    pub fn comm_create_errhandler(function: Callback<HandlerFunction<A>>, errhandler: Out<Handle<A>>) -> Result<()> {
        create(ObjectKind::Comm, function, errhandler)
    }

    /// `MPI_Win_create_errhandler`.
    pub fn win_create_errhandler(function: Callback<HandlerFunction<A>>, errhandler: Out<Handle<A>>) -> Result<()> {
        create(ObjectKind::Window, function, errhandler)
    }

    /// `MPI_Comm_get_errhandler`.
    pub fn comm_get_errhandler(comm: &Comm, errhandler: Out<Handle<A>>) -> Result<()> {
        lend(comm.error_handler()).map(|handle| errhandler.set(handle))
    }

    /// `MPI_Comm_set_errhandler`.
    pub fn comm_set_errhandler(comm: &Comm, errhandler: ErrorHandler) -> Result<()> {
        comm.set_error_handler(errhandler)
    }

    /// `MPI_Win_get_errhandler`.
    pub fn win_get_errhandler(win: &Win, errhandler: Out<Handle<A>>) -> Result<()> {
        lend(win.error_handler()).map(|handle| errhandler.set(handle))
    }

    /// `MPI_Win_set_errhandler`.
    pub fn win_set_errhandler(win: &Win, errhandler: ErrorHandler) -> Result<()> {
        win.set_error_handler(errhandler)
    }

    /// `MPI_Errhandler_free`.
    pub fn errhandler_free(errhandler: Out<Handle<A>>) -> Result<()> {
        // SAFETY: the conversion takes a lock, and needs no promise.
        if let ErrorHandler::User(callback) = unsafe { ErrorHandler::convert(errhandler.get(), errhandler.name) }?
            && let Entry::Occupied(mut lent) = LENT.lock().entry(Arc::as_ptr(&callback).addr())
        {
            lent.get_mut().times -= 1;
            if lent.get().times == 0 {
                // SAFETY: a handle that is lent is in the table, and the lock is held.
                unsafe { Handle::<A>::new(lent.remove().handle).remove_found::<Arc<ErrorCallback>>() };
            }
        }
        errhandler.set(Handle::new(A::ERRHANDLER_NULL));
        Ok(())
    }

    /// `MPI_Comm_call_errhandler`.
    pub fn comm_call_errhandler(comm: &Comm, errorcode: i32) -> Result<()> {
        call::<A>("MPI_Comm_call_errhandler", comm.error_handler(), comm.handle(), errorcode)
    }

    /// `MPI_Win_call_errhandler`.
    pub fn win_call_errhandler(win: &Win, errorcode: i32) -> Result<()> {
        call::<A>("MPI_Win_call_errhandler", win.error_handler(), win.handle(), errorcode)
    }

    /// `MPI_Session_create_errhandler`.
    pub fn session_create_errhandler(function: Callback<HandlerFunction<A>>, errhandler: Out<Handle<A>>) -> Result<()> {
        create(ObjectKind::Session, function, errhandler)
    }

    /// `MPI_Session_get_errhandler`.
    pub fn session_get_errhandler(session: &Session, errhandler: Out<Handle<A>>) -> Result<()> {
        Self::comm_get_errhandler(session.keeper(), errhandler)
    }

    /// `MPI_Session_set_errhandler`.
    pub fn session_set_errhandler(session: &Session, errhandler: ErrorHandler) -> Result<()> {
        session.keeper().choose_handler(ObjectKind::Session, errhandler)
    }

    /// `MPI_Session_call_errhandler`.
    pub fn session_call_errhandler(session: &Session, errorcode: i32) -> Result<()> {
        call::<A>("MPI_Session_call_errhandler", session.keeper().error_handler(), session.keeper().handle(), errorcode)
    }

    /// `MPI_File_create_errhandler`.
    pub fn file_create_errhandler(
        function: Callback<HandlerFunction<A, usize>>,
        errhandler: Out<Handle<A>>,
    ) -> Result<()> {
        create(ObjectKind::File, function, errhandler)
    }

    /// `MPI_File_get_errhandler`.
    pub fn file_get_errhandler(file: Option<&Opened>, errhandler: Out<Handle<A>>) -> Result<()> {
        lend(file.map_or_else(Opened::default_handler, |file| file.keeper().error_handler()))
            .map(|handle| errhandler.set(handle))
    }

    /// `MPI_File_set_errhandler`.
    pub fn file_set_errhandler(file: Option<&Opened>, errhandler: ErrorHandler) -> Result<()> {
        match file {
            Some(file) => file.keeper().choose_handler(ObjectKind::File, errhandler),
            None => Opened::set_default_handler(errhandler),
        }
    }

    /// `MPI_File_call_errhandler`.
    pub fn file_call_errhandler(fh: Option<&Opened>, errorcode: i32) -> Result<()> {
        let of_null = || (Opened::default_handler(), A::FILE_NULL as usize);
        let (handler, handle) = fh.map_or_else(of_null, |file| (file.keeper().error_handler(), file.keeper().handle()));
        call::<A>("MPI_File_call_errhandler", handler, handle, errorcode)
    }
}
