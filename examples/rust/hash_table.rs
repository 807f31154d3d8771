//! A distributed hash table of counters, which every rank reads and updates without the help of any other.
//!
//! The slots are spread over the ranks' windows, and a key lives in the first slot, from its hash on, that has it or
//! is empty. Nothing is ever removed, so two atomic operations are all the locking that an update needs:
//!
//! ```text
//! rank 0                   rank 1                       add   compare-and-swap claims the key's word, or finds
//! [key|count][key|count]   [key|count][  0|    0]             whose it is; then fetch-and-add on its count
//! ```

use std::process::ExitCode;
use std::time::Instant;

use ironrail::op::Sum;
use ironrail::{Communicator, Epoch, Result, Target};

/// Marks a free slot, and so cannot be a key.
const EMPTY: u64 = 0;
/// The words of a slot: its key, and then its count.
const SLOT: usize = 2;
const MOST_KEYS: usize = 1 << 28;

struct Table<'scope, 'env> {
    epoch: Epoch<'scope, 'env, u64>,
    ranks: usize,
    slots_a_rank: usize,
}

impl<'scope, 'env> Table<'scope, 'env> {
    /// Where the key may be, in order: each slot's rank, and its place there.
    fn probes(&self, key: u64) -> impl Iterator<Item = (Target<'scope, 'env, u64>, usize)> {
        let slots = self.ranks * self.slots_a_rank;
        let mixed = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let first = ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 16) as usize % slots;
        let locate = |slot: usize| (self.epoch.target(slot / self.slots_a_rank), slot % self.slots_a_rank * SLOT);
        (first..slots).chain(0..first).map(locate)
    }

    /// Returns whether there was room for the key.
    fn add(&self, key: u64, amount: u64) -> Result<bool> {
        for (target, place) in self.probes(key) {
            let found = target.compare_and_swap(EMPTY, key, place)?;
            if found == EMPTY || found == key {
                return target.fetch_and_op(amount, place + 1, Sum).map(|_| true);
            }
        }
        Ok(false)
    }

    fn get(&self, key: u64) -> Result<Option<u64>> {
        for (target, place) in self.probes(key) {
            match target.load(place)? {
                EMPTY => break,
                found if found == key => return target.load(place + 1).map(Some),
                _ => {}
            }
        }
        Ok(None)
    }
}

fn main() -> Result<ExitCode> {
    ironrail::run(|world| match keys_argument() {
        Some(keys) => fill_and_check(world, keys)?
            .then_some(ExitCode::SUCCESS)
            .ok_or("the table holds wrong keys or counts".into()),
        None => {
            if world.rank() == 0 {
                eprintln!("usage: hash_table [KEYS], where KEYS is a whole number from 1 to {MOST_KEYS}");
            }
            Ok(ExitCode::from(2))
        }
    })
}

fn keys_argument() -> Option<usize> {
    match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => Some(100_000),
        [keys] => keys.to_str()?.trim().parse().ok().filter(|keys| (1..=MOST_KEYS).contains(keys)),
        _ => None,
    }
}

/// Every rank adds to every key, in the same order, so they race to claim each slot and to update each count.
fn fill_and_check(world: &Communicator, keys: usize) -> Result<bool> {
    let (rank, ranks, last) = (world.rank() as u64, world.size(), keys as u64);
    let slots_a_rank = (2 * keys).div_ceil(ranks);
    let window = world.allocate_window::<u64>(SLOT * slots_a_rank)?;

    let (adding, looking, mistakes) = window.lock_all(|epoch| {
        let table = Table { epoch, ranks, slots_a_rank };
        let (start, mut mistakes) = (Instant::now(), 0);
        for key in 1..=last {
            mistakes += usize::from(!table.add(key, key * (rank + 1))?);
        }
        epoch.flush()?;
        let adding = start.elapsed();
        world.barrier()?;

        // As many keys again were never added.
        let start = Instant::now();
        for key in 1..=2 * last {
            let expected = (key <= last).then(|| key * (1..=ranks as u64).sum::<u64>());
            mistakes += usize::from(table.get(key)? != expected);
        }
        Ok((adding, start.elapsed(), mistakes))
    })?;

    let taken = window.into_vec()?.chunks(SLOT).filter(|slot| slot[0] != EMPTY).count();
    if (world.all_reduce_value(mistakes, Sum)?, world.all_reduce_value(taken, Sum)?) != (0, keys) {
        return Ok(false);
    }
    if rank == 0 {
        println!("{keys} keys on {ranks} ranks: verified");
        println!("an update {:10.3} us", adding.as_secs_f64() * 1e6 / keys as f64);
        println!("a look-up {:10.3} us", looking.as_secs_f64() * 1e6 / (2 * keys) as f64);
    }
    Ok(true)
}
