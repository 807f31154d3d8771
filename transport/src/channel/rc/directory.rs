//! What a rank publishes of its rails, and which of a peer's rails each of ours is wired to.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ironrail_bootstrap::Job;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::notice::Card;
use crate::fabric::face::{self, Face, MAX_RAILS};
use crate::team::PeerId;

/// One rail's part of the record.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Entry {
    pub card: Card,
    pub face: Face,
}

/// One of our rails, and the peer's rail that it reaches.
pub(super) struct Wire {
    pub rail: usize,
    pub far: Entry,
}

#[derive(Clone)]
pub(super) struct Directory {
    pub job: Arc<dyn Job>,
    /// Ours. There are none until they are published.
    faces: SmallVec<[Face; MAX_RAILS]>,
    /// What the ranks have published, if this one has several rails. The launcher may be behind the rail that fails.
    records: Arc<Mutex<FxHashMap<PeerId, Vec<u8>>>>,
}

impl Directory {
    pub fn new(job: &Arc<dyn Job>) -> Directory {
        Directory { job: job.clone(), faces: SmallVec::new(), records: Arc::default() }
    }

    pub fn publish(&mut self, entries: &[Entry]) -> Result<(), String> {
        self.faces = entries.iter().map(|entry| entry.face).collect();
        let record: &[u8] = bytemuck::cast_slice(entries);
        self.records.lock().insert(PeerId(self.job.rank()), record.into());
        self.job.publish(Card::KEY, record).map_err(|error| error.to_string())
    }

    fn record(&self, peer: PeerId) -> Result<Option<Vec<u8>>, String> {
        if let Some(record) = self.records.lock().get(&peer) {
            return Ok(Some(record.clone()));
        }
        let record = self.job.lookup(peer.0, Card::KEY).map_err(|error| error.to_string())?;
        if let Some(record) = record.as_ref().filter(|_| self.faces.len() > 1) {
            self.records.lock().insert(peer, record.clone());
        }
        Ok(record)
    }

    pub fn wires(&self, peer: PeerId) -> Result<SmallVec<[Wire; MAX_RAILS]>, String> {
        let record = self.record(peer)?;
        let entries = record.as_deref().and_then(|bytes| bytemuck::try_cast_slice::<u8, Entry>(bytes).ok());
        let is_numbered = |entries: &&[Entry]| entries.iter().zip(0..).all(|(entry, rail)| { entry.card.rail } == rail);
        let entries = entries.filter(|entries| entries.len() <= MAX_RAILS).filter(is_numbered).ok_or(
            "it has not opened the rc channel, or runs another version of Ironrail; `ironrail info` on its host shows \
             its devices",
        )?;
        let theirs: SmallVec<[Face; MAX_RAILS]> = entries.iter().map(|entry| entry.face).collect();
        Ok(face::pair(&self.faces, &theirs).into_iter().map(|(rail, far)| Wire { rail, far: entries[far] }).collect())
    }

    /// The card of the peer's rail that one of ours reaches.
    pub fn card(&self, peer: PeerId, rail: usize) -> Result<Card, String> {
        let wire = self.wires(peer)?.into_iter().find(|wire| wire.rail == rail);
        wire.map(|wire| wire.far.card).ok_or_else(|| {
            format!("it has no port that reaches ours ({}); see `ironrail info` on both hosts", self.faces[rail])
        })
    }
}
