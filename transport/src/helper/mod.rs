//! The helper: a thread that stands in for a program that has left MPI with transfers unfinished.
//!
//! | File | Its job |
//! |---|---|
//! | `duty` | What a thread that leaves MPI arranges |
//! | `shift` | What the helper does when it wakes |
//! | `post` | The few words that the two share. Neither ever waits for the other |
//! | `alarm` | What the helper sleeps on |
//! | `thread` | Its start, its scheduling policy and its end |

mod alarm;
mod duty;
mod post;
mod shift;
#[cfg(all(test, loom))]
mod tests;
mod thread;

pub(crate) use self::alarm::SystemAlarm;
pub use self::duty::Need;
pub(crate) use self::duty::{Charge, Duty, GRACE_POLLS};
pub(crate) use self::post::Post;
pub(crate) use self::thread::Helper;
