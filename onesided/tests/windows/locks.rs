//! Locks under contention. With mixed wiring, ranks 0 and 1 share a host, and so do 2 and 3.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use ironrail_bootstrap::Settings;
use ironrail_bootstrap::settings::Emulation;
use ironrail_datatype::Primitive;
use ironrail_onesided::LockKind::{Exclusive, Shared};
use ironrail_onesided::{Assertions, Flavour, Update};
use ironrail_transport::Rank;

use crate::cells::{SUM, lend, total};
use crate::harness::{Fixture, Member, NONE, Wiring, run, source};

const FLAVOURS: [Flavour; 3] = [Flavour::Allocated, Flavour::Created, Flavour::Dynamic];

static TWO: [u8; 8] = 2u64.to_ne_bytes();

/// Adds one to both of a rank's cells, which differ in between. The unlock alone completes the second put.
fn increment(window: &Fixture, rank: u32) {
    let mut next = [0];
    window.locked(Exclusive, rank, || {
        next[0] = window.cell(rank, 1) + 1;
        window.set_cell(rank, 0, next[0]);
        // SAFETY: the value outlives the epoch.
        unsafe { window.put(lend(&mut next), window.at(rank, 8, 8)) }.unwrap();
    });
}

fn assert_whole(window: &Fixture, rank: u32) {
    assert_eq!(window.cell(rank, 0), window.cell(rank, 1), "a reader met a writer");
}

/// All ranks increment and read rank 0's counter. Its host goes on for longer, so that the lock moves while in use.
fn contend(member: &Member, flavour: Flavour, seed: u64) {
    let window = member.window(flavour, 16);
    let mut random = fastrand::Rng::with_seed(seed << 8 | u64::from(member.rank()));
    for _ in 0..if member.rank() < 2 { 40 } else { 15 } {
        increment(&window, 0);
        match random.u8(..6) {
            0 => window.locked(Shared, 0, || assert_whole(&window, 0)),
            1 => window.all_locked(|| assert_whole(&window, 0)),
            _ => {}
        }
    }
    window.barrier().unwrap();
    assert_eq!(window.locked(Shared, 0, || window.cell(0, 1)), 2 * 40 + 2 * 15, "seed {seed}");
}

/// Waits for the other threads, with progress.
fn await_that(member: &Member, condition: impl Fn() -> bool) {
    while !condition() {
        member.endpoint.progress();
        std::thread::yield_now();
    }
}

#[test]
fn locked_counters_are_exact() {
    for wiring in Wiring::ALL {
        let seeds = if wiring == Wiring::Mixed {
            36
        } else if wiring.has_rdma() {
            9
        } else {
            3
        };
        let job = |seed| run(wiring, 4, &Settings::default(), seed, &|m| contend(m, FLAVOURS[seed as usize % 3], seed));
        let counters: Vec<_> = (0..seeds).flat_map(job).collect();
        let total = |name| total(&counters, name);
        let is_served = matches!(wiring, Wiring::Iwarp | Wiring::Ud | Wiring::Tcp);
        assert_eq!(total("lock.served_atomics") > 0, is_served, "{wiring:?}");
        if is_served || !wiring.has_rdma() {
            assert_eq!(total("lock.adapter_atomics"), 0);
        } else {
            assert!(total("lock.waits") > 0 && total("lock.adapter_atomics") > 0);
            assert!(total("lock.moves_to_cpus") >= seeds && total("lock.moves_to_adapter") >= seeds);
        }
    }
}

#[test]
fn without_adapter_atomics_the_targets_engine_serves_them() {
    for (seed, emulation) in (0..4).zip([Emulation::Atomics, Emulation::All].into_iter().cycle()) {
        let mut settings = Settings::default();
        settings.transport.rma_emulate = emulation;
        let counters = run(Wiring::Mixed, 4, &settings, seed, &|m| contend(m, Flavour::Created, seed));
        assert_eq!(total(&counters, "lock.adapter_atomics") + total(&counters[..2], "lock.served_atomics"), 0);
        assert!(total(&counters[2..], "lock.served_atomics") > 0);
    }
}

#[test]
fn remote_ranks_contend_while_the_target_does_nothing_at_all() {
    let mut settings = Settings::default();
    settings.transport.helper = false;
    for seed in 0..6 {
        let finished = AtomicU64::new(0);
        run(Wiring::Rc, 4, &settings, seed, &|member| {
            let window = member.window(FLAVOURS[seed as usize % 2], 16);
            // Connecting takes both ends.
            window.locked(Shared, 0, || window.cell(0, 0));
            window.barrier().unwrap();
            if member.rank() != 0 {
                (0..20).for_each(|_| increment(&window, 0));
                finished.fetch_add(1, SeqCst);
                await_that(member, || finished.load(SeqCst) == 3);
            }
            member.meet();
            assert!(member.rank() != 0 || window.own_cells() == [60, 60]);
        });
    }
}

#[test]
fn the_lock_follows_its_use_unless_told_not_to() {
    for migration in [true, false] {
        let mut settings = Settings::default();
        settings.rma.lock_migration = migration;
        let counters = run(Wiring::Mixed, 4, &settings, 1, &|member| {
            let window = member.window(Flavour::Allocated, 16);
            for turn in [1, 2, 0, 3] {
                let uses_adapter = |epochs: &dyn Fn()| {
                    let before = member.counter("lock.adapter_atomics");
                    epochs();
                    member.counter("lock.adapter_atomics") != before
                };
                if member.rank() == turn {
                    let moves_here = migration && turn < 2;
                    // The target makes the move, whenever it next runs.
                    while moves_here && uses_adapter(&|| window.locked(Shared, 0, || {})) {}
                    assert_eq!(uses_adapter(&|| (0..100).for_each(|_| increment(&window, 0))), !moves_here);
                }
                window.barrier().unwrap();
            }
            assert!(member.rank() != 0 || window.own_cells() == [400, 400]);
        });
        let moves = ["lock.moves_to_cpus", "lock.moves_to_adapter"].map(|name| total(&counters, name));
        let [near, far] = [&counters[..2], &counters[2..]].map(|ranks| total(ranks, "lock.adapter_atomics"));
        assert_eq!(far, 400, "two atomics an epoch");
        if migration {
            assert_eq!(moves, [2, 2]);
        } else {
            assert_eq!((moves, near), ([0, 0], 400));
        }
    }
}

#[test]
fn local_and_remote_readers_hold_together_through_a_move() {
    for seed in 0..4 {
        let counters = run(Wiring::Mixed, 4, &Settings::default(), seed, &|member| {
            let window = member.window(Flavour::Allocated, 16);
            while member.rank() == 0 && member.counter("lock.moves_to_cpus") == 0 {
                window.locked(Shared, 0, || {});
            }
            for joiner in 0..4 {
                if member.rank() == joiner {
                    window.lock(Shared, Rank(0), NONE).unwrap();
                    assert_whole(&window, 0);
                }
                window.barrier().unwrap();
            }
            window.unlock(Rank(0)).unwrap();
            increment(&window, 0);
            window.barrier().unwrap();
            assert!(member.rank() != 0 || window.own_cells() == [4, 4]);
        });
        assert_eq!(total(&counters, "lock.moves_to_adapter"), 1);
    }
}

#[test]
fn waiters_queue_in_order_and_leave_the_word_alone() {
    for wiring in Wiring::ALL {
        let queued = AtomicU64::new(0);
        let counters = run(wiring, 4, &Settings::default(), 2, &|member| {
            let (window, me) = (member.window(Flavour::Allocated, 8), u64::from(member.rank()));
            await_that(member, || queued.load(SeqCst) == me);
            window.lock(Exclusive, Rank(0), NONE).unwrap();
            await_that(member, || me == 0 || member.counter("lock.waits") > 0);
            queued.fetch_add(1, SeqCst);
            await_that(member, || queued.load(SeqCst) == 4);
            if me == 0 {
                std::thread::sleep(Duration::from_millis(30));
            }
            assert_eq!(window.cell(0, 0), me);
            window.set_cell(0, 0, me + 1);
            window.unlock(Rank(0)).unwrap();
        });
        // To find it held, to queue, to take it (twice, if the call was overtaken) and to leave.
        for waiter in counters[1..].chunks(1) {
            let kinds = ["lock.cpu_atomics", "lock.adapter_atomics", "lock.served_atomics"];
            let atomics: u64 = kinds.into_iter().map(|kind| total(waiter, kind)).sum();
            assert!((3..=5).contains(&atomics), "{atomics} atomics on {wiring:?}");
        }
    }
}

#[test]
fn a_waiter_takes_the_lock_and_updates_while_everyone_computes() {
    for (wiring, flavour) in Wiring::ALL.into_iter().flat_map(|wiring| FLAVOURS.map(|flavour| (wiring, flavour))) {
        run(wiring, 3, &Settings::default(), 7, &|member| {
            let (window, me) = (member.window(flavour, 8), member.rank());
            if me == 1 {
                window.lock(Exclusive, Rank(0), NONE).unwrap();
                window.set_cell(0, 0, 40);
            }
            window.barrier().unwrap();
            if me == 2 {
                let update = Update::accumulate(source(&TWO), Primitive::U64, SUM).unwrap();
                window.lock(Exclusive, Rank(0), NONE).unwrap();
                // SAFETY: the operand is static.
                unsafe { window.update(&update, window.at(0, 0, 8)) }.unwrap();
            }
            member.meet();
            match me {
                0 => {
                    // SAFETY: the window is one aligned word.
                    let cell = unsafe { AtomicU64::from_ptr(window.own().cast()) };
                    while cell.load(SeqCst) != 42 {
                        std::thread::yield_now();
                    }
                }
                1 => window.unlock(Rank(0)).unwrap(),
                _ => {}
            }
            member.meet();
            if me == 2 {
                window.unlock(Rank(0)).unwrap();
            }
        });
    }
}

/// Each reader holds the lock until another has joined it or a writer has queued, so they never leave it free by chance.
#[test]
fn a_relay_of_readers_does_not_starve_a_writer() {
    for (wiring, by_lock_all) in Wiring::ALL.into_iter().flat_map(|wiring| [(wiring, false), (wiring, true)]) {
        let (entries, entries_when_queued, has_written) =
            (AtomicU64::new(0), AtomicU64::new(0), AtomicBool::new(false));
        run(wiring, 4, &Settings::default(), 3, &|member| {
            let window = member.window(Flavour::Allocated, 16);
            let read = || {
                assert_whole(&window, 0);
                let mine = entries.fetch_add(1, SeqCst) + 1;
                let since = std::time::Instant::now();
                await_that(member, || entries.load(SeqCst) > mine || since.elapsed() > Duration::from_millis(20));
            };
            match member.rank() {
                0 => {}
                3 => {
                    await_that(member, || entries.load(SeqCst) >= 10);
                    window.lock(Exclusive, Rank(0), NONE).unwrap();
                    await_that(member, || member.counter("lock.waits") > 0);
                    entries_when_queued.store(entries.load(SeqCst), SeqCst);
                    assert_whole(&window, 0);
                    // Each reader may have been let in already, and may then pass once by `lock_all`.
                    assert!(entries.load(SeqCst) - entries_when_queued.load(SeqCst) <= 4);
                    has_written.store(true, SeqCst);
                    window.unlock(Rank(0)).unwrap();
                }
                _ => {
                    while !has_written.load(SeqCst) {
                        if by_lock_all { window.all_locked(read) } else { window.locked(Shared, 0, read) }
                    }
                }
            }
        });
    }
}

/// Ranks 0 and 1 hold their own locks, a writer waits at each, and then each touches the other.
#[test]
fn lock_all_does_not_deadlock_behind_two_writers() {
    for wiring in Wiring::ALL {
        let queued = AtomicU64::new(0);
        run(wiring, 4, &Settings::default(), 4, &|member| {
            let (window, me) = (member.window(Flavour::Allocated, 16), member.rank());
            if me < 2 {
                window.all_locked(|| {
                    window.barrier().unwrap();
                    await_that(member, || queued.load(SeqCst) >= 2);
                    assert_eq!(window.cell(1 - me, 0), 0);
                    queued.fetch_add(1, SeqCst);
                    await_that(member, || queued.load(SeqCst) == 4);
                });
            } else {
                window.barrier().unwrap();
                window.locked(Exclusive, me - 2, || {
                    await_that(member, || member.counter("lock.waits") > 0);
                    queued.fetch_add(1, SeqCst);
                    window.set_cell(me - 2, 0, 1);
                });
            }
        });
    }
}

#[test]
fn lock_all_costs_nothing_at_ranks_that_it_never_touches() {
    let counters = run(Wiring::Rc, 4, &Settings::default(), 5, &|member| {
        let window = member.window(Flavour::Created, 8);
        if member.rank() == 0 {
            window.all_locked(|| window.set_cell(2, 0, 1));
        }
    });
    // Its own lock and rank 2's.
    assert_eq!(total(&counters, "lock.adapter_atomics"), 4);
}

#[test]
fn threads_lock_different_targets_of_one_window() {
    for (seed, wiring) in (0..6).zip(Wiring::ALL.into_iter().cycle()) {
        run(wiring, 4, &Settings::default(), seed, &|member| {
            let window = &member.window(FLAVOURS[seed as usize / 3], 16);
            std::thread::scope(|scope| {
                for target in 1..4 {
                    scope.spawn(move || (0..20).for_each(|_| increment(window, target)));
                }
            });
            window.barrier().unwrap();
            assert!(member.rank() == 0 || window.own_cells() == [80, 80]);
        });
    }
}

/// The neighbour's put travels in packets, and its lock does not.
#[test]
fn an_unlock_by_the_cpu_waits_for_emulated_puts() {
    let mut settings = Settings::default();
    settings.transport.helper = false;
    let (has_put, has_unlocked) = (AtomicBool::new(false), AtomicBool::new(false));
    run(Wiring::ShmIndirect, 2, &settings, 0, &|member| {
        let window = member.window(Flavour::Created, 1 << 16);
        member.meet();
        if member.rank() == 1 {
            window.locked(Exclusive, 0, || {
                window.write(0, 0, &[1; 1 << 16]);
                has_put.store(true, SeqCst);
            });
            has_unlocked.store(true, SeqCst);
        } else {
            std::thread::sleep(Duration::from_millis(20));
            assert!(!has_unlocked.load(SeqCst), "nothing has served the put");
            await_that(member, || has_put.load(SeqCst));
            assert_eq!(window.locked(Shared, 0, || window.bytes()), [1; 1 << 16]);
        }
    });
}

#[test]
fn a_waiter_fails_when_a_rank_that_may_hold_the_lock_is_lost() {
    run(Wiring::Rc, 3, &Settings::default(), 6, &|member| {
        let (mut window, me) = (member.window(Flavour::Created, 8), member.rank());
        window.is_broken = true;
        if me == 1 {
            window.lock(Exclusive, Rank(0), NONE).unwrap();
            window.flush(Rank(0)).unwrap();
        }
        window.barrier().unwrap();
        member.meet();
        if me == 2 {
            window.lock(Exclusive, Rank(0), NONE).unwrap();
            await_that(member, || member.counter("lock.waits") > 0);
            member.network.fail_link(1, 2);
            let update = Update::accumulate(source(&[1; 8]), Primitive::U64, SUM).unwrap();
            window.lock(Shared, Rank(1), Assertions::NO_CHECK).unwrap();
            // SAFETY: the operand is static.
            unsafe { window.update(&update, window.at(1, 0, 8)) }.unwrap();
            for rank in [1, 0] {
                let error = window.unlock(Rank(rank)).unwrap_err().to_string();
                assert!(error.contains("rank 1 of the job cannot be reached"), "{error}");
            }
        }
        member.meet();
        if me == 1 {
            // Its successor is out of reach, so this may fail too.
            let _ = window.unlock(Rank(0));
        }
        member.meet();
    });
}

/// Rank 1 asks for two locks while rank 0 holds the first. If it were granted the second, rank 0 would never get that.
#[test]
fn locks_taken_in_an_agreed_order_do_not_deadlock() {
    for (wiring, spans_windows) in Wiring::ALL.into_iter().flat_map(|wiring| [(wiring, false), (wiring, true)]) {
        run(wiring, 4, &Settings::default(), 5, &|member| {
            let windows = [(); 2].map(|()| member.window(Flavour::Allocated, 8));
            let (first, second) = (&windows[0], &windows[usize::from(spans_windows)]);
            let transfer = |between: &dyn Fn()| {
                first.locked(Exclusive, 2, || {
                    between();
                    second.locked(Exclusive, 3, || {
                        let taken = second.cell(3, 0);
                        first.set_cell(2, 0, first.cell(2, 0) + 1);
                        second.set_cell(3, 0, taken + 1);
                    });
                });
            };
            match member.rank() {
                0 => transfer(&|| {
                    first.flush(Rank(2)).unwrap();
                    first.barrier().unwrap();
                    std::thread::sleep(Duration::from_millis(30));
                }),
                rank => {
                    first.barrier().unwrap();
                    if rank == 1 {
                        transfer(&|| {});
                    }
                }
            }
            first.barrier().unwrap();
            assert_eq!(
                [(first, 2), (second, 3)].map(|(it, rank)| it.locked(Shared, rank, || it.cell(rank, 0))),
                [2, 2]
            );
        });
    }
}
