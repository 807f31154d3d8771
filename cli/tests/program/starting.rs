//! What ranks are started with, and what happens when they cannot be.

use crate::sandbox::{Sandbox, run};

#[test]
fn every_name_starts_programs_that_know_nothing_of_mpi() {
    for name in ["mpiexec", "mpirun", "ironrail mpiexec", "ironrail mpirun"] {
        let outcome =
            run(&format!("{name} -np 3 --oversubscribe --allow-run-as-root sh -c 'echo $PMI_RANK/$PMI_SIZE'"));
        assert_eq!(outcome.sorted_lines(), ["0/3", "1/3", "2/3"]);
    }
}

#[test]
fn help_and_version_are_printed() {
    assert!(run("mpiexec --help").output().contains("--bind-to"));
    assert_eq!(run("mpirun --version").output(), format!("mpiexec (Ironrail) {}\n", env!("CARGO_PKG_VERSION")));
    assert!(run("ironrail --help").output().contains("mpicxx"));
}

#[test]
fn arguments_pass_exactly() {
    let outcome = run(r"mpiexec printf '[%s]' '' 'a b' $'\xff\n' -n '$x' | od -An -c | tr -d ' \n'");
    assert_eq!(outcome.output(), r"[][ab][377\n][-n][$x]");
}

#[test]
fn each_program_has_its_own_ranks_variables_and_directory() {
    let show = r#"sh -c 'echo $PMI_RANK $A $B $C ${PWD##*/} $(basename "$(pwd -P)")'"#;
    let outcome = run(&format!(
        "mkdir one two; C=c mpiexec -genv A all -x C -x B=b -n 2 -wdir one {show} : -env A own -wdir $PWD/two {show}"
    ));
    assert_eq!(outcome.sorted_lines(), ["0 all b c one one", "1 all b c one one", "2 own b c two two"]);
}

#[test]
fn a_program_is_found_where_it_was_typed() {
    assert_eq!(run("mpiexec rank 'echo bare'").output(), "bare\n");
    assert_eq!(run("mpiexec -wdir / ./rank pwd").output(), "/\n");
}

#[test]
fn a_program_that_cannot_run_is_reported_once_and_nothing_starts() {
    let sandbox = Sandbox::new();
    sandbox.run("mpiexec touch started : -n 4 ./absent").says_once(127, &["./absent", "not found"]);
    assert!(!sandbox.path("started").exists());
    sandbox.run("touch plain; mpiexec -n 4 ./plain").says_once(126, &["./plain", "not executable"]);
    sandbox.run("mpiexec -n 4 ./tools").says_once(126, &["directory"]);
    sandbox.script("windows", "#!/bin/sh\r\necho\r\n");
    sandbox.run("mpiexec -n 4 ./windows").says_once(127, &["./windows", "interpreter"]);
}

#[test]
fn mistakes_are_reported_once() {
    run("mpiexec -n 4 -wdir absent true").says_once(1, &["absent", "-wdir"]);
    run("mpiexec -n two true").says_once(2, &["-n", "two"]);
    run("mpiexec --hots a true").says_once(2, &["--hots", "--host"]);
    run("mpiexec").says_once(2, &["no program"]);
    run("IRONRAIL_STATS=maybe mpiexec -n 4 true").says_once(2, &["IRONRAIL_STATS", "maybe", "1 or 0"]);
    run("mpiexec true : -env IRONRAIL_CHANNELS pigeon true").says_once(2, &["pigeon", "does not offer"]);
    run("mpiexec -n 4 -x ABSENT true").says_once(0, &["warning", "ABSENT"]);
}

#[test]
fn the_descriptor_limit_is_raised_for_the_launcher_alone() {
    let outcome = run("ulimit -Sn 40; mpiexec -n 100 ./rank 'init; barrier; finalize; ulimit -n'");
    assert_eq!(outcome.sorted_lines(), ["40"; 100]);
    run("ulimit -n 40; mpiexec -n 100 true").says_once(1, &["limit is 40", "ulimit"]);
}

#[test]
fn ranks_inherit_the_users_descriptors_and_none_of_ours() {
    let outcome = run(
        "mpiexec -n 3 sh -c 'ls /proc/$$/fd >fds$PMI_RANK; echo 0 1 2 7 $PMI_FD $_IRONRAIL_HOTLINE_1 >want' 7</dev/null
        sh -c 'ls /proc/$$/fd >own; :'; cat own want | xargs -n1 | sort -u >all; sort fds2 | diff - all",
    );
    assert_eq!(outcome.output(), "");
}

#[test]
fn ranks_are_bound_within_the_launchers_mask_while_cpus_suffice() {
    let show = "sed -n 's/Cpus_allowed_list:\t//p' /proc/self/status";
    let all = run(show).output().trim().to_owned();
    let cpus: usize = run("nproc").output().trim().parse().unwrap();

    let bound = run(&format!("mpiexec -n {cpus} {show}"));
    let mut own: Vec<usize> = bound.sorted_lines().iter().map(|cpu| cpu.parse().unwrap()).collect();
    own.dedup();
    assert_eq!(own.len(), cpus);

    assert_eq!(run(&format!("mpiexec -n {} {show}", cpus + 1)).sorted_lines(), vec![&all; cpus + 1]);
    assert_eq!(run(&format!("mpiexec --bind-to none {show}")).sorted_lines(), [&all]);
    assert_eq!(run(&format!("OMP_NUM_THREADS={cpus} mpiexec {show}")).sorted_lines(), [&all]);
    let last = own[cpus - 1].to_string();
    for level in ["core", "hwthread", "socket"] {
        assert_eq!(run(&format!("taskset -c {last} mpiexec -n 2 --bind-to {level} {show}")).sorted_lines(), [&last; 2]);
    }
}
