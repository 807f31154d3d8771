//! Windows of every flavour behind one face, so that a check is written once.

use ironrail::{Communicator, Element, ErrorClass, Memory, Result, Window};

pub const LEN: usize = 6000;

/// A rank's view of a window of any flavour. Its target is the rank to its right.
pub struct Ring<'a, T: Element> {
    pub world: &'a Communicator<'a>,
    pub window: &'a Window<'a, T>,
    pub mine: Memory<'a, T>,
    /// The index of each rank's first element.
    pub starts: Vec<usize>,
    pub left: usize,
    pub right: usize,
}

impl<T: Element> Ring<'_, T> {
    pub fn meet(&self) -> Result<()> {
        self.window.sync();
        self.world.barrier().map(|()| self.window.sync())
    }
}

pub fn on_each_flavour<T: Element>(
    world: &Communicator,
    blank: T,
    test: impl Fn(&Ring<T>) -> Result<()>,
) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let mut windows =
        vec![world.allocate_window(LEN)?, world.create_window(vec![blank; LEN])?, world.dynamic_window()?];
    if world.split_by_host(0)?.size() == size {
        windows.push(world.allocate_shared_window(LEN)?);
    }
    for window in &windows {
        let mine = if window.local().is_empty() { window.attach(LEN)? } else { window.local() };
        let (starts, left, right) = (world.all_gather_vec(&mine.start())?, (rank + size - 1) % size, (rank + 1) % size);
        test(&Ring { world, window, mine, starts, left, right })?;
    }
    Ok(())
}

pub fn values(origin: usize) -> Vec<u64> {
    (0..LEN).map(|index| (origin * LEN + index + 1) as u64).collect()
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T>, class: ErrorClass, value: &str) {
    let error = outcome.err().expect("the call must fail");
    assert!(error.class() == class && error.message().contains(value), "expected {class:?} and {value:?}: {error}");
}
