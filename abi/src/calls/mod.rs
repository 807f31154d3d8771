//! One method for each function, named as in the table but in lower case.

#[macro_use]
mod forms;

mod accesses;
mod attributes;
mod buffers;
mod collectives;
mod communicators;
mod constructors;
mod datatypes;
mod environment;
mod epochs;
mod error_codes;
mod errors;
mod faults;
mod generalized;
mod groups;
mod info;
mod interface;
mod io;
mod memory;
mod neighbours;
mod packing;
mod partitioned;
mod point_to_point;
mod predefined_types;
mod processes;
mod reductions;
mod request_arrays;
mod requests;
mod sessions;
mod statuses;
mod tools;
mod topologies;
mod windows;

use std::marker::PhantomData;

pub(crate) use self::io::Opened;
pub(crate) use self::reductions::UserOperation;
pub(crate) use self::windows::Win;

/// MPI's functions, for the ABI `A`. The type of each parameter chooses its [conversion](crate::Argument).
pub struct Calls<A>(PhantomData<A>);
