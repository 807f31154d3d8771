//! Communicators, and what can be asked of one without communicating.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ironrail_collectives::{Collectives, Halves, Library};
use ironrail_transport::{ContextId, Endpoint, Members, Rank, Team};
use parking_lot::Mutex;

use super::dynamic::Realm;
use super::fault::Losses;
use super::handler::Recipient;
use super::info::MEMORY_KINDS;
use super::{Attributes, Comparison, ErrorHandler, Group, Info, ObjectKind, Runtime, Topology};
use crate::error::Result;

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

/// Our own hint: the algorithms to use, as in `IRONRAIL_COLL_ALGORITHMS`. All ranks give the same.
const ALGORITHMS: &str = "ironrail_coll_algorithms";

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
    /// Those whom messages go to, with this process's rank in its own group.
    team: Team,
    /// On all the processes: for an intercommunicator, one group and then the other.
    pub(super) collectives: Collectives,
    pub(super) halves: Option<Halves>,
    group: Group,
    /// The channels to its members from other jobs, if it has any.
    pub(super) realm: Option<Arc<Realm>>,
    library: Arc<Library>,
    pub(super) topology: OnceLock<Arc<Topology>>,
    properties: Mutex<Properties>,
    attributes: Attributes,
    pub(super) losses: OnceLock<Arc<Losses>>,
}

/// What a new communicator takes from that which it is made from.
pub(super) struct Heritage {
    pub handler: ErrorHandler,
    pub realm: Option<Arc<Realm>>,
    pub session: CommId,
}

struct Properties {
    recipient: Recipient,
    name: Vec<u8>,
    assertions: [bool; ASSERTIONS.len()],
    algorithms: Vec<u8>,
}

impl Comm {
    pub(super) fn new(runtime: &'static Runtime, team: Team, handler: ErrorHandler) -> Arc<Comm> {
        Comm::with_halves(runtime, team, None, Heritage { handler, realm: None, session: CommId::NONE })
    }

    /// One of the library's own, whose group nobody asks for.
    pub(super) fn with_library(runtime: &'static Runtime, team: Team, library: Arc<Library>) -> Arc<Comm> {
        let heritage = Heritage { handler: ErrorHandler::Fatal, realm: None, session: CommId::NONE };
        Comm::build(runtime, team, None, heritage, library)
    }

    pub(super) fn with_halves(
        runtime: &'static Runtime,
        whole: Team,
        halves: Option<Halves>,
        mut heritage: Heritage,
    ) -> Arc<Comm> {
        heritage.realm.take_if(|realm| !whole.members().iter().any(|peer| realm.is_guest(peer)));
        // Jobs may differ in their settings and components, and so could not agree on algorithms.
        let library = if heritage.realm.is_some() { Library::plain() } else { runtime.library.clone() };
        Comm::build(runtime, whole, halves, heritage, library)
    }

    fn build(
        runtime: &'static Runtime,
        whole: Team,
        halves: Option<Halves>,
        Heritage { handler, realm, session }: Heritage,
        library: Arc<Library>,
    ) -> Arc<Comm> {
        let (members, rank) = (whole.members(), whole.rank().0);
        let (local, remote, rank) = match halves.map(|halves| halves.seen_by(rank, whole.size())) {
            None => (members.clone(), members.clone(), rank),
            Some([own, other]) => {
                let part = |ranks: &Range<u32>| -> Members {
                    members.iter().take(ranks.end as usize).skip(ranks.start as usize).collect()
                };
                (part(&own), part(&other), rank - own.start)
            }
        };
        let collectives = Collectives::new(whole, library.clone());
        collectives.trace_as(b"");
        Arc::new_cyclic(|comm| Comm {
            runtime,
            id: runtime.registry.lock().add(comm.clone()),
            team: Team::new(remote, Rank(rank), collectives.team().context()),
            collectives,
            halves,
            group: Group::new(Realm::identities(realm.as_deref(), &local), Some(rank), session),
            realm,
            library,
            topology: OnceLock::new(),
            properties: Mutex::new(Properties {
                recipient: Recipient { handler, handle: 0, is_chosen: false },
                name: Vec::new(),
                assertions: Default::default(),
                algorithms: Vec::new(),
            }),
            attributes: Attributes::new(),
            losses: OnceLock::new(),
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
    pub(super) fn library(&self) -> &Library {
        &self.library
    }

    pub(super) fn heritage(&self) -> Heritage {
        Heritage { handler: self.error_handler(), realm: self.realm.clone(), session: self.session() }
    }

    pub(super) fn session(&self) -> CommId {
        self.group.session()
    }

    /// The host of each of its processes, numbered in the order in which they first appear. No two jobs share one.
    pub fn hosts(&self) -> Vec<u32> {
        self.endpoint().hosts_of(self.whole().members()).into_iter().map(|host| host.0).collect()
    }

    #[inline]
    pub(super) fn team(&self) -> &Team {
        &self.team
    }

    /// All its processes, of both groups if it has two.
    #[inline]
    pub(super) fn whole(&self) -> &Team {
        self.collectives.team()
    }

    /// The number in this job of a rank that messages can go to.
    #[inline]
    pub(super) fn peer(&self, rank: i64) -> Option<u32> {
        Some(self.team.members().get(Rank(rank.try_into().ok()?))?.0)
    }

    pub(super) fn set_context(&self, context: ContextId) {
        self.team.set_context(context);
        self.whole().set_context(context);
    }

    /// This process's rank.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.team().rank().0
    }

    /// The number of ranks in this process's group.
    #[inline]
    pub fn size(&self) -> u32 {
        self.group.size()
    }

    /// The number of ranks that messages can go to: the remote group's if there is one.
    #[inline]
    pub fn partners(&self) -> u32 {
        self.team.size()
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
        let remote = match (self.remote_group(), other.remote_group()) {
            (Ok(ours), Ok(theirs)) => ours.compare(&theirs),
            (Err(_), Err(_)) => Comparison::Identical,
            _ => Comparison::Unequal,
        };
        match (self.group.compare(&other.group), remote) {
            (Comparison::Identical, Comparison::Identical) => Comparison::Congruent,
            (Comparison::Unequal, _) | (_, Comparison::Unequal) => Comparison::Unequal,
            _ => Comparison::Similar,
        }
    }

    /// The name, which is empty until one is set.
    pub fn name(&self) -> Vec<u8> {
        self.properties.lock().name.clone()
    }

    /// Sets the name that this process knows the communicator by, to the [`object_name`] of `name`.
    pub fn set_name(&self, name: &[u8]) {
        let name = object_name(name);
        self.collectives.trace_as(&name);
        self.properties.lock().name = name;
    }

    /// The hints in force.
    pub fn info(&self) -> Info {
        let mut info = Info::new();
        for (key, is_asserted) in ASSERTIONS.into_iter().zip(self.properties.lock().assertions) {
            info.offer(key, is_asserted.to_string());
        }
        info.offer(MEMORY_KINDS.0, MEMORY_KINDS.1);
        if let algorithms @ [_, ..] = &*self.properties.lock().algorithms {
            info.offer(ALGORITHMS, algorithms);
        }
        info
    }

    /// Takes the hints that it knows from `info`, and leaves the others as they are.
    pub fn set_info(&self, info: &Info) {
        if let Some(list) = info.hint(ALGORITHMS)
            && let Ok(forced) = String::from_utf8_lossy(list).parse()
        {
            self.collectives.force(forced);
            self.properties.lock().algorithms = list.into();
        }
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
    pub fn choose_handler(&self, kind: ObjectKind, handler: ErrorHandler) -> Result<()> {
        handler.check(kind)?;
        let recipient = &mut self.properties.lock().recipient;
        recipient.handler = handler;
        recipient.is_chosen = true;
        Ok(())
    }

    /// What the program has cached on it. A binding copies them, once it has named the duplicate.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// The part of `MPI_Comm_free` that can fail: it loses its attributes, and then its buffer.
    pub fn prepare_to_free(&self) -> Result<()> {
        self.attributes.clear(self.handle()).map(|()| self.budget().close()).map_err(|error| error.on(self.id))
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
        let name = if self.is_inter() { format!("the remote group of {name}").into() } else { name };
        match self.partners() {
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
