//! Detaching.

use ironrail::{Communicator, ErrorClass, Lock, Memory, Result};

use crate::ring::{LEN, assert_refused, values};

/// How many of the pages that lie wholly in `memory` are resident.
fn resident_pages(memory: Memory<u64>) -> usize {
    // SAFETY: it has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let start = memory.as_ptr().map_addr(|address| address.next_multiple_of(page));
    let mut pages = vec![0; (memory.as_ptr().addr() + 8 * memory.len() - start.addr()) / page];
    // SAFETY: the vector has a byte for each page.
    assert_eq!(unsafe { libc::mincore(start.cast(), pages.len() * page, pages.as_mut_ptr()) }, 0);
    pages.iter().filter(|&&state| state & 1 != 0).count()
}

pub fn all(world: &Communicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (left, right, out) = ((rank + size - 1) % size, (rank + 1) % size, values(rank));
    let (heap, other) = (world.dynamic_window::<u64>()?, world.dynamic_window::<u64>()?);
    let (gone, kept) = (heap.attach(LEN)?, heap.attach(1)?);
    let starts = world.all_gather_vec(&[gone.start(), kept.start()])?;
    let (there, beside) = (starts[2 * right], starts[2 * right + 1]);
    heap.fence(|epoch| epoch.target(right).put(&out, there))?;

    assert_refused(other.detach(gone), ErrorClass::RmaAttach, "nothing is attached");
    assert_eq!(heap.detach_into_vec(gone)?, values(left));
    assert_refused(heap.detach(gone), ErrorClass::RmaAttach, "nothing is attached");
    world.barrier()?;
    heap.lock(right, Lock::Shared, |target| {
        assert_refused(target.put(&out, there), ErrorClass::RmaRange, "attached");
        target.put(&7, beside)
    })?;
    world.barrier()?;
    heap.sync();
    assert_eq!(kept.get(0)?, 7);

    // A stale handle writes to memory that is still the window's, and the next attachment gets that, cleared.
    gone.write(&out, 0)?;
    let again = heap.attach(LEN - 1)?;
    assert_eq!((again.start(), again.to_vec()), (gone.start(), vec![0; LEN - 1]));
    heap.fence(|epoch| {
        assert_refused(epoch.target(right).put(&out, there), ErrorClass::RmaRange, "attached");
        epoch.target(right).put(&out[1..], there)
    })?;
    assert_eq!(again.to_vec(), values(left)[1..]);

    let large = heap.attach(1 << 15)?;
    assert!(resident_pages(large) > 0);
    heap.detach(large)?;
    assert_eq!(resident_pages(large), 0);

    let empties = [heap.attach(0)?, heap.attach(0)?];
    empties.into_iter().try_for_each(|empty| heap.detach(empty))?;
    assert_refused(heap.attach(usize::MAX / 16), ErrorClass::NoMem, "memory");
    heap.free()
}
