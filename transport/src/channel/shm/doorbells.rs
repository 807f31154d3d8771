//! Waking ranks of this host that wait for something in memory that the layers above share.

use std::sync::Arc;

use super::neighbourhood::Neighbourhood;

/// The doorbells of some ranks of this host. Ringing needs no engine.
pub struct Doorbells {
    pub(super) neighbourhood: Arc<Neighbourhood>,
    pub(super) numbers: Box<[u16]>,
}

impl Doorbells {
    /// Has those that sleep in [`wait_until`](crate::Endpoint::wait_until) look again. One that is just falling asleep
    /// may miss it, and then looks after a millisecond.
    #[inline]
    pub fn ring(&self) {
        for &number in &self.numbers {
            self.neighbourhood.rouse(self.neighbourhood.segment.mailbox(number), number);
        }
    }
}
