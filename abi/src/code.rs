//! Error codes. One is a class plus the number under which its message is kept, so that `MPI_Error_string` can say
//! what went wrong and not only what kind of thing did.

use std::cell::Cell;

use ironrail::{Error, ErrorClass, Result};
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

/// A code for `error`, whose message is kept until newer errors have taken all the numbers.
#[cold]
pub(crate) fn record<A: Abi>(function: Option<&str>, error: &Error) -> i32 {
    let message = function.map_or_else(|| error.to_string(), |function| format!("{function}: {error}"));
    let mut messages = MESSAGES.lock();
    let mut number = 0;
    if error.class() != ErrorClass::InStatus {
        number = NUMBERS.start + messages.recorded % NUMBERS.len();
        messages.recorded += 1;
    }
    messages.by_number[number] = Some((error.class(), message));
    (number as i32) << CLASS_BITS | A::class_code(error.class())
}

/// The class and the message of a code, or `None` for `MPI_SUCCESS`.
pub(crate) fn explain<A: Abi>(code: i32) -> Result<Option<(ErrorClass, String)>> {
    if code == A::SUCCESS {
        return Ok(None);
    }
    let number = (code >> CLASS_BITS) as usize;
    let class = ErrorClass::ALL.iter().find(|&&class| A::class_code(class) == code & ((1 << CLASS_BITS) - 1));
    let Some(&class) = class.filter(|_| number == 0 || NUMBERS.contains(&number)) else {
        return Err(error!(Arg, "{code} is not an error code that MPI has returned"));
    };
    let kept = MESSAGES.lock().by_number[number].clone().filter(|(kept, _)| *kept == class);
    Ok(kept.or_else(|| Some((class, format!("{} ({})", class.description(), class.name())))))
}

/// Runs `raise`, in which a handler of the program's finds `code` through [`being_raised`].
pub(crate) fn while_raising(code: i32, raise: impl FnOnce()) {
    RAISING.set(code);
    raise();
}

/// The code to give to a handler of the program's.
pub(crate) fn being_raised() -> i32 {
    RAISING.get()
}
