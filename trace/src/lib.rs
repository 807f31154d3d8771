//! Traces of a program's MPI calls: recording them, and reading them back.
//!
//! ```text
//! FOLDER/rank-3.notes      who and where the rank is, its clock, and how it calls its collectives
//! FOLDER/rank-3.0.events   16-byte records, one file for each thread that is in MPI at a time
//! ```
//!
//! Events are stored through a shared mapping of the file, so they are the kernel's at once and outlast the process.

mod call;
mod clock;
mod echo;
mod journal;
mod note;
mod reader;
mod record;
mod recorder;

pub use call::{Activity, Call};
pub use note::{Form, Habit, Identity, is_trace_file};
pub use reader::{Collective, Event, Events, Rank, Trace, Transfer};
pub use recorder::{HabitId, Span, begin, collective, declare, end, enter, flow, is_on};
