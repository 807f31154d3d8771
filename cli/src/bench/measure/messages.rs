//! Latency and bandwidth.
//!
//! ```text
//! ping-pong   0 ──► 1        stream   0 ──► ──► ──► ──► 1      a window of messages,
//!             0 ◄── 1                 0 ◄────────────── 1      then an empty reply
//! ```

use std::time::Duration;

use ironrail::Communicator;

use super::TAG;
use super::batches::median_seconds;
use super::payload::{check, message, zeroes};
use crate::bench::Error;
use crate::bench::report::Stream;

/// A window is cut short at this many bytes, or at `LONGEST_WINDOW` messages.
const WINDOW_BYTES: usize = 2 << 20;
const LONGEST_WINDOW: usize = 64;

/// How many transfers of this size a stream starts before it waits.
pub fn in_flight(size: usize) -> usize {
    (WINDOW_BYTES / size.max(1)).clamp(1, LONGEST_WINDOW)
}

/// Half a round trip, in microseconds.
pub fn latency(world: &Communicator, size: usize, time: Duration) -> Result<f64, Error> {
    let (leads, other) = (world.rank() == 0, 1 - world.rank());
    let (outgoing, mut incoming) = (message(size, world.rank())?, zeroes(size)?);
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
    Ok(round_trip / 2.0 * 1e6)
}

pub fn stream(world: &Communicator, size: usize, time: Duration) -> Result<Stream, Error> {
    let (leads, other) = (world.rank() == 0, 1 - world.rank());
    let window = in_flight(size);
    let outgoing = message(if leads { size } else { 0 }, world.rank())?;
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
    Ok(Stream { megabytes_per_second, messages_per_second, window })
}
