//! Intercommunicators: two groups, each of which sends only to the other.

use std::sync::Arc;

use ironrail_collectives::Halves;
use ironrail_trace::{self as trace, Call};
use ironrail_transport::{ContextId, Lane, Rank, Tag};

use super::dynamic::{Link, Realm};
use super::point_to_point::checked_tag;
use super::{Comm, Group, MAX_TAG};
use crate::error::{Result, error};

impl Comm {
    /// `MPI_Comm_test_inter`.
    #[inline]
    pub fn is_inter(&self) -> bool {
        self.halves.is_some()
    }

    /// `MPI_Comm_remote_group`.
    pub fn remote_group(&self) -> Result<Group> {
        self.require_inter("a remote group")?;
        Ok(Group::new(Realm::identities(self.realm.as_deref(), self.team().members()), None, self.session()))
    }

    pub(super) fn require_intra(&self, what: &str) -> Result<()> {
        let refusal = || error!(Comm, "{what} needs an intracommunicator; MPI_Intercomm_merge makes one of this");
        if self.is_inter() { Err(refusal()) } else { Ok(()) }
    }

    fn require_inter(&self, what: &str) -> Result<Halves> {
        self.halves.ok_or_else(|| error!(Comm, "{what} needs an intercommunicator, and this has one group"))
    }

    /// `MPI_Intercomm_create`. Only the leader looks at the last three, and if they are bad its whole group fails.
    pub fn connect(&self, leader: i64, bridge: Result<&Comm>, remote_leader: i64, tag: i64) -> Result<Arc<Comm>> {
        let _span = trace::enter(Call::Intercomm_create);
        self.meet(self.leader("MPI_Intercomm_create", leader)?, || {
            // No receive of the program's can take these messages, nor any of a collective.
            let (bridge, tag) = (bridge?, Tag(MAX_TAG + 1 + checked_tag(tag)?.0));
            let rank = u32::try_from(remote_leader).ok().filter(|&rank| rank < bridge.partners());
            let rank = rank.ok_or_else(|| {
                error!(Rank, "the remote leader, rank {remote_leader}, does not exist: {}", bridge.describe())
            })?;
            let partners = bridge.remote_group().unwrap_or_else(|_| bridge.group());
            self.require_stranger(partners.member(remote_leader)?)?;
            Ok(Link::over(bridge.team(), Lane::Collective, Rank(rank), tag))
        })
    }

    /// `MPI_Intercomm_merge`. The group that says `is_high` comes last, if only one does.
    pub fn merge(&self, is_high: bool) -> Result<Arc<Comm>> {
        let _span = trace::enter(Call::Intercomm_merge);
        let (border, whole) = (self.require_inter("MPI_Intercomm_merge")?.border, self.whole());
        let ballots = self.vote(0, is_high.into())?;
        let turn = if ballots[0].key > ballots[border as usize].key { border } else { 0 };
        let members = whole.members().iter().cycle().skip(turn as usize).take(whole.size() as usize).collect();
        Ok(self.child(
            members,
            (whole.rank().0 + whole.size() - turn) % whole.size(),
            ContextId(ballots[0].context),
            None,
        ))
    }
}
