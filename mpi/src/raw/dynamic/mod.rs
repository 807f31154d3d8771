//! Processes of other jobs: finding them, meeting them, and parting from them.
//!
//! ```text
//!  spawn ──► port ──► link between two leaders ──► meeting ──► an intercommunicator
//!  join, a bridge ────┘                               └──────► a realm, if its members are of several jobs
//! ```
//! A process has three names. [`Process`] is the same everywhere, and travels. Its *identity* is the number by which this
//! runtime's groups hold it. Its *peer* is the number by which the endpoint reaches it, and differs from realm to realm.
//! For a rank of this job, both numbers are the rank.

mod link;
mod meeting;
mod names;
mod port;
mod realm;
mod spawn;

use std::sync::{Arc, OnceLock};

use ironrail_bootstrap::{Job, MAX_RANKS};
use ironrail_transport::{ContextId, PeerId};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub(super) use self::link::Link;
pub use self::port::MAX_PORT_NAME_LEN;
pub(super) use self::realm::Realm;
pub use self::spawn::Program;
pub(super) use self::spawn::outlast_children;
use super::{Comm, Runtime};
use crate::error::{Result, error};

/// Where rank 0 publishes the number that tells its job from all others.
const JOB_KEY: &str = "mpi.job";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Process {
    job: u64,
    rank: u32,
}

/// A runtime's dealings with other jobs.
#[derive(Default)]
pub(super) struct Abroad {
    job: OnceLock<u64>,
    strangers: Mutex<Strangers>,
    realms: Mutex<Vec<Arc<Realm>>>,
    ports: Mutex<FxHashMap<Vec<u8>, Arc<port::Port>>>,
    services: Mutex<FxHashMap<Vec<u8>, names::Notice>>,
    parent: Mutex<Option<Arc<Comm>>>,
}

/// Their identities count up from [`MAX_RANKS`].
#[derive(Default)]
struct Strangers {
    processes: Vec<Process>,
    identities: FxHashMap<Process, PeerId>,
}

impl Abroad {
    /// Comes before the job's first barrier.
    pub fn new(job: &dyn Job) -> Result<Abroad> {
        if job.rank() == 0 {
            job.publish(JOB_KEY, &ContextId::random().0.to_le_bytes()).map_err(|cause| error!(Other, "{cause}"))?;
        }
        Ok(Abroad::default())
    }
}

impl Runtime {
    fn job_number(&self) -> Result<u64> {
        if let Some(&number) = self.abroad.job.get() {
            return Ok(number);
        }
        let bytes = self.endpoint.job().lookup(0, JOB_KEY).map_err(|cause| error!(Other, "{cause}"))?;
        let bytes = bytes.and_then(|bytes| bytes.try_into().ok());
        let bytes =
            bytes.ok_or_else(|| error!(Other, "rank 0 runs another version of Ironrail; use one for the job"))?;
        Ok(*self.abroad.job.get_or_init(|| u64::from_le_bytes(bytes)))
    }

    pub(super) fn process(&self, identity: PeerId) -> Result<Process> {
        match identity.0.checked_sub(MAX_RANKS) {
            None => Ok(Process { job: self.job_number()?, rank: identity.0 }),
            Some(index) => Ok(self.abroad.strangers.lock().processes[index as usize]),
        }
    }

    fn identity(&self, process: Process) -> Result<PeerId> {
        if process.job == self.job_number()? {
            return Ok(PeerId(process.rank));
        }
        let Strangers { processes, identities } = &mut *self.abroad.strangers.lock();
        Ok(*identities.entry(process).or_insert_with(|| {
            processes.push(process);
            PeerId(MAX_RANKS + processes.len() as u32 - 1)
        }))
    }

    /// `MPI_Comm_get_parent`: the intercommunicator with those who spawned this job, until it is freed or disconnected.
    pub fn parent(&self) -> Option<Arc<Comm>> {
        self.abroad.parent.lock().clone()
    }

    /// Lets go of `comm` if it is the [`parent`](Self::parent).
    pub fn disown(&self, comm: &Comm) {
        let _dropped_outside_the_lock = self.abroad.parent.lock().take_if(|parent| parent.id == comm.id);
    }

    /// Withdraws names and ports, and parts from every other job, together with it.
    pub(super) fn come_home(&self) {
        self.abroad.services.lock().clear();
        self.abroad.ports.lock().clear();
        let realms = std::mem::take(&mut *self.abroad.realms.lock());
        self.part_from(&realms);
    }
}

fn is_stranger(identity: PeerId) -> bool {
    identity.0 >= MAX_RANKS
}
