//! One-sided communication. Rank 0 is the origin; rank 1, the target, waits in MPI and at the end checks its window.

use std::time::Duration;

use clap::ValueEnum;
use ironrail::op::Sum;
use ironrail::{Communicator, Element, Lock, Result, Target, Window};
use serde::{Deserialize, Serialize};

use super::batches::median_seconds;
use super::messages::in_flight;
use super::payload::{check, message, zeroes};
use crate::bench::Error;
use crate::bench::report::{Access, Atomics};

const ORIGIN: usize = 0;
const TARGET: usize = 1;
const WORD: usize = size_of::<u64>();

/// Whose memory a window exposes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Flavour {
    /// The library's, as with MPI_Win_allocate
    Allocate,
    /// The program's, as with MPI_Win_create
    Create,
}

/// What all these measurements share. Each figure takes about `time`.
pub struct Windows<'a, 'mpi> {
    pub world: &'a Communicator<'mpi>,
    pub flavour: Flavour,
    pub time: Duration,
}

impl<'mpi> Windows<'_, 'mpi> {
    pub fn put(&self, size: usize) -> Result<Access, Error> {
        let outgoing = message(size, ORIGIN)?;
        let latency_us = self.putting(size, 1, |window| {
            self.in_one_epoch(window, &mut [], |target, _| target.write(&outgoing, 0).and_then(|()| target.flush()))
        })?;
        let count = in_flight(size);
        let epoch_us = self.putting(size, count, |window| {
            self.micros(&mut [], |_| {
                window.lock(TARGET, Lock::Shared, |target| (0..count).try_for_each(|i| target.put(&outgoing, i * size)))
            })
        })?;
        Ok(Access { latency_us, megabytes_per_second: (count * size) as f64 / epoch_us })
    }

    pub fn get(&self, size: usize) -> Result<Access, Error> {
        let latency_us = self.getting(size, 1, |window, incoming| {
            self.in_one_epoch(window, incoming, |target, incoming| target.read(incoming, 0))
        })?;
        let count = in_flight(size);
        let epoch_us = self.getting(size, count, |window, incoming| {
            self.micros(incoming, |mut room| {
                window.lock(TARGET, Lock::Shared, move |target| {
                    for i in 0..count {
                        target.get(room.split_off_mut(..size).expect("there is room for each"), i * size)?;
                    }
                    Ok(())
                })
            })
        })?;
        Ok(Access { latency_us, megabytes_per_second: (count * size) as f64 / epoch_us })
    }

    /// The microseconds of an exclusive lock, a put and the unlock.
    pub fn locked_put(&self, size: usize) -> Result<f64, Error> {
        let outgoing = message(size, ORIGIN)?;
        self.putting(size, 1, |window| {
            self.micros(&mut [], |_| window.lock(TARGET, Lock::Exclusive, |target| target.put(&outgoing, 0)))
        })
    }

    /// The microseconds of a shared lock, a get and the unlock.
    pub fn locked_get(&self, size: usize) -> Result<f64, Error> {
        self.getting(size, 1, |window, incoming| {
            self.micros(incoming, |room| window.lock(TARGET, Lock::Shared, move |target| target.get(room, 0)))
        })
    }

    /// The microseconds of a sum of 64-bit integers, with its flush, if the size is of whole ones.
    pub fn accumulate(&self, size: usize) -> Result<Option<f64>, Error> {
        if !size.is_multiple_of(WORD) {
            return Ok(None);
        }
        let mut addends = zeroes::<u64>(size / WORD)?;
        addends.iter_mut().zip(1..).for_each(|(addend, value)| *addend = value);
        let (window, mut steps) = (self.open::<u64>(addends.len())?, 0u64);
        let micros = match self.world.rank() {
            ORIGIN => window.lock(TARGET, Lock::Shared, |target| {
                self.micros(&mut [], |_| {
                    steps += 1;
                    target.accumulate(&addends, 0, Sum).and_then(|()| target.flush())
                })
            })?,
            _ => self.follow()?,
        };
        self.world.broadcast(&mut steps, ORIGIN)?;
        let wrong = window.into_vec()?.iter().zip(&addends).position(|(&sum, addend)| sum != addend * steps);
        wrong.map_or(Ok(Some(micros)), |index| Err(Error::Damaged { size, offset: index * WORD }))
    }

    pub fn atomics(&self) -> Result<Atomics, Error> {
        Ok(Atomics {
            fetch_and_add_us: self.counting(|target, _| target.fetch_and_op(1, 0, Sum))?,
            compare_and_swap_us: self.counting(|target, count| target.compare_and_swap(count, count + 1, 0))?,
        })
    }

    /// Times an operation that is given a counter's value, must raise it by one, and returns what it found there.
    fn counting(&self, raise: impl Fn(Target<'_, '_, u64>, u64) -> Result<u64>) -> Result<f64, Error> {
        let (window, mut count, mut is_right) = (self.open(1)?, 0, true);
        let micros = self.in_one_epoch(&window, &mut [], |target, _| {
            is_right &= raise(target, count)? == count;
            count += 1;
            Ok(())
        })?;
        window.free()?;
        if is_right { Ok(micros) } else { Err(Error::Miscounted) }
    }

    /// Times puts into a cleared window, and checks that they have left `count` messages there.
    fn putting(&self, size: usize, count: usize, time: impl FnOnce(&Window<u8>) -> Result<f64>) -> Result<f64, Error> {
        let window = self.open(count * size)?;
        let micros = time(&window)?;
        check(&window.into_vec()?, size, ORIGIN).map(|()| micros)
    }

    /// Times gets from a window of `count` messages, and checks that they have all arrived.
    fn getting(
        &self,
        size: usize,
        count: usize,
        time: impl FnOnce(&Window<u8>, &mut [u8]) -> Result<f64>,
    ) -> Result<f64, Error> {
        let window = self.open(count * size)?;
        if self.world.rank() == TARGET {
            let message = message(size, TARGET)?;
            window.lock(TARGET, Lock::Exclusive, |own| (0..count).try_for_each(|i| own.put(&message, i * size)))?;
        }
        let mut incoming = zeroes(if self.world.rank() == ORIGIN { count * size } else { 0 })?;
        self.world.barrier()?;
        let micros = time(&window, &mut incoming)?;
        window.free()?;
        check(&incoming, size, TARGET).map(|()| micros)
    }

    /// A window with `len` zeroes at the target, and nothing at the origin.
    fn open<T: Element + Default>(&self, len: usize) -> Result<Window<'mpi, T>, Error> {
        let len = if self.world.rank() == TARGET { len } else { 0 };
        Ok(match self.flavour {
            Flavour::Allocate => self.world.allocate_window(len)?,
            Flavour::Create => self.world.create_window(zeroes(len)?)?,
        })
    }

    /// The time of a step that only the origin takes.
    fn micros(&self, incoming: &mut [u8], mut step: impl FnMut(&mut [u8]) -> Result<()>) -> Result<f64> {
        let is_origin = self.world.rank() == ORIGIN;
        let step = |incoming: &mut [u8]| if is_origin { step(incoming) } else { Ok(()) };
        Ok(1e6 * median_seconds(self.world, self.time, incoming, step)?)
    }

    /// The same, under a lock that is held throughout.
    fn in_one_epoch<T: Element>(
        &self,
        window: &Window<T>,
        incoming: &mut [u8],
        mut step: impl FnMut(Target<'_, '_, T>, &mut [u8]) -> Result<()>,
    ) -> Result<f64> {
        match self.world.rank() {
            ORIGIN => window.lock(TARGET, Lock::Shared, |target| self.micros(incoming, |room| step(target, room))),
            _ => self.follow(),
        }
    }

    /// The target's part. It takes no lock, which would draw the lock over to its own host's CPUs.
    fn follow(&self) -> Result<f64> {
        self.micros(&mut [], |_| Ok(()))
    }
}
