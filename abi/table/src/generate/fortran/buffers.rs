//! What `mpi_f08` may do with an array section that has gaps. `abi/fortran/bindings/section.rs` does it.

use super::Procedure;
use crate::{Direction, Parameter};

/// The ways of passing a section, in the order in which they are tried. With neither, it must be contiguous.
pub(super) struct Means {
    /// The count and the datatype, which a datatype of the section can stand in for.
    pub described_by: Option<[&'static Parameter; 2]>,
    /// Those that say how long it must be, where one pair does on every rank.
    pub sized_by: Option<[&'static Parameter; 2]>,
    /// Whether a contiguous copy will do.
    pub may_copy: bool,
}

/// Whether the library may use a buffer after the call has returned, or take its address for that.
pub(super) fn outlives_the_call(procedure: Procedure) -> bool {
    let name = procedure.function.name;
    ["request", "win"].iter().any(|kind| procedure.find(kind).is_some())
        || ["attach", "_begin", "_end", "address"].iter().any(|part| name.contains(part))
}

/// `None` if only the section's first element matters.
pub(super) fn means(procedure: Procedure, buffer: &Parameter) -> Option<Means> {
    let name = procedure.function.name;
    if name.ends_with("_end")
        || ["Get_address", "Free_mem", "Win_detach", "Fetch_and_op", "Compare_and_swap"].contains(&name)
    {
        return None;
    }
    let mut following = procedure.c_parameters().skip_while(|parameter| parameter.name != buffer.name).skip(1);
    let is = |parameter: &&Parameter, kind| parameter.kind.name == kind && !parameter.array;
    let pair = following.next().filter(|it| is(it, "count")).zip(following.next().filter(|it| is(it, "datatype")));
    // The others have a block for each rank, or one datatype for two buffers.
    let is_one_message =
        !["gather", "scatter", "alltoall", "reduce", "scan"].iter().any(|it| name.to_lowercase().contains(it));
    // A copy is put back when its request completes, and a partition leaves before that.
    let has_own_request = procedure.find("request").is_some_and(|request| request.direction == Direction::Out)
        && procedure.find("win").is_none()
        && !["Psend_init", "Precv_init"].contains(&name);
    let described_by = pair.filter(|_| is_one_message).map(<[_; 2]>::from);
    let is_vector = ["allreduce", "scan", "reduce_local"].iter().any(|it| name.to_lowercase().contains(it));
    let shared = procedure.find("count").zip(procedure.find("datatype")).filter(|_| is_vector).map(<[_; 2]>::from);
    Some(Means {
        described_by,
        sized_by: described_by.or(shared),
        may_copy: has_own_request || !outlives_the_call(procedure),
    })
}
