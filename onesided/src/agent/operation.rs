//! An operation that has passed its checks.

use std::io;

use ironrail_datatype::{Buffer, Hold};
use ironrail_transport::remote::Neighbour;
use ironrail_transport::{Error, PeerId, Result};

use crate::Update;
use crate::site::{Seat, Site, Spot};

/// Blocks of fewer bytes cost more to start than to copy once more, in the kernel and in an adapter alike.
pub(crate) const SHORT: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Put,
    Get,
}

#[derive(Clone, Copy)]
pub(crate) enum Access {
    /// With the origin's buffer, which is as long as the spot.
    Transfer(Direction, Buffer),
    Update(Update),
}

#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub spot: Spot,
    pub access: Access,
}

/// Whether an operation still uses the origin's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Issued {
    Done,
    Lent,
}

impl Direction {
    /// The source and the destination.
    #[inline]
    pub fn ends<T>(self, origin: T, target: T) -> (T, T) {
        if self == Direction::Put { (origin, target) } else { (target, origin) }
    }

    /// Copies with this CPU, to or from memory that is mapped here or is a neighbour's.
    ///
    /// # Safety
    /// The datatypes are alive, `here` is lent, and the spot is open to this rank.
    pub unsafe fn copy(self, seat: &Seat, here: Buffer, spot: &Spot) -> Result<()> {
        // SAFETY: the caller's promise.
        let outcome = unsafe {
            match (spot.near, &seat.neighbour, self) {
                (Some(near), ..) => {
                    let (from, to) = self.ends(here, near);
                    match (from.contiguous(), to.contiguous()) {
                        (Some(from), Some(to)) if from.addr().abs_diff(to.addr()) < here.len() => {
                            std::ptr::copy(from, to, here.len());
                        }
                        _ => to.copy_from(&from),
                    }
                    Ok(())
                }
                (None, Some(neighbour), Direction::Put) => neighbour.write(&spot.there, &here),
                (None, Some(neighbour), Direction::Get) => neighbour.read(&spot.there, &here),
                (None, None, _) => Err(io::ErrorKind::Unsupported.into()),
            }
        };
        outcome.map_err(|cause| copy_failed(seat.peer, &cause))
    }

    /// Copies one run to or from a neighbour, which may lend a hand.
    ///
    /// # Safety
    /// `here` is lent, and the bytes at the address `there` are open to this rank.
    #[inline(always)]
    pub unsafe fn copy_run(self, peer: PeerId, with: &Neighbour, here: Buffer, there: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        let outcome = unsafe {
            match self {
                Direction::Put => with.write_run(there, here.base(), here.len()),
                Direction::Get => with.read_run(there, here.base(), here.len()),
            }
        };
        outcome.map_err(|cause| copy_failed(peer, &cause))
    }
}

impl Operation {
    /// # Safety
    /// The datatypes are alive.
    pub unsafe fn hold(&self) -> [Hold; 3] {
        // SAFETY: the caller's promise.
        unsafe {
            let [one, other] = match &self.access {
                Access::Transfer(_, here) => [here.hold(), Hold::NONE],
                Access::Update(update) => update.hold(),
            };
            [self.spot.there.hold(), one, other]
        }
    }
}

impl Site {
    /// Whether a target's bytes are in blocks so short that they should wait for company.
    ///
    /// # Safety
    /// The datatype is alive.
    #[inline]
    pub(crate) unsafe fn gathers(&self, there: &Buffer) -> bool {
        // SAFETY: the caller's promise.
        self.settings.aggregate && (there.len() < SHORT || unsafe { there.mean_block_len() } < SHORT)
    }
}

#[cold]
pub(super) fn copy_failed(peer: PeerId, cause: &io::Error) -> Box<Error> {
    Box::new(match cause.raw_os_error() {
        Some(libc::ESRCH) => Error::PeerFailed { peer, cause: "its process has ended".into() },
        _ => Error::Remote(format!(
            "cannot copy to or from the window of {peer} of the job: {cause}; both the window and the origin's buffer \
             must stay mapped, and the destination writable"
        )),
    })
}
