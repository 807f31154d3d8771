//! The collectives' arguments and their checks. A buffer given as `None` is `MPI_IN_PLACE`.

use ironrail_collectives::{self as collectives, Kind, Reduction};
use ironrail_datatype::{Buffer, Datatype};
use smallvec::SmallVec;

use super::{Call, Data, Operation, Role, Root};
use crate::error::{Error, Result, error};

/// Communicators up to this size describe their blocks without allocating.
const INLINE_RANKS: usize = 16;

type BufferList = SmallVec<[Buffer; INLINE_RANKS]>;

/// A block of memory for each rank, or for each neighbour. All ranks give the same variant.
#[derive(Clone, Copy)]
pub enum Blocks<'a> {
    /// This is the first block, and the others follow it.
    Uniform(Data<'a>),
    /// The block of each rank, for the `v` and `w` forms. See [`Data::at_element`] and [`Data::at_byte`].
    Each(&'a dyn Fn(usize) -> Result<Data<'a>>),
}

impl<'a> Blocks<'a> {
    /// Stands for the root's uniform blocks on the other ranks.
    pub const UNUSED: Blocks<'static> = Blocks::Uniform(Data::NONE);

    /// Checks so many blocks. `list` is where they are kept if they differ.
    #[inline]
    fn checked<'b>(self, count: usize, list: &'b mut BufferList) -> Result<collectives::Blocks<'b>>
    where
        'a: 'b,
    {
        match self {
            Blocks::Uniform(_) if count == 0 => Ok(collectives::Blocks::ROOTS_UNIFORM),
            Blocks::Uniform(data) => {
                data.buffer()?;
                let Data { address: base, count, datatype } = data;
                Ok(collectives::Blocks::Uniform { base, count: count as usize, datatype })
            }
            Blocks::Each(block_of) => {
                list.reserve(count);
                for rank in 0..count {
                    list.push(block_of(rank)?.buffer()?);
                }
                Ok(collectives::Blocks::Each(list))
            }
        }
    }

    /// What all the blocks are like, if they are alike.
    fn model(self) -> Option<Data<'a>> {
        if let Blocks::Uniform(data) = self { Some(data) } else { None }
    }

    /// The two sides of a call that has one block on one of them, as far as this role can tell what they are like.
    fn models<'b>(self, role: Role, one: Option<Data<'b>>) -> [Option<Data<'b>>; 2]
    where
        'a: 'b,
    {
        [one.filter(|_| role.has_own() && self.model().is_some()), self.model().filter(|_| role.has_all())]
    }

    /// One of the blocks that have been checked.
    #[inline]
    fn get(self, rank: u32) -> Result<Data<'a>> {
        match self {
            Blocks::Uniform(data) => Ok(data.at_element(data.count.wrapping_mul(rank.into()))),
            Blocks::Each(block_of) => block_of(rank as usize),
        }
    }
}

#[expect(clippy::missing_safety_doc, reason = "the contract is the module's: see `raw`")]
impl Call<'_> {
    /// `MPI_Barrier`.
    #[inline]
    pub fn barrier(self) -> Result<()> {
        self.audit(Kind::Barrier, None, || [None; 2])?;
        self.comm.collectives.barrier(self.form).map_err(failure)
    }

    /// `MPI_Bcast`.
    #[inline]
    pub unsafe fn broadcast(self, data: Data<'_>, root: Root) -> Result<()> {
        let (_, Some(root)) = self.find(root)? else { return self.abstain(Kind::Broadcast) };
        self.audit(Kind::Broadcast, Some(root), || [Some(data), None])?;
        // SAFETY: the caller's promise.
        unsafe { self.comm.collectives.broadcast(self.form, data.buffer()?, root) }.map_err(failure)
    }

    /// `MPI_Gather` and `MPI_Gatherv`. Each argument is looked at only in the [roles](Role) that have it.
    pub unsafe fn gather(self, send: Option<Data<'_>>, receive: Blocks<'_>, root: Root) -> Result<()> {
        let (role, Some(root)) = self.find(root)? else { return self.abstain(Kind::Gather) };
        self.audit(Kind::Gather, Some(root), || receive.models(role, send))?;
        let mut list = BufferList::new();
        let (send, receive) = self.one_and_many(role, send, receive, &mut list)?;
        // SAFETY: the caller's promise.
        unsafe { self.comm.collectives.gather(self.form, send, receive, root) }.map_err(failure)
    }

    /// `MPI_Scatter` and `MPI_Scatterv`. Each argument is looked at only in the [roles](Role) that have it.
    pub unsafe fn scatter(self, send: Blocks<'_>, receive: Option<Data<'_>>, root: Root) -> Result<()> {
        let (role, Some(root)) = self.find(root)? else { return self.abstain(Kind::Scatter) };
        self.audit(Kind::Scatter, Some(root), || send.models(role, receive))?;
        let mut list = BufferList::new();
        let (receive, send) = self.one_and_many(role, receive, send, &mut list)?;
        // SAFETY: the caller's promise.
        unsafe { self.comm.collectives.scatter(self.form, send, receive, root) }.map_err(failure)
    }

    /// `MPI_Allgather` and `MPI_Allgatherv`.
    pub unsafe fn allgather(self, send: Option<Data<'_>>, receive: Blocks<'_>) -> Result<()> {
        self.audit(Kind::Allgather, None, || receive.models(Role::Root, send))?;
        let mut list = BufferList::new();
        let (send, receive) = self.one_and_many(Role::Root, send, receive, &mut list)?;
        // SAFETY: the caller's promise.
        unsafe { self.comm.collectives.allgather(self.form, send, receive) }.map_err(failure)
    }

    /// `MPI_Alltoall`, `MPI_Alltoallv` and `MPI_Alltoallw`.
    pub unsafe fn alltoall(self, send: Option<Blocks<'_>>, receive: Blocks<'_>) -> Result<()> {
        let (mut send_list, mut receive_list) = (BufferList::new(), BufferList::new());
        let inputs = send.map(|send| send.checked(self.partners(), &mut send_list)).transpose()?;
        let outputs = receive.checked(self.partners(), &mut receive_list)?;
        if let Some(send) = send {
            check_apart(Some(send.get(self.own_block())?), Some(receive.get(self.own_block())?))?;
        }
        self.audit(Kind::Alltoall, None, || [send.and_then(Blocks::model), receive.model()])?;
        // SAFETY: the caller's promise.
        unsafe { self.comm.collectives.alltoall(self.form, inputs, outputs) }.map_err(failure)
    }

    /// `MPI_Neighbor_allgather` and `MPI_Neighbor_allgatherv`.
    pub unsafe fn neighbour_allgather(self, send: Data<'_>, receive: Blocks<'_>) -> Result<()> {
        let (neighbours, mut list) = (&self.comm.require_topology()?.neighbours, BufferList::new());
        let input = if neighbours.destinations.is_empty() { Buffer::EMPTY } else { send.buffer()? };
        let outputs = receive.checked(neighbours.sources.len(), &mut list)?;
        self.audit(Kind::NeighbourAllgather, None, || [None; 2])?;
        // SAFETY: the caller's promise.
        unsafe { self.comm.collectives.neighbour_allgather(self.form, neighbours, input, outputs) }.map_err(failure)
    }

    /// `MPI_Neighbor_alltoall`, `MPI_Neighbor_alltoallv` and `MPI_Neighbor_alltoallw`.
    pub unsafe fn neighbour_alltoall(self, send: Blocks<'_>, receive: Blocks<'_>) -> Result<()> {
        let neighbours = &self.comm.require_topology()?.neighbours;
        let (mut send_list, mut receive_list) = (BufferList::new(), BufferList::new());
        let inputs = send.checked(neighbours.destinations.len(), &mut send_list)?;
        let outputs = receive.checked(neighbours.sources.len(), &mut receive_list)?;
        self.audit(Kind::NeighbourAlltoall, None, || [None; 2])?;
        // SAFETY: the caller's promise.
        unsafe { self.comm.collectives.neighbour_alltoall(self.form, neighbours, inputs, outputs) }.map_err(failure)
    }

    /// `MPI_Reduce`. `send` has the count and the type of `receive`. Each address is looked at only in the
    /// [roles](Role) that have it.
    pub unsafe fn reduce(
        self,
        send: Option<*const u8>,
        receive: Data<'_>,
        operation: Operation<'_>,
        root: Root,
    ) -> Result<()> {
        let (role, Some(root)) = self.find(root)? else { return self.abstain(Kind::Reduce) };
        let count = match (role, send) {
            (Role::Member, Some(send)) => check_vectors(None, Data::new(send, receive.count, receive.datatype))?,
            (Role::Member, None) => 0,
            _ => check_vectors(send.filter(|_| role.has_own()), receive)?,
        };
        let reduction = self.reduction(operation, receive.datatype)?;
        self.audit(Kind::Reduce, Some(root), || [Some(receive), None])?;
        // SAFETY: the caller's promise.
        unsafe { self.comm.collectives.reduce(self.form, send, receive.address, count, reduction, root) }
            .map_err(failure)
    }

    /// `MPI_Allreduce`. `send` has the count and the type of `receive`.
    #[inline]
    pub unsafe fn allreduce(self, send: Option<*const u8>, receive: Data<'_>, operation: Operation<'_>) -> Result<()> {
        let (count, reduction) = (check_vectors(send, receive)?, self.reduction(operation, receive.datatype)?);
        self.audit(Kind::Allreduce, None, || [Some(receive), None])?;
        // SAFETY: the caller's promise.
        unsafe { self.comm.collectives.allreduce(self.form, send, receive.address, count, reduction) }.map_err(failure)
    }

    /// `MPI_Reduce_scatter` and `MPI_Reduce_scatter_block`. `count_of` gives the elements that each rank of this group
    /// receives.
    pub unsafe fn reduce_scatter(
        self,
        send: Option<*const u8>,
        receive: *mut u8,
        count_of: impl Fn(usize) -> i64,
        datatype: &Datatype,
        operation: Operation<'_>,
    ) -> Result<()> {
        for rank in 0..self.comm.size() as usize {
            check_vectors(None, Data::new(send.unwrap_or(receive), count_of(rank), datatype))?;
        }
        check_vectors(send, Data::new(receive, count_of(self.comm.rank() as usize), datatype))?;
        self.audit(Kind::ReduceScatter, None, || {
            let total = (0..self.comm.size() as usize).map(&count_of).fold(0, i64::saturating_add);
            [Some(Data::new(receive, total, datatype)), None]
        })?;
        let (count_of, reduction) = (|rank| count_of(rank) as usize, self.reduction(operation, datatype)?);
        // SAFETY: the caller's promise.
        unsafe { self.comm.collectives.reduce_scatter(self.form, send, receive, count_of, reduction) }.map_err(failure)
    }

    /// `MPI_Scan`. `send` has the count and the type of `receive`.
    pub unsafe fn scan(self, send: Option<*const u8>, receive: Data<'_>, operation: Operation<'_>) -> Result<()> {
        let (count, reduction) = (check_vectors(send, receive)?, self.reduction(operation, receive.datatype)?);
        self.audit(Kind::Scan, None, || [Some(receive), None])?;
        // SAFETY: the caller's promise.
        unsafe { self.comm.collectives.scan(self.form, send, receive.address, count, reduction) }.map_err(failure)
    }

    /// `MPI_Exscan`. `send` has the count and the type of `receive`, which on rank 0 is not written and may be null.
    pub unsafe fn exscan(self, send: Option<*const u8>, receive: Data<'_>, operation: Operation<'_>) -> Result<()> {
        let count = match send {
            Some(send) if self.comm.rank() == 0 && receive.address.is_null() => {
                check_vectors(None, Data::new(send, receive.count, receive.datatype))?
            }
            _ => check_vectors(send, receive)?,
        };
        let reduction = self.reduction(operation, receive.datatype)?;
        self.audit(Kind::Exscan, None, || [Some(receive), None])?;
        // SAFETY: the caller's promise.
        unsafe { self.comm.collectives.exscan(self.form, send, receive.address, count, reduction) }.map_err(failure)
    }

    fn abstain(self, kind: Kind) -> Result<()> {
        self.audit(kind, None, || [None; 2])?;
        self.comm.collectives.abstain(self.form).map_err(failure)
    }

    #[inline]
    fn reduction<'a>(self, operation: Operation<'a>, datatype: &'a Datatype) -> Result<Reduction<'a>> {
        operation.on(datatype, self.comm.library())
    }

    /// The checks of a collective with one block on one side, and a block for each rank on the other.
    #[inline]
    fn one_and_many<'a: 'b, 'b>(
        self,
        role: Role,
        one: Option<Data<'_>>,
        many: Blocks<'a>,
        list: &'b mut BufferList,
    ) -> Result<(Option<Buffer>, collectives::Blocks<'b>)> {
        let own = if role.has_own() { one.map(Data::buffer).transpose()? } else { Some(Buffer::EMPTY) };
        let blocks = many.checked(if role.has_all() { self.partners() } else { 0 }, list)?;
        if role == Role::Root {
            check_apart(one, Some(many.get(self.own_block())?))?;
        }
        Ok((own, blocks))
    }
}

/// Checks a reduction's input and output, which have the same count and type, and gives the count.
#[inline]
pub(super) fn check_vectors(input: Option<*const u8>, output: Data<'_>) -> Result<usize> {
    output.buffer()?;
    if let Some(input) = input {
        let input = Data::new(input, output.count, output.datatype);
        input.buffer()?;
        check_apart(Some(input), Some(output))?;
    }
    Ok(output.count as usize)
}

/// Catches the usual way of making an input overlap an output: giving the same address for both.
#[inline]
fn check_apart(one: Option<Data<'_>>, other: Option<Data<'_>>) -> Result<()> {
    /// Two derived types can pick different bytes from one address, as they always do from `MPI_BOTTOM`.
    #[cold]
    #[inline(never)]
    fn check_first_bytes(address: *mut u8, one: &Datatype, other: &Datatype) -> Result<()> {
        if one.size() == 0 || other.size() == 0 || one.true_lower_bound() != other.true_lower_bound() {
            return Ok(());
        }
        let first = address.wrapping_offset(one.true_lower_bound());
        Err(error!(
            Buffer,
            "the data to send and to receive are both at {first:p}; use separate buffers, or MPI_IN_PLACE"
        ))
    }
    match one.zip(other) {
        Some((one, other)) if one.address == other.address && one.count > 0 && other.count > 0 => {
            check_first_bytes(one.address, one.datatype, other.datatype)
        }
        _ => Ok(()),
    }
}

#[cold]
#[inline(never)]
pub(super) fn failure(error: Box<collectives::Error>) -> Error {
    use collectives::Error as Cause;
    match *error {
        Cause::Transport(error) => Error::transport(error),
        Cause::InvalidRoot { .. } => error!(Root, "{error}"),
        Cause::BlockCount { .. } => error!(Arg, "{error}"),
        Cause::InPlace { .. } => error!(Buffer, "{error}"),
        Cause::Unsuitable(_) => error!(Comm, "{error}"),
        Cause::Unreadable { .. } => error!(Buffer, "{error}"),
        Cause::Datatype(_) => error!(Count, "{error}"),
        Cause::OutOfMemory { .. } => error!(NoMem, "{error}"),
        Cause::Mismatch { sent, expected, .. } if sent > expected => error!(Truncate, "{error}"),
        Cause::Mismatch { .. } => error!(NotSame, "{error}"),
        _ => error!(Other, "{error}"),
    }
}
