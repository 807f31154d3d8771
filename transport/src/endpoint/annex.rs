//! Opening and closing the channels to processes of other jobs.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ironrail_bootstrap::{Gathering, HostId, Job, Settings};

use super::Endpoint;
use super::life::{Groundwork, registrars};
use crate::channel::{Hardware, Wing};
use crate::error::{Error, Result};
use crate::helper::Charge;
use crate::team::PeerId;

/// An annex whose members have yet to hear of each other.
pub struct AnnexDraft {
    gathering: Arc<Gathering>,
    groundwork: Groundwork,
}

/// The channels of a set of processes that belong to several jobs. They are chosen as they are within a job.
pub struct Annex(Range<u32>);

impl AnnexDraft {
    /// For the member `rank`, given each member's host.
    pub fn new(rank: u32, hosts: Vec<HostId>, settings: &Settings) -> Result<AnnexDraft> {
        let gathering = Arc::new(Gathering::new(rank, hosts));
        let groundwork = Groundwork::lay(&(gathering.clone() as Arc<dyn Job>), settings, &Hardware::Real)?;
        Ok(AnnexDraft { gathering, groundwork })
    }

    /// What every other member must be told.
    pub fn card(&self) -> Vec<u8> {
        self.gathering.card()
    }
}

impl Annex {
    /// The peer that stands for a member of another job.
    pub fn peer(&self, member: u32) -> PeerId {
        PeerId(self.0.start + member)
    }

    /// The member that a peer stands for.
    pub fn member(&self, peer: PeerId) -> Option<u32> {
        self.0.contains(&peer.0).then(|| peer.0 - self.0.start)
    }
}

impl Endpoint {
    /// Opens an annex, together with its other members. For each there is its card, and a number that it shares with just
    /// those of its own job and host.
    pub fn open_annex(
        self: &Arc<Self>,
        draft: AnnexDraft,
        cards: Vec<Vec<u8>>,
        hosts: Vec<HostId>,
        settings: &Settings,
    ) -> Result<Annex> {
        let AnnexDraft { gathering, groundwork } = draft;
        gathering.take_cards(cards);
        let (channels, oversubscribed) = groundwork.build(&*gathering, settings)?;
        self.courteous.fetch_or(oversubscribed || channels.is_software(), Relaxed);
        let size = gathering.size();
        let first = self.next_peer.fetch_update(Relaxed, Relaxed, |first| first.checked_add(size));
        let first = first.map_err(|_| Error::setup("this process has met 2^32 others, which is the limit"))?;
        let (router, registrars) = (channels.router(gathering), registrars(&channels));
        let wing = Arc::new(Wing { peers: first..first + size, router, registrars, hosts: hosts.into() });
        self.hire_helper(settings)?;

        let mut engine = self.engine.own();
        let added = engine.channels.annexes.add(wing.clone(), channels);
        added.map_err(|cause| Error::setup(format!("cannot watch the new channels: {cause}")))?;
        self.router.add_wing(wing);
        // Whoever sleeps has armed only the other channels.
        engine.acknowledge();
        engine.stir();
        self.depart(engine);
        Ok(Annex(first..first + size))
    }

    /// The annex's members may leave from now on, so one that falls silent has not failed.
    pub fn expect_departures(&self, annex: &Annex) {
        let mut engine = self.engine.own();
        engine.channels.annexes.find(annex.peer(0)).into_iter().for_each(|(channels, ..)| channels.expect_departures());
    }

    /// Releases an annex's channels. What is still pending with its members fails.
    pub fn close_annex(&self, annex: &Annex) {
        let mut engine = self.engine.own();
        engine.protocol.part_with(annex.0.clone());
        engine.channels.close_annex(annex.peer(0));
        self.router.remove_wing(annex.peer(0));
        engine.follow_up();
        self.depart(engine);
    }
}
