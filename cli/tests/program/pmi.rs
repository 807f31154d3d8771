//! The library's PMI client against our server. A rank is this test program again, running the same test.

use std::env;
use std::process::Command;

use ironrail_bootstrap::{Error, HostId, join};

use crate::sandbox::{Outcome, run};

const ROLE: &str = "PMI_TEST_ROLE";

/// Runs `line`, in which `"$@"` is a process that calls `rank`. In such a process, this does not return.
fn with_ranks(line: &str, rank: impl FnOnce()) -> Outcome {
    if env::var_os(ROLE).is_some() {
        rank();
        std::process::exit(0);
    }
    let (program, test) = (env::current_exe().unwrap(), std::thread::current().name().unwrap().to_owned());
    run(&format!("set -- '{}' --exact {test} --nocapture; export {ROLE}=rank; {line}", program.display()))
}

#[test]
fn ranks_learn_the_layout_and_exchange_values() {
    let outcome = with_ranks(r#"mpiexec --host a:2,localhost -n 4 "$@" : -n 1 "$@""#, || {
        let job = join().unwrap();
        assert_eq!((job.size(), job.app_number()), (5, u32::from(job.rank() == 4)));
        assert_eq!([0, 1, 2, 3, 4].map(|rank| job.host_of(rank)), [0, 0, 1, 0, 0].map(HostId));
        assert_eq!(job.neighbours(), if job.rank() == 2 { &[2][..] } else { &[0, 1, 3, 4] });
        let card = |rank: u32| (0..rank * 1000).map(|i| (i + rank) as u8).collect::<Vec<_>>();
        job.publish("card", &card(job.rank())).unwrap();
        job.barrier(&mut || assert_eq!(job.lookup(0, "absent").unwrap(), None)).unwrap();
        (0..5).for_each(|rank| assert_eq!(job.lookup(rank, "card").unwrap(), Some(card(rank))));
        assert!(matches!(join(), Err(Error::AlreadyJoined)));
        job.finalize().unwrap();
        println!("exchanged");
    });
    assert_eq!(outcome.output().matches("exchanged").count(), 5);
}

#[test]
fn a_script_can_run_programs_in_turn() {
    let outcome = with_ranks(r#"mpiexec -n 2 sh -c 'ROUND=a "$@" && ROUND=b "$@"' sh "$@""#, || {
        let (job, round) = (join().unwrap(), env::var("ROUND").unwrap());
        job.publish(&round, b"").unwrap();
        job.barrier(&mut || {}).unwrap();
        let sees = |key| job.lookup(1 - job.rank(), key).unwrap().is_some();
        println!("{round} sees a: {}, b: {}", sees("a"), sees("b"));
        job.finalize().unwrap();
    });
    for seen in ["a sees a: true, b: false", "b sees a: false, b: true"] {
        assert_eq!(outcome.output().matches(seen).count(), 2);
    }
}

#[test]
fn an_abort_shows_buffered_output_and_the_message() {
    let outcome = with_ranks(r#"mpiexec -n 3 "$@""#, || {
        let job = join().unwrap();
        if job.rank() == 1 {
            // SAFETY: the string is terminated.
            unsafe { libc::puts(c"buffered by C".as_ptr()) };
            job.abort(42, "the mesh is tangled");
        }
        job.barrier(&mut || {}).unwrap();
    });
    assert_eq!(outcome.code, 42);
    assert!(outcome.stdout.contains("buffered by C"), "{outcome:?}");
    assert!(outcome.stderr.starts_with("the mesh is tangled\nmpiexec: rank 1 on "), "{outcome:?}");
}

#[test]
fn a_ranks_children_cannot_disturb_the_job() {
    let outcome = with_ranks(r#"mpiexec -n 2 "$@""#, || {
        if env::var(ROLE).unwrap() == "child" {
            return assert!(matches!(join(), Err(Error::NotALauncher { .. })));
        }
        let job = join().unwrap();
        let child = Command::new(env::current_exe().unwrap()).args(env::args().skip(1)).env(ROLE, "child").status();
        assert!(child.unwrap().success());
        let mut status = -1;
        // SAFETY: the forked child only makes a call that fails before it locks or allocates, and exits.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(if matches!(job.finalize(), Err(Error::Forked { .. })) { 0 } else { 1 }),
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert_eq!(status, 0);
        job.barrier(&mut || {}).unwrap();
        job.finalize().unwrap();
        println!("undisturbed");
    });
    assert_eq!(outcome.output().matches("undisturbed").count(), 2);
}

#[test]
fn a_misspelt_setting_is_reported_once_a_job() {
    for line in [
        r#"IRONRAIL_CHANELS=shm mpiexec -n 3 "$@""#,
        r#"mpiexec -n 3 env IRONRAIL_CHANELS=shm "$@""#,
        r#"IRONRAIL_CHANELS=shm "$@""#,
    ] {
        let outcome = with_ranks(line, || join().unwrap().finalize().unwrap());
        outcome.says_once(0, &["warning", "IRONRAIL_CHANELS", "IRONRAIL_CHANNELS"]);
    }
}
