//! Claims on one word, under seeded schedules that delay every operation, result and signal apart.

use fastrand::Rng;
use ironrail_transport::Rank;
use ironrail_transport::remote::Atomic;

use crate::lock::Mode;
use crate::lock::claim::{Claim, Next, Signal};
use crate::lock::word::{KNOCK, Word};

#[derive(Debug)]
enum Event {
    Acquire,
    Release,
    Apply(Atomic),
    Result(Word),
    Signal(Rank, Signal),
}

struct Origin {
    modes: &'static [Mode],
    /// An event of its own takes up to this long.
    slowness: u64,
    hold: u64,
    rounds: u32,
    mode: Mode,
    claim: Option<Claim>,
    holds: bool,
    atomics: u32,
    /// Grants to others since this one's request first reached the word.
    passed_by: Option<u32>,
}

impl Origin {
    fn new(modes: &'static [Mode], slowness: u64, hold: u64, rounds: u32) -> Origin {
        Origin { modes, slowness, hold, rounds, mode: modes[0], claim: None, holds: false, atomics: 0, passed_by: None }
    }
}

struct World {
    random: Rng,
    now: u64,
    word: Word,
    origins: Vec<Origin>,
    events: Vec<(u64, usize, Event)>,
    most_passed_by: u32,
    most_holders: usize,
    has_wrapped: bool,
}

impl World {
    /// Runs to the end, and checks that every request was granted and that the word is left free.
    fn run(seed: u64, origins: Vec<Origin>) -> World {
        let (random, events) = (Rng::with_seed(seed), Vec::new());
        let mut world = World {
            random,
            now: 0,
            word: Word::FREE,
            origins,
            events,
            most_passed_by: 0,
            most_holders: 0,
            has_wrapped: false,
        };
        (0..world.origins.len()).for_each(|origin| world.later(origin, 0, Event::Acquire));
        while let Some(first) = (0..world.events.len()).min_by_key(|&index| world.events[index].0) {
            let (time, origin, event) = world.events.swap_remove(first);
            world.now = time;
            world.handle(origin, event);
        }
        assert!(world.origins.iter().all(|origin| origin.rounds == 0 && origin.claim.is_none()), "seed {seed} hangs");
        assert_eq!(world.word, Word::FREE, "seed {seed}");
        world
    }

    fn later(&mut self, origin: usize, least: u64, event: Event) {
        self.events.push((self.now + least + self.random.u64(1..=self.origins[origin].slowness), origin, event));
    }

    fn handle(&mut self, index: usize, event: Event) {
        let (me, origin) = (Rank(index as u32), &mut self.origins[index]);
        let mut begin = |(claim, next)| {
            origin.claim = Some(claim);
            next
        };
        let mut signals = Vec::new();
        let next = match event {
            Event::Acquire => {
                origin.mode = *self.random.choice(origin.modes).unwrap();
                begin(Claim::acquire(me, origin.mode))
            }
            Event::Release => begin(Claim::release(me, origin.mode)),
            Event::Apply(atomic) => {
                let old = self.word;
                self.word = old.after(atomic).unwrap_or(old);
                self.has_wrapped |= matches!(atomic, Atomic::FetchAdd(KNOCK)) && self.word.0 < KNOCK;
                origin.atomics += 1;
                if !std::mem::take(&mut origin.holds) {
                    origin.passed_by.get_or_insert(0);
                }
                return self.later(index, 0, Event::Result(old));
            }
            Event::Result(old) => {
                origin.claim.as_mut().unwrap().on_result(old, |to, signal| signals.push((to, signal)))
            }
            Event::Signal(from, signal) => {
                origin.claim.as_mut().map_or(Next::Wait, |claim| claim.on_signal(from, signal))
            }
        };
        signals.into_iter().for_each(|(to, signal)| self.later(to.0 as usize, 0, Event::Signal(me, signal)));
        match next {
            Next::Try(atomic) => self.later(index, 0, Event::Apply(atomic)),
            Next::Wait => {}
            Next::Granted(_) => self.grant(index),
            Next::Released => {
                let origin = &mut self.origins[index];
                (origin.claim, origin.rounds) = (None, origin.rounds - 1);
                if origin.rounds != 0 {
                    self.later(index, 0, Event::Acquire);
                }
            }
        }
    }

    fn grant(&mut self, index: usize) {
        let origin = &mut self.origins[index];
        (origin.claim, origin.holds) = (None, true);
        self.most_passed_by = self.most_passed_by.max(origin.passed_by.take().unwrap());
        let hold = origin.hold;
        self.origins.iter_mut().filter_map(|origin| origin.passed_by.as_mut()).for_each(|count| *count += 1);
        let holders: Vec<_> = self.origins.iter().filter(|origin| origin.holds).map(|origin| origin.mode).collect();
        assert!(holders.len() == 1 || !holders.contains(&Mode::Exclusive), "{holders:?} hold the lock together");
        self.most_holders = self.most_holders.max(holders.len());
        self.later(index, hold, Event::Release);
    }
}

#[test]
fn any_mixture_excludes_and_ends() {
    for seed in 0..2000 {
        let mut random = Rng::with_seed(!seed);
        let origin =
            |_| Origin::new(&[Mode::Exclusive, Mode::Shared, Mode::All], 1 << random.u32(..7), random.u64(..40), 8);
        World::run(seed, (0..2 + seed % 6).map(origin).collect());
    }
}

#[test]
fn a_slow_origin_among_fast_ones_is_passed_a_bounded_number_of_times() {
    for seed in 0..60 {
        let slow: &[_] = if seed % 2 == 0 { &[Mode::Exclusive] } else { &[Mode::Shared] };
        let fast: &[_] = [&[Mode::Shared][..], &[Mode::Exclusive], &[Mode::Shared, Mode::Exclusive]][seed as usize % 3];
        let mut origins: Vec<_> = (0..5).map(|_| Origin::new(fast, 4, 6, 1500)).collect();
        origins.push(Origin::new(slow, 30, 0, 10));
        // Before its knock lands, three of its round trips pass, of up to 60 ticks, and a rival's turn takes 11 or more.
        let bound = 5 * (3 * 60 / 11 + 1) + 2 * 5;
        let world = World::run(seed, origins);
        assert!(world.most_passed_by <= bound, "seed {seed}: passed {} times", world.most_passed_by);
    }
}

#[test]
fn a_long_wait_costs_only_the_races_to_queue() {
    let world = World::run(1, (0..6).map(|_| Origin::new(&[Mode::Exclusive], 8, 1_000_000, 1)).collect());
    assert!(world.origins.iter().all(|origin| origin.atomics <= 10));
}

#[test]
fn an_uncontended_epoch_takes_two_atomics_and_readers_never_retry() {
    assert_eq!(World::run(0, vec![Origin::new(&[Mode::Exclusive], 8, 0, 10)]).origins[0].atomics, 20);
    let world = World::run(0, (0..50).map(|_| Origin::new(&[Mode::Shared, Mode::All], 8, 100, 10)).collect());
    assert!(world.origins.iter().all(|origin| origin.atomics == 20));
    assert_eq!(world.most_holders, 50);
}

#[test]
fn a_stampede_wraps_the_knocks_safely() {
    assert!(World::run(0, (0..300).map(|_| Origin::new(&[Mode::Exclusive], 2, 0, 1)).collect()).has_wrapped);
}
