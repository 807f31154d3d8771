//! Two soft-RoCE rails, on different subnets, with no setting that names them.

#[expect(dead_code, reason = "the tests on the strict fabric use the rest")]
#[path = "protocols/remote/desk.rs"]
mod desk;
#[expect(dead_code, reason = "the tests on one rail use the rest")]
#[path = "device_rc/ranks.rs"]
mod ranks;
#[expect(dead_code, reason = "the tests on the strict fabric use the rest")]
#[path = "protocols/remote/scenarios.rs"]
mod scenarios;

use std::sync::Barrier;

use self::desk::Desk;
use self::ranks::{run, settings};

#[test]
fn messages_puts_and_gets_are_striped_and_locks_stay_exact() {
    let (mut settings, barrier) = (settings(), Barrier::new(2));
    settings.devices.clear();
    let counters = run(2, &settings, |me| {
        let desk = Desk::new(&me.endpoint, &barrier);
        let carried = || ["rc.rxe0.bytes", "rc.rxe1.bytes"].map(|name| me.counter(name));
        let rounds: [&dyn Fn(); 2] = [&|| me.ping_pong(1, 300_000), &|| scenarios::copies(&desk, 1, &[300_000])];
        for round in rounds {
            // A rail joins in once it is connected.
            let (before, mut tries) = (carried(), 0..50);
            while desk
                .gather((0..2).map(|rail| carried()[rail] - before[rail]).min().unwrap())
                .iter()
                .any(|&least| least < 50_000)
            {
                tries.next().expect("both rails should carry bytes");
                round();
            }
        }
        scenarios::counting(&desk, 4, 10_000);
        scenarios::releases(&desk, 100_000);
    });
    assert!(counters.iter().all(|rank| rank["rc.rails"] == 2 && rank["remote.emulated_atomics"] == 0));
}
