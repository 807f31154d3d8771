//! The choice of a channel for each peer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use ironrail_bootstrap::Job;
use parking_lot::RwLock;

use super::annex::Wing;
use super::profile::Profile;
use super::{Abilities, Limits};
use crate::team::PeerId;

/// Which channel reaches a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Path {
    Loopback,
    Shm,
    Rc,
    Ud,
    Tcp,
    /// An [annex](super::annex)'s `shm`, its `rc`, or any other of its channels. They carry packets and messages; other
    /// access to a guest's memory is emulated.
    GuestShm,
    GuestRc,
    GuestOther,
    /// None does, and the peer fails when it is first used.
    Nowhere,
}

impl Path {
    /// In the order of their values.
    pub(super) const ALL: [Path; Path::Nowhere as usize + 1] = [
        Path::Loopback,
        Path::Shm,
        Path::Rc,
        Path::Ud,
        Path::Tcp,
        Path::GuestShm,
        Path::GuestRc,
        Path::GuestOther,
        Path::Nowhere,
    ];

    /// Whether reads on it need both buffers registered.
    pub fn needs_registration(self) -> bool {
        matches!(self, Self::Rc | Self::GuestRc)
    }

    #[inline(always)]
    pub fn is_to_guest(self) -> bool {
        matches!(self, Self::GuestShm | Self::GuestRc | Self::GuestOther)
    }
}

/// Chooses each peer's path. It can be asked outside the engine, where news of a promotion may come late.
#[derive(Clone)]
pub(crate) struct Router(Arc<Routes>);

struct Routes {
    job: Arc<dyn Job>,
    /// By path, for those that are open.
    limits: [Option<Limits>; Path::ALL.len()],
    adapter: Abilities,
    /// This rank's, if it has a way off the host.
    profile: Option<Profile>,
    /// For each rank, if there is a profile: its path, or [`UNKNOWN`].
    chosen: Box<[AtomicU8]>,
    /// The job's size. Peers from there on are guests.
    natives: u32,
    /// Of the annexes that are open.
    wings: RwLock<Vec<Arc<Wing>>>,
}

const UNKNOWN: u8 = u8::MAX;

impl Router {
    pub(super) fn new(
        job: Arc<dyn Job>,
        limits: impl Fn(Path) -> Option<Limits>,
        adapter: Abilities,
        profile: Option<Profile>,
    ) -> Router {
        let chosen = (0..profile.as_ref().map_or(0, |_| job.size())).map(|_| UNKNOWN.into()).collect();
        let (natives, wings) = (job.size(), RwLock::default());
        Router(Arc::new(Routes { job, limits: Path::ALL.map(limits), adapter, profile, chosen, natives, wings }))
    }

    /// What this rank's adapter can do, if it has one open.
    #[inline]
    pub fn adapter(&self) -> Abilities {
        self.0.adapter
    }

    /// How many ports this rank's verbs channels have.
    pub fn rails(&self) -> usize {
        self.0.profile.as_ref().map_or(0, |profile| profile.faces.len())
    }

    pub fn abilities(&self, path: Path) -> Abilities {
        if path == Path::Rc { self.adapter() } else { Abilities::default() }
    }

    /// The limits of a path that is open.
    pub fn limits(&self, path: Path) -> Limits {
        self.0.limits[path as usize].expect("the path is open")
    }

    /// A peer's path, unless that is across a network. It does no I/O.
    pub fn local_path(&self, peer: PeerId) -> Option<Path> {
        let Routes { job, limits, .. } = &*self.0;
        if peer.0 == job.rank() {
            return Some(Path::Loopback);
        }
        (limits[Path::Shm as usize].is_some() && !self.is_guest(peer) && job.host_of(peer.0) == job.host_of(job.rank()))
            .then_some(Path::Shm)
    }

    /// The first call for a peer across a network asks the launcher for its profile.
    pub fn route(&self, peer: PeerId) -> (Path, Limits) {
        if self.is_guest(peer) {
            return self.wing_of(peer).map_or((Path::Nowhere, self.limits(Path::Nowhere)), |wing| wing.route(peer));
        }
        let path = self.local_path(peer).unwrap_or_else(|| self.remote_path(peer));
        (path, self.limits(path))
    }

    fn remote_path(&self, peer: PeerId) -> Path {
        let Routes { job, profile, chosen, .. } = &*self.0;
        let ours = profile.as_ref().expect("an endpoint with peers across a network has a profile");
        let chosen = &chosen[peer.index()];
        Path::ALL.get(usize::from(chosen.load(Relaxed))).copied().unwrap_or_else(|| {
            let path = Profile::of(&**job, peer).ok().and_then(|theirs| ours.path_to(&theirs)).unwrap_or(Path::Nowhere);
            _ = chosen.compare_exchange(UNKNOWN, path as u8, Relaxed, Relaxed);
            path
        })
    }

    /// Moves a peer from [`Path::Ud`] to [`Path::Rc`].
    pub fn promote(&self, peer: PeerId) {
        match self.wing_of(peer) {
            Some(wing) => wing.router.promote(wing.inside(peer)),
            None => self.0.chosen[peer.index()].store(Path::Rc as u8, Relaxed),
        }
    }

    /// Takes back every promotion.
    pub fn forget(&self) {
        self.0.chosen.iter().for_each(|path| path.store(UNKNOWN, Relaxed));
    }

    /// Whether a peer belongs to another job.
    #[inline]
    pub fn is_guest(&self, peer: PeerId) -> bool {
        peer.0 >= self.0.natives
    }

    /// That of a guest whose annex is open.
    #[inline]
    pub fn wing_of(&self, peer: PeerId) -> Option<Arc<Wing>> {
        self.is_guest(peer).then(|| self.0.wings.read().iter().find(|wing| wing.peers.contains(&peer.0)).cloned())?
    }

    pub fn add_wing(&self, wing: Arc<Wing>) {
        self.0.wings.write().push(wing);
    }

    pub fn remove_wing(&self, first: PeerId) {
        self.0.wings.write().retain(|wing| wing.peers.start != first.0);
    }
}
