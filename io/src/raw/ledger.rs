//! What the ranks of a file share: one word, which is the shared pointer, and its lock, which is atomic mode's.

use ironrail::Result;
use ironrail::raw::bridge::{data, data_mut};
use ironrail::raw::{
    Access, Accumulation, Assertions, Comm, Destination, LockKind, Operator, Target, Window, WindowMemory,
};
use parking_lot::Mutex;

const KEEPER: Destination = Destination::Rank(0);

/// The mutex is there because a process holds a window's lock once at a time.
pub(super) struct Ledger(Mutex<Word>);

enum Word {
    /// The file has one rank.
    Own(i64),
    Shared(Box<Window>),
}

#[derive(Clone, Copy)]
pub(super) enum Change {
    Add(i64),
    Set(i64),
}

impl Ledger {
    /// Collective. The word has no value until it is set.
    pub fn new(comm: &Comm) -> Result<Ledger> {
        if comm.size() == 1 {
            return Ok(Ledger(Mutex::new(Word::Own(0))));
        }
        let memory = WindowMemory::Allocated(if comm.rank() == 0 { size_of::<i64>() as i64 } else { 0 });
        // SAFETY: no memory is given.
        Ok(Ledger(Mutex::new(Word::Shared(unsafe { comm.new_window(Ok(memory), 1, None) }?.into()))))
    }

    /// Gives the value before the change.
    pub fn change(&self, change: Change) -> Result<i64> {
        match (&mut *self.0.lock(), change) {
            (Word::Own(word), Change::Add(step)) => Ok(std::mem::replace(word, word.wrapping_add(step))),
            (Word::Own(word), Change::Set(value)) => Ok(std::mem::replace(word, value)),
            (Word::Shared(window), _) => locked(window, change, Ok),
        }
    }

    /// Runs `work` while no other thread or rank runs any.
    pub fn exclusively<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        match &*self.0.lock() {
            Word::Own(_) => work(),
            Word::Shared(window) => locked(window, Change::Add(0), |_| work()),
        }
    }

    /// Collective.
    pub fn free(self) -> Result<()> {
        if let Word::Shared(window) = self.0.into_inner() { window.free() } else { Ok(()) }
    }

    /// [`free`](Self::free), without waiting.
    pub fn abandon(self) {
        if let Word::Shared(window) = self.0.into_inner() {
            window.abandon(());
        }
    }
}

/// A lock is known to be held only once an access under it has completed.
fn locked<T>(window: &Window, change: Change, work: impl FnOnce(i64) -> Result<T>) -> Result<T> {
    let (operation, operand) = match change {
        Change::Add(step) => (Accumulation::Reduce(Operator::Sum), step),
        Change::Set(value) => (Accumulation::Replace, value),
    };
    let (origin, mut old) = (data(&operand), 0i64);
    let target = Target { rank: KEEPER, displacement: 0, count: 1, datatype: origin.datatype };
    window.lock(LockKind::Exclusive, KEEPER, Assertions::default())?;
    // SAFETY: both words outlast the epoch, and `old` is read after the flush.
    let fetched = unsafe { window.access(Access::Fetch { origin, result: data_mut(&mut old), operation }, target) };
    let outcome = fetched.and_then(|()| window.flush(KEEPER)).and_then(|()| work(old));
    window.unlock(KEEPER).and(outcome)
}
