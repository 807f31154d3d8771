//! Requests, local flushes, tests of an exposure, and assertions.

use ironrail::op::{Replace, Sum};
use ironrail::{Assertions, ErrorClass, Lock, Result, Strided, View, ViewMut};

use crate::ring::{LEN, Ring, assert_refused, values};

pub fn all(ring: &Ring<u64>) -> Result<()> {
    for test in [requests, swaps_between_fences, testing, true_assertions, false_assertions] {
        ring.mine.write(&vec![0; LEN], 0)?;
        ring.meet()?;
        test(ring)?;
        ring.meet()?;
    }
    Ok(())
}

fn requests(ring @ &Ring { window, mine, left, right, .. }: &Ring<u64>) -> Result<()> {
    let (out, at) = (values(window.rank()), ring.starts[right]);
    let (mut old, mut new, mut short, mut spaced) = (vec![0; LEN], vec![0; LEN], [0; 2], [9; 5]);
    let (alternate, mut ends) = (View::strided(&out, [2], [2])?, ViewMut::strided(&mut spaced, [2], [4])?);
    window.lock(right, Lock::Shared, |target| {
        assert_refused(target.start_accumulate(&out, at + 1, Sum), ErrorClass::RmaRange, "48000");
        assert_refused(target.start_get_accumulate(&out, &mut short, at, Sum), ErrorClass::Count, "room for 2");
        target.start_accumulate(&out, at, Sum)?.wait()?;
        assert_eq!(*target.start_get_accumulate(&out, &mut old, at, Sum)?.wait()?, out);
        let fetch = target.start_get_atomically(&mut new, at)?;
        target.flush_local()?;
        assert!(fetch.test());
        assert!(fetch.wait()?.iter().zip(&out).all(|(&new, &out)| new == 2 * out));
        Ok(())
    })?;
    window.lock_all(|epoch| {
        let fetch =
            epoch.target(right).start_get_accumulate(&alternate, &mut ends, Strided::new(at, [2], [3]), Replace)?;
        epoch.flush_local()?;
        assert!(fetch.test());
        Ok(())
    })?;
    assert_eq!(spaced, [2 * out[0], 9, 9, 9, 2 * out[3]]);
    ring.meet()?;
    let theirs = values(left);
    assert_eq!(mine.to_vec()[..5], [theirs[0], 2 * theirs[1], 2 * theirs[2], theirs[2], 2 * theirs[4]]);
    Ok(())
}

fn swaps_between_fences(ring @ &Ring { world, window, .. }: &Ring<u64>) -> Result<()> {
    let (name, mut old) = (window.rank() as u64 + 1, 99);
    window.fence(|epoch| epoch.target(0).compare_and_swap_into(&0, &name, &mut old, ring.starts[0]))?;
    let mut seen = world.all_gather_vec(&old)?;
    let winner = seen.iter().position(|&old| old == 0).expect("one rank finds the element free");
    seen[winner] = winner as u64 + 1;
    assert_eq!(seen, vec![winner as u64 + 1; window.size()]);
    Ok(())
}

fn testing(ring @ &Ring { world, window, mine, left, right, .. }: &Ring<u64>) -> Result<()> {
    let (out, at) = (values(window.rank()), ring.starts[right]);
    let (origins, targets) = (window.group().include([left])?, window.group().include([right])?);
    window.expose(&origins, |exposure| {
        assert!(!exposure.test()?);
        world.barrier()?;
        window.access(&targets, |epoch| epoch.target(right).put(&out, at))?;
        while !exposure.test()? {
            std::thread::yield_now();
        }
        assert_eq!(mine.to_vec(), values(left));
        assert!(exposure.test()?);
        assert_refused(window.expose(&origins, |_| Ok(())), ErrorClass::RmaSync, "epoch");
        Ok(())
    })
}

fn true_assertions(ring @ &Ring { world, window, mine, left, right, .. }: &Ring<u64>) -> Result<()> {
    let (at, unchecked) = (ring.starts[right], Assertions::NO_CHECK);
    let (origins, targets) = (window.group().include([left])?, window.group().include([right])?);
    let implied = Assertions::NO_PRECEDE | Assertions::NO_SUCCEED;
    window.fence_with(Assertions::NO_STORE | implied, |epoch| epoch.target(right).put(&1, at))?;
    window.expose_with(&origins, unchecked | Assertions::NO_STORE, |_| {
        world.barrier()?;
        window.access_with(&targets, unchecked, |epoch| epoch.target(right).put(&2, at + 1))
    })?;
    ring.meet()?;
    window.lock_with(right, Lock::Exclusive, unchecked, |target| target.put(&3, at + 2))?;
    ring.meet()?;
    window.lock_all_with(unchecked, |epoch| epoch.target(right).put(&4, at + 3))?;
    ring.meet()?;
    assert_eq!(mine.to_vec()[..5], [1, 2, 3, 4, 0]);

    let misplaced = Assertions::NO_PUT;
    assert_refused(window.fence_with(unchecked, |_| Ok(())), ErrorClass::Assert, "NOCHECK");
    assert_refused(window.lock_with(right, Lock::Shared, misplaced, |_| Ok(())), ErrorClass::Assert, "NOPUT");
    assert_refused(window.lock_all_with(misplaced, |_| Ok(())), ErrorClass::Assert, "NOPUT");
    assert_refused(window.access_with(&targets, misplaced, |_| Ok(())), ErrorClass::Assert, "NOPUT");
    assert_refused(window.expose_with(&origins, implied, |_| Ok(())), ErrorClass::Assert, "NOPRECEDE");
    Ok(())
}

/// Every rank is inside one exclusive lock at once, which shows that it is not taken. Accumulates are still atomic.
fn false_assertions(ring @ &Ring { world, window, mine, .. }: &Ring<u64>) -> Result<()> {
    let at = ring.starts[0];
    window.lock_with(0, Lock::Exclusive, Assertions::NO_CHECK, |target| {
        target.fetch_and_op(1, at, Sum)?;
        world.barrier()
    })?;
    window.fence_with(Assertions::NO_PUT, |epoch| epoch.target(0).accumulate(&1, at, Sum))?;
    assert_eq!(mine.get(0)?, if window.rank() == 0 { 2 * window.size() as u64 } else { 0 });
    Ok(())
}
