//! The limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Room for a process's own descriptors, and those that it inherited.
const SPARE: u64 = 64;

/// Raises the limit if `count` more descriptors need that, and returns the limit as it was.
pub fn make_room(count: usize) -> Result<Rlimit, String> {
    let old = getrlimit(Resource::Nofile);
    let needed = count as u64 + SPARE;
    if old.current.is_some_and(|limit| limit < needed) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(needed), ..old }).map_err(|_| {
            let limit = old.maximum.unwrap_or(u64::MAX);
            format!("the job needs {needed} open files and the hard limit is {limit}; raise it (ulimit -Hn)")
        })?;
    }
    Ok(old)
}
