//! Components, built outside the tree against the installed header, and tuning tables.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ironrail::op::Sum;
use ironrail_collectives::Kind;
use ironrail_suite::{Job, Outcome, algorithms, prefix};

const CHAIN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/component/chain.c");
const PROBE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/components/probe.c");

/// A folder for one test, with these libraries in it. The ranks of a Rust test run it again, and find it ready.
fn built(test: &str, libraries: &[(&str, &str, &str)]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(test);
    if !ironrail_bootstrap::is_launched() {
        _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        for (name, source, option) in libraries {
            fs::copy(source, folder.join("source.c")).unwrap();
            let mut cc = Command::new("cc");
            cc.current_dir(&folder).args([
                "-shared",
                "-fPIC",
                "-Wall",
                "-Wextra",
                "-Werror",
                "-pedantic",
                option,
                "-I",
            ]);
            assert!(cc.arg(prefix().join("include")).args(["source.c", "-o", name]).status().unwrap().success());
        }
    }
    folder
}

/// What the `ironrail` program prints on both streams, and whether it succeeded.
fn ironrail(setting: (&str, &Path), arguments: &str) -> (String, bool) {
    let mut command = Command::new(prefix().join("bin/ironrail"));
    let output = command.env(setting.0, setting.1).args(arguments.split(' ')).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (text.split_whitespace().collect::<Vec<_>>().join(" "), output.status.success())
}

#[test]
fn the_example_takes_over_long_broadcasts_where_it_bids() {
    let folder = built("chain", &[("chain.so", CHAIN, "-O2")]);
    let job = Job::ranks(4).env("IRONRAIL_COMPONENT_PATH", &folder).env("IRONRAIL_COMPONENT_CHAIN_SEGMENT", "8000");
    let outcome = job.rust(|world| {
        for comm in [world, &world.split(world.rank() / 2, 0).unwrap()] {
            [999, 1000, 4567].into_iter().for_each(|count| algorithms::check(comm, Kind::Broadcast, count).unwrap());
        }
    });
    assert!((0..4).all(|rank| outcome.counter(rank, "coll.broadcast.chain") == 2), "{outcome}");
    assert!(!outcome.stderr().contains("warning"), "{outcome}");

    let path = ("IRONRAIL_COMPONENT_PATH", &*folder);
    assert!(ironrail(path, "info").0.contains("IRONRAIL_COMPONENT_CHAIN_SEGMENT=65536"));
    assert!(ironrail(path, "info --explain bcast --ranks 3").0.contains("the component chain, which bids 60"));
    assert!(ironrail(path, "info --explain bcast --ranks 2").0.contains("binomial, which the set basic offers"));
}

fn lines(outcome: &Outcome, step: &str) -> usize {
    outcome.stdout().lines().filter(|line| line.strip_prefix("probe: ") == Some(step)).count()
}

#[test]
fn a_component_hears_of_checkpoints_unless_its_table_is_too_old() {
    for (test, option, expected) in [("told", "-O2", 4), ("old", "-DVERSION=1", 0)] {
        let job = Job::ranks(2).env("IRONRAIL_COMPONENT_PATH", built(test, &[("probe.so", PROBE, option)]));
        let outcome = job.c("checkpoint").passed();
        assert_eq!(
            ["open", "quiesce", "resume"].map(|step| lines(&outcome, step)),
            [2, expected, expected],
            "{outcome}"
        );
    }
}

#[test]
fn a_component_can_serve_the_whole_chapter_and_lives_in_order() {
    let job = Job::ranks(3).env("IRONRAIL_COMPONENT_PATH", built("probe", &[("libprobe.so.1", PROBE, "-O2")]));
    let outcome = job.c("collectives").passed();
    for kind in ["barrier", "broadcast", "gather", "scatter", "allgather", "alltoall"] {
        outcome.assert_counted(&[&format!("coll.{kind}.probe")]);
    }
    assert_eq!([lines(&outcome, "open"), lines(&outcome, "close")], [3, 3], "{outcome}");
    assert!(lines(&outcome, "init") >= 3 && lines(&outcome, "init") == lines(&outcome, "finalize"), "{outcome}");
    job.c("derived_collectives").passed();

    let with = |fault| job.clone().env("IRONRAIL_COMPONENT_PROBE_FAULT", fault).c("collectives");
    for (fault, words) in
        [("open", "did not open, and returned 7"), ("init", "init returned 8 on its rank 1"), ("query", "")]
    {
        let outcome = with(fault).passed();
        assert!(outcome.stderr().contains(words) && !outcome.has_counter("coll.alltoall.probe"), "{outcome}");
    }
    let outcome = with("use");
    assert!(outcome.code() != 0 && outcome.stderr().contains("probe failed with code 2: it named a rank"), "{outcome}");
}

#[test]
fn a_component_replaces_reductions_a_kernel_and_the_mapping() {
    let job = Job::ranks(3).env("IRONRAIL_COMPONENT_PATH", built("kernel", &[("probe.so", PROBE, "-O2")]));
    let outcome = job.rust(|world| {
        assert_eq!(world.all_reduce_value(100u8, Sum).unwrap(), 255);
        assert_eq!(world.all_reduce_value(world.rank() + 5, |first: usize, _| first).unwrap(), 5);
        algorithms::check(world, Kind::Reduce, 77).unwrap();
        let place = |reorder| world.create_grid(&[3], &[false], reorder).unwrap().unwrap().rank();
        assert_eq!([place(false), place(true)], [world.rank(), 2 - world.rank()]);
    });
    outcome.assert_counted(&["coll.allreduce.probe", "coll.reduce.probe"]);
}

#[test]
fn what_is_not_a_component_is_named_and_skipped() {
    let libraries =
        [("new.so", PROBE, "-DVERSION=9"), ("other.so", CHAIN, "-Dironrail_component=other"), ("z.so", CHAIN, "-O0")];
    let folder = built("junk", &libraries);
    fs::write(folder.join("text.so"), "not a library").unwrap();
    let job = Job::ranks(3).env("IRONRAIL_COMPONENT_PATH", format!("{}:/no/such/folder", folder.display()));
    let outcome = job
        .env("IRONRAIL_COMPONENT_CHAIN_SEGMENT", "1")
        .env("IRONRAIL_COMPONENT_CHAIN_X", "1")
        .c("collectives")
        .passed();
    outcome.assert_counted(&["coll.broadcast.chain"]);
    for words in [
        "new.so is skipped: it is a component of version 9",
        "other.so is skipped: it is not a component",
        "text.so is skipped: it cannot be loaded",
        "names /no/such/folder, which is skipped",
        "IRONRAIL_COMPONENT_CHAIN_X is not a setting of any component",
    ] {
        assert_eq!(outcome.stderr().matches(words).count(), 1, "{words}: {outcome}");
    }
}

#[test]
fn tune_writes_a_table_that_jobs_load_and_a_bad_one_is_refused() {
    let table = built("tuning", &[]).join("table");
    let (text, is_ok) = ironrail(("TABLE", &table), &format!("tune -n 2 --sizes 8,4K --time 0 -o {}", table.display()));
    assert!(is_ok && text.contains("[8/8]"), "{text}");
    let (text, _) = ironrail(("IRONRAIL_TUNING", &table), "info --explain allreduce --ranks 2");
    assert!(text.contains("from the tuning table"), "{text}");
    let job = Job::ranks(2).env("IRONRAIL_TUNING", &table);
    job.c("reductions").passed();

    // Too long for one value of the launcher's store.
    let filler: String = (0..500).map(|size| format!("gather 99 9 {size} direct\r\n")).collect();
    fs::write(
        &table,
        format!("\u{feff}ironrail-tuning 1\r\n{filler}\r\n Bcast 2 1 any scatter-allgather # why not\r\n"),
    )
    .unwrap();
    let outcome = job.c("collectives").passed();
    assert!(outcome.counter(1, "coll.broadcast.scatter-allgather") > 0, "{outcome}");

    fs::write(&table, "ironrail-tuning 1\n\nallreduce 2 1 4K bruck\n").unwrap();
    let outcome = job.c("collectives");
    assert!(outcome.code() != 0 && outcome.stderr().contains("line 3: allreduce has no algorithm called"), "{outcome}");
}
