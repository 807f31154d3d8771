//! Where a race is run, and its usual rows there with their targets.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::rows::{MEMORY, Row, STARTUP, Shape};

/// Where the messages travel.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum Channel {
    /// Shared memory, on this machine
    Shm,
    /// TCP, on this machine's loopback interface
    Tcp,
    /// Soft-RoCE, in a guest with an emulated CPU
    Rxe,
    /// Soft-iWARP, in such a guest. Only Ironrail runs here
    Siw,
    /// Soft-RoCE between two such guests, at 10 Mbit/s. Only Ironrail runs here, to compare its settings
    Hosts,
    /// The two hosts that --hosts names, where each library chooses its own way
    Cluster,
}

/// What a row should reach.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// Our figure over the best peer's.
    Ratio(f64),
    /// Our figure alone.
    Under(f64),
    /// Instructions: fewer than the aim. More than the ceiling fail the race, so lower that as they fall.
    Instructions { aim: Option<u32>, ceiling: u32 },
    /// Nothing: it is run so that another row, or a variant, can be compared with it.
    Reference,
}
use Target::{Instructions, Ratio, Reference, Under};

const SHM: &[(&str, Target)] = &[
    ("line", Reference),
    ("memcpy-65536", Reference),
    ("memcpy-1048576", Reference),
    ("latency-8", Ratio(0.8)),
    ("latency-1024", Ratio(0.75)),
    ("latency-4096", Ratio(0.75)),
    ("latency-65536", Ratio(0.65)),
    ("latency-1048576", Ratio(0.7)),
    ("stream-8", Ratio(0.4)),
    ("stream-65536", Ratio(0.65)),
    ("stream-1048576", Ratio(0.7)),
    ("deep-queue", Ratio(0.05)),
    ("vector-8", Ratio(0.6)),
    ("packed-8", Reference),
    ("vector-256", Ratio(0.6)),
    ("packed-256", Reference),
    ("vector-4096", Ratio(0.75)),
    ("packed-4096", Reference),
    ("busy-receiver", Ratio(0.05)),
    ("lock-put", Ratio(0.7)),
    ("lock-put-created", Ratio(0.6)),
    ("puts", Ratio(0.5)),
    ("puts-created", Ratio(0.15)),
    ("busy-target", Ratio(0.5)),
    ("busy-target-created", Ratio(0.005)),
    ("barrier", Ratio(0.65)),
    ("allreduce-8", Ratio(0.65)),
    ("allreduce-65536", Ratio(0.6)),
    ("allreduce-1048576", Ratio(0.6)),
    ("alltoall-65536", Ratio(0.9)),
    ("allgather-65536", Ratio(0.9)),
    ("bcast-1048576", Ratio(0.75)),
    ("crowded-allreduce-8", Ratio(0.85)),
    ("crowded-alltoall-1024", Ratio(0.85)),
    ("subarray-256", Ratio(1.05)),
    ("threads-1", Reference),
    ("threads-2", Reference),
    ("threads-4", Reference),
    ("sort-4000000", Reference),
    ("matmul-1024", Reference),
    ("lu-1024", Reference),
    ("lu-created-1024", Reference),
    ("cg-14000", Reference),
    ("ft-64", Reference),
    ("is-1048576", Reference),
    ("mg-32", Reference),
    (STARTUP, Ratio(0.33)),
    (MEMORY, Under(10.0)),
    ("instructions-send", Instructions { aim: Some(100), ceiling: 197 }),
    ("instructions-recv", Instructions { aim: Some(150), ceiling: 290 }),
    ("instructions-put", Instructions { aim: Some(40), ceiling: 102 }),
    ("instructions-isend", Instructions { aim: None, ceiling: 280 }),
    ("instructions-irecv", Instructions { aim: None, ceiling: 560 }),
    ("rust-instructions-send", Reference),
    ("rust-instructions-recv", Reference),
    ("rust-instructions-put", Reference),
];

const TCP: &[(&str, Target)] = &[
    ("latency-8", Ratio(1.0)),
    ("latency-65536", Ratio(1.0)),
    ("latency-1048576", Ratio(1.0)),
    ("stream-8", Ratio(1.0)),
    ("stream-1048576", Ratio(1.0)),
    ("allreduce-8", Ratio(1.0)),
];

const RXE: &[(&str, Target)] = &[
    ("verbs-8", Reference),
    ("verbs-4096", Reference),
    ("verbs-65536", Reference),
    ("latency-8", Ratio(0.9)),
    ("latency-4096", Ratio(1.0)),
    ("latency-65536", Ratio(1.0)),
    ("stream-8", Ratio(0.4)),
    ("vector-4096", Ratio(0.85)),
    ("packed-4096", Reference),
    ("busy-receiver", Ratio(0.12)),
    ("lock-put-created", Ratio(0.6)),
    ("puts-created", Ratio(0.2)),
    ("busy-target-created", Ratio(0.005)),
    ("allreduce-8", Ratio(0.9)),
];

const SIW: &[(&str, Target)] = &[
    ("latency-8", Reference),
    ("latency-65536", Reference),
    ("stream-8", Reference),
    ("stream-1048576", Reference),
    ("allreduce-8", Reference),
    ("allreduce-65536", Reference),
];

const HOSTS: &[(&str, Target)] = &[
    ("put-get-8192", Reference),
    ("puts", Reference),
    ("adjacent-puts", Reference),
    ("mixed-lock-put", Reference),
    ("turns-1", Reference),
    ("turns-32", Reference),
];

/// The kinds of row that `sweep` runs at many sizes, and the least of those.
const SWEPT: &[(&str, u64)] =
    &[("latency", 8), ("odd-latency", 8), ("cold-latency", 4096), ("stream", 8), ("allreduce", 8), ("alltoall", 8)];

/// Each power of two, and from 4 KiB on, where the protocols hand over, a size halfway to the next.
fn sweep() -> impl Iterator<Item = String> {
    let sizes =
        (3..=21).flat_map(|power| [1u64 << power, 3 << (power - 1)]).filter(|it| it.is_power_of_two() || *it > 4096);
    SWEPT.iter().flat_map(move |&(kind, least)| {
        sizes.clone().filter(move |&size| size >= least).map(move |size| format!("{kind}-{size}"))
    })
}

impl Channel {
    pub fn description(self) -> &'static str {
        match self {
            Channel::Shm => "Shared memory",
            Channel::Tcp => "TCP on the loopback interface",
            Channel::Rxe => "Soft-RoCE on an emulated CPU, where only the ratios mean anything",
            Channel::Siw => "Soft-iWARP on an emulated CPU, where only the ratios mean anything",
            Channel::Hosts => "Soft-RoCE between two guests at 10 Mbit/s, where only the ratios mean anything",
            Channel::Cluster => "Between two hosts",
        }
    }

    /// Whether a row means anything here.
    fn suits(self, row: &Row) -> bool {
        match row.shape() {
            Shape::Verbs => self == Channel::Rxe,
            Shape::Counted | Shape::CountedRust => self == Channel::Shm,
            _ => self == Channel::Shm || !row.is_limit(),
        }
    }

    fn table(self) -> &'static [(&'static str, Target)] {
        match self {
            Channel::Shm | Channel::Cluster => SHM,
            Channel::Tcp => TCP,
            Channel::Rxe => RXE,
            Channel::Siw => SIW,
            Channel::Hosts => HOSTS,
        }
    }

    pub fn is_in_guest(self) -> bool {
        !matches!(self, Channel::Shm | Channel::Tcp | Channel::Cluster)
    }

    /// How many packets of its device show that a job used it. A peer's launcher sends some on loopback too.
    pub fn least_packets(self) -> u64 {
        match self {
            Channel::Shm | Channel::Cluster => 0,
            Channel::Tcp => 300,
            Channel::Rxe | Channel::Siw | Channel::Hosts => 1,
        }
    }

    /// How long a busy rank computes: many times what the transfer needs.
    pub fn busy_seconds(self) -> f64 {
        match self {
            Channel::Shm | Channel::Tcp | Channel::Cluster => 0.018,
            Channel::Rxe | Channel::Siw | Channel::Hosts => 0.9,
        }
    }

    pub fn target(self, row: &Row) -> Option<Target> {
        let entry = self.table().iter().find(|(name, _)| *name == row.to_string());
        entry.filter(|_| self != Channel::Cluster).map(|&(_, target)| target)
    }

    /// The rows that `wanted` names, each by its own name or its family's. Naming none selects the usual ones.
    pub fn select(self, wanted: &[String]) -> Result<Vec<Row>, String> {
        // A cluster's ranks have a host each, and may share no folder for temporary files.
        let is_usual =
            |row: &Row| self != Channel::Cluster || row.shape() != Shape::Crowded && row.parts().0 != "subarray";
        let usual = || self.table().iter().flat_map(|(name, _)| Row::new(name)).filter(is_usual);
        let mut rows = if wanted.is_empty() { usual().collect() } else { Vec::new() };
        for name in wanted.iter().map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()) {
            let family = format!("{name}-");
            let named = match Row::new(&name) {
                Ok(row) => vec![row],
                Err(_) if name == "sweep" => sweep().map(|name| Row::new(&name)).collect::<Result<_, _>>()?,
                Err(_) if [SHM, RXE, HOSTS].concat().iter().any(|(name, _)| name.starts_with(&family)) => {
                    usual().filter(|row| row.to_string().starts_with(&family)).collect()
                }
                Err(error) => return Err(error),
            };
            for row in named {
                if !rows.contains(&row) {
                    rows.push(row);
                }
            }
        }
        rows.retain(|row| self.suits(row));
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(channel: Channel, wanted: &[&str]) -> Result<Vec<String>, String> {
        let wanted: Vec<_> = wanted.iter().map(|&name| name.into()).collect();
        Ok(channel.select(&wanted)?.into_iter().map(|row| row.to_string()).collect())
    }

    #[test]
    fn every_row_with_a_target_can_be_named() {
        for channel in [Channel::Shm, Channel::Tcp, Channel::Rxe, Channel::Siw, Channel::Hosts] {
            for &(name, _) in channel.table() {
                assert_eq!(select(channel, &[name]).unwrap(), [name]);
            }
        }
    }

    #[test]
    fn a_cluster_runs_what_two_hosts_can() {
        let rows = select(Channel::Cluster, &[]).unwrap().join(" ");
        assert!(rows.starts_with("latency-8 ") && rows.contains("ft-64"), "{rows}");
        assert!(["line", "crowded", "instructions", "subarray"].iter().all(|word| !rows.contains(word)), "{rows}");
    }

    #[test]
    fn families_expand_for_the_channel_and_any_size_is_a_row() {
        let rows = select(Channel::Rxe, &["Stream ", "latency-16384", "stream-8", "crowded"]);
        assert_eq!(rows.unwrap(), ["stream-8", "latency-16384"]);
    }

    #[test]
    fn bad_rows_are_named() {
        for name in ["latncy-8", "latency--8", "allreduce-4", "barrier-8", "crowded-latency-8", "stream-99999999999"] {
            assert!(select(Channel::Shm, &[name]).unwrap_err().contains(name));
        }
        for name in ["vector-0", "packed-1048577", "crowded-vector-8", "busy-receiver-8"] {
            assert!(select(Channel::Shm, &[name]).unwrap_err().contains(name));
        }
        for name in
            ["ft-48", "threads-0", "cold-latency-8", "instructions-get", "rust-instructions-isend", "crowded-line"]
        {
            assert!(select(Channel::Shm, &[name]).unwrap_err().contains(name));
        }
        for name in ["puts-8", "turns-0", "lu-0", "mixed-lu-8", "crowded-puts", "barrier-created", "mixed-barrier"] {
            assert!(select(Channel::Shm, &[name]).unwrap_err().contains(name));
        }
    }
}
