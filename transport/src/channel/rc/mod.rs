//! The `rc` channel: reliable connections through an RDMA adapter.
//!
//! ```text
//!  packets -> frame --RDMA write--> ring of a busy peer ---+--> in sequence --> sink
//!                   \--send-------> shared receive queue --+
//!  notices (connect, ask for credit, give it) travel as datagrams, or with rdma_cm on the connection
//! ```
//! | File | Its job |
//! |---|---|
//! | `rails`, `directory` | Several ports as one channel, and how they are wired to a peer's |
//! | `driver` | One port: its table of peers, the poll, its chores, and the watch on silent peers |
//! | `rail`, `memory` | What connections share, and how large it is |
//! | `peer` | A connection's state and failure |
//! | `notice` | Connecting, and timers |
//! | `line`, `proof` | What rdma_cm changes, and what iWARP does |
//! | `send`, `receive` | Packets |
//! | `rdma`, `sgrs`, `cut` | Transfers between the programs' own buffers |
//! | `access` | Short writes, reads and atomics on exposed memory |
//! | `trial` | Whether the adapter's atomics can be used |
//! | `registrar`, `footprint` | Registering those buffers |
//! | `frame`, `ring`, `credit`, `work` | The format, and the three things that are counted |

mod access;
mod credit;
mod cut;
mod directory;
mod driver;
mod footprint;
mod frame;
mod line;
mod memory;
mod notice;
mod peer;
mod proof;
mod rail;
mod rails;
mod rdma;
mod receive;
mod registrar;
mod ring;
mod send;
mod sgrs;
mod tally;
#[cfg(all(test, feature = "strict"))]
mod tests;
mod trial;
mod work;

use std::os::fd::RawFd;
use std::sync::Arc;

use ironrail_bootstrap::{Job, Settings};
use smallvec::SmallVec;

use self::rails::Rails;
use self::registrar::Office;
pub(crate) use self::registrar::{Access, Registrar, Registration};
use super::{Abilities, Acceptance, Channel, Fetch, Header, Limits, Read, Sink, Spot, Transfer, Urgency};
use crate::counters::Counters;
use crate::fabric::face::{Face, MAX_RAILS};
#[cfg(feature = "strict")]
use crate::fabric::strict;
use crate::fabric::verbs;
use crate::helper::Need;
use crate::team::PeerId;

/// The channel, on whichever fabric it was opened.
pub(crate) enum Rc {
    Verbs(Box<Rails<verbs::Adapter>>, Registrar),
    #[cfg(feature = "strict")]
    Strict(Box<Rails<strict::Adapter>>, Registrar),
}

macro_rules! on_rails {
    ($channel:expr, $rails:ident => $body:expr) => {
        match $channel {
            Rc::Verbs($rails, _) => $body,
            #[cfg(feature = "strict")]
            Rc::Strict($rails, _) => $body,
        }
    };
}

impl Rc {
    /// Opens the ports as rails and publishes this rank's cards, or says why there is no `rc` channel.
    pub fn open(job: &Arc<dyn Job>, settings: &Settings, sites: Vec<verbs::Site>) -> Result<Rc, String> {
        let open = |rail: usize, depths| verbs::Adapter::open(&sites[rail], depths);
        let rails = Rails::open(job, &settings.rc, verbs::locked_limit(), sites.len(), open)?;
        let count = rails.ports().count();
        // Each of a rail's two caches gets at most an eighth of its lockable memory, so that connections still fit.
        let bytes = settings.rc.registration_cache.min(rails.lockable.map_or(usize::MAX, |bytes| bytes / 8));
        let office = |site: verbs::Site| Office::Verbs([(); 2].map(|()| Arc::new(site.cache(bytes))), site.domain);
        Ok(Rc::Verbs(Box::new(rails), Registrar(sites.into_iter().take(count).map(office).collect())))
    }

    #[cfg(feature = "strict")]
    pub fn open_strict(job: &Arc<dyn Job>, settings: &Settings, network: &strict::Network) -> Result<Rc, String> {
        let attach = |rail, depths| Ok(strict::Adapter::attach_rail(network, job.rank(), rail, depths));
        let rails = Rails::open(job, &settings.rc, network.locked_limit(), network.rails(job.rank()), attach)?;
        let offices = rails.fabrics().map(|fabric| Office::Strict(fabric.domain(), Arc::default())).collect();
        Ok(Rc::Strict(Box::new(rails), Registrar(offices)))
    }

    /// One for each rail.
    pub fn faces(&self) -> SmallVec<[Face; MAX_RAILS]> {
        on_rails!(self, rails => rails.ports().map(|port| port.face).collect())
    }

    /// Whether the adapter needs the CPUs that waiting ranks would spin on.
    pub fn is_software(&self) -> bool {
        on_rails!(self, rails => rails.ports().next().is_some_and(|port| port.software))
    }

    /// How much memory this process may lock for each rail, if that is limited.
    pub fn lockable(&self) -> Option<usize> {
        on_rails!(self, rails => rails.lockable)
    }

    /// See [`Channels::transfer`](super::Channels::transfer), for its safety too.
    pub unsafe fn transfer(&mut self, peer: PeerId, transfer: Transfer) {
        // SAFETY: the caller's promise.
        on_rails!(self, rails => unsafe { rails.transfer(peer, transfer) })
    }

    pub fn abilities(&self) -> Abilities {
        Abilities { copies: true, atomics: on_rails!(self, rails => rails.has_atomics()) }
    }

    /// Whether an adapter that reaches the peer's first rail has atomics, and its queue pairs have not been stopped.
    #[inline]
    pub fn takes_atomics(&mut self, peer: PeerId) -> bool {
        on_rails!(self, rails => rails.takes_atomics(peer))
    }

    /// See [`Channels::connect`](super::Channels::connect).
    pub fn connect(&mut self, peer: PeerId) -> bool {
        on_rails!(self, rails => rails.connect(peer))
    }

    /// See [`Channels::try_write`](super::Channels::try_write).
    #[inline]
    pub fn try_write(&mut self, to: PeerId, at: Spot, len: usize, fill: impl FnOnce(*mut u8)) -> bool {
        on_rails!(self, rails => rails.try_write(to, at, len, fill))
    }

    /// See [`Channels::try_fetch`](super::Channels::try_fetch).
    pub fn try_fetch(&mut self, from: PeerId, fetch: Fetch, token: u32) -> bool {
        on_rails!(self, rails => rails.try_fetch(from, fetch, token))
    }

    /// Stops every connection with a peer. A later poll reports its failure, with this cause.
    pub fn give_up(&mut self, peer: PeerId, cause: String) {
        on_rails!(self, rails => rails.give_up(peer, cause))
    }

    /// See [`Channels::expect_departures`](super::Channels::expect_departures).
    pub fn expect_departures(&mut self) {
        on_rails!(self, rails => rails.expect_departures())
    }

    pub fn registrar(&self) -> Registrar {
        match self {
            Rc::Verbs(_, registrar) => registrar.clone(),
            #[cfg(feature = "strict")]
            Rc::Strict(_, registrar) => registrar.clone(),
        }
    }
}

impl Channel for Rc {
    fn limits(&self) -> Limits {
        on_rails!(self, rails => rails.limits())
    }

    #[inline]
    fn try_send(
        &mut self,
        to: PeerId,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        on_rails!(self, rails => rails.try_send(to, header, len, urgency, fill))
    }

    unsafe fn read(&mut self, from: PeerId, read: Read) {
        // SAFETY: the caller's promise.
        on_rails!(self, rails => unsafe { rails.read(from, read) })
    }

    #[inline]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        on_rails!(self, rails => rails.poll(sink))
    }

    #[inline]
    fn need(&self) -> Need {
        on_rails!(self, rails => rails.need())
    }

    fn is_flushed(&self) -> bool {
        on_rails!(self, rails => rails.is_flushed())
    }

    fn arm(&mut self) {
        on_rails!(self, rails => rails.arm())
    }

    fn disarm(&mut self) {
        on_rails!(self, rails => rails.disarm())
    }

    fn listen(&mut self) {
        on_rails!(self, rails => rails.listen())
    }

    fn acknowledge(&mut self) {
        on_rails!(self, rails => rails.acknowledge())
    }

    fn descriptors(&self) -> Vec<RawFd> {
        on_rails!(self, rails => rails.descriptors())
    }

    fn report(&self, counters: &mut Counters) {
        on_rails!(self, rails => rails.report(counters));
        self.registrar().report(counters);
    }
}
