//! The boundary with C, which neither an error nor a panic crosses.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ironrail::{Error, ErrorClass, Result, raw};

use crate::calls::Win;
use crate::{Abi, Argument, Handle, code};

/// Defines a function's `MPI_` and `PMPI_` symbols. After the parameters comes what it does:
///
/// | | |
/// |---|---|
/// | `call METHOD [on OBJECT] [if running]` | converts the arguments, calls [`Calls`](crate::Calls), and raises its error |
/// | `value METHOD -> TYPE` | calls a method that cannot fail |
/// | `missing [on OBJECT]` | raises `MPI_ERR_UNSUPPORTED_OPERATION` |
/// | `declined` | returns that error, and calls no handler |
#[macro_export]
macro_rules! export {
    ($abi:ty, $name:ident, $profiled:ident, ($($parameter:ident: $type:ty),*),
        call $method:ident $(on $object:ident)? $(if $check:ident)?) => {
        $crate::export!(@both $name, $profiled, ($($parameter: $type),*) -> i32 {
            $crate::entry::call::<$abi>(stringify!($name), None$(.or(Some($object)))?, || {
                $($crate::entry::$check()?;)?
                $crate::Calls::<$abi>::$method($(
                    // SAFETY: the program keeps the standard's rules for this parameter.
                    unsafe { $crate::Argument::<$abi, _>::convert($parameter, stringify!($parameter)) }?
                ),*)
            })
        });
    };
    ($abi:ty, $name:ident, $profiled:ident, ($($parameter:ident: $type:ty),*), value $method:ident -> $result:ty) => {
        $crate::export!(@both $name, $profiled, ($($parameter: $type),*) -> $result {
            $crate::entry::guard(stringify!($name), || $crate::Calls::<$abi>::$method($($parameter),*))
        });
    };
    ($abi:ty, $name:ident, $profiled:ident, ($($parameter:ident: $type:ty),*), missing $(on $object:ident)?) => {
        $crate::export!(@both $name, $profiled, ($($parameter: $type),*) -> i32 {
            let _ = ($($parameter,)*);
            $crate::entry::missing::<$abi>(stringify!($name), None$(.or(Some($object)))?)
        });
    };
    ($abi:ty, $name:ident, $profiled:ident, $parameters:tt, declined) => {
        $crate::export!(@both $name, $profiled, () -> i32 { $crate::entry::declined::<$abi>(stringify!($name)) });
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

/// Runs the body of `function`, and gives its error to the handler of `object`, a communicator or a window.
#[inline(always)]
pub fn call<A: Abi>(function: &'static str, object: Option<Handle<A>>, body: impl FnOnce() -> Result<()>) -> i32 {
    match guard(function, body) {
        Ok(()) => A::SUCCESS,
        Err(error) => raise(function, object, error),
    }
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

/// Fails before `MPI_Init` and after `MPI_Finalize`.
#[inline(always)]
pub fn running() -> Result<()> {
    raw::runtime().map(drop)
}

/// Raises the error of a function that is not implemented.
#[cold]
#[inline(never)]
pub fn missing<A: Abi>(function: &'static str, object: Option<Handle<A>>) -> i32 {
    raise(function, object, unsupported())
}

/// The error code of a function that is not implemented.
#[cold]
#[inline(never)]
pub fn declined<A: Abi>(function: &'static str) -> i32 {
    guard(function, || code::record::<A>(Some(function), &unsupported()))
}

fn unsupported() -> Error {
    error!(
        UnsupportedOperation,
        "Ironrail does not implement this function; `ironrail info --missing` lists what is missing"
    )
}

#[cold]
#[inline(never)]
fn raise<A: Abi>(function: &'static str, object: Option<Handle<A>>, error: Error) -> i32 {
    guard(function, || {
        let code = code::record::<A>(Some(function), &error);
        // SAFETY: the call that failed was using this object, so no other thread is freeing it.
        let (comm, win) = object.map_or((None, None), |object| unsafe {
            (<&raw::Comm>::convert(object, "comm").ok(), <&Win>::convert(object, "win").ok())
        });
        code::while_raising(code, || match (comm, win) {
            (Some(comm), _) => comm.raise(function, &error),
            (_, Some(win)) => win.raise(function, &error),
            (None, None) => raw::raise(function, &error),
        });
        code
    })
}
