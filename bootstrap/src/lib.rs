//! Settings, and how a rank finds its job.
//!
//! [`join`] connects a process to the launcher that started it, or makes it a job of one rank. The [`Job`] that it
//! returns says where the other ranks are, and carries the few small values that they need to reach each other.
//!
//! ```
//! let job = ironrail_bootstrap::join()?;
//! job.publish("address", b"here")?;
//! job.barrier(&mut || {})?;
//! assert_eq!(job.lookup(job.rank(), "address")?.as_deref(), Some(&b"here"[..]));
//! job.finalize()?;
//! # Ok::<(), ironrail_bootstrap::Error>(())
//! ```

mod card;
mod error;
mod exit;
mod gathering;
pub mod hotline;
mod in_process;
mod job;
mod launcher;
pub mod pmi;
mod pmix;
mod reunion;
pub mod settings;
mod thread;
mod warning;

pub use error::Error;
pub use exit::exit_status;
pub use gathering::Gathering;
pub use in_process::in_process;
pub use job::{HostId, Job, MAX_KEY_LEN, MAX_RANKS};
pub use launcher::{LAUNCHER_VARIABLE, PARENT_VARIABLE, is_launched, join};
pub use reunion::Reunion;
pub use settings::{
    ChannelKind, ChannelSet, Noncontiguous, RcSettings, Rendezvous, RmaSettings, Settings, TransportSettings,
};
pub use thread::spawn_thread;
pub use warning::warn;
