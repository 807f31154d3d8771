//! Ranks written in Rust, as closures in a test.

use std::ffi::OsStr;
use std::{env, process, thread};

use ironrail::Communicator;

use crate::journal::{Entry, Role};
use crate::{Job, Outcome};

/// What the test runner prints before a test's own output.
const BANNER: [&str; 2] = ["\n", "running 1 test\n"];

/// Runs `body` on so many ranks, and asserts [success](Outcome::success).
///
/// ```no_run
/// ironrail_suite::ranks(3, |world| world.barrier().unwrap());
/// ```
#[track_caller]
pub fn ranks(ranks: u32, body: impl FnOnce(&Communicator<'_>)) -> Outcome {
    Job::ranks(ranks).rust(body).success()
}

impl Job {
    /// Runs `body` as each rank, by starting the calling test again under `mpiexec`. Each rank therefore repeats what
    /// the test did before this call, except that it gets the outcomes of earlier jobs without running them.
    #[track_caller]
    #[must_use = "a job that failed fails no test until its outcome is checked"]
    pub fn rust(&self, body: impl FnOnce(&Communicator<'_>)) -> Outcome {
        let (entry, role) = Entry::next();
        let mut outcome = match role {
            Role::Launch => {
                let (binary, thread) = (env::current_exe().expect("the test has a path"), thread::current());
                let test = thread.name().expect("a job starts on its test's own thread");
                let [test, exact, uncaptured, quiet] = [test, "--exact", "--nocapture", "--quiet"].map(OsStr::new);
                self.launch(&entry, &[binary.as_os_str(), test, exact, uncaptured, quiet])
            }
            Role::Replay => self.outcome(&entry),
            Role::Rank => be_a_rank(body),
        };
        // A rank exits from within its test, so the runner sums up only if the rank never got that far.
        assert!(!outcome.stdout.contains("test result: ok."), "a rank did not reach its job: {outcome}");
        for line in BANNER {
            outcome.stdout = without(&outcome.stdout, line, self.ranks);
        }
        outcome
    }
}

fn be_a_rank(body: impl FnOnce(&Communicator<'_>)) -> ! {
    let result = ironrail::run(|world| {
        body(world);
        Ok(())
    });
    if let Err(error) = &result {
        eprintln!("{error}");
    }
    process::exit(result.is_err().into())
}

/// `text` without the first `count` of its lines that equal `line`.
fn without(text: &str, line: &str, mut count: u32) -> String {
    let keep = |found: &&str| {
        let dropped = count > 0 && *found == line;
        count -= u32::from(dropped);
        !dropped
    };
    text.split_inclusive('\n').filter(keep).collect()
}
