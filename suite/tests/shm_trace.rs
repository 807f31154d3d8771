//! `mpiexec --trace` and `ironrail trace`.

use std::fs;
use std::path::Path;

use ironrail::op::Sum;
use ironrail_collectives::{Kind, Traffic};
use ironrail_suite::traces::{read, row};
use ironrail_suite::{Job, fortran_program, mpich_program};
use serde_json::{Value, json};
use tempfile::tempdir;

fn traced(ranks: u32, folder: &Path) -> Job {
    Job::ranks(ranks).options([Path::new("--trace"), folder])
}

fn parsed(command: &str, folder: &Path) -> Value {
    let (text, complaint, _) = read(command, folder);
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {complaint}"))
}

#[test]
fn the_report_shows_who_waited_and_keeps_names_as_text() {
    let folder = tempdir().unwrap();
    traced(4, folder.path()).c("traced").passed();
    let (report, ..) = read("report", folder.path());
    let [_, _, _, _, _, waiting, unit, _] = row(&report, "Waiting", "1")[..] else { panic!("{report}") };
    assert!(unit == "s" || unit == "ms" && waiting.parse::<f64>().unwrap() > 100.0, "{report}");
    let page = fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert!(page.contains("&#60;script&#62;alert(&#34;half") && !page.contains("<script") && !page.contains("//"));
    assert!(report.contains("<script>alert") && !(report + &page).contains('\x1b'));
    assert!(page.contains("<title>0 to 1: 7") && page.contains("waiting for messages, or"));

    let (early, ..) = read("report --to 0.0000001", folder.path());
    assert!(early.contains("made 0 calls"), "{early}");
    assert!(read("report --from 1000", folder.path()).1.contains("give an earlier --from"));
}

#[test]
fn the_export_has_each_call_in_order() {
    let folder = tempdir().unwrap();
    traced(2, folder.path()).c("traced").passed();
    let export = parsed("export", folder.path());
    let events = export["traceEvents"].as_array().unwrap().iter();
    let own: Vec<_> = events.filter(|event| event["ph"] == "X" && event["pid"] == 1).collect();
    assert!(own.is_sorted_by_key(|event| event["ts"].as_f64()));
    assert_eq!((&own[3]["name"], &own[3]["args"]), (&json!("MPI_Recv"), &json!({"bytes": 70000, "peer": 0})));
    let polls = own.iter().filter(|event| event["name"] == "MPI_Iprobe");
    assert_eq!(polls.map(|event| event["args"]["calls"].as_u64().unwrap_or(1)).sum::<u64>(), 1000);
}

#[test]
fn the_sequence_folds_loops_and_finds_what_is_concurrent() {
    let folder = tempdir().unwrap();
    traced(4, folder.path()).env("IRONRAIL_COLL_PRIORITIES", "shared=0").c("traced").passed();
    let sequence = parsed("sequence", folder.path());
    let [.., irregular, rounds, split, halves, _] = &sequence["steps"].as_array().unwrap()[..] else { panic!() };
    assert_eq!(irregular["collective"]["flows"][0], json!([0, 1, 100]));
    let broadcast = json!({
        "kind": "broadcast", "communicator": 0, "root": 1, "bytes": 100, "algorithm": "binomial", "form": "blocking",
        "announced": false,
    });
    assert_eq!((&rounds["loop"]["times"], &rounds["loop"]["steps"][0]["collective"]), (&json!(5), &broadcast));
    assert_eq!(rounds["loop"]["steps"][1]["loop"]["times"], 2);
    assert_eq!((&split["collective"]["kind"], &halves["loop"]["times"]), (&json!("allgather"), &json!(4)));
    for (half, ranks) in halves["loop"]["steps"][0]["concurrent"].as_array().unwrap().iter().zip([[0, 2], [1, 3]]) {
        let members = &sequence["communicators"][half["communicator"].as_u64().unwrap() as usize]["members"];
        assert_eq!(
            json!([members[0]["rank"], members[1]["rank"], half["form"]]),
            json!([ranks[0], ranks[1], "persistent"])
        );
        assert!(members[1]["host"] == ironrail::processor_name() && members[1]["addresses"].is_array());
    }
}

#[test]
fn persistent_collectives_may_start_in_any_order() {
    let folder = tempdir().unwrap();
    traced(4, folder.path()).arg("disorder").c("traced").passed();
    let sequence = parsed("sequence", folder.path());
    let steps = sequence["steps"].as_array().unwrap().iter().map(|step| &step["collective"]);
    let persistent: Vec<_> =
        steps.filter(|it| it["form"] == "persistent").map(|it| json!([it["kind"], it["bytes"]])).collect();
    assert_eq!(persistent, [json!(["gather", 3000]), json!(["broadcast", 10])]);
}

#[test]
fn all_that_came_before_a_crash_is_there() {
    let folder = tempdir().unwrap();
    assert_eq!(traced(2, folder.path()).arg("crash").arg("20000").c("traced").code(), 137);
    let (report, warning, succeeded) = read("report", folder.path());
    assert!(succeeded && warning.contains("ends early: it did not finalize"), "{warning}");
    assert_eq!(row(&report, "Calls", "MPI_Recv")[..2], ["40000", "320000"]);
}

#[test]
fn a_trace_stops_at_its_limit_and_the_job_does_not() {
    let folder = tempdir().unwrap();
    let outcome =
        traced(2, folder.path()).env("IRONRAIL_TRACE_MIB", "1").arg("pingpong").arg("140000").c("traced").passed();
    assert_eq!(outcome.stderr().matches("IRONRAIL_TRACE_MIB=1; raise that").count(), 2, "{outcome}");
    assert_eq!(fs::metadata(folder.path().join("rank-0.0.events")).unwrap().len(), 1 << 20);
    assert!(read("report", folder.path()).1.contains("ends early: it has reached IRONRAIL_TRACE_MIB"));
}

#[test]
fn fortran_mpich_binaries_and_spawned_jobs_are_traced() {
    for (program, call) in
        [(fortran_program("classic.f"), "MPI_Allreduce"), (mpich_program("c/collectives.c"), "MPI_Bcast")]
    {
        let folder = tempdir().unwrap();
        traced(2, folder.path()).program(program).success();
        assert!(row(&read("report", folder.path()).0, "Calls", call)[0].parse::<u32>().unwrap() >= 2);
    }
    let folder = tempdir().unwrap();
    traced(2, folder.path()).c("processes").passed();
    let mut children = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    for folder in [folder.path(), &children.next().unwrap()] {
        assert!(read("report", folder).2 && read("sequence", folder).2);
    }
}

#[test]
fn rust_threads_are_traced_and_take_over_each_others_files() {
    let folder = tempdir().unwrap();
    let job = traced(2, folder.path()).rust(|world| {
        for _ in 0..20 {
            let sum = || assert_eq!(world.all_reduce_value(1u32, Sum).unwrap(), 2);
            std::thread::scope(|scope| scope.spawn(sum).join().unwrap());
        }
    });
    job.success();
    assert_eq!(row(&read("report", folder.path()).0, "Calls", "MPI_Allreduce")[..2], ["40", "160"]);
    assert!(!folder.path().join("rank-0.2.events").exists());
}

#[test]
fn the_traffic_that_is_worked_out_is_what_is_sent() {
    let job = Job::ranks(5).env("IRONRAIL_COLL_PRIORITIES", "shared=0,rdma=0").rust(|world| {
        let sent = |comm: &ironrail::Communicator| comm.counters().get("eager.bytes").copied().unwrap_or(0);
        let (input, mut output) = ([1u8; 5 * 203], [0u8; 5 * 203]);
        for &kind in &Kind::ALL[..8] {
            for &algorithm in kind.algorithms().iter().filter(|it| it.set() == ironrail_collectives::Set::Basic) {
                let mut info = ironrail::Info::new();
                info.set("ironrail_coll_algorithms", &format!("{kind}={algorithm}")).unwrap();
                let comm = world.duplicate_with(&info).unwrap();
                let (before, block, is_root) = (sent(&comm), &input[..203], comm.rank() == 2);
                match kind {
                    Kind::Broadcast => comm.broadcast(&mut output[..203], 2),
                    Kind::Gather => comm.gather(block, &mut output[..if is_root { 5 * 203 } else { 0 }], 2),
                    Kind::Scatter => comm.scatter(&input[..], &mut output[..203], 2),
                    Kind::Allgather => comm.all_gather(block, &mut output[..]),
                    Kind::Alltoall => comm.all_to_all(&input[..], &mut output[..]),
                    Kind::Reduce => comm.reduce(block, &mut output[..203], Sum, 2),
                    Kind::Allreduce => comm.all_reduce(block, &mut output[..203], Sum),
                    _ => comm.barrier(),
                }
                .unwrap();
                let (root, bytes) = (if kind.has_root() { 2 } else { 0 }, if kind == Kind::Barrier { 0 } else { 203 });
                let traffic = Traffic { kind, algorithm, root, bytes, hosts: &[0; 5] }.sent_by(comm.rank() as u32);
                assert_eq!(sent(&comm) - before, traffic.values().sum::<u64>(), "{kind} by {algorithm}");
            }
        }
    });
    job.success();
}

#[test]
fn an_old_trace_is_kept_and_a_bad_one_is_named() {
    let folder = tempdir().unwrap();
    assert!(read("report", folder.path()).1.contains("holds no trace; make one with"));
    let job = traced(2, folder.path()).arg("pingpong").arg("9");
    job.c("traced").passed();
    let again = job.c("traced");
    assert!(again.code() == 2 && again.stderr().contains("already holds a trace"), "{again}");

    let other = tempdir().unwrap();
    traced(2, other.path()).arg("pingpong").arg("9").c("traced").passed();
    fs::copy(folder.path().join("rank-0.notes"), other.path().join("rank-0.notes")).unwrap();
    assert!(read("report", other.path()).1.contains("mixes two jobs: rank 0 ended before"));

    fs::remove_file(folder.path().join("rank-1.0.events")).unwrap();
    assert!(read("report", folder.path()).1.contains("rank-1.0.events\" has 0 of its 65536 bytes"));
    fs::write(folder.path().join("rank-1.0.events"), [15; 32]).unwrap();
    assert!(read("export", folder.path()).1.contains("rank-1.0.events\" is damaged at byte 0"));
    fs::write(folder.path().join("rank-1.notes"), "ironrail-trace 2\n").unwrap();
    assert!(read("report", folder.path()).1.contains("has version 2 of the format"));
    fs::remove_file(folder.path().join("rank-1.notes")).unwrap();
    let (_, warning, succeeded) = read("report", folder.path());
    assert!(succeeded && warning.contains("only 1 of 2 ranks") && !read("sequence", folder.path()).2);
}

#[test]
fn a_trace_of_version_1_opens() {
    let stored = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/stored/trace-1"));
    let (report, warnings, _) = read("report --html /dev/null", stored);
    assert!(warnings.is_empty() && report.contains("2 ranks made 2084 calls"), "{report}");
    assert_eq!([row(&report, "Calls", "MPI_Put")[1], row(&report, "Bytes from", "0")[1]], ["128", "73338"]);
    assert_eq!(parsed("sequence", stored)["communicators"][0]["name"], "MPI_COMM_WORLD");
}
