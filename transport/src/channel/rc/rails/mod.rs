//! The channel over up to four ports: a [`Driver`] for each, and a [`Bond`] for each peer.
//!
//! ```text
//!   packets, SGRS ─────────────────────────────▶ home lane ─┐
//!   atomics ── wait for writes elsewhere ──────▶ anchor ────┤   a lane is one of our rails
//!   short writes and reads ── alone, or spread ▶ any lane ──┤   and the peer's rail that it reaches
//!   reads and writes ── stripe ── chunks ──────▶ every lane ┘
//! ```
//! | File | Its job |
//! |---|---|
//! | `open` | Opening the rails that locked memory allows |
//! | `bond` | A peer's lanes |
//! | `stripe`, `rate` | Cutting transfers into chunks, by each lane's rate |
//! | `order` | Short accesses, and what must stay behind the writes of every lane |
//! | `relay` | What the drivers report |
//! | `custody`, `journal` | Keeping what a lane may lose |
//! | `fence`, `failover` | Agreeing that a lane has failed, and moving its traffic |
//! | `revival` | Keeping lanes connected, and bringing them back |
//!
//! A rank with one rail has none of this between it and its driver.

mod bond;
mod custody;
mod failover;
mod fence;
mod journal;
mod open;
mod order;
mod rate;
mod relay;
mod revival;
mod stripe;

use std::collections::VecDeque;
use std::os::fd::RawFd;
use std::time::Duration;

use slab::Slab;

use self::bond::Bonds;
use self::failover::Stage;
use self::relay::{Errand, News};
use self::revival::ROUND_POLLS;
use super::driver::Driver;
use crate::channel::{Acceptance, Channel, Fetch, Header, Limits, Read, Sink, Spot, Transfer, Urgency, Verb};
use crate::counters::Counters;
use crate::fabric::face::MAX_RAILS;
use crate::fabric::{Fabric, Port};
use crate::helper::Need;
use crate::team::PeerId;

pub(crate) struct Rails<F: Fabric> {
    /// Nearest first. There is at least one, and the first keeps this rank's atomic words.
    drivers: Vec<Driver<F>>,
    bonds: Bonds,
    /// What the drivers are doing, by the tokens that they were given.
    errands: Slab<Errand>,
    news: VecDeque<News>,
    /// The peers whose bonds have work that no driver has taken.
    busy: Vec<PeerId>,
    /// How much memory this process may lock for each rail, if that is limited.
    pub lockable: Option<usize>,
    me: PeerId,
    /// Counts polls, to find the time for the next [round](Self::make_round).
    polls: u32,
    next_round: Duration,
    /// By rail, whether the user has been told of a failure.
    warned: [bool; MAX_RAILS],
    tally: Tally,
}

/// docs/rails.md says what each counts.
#[derive(Default)]
struct Tally {
    reads: u64,
    chunks: u64,
    proofs: u64,
    failovers: u64,
    returns: u64,
    resent: u64,
    rewritten: u64,
}

impl<F: Fabric> Rails<F> {
    #[inline(always)]
    fn sole(&mut self) -> Option<&mut Driver<F>> {
        if let [driver] = &mut self.drivers[..] { Some(driver) } else { None }
    }

    pub fn fabrics(&self) -> impl Iterator<Item = &F> {
        self.drivers.iter().map(Driver::fabric)
    }

    pub fn ports(&self) -> impl Iterator<Item = &Port> {
        self.fabrics().map(F::port)
    }

    /// Whether this rank's words can be kept by its first adapter.
    pub fn has_atomics(&self) -> bool {
        self.drivers[0].has_atomics
    }

    /// Whether an adapter of ours can now carry an atomic to the peer's first.
    #[inline]
    pub fn takes_atomics(&mut self, peer: PeerId) -> bool {
        let bond = self.bonds.get(peer);
        // While its own adapter works, a rank waits for its lane to it.
        let anchor = bond.anchor.filter(|&anchor| peer == self.me || bond.custody.accord.serves(anchor));
        anchor.is_some_and(|anchor| self.drivers[bond.lanes[anchor].rail].takes_atomics())
    }

    /// See [`Channels::connect`](crate::channel::Channels::connect).
    pub fn connect(&mut self, peer: PeerId) -> bool {
        if let Some(driver) = self.sole() {
            return driver.connect(peer);
        }
        let bond = self.bonds.get(peer);
        bond.lanes[bond.home].is_ready(&mut self.drivers, peer)
    }

    /// # Safety
    /// As for [`Channels::transfer`](crate::channel::Channels::transfer).
    pub unsafe fn transfer(&mut self, peer: PeerId, transfer: Transfer) {
        self.tally.reads += u64::from(transfer.verb == Verb::Read);
        // SAFETY: the caller's promise.
        unsafe {
            match (self.sole(), transfer.verb) {
                (Some(driver), _) => driver.transfer(peer, transfer),
                (None, Verb::Read | Verb::Write) => self.stripe(peer, transfer),
                (None, Verb::Gather | Verb::Scatter) => self.start_list(peer, transfer),
            }
        }
    }

    /// See [`Channels::try_write`](crate::channel::Channels::try_write).
    #[inline]
    pub fn try_write(&mut self, to: PeerId, at: Spot, len: usize, fill: impl FnOnce(*mut u8)) -> bool {
        if let Some(driver) = self.sole() {
            return driver.try_write(to, at, len, fill);
        }
        let lane = self.lane_to_write(to);
        self.write_on(lane, to, at, len, fill)
    }

    /// See [`Channels::try_fetch`](crate::channel::Channels::try_fetch).
    pub fn try_fetch(&mut self, from: PeerId, fetch: Fetch, token: u32) -> bool {
        match self.sole() {
            Some(driver) => driver.try_fetch(from, fetch, token),
            None => self.fetch(from, fetch, token),
        }
    }

    pub fn give_up(&mut self, peer: PeerId, cause: String) {
        match self.sole() {
            Some(driver) => _ = driver.sever(peer, &cause),
            None => self.doom(peer, cause),
        }
    }

    pub fn expect_departures(&mut self) {
        self.drivers.iter_mut().for_each(Driver::stop_watching);
        self.next_round = Duration::MAX;
    }

    /// Has the next poll [advance](Self::advance) a bond.
    fn list(&mut self, peer: PeerId) {
        if !std::mem::replace(&mut self.bonds.get(peer).listed, true) {
            self.busy.push(peer);
        }
    }

    #[inline(never)]
    fn poll_all(&mut self, sink: &mut impl Sink) -> bool {
        let mut happened = false;
        for rail in 0..self.drivers.len() {
            happened |= self.poll_rail(rail, sink);
        }
        self.polls = self.polls.wrapping_add(1);
        if self.polls.is_multiple_of(ROUND_POLLS) {
            self.make_round();
        }
        let mut at = 0;
        while let Some(&peer) = self.busy.get(at) {
            happened |= self.advance(peer, sink);
            let bond = self.bonds.get(peer);
            bond.listed = bond.is_waiting();
            if bond.listed {
                at += 1;
            } else {
                self.busy.swap_remove(at);
            }
        }
        happened
    }

    /// Hands the drivers what they will take of a bond's work, and says whether anything happened.
    fn advance(&mut self, peer: PeerId, sink: &mut impl Sink) -> bool {
        if self.bonds.get(peer).doom.is_some() {
            return self.wind_up(peer, sink);
        }
        let happened = self.keep_custody(peer, sink);
        if self.bonds.get(peer).custody.stage != Stage::Steady {
            return happened || self.bonds.get(peer).doom.is_some();
        }
        happened | self.deal(peer) | self.prove(peer) | self.release(peer, sink)
    }
}

impl<F: Fabric> Channel for Rails<F> {
    fn limits(&self) -> Limits {
        let all = self.drivers.iter().map(Driver::limits);
        let least = |a: Limits, b: Limits| Limits { eager: a.eager.min(b.eager), lists: a.lists.min(b.lists), ..a };
        all.reduce(least).expect("there is a rail")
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
        match self.sole() {
            Some(driver) => driver.try_send(to, header, len, urgency, fill),
            None => self.send_home(to, header, len, urgency, fill),
        }
    }

    unsafe fn read(&mut self, from: PeerId, read: Read) {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(from, read.into()) }
    }

    #[inline]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        match self.sole() {
            Some(driver) => driver.poll(sink),
            None => self.poll_all(sink),
        }
    }

    /// A peer that has lost a lane needs an answer before it can go on, and may need packets again.
    #[inline]
    fn need(&self) -> Need {
        match (self.drivers.len(), self.busy.is_empty()) {
            (1, _) => Need::Nothing,
            (_, true) => Need::Answers,
            (_, false) => Need::Everything,
        }
    }

    fn is_flushed(&self) -> bool {
        // Every driver is asked, since that is what makes it find out.
        self.drivers.iter().fold(self.busy.is_empty(), |flushed, driver| flushed & driver.is_flushed())
    }

    fn arm(&mut self) {
        if self.sole().is_none() {
            self.make_round();
        }
        self.drivers.iter_mut().for_each(Driver::arm);
    }

    fn disarm(&mut self) {
        self.drivers.iter_mut().for_each(Driver::disarm);
    }

    fn listen(&mut self) {
        self.drivers.iter_mut().for_each(Driver::listen);
    }

    fn acknowledge(&mut self) {
        self.drivers.iter_mut().for_each(Driver::acknowledge);
    }

    fn descriptors(&self) -> Vec<RawFd> {
        self.drivers.iter().flat_map(Driver::descriptors).collect()
    }

    fn report(&self, counters: &mut Counters) {
        self.drivers.iter().for_each(|driver| driver.report(counters));
        counters.add("rc.rails", self.drivers.len() as u64);
        counters.add("rc.reads", self.tally.reads);
        counters.add("rc.chunks", self.tally.chunks);
        counters.add("rc.proofs", self.tally.proofs);
        counters.add("rc.failovers", self.tally.failovers);
        counters.add("rc.returns", self.tally.returns);
        counters.add("rc.resent_packets", self.tally.resent);
        counters.add("rc.rewrites", self.tally.rewritten);
    }
}
