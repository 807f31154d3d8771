//! The collectives, their algorithms and the sets that those come in, with the names that users know them by.

use std::fmt;

/// Declares an enumeration whose values have names.
macro_rules! named {
    ($(#[$attribute:meta])* $type:ident { $($(#[$doc:meta])* $value:ident = $name:literal,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$doc])* #[doc = concat!("`", $name, "`.")] $value,)*
        }

        impl $type {
            /// Every one, in order.
            pub const ALL: &[$type] = &[$($type::$value),*];

            /// What settings, tables and counters call it.
            pub const fn name(self) -> &'static str {
                match self {
                    $($type::$value => $name,)*
                }
            }

            fn find(name: &str) -> Option<$type> {
                Self::ALL.iter().copied().find(|value| letters(value.name()).eq(letters(name)))
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

named! {
    /// A collective operation. Its `v` and `w` forms are the same kind.
    Kind {
        Barrier = "barrier",
        Broadcast = "broadcast",
        Gather = "gather",
        Scatter = "scatter",
        Allgather = "allgather",
        Alltoall = "alltoall",
        Reduce = "reduce",
        Allreduce = "allreduce",
        ReduceScatter = "reduce-scatter",
        Scan = "scan",
        Exscan = "exscan",
        NeighbourAllgather = "neighbor-allgather",
        NeighbourAlltoall = "neighbor-alltoall",
    }
}

named! {
    /// A way to carry out a collective.
    Algorithm {
        Direct = "direct",
        Flat = "flat",
        Binomial = "binomial",
        Knomial = "k-nomial",
        Dissemination = "dissemination",
        ScatterAllgather = "scatter-allgather",
        RecursiveDoubling = "recursive-doubling",
        Rabenseifner = "rabenseifner",
        Ring = "ring",
        Bruck = "bruck",
        Pairwise = "pairwise",
        Datagram = "datagram",
        Hierarchical = "hierarchical",
        MultiLeader = "multi-leader",
        Shared = "shared",
        Rdma = "rdma",
        Multicast = "multicast",
    }
}

named! {
    /// Built-in algorithms that bid together, as a component does.
    Set {
        Basic = "basic",
        Hierarchical = "hierarchical",
        Shared = "shared",
        Rdma = "rdma",
    }
}

/// Case, `-` and `_` mean nothing in a name.
fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !"-_".contains(*c)).map(|c| c.to_ascii_lowercase())
}

/// "a, b and c".
pub(crate) fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut words: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} and {last}", words.join(", ")) }
}

impl Kind {
    /// The algorithms that it has. The first can serve every call.
    pub const fn algorithms(self) -> &'static [Algorithm] {
        use Algorithm::*;
        match self {
            Kind::Barrier => &[Dissemination, Flat, Binomial, Hierarchical, Shared, Rdma],
            Kind::Broadcast => &[Binomial, Knomial, ScatterAllgather, Hierarchical, Shared, Rdma, Multicast],
            Kind::Gather | Kind::Scatter => &[Direct, Binomial],
            Kind::Allgather => &[Bruck, Direct, Ring, RecursiveDoubling, Hierarchical, MultiLeader, Shared, Rdma],
            Kind::Alltoall => &[Pairwise, Direct, Bruck, Datagram, Shared, Rdma],
            Kind::Reduce => &[Binomial, Knomial, Rabenseifner, Hierarchical, Shared],
            Kind::Allreduce => &[RecursiveDoubling, Flat, Rabenseifner, Ring, Pairwise, Hierarchical, Shared, Rdma],
            Kind::ReduceScatter => &[Pairwise],
            Kind::Scan | Kind::Exscan => &[RecursiveDoubling],
            Kind::NeighbourAllgather | Kind::NeighbourAlltoall => &[Direct],
        }
    }

    /// Reads a name, ours or MPI's. The error lists the right ones.
    pub fn parse(name: &str) -> Result<Kind, String> {
        let lower = name.to_ascii_lowercase();
        let plain = lower.strip_prefix("mpi_").unwrap_or(&lower);
        Kind::find(if plain == "bcast" { "broadcast" } else { plain })
            .ok_or_else(|| format!("there is no collective called {name:?}; there are {}", listed(Kind::ALL)))
    }

    /// Reads the name of one of its algorithms. The error lists the right ones.
    pub fn algorithm(self, name: &str) -> Result<Algorithm, String> {
        Algorithm::find(name)
            .filter(|algorithm| self.algorithms().contains(algorithm))
            .ok_or_else(|| format!("{self} has no algorithm called {name:?}; it has {}", listed(self.algorithms())))
    }

    /// Whether one rank is the source or the destination of all.
    pub fn has_root(self) -> bool {
        matches!(self, Kind::Broadcast | Kind::Gather | Kind::Scatter | Kind::Reduce)
    }

    pub(crate) fn reduces(self) -> bool {
        matches!(self, Kind::Reduce | Kind::Allreduce | Kind::ReduceScatter | Kind::Scan | Kind::Exscan)
    }
}

impl Algorithm {
    pub(crate) fn parse(name: &str) -> Result<Algorithm, String> {
        Algorithm::find(name)
            .ok_or_else(|| format!("there is no algorithm called {name:?}; there are {}", listed(Algorithm::ALL)))
    }

    /// The set that it comes in.
    pub const fn set(self) -> Set {
        match self {
            Algorithm::Hierarchical | Algorithm::MultiLeader => Set::Hierarchical,
            Algorithm::Shared => Set::Shared,
            Algorithm::Rdma | Algorithm::Multicast => Set::Rdma,
            _ => Set::Basic,
        }
    }

    /// Whether a team must first set something up for it, which can fail.
    pub(crate) const fn needs_setting_up(self) -> bool {
        matches!(self.set(), Set::Shared | Set::Rdma)
    }
}

impl Set {
    pub(crate) fn parse(name: &str) -> Option<Set> {
        Set::find(name)
    }

    /// Its priority, unless a setting gives another.
    pub const fn priority(self) -> u32 {
        match self {
            Set::Rdma => 5,
            Set::Basic => 10,
            Set::Hierarchical => 30,
            Set::Shared => 40,
        }
    }

    /// What it is for.
    pub const fn summary(self) -> &'static str {
        match self {
            Set::Basic => "The classic algorithms, made of messages.",
            Set::Hierarchical => "Within each host first, and then across the network.",
            Set::Shared => "In memory that the ranks of one host share.",
            Set::Rdma => "RDMA writes into registered buffers, and multicast.",
        }
    }
}
