//! Times a step that both ranks take, in batches. Rank 0's clock decides how many.

use std::time::{Duration, Instant};

use ironrail::Communicator;

/// How many batches should fit in a measurement's time...
const BATCHES: u32 = 16;
/// ...and how many are run even if they do not.
pub const FEWEST_BATCHES: usize = 3;

/// The time that `step` takes. It leaves in `incoming` only what the last batch wrote there.
pub fn median_seconds(
    world: &Communicator,
    time: Duration,
    incoming: &mut [u8],
    mut step: impl FnMut(&mut [u8]) -> ironrail::Result<()>,
) -> ironrail::Result<f64> {
    // The first step makes the connection and touches the memory.
    step(incoming)?;
    let started = Instant::now();
    let (mut steps, mut samples) = (1u64, Vec::new());
    while steps > 0 {
        incoming.fill(0);
        world.barrier()?;
        let start = Instant::now();
        (0..steps).try_for_each(|_| step(incoming))?;
        let elapsed = start.elapsed();
        samples.push(elapsed.as_secs_f64() / steps as f64);

        let mut next = steps;
        if elapsed < time / BATCHES {
            next *= 2;
        } else if samples.len() >= FEWEST_BATCHES && started.elapsed() >= time {
            next = 0;
        }
        world.broadcast(&mut next, 0)?;
        if next > steps {
            // A batch that was too short to time only served to warm up.
            samples.clear();
        }
        steps = next;
    }
    Ok(median(samples))
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
