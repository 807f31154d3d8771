//! The `rc` channel under a low `RLIMIT_MEMLOCK`. The limit is the process's, so this test has one to itself.

#[expect(dead_code, reason = "device_rc uses the rest")]
#[path = "device_rc/ranks.rs"]
mod ranks;

use ironrail_bootstrap::in_process;
use ironrail_transport::Endpoint;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

fn limit_locked_memory(bytes: u64) {
    setrlimit(Resource::Memlock, Rlimit { current: Some(bytes), ..getrlimit(Resource::Memlock) }).unwrap();
}

#[test]
fn a_low_limit_means_pieces_or_smaller_pools_and_copies_and_too_low_a_limit_one_error() {
    let mut sets = capabilities(None).unwrap();
    sets.effective.remove(CapabilitySet::IPC_LOCK);
    set_capabilities(None, sets).unwrap();

    // The two ranks share the limit here, so it must have room for the pieces of both.
    limit_locked_memory(4 << 20);
    let mut settings = ranks::settings();
    (settings.rc.registration_piece, settings.rc.registration_cache) = (256 << 10, 0);
    for rank in ranks::run(2, &settings, |me| me.ping_pong(1, 5 << 20)) {
        assert_eq!((rank["rendezvous.written_bytes"], rank["rendezvous.streamed_bytes"]), (5 << 20, 0));
    }

    limit_locked_memory(1 << 20);
    let counters = ranks::run(2, &ranks::settings(), |me| {
        me.ping_pong(50, 8);
        me.ping_pong(1, 1 << 20);
    });
    assert!(counters.iter().all(|counters| counters["rc.reads"] == 0 && counters["rendezvous.streamed_bytes"] > 0));

    limit_locked_memory(32 << 10);
    let error = Endpoint::open(in_process(&[0, 1]).remove(0), &ranks::settings()).err().unwrap().to_string();
    assert!(["RLIMIT_MEMLOCK) is 32 KiB", "needs", "ulimit -l"].iter().all(|part| error.contains(part)), "{error}");
}
