//! An access that has been checked and placed.

use std::ops::Range;
use std::sync::Arc;

use ironrail::Result;
use ironrail::raw::{Comm, Status};
use ironrail_datatype::{Buffer, Hold};

use super::file::Common;
use super::hints::Hints;
use super::view::View;
use super::{Codec, Direction, independent, two_phase, zeros};

/// What goes to or from the file.
pub(super) struct Cargo {
    /// The program's memory, or else the stage.
    pub buffer: Buffer,
    _layout: Hold,
    conversion: Option<(Box<dyn Codec>, Vec<u8>)>,
    direction: Direction,
    /// Of the program's data.
    native_len: usize,
}

impl Cargo {
    pub fn none(direction: Direction) -> Cargo {
        Cargo { buffer: Buffer::EMPTY, _layout: Hold::NONE, conversion: None, direction, native_len: 0 }
    }

    /// # Safety
    /// `buffer` is readable, and stays valid for `direction` while the cargo is in use.
    pub unsafe fn new(direction: Direction, buffer: Buffer, codec: Option<Box<dyn Codec>>) -> Result<Cargo> {
        // SAFETY: the caller's promise.
        let _layout = unsafe { buffer.hold() };
        let mut cargo = Cargo { buffer, _layout, conversion: None, direction, native_len: buffer.len() };
        if let Some(codec) = codec {
            let mut stage = zeros(codec.file_len())?;
            if direction == Direction::Write {
                // SAFETY: the caller's promise.
                unsafe { codec.encode(&mut stage) }?;
            }
            cargo.buffer = Buffer::bytes(stage.as_mut_ptr(), stage.len());
            cargo.conversion = Some((codec, stage));
        }
        Ok(cargo)
    }

    /// The status, now that `len` bytes have moved.
    pub fn deliver(self, len: usize) -> Result<Status> {
        let len = match (self.conversion, self.direction) {
            (None, _) => len,
            (Some(_), Direction::Write) => self.native_len,
            // SAFETY: the promise of `new`.
            (Some((codec, mut stage)), Direction::Read) => unsafe { codec.decode(&mut stage[..len]) }?,
        };
        Ok(Status { len, ..Status::EMPTY })
    }
}

pub(super) struct Job {
    pub common: Arc<Common>,
    pub view: Arc<View>,
    /// Where it begins in the view's stream.
    pub start: usize,
    pub cargo: Cargo,
    pub is_atomic: bool,
    /// If it is collective.
    pub company: Option<(Arc<Comm>, Arc<Hints>)>,
}

impl Job {
    pub fn direction(&self) -> Direction {
        self.cargo.direction
    }

    /// Its part of the view's stream.
    pub fn bytes(&self) -> Range<usize> {
        self.start..self.start + self.cargo.buffer.len()
    }

    /// Says how many bytes have moved.
    pub fn run(&self) -> Result<usize> {
        match &self.company {
            _ if self.is_atomic => self.common.ledger.exclusively(|| independent::run(self)),
            Some((comm, hints)) if comm.size() > 1 => two_phase::run(self, comm, hints),
            _ => independent::run(self),
        }
    }
}
