//! MPI on RDMA verbs and shared memory, with a safe Rust API.
//!
//! [`run`] joins the job and hands over its [`Communicator`]. Start the program with `mpiexec -n 4 ./program`, or by
//! itself as a job of one rank.
//!
//! ```
//! use ironrail::op::Sum;
//!
//! fn main() -> ironrail::Result<()> {
//!     ironrail::run(|world| {
//!         let (rank, size) = (world.rank(), world.size());
//!
//!         // Pass a value round the ring.
//!         let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
//!         let mut neighbour = 0;
//!         world.send_receive(&rank, right, 0, &mut neighbour, left, 0)?;
//!         assert_eq!(neighbour, left);
//!
//!         assert_eq!(world.all_reduce_value(1, Sum)?, size);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | send and receive | [`Communicator::send`], [`receive`](Communicator::receive), [`receive_vec`](Communicator::receive_vec) |
//! | send a struct | [`#[derive(Element)]`](trait@Element) |
//! | send a column, a face or a block of an array | [`View`], [`ViewMut`] |
//! | overlap, with borrowed buffers | [`Communicator::scope`] |
//! | overlap, with owned buffers | [`Communicator::start_send`], [`Request`], [`Persistent`] |
//! | await, on any executor | [`Completion`] |
//! | send parts as threads finish them | [`Communicator::partitioned_send`] |
//! | wait for any, some or all | [`RequestSet`] |
//! | reduce | [`Communicator::all_reduce`] and its kin, with an operation from [`op`] |
//! | overlap a collective, or repeat one | [`Communicator::start`], [`Communicator::plan`] |
//! | exchange with neighbours | [`Communicator::create_grid`], [`create_graph`](Communicator::create_graph) |
//! | read and write another rank's memory | [`Window`] |
//! | work with some of the ranks | [`Communicator::split`], [`connect`](Communicator::connect), [`Group`] |
//! | start or reach another job | [`Communicator::spawn`], [`Port`] |
//! | go on when a rank dies | [`Communicator::revoke`], [`shrink`](Communicator::shrink), [`agree`](Communicator::agree) |
//! | be checkpointed | [`Communicator::quiesce`] |
//! | read and write a file together | the crate `ironrail-io` |

#[doc(hidden)]
#[path = "structure.rs"]
pub mod __derive;
mod buffer;
mod collective;
mod communicator;
mod dynamic;
mod element;
mod envelope;
mod error;
mod fault;
mod future;
mod group;
mod info;
mod inter;
mod message;
pub mod op;
mod partitioned;
mod persistent;
mod point_to_point;
pub mod raw;
mod request;
mod request_set;
mod run;
mod scope;
mod topology;
mod view;
mod window;

pub use ironrail_derive::Element;
pub use num_complex::Complex;

pub use self::buffer::{Buffer, BufferMut, Contiguous, OwnedBuffer};
pub use self::collective::{Collective, Later, Now, Parts, PersistentCollective, Planner, Root, Timing};
pub use self::communicator::{Communicator, DuplicateRequest};
pub use self::dynamic::{Port, Program};
pub use self::element::{Element, Located};
pub use self::envelope::{Any, Destination, Source, Status, TagFilter};
pub use self::error::{Error, ErrorClass, Result};
pub use self::future::Completion;
pub use self::group::Group;
pub use self::info::Info;
pub use self::message::Message;
pub use self::partitioned::{Partition, PartitionedReceive, PartitionedSend};
pub use self::persistent::Persistent;
pub use self::raw::{Assertions, Comparison, Flavour, MAX_TAG, SendMode, processor_name};
pub use self::request::Request;
pub use self::request_set::{Pending, RequestSet};
pub use self::run::run;
pub use self::scope::{Scope, ScopedRequest};
pub use self::topology::{Edges, Grid, balanced_sides};
pub use self::view::{OwnedView, Place, Ranges, Strided, View, ViewMut};
pub use self::window::{Active, Epoch, Exposure, Lock, Memory, Passive, Target, Transfer, Window};

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct Guide;
