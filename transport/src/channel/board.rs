//! What a channel under test needs of a launcher.

use std::cell::Cell;
use std::sync::Arc;

use ironrail_bootstrap::{Error, HostId, Job};
use parking_lot::Mutex;

thread_local! {
    /// How often the ranks of this thread have asked their launcher.
    pub static LOOKUPS: Cell<u64> = const { Cell::new(0) };
}

/// A job with no barriers, so that it needs no threads.
pub struct Board {
    rank: u32,
    cards: Arc<Mutex<Vec<Option<Vec<u8>>>>>,
}

impl Board {
    pub fn jobs(size: u32) -> Vec<Arc<dyn Job>> {
        let cards = Arc::new(Mutex::new(vec![None; size as usize]));
        (0..size).map(|rank| Arc::new(Board { rank, cards: cards.clone() }) as _).collect()
    }
}

impl Job for Board {
    fn rank(&self) -> u32 {
        self.rank
    }
    fn size(&self) -> u32 {
        self.cards.lock().len() as u32
    }
    fn publish(&self, _: &str, card: &[u8]) -> Result<(), Error> {
        self.cards.lock()[self.rank as usize] = Some(card.to_vec());
        Ok(())
    }
    fn lookup(&self, rank: u32, _: &str) -> Result<Option<Vec<u8>>, Error> {
        LOOKUPS.set(LOOKUPS.get() + 1);
        Ok(self.cards.lock()[rank as usize].clone())
    }
    fn app_number(&self) -> u32 {
        unreachable!("the channel only publishes and looks up")
    }
    fn host_of(&self, _: u32) -> HostId {
        unreachable!("the channel only publishes and looks up")
    }
    fn neighbours(&self) -> &[u32] {
        unreachable!("the channel only publishes and looks up")
    }
    fn barrier(&self, _: &mut dyn FnMut()) -> Result<(), Error> {
        unreachable!("the channel only publishes and looks up")
    }
    fn abort(&self, _: i32, _: &str) -> ! {
        unreachable!("the channel only publishes and looks up")
    }
    fn finalize(&self) -> Result<(), Error> {
        unreachable!("the channel only publishes and looks up")
    }
}
