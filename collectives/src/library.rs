//! What all of a rank's teams have in common: the policy, the components and the counters.
//!
//! Rank 0 reads the settings and the tuning table, and publishes them, so that all ranks select alike.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};

use ironrail_bootstrap::settings::CollectiveSettings;
use ironrail_bootstrap::{Job, Settings, warn};
use ironrail_datatype::{Kernel, Operator, Primitive, kernel};
use ironrail_transport::Endpoint;
use parking_lot::Mutex;

use crate::catalogue::listed;
use crate::component::{self, Component, Graph};
use crate::layout::Shape;
use crate::selection::{Forced, Policy, Question, Reason, Table};
use crate::{Algorithm, Collectives, Kind, Operation, Reduction, Set};

/// Changes with the format of what is published.
const KEY: &str = "coll.1";

/// How many halls, and how many sets of pigeonholes, a rank may have. Further teams use messages.
const MOST_PERMITS: usize = 64;

/// A rank's collective algorithms, and how they are selected.
pub struct Library {
    pub(crate) policy: Policy,
    pub(crate) radix: u32,
    pub(crate) leaders: Option<u32>,
    /// Those of rank 0, in its order. One that this rank lacks is `None`.
    pub(crate) components: Vec<Option<Arc<Component>>>,
    /// Those that every rank has.
    common: OnceLock<Vec<Arc<Component>>>,
    calls: [[AtomicU64; Algorithm::ALL.len()]; Kind::ALL.len()],
    /// By set. Each clone is a [`Permit`].
    permits: [Permit; Set::ALL.len()],
    /// Memory that peers may still reach, though its team has gone.
    pub(crate) retired: Mutex<Vec<Box<dyn Send>>>,
}

/// The right to keep a hall or pigeonholes.
pub(crate) type Permit = Arc<()>;

/// A library that has yet to hear from rank 0.
pub struct Draft {
    settings: CollectiveSettings,
    has_datagrams: bool,
    table: Table,
    components: Vec<Component>,
    /// What the user should be told: each is a sentence.
    pub warnings: Vec<String>,
}

/// A call that is asked about, on a team whose hosts have equal runs of ranks.
#[derive(Clone, Copy, Debug)]
pub struct Supposition {
    /// The collective, with equal blocks and a predefined operation.
    pub kind: Kind,
    /// The length of the message, the vector or a block.
    pub bytes: usize,
    /// The size of the team.
    pub ranks: u32,
    /// The number of its hosts.
    pub hosts: u32,
    /// Whether the call blocks.
    pub is_blocking: bool,
    /// Whether ranks of one host reach each other by shared memory.
    pub has_shm: bool,
}

impl Draft {
    /// Checks the settings, opens the components and, if `reads_table`, reads the tuning table. It changes the settings so
    /// that a job which is to use datagrams starts on `ud`. The error is for users.
    pub fn new(settings: &mut Settings, ranks: u32, reads_table: bool) -> Result<Draft, String> {
        let own = settings.collective.clone();
        if forced(&own)?.needs_datagrams() {
            settings.ud.threshold = 0;
        }
        let has_datagrams = settings.wants_datagrams(ranks);
        let table = (reads_table && !own.tuning.is_empty()).then(|| Table::load(Path::new(&own.tuning)));
        let table = table.transpose().map_err(|problem| format!("IRONRAIL_TUNING: {problem}"))?.unwrap_or_default();
        let mut warnings = Vec::new();
        let components = component::load_all(&own.component_path, &mut warnings);
        Ok(Draft { settings: own, has_datagrams, table, components, warnings })
    }

    /// On rank 0, before the job's next barrier: gives the warnings, and tells the other ranks how to select.
    pub fn publish(self, job: &dyn Job) -> Result<Arc<Library>, String> {
        self.warnings.iter().for_each(warn);
        let CollectiveSettings { algorithms, priorities, radix, leaders, reproducible, .. } = &self.settings;
        let numbers = [*radix, leaders.unwrap_or(0), (*reproducible).into(), self.has_datagrams.into()];
        let names: Vec<_> = self.components.iter().map(Component::name).collect();
        let fields = [algorithms, priorities, &numbers.map(|it| it.to_string()).join(" "), &names.join(" ")];
        let table = if self.table.rules.is_empty() { String::new() } else { self.table.to_string() };
        let table = table.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        let text = format!("{}\0{table}", fields.map(String::as_str).join("\0"));
        let library = self.finish()?;
        job.publish(KEY, text.as_bytes()).map(|()| library).map_err(|error| error.to_string())
    }

    /// On any other rank, after that barrier.
    pub fn adopt(mut self, job: &dyn Job) -> Result<Arc<Library>, String> {
        let foreign = || "rank 0 runs another version of Ironrail; use the same one on every host".to_owned();
        let bytes = job.lookup(0, KEY).map_err(|error| error.to_string())?.ok_or_else(foreign)?;
        let text = String::from_utf8_lossy(&bytes);
        let [algorithms, priorities, numbers, names, table] = text.split('\0').collect::<Vec<_>>()[..] else {
            return Err(foreign());
        };
        let numbers: Vec<u32> = numbers.split(' ').filter_map(|number| number.parse().ok()).collect();
        let [radix @ 2..=u32::MAX, leaders, reproducible, has_datagrams] = numbers[..] else { return Err(foreign()) };
        let settings = &mut self.settings;
        (settings.algorithms, settings.priorities) = (algorithms.into(), priorities.into());
        (settings.radix, settings.leaders) = (radix, (leaders > 0).then_some(leaders));
        (settings.reproducible, self.has_datagrams) = (reproducible != 0, has_datagrams != 0);
        self.table = if table.is_empty() { Table::default() } else { table.parse()? };

        let names: Vec<_> = names.split_whitespace().map(String::from).collect();
        let lacks = |name: &&String| !self.components.iter().any(|component| component.name() == *name);
        for name in names.iter().filter(lacks).filter(|_| job.neighbours()[0] == job.rank()) {
            let why = self.warnings.iter().map(|warning| format!("; {warning}")).collect::<String>();
            warn(format_args!("rank {} lacks the component {name}, so its communicators do without{why}", job.rank()));
        }
        self.finish_with(names)
    }

    /// Outside a job.
    pub fn finish(self) -> Result<Arc<Library>, String> {
        let names = self.components.iter().map(|component| component.name().to_owned()).collect();
        self.finish_with(names)
    }

    fn finish_with(mut self, names: Vec<String>) -> Result<Arc<Library>, String> {
        let priorities = priorities(&self.settings.priorities, &names)?;
        let priority = |name: &str| priorities.iter().rfind(|(other, _)| other == name).map(|&(_, priority)| priority);
        let sets = Set::ALL.iter().map(|&set| (set, priority(set.name()).unwrap_or(set.priority())));
        let mut sets: Vec<_> = sets.filter(|&(_, priority)| priority > 0).collect();
        sets.sort_by_key(|&(_, priority)| Reverse(priority));
        let mut take = |name: &String| {
            let at = self.components.iter().position(|component| component.name() == name)?;
            Some(Arc::new(self.components.swap_remove(at).with_priority(priority(name))))
        };
        let components = names.iter().map(&mut take).collect();
        let Draft { settings, has_datagrams, table, .. } = self;
        let policy =
            Policy { forced: forced(&settings)?, sets, table, is_reproducible: settings.reproducible, has_datagrams };
        Ok(Arc::new(Library { components, ..Library::with(policy, &settings) }))
    }
}

fn forced(settings: &CollectiveSettings) -> Result<Forced, String> {
    let list = &settings.algorithms;
    list.parse().map_err(|problem| format!("IRONRAIL_COLL_ALGORITHMS={list:?} is not valid: {problem}"))
}

fn priorities(list: &str, components: &[String]) -> Result<Vec<(String, u32)>, String> {
    let known = || Set::ALL.iter().map(|set| set.name()).chain(components.iter().map(String::as_str));
    let read = |entry: &str| {
        let (name, number) =
            entry.split_once(['=', ':']).ok_or(format!("{entry:?} is not of the form NAME=PRIORITY"))?;
        let (name, number) = (name.trim(), number.trim());
        let name = known()
            .find(|known| known.eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("there is no set or component called {name:?}; there are {}", listed(known())))?;
        let priority = number.parse().ok().filter(|&priority| priority <= component::HIGHEST_PRIORITY);
        Ok((name.to_owned(), priority.ok_or(format!("{number:?} is not a priority from 0 to 100"))?))
    };
    let entries = list.split([',', ';']).map(str::trim).filter(|entry| !entry.is_empty()).map(read);
    entries
        .collect::<Result<_, String>>()
        .map_err(|why| format!("IRONRAIL_COLL_PRIORITIES={list:?} is not valid: {why}"))
}

impl Library {
    fn with(policy: Policy, settings: &CollectiveSettings) -> Library {
        Library {
            policy,
            radix: settings.radix,
            leaders: settings.leaders,
            components: Vec::new(),
            common: OnceLock::new(),
            calls: Default::default(),
            permits: Default::default(),
            retired: Mutex::default(),
        }
    }

    /// One that only sends messages, and that no setting changes.
    pub fn plain() -> Arc<Library> {
        static PLAIN: LazyLock<Arc<Library>> = LazyLock::new(|| {
            let sets = [Set::Hierarchical, Set::Basic].map(|set| (set, set.priority())).into();
            Arc::new(Library::with(Policy { sets, ..Policy::default() }, &CollectiveSettings::default()))
        });
        PLAIN.clone()
    }

    /// Finds out with all the job's ranks which components every one has. Only those may replace kernels and mappings, on
    /// which no team votes. It comes before any other collective.
    pub fn take_stock(&self, endpoint: &Arc<Endpoint>) -> crate::Result<()> {
        let mut have: Vec<_> = self.components.iter().map(|component| u8::from(component.is_some())).collect();
        if let Some(all) = kernel(Operator::Min, Primitive::U8).filter(|_| !have.is_empty()) {
            let reduction = Reduction { datatype: Primitive::U8.datatype(), operation: Operation::Predefined(all) };
            let world = Collectives::new(endpoint.world(), Library::plain());
            // SAFETY: the bytes are borrowed for the call.
            unsafe { world.allreduce(endpoint, None, have.as_mut_ptr(), have.len(), reduction) }?;
        }
        let common =
            self.components.iter().zip(have).filter_map(|(component, has)| component.clone().filter(|_| has != 0));
        _ = self.common.set(common.collect());
        Ok(())
    }

    /// The components that are open on this rank.
    pub fn components(&self) -> impl Iterator<Item = &Component> {
        self.components.iter().flatten().map(|component| &**component)
    }

    /// A set's priority, which is 0 if it is not used.
    pub fn priority(&self, set: Set) -> u32 {
        self.policy.sets.iter().find(|&&(other, _)| other == set).map_or(0, |&(_, priority)| priority)
    }

    /// The kernel for a predefined operation: a component's, or else our own.
    #[inline]
    pub fn kernel(&self, operator: Operator, primitive: Primitive) -> Option<Kernel> {
        let own = kernel(operator, primitive)?;
        let mut foreign = self.common.get().into_iter().flatten().filter(|_| !self.policy.is_reproducible);
        Some(foreign.find_map(|component| component.kernel(operator, primitive)).unwrap_or(own))
    }

    /// Asks the components in turn which node of a graph each rank should be, given each rank's host.
    pub fn map(&self, graph: &Graph, hosts: &[u32]) -> Option<Vec<u32>> {
        self.common.get()?.iter().find_map(|component| component.map(graph, hosts))
    }

    /// Says which algorithm a call would use once its team is warm, and why.
    pub fn explain(&self, call: Supposition) -> String {
        let Supposition { kind, bytes, ranks, hosts, is_blocking, has_shm } = call;
        let is_near = has_shm && hosts == 1 && ranks > 1;
        let shape = Shape { size: ranks, hosts, is_crowded: false, is_near, is_blocked: true };
        let question = Question { is_blocking, ..Question::new(kind, bytes) };
        let verdict = self.policy.choose(question, shape, &Forced::default(), &[]);
        let passed_over = self.policy.forced.get(kind).and_then(|forced| {
            Some(format!(" {forced} is forced, but {}.", self.policy.obstacle(forced, question, shape)?))
        });
        let (algorithm, priority) = (verdict.algorithm, verdict.priority);
        let own = match verdict.reason {
            Reason::Forced => format!("{algorithm}, which IRONRAIL_COLL_ALGORITHMS forces."),
            Reason::Table => format!("{algorithm}, from the tuning table."),
            Reason::Offer(set) => format!("{algorithm}, which the set {set} offers with priority {priority}."),
            Reason::Default => format!("{algorithm}, since no set offers another."),
        } + &passed_over.unwrap_or_default();
        let layout = (0..ranks).map(|rank| (rank, (u64::from(rank) * u64::from(hosts) / u64::from(ranks)) as u32));
        let roster = component::Roster::new(0, layout);
        let suppliers = self.components().filter(|it| it.supplies(kind) && self.lets_components_serve(question));
        match suppliers.map(|it| (it.bid(&roster), it.name())).filter(|&(bid, _)| bid > priority).max() {
            Some((bid, name)) => format!("the component {name}, which bids {bid}. If it declines: {own}"),
            None => own,
        }
    }

    pub(crate) fn lets_components_serve(&self, question: Question) -> bool {
        let Question { kind, is_blocking, is_uniform, is_dense, .. } = question;
        is_blocking && is_uniform && is_dense && !(self.policy.is_reproducible && kind.reduces())
    }

    /// How many calls each algorithm and component has served, as `coll.COLLECTIVE.NAME`.
    pub fn counters(&self) -> BTreeMap<String, u64> {
        let mut counters = BTreeMap::new();
        for &kind in Kind::ALL {
            let own = Algorithm::ALL.iter().map(|&it| (it.name(), &self.calls[kind as usize][it as usize]));
            let all = own.chain(self.components().map(|component| (component.name(), component.calls(kind))));
            let used = all.map(|(name, calls)| (name, calls.load(Relaxed))).filter(|&(_, calls)| calls > 0);
            counters.extend(used.map(|(name, calls)| (format!("coll.{kind}.{name}"), calls)));
        }
        counters
    }

    #[inline]
    pub(crate) fn count(&self, kind: Kind, algorithm: Algorithm) {
        self.calls[kind as usize][algorithm as usize].fetch_add(1, Relaxed);
    }

    /// Threads that ask at the same moment may exceed the limit a little.
    pub(crate) fn permit(&self, set: Set) -> Result<Permit, String> {
        let permit = Some(&self.permits[set as usize]).filter(|all| Arc::strong_count(all) <= MOST_PERMITS).cloned();
        permit.ok_or_else(|| format!("a rank has set memory aside for {MOST_PERMITS} communicators already"))
    }

    /// Tells the components that the job is quiet, and is about to be saved.
    pub fn quiesce(&self) {
        self.components().for_each(Component::quiesce);
    }

    /// Tells them that it goes on.
    pub fn resume(&self) {
        self.components().for_each(Component::resume);
    }

    /// Ends the components' work for every team, and closes them. No collective may follow.
    pub fn close(&self) {
        self.components().for_each(Component::close);
    }
}
