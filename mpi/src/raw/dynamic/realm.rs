//! Realms: processes of several jobs, and the channels between them.
//!
//! A realm lasts until a communicator of all its members is disconnected, and is the last that any of them has in it; or
//! else until MPI ends. They part in two barriers:
//!
//! ```text
//!  barrier ──► all that was sent has arrived ──► barrier, whose last messages may be lost ──► the channels close
//! ```

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ironrail_collectives::Library;
use ironrail_transport::{Annex, ContextId, Members, PeerId, Rank, Team};
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use rustix::net::{RecvFlags, Shutdown, recv, shutdown};

use super::is_stranger;
use super::link::Socket;
use crate::buffer::sealed::BufferMut;
use crate::error::{ErrorClass, Result, error};
use crate::raw::{Comm, Operation, Operator, Request, Runtime};

/// How long the second barrier is waited for.
const LINGER: Duration = Duration::from_secs(5);

pub(in crate::raw) struct Realm {
    runtime: &'static Runtime,
    annex: Annex,
    identities: Box<[PeerId]>,
    /// The inverse of `identities`.
    places: FxHashMap<PeerId, u32>,
    /// Of all the members. It carries only their parting.
    assembly: Arc<Comm>,
    /// Whether new communicators may use it.
    is_offered: AtomicBool,
    /// The socket between the two leaders. If it closes without a last word, the other's job has died.
    lifeline: OnceLock<Arc<Socket>>,
}

impl Realm {
    pub fn number(&self) -> u64 {
        self.assembly.whole().context().0
    }

    pub fn is_guest(&self, peer: PeerId) -> bool {
        self.annex.member(peer).is_some()
    }

    /// How the endpoint reaches a member.
    pub fn peer(&self, identity: PeerId) -> PeerId {
        if is_stranger(identity) { self.annex.peer(self.places[&identity]) } else { identity }
    }

    /// The inverse of [`peer`](Self::peer).
    pub fn identities(realm: Option<&Realm>, peers: &Members) -> Members {
        let Some(realm) = realm else { return peers.clone() };
        peers
            .iter()
            .map(|peer| realm.annex.member(peer).map_or(peer, |place| realm.identities[place as usize]))
            .collect()
    }

    /// All its members have opened their channels.
    pub(super) fn inaugurate(&self, lifeline: Option<Socket>) {
        self.is_offered.store(true, Relaxed);
        let Some(socket) = lifeline else { return };
        let (runtime, socket) = (self.runtime, self.lifeline.get_or_init(|| Arc::new(socket)).clone());
        let watch = move || {
            let hear = || recv(&socket.0, &mut [0], RecvFlags::empty()).map(|(len, _)| len);
            // The other side says its word before it shuts the socket, and this side lets go before it does.
            let word = std::iter::repeat_with(hear).find(|outcome| *outcome != Err(Errno::INTR));
            if word != Some(Ok(1)) && Arc::strong_count(&socket) > 1 {
                let cause = "a job that is connected to this one has ended without MPI_Comm_disconnect or MPI_Finalize";
                runtime.abort(ErrorClass::ProcAborted.code(), cause);
            }
        };
        if let Err(cause) = ironrail_bootstrap::spawn_thread("ironrail-link", watch) {
            ironrail_bootstrap::warn(format_args!(
                "cannot start a thread, so the other job's end would go unnoticed: {cause}"
            ));
        }
    }

    fn say_goodbye(&self) {
        self.runtime.endpoint.expect_departures(&self.annex);
        self.lifeline.get().inspect(|socket| _ = socket.send(&[0]));
    }
}

impl Drop for Realm {
    fn drop(&mut self) {
        if let Some(socket) = self.lifeline.take()
            && let Ok(copy) = socket.0.try_clone()
        {
            drop(socket);
            _ = shutdown(copy, Shutdown::Read);
        }
    }
}

impl Runtime {
    pub(super) fn add_realm(&'static self, number: u64, annex: Annex, identities: &[PeerId], rank: u32) -> Arc<Realm> {
        let peer = |(place, &identity)| if is_stranger(identity) { annex.peer(place) } else { identity };
        let team = Team::new((0..).zip(identities).map(peer).collect(), Rank(rank), ContextId(number));
        let realm = Arc::new(Realm {
            runtime: self,
            assembly: Comm::with_library(self, team, Library::plain()),
            annex,
            identities: identities.into(),
            places: identities.iter().copied().zip(0..).collect(),
            is_offered: false.into(),
            lifeline: OnceLock::new(),
        });
        self.abroad.realms.lock().push(realm.clone());
        realm
    }

    pub(super) fn drop_realm(&self, realm: &Arc<Realm>) {
        self.abroad.realms.lock().retain(|other| !Arc::ptr_eq(other, realm));
        self.endpoint.close_annex(&realm.annex);
    }

    pub(super) fn realm_numbered(&self, number: u64) -> Result<Arc<Realm>> {
        let realm = self.abroad.realms.lock().iter().find(|realm| realm.number() == number).cloned();
        realm.ok_or_else(|| error!(Intern, "the leader chose channels that this process has closed"))
    }

    /// The realm in which these processes reach each other, unless they are all of this job. They all get the same one.
    pub(in crate::raw) fn realm_of(
        &self,
        identities: impl Iterator<Item = PeerId> + Clone,
    ) -> Result<Option<Arc<Realm>>> {
        if !identities.clone().any(is_stranger) {
            return Ok(None);
        }
        let suits = |realm: &&Arc<Realm>| {
            realm.is_offered.load(Relaxed) && identities.clone().all(|identity| realm.places.contains_key(&identity))
        };
        let realm = self.abroad.realms.lock().iter().filter(suits).min_by_key(|realm| realm.number()).cloned();
        let unconnected = || {
            error!(
                Group,
                "the processes are of several jobs, and no one connection has them all; join them with MPI_Intercomm_create"
            )
        };
        realm.map(Some).ok_or_else(unconnected)
    }

    /// All at once, since their members may come to them in different orders.
    pub(super) fn part_from(&self, realms: &[Arc<Realm>]) {
        let mut partings: Vec<_> = realms.iter().map(Parting::start).collect();
        while !partings.is_empty() {
            self.endpoint.watch_until(|| partings.iter().any(Parting::is_due));
            partings.retain_mut(|parting| !parting.is_due() || parting.advance());
        }
    }
}

struct Parting<'a> {
    realm: &'a Arc<Realm>,
    barrier: Request,
    /// Of the second barrier.
    deadline: Option<Instant>,
}

impl<'a> Parting<'a> {
    fn start(realm: &'a Arc<Realm>) -> Parting<'a> {
        Parting { realm, barrier: realm.assembly.start_leaving(), deadline: None }
    }

    fn is_due(&self) -> bool {
        let is_late = self.deadline.is_some_and(|deadline| Instant::now() > deadline);
        is_late || self.barrier.is_complete() && self.realm.runtime.endpoint.is_settled()
    }

    /// Says whether there is more to wait for.
    fn advance(&mut self) -> bool {
        let Realm { runtime, assembly, .. } = &**self.realm;
        let is_last = self.deadline.replace(Instant::now() + LINGER).is_some();
        if is_last {
            runtime.free(std::mem::replace(&mut self.barrier, Request::inactive()));
            runtime.drop_realm(self.realm);
        } else {
            self.realm.say_goodbye();
            runtime.free(std::mem::replace(&mut self.barrier, assembly.start_leaving()));
        }
        !is_last
    }
}

impl Comm {
    /// `MPI_Comm_disconnect`, after which the communicator is only dropped. Collective.
    pub fn disconnect(self: Arc<Self>) -> Result<()> {
        let runtime = self.runtime();
        runtime.disown(&self);
        runtime.sweep_windows();
        runtime.wait_for_strays(|stray| stray.comm == self.id);
        // Nobody can take the realm up between the count and the withdrawal, since that needs the lock.
        let last = self.realm.as_ref().filter(|realm| {
            let _realms = runtime.abroad.realms.lock();
            let is_whole = realm.identities.len() == self.whole().size() as usize;
            is_whole
                && Arc::strong_count(&self) == 1
                && Arc::strong_count(realm) == 2
                && realm.is_offered.swap(false, Relaxed)
        });
        let mut is_over = u8::from(last.is_some());
        // SAFETY: the byte is borrowed for the call.
        let vote = unsafe {
            self.blocking().among_all().allreduce(None, is_over.data_mut(), Operation::Predefined(Operator::Min))
        };
        match last {
            Some(realm) if is_over == 1 && vote.is_ok() => runtime.part_from(std::slice::from_ref(realm)),
            Some(realm) => realm.is_offered.store(true, Relaxed),
            None => {}
        }
        vote.map_err(|error| self.own(error))
    }
}
