//! The schedules that a team has used lately.

use std::sync::Arc;

use crate::algorithm::Recipe;
use crate::schedule::Schedule;

/// A loop seldom holds more kinds of collective. Each root counts as a kind, so there must be a bound.
const CAPACITY: usize = 16;

/// Schedules, the newest first.
#[derive(Default)]
pub(crate) struct Cache(Vec<(Recipe, Arc<Schedule>)>);

impl Cache {
    #[inline]
    pub fn get(&mut self, recipe: Recipe, build: impl FnOnce() -> Schedule) -> &Arc<Schedule> {
        match self.0.iter().position(|(cached, _)| *cached == recipe) {
            Some(index) => &self.0[index].1,
            None => self.insert(recipe, build()),
        }
    }

    #[cold]
    fn insert(&mut self, recipe: Recipe, schedule: Schedule) -> &Arc<Schedule> {
        self.0.truncate(CAPACITY - 1);
        self.0.insert(0, (recipe, Arc::new(schedule)));
        &self.0[0].1
    }
}
