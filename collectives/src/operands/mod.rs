//! The memory of one call, bound to the places that a schedule names.

mod movement;
mod vectors;

use std::ops::Range;

use ironrail_datatype::{Buffer, Datatype, Hold};

pub(crate) use self::movement::{Movement, Side};
pub(crate) use self::vectors::Vectors;
use crate::schedule::{Place, Schedule};
use crate::scratch::Scratch;
use crate::{Error, Result};

pub(crate) enum Operands<'a> {
    Message(Message),
    Movement(Movement<'a>),
    Vectors(Vectors<'a>),
}

/// Operands that borrow nothing but the program's buffers.
pub(crate) struct Kept(pub Operands<'static>, #[expect(dead_code, reason = "it is only dropped")] Vec<Hold>);

// SAFETY: the pointers are only addresses, each use of which is an unsafe call, and a function that is kept is `Send`.
unsafe impl Send for Kept {}

impl Operands<'_> {
    /// Gives them the scratch memory and the pieces that a schedule needs, until `scratch` is next used.
    #[inline]
    pub fn bind(&mut self, schedule: &Schedule, scratch: &mut Scratch) -> Result<()> {
        match self {
            Operands::Message(message) => message.bind(schedule, scratch),
            Operands::Movement(movement) => movement.bind(schedule, scratch),
            Operands::Vectors(vectors) => vectors.bind(schedule, scratch),
        }
    }

    #[inline(always)]
    pub fn buffer(&self, place: Place) -> Buffer {
        match self {
            Operands::Message(message) => message.buffer(place),
            Operands::Movement(movement) => movement.buffer(place),
            Operands::Vectors(vectors) => vectors.buffer(place),
        }
    }

    /// Whether two places are the same memory, because the call works in place.
    #[inline]
    pub fn coincide(&self, from: Place, into: Place) -> bool {
        match self {
            Operands::Message(message) => message.buffer.contiguous().is_some(),
            Operands::Movement(movement) => movement.coincide(from, into),
            Operands::Vectors(vectors) => vectors.locate(from) == vectors.locate(into),
        }
    }

    /// `into = left op right`, under the rule of [`Schedule::reduce`].
    ///
    /// # Safety
    /// The places are bound to valid memory that no transfer is using.
    #[inline]
    pub unsafe fn reduce(&self, left: Place, right: Place, into: Place) {
        let Operands::Vectors(vectors) = self else { unreachable!("only reductions combine data") };
        let ((left, _), (right, _), (into, count)) =
            (vectors.locate(left), vectors.locate(right), vectors.locate(into));
        // SAFETY: each place holds `count` elements, and two places are either the same memory or apart.
        unsafe { vectors.combine(left, right, into, count) }
    }

    pub fn calls_program(&self) -> bool {
        matches!(self, Operands::Vectors(vectors) if !vectors.commutes())
    }

    /// # Safety
    /// The datatypes are alive.
    pub unsafe fn keep(self) -> Result<Kept> {
        let mut holds = Vec::new();
        let mut hold = |buffer: &Buffer| {
            // SAFETY: the caller's promise.
            holds.extend(buffer.contiguous().is_none().then(|| unsafe { buffer.hold() }));
        };
        let operands = match self {
            Operands::Message(message) => {
                hold(&message.buffer);
                Operands::Message(message)
            }
            Operands::Movement(movement) => Operands::Movement(movement.keep(hold)),
            Operands::Vectors(vectors) => Operands::Vectors(vectors.keep()?),
        };
        Ok(Kept(operands, holds))
    }
}

/// The one buffer of a broadcast, or of a barrier. Its mirror is its packed bytes: itself, if it has no gaps.
pub(crate) struct Message {
    pub buffer: Buffer,
    mirror: *mut u8,
    pieces: usize,
}

impl Message {
    #[inline]
    pub fn new(buffer: Buffer) -> Message {
        Message { buffer, mirror: buffer.base(), pieces: 1 }
    }

    #[inline]
    fn bind(&mut self, schedule: &Schedule, scratch: &mut Scratch) -> Result<()> {
        self.pieces = schedule.pieces();
        if schedule.needs().slots > 0 && self.buffer.contiguous().is_none() {
            self.mirror = scratch.packed(1, self.buffer.len())?.get(0);
        }
        Ok(())
    }

    #[inline(always)]
    fn buffer(&self, place: Place) -> Buffer {
        let Place::Mirror(_, part) = place else { return self.buffer };
        let len = self.buffer.len();
        let bytes = part.blocks().map_or(0..len, |blocks| even(len, self.pieces, blocks));
        Buffer::bytes(self.mirror.wrapping_add(bytes.start), bytes.len())
    }
}

/// What some of the pieces hold, if `count` things are cut as evenly as can be.
#[inline]
pub(crate) fn even(count: usize, pieces: usize, which: Range<usize>) -> Range<usize> {
    let (each, over) = (count / pieces, count % pieces);
    let start = |piece: usize| each * piece + piece.min(over);
    start(which.start)..start(which.end)
}

/// Once this has succeeded, [`elements`] cannot fail for as many or fewer.
#[inline]
fn span(count: usize, datatype: &Datatype) -> Result<Range<isize>> {
    datatype.span(count).map_err(|error| Error::Datatype(error).boxed())
}

#[inline]
fn elements(base: *mut u8, count: usize, datatype: &Datatype) -> Buffer {
    Buffer::new(base, count, datatype).expect("the span was checked")
}

#[inline]
fn advance(base: *mut u8, count: isize, datatype: &Datatype) -> *mut u8 {
    base.wrapping_offset(count * datatype.extent())
}
