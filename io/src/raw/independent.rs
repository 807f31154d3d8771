//! A rank's own reads and writes.
//!
//! A read of many close runs takes them from longer reads. A write never does the like: to write a gap back, it would have to
//! lock others out of it.

use std::ops::Range;
use std::slice;

use ironrail::Result;

use super::job::Job;
use super::storage::Storage;
use super::{Direction, zeros};

/// Of a stage or a sieve, which should stay in the cache.
const PIECE: usize = 256 << 10;

/// Reading so many bytes in vain costs about as much as a system call.
const SIEVED_STRIDE: usize = 8 << 10;

/// Says how many bytes have moved.
pub(super) fn run(job: &Job) -> Result<usize> {
    let (buffer, storage) = (job.cargo.buffer, &job.common.storage);
    let mut stage = zeros(if buffer.contiguous().is_some() { 0 } else { PIECE.min(buffer.len()) })?;
    let (span, count) = (job.view.span(job.bytes()), job.view.run_count(job.bytes()));
    let mut sieve = Sieve {
        storage,
        end: if count > 1 && span.len() / count < SIEVED_STRIDE { span.end } else { 0 },
        start: 0,
        bytes: Vec::new(),
    };
    let mut done = 0;
    while done < buffer.len() {
        let len = if stage.is_empty() { buffer.len() } else { stage.len().min(buffer.len() - done) };
        let (piece, runs) = (
            buffer.contiguous().unwrap_or(stage.as_mut_ptr()),
            job.view.runs(job.start + done..job.start + done + len),
        );
        // SAFETY: the cargo's memory is the job's to use, and a piece is all of that or lies in the stage.
        let moved = unsafe {
            match job.direction() {
                Direction::Write => {
                    if !stage.is_empty() {
                        buffer.pack(done, piece, len);
                    }
                    write(storage, runs, slice::from_raw_parts(piece, len))?
                }
                Direction::Read => {
                    let moved = sieve.read(runs, slice::from_raw_parts_mut(piece, len))?;
                    if !stage.is_empty() {
                        buffer.unpack(done, piece, moved);
                    }
                    moved
                }
            }
        };
        done += moved;
        if moved < len {
            break;
        }
    }
    Ok(done)
}

fn write(storage: &Storage, mut runs: impl Iterator<Item = Range<usize>>, bytes: &[u8]) -> Result<usize> {
    runs.try_fold(0, |done, run| storage.write(&bytes[done..][..run.len()], run.start).map(|()| done + run.len()))
}

struct Sieve<'a> {
    storage: &'a Storage,
    /// Nothing is read ahead from here on.
    end: usize,
    /// Where `bytes` are from.
    start: usize,
    bytes: Vec<u8>,
}

impl Sieve<'_> {
    /// Stops at the first byte that the file lacks.
    fn read(&mut self, runs: impl Iterator<Item = Range<usize>>, room: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        for run in runs {
            let len = self.fetch(run.start, &mut room[done..][..run.len()])?;
            done += len;
            if len < run.len() {
                break;
            }
        }
        Ok(done)
    }

    fn fetch(&mut self, at: usize, room: &mut [u8]) -> Result<usize> {
        if at >= self.end || room.len() >= SIEVED_STRIDE {
            return self.storage.read(room, at);
        }
        if at < self.start || at + room.len() > self.start + self.bytes.len() {
            self.bytes.resize(PIECE.min(self.end - at), 0);
            let len = self.storage.read(&mut self.bytes, at)?;
            self.bytes.truncate(len);
            self.start = at;
        }
        let found = &self.bytes[at - self.start..];
        let len = found.len().min(room.len());
        room[..len].copy_from_slice(&found[..len]);
        Ok(len)
    }
}
