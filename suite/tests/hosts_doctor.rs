//! `ironrail doctor` between two guests, each with two rails on two networks.

use std::process::Command;

use ironrail_suite::{HostChange, prefix};

/// What it prints after a line of shell, and its exit status.
#[track_caller]
fn assert_finds(before: &str, code: i32, findings: &[&str]) {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{before} \"$0\" doctor $HOSTS")]).arg(prefix().join("bin/ironrail"));
    let output = shell.env_remove("IRONRAIL_DEVICES").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.code() == Some(code) && findings.iter().all(|it| report.contains(it)), "{report}");
}

#[test]
fn each_fault_comes_with_its_cure() {
    {
        let _mtu = HostChange::new(
            "{ [ $N = 1 ] || ip link set eth1 mtu 1500; }",
            "ip link set eth1 mtu $(cat /sys/class/net/eth0/mtu)",
        );
        let findings = [
            "ok    rxe0:1 to rxe0:1 carries messages",
            "ok    rxe0:1 to rxe1:1 has no path",
            "note  rxe1:1 to rxe1:1 carries messages, but their MTUs are 4096 and 1024\n          sudo ip link set eth1 mtu",
        ];
        assert_finds("export HOSTS=--host=node1,node2;", 0, &findings);
    }
    let _link = HostChange::new("ip link set eth1 down", "ip link set eth1 up");
    let findings = ["it has no link\n          sudo ip link set eth1 up", "limited to 4096 KiB", "memlock unlimited"];
    assert_finds("ulimit -l 4096;", 1, &findings);
}
