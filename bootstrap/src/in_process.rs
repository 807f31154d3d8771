//! A job whose ranks are threads of one process.

use std::collections::{HashMap, hash_map::Entry};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::job::{BARRIER_TICK, check_key};
use crate::{Error, HostId, Job, exit};

/// Makes a job with one rank for each element of `hosts`, where rank `r` pretends to be on host `hosts[r]`.
///
/// Give each rank to a thread. A value stays hidden until the barrier after it, as the strictest launcher would keep
/// it. Dropping a rank fails the barriers that need it, so one thread's panic does not hang the others. An abort ends
/// the process.
///
/// ```
/// let ranks = ironrail_bootstrap::in_process(&[0, 1, 0]);
/// assert_eq!(ranks[2].neighbours(), [0, 2]);
/// ```
pub fn in_process(hosts: &[u32]) -> Vec<Arc<dyn Job>> {
    let mut residents = HashMap::<u32, Vec<u32>>::new();
    for (rank, &host) in (0..).zip(hosts) {
        residents.entry(host).or_default().push(rank);
    }
    let shared = Arc::new(Shared { hosts: hosts.to_vec(), residents, state: Mutex::default(), wake: Condvar::new() });
    (0..hosts.len() as u32).map(|rank| Arc::new(ThreadRank { rank, shared: shared.clone() }) as Arc<dyn Job>).collect()
}

struct Shared {
    hosts: Vec<u32>,
    residents: HashMap<u32, Vec<u32>>,
    state: Mutex<State>,
    wake: Condvar,
}

#[derive(Default)]
struct State {
    values: HashMap<(u32, String), Published>,
    /// How many barriers have completed.
    epoch: u64,
    waiting: usize,
    departed: Option<u32>,
}

struct Published {
    epoch: u64,
    value: Vec<u8>,
}

struct ThreadRank {
    rank: u32,
    shared: Arc<Shared>,
}

impl Job for ThreadRank {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.shared.hosts.len() as u32
    }

    fn app_number(&self) -> u32 {
        0
    }

    fn host_of(&self, rank: u32) -> HostId {
        HostId(self.shared.hosts[rank as usize])
    }

    fn neighbours(&self) -> &[u32] {
        &self.shared.residents[&self.host_of(self.rank).0]
    }

    fn publish(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        check_key(key)?;
        let mut state = self.shared.state.lock();
        let epoch = state.epoch;
        let Entry::Vacant(entry) = state.values.entry((self.rank, key.to_owned())) else {
            return Err(Error::DuplicateKey { key: key.to_owned() });
        };
        entry.insert(Published { epoch, value: value.to_vec() });
        Ok(())
    }

    fn barrier(&self, meanwhile: &mut dyn FnMut()) -> Result<(), Error> {
        let mut state = self.shared.state.lock();
        let epoch = state.epoch;
        state.waiting += 1;
        if state.waiting == self.shared.hosts.len() && state.departed.is_none() {
            state.waiting = 0;
            state.epoch += 1;
            self.shared.wake.notify_all();
        }
        while state.epoch == epoch {
            if let Some(rank) = state.departed {
                return Err(Error::RankLeft { rank });
            }
            if self.shared.wake.wait_for(&mut state, BARRIER_TICK).timed_out() {
                MutexGuard::unlocked(&mut state, &mut *meanwhile);
            }
        }
        Ok(())
    }

    fn lookup(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>, Error> {
        check_key(key)?;
        let state = self.shared.state.lock();
        let visible = state.values.get(&(rank, key.to_owned())).filter(|published| published.epoch < state.epoch);
        Ok(visible.map(|published| published.value.clone()))
    }

    fn abort(&self, code: i32, message: &str) -> ! {
        exit::abort(code, message, |_| {})
    }

    fn finalize(&self) -> Result<(), Error> {
        Ok(())
    }
}

impl Drop for ThreadRank {
    fn drop(&mut self) {
        self.shared.state.lock().departed.get_or_insert(self.rank);
        self.shared.wake.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_appear_at_the_barrier_and_not_before() {
        std::thread::scope(|scope| {
            for job in in_process(&[0, 0, 1]) {
                scope.spawn(move || {
                    job.publish("card", &[job.rank() as u8]).unwrap();
                    assert_eq!(job.lookup(job.rank(), "card").unwrap(), None);
                    job.barrier(&mut || assert_eq!(job.lookup(0, "other").unwrap(), None)).unwrap();
                    for rank in 0..3 {
                        assert_eq!(job.lookup(rank, "card").unwrap(), Some(vec![rank as u8]));
                    }
                });
            }
        });
    }

    #[test]
    fn a_dropped_rank_fails_the_barrier() {
        let mut jobs = in_process(&[0, 0]);
        let mut last = jobs.pop();
        assert!(matches!(jobs[0].barrier(&mut || drop(last.take())), Err(Error::RankLeft { rank: 1 })));
    }

    #[test]
    fn bad_and_repeated_keys_are_refused() {
        let job = &in_process(&[0])[0];
        assert!(matches!(job.publish("a b", b""), Err(Error::BadKey { .. })));
        job.publish("a", b"").unwrap();
        assert!(matches!(job.publish("a", b""), Err(Error::DuplicateKey { .. })));
    }
}
