//! `ironrail info`.

use ironrail_bootstrap::Settings;

use crate::sandbox::run;

#[test]
fn the_report_has_every_setting_with_its_value() {
    let outcome = run("IRONRAIL_CHANNELS=RC IRONRAIL_UNEXPECTED_LIMIT=2048k IRONRAIL_DEVICES=absent ironrail info");
    let report = outcome.output();
    assert!(report.starts_with(&format!("Ironrail {}\n", env!("CARGO_PKG_VERSION"))));
    for setting in Settings::default().describe() {
        assert!(report.contains(&format!("\n  {}=", setting.name)), "{}", setting.name);
    }
    for phrase in ["IRONRAIL_UNEXPECTED_LIMIT=2MiB (default", "shm: excluded by IRONRAIL_CHANNELS", "rc: unavailable"] {
        assert!(report.contains(phrase), "{report}");
    }
}

#[test]
fn a_library_that_cannot_be_loaded_is_explained() {
    let outcome = run("touch libibverbs.so.1; LD_LIBRARY_PATH=$PWD ironrail info");
    for phrase in ["cannot load libibverbs", "soft-RoCE", "shm: available", "rc: unavailable"] {
        assert!(outcome.output().contains(phrase), "{outcome:?}");
    }
}

#[test]
fn the_tcp_channel_is_shown_with_the_interfaces_that_it_would_use() {
    for (interfaces, state) in
        [("lo", "available on loopback alone"), ("absent", "unavailable: IRONRAIL_TCP_INTERFACES")]
    {
        let outcome = run(&format!("IRONRAIL_TCP_INTERFACES={interfaces} ironrail info"));
        assert!(outcome.output().contains(&format!("tcp: {state}")), "{outcome:?}");
    }
}

#[test]
fn no_function_is_missing() {
    assert_eq!(run("ironrail info --missing").output(), "");
    assert!(run("ironrail info").output().contains(&format!("All {} are", ironrail_abi_table::functions().count())));
}

#[test]
fn mistakes_in_settings_are_reported_beside_the_report() {
    let outcome = run("IRONRAIL_STATS=maybe ironrail info");
    outcome.says_once(2, &["IRONRAIL_STATS", "maybe"]);
    assert!(outcome.stdout.contains("IRONRAIL_STATS=0"));
    run("IRONRAIL_STAT=1 ironrail info").says_once(0, &["IRONRAIL_STAT ", "IRONRAIL_STATS"]);
}

#[test]
fn a_closed_pipe_is_no_error_but_a_full_disk_is() {
    for command in ["ironrail info", "mpiexec --help"] {
        assert_eq!(run(&format!("exec 3> >(:); wait $!; {command} >&3")).output(), "");
        run(&format!("{command} >/dev/full")).says_once(1, &["standard output"]);
    }
}
