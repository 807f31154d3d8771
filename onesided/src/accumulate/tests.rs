//! What happens while a neighbour that holds a range is not running. No public call can keep one locked.

use std::sync::Barrier;

use ironrail_bootstrap::{Settings, in_process};
use ironrail_datatype::{Buffer, Operator, Primitive};
use ironrail_transport::strict::Network;
use ironrail_transport::{ContextId, Endpoint, Rank, Team};

use super::{Operation, Update, ranges_of};
use crate::{Assertions, Hints, Memory, Place, Window};

const TARGET: Rank = Rank(0);

fn apply(window: &Window, cell: isize, operation: Operation, operand: &'static u64) {
    let origin = Buffer::bytes(std::ptr::from_ref(operand).cast_mut().cast(), 8);
    let place = Place { rank: TARGET, displacement: cell, layout: Buffer::bytes(std::ptr::null_mut(), 8) };
    // SAFETY: the operand is static, and is only read.
    unsafe { window.update(&Update::accumulate(origin, Primitive::U64, operation).unwrap(), place) }.unwrap();
}

/// Rank 1 holds the target's first cell. Rank 2, which is remote, wants it; the target and rank 3 want the next.
#[test]
fn a_locked_range_holds_up_only_those_who_want_it() {
    let sum = Operation::Reduce(Operator::Sum);
    let (settings, network, step) = (&Settings::default(), &Network::new(0), &Barrier::new(4));
    let context = &std::sync::OnceLock::<ContextId>::new();
    let rank = |job| {
        let endpoint = Endpoint::open_strict(job, settings, network).unwrap();
        let world = endpoint.world();
        let team = Team::new(world.members().clone(), world.rank(), *context.get_or_init(|| endpoint.new_context()));
        // SAFETY: the window allocates its own memory.
        let window = unsafe { Window::new(&endpoint, settings, team, Memory::Allocated(16), 8, Hints::default()) };
        let (window, me) = (window.unwrap(), world.rank().0);
        window.lock_all(Assertions::NO_CHECK).unwrap();
        let first = window.site.seat(TARGET).memory.base() as usize;
        let guard = (me == 1).then(|| ranges_of(&window.site, TARGET).unwrap().try_lock(first..first + 8).unwrap());
        step.wait();
        match me {
            0 => endpoint.wait_until(|| endpoint.counters().get("accumulate.held_back") == Some(&2)),
            2 => {
                apply(&window, 0, Operation::Replace, &5);
                apply(&window, 0, sum, &2);
            }
            _ => {}
        }
        step.wait();
        if me == 0 || me == 3 {
            apply(&window, 1, sum, &10);
            window.flush(TARGET).unwrap();
        }
        step.wait();
        // SAFETY: the target's window is two aligned words, and no update can be under way when this is called.
        let cells = || (me == 0).then(|| unsafe { window.base().cast::<[u64; 2]>().read() });
        let meanwhile = cells();
        step.wait();
        drop(guard);
        window.unlock_all().unwrap();
        step.wait();
        let seen = meanwhile.zip(cells());
        window.barrier().unwrap();
        drop(window);
        endpoint.close().unwrap();
        seen
    };
    let seen = std::thread::scope(|scope| {
        let threads: Vec<_> = in_process(&[0, 0, 1, 2]).into_iter().map(|job| scope.spawn(move || rank(job))).collect();
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
    });
    assert_eq!(seen, [([0, 20], [7, 20])]);
}
