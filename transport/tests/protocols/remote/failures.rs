//! Accesses that miss, memory that cannot be locked, and peers that cannot be reached.

use ironrail_bootstrap::settings::Emulation;
use ironrail_transport::remote::{Atomic, Flush, Order, Pinning, Target};
use ironrail_transport::strict::Network;
use ironrail_transport::{Error, PeerId, Result};

use super::desk::{buffer, span};
use super::scenarios::bytes;
use super::{at_desks, every_way, settings};
use crate::harness::Wiring;

#[track_caller]
fn assert_refused(outcome: Result<u64>, why: &str) {
    assert!(matches!(&*outcome.unwrap_err(), Error::Remote(text) if text.contains(why)));
}

#[test]
fn an_access_outside_the_handle_fails_and_touches_nothing() {
    every_way(1, |desk, _| {
        let (mut memory, mut word) = ([0u64; 4], [9; 8]);
        let exposures = desk.expose(buffer(bytemuck::cast_slice_mut(&mut memory[1..3])));
        let target = exposures.targets[((desk.rank + 1) % desk.size) as usize];
        assert_refused(desk.put(target, span(target, 9, 8), buffer(&mut word)), "outside the 16 bytes");
        assert_refused(desk.get(target, span(target, 16, 8), buffer(&mut word)), "outside the 16 bytes");
        assert_refused(desk.put(target, span(target, 0, 9), buffer(&mut word)), "does not match");
        assert_refused(desk.atomic(target, 16, Atomic::FetchAdd(1), Order::Relaxed), "outside");
        assert_refused(desk.atomic(target, 4, Atomic::FetchAdd(1), Order::Relaxed), "not aligned");
        for address in [target.handle.base() - 1, u64::MAX - 3] {
            desk.start(|port, _| port.put_bytes(target, address, &word));
            assert!(!desk.clerk.with(|_, port| port.is_settled(target.peer)));
            assert_refused(desk.flush(target), "outside");
        }
        desk.start(|port, _| port.put_bytes(target, 0, &word));
        assert_refused(desk.atomic(target, 0, Atomic::FetchAdd(0), Order::Release), "outside");
        desk.flush(target).unwrap();
        desk.meet();
        assert_eq!((memory, word), ([0; 4], [9; 8]));
    });
}

#[test]
fn a_target_that_emulates_checks_for_itself() {
    for wiring in [Wiring::Shm, Wiring::Rc] {
        at_desks(wiring, 2, &settings(Emulation::All), &Network::new(2), |desk| {
            let (mut memory, mut word) = ([0u64; 2], [9; 8]);
            let _listening = desk.expose(buffer(&mut []));
            let mut exposures = desk.expose(buffer(bytemuck::cast_slice_mut(&mut memory[..1])));
            let target = exposures.targets[1 - desk.rank as usize];
            let try_all = |target: Target, offset: usize, word: &mut [u8]| {
                desk.put(target, span(target, offset, 8), buffer(word)).unwrap();
                assert_refused(desk.flush(target), "no longer exposes");
                assert_refused(desk.get(target, span(target, offset, 8), buffer(word)), "no longer exposes");
                let added = desk.atomic(target, offset as u64, Atomic::FetchAdd(1), Order::Relaxed);
                assert_refused(added, "no longer exposes");
                desk.flush(target).unwrap();
                desk.meet();
            };
            let mut longer = target;
            bytemuck::cast_mut::<_, [u64; 5]>(&mut longer.handle)[1] += 8;
            try_all(longer, 8, &mut word);
            exposures.own = None;
            desk.meet();
            try_all(target, 0, &mut word);
            assert_eq!((memory, word), ([0; 2], [9; 8]));
        });
    }
}

#[test]
fn memory_that_cannot_be_locked_is_refused_emulated_or_copied() {
    const LEN: usize = 2 << 20;
    let (network, mut settings) = (Network::new(3), settings(Emulation::None));
    network.limit_locked_memory(LEN);
    settings.rc.rings = 0;
    let counters = at_desks(Wiring::Rc, 2, &settings, &network, |desk| {
        let mut memory = vec![0; LEN];
        // SAFETY: it fails.
        let refusal = unsafe { desk.endpoint.expose(memory.as_mut_ptr(), LEN, Pinning::Required) }.err().unwrap();
        assert!(refusal.to_string().contains("RLIMIT_MEMLOCK"), "{refusal}");
        let unlocked = desk.expose(buffer(&mut memory));
        let locked = desk.expose(buffer(&mut memory[..100_000]));
        // These leave no room for an origin's buffer.
        // SAFETY: the memory outlives them.
        let lock_more = || unsafe { desk.endpoint.expose(memory.as_mut_ptr(), 8192, Pinning::Required) }.ok();
        let _ballast: Vec<_> = std::iter::from_fn(lock_more).collect();
        for (seed, exposures) in [&unlocked, &locked].into_iter().enumerate() {
            let (target, mut copy) = (exposures.targets[1 - desk.rank as usize], vec![0; 100_000]);
            assert_eq!(target.handle.is_registered(), seed == 1);
            desk.put(target, span(target, 0, 100_000), buffer(&mut bytes(seed, 100_000))).unwrap();
            desk.flush(target).unwrap();
            desk.get(target, span(target, 0, 100_000), buffer(&mut copy)).unwrap();
            desk.meet();
            assert!(copy == bytes(seed, 100_000) && memory[..100_000] == copy);
            desk.meet();
        }
    });
    let names = ["remote.emulated_bytes", "remote.bounced_bytes", "remote.zero_copy_bytes"];
    assert_eq!(names.map(|name| counters[0][name]), [200_000, 200_000, 0]);
}

#[test]
fn every_token_comes_back_when_a_link_fails() {
    for seed in 0..30 {
        let (network, emulation) = (Network::new(seed), [Emulation::None, Emulation::Atomics][seed as usize % 2]);
        at_desks(Wiring::Rc, 2, &settings(emulation), &network, |desk| {
            let (mut memory, mut local) = (vec![0u64; 20_000], vec![0; 300_000]);
            let exposures = desk.expose(buffer(bytemuck::cast_slice_mut(&mut memory)));
            let (target, (source, copy)) = (exposures.targets[1], local.split_at_mut(150_000));
            if desk.rank == 0 {
                let start = |number: usize| {
                    let len = [8, 9000, 150_000][number % 3];
                    // SAFETY: all the tokens are waited for.
                    desk.start(|port, token| unsafe {
                        match number % 4 {
                            0 => port.put(target, span(target, 8, len), buffer(&mut source[..len]), Some(token)),
                            1 => port.get(target, span(target, 8, len), buffer(&mut copy[..len]), Some(token)),
                            2 => port.atomic(
                                target,
                                target.handle.base(),
                                Atomic::FetchAdd(1),
                                Order::Release,
                                Some(token),
                            ),
                            _ => port.flush(target.peer, Flush::Remote, token),
                        }
                    })
                };
                let (tokens, moment): (Vec<_>, _) = ((0..200).map(start).collect(), seed as usize / 2);
                tokens[..moment].iter().for_each(|&token| _ = desk.finish(token).unwrap());
                network.fail_link(0, 1);
                let mut outcomes: Vec<_> = tokens[moment..].iter().map(|&token| desk.finish(token)).collect();
                outcomes.push(desk.get(target, span(target, 0, 8), buffer(&mut [0; 8])));
                assert!(outcomes.last().unwrap().is_err());
                let errors = outcomes.into_iter().filter_map(Result::err);
                errors
                    .for_each(|error| assert!(matches!(*error, Error::PeerFailed { peer: PeerId(1), .. }), "{error}"));
                assert_eq!(desk.clerk.with(|clerk, _| clerk.failed.clone()), [PeerId(1)]);
            }
            desk.meet();
        });
    }
}

#[test]
fn an_adapter_whose_atomics_have_the_other_byte_order_is_taken_to_have_none() {
    for is_swapped in [false, true] {
        let network = Network::new(4);
        if is_swapped {
            network.swap_atomics();
        }
        let counters = at_desks(Wiring::Rc, 2, &settings(Emulation::None), &network, |desk| {
            let mut memory = [255u64];
            let exposures = desk.expose(buffer(bytemuck::cast_slice_mut(&mut memory)));
            let target = exposures.targets[1 - desk.rank as usize];
            assert_eq!(desk.atomic(target, 0, Atomic::FetchAdd(1), Order::Relaxed).unwrap(), 255);
            desk.gather(0u8);
            assert_eq!(memory, [256]);
        });
        let counts = ["remote.adapter_atomics", "remote.emulated_atomics"].map(|name| counters[0][name]);
        assert_eq!(counts, if is_swapped { [0, 1] } else { [1, 0] });
    }
}
