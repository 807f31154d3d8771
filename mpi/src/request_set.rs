//! Waiting for any, some or all of several operations.

use std::collections::VecDeque;

use ironrail_trace::{self as trace, Call};

use crate::Result;

/// An operation in progress, which a [`RequestSet`] can hold: a [`Request`](crate::Request), a
/// [`ScopedRequest`](crate::ScopedRequest), a [`&mut Persistent`](crate::Persistent), a
/// [`Collective`](crate::Collective), a [`&mut PersistentCollective`](crate::PersistentCollective), a
/// [`Transfer`](crate::Transfer) or a [`DuplicateRequest`](crate::DuplicateRequest).
pub trait Pending: sealed::Pending {
    /// What it gives when it is complete.
    type Output;

    /// Waits until it is complete.
    fn wait(self) -> Result<Self::Output>;
}

pub(crate) mod sealed {
    use crate::raw::Runtime;

    /// Opaque, because a sealed trait's methods can still be called from outside.
    pub struct Engine<'a>(pub(crate) &'a Runtime);

    pub trait Pending {
        fn engine(&self) -> Engine<'_>;

        /// Makes no progress.
        fn is_complete(&self) -> bool;
    }
}

/// Operations in progress, to be taken out as they complete. Each is known by its index: 0 for the first one added,
/// and so on. Of several that are complete, the earliest comes out first.
///
/// ```
/// use ironrail::RequestSet;
/// # ironrail::run(|world| {
/// let mut receives = RequestSet::new();
/// for rank in 0..world.size() {
///     receives.push(world.start_receive(vec![0], rank, 0)?);
///     world.send(&world.rank(), rank, 0)?;
/// }
/// while let Some((rank, outcome)) = receives.wait_any() {
///     assert_eq!(outcome?.0, [rank]);
/// }
/// # Ok(()) }).unwrap();
/// ```
#[must_use = "dropping a set drops its requests"]
pub struct RequestSet<R> {
    /// In the order of their indices.
    pending: VecDeque<(usize, R)>,
    added: usize,
}

impl<R: Pending> RequestSet<R> {
    /// An empty set.
    pub const fn new() -> Self {
        RequestSet { pending: VecDeque::new(), added: 0 }
    }

    /// Adds an operation, and returns its index.
    #[inline]
    pub fn push(&mut self, request: R) -> usize {
        let index = self.added;
        self.pending.push_back((index, request));
        self.added += 1;
        index
    }

    /// How many have not been taken out.
    pub fn len(&self) -> usize {
        self.pending.len()
    }

    /// Whether all have been taken out.
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Those that have not been taken out, with their indices: to cancel them, for instance.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (usize, &R)> {
        self.pending.iter().map(|(index, request)| (*index, request))
    }

    /// Waits for one to complete, and takes it out. `None` if the set is empty.
    pub fn wait_any(&mut self) -> Option<(usize, Result<R::Output>)> {
        let _span = trace::enter(Call::Waitany);
        self.block();
        self.take_one()
    }

    /// Makes progress, and takes out one that is complete, if there is one.
    pub fn test_any(&mut self) -> Option<(usize, Result<R::Output>)> {
        let _span = trace::enter(Call::Testany);
        self.poll(|| self.first_complete().is_some());
        self.take_one()
    }

    /// Waits for one to complete, and takes out all that have. Empty if the set is.
    pub fn wait_some(&mut self) -> Vec<(usize, Result<R::Output>)> {
        let _span = trace::enter(Call::Waitsome);
        self.block();
        self.take_complete()
    }

    /// Makes progress, and takes out all that are complete.
    pub fn test_some(&mut self) -> Vec<(usize, Result<R::Output>)> {
        let _span = trace::enter(Call::Testsome);
        self.poll(|| false);
        self.take_complete()
    }

    /// Waits for all, and takes them out in order. If any fails, the rest are still waited for, and the first error
    /// is returned.
    pub fn wait_all(&mut self) -> Result<Vec<R::Output>> {
        let _span = trace::enter(Call::Waitall);
        let mut outputs = Vec::with_capacity(self.len());
        let mut failure = None;
        for (_, request) in self.pending.drain(..) {
            match request.wait() {
                Ok(output) => outputs.push(output),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(outputs), Err)
    }

    /// Makes progress, and says whether [`wait_all`](Self::wait_all) would return at once.
    pub fn test_all(&self) -> bool {
        self.poll(|| self.pending.iter().rev().all(|(_, request)| request.is_complete()))
    }

    fn first_complete(&self) -> Option<usize> {
        self.pending.iter().position(|(_, request)| request.is_complete())
    }

    fn block(&self) {
        if let Some((_, request)) = self.pending.front() {
            request.engine().0.wait_until(|| self.first_complete().is_some());
        }
    }

    fn poll(&self, is_done: impl FnMut() -> bool) -> bool {
        self.pending.front().is_none_or(|(_, request)| request.engine().0.poll(is_done))
    }

    fn take_one(&mut self) -> Option<(usize, Result<R::Output>)> {
        let (index, request) = self.pending.remove(self.first_complete()?)?;
        Some((index, request.wait()))
    }

    fn take_complete(&mut self) -> Vec<(usize, Result<R::Output>)> {
        let mut outcomes = Vec::new();
        for _ in 0..self.len() {
            let Some((index, request)) = self.pending.pop_front() else { break };
            if request.is_complete() {
                outcomes.push((index, request.wait()));
            } else {
                self.pending.push_back((index, request));
            }
        }
        outcomes
    }
}

impl<R: Pending> Default for RequestSet<R> {
    fn default() -> Self {
        RequestSet::new()
    }
}

impl<R: Pending> Extend<R> for RequestSet<R> {
    fn extend<I: IntoIterator<Item = R>>(&mut self, requests: I) {
        for request in requests {
            self.push(request);
        }
    }
}

impl<R: Pending> FromIterator<R> for RequestSet<R> {
    fn from_iter<I: IntoIterator<Item = R>>(requests: I) -> Self {
        let mut set = RequestSet::new();
        set.extend(requests);
        set
    }
}
