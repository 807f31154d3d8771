//! What can be measured.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const STARTUP: &str = "startup";
pub const MEMORY: &str = "memory";
const CROWDED: &str = "crowded-";
const MIXED: &str = "mixed-";
/// Marks a row whose window is made by `MPI_Win_create`, not `MPI_Win_allocate`.
const CREATED: &str = "-created";
const COUNTED: &str = "instructions-";
const RUST: &str = "rust-";
const LARGEST: u64 = 1 << 26;
/// The data in a message with gaps.
const VECTOR_BYTES: u64 = 1 << 20;

/// The kind of job that measures a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Two ranks, with a core each.
    Pair,
    /// The same under `MPI_THREAD_MULTIPLE`, which would slow other rows down.
    Threaded,
    /// Eight ranks on two cores.
    Crowded,
    /// Three ranks. Where there are two hosts, the last rank is alone on the second.
    Mixed,
    /// Two ranks that only start and end.
    Idle,
    /// Two ranks that run the example of this name.
    Example(&'static str),
    /// Two ranks, of which the first runs under callgrind.
    Counted,
    /// The same, with a program in Rust.
    CountedRust,
    /// No MPI job, but perftest.
    Verbs,
}

/// A valid row's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row(String);

impl Row {
    pub fn new(name: &str) -> Result<Row, String> {
        let row = Row(name.into());
        let (kind, size) = row.parts();
        let (is_plain, is_crowded) = (row.kernel() == name, name.starts_with(CROWDED));
        let unknown = || Err(format!("there is no row named '{name}'; --help lists them"));
        let within = |what: &str, least: u64, most: u64| match size.is_some_and(|it| (least..=most).contains(&it)) {
            true => Ok(row.clone()),
            false => Err(format!("{name}: {what} must be from {least} to {most}")),
        };
        match (kind.strip_suffix(CREATED).unwrap_or(kind), size) {
            (_, Some(size)) if size > LARGEST => Err(format!("{name}: the largest size is {LARGEST} bytes")),
            ("lock-put" | "puts" | "adjacent-puts" | "busy-target", None)
            | ("get" | "put-get" | "turns", Some(1..))
                if !is_crowded =>
            {
                Ok(row)
            }
            ("lu", Some(_)) if is_plain => within("the order", 1, 4096),
            _ if kind.ends_with(CREATED) || name.starts_with(MIXED) => unknown(),
            ("allreduce", Some(size)) if size % 8 != 0 => Err(format!("{name}: doubles need a multiple of 8 bytes")),
            ("barrier", None) | ("allreduce" | "alltoall" | "allgather" | "bcast", Some(_)) => Ok(row),
            ("subarray", Some(_)) => within("the cube's side", 8, 512),
            ("ft" | "mg", Some(side)) if !side.is_power_of_two() => {
                Err(format!("{name}: the side must be a power of two"))
            }
            ("ft" | "mg", Some(_)) => within("the cube's side", 32, 256),
            ("cg" | "is", Some(size)) if size % 8 != 0 => Err(format!("{name}: the size must be a multiple of 8")),
            ("cg" | "is", Some(_)) => within("the size", 64, 1 << 24),
            _ if !is_plain => unknown(),
            ("vector" | "packed" | "vector-stream" | "vector-alltoall", Some(_)) => within("a block", 1, VECTOR_BYTES),
            ("cold-latency", Some(_)) => within("the size", 4096, LARGEST),
            ("matmul", Some(_)) => within("the order", 1, 4096),
            ("threads", Some(_)) => within("the number of threads", 1, 64),
            ("memcpy" | "verbs", Some(_)) => within("the size", 1, 8 << 20),
            ("latency" | "odd-latency" | "stream" | "sort", Some(_))
            | ("deep-queue" | "busy-receiver" | "line" | STARTUP | MEMORY, None) => Ok(row),
            _ => match (row.counted_case(), name.starts_with(RUST)) {
                (Some("send" | "recv" | "put"), _) | (Some("isend" | "irecv"), false) => Ok(row),
                _ => unknown(),
            },
        }
    }

    /// The name that the C program knows it by.
    pub fn kernel(&self) -> &str {
        self.0.strip_prefix(CROWDED).or(self.0.strip_prefix(MIXED)).unwrap_or(&self.0)
    }

    /// Its kernel's kind, and the number after that.
    pub fn parts(&self) -> (&str, Option<u64>) {
        let sized = self.kernel().rsplit_once('-').and_then(|(kind, size)| Some((kind, Some(size.parse().ok()?))));
        sized.unwrap_or((self.kernel(), None))
    }

    /// The call whose instructions it counts, in lower case.
    pub fn counted_case(&self) -> Option<&str> {
        self.0.strip_prefix(RUST).unwrap_or(&self.0).strip_prefix(COUNTED)
    }

    /// What its program must be told, unless that is the one which times rows by their names.
    pub fn arguments(&self) -> Option<Vec<String>> {
        Some(match self.parts() {
            (STARTUP | MEMORY, _) => Vec::new(),
            ("lu", Some(order)) => vec![order.to_string(), "allocate".into()],
            ("lu-created", Some(order)) => vec![order.to_string(), "create".into()],
            ("matmul", Some(order)) => vec![order.to_string(), "1".into()],
            ("sort" | "verbs", Some(size)) => vec![size.to_string()],
            _ => vec![self.counted_case()?.into()],
        })
    }

    /// The row of ours that this one is judged against, and the most that its figure may be of that one's.
    pub fn yardstick(&self) -> Option<(Row, f64)> {
        match self.parts() {
            ("threads", Some(2..)) => Some((Row("threads-1".into()), 2.0)),
            _ => Some((Row(self.0.strip_prefix(RUST)?.into()), 1.03)),
        }
    }

    /// The row that moves the same data, packed by hand.
    pub fn by_hand(&self) -> Option<Row> {
        Row::new(&format!("packed-{}", self.0.strip_prefix("vector-")?)).ok()
    }

    /// Whether it times the machine, with no library in the way.
    pub fn is_limit(&self) -> bool {
        matches!(self.parts().0, "line" | "memcpy" | "verbs")
    }

    /// Whether the other libraries run it too.
    pub fn is_for_peers(&self) -> bool {
        !self.is_limit() && self.shape() != Shape::CountedRust
    }

    pub fn shape(&self) -> Shape {
        match self.parts().0 {
            _ if self.0.starts_with(CROWDED) => Shape::Crowded,
            _ if self.0.starts_with(MIXED) => Shape::Mixed,
            _ if self.0.starts_with(COUNTED) => Shape::Counted,
            _ if self.0.starts_with(RUST) => Shape::CountedRust,
            STARTUP | MEMORY => Shape::Idle,
            "turns" | "turns-created" => Shape::Mixed,
            "threads" => Shape::Threaded,
            "lu" | "lu-created" => Shape::Example("lu"),
            "matmul" => Shape::Example("matmul"),
            "sort" => Shape::Example("sort"),
            "verbs" => Shape::Verbs,
            _ => Shape::Pair,
        }
    }

    pub fn unit(&self) -> &'static str {
        match self.shape() {
            Shape::Idle if self.0 == MEMORY => "MB",
            Shape::Idle | Shape::Example(_) => "ms",
            Shape::Counted | Shape::CountedRust => "",
            _ => "µs",
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}
