//! Random epochs of every kind, against a serial model.
//!
//! Every rank works out the same plan for a round: it cuts each window into tiles, and gives each to one origin for one
//! operation. So the operations never conflict, and their order cannot matter.

use fastrand::Rng;
use ironrail_bootstrap::Settings;
use ironrail_bootstrap::settings::Emulation;
use ironrail_datatype::{Buffer, Datatype, Operator, Primitive};
use ironrail_onesided::{Assertions, Flavour, LockKind, Operation, Update};
use ironrail_transport::{Rank, Request};

use crate::harness::{Fixture, Member, NONE, Wiring, noise, run};

const LEN: usize = 150_000;
const GAP: u8 = 0xa5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verb {
    Put,
    Get,
    Add,
    Swap,
}

/// Blocks with gaps between them.
#[derive(Clone, Copy, Debug)]
struct Comb {
    count: usize,
    block: usize,
    gap: usize,
}

impl Comb {
    fn span(self) -> usize {
        self.count * (self.block + self.gap)
    }

    fn offsets(self) -> impl Iterator<Item = usize> {
        (0..self.count).flat_map(move |index| (0..self.block).map(move |at| index * (self.block + self.gap) + at))
    }

    fn datatype(self) -> Datatype {
        Primitive::U8.datatype().vector(self.count, self.block, (self.block + self.gap) as isize).unwrap()
    }
}

#[derive(Debug)]
struct Tile {
    origin: u32,
    target: u32,
    offset: usize,
    verb: Verb,
    there: Comb,
    here: Comb,
    seed: u64,
}

fn plan(ranks: u32, random: &mut Rng) -> Vec<Tile> {
    let mut tiles = Vec::new();
    for target in 0..ranks {
        let (mut offset, mut origin, mut verb, mut size) = (0, 0, Verb::Put, 0);
        for _ in 0..random.usize(..400) {
            // Runs of like operations are what gets merged and packed.
            if random.u8(..12) == 0 {
                (origin, size) = (random.u32(..ranks), random.u8(..12));
                verb =
                    [Verb::Put, Verb::Put, Verb::Put, Verb::Get, Verb::Get, Verb::Add, Verb::Swap][random.usize(..7)];
            }
            let (count, block) = match size {
                0..6 => (1, [1, 4, 8, 8, 24, 70][usize::from(size)]),
                6 => (1, random.usize(..1500)),
                7 => (1, random.usize(1000..30_000)),
                8 => (random.usize(1..1200), random.usize(1..12)),
                _ => (random.usize(1..6), random.usize(1..2500)),
            };
            let there = Comb {
                count,
                block,
                gap: if count == 1 { 0 } else { [0, 3, 600][random.usize(..3) % (2 + usize::from(count < 9))] },
            };
            let here = match random.u8(..4) {
                0 => Comb { count: block, block: count, gap: 5 },
                _ => Comb { count: 1, block: count * block, gap: 0 },
            };
            if offset + there.span() <= LEN {
                tiles.push(Tile { origin, target, offset, verb, there, here, seed: random.u64(..) });
                offset += there.span() + [0, 0, 8, 700][random.usize(..4)];
            }
            if size > 6 && random.bool() {
                size = random.u8(..12);
            }
        }
    }
    if random.bool() {
        random.shuffle(&mut tiles);
    }
    tiles
}

/// The origin's memory for one operation, and what it should hold afterwards.
struct Loan {
    operand: Vec<u8>,
    result: Vec<u8>,
    expected: Vec<u8>,
}

/// Applies a tile to the model.
fn foresee(tile: &Tile, model: &mut [u8]) -> Loan {
    let operand = noise(tile.seed, tile.here.span());
    let mut expected = vec![GAP; operand.len()];
    for (there, here) in tile.there.offsets().zip(tile.here.offsets()) {
        let byte = &mut model[tile.offset + there];
        if matches!(tile.verb, Verb::Get | Verb::Swap) {
            expected[here] = *byte;
        }
        match tile.verb {
            Verb::Put | Verb::Swap => *byte = operand[here],
            Verb::Add => *byte = byte.wrapping_add(operand[here]),
            Verb::Get => {}
        }
    }
    Loan { result: vec![GAP; operand.len()], operand, expected }
}

/// The datatypes are dropped as soon as the call returns.
fn issue(window: &Fixture, tile: &Tile, loan: &mut Loan, with_request: bool) -> Option<Request> {
    let (ours, theirs) = (tile.here.datatype(), tile.there.datatype());
    let [operand, result] =
        [&mut loan.operand, &mut loan.result].map(|it| Buffer::new(it.as_mut_ptr(), 1, &ours).unwrap());
    let place =
        window.laid_out(tile.target, tile.offset as isize, Buffer::new(std::ptr::null_mut(), 1, &theirs).unwrap());
    let update = match tile.verb {
        Verb::Add => Update::accumulate(operand, Primitive::U8, Operation::Reduce(Operator::Sum)),
        _ => Update::fetching(operand, result, Primitive::U8, Operation::Replace),
    };
    // SAFETY: the loan outlives the epoch.
    let outcome = unsafe {
        match (tile.verb, with_request) {
            (Verb::Put, false) => window.put(operand, place).map(|()| None),
            (Verb::Get, false) => window.get(result, place).map(|()| None),
            (_, false) => window.update(&update.unwrap(), place).map(|()| None),
            (Verb::Put, true) => window.start_put(operand, place).map(Some),
            (Verb::Get, true) => window.start_get(result, place).map(Some),
            (_, true) => window.start_update(&update.unwrap(), place).map(Some),
        }
    };
    outcome.unwrap()
}

/// The operation is complete at this end: its result is in, and its operand may be overwritten.
fn reclaim(tile: &Tile, loan: &mut Loan) {
    assert!(loan.result == loan.expected, "{tile:?}");
    loan.operand.fill(0xee);
}

/// Issues operations in a passive epoch, with requests and flushes among them.
fn issue_passively(me: &Member, window: &Fixture, work: &mut [(&Tile, Loan)], random: &mut Rng) {
    for at in 0..work.len() {
        let (tile, loan) = &mut work[at];
        let target = tile.target;
        if let Some(request) = issue(window, tile, loan, random.u8(..20) == 0) {
            me.endpoint.wait(request).unwrap();
            reclaim(tile, loan);
        }
        let (outcome, covers_all) = match random.u8(..200) {
            0 => (window.flush(Rank(target)), false),
            1 | 2 => (window.flush_local(Rank(target)), false),
            3 => (window.flush_all(), true),
            4 => (window.flush_local_all(), true),
            _ => continue,
        };
        outcome.unwrap();
        let covered = work[..=at].iter_mut().filter(|(tile, _)| covers_all || tile.target == target);
        covered.for_each(|(tile, loan)| reclaim(tile, loan));
    }
}

fn round(me: &Member, window: &Fixture, models: &mut [Vec<u8>], random: &mut Rng) {
    let (tiles, style) = (plan(me.size(), random), random.u8(..6));
    let own = &mut Rng::with_seed(random.u64(..) ^ u64::from(me.rank()));
    let loans = tiles.iter().map(|tile| (tile, foresee(tile, &mut models[tile.target as usize])));
    let mut work: Vec<_> = loans.filter(|(tile, _)| tile.origin == me.rank()).collect();
    let all: Vec<_> = (0..me.size()).map(Rank).collect();
    let mut issue_actively = || work.iter_mut().for_each(|(tile, loan)| drop(issue(window, tile, loan, false)));
    match style {
        0 => {
            window.fence(Assertions::NO_PRECEDE).unwrap();
            issue_actively();
            window.fence(Assertions::NO_SUCCEED).unwrap();
        }
        1 => {
            window.post(&all, NONE).unwrap();
            window.start(&all, NONE).unwrap();
            issue_actively();
            window.complete().unwrap();
            work.iter_mut().for_each(|(tile, loan)| reclaim(tile, loan));
            window.wait().unwrap();
        }
        2 | 3 => {
            window.lock_all(if style == 2 { NONE } else { Assertions::NO_CHECK }).unwrap();
            issue_passively(me, window, &mut work, own);
            window.unlock_all().unwrap();
        }
        _ => {
            work.sort_by_key(|(tile, _)| (tile.target + me.rank()) % me.size());
            for work in work.chunk_by_mut(|one, other| one.0.target == other.0.target) {
                let kind = if own.bool() { LockKind::Shared } else { LockKind::Exclusive };
                window.locked(kind, work[0].0.target, || issue_passively(me, window, work, own));
            }
        }
    }
    work.iter_mut().for_each(|(tile, loan)| reclaim(tile, loan));
    if style > 1 {
        // This makes no progress, so whatever the end of the epoch left undone stays so.
        me.meet();
    }
    let (found, expected) = (window.bytes(), &models[me.rank() as usize]);
    let wrong = found.iter().zip(expected).position(|(found, expected)| found != expected);
    let culprit =
        |at| tiles.iter().filter(|tile| tile.target == me.rank() && tile.offset <= at).max_by_key(|tile| tile.offset);
    assert!(wrong.is_none(), "{:?}, style {style}, byte {wrong:?}: {:?}", window.flavour(), wrong.and_then(culprit));
    window.barrier().unwrap();
}

/// Gives the job's total of a counter.
fn random_epochs(wiring: Wiring, settings: &Settings, seed: u64) -> impl Fn(&str) -> u64 + use<> {
    // Neighbours send parcels only if each has a CPU.
    let ranks = if wiring == Wiring::Shm && seed.is_multiple_of(2) { 2 } else { 3 };
    let counters = run(wiring, ranks, settings, seed, &|me| {
        let random = &mut Rng::with_seed(seed);
        for flavour in me.flavours() {
            let window = me.window(flavour, LEN);
            let mut models = vec![vec![0; LEN]; me.size() as usize];
            let rounds = if flavour == Flavour::Created { 6 } else { 3 };
            (0..rounds).for_each(|_| round(me, &window, &mut models, random));
        }
    });
    move |name| counters.iter().filter_map(|rank| rank.get(name)).sum()
}

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("TEST_SEEDS").map_or(usual, |seeds| seeds.parse().expect("TEST_SEEDS is a number"))
}

#[test]
fn random_epochs_match_the_model() {
    for wiring in Wiring::ALL {
        let is_seeded = wiring.has_rdma();
        let totals: Vec<_> = seeds(if is_seeded { 10 } else { 3 })
            .map(|seed| random_epochs(wiring, &Settings::default(), seed))
            .collect();
        let has_parcels = wiring != Wiring::Shm || std::thread::available_parallelism().unwrap().get() > 1;
        let used = [("rma.merged_blocks", true), ("rma.parcels", has_parcels), ("rma.reorderings", is_seeded)];
        for (name, _) in used.into_iter().filter(|&(_, is_expected)| is_expected) {
            assert!(totals.iter().any(|total| total(name) > 0), "no {name} on {wiring:?}");
        }
    }
}

#[test]
fn each_setting_turns_off_its_own_scheduling_and_changes_no_result() {
    for (seed, (reorder, aggregate)) in (100..).zip([(false, false), (false, true), (true, false)]) {
        let mut settings = Settings::default();
        (settings.rma.reorder, settings.rma.aggregate) = (reorder, aggregate);
        for wiring in Wiring::ALL {
            let total = random_epochs(wiring, &settings, seed);
            assert_eq!(total("rma.merged_blocks") + total("rma.parcels") > 0, aggregate, "{wiring:?}");
            assert!(reorder || total("rma.reorderings") == 0, "{wiring:?}");
        }
    }
}

#[test]
fn emulation_changes_no_result() {
    for (seed, emulation) in (200..).zip([Emulation::Atomics, Emulation::All]) {
        let mut settings = Settings::default();
        settings.transport.rma_emulate = emulation;
        random_epochs(Wiring::Mixed, &settings, seed)("rma.parcels");
    }
}
