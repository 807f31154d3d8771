//! The `rc` channel on iWARP.

mod calls;

use std::io::Write;
use std::net::TcpStream;

use self::calls::ranks::{pattern, run};

const HAS_ATOMICS: bool = false;

#[test]
fn it_is_chosen_with_no_setting_even_for_a_job_that_would_start_on_ud() {
    let mut settings = ironrail_bootstrap::Settings::default();
    settings.ud.threshold = 2;
    for counters in run(2, &settings, |me| me.ping_pong(2, 100_000)) {
        assert_eq!((counters["rc.connections"], counters["rc.reads"], counters["tcp.messages"]), (1, 2, 0));
    }
}

#[test]
fn garbage_on_its_port_does_no_harm() {
    run(2, &calls::settings(), |me| {
        // They stay open, because soft-iWARP takes a caller that hangs up before it is accepted for the listener's end.
        let _callers = [0, 1, 20, 5000].map(|len| {
            let mut caller = TcpStream::connect(calls::listener(me)).unwrap();
            // The kernel may hang up before it has read them all.
            _ = caller.write_all(&pattern(len, len));
            caller
        });
        me.ping_pong(2, 100);
    });
}
