//! Intercommunicators: two groups, each of which sends only to the other.

use std::sync::Arc;

use ironrail_collectives::Halves;
use ironrail_transport::{ContextId, Lane, Mode, PeerId, Rank, Tag};

use super::point_to_point::checked_tag;
use super::{Comm, Group, MAX_TAG, Root};
use crate::buffer::sealed::{Buffer, BufferMut};
use crate::error::{Error, Result, error};

impl Comm {
    /// `MPI_Comm_test_inter`.
    #[inline]
    pub fn is_inter(&self) -> bool {
        self.halves.is_some()
    }

    /// `MPI_Comm_remote_group`.
    pub fn remote_group(&self) -> Result<Group> {
        self.require_inter("a remote group").map(|_| Group::new(self.team().members().clone(), None))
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
        self.require_intra("MPI_Intercomm_create")?;
        if !(0..self.size().into()).contains(&leader) {
            return Err(error!(Rank, "the local leader, rank {leader}, does not exist: {}", self.describe()));
        }
        // The remote members, and then the context and whether they come first.
        let news = (leader == self.rank().into()).then(|| self.meet(bridge?, remote_leader, tag));
        let mut words = news.as_ref().and_then(|news| news.as_ref().ok()).cloned().unwrap_or_default();
        let mut len = words.len();
        // SAFETY: both are borrowed for their calls.
        unsafe {
            self.blocking().broadcast(len.data_mut(), Root::Rank(leader))?;
            words.resize(len, 0);
            self.blocking().broadcast(words.data_mut(), Root::Rank(leader))?;
        }
        news.transpose()?;
        let [remote @ .., context, is_high] = &words[..] else {
            return Err(error!(Other, "the local leader, rank {leader}, could not meet the remote one; see its error"));
        };
        let (local, remote) =
            (self.team().members().iter().collect(), remote.iter().map(|&peer| PeerId(peer as u32)).collect());
        let [low, high]: [Vec<_>; 2] = if *is_high == 0 { [local, remote] } else { [remote, local] };
        let (border, members) = (low.len() as u32, low.into_iter().chain(high).collect());
        let rank = self.rank() + if *is_high == 0 { 0 } else { border };
        Ok(self.child(members, rank, ContextId(*context), Some(Halves { border })))
    }

    /// Swaps member lists with the other leader, where no receive of the program's can take them.
    fn meet(&self, bridge: &Comm, other: i64, tag: i64) -> Result<Vec<u64>> {
        let (endpoint, team, tag) = (self.endpoint(), bridge.team(), Tag(MAX_TAG + 1 + checked_tag(tag)?.0));
        let rank = u32::try_from(other).ok().map(Rank).filter(|rank| rank.0 < team.size());
        let rank =
            rank.ok_or_else(|| error!(Rank, "the remote leader, rank {other}, does not exist: {}", bridge.describe()))?;
        let group = self.group();
        let overlap =
            || error!(Group, "the two groups have a process in common; an intercommunicator's must be disjoint");
        let peer = team.members().get(rank).filter(|&peer| group.rank_of(peer).is_none()).ok_or_else(overlap)?;
        let (route, pattern) =
            (team.route(Lane::Collective, rank, tag), team.pattern(Lane::Collective, Some(rank), Some(tag)));
        let (route, pattern) = route.zip(pattern).expect("the rank exists");
        let swap = |ours: &[u64], theirs: &mut [u64]| {
            let (ours, theirs) = (ours.data().buffer()?, theirs.data_mut().buffer()?);
            // SAFETY: both are waited for.
            let (sending, received) =
                unsafe { (endpoint.start_send(route, ours, Mode::Standard), endpoint.receive(pattern, theirs)) };
            endpoint.wait(sending).and(received).map_err(Error::transport)
        };
        let (ours, mut theirs) = ([self.size().into(), endpoint.new_context().0], [0; 2]);
        swap(&ours, &mut theirs)?;
        let mut words = vec![0; theirs[0].min(endpoint.job().size().into()) as usize];
        swap(&group.peers().map(|peer| peer.0.into()).collect::<Vec<_>>(), &mut words)?;
        if words.iter().any(|&peer| group.rank_of(PeerId(peer as u32)).is_some()) {
            return Err(overlap());
        }
        let is_high = peer.0 < endpoint.job().rank();
        words.extend([if is_high { theirs[1] } else { ours[1] }, is_high.into()]);
        Ok(words)
    }

    /// `MPI_Intercomm_merge`. The group that says `is_high` comes last, if only one does.
    pub fn merge(&self, is_high: bool) -> Result<Arc<Comm>> {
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
