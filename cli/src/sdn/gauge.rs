//! How much of each link other traffic takes: what the ports have counted, less what the job's steps explain.

use std::time::Instant;

use super::routing::Loads;
use super::topology::LinkId;

/// Headers and acknowledgements add up to one part in so many.
const OVERHEAD: u64 = 6;

pub struct Gauge {
    /// Tenths, by link.
    pub taken: Vec<u8>,
    meters: Vec<Meter>,
}

#[derive(Clone, Default)]
struct Meter {
    last: Option<(Instant, u64)>,
    /// Bytes of the job's that are yet to be counted.
    expected: u64,
    /// Those of its latest step, which alone can still be on their way at a reading.
    latest: u64,
}

impl Gauge {
    pub fn new(links: usize) -> Gauge {
        Gauge { taken: vec![0; links], meters: vec![Meter::default(); links] }
    }

    /// The job begins a step with these loads.
    pub fn expect(&mut self, loads: &Loads) {
        for (&link, &bytes) in loads {
            let meter = &mut self.meters[link];
            meter.latest = bytes.saturating_add(bytes / OVERHEAD);
            meter.expected = meter.expected.saturating_add(meter.latest);
        }
    }

    /// Takes the count of bytes that a link of this rate has sent. Says whether its share has changed.
    pub fn read(&mut self, link: LinkId, rate: u64, now: Instant, count: u64) -> bool {
        let meter = &mut self.meters[link];
        let Some((then, before)) = meter.last.replace((now, count)) else { return false };
        let sent = count.saturating_sub(before);
        let others = sent.saturating_sub(meter.expected);
        meter.expected = meter.expected.saturating_sub(sent).min(meter.latest);
        let tenths = (80.0 * others as f64 / (rate as f64 * (now - then).as_secs_f64())).min(10.0) as u8;
        std::mem::replace(&mut self.taken[link], tenths) != tenths
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_jobs_own_bytes_do_not_count_however_long_they_take() {
        let (mut gauge, start) = (Gauge::new(1), Instant::now());
        gauge.read(0, 8000, start, 50);
        gauge.expect(&Loads::from([(0, 1800)]));
        for (second, count, tenths) in [(1, 1050, 0), (2, 2050, 0), (3, 2750, 6), (4, 0, 0)] {
            gauge.read(0, 8000, start + Duration::from_secs(second), count);
            assert_eq!(gauge.taken, [tenths], "after {second} s");
        }
    }
}
