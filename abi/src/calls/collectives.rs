//! The collectives that move data.

use ironrail::Result;
use ironrail::raw::{Blocks, Data, Role, Root};

use crate::argument::{Address, Array, Integer};
use crate::handle::DeferredType;
use crate::{Abi, Handle};

collectives! {
    barrier, ibarrier, barrier_init() |call| {
        call.barrier()
    }

    bcast, ibcast, bcast_init(buffer: Address<A>, count: i64, datatype: DeferredType<A>, root: Root) |call| {
        let is_used = call.role(root)? != Role::Bystander;
        call.broadcast(if is_used { buffer.data(count, datatype.get()?)? } else { Data::NONE }, root)
    }

    gather, igather, gather_init(
        sendbuf: Address<A>, sendcount: i64, sendtype: DeferredType<A>,
        recvbuf: Address<A>, recvcount: i64, recvtype: DeferredType<A>, root: Root
    ) |call| {
        let role = call.role(root)?;
        let send = block_in(role, &sendbuf, sendcount, &sendtype)?;
        call.gather(send, if role.has_all() { uniform(&recvbuf, recvcount, &recvtype)? } else { Blocks::UNUSED }, root)
    }

    gatherv, igatherv, gatherv_init(
        sendbuf: Address<A>, sendcount: i64, sendtype: DeferredType<A>,
        recvbuf: Address<A>, recvcounts: Array<impl Integer>, displs: Array<impl Integer>, recvtype: DeferredType<A>,
        root: Root
    ) |call| {
        let send = block_in(call.role(root)?, &sendbuf, sendcount, &sendtype)?;
        call.gather(send, Blocks::Each(&varying(&recvbuf, &recvcounts, &displs, &recvtype)), root)
    }

    scatter, iscatter, scatter_init(
        sendbuf: Address<A>, sendcount: i64, sendtype: DeferredType<A>,
        recvbuf: Address<A>, recvcount: i64, recvtype: DeferredType<A>, root: Root
    ) |call| {
        let role = call.role(root)?;
        let send = if role.has_all() { uniform(&sendbuf, sendcount, &sendtype)? } else { Blocks::UNUSED };
        call.scatter(send, block_in(role, &recvbuf, recvcount, &recvtype)?, root)
    }

    scatterv, iscatterv, scatterv_init(
        sendbuf: Address<A>, sendcounts: Array<impl Integer>, displs: Array<impl Integer>, sendtype: DeferredType<A>,
        recvbuf: Address<A>, recvcount: i64, recvtype: DeferredType<A>, root: Root
    ) |call| {
        let receive = block_in(call.role(root)?, &recvbuf, recvcount, &recvtype)?;
        call.scatter(Blocks::Each(&varying(&sendbuf, &sendcounts, &displs, &sendtype)), receive, root)
    }

    allgather, iallgather, allgather_init(
        sendbuf: Address<A>, sendcount: i64, sendtype: DeferredType<A>,
        recvbuf: Address<A>, recvcount: i64, recvtype: DeferredType<A>
    ) |call| {
        call.allgather(own_block(&sendbuf, sendcount, &sendtype)?, uniform(&recvbuf, recvcount, &recvtype)?)
    }

    allgatherv, iallgatherv, allgatherv_init(
        sendbuf: Address<A>, sendcount: i64, sendtype: DeferredType<A>,
        recvbuf: Address<A>, recvcounts: Array<impl Integer>, displs: Array<impl Integer>, recvtype: DeferredType<A>
    ) |call| {
        let send = own_block(&sendbuf, sendcount, &sendtype)?;
        call.allgather(send, Blocks::Each(&varying(&recvbuf, &recvcounts, &displs, &recvtype)))
    }

    alltoall, ialltoall, alltoall_init(
        sendbuf: Address<A>, sendcount: i64, sendtype: DeferredType<A>,
        recvbuf: Address<A>, recvcount: i64, recvtype: DeferredType<A>
    ) |call| {
        let send = own_block(&sendbuf, sendcount, &sendtype)?;
        call.alltoall(send.map(Blocks::Uniform), uniform(&recvbuf, recvcount, &recvtype)?)
    }

    alltoallv, ialltoallv, alltoallv_init(
        sendbuf: Address<A>, sendcounts: Array<impl Integer>, sdispls: Array<impl Integer>, sendtype: DeferredType<A>,
        recvbuf: Address<A>, recvcounts: Array<impl Integer>, rdispls: Array<impl Integer>, recvtype: DeferredType<A>
    ) |call| {
        let send = varying(&sendbuf, &sendcounts, &sdispls, &sendtype);
        let receive = varying(&recvbuf, &recvcounts, &rdispls, &recvtype);
        call.alltoall(sendbuf.unless_in_place().map(|_| Blocks::Each(&send)), Blocks::Each(&receive))
    }

    alltoallw, ialltoallw, alltoallw_init(
        sendbuf: Address<A>, sendcounts: Array<impl Integer>, sdispls: Array<impl Integer>, sendtypes: Array<Handle<A>>,
        recvbuf: Address<A>, recvcounts: Array<impl Integer>, rdispls: Array<impl Integer>, recvtypes: Array<Handle<A>>
    ) |call| {
        let send = typed(&sendbuf, &sendcounts, &sdispls, &sendtypes);
        let receive = typed(&recvbuf, &recvcounts, &rdispls, &recvtypes);
        call.alltoall(sendbuf.unless_in_place().map(|_| Blocks::Each(&send)), Blocks::Each(&receive))
    }
}

/// [`own_block`], if a rank in this role has one.
fn block_in<A: Abi>(
    role: Role,
    buffer: &Address<A>,
    count: i64,
    datatype: &DeferredType<A>,
) -> Result<Option<Data<'static>>> {
    if role.has_own() { own_block(buffer, count, datatype) } else { Ok(None) }
}

/// `None` for `MPI_IN_PLACE`, with which the count and the type are ignored.
fn own_block<A: Abi>(buffer: &Address<A>, count: i64, datatype: &DeferredType<A>) -> Result<Option<Data<'static>>> {
    buffer.unless_in_place().map(|_| buffer.data(count, datatype.get()?)).transpose()
}

pub(super) fn uniform<'a, A: Abi>(buffer: &Address<A>, count: i64, datatype: &DeferredType<A>) -> Result<Blocks<'a>> {
    buffer.data(count, datatype.get()?).map(Blocks::Uniform)
}

/// Each rank's block in a `v` form. Like [`typed`], it looks at no argument until it is asked for a block.
pub(super) fn varying<'a, A: Abi>(
    buffer: &Address<A>,
    counts: &Array<impl Integer>,
    displacements: &Array<impl Integer>,
    datatype: &DeferredType<A>,
) -> impl Copy + Fn(usize) -> Result<Data<'a>> {
    move |rank| {
        let data = buffer.data(of_rank(counts, rank)?.widen(), datatype.get()?)?;
        Ok(data.at_element(of_rank(displacements, rank)?.widen()))
    }
}

/// Each rank's block in a `w` form. Programs give `MPI_DATATYPE_NULL` for blocks that are empty.
pub(super) fn typed<'a, A: Abi>(
    buffer: &Address<A>,
    counts: &Array<impl Integer>,
    displacements: &Array<impl Integer>,
    datatypes: &Array<Handle<A>>,
) -> impl Copy + Fn(usize) -> Result<Data<'a>> {
    move |rank| {
        let count = of_rank(counts, rank)?.widen();
        let handle = if count == 0 { Handle::<A>::new(A::BYTE) } else { of_rank(datatypes, rank)? };
        let data = buffer.data(count, DeferredType { handle, name: datatypes.name }.get()?)?;
        Ok(data.at_byte(of_rank(displacements, rank)?.widen()))
    }
}

/// The element of a collective's array for a rank that `raw` asks about.
pub(super) fn of_rank<T: Copy>(array: &Array<T>, rank: usize) -> Result<T> {
    // SAFETY: such an array has an element for each rank or neighbour, and `raw` asks about no others.
    Ok(unsafe { array.cells(rank + 1) }?[rank].get())
}
