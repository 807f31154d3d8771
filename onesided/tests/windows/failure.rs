//! A rank that cannot be reached gives errors, and hangs nobody.

use ironrail_bootstrap::Settings;
use ironrail_datatype::Buffer;
use ironrail_onesided::{Class, Flavour, LockKind, Memory, Place};
use ironrail_transport::{Lane, Rank};

use crate::epochs::refused;
use crate::harness::{NONE, Wiring, everywhere, noise, run, sink, source};

#[test]
fn a_link_that_fails_at_any_moment_ends_the_epoch_with_its_cause() {
    for seed in 0..24 {
        run(Wiring::Rc, 3, &Settings::default(), seed, &|me| {
            let mut window = me.window([Flavour::Created, Flavour::Dynamic][seed as usize % 2], 100_000);
            window.is_broken = true;
            me.meet();
            if me.rank() == 0 {
                let (bytes, mut room) = (noise(seed, 40_000), vec![0; 40_000]);
                let moment = fastrand::Rng::with_seed(seed).usize(..6);
                let step = |at| (at == moment).then(|| me.network.fail_link(0, 1));
                window.locked(LockKind::Shared, 1, || window.write(1, 0, &[1]));
                window.locked(LockKind::Shared, 2, || window.write(2, 0, &[1]));
                step(0);
                window.lock(LockKind::Exclusive, Rank(1), NONE).unwrap();
                // SAFETY: the vectors outlive the epoch.
                unsafe {
                    step(1);
                    drop(window.flush(Rank(1)));
                    step(2);
                    window.put(source(&bytes), window.at(1, 0, 40_000)).unwrap();
                    (0..900).for_each(|at| window.put(source(&bytes[..8]), window.at(1, 80_000 + 16 * at, 8)).unwrap());
                    step(3);
                    let request = window.start_get(sink(&mut room), window.at(1, 40_000, 40_000));
                    step(4);
                    let outcome = request.map(|request| me.endpoint.wait(request).is_ok());
                    assert!(moment > 3 || !outcome.unwrap_or(false));
                    step(5);
                }
                refused(window.unlock(Rank(1)), Class::Transport, "rank 1 of the job cannot be reached");
                window.lock(LockKind::Shared, Rank(1), NONE).unwrap();
                refused(window.unlock(Rank(1)), Class::Transport, "rank 1");
                refused(window.post(&[Rank(1)], NONE), Class::Transport, "rank 1");
                window.start(&[Rank(1)], NONE).unwrap();
                refused(window.complete(), Class::Transport, "rank 1");
                assert_eq!(window.locked(LockKind::Exclusive, 2, || window.read(2, 0, 1)), [1]);
            }
            me.meet();
        });
    }
}

#[test]
fn a_window_that_is_dropped_in_an_epoch_waits_for_nobody_and_leaves_no_loan() {
    everywhere(2, |me| {
        // SAFETY: the window has memory of its own.
        let window = unsafe { me.try_window(Memory::Allocated(8), 1, Default::default()) }.unwrap();
        let layout = Buffer::bytes(std::ptr::null_mut(), 1);
        let place = Place { rank: Rank(0), displacement: 0, layout };
        let mut byte = [3];
        if me.rank() == 1 {
            window.start(&[Rank(0)], NONE).unwrap();
            // SAFETY: the byte outlives the window.
            unsafe { window.get(sink(&mut byte), place) }.unwrap();
            drop(window);
            me.meet();
        } else {
            me.meet();
            window.post(&[Rank(1)], NONE).unwrap();
        }
        me.gather(0);
        assert_eq!(byte, [3]);
    });
}

#[test]
fn a_rank_with_nothing_on_the_wire_learns_that_the_link_has_failed() {
    for seed in 0..6 {
        run(Wiring::Rc, 2, &Settings::default(), seed, &|me| {
            let mut window = me.window(Flavour::Created, 8);
            window.is_broken = true;
            if me.rank() == 1 {
                window.lock(LockKind::Exclusive, Rank(1), NONE).unwrap();
            }
            me.meet();
            if me.rank() == 0 {
                let outcome = match seed % 3 {
                    0 => {
                        window.lock(LockKind::Exclusive, Rank(1), NONE).unwrap();
                        me.endpoint.wait_until(|| me.counter("lock.waits") == 1);
                        me.network.fail_link(0, 1);
                        window.unlock(Rank(1))
                    }
                    1 => {
                        window.start(&[Rank(1)], NONE).unwrap();
                        me.network.fail_link(0, 1);
                        window.complete()
                    }
                    _ => {
                        me.network.fail_link(0, 1);
                        let pattern = me.endpoint.world().pattern(Lane::PointToPoint, Some(Rank(1)), None).unwrap();
                        // SAFETY: the buffer is empty.
                        unsafe { me.endpoint.receive(pattern, Buffer::EMPTY) }.map(drop).map_err(Into::into)
                    }
                };
                refused(outcome, Class::Transport, "rank 1 of the job cannot be reached: strict0 got no answer");
            }
            me.meet();
            if me.rank() == 1 {
                // It may have a waiter to call, which it cannot reach.
                drop(window.unlock(Rank(1)));
            }
        });
    }
}
