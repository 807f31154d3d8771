//! Telling the helper whether the program is making progress itself.

use std::marker::PhantomData;

use super::Endpoint;
use crate::engine::Work;

/// A thread's promise to wait for what it starts. See [`Endpoint::attend`].
#[must_use]
pub struct Attendance<'a> {
    /// `None` inside another of the same thread.
    outermost: Option<&'a Endpoint>,
    not_send: PhantomData<*const ()>,
}

impl Endpoint {
    /// Marks a blocking call that is made of non-blocking ones, so that those make no arrangements for the helper.
    #[inline(always)]
    pub fn attend(&self) -> Attendance<'_> {
        Attendance { outermost: self.post.arrive().then_some(self), not_send: PhantomData }
    }

    /// Ends a call that has changed the engine, after which the program may compute.
    #[inline(always)]
    pub(super) fn leave(&self) {
        if self.post.must_mind() {
            self.mind();
        }
    }

    #[inline(never)]
    fn mind(&self) {
        self.engine.submit(Work::Mind);
    }
}

impl Drop for Attendance<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(endpoint) = self.outermost
            && endpoint.post.depart()
        {
            endpoint.mind();
        }
    }
}
