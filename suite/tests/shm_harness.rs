//! The harness runs what it is given, and its checks can fail.

use ironrail_suite::{Job, ranks};

#[test]
fn each_job_of_a_test_runs_its_own_body() {
    for size in [1, 3] {
        let word = format!("of {size}");
        let outcome = ranks(size, |world| {
            world.barrier().unwrap();
            println!("{word}");
        });
        assert_eq!(outcome.stdout(), format!("{word}\n").repeat(size as usize));
        assert_eq!(outcome.stderr(), "");
    }
}

#[test]
fn a_failed_assertion_in_one_rank_ends_the_job_and_is_shown() {
    let outcome = Job::ranks(2).rust(|world| {
        assert_eq!(world.rank(), 0, "only this rank fails");
        world.barrier().unwrap();
    });
    assert!(outcome.code() != 0 && outcome.stderr().contains("only this rank fails"), "{outcome}");
}

#[test]
#[should_panic(expected = "the job failed")]
fn success_needs_an_exit_code_of_zero() {
    Job::ranks(1).program("false").success();
}

#[test]
#[should_panic(expected = "shm.messages")]
fn success_needs_traffic() {
    Job::ranks(2).program("true").success();
}
