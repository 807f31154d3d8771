//! Each chapter once, in a small job: what `make test` runs on the fabrics that are too slow for the whole suite.

use ironrail_suite::{Fabric, Job, Outcome};

#[test]
fn messages() {
    let outcome = Job::ranks(2).c("point_to_point").passed();
    outcome.assert_counted(&["eager.messages", "rendezvous.messages"]);
    assert_on_every_rail(&outcome);
}

#[test]
fn datatypes() {
    Job::ranks(2).c("derived_messages").passed();
}

#[test]
fn collectives() {
    Job::ranks(3).c("collectives").passed();
    Job::ranks(3).c("collective_forms").passed();
}

#[test]
fn collective_algorithms() {
    ironrail_suite::algorithms::check_all(4, &[1, 1500]);
}

#[test]
fn communicators() {
    Job::ranks(3).c("communicators").passed();
}

#[test]
fn threads() {
    Job::ranks(2).c("threads").passed();
}

#[test]
fn one_sided() {
    Job::ranks(2).c("rma").passed().assert_counted(Fabric::current().one_sided_counters());
    Job::ranks(3).arg("2").c("rma_contention").passed();
}

#[test]
fn partitions_and_sessions() {
    Job::ranks(2).c("partitioned").passed();
    Job::ranks(2).c("sessions").passed();
}

#[test]
fn files() {
    let folder = tempfile::tempdir().unwrap();
    Job::ranks(2).arg(folder.path()).c("files").passed();
}

#[test]
fn traces() {
    ironrail_suite::traces::check_counts();
}

#[test]
fn dynamic_processes() {
    let outcome = Job::ranks(2).c("processes").passed();
    outcome.assert_counted(&[&format!("guests.{}.messages", Fabric::current().channel())]);
}

#[test]
fn progress_while_computing() {
    let meeting_place = tempfile::NamedTempFile::new().unwrap();
    let job = Job::ranks(2).arg(meeting_place.path()).arg("60000").arg("both");
    job.c("helper").passed().assert_counted(&["helper.turns"]);
    Job::ranks(2).c("rma_absent_target").passed();
}

fn assert_on_every_rail(outcome: &Outcome) {
    if Fabric::current() == Fabric::Rails {
        outcome.assert_counted(&["rc.rxe0.bytes", "rc.rxe1.bytes"]);
    }
}
