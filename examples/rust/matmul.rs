//! Block matrix multiplication, C = A B, whose threads compute while the next block travels.
//!
//! Each rank holds a block of the rows of A, B and C. The blocks of B go round the ranks:
//!
//! ```text
//! start passing this block on, and getting the next ──► threads: C += A[:, block] B[block, :] ──► wait
//! ```
//!
//! Nothing calls MPI during the middle step, so the blocks move meanwhile only if the library moves them by itself.
//! Compare a run with `IRONRAIL_HELPER=0`.

use std::ops::Range;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use ironrail::op::Max;

const LARGEST_ORDER: usize = 32768;
const MOST_THREADS: usize = 256;
/// So many rows of B stay in the cache together.
const TILE: usize = 32;

#[derive(Clone, Copy)]
enum Matrix {
    A,
    B,
    Probe,
}

fn main() -> ironrail::Result<ExitCode> {
    ironrail::run(|world| {
        let (rank, size) = (world.rank(), world.size());
        let Some((order, threads)) = arguments() else {
            if rank == 0 {
                eprintln!("usage: matmul [ORDER [THREADS]], from 1 to {LARGEST_ORDER} and from 1 to {MOST_THREADS}");
            }
            return Ok(ExitCode::from(2));
        };
        let block = |owner: usize| order * (owner % size) / size..order * (owner % size + 1) / size;
        let (a, mut b) = (rows(Matrix::A, block(rank), order), rows(Matrix::B, block(rank), order));
        let (mut c, mut next) = (vec![0.0; a.len()], Vec::new());

        world.barrier()?;
        let (start, mut waited) = (Instant::now(), Duration::ZERO);
        for step in 0..size {
            let computed = world.scope(|scope| {
                if step < size - 1 {
                    next.resize(block(rank + step + 1).len() * order, 0.0);
                    scope.receive(&mut next, (rank + 1) % size, 0)?;
                    scope.send(&b, (rank + size - 1) % size, 0)?;
                }
                let (share, first, b) =
                    (block(rank).len().div_ceil(threads).max(1) * order, block(rank + step).start, &b);
                thread::scope(|workers| {
                    for (c, a) in c.chunks_mut(share).zip(a.chunks(share)) {
                        workers.spawn(move || multiply(c, a, b, first, order));
                    }
                });
                Ok(Instant::now())
            })?;
            waited += computed.elapsed();
            std::mem::swap(&mut b, &mut next);
        }

        let mut times = [start.elapsed(), waited].map(|time| time.as_secs_f64() * 1e3);
        if !is_right(&c, &a, order) {
            return Err("the product is wrong".into());
        }
        world.all_reduce_in_place(&mut times, Max)?;
        if rank == 0 {
            println!("{order} x {order} on {size} ranks of {threads} threads: verified");
            println!("time    {:10.3} ms\nwaiting {:10.3} ms", times[0], times[1]);
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn arguments() -> Option<(usize, usize)> {
    let mut arguments = std::env::args_os().skip(1);
    let mut number = |default, most| match arguments.next() {
        Some(text) => text.to_str()?.trim().parse().ok().filter(|number| (1..=most).contains(number)),
        None => Some(default),
    };
    let numbers = (number(1024, LARGEST_ORDER)?, number(2, MOST_THREADS)?);
    arguments.next().is_none().then_some(numbers)
}

/// Small whole numbers, so that every sum is exact in any order.
fn rows(matrix: Matrix, rows: Range<usize>, order: usize) -> Vec<f64> {
    let row = |row| {
        let mut random = fastrand::Rng::with_seed((matrix as usize * order + row) as u64);
        (0..order).map(move |_| f64::from(random.i8(-7..=8)))
    };
    rows.flat_map(row).collect()
}

/// Adds to some rows of C what is due from the rows of B in `b`, which start at row `first`.
fn multiply(c: &mut [f64], a: &[f64], b: &[f64], first: usize, order: usize) {
    for (index, tile) in b.chunks(TILE * order).enumerate() {
        for (c, a) in c.chunks_mut(order).zip(a.chunks(order)) {
            for (factor, b) in a[first + index * TILE..].iter().zip(tile.chunks(order)) {
                c.iter_mut().zip(b).for_each(|(c, b)| *c += factor * b);
            }
        }
    }
}

/// Freivalds' check of this rank's rows: C x = A (B x), for a vector x with no zeros.
fn is_right(c: &[f64], a: &[f64], order: usize) -> bool {
    let dot = |row: &[f64], vector: &[f64]| row.iter().zip(vector).map(|(a, b)| a * b).sum::<f64>();
    let x: Vec<_> = rows(Matrix::Probe, 0..1, order).iter().map(|entry| entry + 8.0).collect();
    let bx: Vec<_> = (0..order).map(|row| dot(&rows(Matrix::B, row..row + 1, order), &x)).collect();
    c.chunks(order).zip(a.chunks(order)).all(|(c, a)| dot(c, &x) == dot(a, &bx))
}
