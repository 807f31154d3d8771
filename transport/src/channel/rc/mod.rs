//! The channel over reliably connected queue pairs. This build has no fabric for it, so it never opens.

use std::os::fd::RawFd;
use std::sync::Arc;

use ironrail_bootstrap::{Job, Settings};

use super::{Acceptance, Channel, Header, Limits, Read, Sink, Urgency};
use crate::counters::Counters;
use crate::team::PeerId;

pub(crate) struct Rc;
pub(crate) struct Registrar;
pub(crate) struct Registration;

pub(crate) enum Access {
    Source,
    Destination,
}

impl Rc {
    pub fn open(_: &Arc<dyn Job>, _: &Settings) -> Result<Self, String> {
        Err("this build has no fabric".into())
    }
    #[cfg(feature = "strict")]
    pub fn open_strict(job: &Arc<dyn Job>, settings: &Settings, _: &crate::strict::Network) -> Result<Self, String> {
        Self::open(job, settings)
    }
    pub fn registrar(&self) -> Registrar {
        Registrar
    }
}

impl Registrar {
    pub fn register(&self, _: *mut u8, _: usize, _: Access) -> Option<Registration> {
        None
    }
}

impl Registration {
    pub fn local_key(&self) -> u32 {
        0
    }
    pub fn remote_key(&self) -> u32 {
        0
    }
}

impl Drop for Registration {
    fn drop(&mut self) {}
}

impl Channel for Rc {
    fn limits(&self) -> Limits {
        Limits { packet: 0, eager: 0 }
    }
    fn try_send(&mut self, _: PeerId, _: Header, _: usize, _: Urgency, _: impl FnOnce(*mut u8)) -> Acceptance {
        Acceptance::Refused
    }
    unsafe fn read(&mut self, _: PeerId, read: Read) {
        let _ = read.local_key;
    }
    fn poll(&mut self, _: &mut impl Sink) -> bool {
        false
    }
    fn is_flushed(&self) -> bool {
        true
    }
    fn arm(&mut self) {}
    fn disarm(&mut self) {}
    fn acknowledge(&mut self) {}
    fn descriptors(&self) -> Vec<RawFd> {
        Vec::new()
    }
    fn report(&self, _: &mut Counters) {}
}
