//! Remote access to exposed memory, written once above the channels.
//!
//! A rank [exposes](crate::Endpoint::expose) memory, and sends its [`Handle`] to its peers. They reach it from a
//! [`Service`], which lives in the engine and so goes on while the program computes.
//!
//! ```text
//!   program ── tell, with ──▶ Service ── Port ──▶ a stream for each peer ─┬─ adapter: write, read, atomic
//!                                ▲                                        └─ packets ──▶ the target's engine
//!                                └──────────── completions and packets ◀─────────────────────┘
//! ```
//!
//! # Order
//! These rules hold for one service and one peer.
//! - Packets arrive in the order in which they were sent, and atomics on one exposure apply in that order.
//! - A [release](Order::Release) takes effect after all earlier puts, gets, atomics and
//!   [flushed](Delivery::flushed) packets.
//! - Nothing else is ordered. A put is visible to others only after a [remote flush](Flush::Remote) or a release.
//!
//! Between ranks of one host, [`SharedMemory`] and [`Neighbour`] are quicker, and need no engine.

mod copy;
pub(crate) mod emulation;
mod exposure;
mod forward;
mod hub;
mod issue;
mod port;
mod renewal;
mod room;
mod service;
mod shared;
mod stream;
mod traffic;

pub(crate) use self::emulation::{FIRST_KIND, service_header};
pub use self::exposure::{Exposure, Handle, Pinning, Reach, Target};
pub(crate) use self::hub::Hub;
pub use self::port::{Delivery, Flush, MAX_PACKET, Order, Port, Token};
pub(crate) use self::renewal::Renewals;
pub use self::service::{Installed, Promise, Service};
pub use self::shared::SharedMemory;
pub(crate) use self::stream::{FlightId, StreamId};
pub use crate::channel::shm::{Doorbells, Neighbour};
pub use crate::fabric::Atomic;
pub use crate::helper::Need;
