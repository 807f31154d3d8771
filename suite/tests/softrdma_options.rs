//! `ci/softrdma/run` refuses bad options before it starts a guest.

use std::process::Command;

#[test]
fn bad_options_are_named() {
    for (arguments, message) in [
        (&[][..], "no command was given"),
        (&["--hosts", "3", "true"], "--hosts takes 1 or 2, not '3'"),
        (&["--rails=0", "true"], "--rails takes a number from 1 to 8, not '0'"),
        (&["--device", "mlx5", "true"], "--device takes rxe or siw, not 'mlx5'"),
        (&["--rate", "10", "true"], "--rate takes a rate such as 10mbit, not '10'"),
        (&["--rate", "10mbit", "true"], "--rate needs --hosts 2"),
        (&["--timeout"], "--timeout takes a number of seconds, not ''"),
        (&["--env", "A B", "true"], "--env takes NAME or NAME=VALUE, not 'A B'"),
        (&["--host", "2", "true"], "unknown option '--host'"),
    ] {
        let run = concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/softrdma/run");
        let output = Command::new(run).args(arguments).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(125) && errors.contains(message), "{arguments:?}: {output:?}");
    }
}
