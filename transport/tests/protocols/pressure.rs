//! Floods, crowds and failures.

use ironrail_bootstrap::{ChannelKind, ChannelSet, Settings, in_process};
use ironrail_transport::strict::Network;
use ironrail_transport::{Endpoint, Error, Mode, PeerId};

use crate::harness::{Member, Wiring, bytes, everywhere, everywhere_with, run};

#[test]
fn two_ranks_that_both_send_before_they_receive_do_not_deadlock() {
    everywhere(2, |me| {
        let other = 1 - me.rank();
        // More than a window of credit, so that the later ones are offered and must be absorbed.
        (0..40).for_each(|tag| me.send(other, tag, &bytes(tag.into(), 65536)));
        (0..40).for_each(|tag| assert!(me.receive(other, tag, 65536) == bytes(tag.into(), 65536)));
    });
}

fn limited() -> Settings {
    let mut settings = Settings::default();
    settings.transport.unexpected_limit = 1 << 20;
    settings
}

#[test]
fn a_flood_stops_its_sender_and_not_the_others() {
    const COUNT: u64 = 8000;
    everywhere_with(3, &limited(), |me| match me.rank() {
        0 => {
            me.endpoint.wait_until(|| me.counter("unexpected.throttles") > 0);
            for _ in 0..200 {
                me.send(2, 0, &[]);
                me.receive(2, 0, 0);
            }
            (0..COUNT).for_each(|number| assert!(me.receive(1, 0, 1000) == bytes(number, 1000)));
            // The limit, and the window that was open when it was reached.
            assert!(me.counter("unexpected.peak_bytes") < (3 << 20) + 10_000);
        }
        1 => (0..COUNT).for_each(|number| me.send(0, 0, &bytes(number, 1000))),
        _ => (0..200).for_each(|_| me.send(0, 0, &me.receive(0, 0, 0))),
    });
}

#[test]
fn a_wanted_message_gets_past_a_flood() {
    const COUNT: u64 = 4000;
    everywhere_with(2, &limited(), |me| {
        if me.rank() == 0 {
            let flood: Vec<_> = (0..COUNT).map(|n| me.start_send(1, 0, bytes(n, 1000), Mode::Standard)).collect();
            me.send(1, 1, b"last");
            assert!(me.counter("rendezvous.messages") > 0);
            flood.into_iter().for_each(|send| assert!(me.finish(send).0.is_ok()));
        } else {
            assert_eq!(me.receive(0, 1, 4), b"last");
            (0..COUNT).for_each(|number| assert!(me.receive(0, 0, 1000) == bytes(number, 1000)));
        }
    });
}

#[test]
fn more_senders_than_rings_share_the_queue() {
    const RANKS: u32 = 24;
    const COUNT: u64 = 100;
    let test = |me: &Member| {
        if me.rank() > 0 {
            return (0..COUNT).for_each(|number| me.send(0, 0, &bytes(number, 30 * number as usize)));
        }
        let mut next = [0; RANKS as usize];
        for _ in 0..u64::from(RANKS - 1) * COUNT {
            let (outcome, got) = me.finish(me.start_receive(me.pattern(None, 0), 3000));
            let status = outcome.unwrap();
            let number = &mut next[status.source.0 as usize];
            assert!(got[..status.len] == bytes(*number, 30 * *number as usize));
            *number += 1;
        }
    };
    let counters = run(Wiring::Shm, RANKS, &Settings::default(), &Network::new(0), &test);
    assert_eq!(counters.iter().filter(|rank| rank["shm.ring_packets"] > 0).count(), 16);
    run(Wiring::Rc, RANKS, &Settings::default(), &Network::new(0), &test);
}

#[test]
fn a_lost_peer_fails_its_requests_and_spares_the_rest() {
    for seed in 0..5 {
        let network = Network::new(seed);
        run(Wiring::Rc, 3, &Settings::default(), &network, &|me: &Member| {
            let all = || (0..3).filter(|&rank| rank != me.rank());
            let greetings: Vec<_> = all().map(|rank| me.start_send(rank, 0, vec![], Mode::Synchronous)).collect();
            all().for_each(|rank| _ = me.receive(rank, 0, 0));
            greetings.into_iter().for_each(|send| assert!(me.finish(send).0.is_ok()));
            // The link must not fail while an answer to a greeting is on it.
            if me.rank() == 0 {
                all().for_each(|rank| _ = me.receive(rank, 3, 0));
            } else {
                me.send(0, 3, &[]);
            }
            match me.rank() {
                0 => {
                    let receive = me.start_receive(me.pattern(1, 1), 8);
                    network.fail_link(0, 1);
                    let send = me.start_send(1, 1, bytes(0, 1 << 20), Mode::Standard);
                    let (sent, received) = (me.finish(send).0, me.finish(receive).0);
                    let later = me.finish(me.start_receive(me.pattern(1, 1), 8)).0;
                    for outcome in [sent.map(drop), received.map(drop), later.map(drop), me.try_send(1, 1, &[])] {
                        assert!(matches!(*outcome.unwrap_err(), Error::PeerFailed { peer: PeerId(1), .. }));
                    }
                    me.send(2, 2, b"well");
                }
                2 => assert_eq!(me.receive(0, 2, 4), b"well"),
                _ => {}
            }
        });
    }
}

#[test]
fn channels_that_cannot_reach_every_rank_are_refused() {
    let only = |kind| {
        let mut settings = Settings::default();
        settings.channels = ChannelSet::only(kind);
        settings
    };
    let error = Endpoint::open(in_process(&[0, 1]).remove(0), &only(ChannelKind::Shm)).err().unwrap();
    assert!(error.to_string().starts_with("the job spans several hosts, and IRONRAIL_CHANNELS names no"), "{error}");

    let network = &Network::new(0);
    std::thread::scope(|scope| {
        for (job, kind) in in_process(&[0, 0]).into_iter().zip([ChannelKind::Shm, ChannelKind::Rc]) {
            scope.spawn(move || {
                let error = Endpoint::open_strict(job, &only(kind), network).err().unwrap();
                assert!(error.to_string().contains("give IRONRAIL_CHANNELS the same value in every rank"), "{error}");
            });
        }
    });
}
