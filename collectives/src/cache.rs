//! The schedules that a team has used lately.

use std::sync::Arc;

use crate::algorithm::{Algorithm, Seat};
use crate::schedule::Schedule;

/// A loop seldom holds more kinds of collective. Each root counts as a kind, so there must be a bound.
const CAPACITY: usize = 16;

/// Schedules, the newest first.
#[derive(Default)]
pub(crate) struct Cache(Vec<(Algorithm, Arc<Schedule>)>);

impl Cache {
    #[inline]
    pub fn get(&mut self, algorithm: Algorithm, seat: Seat) -> &Arc<Schedule> {
        match self.0.iter().position(|(cached, _)| *cached == algorithm) {
            Some(index) => &self.0[index].1,
            None => self.insert(algorithm, seat),
        }
    }

    #[cold]
    fn insert(&mut self, algorithm: Algorithm, seat: Seat) -> &Arc<Schedule> {
        self.0.truncate(CAPACITY - 1);
        self.0.insert(0, (algorithm, Arc::new(algorithm.schedule(seat))));
        &self.0[0].1
    }
}
