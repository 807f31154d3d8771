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

mod accord;
mod attribute;
mod audit;
pub mod bridge;
mod buffered;
mod call;
mod collective;
mod comm;
mod completion;
mod context;
mod data;
mod derive;
mod dynamic;
mod envelope;
mod fault;
mod group;
mod handler;
mod host;
mod info;
mod inter;
mod life;
mod operation;
mod packing;
mod partitioned;
mod point_to_point;
mod probe;
mod reactor;
mod request;
mod runtime;
mod session;
mod shortcut;
mod strays;
#[cfg(test)]
mod tests;
mod topology;
mod window;

pub use ironrail_bootstrap::settings::Description as Setting;
pub use ironrail_datatype::{Datatype, Distribution, Operator, Order, Primitive, Slice, Spread};

pub use self::attribute::{Attribute, Attributes, CopyCallback, DeleteCallback, Key, ObjectKind};
pub use self::buffered::{Attachment, BSEND_OVERHEAD, Budget};
pub use self::call::{Call, Role, Root};
pub use self::collective::Blocks;
pub(crate) use self::comm::CommId;
pub use self::comm::{Comm, MAX_NAME_LEN, object_name};
pub use self::completion::{AnyOutcome, Reports, RequestArray};
pub use self::data::{Data, constructed};
pub use self::derive::{RESOURCE_KEY, SHARED_MEMORY, SplitType};
pub use self::dynamic::{MAX_PORT_NAME_LEN, Program};
pub use self::envelope::{Destination, MAX_TAG, SendMode, Source, Status};
pub use self::fault::note_call;
pub(crate) use self::fault::note_failure;
pub use self::group::{Comparison, Group, RankRange};
pub use self::handler::{ErrorCallback, ErrorHandler, is_owned, raise, user_code, with_user_code};
pub use self::host::{library_version, processor_name, wtick, wtime};
pub use self::info::{Info, MAX_INFO_KEY_LEN, MAX_INFO_VALUE_LEN, MEMORY_KINDS};
pub use self::life::{
    abort, finalize, has_sessions, init, is_finalized, is_initialized, override_setting, running, runtime, settings,
};
pub(crate) use self::life::{end_world, init_private};
pub use self::operation::{Operation, SharedFunction, UserFunction, reduce_local};
pub use self::packing::{Packed, Representation};
pub use self::partitioned::Partitions;
pub use self::probe::Message;
pub(crate) use self::reactor::Watch;
pub use self::request::{Activity, Request};
pub use self::runtime::{Chore, Runtime, ThreadLevel};
pub use self::session::Session;
pub use self::shortcut::Run;
pub use self::topology::{Arcs, Graph, Grid, Shape, Topology, balance};
pub use self::window::{Access, Accumulation, Assertions, Flavour, LockKind, Segment, Target, Window, WindowMemory};
