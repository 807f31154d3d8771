//! Leaving a rail that has failed, coming back to it, and giving a peer up.
//!
//! ```text
//!   A                                       B
//!   ── probes on lane 0 ──✗                     silent, or A's queue pair has broken
//!   ── scout on each other lane ──────────▶
//!   ◀──────────────────── its echo, lane 1 ──   proves both directions, so A moves
//!   ── probe on lane 1 ───────────────────▶     B follows a probe
//!   ── scout on lane 0, at each visit ──✗       until an echo brings A home
//! ```
//! The protocol does not know: to it, a change of lane is some loss and some reordering.

use std::time::Duration;

use super::roads::{Lane, Roads, Way};
use crate::fabric::Fabric;

/// After this much silence, the other lanes are tried.
const BLOCKAGE: Duration = Duration::from_millis(500);

/// A datagram of one byte, which no preamble is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Signal {
    Scout,
    Echo,
}

impl Signal {
    pub fn parse(datagram: &[u8]) -> Option<Signal> {
        [Signal::Scout, Signal::Echo].into_iter().find(|&signal| datagram == [signal as u8])
    }
}

impl<F: Fabric> Roads<F> {
    /// It is dropped if there is no room, as it might be on its way.
    pub fn signal(&mut self, way: &Way, lane: Lane, signal: Signal) {
        if self.road(lane).route.is_ok() && self.has_room_on(lane, 1) {
            self.put_on(way, lane, [&[signal as u8], &[], &[]], true);
            self.dispatch_on(lane);
        }
    }

    fn may_be_lost(&self, lane: Lane) -> bool {
        let (rail, route) = (self.rail(lane), self.road(lane).route.as_ref());
        rail.trouble().is_some() || route.ok().is_none_or(|route| rail.fabric.may_be_lost(route))
    }

    fn is_blocked(&self, way: &Way, silence: Duration) -> bool {
        self.rail(way.lane()).trouble().is_some() || silence >= BLOCKAGE && self.may_be_lost(way.lane())
    }

    pub fn scout_if_blocked(&mut self, way: &Way, silence: Duration) {
        if way.lanes().len() > 1 && self.is_blocked(way, silence) {
            let others = way.lanes().iter().enumerate().filter(|&(index, _)| index != way.current.into());
            others.for_each(|(_, &lane)| self.signal(way, lane, Signal::Scout));
        }
    }

    pub fn scout_homeward(&mut self, way: &Way) {
        way.lanes()[..way.current.into()].iter().for_each(|&lane| self.signal(way, lane, Signal::Scout));
    }

    /// Takes a lane that has echoed, if it is better than the one in use. Says whether it was.
    pub fn consider(&mut self, way: &mut Way, lane: u8, silence: Duration) -> bool {
        let flees = lane != way.current && self.is_blocked(way, silence);
        if flees {
            self.warn(way, way.lanes()[usize::from(lane)]);
        }
        let moves = flees || lane < way.current;
        if moves {
            way.current = lane;
        }
        moves
    }

    fn warn(&mut self, way: &Way, refuge: Lane) {
        let [old, new] = [way.lane(), refuge].map(|lane| self.road(lane).rail);
        let why = match self.rails[old].trouble() {
            Some(why) => why.to_owned(),
            None if way.is_attended => "a peer has stopped answering there".into(),
            // It may only have come back from computing.
            None => return,
        };
        if !std::mem::replace(&mut self.rails[old].is_reported, true) {
            let [old, new] = [old, new].map(|rail| &self.rails[rail].fabric.port().name);
            ironrail_bootstrap::warn(format_args!(
                "the rail {old} has failed: {why}; its datagrams go through {new} until it returns"
            ));
        }
    }

    /// An error, for users, if a silent peer is to be given up.
    pub fn judge(&self, way: &Way, silence: Duration) -> Result<(), String> {
        let rails = || way.lanes().iter().map(|&lane| self.rail(lane));
        let is_overdue = self.patience.is_some_and(|patience| silence >= patience);
        let failures = || {
            let failure = |name, why| format!("the RDMA device {name} has failed: {why}");
            let failures = rails().filter_map(|rail| Some(failure(&rail.fabric.port().name, rail.trouble()?)));
            failures.collect::<Vec<_>>()
        };
        if rails().all(|rail| rail.is_dead() || is_overdue && rail.trouble().is_some()) {
            return Err(format!("{}; see `rdma link` and the kernel's log", failures().join(", and ")));
        }
        if !(is_overdue && way.is_attended && way.lanes().iter().all(|&lane| self.may_be_lost(lane))) {
            return Ok(());
        }
        let names = rails().map(|rail| &*rail.fabric.port().name).collect::<Vec<_>>().join(" or ");
        Err(format!(
            "it has taken no datagram through {names} for {} seconds{}; check the link, its host and the MTU of the \
             switches, or raise IRONRAIL_UD_TIMEOUT if it was only stopped",
            silence.as_secs(),
            failures().iter().map(|failure| format!(", and {failure}")).collect::<String>(),
        ))
    }
}
