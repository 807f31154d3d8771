//! The `ud` channel: packets, once and in order, over one datagram queue pair on each rail.
//!
//! | File | Its job |
//! |---|---|
//! | `reliable` | The protocol, with no adapter and no clock |
//! | `driver` | The poll, sleep, and the watch on silent peers |
//! | `rail` | One queue pair and its buffers |
//! | `roads` | Which ports lead to a peer, and the envelope of a datagram |
//! | `detour` | Leaving a rail that has failed, coming back, and giving a peer up |
//! | `group` | Multicast, which is not reliable |

mod detour;
mod driver;
mod group;
#[cfg(test)]
mod mail;
mod rail;
pub(crate) mod reliable;
mod roads;
#[cfg(all(test, feature = "strict"))]
mod tests;

use std::os::fd::RawFd;
use std::sync::Arc;

use ironrail_bootstrap::{Job, Settings};
use smallvec::SmallVec;

use self::driver::Driver;
use super::{Acceptance, Channel, Hardware, Header, Limits, Read, Sink, Urgency};
use crate::counters::Counters;
use crate::fabric::face::{Face, MAX_RAILS};
#[cfg(feature = "strict")]
use crate::fabric::strict;
use crate::fabric::verbs;
use crate::helper::Need;
use crate::team::PeerId;

/// The channel, on whichever fabric it was opened.
pub(crate) enum Ud {
    Verbs(Box<Driver<verbs::Adapter>>),
    #[cfg(feature = "strict")]
    Strict(Box<Driver<strict::Adapter>>),
}

macro_rules! on_driver {
    ($channel:expr, $driver:ident => $body:expr) => {
        match $channel {
            Ud::Verbs($driver) => $body,
            #[cfg(feature = "strict")]
            Ud::Strict($driver) => $body,
        }
    };
}

impl Ud {
    /// Opens every usable port that has datagrams and publishes this rank's card, or says why there is none.
    pub fn open(job: &Arc<dyn Job>, settings: &Settings, hardware: &Hardware) -> Result<Ud, String> {
        Ok(match hardware {
            Hardware::Real => {
                // A device tells its bad news to one reader, so these are not the contexts of `rc`.
                let sites = verbs::Site::survey(settings)?;
                let open = |rail: usize, depths| verbs::Adapter::open(&sites[rail], depths);
                Ud::Verbs(Box::new(Driver::open(job, settings, verbs::locked_limit(), sites.len(), open)?))
            }
            #[cfg(feature = "strict")]
            Hardware::Strict(network) if !network.has_datagrams() => return Err("iWARP has no datagrams".into()),
            #[cfg(feature = "strict")]
            Hardware::Strict(network) => {
                let attach = |rail, depths| Ok(strict::Adapter::attach_rail(network, job.rank(), rail, depths));
                let (limit, rails) = (network.locked_limit(), network.rails(job.rank()));
                Ud::Strict(Box::new(Driver::open(job, settings, limit, rails, attach)?))
            }
        })
    }

    pub fn faces(&self) -> SmallVec<[Face; MAX_RAILS]> {
        on_driver!(self, driver => driver.roads.faces())
    }

    /// Whether the adapter needs the CPUs that waiting ranks would spin on.
    pub fn is_software(&self) -> bool {
        on_driver!(self, driver => driver.roads.is_software())
    }

    /// See [`Channels::expect_departures`](super::Channels::expect_departures).
    pub fn expect_departures(&mut self) {
        on_driver!(self, driver => driver.expect_departures())
    }

    /// Joins the job's multicast group, and gives the longest payload that this rank can send there or get from there.
    pub fn join_group(&mut self) -> Result<usize, String> {
        on_driver!(self, driver => driver.join_group())
    }

    /// Sends a packet to whichever of the group's other members it reaches. False if there is no room now.
    pub fn multicast(&mut self, header: Header, payload: &[u8]) -> bool {
        on_driver!(self, driver => driver.multicast(header, payload))
    }

    /// Answers a peer no more, and does not report that.
    pub fn abandon(&mut self, peer: PeerId) {
        on_driver!(self, driver => driver.links.abandon(peer))
    }

    /// Whether all that was accepted for a peer has been given to its sink, or the peer has failed.
    pub fn is_acknowledged(&self, peer: PeerId) -> bool {
        on_driver!(self, driver => driver.links.is_acknowledged(peer))
    }
}

impl Channel for Ud {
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

    #[inline]
    fn need(&self) -> Need {
        on_driver!(self, driver => driver.need())
    }

    fn is_flushed(&self) -> bool {
        on_driver!(self, driver => driver.is_flushed())
    }

    fn arm(&mut self) {
        on_driver!(self, driver => driver.arm())
    }

    fn disarm(&mut self) {}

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
        on_driver!(self, driver => driver.report(counters))
    }
}
