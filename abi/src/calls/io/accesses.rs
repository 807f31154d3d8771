//! Reading and writing files.

use ironrail::Result;
use ironrail_io::raw::{Access, Direction, Position};

use super::Opened;
use crate::argument::{Address, Deferred, Out};
use crate::handle::DeferredType;
use crate::status::Status;
use crate::{Abi, Calls, Handle};

/// Defines the forms of each access: blocking, and perhaps non-blocking and split.
macro_rules! accesses {
    ($($direction:ident, $offset:tt $position:expr, $is_collective:literal: $($form:ident $($name:ident)+),*;)*) => {
        impl<A: Abi> Calls<A> {$($(
            accesses!(@$form $($name)+, $direction, $offset $position, $is_collective);
        )*)*}
    };
    (@blocking $name:ident, $direction:ident, ($($offset:ident)?) $position:expr, $is_collective:literal) => {
        /// The blocking form.
        pub fn $name(fh: &Opened, $($offset: i64,)? buf: Address<A>, count: i64, datatype: DeferredType<A>, status: Status<A>) -> Result<()> {
            let access = fh.describe(Direction::$direction, $position, $is_collective, buf, count, datatype);
            // SAFETY: the promise of `Address`.
            status.report(unsafe { fh.access(access) })
        }
    };
    (@started $name:ident, $direction:ident, ($($offset:ident)?) $position:expr, $is_collective:literal) => {
        /// The non-blocking form.
        pub fn $name(fh: &Opened, $($offset: i64,)? buf: Address<A>, count: i64, datatype: DeferredType<A>, request: Deferred<Out<Handle<A>>>) -> Result<()> {
            let access = fh.describe(Direction::$direction, $position, $is_collective, buf, count, datatype);
            // SAFETY: the promise of `Address`.
            let started = unsafe { fh.start_access(Access { memory: request.check().and(access.memory), ..access }) }?;
            request.0?.set_request(started)
        }
    };
    (@split $begin:ident $end:ident, $direction:ident, ($($offset:ident)?) $position:expr, $is_collective:literal) => {
        /// Begins the split form.
        pub fn $begin(fh: &Opened, $($offset: i64,)? buf: Address<A>, count: i64, datatype: DeferredType<A>) -> Result<()> {
            // SAFETY: the promise of `Address`.
            unsafe { fh.begin(fh.describe(Direction::$direction, $position, $is_collective, buf, count, datatype)) }
        }

        /// Ends it.
        pub fn $end(fh: &Opened, _: Address<A>, status: Status<A>) -> Result<()> {
            status.report(fh.end(Direction::$direction))
        }
    };
}

accesses! {
    Read, (offset) Position::At(offset), false: blocking file_read_at, started file_iread_at;
    Write, (offset) Position::At(offset), false: blocking file_write_at, started file_iwrite_at;
    Read, (offset) Position::At(offset), true:
        blocking file_read_at_all, started file_iread_at_all, split file_read_at_all_begin file_read_at_all_end;
    Write, (offset) Position::At(offset), true:
        blocking file_write_at_all, started file_iwrite_at_all, split file_write_at_all_begin file_write_at_all_end;
    Read, () Position::Individual, false: blocking file_read, started file_iread;
    Write, () Position::Individual, false: blocking file_write, started file_iwrite;
    Read, () Position::Individual, true:
        blocking file_read_all, started file_iread_all, split file_read_all_begin file_read_all_end;
    Write, () Position::Individual, true:
        blocking file_write_all, started file_iwrite_all, split file_write_all_begin file_write_all_end;
    Read, () Position::Shared, false: blocking file_read_shared, started file_iread_shared;
    Write, () Position::Shared, false: blocking file_write_shared, started file_iwrite_shared;
    Read, () Position::Shared, true: blocking file_read_ordered, split file_read_ordered_begin file_read_ordered_end;
    Write, () Position::Shared, true: blocking file_write_ordered, split file_write_ordered_begin file_write_ordered_end;
}

impl Opened {
    fn describe<A: Abi>(
        &self,
        direction: Direction,
        position: Position,
        is_collective: bool,
        buf: Address<A>,
        count: i64,
        datatype: DeferredType<A>,
    ) -> Access<'static> {
        let memory = || {
            let (data, representation) = (buf.data(count, datatype.get()?)?, self.view.lock().representation.clone());
            Ok((data, representation.codec(data, &datatype)?))
        };
        Access { direction, position, is_collective, memory: memory() }
    }
}
