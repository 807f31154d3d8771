//! The three forms of a collective, and who plays which part in one that has a root.

use std::cell::Cell;

use ironrail_collectives::{Form, Life, Plan};
use ironrail_transport::Rank;

use super::{Comm, Request};
use crate::error::{Error, Result, error};

/// A communicator, and the form in which one collective is to be called on it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(super) comm: &'a Comm,
    pub(super) form: Form<'a>,
    /// Whether data passes between two groups.
    is_inter: bool,
}

/// The root of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// A rank: on an intercommunicator, of the remote group.
    Rank(i64),
    /// `MPI_ROOT`.
    Here,
    /// `MPI_PROC_NULL`.
    Null,
}

/// A rank's part in a collective that has a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The root, within one group.
    Root,
    /// A rank that is not the root, and exchanges data with it.
    Member,
    /// The root of an intercommunicator, which has no block of its own.
    Visitor,
    /// Another rank of that one's group.
    Bystander,
}

impl Role {
    /// Whether it has a block or a vector of its own.
    #[inline]
    pub fn has_own(self) -> bool {
        matches!(self, Role::Root | Role::Member)
    }

    /// Whether it has everybody's blocks, or the result.
    #[inline]
    pub fn has_all(self) -> bool {
        matches!(self, Role::Root | Role::Visitor)
    }
}

impl Comm {
    /// The form in which a collective runs to its end.
    #[inline]
    pub fn blocking(&self) -> Call<'_> {
        self.call(Form::from(&self.runtime().endpoint))
    }

    /// Starts the one collective that `describe` calls.
    ///
    /// # Safety
    /// See [Memory](super#memory), for the data that it gives.
    pub unsafe fn start_collective(&self, describe: impl FnOnce(Call<'_>) -> Result<()>) -> Result<Request> {
        // SAFETY: the caller's promise.
        Ok(Request::of_send(unsafe { self.plan(Life::Once, describe)?.start(self.endpoint()) }, self.id))
    }

    /// Makes a persistent request of the one collective that `describe` calls.
    pub fn plan_collective(&self, describe: impl FnOnce(Call<'_>) -> Result<()>) -> Result<Request> {
        Ok(Request::persistent_collective(self.plan(Life::Persistent, describe)?, self.id))
    }

    pub(super) fn plan(&self, life: Life, describe: impl FnOnce(Call<'_>) -> Result<()>) -> Result<Plan> {
        let slot = Cell::new(None);
        describe(self.call(Form::planned(&self.runtime().endpoint, life, &slot)))?;
        slot.into_inner().ok_or_else(|| error!(Intern, "no collective was called"))
    }

    #[inline]
    fn call<'a>(&'a self, form: Form<'a>) -> Call<'a> {
        Call { comm: self, form: form.between(self.halves), is_inter: self.halves.is_some() }
    }
}

impl<'a> Call<'a> {
    /// The communicator.
    #[inline]
    pub fn comm(self) -> &'a Comm {
        self.comm
    }

    /// Whether the collective runs to its end. If not, a program's operation must be [shared](super::Operation::Shared).
    #[inline]
    pub fn is_blocking(self) -> bool {
        self.form.is_blocking()
    }

    /// This rank's part, if `root` is valid.
    #[inline]
    pub fn role(self, root: Root) -> Result<Role> {
        self.find(root).map(|(role, _)| role)
    }

    /// How many ranks this one has blocks for.
    #[inline]
    pub fn partners(self) -> usize {
        if self.is_inter { self.comm.team() } else { self.comm.whole() }.size() as usize
    }

    /// The same on all the processes as one group, even if they are two.
    pub(super) fn among_all(self) -> Call<'a> {
        Call { form: self.form.between(None), is_inter: false, ..self }
    }

    /// The block at which an input and an output are likeliest to be given the same address by mistake.
    #[inline]
    pub(super) fn own_block(self) -> u32 {
        if self.is_inter { 0 } else { self.comm.whole().rank().0 }
    }

    /// This rank's part and, if it has one, the root's rank among all the processes.
    #[inline]
    pub(super) fn find(self, root: Root) -> Result<(Role, Option<Rank>)> {
        let (me, size) = (self.comm.whole().rank(), self.comm.whole().size());
        let exists = |rank| (0..self.partners() as i64).contains(&rank);
        Ok(match (root, self.comm.halves.filter(|_| self.is_inter)) {
            (Root::Rank(rank), None) if exists(rank) => {
                (if rank == me.0.into() { Role::Root } else { Role::Member }, Some(Rank(rank as u32)))
            }
            (Root::Rank(rank), Some(halves)) if exists(rank) => {
                (Role::Member, Some(Rank(halves.seen_by(me.0, size)[1].start + rank as u32)))
            }
            (Root::Here, Some(_)) => (Role::Visitor, Some(me)),
            (Root::Null, Some(_)) => (Role::Bystander, None),
            _ => return Err(self.no_such_root(root)),
        })
    }

    #[cold]
    #[inline(never)]
    fn no_such_root(self, root: Root) -> Error {
        let ranks = self.comm.describe();
        match root {
            Root::Rank(root) => error!(Root, "root {root} does not exist: {ranks}"),
            _ => error!(Root, "root is MPI_ROOT or MPI_PROC_NULL, which are only for intercommunicators; {ranks}"),
        }
    }
}
