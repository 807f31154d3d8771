//! What can be asked of a window: hints, alignment, attributes and names. And windows with no elements.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use ironrail::op::Sum;
use ironrail::{Communicator, Comparison, ErrorClass, Flavour, Info, Lock, Result};

use crate::ring::{LEN, assert_refused};

pub fn all(world: &Communicator) -> Result<()> {
    [hints, attributes, empty].into_iter().try_for_each(|test| test(world))
}

fn info(pairs: &[(&str, &str)]) -> Info {
    let mut info = Info::new();
    pairs.iter().for_each(|(key, value)| info.set(key, value).unwrap());
    info
}

fn hints(world: &Communicator) -> Result<()> {
    let asked = info(&[("mpi_minimum_memory_alignment", "1048576"), ("accumulate_ordering", "waw")]);
    let window = world.allocate_window_with::<u8>(3, &asked)?;
    assert_eq!(window.local().as_ptr().addr() % (1 << 20), 0);
    window.set_info(&info(&[("no_locks", "true"), ("accumulate_ordering", "rar,waw"), ("same_size", "true")]));
    let hints = window.info();
    let in_force = ["no_locks", "accumulate_ordering", "same_size"].map(|key| hints.get(key));
    assert_eq!(in_force, ["true", "waw", "false"].map(Some));

    assert_eq!(window.name(), "");
    window.set_name("halo");
    assert_eq!((&*window.name(), window.flavour()), ("halo", Flavour::Allocated));
    assert_eq!(window.group().compare(&world.group()), Comparison::Identical);
    assert_refused(window.lock(99, Lock::Shared, |_| Ok(())), ErrorClass::Rank, "halo has");
    assert_refused(window.detach(window.local()), ErrorClass::RmaFlavor, "dynamic");
    Ok(())
}

fn attributes(world: &Communicator) -> Result<()> {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            resume_unwind(Box::new(()));
        }
    }

    let (window, witness) = (world.create_window(vec![5u64; LEN])?, Arc::new(()));
    assert_eq!([window.set_attribute(1u8), window.set_attribute(2u8)], [None, Some(1.into())]);
    window.set_attribute(Arc::clone(&witness));
    assert_eq!((window.attribute::<u8>(), window.attribute::<u16>()), (Some(2.into()), None));
    assert_eq!([window.remove_attribute::<u8>(), window.attribute()], [Some(2.into()), None]);
    assert_eq!(Arc::strong_count(&witness), 2);

    // An attribute that panics does not take the memory from the other ranks.
    if world.rank() == 0 {
        window.set_attribute(Bomb);
        assert!(catch_unwind(AssertUnwindSafe(|| drop(window))).is_err());
        return world.barrier();
    }
    world.barrier()?;
    assert_eq!(window.lock(0, Lock::Shared, |target| target.read_value(0))?, 5);
    window.free()?;
    assert_eq!(Arc::strong_count(&witness), 1);
    Ok(())
}

fn empty(world: &Communicator) -> Result<()> {
    let last = world.size() - 1;
    for window in [world.allocate_window::<u64>(0)?, world.create_window(Vec::new())?, world.dynamic_window()?] {
        window.fence(|epoch| epoch.target(last).put(&[], 0))?;
        window.lock(last, Lock::Exclusive, |target| {
            assert_refused(target.fetch_and_op(1, 0, Sum), ErrorClass::RmaRange, "8 bytes");
            target.start_accumulate(&[], 0, Sum)?.wait().map(drop)
        })?;
        assert_eq!(window.into_vec()?, []);
    }

    let host = world.split_by_host(0)?;
    let last = host.size() - 1;
    let table = host.allocate_shared_window::<u32>(if host.rank() == last { 2 } else { 0 })?;
    table.fence(|epoch| epoch.target(last).accumulate(&1, 1, Sum))?;
    assert_eq!((table.shared(None)?.to_vec(), table.flavour()), (vec![0, host.size() as u32], Flavour::Shared));
    Ok(())
}
