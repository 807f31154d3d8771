//! Windows from safe Rust.

mod dynamic;
mod properties;
mod ring;
mod synchronisation;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use std::{mem, thread};

use ironrail::op::{Max, Replace, Sum};
use ironrail::{Any, Communicator, Element, ErrorClass, Info, Lock, RequestSet, Result, Strided};
use ironrail::{View, ViewMut};
use ironrail_suite::{Job, ranks};

use self::ring::{LEN, Ring, assert_refused, on_each_flavour, values};

fn epochs(ring @ &Ring { window, mine, left, right, .. }: &Ring<u64>) -> Result<()> {
    let (out, at) = (values(window.rank()), ring.starts[right]);
    let times = |origin, factor| values(origin).iter().map(|value| value * factor).collect::<Vec<_>>();
    window.fence(|epoch| epoch.target(right).put(&out, at))?;
    assert_eq!(mine.to_vec(), values(left));

    let (origins, targets) = (window.group().include([left])?, window.group().include([right])?);
    window.expose(&origins, |_| window.access(&targets, |epoch| epoch.target(right).accumulate(&out, at, Sum)))?;
    assert_eq!(mine.to_vec(), times(left, 2));
    ring.meet()?;

    let [mut old, mut new, mut halves] = [(); 3].map(|()| vec![0; LEN]);
    window.lock(right, Lock::Exclusive, |target| {
        target.get_accumulate(&out, &mut old, at, Sum)?;
        target.get_atomically(&mut new, at)?;
        target.flush()?;
        let (low, high) = halves.split_at_mut(LEN / 2);
        let mut fetches = RequestSet::new();
        fetches.push(target.start_get(low, at)?);
        fetches.push(target.start_get(high, at + LEN / 2)?);
        while let Some((half, fetched)) = fetches.wait_any() {
            assert_eq!(fetched?[0], 3 * out[half * LEN / 2]);
        }
        mem::forget(target.start_put(&out, at)?);
        Ok(())
    })?;
    assert_eq!([old, new, halves], [2, 3, 3].map(|factor| times(window.rank(), factor)));
    ring.meet()?;
    assert_eq!(mine.to_vec(), values(left));
    ring.meet()?;

    window.lock_all(|epoch| {
        let target = epoch.target(right);
        target.write(&7, at)?;
        epoch.flush()?;
        assert_eq!(target.read_value(at)?, 7);
        assert_eq!([target.compare_and_swap(6, 1, at)?, target.compare_and_swap(7, 8, at)?], [7, 7]);
        assert_eq!(
            [target.fetch_and_op(9, at, Max)?, target.fetch_and_op(2, at, Replace)?, target.load(at)?],
            [8, 9, 2]
        );
        Ok(())
    })
}

/// A row of a local matrix goes to a column of the target's, and a block comes back transposed.
fn views(ring @ &Ring { window, mine, left, right, .. }: &Ring<u64>) -> Result<()> {
    let (out, at) = (values(window.rank()), ring.starts[right]);
    let alternate = View::strided(&out, [60], [2])?;
    let column = Strided::block([60, 100], (.., 3))?;
    window.fence(|epoch| epoch.target(right).put(&alternate, column.shifted(at)))?;
    let theirs = values(left);
    let expected = (0..LEN).map(|index| if index % 100 == 3 { theirs[index / 100 * 2] } else { 0 });
    assert_eq!(mine.to_vec(), expected.collect::<Vec<_>>());
    let mut seen = [0; 60];
    mine.read(&mut seen, column)?;
    assert_eq!(seen[59], theirs[118]);

    let mut corner = [1; 6];
    let mut transposed = ViewMut::strided(&mut corner, [2, 3], [1, 2])?;
    window.fence(|epoch| epoch.target(right).get(&mut transposed, Strided::new(at + 2, [2, 3], [100, 1])))?;
    assert_eq!(corner, [0, 0, out[0], out[2], 0, 0]);
    Ok(())
}

/// It has padding, and a size that is no power of two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
#[repr(C)]
struct Particle {
    kind: u8,
    position: [f64; 2],
}

fn structs(ring @ &Ring { window, mine, left, right, .. }: &Ring<Particle>) -> Result<()> {
    let of = |rank: usize| [1, 2, 3].map(|kind| Particle { kind, position: [rank as f64, 0.5] });
    let (out, at) = (of(window.rank()), ring.starts[right] + LEN - 3);
    window.lock(right, Lock::Shared, |target| {
        assert_refused(target.accumulate(&out, at, Replace), ErrorClass::Type, "one type");
        target.put(&out, at)?;
        target.flush()?;
        assert_eq!(target.read_value(at + 2)?, out[2]);
        Ok(())
    })?;
    ring.meet()?;
    assert_eq!(mine.to_vec()[LEN - 4..], [&[Particle::default()], &of(left)[..]].concat());
    Ok(())
}

fn threads(ring @ &Ring { window, mine, .. }: &Ring<u64>) -> Result<()> {
    const THREADS: u64 = 3;
    const ROUNDS: u64 = 5;
    let at = ring.starts[0];
    window.lock_all(|epoch| {
        thread::scope(|threads| {
            for _ in 0..THREADS {
                threads.spawn(|| (0..ROUNDS).for_each(|_| _ = epoch.target(0).fetch_and_op(1, at, Sum).unwrap()));
            }
        });
        Ok(())
    })?;
    // Of threads that want one lock, all but one are refused.
    let bump = || window.lock(0, Lock::Exclusive, |target| target.write(&(target.read_value(at + 1)? + 1), at + 1));
    thread::scope(|threads| {
        for _ in 0..THREADS * ROUNDS {
            threads.spawn(|| {
                while let Err(error) = bump() {
                    assert_eq!(error.class(), ErrorClass::RmaSync);
                    thread::sleep(Duration::from_millis(2));
                }
            });
        }
    });
    ring.meet()?;
    let total = if window.rank() == 0 { window.size() as u64 * THREADS * ROUNDS } else { 0 };
    assert_eq!([mine.get(0)?, mine.get(1)?], [total; 2]);
    Ok(())
}

fn misuse(ring @ &Ring { window, mine, right, .. }: &Ring<u64>) -> Result<()> {
    let (out, at) = (values(0), ring.starts[right]);
    window.lock(right, Lock::Shared, |target| {
        assert_refused(target.put(&out, at + 1), ErrorClass::RmaRange, "48000");
        assert_refused(target.read_value(usize::MAX), ErrorClass::RmaRange, &usize::MAX.to_string());
        assert_refused(target.put(&out[..2], Strided::new(at, [2], [LEN])), ErrorClass::RmaRange, "");
        assert_refused(target.put(&out[..2], Strided::new(at, [2], [usize::MAX])), ErrorClass::Count, "strides");
        assert_refused(target.put(&out[..2], Strided::new(at, [2], [0])), ErrorClass::Arg, "overlaps");
        assert_refused(target.put(&out[..2], Strided::new(at, [3], [2])), ErrorClass::Count, "[3]");
        assert_refused(window.lock(right, Lock::Shared, |_| Ok(())), ErrorClass::RmaSync, "already");
        assert_refused(window.lock_all(|_| Ok(())), ErrorClass::RmaSync, "epoch");
        assert_refused(window.fence(|_| Ok(())), ErrorClass::RmaSync, "epoch");
        Ok(())
    })?;
    assert_refused(window.lock(99, Lock::Shared, |_| Ok(())), ErrorClass::Rank, "99");
    assert_refused(window.lock_all(|epoch| epoch.target(usize::MAX / 2).load(0)), ErrorClass::Rank, "does not exist");
    assert_refused(mine.set(LEN, 1), ErrorClass::RmaRange, "6000");
    assert_refused(mine.write(&out[..2], Strided::new(1, [2], [LEN - 1])), ErrorClass::RmaRange, "6000");
    ring.meet()?;
    assert_eq!(mine.to_vec(), vec![0; LEN]);
    ring.meet()?;

    // A panic completes what was started, and unlocks.
    let panicking = |target: ironrail::Target<u64>| -> Result<()> {
        target.write(&out, at)?;
        std::panic::resume_unwind(Box::new(()))
    };
    assert!(catch_unwind(AssertUnwindSafe(|| window.lock(right, Lock::Exclusive, panicking))).is_err());
    assert_eq!(window.lock(right, Lock::Exclusive, |target| target.read_value(at + LEN - 1))?, out[LEN - 1]);
    Ok(())
}

fn lives(world: &Communicator) -> Result<()> {
    let (rank, last) = (world.rank(), world.size() - 1);
    assert_refused(
        world.allocate_window::<u64>(if rank == last { usize::MAX } else { 1 }),
        ErrorClass::NoMem,
        "memory",
    );

    let mut lie = Info::new();
    lie.set("same_size", "true")?;
    let host = world.split_by_host(0)?;
    let uneven = host.allocate_shared_window_with::<u32>(host.rank(), &lie)?;
    assert_refused(uneven.lock_all(|epoch| epoch.target(0).load(0)), ErrorClass::RmaRange, "");
    assert_refused(uneven.attach(1), ErrorClass::RmaFlavor, "");
    assert_eq!(uneven.shared(host.size() - 1)?.len(), host.size() - 1);
    uneven.free()?;

    // Rank 0 lets go at once. Its memory stays for the others, and they can free the window.
    let (memory, early) = (vec![5; LEN], world.create_window(vec![4; LEN])?);
    let (address, kept) = (memory.as_ptr(), world.create_window(memory)?);
    if rank == 0 {
        drop(early);
        world.barrier()?;
    } else {
        world.barrier()?;
        assert_eq!(early.lock(0, Lock::Shared, |target| target.read_value(LEN - 1))?, 4);
        early.free()?;
    }
    kept.lock(0, Lock::Shared, |target| target.fetch_and_op(1, 0, Sum))?;
    let memory = kept.into_vec()?;
    assert_eq!((memory.as_ptr(), memory[0]), (address, if rank == 0 { 6 + last } else { 5 }));

    // One rank forgets what the others drop, and the job still ends.
    let forgotten = world.allocate_window::<u8>(1)?;
    if rank == last {
        mem::forget(forgotten);
    }
    Ok(())
}

#[test]
fn every_flavour_of_window() {
    for size in [1, 3] {
        ranks(size, |world| {
            for test in [epochs, views, threads, misuse, synchronisation::all] {
                on_each_flavour(world, 0, test).unwrap();
            }
            on_each_flavour(world, Particle::default(), structs).unwrap();
            for test in [lives, dynamic::all, properties::all] {
                test(world).unwrap();
            }
        });
    }
}

#[test]
fn a_rank_that_fails_is_not_held_up_by_its_window() {
    let outcome = Job::ranks(2).rust(|world| {
        let _window = world.allocate_window::<u8>(1).unwrap();
        match world.rank() {
            0 => _ = world.probe(Any, 99),
            _ => panic!("out of tea"),
        }
    });
    assert!(outcome.code() == 101 && outcome.stderr().contains("panicked: out of tea"), "{outcome}");
}

#[test]
fn an_epoch_that_fails_and_cannot_end_ends_the_job() {
    let outcome = Job::ranks(2).rust(|world| {
        let window = world.allocate_window::<u8>(1).unwrap();
        let _never = window.fence(|epoch| match world.rank() {
            0 => world.probe(Any, 99).map(drop),
            _ => epoch.target(0).put(&1, 77),
        });
    });
    let words = ["77", "MPI_ERR_RMA_RANGE", "its epoch had not ended"];
    assert!(outcome.code() == 1 && words.iter().all(|word| outcome.stderr().contains(word)), "{outcome}");
}
