//! Jobs that survive their ranks, and jobs that hang.
//!
//! | File | Its job |
//! |---|---|
//! | `sentry` | The thread that listens to the launcher, and what it has heard |
//! | `agreement` | Decisions that all survivors share |
//! | `recovery` | The calls of user-level failure mitigation (ULFM) |
//! | `vigil` | Receives that a death interrupts, or whose types are checked |
//! | `standing` | What this rank waits for |

mod agreement;
mod recovery;
mod sentry;
mod standing;
mod vigil;

pub(super) use self::recovery::Losses;
pub(super) use self::sentry::Sentry;
pub(crate) use self::sentry::note_failure;
pub use self::standing::note_call;
pub(super) use self::vigil::Vigil;
