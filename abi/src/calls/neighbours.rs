//! The neighbourhood collectives.

use ironrail::raw::Blocks;

use super::collectives::{typed, uniform, varying};
use crate::Handle;
use crate::argument::{Address, Array, Integer};
use crate::handle::{DeferredType, Type};

collectives! {
    neighbor_allgather, ineighbor_allgather, neighbor_allgather_init(
        sendbuf: Address<A>, sendcount: i64, sendtype: Type,
        recvbuf: Address<A>, recvcount: i64, recvtype: DeferredType<A>
    ) |call| {
        call.neighbour_allgather(sendbuf.data(sendcount, sendtype)?, uniform(&recvbuf, recvcount, &recvtype)?)
    }

    neighbor_allgatherv, ineighbor_allgatherv, neighbor_allgatherv_init(
        sendbuf: Address<A>, sendcount: i64, sendtype: Type,
        recvbuf: Address<A>, recvcounts: Array<impl Integer>, displs: Array<impl Integer>, recvtype: DeferredType<A>
    ) |call| {
        let receive = varying(&recvbuf, &recvcounts, &displs, &recvtype);
        call.neighbour_allgather(sendbuf.data(sendcount, sendtype)?, Blocks::Each(&receive))
    }

    neighbor_alltoall, ineighbor_alltoall, neighbor_alltoall_init(
        sendbuf: Address<A>, sendcount: i64, sendtype: DeferredType<A>,
        recvbuf: Address<A>, recvcount: i64, recvtype: DeferredType<A>
    ) |call| {
        call.neighbour_alltoall(uniform(&sendbuf, sendcount, &sendtype)?, uniform(&recvbuf, recvcount, &recvtype)?)
    }

    neighbor_alltoallv, ineighbor_alltoallv, neighbor_alltoallv_init(
        sendbuf: Address<A>, sendcounts: Array<impl Integer>, sdispls: Array<impl Integer>, sendtype: DeferredType<A>,
        recvbuf: Address<A>, recvcounts: Array<impl Integer>, rdispls: Array<impl Integer>, recvtype: DeferredType<A>
    ) |call| {
        let send = varying(&sendbuf, &sendcounts, &sdispls, &sendtype);
        call.neighbour_alltoall(Blocks::Each(&send), Blocks::Each(&varying(&recvbuf, &recvcounts, &rdispls, &recvtype)))
    }

    neighbor_alltoallw, ineighbor_alltoallw, neighbor_alltoallw_init(
        sendbuf: Address<A>, sendcounts: Array<impl Integer>, sdispls: Array<isize>, sendtypes: Array<Handle<A>>,
        recvbuf: Address<A>, recvcounts: Array<impl Integer>, rdispls: Array<isize>, recvtypes: Array<Handle<A>>
    ) |call| {
        let send = typed(&sendbuf, &sendcounts, &sdispls, &sendtypes);
        call.neighbour_alltoall(Blocks::Each(&send), Blocks::Each(&typed(&recvbuf, &recvcounts, &rdispls, &recvtypes)))
    }
}
