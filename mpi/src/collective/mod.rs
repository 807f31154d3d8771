//! The collectives: blocking on borrowed buffers, and non-blocking or persistent on owned ones.

mod checked;
mod each;
mod movement;
mod neighbours;
mod parts;
mod planner;
mod reduction;
mod request;

use self::checked::Checked;
pub use self::parts::Parts;
pub use self::planner::{Later, Now, Planner, Timing};
pub use self::request::{Collective, PersistentCollective};
use crate::{Communicator, Result, raw};

/// The root of a collective. A rank converts into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// A rank. [Between two groups](Communicator::connect), it is one of the other group's.
    Rank(usize),
    /// Between two groups: this process (`MPI_ROOT`). It has no part of its own to send or receive.
    Here,
    /// Between two groups: another process of this one's group (`MPI_PROC_NULL`).
    Beside,
}

impl From<usize> for Root {
    #[inline]
    fn from(rank: usize) -> Root {
        Root::Rank(rank)
    }
}

impl Root {
    #[inline]
    fn raw(self) -> raw::Root {
        match self {
            Root::Rank(rank) => raw::Root::Rank(rank as i64),
            Root::Here => raw::Root::Here,
            Root::Beside => raw::Root::Null,
        }
    }
}

impl Communicator<'_> {
    #[inline]
    fn checked(&self) -> Checked<'_> {
        Checked(self.raw.blocking())
    }

    fn role(&self, root: Root) -> Result<raw::Role> {
        self.raw.blocking().role(root.raw())
    }

    /// How many ranks a buffer has parts for.
    fn partners(&self) -> usize {
        self.raw.partners() as usize
    }
}
