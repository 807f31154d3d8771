//! Traffic of every kind while peers move from `ud` to `rc`.

use std::collections::BTreeMap;

use ironrail_bootstrap::Settings;
use ironrail_datatype::testing::Sample;
use ironrail_transport::Mode;
use ironrail_transport::strict::Network;

use crate::harness::{Member, Wiring, bytes, run};

pub fn promoting(connections: u32) -> Settings {
    let mut settings = Settings::default();
    (settings.ud.threshold, settings.rc.connections, settings.rc.registration_piece) = (2, connections, 64 << 10);
    settings
}

pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("TEST_SEEDS").map_or(usual, |seeds| seeds.parse().expect("TEST_SEEDS is a number"))
}

fn each(counters: &[BTreeMap<String, u64>], name: &str) -> Vec<u64> {
    counters.iter().map(|rank| rank[name]).collect()
}

/// Two ranks exchange short messages until `done` holds on both.
fn chat_until(me: &Member, other: u32, mut done: impl FnMut() -> bool) {
    loop {
        let mine = done();
        let send = me.start_send(other, 9, vec![mine.into()], Mode::Standard);
        let theirs = me.receive(other, 9, 1) == [1];
        me.finish(send).0.unwrap();
        if mine && theirs {
            return;
        }
    }
}

fn chat(me: &Member, other: u32, times: u32) {
    let mut said = 0;
    chat_until(me, other, || {
        said += 1;
        said >= times
    });
}

/// Both ranks start a batch of messages with one tag, so that any that passes another meets the wrong receive.
fn exchange(me: &Member, other: u32, seed: u64) {
    const LENGTHS: [usize; 10] = [0, 8, 8, 100, 100, 2000, 8200, 20_000, 70_000, 150_000];
    let random = &mut fastrand::Rng::with_seed(seed);
    let plan: Vec<_> = (0..12).map(|_| (random.u64(..), LENGTHS[random.usize(..10)], random.u8(..5) == 0)).collect();
    let (ours, theirs) = Sample::pair(seed, 80_000);
    let (mut source, mut sink) = (ours.filled(seed), theirs.blank());
    let mode = |is_synchronous| if is_synchronous { Mode::Synchronous } else { Mode::Standard };
    let send = || plan.iter().map(|&(seed, len, sync)| me.start_send(other, 0, bytes(seed, len), mode(sync))).collect();
    let receive = || plan.iter().map(|&(_, len, _)| me.start_receive(me.pattern(other, 0), len)).collect();
    // SAFETY: both memories outlive the requests.
    let gapped = unsafe {
        [
            me.endpoint.start_send(me.route(other, 1), source.buffer(), Mode::Standard),
            me.endpoint.start_receive(me.pattern(other, 1), sink.buffer()),
        ]
    };
    let sends: Vec<_> = send();
    (0..random.u8(..20)).for_each(|_| _ = me.endpoint.progress());
    let receives: Vec<_> = receive();
    for (receive, &(seed, len, _)) in receives.into_iter().zip(&plan) {
        let (status, got) = me.finish(receive);
        assert!(status.unwrap().len == len && got == bytes(seed, len), "a message of {len} bytes");
    }
    sends.into_iter().for_each(|send| _ = me.finish(send).0.unwrap());
    gapped.into_iter().for_each(|request| _ = me.endpoint.wait(request).unwrap());
    assert_eq!(sink, theirs.filled(seed));
}

#[test]
fn messages_keep_their_order_across_the_switch_and_are_then_not_copied() {
    for seed in seeds(12) {
        let counters = run(Wiring::Rc, 2, &promoting(4), &Network::new(seed), &|me: &Member| {
            let other = 1 - me.rank();
            // This moves the switch to another place in the batches.
            chat(me, other, seed as u32 * 7 % 60);
            (0..4).for_each(|batch| exchange(me, other, seed * 4 + batch));
            chat_until(me, other, || me.counter("promotion.peers") == 1);
            let names = ["rendezvous.streamed_bytes", "rendezvous.read_bytes", "rendezvous.written_bytes"];
            let before = names.map(|name| me.counter(name));
            for len in [50_000, 200_000] {
                let receive = me.start_receive(me.pattern(other, 2), len);
                chat(me, other, 1);
                me.send(other, 2, &bytes(1, len));
                assert!(me.finish(receive).1 == bytes(1, len));
            }
            let grown: Vec<_> = names.iter().zip(before).map(|(name, before)| me.counter(name) - before).collect();
            assert_eq!(grown, [0, 50_000, 200_000]);
        });
        assert_eq!(each(&counters, "rc.connections"), [1, 1]);
        assert!(each(&counters, "ud.messages").iter().all(|&packets| packets > 0));
    }
}

/// Rank 0 has room for one peer that is merely busy, and for a second that is steady.
#[test]
fn connections_are_bounded_and_half_are_kept_for_steady_peers() {
    let counters = run(Wiring::Rc, 4, &promoting(2), &Network::new(1), &|me: &Member| {
        for other in 1..4 {
            if me.rank() == 0 || me.rank() == other {
                let (partner, expected) =
                    if me.rank() == 0 { (other, other.min(2)) } else { (0, u32::from(other < 3)) };
                if other == 2 {
                    chat(me, partner, 200);
                    assert_eq!(me.counter("promotion.peers"), u64::from(me.rank() == 0));
                }
                chat_until(me, partner, || me.counter("promotion.peers") == expected.into());
                if other == 3 {
                    chat_until(me, partner, || me.rank() == 0 || me.counter("promotion.declined") >= 3);
                }
            }
        }
    });
    assert_eq!(each(&counters, "rc.connections"), [2, 1, 1, 0]);
}

#[test]
fn a_link_that_fails_at_any_stage_is_an_error_at_both_ends() {
    for seed in seeds(16) {
        let (network, mut settings) = (Network::new(seed), promoting(4));
        settings.ud.timeout = 1;
        run(Wiring::Rc, 2, &settings, &network, &|me: &Member| {
            let other = 1 - me.rank();
            let exchange = |round: u64| {
                if me.rank() == 0 && round == 60 + seed % 16 {
                    network.fail_link(0, 1);
                }
                let send = me.start_send(other, 0, bytes(round, 8), Mode::Standard);
                let (received, got) = me.finish(me.start_receive(me.pattern(other, 0), 8));
                assert!(received.is_err() || got == bytes(round, 8));
                me.finish(send).0.and(received)
            };
            let error = (0..).find_map(|round| exchange(round).err()).unwrap();
            assert!(matches!(*error, ironrail_transport::Error::PeerFailed { peer, .. } if peer.0 == other), "{error}");
        });
    }
}
