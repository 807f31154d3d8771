//! Making communicators from communicators. Each inherits its parent's error handler, and not its name or hints. Only a
//! duplicate keeps a topology.

use std::sync::Arc;

use ironrail_collectives::Halves;
use ironrail_datatype::Primitive;
use ironrail_trace::{self as trace, Call};
use ironrail_transport::{ContextId, Members, Rank, Team};

use super::context::spread_context;
use super::point_to_point::checked_tag;
use super::session::ProcessSet;
use super::{Blocks, Comm, Data, Group, Info, Request};
use crate::error::{Result, error};

/// The info key that names a kind of hardware.
pub const RESOURCE_KEY: &str = "mpi_hw_resource_type";

/// The one kind that we can split by.
pub const SHARED_MEMORY: &str = "mpi_shared_memory";

/// What the ranks of a part have in common, for [`Comm::split_type`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitType {
    /// A host.
    Shared,
    /// The resource that the info key `mpi_hw_resource_type` names. The one known is `mpi_shared_memory`; for any other
    /// there is no part.
    HardwareGuided,
    /// As `HardwareGuided`, or the process set that the info key `mpi_pset_name` names.
    ResourceGuided,
    /// A host, if that makes the parts smaller than the whole; otherwise there is no part.
    HardwareUnguided,
}

/// What each rank tells all the others in a split.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Ballot {
    /// Negative for none.
    color: i64,
    pub key: i64,
    /// The part's context, should this rank come first in it.
    pub context: u64,
}

impl Comm {
    /// `MPI_Comm_dup`, and with `info` `MPI_Comm_dup_with_info`.
    pub fn duplicate(&self, info: Option<&Info>) -> Result<Arc<Comm>> {
        let _span = trace::enter(Call::Comm_dup);
        // SAFETY: the new communicator is handed out only once the request has completed.
        let (comm, mut request) = unsafe { self.start_duplicate(info) }?;
        self.runtime().wait(&mut request)?;
        Ok(comm)
    }

    /// `MPI_Comm_idup`, and with `info` `MPI_Comm_idup_with_info`.
    ///
    /// # Safety
    /// The new communicator is not used for communication until the request has completed.
    pub unsafe fn start_duplicate(&self, info: Option<&Info>) -> Result<(Arc<Comm>, Request)> {
        let _span = trace::enter(Call::Comm_idup);
        let child = self.child(self.whole().members().clone(), self.whole().rank().0, ContextId::UNSET, self.halves);
        self.topology.get().inspect(|&topology| _ = child.topology.set(topology.clone()));
        if let Some(info) = info {
            child.set_info(info);
        }
        let request = self.start_sharing_context(Arc::clone(&child))?;
        Ok((child, request))
    }

    /// `MPI_Comm_split`. A `color` of `None` is `MPI_UNDEFINED`, and gets no communicator. Nor, on an
    /// intercommunicator, does one that only one group gives.
    pub fn split(&self, color: Option<i64>, key: i64) -> Result<Option<Arc<Comm>>> {
        let _span = trace::enter(Call::Comm_split);
        // A rank with a bad colour still takes part, so that the others do not wait for it.
        let ballots = self.vote(color.unwrap_or(-1), key)?;
        let Some(color) = color else { return Ok(None) };
        if color < 0 {
            return Err(error!(Arg, "color {color} is negative; a color is 0 or more, or MPI_UNDEFINED"));
        }
        let border = self.halves.map_or(u32::MAX, |halves| halves.border);
        let all = (0..).map(|rank| rank >= border).zip(self.whole().members().iter()).zip(ballots);
        let mut part: Vec<_> = all.filter(|(_, ballot)| ballot.color == color).collect();
        part.sort_by_key(|&((is_high, _), ballot)| (is_high, ballot.key));
        let me = self.whole().members().get(self.whole().rank());
        let Some(rank) = part.iter().position(|&((_, peer), _)| Some(peer) == me) else {
            return Err(error!(NotSame, "another rank answered this split with a different collective call"));
        };
        let halves = self.halves.map(|_| Halves { border: part.partition_point(|&((is_high, _), _)| !is_high) as u32 });
        if halves.is_some_and(|halves| [0, part.len() as u32].contains(&halves.border)) {
            return Ok(None);
        }
        let members = part.iter().map(|&((_, peer), _)| peer).collect();
        Ok(Some(self.child(members, rank as u32, ContextId(part[0].1.context), halves)))
    }

    /// `MPI_Comm_split_type`. A `kind` of `None` is `MPI_UNDEFINED`, and gets no communicator.
    pub fn split_type(&self, kind: Option<SplitType>, key: i64, info: Option<&Info>) -> Result<Option<Arc<Comm>>> {
        let (hosts, me) = (self.hosts(), self.whole().rank().0);
        let (host, hint) = (hosts[me as usize], |key| info.and_then(|info| info.hint(key)));
        let color = kind.and_then(|kind| match kind {
            SplitType::Shared => Some(host),
            SplitType::ResourceGuided if let Some(name) = hint("mpi_pset_name") => {
                match ProcessSet::named(name).ok()? {
                    ProcessSet::World => self.first_of_own_job(),
                    ProcessSet::Alone => Some(me),
                }
            }
            SplitType::HardwareGuided | SplitType::ResourceGuided => {
                (hint(RESOURCE_KEY) == Some(SHARED_MEMORY.as_bytes())).then_some(host)
            }
            SplitType::HardwareUnguided => hosts.iter().any(|&other| other != host).then_some(host),
        });
        let part = self.split(color.map(i64::from), key)?;
        if let (Some(part), Some(info)) = (&part, info) {
            part.set_info(info);
        }
        Ok(part)
    }

    fn first_of_own_job(&self) -> Option<u32> {
        let natives = self.endpoint().job().size();
        self.whole().members().iter().position(|peer| peer.0 < natives).map(|rank| rank as u32)
    }

    /// `MPI_Comm_create`: all ranks call it, with groups that are the same or disjoint. A rank that is not in its
    /// `group` gets no communicator.
    pub fn create(&self, group: &Group) -> Result<Option<Arc<Comm>>> {
        let _span = trace::enter(Call::Comm_create);
        let members = self.ranks_of(group, "the communicator");
        let leader = members.as_ref().ok().filter(|_| group.rank().is_some()).map(|members| members[0].0.into());
        let child = self
            .split(leader.map(|leader| if self.is_inter() { 0 } else { leader }), group.rank().unwrap_or(0).into())?;
        members?;
        if child.as_ref().is_some_and(|child| !child.group().peers().eq(group.peers())) {
            return Err(error!(
                Group,
                "the group's members did not all give this group; groups must be equal or disjoint"
            ));
        }
        Ok(child)
    }

    /// `MPI_Comm_create_group`: only the members of `group` need call it. `tag` tells concurrent calls apart.
    pub fn create_group(&self, group: &Group, tag: i64) -> Result<Option<Arc<Comm>>> {
        let _span = trace::enter(Call::Comm_create);
        self.require_intra("MPI_Comm_create_group")?;
        let (tag, members) = (checked_tag(tag)?, self.ranks_of(group, "the communicator")?);
        let Some(rank) = group.rank() else { return Ok(None) };
        // The other ranks take no part, so this cannot be one of the collectives, and their deaths do not matter.
        let context = spread_context(self.endpoint(), self.team(), tag, &members, rank)?;
        let peers = members.iter().filter_map(|&member| self.team().members().get(member)).collect();
        Ok(Some(self.child(peers, rank, context, None)))
    }

    /// The ranks here of the members of `group`. An error calls this `noun`.
    pub(super) fn ranks_of(&self, group: &Group, noun: &str) -> Result<Vec<Rank>> {
        let whole = self.group();
        let stranger = |rank| error!(Group, "rank {rank} of the group is not in {noun}; use a subset of its ranks");
        group
            .peers()
            .enumerate()
            .map(|(rank, peer)| whole.rank_of(peer).map(Rank).ok_or_else(|| stranger(rank)))
            .collect()
    }

    pub(super) fn child(&self, members: Members, rank: u32, context: ContextId, halves: Option<Halves>) -> Arc<Comm> {
        Comm::with_halves(self.runtime(), Team::new(members, Rank(rank), context), halves, self.heritage())
    }

    /// The ballots of all its processes.
    pub(super) fn vote(&self, color: i64, key: i64) -> Result<Vec<Ballot>> {
        let mut ballots = vec![Ballot::default(); self.whole().size() as usize];
        ballots[self.whole().rank().0 as usize] = Ballot { color, key, context: self.endpoint().new_context().0 };
        let each = Data::new(ballots.as_mut_ptr().cast(), size_of::<Ballot>() as i64, Primitive::Byte.datatype());
        // SAFETY: there is a ballot for each rank, and any bytes make one.
        unsafe { self.blocking().among_all().allgather(None, Blocks::Uniform(each)) }?;
        Ok(ballots)
    }
}
