//! The results, and their forms as a table and as JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::figures::{FIGURES, Figure, Series};
use super::measure::Flavour;
use super::sizes::label;

/// Raised whenever a field of the JSON output changes its meaning or goes away.
const FORMAT_VERSION: u32 = 1;

/// What was measured, and the figures that have no size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// The channel that carried the messages.
    pub channel: String,
    /// The hosts of the first rank and the last.
    pub hosts: [String; 2],
    pub ranks: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_flavour: Option<Flavour>,
    #[serde(flatten)]
    pub atomics: Option<Atomics>,
}

/// The figures for one message size. What was not measured is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub bytes: usize,
    /// Half a round trip.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_us: Option<f64>,
    #[serde(flatten)]
    pub stream: Option<Stream>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender_overlap: Option<Overlap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receiver_overlap: Option<Overlap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub put: Option<Access>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub get: Option<Access>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accumulate_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locked_put_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locked_get_us: Option<f64>,
    /// By their names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub collectives_us: BTreeMap<String, f64>,
}

/// The time of one put or get, and the rate of many.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub latency_us: f64,
    pub megabytes_per_second: f64,
}

/// The times of atomic operations on a 64-bit integer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Atomics {
    pub fetch_and_add_us: f64,
    pub compare_and_swap_us: f64,
}

/// The rates of a one-way stream.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    /// In units of 10⁶ bytes.
    pub megabytes_per_second: f64,
    pub messages_per_second: f64,
    /// The messages that were in flight together.
    pub window: usize,
}

/// How much of a transfer's time a computation hides, and the three times that say so.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlap {
    pub percent: f64,
    communication_us: f64,
    computation_us: f64,
    both_us: f64,
}

impl Overlap {
    pub fn new(communication_us: f64, computation_us: f64, both_us: f64) -> Overlap {
        let hidden = (communication_us + computation_us - both_us) / communication_us.max(f64::MIN_POSITIVE);
        Overlap { percent: 100.0 * hidden.clamp(0.0, 1.0), communication_us, computation_us, both_us }
    }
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
        let Link { channel, hosts: [first, second], ranks, window_flavour, .. } = &self.link;
        let place = if first == second { format!("on {first}") } else { format!("on {first} and {second}") };
        let windows = match window_flavour {
            Some(Flavour::Allocate) => ", allocated windows",
            Some(Flavour::Create) => ", created windows",
            None => "",
        };
        format!("Ironrail {} over {channel}, {ranks} ranks {place}{windows}", self.ironrail)
    }

    /// The figures that have no size, as a line of text.
    pub fn footnote(&self) -> Option<String> {
        let Atomics { fetch_and_add_us, compare_and_swap_us } = self.link.atomics?;
        Some(format!("fetch-and-add {fetch_and_add_us:.3} us, compare-and-swap {compare_and_swap_us:.3} us"))
    }

    pub fn table(&self) -> String {
        let mut columns = vec![column("size", self.results.iter().map(|row| label(row.bytes)))];
        for series in self.figures().flat_map(|figure| self.series(figure)) {
            let cell = |row| (series.value)(row).map(|value| format!("{value:.*}", series.decimals));
            columns.push(column(series.heading, self.results.iter().map(|row| cell(row).unwrap_or_default())));
        }
        let line = |index: usize| columns.iter().map(|column| column[index].as_str()).collect::<String>() + "\n";
        let footnote = self.footnote().map(|text| format!("\n{text}\n")).unwrap_or_default();
        format!("{}\n\n{}{footnote}", self.title(), (0..=self.results.len()).map(line).collect::<String>())
    }

    /// Those that were measured.
    pub fn figures(&self) -> impl Iterator<Item = &'static Figure> {
        FIGURES.iter().filter(|figure| self.series(figure).next().is_some())
    }

    /// Those of a figure that were measured.
    pub fn series(&self, figure: &'static Figure) -> impl Iterator<Item = &'static Series> {
        figure.series.iter().filter(|series| self.results.iter().any(|row| (series.value)(row).is_some()))
    }

    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("all keys are strings") + "\n"
    }
}

/// A heading and its cells, aligned to the right.
fn column(heading: &str, cells: impl Iterator<Item = String>) -> Vec<String> {
    let cells: Vec<_> = std::iter::once(heading.to_owned()).chain(cells).collect();
    let width = 3 + cells.iter().map(String::len).max().unwrap_or(0);
    cells.iter().map(|cell| format!("{cell:>width$}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlap_is_the_hidden_share_of_the_communication() {
        let percent = |both| Overlap::new(40.0, 50.0, both).percent;
        assert_eq!([95.0, 90.0, 60.0, 50.0, 45.0].map(percent), [0.0, 0.0, 75.0, 100.0, 100.0]);
    }

    #[test]
    fn only_what_was_measured_is_shown() {
        let row = Row { bytes: 2048, latency_us: Some(1.5), ..Row::default() };
        let json = serde_json::to_string(&row).unwrap();
        assert_eq!(json, r#"{"bytes":2048,"latency_us":1.5}"#);
        assert_eq!(serde_json::from_str::<Row>(&json).unwrap(), row);
        let report =
            Report::new(Link { channel: "shm".into(), hosts: ["a".into(), "a".into()], ..Link::default() }, vec![row]);
        assert!(
            report.table().ends_with("\n\n    size   latency (us)\n   2 KiB           1.50\n"),
            "{}",
            report.table()
        );
    }
}
