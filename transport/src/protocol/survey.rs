//! What is unfinished, for the report on a job that hangs.

use ironrail_bootstrap::hotline::Matter;

use super::Protocol;
use crate::team::{ContextId, Lane};

impl Protocol {
    /// The source of an unmatched message is its rank in its team.
    pub fn survey(&self) -> Vec<(ContextId, Matter)> {
        let is_collective = |space: ContextId| space == space.without_lane().space(Lane::Collective);
        let receives = self.posted.iter().filter_map(|ticket| ticket.pattern()).map(|pattern| {
            let (space, from) = (pattern.selector.space(), pattern.peer.map(|peer| peer.0));
            match from {
                Some(peer) if is_collective(space) => (space, Matter::Step { peer }),
                _ => (space, Matter::Receive { from, tag: pattern.selector.tag().map(|tag| tag.0) }),
            }
        });
        let sends = self.sends.iter().map(|(_, send)| {
            let (envelope, to) = (send.route.envelope, send.route.peer.0);
            let own = Matter::Send { to, tag: envelope.tag().0, len: send.buffer.len() };
            (envelope.space(), if is_collective(envelope.space()) { Matter::Step { peer: to } } else { own })
        });
        let unmatched =
            self.unexpected.iter().filter(|(envelope, _)| !is_collective(envelope.space())).map(|(it, arrival)| {
                (it.space(), Matter::Unmatched { from: it.source().0, tag: it.tag().0, len: arrival.len() })
            });
        let messages = receives.chain(sends).chain(unmatched).map(|(space, matter)| (space.without_lane(), matter));
        messages.chain(self.remote.survey()).collect()
    }

    /// Whether bytes are being moved, which may take any time.
    pub fn is_moving(&self) -> bool {
        self.moving > 0 || !self.errands.is_empty() || !self.remote.is_quiet()
    }
}
