//! The checks of the C suite that are too large for the guest, or that no channel affects.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use ironrail_suite::{Job, c_program, prefix};

#[test]
fn a_message_above_two_gibibytes_arrives() {
    let outcome = Job::ranks(2).c("huge").success();
    assert_eq!(outcome.stdout().matches(" passed\n").count(), 2, "{outcome}");
    assert!(outcome.total("rendezvous.read_bytes") + outcome.total("rendezvous.streamed_bytes") > 1 << 31, "{outcome}");
}

/// The symbols that `nm` lists with `option`.
fn symbols(option: &str, files: impl IntoIterator<Item = std::path::PathBuf>) -> BTreeSet<String> {
    let output = Command::new("nm").args(["--dynamic", option]).args(files).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().split_whitespace().map(String::from).collect()
}

#[test]
fn every_function_is_exported_and_used_here() {
    let sources =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/c")).unwrap().map(|entry| entry.unwrap().file_name());
    let programs = sources.filter_map(|file| Some(c_program(file.to_str()?.strip_suffix(".c")?)));
    let used = symbols("--undefined-only", programs);
    let exported = symbols("--defined-only", [prefix().join("lib/libmpi_abi.so.1")]);
    for function in ironrail_abi_table::functions() {
        for name in function.forms().iter().map(|&form| function.c_name(form)) {
            assert!(exported.contains(&name) && exported.contains(&format!("P{name}")), "{name} is not exported");
            assert!(used.contains(&name), "no program in suite/c calls {name}");
        }
    }
}
