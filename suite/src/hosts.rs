//! Changing the two guests for the length of a test.

use std::process::Command;

/// Runs a shell command on both guests when it is made, and another when it is dropped. `$N` is the host's number.
#[must_use]
pub struct HostChange(&'static str);

impl HostChange {
    /// Panics if `make` fails.
    pub fn new(make: &str, undo: &'static str) -> HostChange {
        let change = HostChange(undo);
        assert!(on_both_hosts(make), "{make}");
        change
    }
}

impl Drop for HostChange {
    fn drop(&mut self) {
        assert!(on_both_hosts(self.0) || std::thread::panicking(), "{}", self.0);
    }
}

fn on_both_hosts(line: &str) -> bool {
    let script = format!("N=1; {line} && /job/rsh node2 'N=2; {line}'");
    Command::new("sh").args(["-c", &script]).status().is_ok_and(|status| status.success())
}
