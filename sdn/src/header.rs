//! The parts of `ironrail/component.h` that this component uses, and a safe interface to the host's functions.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use crate::broadcast::{Failed, Team};

pub const VERSION: u32 = 2;
pub const OK: c_int = 0;
pub const DECLINED: c_int = 1;
pub const FAILED: c_int = 2;

/// The values of `ironrail_collective`, each with whether it has a root.
pub const COLLECTIVES: [(&str, bool); 8] = [
    ("barrier", false),
    ("broadcast", true),
    ("gather", true),
    ("scatter", true),
    ("allgather", false),
    ("alltoall", false),
    ("reduce", true),
    ("allreduce", false),
];
pub const BROADCAST: u32 = 1;
const ALLGATHER: u32 = 4;

#[repr(C)]
pub struct Members {
    pub rank: u32,
    size: u32,
    job_ranks: *const u32,
    hosts: *const u32,
}

#[repr(C)]
pub struct Call {
    pub collective: u32,
    pub root: u32,
    input: *const u8,
    pub output: *mut u8,
    pub bytes: usize,
    reduction: *const c_void,
    element: usize,
    commutes: c_int,
}

#[repr(C)]
pub struct Host {
    version: u32,
    members: unsafe extern "C" fn(*mut c_void) -> *const Members,
    exchange: unsafe extern "C" fn(*mut c_void, *const u8, usize, c_int, *mut u8, usize, c_int) -> c_int,
    collective: unsafe extern "C" fn(*mut c_void, &Call) -> c_int,
    split: Unused,
    combine: Unused,
    progress: unsafe extern "C" fn(*mut c_void),
}

type Unused = Option<unsafe extern "C" fn()>;

#[repr(C)]
pub struct Setting(pub *const c_char, pub *const c_char, pub *const c_char);

#[repr(C)]
pub struct Table {
    pub version: u32,
    pub collectives: u32,
    pub name: *const c_char,
    pub summary: *const c_char,
    pub settings: *const Setting,
    pub open: unsafe extern "C" fn(&'static Host, &[*const c_char; 2]) -> c_int,
    pub query: extern "C" fn(&Members) -> c_int,
    pub init: unsafe extern "C" fn(*mut c_void, &mut *mut c_void) -> c_int,
    pub serve: unsafe extern "C" fn(*mut c_void, &Call) -> c_int,
    pub finalize: unsafe extern "C" fn(*mut c_void),
    pub close: extern "C" fn(),
    pub kernel: Unused,
    pub map: Unused,
    pub quiesce: extern "C" fn(),
    pub resume: Unused,
}

// SAFETY: it points only to constants.
unsafe impl Sync for Table {}

impl Members {
    pub fn job_ranks(&self) -> &[u32] {
        // SAFETY: only the host makes these, with a rank for each member.
        unsafe { std::slice::from_raw_parts(self.job_ranks, self.size as usize) }
    }

    pub fn hosts(&self) -> &[u32] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts(self.hosts, self.size as usize) }
    }
}

/// An `ironrail_team`.
pub struct HostTeam {
    host: &'static Host,
    team: *mut c_void,
}

impl HostTeam {
    /// # Safety
    /// The host gave the team to `init`, and this is dropped by the end of `finalize`.
    pub unsafe fn new(host: &'static Host, team: *mut c_void) -> HostTeam {
        HostTeam { host, team }
    }

    pub fn members(&self) -> &Members {
        // SAFETY: the team is alive, and its members last as long as it does.
        unsafe { &*(self.host.members)(self.team) }
    }

    pub fn broadcast(&self, bytes: &mut [u8], root: u32) -> Result<(), Failed> {
        // SAFETY: the output has that length, and a broadcast has no input.
        unsafe { self.collective(BROADCAST, root, null(), bytes.as_mut_ptr(), bytes.len()) }
    }

    unsafe fn collective(
        &self,
        collective: u32,
        root: u32,
        input: *const u8,
        output: *mut u8,
        bytes: usize,
    ) -> Result<(), Failed> {
        let call = Call { collective, root, input, output, bytes, reduction: null(), element: 0, commutes: 0 };
        // SAFETY: the team is alive, and the caller vouches for the memory.
        outcome(unsafe { (self.host.collective)(self.team, &call) })
    }
}

impl Team for HostTeam {
    fn rank(&self) -> u32 {
        self.members().rank
    }

    fn size(&self) -> u32 {
        self.members().size
    }

    fn collect(&self, own: u32) -> Result<Vec<u32>, Failed> {
        let mut all = vec![0u32; self.size() as usize];
        // SAFETY: there is a word of input, and one of output for each member.
        unsafe { self.collective(ALLGATHER, 0, (&raw const own).cast(), all.as_mut_ptr().cast(), size_of::<u32>()) }?;
        Ok(all)
    }

    fn send(&self, to: u32, bytes: &[u8]) -> Result<(), Failed> {
        // SAFETY: the team is alive, and the bytes are borrowed until the call returns.
        outcome(unsafe { (self.host.exchange)(self.team, bytes.as_ptr(), bytes.len(), to as c_int, null_mut(), 0, -1) })
    }

    fn receive(&self, from: u32, room: &mut [u8]) -> Result<(), Failed> {
        // SAFETY: as above.
        outcome(unsafe { (self.host.exchange)(self.team, null(), 0, -1, room.as_mut_ptr(), room.len(), from as c_int) })
    }

    fn progress(&self) {
        // SAFETY: the team is alive.
        unsafe { (self.host.progress)(self.team) }
    }
}

fn outcome(code: c_int) -> Result<(), Failed> {
    if code == OK { Ok(()) } else { Err(Failed) }
}
