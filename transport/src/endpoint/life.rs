//! Opening and closing an endpoint.

use std::sync::Arc;
use std::time::Duration;

use ironrail_bootstrap::{ChannelKind, Job, Settings};

use super::Endpoint;
use crate::bedroom::Bedroom;
use crate::channel::rc::Registrar;
use crate::channel::shm::Shm;
use crate::channel::{Annexes, Channels, Hardware, Uplink};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::helper::{Duty, Helper, Post, SystemAlarm};
use crate::meeting::Meeting;
use crate::ownership::Ownership;
use crate::protocol::{Policy, Protocol};
use crate::team::{ContextId, PeerId};

/// How long a waiter polls by default: many times what it costs to sleep and be woken.
const SPIN: Duration = Duration::from_micros(200);
/// The same where peers are across a network, whose round trips and wake-ups are both longer.
const NETWORK_SPIN: Duration = Duration::from_millis(10);
/// After a wait this long, a wake-up and cold caches add a few thousandths.
const LINGER: Duration = Duration::from_millis(50);

/// How soon the helper comes when work is left for it: several times what it costs to wake it.
const PROMPT: Duration = Duration::from_micros(128);
/// The same with a software adapter, where every step of a transfer is that much slower.
const SOFTWARE_PROMPT: Duration = Duration::from_millis(2);

const _: () = assert!(ironrail_bootstrap::MAX_RANKS as u64 <= ContextId::MAX_PEERS as u64);

impl Endpoint {
    /// Joins the job's other ranks, which all call this too. It opens only the channels that the job needs.
    pub fn open(job: Arc<dyn Job>, settings: &Settings) -> Result<Arc<Self>> {
        Self::open_with(job, settings, &Hardware::Real)
    }

    /// As [`Self::open`], with the in-process fabric in place of an adapter.
    #[cfg(feature = "strict")]
    pub fn open_strict(job: Arc<dyn Job>, settings: &Settings, network: &crate::strict::Network) -> Result<Arc<Self>> {
        Self::open_with(job, settings, &Hardware::Strict(network.clone()))
    }

    fn open_with(job: Arc<dyn Job>, settings: &Settings, hardware: &Hardware) -> Result<Arc<Self>> {
        // Before any thread of ours exists: the kernel takes milliseconds over this once there are several.
        crate::sync::enable_heavy_fence();
        let groundwork = Groundwork::lay(&job, settings, hardware)?;
        job.barrier(&mut || ()).map_err(Error::setup)?;
        let (mut channels, oversubscribed) = groundwork.build(&*job, settings)?;
        channels.annexes = Annexes::new().map_err(|cause| Error::setup(format!("cannot make an epoll: {cause}")))?;

        let (policy, software) = (Policy::new(&settings.rc, channels.lockable()), channels.is_software());
        let default_spin = if channels.has_uplink() { NETWORK_SPIN } else { SPIN };
        let registrars = registrars(&channels);
        let router = channels.router(job.clone());
        let bedroom = Arc::new(Bedroom::default());
        let protocol =
            Protocol::new(router.clone(), PeerId(job.rank()), job.size(), settings.transport.unexpected_limit, policy);
        let alarm =
            if settings.transport.helper { SystemAlarm::new(&channels.descriptors()) } else { Ok(SystemAlarm::SILENT) };
        let alarm = alarm.map_err(|cause| Error::setup(format!("cannot make the helper's timer: {cause}")))?;
        let post = Arc::new(Post::new(alarm, if software { SOFTWARE_PROMPT } else { PROMPT }));
        let duty = Duty::new(post.clone(), false);
        let endpoint = Arc::new(Self {
            helper: None.into(),
            engine: Ownership::new(Engine::new(protocol, channels, bedroom.clone(), duty)),
            post,
            bedroom,
            next_peer: job.size().into(),
            job,
            router,
            policy,
            emulation: settings.transport.rma_emulate,
            registrars: registrars.into(),
            pause: super::Pause::new(hardware.clone()).into(),
            survives: settings.survive,
            next_context: ContextId::FIRST_SERIAL.into(),
            oversubscribed,
            courteous: (oversubscribed || software).into(),
            spin: settings.transport.spin_micros.map_or(default_spin, Duration::from_micros),
            linger: settings.transport.spin_micros.map_or(LINGER, |_| Duration::ZERO),
            abstinence: 0.into(),
        });
        if endpoint.job.size() > 1 {
            endpoint.hire_helper(settings)?;
        }
        Ok(endpoint)
    }

    /// Starts the helper, if the settings want one and it is not there. A rank that is alone has no use for it.
    pub(super) fn hire_helper(self: &Arc<Self>, settings: &Settings) -> Result<()> {
        let mut helper = self.helper.lock();
        if settings.transport.helper && helper.is_none() {
            let started = Helper::start(Arc::downgrade(self), self.post.clone(), settings.transport.helper_policy);
            *helper = Some(started.map_err(Error::setup)?);
            // A channel may need the helper before the program has started anything.
            self.engine.own().duty.hire();
            self.leave();
        }
        Ok(())
    }

    pub(super) fn dismiss_helper(&self) {
        drop(self.helper.lock().take());
        self.engine.own().duty.relieve();
    }

    /// Leaves the job, together with its other ranks, and releases the channels. Operations that are still pending, or
    /// started later, fail. The counters keep their values.
    pub fn close(&self) -> Result<()> {
        let _attendance = self.attend();
        self.dismiss_helper();
        self.engine.own().protocol.remote.stop_polling();
        // After the first barrier, all that was sent is there to be polled. That may start transfers for detached
        // requests, and the second barrier keeps their other ends alive.
        for is_last in [false, true] {
            self.settle();
            if is_last {
                self.engine.own().channels.expect_departures();
            }
            self.barrier()?;
        }
        let mut engine = self.engine.own();
        engine.protocol.close();
        engine.channels.close();
        engine.stir();
        Ok(())
    }

    /// The launcher's barrier, during which it answers its peers.
    pub(super) fn barrier(&self) -> Result<()> {
        self.job.barrier(&mut || while self.poll() {}).map_err(Error::setup)
    }

    /// Waits until no bytes are on the move, and all that was sent has left this process for good.
    pub fn settle(&self) {
        while self.poll() {}
        self.wait_until(|| self.is_settled());
    }

    /// Whether [`Self::settle`] has nothing to wait for.
    pub fn is_settled(&self) -> bool {
        let engine = self.engine.own();
        engine.protocol.is_quiet() && engine.channels.is_flushed()
    }
}

/// What a job's rank, or an annex's member, opens before it can hear of the others.
pub(super) struct Groundwork {
    uplink: Option<Uplink>,
    meeting: Option<Meeting>,
}

impl Groundwork {
    /// Comes before the job's barrier.
    pub fn lay(job: &Arc<dyn Job>, settings: &Settings, hardware: &Hardware) -> Result<Groundwork> {
        let open_uplink =
            |why| Uplink::open(job, settings, hardware).map_err(|cause| Error::setup(format!("{why}, and {cause}")));
        let using_shm = settings.channels.contains(ChannelKind::Shm);
        let uplink = why_a_network_is_needed(&**job, using_shm).map(open_uplink).transpose()?;
        let meeting = (job.neighbours().len() > 1).then(|| Meeting::call(&**job)).transpose().map_err(unshared)?;
        Ok(Groundwork { uplink, meeting })
    }

    /// Comes after it. Also says whether the host's ranks outnumber their CPUs.
    pub fn build(self, job: &dyn Job, settings: &Settings) -> Result<(Channels, bool)> {
        let using_shm = settings.channels.contains(ChannelKind::Shm);
        let minutes = self.meeting.map(|meeting| meeting.attend(job, using_shm)).transpose().map_err(unshared)?;
        let oversubscribed = minutes.as_ref().is_some_and(|minutes| minutes.oversubscribed);
        let shm = minutes.filter(|_| using_shm).map(|minutes| {
            Shm::open(minutes.segment, &minutes.name, job.neighbours(), job.rank(), &settings.transport)
        });
        Ok((Channels::new(PeerId(job.rank()), shm.transpose().map_err(unshared)?, self.uplink), oversubscribed))
    }
}

fn unshared(cause: std::io::Error) -> Box<Error> {
    Error::setup(format!("cannot set up this host's shared memory: {cause}"))
}

/// For the program's threads, and for the helper.
pub(super) fn registrars(channels: &Channels) -> Option<[Registrar; 2]> {
    let programs = channels.registrar()?;
    let helpers = programs.for_helper();
    Some([programs, helpers])
}

fn why_a_network_is_needed(job: &dyn Job, using_shm: bool) -> Option<&'static str> {
    if job.neighbours().len() < job.size() as usize {
        Some("the job spans several hosts")
    } else {
        (job.size() > 1 && !using_shm).then_some("IRONRAIL_CHANNELS leaves out shm")
    }
}
