//! Ranks that compute, or are stopped. A rank in [`Member::meet`] makes no progress, and with no helper it does nothing.

use std::time::{Duration, Instant};

use ironrail_bootstrap::Settings;
use ironrail_datatype::{Buffer, Operator, Primitive};
use ironrail_onesided::{Assertions, Flavour, LockKind, Operation, Update};
use ironrail_transport::Rank;

use crate::harness::{Fixture, Member, Wiring, everywhere, noise, run, sink, source};

const LEN: usize = 200_000;
/// The long part of a window follows so many scattered words.
const WORDS: usize = 600;
const LONG: usize = 16 * WORDS;

/// Writes all of a target's window but the gaps between its words, and reads it back.
fn exercise(window: &Fixture, target: u32, seed: u64) -> Vec<u8> {
    let mut image = noise(seed, LEN);
    image[..LONG].chunks_mut(16).for_each(|pair| pair[8..].fill(0));
    window.locked(LockKind::Exclusive, target, || {
        // SAFETY: the image outlives the epoch.
        unsafe {
            window.put(source(&image[LONG..]), window.at(target, LONG, LEN - LONG)).unwrap();
            for at in (0..LONG).step_by(16) {
                window.put(source(&image[at..][..8]), window.at(target, at, 8)).unwrap();
            }
        }
    });
    assert!(window.locked(LockKind::Shared, target, || window.read(target, 0, LEN)) == image);
    image
}

#[test]
fn every_operation_completes_while_its_target_computes() {
    everywhere(3, |me| {
        for flavour in me.flavours() {
            let window = me.window(flavour, LEN);
            me.meet();
            for target in (1..3).filter(|_| me.rank() == 0) {
                let first = exercise(&window, target, 1)[0];
                let mut old = [0];
                let update =
                    Update::fetching(source(&[1]), sink(&mut old), Primitive::U8, Operation::Reduce(Operator::Sum));
                window.locked(LockKind::Shared, target, || {
                    // SAFETY: the bytes outlive the epoch.
                    unsafe { window.update(&update.unwrap(), window.at(target, 0, 1)) }.unwrap();
                    window.flush(Rank(target)).unwrap();
                    assert_eq!([old[0], window.read(target, 0, 1)[0]], [first, first.wrapping_add(1)]);
                });
            }
            me.meet();
        }
    });
}

#[test]
fn puts_and_gets_complete_while_their_target_is_stopped() {
    let mut settings = Settings::default();
    settings.transport.helper = false;
    for (wiring, seed) in [(Wiring::Shm, 0), (Wiring::Rc, 1), (Wiring::Rc, 2), (Wiring::Rc, 3)] {
        run(wiring, 2, &settings, seed, &|me| {
            for flavour in [Flavour::Created, Flavour::Dynamic] {
                let window = me.window(flavour, LEN);
                for stop in 0..2 {
                    let revoked = me.counter("rma.parcels_revoked");
                    window.barrier().unwrap();
                    me.meet();
                    let mut image = Vec::new();
                    if me.rank() == 0 {
                        // The parcels that the target finds when it wakes are older than what the window then holds.
                        exercise(&window, 1, 10 + stop);
                        image = exercise(&window, 1, 20 + stop);
                        assert!(me.counter("rma.parcels_revoked") > revoked || me.endpoint.is_oversubscribed());
                    }
                    me.meet();
                    // The second barrier follows the target's answers.
                    (0..2).for_each(|_| window.barrier().unwrap());
                    if me.rank() == 0 {
                        assert!(window.locked(LockKind::Shared, 1, || window.read(1, 0, LEN)) == image);
                    }
                }
            }
        });
    }
}

/// Writes, doubles and reads the second word of rank 1, each in an epoch of its own.
fn exercise_alone(window: &Fixture, value: u64) {
    let (bytes, mut old) = (value.to_ne_bytes(), [0; 8]);
    window.locked(LockKind::Exclusive, 1, || window.write(1, 8, &bytes));
    let update = Update::fetching(source(&bytes), sink(&mut old), Primitive::U64, Operation::Reduce(Operator::Sum));
    // SAFETY: the bytes outlive the epoch.
    window.locked(LockKind::Shared, 1, || unsafe { window.update(&update.unwrap(), window.at(1, 8, 8)) }.unwrap());
    assert_eq!(old, bytes);
    assert_eq!(window.locked(LockKind::Shared, 1, || window.read(1, 8, 8)), (2 * value).to_ne_bytes());
}

#[test]
fn a_neighbour_makes_lone_copies_while_it_polls_and_none_that_it_has_missed() {
    let mut settings = Settings::default();
    settings.transport.helper = false;
    run(Wiring::Shm, 2, &settings, 0, &|me| {
        for flavour in [Flavour::Created, Flavour::Dynamic] {
            let window = me.window(flavour, 24);
            let has_grown = |name, before| me.counter(name) > before || me.endpoint.is_oversubscribed();
            let (copies, mut value) = (me.counter("shm.hatch_copies"), 0);
            while me.rank() == 0 && !has_grown("shm.hatch_copies", copies) {
                value += 1;
                exercise_alone(&window, value);
            }
            window.barrier().unwrap();
            // It opens the hatch again, if the last order was missed.
            window.sync();
            me.meet();
            if me.rank() == 0 {
                let [copies, misses] = ["shm.hatch_copies", "shm.hatch_misses"].map(|name| me.counter(name));
                (1..=20).for_each(|value| exercise_alone(&window, value << 32));
                assert!(has_grown("shm.hatch_misses", misses) && me.counter("shm.hatch_copies") == copies);
                assert_eq!(me.counter("rma.parcels"), 0);
            }
            me.meet();
            window.sync();
            if me.rank() == 1 {
                assert_eq!(window.bytes(), [0, 40u64 << 32, 0].map(u64::to_ne_bytes).concat());
            }
        }
    });
}

/// Makes no progress.
fn away_until(me: &Member, done: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !done() {
        assert!(Instant::now() < deadline, "nothing came on {:?}", me.wiring);
        std::thread::sleep(Duration::from_micros(200));
    }
}

#[test]
fn a_lock_is_taken_and_used_while_its_origin_computes() {
    everywhere(2, |me| {
        for flavour in [Flavour::Created, Flavour::Allocated] {
            let window = me.window(flavour, 8);
            if me.rank() == 0 {
                window.lock(LockKind::Exclusive, Rank(0), Assertions::empty()).unwrap();
            }
            me.meet();
            let mut request = None;
            let mut fetched = [0];
            if me.rank() == 1 {
                window.lock(LockKind::Exclusive, Rank(0), Assertions::empty()).unwrap();
                // SAFETY: the bytes outlive the epoch.
                unsafe {
                    request =
                        Some(window.start_get(Buffer::bytes(fetched.as_mut_ptr(), 1), window.at(0, 1, 1)).unwrap());
                }
            }
            me.meet();
            match request {
                None => {
                    window.store(1, &[9]);
                    window.unlock(Rank(0)).unwrap();
                    me.meet();
                }
                Some(request) => {
                    away_until(me, || request.is_complete());
                    me.meet();
                    assert_eq!(fetched, [9]);
                    window.unlock(Rank(0)).unwrap();
                }
            }
        }
    });
}
