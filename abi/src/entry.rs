//! The boundary with C, which neither an error nor a panic crosses.

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use ironrail::raw::note_call;
use ironrail::raw::{self, Comm, ErrorHandler, ObjectKind, Session};
use ironrail::{Error, ErrorClass, Result};

use crate::calls::{Opened, Win};
use crate::{Abi, Argument, Handle, WideHandle, code};

/// Defines a function's `MPI_` and `PMPI_` symbols. After the parameters comes what it does:
///
/// | | |
/// |---|---|
/// | `call METHOD on RECIPIENT [if running] [, making COMM]` | converts the arguments, calls [`Calls`](crate::Calls), and raises its error |
/// | `tool METHOD [if tooling]` | the same, but only returns the error, as the tool interface does |
/// | `value METHOD -> TYPE` | calls a method that cannot fail |
#[macro_export]
macro_rules! export {
    ($abi:ty, $name:ident, $profiled:ident, ($($parameter:ident: $type:ty),*),
        call $method:ident on $recipient:ident $(($object:ident))? $(if $check:ident)? $(, making $made:ident)?) => {
        $crate::export!(@both $name, $profiled, ($($parameter: $type),*) -> i32 {
            if const { $crate::entry::may_wait(stringify!($name)) } {
                $crate::entry::note_call(&stringify!($name));
            }
            $crate::export!(@choose $method, $abi, $name, $method, ($($parameter: $type),*), $recipient$(($object))?,
            $crate::entry::call::<$abi>(stringify!($name), $crate::entry::Recipient::$recipient$(($object))?, || {
                $($crate::entry::$check()?;)?
                $(
                    // SAFETY: the program keeps the standard's rules for this parameter.
                    unsafe { $crate::entry::clear::<$abi>($made) };
                )?
                $crate::export!(@invoke $abi, $method, $($parameter),*)
            }))
        });
    };
    ($abi:ty, $name:ident, $profiled:ident, ($($parameter:ident: $type:ty),*), tool $method:ident $(if $check:ident)?) => {
        $crate::export!(@both $name, $profiled, ($($parameter: $type),*) -> i32 {
            $crate::entry::tool::<$abi>(stringify!($name), || {
                $($crate::Calls::<$abi>::$check()?;)?
                $crate::export!(@invoke $abi, $method, $($parameter),*)
            })
        });
    };
    ($abi:ty, $name:ident, $profiled:ident, ($($parameter:ident: $type:ty),*), value $method:ident -> $result:ty) => {
        $crate::export!(@both $name, $profiled, ($($parameter: $type),*) -> $result {
            $crate::entry::guard(stringify!($name), || $crate::Calls::<$abi>::$method($($parameter),*))
        });
    };
    // These methods have shortcuts.
    (@choose send, $($rest:tt)*) => { $crate::export!(@shortcut $($rest)*) };
    (@choose isend, $($rest:tt)*) => { $crate::export!(@shortcut $($rest)*) };
    (@choose recv, $($rest:tt)*) => { $crate::export!(@shortcut $($rest)*) };
    (@choose irecv, $($rest:tt)*) => { $crate::export!(@shortcut $($rest)*) };
    (@choose put, $($rest:tt)*) => { $crate::export!(@shortcut $($rest)*) };
    (@choose $other:ident, $abi:ty, $name:ident, $method:ident, $parameters:tt, $recipient:ident $(($object:ident))?, $general:expr) => {
        $general
    };
    (@shortcut $abi:ty, $name:ident, $method:ident, ($($parameter:ident: $type:ty),*), $recipient:ident($object:ident), $general:expr) => {{
        #[cold]
        #[inline(never)]
        extern "C" fn general($($parameter: $type),*) -> i32 {
            $general
        }
        // SAFETY: the program keeps the standard's rules for the parameters.
        match $crate::entry::guard(stringify!($name), #[inline(always)] || unsafe { $crate::Shortcuts::<$abi>::$method($($parameter),*) }) {
            Some(outcome) => $crate::entry::call::<$abi>(stringify!($name), $crate::entry::Recipient::$recipient($object), || outcome),
            None => general($($parameter),*),
        }
    }};
    (@invoke $abi:ty, $method:ident, $($parameter:ident),*) => {
        $crate::Calls::<$abi>::$method($(
            // SAFETY: the program keeps the standard's rules for this parameter.
            unsafe { $crate::Argument::<$abi, _>::convert($parameter, stringify!($parameter)) }?
        ),*)
    };
    // Neither symbol calls the other, so a tool may replace either.
    (@both $name:ident, $profiled:ident, ($($parameter:ident: $type:ty),*) -> $result:ty $body:block) => {
        const _: () = {
            extern "C" fn body($($parameter: $type),*) -> $result $body

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
                body($($parameter),*)
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $profiled($($parameter: $type),*) -> $result {
                body($($parameter),*)
            }
        };
    };
}

/// Whose handler a call's error goes to, unless its handle is invalid.
pub enum Recipient<A: Abi> {
    /// That of the object which the error has met, or else of `MPI_COMM_SELF`.
    Nobody,
    /// A communicator's, a window's or a session's.
    Object(Handle<A>),
    /// A file's.
    File(WideHandle<A>),
    /// That of `MPI_FILE_NULL`.
    Files,
    /// The handler that a new communicator is to have.
    NewComm(Handle<A>),
    /// The handler that a new session is to have.
    NewSession(Handle<A>),
}

/// Whether a report on a hang should know of this function. The frequent ones that only start or test something are spared that.
pub const fn may_wait(function: &str) -> bool {
    match function.as_bytes().split_at("MPI_".len()).1 {
        [b'I', b'n', b't', ..] => true,
        [b'I', ..] | [b'T', b'e', ..] | [b'P', b'u', b't', ..] | [b'G', b'e', b't', ..] | [b'S', b't', b'a', ..] => {
            false
        }
        _ => true,
    }
}

/// Runs the body of `function`, and gives its error to a handler.
#[inline(always)]
pub fn call<A: Abi>(function: &'static str, recipient: Recipient<A>, body: impl FnOnce() -> Result<()>) -> i32 {
    match guard(function, body) {
        Ok(()) => A::SUCCESS,
        Err(error) => raise(function, recipient, error),
    }
}

/// Runs the body of a function of the tool interface, whose codes are its own.
pub fn tool<A: Abi>(function: &'static str, body: impl FnOnce() -> Result<()>) -> i32 {
    guard(function, body).map_or_else(|error| raw::user_code(&error).unwrap_or(A::T_ERR_INVALID), |()| A::SUCCESS)
}

/// The body of a function that is exported only so that programs which name it can be loaded.
pub fn unsupported<A: Abi>(function: &'static str) -> i32 {
    call::<A>(function, Recipient::Nobody, || {
        Err(error!(UnsupportedOperation, "this is MPICH's own and not MPI's, and Ironrail does not have it"))
    })
}

/// Ends the job if `body` panics, whatever the error handler: the library's state can no longer be trusted.
#[inline(always)]
pub fn guard<T>(function: &'static str, body: impl FnOnce() -> T) -> T {
    #[cold]
    fn panicked(function: &str) -> ! {
        raw::abort(ErrorClass::Intern.code(), &format!("{function}: a fault in Ironrail itself (MPI_ERR_INTERN)"))
    }
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| panicked(function))
}

/// Has a call that fails leave `MPI_COMM_NULL` where its communicator would have gone.
///
/// # Safety
/// The pointer is null or writable.
pub unsafe fn clear<A: Abi>(comm: *mut Handle<A>) {
    if !comm.is_null() {
        // SAFETY: the caller's promise.
        unsafe { comm.write(Handle::new(A::COMM_NULL)) };
    }
}

/// Fails before `MPI_Init` and after `MPI_Finalize`.
#[inline(always)]
pub fn running() -> Result<()> {
    raw::runtime().map(drop)
}

#[cold]
#[inline(never)]
fn raise<A: Abi>(function: &'static str, recipient: Recipient<A>, error: Error) -> i32 {
    guard(function, || {
        let code = code::record::<A>(Some(function), &error);
        // SAFETY: the call that failed was using the handle, so no other thread is freeing its object.
        code::while_raising(code, || match unsafe { recipient.handler(&error) } {
            Some((handler, handle)) => handler.raise(handle, function, &error),
            None => raw::raise(function, &error),
        })
    })
}

impl<A: Abi> Recipient<A> {
    /// The handler, and the handle that it is to be given.
    ///
    /// # Safety
    /// No other thread frees the object.
    unsafe fn handler(self, error: &Error) -> Option<(ErrorHandler, usize)> {
        let of = |keeper: &Comm| (keeper.error_handler(), keeper.handle());
        let of_files =
            || (running().is_ok() && !raw::is_owned(error)).then(|| (Opened::default_handler(), A::FILE_NULL as usize));
        let given = |handler: Result<ErrorHandler>, kind, null: u32| {
            Some((handler.ok().filter(|it| it.check(kind).is_ok())?, null as usize))
        };
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Recipient::Nobody => None,
                Recipient::Object(handle) => (<&Comm>::convert(handle, "").map(of))
                    .or_else(|_| <&Win>::convert(handle, "").map(|win| (win.error_handler(), win.handle())))
                    .or_else(|_| <&Session>::convert(handle, "").map(|session| of(session.keeper())))
                    .ok(),
                Recipient::File(handle) => {
                    <&Opened>::convert(handle, "").map(|file| of(file.keeper())).ok().or_else(of_files)
                }
                Recipient::Files => of_files(),
                Recipient::NewComm(handler) => {
                    given(ErrorHandler::convert(handler, ""), ObjectKind::Comm, A::COMM_NULL)
                }
                Recipient::NewSession(handler) => {
                    given(ErrorHandler::convert(handler, ""), ObjectKind::Session, A::SESSION_NULL)
                }
            }
        }
    }
}
