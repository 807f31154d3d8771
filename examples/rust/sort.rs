//! Parallel odd-even transposition sort, checked against the standard library's sort and timed beside it.
//!
//! Each rank sorts a block. Then, in each of p phases, neighbours merge their blocks, and the lower rank keeps the
//! smaller keys:
//!
//! ```text
//! even phases   0 ◄► 1    2 ◄► 3    4
//! odd phases    0    1 ◄► 2    3 ◄► 4
//! ```
//!
//! p phases are only sure to be enough if the blocks are equal. So the blocks are filled from rank 0 up, and the last
//! ones may be short or empty: they act as full blocks padded with infinite keys, which never move.

use std::process::ExitCode;
use std::time::Instant;

use ironrail::Communicator;

fn main() -> ironrail::Result<ExitCode> {
    ironrail::run(|world| {
        let leads = world.rank() == 0;
        let Some(length) = length_argument() else {
            if leads {
                eprintln!("usage: sort [LENGTH], where LENGTH is a whole number from 0 to {}", i32::MAX);
            }
            return Ok(ExitCode::from(2));
        };
        let mut random = fastrand::Rng::with_seed(1);
        let mut keys: Vec<u32> = (0..if leads { length } else { 0 }).map(|_| random.u32(..)).collect();
        let mut expected = keys.clone();

        world.barrier()?;
        let start = Instant::now();
        parallel_sort(world, &mut keys, length)?;
        let parallel = start.elapsed();

        let start = Instant::now();
        expected.sort_unstable();
        let sequential = start.elapsed();
        if keys != expected {
            return Err("the parallel sort gave a wrong result".into());
        }
        if leads {
            println!("{length} keys on {} ranks: verified", world.size());
            println!("parallel   {:10.3} ms", parallel.as_secs_f64() * 1e3);
            println!("sequential {:10.3} ms", sequential.as_secs_f64() * 1e3);
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn length_argument() -> Option<usize> {
    match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => Some(4_000_000),
        [length] => length.to_str()?.trim().parse::<i32>().ok()?.try_into().ok(),
        _ => None,
    }
}

/// Sorts the `length` keys that rank 0 holds.
fn parallel_sort(world: &Communicator, keys: &mut [u32], length: usize) -> ironrail::Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let full = length.div_ceil(size);
    let counts: Vec<usize> = (0..size).map(|rank| length.saturating_sub(rank * full).min(full)).collect();
    let (mut mine, mut kept, mut room) = (vec![0; counts[rank]], vec![0; counts[rank]], vec![0; full]);

    world.scatter_varying(keys, &counts, &mut mine, 0)?;
    mine.sort_unstable();
    for phase in 0..size {
        let partner = if (rank + phase).is_multiple_of(2) { Some(rank + 1) } else { rank.checked_sub(1) };
        let Some(partner) = partner.filter(|&partner| partner < size) else { continue };
        let theirs = &mut room[..counts[partner]];
        world.send_receive(&mine, partner, 0, theirs, partner, 0)?;
        if rank < partner {
            keep_smallest(&mut kept, &mine, theirs);
        } else {
            keep_largest(&mut kept, &mine, theirs);
        }
        std::mem::swap(&mut mine, &mut kept);
    }
    world.gather_varying(&mine, keys, &counts, 0)
}

/// Fills `kept`, which is as long as `mine`, with the smallest keys of two sorted blocks.
fn keep_smallest(kept: &mut [u32], mine: &[u32], theirs: &[u32]) {
    let (mut i, mut j) = (0, 0);
    for key in kept {
        // Counting instead of branching matters here: no processor can predict which key is smaller.
        let (own, other) = (mine[i], theirs.get(j).copied().unwrap_or(u32::MAX));
        *key = own.min(other);
        i += usize::from(own <= other);
        j += usize::from(own > other);
    }
}

/// The same for the largest.
fn keep_largest(kept: &mut [u32], mine: &[u32], theirs: &[u32]) {
    let (mut i, mut j) = (mine.len(), theirs.len());
    for key in kept.iter_mut().rev() {
        let (own, other) = (mine[i - 1], theirs[..j].last().copied().unwrap_or(u32::MIN));
        *key = own.max(other);
        i -= usize::from(own >= other);
        j -= usize::from(own < other);
    }
}
