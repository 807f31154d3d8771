//! What can be asked at any time, with or without a runtime.

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

/// The name of this host.
///
/// ```
/// assert!(!ironrail::processor_name().is_empty());
/// ```
pub fn processor_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The library's name and version.
pub const fn library_version() -> &'static str {
    concat!("Ironrail ", env!("CARGO_PKG_VERSION"))
}

/// Seconds on a clock that never goes back, and that the ranks of one host share.
pub fn wtime() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

/// The resolution of [`wtime`], in seconds.
pub fn wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}
