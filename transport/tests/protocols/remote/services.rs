//! Services go on while the program is away, and any thread can reach them.

use ironrail_bootstrap::Settings;
use ironrail_transport::remote::{Atomic, Delivery, Need, Order, Port, Promise, Service, Target, Token};
use ironrail_transport::strict::Network;
use ironrail_transport::{ContextId, PeerId, Result};

use super::desk::{Clerk, buffer};
use super::{at_desks, every_way};
use crate::harness::Wiring;
use crate::helper::away_until;

/// Takes its steps one after another: some polls, an atomic, and a packet that its counterpart returns.
#[derive(Default)]
struct Errand {
    polls: u32,
    plan: Option<(Target, Promise)>,
}

const SUMMONS: Delivery = Delivery { summons: true, release: false, flushed: false };

impl Service for Errand {
    fn on_poll(&mut self, port: &mut Port<'_>) -> bool {
        self.polls += 1;
        match self.plan {
            Some((target, _)) if self.polls >= 300 => {
                port.atomic(target, target.handle.base(), Atomic::FetchAdd(1), Order::Relaxed, Some(Token(0)));
            }
            _ => port.poll_again(),
        }
        false
    }

    fn on_complete(&mut self, port: &mut Port<'_>, _: Token, outcome: Result<u64>) {
        port.send(self.plan.as_ref().unwrap().0.peer, outcome.unwrap(), &[], SUMMONS);
    }

    fn on_packet(&mut self, port: &mut Port<'_>, from: PeerId, word: u64, _: &[u8]) {
        if word == 0 {
            port.send(from, 1, &[], SUMMONS);
        } else {
            port.count("test.errands", 1);
            port.keep(self.plan.take().unwrap().1, Ok(()));
        }
    }

    fn need(&self) -> Need {
        Need::Answers
    }
}

#[test]
fn a_service_takes_many_steps_while_both_programs_are_away() {
    every_way(3, |desk, _| {
        let (service, mut word) = (desk.endpoint.install(ContextId(2 << 20), Errand::default()), [0u64]);
        let exposures = desk.expose(buffer(bytemuck::cast_slice_mut(&mut word)));
        let (target, (request, promise)) = (exposures.targets[((desk.rank + 1) % 3) as usize], desk.endpoint.promise());
        service.tell(move |errand, port| {
            errand.plan = Some((target, promise));
            port.poll_again();
        });
        away_until(&request);
        desk.endpoint.wait(request).unwrap();
        desk.meet();
        assert_eq!((word, desk.counter("test.errands")), ([1], 1));
    });
}

#[test]
fn each_threads_calls_keep_their_order() {
    const EACH: u64 = 3000;
    at_desks(Wiring::Shm, 2, &Settings::default(), &Network::new(0), |desk| {
        let other = PeerId(1 - desk.rank);
        std::thread::scope(|scope| {
            for thread in 0..3 {
                let tell = move |word| desk.clerk.tell(move |_, port| port.send(other, word, &[], Delivery::default()));
                scope.spawn(move || (thread * EACH..(thread + 1) * EACH).for_each(tell));
            }
        });
        let packets = desk.until(|clerk| (clerk.packets.len() as u64 == 3 * EACH).then(|| clerk.packets.clone()));
        for thread in 0..3 {
            let words = packets.iter().map(|packet| packet.1).filter(|word| word / EACH == thread);
            assert!(words.eq(thread * EACH..(thread + 1) * EACH));
        }
    });
}

#[test]
fn a_service_that_is_removed_or_left_behind_holds_nothing_up() {
    every_way(1, |desk, _| {
        let mut word = [0u64];
        let exposures = desk.expose(buffer(bytemuck::cast_slice_mut(&mut word)));
        let target = exposures.targets[((desk.rank + 1) % 3) as usize];
        // Each rank has a context of its own here, so the packet finds no service.
        let brief = desk.endpoint.install(desk.endpoint.new_context(), Clerk::default());
        brief.tell(move |_, port| {
            port.send(target.peer, 0, &[], Delivery { flushed: true, ..SUMMONS });
            port.atomic(target, target.handle.base(), Atomic::FetchAdd(1), Order::Release, Some(Token(0)));
        });
        drop(brief);
        let own = exposures.targets[desk.rank as usize];
        while desk.atomic(own, 0, Atomic::FetchAdd(0), Order::Relaxed).unwrap() == 0 {}
        desk.meet();
        assert!(desk.clerk.with(|clerk, _| clerk.packets.is_empty() && clerk.outcomes.is_empty()));

        let restless = desk.endpoint.install(ContextId(3 << 20), Errand::default());
        restless.tell(|_, port| port.poll_again());
        std::mem::forget(restless);
    });
}
