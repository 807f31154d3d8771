//! How a file is opened.

use ironrail::Result;

bitflags::bitflags! {
    /// How a file is opened: one of the first three, and any of the others.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Mode: u32 {
        /// For reading only.
        const READ_ONLY = 1;
        /// For writing only.
        const WRITE_ONLY = 1 << 1;
        /// For both.
        const READ_WRITE = 1 << 2;
        /// It is made if it does not exist. One that does is not emptied.
        const CREATE = 1 << 3;
        /// With `CREATE`, it must not exist.
        const EXCLUSIVE = 1 << 4;
        /// The pointers start at its end.
        const APPEND = 1 << 5;
        /// It is deleted when it is closed.
        const DELETE_ON_CLOSE = 1 << 6;
        /// The program promises that nobody else has it open.
        const UNIQUE = 1 << 7;
        /// It is used only through the shared pointer.
        const SEQUENTIAL = 1 << 8;
    }
}

impl Mode {
    pub(super) fn checked(self) -> Result<Mode> {
        let problem = if (self & (Mode::READ_ONLY | Mode::WRITE_ONLY | Mode::READ_WRITE)).bits().count_ones() != 1 {
            "needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        } else if self.contains(Mode::READ_ONLY) && self.intersects(Mode::CREATE | Mode::EXCLUSIVE) {
            "has MPI_MODE_RDONLY, with which no file can be created"
        } else if self.contains(Mode::READ_WRITE | Mode::SEQUENTIAL) {
            "has MPI_MODE_SEQUENTIAL, with which a file is read or written but not both"
        } else {
            return Ok(self);
        };
        Err(error!(Amode, "the access mode, {self:?}, {problem}"))
    }
}
