//! The examples in both languages, and `ironrail bench`.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::{env, fs};

use ironrail_suite::{Fabric, Job, c_program, prefix};
use serde_json::Value;

fn rust_example(name: &str) -> PathBuf {
    let rust = env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(name);
    assert!(rust.exists(), "{} is missing: run `cargo build -p ironrail-examples --examples`", rust.display());
    rust
}

/// The example in C and in Rust.
fn example(name: &str) -> [PathBuf; 2] {
    [c_program(&format!("example_{name}")), rust_example(name)]
}

fn channel() -> &'static str {
    Fabric::current().channel()
}

/// Runs the benchmark with no launcher.
fn bench(arguments: &[&str]) -> Output {
    let mut command = Command::new(prefix().join("bin/ironrail"));
    command.arg("bench").args(arguments).env("IRONRAIL_CHANNELS", channel()).output().unwrap()
}

#[test]
fn hello() {
    for program in example("hello") {
        let outcome = Job::ranks(2).on_one_host().program(program);
        let mut lines: Vec<_> = outcome.stdout().lines().collect();
        lines.sort_unstable();
        let expected = [0, 1].map(|rank| format!("Hello from rank {rank} of 2 on {}", ironrail::processor_name()));
        assert!(outcome.code() == 0 && lines == expected, "{outcome}");
    }
}

#[test]
fn ring() {
    for program in example("ring") {
        for (ranks, sum) in [(1, 0), (4, 6)] {
            let outcome = Job::ranks(ranks).program(&program).success();
            assert_eq!(outcome.stdout(), format!("The token came back from a ring of {ranks} with the sum {sum}\n"));
        }
    }
}

#[test]
fn sort() {
    for program in example("sort") {
        // No keys; fewer keys than ranks; a short block and an empty one; blocks that go by rendezvous.
        for (ranks, length) in [(1, 100), (2, 0), (4, 3), (5, 11), (3, 100_003)] {
            let outcome = Job::ranks(ranks).arg(length.to_string()).program(&program).success();
            let lines: Vec<_> = outcome.stdout().lines().collect();
            assert_eq!(lines[0], format!("{length} keys on {ranks} ranks: verified"));
            assert!(lines[1].starts_with("parallel") && lines[2].starts_with("sequential"), "{outcome}");
        }
        let outcome = Job::ranks(2).arg("-5").program(&program);
        assert!(outcome.code() == 2 && outcome.stderr().matches("usage: sort").count() == 1, "{outcome}");
    }
}

#[test]
fn matmul() {
    for program in example("matmul") {
        // One rank; ranks and threads without rows; uneven blocks that go by rendezvous.
        for (ranks, order, threads) in [(1, 9, 2), (4, 3, 2), (3, 101, 3)] {
            let job = Job::ranks(ranks).arg(order.to_string()).arg(threads.to_string());
            let outcome = job.program(&program).success();
            let start = format!("{order} x {order} on {ranks} ranks of {threads} threads: verified\ntime ");
            assert!(outcome.stdout().starts_with(&start), "{outcome}");
        }
        let outcome = Job::ranks(2).arg("64").arg("0").program(&program);
        assert!(outcome.code() == 2 && outcome.stderr().matches("usage: matmul").count() == 1, "{outcome}");
    }
}

#[test]
fn lu() {
    // One rank; ranks without a column; several columns each, the last of them short, in both kinds of window.
    for (ranks, order, flavour) in [(1, 70, "allocate"), (3, 1, "create"), (2, 200, "create"), (3, 260, "allocate")] {
        let outcome = Job::ranks(ranks).arg(order.to_string()).arg(flavour).c("example_lu").success();
        assert!(outcome.stdout().starts_with(&format!("{order} x {order} on {ranks} ranks: verified\n")), "{outcome}");
    }
    let outcome = Job::ranks(2).arg("64").arg("dynamic").c("example_lu");
    assert!(outcome.code() == 2 && outcome.stderr().matches("usage: lu").count() == 1, "{outcome}");
}

#[test]
fn hash_table() {
    for (ranks, keys) in [(1, 50), (4, 1), (3, 100)] {
        let outcome = Job::ranks(ranks).arg(keys.to_string()).program(rust_example("hash_table")).success();
        assert!(outcome.stdout().starts_with(&format!("{keys} keys on {ranks} ranks: verified\n")), "{outcome}");
    }
    let outcome = Job::ranks(2).arg("0").program(rust_example("hash_table"));
    assert!(outcome.code() == 2 && outcome.stderr().matches("usage: hash_table").count() == 1, "{outcome}");
}

#[test]
fn bench_measures_both_kinds_of_window() {
    let folder = tempfile::tempdir().unwrap();
    let [json, svg] = ["run.json", "plot.svg"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    for flavour in ["allocate", "create"] {
        let output = bench(&["-mput,get,atomics,locks", "-s0,3,80K", "-t0", "-w", flavour, "-o", &json, "-o", &svg]);
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        let table = String::from_utf8(output.stdout).unwrap();
        assert!(table.contains("locked get (us)") && table.contains("compare-and-swap"), "{table}");
        // Empty transfers have no bandwidth, and three bytes no sum.
        assert_eq!(fs::read_to_string(&svg).unwrap().matches("<circle").count(), 18);

        let report: Value = serde_json::from_slice(&fs::read(&json).unwrap()).unwrap();
        assert!(report["window_flavour"] == flavour && report["channel"] == channel(), "{report}");
        let sized = ["put/latency_us", "get/megabytes_per_second", "accumulate_us", "locked_put_us", "locked_get_us"];
        let others = ["/fetch_and_add_us", "/compare_and_swap_us"].map(String::from);
        for field in sized.map(|field| format!("/results/2/{field}")).iter().chain(&others) {
            assert!(report.pointer(field).and_then(Value::as_f64) > Some(0.0), "{field} in {report}");
        }
    }
    // No size has a figure, so the plot has no panel.
    let output = bench(&["-matomics", "-s3", "-t0", "-fsvg"]);
    assert!(String::from_utf8_lossy(&output.stdout).contains("fetch-and-add"), "{output:?}");
}

#[test]
fn bench_starts_its_own_ranks_and_writes_every_format() {
    let folder = tempfile::tempdir().unwrap();
    let [json, svg] = ["a b.json", "plot.svg"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let output = bench(&["--sizes", "0, 8,256k", "--time", "0.01", "-o", &json, "-o", &svg]);
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");

    let table = String::from_utf8(output.stdout).unwrap();
    assert!(table.contains(&format!(" over {}, ", channel())) && table.contains("256 KiB"), "{table}");
    assert_eq!(fs::read_to_string(svg).unwrap().matches("<circle").count(), 14);

    let report: Value = serde_json::from_slice(&fs::read(json).unwrap()).unwrap();
    assert!(report["version"] == 1 && report["channel"] == channel(), "{report}");
    let rows = report["results"].as_array().unwrap();
    assert_eq!(rows.iter().map(|row| row["bytes"].as_u64().unwrap()).collect::<Vec<_>>(), [0, 8, 256 << 10]);
    for row in rows {
        let [bytes, latency, bandwidth, rate] = ["bytes", "latency_us", "megabytes_per_second", "messages_per_second"]
            .map(|field| row[field].as_f64().unwrap());
        assert!(latency > 0.0 && rate > 0.0 && (bandwidth * 1e6 - rate * bytes).abs() <= bandwidth, "{row}");
        for side in ["sender_overlap", "receiver_overlap"] {
            let [percent, alone, work, both] = ["percent", "communication_us", "computation_us", "both_us"]
                .map(|field| row[side][field].as_f64().unwrap());
            let hidden = (100.0 * (alone + work - both) / alone).clamp(0.0, 100.0);
            assert!(alone > 0.0 && work > 0.0 && (percent - hidden).abs() < 1e-6, "{row}");
        }
    }
}

#[test]
fn bench_runs_under_a_launcher_with_two_ranks() {
    let run = |ranks, arguments: &[&str]| {
        let job = arguments.iter().fold(Job::ranks(ranks).arg("bench"), Job::arg);
        job.program(prefix().join("bin/ironrail"))
    };
    let outcome = run(2, &["--sizes=1K", "--time=0", "--format=JSON", "--measure=Bandwidth"]).success();
    let report: Value = serde_json::from_str(outcome.stdout()).unwrap();
    assert_eq!(report["results"][0]["bytes"], 1024);
    let fields: Vec<_> = report["results"][0].as_object().unwrap().keys().collect();
    assert_eq!(fields, ["bytes", "megabytes_per_second", "messages_per_second", "window"]);
    // Four windows of 64 messages, at the least.
    assert!(outcome.counter(0, "eager.bytes") >= 4 * 64 * 1024, "{outcome}");

    for (outcome, cause) in
        [(run(3, &[]), "this job has 3"), (run(2, &["-o", "/", "--time=3600"]), "cannot write to /")]
    {
        assert!(outcome.code() == 1 && outcome.stderr().matches(cause).count() == 1, "{outcome}");
    }
}

#[test]
fn bench_refuses_bad_options_before_it_measures() {
    let folder = tempfile::tempdir().unwrap();
    let missing = folder.path().join("missing/results.json");
    for (arguments, cause) in [
        (&["--sizes", "-8"][..], "'-8' is not a size"),
        (&["--measure", "latency,overlop"], "'overlop'"),
        (&["--time", "nan"], "a number of seconds"),
        (&["--time=3600", "--output", missing.to_str().unwrap()], "missing/results.json: No such file"),
    ] {
        let output = bench(arguments);
        let said = String::from_utf8_lossy(&output.stderr).contains(cause);
        assert!(!output.status.success() && output.stdout.is_empty() && said, "{output:?}");
    }
}
