//! How much of a transfer is hidden behind computation. Rank 0 computes, and rank 1 waits in MPI.
//!
//! ```text
//! rank 0   order ─┐   ┌─► │ start its half, go ─┐  compute  wait │        the bars are what is timed
//! rank 1          └─► ready                     └─► its half
//! ```
//!
//! Rank 1 starts only when rank 0 has, so the two halves meet after rank 0 has left MPI. That is the hard order: in the
//! other, the call that starts a transfer can often hand all of it to the adapter.

use std::hint::black_box;
use std::time::{Duration, Instant};

use ironrail::{Communicator, Result};

use super::TAG;
use super::batches::{FEWEST_BATCHES, median};
use super::payload::{check, message, zeroes};
use crate::bench::Error;
use crate::bench::report::Overlap;

/// The tag of all but the transfer itself.
const CONTROL: u32 = TAG + 1;
/// The computation's time over the communication's. If it were the shorter, it could not hide all of the other.
const MARGIN: f64 = 1.1;
/// Bounds the memory for samples.
const MOST_ROUNDS: usize = 1 << 16;

/// The part that rank 0 plays in the transfer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Sender,
    Receiver,
}

/// Only rank 0 gets a figure.
pub fn at(side: Side, world: &Communicator, size: usize, time: Duration) -> Result<Option<Overlap>, Error> {
    let sends = (world.rank() == 0) == (side == Side::Sender);
    let mut half = Half { world, sends, buffer: if sends { message(size, world.rank())? } else { zeroes(size)? } };
    let overlap = if world.rank() == 0 { Some(half.lead(time)?) } else { half.follow().map(|()| None)? };
    if !sends {
        check(&half.buffer, size, 1 - world.rank())?;
    }
    Ok(overlap)
}

/// One rank's half of the transfer.
struct Half<'a, 'world> {
    world: &'a Communicator<'world>,
    sends: bool,
    buffer: Vec<u8>,
}

/// Which transfer comes next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    Timed,
    /// The last. It goes into a cleared buffer.
    Checked,
}

impl Half<'_, '_> {
    fn lead(&mut self, time: Duration) -> Result<Overlap> {
        // The first transfer makes the connection and touches the memory.
        self.transfer(Order::Timed, 0)?;
        let estimate = rounds(1, time / 8, || self.transfer(Order::Timed, 0))?;
        let mut work = work_lasting(MARGIN * median(estimate));
        let mut times = self.medians(work, time * 7 / 8)?;
        // A machine that has since sped up gets one more try, with more work.
        if let [communication, computation, _] = times
            && computation < communication
        {
            work = work_lasting(MARGIN * communication).max((MARGIN * work as f64) as u64);
            times = self.medians(work, time * 7 / 8)?;
        }
        self.transfer(Order::Checked, work)?;
        let [communication, computation, both] = times.map(|seconds| seconds * 1e6);
        Ok(Overlap::new(communication, computation, both))
    }

    /// The seconds of the communication, the computation and both. They take turns, so that drift treats them alike.
    fn medians(&mut self, work: u64, time: Duration) -> Result<[f64; 3]> {
        let samples = rounds(FEWEST_BATCHES, time, || {
            Ok([self.transfer(Order::Timed, 0)?, seconds_of(work), self.transfer(Order::Timed, work)?])
        })?;
        Ok([0, 1, 2].map(|part| median(samples.iter().map(|sample| sample[part]).collect())))
    }

    /// The seconds that a transfer takes, with so much work between its start and its wait.
    fn transfer(&mut self, order: Order, work: u64) -> Result<f64> {
        let Half { world, sends, .. } = *self;
        self.prepare(order);
        // The exchange also wakes a rank that fell asleep while we computed.
        world.send(&(order as u8), 1, CONTROL)?;
        world.receive(&mut [0u8; 0], 1, CONTROL)?;
        let start = Instant::now();
        world.scope(|scope| {
            if sends {
                scope.send(&self.buffer, 1, TAG)?;
            } else {
                scope.receive(&mut self.buffer, 1, TAG)?;
            }
            world.send(&[0u8; 0], 1, CONTROL)?;
            compute(work);
            Ok(())
        })?;
        Ok(start.elapsed().as_secs_f64())
    }

    fn follow(&mut self) -> Result<()> {
        loop {
            let (code, _) = self.world.receive_value::<u8>(0, CONTROL)?;
            let order = if code == Order::Checked as u8 { Order::Checked } else { Order::Timed };
            self.prepare(order);
            self.world.send(&[0u8; 0], 0, CONTROL)?;
            self.world.receive(&mut [0u8; 0], 0, CONTROL)?;
            if self.sends {
                self.world.send(&self.buffer, 0, TAG)?;
            } else {
                self.world.receive(&mut self.buffer, 0, TAG)?;
            }
            if order == Order::Checked {
                return Ok(());
            }
        }
    }

    fn prepare(&mut self, order: Order) {
        if order == Order::Checked && !self.sends {
            self.buffer.fill(0);
        }
    }
}

/// Takes samples for about `time`.
fn rounds<T>(fewest: usize, time: Duration, mut sample: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < fewest || (start.elapsed() < time && samples.len() < MOST_ROUNDS) {
        samples.push(sample()?);
    }
    Ok(samples)
}

/// A fixed amount of work, in registers. A spin on the clock would hide the time that a transfer steals from it.
#[inline(never)]
fn compute(work: u64) {
    let step = |state: u64, _| (state ^ state >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    black_box((0..black_box(work)).fold(black_box(1), step));
}

fn seconds_of(work: u64) -> f64 {
    let start = Instant::now();
    compute(work);
    start.elapsed().as_secs_f64()
}

/// The work that takes at least about so long.
fn work_lasting(seconds: f64) -> u64 {
    // An interruption only ever makes a trial longer, so the shortest is the truest.
    let shortest = |work| (0..FEWEST_BATCHES).map(|_| seconds_of(work)).fold(f64::INFINITY, f64::min);
    let mut work = 1 << 12;
    loop {
        let took = shortest(work);
        if took >= seconds / 64.0 && took > 0.0 {
            return (work as f64 * seconds / took).ceil() as u64;
        }
        work *= 2;
    }
}
