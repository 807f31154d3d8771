//! The collectives that move data.

use ironrail::Result;
use ironrail::raw::{Blocks, Comm, Data};

use crate::argument::{Address, Array, Integer};
use crate::handle::{DeferredType, Type};
use crate::{Abi, Calls, Handle};

impl<A: Abi> Calls<A> {
    /// `MPI_Barrier`.
    #[inline(always)]
    pub fn barrier(comm: &Comm) -> Result<()> {
        comm.barrier()
    }

    /// `MPI_Bcast`.
    #[inline(always)]
    pub fn bcast(buffer: Address<A>, count: i64, datatype: Type, root: i64, comm: &Comm) -> Result<()> {
        // SAFETY: the promise of `Address`.
        unsafe { comm.broadcast(buffer.data(count, datatype)?, root) }
    }

    /// `MPI_Gather`.
    pub fn gather(
        sendbuf: Address<A>,
        sendcount: i64,
        sendtype: DeferredType<A>,
        recvbuf: Address<A>,
        recvcount: i64,
        recvtype: DeferredType<A>,
        root: i64,
        comm: &Comm,
    ) -> Result<()> {
        let send = own_block(&sendbuf, sendcount, &sendtype)?;
        let receive = comm.is_root(root)?.then(|| uniform(&recvbuf, recvcount, &recvtype)).transpose()?;
        // SAFETY: the promise of `Address`.
        unsafe { comm.gather(send, receive.unwrap_or(Blocks::Unused), root) }
    }

    /// `MPI_Gatherv`.
    pub fn gatherv(
        sendbuf: Address<A>,
        sendcount: i64,
        sendtype: DeferredType<A>,
        recvbuf: Address<A>,
        recvcounts: Array<impl Integer>,
        displs: Array<impl Integer>,
        recvtype: DeferredType<A>,
        root: i64,
        comm: &Comm,
    ) -> Result<()> {
        let send = own_block(&sendbuf, sendcount, &sendtype)?;
        // SAFETY: the promise of `Address`.
        unsafe { comm.gather(send, Blocks::Each(&varying(&recvbuf, &recvcounts, &displs, &recvtype)), root) }
    }

    /// `MPI_Scatter`.
    pub fn scatter(
        sendbuf: Address<A>,
        sendcount: i64,
        sendtype: DeferredType<A>,
        recvbuf: Address<A>,
        recvcount: i64,
        recvtype: DeferredType<A>,
        root: i64,
        comm: &Comm,
    ) -> Result<()> {
        let send = comm.is_root(root)?.then(|| uniform(&sendbuf, sendcount, &sendtype)).transpose()?;
        let receive = own_block(&recvbuf, recvcount, &recvtype)?;
        // SAFETY: the promise of `Address`.
        unsafe { comm.scatter(send.unwrap_or(Blocks::Unused), receive, root) }
    }

    /// `MPI_Scatterv`.
    pub fn scatterv(
        sendbuf: Address<A>,
        sendcounts: Array<impl Integer>,
        displs: Array<impl Integer>,
        sendtype: DeferredType<A>,
        recvbuf: Address<A>,
        recvcount: i64,
        recvtype: DeferredType<A>,
        root: i64,
        comm: &Comm,
    ) -> Result<()> {
        let receive = own_block(&recvbuf, recvcount, &recvtype)?;
        // SAFETY: the promise of `Address`.
        unsafe { comm.scatter(Blocks::Each(&varying(&sendbuf, &sendcounts, &displs, &sendtype)), receive, root) }
    }

    /// `MPI_Allgather`.
    pub fn allgather(
        sendbuf: Address<A>,
        sendcount: i64,
        sendtype: DeferredType<A>,
        recvbuf: Address<A>,
        recvcount: i64,
        recvtype: DeferredType<A>,
        comm: &Comm,
    ) -> Result<()> {
        let send = own_block(&sendbuf, sendcount, &sendtype)?;
        // SAFETY: the promise of `Address`.
        unsafe { comm.allgather(send, uniform(&recvbuf, recvcount, &recvtype)?) }
    }

    /// `MPI_Allgatherv`.
    pub fn allgatherv(
        sendbuf: Address<A>,
        sendcount: i64,
        sendtype: DeferredType<A>,
        recvbuf: Address<A>,
        recvcounts: Array<impl Integer>,
        displs: Array<impl Integer>,
        recvtype: DeferredType<A>,
        comm: &Comm,
    ) -> Result<()> {
        let send = own_block(&sendbuf, sendcount, &sendtype)?;
        // SAFETY: the promise of `Address`.
        unsafe { comm.allgather(send, Blocks::Each(&varying(&recvbuf, &recvcounts, &displs, &recvtype))) }
    }

    /// `MPI_Alltoall`.
    pub fn alltoall(
        sendbuf: Address<A>,
        sendcount: i64,
        sendtype: DeferredType<A>,
        recvbuf: Address<A>,
        recvcount: i64,
        recvtype: DeferredType<A>,
        comm: &Comm,
    ) -> Result<()> {
        let send = own_block(&sendbuf, sendcount, &sendtype)?;
        // SAFETY: the promise of `Address`.
        unsafe { comm.alltoall(send.map(Blocks::Uniform), uniform(&recvbuf, recvcount, &recvtype)?) }
    }

    /// `MPI_Alltoallv`.
    pub fn alltoallv(
        sendbuf: Address<A>,
        sendcounts: Array<impl Integer>,
        sdispls: Array<impl Integer>,
        sendtype: DeferredType<A>,
        recvbuf: Address<A>,
        recvcounts: Array<impl Integer>,
        rdispls: Array<impl Integer>,
        recvtype: DeferredType<A>,
        comm: &Comm,
    ) -> Result<()> {
        let send = varying(&sendbuf, &sendcounts, &sdispls, &sendtype);
        let receive = varying(&recvbuf, &recvcounts, &rdispls, &recvtype);
        // SAFETY: the promise of `Address`.
        unsafe { comm.alltoall(sendbuf.unless_in_place().map(|_| Blocks::Each(&send)), Blocks::Each(&receive)) }
    }

    /// `MPI_Alltoallw`.
    pub fn alltoallw(
        sendbuf: Address<A>,
        sendcounts: Array<impl Integer>,
        sdispls: Array<impl Integer>,
        sendtypes: Array<Handle<A>>,
        recvbuf: Address<A>,
        recvcounts: Array<impl Integer>,
        rdispls: Array<impl Integer>,
        recvtypes: Array<Handle<A>>,
        comm: &Comm,
    ) -> Result<()> {
        let send = typed(&sendbuf, &sendcounts, &sdispls, &sendtypes);
        let receive = typed(&recvbuf, &recvcounts, &rdispls, &recvtypes);
        // SAFETY: the promise of `Address`.
        unsafe { comm.alltoall(sendbuf.unless_in_place().map(|_| Blocks::Each(&send)), Blocks::Each(&receive)) }
    }
}

/// `None` for `MPI_IN_PLACE`, with which the count and the type are ignored.
fn own_block<A: Abi>(buffer: &Address<A>, count: i64, datatype: &DeferredType<A>) -> Result<Option<Data<'static>>> {
    buffer.unless_in_place().map(|_| buffer.data(count, datatype.get()?)).transpose()
}

fn uniform<'a, A: Abi>(buffer: &Address<A>, count: i64, datatype: &DeferredType<A>) -> Result<Blocks<'a>> {
    buffer.data(count, datatype.get()?).map(Blocks::Uniform)
}

/// Each rank's block in a `v` form. Like [`typed`], it looks at no argument until it is asked for a block.
fn varying<'a, A: Abi>(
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
fn typed<'a, A: Abi>(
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
    // SAFETY: such an array has an element for each rank of the communicator, and `raw` asks about no others.
    Ok(unsafe { array.cells(rank + 1) }?[rank].get())
}
