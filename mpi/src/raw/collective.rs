//! The blocking collectives' arguments and their checks. A buffer given as `None` is `MPI_IN_PLACE`.

use ironrail_collectives as collectives;
use ironrail_datatype::{Buffer, Datatype};
use ironrail_transport::Rank;
use smallvec::SmallVec;

use super::{Comm, Data, Operation};
use crate::error::{Error, Result, error};

/// Communicators up to this size describe their blocks without allocating.
const INLINE_RANKS: usize = 16;

type BufferList = SmallVec<[Buffer; INLINE_RANKS]>;

/// A block of memory for each rank.
#[derive(Clone, Copy)]
pub enum Blocks<'a> {
    /// This is rank 0's block, and the others follow it.
    Uniform(Data<'a>),
    /// The block of each rank, for the `v` and `w` forms. See [`Data::at_element`] and [`Data::at_byte`].
    Each(&'a dyn Fn(usize) -> Result<Data<'a>>),
    /// Stands for the root's argument on the other ranks.
    Unused,
}

impl<'a> Blocks<'a> {
    /// Checks every block. `list` is where they are kept if they differ.
    #[inline]
    fn checked<'b>(self, comm: &Comm, list: &'b mut BufferList) -> Result<collectives::Blocks<'b>>
    where
        'a: 'b,
    {
        match self {
            Blocks::Uniform(data) => {
                data.buffer()?;
                let Data { address: base, count, datatype } = data;
                return Ok(collectives::Blocks::Uniform { base, count: count as usize, datatype });
            }
            Blocks::Each(block_of) => {
                list.reserve(comm.size() as usize);
                for rank in 0..comm.size() as usize {
                    list.push(block_of(rank)?.buffer()?);
                }
            }
            Blocks::Unused => {}
        }
        Ok(collectives::Blocks::Each(list))
    }

    /// This rank's block. The blocks have been checked.
    #[inline]
    fn own(self, comm: &Comm) -> Result<Option<Data<'a>>> {
        match self {
            Blocks::Uniform(data) => Ok(Some(data.at_element(data.count.wrapping_mul(comm.rank().into())))),
            Blocks::Each(block_of) => block_of(comm.rank() as usize).map(Some),
            Blocks::Unused => Ok(None),
        }
    }
}

#[expect(clippy::missing_safety_doc, reason = "the contract is the module's: see `raw`")]
impl Comm {
    /// Whether this rank is `root`, which must exist.
    #[inline]
    pub fn is_root(&self, root: i64) -> Result<bool> {
        Ok(self.checked_root(root)?.0 == self.rank())
    }

    /// `MPI_Barrier`.
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        self.collectives.barrier(self.endpoint()).map_err(failure)
    }

    /// `MPI_Bcast`.
    #[inline]
    pub unsafe fn broadcast(&self, data: Data<'_>, root: i64) -> Result<()> {
        let (root, buffer) = (self.checked_root(root)?, data.buffer()?);
        // SAFETY: the caller's promise.
        unsafe { self.collectives.broadcast(self.endpoint(), buffer, root) }.map_err(failure)
    }

    /// `MPI_Gather` and `MPI_Gatherv`. Only the root looks at `receive`.
    pub unsafe fn gather(&self, send: Option<Data<'_>>, receive: Blocks<'_>, root: i64) -> Result<()> {
        let mut list = BufferList::new();
        let (send, receive) = self.one_and_many(send, self.at_root(receive, root)?, &mut list)?;
        // SAFETY: the caller's promise.
        unsafe { self.collectives.gather(self.endpoint(), send, receive, Rank(root as u32)) }.map_err(failure)
    }

    /// `MPI_Scatter` and `MPI_Scatterv`. Only the root looks at `send`.
    pub unsafe fn scatter(&self, send: Blocks<'_>, receive: Option<Data<'_>>, root: i64) -> Result<()> {
        let mut list = BufferList::new();
        let (receive, send) = self.one_and_many(receive, self.at_root(send, root)?, &mut list)?;
        // SAFETY: the caller's promise.
        unsafe { self.collectives.scatter(self.endpoint(), send, receive, Rank(root as u32)) }.map_err(failure)
    }

    /// `MPI_Allgather` and `MPI_Allgatherv`.
    pub unsafe fn allgather(&self, send: Option<Data<'_>>, receive: Blocks<'_>) -> Result<()> {
        let mut list = BufferList::new();
        let (send, receive) = self.one_and_many(send, receive, &mut list)?;
        // SAFETY: the caller's promise.
        unsafe { self.collectives.allgather(self.endpoint(), send, receive) }.map_err(failure)
    }

    /// `MPI_Alltoall`, `MPI_Alltoallv` and `MPI_Alltoallw`.
    pub unsafe fn alltoall(&self, send: Option<Blocks<'_>>, receive: Blocks<'_>) -> Result<()> {
        let (mut send_list, mut receive_list) = (BufferList::new(), BufferList::new());
        let inputs = send.map(|send| send.checked(self, &mut send_list)).transpose()?;
        let outputs = receive.checked(self, &mut receive_list)?;
        if let Some(send) = send {
            check_apart(send.own(self)?, receive.own(self)?)?;
        }
        // SAFETY: the caller's promise.
        unsafe { self.collectives.alltoall(self.endpoint(), inputs, outputs) }.map_err(failure)
    }

    /// `MPI_Reduce`. `send` has the count and the type of `receive`, whose address only the root looks at.
    pub unsafe fn reduce(
        &self,
        send: Option<*const u8>,
        receive: Data<'_>,
        operation: Operation<'_>,
        root: i64,
    ) -> Result<()> {
        let count = match send {
            Some(send) if !self.is_root(root)? => {
                check_vectors(None, Data::new(send, receive.count, receive.datatype))?
            }
            None if !self.is_root(root)? => 0,
            _ => check_vectors(send, receive)?,
        };
        let (reduction, root) = (operation.on(receive.datatype)?, Rank(root as u32));
        // SAFETY: the caller's promise.
        unsafe { self.collectives.reduce(self.endpoint(), send, receive.address, count, reduction, root) }
            .map_err(failure)
    }

    /// `MPI_Allreduce`. `send` has the count and the type of `receive`.
    #[inline]
    pub unsafe fn allreduce(&self, send: Option<*const u8>, receive: Data<'_>, operation: Operation<'_>) -> Result<()> {
        let (count, reduction) = (check_vectors(send, receive)?, operation.on(receive.datatype)?);
        // SAFETY: the caller's promise.
        unsafe { self.collectives.allreduce(self.endpoint(), send, receive.address, count, reduction) }.map_err(failure)
    }

    /// `MPI_Reduce_scatter_block`. `send` has as many elements as `receive` for each rank.
    pub unsafe fn reduce_scatter_block(
        &self,
        send: Option<*const u8>,
        receive: Data<'_>,
        operation: Operation<'_>,
    ) -> Result<()> {
        let (count, reduction) = (check_vectors(send, receive)?, operation.on(receive.datatype)?);
        // SAFETY: the caller's promise.
        unsafe { self.collectives.reduce_scatter_block(self.endpoint(), send, receive.address, count, reduction) }
            .map_err(failure)
    }

    /// `MPI_Reduce_scatter`. `count_of` gives the elements that each rank receives.
    pub unsafe fn reduce_scatter(
        &self,
        send: Option<*const u8>,
        receive: *mut u8,
        count_of: impl Fn(usize) -> i64,
        datatype: &Datatype,
        operation: Operation<'_>,
    ) -> Result<()> {
        let input = send.unwrap_or(receive);
        let mut counts = SmallVec::<[usize; INLINE_RANKS]>::with_capacity(self.size() as usize);
        for rank in 0..self.size() as usize {
            counts.push(check_vectors(None, Data::new(input, count_of(rank), datatype))?);
        }
        check_vectors(send, Data::new(receive, count_of(self.rank() as usize), datatype))?;
        let reduction = operation.on(datatype)?;
        // SAFETY: the caller's promise.
        unsafe { self.collectives.reduce_scatter(self.endpoint(), send, receive, &counts, reduction) }.map_err(failure)
    }

    /// `MPI_Scan`. `send` has the count and the type of `receive`.
    pub unsafe fn scan(&self, send: Option<*const u8>, receive: Data<'_>, operation: Operation<'_>) -> Result<()> {
        let (count, reduction) = (check_vectors(send, receive)?, operation.on(receive.datatype)?);
        // SAFETY: the caller's promise.
        unsafe { self.collectives.scan(self.endpoint(), send, receive.address, count, reduction) }.map_err(failure)
    }

    /// `MPI_Exscan`. `send` has the count and the type of `receive`, which on rank 0 is not written and may be null.
    pub unsafe fn exscan(&self, send: Option<*const u8>, receive: Data<'_>, operation: Operation<'_>) -> Result<()> {
        let count = match send {
            Some(send) if self.rank() == 0 && receive.address.is_null() => {
                check_vectors(None, Data::new(send, receive.count, receive.datatype))?
            }
            _ => check_vectors(send, receive)?,
        };
        let reduction = operation.on(receive.datatype)?;
        // SAFETY: the caller's promise.
        unsafe { self.collectives.exscan(self.endpoint(), send, receive.address, count, reduction) }.map_err(failure)
    }

    #[inline]
    fn checked_root(&self, root: i64) -> Result<Rank> {
        if (0..self.size().into()).contains(&root) { Ok(Rank(root as u32)) } else { Err(self.no_such_root(root)) }
    }

    #[cold]
    #[inline(never)]
    fn no_such_root(&self, root: i64) -> Error {
        error!(Root, "root {root} does not exist: {}", self.describe())
    }

    fn at_root<'a>(&self, blocks: Blocks<'a>, root: i64) -> Result<Blocks<'a>> {
        Ok(if self.is_root(root)? { blocks } else { Blocks::Unused })
    }

    /// The checks of a collective with one block on one side, and a block for each rank on the other.
    #[inline]
    fn one_and_many<'a: 'b, 'b>(
        &self,
        one: Option<Data<'_>>,
        many: Blocks<'a>,
        list: &'b mut BufferList,
    ) -> Result<(Option<Buffer>, collectives::Blocks<'b>)> {
        let checked = (one.map(Data::buffer).transpose()?, many.checked(self, list)?);
        check_apart(one, many.own(self)?)?;
        Ok(checked)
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
        Cause::Datatype(_) => error!(Count, "{error}"),
        Cause::OutOfMemory { .. } => error!(NoMem, "{error}"),
        Cause::Mismatch { sent, expected, .. } if sent > expected => error!(Truncate, "{error}"),
        Cause::Mismatch { .. } => error!(NotSame, "{error}"),
        _ => error!(Other, "{error}"),
    }
}
