//! Partitioned communication.

use std::sync::Arc;

use ironrail::Result;
use ironrail::raw::{Comm, Destination, Partitions, Request, Source};

use super::info::Hints;
use crate::argument::{Address, Array, Length, Out};
use crate::handle::Type;
use crate::{Abi, Argument, Calls, Handle};

impl<A: Abi> Argument<A, Handle<A>> for Arc<Partitions> {
    unsafe fn convert(request: Handle<A>, name: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise; and a wait only reads the request until all its partitions are done with.
        unsafe { request.get::<Request>(name) }?.partitions()
    }
}

impl<A: Abi> Calls<A> {
    /// `MPI_Psend_init`.
    pub fn psend_init(
        buf: Address<A>,
        partitions: i64,
        count: i64,
        datatype: Type,
        dest: Destination,
        tag: i64,
        comm: &Comm,
        _: Hints,
        request: Out<Handle<A>>,
    ) -> Result<()> {
        request.set_request(comm.partitioned_send(buf.data(count, datatype)?, partitions, dest, tag)?)
    }

    /// `MPI_Precv_init`.
    pub fn precv_init(
        buf: Address<A>,
        partitions: i64,
        count: i64,
        datatype: Type,
        source: Source,
        tag: Option<i64>,
        comm: &Comm,
        _: Hints,
        request: Out<Handle<A>>,
    ) -> Result<()> {
        request.set_request(comm.partitioned_receive(buf.data(count, datatype)?, partitions, source, tag)?)
    }

    /// `MPI_Pready`.
    pub fn pready(partition: i64, request: Arc<Partitions>) -> Result<()> {
        request.ready(partition..=partition)
    }

    /// `MPI_Pready_range`.
    pub fn pready_range(partition_low: i64, partition_high: i64, request: Arc<Partitions>) -> Result<()> {
        request.ready(partition_low..=partition_high)
    }

    /// `MPI_Pready_list`.
    pub fn pready_list(length: Length, partitions: Array<i32>, request: Arc<Partitions>) -> Result<()> {
        // SAFETY: `length` is its length.
        request.ready(unsafe { partitions.cells(length.0) }?.iter().map(|partition| partition.get().into()))
    }

    /// `MPI_Parrived`.
    pub fn parrived(request: Handle<A>, partition: i64, flag: Out<i32>) -> Result<()> {
        // SAFETY: the standard lets no call free a request while it is used.
        let has_arrived = request.is(A::REQUEST_NULL)
            || unsafe { Arc::<Partitions>::convert(request, "request") }?.has_arrived(partition)?;
        flag.set(has_arrived.into());
        Ok(())
    }
}
