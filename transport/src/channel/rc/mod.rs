//! The `rc` channel: reliable connections through an RDMA adapter.
//!
//! ```text
//!  packets -> frame --RDMA write--> ring of a busy peer ---+--> in sequence --> sink
//!                   \--send-------> shared receive queue --+
//!  notices (connect, ask for credit, give it) travel as datagrams
//! ```
//! | File | Its job |
//! |---|---|
//! | `driver` | The table of peers, the poll, its chores, and the watch on silent peers |
//! | `rail`, `memory` | What connections share, and how large it is |
//! | `peer` | A connection's state and failure |
//! | `notice` | Connecting, and timers |
//! | `send`, `receive` | Packets |
//! | `rdma`, `sgrs`, `cut` | Transfers between the programs' own buffers |
//! | `access` | Short writes, reads and atomics on exposed memory |
//! | `trial` | Whether the adapter's atomics can be used |
//! | `registrar`, `footprint` | Registering those buffers |
//! | `frame`, `ring`, `credit`, `work` | The format, and the three things that are counted |

mod access;
mod credit;
mod cut;
mod driver;
mod footprint;
mod frame;
mod memory;
mod notice;
mod peer;
mod rail;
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
use smallvec::{SmallVec, smallvec};

use self::driver::Driver;
pub(crate) use self::registrar::{Access, Registrar, Registration};
use super::{Abilities, Acceptance, Channel, Fetch, Header, Limits, Read, Sink, Transfer, Urgency};
use crate::counters::Counters;
use crate::fabric::face::{Face, MAX_RAILS};
#[cfg(feature = "strict")]
use crate::fabric::strict;
use crate::fabric::{Fabric, Remote, verbs};
use crate::team::PeerId;

/// The channel, on whichever fabric it was opened.
pub(crate) enum Rc {
    Verbs(Box<Driver<verbs::Adapter>>, Registrar),
    #[cfg(feature = "strict")]
    Strict(Box<Driver<strict::Adapter>>, Registrar),
}

macro_rules! on_driver {
    ($channel:expr, $driver:ident => $body:expr) => {
        match $channel {
            Rc::Verbs($driver, _) => $body,
            #[cfg(feature = "strict")]
            Rc::Strict($driver, _) => $body,
        }
    };
}

impl Rc {
    /// Opens the first usable port and publishes this rank's card, or says why there is no `rc` channel.
    pub fn open(job: &Arc<dyn Job>, settings: &Settings, mut sites: Vec<verbs::Site>) -> Result<Rc, String> {
        let site = sites.swap_remove(0);
        let open = |depths| verbs::Adapter::open(&site, depths);
        let driver = Driver::open(job, &settings.rc, verbs::locked_limit(), open)?;
        let caches = [(); 2].map(|()| Arc::new(site.cache(&settings.rc)));
        Ok(Rc::Verbs(Box::new(driver), Registrar::Verbs(caches, site.domain)))
    }

    #[cfg(feature = "strict")]
    pub fn open_strict(job: &Arc<dyn Job>, settings: &Settings, network: &strict::Network) -> Result<Rc, String> {
        let attach = |depths| Ok(strict::Adapter::attach(network, job.rank(), depths));
        let driver = Driver::open(job, &settings.rc, network.locked_limit(), attach)?;
        let registrar = Registrar::Strict(driver.fabric().domain(), Arc::default());
        Ok(Rc::Strict(Box::new(driver), registrar))
    }

    /// One for each rail.
    pub fn faces(&self) -> SmallVec<[Face; MAX_RAILS]> {
        on_driver!(self, driver => smallvec![driver.fabric().port().face])
    }

    /// Whether the adapter needs the CPUs that waiting ranks would spin on.
    pub fn is_software(&self) -> bool {
        on_driver!(self, driver => driver.fabric().port().software)
    }

    /// How much memory this process may lock, if that is limited.
    pub fn lockable(&self) -> Option<usize> {
        on_driver!(self, driver => driver.lockable)
    }

    /// See [`Channels::transfer`](super::Channels::transfer), for its safety too.
    pub unsafe fn transfer(&mut self, peer: PeerId, transfer: Transfer) {
        // SAFETY: the caller's promise.
        on_driver!(self, driver => unsafe { driver.transfer(peer, transfer) })
    }

    pub fn abilities(&self) -> Abilities {
        Abilities { copies: true, atomics: on_driver!(self, driver => driver.has_atomics) }
    }

    /// Whether the adapter has atomics, and its queue pairs have not been stopped.
    #[inline]
    pub fn takes_atomics(&self) -> bool {
        on_driver!(self, driver => driver.takes_atomics())
    }

    /// See [`Channels::connect`](super::Channels::connect).
    pub fn connect(&mut self, peer: PeerId) -> bool {
        on_driver!(self, driver => driver.reach(peer).is_some_and(|(peer, rail)| peer.connect(rail)))
    }

    /// See [`Channels::try_write`](super::Channels::try_write).
    #[inline]
    pub fn try_write(&mut self, to: PeerId, at: Remote, len: usize, fill: impl FnOnce(*mut u8)) -> bool {
        on_driver!(self, driver => driver.reach(to).is_some_and(|(peer, rail)| peer.try_write(rail, at, len, fill)))
    }

    /// See [`Channels::try_fetch`](super::Channels::try_fetch).
    pub fn try_fetch(&mut self, from: PeerId, fetch: Fetch, token: u32) -> bool {
        on_driver!(self, driver => driver.reach(from).is_some_and(|(peer, rail)| peer.try_fetch(rail, fetch, token)))
    }

    /// See [`Channels::expect_departures`](super::Channels::expect_departures).
    pub fn expect_departures(&mut self) {
        on_driver!(self, driver => driver.stop_watching())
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
        on_driver!(self, driver => driver.limits())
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
        on_driver!(self, driver => driver.try_send(to, header, len, urgency, fill))
    }

    unsafe fn read(&mut self, from: PeerId, read: Read) {
        // SAFETY: the caller's promise.
        on_driver!(self, driver => unsafe { driver.read(from, read) })
    }

    #[inline]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        on_driver!(self, driver => driver.poll(sink))
    }

    fn is_flushed(&self) -> bool {
        on_driver!(self, driver => driver.is_flushed())
    }

    fn arm(&mut self) {
        on_driver!(self, driver => driver.arm())
    }

    fn disarm(&mut self) {
        on_driver!(self, driver => driver.disarm())
    }

    fn listen(&mut self) {
        on_driver!(self, driver => driver.listen())
    }

    fn acknowledge(&mut self) {
        on_driver!(self, driver => driver.acknowledge())
    }

    fn descriptors(&self) -> Vec<RawFd> {
        on_driver!(self, driver => driver.descriptors())
    }

    fn report(&self, counters: &mut Counters) {
        on_driver!(self, driver => driver.report(counters));
        self.registrar().report(counters);
    }
}
