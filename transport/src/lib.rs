//! Tagged messages, and [remote] access to memory, between the ranks of a job, over shared memory and RDMA verbs.
//!
//! An [`Endpoint`] is a rank's connection to its job, and a [`Team`] addresses its peers.
//!
//! ```
//! use ironrail_bootstrap::{Settings, in_process};
//! use ironrail_datatype::Buffer;
//! use ironrail_transport::{Endpoint, Lane, Mode, Rank, Tag};
//!
//! let ranks = in_process(&[0, 0]).into_iter().map(|job| {
//!     std::thread::spawn(|| {
//!         let endpoint = Endpoint::open(job, &Settings::default()).unwrap();
//!         let world = endpoint.world();
//!         let mut word = if world.rank() == Rank(0) { *b"ping" } else { [0; 4] };
//!         let buffer = Buffer::bytes(word.as_mut_ptr(), word.len());
//!         if world.rank() == Rank(0) {
//!             let route = world.route(Lane::PointToPoint, Rank(1), Tag(7)).unwrap();
//!             // SAFETY: `word` outlives the call.
//!             unsafe { endpoint.send(route, buffer, Mode::Standard) }.unwrap();
//!         } else {
//!             let anything = world.pattern(Lane::PointToPoint, None, None).unwrap();
//!             // SAFETY: as above.
//!             assert_eq!(unsafe { endpoint.receive(anything, buffer) }.unwrap().tag, Tag(7));
//!         }
//!         endpoint.close().unwrap();
//!         word
//!     })
//! });
//! assert!(ranks.collect::<Vec<_>>().into_iter().all(|rank| rank.join().unwrap() == *b"ping"));
//! ```

mod bedroom;
mod channel;
mod counters;
mod endpoint;
mod engine;
mod error;
mod fabric;
#[cfg(feature = "strict")]
#[doc(hidden)]
pub mod fuzzing;
mod handover;
mod helper;
mod matching;
mod meeting;
mod ownership;
mod protocol;
pub mod remote;
mod request;
mod secret;
mod sync;
mod team;

pub use channel::tcp::tcp_addresses;
pub use endpoint::{Annex, AnnexDraft, Attendance, Endpoint, Survey};
pub use engine::Task;
pub use error::{Error, Result};
#[cfg(feature = "strict")]
pub use fabric::strict;
pub use protocol::{Message, Mode};
pub use request::{Request, Status};
pub use secret::random_bytes;
pub use team::{ContextId, Lane, Members, Pattern, PeerId, Rank, Route, Tag, Team};

/// Parts of the engine that have benchmarks of their own. They are not part of the interface.
#[doc(hidden)]
pub mod internals {
    pub use crate::channel::Header;
    pub use crate::channel::shm::ring;
    pub use crate::matching::{Envelope, Posted, Selector, Unexpected};
}
