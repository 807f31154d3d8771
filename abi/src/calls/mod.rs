//! One method for each function that is implemented, named as in the table but in lower case.

#[macro_use]
mod forms;

mod accesses;
mod attributes;
mod collectives;
mod communicators;
mod constructors;
mod datatypes;
mod environment;
mod epochs;
mod errors;
mod groups;
mod info;
mod memory;
mod neighbours;
mod packing;
mod point_to_point;
mod predefined_types;
mod reductions;
mod requests;
mod statuses;
mod topologies;
mod windows;

use std::marker::PhantomData;

pub(crate) use self::reductions::UserOperation;
pub(crate) use self::windows::Win;

/// MPI's functions, for the ABI `A`. The type of each parameter chooses its [conversion](crate::Argument).
pub struct Calls<A>(PhantomData<A>);
