//! Other hosts, through a mock of ssh.

use std::fs;

use crate::sandbox::{IRONRAIL, Sandbox, eventually, is_alive, kill, pids, run};

#[test]
fn ranks_go_to_their_slots_through_one_shell_for_each_host() {
    let sandbox = Sandbox::new();
    let outcome =
        sandbox.run("mpiexec --host a:2,b,localhost,a sh -c 'echo $PMI_RANK ${MOCK_HOST-here} $MPI_LOCALRANKID'");
    assert_eq!(outcome.sorted_lines(), ["0 a 0", "1 a 1", "2 b 0", "3 here 0", "4 a 2"]);
    assert_eq!(sandbox.run("cut -c1 rsh.log").sorted_lines(), ["a", "b"]);
}

#[test]
fn a_host_file_places_ranks_and_its_mistakes_start_nothing() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("bad"), "a\nb slots=x\n").unwrap();
    fs::write(sandbox.path("my hosts"), "\u{feff}a slots=2 max_slots=2\r\n\r\nb:2 # the other\r\n").unwrap();
    sandbox.run("mpiexec -f bad true").says_once(2, &["\"bad\"", "line 2", "slots=x"]);
    sandbox.run("mpiexec -f 'my hosts' -n 5 true").says_once(2, &["on a", "max_slots is 2"]);
    assert!(!sandbox.path("rsh.log").exists());
    let outcome = sandbox.run("mpiexec --hostfile 'my hosts' --map-by node sh -c 'echo $PMI_RANK $MOCK_HOST'");
    assert_eq!(outcome.sorted_lines(), ["0 a", "1 b", "2 a", "3 b"]);
}

#[test]
fn a_host_files_user_and_port_reach_the_remote_shell_and_its_interface_the_ranks() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("hosts"), "a username=ann port=2222\nb:1 ifhn=192.0.2.2\n").unwrap();
    fs::write(sandbox.path("torn"), "a port=22\nA port=23\n").unwrap();
    sandbox.script("tools/ported", "#!/bin/sh\n[ $1 = -p ] && echo $2 $3 >port.log && shift 2\nexec rsh \"$@\"\n");
    let outcome = sandbox.run("IRONRAIL_RSH=ported mpiexec -f hosts sh -c 'echo $MOCK_HOST:$IRONRAIL_TCP_INTERFACES'");
    assert_eq!(outcome.sorted_lines(), ["ann@a:", "b:192.0.2.2"]);
    assert_eq!(fs::read_to_string(sandbox.path("port.log")).unwrap(), "2222 ann@a\n");
    sandbox.run("mpiexec -f torn true").says_once(2, &["A is listed with two values"]);
}

#[test]
fn the_launcher_and_its_agents_have_no_socket_that_can_be_called_but_that_of_status() {
    // Their sockets, by inode, among all that have a name or a port.
    let line = r#"mpiexec --host localhost,a sh -c '
        mine=$(ls -l /proc/$PPID/fd /proc/$LAUNCHER/fd | sed -n "s/.*socket:.\([0-9]*\)./\1/p")
        echo $(echo "$mine" | grep -c .) $({ awk "NF > 7 && !/@ironrail.mpiexec.$LAUNCHER/" /proc/net/unix; cat /proc/net/tcp* /proc/net/udp*; } | grep -cwF "$mine")'"#;
    let outcome = run(&format!("export LAUNCHER=$$; exec {line}"));
    assert_eq!(outcome.sorted_lines().len(), 2);
    assert!(outcome.sorted_lines().iter().all(|line| !line.starts_with('0') && line.ends_with(" 0")), "{outcome:?}");
}

#[test]
fn arguments_variables_and_the_directory_travel_exactly_and_not_through_the_shell() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.run(
        r#"mkdir 'a $dir'; odd=$'$(touch hit) "\'\n\xff'
        show=(sh -c 'printf "[%s]" "$@" "$A" "$B" "$C" "$IRONRAIL_STATS" "$LD_LIBRARY_PATH" "$PATH" "$PWD"' sh '' "$odd")
        export A=$odd IRONRAIL_STATS=0 LD_LIBRARY_PATH=/some/lib
        mpiexec --host a -x A -genv B "$odd" -env C "$odd" -wdir 'a $dir' "${show[@]}" >remote
        (cd 'a $dir'; B=$odd C=$odd "${show[@]}") | cmp - remote
        SSH_AUTH_SOCK=x DISPLAY=y mpiexec --host a -x DISPLAY sh -c 'echo "$SSH_AUTH_SOCK,$DISPLAY"'"#,
    );
    assert_eq!(outcome.output(), ",y\n");
    let log = fs::read_to_string(sandbox.path("rsh.log")).unwrap();
    assert!(log.lines().all(|line| line.ends_with(" --ironrail-agent") && !line.contains("hit")), "{log}");
}

#[test]
fn the_remote_shell_may_have_arguments_and_our_path_may_have_spaces() {
    let line = format!(
        r#"mkdir "it's here"; ln '{IRONRAIL}' "it's here/mpiexec"
        IRONRAIL_RSH='env "A=b c" rsh' "./it's here/mpiexec" --host a printenv MOCK_HOST"#
    );
    assert_eq!(run(&line).output(), "a\n");
}

#[test]
fn a_remote_failure_names_its_host() {
    run("mpiexec --host a,b ./rank 'is 1 && exit 3; exec sleep 600'").says_once(3, &["rank 1 on b"]);
    run("mpiexec --host a true : --host b ./absent").says_once(127, &["on b", "./absent"]);
}

#[test]
fn an_unreachable_host_is_named_and_the_rest_are_ended() {
    let outcome = run("mpiexec --host a,down sleep 600");
    assert_eq!(outcome.code, 1);
    assert!(
        outcome.stderr.starts_with("no route to down\nmpiexec: cannot start ranks on down: `rsh` exited with code 255")
    );
    run("IRONRAIL_RSH=./absent mpiexec --host localhost,a true").says_once(1, &["./absent", "IRONRAIL_RSH"]);
}

#[test]
fn an_agent_that_is_not_ours_is_refused() {
    run("mpiexec --host newer true").says_once(1, &["newer", "version 63"]);
    run("mpiexec --host noisy true").says_once(1, &["noisy", "agent protocol"]);
}

#[test]
fn a_name_that_is_an_option_never_reaches_the_shell() {
    let sandbox = Sandbox::new();
    sandbox.run("mpiexec --host a,-oProxyCommand=x true").says_once(2, &["-oProxyCommand=x", "`-`"]);
    assert!(!sandbox.path("rsh.log").exists());
}

#[test]
fn a_shell_that_hangs_does_not_outlive_the_launcher() {
    for (signal, code) in [(libc::SIGTERM, 143), (libc::SIGKILL, -9)] {
        let sandbox = Sandbox::new();
        let job = sandbox.start("exec mpiexec --host stuck true");
        let pid_file = || fs::read_to_string(sandbox.path("stuck.pid")).unwrap_or_default();
        eventually("the shell starts", || pid_file().ends_with('\n'));
        job.signal(signal);
        assert_eq!(job.finish().code, code);
        eventually("the shell is gone", || !is_alive(pids(&pid_file())[0]));
    }
}

#[test]
fn a_host_that_goes_silent_is_named() {
    let sandbox = Sandbox::new();
    let mut job =
        sandbox.start("IRONRAIL_HOST_TIMEOUT=2 exec mpiexec --host a,b ./rank 'is 1 && echo $PPID $$; exec sleep 600'");
    let [agent, rank] = job.read_pids(1)[..] else { panic!() };
    kill(agent, libc::SIGSTOP);
    // It holds the job's standard error, and cleans up once it goes on.
    let waker = std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_secs(4));
        kill(agent, libc::SIGCONT);
    });
    job.finish().says_once(1, &["lost rank 1 on b: it has not answered for 2s"]);
    waker.join().unwrap();
    eventually("its rank is gone", || !is_alive(rank));
}

#[test]
fn a_host_that_dies_is_named() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start("exec mpiexec --host a,b ./rank 'is 1 && echo $PPID $$; exec sleep 600'");
    let [agent, rank] = job.read_pids(1)[..] else { panic!() };
    kill(agent, libc::SIGKILL);
    let outcome = job.finish();
    assert!(outcome.code == 1 && outcome.stderr.contains("lost rank 1 on b"), "{outcome:?}");
    eventually("its rank is gone", || !is_alive(rank));
}
