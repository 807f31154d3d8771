//! The files that hold what each job of the running test read, printed and returned.
//!
//! A rank written in Rust is the test binary, running the same test from its start. It reads the outcomes of the
//! earlier jobs from here, and so takes the path that the test took to the job that it is a rank of.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::TempDir;

/// Tells a rank which entry is its job's.
pub(crate) const RANK_OF: &str = "SUITE_RANK_OF";

thread_local! {
    static FOLDER: TempDir = TempDir::with_prefix("ironrail-suite.").expect("the temporary folder is writable");
    static JOBS: Cell<u32> = const { Cell::new(0) };
}

/// What this process has to do about a job.
pub(crate) enum Role {
    /// It is the test, and runs the job.
    Launch,
    /// It is a rank of a later job, so this one is over.
    Replay,
    /// It is one of the job's ranks.
    Rank,
}

/// One job's files.
pub(crate) struct Entry(PathBuf);

impl Entry {
    /// The entry of this test's next job.
    pub(crate) fn next() -> (Entry, Role) {
        let number = JOBS.replace(JOBS.get() + 1).to_string();
        match env::var_os(RANK_OF).map(PathBuf::from) {
            None => (Entry(FOLDER.with(|folder| folder.path().join(number))), Role::Launch),
            Some(own) if own.ends_with(&number) => (Entry(own), Role::Rank),
            Some(own) => (Entry(own.with_file_name(number)), Role::Replay),
        }
    }

    pub(crate) fn name(&self) -> &Path {
        &self.0
    }

    pub(crate) fn file(&self, part: &str) -> PathBuf {
        self.0.with_extension(part)
    }

    pub(crate) fn write(&self, part: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.file(part), contents).expect("the temporary folder is writable");
    }

    pub(crate) fn read(&self, part: &str) -> String {
        let bytes = fs::read(self.file(part)).expect("the hosts share the temporary folder");
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
