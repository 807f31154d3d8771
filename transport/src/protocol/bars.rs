//! Closing a context to messages: because it has been revoked, or because its collectives have lost a member.
//!
//! A rank whose collective fails leaves its partners waiting. So a death bars the collectives of every team that had the dead
//! rank, on each survivor by itself.

use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::Protocol;
use super::wire::SendId;
use crate::error::Error;
use crate::team::{ContextId, Lane, PeerId, Team};

#[derive(Default)]
pub(super) struct Bars {
    /// By context and lane.
    spaces: FxHashMap<ContextId, Error>,
    /// Against all new messages. Those that have begun stay.
    pub everything: Option<Error>,
    teams: Vec<Weak<Team>>,
    /// How many of those the last sweep left.
    swept: usize,
}

impl Bars {
    #[inline(never)]
    pub fn against(&self, space: ContextId) -> Option<&Error> {
        self.everything.as_ref().or_else(|| self.spaces.get(&space))
    }
}

impl Protocol {
    /// Fails the context's sends and receives that no peer has matched, and all later ones.
    pub fn revoke(&mut self, context: ContextId) {
        for lane in [Lane::PointToPoint, Lane::Collective, Lane::Partitioned, Lane::Founding] {
            self.bar(context.space(lane), Error::Revoked);
        }
    }

    pub fn is_revoked(&self, context: ContextId) -> bool {
        matches!(self.bars.spaces.get(&context.space(Lane::PointToPoint)), Some(Error::Revoked))
    }

    /// Bars the team's collectives once a member has failed, for as long as the team exists.
    pub fn watch(&mut self, team: &Arc<Team>) {
        if self.bars.teams.len() >= 2 * self.bars.swept {
            self.bars.teams.retain(|team| team.strong_count() > 0);
            self.bars.swept = self.bars.teams.len();
        }
        self.bars.teams.push(Arc::downgrade(team));
        if self.bereaved
            && !self.is_revoked(team.context())
            && let Some(error) = team.members().iter().find_map(|id| self.peers.known(id)?.failure.clone())
        {
            self.bar(team.context().space(Lane::Collective), *error);
        }
    }

    pub(super) fn bar_teams_of(&mut self, failed: PeerId, error: &Error) {
        let teams = self.bars.teams.iter().filter_map(Weak::upgrade);
        let bereft = teams.filter(|team| team.members().iter().any(|member| member == failed));
        for space in bereft.map(|team| team.context().space(Lane::Collective)).collect::<Vec<_>>() {
            if !self.bars.spaces.contains_key(&space) {
                self.bar(space, error.clone());
            }
        }
    }

    fn bar(&mut self, space: ContextId, error: Error) {
        self.bereaved = true;
        for ticket in self.posted.withdraw_all(|ticket| ticket.pattern().is_some_and(|it| it.selector.space() == space))
        {
            ticket.fail(Box::new(error.clone()));
        }
        if self.bars.spaces.insert(space, error).is_none() {
            let sends = self.sends.iter().filter(|(_, send)| send.route.envelope.space() == space);
            sends
                .map(|(index, _)| SendId(index as u32))
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|send| self.recall(send));
        }
    }
}
