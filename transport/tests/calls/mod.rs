//! The `rc` channel with connections that rdma_cm makes, on whichever device is under test.

#[expect(dead_code, reason = "the tests on the strict fabric use the rest")]
#[path = "../protocols/remote/desk.rs"]
mod desk;
#[expect(dead_code, reason = "the tests without rdma_cm use the rest")]
#[path = "../device_rc/ranks.rs"]
pub mod ranks;
#[expect(dead_code, reason = "the tests on the strict fabric use the rest")]
#[path = "../protocols/remote/scenarios.rs"]
mod scenarios;

use std::net::{Ipv6Addr, SocketAddr};
use std::sync::Barrier;

use ironrail_bootstrap::{Settings, in_process};
use ironrail_transport::{Endpoint, Error, Mode};
use ironrail_verbs::{ConnectionEvent, ConnectionManager, Outcome, PortOptions, QueuePairOptions};

use self::desk::Desk;
use self::ranks::{Me, device, pattern, run};

pub fn settings() -> Settings {
    let mut settings = ranks::settings();
    settings.rc.rdma_cm = true;
    settings
}

/// Where a rank listens, from the start of its card.
pub fn listener(me: &Me) -> SocketAddr {
    let card = me.endpoint.job().lookup(me.rank, "rc.4").unwrap().unwrap();
    let address = Ipv6Addr::from(<[u8; 16]>::try_from(&card[8..24]).unwrap()).to_canonical();
    SocketAddr::new(address, u32::from_ne_bytes(card[24..28].try_into().unwrap()) as u16)
}

#[test]
fn four_ranks_call_each_other_at_once_and_flood_each_other_in_order() {
    let counters = ranks::flood(&settings(), 80);
    assert!(counters.iter().all(|counters| counters["rc.datagrams"] == 0));
    assert!(counters.iter().map(|counters| counters["rc.calls"]).sum::<u64>() >= 6);
}

#[test]
fn puts_gets_atomics_and_packets_keep_their_promises() {
    let barrier = Barrier::new(2);
    let counters = run(2, &settings(), |me| {
        let desk = &Desk::new(&me.endpoint, &barrier);
        scenarios::copies(desk, 1, &[0, 1, 80, 81, 4096, 8193, 300_001]);
        (0..2).for_each(|seed| scenarios::layouts(desk, seed, 300));
        scenarios::counting(desk, 10, 1100);
        [8, 20_000].into_iter().for_each(|len| scenarios::releases(desk, len));
        scenarios::packets(desk, 10);
    });
    for counters in counters {
        assert!(counters["remote.zero_copy_bytes"] > 0 && counters["remote.bounced_bytes"] > 0);
        assert_eq!(counters["remote.adapter_atomics"] > 0, crate::HAS_ATOMICS);
    }
}

#[test]
fn a_caller_without_the_secret_is_turned_away() {
    run(2, &settings(), |me| {
        if me.rank == 0 {
            let devices = ironrail_verbs::devices().unwrap();
            let context = devices.iter().find(|it| it.name() == device()).unwrap().open().unwrap();
            let port = context.local_port(1, &PortOptions::default()).unwrap();
            let (domain, queue) = (context.protection_domain().unwrap(), context.completion_queue(16, None).unwrap());
            let prepared = domain.rc_queue_pair(&port, &QueuePairOptions::new(&queue, &queue)).unwrap();
            let mut manager = ConnectionManager::listen(&port).unwrap();
            let _call = manager.call(prepared, listener(me), &pattern(0, 56)).unwrap();
            let mut event = None;
            me.endpoint.wait_until(|| {
                event = event.take().or_else(|| manager.next_event().unwrap());
                event.is_some()
            });
            assert!(matches!(event, Some(ConnectionEvent::Outcome(_, Outcome::Rejected(_)))), "{event:?}");
            assert_eq!(me.counter("rc.strangers"), 1);
        }
        me.ping_pong(2, 100);
    });
}

#[test]
fn a_peer_that_has_died_fails_the_send_and_names_the_device() {
    let mut settings = settings();
    settings.transport.spin_micros = Some(0);
    for has_connected in [false, true] {
        let open = |job| {
            let me = Me::new(Endpoint::open(job, &settings).unwrap());
            me.ping_pong(has_connected.into(), 8);
            me
        };
        let opened = std::thread::scope(|scope| {
            let threads: Vec<_> = in_process(&[0, 1]).into_iter().map(|job| scope.spawn(move || open(job))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        });
        let survivor = opened.into_iter().next().unwrap();
        // SAFETY: the bytes are static.
        let error = survivor.wait(unsafe { survivor.start_send(1, b"anyone?", Mode::Synchronous) }).unwrap_err();
        assert!(matches!(*error, Error::PeerFailed { .. }) && error.to_string().contains(&device()), "{error}");
    }
}
