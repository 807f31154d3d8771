//! How each figure is shown, in the table and in the plot.

use super::report::Row;

/// A panel of the plot.
pub struct Figure {
    pub title: &'static str,
    pub scale: Scale,
    pub series: &'static [Series],
}

pub enum Scale {
    /// With its unit.
    Logarithmic(&'static str),
    Percent,
}

/// A line in a panel, and a column of the table.
pub struct Series {
    pub heading: &'static str,
    pub decimals: usize,
    pub value: fn(&Row) -> Option<f64>,
}

pub const FIGURES: &[Figure] = &[
    Figure {
        title: "Latency",
        scale: Scale::Logarithmic("microseconds"),
        series: &[Series { heading: "latency (us)", decimals: 2, value: |row| row.latency_us }],
    },
    Figure {
        title: "Bandwidth",
        scale: Scale::Logarithmic("MB/s"),
        series: &[Series {
            heading: "bandwidth (MB/s)",
            decimals: 2,
            value: |row| Some(row.stream?.megabytes_per_second),
        }],
    },
    Figure {
        title: "Message rate",
        scale: Scale::Logarithmic("messages/s"),
        series: &[Series { heading: "messages/s", decimals: 0, value: |row| Some(row.stream?.messages_per_second) }],
    },
    Figure {
        title: "Overlap",
        scale: Scale::Percent,
        series: &[
            Series { heading: "sender overlap (%)", decimals: 0, value: |row| Some(row.sender_overlap?.percent) },
            Series { heading: "receiver overlap (%)", decimals: 0, value: |row| Some(row.receiver_overlap?.percent) },
        ],
    },
    Figure {
        title: "One-sided latency",
        scale: Scale::Logarithmic("microseconds"),
        series: &[
            Series { heading: "put (us)", decimals: 3, value: |row| Some(row.put?.latency_us) },
            Series { heading: "get (us)", decimals: 3, value: |row| Some(row.get?.latency_us) },
            Series { heading: "accumulate (us)", decimals: 3, value: |row| row.accumulate_us },
        ],
    },
    Figure {
        title: "One-sided bandwidth",
        scale: Scale::Logarithmic("MB/s"),
        series: &[
            Series { heading: "put (MB/s)", decimals: 2, value: |row| Some(row.put?.megabytes_per_second) },
            Series { heading: "get (MB/s)", decimals: 2, value: |row| Some(row.get?.megabytes_per_second) },
        ],
    },
    Figure {
        title: "Lock, access and unlock",
        scale: Scale::Logarithmic("microseconds"),
        series: &[
            Series { heading: "locked put (us)", decimals: 3, value: |row| row.locked_put_us },
            Series { heading: "locked get (us)", decimals: 3, value: |row| row.locked_get_us },
        ],
    },
    Figure {
        title: "Barrier and reductions",
        scale: Scale::Logarithmic("microseconds"),
        series: &[
            Series { heading: "barrier (us)", decimals: 2, value: |row| row.collectives_us.get("barrier").copied() },
            Series { heading: "reduce (us)", decimals: 2, value: |row| row.collectives_us.get("reduce").copied() },
            Series {
                heading: "allreduce (us)",
                decimals: 2,
                value: |row| row.collectives_us.get("allreduce").copied(),
            },
        ],
    },
    Figure {
        title: "Collectives with a root",
        scale: Scale::Logarithmic("microseconds"),
        series: &[
            Series {
                heading: "broadcast (us)",
                decimals: 2,
                value: |row| row.collectives_us.get("broadcast").copied(),
            },
            Series { heading: "gather (us)", decimals: 2, value: |row| row.collectives_us.get("gather").copied() },
            Series { heading: "scatter (us)", decimals: 2, value: |row| row.collectives_us.get("scatter").copied() },
        ],
    },
    Figure {
        title: "Collectives among all",
        scale: Scale::Logarithmic("microseconds"),
        series: &[
            Series {
                heading: "allgather (us)",
                decimals: 2,
                value: |row| row.collectives_us.get("allgather").copied(),
            },
            Series { heading: "alltoall (us)", decimals: 2, value: |row| row.collectives_us.get("alltoall").copied() },
        ],
    },
];
