//! The counters that show which paths a job's traffic took.

use std::collections::BTreeMap;

/// Named totals, gathered on request from the plain integers that each part of the engine keeps.
#[derive(Debug, Default)]
pub(crate) struct Counters(pub BTreeMap<String, u64>);

impl Counters {
    pub fn add(&mut self, name: impl Into<String>, amount: u64) {
        *self.0.entry(name.into()).or_default() += amount;
    }

    /// Keeps only the counts of events, for channels that others have replaced.
    pub fn forget_levels(&mut self) {
        self.0.retain(|name, _| ![".rails", ".peers", ".routes"].iter().any(|level| name.ends_with(level)));
    }
}
