//! Windows for the tests that must reach inside one.

use std::sync::{Barrier, OnceLock};

use ironrail_bootstrap::{Settings, in_process};
use ironrail_datatype::{Buffer, Primitive};
use ironrail_transport::remote::Delivery;
use ironrail_transport::strict::Network;
use ironrail_transport::{Endpoint, PeerId, Rank, Team};

use crate::{Assertions, Hints, Memory, Operation, Place, Update, Window};

/// Runs a rank on each of `hosts`, with two words in a window whose epoch is open. The barrier makes no progress.
pub fn with_window<R: Send>(
    hosts: &[u32],
    settings: &Settings,
    test: impl Fn(&Window, u32, &Barrier) -> R + Sync,
) -> Vec<R> {
    let (network, step, context) = (&Network::new(0), &Barrier::new(hosts.len()), &OnceLock::new());
    let rank = &|job| {
        let endpoint = Endpoint::open_strict(job, settings, network).unwrap();
        let world = endpoint.world();
        let team = Team::new(world.members().clone(), world.rank(), *context.get_or_init(|| endpoint.new_context()));
        // SAFETY: the window allocates its own memory.
        let window = unsafe { Window::new(&endpoint, settings, team, Memory::Allocated(16), 8, Hints::default()) };
        let window = window.unwrap();
        window.lock_all(Assertions::NO_CHECK).unwrap();
        let result = test(&window, world.rank().0, step);
        drop(window);
        endpoint.close().unwrap();
        result
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = in_process(hosts).into_iter().map(|job| scope.spawn(move || rank(job))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn cell(rank: Rank, displacement: isize) -> Place {
    Place { rank, displacement, layout: Buffer::bytes(std::ptr::null_mut(), 8) }
}

/// Rank 0 fetches a word from rank 1, which sends this packet before its answer. Gives the fetch's error.
pub fn error_after_packet(word: u64, payload: &[u8]) -> String {
    let mut settings = Settings::default();
    settings.transport.helper = false;
    let mut errors = with_window(&[0, 1], &settings, |window, me, step| {
        let mut old = [0; 8];
        step.wait();
        if me == 1 {
            window.agent.with(|_, port| port.send(PeerId(0), word, &[payload], Delivery::default()));
            step.wait();
            return None;
        }
        let result = Buffer::bytes(old.as_mut_ptr(), 8);
        let update = Update::fetching(Buffer::EMPTY, result, Primitive::U64, Operation::NoOp).unwrap();
        // SAFETY: the flush ends the loan.
        let issued = unsafe { window.update(&update, cell(Rank(1), 0)) };
        step.wait();
        issued.and(window.flush(Rank(1))).err().map(|error| error.to_string())
    });
    errors.swap_remove(0).unwrap_or_else(|| panic!("the packet {word:#x}, {payload:?} was accepted"))
}
