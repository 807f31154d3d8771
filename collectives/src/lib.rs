//! Collective operations on a team.
//!
//! ```text
//! Collectives::allreduce ─► selection ─┬─► Recipe ─► cache ─► Schedule ─┬─► messages: now, or as a Plan
//!           │                          │                                └─► pigeonholes: RDMA writes
//!           │                          ├─► the hall: memory that one host's ranks share
//!           ▼                          ├─► multicast
//!   the call's memory, as Operands     └─► a component
//! ```
//!
//! Most algorithms are functions that write down one rank's steps. The steps name places, such as "block 3 of the
//! output", and no address, count or datatype, so one cached schedule serves every call, blocking or not.
//!
//! Reductions combine in rank order unless the operation is a predefined one, and all ranks get the same bits.

mod algorithm;
mod arguments;
mod cache;
mod catalogue;
mod component;
mod dispatch;
mod error;
mod executor;
mod form;
mod hall;
mod layout;
mod library;
mod logbook;
mod multicast;
mod operands;
mod pigeonholes;
mod plan;
mod schedule;
mod scratch;
mod selection;
mod team;
#[cfg(all(test, not(loom)))]
mod tests;
mod traffic;

pub use arguments::{Blocks, Neighbours, Operation, Reduction, SharedFunction};
pub use catalogue::{Algorithm, Kind, Set};
pub use component::{Component, Graph, Setting};
pub use error::{Error, Result};
pub use form::{Form, Halves, Life};
pub use library::{Draft, Library, Supposition};
pub use plan::Plan;
pub use selection::{Forced, Rule, Table};
pub use team::Collectives;
pub use traffic::Traffic;
