//! Sessions, their process sets, and communicators that are made from groups alone.

use std::sync::Arc;

use ironrail_transport::{ContextId, Lane, Members, PeerId, Rank, Tag, Team};
use xxhash_rust::xxh3::xxh3_64;

use super::accord::encode;
use super::comm::Heritage;
use super::context::spread_context;
use super::dynamic::Link;
use super::{Budget, Comm, ErrorHandler, Group, Info, MEMORY_KINDS, ObjectKind, Runtime, ThreadLevel, life};
use crate::error::{Result, error};

/// The longest tag of a group, in bytes: `MPI_MAX_STRINGTAG_LEN` less C's terminator.
const MAX_STRING_TAG_LEN: usize = 1023;

#[derive(Clone, Copy)]
pub(super) enum ProcessSet {
    World,
    Alone,
}

impl ProcessSet {
    const ALL: [(&str, ProcessSet); 2] = [("mpi://WORLD", ProcessSet::World), ("mpi://SELF", ProcessSet::Alone)];

    pub fn named(name: &[u8]) -> Result<ProcessSet> {
        let found = ProcessSet::ALL.iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name.trim_ascii()));
        let unknown =
            || error!(Arg, "no process set is named \"{}\"; use mpi://WORLD or mpi://SELF", name.escape_ascii());
        found.map(|&(_, set)| set).ok_or_else(unknown)
    }
}

/// One library's use of MPI.
pub struct Session {
    /// Keeps the handler and the buffer, and carries no message.
    keeper: Arc<Comm>,
    thread_level: ThreadLevel,
}

impl Session {
    /// `MPI_Session_init`. A process's first is collective over the job, unless [`init`](super::init) came before.
    pub fn open(info: Option<&Info>, handler: ErrorHandler) -> Result<Session> {
        handler.check(ObjectKind::Session)?;
        let thread_level = match info.and_then(|info| info.hint("thread_level")) {
            None => ThreadLevel::Multiple,
            Some(name) => {
                ThreadLevel::ALL.into_iter().find(|level| level.name().as_bytes() == name).ok_or_else(|| {
                    error!(
                        InfoValue,
                        "thread_level is \"{}\"; give a name such as MPI_THREAD_MULTIPLE",
                        name.escape_ascii()
                    )
                })?
            }
        };
        let runtime = life::enter_session()?;
        Ok(Session { keeper: Comm::new(runtime, runtime.endpoint.alone(), handler), thread_level })
    }

    /// `MPI_Session_finalize`. It waits for the session's buffered messages and freed requests, and for nothing else.
    pub fn close(self) -> Result<()> {
        self.keeper.runtime().wait_for_strays(|stray| stray.session.is_none_or(|session| session == self.keeper.id));
        let flushed = self.budget().flush().map_err(|error| self.keeper.own(error));
        self.budget().close();
        life::leave_session();
        flushed
    }

    /// What stands for the session where errors are handled.
    pub fn keeper(&self) -> &Comm {
        &self.keeper
    }

    /// The place for the buffer of its communicators.
    pub fn budget(&self) -> Budget {
        self.keeper.budget()
    }

    /// The hints in force.
    pub fn info(&self) -> Info {
        let mut info = Info::new();
        info.offer("thread_level", self.thread_level.name());
        info.offer(MEMORY_KINDS.0, MEMORY_KINDS.1);
        info
    }

    /// The names of the process sets.
    pub fn process_sets(&self) -> impl ExactSizeIterator<Item = &'static str> {
        ProcessSet::ALL.iter().map(|&(name, _)| name)
    }

    /// `MPI_Session_get_pset_info`.
    pub fn describe(&self, set: &[u8]) -> Result<Info> {
        let mut info = Info::new();
        info.offer("mpi_size", self.group(set)?.size().to_string());
        Ok(info)
    }

    /// `MPI_Group_from_session_pset`.
    pub fn group(&self, set: &[u8]) -> Result<Group> {
        let team = match ProcessSet::named(set)? {
            ProcessSet::World => self.keeper.endpoint().world(),
            ProcessSet::Alone => self.keeper.endpoint().alone(),
        };
        Ok(Group::new(team.members().clone(), Some(team.rank().0), self.keeper.id))
    }
}

impl Runtime {
    /// `MPI_Comm_create_from_group`. Collective over the group; `tag` tells concurrent calls apart.
    pub fn found(
        &'static self,
        group: &Group,
        tag: &[u8],
        info: Option<&Info>,
        handler: ErrorHandler,
    ) -> Result<Option<Arc<Comm>>> {
        handler.check(ObjectKind::Comm)?;
        let Some(rank) = group.rank() else { return Ok(None) };
        let realm = self.realm_of(group.peers())?;
        let members = group.peers().map(|member| realm.as_ref().map_or(member, |realm| realm.peer(member))).collect();
        let team = self.founders(group.peers(), members, rank, tag)?;
        let ranks: Vec<_> = (0..group.size()).map(Rank).collect();
        team.set_context(spread_context(&self.endpoint, &team, Tag(0), &ranks, rank)?);
        let comm = Comm::with_halves(self, team, None, Heritage { handler, realm, session: group.session() });
        info.inspect(|info| comm.set_info(info));
        Ok(Some(comm))
    }

    /// `MPI_Intercomm_create_from_groups`. Collective over both groups. Only the leader looks at the remote one.
    pub fn found_between(
        &'static self,
        (group, leader): (&Group, i64),
        (remote, remote_leader): (Result<&Group>, i64),
        tag: &[u8],
        info: Option<&Info>,
        handler: ErrorHandler,
    ) -> Result<Option<Arc<Comm>>> {
        if remote.as_ref().is_ok_and(|remote| remote.size() == 0) {
            return Ok(None);
        }
        let Some(local) = self.found(group, tag, None, handler)? else { return Ok(None) };
        let comm = local.meet(local.leader("MPI_Intercomm_create_from_groups", leader)?, || {
            let (me, other) = (group.member(leader)?, remote?.member(remote_leader)?);
            local.require_stranger(other)?;
            let is_second = self.process(me)? > self.process(other)?;
            let pair = if is_second { [other, me] } else { [me, other] };
            let realm = self.realm_of(pair.into_iter())?;
            let members =
                pair.iter().map(|&member| realm.as_ref().map_or(member, |realm| realm.peer(member))).collect();
            let team = self.founders(pair.into_iter(), members, is_second.into(), tag)?;
            Ok(Link::over(&team, Lane::Founding, Rank((!is_second).into()), Tag(1)))
        })?;
        info.inspect(|info| comm.set_info(info));
        Ok(Some(comm))
    }

    /// A team that its members can make without a word, since its context follows from who they are and from `tag`.
    fn founders(
        &self,
        identities: impl Iterator<Item = PeerId>,
        members: Members,
        rank: u32,
        tag: &[u8],
    ) -> Result<Team> {
        if tag.len() > MAX_STRING_TAG_LEN {
            return Err(error!(Arg, "stringtag has {} bytes; the limit is {MAX_STRING_TAG_LEN}", tag.len()));
        }
        let processes: Vec<_> = identities.map(|member| self.process(member)).collect::<Result<_>>()?;
        Ok(Team::new(members, Rank(rank), ContextId::from_hash(xxh3_64(&encode(&(processes, tag))))))
    }
}
