//! Releasing the adapters and the network's sockets for a checkpoint, and opening new ones.
//!
//! ```text
//!   quiesce:  ┌─▶ settle ─▶ knock at each peer ─▶ barrier ─▶ did any rank send or answer anything? ─ no ─▶ close
//!             └───────────────────────────────────────────────────────────────── yes ─┘
//!   resume:   barrier ─▶ open, register what is exposed, publish ─▶ did any rank fail? ─ no ─▶ connect on first use
//! ```
//! The ranks agree through the launcher, which needs no channel. Requests and unmatched messages stay as they are.

use std::sync::Arc;

use ironrail_bootstrap::{Job, Reunion, Settings};

use super::Endpoint;
use super::life::registrars;
use crate::channel::rc::{Rc, Registration};
use crate::channel::{Hardware, Uplink};
use crate::error::{Error, Result};
use crate::helper::Charge;
use crate::remote::Renewals;

const QUIESCED: &str = "the job has been quiesced; resume it before it communicates";

pub(super) struct Pause {
    hardware: Hardware,
    /// How often the ranks have met.
    reunions: u32,
    /// While it is quiesced: the [outline](Uplink::outline) of what it has closed, if anything.
    closed: Option<Option<String>>,
    /// Whether it has joined the multicast group.
    pub is_in_group: bool,
}

impl Pause {
    pub fn new(hardware: Hardware) -> Pause {
        Pause { hardware, reunions: 0, closed: None, is_in_group: false }
    }

    fn reunite(&mut self, job: &Arc<dyn Job>) -> Arc<dyn Job> {
        self.reunions += 1;
        Arc::new(Reunion { job: job.clone(), number: self.reunions })
    }
}

impl Endpoint {
    /// Waits until nothing is on its way in the whole job, and closes the channels that leave the host. All ranks call it, and
    /// no other thread communicates meanwhile. If it fails, it does so everywhere, and nothing has changed.
    pub fn quiesce(self: &Arc<Self>, settings: &Settings) -> Result<()> {
        let (_attendance, mut pause) = (self.attend(), self.pause.lock());
        let has_guests = !self.engine.own().channels.annexes.is_empty();
        let objection = (pause.closed.as_ref().map(|_| "it has been quiesced already"))
            .or(has_guests.then_some("it is connected to another job; disconnect first"));
        if let Some(why) = self.first_objection(&*pause.reunite(&self.job), objection)? {
            return Err(Error::setup(format!("cannot quiesce {why}")));
        }
        self.dismiss_helper();
        self.drain(&mut pause).inspect_err(|_| _ = self.hire_helper(settings))?;
        self.engine.own().channels.expect_departures();
        self.barrier()?;

        let (uplink, registrations) = self.change(|engine| {
            if !engine.protocol.is_quiet() {
                self.job.abort(1, "ironrail: a thread has communicated while the job was being quiesced");
            }
            engine.protocol.pause(Error::Setup(QUIESCED.into()));
            let uplink = engine.channels.replace_uplink(None);
            self.bedroom.refurnish(engine.channels.descriptors());
            (uplink, engine.protocol.remote.exposed.unregister())
        });
        pause.closed = Some(uplink.as_deref().map(Uplink::outline));
        drop((registrations, self.registrars.write().take(), uplink));
        self.barrier()
    }

    /// Undoes [`Self::quiesce`], on adapters of the same kind. If it fails, it does so everywhere, and may be called again.
    pub fn resume(self: &Arc<Self>, settings: &Settings) -> Result<()> {
        let (_attendance, mut pause) = (self.attend(), self.pause.lock());
        // A rank that comes early must not hold on to a device which another is still replacing.
        self.barrier()?;
        let job = pause.reunite(&self.job);
        let opened = match &pause.closed {
            None => Err("it has not been quiesced".into()),
            Some(outline) => outline.as_ref().map(|outline| self.reopen(&job, &pause, outline, settings)).transpose(),
        };
        if let Some(why) = self.first_objection(&*job, opened.as_ref().err().map(String::as_str))? {
            return Err(Error::setup(format!("cannot resume {why}")));
        }
        self.change(|engine| {
            if let Ok(Some(Opened { uplink, renewals, registrations })) = opened {
                engine.channels.replace_uplink(Some(uplink));
                engine.protocol.remote.renew(renewals, registrations);
                *self.registrars.write() = registrars(&engine.channels);
                self.bedroom.refurnish(engine.channels.descriptors());
                self.router.forget();
            }
            engine.protocol.resume();
            engine.protocol.remote.count("checkpoint.resumes", 1);
            engine.acknowledge();
        });
        pause.closed = None;
        if self.job.size() > 1 { self.hire_helper(settings) } else { Ok(()) }
    }

    fn drain(&self, pause: &mut Pause) -> Result<()> {
        let activity = || self.engine.own().protocol.activity();
        loop {
            let before = activity();
            self.settle();
            self.change(|engine| engine.protocol.knock());
            self.wait_until(|| !self.engine.own().protocol.awaits_echoes());
            self.barrier()?;
            self.settle();
            if self.first_objection(&*pause.reunite(&self.job), (activity() != before).then_some("busy"))?.is_none() {
                return Ok(());
            }
        }
    }

    fn reopen(&self, job: &Arc<dyn Job>, pause: &Pause, outline: &str, settings: &Settings) -> Result<Opened, String> {
        let mut uplink = Uplink::open(job, settings, &pause.hardware)?;
        if uplink.outline() != outline {
            let excuse = if uplink.profile.excuse.is_empty() { "" } else { "; " };
            return Err(format!("it had {outline}, and now has {}{excuse}{}", uplink.outline(), uplink.profile.excuse));
        }
        uplink.ud.iter_mut().filter(|_| pause.is_in_group).try_for_each(|ud| ud.join_group().map(drop))?;
        self.post
            .alarm
            .watch(&uplink.descriptors())
            .map_err(|cause| format!("cannot watch the new channels: {cause}"))?;
        let register = |rc: &Rc| self.engine.own().protocol.remote.exposed.register_again(&rc.registrar());
        let registrations = uplink.rc.as_ref().map(register).transpose()?.unwrap_or_default();
        Ok(Opened { renewals: Renewals::publish(job.clone(), pause.reunions, &registrations)?, registrations, uplink })
    }

    /// The objection of the lowest rank that has one. Rank 0 reads them all, and the others only its summary.
    fn first_objection(&self, job: &dyn Job, own: Option<&str>) -> Result<Option<String>> {
        let read =
            |rank, key| job.lookup(rank, key).map(|found| found.map(|it| String::from_utf8_lossy(&it).into_owned()));
        job.publish("objection", own.unwrap_or_default().as_bytes()).map_err(Error::setup)?;
        self.barrier()?;
        if self.survives {
            // Any rank may be dead, and so each reads for itself. The barrier has waited for all the living.
            let of = |rank| {
                read(rank, "objection").ok()?.filter(|why| !why.is_empty()).map(|why| format!("rank {rank}: {why}"))
            };
            return Ok((0..job.size()).find_map(of));
        } else if job.rank() == 0 {
            let of = |rank| match read(rank, "objection") {
                Ok(Some(why)) => (!why.is_empty()).then(|| format!("rank {rank}: {why}")),
                _ => Some(format!("rank {rank}: it has made another call")),
            };
            job.publish("summary", (0..job.size()).find_map(of).unwrap_or_default().as_bytes())
                .map_err(Error::setup)?;
        }
        self.barrier()?;
        let summary =
            read(0, "summary").map_err(Error::setup)?.ok_or_else(|| Error::setup("rank 0 has made another call"))?;
        Ok(Some(summary).filter(|summary| !summary.is_empty()))
    }
}

/// The registrations go first.
struct Opened {
    registrations: Vec<(u32, Registration)>,
    uplink: Uplink,
    renewals: Renewals,
}
