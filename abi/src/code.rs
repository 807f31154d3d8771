//! Error codes. One is a class plus the number under which its message is kept, so that `MPI_Error_string` can say
//! what went wrong and not only what kind of thing did.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::Display;

use ironrail::{Error, ErrorClass, Result, raw};
use parking_lot::Mutex;

use crate::Abi;

const CLASS_BITS: u32 = 7;

/// The numbers in use. They keep codes above those of the tool interface, and no higher than `MPI_ERR_LASTCODE`.
const NUMBERS: std::ops::Range<usize> = 8..128;

/// The latest errors. Number 0, which leaves a code equal to its class, is for `MPI_ERR_IN_STATUS`: programs compare
/// with that one directly.
struct Messages {
    by_number: [Option<(ErrorClass, String)>; NUMBERS.end],
    recorded: usize,
}

static MESSAGES: Mutex<Messages> = Mutex::new(Messages { by_number: [const { None }; _], recorded: 0 });

thread_local! {
    static RAISING: Cell<i32> = const { Cell::new(0) };
}

fn class_code<A: Abi>(class: ErrorClass) -> i32 {
    A::CLASSES.iter().find(|&&(_, name)| name == class.name()).map_or(A::ERR_OTHER, |&(number, _)| number)
}

/// A code for `error`, whose message is kept until newer errors have taken all the numbers.
#[cold]
pub(crate) fn record<A: Abi>(function: Option<&str>, error: &Error) -> i32 {
    if let Some(code) = raw::user_code(error) {
        return code;
    }
    let message = function.map_or_else(|| error.to_string(), |function| format!("{function}: {error}"));
    let mut messages = MESSAGES.lock();
    let mut number = 0;
    if error.class() != ErrorClass::InStatus {
        number = NUMBERS.start + messages.recorded % NUMBERS.len();
        messages.recorded += 1;
    }
    messages.by_number[number] = Some((error.class(), message));
    (number as i32) << CLASS_BITS | class_code::<A>(error.class())
}

/// The number of a code's class, and its message.
pub(crate) fn explain<A: Abi>(code: i32) -> Result<(i32, Vec<u8>)> {
    if let Some(added) = ADDED.lock().codes.get(&code) {
        return Ok((added.class, added.text.clone().unwrap_or_default()));
    }
    if code == A::SUCCESS {
        return Ok((code, "no error (MPI_SUCCESS)".into()));
    }
    let number = (code >> CLASS_BITS) as usize;
    let class = ErrorClass::ALL.iter().find(|&&class| class_code::<A>(class) == code & ((1 << CLASS_BITS) - 1));
    let Some(&class) = class.filter(|_| number == 0 || NUMBERS.contains(&number)) else {
        return Err(error!(Arg, "{code} is not an error code that MPI has returned"));
    };
    let kept = MESSAGES.lock().by_number[number].clone().filter(|(kept, _)| *kept == class);
    let text = kept.map_or_else(|| format!("{} ({})", class.description(), class.name()), |(_, text)| text);
    Ok((class_code::<A>(class), text.into()))
}

/// The error that a code from the program stands for. A code that the program has added is passed on as it is.
pub(crate) fn error_of<A: Abi>(code: i32, cause: impl Display) -> Error {
    let number = explain::<A>(code).ok().map(|(class, _)| class);
    let class = ErrorClass::ALL
        .iter()
        .copied()
        .find(|&class| Some(class_code::<A>(class)) == number)
        .unwrap_or(ErrorClass::Other);
    match ADDED.lock().codes.get(&code).map(|added| &added.text) {
        Some(Some(text)) => {
            raw::with_user_code(Error::new(class, format_args!("{cause}: {}", String::from_utf8_lossy(text))), code)
        }
        Some(None) => raw::with_user_code(Error::new(class, cause), code),
        None => Error::new(class, cause),
    }
}

/// What the result of the program's function `callback` means for the call that ran it.
pub(crate) fn verdict<A: Abi>(code: i32, callback: impl Display) -> Result<()> {
    if code == A::SUCCESS { Ok(()) } else { Err(error_of::<A>(code, format_args!("{callback} returned {code}"))) }
}

/// The classes and codes that the program has added. They count up from `MPI_ERR_LASTCODE`, and none is used again.
pub(crate) struct Additions {
    pub codes: BTreeMap<i32, Added>,
    pub count: i32,
}

pub(crate) struct Added {
    /// Its own number, if it is a class.
    pub class: i32,
    pub text: Option<Vec<u8>>,
}

pub(crate) static ADDED: Mutex<Additions> = Mutex::new(Additions { codes: BTreeMap::new(), count: 0 });

/// `MPI_LASTUSEDCODE`.
pub(crate) fn last_class<A: Abi>() -> i32 {
    ADDED.lock().codes.iter().rfind(|&(&code, added)| added.class == code).map_or(A::ERR_LASTCODE, |(&code, _)| code)
}

/// Runs `raise`, in which a handler of the program's is [given](lend) `code`. Gives the code as that has left it.
pub(crate) fn while_raising(code: i32, raise: impl FnOnce()) -> i32 {
    let outer = RAISING.replace(code);
    raise();
    RAISING.replace(outer)
}

/// Lets a handler of the program's see, and change, the code that the failed call will return.
pub(crate) fn lend(handler: impl FnOnce(&mut i32)) {
    let mut code = RAISING.get();
    handler(&mut code);
    RAISING.set(code);
}
