//! The guests' stand-in for ssh keeps the promises of ssh that `mpiexec --host` relies on.

use std::io::{Read, Write};
use std::process::{Child, Command, Output, Stdio};
use std::thread;

fn start(arguments: &[&str]) -> Child {
    let mut rsh = Command::new("/job/rsh");
    rsh.args(arguments).env("CLIENT_ONLY", "1").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    rsh.spawn().expect("this test runs under `ci/softrdma/run --hosts 2`")
}

fn run(arguments: &[&str]) -> Output {
    start(arguments).wait_with_output().unwrap()
}

#[test]
fn input_arrives_exactly_and_ends() {
    let mut random = fastrand::Rng::with_seed(1);
    let input: Vec<u8> = (0..1_000_003).map(|_| random.u8(..)).collect();
    let mut client = start(&["node2", "cat"]);
    let (mut stdin, bytes) = (client.stdin.take().unwrap(), input.clone());
    thread::spawn(move || stdin.write_all(&bytes).unwrap());
    let output = client.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout == input);
}

#[test]
fn bytes_without_a_newline_are_not_held_back() {
    let mut client = start(&["node2", "cat"]);
    for byte in [0, 255, b'\r'] {
        let mut echo = [1];
        client.stdin.as_ref().unwrap().write_all(&[byte]).unwrap();
        client.stdout.as_mut().unwrap().read_exact(&mut echo).unwrap();
        assert_eq!(echo, [byte]);
    }
    assert!(client.wait().unwrap().success());
}

#[test]
fn streams_stay_apart_and_the_status_returns() {
    let output =
        run(&["-T", "-o", "BatchMode=yes", "node2", "echo", "$HOSTNAME$CLIENT_ONLY;", "echo two >&2\nexit 42"]);
    assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"node2\n"[..], &b"two\n"[..]));
    assert_eq!(output.status.code(), Some(42));
    assert_eq!(run(&["node2", "kill -INT $$"]).status.code(), Some(130));
}

#[test]
fn a_command_may_end_while_its_input_is_open() {
    let mut client = start(&["node2", "exit 3"]);
    let _input = client.stdin.take();
    assert_eq!(client.wait().unwrap().code(), Some(3));
}

#[test]
fn input_ends_when_the_client_dies() {
    let mut client = start(&["node2", "mkfifo /dev/shm/ended; echo; cat && echo yes >/dev/shm/ended"]);
    let _input = client.stdin.take();
    client.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    client.kill().unwrap();
    client.wait().unwrap();
    assert_eq!(run(&["node2", "timeout 120 cat /dev/shm/ended"]).stdout, b"yes\n");
}

#[test]
fn a_missing_command_is_refused_as_ssh_would() {
    let output = run(&["node2"]);
    assert_eq!(output.status.code(), Some(255));
    assert!(output.stderr.starts_with(b"rsh: usage"));
}
