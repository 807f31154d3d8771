//! Components: other people's collectives, kernels and rank mappings, in shared libraries.
//!
//! | File | Its job |
//! |---|---|
//! | `table` | The C structures |
//! | `load` | Finding and opening |
//! | `staff` | Choosing a team's components, and handing them calls |
//! | `crew` | What a component can ask of us |

mod crew;
mod load;
mod staff;
mod table;

use std::ffi::{CString, c_char};
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::sync::atomic::AtomicU64;

use ironrail_bootstrap::warn;
use ironrail_datatype::{Kernel, Operator, Primitive};
use parking_lot::Mutex;

pub(crate) use self::crew::Roster;
pub(crate) use self::load::load_all;
use self::staff::Engagement;
pub(crate) use self::staff::Staff;
use crate::Kind;

pub(crate) const HIGHEST_PRIORITY: u32 = 100;

/// A component that is open.
pub struct Component {
    table: table::Table,
    name: String,
    summary: String,
    path: PathBuf,
    settings: Vec<Setting>,
    kernels: Vec<(Operator, Primitive, Kernel)>,
    /// What stands for its bids, if a setting says so.
    priority: Option<u32>,
    calls: [AtomicU64; Kind::ALL.len()],
    /// `None` once it is closed.
    engaged: Mutex<Option<Vec<Weak<Engagement>>>>,
    _values: (Vec<CString>, Vec<*const c_char>),
}

// SAFETY: the pointers are to what never changes, and the header lets the functions be called on any thread.
unsafe impl Send for Component {}
// SAFETY: as above.
unsafe impl Sync for Component {}

/// A setting that a component declares.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The environment variable.
    pub variable: String,
    /// Its default.
    pub default: String,
    /// Its value in this process.
    pub value: String,
    /// What it does.
    pub help: String,
}

/// A topology whose ranks may be reordered.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// For each node, where its neighbours end in `edges`.
    pub index: Vec<u32>,
    /// The neighbours of all the nodes.
    pub edges: Vec<u32>,
    /// The length of each dimension, if it is a grid.
    pub sides: Vec<u32>,
}

impl Component {
    /// What it calls itself.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it says that it does.
    pub fn summary(&self) -> &str {
        &self.summary
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its settings.
    pub fn settings(&self) -> &[Setting] {
        &self.settings
    }

    /// Whether it takes calls of this collective.
    pub fn supplies(&self, kind: Kind) -> bool {
        self.table.serve.is_some() && code_of(kind).is_some_and(|code| self.table.collectives >> code & 1 != 0)
    }

    /// How many reduction kernels it replaces.
    pub fn kernel_count(&self) -> usize {
        self.kernels.len()
    }

    /// Whether it places the ranks of topologies.
    pub fn maps(&self) -> bool {
        self.table.map.is_some()
    }

    pub(crate) fn with_priority(mut self, priority: Option<u32>) -> Component {
        self.priority = priority;
        self
    }

    fn is_wanted(&self) -> bool {
        self.priority != Some(0)
    }

    pub(crate) fn calls(&self, kind: Kind) -> &AtomicU64 {
        &self.calls[kind as usize]
    }

    /// Its priority for a team, or 0.
    pub(crate) fn bid(&self, roster: &Roster) -> u32 {
        let query = self.table.query.filter(|_| self.is_wanted());
        // SAFETY: the component is open, and the roster outlives the call.
        match query.map(|query| unsafe { query(roster.members()) }) {
            Some(bid @ 1..) => self.priority.unwrap_or(HIGHEST_PRIORITY.min(bid as u32)),
            _ => 0,
        }
    }

    pub(crate) fn kernel(&self, operator: Operator, primitive: Primitive) -> Option<Kernel> {
        let found = self.kernels.iter().find(|&&(other, type_, _)| (other, type_) == (operator, primitive));
        found.filter(|_| self.is_wanted()).map(|&(.., kernel)| kernel)
    }

    pub(crate) fn map(&self, Graph { index, edges, sides }: &Graph, hosts: &[u32]) -> Option<Vec<u32>> {
        let map = self.table.map.filter(|_| self.is_wanted() && hosts.len() == index.len())?;
        let (count, dimensions) = (index.len() as u32, sides.len() as u32);
        let graph = table::Graph {
            nodes: count,
            index: index.as_ptr(),
            edges: edges.as_ptr(),
            dimensions,
            sides: sides.as_ptr(),
        };
        let mut nodes: Vec<_> = (0..count).collect();
        // SAFETY: the component is open, and each list has the length that the header gives it.
        (unsafe { map(&graph, hosts.as_ptr(), nodes.as_mut_ptr()) } == table::OK).then_some(())?;
        let mut sorted = nodes.clone();
        sorted.sort_unstable();
        if !sorted.into_iter().eq(0..count) {
            warn(format_args!(
                "the component {} did not give each node one rank, so its mapping is ignored",
                self.name
            ));
            return None;
        }
        Some(nodes)
    }

    pub(crate) fn quiesce(&self) {
        // SAFETY: it is open.
        self.table.quiesce.into_iter().for_each(|quiesce| unsafe { quiesce() });
    }

    pub(crate) fn resume(&self) {
        // SAFETY: it is open.
        self.table.resume.into_iter().for_each(|resume| unsafe { resume() });
    }

    pub(crate) fn close(&self) {
        let Some(engaged) = self.engaged.lock().take() else { return };
        engaged.iter().rev().filter_map(Weak::upgrade).for_each(|engagement| engagement.finalize());
        // SAFETY: it is open, and nothing uses it any more.
        self.table.close.into_iter().for_each(|close| unsafe { close() });
    }
}

impl Drop for Component {
    fn drop(&mut self) {
        self.close();
    }
}

pub(crate) fn code_of(kind: Kind) -> Option<u32> {
    table::KINDS.iter().position(|&other| other == kind).map(|code| code as u32)
}
