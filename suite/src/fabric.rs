//! The fabrics that the suite runs on.

use std::env;

/// What joins the ranks of a job, unless its test says otherwise. `ci/test` provides the devices and hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fabric {
    /// Shared memory.
    Shm,
    /// `rc` on one InfiniBand or RoCE port.
    Rc,
    /// `rc` on an iWARP port.
    Iwarp,
    /// `rc` on two RoCE ports.
    Rails,
    /// `ud`.
    Ud,
    /// `tcp`.
    Tcp,
    /// Two hosts with half the ranks each, and whatever Ironrail chooses.
    Hosts,
}

impl Fabric {
    const ALL: [Fabric; 7] = [Self::Shm, Self::Rc, Self::Iwarp, Self::Rails, Self::Ud, Self::Tcp, Self::Hosts];

    /// The one that `SUITE_FABRIC` names, or else shared memory.
    pub fn current() -> Fabric {
        env::var("SUITE_FABRIC").map_or(Fabric::Shm, |name| {
            let found = Self::ALL.into_iter().find(|fabric| format!("{fabric:?}").eq_ignore_ascii_case(&name));
            found.unwrap_or_else(|| panic!("SUITE_FABRIC is {name:?}, which is none of {:?}", Self::ALL))
        })
    }

    /// The channel between the first rank of a job and its last.
    pub fn channel(self) -> &'static str {
        match self {
            Self::Shm => "shm",
            Self::Rc | Self::Iwarp | Self::Rails | Self::Hosts => "rc",
            Self::Ud => "ud",
            Self::Tcp => "tcp",
        }
    }

    /// Whether an adapter reads and writes those ranks' memory.
    pub fn has_rdma(self) -> bool {
        self.channel() == "rc"
    }

    /// Whether the adapter takes their locks too.
    pub fn has_atomics(self) -> bool {
        self.has_rdma() && self != Self::Iwarp
    }

    /// Whether long messages need no packets.
    pub fn copies_in_place(self) -> bool {
        self == Self::Shm || self.has_rdma()
    }

    /// What puts, gets and locks between those ranks must count, on windows of every kind.
    pub fn one_sided_counters(self) -> &'static [&'static str] {
        match self {
            Self::Shm => &["shm.window_written_bytes", "shm.window_read_bytes"],
            Self::Rc | Self::Rails | Self::Hosts => {
                &["remote.bounced_bytes", "remote.zero_copy_bytes", "lock.adapter_atomics"]
            }
            Self::Iwarp => &["remote.bounced_bytes", "remote.zero_copy_bytes", "lock.served_atomics"],
            Self::Ud | Self::Tcp => &["remote.emulated_bytes", "lock.served_atomics"],
        }
    }

    /// Whether it may be a software device on an emulated CPU.
    pub fn is_slow(self) -> bool {
        !matches!(self, Self::Shm | Self::Tcp)
    }
}
