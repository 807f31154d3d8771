//! The structures of `ironrail/component.h`, which documents them.

use std::ffi::{c_char, c_int, c_void};

use ironrail_datatype::ForeignKernel;

use super::crew::Crew;
use crate::Kind;
use crate::operands::Vectors;

pub(super) const VERSION: u32 = 2;
pub(super) const SYMBOL: &[u8] = b"ironrail_component\0";

pub(super) const OK: c_int = 0;
pub(super) const DECLINED: c_int = 1;
pub(super) const FAILED: c_int = 2;

/// The values of `ironrail_collective`.
pub(super) const KINDS: [Kind; 8] = {
    use Kind::*;
    [Barrier, Broadcast, Gather, Scatter, Allgather, Alltoall, Reduce, Allreduce]
};

#[repr(C)]
pub(super) struct Members {
    pub rank: u32,
    pub size: u32,
    pub job_ranks: *const u32,
    pub hosts: *const u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Call<'a> {
    pub collective: u32,
    pub root: u32,
    pub input: *const u8,
    pub output: *mut u8,
    pub bytes: usize,
    pub reduction: Option<&'a Vectors<'a>>,
    pub element: usize,
    pub commutes: c_int,
}

#[repr(C)]
pub(super) struct Host {
    pub version: u32,
    pub members: extern "C" fn(&Crew) -> &Members,
    pub exchange: unsafe extern "C" fn(&Crew, *const u8, usize, c_int, *mut u8, usize, c_int) -> c_int,
    pub collective: unsafe extern "C" fn(&Crew, &Call) -> c_int,
    pub split: extern "C" fn(&Crew, c_int, c_int) -> *const Crew,
    pub combine: unsafe extern "C" fn(&Vectors, *const u8, *const u8, *mut u8, usize),
    pub progress: extern "C" fn(&Crew),
}

#[repr(C)]
pub(super) struct Setting {
    pub name: *const c_char,
    pub default: *const c_char,
    pub help: *const c_char,
}

#[repr(C)]
pub(super) struct Graph {
    pub nodes: u32,
    pub index: *const u32,
    pub edges: *const u32,
    pub dimensions: u32,
    pub sides: *const u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Table {
    pub version: u32,
    pub collectives: u32,
    pub name: *const c_char,
    pub summary: *const c_char,
    pub settings: *const Setting,
    pub open: Option<unsafe extern "C" fn(&'static Host, *const *const c_char) -> c_int>,
    pub query: Option<unsafe extern "C" fn(&Members) -> c_int>,
    pub init: Option<unsafe extern "C" fn(*const Crew, &mut *mut c_void) -> c_int>,
    pub serve: Option<unsafe extern "C" fn(*mut c_void, &Call) -> c_int>,
    pub finalize: Option<unsafe extern "C" fn(*mut c_void)>,
    pub close: Option<unsafe extern "C" fn()>,
    pub kernel: Option<unsafe extern "C" fn(*const c_char, *const c_char) -> Option<ForeignKernel>>,
    pub map: Option<unsafe extern "C" fn(&Graph, *const u32, *mut u32) -> c_int>,
    pub quiesce: Option<unsafe extern "C" fn()>,
    pub resume: Option<unsafe extern "C" fn()>,
}

impl Table {
    /// How many of its bytes a component of this version has.
    pub fn len_in(version: u32) -> Option<usize> {
        match version {
            1 => Some(std::mem::offset_of!(Table, quiesce)),
            VERSION => Some(size_of::<Table>()),
            _ => None,
        }
    }
}
