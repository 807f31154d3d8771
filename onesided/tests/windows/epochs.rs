//! What epochs allow, refuse and hold back.

use std::ptr::null_mut;

use ironrail_bootstrap::Settings;
use ironrail_datatype::{Buffer, Primitive};
use ironrail_onesided::{Assertions, Class, Flavour, LockKind, Place, Result};
use ironrail_transport::Rank;

use crate::harness::{NONE, Wiring, everywhere, noise, run, sink, source};

#[track_caller]
pub fn refused<T>(outcome: Result<T>, class: Class, words: &str) {
    let error = outcome.err().expect(words);
    assert!(error.class() == class && error.to_string().contains(words), "{:?}: {error}", error.class());
}

#[test]
fn calls_outside_their_epochs_are_refused_and_change_nothing() {
    everywhere(2, |me| {
        let window = me.window(Flavour::Allocated, 8);
        let (own, other) = (Rank(me.rank()), Rank(1 - me.rank()));
        // SAFETY: the bytes are static.
        let put =
            |rank: Rank, bytes: &'static [u8]| unsafe { window.put(source(bytes), window.at(rank.0, 0, bytes.len())) };
        let sync = |outcome, words| refused::<()>(outcome, Class::Sync, words);

        sync(put(other, b"x"), "no epoch is open for rank");
        sync(put(own, b""), "no epoch is open for rank");
        sync(window.check_epoch(false), "no epoch");
        sync(window.unlock(other), "is not locked");
        sync(window.flush(other), "is not locked");
        sync(window.flush_local_all(), "no rank of the window is locked");
        sync(window.unlock_all(), "call lock_all first");
        sync(window.complete(), "call start first");
        sync(window.wait(), "call post first");
        sync(window.test().map(drop), "call post first");
        refused(window.lock(LockKind::Shared, Rank(2), NONE), Class::Rank, "no rank 2");
        refused(window.start(&[other, own, other], NONE), Class::Rank, "twice");
        refused(window.lock(LockKind::Shared, own, Assertions::NO_PUT), Class::Assertion, "MPI_MODE_NOPUT");
        refused(window.fence(Assertions::NO_CHECK), Class::Assertion, "MPI_MODE_NOCHECK");

        window.lock(LockKind::Shared, other, NONE).unwrap();
        window.locked(LockKind::Shared, own.0, || ());
        window.flush_all().unwrap();
        sync(put(own, b"x"), "no epoch is open for rank");
        sync(window.lock(LockKind::Shared, other, NONE), "locked already");
        for outcome in [window.fence(NONE), window.lock_all(NONE), window.start(&[], NONE), window.check_closed()] {
            sync(outcome, "is locked; unlock it first");
        }
        window.unlock(other).unwrap();

        window.lock_all(NONE).unwrap();
        for outcome in [window.lock(LockKind::Shared, other, NONE), window.unlock(own), window.lock_all(NONE)] {
            sync(outcome, "call unlock_all first");
        }
        window.unlock_all().unwrap();

        window.post(&[other], NONE).unwrap();
        sync(window.post(&[other], NONE), "call wait first");
        sync(window.fence(NONE), "call wait first");
        window.start(&[other], NONE).unwrap();
        sync(put(own, b"x"), "not in the group");
        sync(window.flush(other), "is not locked");
        sync(window.check_closed(), "call complete first");
        window.complete().unwrap();
        window.wait().unwrap();

        window.fence(NONE).unwrap();
        window.check_closed().unwrap();
        put(other, b"").unwrap();
        sync(window.lock(LockKind::Shared, other, NONE), "call fence first");
        // SAFETY: as above.
        sync(unsafe { window.start_put(source(b"x"), window.at(other.0, 0, 1)) }.map(drop), "is not locked");
        window.fence(Assertions::NO_SUCCEED).unwrap();
        sync(put(other, b"x"), "no epoch is open for rank");
        assert_eq!(window.bytes(), [0; 8]);
    });
}

#[test]
fn an_access_outside_the_window_is_refused_and_touches_nothing() {
    everywhere(2, |me| {
        for flavour in me.flavours() {
            let window = me.window(flavour, 64);
            window.fence(NONE).unwrap();
            let (ones, mut room) = ([1; 80], [2; 80]);
            let comb = |stride| Primitive::U8.datatype().vector(2, 4, stride).unwrap();
            let (upwards, downwards) = (comb(61), comb(-8));
            let [up, down] = [&upwards, &downwards].map(|comb| Buffer::new(null_mut(), 1, comb).unwrap());
            for rank in 0..2 {
                let word = window.at(rank, 0, 8);
                let far = [isize::MAX, isize::MIN, isize::MAX - 3].map(|displacement| Place { displacement, ..word });
                let near = [window.at(rank, 57, 8), window.at(rank, 0, 65), window.laid_out(rank, -1, word.layout)];
                for place in
                    [window.laid_out(rank, 0, up), window.laid_out(rank, 7, down)].into_iter().chain(far).chain(near)
                {
                    let len = place.layout.len();
                    // SAFETY: the calls are refused.
                    unsafe {
                        refused(window.put(source(&ones[..len]), place), Class::Range, "lies outside");
                        refused(window.get(sink(&mut room[..len]), place), Class::Range, "lies outside");
                    }
                }
                // SAFETY: as above.
                unsafe {
                    refused(window.put(source(&ones[..9]), word), Class::Truncated, "9 bytes do not fit");
                    refused(window.get(sink(&mut room[..7]), word), Class::Truncated, "8 bytes do not fit");
                    if flavour != Flavour::Dynamic {
                        let words =
                            format!("8 bytes at offset 57 lies outside the window of rank {rank}, which has 64");
                        refused(window.put(source(&ones[..8]), near[0]), Class::Range, &words);
                    }
                }
            }
            window.check_closed().expect("a refused access opens no epoch");
            window.fence(NONE).unwrap();
            assert_eq!((window.bytes(), room), (vec![0; 64], [2; 80]));
            window.barrier().unwrap();

            // SAFETY: the bytes outlive the epoch.
            unsafe { window.put(source(&ones[..3]), window.laid_out(1 - me.rank(), 60, down)) }.unwrap();
            window.fence(NONE).unwrap();
            assert_eq!(window.bytes()[52..], [0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 0], "a source may be short");
        }
    });
}

#[test]
fn operations_wait_behind_a_lock_that_another_holds() {
    everywhere(3, |me| {
        for flavour in me.flavours().into_iter().filter(|&flavour| flavour != Flavour::Shared) {
            let (window, long) = (me.window(flavour, 5000), noise(1, 4000));
            let mut fetched = [0; 4];
            if me.rank() == 0 {
                window.lock(LockKind::Exclusive, Rank(0), NONE).unwrap();
            }
            me.meet();
            if me.rank() == 1 {
                window.lock(LockKind::Exclusive, Rank(0), NONE).unwrap();
                // SAFETY: the bytes outlive the epoch.
                unsafe {
                    window.put(source(b"late"), window.at(0, 0, 4)).unwrap();
                    window.put(source(&long), window.at(0, 1000, 4000)).unwrap();
                    window.get(sink(&mut fetched), window.at(0, 8, 4)).unwrap();
                }
            }
            window.barrier().unwrap();
            match me.rank() {
                0 => {
                    assert_eq!(window.bytes(), [0; 5000]);
                    window.store(0, b"soon....held");
                    window.unlock(Rank(0)).unwrap();
                }
                1 => {
                    window.unlock(Rank(0)).unwrap();
                    assert_eq!(&fetched, b"held");
                }
                _ => {}
            }
            me.meet();
            assert!(me.rank() != 0 || window.bytes()[..4] == *b"late" && window.bytes()[1000..] == long);
        }
        assert_eq!(me.counter("rma.deferred"), if me.rank() == 1 { 9 } else { 0 });
    });
}

#[test]
fn a_lock_on_memory_that_can_be_loaded_is_held_when_it_returns() {
    run(Wiring::Shm, 3, &Settings::default(), 0, &|me| {
        for flavour in [Flavour::Shared, Flavour::Allocated] {
            let window = me.window(flavour, 8);
            let counter = window.shared_query(Some(Rank(0))).unwrap().base.cast::<u64>();
            for turn in 0..300 {
                // SAFETY: the lock keeps writers out.
                let load = || unsafe { counter.read_volatile() };
                if turn % 3 == 0 {
                    window.lock_all(NONE).unwrap();
                    let before = load();
                    std::thread::yield_now();
                    assert_eq!(load(), before);
                    window.unlock_all().unwrap();
                } else {
                    window.locked(LockKind::Exclusive, 0, || {
                        let before = load();
                        std::thread::yield_now();
                        // SAFETY: the lock keeps all others out.
                        unsafe { counter.write_volatile(before + 1) };
                    });
                }
            }
            window.barrier().unwrap();
            assert!(me.rank() != 0 || window.bytes() == 600u64.to_ne_bytes());
        }
    });
}

#[test]
fn operations_wait_for_their_targets_post() {
    everywhere(3, |me| {
        let window = me.window(Flavour::Created, 2);
        for (turn, assertions) in [(1, NONE), (2, Assertions::NO_CHECK), (3, NONE)] {
            let byte = [turn];
            if me.rank() == 2 {
                if assertions == NONE {
                    window.barrier().unwrap();
                    assert_eq!(window.bytes(), [turn - 1; 2]);
                }
                window.post(&[Rank(0), Rank(1)], assertions).unwrap();
                if assertions != NONE {
                    assert!(!window.test().unwrap());
                    window.barrier().unwrap();
                }
                while !window.test().unwrap() {}
                assert_eq!(window.bytes(), [turn; 2]);
                continue;
            }
            if assertions != NONE {
                window.barrier().unwrap();
            }
            window.start(&[Rank(2)], assertions).unwrap();
            // SAFETY: the byte outlives the epoch.
            unsafe { window.put(source(&byte), window.at(2, me.rank() as usize, 1)) }.unwrap();
            if assertions == NONE {
                window.barrier().unwrap();
            }
            window.complete().unwrap();
        }
    });
}

#[test]
fn lock_all_leaves_alone_the_ranks_that_it_does_not_touch() {
    everywhere(3, |me| {
        let window = me.window(Flavour::Created, 1);
        if me.rank() == 2 {
            window.lock(LockKind::Exclusive, Rank(2), NONE).unwrap();
        }
        me.meet();
        if me.rank() < 2 {
            window.lock_all(NONE).unwrap();
            window.write(1 - me.rank(), 0, &[5]);
            window.flush(Rank(2)).unwrap();
            window.flush_all().unwrap();
            window.unlock_all().unwrap();
        }
        me.meet();
        match me.rank() {
            2 => window.unlock(Rank(2)).unwrap(),
            _ => assert_eq!(window.bytes(), [5]),
        }
    });
}

#[test]
fn an_epoch_may_have_any_number_of_operations() {
    const COUNT: usize = 40_000;
    everywhere(2, |me| {
        let (window, other) = (me.window(Flavour::Created, 4 * COUNT), 1 - me.rank());
        let (bytes, mut copy) = (noise(3, 2 * COUNT), vec![0; 2 * COUNT]);
        window.locked(LockKind::Shared, other, || {
            // SAFETY: the bytes outlive the epoch.
            unsafe {
                for (index, pair) in bytes.chunks(2).enumerate() {
                    window.put(source(pair), window.at(other, 4 * index, 2)).unwrap();
                }
                window.flush(Rank(other)).unwrap();
                for (index, pair) in copy.chunks_mut(2).enumerate().rev() {
                    window.get(sink(pair), window.at(other, 4 * index, 2)).unwrap();
                }
            }
        });
        assert!(copy == bytes);
    });
}
