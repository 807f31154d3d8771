//! Jobs started from a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;

use rustix::pty::{self, OpenptFlags};

use crate::sandbox::{Running, Sandbox, in_time};

struct Terminal {
    master: File,
    shell: Running,
    _sandbox: Sandbox,
}

impl Terminal {
    /// Runs `line` in a shell that has job control of a new terminal.
    fn run(line: &str) -> Terminal {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&master).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        let open = || File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(&name).unwrap();
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&format!("set -m; {line}"));
        command.stdin(open()).stdout(open()).stderr(open());
        let take_terminal = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: `take_terminal` makes only system calls.
        let shell = Running::new(unsafe { command.pre_exec(take_terminal) });
        Terminal { master: master.into(), shell, _sandbox: sandbox }
    }

    /// Waits until `text` appears, and returns all that has since the last call.
    fn expect(&self, text: &'static str) -> String {
        let mut master = self.master.try_clone().unwrap();
        in_time(move || {
            let (mut seen, mut byte) = (String::new(), [0]);
            while !seen.ends_with(text) {
                master.read_exact(&mut byte).unwrap_or_else(|_| panic!("{text:?} is not in {seen:?}"));
                seen.push(byte[0].into());
            }
            seen
        })
    }

    fn press(&self, keys: &str) {
        (&self.master).write_all(keys.as_bytes()).unwrap();
    }
}

#[test]
fn a_dialogue_works_and_ranks_see_a_terminal() {
    for hosts in ["", "--host a,b"] {
        let dialogue = r#"[ -t 1 ] || exit 9; is 0 && printf "name? "; sed "s/^/hello $PMI_RANK /""#;
        let terminal = Terminal::run(&format!("mpiexec -n 2 {hosts} ./rank '{dialogue}'"));
        terminal.expect("name? ");
        terminal.press("world\n");
        terminal.expect("hello 0 world\r\n");
        terminal.press("\x04");
        assert_eq!(terminal.shell.finish().code, 0);
    }
}

#[test]
fn ctrl_c_reaches_each_rank_once() {
    for hosts in ["", "--host a,b"] {
        let rank =
            "trap \"echo caught; exit 0\" INT; init; barrier; finalize; echo ready; while :; do sleep 0.05; done";
        let terminal = Terminal::run(&format!("mpiexec -n 2 {hosts} ./rank '{rank}'; echo status $?."));
        terminal.expect("ready\r\nready\r\n");
        terminal.press("\x03");
        assert!(terminal.expect(".").ends_with("caught\r\ncaught\r\nstatus 0."));
    }
}

#[test]
fn a_job_in_the_background_leaves_the_terminal_alone_until_fg() {
    let terminal = Terminal::run("mpiexec sh -c 'echo ready; sed s/^/rank:/' & read -r line; echo shell:$line; fg");
    terminal.expect("ready");
    terminal.press("first\n");
    terminal.expect("shell:first");
    terminal.press("second\n\x04");
    terminal.expect("rank:second");
    assert_eq!(terminal.shell.finish().code, 0);
}

#[test]
fn ctrl_z_stops_the_ranks_and_fg_continues_them() {
    let terminal = Terminal::run(
        "mpiexec sh -c 'echo $$ >pid; echo ready; exec sed s/^/rank:/'
        until grep -q '^State:.T' /proc/$(cat pid)/status; do sleep 0.01; done; echo rank stopped; fg",
    );
    terminal.expect("ready");
    terminal.press("\x1a");
    terminal.expect("rank stopped");
    terminal.press("again\n\x04");
    terminal.expect("rank:again");
    assert_eq!(terminal.shell.finish().code, 0);
}
