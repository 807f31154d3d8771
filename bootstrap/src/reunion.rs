//! A job whose ranks publish their addresses once more.

use std::sync::Arc;

use crate::{Error, HostId, Job};

/// The same job, with keys of its own for each `number`.
pub struct Reunion {
    /// The job.
    pub job: Arc<dyn Job>,
    /// The same on all its ranks.
    pub number: u32,
}

impl Job for Reunion {
    fn rank(&self) -> u32 {
        self.job.rank()
    }

    fn size(&self) -> u32 {
        self.job.size()
    }

    fn app_number(&self) -> u32 {
        self.job.app_number()
    }

    fn host_of(&self, rank: u32) -> HostId {
        self.job.host_of(rank)
    }

    fn neighbours(&self) -> &[u32] {
        self.job.neighbours()
    }

    fn publish(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.job.publish(&format!("{}.{key}", self.number), value)
    }

    fn barrier(&self, meanwhile: &mut dyn FnMut()) -> Result<(), Error> {
        self.job.barrier(meanwhile)
    }

    fn lookup(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>, Error> {
        self.job.lookup(rank, &format!("{}.{key}", self.number))
    }

    fn abort(&self, code: i32, message: &str) -> ! {
        self.job.abort(code, message)
    }

    fn finalize(&self) -> Result<(), Error> {
        self.job.finalize()
    }
}
