//! Why a datatype or a message cannot be described.

/// Why a datatype or a message cannot be described.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The elements would hold or span more than `isize::MAX` bytes.
    #[error("{count} elements of {extent} bytes each do not fit in the address space; check the count")]
    Overflow {
        /// The number of elements.
        count: usize,
        /// The distance from one element to the next, or its size if that is greater.
        extent: isize,
    },
    /// A new type would hold more than `isize::MAX` bytes.
    #[error("the type would hold more than {} bytes of data; check its count and block lengths", isize::MAX)]
    TooMuchData,
    /// A displacement, bound or extent of a new type is beyond `isize`.
    #[error(
        "the type would reach {bytes} bytes, beyond the address space; check its strides, displacements and bounds"
    )]
    TooFar {
        /// The displacement, bound or extent.
        bytes: i128,
    },
    /// An array has no dimensions.
    #[error("the array has 0 dimensions; it must have at least 1")]
    NoDimensions,
    /// A number that describes one dimension of an array is out of range.
    #[error("{name} is {value} in dimension {dimension}, but must be {}", range(*least, *most))]
    Dimension {
        /// The dimension, from 0.
        dimension: usize,
        /// Which number it is.
        name: &'static str,
        /// Its value.
        value: usize,
        /// The least that it may be.
        least: usize,
        /// The most that it may be, or `usize::MAX`.
        most: usize,
    },
    /// A distributed array's grid of processes does not have the size given.
    #[error("the grid has {grid} processes, but the size is {size}; the sizes of its dimensions must multiply to that")]
    Grid {
        /// The product of the grid's dimensions.
        grid: usize,
        /// The number of processes.
        size: usize,
    },
    /// A distributed array's rank is not in its grid.
    #[error("the rank is {rank}, but must be less than the size, {size}")]
    Rank {
        /// The rank.
        rank: usize,
        /// The number of processes.
        size: usize,
    },
    /// A value does not fit in the bytes that external32 gives its type.
    #[error("{value} does not fit in the {len} bytes that external32 gives {name}; use a type such as MPI_INT64_T")]
    Unrepresentable {
        /// The value.
        value: i128,
        /// Its type's name in C.
        name: &'static str,
        /// That type's size in external32.
        len: usize,
    },
    /// Bytes are not a datatype's wire form.
    #[error("a peer's datatype cannot be read: {0}; check that all ranks run the same version of Ironrail")]
    Malformed(&'static str),
    /// A buffer's addresses run past an end of the address space.
    #[error("{len} bytes of this type at address {base:#x} run past an end of the address space")]
    Wraps {
        /// The address of the first element.
        base: usize,
        /// The packed bytes.
        len: usize,
    },
}

/// Which of MPI's error classes an [`Error`] belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// `MPI_ERR_TYPE`.
    Type,
    /// `MPI_ERR_ARG`.
    Argument,
    /// `MPI_ERR_COUNT`.
    Count,
    /// `MPI_ERR_CONVERSION`.
    Conversion,
}

impl Error {
    /// The class to report it under.
    pub fn class(&self) -> Class {
        use Error::*;
        match self {
            Overflow { .. } | TooMuchData => Class::Count,
            TooFar { .. } | NoDimensions | Dimension { .. } | Grid { .. } | Rank { .. } => Class::Argument,
            Malformed(_) | Wraps { .. } => Class::Type,
            Unrepresentable { .. } => Class::Conversion,
        }
    }
}

fn range(least: usize, most: usize) -> String {
    match most {
        usize::MAX => format!("at least {least}"),
        _ if most == least => least.to_string(),
        _ => format!("from {least} to {most}"),
    }
}
