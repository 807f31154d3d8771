//! MPI without types or lifetimes: the layer that holds the standard's rules, under both the C interface and the safe
//! API. It is public for the sake of language bindings, and unlike the rest of the crate may change in any release.
//!
//! Ranks, tags and counts come in as `i64`, unchecked, so that each binding only has to translate its own sentinels.
//! Calls return their errors and invoke no handler; a binding passes them on to [`Comm::raise`] or [`raise`].
//!
//! # Memory
//! The `unsafe` calls that take [`Data`] share one contract. The memory is valid for what the `Data` describes until
//! the operation completes. Until then nobody writes memory that is sent, and nobody reads or writes memory that is
//! received into. A [`Request`] that is active is not dropped: it is completed, freed or leaked. The [`Datatype`] need
//! only last for the call: a request keeps what it needs of it.

mod attribute;
mod buffered;
mod call;
mod collective;
mod comm;
mod completion;
mod context;
mod data;
mod derive;
mod envelope;
mod group;
mod handler;
mod host;
mod info;
mod inter;
mod operation;
mod packing;
mod point_to_point;
mod request;
mod runtime;
#[cfg(test)]
mod tests;
mod topology;
mod window;

pub use ironrail_datatype::{Datatype, Distribution, Operator, Order, Primitive, Slice, Spread};

pub use self::attribute::{Attribute, Attributes, CopyCallback, DeleteCallback, Key, ObjectKind};
pub use self::buffered::{Attachment, BSEND_OVERHEAD};
pub use self::call::{Call, Role, Root};
pub use self::collective::Blocks;
pub(crate) use self::comm::CommId;
pub use self::comm::{Comm, MAX_NAME_LEN, object_name};
pub use self::completion::{AnyOutcome, Reports, RequestArray};
pub use self::data::{Data, constructed};
pub use self::derive::SplitType;
pub use self::envelope::{Destination, MAX_TAG, SendMode, Source, Status};
pub use self::group::{Comparison, Group, RankRange};
pub use self::handler::{ErrorCallback, ErrorHandler, raise};
pub use self::host::{library_version, processor_name, wtick, wtime};
pub use self::info::{Info, MAX_INFO_KEY_LEN, MAX_INFO_VALUE_LEN};
pub use self::operation::{Operation, SharedFunction, UserFunction, reduce_local};
pub use self::packing::{Packed, Representation};
pub use self::point_to_point::Message;
pub use self::request::Request;
pub use self::runtime::{Runtime, ThreadLevel, abort, finalize, init, is_finalized, is_initialized, runtime};
pub use self::topology::{Arcs, Graph, Grid, Shape, Topology, balance};
pub use self::window::{Access, Accumulation, Assertions, Flavour, LockKind, Segment, Target, Window, WindowMemory};
