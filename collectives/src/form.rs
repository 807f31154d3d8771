//! How a collective is called: to its end or for later, and within a team or between two groups.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use ironrail_transport::Endpoint;

use crate::Plan;

/// How to carry out a call. An endpoint converts into the blocking form. All ranks use the same one.
#[derive(Clone, Copy)]
pub struct Form<'a> {
    pub(crate) endpoint: &'a Arc<Endpoint>,
    pub(crate) plan: Option<(Life, &'a Cell<Option<Plan>>)>,
    pub(crate) halves: Option<Halves>,
}

/// How often a plan is started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// Once, and soon.
    Once,
    /// Any number of times.
    Persistent,
}

/// Two groups that make up a team: the ranks below a border, and the rest.
///
/// Data then passes from each group to the other. Blocks are for the other group's ranks, and a root is a rank of the
/// team. The rest of the root's group [abstains](crate::Collectives::abstain).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Halves {
    /// The first rank of the second group.
    pub border: u32,
}

impl<'a> Form<'a> {
    /// The call does nothing yet, and leaves a plan in `slot` if it succeeds.
    pub fn planned(endpoint: &'a Arc<Endpoint>, life: Life, slot: &'a Cell<Option<Plan>>) -> Form<'a> {
        Form { endpoint, plan: Some((life, slot)), halves: None }
    }

    /// The same between two groups, if there are two.
    #[inline]
    #[must_use]
    pub fn between(self, halves: Option<Halves>) -> Form<'a> {
        Form { halves, ..self }
    }

    /// That of its plan, if it does not block.
    pub fn life(&self) -> Option<Life> {
        self.plan.map(|(life, _)| life)
    }

    /// Whether the call runs to its end.
    #[inline]
    pub fn is_blocking(&self) -> bool {
        self.plan.is_none()
    }
}

impl<'a> From<&'a Arc<Endpoint>> for Form<'a> {
    #[inline]
    fn from(endpoint: &'a Arc<Endpoint>) -> Form<'a> {
        Form { endpoint, plan: None, halves: None }
    }
}

impl Halves {
    /// The group of a rank in a team of this size, and the other group.
    #[inline]
    pub fn seen_by(self, rank: u32, size: u32) -> [Range<u32>; 2] {
        let (low, high) = (0..self.border, self.border..size);
        if rank < self.border { [low, high] } else { [high, low] }
    }
}
