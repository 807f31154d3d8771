//! The programs of `suite/c` that cover the standard's chapters, and the ways in which a job can end.

use std::process::Command;

use ironrail_suite::{Fabric, Job, Outcome, c_program};

macro_rules! chapters {
    ($($name:ident on $ranks:expr;)*) => {$(
        #[test]
        fn $name() {
            for ranks in $ranks {
                Job::ranks(ranks).c(stringify!($name)).passed();
            }
        }
    )*};
}

chapters! {
    requests on [1, 2];
    shortcuts on [2];
    datatypes on [1];
    derived_messages on [1, 2];
    derived_collectives on [1, 2, 5];
    collectives on [1, 2, 7];
    collective_forms on [1, 2, 6];
    reductions on [1, 2, 7];
    communicators on [1, 2, 7];
    environment on [2];
    errors on [1, 2];
    threads on [1, 3];
    profiling on [2];
    sessions on [1, 3];
    partitioned on [1, 2];
    extensions on [1];
    tools on [1];
}

#[test]
fn files() {
    for ranks in [1, 3] {
        let folder = tempfile::tempdir().unwrap();
        Job::ranks(ranks).arg(folder.path()).c("files").passed();
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn processes() {
    let names = tempfile::tempdir().unwrap();
    for ranks in [1, 2] {
        let outcome = Job::ranks(ranks).env("IRONRAIL_NAME_FOLDER", names.path()).c("processes").passed();
        outcome.assert_counted(&[&format!("guests.{}.messages", Fabric::current().channel())]);
    }
    assert_eq!(names.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_job_that_dies_ends_those_connected_to_it() {
    let joined = Command::new("timeout").arg("100").arg(c_program("processes")).arg("join").output().unwrap();
    assert_eq!(joined.status.code(), Some(ironrail::ErrorClass::ProcAborted.code()), "{joined:?}");
    let outcome = Job::ranks(2).arg("mortal").c("processes");
    assert!(outcome.code() != 0 && !outcome.stdout().contains("survived"), "{outcome}");
}

#[test]
fn point_to_point() {
    Job::ranks(1).c("point_to_point").passed();
    for ranks in [2, 7] {
        let outcome = Job::ranks(ranks).c("point_to_point").passed();
        outcome.assert_counted(&["eager.messages", "rendezvous.messages", "unexpected.messages"]);
    }
}

#[test]
fn a_program_runs_without_a_launcher() {
    let output = Command::new(c_program("environment")).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    assert_eq!(output.stdout, b"rank 0 passed\n");
}

/// Runs `fatal.c`, and sees the exit code and one message that has all of `words`.
#[track_caller]
fn ends(ranks: u32, way: &str, code: i32, words: &[&str]) -> Outcome {
    let outcome = Job::ranks(ranks).arg(way).c("fatal");
    let messages = outcome.stderr().lines().filter(|line| words.iter().all(|word| line.contains(word))).count();
    assert!(outcome.code() == code && messages == 1 && !outcome.stdout().contains("survived"), "{outcome}");
    outcome
}

#[test]
fn a_job_is_ended_at_its_time_limit() {
    for (limit, code, words) in [("1", 124, "ended after 1s"), ("soon", 2, "\"soon\"")] {
        let outcome = Job::ranks(2).env("MPIEXEC_TIMEOUT", limit).arg("200").program("sleep");
        assert!(outcome.code() == code && outcome.stderr().contains(words), "{outcome}");
    }
}

#[test]
fn abort_gives_its_code_and_keeps_the_last_words() {
    let outcome = ends(3, "abort", 42, &["rank 2", "MPI_Abort", "42"]);
    assert!(outcome.stdout().contains("last words, with no end of line"), "{outcome}");
}

#[test]
fn the_default_handler_names_the_rank_the_function_and_the_value() {
    let outcome = ends(2, "bad-rank", 6, &["rank 1", "MPI_Send", "4242", "MPI_ERR_RANK"]);
    assert!(outcome.stdout().contains("last words"), "{outcome}");
    ends(1, "in-status", 19, &["MPI_Waitall", "request 0", "MPI_ERR_TRUNCATE"]);
}

#[test]
fn calls_outside_the_life_of_mpi_are_named() {
    ends(1, "before-init", 16, &["MPI_Comm_size", "MPI_Init"]);
    ends(1, "after-finalize", 16, &["MPI_Barrier", "MPI_Finalize"]);
}

#[test]
fn a_trace_counts_calls_and_bytes() {
    ironrail_suite::traces::check_counts();
}
