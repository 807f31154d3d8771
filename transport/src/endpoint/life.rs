//! Opening and closing an endpoint.

use std::sync::Arc;
use std::time::Duration;

use ironrail_bootstrap::{ChannelKind, Job, Settings};

use super::Endpoint;
use crate::bedroom::Bedroom;
use crate::channel::rc::{Rc, Registrar};
use crate::channel::shm::Shm;
use crate::channel::{Channels, Hardware, Uplink};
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
        let using_shm = settings.channels.contains(ChannelKind::Shm);
        let has_neighbours = job.neighbours().len() > 1;
        let open_uplink =
            |why| Uplink::open(&job, settings, hardware).map_err(|cause| Error::setup(format!("{why}, and {cause}")));
        let uplink = why_a_network_is_needed(&*job, using_shm).map(open_uplink).transpose()?;

        let sharing = |cause| Error::setup(format!("cannot set up this host's shared memory: {cause}"));
        let meeting = has_neighbours.then(|| Meeting::call(&*job)).transpose().map_err(sharing)?;
        job.barrier(&mut || ()).map_err(Error::setup)?;
        let minutes = meeting.map(|meeting| meeting.attend(&*job, using_shm)).transpose().map_err(sharing)?;
        let oversubscribed = minutes.as_ref().is_some_and(|minutes| minutes.oversubscribed);
        let shm = minutes.filter(|_| using_shm).map(|minutes| {
            Shm::open(minutes.segment, &minutes.name, job.neighbours(), job.rank(), settings.transport.shm_direct)
        });

        let rc = uplink.as_ref().and_then(|uplink| uplink.rc.as_ref());
        let registrar = rc.map(Rc::registrar);
        let policy = Policy::new(&settings.rc, rc.and_then(Rc::lockable));
        let software = uplink.as_ref().is_some_and(Uplink::is_software);
        let default_spin = if uplink.is_some() { NETWORK_SPIN } else { SPIN };
        let channels = Channels::new(PeerId(job.rank()), shm.transpose().map_err(sharing)?, uplink);
        let router = channels.router(job.clone());
        let bedroom = Arc::new(Bedroom::default());
        let protocol =
            Protocol::new(router.clone(), PeerId(job.rank()), job.size(), settings.transport.unexpected_limit, policy);
        let has_helper = settings.transport.helper && job.size() > 1;
        let alarm = if has_helper { SystemAlarm::new(&channels.descriptors()) } else { Ok(SystemAlarm::SILENT) };
        let alarm = alarm.map_err(|cause| Error::setup(format!("cannot make the helper's timer: {cause}")))?;
        let post = Arc::new(Post::new(alarm, if software { SOFTWARE_PROMPT } else { PROMPT }));
        let duty = Duty::new(post.clone(), has_helper);
        let endpoint = Arc::new(Self {
            helper: None.into(),
            engine: Ownership::new(Engine::new(protocol, channels, bedroom.clone(), duty)),
            post: post.clone(),
            bedroom,
            job,
            router,
            policy,
            emulation: settings.transport.rma_emulate,
            helpers_registrar: registrar.as_ref().map(Registrar::for_helper),
            registrar,
            next_context: ContextId::FIRST_SERIAL.into(),
            oversubscribed,
            courteous: oversubscribed || software,
            spin: settings.transport.spin_micros.map_or(default_spin, Duration::from_micros),
        });
        if has_helper {
            let helper = Helper::start(Arc::downgrade(&endpoint), post, settings.transport.helper_policy);
            *endpoint.helper.lock() = Some(helper.map_err(Error::setup)?);
            // A channel may need the helper before the program has started anything.
            endpoint.engine.own().note_need();
            endpoint.leave();
        }
        Ok(endpoint)
    }

    /// Leaves the job, together with its other ranks, and releases the channels. Operations that are still pending, or
    /// started later, fail. The counters keep their values.
    pub fn close(&self) -> Result<()> {
        let _attendance = self.attend();
        drop(self.helper.lock().take());
        self.engine.own().duty.relieve();
        self.engine.own().protocol.remote.stop_polling();
        // After the first barrier, all that was sent is there to be polled. That may start transfers for detached
        // requests, and the second barrier keeps their other ends alive.
        for is_last in [false, true] {
            self.settle();
            if is_last {
                self.engine.own().channels.expect_departures();
            }
            self.job.barrier(&mut || while self.poll() {}).map_err(Error::setup)?;
        }
        let mut engine = self.engine.own();
        engine.protocol.close();
        engine.channels.close();
        engine.stir();
        Ok(())
    }

    fn settle(&self) {
        while self.poll() {}
        self.wait_until(|| {
            let engine = self.engine.own();
            engine.protocol.is_quiet() && engine.channels.is_flushed()
        });
    }
}

fn why_a_network_is_needed(job: &dyn Job, using_shm: bool) -> Option<&'static str> {
    if job.neighbours().len() < job.size() as usize {
        Some("the job spans several hosts")
    } else {
        (job.size() > 1 && !using_shm).then_some("IRONRAIL_CHANNELS leaves out shm")
    }
}
