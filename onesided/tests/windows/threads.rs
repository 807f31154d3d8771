//! Several threads of a rank in one window.

use ironrail_bootstrap::Settings;
use ironrail_onesided::{Flavour, LockKind};
use ironrail_transport::Rank;

use crate::harness::{NONE, Wiring, everywhere, noise, run, source};

#[test]
fn threads_share_an_epoch_and_each_flush_covers_its_own() {
    const SHARE: usize = 4096;
    everywhere(3, |me| {
        for flavour in me.flavours() {
            let (window, rank) = (&me.window(flavour, 9 * SHARE), me.rank() as usize);
            window.lock_all(NONE).unwrap();
            std::thread::scope(|scope| {
                for thread in 3 * rank..3 * rank + 3 {
                    scope.spawn(move || {
                        for turn in 0..24 {
                            let (target, bytes) = (turn as u32 % 3, noise((100 * thread + turn) as u64, SHARE));
                            let pieces = bytes.chunks([16, 100, SHARE][turn / 3 % 3]);
                            let len = pieces.clone().next().map_or(0, <[u8]>::len);
                            for (index, piece) in pieces.enumerate().rev() {
                                let place = window.at(target, thread * SHARE + index * len, piece.len());
                                // SAFETY: the flush ends the loan.
                                unsafe { window.put(source(piece), place) }.unwrap();
                            }
                            if turn % 2 == 0 { window.flush(Rank(target)) } else { window.flush_all() }.unwrap();
                            assert!(window.read(target, thread * SHARE, SHARE) == bytes);
                        }
                    });
                }
            });
            window.unlock_all().unwrap();
        }
    });
}

#[test]
fn threads_lock_different_targets_at_once() {
    const TURNS: u8 = 40;
    everywhere(3, |me| {
        let window = &me.window(Flavour::Created, 1);
        std::thread::scope(|scope| {
            for target in 0..3 {
                let add = move || window.write(target, 0, &[window.read(target, 0, 1)[0] + 1]);
                scope.spawn(move || (0..TURNS).for_each(|_| window.locked(LockKind::Exclusive, target, add)));
            }
        });
        window.barrier().unwrap();
        assert_eq!(window.bytes(), [3 * TURNS]);
    });
}

#[test]
fn a_query_that_outlasts_another_threads_epoch_leaves_no_lock() {
    run(Wiring::Shm, 3, &Settings::default(), 0, &|me| {
        let window = me.window(Flavour::Allocated, 8);
        if me.rank() == 0 {
            window.lock(LockKind::Exclusive, Rank(0), NONE).unwrap();
        }
        me.meet();
        match me.rank() {
            0 => {
                me.meet();
                // Rank 1 is closing its epoch meanwhile.
                std::thread::sleep(std::time::Duration::from_millis(50));
                window.unlock(Rank(0)).unwrap();
            }
            1 => {
                window.lock_all(NONE).unwrap();
                std::thread::scope(|scope| {
                    scope.spawn(|| window.shared_query(Some(Rank(2))).map(drop).unwrap());
                    while me.counter("lock.waits") == 0 {
                        std::thread::yield_now();
                    }
                    me.meet();
                    window.unlock_all().unwrap();
                });
                window.locked(LockKind::Exclusive, 2, || ());
            }
            _ => me.meet(),
        }
    });
}
