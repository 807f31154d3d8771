//! Attaching and detaching, and origins that keep up with it.

use std::ptr::null_mut;

use ironrail_datatype::{Buffer, Primitive};
use ironrail_onesided::{Class, Flavour, LockKind, Place, Update};
use ironrail_transport::Rank;

use crate::cells::{SUM, lend};
use crate::epochs::refused;
use crate::harness::{NONE, Wiring, everywhere, noise, run, sink, source};

fn place(rank: u32, address: u64, len: usize) -> Place {
    Place { rank: Rank(rank), displacement: address as isize, layout: Buffer::bytes(null_mut(), len) }
}

#[test]
fn thousands_of_regions_are_found_and_their_gaps_are_not() {
    const REGIONS: usize = 3000;
    everywhere(2, |me| {
        let mut memory = vec![0u8; 16 * REGIONS];
        let (window, other, base) = (me.window(Flavour::Dynamic, 0), 1 - me.rank(), memory.as_mut_ptr());
        let theirs = me.gather(base.addr() as u64)[other as usize];
        window.lock_all(NONE).unwrap();
        for batch in (0..REGIONS).collect::<Vec<_>>().chunks(250) {
            // SAFETY: the memory outlives the window, and the byte is static.
            unsafe {
                batch.iter().for_each(|index| window.attach(base.add(16 * index), 8).unwrap());
                window.barrier().unwrap();
                for &index in batch.iter().step_by(7) {
                    window.put(source(&[1]), place(other, theirs + 16 * index as u64 + 7, 1)).unwrap();
                }
                let gap = place(other, theirs + 16 * batch[0] as u64 + 8, 1);
                refused(window.put(source(&[1]), gap), Class::Range, &format!("at address {:#x}", gap.displacement));
            }
        }
        window.unlock_all().unwrap();
        drop(window);
        assert!(memory.iter().enumerate().all(|(at, &byte)| byte == u8::from(at % 16 == 7 && at / 16 % 250 % 7 == 0)));
    });
}

#[test]
fn a_region_that_is_attached_again_is_never_reached_by_its_old_key() {
    everywhere(3, |me| {
        let mut memory = [0u8; 8];
        let (window, base) = (me.window(Flavour::Dynamic, 8), memory.as_mut_ptr());
        let address = me.gather(base.addr() as u64)[0];
        // Enough for several editions of the log, and for the notices to wrap.
        for turn in 0..270 {
            let byte = [turn as u8];
            if me.rank() == 0 {
                // SAFETY: the memory outlives the window.
                unsafe { window.attach(base, 3 + turn % 5) }.unwrap();
            }
            me.meet();
            let spot = place(0, address + u64::from(me.rank()), 1);
            // SAFETY: the byte outlives each epoch.
            let put = || window.locked(LockKind::Shared, 0, || unsafe { window.put(source(&byte), spot) });
            put().unwrap();
            me.meet();
            if me.rank() == 0 {
                window.detach(base).unwrap();
                // SAFETY: it is detached.
                assert_eq!(unsafe { base.cast::<[u8; 3]>().read() }, [byte[0]; 3]);
            }
            if turn % 50 == 0 {
                me.meet();
                refused(put(), Class::Range, "has attached");
                me.meet();
            }
        }
    });
}

#[test]
fn one_transfer_may_span_regions() {
    everywhere(2, |me| {
        let mut memory = vec![0u8; 9000];
        let (window, base) = (me.window(Flavour::Dynamic, 0), memory.as_mut_ptr());
        for (offset, len) in [(0, 3000), (3000, 2000), (8000, 1000)] {
            // SAFETY: the memory outlives the window.
            unsafe { window.attach(base.add(offset), len) }.unwrap();
        }
        let addresses = me.gather(base.addr() as u64);
        let runs = Primitive::U8.datatype().hindexed([(2100, 2000), (4, 8500)]).unwrap();
        let comb = Primitive::U8.datatype().vector(1052, 2, 3).unwrap();
        for (seed, target) in [(1, me.rank()), (2, 1 - me.rank())] {
            let layout = Buffer::new(null_mut(), 1, &runs).unwrap();
            let there = Place { layout, ..place(target, addresses[target as usize], 0) };
            let (mut sent, mut combed, mut packed) = (noise(seed, 3156), vec![0; 3156], vec![0; 2104]);
            sent.iter_mut().skip(2).step_by(3).for_each(|gap| *gap = 0);
            // SAFETY: the vectors outlive the epoch.
            window.locked(LockKind::Exclusive, target, || unsafe {
                window.put(Buffer::new(sent.as_mut_ptr(), 1, &comb).unwrap(), there).unwrap();
                window.flush(there.rank).unwrap();
                window.get(Buffer::new(combed.as_mut_ptr(), 1, &comb).unwrap(), there).unwrap();
                window.get(sink(&mut packed), there).unwrap();
                let beyond = Place { displacement: there.displacement + 1000, ..there };
                refused(window.put(source(&sent[..2104]), beyond), Class::Range, "an access of 2100 bytes");
            });
            assert!(combed == sent && packed.chunks(2).eq(sent.chunks(3).map(|pair| &pair[..2])));
            window.barrier().unwrap();
        }
    });
}

#[test]
fn bad_attachments_are_refused() {
    everywhere(2, |me| {
        let (window, fixed) = (me.window(Flavour::Dynamic, 64), me.window(Flavour::Created, 8));
        let base = window.own();
        // SAFETY: nothing that is attached has any bytes.
        unsafe {
            refused(window.attach(base.wrapping_add(63), 8), Class::Attach, "overlap");
            refused(window.attach(base.wrapping_sub(1), 2), Class::Attach, "overlap");
            refused(window.attach(base, usize::MAX), Class::Attach, "no such addresses");
            refused(fixed.attach(base, 8), Class::Flavour, "only a dynamic window");
            (0..2).for_each(|_| window.attach(null_mut(), 0).unwrap());
        }
        (0..2).for_each(|_| window.detach(null_mut()).unwrap());
        refused(window.detach(null_mut()), Class::Attach, "nothing is attached");
        refused(window.detach(base.wrapping_add(1)), Class::Attach, "nothing is attached");
    });
}

/// The origin's check passes, and the region goes while the accumulates wait for the lock.
#[test]
fn accumulates_that_arrive_after_a_detach_are_refused_and_touch_nothing() {
    for wiring in [Wiring::ShmIndirect, Wiring::Rc] {
        run(wiring, 2, &Default::default(), 3, &|member| {
            let (window, owner) = (member.window(Flavour::Dynamic, 16), Rank(0));
            let (mut operand, mut old) = ([5], [77]);
            for turn in 0..2 {
                if member.rank() == turn {
                    window.lock(LockKind::Exclusive, owner, NONE).unwrap();
                }
                window.barrier().unwrap();
            }
            if member.rank() == 1 {
                let plain = Update::accumulate(lend(&mut operand), Primitive::U64, SUM).unwrap();
                let fetching = Update::fetching(lend(&mut operand), lend(&mut old), Primitive::U64, SUM).unwrap();
                // SAFETY: the values outlive the epoch.
                [plain, fetching].iter().for_each(|it| unsafe { window.update(it, window.at(0, 8, 8)) }.unwrap());
            }
            window.barrier().unwrap();
            if member.rank() == 0 {
                window.detach(window.own()).unwrap();
                window.unlock(owner).unwrap();
            } else {
                let error = window.unlock(owner).unwrap_err().to_string();
                assert!(error.contains("rank 0 had detached the memory"), "{error}");
            }
            window.barrier().unwrap();
            assert_eq!((window.own_cells(), old), (vec![0, 0], [77]));
            window.locked(LockKind::Exclusive, 0, || {});
        });
    }
}

#[test]
fn a_transfer_that_fails_in_its_second_region_is_done_with_its_first() {
    const PAGE: usize = 64 << 10;
    let mut settings = ironrail_bootstrap::Settings::default();
    settings.transport.helper = false;
    run(Wiring::Shm, 2, &settings, 0, &|me| {
        let mut memory = vec![7u8; 8 + PAGE];
        let (window, base) = (me.window(Flavour::Dynamic, 0), memory.as_mut_ptr());
        // SAFETY: the memory outlives the window.
        unsafe { window.attach(base, 8).and_then(|()| window.attach(base.add(8), PAGE)) }.unwrap();
        let theirs = me.gather(base.addr() as u64)[1];
        if me.rank() == 0 {
            // SAFETY: the pages are this test's own, and only the kernel touches the one that cannot be written.
            window.locked(LockKind::Shared, 1, || unsafe {
                window.flush(Rank(1)).unwrap();
                let pages = libc::mmap(null_mut(), 2 * PAGE, 0, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
                assert_eq!(libc::mprotect(pages, PAGE, libc::PROT_READ | libc::PROT_WRITE), 0);
                // The short part waits for company, and the long one is copied at once.
                let start = pages.cast::<u8>().add(PAGE - 8);
                let outcome = window.get(Buffer::bytes(start, 8 + PAGE), place(1, theirs, 8 + PAGE));
                refused(outcome, Class::Transport, "cannot copy");
                start.write_bytes(0, 8);
                window.flush(Rank(1)).unwrap();
                assert_eq!(start.cast::<[u8; 8]>().read(), [0; 8], "the buffer was written after the error");
                libc::munmap(pages, 2 * PAGE);
            });
        }
        drop(window);
    });
}
