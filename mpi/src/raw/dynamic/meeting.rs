//! Two groups become an intercommunicator, through a link between their leaders.
//!
//! The leaders swap lists of members. If those are of several jobs, and no realm has them all, three rounds follow, in each
//! of which everybody hears from everybody: where they are, their cards, and that their channels are open.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use ironrail_bootstrap::HostId;
use ironrail_collectives::Halves;
use ironrail_transport::{AnnexDraft, ContextId, PeerId, Rank, Team};
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::link::{Link, Place};
use super::{Process, Realm, is_stranger};
use crate::error::{Error, Result, error};
use crate::raw::Comm;
use crate::raw::accord::{Fault, decode, encode};
use crate::raw::comm::Heritage;

/// What a leader proposes, and then what it tells its group.
#[derive(Serialize, Deserialize)]
struct Terms {
    members: Vec<Process>,
    /// The intercommunicator's.
    context: u64,
    /// The number of a new realm, which is also its context.
    realm: u64,
}

#[derive(Serialize, Deserialize)]
struct Agreement {
    terms: Terms,
    /// Where the second group begins among the members.
    border: u32,
    is_second: bool,
    /// The realm that has all the members already.
    reused: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Whereabouts {
    /// Processes with the same one can share memory.
    machine: u64,
    /// The host in its own job.
    host: u32,
}

impl Comm {
    /// Checks the root of the call `function`.
    pub(in crate::raw) fn leader(&self, function: &str, rank: i64) -> Result<u32> {
        self.require_intra(function)?;
        let leader = u32::try_from(rank).ok().filter(|&rank| rank < self.size());
        leader.ok_or_else(|| match function.contains("Intercomm") {
            true => error!(Rank, "the local leader, rank {rank}, does not exist: {}", self.describe()),
            false => error!(Root, "root {rank} does not exist: {}", self.describe()),
        })
    }

    /// Fails if the process with this identity is a member.
    pub(in crate::raw) fn require_stranger(&self, identity: PeerId) -> Result<()> {
        self.group().rank_of(identity).map_or(Ok(()), |_| Err(overlap()))
    }

    /// Meets the group at the other end of the link that `leader` makes. Collective over both.
    pub(in crate::raw) fn meet(&self, leader: u32, link: impl FnOnce() -> Result<Link>) -> Result<Arc<Comm>> {
        let (runtime, mut meeting, mut held) = (self.runtime(), Meeting { comm: self, leader, link: None }, None);
        let Agreement { terms, border, is_second, reused } = self.announce(leader, || {
            let agreement;
            (agreement, held) = self.negotiate(meeting.link.insert(link()?))?;
            Ok(agreement)
        })?;
        let identities: Vec<_> = terms.members.iter().map(|&member| runtime.identity(member)).collect::<Result<_>>()?;
        let rank = self.rank() + if is_second { border } else { 0 };
        let realm = match reused {
            Some(number) => Some(runtime.realm_numbered(number)?),
            None if identities.iter().copied().any(is_stranger) => {
                Some(meeting.open_realm(&terms, &identities, rank, is_second)?)
            }
            None => None,
        };
        let members = identities.iter().map(|&it| realm.as_ref().map_or(it, |realm| realm.peer(it))).collect();
        let whole = Team::new(members, Rank(rank), ContextId(terms.context));
        Ok(Comm::with_halves(runtime, whole, Some(Halves { border }), Heritage { realm, ..self.heritage() }))
    }

    /// The leader's part. It holds on to a realm that is to be reused, so that no other thread parts from it.
    fn negotiate(&self, link: &Link) -> Result<(Agreement, Option<Arc<Realm>>)> {
        let (runtime, endpoint) = (self.runtime(), self.endpoint());
        let members = self.group().peers().map(|member| runtime.process(member)).collect::<Result<_>>()?;
        let ours = Terms { members, context: ContextId::random().0, realm: ContextId::random().0 };
        let theirs: Terms = decode(&link.swap(endpoint, &encode(&ours))?)?;
        let own: FxHashSet<_> = ours.members.iter().collect();
        if theirs.members.is_empty() || theirs.members.iter().any(|member| own.contains(member)) {
            return Err(overlap());
        }
        let is_second = link.place.map_or(ours.members[0] > theirs.members[0], |place| place == Place::Second);
        let (mut terms, second) = if is_second { (theirs, ours) } else { (ours, theirs) };
        let border = terms.members.len() as u32;
        terms.members.extend(second.members);

        let identities: Vec<_> = terms.members.iter().map(|&member| runtime.identity(member)).collect::<Result<_>>()?;
        let held = runtime.realm_of(identities.into_iter()).ok().flatten();
        let number = held.as_ref().map(|realm| realm.number());
        let reused = decode::<Option<u64>>(&link.swap(endpoint, &encode(&number))?)?.filter(|&it| Some(it) == number);
        Ok((Agreement { terms, border, is_second, reused }, held))
    }
}

fn overlap() -> Error {
    error!(Group, "the two groups have a process in common; an intercommunicator's must be disjoint")
}

struct Meeting<'a> {
    comm: &'a Comm,
    leader: u32,
    /// At the leader.
    link: Option<Link>,
}

impl Meeting<'_> {
    fn open_realm(self, terms: &Terms, identities: &[PeerId], rank: u32, is_second: bool) -> Result<Arc<Realm>> {
        let (runtime, job) = (self.comm.runtime(), self.comm.endpoint().job());
        let everybody =
            self.round(is_second, Ok(Whereabouts { machine: machine(), host: job.host_of(job.rank()).0 }))?;
        let machines = HostId::number(everybody.iter().map(|member| member.machine));
        let hosts =
            HostId::number(terms.members.iter().zip(&everybody).map(|(process, member)| (process.job, member.host)));

        let draft = AnnexDraft::new(rank, machines, &runtime.settings).map_err(Error::transport);
        let cards = self.round(is_second, draft.as_ref().map(AnnexDraft::card).map_err(Error::clone))?;
        // Opening waits for the host's other members, who may still need this one to pass the cards on.
        runtime.endpoint.settle();
        let annex = runtime.endpoint.open_annex(draft?, cards, hosts, &runtime.settings).map_err(Error::transport);
        let realm = annex.map(|annex| runtime.add_realm(terms.realm, annex, identities, rank));
        if let Err(error) = self.round(is_second, realm.as_ref().map(drop).map_err(Error::clone)) {
            _ = realm.inspect(|realm| runtime.drop_realm(realm));
            return Err(error);
        }
        let networked = everybody.iter().any(|member| member.machine != everybody[0].machine);
        let lifeline = self.link.and_then(|link| match link.place {
            Some(_) => link.into_own_socket(),
            None => super::port::lifeline(runtime, &link, is_second, networked),
        });
        realm.inspect(|realm| realm.inaugurate(lifeline))
    }

    /// Everybody's value, in the order of the members; or everywhere the first error.
    fn round<T: Serialize + DeserializeOwned>(&self, is_second: bool, own: Result<T>) -> Result<Vec<T>> {
        let collected = self.comm.collect(self.leader, &own.map_err(Fault::from))?;
        self.comm.announce(self.leader, || {
            let link = self.link.as_ref().expect("the leader has made the link");
            let theirs: Vec<Result<T, Fault>> = decode(&link.swap(self.comm.endpoint(), &encode(&collected))?)?;
            let [first, second] = if is_second { [theirs, collected] } else { [collected, theirs] };
            first.into_iter().chain(second).map(|value| Ok(value?)).collect()
        })
    }
}

/// The same for processes that one kernel runs for one user, and that see each other's sockets and process numbers.
fn machine() -> u64 {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let spaces = ["net", "pid"].map(|kind| std::fs::metadata(format!("/proc/self/ns/{kind}")).map_or(0, |it| it.ino()));
    xxh3_64(&encode(&(boot, spaces, rustix::process::geteuid().as_raw(), crate::processor_name())))
}
