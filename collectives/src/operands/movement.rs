//! The operands of the collectives that move blocks.

use std::borrow::Cow;

use ironrail_datatype::{Buffer, Datatype};

use super::{advance, elements, span};
use crate::schedule::{Part, Place, Schedule};
use crate::scratch::{Scratch, Slots};
use crate::{Blocks, Error, Result};

/// An input or an output.
#[derive(Clone)]
pub(crate) enum Side<'a> {
    /// It stands for any block.
    One(Buffer),
    Uniform {
        base: *mut u8,
        count: usize,
        datatype: Cow<'a, Datatype>,
    },
    Each(Cow<'a, [Buffer]>),
}

impl<'a> Side<'a> {
    pub const UNUSED: Side<'static> = Side::One(Buffer::EMPTY);

    /// Checks that there are so many blocks.
    #[inline]
    pub fn many(blocks: Blocks<'a>, size: u32) -> Result<Side<'a>> {
        match blocks {
            Blocks::Uniform { base, count, datatype } => {
                span(count.saturating_mul(size as usize), datatype)?;
                Ok(Side::Uniform { base, count, datatype: Cow::Borrowed(datatype) })
            }
            Blocks::Each(each) if each.len() == size as usize => Ok(Side::Each(each.into())),
            Blocks::Each(each) => Err(Error::BlockCount { given: each.len(), size }.boxed()),
        }
    }

    #[inline]
    pub fn get(&self, part: Part) -> Buffer {
        match (self, part.blocks()) {
            (&Side::One(buffer), _) => buffer,
            (Side::Each(each), Some(blocks)) => each[blocks.start],
            (&Side::Uniform { base, count, ref datatype }, Some(blocks)) => {
                elements(advance(base, (count * blocks.start) as isize, datatype), count * blocks.len(), datatype)
            }
            (_, None) => unreachable!("blocks are addressed by number"),
        }
    }

    /// The packed length of the longest block.
    #[inline]
    pub fn longest(&self) -> usize {
        match self {
            Side::One(buffer) => buffer.len(),
            Side::Uniform { count, datatype, .. } => count * datatype.size(),
            Side::Each(each) => each.iter().map(Buffer::len).fold(0, usize::max),
        }
    }

    fn keep(self, hold: impl FnMut(&Buffer)) -> Side<'static> {
        match self {
            Side::One(buffer) => {
                [buffer].iter().for_each(hold);
                Side::One(buffer)
            }
            Side::Uniform { base, count, datatype } => {
                Side::Uniform { base, count, datatype: Cow::Owned(datatype.into_owned()) }
            }
            Side::Each(each) => {
                each.iter().for_each(hold);
                Side::Each(each.into_owned().into())
            }
        }
    }
}

pub(crate) struct Movement<'a> {
    pub input: Side<'a>,
    pub output: Side<'a>,
    /// This rank's own block is already where it belongs.
    pub in_place: bool,
    /// Each holds any one block, packed.
    slots: Slots,
}

impl<'a> Movement<'a> {
    #[inline]
    pub fn new(input: Side<'a>, output: Side<'a>, in_place: bool) -> Self {
        Movement { input, output, in_place, slots: Slots::NONE }
    }

    /// The packed length of a block, where all are equal. A side that is not used has none.
    #[inline]
    pub fn unit(&self) -> usize {
        match (&self.input, &self.output) {
            (Side::One(input), Side::One(output)) => input.len().max(output.len()),
            (many, Side::One(_)) | (_, many) => many.longest(),
        }
    }

    #[inline]
    pub(super) fn bind(&mut self, schedule: &Schedule, scratch: &mut Scratch) -> Result<()> {
        if let blocks @ 1.. = schedule.needs().blocks {
            self.slots = scratch.packed(blocks, self.unit())?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn buffer(&self, place: Place) -> Buffer {
        match place {
            Place::Input(part) => self.input.get(part),
            Place::Output(part) => self.output.get(part),
            Place::Scratch(slot, Part::Run(_, count)) => {
                Buffer::bytes(self.slots.get(slot), count as usize * self.slots.stride())
            }
            Place::Scratch(slot, part) => Buffer::bytes(self.slots.get(slot), self.output.get(part).len()),
            Place::Mirror(..) => unreachable!("blocks have no mirror"),
        }
    }

    #[inline]
    pub(super) fn coincide(&self, from: Place, into: Place) -> bool {
        self.in_place && matches!((from, into), (Place::Input(_), Place::Output(_)))
    }

    pub(super) fn keep(self, mut hold: impl FnMut(&Buffer)) -> Movement<'static> {
        let Movement { input, output, in_place, slots } = self;
        Movement { input: input.keep(&mut hold), output: output.keep(hold), in_place, slots }
    }
}
