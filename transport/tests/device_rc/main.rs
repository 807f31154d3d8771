//! The `rc` channel on a real device, with counters that prove which path ran.

mod ranks;
mod remote;
mod schemes;

use std::time::Duration;

use ironrail_bootstrap::in_process;
use ironrail_transport::{Endpoint, Error, Mode};

use self::ranks::{Me, device, pattern, run, settings};

fn work_requests() -> String {
    format!("rc.{}.work_requests", device())
}

#[test]
fn a_busy_peer_moves_to_a_ring_with_one_inline_work_request_a_message() {
    run(2, &settings(), |me| {
        me.ping_pong(40, 8);
        let names =
            ["rc.ring_packets", "rc.srq_packets", &work_requests(), "rc.inline", "rc.signalled", "rc.datagrams"];
        let before = names.map(|name| me.counter(name));
        me.ping_pong(128, 8);
        let spent: [u64; 6] = std::array::from_fn(|at| me.counter(names[at]) - before[at]);
        assert_eq!(spent, [128, 0, 128, 128, 4, 0], "{names:?}");
    });
}

#[test]
fn without_rings_everything_takes_the_shared_queue() {
    let mut settings = settings();
    settings.rc.rings = 0;
    for counters in run(2, &settings, |me| me.ping_pong(80, 100)) {
        assert_eq!((counters["rc.rings"], counters["rc.ring_packets"], counters["rc.connections"]), (0, 0, 1));
        assert!(counters["rc.srq_packets"] >= 80);
    }
}

#[test]
fn a_stream_is_coalesced() {
    let counters = run(2, &settings(), |me| {
        me.ping_pong(1, 8);
        let messages: Vec<_> = (0..64).map(|seed| pattern(seed, 8)).collect();
        if me.rank == 0 {
            let before = me.counter(&work_requests());
            // SAFETY: the messages outlive the requests.
            let requests: Vec<_> =
                messages.iter().map(|bytes| unsafe { me.start_send(1, bytes, Mode::Standard) }).collect();
            requests.into_iter().for_each(|request| _ = me.wait(request).unwrap());
            assert_eq!(me.counter(&work_requests()) - before, 3);
        } else {
            messages.iter().for_each(|bytes| me.expect(0, bytes));
        }
    });
    assert_eq!(counters[0]["rc.coalesced"], 61);
}

#[test]
fn long_messages_are_read_in_place_and_their_buffers_are_registered_once() {
    const LEN: usize = 300_001;
    let counters = run(2, &settings(), |me| {
        let mut buffer = memmap2::MmapMut::map_anon(LEN).unwrap();
        for round in 0..5 {
            if me.rank == 0 {
                buffer.copy_from_slice(&pattern(round, LEN));
                me.send(1, &buffer);
            } else {
                me.receive(0, &mut buffer);
                assert!(*buffer == pattern(round, LEN));
            }
        }
    });
    assert_eq!((counters[1]["rc.reads"], counters[1]["rc.read_bytes"]), (5, 5 * LEN as u64));
    for counters in counters {
        assert_eq!((counters["rc.registrations"], counters["rc.cache_hits"]), (1, 4));
        assert!(counters["rc.copied_bytes"] < 1000);
    }
}

#[test]
fn four_ranks_flood_each_other_with_every_kind_of_message_in_order() {
    ranks::flood(&settings(), 144);
}

#[test]
fn a_ring_peer_uses_sends_for_a_rank_that_sleeps() {
    let mut settings = settings();
    settings.transport.spin_micros = Some(50_000);
    run(2, &settings, |me| {
        // Until a ring is in use, which a pause of the machine can put off.
        while {
            me.ping_pong(20, 8);
            let mut again = [u8::from(me.counter("rc.ring_packets") == 0)];
            if me.rank == 0 {
                me.send(1, &again)
            } else {
                me.receive(0, &mut again)
            }
            again == [1]
        } {}
        if me.rank == 0 {
            let before = me.counter("rc.srq_packets");
            while me.counter("rc.srq_packets") == before {
                std::thread::sleep(Duration::from_millis(300));
                me.send(1, &[1]);
            }
            me.send(1, &[0]);
        } else {
            let mut again = [1];
            while again == [1] {
                me.receive(0, &mut again);
            }
            assert!(me.counter("progress.sleeps") > 0);
        }
    });
}

#[test]
fn a_peer_that_computes_before_its_first_call_is_called_until_it_answers() {
    let answer = std::sync::Barrier::new(2);
    run(2, &settings(), |me| {
        if me.rank == 0 {
            // SAFETY: the bytes are static.
            let request = unsafe { me.start_send(1, b"late", Mode::Synchronous) };
            me.endpoint.wait_until(|| me.counter("rc.datagrams") >= 5);
            answer.wait();
            me.wait(request).unwrap();
        } else {
            answer.wait();
            me.expect(0, b"late");
        }
    });
}

#[test]
fn a_peer_that_has_died_fails_the_send_and_names_the_device() {
    let mut settings = settings();
    settings.transport.spin_micros = Some(0);
    let opened = std::thread::scope(|scope| {
        let open = |job| {
            let me = Me::new(Endpoint::open(job, &settings).unwrap());
            me.ping_pong(2, 8);
            me
        };
        let threads: Vec<_> = in_process(&[0, 1]).into_iter().map(|job| scope.spawn(move || open(job))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
    });
    let survivor = opened.into_iter().next().unwrap();
    // SAFETY: the bytes are static.
    let error = survivor.wait(unsafe { survivor.start_send(1, b"anyone?", Mode::Synchronous) }).unwrap_err();
    assert!(matches!(*error, Error::PeerFailed { .. }) && error.to_string().contains(&device()), "{error}");
}

#[test]
fn a_device_or_port_that_does_not_exist_is_refused_with_those_that_do() {
    let refusal = |names: &[&str], gid_index| {
        let mut settings = settings();
        (settings.devices, settings.rc.gid_index) = (names.iter().map(|&name| name.into()).collect(), gid_index);
        Endpoint::open(in_process(&[0, 1]).remove(0), &settings).err().unwrap().to_string()
    };
    let device = device();
    for (error, cause) in [
        (refusal(&[&device, "nonesuch0"], None), "\"nonesuch0\", but there is no such device"),
        (refusal(&[&format!("{device}:99")], None), "port number is 99"),
        (refusal(&[&format!("{device}:one")], None), "\"one\" is not a port number"),
        (refusal(&[&device], Some(254)), "no GID with index 254"),
    ] {
        assert!(error.contains(cause) && error.contains(&format!("{device}:1 (")), "{error}");
    }
}
