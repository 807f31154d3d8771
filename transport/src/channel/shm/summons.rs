//! The flag by which a rank that has left MPI asks to be told of packets that need an answer.
//!
//! Each side writes, fences and then reads what the other wrote, so at least one of them notices.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::sync::{AtomicU32, fence};

#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Summons(AtomicU32);

impl Summons {
    /// The caller polls afterwards.
    pub fn ask(&self) {
        self.0.store(1, Relaxed);
        fence(SeqCst);
    }

    /// Whether the caller, who has just published a packet, must ring the doorbell.
    pub fn is_wanted_after_publishing(&self) -> bool {
        fence(SeqCst);
        self.is_wanted()
    }

    /// The same for a caller that will look again. Only one is told so.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.0.load(Relaxed) != 0 && self.0.swap(0, SeqCst) != 0
    }
}
