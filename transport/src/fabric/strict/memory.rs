//! Registration: keys, bounds, rights and the limit on locked memory.

use std::ops::Range;

use super::Network;
use super::state::{State, require};
use crate::fabric::{Fault, Keys, Remote, Rights, Span};

const PAGE: u64 = 4096;

/// Tells remote keys from local ones, which the software devices do not.
const REMOTE: u32 = 1 << 31;

pub(super) struct Grant {
    node: usize,
    range: Range<u64>,
    rights: Rights,
    /// Whether it is the program's memory, and not a channel's own.
    is_lent: bool,
}

impl Grant {
    /// Each registration is charged whole pages, whatever else covers them.
    fn charge(&self) -> usize {
        (self.range.end.next_multiple_of(PAGE) - self.range.start / PAGE * PAGE) as usize
    }
}

/// One adapter's protection domain.
#[derive(Clone)]
pub(crate) struct Domain {
    pub(super) network: Network,
    pub(super) node: usize,
}

impl Domain {
    /// # Safety
    /// As for [`Fabric::register`](crate::fabric::Fabric::register).
    pub unsafe fn register(&self, address: *mut u8, len: usize, rights: Rights) -> Result<(Region, Keys), Fault> {
        // SAFETY: the caller's promise.
        unsafe { self.grant(address, len, rights, true) }
    }

    pub(super) unsafe fn grant(
        &self,
        address: *mut u8,
        len: usize,
        rights: Rights,
        is_lent: bool,
    ) -> Result<(Region, Keys), Fault> {
        let mut state = self.network.lock();
        require!(state, len > 0, "an empty range was registered");
        let start = address.expose_provenance() as u64;
        let grant = Grant { node: self.node, range: start..start + len as u64, rights, is_lent };
        let locked = *state.locked(self.node) + grant.charge();
        if state.locked_limit.is_some_and(|limit| locked > limit) {
            return Err(Fault {
                message: format!("cannot lock {len} more bytes under RLIMIT_MEMLOCK"),
                out_of_memory: true,
            });
        }
        *state.locked(self.node) = locked;
        let key = state.new_number();
        state.grants.insert(key, grant);
        Ok((Region { network: self.network.clone(), key }, Keys { local: key, remote: key | REMOTE }))
    }
}

/// A registration.
pub(crate) struct Region {
    network: Network,
    key: u32,
}

impl Drop for Region {
    fn drop(&mut self) {
        let mut state = self.network.lock_quietly();
        if let Some(grant) = state.grants.remove(&self.key) {
            *state.locked(grant.node) -= grant.charge();
        }
    }
}

impl State {
    fn locked(&mut self, node: usize) -> &mut usize {
        self.locked.entry(self.nodes[node].rank).or_default()
    }

    /// Checks that the adapter may read these bytes. They stay mapped for as long as the lock is held.
    pub(super) fn source(&self, node: usize, span: Span) -> *mut u8 {
        self.check(node, span, "local", |_| true)
    }

    /// Checks that the adapter may write these bytes.
    pub(super) fn destination(&self, node: usize, span: Span) -> *mut u8 {
        self.check(node, span, "local", |rights| rights != Rights::RemoteRead)
    }

    /// Checks that a read may land in these bytes.
    pub(super) fn landing(&self, node: usize, span: Span) -> *mut u8 {
        self.check(node, span, "local", |rights| {
            rights != Rights::RemoteRead && !(self.iwarp && rights == Rights::LocalWrite)
        })
    }

    /// Checks that a peer has this right to these bytes.
    pub(super) fn exposed(&self, node: usize, at: Remote, len: u32, needed: Rights) -> *mut u8 {
        self.check(node, Span { address: at.address, len, key: at.key ^ REMOTE }, "remote", |rights| {
            rights == needed
                || rights == Rights::RemoteAtomic
                || rights == Rights::RemoteReadWrite && needed != Rights::RemoteAtomic
        })
    }

    /// Whether a node's write becomes visible late: one to an exposure with atomics does, and from a rank with several
    /// rails so does any to a program's memory.
    pub(super) fn lands_late(&self, node: usize, at: Remote) -> bool {
        let has_rails = self.subnets(self.nodes[node].rank).len() > 1;
        let grant = self.grants.get(&(at.key ^ REMOTE));
        grant.is_some_and(|grant| grant.rights == Rights::RemoteAtomic || grant.is_lent && has_rails)
    }

    /// A summary of a source's bytes, to catch changes to them while the adapter owns them.
    pub(super) fn digest(&self, node: usize, span: Span) -> u64 {
        // SAFETY: `source` has checked that a live registration covers the bytes.
        xxhash_rust::xxh3::xxh3_64(unsafe { std::slice::from_raw_parts(self.source(node, span), span.len as usize) })
    }

    fn check(&self, node: usize, span: Span, side: &str, allows: impl Fn(Rights) -> bool) -> *mut u8 {
        let Some(grant) = self.grants.get(&span.key).filter(|grant| grant.node == node) else {
            self.violated(format_args!("the {side} key of {span:x?} is not registered"));
        };
        let inside = grant.range.start <= span.address && span.address + u64::from(span.len) <= grant.range.end;
        require!(self, inside, "{side} {span:x?} is out of the bounds {:x?}", grant.range);
        require!(self, allows(grant.rights), "{side} {span:x?} has only the right {:?}", grant.rights);
        std::ptr::with_exposed_provenance_mut(span.address as usize)
    }
}
