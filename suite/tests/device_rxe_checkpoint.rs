//! A job outlives its adapter.

use std::sync::Mutex;

use ironrail_suite::Job;

/// One test takes the device away.
static DEVICE: Mutex<()> = Mutex::new(());

#[test]
fn the_device_is_deleted_and_added_while_the_job_is_quiesced() {
    let _turn = DEVICE.lock();
    let interface = std::fs::read_to_string("/sys/class/infiniband/rxe0/parent").unwrap();
    let add = format!("rdma link add rxe0 type rxe netdev {}", interface.trim());
    let outcome = Job::ranks(3).arg("rdma link delete rxe0").arg(add).c("checkpoint").passed();
    assert_eq!(outcome.counter(2, "checkpoint.resumes"), 2);
    assert_eq!(outcome.counter(2, "rc.rails"), 1);
}

#[test]
fn the_doctor_sends_over_the_rail() {
    let _turn = DEVICE.lock();
    let doctor =
        std::process::Command::new(ironrail_suite::prefix().join("bin/ironrail")).arg("doctor").output().unwrap();
    let report = String::from_utf8_lossy(&doctor.stdout);
    assert!(doctor.status.success() && report.contains("ok    rxe0:1 to rxe0:1 carries messages"), "{report}");
}
