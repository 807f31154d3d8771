//! What can be measured, and the target for each.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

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
}

/// What a row should reach.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// Our figure over the best peer's.
    Ratio(f64),
    /// Our figure alone.
    Under(f64),
    /// Nothing: it is run so that another row, or a variant, can be compared with it.
    Reference,
}
use Target::{Ratio, Reference, Under};

const SHM: &[(&str, Target)] = &[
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
    ("lu-1024", Reference),
    ("lu-created-1024", Reference),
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
    (STARTUP, Ratio(0.33)),
    (MEMORY, Under(10.0)),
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

pub const STARTUP: &str = "startup";
pub const MEMORY: &str = "memory";
const CROWDED: &str = "crowded-";
const MIXED: &str = "mixed-";
/// Marks a row whose window is made by `MPI_Win_create`, not `MPI_Win_allocate`.
const CREATED: &str = "-created";
const LARGEST_ORDER: u64 = 4096;
const LARGEST: u32 = 1 << 26;
/// The data in a message with gaps.
const VECTOR_BYTES: u64 = 1 << 20;

/// The kind of job that measures a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Two ranks, with a core each.
    Pair,
    /// Eight ranks on two cores.
    Crowded,
    /// Three ranks. Where there are two hosts, the last rank is alone on the second.
    Mixed,
    /// Two ranks that only start and end.
    Idle,
    /// Two ranks that run the `lu` example.
    Lu,
}

/// A valid row's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row(String);

impl Row {
    fn new(name: &str) -> Result<Row, String> {
        let row = Row(name.into());
        let kernel = row.kernel();
        let (kind, size) = row.parts();
        let (is_plain, is_crowded) = (kernel == name, name.starts_with(CROWDED));
        let unknown = || Err(format!("there is no row named '{name}'; --help lists them"));
        match (kind.strip_suffix(CREATED).unwrap_or(kind), size) {
            (_, Some(size)) if size > LARGEST.into() => Err(format!("{name}: the largest size is {LARGEST} bytes")),
            ("lock-put" | "puts" | "adjacent-puts" | "busy-target", None)
            | ("get" | "put-get" | "turns", Some(1..))
                if !is_crowded =>
            {
                Ok(row)
            }
            ("lu", Some(order)) if is_plain => match order {
                1..=LARGEST_ORDER => Ok(row),
                _ => Err(format!("{name}: the order is from 1 to {LARGEST_ORDER}")),
            },
            _ if kind.ends_with(CREATED) || name.starts_with(MIXED) => unknown(),
            ("allreduce", Some(size)) if size % 8 != 0 => Err(format!("{name}: doubles need a multiple of 8 bytes")),
            ("vector" | "packed" | "vector-stream" | "vector-alltoall", Some(size)) if is_plain => match size {
                1..=VECTOR_BYTES => Ok(row),
                _ => Err(format!("{name}: a block has from 1 to {VECTOR_BYTES} bytes")),
            },
            ("subarray", Some(side)) => match side {
                8..=512 => Ok(row),
                _ => Err(format!("{name}: the cube's side is from 8 to 512")),
            },
            ("barrier", None) | ("allreduce" | "alltoall" | "allgather" | "bcast", Some(_)) => Ok(row),
            ("latency" | "stream", Some(_)) | ("deep-queue" | "busy-receiver" | STARTUP | MEMORY, None) if is_plain => {
                Ok(row)
            }
            _ => unknown(),
        }
    }

    /// The name that the C program knows it by.
    pub fn kernel(&self) -> &str {
        self.0.strip_prefix(CROWDED).or(self.0.strip_prefix(MIXED)).unwrap_or(&self.0)
    }

    /// Its kernel's kind, and the number after that.
    fn parts(&self) -> (&str, Option<u64>) {
        let sized = self.kernel().rsplit_once('-').and_then(|(kind, size)| Some((kind, Some(size.parse().ok()?))));
        sized.unwrap_or((self.kernel(), None))
    }

    /// What the `lu` example must be told, if this row is one of its.
    pub fn lu_arguments(&self) -> Option<[String; 2]> {
        match self.parts() {
            ("lu", Some(order)) => Some([order.to_string(), "allocate".into()]),
            ("lu-created", Some(order)) => Some([order.to_string(), "create".into()]),
            _ => None,
        }
    }

    /// The row that moves the same data, packed by hand.
    pub fn by_hand(&self) -> Option<Row> {
        Row::new(&format!("packed-{}", self.0.strip_prefix("vector-")?)).ok()
    }

    pub fn shape(&self) -> Shape {
        match self.0.as_str() {
            STARTUP | MEMORY => Shape::Idle,
            name if name.starts_with(CROWDED) => Shape::Crowded,
            name if name.starts_with(MIXED) || name.starts_with("turns-") => Shape::Mixed,
            _ if self.lu_arguments().is_some() => Shape::Lu,
            _ => Shape::Pair,
        }
    }

    pub fn unit(&self) -> &'static str {
        match self.0.as_str() {
            STARTUP => "ms",
            MEMORY => "MB",
            _ if self.shape() == Shape::Lu => "ms",
            _ => "µs",
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl Channel {
    fn table(self) -> &'static [(&'static str, Target)] {
        match self {
            Channel::Shm => SHM,
            Channel::Tcp => TCP,
            Channel::Rxe => RXE,
            Channel::Siw => SIW,
            Channel::Hosts => HOSTS,
        }
    }

    pub fn is_in_guest(self) -> bool {
        !matches!(self, Channel::Shm | Channel::Tcp)
    }

    /// How many packets of its device show that a job used it. A peer's launcher sends some on loopback too.
    pub fn least_packets(self) -> u64 {
        match self {
            Channel::Shm => 0,
            Channel::Tcp => 300,
            Channel::Rxe | Channel::Siw | Channel::Hosts => 1,
        }
    }

    /// How long a busy rank computes: many times what the transfer needs.
    pub fn busy_seconds(self) -> f64 {
        match self {
            Channel::Shm | Channel::Tcp => 0.018,
            Channel::Rxe | Channel::Siw | Channel::Hosts => 0.9,
        }
    }

    pub fn target(self, row: &Row) -> Option<Target> {
        self.table().iter().find(|(name, _)| *name == row.0).map(|&(_, target)| target)
    }

    /// The rows that `wanted` names, each by its own name or its family's. Naming none selects the usual ones.
    pub fn select(self, wanted: &[String]) -> Result<Vec<Row>, String> {
        let usual = || self.table().iter().map(|(name, _)| Row((*name).into()));
        let mut rows = if wanted.is_empty() { usual().collect() } else { Vec::new() };
        for name in wanted.iter().map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()) {
            let family = format!("{name}-");
            let named = match Row::new(&name) {
                Ok(row) => vec![row],
                Err(_) if SHM.iter().chain(HOSTS).any(|(name, _)| name.starts_with(&family)) => {
                    usual().filter(|row| row.0.starts_with(&family)).collect()
                }
                Err(error) => return Err(error),
            };
            for row in named {
                if !rows.contains(&row) {
                    rows.push(row);
                }
            }
        }
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(channel: Channel, wanted: &[&str]) -> Result<Vec<String>, String> {
        let wanted: Vec<_> = wanted.iter().map(|&name| name.into()).collect();
        Ok(channel.select(&wanted)?.into_iter().map(|row| row.0).collect())
    }

    #[test]
    fn every_row_with_a_target_can_be_named() {
        for (name, _) in [SHM, TCP, RXE, SIW, HOSTS].concat() {
            assert_eq!(select(Channel::Shm, &[name]).unwrap(), [name]);
        }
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
        for name in ["puts-8", "turns-0", "lu-0", "mixed-lu-8", "crowded-puts", "barrier-created", "mixed-barrier"] {
            assert!(select(Channel::Shm, &[name]).unwrap_err().contains(name));
        }
    }
}
