//! The measurements. Both ranks run this, and rank 0's clock decides how long.
//!
//! ```text
//! ping-pong   0 ──► 1        stream   0 ──► ──► ──► ──► 1      a window of messages,
//!             0 ◄── 1                 0 ◄────────────── 1      then an empty reply
//! ```

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ironrail::Communicator;
use ironrail_bootstrap::ChannelKind;

use super::Error;
use super::present::Event;
use super::report::{Link, Row};

const TAG: u32 = 0;
/// A window is cut short at this many bytes, or at `LONGEST_WINDOW` messages.
const WINDOW_BYTES: usize = 2 << 20;
const LONGEST_WINDOW: usize = 64;
/// How many batches should fit in a measurement's time...
const BATCHES: u32 = 16;
/// ...and how many are run even if they do not.
const FEWEST_BATCHES: usize = 3;

/// Measures each size for about `time`. Only rank 0's events hold the real figures.
pub fn all(
    world: &Communicator,
    sizes: &[usize],
    time: Duration,
    report: &mut dyn FnMut(Event) -> Result<(), Error>,
) -> Result<(), Error> {
    for &size in sizes {
        report(Event::Row(row(world, size, time / 2)?))?;
    }
    let (mine, other) = (ironrail::processor_name(), 1 - world.rank());
    let (theirs, _) = world.scope(|scope| {
        scope.send(&mine, other, TAG)?;
        world.receive_vec::<u8>(other, TAG)
    })?;
    let hosts = [mine, String::from_utf8_lossy(&theirs).into_owned()];
    report(Event::Link(Link { channel: channels_used(&world.counters()), hosts }))
}

fn channels_used(counters: &BTreeMap<String, u64>) -> String {
    let names = ChannelKind::ALL.iter().map(ChannelKind::to_string);
    names
        .filter(|name| counters.get(&format!("{name}.messages")).is_some_and(|&sent| sent > 0))
        .collect::<Vec<_>>()
        .join("+")
}

fn row(world: &Communicator, size: usize, time: Duration) -> Result<Row, Error> {
    let (leads, other) = (world.rank() == 0, 1 - world.rank());
    let window = (WINDOW_BYTES / size.max(1)).clamp(1, LONGEST_WINDOW);
    let mut outgoing = zeroes(size)?;
    outgoing.iter_mut().enumerate().for_each(|(offset, byte)| *byte = pattern(world.rank(), offset));

    let mut incoming = zeroes(size)?;
    let round_trip = median_seconds(world, time, &mut incoming, |incoming| {
        if leads {
            world.send(&outgoing, other, TAG)?;
            world.receive(incoming, other, TAG).map(drop)
        } else {
            world.receive(incoming, other, TAG)?;
            world.send(&outgoing, other, TAG)
        }
    })?;
    check(&incoming, size, other)?;
    drop(incoming);

    let mut incoming = zeroes(if leads { 0 } else { window * size })?;
    let each_window = median_seconds(world, time, &mut incoming, |mut room| {
        world.scope(|scope| {
            for _ in 0..window {
                if leads {
                    scope.send(&outgoing, other, TAG)?;
                } else {
                    scope.receive(room.split_off_mut(..size).expect("there is room for a window"), other, TAG)?;
                }
            }
            Ok(())
        })?;
        if leads { world.receive(&mut [0u8; 0], other, TAG).map(drop) } else { world.send(&[0u8; 0], other, TAG) }
    })?;
    check(&incoming, size, other)?;

    let messages_per_second = window as f64 / each_window;
    let megabytes_per_second = messages_per_second * size as f64 / 1e6;
    Ok(Row { bytes: size, latency_us: round_trip / 2.0 * 1e6, megabytes_per_second, messages_per_second, window })
}

/// The time that `step` takes. It leaves in `incoming` only what the last batch wrote there.
fn median_seconds(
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
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}

fn zeroes(len: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| Error::Memory(len))?;
    bytes.resize(len, 0);
    Ok(bytes)
}

/// Never zero, and with no short period, so that a piece which is lost or misplaced shows.
fn pattern(sender: usize, offset: usize) -> u8 {
    let mixed = (2 * offset as u64 + sender as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed >> 56) as u8).max(1)
}

/// Checks messages of `size` bytes that lie end to end.
fn check(messages: &[u8], size: usize, sender: usize) -> Result<(), Error> {
    let damage = |message: &[u8]| message.iter().enumerate().position(|(at, &byte)| byte != pattern(sender, at));
    messages.chunks(size.max(1)).find_map(damage).map_or(Ok(()), |offset| Err(Error::Damaged { size, offset }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_finds_lost_and_misplaced_bytes() {
        let message: Vec<_> = (0..8192).map(|offset| pattern(1, offset)).collect();
        let mut window = message.repeat(2);
        assert!(check(&window, 8192, 1).is_ok());
        assert!(check(&window, 8192, 0).is_err());
        window[8192 + 5] = 0;
        assert!(matches!(check(&window, 8192, 1), Err(Error::Damaged { offset: 5, .. })));
        assert!(check(&[&message[4096..], &message[..4096]].concat(), 8192, 1).is_err());
    }
}
