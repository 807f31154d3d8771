//! The results, and their forms as a table and as JSON.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::sizes::label;

/// Raised whenever a field of the JSON output changes its meaning or goes away.
const FORMAT_VERSION: u32 = 1;

/// What was measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// The channel that carried the messages.
    pub channel: String,
    /// The hosts of ranks 0 and 1.
    pub hosts: [String; 2],
}

/// The figures for one message size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub bytes: usize,
    /// Half a round trip.
    pub latency_us: f64,
    /// One way, in units of 10⁶ bytes.
    pub megabytes_per_second: f64,
    pub messages_per_second: f64,
    /// The messages that were in flight together for the two rates.
    pub window: usize,
}

/// A whole run.
#[derive(Debug, Serialize)]
pub struct Report {
    version: u32,
    ironrail: &'static str,
    #[serde(flatten)]
    pub link: Link,
    pub results: Vec<Row>,
}

impl Report {
    pub fn new(link: Link, results: Vec<Row>) -> Report {
        Report { version: FORMAT_VERSION, ironrail: env!("CARGO_PKG_VERSION"), link, results }
    }

    pub fn title(&self) -> String {
        let Link { channel, hosts: [first, second] } = &self.link;
        let place = if first == second { format!("on {first}") } else { format!("on {first} and {second}") };
        format!("Ironrail {} over {channel}, 2 ranks {place}", self.ironrail)
    }

    pub fn table(&self) -> String {
        let mut table = format!("{}\n\n", self.title());
        let mut line = |[size, latency, bandwidth, rate]: [&str; 4]| {
            writeln!(table, "{size:>10}  {latency:>14}  {bandwidth:>18}  {rate:>14}").expect("strings can grow");
        };
        line(["size", "latency (us)", "bandwidth (MB/s)", "messages/s"]);
        for row in &self.results {
            let (latency, bandwidth) = (format!("{:.2}", row.latency_us), format!("{:.2}", row.megabytes_per_second));
            line([&label(row.bytes), &latency, &bandwidth, &format!("{:.0}", row.messages_per_second)]);
        }
        table
    }

    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("all keys are strings") + "\n"
    }
}
