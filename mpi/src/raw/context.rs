//! Giving a new communicator its context: its rank 0 makes the id, and tells the others through the parent.
//!
//! Nobody answers. A rank that starts to use the communicator early is safe, because messages for a context that their
//! receiver does not know yet wait for it.

use std::sync::Arc;
use std::task::Poll;

use ironrail_collectives::Life;
use ironrail_datatype::Buffer;
use ironrail_transport::{self as transport, ContextId, Endpoint, Lane, Mode, Rank, Tag, Task, Team};

use super::{Comm, Request, Root};
use crate::buffer::sealed::BufferMut;
use crate::error::{Error, Result};

impl Comm {
    /// Starts to give a context to `child`, which has the same ranks as this communicator.
    pub(super) fn start_sharing_context(&self, child: Arc<Comm>) -> Result<Request> {
        let mut id = vec![self.endpoint().new_context().0];
        let word = id.data_mut();
        // SAFETY: the task keeps the word until the broadcast is complete.
        let broadcast = unsafe {
            self.plan(Life::Once, |call| call.among_all().broadcast(word, Root::Rank(0)))?.start(self.endpoint())
        };
        let adoption = Adoption { child, id, broadcast: Some(broadcast) };
        Ok(Request::of_send(self.endpoint().spawn(Box::new(adoption)), self.id))
    }
}

/// A context for `members`, which are ranks of `team` and of which this one is number `place`. It goes down a binomial
/// tree:
///
/// ```text
/// 0 ──► 4 ──► 6 ──► 7        each place hears from itself less its lowest set bit
/// │     └───► 5
/// ├───► 2 ──► 3
/// └───► 1
/// ```
pub(super) fn spread_context(
    endpoint: &Endpoint,
    team: &Team,
    tag: Tag,
    members: &[Rank],
    place: u32,
) -> Result<ContextId> {
    const MEMBER: &str = "the members are ranks of the team";
    let mut id = endpoint.new_context().0;
    let buffer = Buffer::bytes((&raw mut id).cast(), size_of::<u64>());
    let mut outcome = Ok(());
    if place != 0 {
        let from = members[(place & (place - 1)) as usize];
        // SAFETY: the call blocks, so the word outlives it.
        outcome =
            unsafe { endpoint.receive(team.pattern(Lane::Founding, Some(from), Some(tag)).expect(MEMBER), buffer) }
                .map(drop);
    }
    // Those below are waiting, even if there is nothing to tell them.
    let mut id = if outcome.is_ok() { id } else { ContextId::UNSET.0 };
    let buffer = Buffer::bytes((&raw mut id).cast(), size_of::<u64>());
    for &to in (0..place.trailing_zeros()).rev().filter_map(|bit| members.get((place | 1 << bit) as usize)) {
        // SAFETY: as above.
        outcome = outcome
            .and(unsafe { endpoint.send(team.route(Lane::Founding, to, tag).expect(MEMBER), buffer, Mode::Standard) });
    }
    outcome.map_err(Error::transport)?;
    if id == ContextId::UNSET.0 {
        return Err(Error::transport(transport::Error::Bereft("a member of the group has failed".into()).into()));
    }
    Ok(ContextId(id))
}

/// Hands a communicator the id that is being broadcast to it.
struct Adoption {
    child: Arc<Comm>,
    /// One word, in a vector so that moving or borrowing the task leaves the transport's pointer valid.
    id: Vec<u64>,
    broadcast: Option<transport::Request>,
}

impl Task for Adoption {
    fn advance(&mut self, endpoint: &Endpoint) -> Poll<transport::Result<()>> {
        let Some(broadcast) = self.broadcast.take_if(|broadcast| broadcast.is_complete()) else { return Poll::Pending };
        Poll::Ready(endpoint.wait(broadcast).map(|_| self.child.set_context(ContextId(self.id[0]))))
    }
}
