//! One-sided communication: windows, their epochs, and the operations on them.
//!
//! ```text
//!                    ┌─ mapped memory, and nothing pending ──▶ a copy, by the calling thread
//!   Window::put ──▶ checks ─ a few bytes alone, to a neighbour ──▶ a copy by its poll, which that thread waits for
//!                    │                                             ┌─▶ a copy between processes
//!                    └─ otherwise ──▶ Agent ──▶ the target's Lane ─┼─▶ an RDMA write
//!                                  (in the engine)                 └─▶ a parcel, which the target's Agent unpacks
//! ```
//!
//! A [`Window`] is what the program's threads see: it keeps the epochs and checks the arguments. Whatever cannot be
//! done at once goes to its agent, which lives in the transport's engine, and so goes on under the helper thread.
//!
//! ```
//! use ironrail_bootstrap::{Settings, in_process};
//! use ironrail_datatype::Buffer;
//! use ironrail_onesided::{Assertions, Hints, LockKind, Memory, Place, Window};
//! use ironrail_transport::{Endpoint, Rank, Team};
//!
//! let settings = Settings::default();
//! let endpoint = Endpoint::open(in_process(&[0]).remove(0), &settings).unwrap();
//! let team = Team::new(endpoint.world().members().clone(), Rank(0), endpoint.new_context());
//! // SAFETY: the window has memory of its own.
//! let window = unsafe { Window::new(&endpoint, &settings, team, Memory::Allocated(64), 8, Hints::default()) }.unwrap();
//!
//! let mut word = 7u64;
//! let place = Place { rank: Rank(0), displacement: 3, layout: Buffer::bytes(std::ptr::null_mut(), 8) };
//! window.lock(LockKind::Exclusive, Rank(0), Assertions::empty()).unwrap();
//! // SAFETY: the word outlives the epoch.
//! unsafe { window.put(Buffer::bytes((&raw mut word).cast(), 8), place) }.unwrap();
//! window.unlock(Rank(0)).unwrap();
//! // SAFETY: the window holds eight words.
//! assert_eq!(unsafe { *window.base().cast::<u64>().add(3) }, 7);
//! ```

mod accumulate;
mod agent;
mod control;
mod dynamic;
mod error;
mod habit;
mod hints;
mod lock;
mod nesting;
mod site;
#[cfg(all(test, not(loom)))]
mod testing;
mod window;

pub use accumulate::{Operation, Update};
pub use error::{Class, Error, Result};
pub use hints::{AccumulateOrder, Hints};
pub use lock::LockKind;
pub use site::Flavour;
pub use window::{Assertions, Memory, Place, Segment, Window};
