//! Checking that a collective's buffers fit one another, so that whatever the other ranks do, the raw layer is given only
//! memory that the call has.

use super::{Parts, Root};
use crate::error::{Error, Result, error};
use crate::raw::{Blocks, Call, Data, Operation, Role};
use crate::{Buffer, BufferMut, Contiguous};

/// A call in any form.
///
/// # Safety
/// For every method: the buffers stay lent until the collective is complete, and are of one element type, for which the
/// operation is made.
#[derive(Clone, Copy)]
pub(super) struct Checked<'a>(pub Call<'a>);

/// A buffer that can be cut into parts and written.
pub(super) trait Output: BufferMut + Contiguous {}

impl<B: BufferMut + Contiguous + ?Sized> Output for B {}

#[expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each rests on the type's contract, and the checks just before it"
)]
impl Checked<'_> {
    pub unsafe fn gather(
        self,
        send: &(impl Buffer + ?Sized),
        receive: &mut (impl Output + ?Sized),
        root: Root,
    ) -> Result<()> {
        let blocks = self.at_root("receive", receive.data_mut(), send.element_count(), root)?;
        unsafe { self.0.gather(Some(send.data()), blocks, root.raw()) }
    }

    pub unsafe fn gather_varying(
        self,
        send: &(impl Buffer + ?Sized),
        receive: &mut (impl Output + ?Sized),
        parts: Parts<'_>,
        root: Root,
    ) -> Result<()> {
        let whole = receive.data_mut();
        let cut = self.0.role(root.raw())?.has_all().then(|| parts.of_output(whole, self.0.partners())).transpose()?;
        let part = |rank| Ok(cut.as_ref().map_or(Data::NONE, |cut| cut.part(rank)));
        unsafe { self.0.gather(Some(send.data()), Blocks::Each(&part), root.raw()) }
    }

    pub unsafe fn scatter(
        self,
        send: &(impl Contiguous + ?Sized),
        receive: &mut (impl BufferMut + ?Sized),
        root: Root,
    ) -> Result<()> {
        let blocks = self.at_root("send", send.data(), receive.element_count(), root)?;
        unsafe { self.0.scatter(blocks, Some(receive.data_mut()), root.raw()) }
    }

    pub unsafe fn scatter_varying(
        self,
        send: &(impl Contiguous + ?Sized),
        parts: Parts<'_>,
        receive: &mut (impl BufferMut + ?Sized),
        root: Root,
    ) -> Result<()> {
        let cut =
            self.0.role(root.raw())?.has_all().then(|| parts.of_input(send.data(), self.0.partners())).transpose()?;
        let part = |rank| Ok(cut.as_ref().map_or(Data::NONE, |cut| cut.part(rank)));
        unsafe { self.0.scatter(Blocks::Each(&part), Some(receive.data_mut()), root.raw()) }
    }

    #[inline]
    pub unsafe fn all_gather(self, send: &(impl Buffer + ?Sized), receive: &mut (impl Output + ?Sized)) -> Result<()> {
        let (whole, count) = (receive.data_mut(), self.0.partners());
        let is_inter = self.0.comm().is_inter();
        let blocks =
            if is_inter { equal_parts(whole, count) } else { each("receive", whole, send.element_count(), count) };
        unsafe { self.0.allgather(Some(send.data()), blocks?) }
    }

    pub unsafe fn all_gather_in_place(self, buffer: &mut (impl Output + ?Sized)) -> Result<()> {
        unsafe { self.0.allgather(None, equal_parts(buffer.data_mut(), self.0.partners())?) }
    }

    pub unsafe fn all_gather_varying(
        self,
        send: &(impl Buffer + ?Sized),
        receive: &mut (impl Output + ?Sized),
        parts: Parts<'_>,
    ) -> Result<()> {
        let cut = parts.of_output(receive.data_mut(), self.0.partners())?;
        unsafe { self.0.allgather(Some(send.data()), Blocks::Each(&|rank| Ok(cut.part(rank)))) }
    }

    #[inline]
    pub unsafe fn all_to_all(
        self,
        send: &(impl Contiguous + ?Sized),
        receive: &mut (impl Output + ?Sized),
    ) -> Result<()> {
        let (send, receive, count) = (send.data(), receive.data_mut(), self.0.partners());
        let receive = if self.0.comm().is_inter() { receive } else { matching(send, receive)? };
        unsafe { self.0.alltoall(Some(equal_parts(send, count)?), equal_parts(receive, count)?) }
    }

    pub unsafe fn all_to_all_in_place(self, buffer: &mut (impl Output + ?Sized)) -> Result<()> {
        unsafe { self.0.alltoall(None, equal_parts(buffer.data_mut(), self.0.partners())?) }
    }

    pub unsafe fn all_to_all_varying(
        self,
        send: &(impl Contiguous + ?Sized),
        send_parts: Parts<'_>,
        receive: &mut (impl Output + ?Sized),
        receive_parts: Parts<'_>,
    ) -> Result<()> {
        let send = send_parts.of_input(send.data(), self.0.partners())?;
        let receive = receive_parts.of_output(receive.data_mut(), self.0.partners())?;
        unsafe {
            self.0.alltoall(Some(Blocks::Each(&|it| Ok(send.part(it)))), Blocks::Each(&|it| Ok(receive.part(it))))
        }
    }

    pub unsafe fn neighbour_all_gather(
        self,
        send: &(impl Buffer + ?Sized),
        receive: &mut (impl Output + ?Sized),
    ) -> Result<()> {
        let [sources, _] = self.degrees()?;
        unsafe { self.0.neighbour_allgather(send.data(), equal_parts(receive.data_mut(), sources)?) }
    }

    pub unsafe fn neighbour_all_gather_varying(
        self,
        send: &(impl Buffer + ?Sized),
        receive: &mut (impl Output + ?Sized),
        parts: Parts<'_>,
    ) -> Result<()> {
        let cut = parts.of_output(receive.data_mut(), self.degrees()?[0])?;
        unsafe { self.0.neighbour_allgather(send.data(), Blocks::Each(&|source| Ok(cut.part(source)))) }
    }

    pub unsafe fn neighbour_all_to_all(
        self,
        send: &(impl Contiguous + ?Sized),
        receive: &mut (impl Output + ?Sized),
    ) -> Result<()> {
        let [sources, destinations] = self.degrees()?;
        unsafe {
            self.0
                .neighbour_alltoall(equal_parts(send.data(), destinations)?, equal_parts(receive.data_mut(), sources)?)
        }
    }

    pub unsafe fn neighbour_all_to_all_varying(
        self,
        send: &(impl Contiguous + ?Sized),
        send_parts: Parts<'_>,
        receive: &mut (impl Output + ?Sized),
        receive_parts: Parts<'_>,
    ) -> Result<()> {
        let [sources, destinations] = self.degrees()?;
        let (send, receive) =
            (send_parts.of_input(send.data(), destinations)?, receive_parts.of_output(receive.data_mut(), sources)?);
        unsafe {
            self.0.neighbour_alltoall(Blocks::Each(&|it| Ok(send.part(it))), Blocks::Each(&|it| Ok(receive.part(it))))
        }
    }

    pub unsafe fn reduce(
        self,
        send: &(impl Contiguous + ?Sized),
        receive: &mut (impl Output + ?Sized),
        operation: Operation<'_>,
        root: Root,
    ) -> Result<()> {
        let (send, receive) = (send.data(), receive.data_mut());
        let receive = match self.0.role(root.raw())? {
            Role::Root => matching(send, receive)?,
            Role::Visitor => receive,
            Role::Member | Role::Bystander => Data { address: std::ptr::null_mut(), ..send },
        };
        unsafe { self.0.reduce(Some(send.address), receive, operation, root.raw()) }
    }

    #[inline]
    pub unsafe fn all_reduce(
        self,
        send: &(impl Contiguous + ?Sized),
        receive: &mut (impl Output + ?Sized),
        operation: Operation<'_>,
    ) -> Result<()> {
        unsafe { self.0.allreduce(Some(send.data().address), matching(send.data(), receive.data_mut())?, operation) }
    }

    pub unsafe fn reduce_scatter(
        self,
        send: &(impl Contiguous + ?Sized),
        receive: &mut (impl Output + ?Sized),
        operation: Operation<'_>,
    ) -> Result<()> {
        let (send, Data { address, count, datatype }) = (send.data(), receive.data_mut());
        let expected = (count as usize).saturating_mul(self.0.comm().size() as usize);
        check_len("send", send, expected, "as many as the receive buffer for each rank")?;
        unsafe { self.0.reduce_scatter(Some(send.address), address, |_| count, datatype, operation) }
    }

    pub unsafe fn reduce_scatter_varying(
        self,
        send: &(impl Contiguous + ?Sized),
        receive: &mut (impl Output + ?Sized),
        counts: &[usize],
        operation: Operation<'_>,
    ) -> Result<()> {
        let (send, receive, comm) = (send.data(), receive.data_mut(), self.0.comm());
        let cut = Parts::from(counts).of_input(send, comm.size() as usize)?;
        check_len("send", send, counts.iter().sum(), "the sum of the counts")?;
        check_len("receive", receive, counts[comm.rank() as usize], "this rank's count")?;
        unsafe {
            self.0.reduce_scatter(
                Some(send.address),
                receive.address,
                |it| cut.part(it).count,
                send.datatype,
                operation,
            )
        }
    }

    pub unsafe fn scan(
        self,
        send: &(impl Contiguous + ?Sized),
        receive: &mut (impl Output + ?Sized),
        operation: Operation<'_>,
    ) -> Result<()> {
        unsafe { self.0.scan(Some(send.data().address), matching(send.data(), receive.data_mut())?, operation) }
    }

    pub unsafe fn exclusive_scan(
        self,
        send: &(impl Contiguous + ?Sized),
        receive: &mut (impl Output + ?Sized),
        operation: Operation<'_>,
    ) -> Result<()> {
        unsafe { self.0.exscan(Some(send.data().address), matching(send.data(), receive.data_mut())?, operation) }
    }

    /// How many sources and destinations this rank has.
    pub fn degrees(self) -> Result<[usize; 2]> {
        self.0.comm().require_topology().map(|topology| [topology.sources().len(), topology.destinations().len()])
    }

    /// The root's side of a gather or a scatter, whose other side has `len` elements.
    fn at_root<'a>(self, name: &str, whole: Data<'a>, len: usize, root: Root) -> Result<Blocks<'a>> {
        match self.0.role(root.raw())? {
            Role::Root => each(name, whole, len, self.0.partners()),
            Role::Visitor => equal_parts(whole, self.0.partners()),
            Role::Member | Role::Bystander => Ok(Blocks::Uniform(Data::NONE)),
        }
    }
}

/// `whole`, the buffer called `name`, as so many parts of `len` elements.
#[inline]
fn each<'a>(name: &str, whole: Data<'a>, len: usize, count: usize) -> Result<Blocks<'a>> {
    check_len(name, whole, len.saturating_mul(count), "as many as the other buffer for each rank")?;
    Ok(Blocks::Uniform(Data { count: len as i64, ..whole }))
}

#[inline]
fn equal_parts(whole: Data<'_>, count: usize) -> Result<Blocks<'_>> {
    let len = whole.count as usize;
    if !len.is_multiple_of(count) {
        return Err(error!(
            Count,
            "a buffer of {len} elements cannot be cut into {count} equal parts, one for each rank"
        ));
    }
    Ok(Blocks::Uniform(Data { count: len.checked_div(count).unwrap_or(0) as i64, ..whole }))
}

/// `receive`, if it is as long as `send`.
#[inline]
fn matching<'a>(send: Data<'_>, receive: Data<'a>) -> Result<Data<'a>> {
    check_len("receive", receive, send.count as usize, "as many as the send buffer").map(|()| receive)
}

/// Checks that the buffer called `name` has `expected` elements. `reason` completes "it must have so many, ...".
#[inline]
fn check_len(name: &str, data: Data<'_>, expected: usize, reason: &str) -> Result<()> {
    #[cold]
    #[inline(never)]
    fn wrong(name: &str, len: i64, expected: usize, reason: &str) -> Error {
        error!(Count, "the {name} buffer has {len} elements, but must have {expected}: {reason}")
    }
    if data.count as usize == expected { Ok(()) } else { Err(wrong(name, data.count, expected, reason)) }
}
