//! Pairs receives with messages, by MPI's rule: the oldest candidate wins.
//!
//! Most programs receive in nearly the order of arrival, so each side starts as a plain queue, whose first entries are tried in
//! turn. Only when none of those matches does a longer queue spill into a hash table. Nothing is hashed twice, so a queue of any
//! depth costs constant time for each entry, in any order.
//!
//! A receive with wildcards is hashed too, under its pattern: a message looks up each shape of pattern in use and takes
//! the oldest hit. Only a wildcard receive that looks for a waiting message walks a list.

mod table;

use std::collections::VecDeque;

use self::table::{Place, Table};
use crate::team::{ContextId, Rank, Tag};

const SOURCE_BITS: u64 = 0xffff_ffff_0000_0000;
const TAG_BITS: u64 = !SOURCE_BITS;
/// What a selector may compare.
const SHAPES: [u64; 4] = [SOURCE_BITS | TAG_BITS, SOURCE_BITS, TAG_BITS, 0];

/// Trying so many entries costs about as much as hashing one and finding it again.
const TRIED: usize = if cfg!(test) { 3 } else { 96 };

/// The place of the first entry that fits, or `Some(None)` if none does. `None` if the queue is too long to tell.
fn search<T>(queue: &VecDeque<T>, fits: impl Fn(&T) -> bool) -> Option<Option<usize>> {
    let found = queue.iter().take(TRIED).position(fits);
    (found.is_some() || queue.len() <= TRIED).then_some(found)
}

/// What a message is matched by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Envelope {
    context: u64,
    /// The source, then the tag. It is hashed last.
    label: u64,
}

impl Envelope {
    /// The envelope of a message from `source`.
    #[inline]
    pub fn new(context: ContextId, source: Rank, tag: Tag) -> Self {
        Self { context: context.0, label: u64::from(source.0) << 32 | u64::from(tag.0) }
    }

    /// The sender's rank.
    #[inline]
    pub fn source(self) -> Rank {
        Rank((self.label >> 32) as u32)
    }

    /// The tag.
    #[inline]
    pub fn tag(self) -> Tag {
        Tag(self.label as u32)
    }

    /// The context, with its lane.
    #[inline]
    pub(crate) fn space(self) -> ContextId {
        ContextId(self.context)
    }

    #[inline]
    pub(crate) fn to_words(self) -> [u64; 2] {
        [self.context, self.label]
    }

    #[inline]
    pub(crate) fn from_words([context, label]: [u64; 2]) -> Self {
        Self { context, label }
    }

    /// The selector of the given shape that accepts this envelope.
    #[inline]
    fn masked(self, mask: u64) -> Selector {
        Selector { wanted: Self { label: self.label & mask, ..self }, mask }
    }
}

/// A set of envelopes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Selector {
    pub(crate) mask: u64,
    /// Zero outside `mask`. It comes last, so that the tag is hashed last.
    pub(crate) wanted: Envelope,
}

impl Selector {
    /// `None` accepts any source, or any tag.
    #[inline]
    pub fn new(context: ContextId, source: Option<Rank>, tag: Option<Tag>) -> Self {
        Self {
            wanted: Envelope::new(context, source.unwrap_or_default(), tag.unwrap_or_default()),
            mask: source.map_or(0, |_| SOURCE_BITS) | tag.map_or(0, |_| TAG_BITS),
        }
    }

    #[inline]
    pub(crate) fn space(self) -> ContextId {
        self.wanted.space()
    }

    pub(crate) fn tag(self) -> Option<Tag> {
        (self.mask & TAG_BITS != 0).then(|| self.wanted.tag())
    }

    /// Whether `envelope` is in the set.
    #[inline]
    pub fn accepts(&self, envelope: Envelope) -> bool {
        self.wanted.context == envelope.context && self.wanted.label == envelope.label & self.mask
    }
}

/// Receives that wait for a message.
pub struct Posted<R> {
    /// Newer than all that is in `table`.
    recent: VecDeque<(Selector, R)>,
    table: Table<Selector, R>,
    /// Which of [`SHAPES`] have entered the table since it was last empty.
    shapes: [bool; 4],
}

impl<R> Default for Posted<R> {
    fn default() -> Self {
        Self { recent: VecDeque::new(), table: Table::default(), shapes: [false; 4] }
    }
}

impl<R> Posted<R> {
    /// Whether no receive waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.table.is_empty()
    }

    /// Adds the newest receive.
    #[inline]
    pub fn push(&mut self, selector: Selector, receive: R) {
        self.recent.push_back((selector, receive));
    }

    /// Removes the oldest receive that accepts `envelope`.
    #[inline]
    pub fn take(&mut self, envelope: Envelope) -> Option<R> {
        if self.table.is_empty() && self.recent.front()?.0.accepts(envelope) {
            return self.recent.pop_front().map(|(_, receive)| receive);
        }
        self.take_deeper(envelope)
    }

    #[inline(never)]
    fn take_deeper(&mut self, envelope: Envelope) -> Option<R> {
        if self.table.is_empty()
            && let Some(place) = search(&self.recent, |(selector, _)| selector.accepts(envelope))
        {
            return self.recent.remove(place?).map(|(_, receive)| receive);
        }
        self.spill();
        let in_use = SHAPES.into_iter().zip(self.shapes).filter(|&(_, used)| used);
        let hits = in_use.filter_map(|(mask, _)| self.table.oldest(&envelope.masked(mask)));
        let oldest = hits.min_by_key(|&place| self.table.age_rank(place))?;
        Some(self.table.remove(oldest).1)
    }

    /// Removes a receive that was pushed with `selector`.
    pub fn withdraw(&mut self, selector: Selector, is_it: impl Fn(&R) -> bool) -> Option<R> {
        self.spill();
        self.table.remove_under(&selector, is_it)
    }

    /// Every receive, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &R> {
        self.table.by_age().map(|place| self.table.get(place).1).chain(self.recent.iter().map(|(_, receive)| receive))
    }

    /// Removes every receive that `is_doomed`.
    pub fn withdraw_all(&mut self, is_doomed: impl Fn(&R) -> bool) -> Vec<R> {
        self.spill();
        let doomed: Vec<Place> = self.table.by_age().filter(|&place| is_doomed(self.table.get(place).1)).collect();
        doomed.into_iter().map(|place| self.table.remove(place).1).collect()
    }

    fn spill(&mut self) {
        if self.table.is_empty() {
            self.shapes = [false; 4];
        }
        while let Some((selector, receive)) = self.recent.pop_front() {
            for (used, mask) in self.shapes.iter_mut().zip(SHAPES) {
                *used |= mask == selector.mask;
            }
            self.table.push(selector, receive);
        }
    }
}

/// Messages that wait for a receive.
pub struct Unexpected<M> {
    /// Newer than all that is in `table`.
    recent: VecDeque<(Envelope, M)>,
    table: Table<Envelope, M>,
}

impl<M> Default for Unexpected<M> {
    fn default() -> Self {
        Self { recent: VecDeque::new(), table: Table::default() }
    }
}

impl<M> Unexpected<M> {
    /// Whether no message waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.table.is_empty()
    }

    /// Adds the newest message.
    #[inline]
    pub fn push(&mut self, envelope: Envelope, message: M) {
        self.recent.push_back((envelope, message));
    }

    /// Removes the oldest message that `selector` accepts.
    pub fn take(&mut self, selector: Selector) -> Option<(Envelope, M)> {
        if let Some(place) = self.search(selector) {
            return self.recent.remove(place?);
        }
        self.find(selector).map(|place| self.table.remove(place))
    }

    /// The message that [`take`](Self::take) would give.
    pub fn peek(&mut self, selector: Selector) -> Option<(Envelope, &M)> {
        if let Some(place) = self.search(selector) {
            return self.recent.get(place?).map(|(envelope, message)| (*envelope, message));
        }
        self.find(selector).map(|place| self.table.get(place))
    }

    /// Removes a message that was pushed with `envelope`.
    pub fn withdraw(&mut self, envelope: Envelope, is_it: impl Fn(&M) -> bool) -> Option<M> {
        self.spill();
        self.table.remove_under(&envelope, is_it)
    }

    /// Every message, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Envelope, &M)> {
        let recent = self.recent.iter().map(|(envelope, message)| (*envelope, message));
        self.table.by_age().map(|place| self.table.get(place)).chain(recent)
    }

    fn search(&self, selector: Selector) -> Option<Option<usize>> {
        self.table.is_empty().then(|| search(&self.recent, |&(envelope, _)| selector.accepts(envelope)))?
    }

    fn find(&mut self, selector: Selector) -> Option<Place> {
        self.spill();
        if selector.mask == SOURCE_BITS | TAG_BITS {
            return self.table.oldest(&selector.wanted);
        }
        self.table.by_age().find(|&place| selector.accepts(self.table.get(place).0))
    }

    fn spill(&mut self) {
        while let Some((envelope, message)) = self.recent.pop_front() {
            self.table.push(envelope, message);
        }
    }
}

#[cfg(test)]
mod tests;
