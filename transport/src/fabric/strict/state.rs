//! The whole network, behind one lock.

use std::cell::OnceCell;
use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::datagrams::{Mailbox, Weather};
use super::exposed::LateBytes;
use super::iwarp::Call;
use super::memory::Grant;
use super::wire::Pair;
use crate::fabric::{Completion, Depths, Event, Receive, Remote, Signal};

/// Fails the test unless a rule of verbs holds.
macro_rules! require {
    ($state:expr, $holds:expr, $($rule:tt)+) => {
        if !$holds {
            $state.violated(format_args!($($rule)+));
        }
    };
}
pub(super) use require;

pub(super) struct State {
    seed: u64,
    pub random: fastrand::Rng,
    pub iwarp: bool,
    pub max_inline: usize,
    pub max_message: usize,
    pub weather: Weather,
    /// By rank, where it is not the smallest.
    pub mtus: FxHashMap<u32, usize>,
    pub locked_limit: Option<usize>,
    /// How much each rank has locked, on all its rails.
    pub locked: FxHashMap<u32, usize>,
    /// Whether atomics take words to be in the other byte order.
    pub swaps_atomics: bool,
    /// The ranks whose adapters have none.
    pub without_atomics: FxHashSet<u32>,
    /// The subnet of each rail, for the ranks that the test has wired.
    pub wiring: FxHashMap<u32, Vec<u8>>,
    /// How many consecutive ranks have one address on each rail, and the node whose address that is.
    pub ranks_per_port: u32,
    pub ports: FxHashMap<(u32, usize), usize>,
    pub nodes: Vec<Node>,
    /// The node of each datagram queue pair.
    pub mailboxes: FxHashMap<u32, usize>,
    /// The nodes in each multicast group.
    pub groups: FxHashMap<u32, Vec<usize>>,
    pub pairs: FxHashMap<u32, Pair>,
    /// By local key.
    pub grants: FxHashMap<u32, Grant>,
    /// Pairs of ranks, the lower first.
    pub cut: FxHashSet<(u32, u32)>,
    /// The rails that reach no other, by rank and place.
    pub unplugged: FxHashSet<(u32, usize)>,
    pub violation: OnceCell<String>,
    /// Keys and queue-pair numbers are never used twice, so that a stale one is always caught.
    last_number: u32,
}

/// One of a rank's adapters.
pub(super) struct Node {
    pub rank: u32,
    pub rail: usize,
    pub depths: Depths,
    pub alive: bool,
    /// Whether its port says that its link is down.
    pub is_closed: bool,
    pub clock: Duration,
    pub routes: usize,
    pub completions: VecDeque<(Completion, Frees)>,
    pub receives: VecDeque<Receive>,
    pub mailbox: Mailbox,
    pub signals: VecDeque<Signal<Call>>,
    /// The queue pairs, here or elsewhere, that may have work to or from this node.
    pub busy: BTreeSet<u32>,
    /// Bytes that peers have written and this node's CPU cannot see yet, oldest first.
    pub late: Vec<LateBytes>,
    /// Those whose sender has given them up, each with the queue pair that it is for.
    pub strays: VecDeque<(u32, LateBytes)>,
    /// The queue pair whose atomic has loaded a word, that word, and what it will store there.
    pub unstored: Option<(u32, Remote, u64)>,
    /// Like that of a device that has been removed, it is told again and again, and keeps the bell ringing.
    pub event: Option<Event>,
    pub hushed: bool,
    pub armed: bool,
    /// Armed for failures and solicited arrivals only.
    pub listening: bool,
    /// Made on demand, so that a thousand ranks that never sleep need no descriptors.
    pub bell: Option<OwnedFd>,
    pub rung: bool,
}

/// The send slots that polling a completion gives back.
#[derive(Clone, Copy)]
pub(super) enum Frees {
    Nothing,
    /// Those of the datagram queue pair, up to this count of posted datagrams.
    Datagrams(u64),
    /// Those of its queue pair, up to this count of posted work.
    Work(u64),
}

impl State {
    pub fn new(seed: u64) -> State {
        let mut random = fastrand::Rng::with_seed(seed);
        State {
            seed,
            iwarp: false,
            max_inline: [0, 64, 192][random.usize(..3)],
            max_message: [12_000, 1 << 16, 1 << 30][random.usize(..3)],
            weather: Weather { loss: [0.02, 0.1, 0.3][random.usize(..3)], duplication: 0.125, reordering: 1.0 },
            mtus: FxHashMap::default(),
            random,
            locked_limit: None,
            locked: FxHashMap::default(),
            swaps_atomics: false,
            without_atomics: FxHashSet::default(),
            wiring: FxHashMap::default(),
            ranks_per_port: 1,
            ports: FxHashMap::default(),
            nodes: Vec::new(),
            mailboxes: FxHashMap::default(),
            groups: FxHashMap::default(),
            pairs: FxHashMap::default(),
            grants: FxHashMap::default(),
            cut: FxHashSet::default(),
            unplugged: FxHashSet::default(),
            violation: OnceCell::new(),
            last_number: 0,
        }
    }

    #[cold]
    pub fn violated(&self, rule: fmt::Arguments<'_>) -> ! {
        panic!("{}", self.violation.get_or_init(|| format!("strict fabric, seed {}: {rule}", self.seed)));
    }

    pub fn new_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    pub fn subnets(&self, rank: u32) -> &[u8] {
        self.wiring.get(&rank).map_or(&[0], Vec::as_slice)
    }

    pub fn add_node(&mut self, rank: u32, rail: usize, depths: Depths) -> usize {
        let mailbox = Mailbox::new(self.new_number());
        self.mailboxes.insert(mailbox.number, self.nodes.len());
        self.nodes.push(Node {
            rank,
            rail,
            depths,
            alive: true,
            is_closed: false,
            clock: Duration::ZERO,
            routes: 0,
            completions: VecDeque::new(),
            receives: VecDeque::new(),
            mailbox,
            signals: VecDeque::new(),
            busy: BTreeSet::new(),
            late: Vec::new(),
            strays: VecDeque::new(),
            unstored: None,
            event: None,
            hushed: false,
            armed: false,
            listening: false,
            bell: None,
            rung: false,
        });
        self.nodes.len() - 1
    }

    pub fn is_linked(&self, node: usize, other: usize) -> bool {
        self.nodes[node].alive && self.nodes[other].alive && !self.is_cut(node, other)
    }

    pub fn is_cut(&self, node: usize, other: usize) -> bool {
        let (a, b) = (&self.nodes[node], &self.nodes[other]);
        // Subnets from 128 up are joined by a router.
        let subnet = |node: &Node| self.subnets(node.rank)[node.rail].min(128);
        let is_plugged = node == other || self.is_plugged(node) && self.is_plugged(other);
        !is_plugged || subnet(a) != subnet(b) || self.cut.contains(&(a.rank.min(b.rank), a.rank.max(b.rank)))
    }

    pub fn complete(&mut self, node: usize, completion: Completion, frees: Frees) {
        let Node { completions, depths, .. } = &self.nodes[node];
        let depth = depths.all_completions(self.iwarp) as usize;
        require!(self, completions.len() < depth, "a completion queue of {depth} entries overran");
        let node = &mut self.nodes[node];
        node.completions.push_back((completion, frees));
        node.notify(completion.outcome.is_err());
    }

    pub fn fail_adapter(&mut self, rank: u32) {
        for node in self.nodes.iter_mut().filter(|node| node.rank == rank) {
            node.alive = false;
            node.event = Some(Event::AdapterFailed("the test broke it".into()));
            node.ring();
        }
    }
}

impl Node {
    /// Rings for a completion, if that was asked for. Either kind of request is then spent.
    pub fn notify(&mut self, solicited: bool) {
        if self.armed || self.listening && solicited {
            (self.armed, self.listening) = (false, false);
            self.ring();
        }
    }

    pub fn silence(&mut self) {
        if std::mem::take(&mut self.rung)
            && let Some(bell) = &self.bell
        {
            rustix::io::read(bell, &mut [0; 8]).expect("the bell has rung");
        }
    }

    pub fn ring(&mut self) {
        if self.hushed {
            return;
        }
        self.rung = true;
        if let Some(bell) = &self.bell {
            rustix::io::write(bell, &1u64.to_ne_bytes()).expect("an eventfd takes a write");
        }
    }
}
