//! `ironrail info` on a machine with an RDMA device.

use std::process::Command;

#[test]
fn the_device_and_its_address_are_shown() {
    let device = std::env::var("TEST_DEVICE").expect("TEST_DEVICE names the device to test");
    let mut info = Command::new(env!("CARGO_BIN_EXE_ironrail"));
    let output = info.arg("info").env("IRONRAIL_DEVICES", &device).env_remove("IRONRAIL_CHANNELS").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let report = String::from_utf8(output.stdout).unwrap();
    for phrase in [&format!("\n  {device}: GUID "), ", active, MTU ", " GID ", &format!("rc: available on {device}:")] {
        assert!(report.contains(phrase), "{phrase:?} is not in {report}");
    }
}
