//! Ranks, tags and wildcards as arguments, and the status of a message.

use std::fmt;

use crate::{Element, raw};

/// The wildcard: as a [`Source`] it accepts any rank, and as a [`TagFilter`] any tag.
///
/// ```
/// use ironrail::Any;
/// # ironrail::run(|world| {
/// # world.send(&7u8, 0, 3)?;
/// let (byte, status) = world.receive_value::<u8>(Any, Any)?;
/// assert_eq!((byte, status.source(), status.tag()), (7, Some(0), Some(3)));
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Any;

/// Where a message goes: a rank, or an `Option` of one. A send to `None` does nothing (`MPI_PROC_NULL`), which suits
/// the edges of a grid.
///
/// ```
/// # ironrail::run(|world| {
/// let left = world.rank().checked_sub(1);
/// world.send(&[1.0, 2.0], left, 0)?;
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Destination(pub(crate) raw::Destination);

impl From<usize> for Destination {
    #[inline]
    fn from(rank: usize) -> Destination {
        Destination(raw::Destination::Rank(rank as i64))
    }
}

impl From<Option<usize>> for Destination {
    #[inline]
    fn from(rank: Option<usize>) -> Destination {
        rank.map_or(Destination(raw::Destination::Null), Destination::from)
    }
}

/// Where a message comes from: a rank, [`Any`], or an `Option` of a rank. A receive from `None` completes at once
/// with nothing (`MPI_PROC_NULL`).
#[derive(Clone, Copy, Debug)]
pub struct Source(pub(crate) raw::Source);

impl From<usize> for Source {
    #[inline]
    fn from(rank: usize) -> Source {
        Source(raw::Source::Rank(rank as i64))
    }
}

impl From<Option<usize>> for Source {
    #[inline]
    fn from(rank: Option<usize>) -> Source {
        rank.map_or(Source(raw::Source::Null), Source::from)
    }
}

impl From<Any> for Source {
    #[inline]
    fn from(_: Any) -> Source {
        Source(raw::Source::Any)
    }
}

/// The tags that a receive accepts: one from 0 to [`MAX_TAG`](crate::MAX_TAG), or [`Any`].
#[derive(Clone, Copy, Debug)]
pub struct TagFilter(pub(crate) Option<i64>);

impl From<u32> for TagFilter {
    #[inline]
    fn from(tag: u32) -> TagFilter {
        TagFilter(Some(tag.into()))
    }
}

impl From<Any> for TagFilter {
    #[inline]
    fn from(_: Any) -> TagFilter {
        TagFilter(None)
    }
}

/// What a receive or a probe learnt. After a send, a cancelled receive or one from `None` there was no message, and so
/// there is no source, no tag and no bytes.
///
/// ```
/// # ironrail::run(|world| {
/// # world.send(&[1u16, 2, 3], 0, 0)?;
/// let mut room = [0u16; 100];
/// let status = world.receive(&mut room, 0, 0)?;
/// assert_eq!((status.count::<u16>(), status.bytes()), (Some(3), 6));
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Status(pub(crate) raw::Status);

impl Status {
    /// The sender's rank. It can be given to a send as it is, to reply.
    #[inline]
    pub fn source(&self) -> Option<usize> {
        if let raw::Source::Rank(rank) = self.0.source { Some(rank as usize) } else { None }
    }

    /// The message's tag.
    #[inline]
    pub fn tag(&self) -> Option<u32> {
        self.0.tag
    }

    /// The message's length in bytes.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.0.len
    }

    /// The message's length in elements of `T`, or `None` if it ends inside one.
    #[inline]
    pub fn count<T: Element>(&self) -> Option<usize> {
        T::datatype().count_in(self.0.len)
    }

    /// Whether the operation was cancelled before it had any effect.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Status")
            .field("source", &self.source())
            .field("tag", &self.tag())
            .field("bytes", &self.bytes())
            .field("cancelled", &self.is_cancelled())
            .finish()
    }
}
