//! What other ranks know of a port, and which of two ranks' ports are wired together.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

/// The most ports that a rank uses.
pub(crate) const MAX_RAILS: usize = 4;

/// A port as its rank publishes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Face {
    /// An index into [`Self::PROTOCOLS`].
    pub protocol: u8,
}

impl Face {
    const PROTOCOLS: [&str; 3] = ["InfiniBand", "RoCE v1", "RoCE v2"];
}

impl fmt::Display for Face {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(Self::PROTOCOLS.get(usize::from(self.protocol)).unwrap_or(&"an unknown protocol"))
    }
}

/// The indices of the ports that can reach each other, ours first. Both ranks find the same pairs.
pub(crate) fn pair(ours: &[Face], theirs: &[Face]) -> SmallVec<[(usize, usize); MAX_RAILS]> {
    ours.iter().zip(theirs).enumerate().filter(|(_, (a, b))| a == b).map(|(index, _)| (index, index)).collect()
}
