//! Runs a test's ranks as threads, once on each way of connecting them.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Barrier};

use ironrail_bootstrap::{Settings, in_process};
use ironrail_collectives::{Blocks, Collectives, Library};
use ironrail_datatype::{Buffer, Primitive};
use ironrail_onesided::{Assertions, Flavour, Hints, LockKind, Memory, Place, Result, Window};
use ironrail_transport::strict::Network;
pub use ironrail_transport::strict::Wiring;
use ironrail_transport::{ContextId, Endpoint, Rank, Team};

pub const NONE: Assertions = Assertions::empty();

pub struct Member<'a> {
    pub endpoint: &'a Arc<Endpoint>,
    pub wiring: Wiring,
    pub settings: &'a Settings,
    pub network: &'a Network,
    world: Collectives,
    barrier: &'a Barrier,
}

pub fn everywhere(ranks: u32, test: impl Fn(&Member) + Sync) {
    for wiring in Wiring::all_for(ranks) {
        run(wiring, ranks, &Settings::default(), ranks.into(), &test);
    }
}

/// Gives each rank's final counters. The seed is the strict fabric's.
pub fn run(
    wiring: Wiring,
    ranks: u32,
    settings: &Settings,
    seed: u64,
    test: &(impl Fn(&Member) + Sync),
) -> Vec<BTreeMap<String, u64>> {
    let (mut settings, network) = (settings.clone(), &Network::new(seed));
    let hosts = wiring.lay(network, ranks, &mut settings);
    let (barrier, settings) = (&Barrier::new(ranks as usize), &settings);
    std::thread::scope(|scope| {
        let rank = |job| {
            scope.spawn(move || {
                let _guard = ExitOnPanic(wiring, seed);
                let endpoint = &Endpoint::open_strict(job, settings, network).unwrap();
                test(&Member {
                    endpoint,
                    wiring,
                    settings,
                    network,
                    world: Collectives::new(endpoint.world(), Library::plain()),
                    barrier,
                });
                endpoint.close().unwrap();
                endpoint.counters()
            })
        };
        let threads: Vec<_> = in_process(&hosts).into_iter().map(rank).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// The other ranks would wait for ever for one that has panicked.
struct ExitOnPanic(Wiring, u64);

impl Drop for ExitOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            use std::io::Write;
            let Self(wiring, seed) = self;
            let _ = writeln!(std::io::stderr(), "a rank panicked on {wiring:?}, seed {seed}; --nocapture shows why");
            std::process::exit(101);
        }
    }
}

/// Bytes that differ with `seed` and have no short period.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn source(bytes: &[u8]) -> Buffer {
    Buffer::bytes(bytes.as_ptr().cast_mut(), bytes.len())
}

pub fn sink(bytes: &mut [u8]) -> Buffer {
    Buffer::bytes(bytes.as_mut_ptr(), bytes.len())
}

impl Member<'_> {
    pub fn rank(&self) -> u32 {
        self.world.team().rank().0
    }

    pub fn size(&self) -> u32 {
        self.world.team().size()
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.endpoint.counters().get(name).copied().unwrap_or(0)
    }

    /// Waits for all ranks, making no progress.
    pub fn meet(&self) {
        self.barrier.wait();
    }

    /// The flavours that a window of all ranks can have.
    pub fn flavours(&self) -> Vec<Flavour> {
        let is_one_host = matches!(self.wiring, Wiring::Shm | Wiring::ShmIndirect) || self.size() == 1;
        let shared = is_one_host.then_some(Flavour::Shared);
        [Flavour::Created, Flavour::Allocated, Flavour::Dynamic].into_iter().chain(shared).collect()
    }

    /// Every rank's number.
    pub fn gather(&self, own: u64) -> Vec<u64> {
        let mut all = vec![own; self.size() as usize];
        let blocks = Blocks::Uniform { base: all.as_mut_ptr().cast(), count: 8, datatype: Primitive::Byte.datatype() };
        // SAFETY: there is a word for each rank.
        unsafe { self.world.allgather(self.endpoint, None, blocks) }.unwrap();
        all
    }

    /// # Safety
    /// As for [`Window::new`].
    pub unsafe fn try_window(&self, memory: Memory, unit: usize, hints: Hints) -> Result<Window> {
        let context = ContextId(self.gather(self.endpoint.new_context().0)[0]);
        let team = Team::new(self.world.team().members().clone(), Rank(self.rank()), context);
        // SAFETY: the caller's promise.
        unsafe { Window::new(self.endpoint, self.settings, team, memory, unit, hints) }
    }

    /// A window with `len` zero bytes on this rank, which begin at a multiple of 8, and a unit of 1.
    pub fn window(&self, flavour: Flavour, len: usize) -> Fixture {
        self.window_with(flavour, len, Hints::default())
    }

    pub fn window_with(&self, flavour: Flavour, len: usize, hints: Hints) -> Fixture {
        let mut own = vec![0u64; len.div_ceil(8)];
        let mut base = own.as_mut_ptr().cast::<u8>();
        let memory = match flavour {
            Flavour::Created => Memory::Created { base, len },
            Flavour::Allocated => Memory::Allocated(len),
            Flavour::Shared => Memory::Shared(len),
            Flavour::Dynamic => Memory::Dynamic,
        };
        // SAFETY: the fixture drops the window before the vector.
        let window = unsafe { self.try_window(memory, 1, hints) }.unwrap();
        match flavour {
            // SAFETY: as above.
            Flavour::Dynamic => unsafe { window.attach(base, len) }.unwrap(),
            _ => base = window.base(),
        }
        let starts = self.gather(if flavour == Flavour::Dynamic { base.addr() as u64 } else { 0 });
        Fixture { window, _own: own, base: base.expose_provenance(), len, starts, is_broken: false }
    }
}

/// A window that looks the same in every flavour. Dropping it is collective.
pub struct Fixture {
    window: Window,
    _own: Vec<u64>,
    base: usize,
    len: usize,
    /// The displacement of each rank's first byte.
    starts: Vec<u64>,
    /// Some ranks cannot be reached, so there is no barrier at the end.
    pub is_broken: bool,
}

impl Fixture {
    pub fn at(&self, rank: u32, offset: usize, len: usize) -> Place {
        self.laid_out(rank, offset as isize, Buffer::bytes(std::ptr::null_mut(), len))
    }

    pub fn laid_out(&self, rank: u32, offset: isize, layout: Buffer) -> Place {
        Place { rank: Rank(rank), displacement: self.starts[rank as usize] as isize + offset, layout }
    }

    /// This rank's first byte.
    pub fn own(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.base)
    }

    /// A copy of this rank's bytes.
    pub fn bytes(&self) -> Vec<u8> {
        // SAFETY: the fixture keeps the memory, and tests read it when nobody writes it.
        unsafe { std::slice::from_raw_parts(self.own(), self.len) }.to_vec()
    }

    /// Stores into this rank's bytes.
    pub fn store(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.len);
        // SAFETY: as in `bytes`.
        unsafe { self.own().add(offset).copy_from(bytes.as_ptr(), bytes.len()) };
    }

    pub fn locked<R>(&self, kind: LockKind, rank: u32, epoch: impl FnOnce() -> R) -> R {
        self.lock(kind, Rank(rank), NONE).unwrap();
        let result = epoch();
        self.unlock(Rank(rank)).unwrap();
        result
    }

    /// A put and a local flush.
    pub fn write(&self, rank: u32, offset: usize, bytes: &[u8]) {
        // SAFETY: the flush ends the loan.
        unsafe { self.put(source(bytes), self.at(rank, offset, bytes.len())) }.unwrap();
        self.flush_local(Rank(rank)).unwrap();
    }

    /// A get and a local flush.
    pub fn read(&self, rank: u32, offset: usize, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        // SAFETY: the flush ends the loan.
        unsafe { self.get(sink(&mut bytes), self.at(rank, offset, len)) }.unwrap();
        self.flush_local(Rank(rank)).unwrap();
        bytes
    }
}

impl Deref for Fixture {
    type Target = Window;

    fn deref(&self) -> &Window {
        &self.window
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::process::exit(101);
        }
        self.check_closed().unwrap();
        if !self.is_broken {
            self.barrier().unwrap();
        }
    }
}
