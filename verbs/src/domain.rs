//! Protection domains.

use std::sync::Arc;

use ibverbs_sys::ibv_pd;

use crate::handle::Handle;
use crate::{Context, Result};

/// A set of queue pairs and the memory that they may use. Clones share it.
#[derive(Clone, Debug)]
pub struct ProtectionDomain(Arc<Domain>);

#[derive(Debug)]
struct Domain {
    handle: Handle<ibv_pd>,
    context: Context,
}

impl Context {
    /// Creates a protection domain.
    pub fn protection_domain(&self) -> Result<ProtectionDomain> {
        let library = self.library();
        // SAFETY: the context is open, and the new domain is ours.
        let handle = unsafe { Handle::new((library.ibv_alloc_pd)(self.as_ptr()), library.ibv_dealloc_pd) }
            .map_err(|cause| self.refused("create a protection domain", cause))?;
        Ok(ProtectionDomain(Arc::new(Domain { handle, context: self.clone() })))
    }
}

impl ProtectionDomain {
    /// The device that the domain is on.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    pub(crate) fn as_ptr(&self) -> *mut ibv_pd {
        self.0.handle.as_ptr()
    }
}
