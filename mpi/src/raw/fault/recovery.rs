//! The calls of user-level failure mitigation (ULFM).

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use ironrail_bootstrap::hotline::Word;
use ironrail_collectives::Halves;
use ironrail_transport::{ContextId, Members, Rank};
use parking_lot::Mutex;

use crate::error::{Error, Result, error};
use crate::raw::dynamic::Realm;
use crate::raw::{Comm, Group, Runtime};

/// Which of a communicator's processes have died. Ranks here count through both groups of an intercommunicator.
pub(in crate::raw) struct Losses {
    runtime: &'static Runtime,
    members: Members,
    /// How many of the job's deaths have been looked at, and for each member among them its place there and its rank.
    known: Mutex<(usize, Vec<(usize, u32)>)>,
    pub(super) acknowledged: AtomicUsize,
    /// How many agreements the communicator has had.
    pub(super) motions: AtomicU64,
}

impl Losses {
    /// The ranks of those that are among the job's first so many dead, in the order of their deaths.
    pub(super) fn among(&self, deaths: usize) -> Vec<u32> {
        let (seen, lost) = &mut *self.known.lock();
        if deaths > *seen {
            for (place, peer) in self.runtime.sentry.dead(deaths).into_iter().enumerate().skip(*seen) {
                lost.extend(self.members.iter().position(|member| member == peer).map(|rank| (place, rank as u32)));
            }
            *seen = deaths;
        }
        lost.iter().take_while(|&&(place, _)| place < deaths).map(|&(_, rank)| rank).collect()
    }

    /// The first whose death the program has not acknowledged.
    pub(super) fn news(&self) -> Option<u32> {
        let deaths = Some(self.runtime.sentry.deaths()).filter(|&deaths| deaths > 0)?;
        self.among(deaths).get(self.acknowledged.load(SeqCst)).copied()
    }

    fn confirmed(&self) -> Vec<u32> {
        self.runtime.sentry.confirm_suspects(self.runtime.endpoint.job().size());
        self.among(self.runtime.sentry.deaths())
    }
}

impl Comm {
    pub(super) fn losses(&self) -> &Arc<Losses> {
        self.losses.get_or_init(|| {
            let (known, acknowledged, motions) = Default::default();
            Arc::new(Losses {
                runtime: self.runtime(),
                members: self.whole().members().clone(),
                known,
                acknowledged,
                motions,
            })
        })
    }

    /// Whether all its processes are of this job.
    pub(in crate::raw) fn is_native(&self) -> bool {
        let ranks = self.endpoint().job().size();
        self.whole().members().iter().all(|peer| peer.0 < ranks)
    }

    #[cold]
    pub(super) fn bereavement(&self, rank: u32) -> Error {
        let peer = self.whole().members().get(Rank(rank)).expect("the rank is a member's");
        error!(ProcFailed, "{peer} of the job has died; acknowledge that, or shrink the communicator")
    }

    /// The error of a receive from any source, while a death has not been acknowledged.
    pub(in crate::raw) fn unacknowledged(&self) -> Option<Error> {
        self.losses().news().map(|rank| self.bereavement(rank))
    }

    /// `MPIX_Comm_revoke`: on every rank, what is pending on it fails, and so does all that is started later.
    pub fn revoke(&self) -> Result<()> {
        if !self.endpoint().survives() {
            return Err(error!(
                UnsupportedOperation,
                "only a job that survives can revoke; start it with mpiexec --survive"
            ));
        } else if !self.is_native() {
            return Err(error!(UnsupportedOperation, "the communicator joins two jobs, and so cannot be revoked"));
        } else if self.is_revoked() {
            return Ok(());
        }
        let (context, members) = (self.whole().context(), self.whole().members().iter().map(|peer| peer.0).collect());
        self.runtime().revoke_here(context);
        self.runtime().nudge();
        self.runtime().sentry.say(&Word::Revoke { context: context.0, members })
    }

    /// Does `work` in another context, which is revoked if this communicator is meanwhile.
    pub(in crate::raw) fn revocably<T>(&self, context: ContextId, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.has_arbiter() {
            return work();
        }
        let (runtime, link) = (self.runtime(), (self.whole().context(), context));
        runtime.sentry.dependents.lock().push(link);
        if self.is_revoked() {
            runtime.endpoint.revoke(context);
        }
        let outcome = work();
        runtime.sentry.dependents.lock().retain(|&other| other != link);
        outcome.and_then(|value| match runtime.endpoint.is_revoked(context) {
            true => Err(Error::transport(ironrail_transport::Error::Revoked.into())),
            false => Ok(value),
        })
    }

    /// `MPIX_Comm_is_revoked`.
    pub fn is_revoked(&self) -> bool {
        self.endpoint().is_revoked(self.whole().context())
    }

    /// `MPIX_Comm_get_failed`: its processes that are known to have died, in an order that is the same on every rank.
    pub fn failed(&self) -> Group {
        self.group_of(self.losses().confirmed())
    }

    /// `MPIX_Comm_ack_failed`: acknowledges the first `count` of [those](Self::failed), and says how many have been in all.
    pub fn acknowledge(&self, count: usize) -> usize {
        let count = count.min(self.losses().confirmed().len());
        self.losses().acknowledged.fetch_max(count, SeqCst).max(count)
    }

    /// `MPIX_Comm_failure_get_acked`.
    pub fn acknowledged(&self) -> Group {
        let mut lost = self.losses().confirmed();
        lost.truncate(self.losses().acknowledged.load(Relaxed));
        self.group_of(lost)
    }

    /// `MPIX_Comm_agree`: leaves in `flag` the bits that all survivors have, or all those of the remote group. It does so even
    /// if it fails, as it does on every rank when one has not acknowledged a death.
    pub fn agree_on(&self, flag: &mut u32) -> Result<()> {
        let side = self.halves.map_or(0, |halves| usize::from(self.whole().rank().0 >= halves.border));
        let mut flags = [u32::MAX; 2];
        flags[side] = *flag;
        let verdict = self.decide(flags)?;
        *flag = verdict.flags[side ^ usize::from(self.is_inter())];
        let lost = self.losses().among(verdict.deaths as usize);
        lost.get(verdict.acknowledged as usize).map_or(Ok(()), |&rank| Err(self.bereavement(rank)))
    }

    /// `MPIX_Comm_shrink`: a communicator of the survivors, in their order.
    pub fn shrink(&self) -> Result<Arc<Comm>> {
        let verdict = self.decide([0; 2])?;
        let mut lost = self.losses().among(verdict.deaths as usize);
        lost.sort_unstable();
        let moved = |rank: u32| rank - lost.partition_point(|&other| other < rank) as u32;
        let all = (0..).zip(self.whole().members().iter());
        let members: Members =
            all.filter(|(rank, _)| lost.binary_search(rank).is_err()).map(|(_, peer)| peer).collect();
        let halves = self.halves.map(|halves| Halves { border: moved(halves.border) });
        if halves.is_some_and(|halves| [0, members.len() as u32].contains(&halves.border)) {
            return Err(error!(ProcFailed, "all of the remote group have died, so no intercommunicator is left"));
        }
        Ok(self.child(members, moved(self.whole().rank().0), ContextId(verdict.spare_context), halves))
    }

    fn group_of(&self, ranks: Vec<u32>) -> Group {
        let peers = ranks.into_iter().filter_map(|rank| self.whole().members().get(Rank(rank))).collect();
        Group::new(Realm::identities(self.realm.as_deref(), &peers), None, self.session())
    }
}
