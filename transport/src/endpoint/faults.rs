//! Going on when ranks die, and saying what a rank waits for.

use std::sync::Arc;

use ironrail_bootstrap::hotline::Matter;

use super::Endpoint;
use crate::channel::Sink;
use crate::engine::Engine;
use crate::team::{ContextId, PeerId, Team};

/// How often it polls for what a rank has sent before its death. The living may keep it busy for ever.
const LAST_POLLS: usize = 64;

/// From [`Endpoint::survey`].
pub struct Survey {
    /// Whether a thread is in a blocking call.
    pub is_waiting: bool,
    /// Whether a transfer is under way.
    pub is_moving: bool,
    /// What is unfinished in each context. The source of an unmatched message is its rank in its team.
    pub matters: Vec<(ContextId, Matter)>,
}

impl Endpoint {
    /// Whether the job goes on when ranks die.
    #[inline]
    pub fn survives(&self) -> bool {
        self.survives
    }

    /// Fails all that needs a rank of the job whose process is gone. [`Self::mend`] must follow.
    pub fn bury(&self, peer: PeerId, cause: &str) {
        let (path, _) = self.router.route(peer);
        self.change(|engine| {
            (0..LAST_POLLS).find(|_| !engine.poll());
            engine.channels.give_up(path, peer, cause, &mut engine.protocol);
            engine.protocol.peer_failed(peer, cause.into());
        });
    }

    /// Clears what the dead have left in the way of the living. If it says false, it must be called again shortly.
    pub fn mend(&self) -> bool {
        self.change(|engine| engine.channels.mend(&mut engine.protocol))
    }

    /// In a job that survives, has the team's collective messages fail once any member has, while the result is kept.
    pub fn watch(&self, team: &Team) -> Option<Arc<Team>> {
        self.survives.then(|| Arc::new(team.clone())).inspect(|team| self.change(|engine| engine.protocol.watch(team)))
    }

    /// Fails this rank's sends and receives in a context, but for those that have been matched, and all later ones.
    pub fn revoke(&self, context: ContextId) {
        self.change(|engine| engine.protocol.revoke(context));
    }

    /// Whether [`Self::revoke`] has been called.
    pub fn is_revoked(&self, context: ContextId) -> bool {
        self.engine.own().protocol.is_revoked(context)
    }

    /// What is unfinished, once what has arrived is handled.
    pub fn survey(&self) -> Survey {
        self.change(|engine| {
            (0..LAST_POLLS).find(|_| !engine.poll());
            let (is_moving, matters) = (engine.protocol.is_moving(), engine.protocol.survey());
            Survey { is_waiting: self.post.has_waiter(), is_moving, matters }
        })
    }

    /// Does something in the engine that may end operations, or start some.
    pub(super) fn change<R>(&self, change: impl FnOnce(&mut Engine) -> R) -> R {
        let mut engine = self.engine.own();
        let result = change(&mut engine);
        engine.follow_up();
        drop(engine);
        self.leave();
        result
    }
}
