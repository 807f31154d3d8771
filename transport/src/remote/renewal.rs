//! The keys of exposures that have been registered again, when an endpoint was resumed.
//!
//! Handles have been copied to places that nobody keeps track of. So each has its *era*, and a stale one is given its new keys
//! whenever it is used. A rank publishes its keys, and a peer looks them up when it first needs one.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ironrail_bootstrap::Job;
use rustc_hash::FxHashMap;

use super::Target;
use crate::channel::RailKeys;
use crate::channel::rc::Registration;
use crate::team::PeerId;

const KEY: &str = "keys.1";

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    exposure: u32,
    keys: RailKeys,
}

pub(crate) struct Renewals {
    pub era: u32,
    job: Arc<dyn Job>,
    known: FxHashMap<PeerId, FxHashMap<u32, RailKeys>>,
}

impl Renewals {
    /// Comes before the job's barrier.
    pub fn publish(job: Arc<dyn Job>, era: u32, own: &[(u32, Registration)]) -> Result<Renewals, String> {
        let entries: Vec<_> =
            own.iter().map(|(exposure, it)| Entry { exposure: *exposure, keys: it.remote_key() }).collect();
        job.publish(KEY, bytemuck::cast_slice(&entries)).map_err(|error| error.to_string())?;
        Ok(Renewals { era, job, known: FxHashMap::default() })
    }

    #[inline(never)]
    pub(super) fn apply(&mut self, Target { peer, handle }: Target) -> Target {
        if !handle.is_registered() || handle.era() == self.era {
            return Target { peer, handle };
        }
        let keys = self.known.entry(peer).or_insert_with(|| {
            let bytes = self.job.lookup(peer.0, KEY).ok().flatten().unwrap_or_default();
            let entries = bytes.chunks_exact(size_of::<Entry>()).map(bytemuck::pod_read_unaligned::<Entry>);
            entries.map(|entry| (entry.exposure, entry.keys)).collect()
        });
        Target { peer, handle: handle.renewed(self.era, keys.get(&handle.id).copied()) }
    }
}
