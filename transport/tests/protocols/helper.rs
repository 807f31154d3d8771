//! Transfers finish while their ranks are away, and traffic that needs no help wakes nobody.
//!
//! [`away_until`] never enters the engine, so without the helper these tests would wait until they fail.

use std::time::{Duration, Instant};

use ironrail_bootstrap::Settings;
use ironrail_transport::strict::Network;
use ironrail_transport::{Mode, Request};

use crate::harness::{Member, Wiring, bytes, everywhere, everywhere_with, run};

pub const LARGE: usize = 1_200_000;

pub fn away_until(request: &Request) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !request.is_complete() {
        assert!(Instant::now() < deadline, "nothing moved the transfer");
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// Rank 0 sends to rank 1. The rank that posts `first` is away before the other posts.
pub fn transfer(me: &Member, len: usize, mode: Mode, first: u32, away: [bool; 2], wild: bool) {
    if me.rank() != first {
        me.meet();
    }
    let pending = match me.rank() {
        0 => me.start_send(1, 3, bytes(len as u64, len), mode),
        _ => me.start_receive(if wild { me.pattern(None, None) } else { me.pattern(0, 3) }, len),
    };
    if me.rank() == first {
        me.meet();
    }
    // A short message in a posted buffer needs no help until somebody asks for it.
    if away[me.rank() as usize] && me.rank() == 1 && len == LARGE {
        away_until(&pending.request);
    }
    if away[me.rank() as usize] {
        // The other rank finishes first, or else both stay away until the receiver has all.
        me.meet();
        assert!(me.finish(pending).1 == bytes(len as u64, len));
    } else {
        assert!(me.finish(pending).1 == bytes(len as u64, len));
        me.meet();
    }
    me.meet();
}

#[test]
fn a_transfer_finishes_whoever_is_away_and_whoever_posted_first() {
    everywhere(2, |me| {
        for away in [[false, true], [true, false], [true, true]] {
            for (first, wild) in [(0, false), (1, false), (0, true), (1, true)] {
                transfer(me, LARGE, Mode::Standard, first, away, wild);
            }
        }
        for first in 0..2 {
            for len in [0, 8, 12_000] {
                transfer(me, len, Mode::Synchronous, first, [false, true], false);
            }
        }
        assert!(me.rank() == 0 || me.counter("helper.turns") > 0);
    });
}

#[test]
fn short_messages_beyond_the_channels_room_reach_receives_that_are_away() {
    const MESSAGES: u64 = 1500;
    everywhere(2, |me| {
        if me.rank() == 0 {
            me.meet();
            (0..MESSAGES).for_each(|seed| me.send(1, 0, &bytes(seed, 500)));
            return me.meet();
        }
        let receives: Vec<_> = (0..MESSAGES).map(|_| me.start_receive(me.pattern(0, 0), 500)).collect();
        me.meet();
        me.meet();
        (0..).zip(receives).for_each(|(seed, receive)| assert!(me.finish(receive).1 == bytes(seed, 500)));
    });
}

#[test]
fn a_backlog_of_sends_leaves_a_rank_that_is_away() {
    const MESSAGES: u64 = 1500;
    everywhere(2, |me| {
        if me.rank() == 1 {
            me.meet();
            (0..MESSAGES).for_each(|seed| assert!(me.receive(0, 0, 500) == bytes(seed, 500)));
            return me.meet();
        }
        let sends: Vec<_> = (0..MESSAGES).map(|seed| me.start_send(1, 0, bytes(seed, 500), Mode::Standard)).collect();
        me.meet();
        me.meet();
        sends.into_iter().for_each(|send| assert!(me.finish(send).0.is_ok()));
    });
}

#[test]
fn help_comes_after_any_mix_of_waiting_testing_and_sleeping() {
    let mut settings = Settings::default();
    settings.transport.spin_micros = Some(0);
    everywhere_with(2, &settings, |me| {
        let (mut random, other) = (fastrand::Rng::with_seed(7), 1 - me.rank());
        for round in 0..30 {
            let len = [70_000, 300_000][random.usize(..2)];
            let receive = me.start_receive(me.pattern(other, 1), len);
            for _ in 0..random.u32(..4) {
                let send = me.start_send(other, 2, bytes(0, 20_000), Mode::Standard);
                me.receive(other, 2, 20_000);
                me.finish(send).0.unwrap();
            }
            let send = me.start_send(other, 1, bytes(round, len), Mode::Standard);
            (0..random.u32(..40)).for_each(|_| _ = me.endpoint.progress());
            away_until(&receive.request);
            me.meet();
            assert!(me.finish(receive).1 == bytes(round, len) && me.finish(send).0.is_ok());
        }
    });
}

#[test]
fn traffic_that_needs_no_help_wakes_nobody() {
    let mut settings = Settings::default();
    // A sleeper's doorbell is the helper's too, while that listens.
    settings.transport.spin_micros = Some(3_600_000_000);
    for wiring in [Wiring::Shm, Wiring::Rc] {
        let counters = run(wiring, 2, &settings, &Network::new(1), &|me: &Member| {
            let other = 1 - me.rank();
            for len in [8, 100_000, 8, 100_000] {
                if me.rank() == 0 {
                    me.send(other, 0, &bytes(0, len));
                }
                me.receive(other, 0, len);
                if me.rank() == 1 {
                    me.send(other, 0, &bytes(0, len));
                }
            }
            me.meet();
            for _ in 0..20 {
                let receive = me.start_receive(me.pattern(other, 0), 8);
                me.send(other, 0, &bytes(0, 8));
                me.finish(receive).0.unwrap();
            }
        });
        assert!(counters.iter().all(|rank| rank["helper.wakeups"] == 0), "{wiring:?}: {counters:?}");
    }
}

#[test]
fn with_the_helper_off_nothing_moves_until_the_receiver_is_back() {
    let mut settings = Settings::default();
    settings.transport.helper = false;
    everywhere_with(2, &settings, |me| {
        let pending = match me.rank() {
            1 => (me.start_receive(me.pattern(0, 0), LARGE), me.meet()).0,
            _ => (me.meet(), me.start_send(1, 0, bytes(0, LARGE), Mode::Standard)).1,
        };
        if me.rank() == 0 {
            (0..2000).for_each(|_| _ = me.endpoint.progress());
            assert!(!pending.request.is_complete());
        }
        me.meet();
        assert!(me.finish(pending).1 == bytes(0, LARGE));
        assert_eq!(me.counter("helper.wakeups"), 0);
    });
}
