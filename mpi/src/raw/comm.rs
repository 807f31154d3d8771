//! Communicators, and what can be asked of one without communicating.

use std::sync::Arc;

use ironrail_collectives::Collectives;
use ironrail_transport::{Endpoint, Team};
use parking_lot::Mutex;

use super::handler::Recipient;
use super::info::MEMORY_KINDS;
use super::{Attributes, Comparison, ErrorHandler, Group, Info, ObjectKind, Runtime};
use crate::error::{Result, error};

/// The longest name of an object, in bytes: `MPI_MAX_OBJECT_NAME` less C's terminator.
pub const MAX_NAME_LEN: usize = 127;

/// A name as the standard has it kept: cut to [`MAX_NAME_LEN`] bytes, and without trailing spaces.
pub fn object_name(name: &[u8]) -> Vec<u8> {
    let name = &name[..name.len().min(MAX_NAME_LEN)];
    let len = name.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
    name[..len].to_vec()
}

/// The promises that the standard lets a program make about a communicator.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

/// Names a communicator within its runtime, and is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CommId(pub(super) u64);

impl CommId {
    /// For a request that belongs to no communicator.
    pub(super) const NONE: CommId = CommId(0);
}

/// A communicator. Dropping it is `MPI_Comm_free`, which is local: operations that have started need it no longer.
pub struct Comm {
    runtime: &'static Runtime,
    pub(super) id: CommId,
    pub(super) collectives: Collectives,
    group: Group,
    properties: Mutex<Properties>,
    attributes: Attributes,
}

struct Properties {
    recipient: Recipient,
    name: Vec<u8>,
    assertions: [bool; ASSERTIONS.len()],
}

impl Comm {
    pub(super) fn new(runtime: &'static Runtime, team: Team, handler: ErrorHandler) -> Arc<Comm> {
        Arc::new_cyclic(|comm| Comm {
            runtime,
            id: runtime.registry.lock().add(comm.clone()),
            group: Group::new(team.members().clone(), Some(team.rank().0)),
            collectives: Collectives::new(team),
            properties: Mutex::new(Properties {
                recipient: Recipient { handler, handle: 0, is_chosen: false },
                name: Vec::new(),
                assertions: Default::default(),
            }),
            attributes: Attributes::new(),
        })
    }

    /// The runtime that this communicator belongs to.
    #[inline]
    pub fn runtime(&self) -> &'static Runtime {
        self.runtime
    }

    #[inline]
    pub(crate) fn endpoint(&self) -> &'static Endpoint {
        &self.runtime.endpoint
    }

    #[inline]
    pub(super) fn team(&self) -> &Team {
        self.collectives.team()
    }

    /// This process's rank.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.team().rank().0
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> u32 {
        self.team().size()
    }

    /// The processes, in rank order.
    pub fn group(&self) -> Group {
        self.group.clone()
    }

    /// `MPI_Comm_compare`.
    pub fn compare(&self, other: &Comm) -> Comparison {
        if std::ptr::eq(self, other) {
            return Comparison::Identical;
        }
        match self.group.compare(&other.group) {
            Comparison::Identical => Comparison::Congruent,
            comparison => comparison,
        }
    }

    /// The name, which is empty until one is set.
    pub fn name(&self) -> Vec<u8> {
        self.properties.lock().name.clone()
    }

    /// Sets the name that this process knows the communicator by, to the [`object_name`] of `name`.
    pub fn set_name(&self, name: &[u8]) {
        self.properties.lock().name = object_name(name);
    }

    /// The hints in force.
    pub fn info(&self) -> Info {
        let mut info = Info::new();
        for (key, is_asserted) in ASSERTIONS.into_iter().zip(self.properties.lock().assertions) {
            info.offer(key, is_asserted.to_string());
        }
        info.offer(MEMORY_KINDS.0, MEMORY_KINDS.1);
        info
    }

    /// Takes the hints that it knows from `info`, and leaves the others as they are.
    pub fn set_info(&self, info: &Info) {
        for (key, is_asserted) in ASSERTIONS.into_iter().zip(&mut self.properties.lock().assertions) {
            match info.hint(key) {
                Some(value) if value.eq_ignore_ascii_case(b"true") => *is_asserted = true,
                Some(value) if value.eq_ignore_ascii_case(b"false") => *is_asserted = false,
                _ => {}
            }
        }
    }

    /// The error handler.
    pub fn error_handler(&self) -> ErrorHandler {
        self.recipient().handler
    }

    /// Sets the error handler, which communicators made from this one inherit.
    pub fn set_error_handler(&self, handler: ErrorHandler) -> Result<()> {
        self.choose_handler(ObjectKind::Comm, handler)
    }

    /// Sets the handler of what this communicator stands for.
    pub(super) fn choose_handler(&self, kind: ObjectKind, handler: ErrorHandler) -> Result<()> {
        if let ErrorHandler::User(callback) = &handler
            && callback.kind != kind
        {
            return Err(error!(Errhandler, "the error handler was made for {}, and not for {kind}", callback.kind));
        }
        let recipient = &mut self.properties.lock().recipient;
        recipient.handler = handler;
        recipient.is_chosen = true;
        Ok(())
    }

    /// What the program has cached on it. A binding copies them, once it has named the duplicate.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// The part of `MPI_Comm_free` that can fail: it loses its attributes.
    pub fn prepare_to_free(&self) -> Result<()> {
        self.attributes.clear(self.handle()).map_err(|error| error.on(self.id))
    }

    /// The word by which a binding knows this communicator.
    pub fn handle(&self) -> usize {
        self.properties.lock().recipient.handle
    }

    /// Sets that word. A program's callbacks are given it.
    pub fn set_handle(&self, handle: usize) {
        self.properties.lock().recipient.handle = handle;
    }

    pub(super) fn recipient(&self) -> Recipient {
        self.properties.lock().recipient.clone()
    }

    /// The communicator and its ranks, for an error message.
    pub(super) fn describe(&self) -> String {
        self.describe_as("the communicator")
    }

    /// The same, with what to call it if it has no name.
    pub(super) fn describe_as(&self, noun: &str) -> String {
        let name = self.name();
        let name = if name.is_empty() { noun.into() } else { String::from_utf8_lossy(&name) };
        match self.size() {
            1 => format!("{name} has only rank 0"),
            size => format!("{name} has ranks 0 to {}", size - 1),
        }
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        let recipient = self.recipient();
        let _oldest = self.runtime.registry.lock().retire(self.id, recipient);
    }
}
