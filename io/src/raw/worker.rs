//! The threads on which non-blocking accesses run, in the order in which they were started.

use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

use ironrail::Result;
use parking_lot::Mutex;

type Work = Box<dyn FnOnce() + Send>;

/// Its thread is started by its first work. Dropping it waits for all.
#[derive(Default)]
pub(super) struct Worker(Mutex<Option<(Sender<Work>, JoinHandle<()>)>>);

impl Worker {
    pub fn give(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let mut running = self.0.lock();
        let (queue, _) = match &mut *running {
            Some(running) => running,
            place => {
                let (queue, works) = channel::<Work>();
                let thread =
                    ironrail_bootstrap::spawn_thread("ironrail-io", || works.into_iter().for_each(|work| work()));
                let refused =
                    |cause| error!(Other, "cannot start the thread for non-blocking I/O: {cause}; raise `ulimit -u`");
                place.insert((queue, thread.map_err(refused)?))
            }
        };
        queue.send(Box::new(work)).map_err(|_| error!(Intern, "the thread for non-blocking I/O has failed"))
    }

    /// Waits for all the work given so far.
    pub fn drain(&self) {
        let (done, is_done) = channel::<()>();
        if self.0.lock().as_ref().is_some_and(|(queue, _)| queue.send(Box::new(move || drop(done))).is_ok()) {
            _ = is_done.recv();
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((queue, thread)) = self.0.get_mut().take() {
            drop(queue);
            _ = thread.join();
        }
    }
}
