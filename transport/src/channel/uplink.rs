//! The channels that can leave the host. A job that needs none has no `Uplink`, and its polls pay one test for them all.

use std::os::fd::RawFd;
use std::sync::Arc;

use ironrail_bootstrap::{ChannelKind, Job, Settings, warn};
use rustc_hash::FxHashSet;

use super::profile::Profile;
use super::promotion::Promotion;
use super::rc::Rc;
use super::tcp::Tcp;
use super::ud::Ud;
use super::{Acceptance, Channel, Header, Limits, Path, Sink, Urgency};
use crate::counters::Counters;
#[cfg(feature = "strict")]
use crate::fabric::strict;
use crate::fabric::verbs::Site;
use crate::helper::Need;
use crate::team::PeerId;

/// Where a rank finds its adapters.
#[derive(Clone)]
pub(crate) enum Hardware {
    Real,
    #[cfg(feature = "strict")]
    Strict(strict::Network),
}

pub(crate) struct Uplink {
    pub rc: Option<Rc>,
    pub ud: Option<Ud>,
    pub tcp: Option<Tcp>,
    /// If `rc` and `ud` are both open.
    promotion: Option<Promotion>,
    pub profile: Profile,
    job: Arc<dyn Job>,
    /// The peers whose path is [`Path::Nowhere`] and that have been used, and those of them that have yet to be reported.
    strangers: FxHashSet<PeerId>,
    unreported: Vec<PeerId>,
}

/// Runs `$body` for each open channel.
macro_rules! for_each {
    ($channel:ident in $($borrow:ident)? ($uplink:expr) => $body:expr) => {{
        if let Some($channel) = &$($borrow)? $uplink.rc {
            $body;
        }
        if let Some($channel) = &$($borrow)? $uplink.ud {
            $body;
        }
        if let Some($channel) = &$($borrow)? $uplink.tcp {
            $body;
        }
    }};
}

impl Uplink {
    /// Opens what the settings allow and this host has, and publishes the profile. The error says why nothing opened.
    pub fn open(job: &Arc<dyn Job>, settings: &Settings, hardware: &Hardware) -> Result<Uplink, String> {
        let allows = |kind| settings.channels.contains(kind);
        let mut excuses = Vec::new();
        // A channel that the settings describe must open. Any other may be missing, if one is left.
        let mut excuse = |kind, is_described: bool, cause| {
            let text = format!("the {kind} channel cannot open: {cause}");
            if is_described {
                return Err(text);
            }
            excuses.push(text);
            Ok(())
        };
        let (mut rc, mut ud, mut tcp, mut is_wasted) = (None, None, None, false);
        if allows(ChannelKind::Rc) {
            let opened = match hardware {
                Hardware::Real => Site::survey(settings)
                    .and_then(|sites| Rc::open(job, settings, sites).inspect_err(|_| is_wasted = true)),
                #[cfg(feature = "strict")]
                Hardware::Strict(network) => Rc::open_strict(job, settings, network),
            };
            opened
                .map(|it| rc = Some(it))
                .or_else(|cause| excuse(ChannelKind::Rc, !settings.devices.is_empty(), cause))?;
        }
        if settings.wants_datagrams(job.size()) {
            // A device that was named may be one with no datagrams.
            let is_described = rc.is_none() && !settings.devices.is_empty();
            let opened = Ud::open(job, settings, hardware);
            opened.map(|it| ud = Some(it)).or_else(|cause| excuse(ChannelKind::Ud, is_described, cause))?;
        }
        let is_described = !settings.tcp.interfaces.is_empty() || settings.tcp.ports.is_some();
        // Ranks on the in-process fabric only pretend to have hosts, and get real sockets only if they ask.
        if allows(ChannelKind::Tcp) && (is_described || matches!(hardware, Hardware::Real)) {
            let opened = Tcp::open(job, &settings.tcp);
            opened.map(|it| tcp = Some(it)).or_else(|cause| excuse(ChannelKind::Tcp, is_described, cause))?;
        }

        let open =
            [(ChannelKind::Rc, rc.is_some()), (ChannelKind::Ud, ud.is_some()), (ChannelKind::Tcp, tcp.is_some())];
        let profile = Profile {
            open: open.into_iter().filter_map(|(kind, is_open)| is_open.then_some(kind)).collect(),
            faces: rc.as_ref().map(Rc::faces).or_else(|| ud.as_ref().map(Ud::faces)).unwrap_or_default(),
            excuse: excuses.join("; "),
        };
        if profile.open.iter().next().is_none() {
            let none = "IRONRAIL_CHANNELS names no channel that can leave a host; add rc or tcp there";
            return Err(if excuses.is_empty() { none.into() } else { profile.excuse });
        }
        if is_wasted && job.neighbours()[0] == job.rank() {
            warn(format_args!("rank {} uses {}, because {}", job.rank(), profile.open, profile.excuse));
        }
        profile.publish(&**job)?;
        let promotion = (rc.is_some() && ud.is_some()).then(|| Promotion::new(settings.rc.connections));
        Ok(Uplink {
            rc,
            ud,
            tcp,
            promotion,
            profile,
            job: job.clone(),
            strangers: FxHashSet::default(),
            unreported: Vec::new(),
        })
    }

    pub fn limits(&self, path: Path) -> Option<Limits> {
        match path {
            Path::Rc => self.rc.as_ref().map(Rc::limits),
            Path::Ud => self.ud.as_ref().map(Ud::limits),
            Path::Tcp => self.tcp.as_ref().map(Tcp::limits),
            _ => None,
        }
    }

    /// All that the layers above have taken for granted of it, for users.
    pub fn outline(&self) -> String {
        let packets =
            [Path::Rc, Path::Ud].into_iter().filter_map(|path| Some(format!(" {}", self.limits(path)?.packet)));
        let atomics = if self.rc.as_ref().is_some_and(|rc| rc.abilities().atomics) { "with" } else { "without" };
        let Profile { open, faces, .. } = &self.profile;
        format!("{open} (rails: {}, {atomics} atomics; packets:{})", faces.len(), packets.collect::<String>())
    }

    /// Stops all dealings with a peer that has died. Polls end its transfers.
    pub fn give_up(&mut self, peer: PeerId, cause: &str) {
        self.rc.iter_mut().for_each(|rc| rc.give_up(peer, cause.into()));
        self.ud.iter_mut().for_each(|ud| ud.abandon(peer));
        self.tcp.iter_mut().for_each(|tcp| tcp.give_up(peer));
    }

    /// Whether the kernel carries the traffic, on the CPUs that waiting ranks would spin on.
    pub fn is_software(&self) -> bool {
        self.rc.as_ref().is_some_and(Rc::is_software) || self.ud.as_ref().is_some_and(Ud::is_software)
    }

    /// See [`Channel::try_send`].
    #[inline(always)]
    pub fn try_send(
        &mut self,
        path: Path,
        to: PeerId,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        match path {
            Path::Rc if let Some(rc) = &mut self.rc => rc.try_send(to, header, len, urgency, fill),
            Path::Ud => self.try_send_by_ud(1, to, header, len, urgency, fill),
            Path::Tcp if let Some(tcp) = &mut self.tcp => tcp.try_send(to, header, len, urgency, fill),
            _ => self.refuse_stranger(to),
        }
    }

    /// The same on [`Path::Ud`], for a packet that counts so many points towards the peer's promotion.
    #[inline]
    pub fn try_send_by_ud(
        &mut self,
        points: u32,
        to: PeerId,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        let ud = self.ud.as_mut().expect("the path is open");
        let Some(promotion) = &mut self.promotion else { return ud.try_send(to, header, len, urgency, fill) };
        promotion.meter_send(to, points, || ud.try_send(to, header, len, urgency, fill))
    }

    /// The `ud` channel, if it reaches a peer whose path this is.
    pub fn datagrams_to(&mut self, path: Path, peer: PeerId) -> Option<&mut Ud> {
        let was_on_ud = path == Path::Ud || self.promotion.as_ref().is_some_and(|it| it.has_promoted(peer));
        self.ud.as_mut().filter(|_| was_on_ud)
    }

    /// Whether connections are made only for the peers that are promoted.
    #[inline]
    pub fn rations_connections(&self) -> bool {
        self.promotion.is_some()
    }

    #[cold]
    fn refuse_stranger(&mut self, peer: PeerId) -> Acceptance {
        if self.strangers.insert(peer) {
            self.unreported.push(peer);
        }
        Acceptance::Refused
    }

    #[inline]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let mut progressed = !self.unreported.is_empty() && self.report_strangers(sink);
        if let (Some(promotion), Some(ud), Some(rc)) = (&mut self.promotion, &mut self.ud, &mut self.rc) {
            let has_rc = |peer| Profile::of(&*self.job, peer).is_ok_and(|it| it.open.contains(ChannelKind::Rc));
            progressed |= promotion.poll(ud, rc, sink, has_rc);
            progressed |= self.tcp.as_mut().is_some_and(|tcp| tcp.poll(sink));
        } else {
            for_each!(channel in mut (self) => progressed |= channel.poll(sink));
        }
        progressed
    }

    #[cold]
    fn report_strangers(&mut self, sink: &mut impl Sink) -> bool {
        for peer in self.unreported.drain(..) {
            let cause = Profile::of(&*self.job, peer).map(|theirs| self.profile.explain(&theirs));
            sink.peer_failed(peer, cause.unwrap_or_else(|cause| cause));
        }
        true
    }

    /// What the channels need of the helper, whatever the operations above them need.
    #[inline]
    pub fn need(&self) -> Need {
        let mut need = self.promotion.as_ref().map_or(Need::Nothing, Promotion::need);
        for_each!(channel in (self) => need = need.max(channel.need()));
        need
    }

    /// Peers may finish and leave from now on, so one that falls silent has not failed.
    pub fn expect_departures(&mut self) {
        for_each!(channel in mut (self) => channel.expect_departures());
        self.promotion.iter_mut().for_each(Promotion::close);
    }

    pub fn is_flushed(&self) -> bool {
        let mut flushed = true;
        for_each!(channel in (self) => flushed &= channel.is_flushed());
        flushed
    }

    pub fn arm(&mut self) {
        for_each!(channel in mut (self) => channel.arm());
    }

    pub fn disarm(&mut self) {
        for_each!(channel in mut (self) => channel.disarm());
    }

    pub fn listen(&mut self) {
        for_each!(channel in mut (self) => channel.listen());
    }

    pub fn acknowledge(&mut self) {
        for_each!(channel in mut (self) => channel.acknowledge());
    }

    pub fn descriptors(&self) -> Vec<RawFd> {
        let mut all = Vec::new();
        for_each!(channel in (self) => all.extend(channel.descriptors()));
        all
    }

    pub fn report(&self, counters: &mut Counters) {
        for_each!(channel in (self) => channel.report(counters));
        self.promotion.iter().for_each(|promotion| promotion.report(counters));
    }
}
