//! Remote access through the device.

#[expect(dead_code, reason = "the tests on the strict fabric use the rest")]
#[path = "../protocols/remote/desk.rs"]
mod desk;
#[path = "../protocols/remote/scenarios.rs"]
mod scenarios;

use std::sync::Barrier;

use ironrail_bootstrap::Settings;
use ironrail_transport::Error;
use ironrail_transport::remote::{Atomic, Order};

use self::desk::{Desk, buffer, span};
use crate::ranks::{Counters, run, settings};

fn at_desks(settings: &Settings, test: impl Fn(&Desk) + Sync) -> Vec<Counters> {
    let barrier = Barrier::new(2);
    run(2, settings, |me| test(&Desk::new(&me.endpoint, &barrier)))
}

#[test]
fn puts_gets_atomics_and_packets_keep_their_promises() {
    let counters = at_desks(&settings(), |desk| {
        scenarios::copies(desk, 1, &[0, 1, 188, 189, 8193, 70_001]);
        (0..4).for_each(|seed| scenarios::layouts(desk, seed, 300));
        scenarios::counting(desk, 10, 1100);
        [8, 20_000].into_iter().for_each(|len| scenarios::releases(desk, len));
        scenarios::packets(desk, 10);
    });
    // The owner's own atomics go through its adapter too, on a connection to itself.
    assert_eq!([0, 1].map(|rank| counters[rank]["rc.connections"]), [2, 1]);
    assert!(counters.iter().all(|rank| rank["remote.adapter_atomics"] >= 30 && rank["remote.emulated_atomics"] == 0));
}

#[test]
fn a_locked_update_and_a_flush_need_nothing_of_the_targets_cpu() {
    let mut settings = settings();
    settings.transport.helper = false;
    at_desks(&settings, |desk| scenarios::unattended(desk, &[8, 5000, 100_000]));
}

/// The handle is stretched, so that only the device stands in the way. The bytes beside share the exposure's page.
#[test]
fn a_key_reaches_no_byte_beyond_its_exposure() {
    for attempt in 0..4 {
        at_desks(&settings(), |desk| {
            let (mut page, mut byte) = (memmap2::MmapMut::map_anon(4096).unwrap(), [9]);
            let exposures = desk.expose(buffer(&mut page[64..127]));
            let mut target = exposures.targets[1];
            if desk.rank == 0 {
                desk.put(target, span(target, 62, 1), buffer(&mut byte)).and_then(|_| desk.flush(target)).unwrap();
                let [base, len, ..] = bytemuck::cast_mut::<_, [u64; 5]>(&mut target.handle);
                (*base, *len) = (*base - 8, *len + 16);
                let put = |offset, byte: &mut [u8]| desk.put(target, span(target, offset, 1), buffer(byte));
                let outcome = match attempt {
                    0 => put(7, &mut byte).and_then(|_| desk.flush(target)),
                    1 => put(8 + 63, &mut byte).and_then(|_| desk.flush(target)),
                    2 => desk.get(target, span(target, 8 + 63, 1), buffer(&mut byte)),
                    _ => desk.atomic(target, 8 + 56, Atomic::FetchAdd(u64::MAX), Order::Relaxed),
                };
                assert!(matches!(*outcome.unwrap_err(), Error::PeerFailed { .. }) && byte == [9], "attempt {attempt}");
            }
            desk.meet();
            let touched: Vec<_> = (0..page.len()).filter(|&at| page[at] != 0).collect();
            assert_eq!(touched, [126][..desk.rank as usize], "attempt {attempt}");
        });
    }
}
