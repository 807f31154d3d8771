//! Tries an adapter's atomics before they are relied on. Verbs does not say in which byte order they work.

use std::time::Duration;

use super::memory::Pinned;
use crate::fabric::{Atomic, Fabric, Fault, Rights};

/// In the other byte order, the carry would go the other way.
const START: u64 = 0x0102_0304_0506_07ff;

/// Longer than an adapter takes to give up.
const PATIENCE: Duration = Duration::from_secs(30);

/// Whether an addition over a loopback connection finds and leaves a word as this CPU would. Nothing else may be posted.
pub(super) fn has_native_atomics<F: Fabric>(fabric: &mut F) -> Result<bool, Fault> {
    if !fabric.port().atomics {
        return Ok(false);
    }
    let memory = Pinned::new(fabric, size_of::<[u64; 2]>(), Rights::RemoteAtomic)?;
    let (words, [spans]) = (memory.start().cast::<[u64; 2]>(), memory.carve([(2, size_of::<u64>())]));
    let (mut queue, id) = fabric.create_queue()?;
    fabric.connect(&mut queue, id)?;
    // SAFETY: the page is aligned and ours alone. It outlives the queue pair, which is dropped first.
    unsafe {
        words.write([START, 0]);
        fabric.post_atomic(&mut queue, 0, memory.remote(), Atomic::FetchAdd(1), spans.span(1, size_of::<u64>()))?;
    }
    let (deadline, mut outcome) = (fabric.now() + PATIENCE, None);
    loop {
        fabric.poll(|completion| outcome = Some(completion.outcome))?;
        match outcome {
            // SAFETY: the adapter has finished with both words.
            Some(outcome) => return Ok(outcome.is_ok() && unsafe { words.read_volatile() } == [START + 1, START]),
            // A software adapter needs the CPU.
            None if fabric.now() < deadline => std::thread::yield_now(),
            None => {
                let (device, seconds) = (&fabric.port().name, PATIENCE.as_secs());
                let message = format!(
                    "{device} did not complete an atomic on its own memory in {seconds} seconds; see `rdma link` and \
                     the kernel's log"
                );
                return Err(Fault { message, out_of_memory: false });
            }
        }
    }
}
