//! Writing a parcel's runs with no help from the target, and when that is the better way.

use std::ptr;
use std::time::Duration;

use ironrail_transport::Rank;
use ironrail_transport::remote::{Handle, Port, Target};

use crate::agent::desk::Desk;
use crate::agent::lane::Books;
use crate::agent::operation::copy_failed;
use crate::agent::schedule::Block;
use crate::site::Site;

/// How else a parcel's runs can be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bypass {
    Kernel,
    Adapter,
    /// Only by a packet each, so the target is waited for anyway.
    None,
}

impl Bypass {
    pub fn of(site: &Site, rank: Rank, handle: &Handle) -> Bypass {
        match site.seat(rank) {
            seat if seat.neighbour.is_some() => Bypass::Kernel,
            seat if seat.near_control.is_null() && handle.is_registered() => Bypass::Adapter,
            _ => Bypass::None,
        }
    }

    /// The fewest runs for which a packet and its answer are quicker.
    pub fn least_runs(self, site: &Site) -> u32 {
        match self {
            Bypass::Kernel if site.oversubscribed => u32::MAX,
            Bypass::Kernel => 1,
            Bypass::Adapter => 8,
            Bypass::None => 2,
        }
    }

    /// A neighbour answers at once if it is in MPI, and otherwise waking its helper would take longer than the writes.
    pub fn patience(self, runs: u32) -> Option<Duration> {
        match self {
            Bypass::Kernel => Some(Duration::from_nanos(4000 + 100 * u64::from(runs))),
            Bypass::Adapter => Some(Duration::from_millis(50)),
            Bypass::None => None,
        }
    }
}

pub(super) fn write_runs<'a>(
    books: &mut Books,
    desk: &mut Desk,
    port: &mut Port<'_>,
    handle: &Handle,
    runs: impl Iterator<Item = (u64, &'a [u8])>,
) {
    let target = Target { peer: books.peer, handle: *handle };
    let Some(neighbour) = &desk.site.seat(books.rank).neighbour else {
        return runs.for_each(|(address, bytes)| port.put_bytes(target, address, bytes));
    };
    let [there, here] = &mut desk.lists;
    there.clear();
    here.clear();
    for (address, bytes) in runs {
        there.push(libc::iovec { iov_base: ptr::without_provenance_mut(address as usize), iov_len: bytes.len() });
        here.push(libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() });
    }
    // SAFETY: the runs were checked against the target's window, which is open to this rank.
    books.note(unsafe { neighbour.write_list(there, here) }.map_err(|cause| copy_failed(target.peer, &cause)));
}

/// For a block whose offset a record cannot hold.
#[cold]
pub(super) unsafe fn write_alone(
    books: &mut Books,
    desk: &mut Desk,
    port: &mut Port<'_>,
    handle: &Handle,
    block: Block,
) {
    let mut bytes = vec![0; block.len];
    // SAFETY: the promise of `add`'s caller.
    unsafe { block.here.pack(block.offset, bytes.as_mut_ptr(), block.len) };
    write_runs(books, desk, port, handle, [(block.address, &bytes[..])].into_iter());
}
