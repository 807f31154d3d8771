//! The kernel's own counters show that `IRONRAIL_CHANNELS=rc` sends a C program's bytes through the device.

use std::time::Duration;
use std::{env, fs, thread};

use ironrail_suite::Job;

const LARGE: u64 = 200_000;
const LARGEST_PACKET: u64 = 4096;

fn packets_sent() -> u64 {
    let device = env::var("TEST_DEVICE").expect("TEST_DEVICE names an rxe device");
    // The kernel serves a reading for 10 ms.
    thread::sleep(Duration::from_millis(50));
    let path = format!("/sys/class/infiniband/{device}/ports/1/hw_counters/sent_pkts");
    fs::read_to_string(path).unwrap().trim().parse().unwrap()
}

fn packets_of(ranks: u32, channel: &str) -> u64 {
    let before = packets_sent();
    let job = Job::ranks(ranks).env("IRONRAIL_CHANNELS", channel).arg(LARGE.to_string());
    let outcome = job.c("verified_traffic").success();
    assert_eq!(outcome.stdout().lines().count(), ranks as usize, "{outcome}");
    packets_sent() - before
}

/// The counters are the whole device's, so these jobs must not run side by side.
#[test]
fn the_device_carries_every_byte_on_rc_and_none_on_shm() {
    assert_eq!(packets_of(2, "shm"), 0);
    for ranks in [2, 7] {
        let bytes = u64::from(ranks * (ranks - 1)) * (32 * 1000 + LARGE);
        let packets = packets_of(ranks, "rc");
        assert!(packets >= bytes / LARGEST_PACKET, "{ranks} ranks moved {bytes} bytes in {packets} packets");
    }
}
