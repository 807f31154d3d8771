//! What must be arranged so that unfinished transfers move while the program is away.
//!
//! ```text
//!                  leaving, with answers due
//!      Uncovered ─────────────────────────────▶ Listening ──┐ a peer's summons
//!       ▲   │ leaving, with work due: set the timer         ▼
//!       │   └─────────────────────────────────────────▶ Coming ──▶ the helper serves, and leaves
//!       │                                                   │      Uncovered, Listening or Watching
//!       └──── the helper finds a thread waiting in MPI ◀────┘
//! ```
//!
//! An arrangement is not undone when the program comes back, so a loop of short messages makes one and wakes nobody. It
//! lapses when a waiting thread takes the wake-up that was meant for the helper.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::alarm::{Alarm, SystemAlarm};
use super::post::Post;

/// How many polls may find something after the channels are told to listen, before the helper is asked to take over.
const DRAINING_POLLS: u32 = 64;
/// Polls between arming and sleeping, which outlast a store that was on its way from a sender who saw us awake.
pub(crate) const GRACE_POLLS: u32 = if cfg!(loom) { 1 } else { 128 };

/// What the unfinished operations need from this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// No polls.
    Nothing,
    /// None until a peer sends a summons: a packet that needs an answer.
    Answers,
    /// Polls, whenever anything happens.
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cover {
    Uncovered,
    /// A summons wakes the helper.
    Listening,
    /// Anything wakes the helper, and so does its timer.
    Watching,
    /// The helper is awake, or its timer is set. If there is no helper, this lasts for ever.
    Coming,
}

/// The engine's record of what has been arranged.
pub(crate) struct Duty<A = SystemAlarm> {
    cover: Cover,
    post: Arc<Post<A>>,
}

impl<A: Alarm> Duty<A> {
    pub fn new(post: Arc<Post<A>>, has_helper: bool) -> Self {
        Self { cover: if has_helper { Cover::Uncovered } else { Cover::Coming }, post }
    }

    /// Makes sure that the thread that owns the engine sees to `need` before it leaves MPI.
    #[inline(always)]
    pub fn note(&self, need: Need) {
        if !self.covers(need) {
            self.post.unminded.store(true, Relaxed);
        }
    }

    #[inline(always)]
    fn covers(&self, need: Need) -> bool {
        match self.cover {
            Cover::Uncovered => need == Need::Nothing,
            Cover::Listening => need <= Need::Answers,
            Cover::Watching | Cover::Coming => true,
        }
    }

    /// The descriptors' readiness has been consumed.
    pub fn on_acknowledged(&mut self) {
        if self.cover != Cover::Coming {
            self.lapse();
        }
    }

    /// The channels no longer wake a sleeper.
    pub fn on_disarmed(&mut self) {
        if self.cover == Cover::Watching {
            self.lapse();
        }
    }

    fn lapse(&mut self) {
        self.cover = Cover::Uncovered;
        self.post.unminded.store(true, Relaxed);
    }

    /// A rank that had no helper has got one.
    pub fn hire(&mut self) {
        self.lapse();
    }

    /// The helper is here, or else gone for good. Either way, nothing is to be arranged.
    pub fn relieve(&mut self) {
        self.cover = Cover::Coming;
    }
}

/// What the helper looks after: the engine, or a model of it.
pub(crate) trait Charge {
    type Alarm: Alarm;

    fn duty(&mut self) -> &mut Duty<Self::Alarm>;

    fn need(&self) -> Need;

    /// False only if nothing had arrived.
    fn poll(&mut self) -> bool;

    /// Consumes the readiness of the descriptors.
    fn acknowledge(&mut self);

    /// Asks that a descriptor become readable at the next summons. One that is sent meanwhile is found by a poll.
    fn listen(&mut self);

    /// The same for anything that a poll would find. A race may lose it, so the sleeper naps.
    fn arm(&mut self);

    /// Arranges what is needed, for a thread that is leaving MPI.
    fn mind(&mut self) {
        let duty = self.duty();
        if duty.post.recalled.load(Relaxed) && duty.post.recalled.swap(false, Relaxed) {
            duty.cover = Cover::Uncovered;
        }
        let need = self.need();
        if !self.duty().covers(need) {
            self.duty().relieve();
            if need == Need::Everything || !listen(self, DRAINING_POLLS) {
                self.duty().post.come_later();
            }
        }
        self.duty().post.unminded.store(false, Relaxed);
    }
}

/// Arranges what is needed, for the helper, which has found nothing to do. False if something turned up meanwhile.
pub(super) fn retire(charge: &mut impl Charge, nap: Duration) -> bool {
    match charge.need() {
        Need::Nothing => charge.duty().cover = Cover::Uncovered,
        Need::Answers => return listen(charge, 1),
        Need::Everything => {
            charge.arm();
            if (0..GRACE_POLLS).any(|_| charge.poll()) {
                return false;
            }
            let duty = charge.duty();
            duty.cover = Cover::Watching;
            duty.post.alarm.set_timer(nap);
            duty.post.alarm.listen();
        }
    }
    true
}

/// Moves from `Coming` to `Listening`, if that is enough once what has arrived is handled.
fn listen(charge: &mut (impl Charge + ?Sized), polls: u32) -> bool {
    charge.acknowledge();
    charge.listen();
    let enough = (0..polls).any(|_| !charge.poll()) && charge.need() <= Need::Answers;
    if enough {
        let duty = charge.duty();
        duty.cover = Cover::Listening;
        duty.post.alarm.listen();
    }
    enough
}
