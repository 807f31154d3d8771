//! The individual and the shared pointer. Both are kept in bytes of the view's stream, and are shown in its units.

use ironrail::Result;
use ironrail::raw::bridge::data_mut;
use ironrail::raw::{Operation, Operator};

use super::File;
use super::file::require_same;
use super::ledger::Change;

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    /// The start of the view.
    Start,
    /// The pointer.
    Current,
    /// The end of the file.
    End,
}

impl File {
    pub(super) fn unit(&self) -> i64 {
        self.state.lock().view.pattern.unit as i64
    }

    /// `MPI_File_get_byte_offset`.
    pub fn byte_offset(&self, offset: i64) -> Result<usize> {
        self.state.lock().view.byte_offset(offset)
    }

    /// `MPI_File_get_position`.
    pub fn position(&self) -> Result<i64> {
        self.require_random_access()?;
        let state = self.state.lock();
        Ok((state.pointer / state.view.pattern.unit) as i64)
    }

    /// `MPI_File_get_position_shared`.
    pub fn shared_position(&self) -> Result<i64> {
        self.require_random_access()?;
        Ok(self.common.ledger.change(Change::Add(0))? / self.unit())
    }

    /// `MPI_File_seek`.
    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        let pointer = self.sought(offset, whence, File::position)?;
        self.state.lock().pointer = pointer;
        Ok(())
    }

    /// `MPI_File_seek_shared`. Collective.
    pub fn seek_shared(&self, offset: i64, whence: Result<Whence>) -> Result<()> {
        let whence = self.keeper.agree(whence)?;
        require_same(&self.keeper, "the offset", offset)?;
        self.keeper.announce(0, || {
            let pointer = self.sought(offset, whence, File::shared_position)?;
            self.common.ledger.change(Change::Set(pointer as i64)).map(drop)
        })
    }

    fn sought(&self, offset: i64, whence: Whence, current: fn(&File) -> Result<i64>) -> Result<usize> {
        self.require_random_access()?;
        let view = self.state.lock().view.clone();
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => current(self)?,
            Whence::End => view.end(self.size()?),
        };
        let target = origin.saturating_add(offset);
        view.byte_offset(target).and_then(|_| view.bytes_in(target))
    }

    /// Takes `len` bytes at the shared pointer for each rank, in rank order, and gives where this one's begin. Collective.
    pub(super) fn claim_in_order(&self, len: usize) -> Result<usize> {
        let mut end = len;
        // SAFETY: the word is borrowed for the call.
        unsafe { self.keeper.blocking().scan(None, data_mut(&mut end), Operation::Predefined(Operator::Sum)) }?;
        let base =
            self.keeper.announce(self.keeper.size() - 1, || self.common.ledger.change(Change::Add(end as i64)))?;
        Ok((base as usize).saturating_add(end - len))
    }
}
