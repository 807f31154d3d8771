//! Files of elements.

use std::io::SeekFrom;
use std::marker::PhantomData;
use std::path::Path;

use ironrail::raw::{Data, ErrorHandler, Representation, bridge};
use ironrail::{Buffer, BufferMut, Communicator, Element, Info, OwnedBuffer, Request, Result};

use crate::raw::{self, Access, Direction, External32, Whence};
use crate::{Layout, Mode};

/// Where a read or a write begins, among the elements that this rank's [`Layout`] shows. A number is an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// At this index.
    At(u64),
    /// At this rank's pointer, which moves on.
    Own,
    /// At the pointer of all the ranks, which moves on. Ranks that come together do so in rank order. All need one layout.
    Shared,
}

impl From<u64> for Position {
    fn from(index: u64) -> Position {
        Position::At(index)
    }
}

/// Deletes a file. One rank calls it.
pub fn delete(path: impl AsRef<Path>) -> Result<()> {
    raw::delete(path.as_ref())
}

/// A file of `T`s that the ranks of a communicator have open. A struct's padding is not stored.
///
/// The methods that end in `together` are collective. They are much the quicker where the ranks' elements alternate in
/// short runs. Dropping a file closes it and waits for its requests, but only [`close`](Self::close) reports errors.
pub struct File<'mpi, T> {
    /// Until it is closed.
    raw: Option<raw::File>,
    is_portable: bool,
    marker: PhantomData<(Communicator<'mpi>, T)>,
}

/// Defines the read, the write and their non-blocking forms.
macro_rules! accesses {
    ($is_collective:literal, $who:literal: $read:ident, $write:ident, $start_read:ident, $start_write:ident) => {
        /// Fills `buffer`, and says how many elements were read: fewer only at the end of the file.
        #[doc = $who]
        pub fn $read(
            &self,
            at: impl Into<Position>,
            buffer: &mut (impl BufferMut<Element = T> + ?Sized),
        ) -> Result<usize> {
            let access = self.access(Direction::Read, at.into(), $is_collective, bridge::data_mut(buffer));
            // SAFETY: the call blocks, so the borrow outlasts the access.
            Ok(unsafe { self.raw().access(access) }?.len / bridge::datatype::<T>().size())
        }

        /// Writes all of `data`, or fails.
        #[doc = $who]
        pub fn $write(&self, at: impl Into<Position>, data: &(impl Buffer<Element = T> + ?Sized)) -> Result<()> {
            // SAFETY: the call blocks, so the borrow outlasts the access.
            unsafe { self.raw().access(self.access(Direction::Write, at.into(), $is_collective, bridge::data(data))) }
                .map(drop)
        }

        /// Starts a read, which goes on while the program computes.
        #[doc = $who]
        pub fn $start_read<B: OwnedBuffer<Element = T> + BufferMut>(
            &self,
            at: impl Into<Position>,
            mut buffer: B,
        ) -> Result<Request<'mpi, B>> {
            let access = self.access(Direction::Read, at.into(), $is_collective, bridge::data_mut(&mut buffer));
            // SAFETY: the request keeps the buffer to itself until the access is complete, and MPI lasts for `'mpi`.
            unsafe {
                self.raw().start_access(access).map(|request| bridge::request(self.raw().keeper(), request, buffer))
            }
        }

        /// Starts a write, which goes on while the program computes.
        #[doc = $who]
        pub fn $start_write<B: OwnedBuffer<Element = T>>(
            &self,
            at: impl Into<Position>,
            data: B,
        ) -> Result<Request<'mpi, B>> {
            let access = self.access(Direction::Write, at.into(), $is_collective, bridge::data(&data));
            // SAFETY: as for a read.
            unsafe {
                self.raw().start_access(access).map(|request| bridge::request(self.raw().keeper(), request, data))
            }
        }
    };
}

impl<'mpi, T: Element> File<'mpi, T> {
    /// Opens a file, of which each rank sees all. Collective: if it fails on one rank, it fails on all.
    pub fn open(comm: &Communicator<'mpi>, path: impl AsRef<Path>, mode: Mode) -> Result<Self> {
        File::open_with(comm, path, mode, &Info::new())
    }

    /// [`open`](Self::open), with hints.
    pub fn open_with(comm: &Communicator<'mpi>, path: impl AsRef<Path>, mode: Mode, info: &Info) -> Result<Self> {
        // SAFETY: all that is made of the communicator stays in the file, which has its lifetime.
        let raw = raw::File::open(
            unsafe { bridge::comm(comm) },
            Ok((path.as_ref(), mode)),
            Some(bridge::info(info)),
            ErrorHandler::Return,
        )?;
        let mut file = File { raw: Some(raw), is_portable: false, marker: PhantomData };
        file.set_layout(&Layout::all())?;
        if mode.contains(Mode::APPEND) && !mode.contains(Mode::SEQUENTIAL) {
            file.seek(SeekFrom::End(0)).and(file.seek_shared(SeekFrom::End(0)))?;
        }
        Ok(file)
    }

    /// Closes it, and reports a write that has failed late. Collective.
    pub fn close(mut self) -> Result<()> {
        self.raw.take().map_or(Ok(()), raw::File::close)
    }

    fn raw(&self) -> &raw::File {
        self.raw.as_ref().expect("only `close` and `drop` take the file")
    }

    fn access<'a>(&self, direction: Direction, at: Position, is_collective: bool, data: Data<'a>) -> Access<'a> {
        let position = match at {
            Position::At(index) => raw::Position::At(signed(index)),
            Position::Own => raw::Position::Individual,
            Position::Shared => raw::Position::Shared,
        };
        let memory = self.is_portable.then(|| External32::boxed(data)).transpose().map(|codec| (data, codec));
        Access { direction, position, is_collective, memory }
    }

    /// Chooses what this rank sees, and puts the pointers at the start of that. Collective.
    pub fn set_layout(&mut self, layout: &Layout) -> Result<()> {
        let representation = if layout.is_portable { Representation::External32 } else { Representation::Native };
        let pattern = representation.packed_len(1, bridge::datatype::<T>()).and_then(|unit| layout.pattern(unit));
        let displacement =
            Some(signed(layout.header)).filter(|&bytes| bytes > 0 || !self.raw().mode().contains(Mode::SEQUENTIAL));
        self.raw().set_view(displacement, pattern, None).map(|()| self.is_portable = layout.is_portable)
    }

    accesses!(false, "": read, write, start_read, start_write);
    accesses!(true, "Collective.": read_together, write_together, start_read_together, start_write_together);

    /// This rank's pointer.
    pub fn position(&self) -> Result<u64> {
        self.raw().position().map(|index| index as u64)
    }

    /// The pointer of all the ranks.
    pub fn shared_position(&self) -> Result<u64> {
        self.raw().shared_position().map(|index| index as u64)
    }

    /// Moves this rank's pointer, by elements.
    pub fn seek(&self, to: SeekFrom) -> Result<()> {
        let (offset, whence) = untangled(to);
        self.raw().seek(offset, whence)
    }

    /// Moves the pointer of all the ranks, by elements. Collective.
    pub fn seek_shared(&self, to: SeekFrom) -> Result<()> {
        let (offset, whence) = untangled(to);
        self.raw().seek_shared(offset, Ok(whence))
    }

    /// The file's length in bytes.
    pub fn size(&self) -> Result<u64> {
        self.raw().size().map(|len| len as u64)
    }

    /// Cuts or extends the file to so many bytes. Collective.
    pub fn set_size(&self, bytes: u64) -> Result<()> {
        self.raw().set_size(signed(bytes))
    }

    /// Has the file system set aside room for the first so many bytes. Collective.
    pub fn preallocate(&self, bytes: u64) -> Result<()> {
        self.raw().preallocate(signed(bytes))
    }

    /// Whether each access is to happen as a whole, before or after any other. They then run one at a time. Collective.
    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        self.raw().set_atomic(is_atomic)
    }

    /// Waits until every rank's writes are on the disk. Collective.
    pub fn sync(&self) -> Result<()> {
        self.raw().sync()
    }
}

impl<T> Drop for File<'_, T> {
    fn drop(&mut self) {
        if let Some(raw) = self.raw.take() {
            raw.abandon();
        }
    }
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn untangled(to: SeekFrom) -> (i64, Whence) {
    match to {
        SeekFrom::Start(index) => (signed(index), Whence::Start),
        SeekFrom::Current(step) => (step, Whence::Current),
        SeekFrom::End(step) => (step, Whence::End),
    }
}
