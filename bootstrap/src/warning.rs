//! Telling the user of something that does not stop the job.

use std::fmt::Display;
use std::io::{self, Write};

/// Prints a warning on standard error, in one write, so that ranks do not interleave. A closed stream is no failure.
pub fn warn(sentence: impl Display) {
    let _nowhere_to_report = io::stderr().write_all(format!("ironrail: warning: {sentence}\n").as_bytes());
}
