//! Finding a program's file and its working directory on this host.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::link::protocol::{Program, Refusal};

/// The directory in which `program` is to run.
pub fn directory(program: &Program, origin: &Path) -> Result<PathBuf, Refusal> {
    let directory = program.directory.as_ref().map_or_else(|| origin.to_owned(), |directory| origin.join(directory));
    // Through `.`, so that a file is refused too.
    match access(directory.join("."), Access::EXEC_OK) {
        Ok(()) => Ok(directory),
        Err(error) => Err(Refusal::new(format!(
            "cannot run in the directory {directory:?}: {}; choose another with -wdir",
            io::Error::from(error)
        ))),
    }
}

/// The file that `name` means. A bare name is looked for in `search_path`. Then, like any relative path, it is looked
/// for in the rank's `directory`, and in the `origin` where it was typed.
pub fn executable(name: &OsStr, search_path: &OsStr, directory: &Path, origin: &Path) -> Result<PathBuf, Refusal> {
    let is_bare = !name.as_bytes().contains(&b'/');
    let searched = std::env::split_paths(search_path).filter(|_| is_bare).map(|entry| directory.join(entry));
    let mut obstacle = None;
    for file in searched.chain([directory.to_owned(), origin.to_owned()]).map(|folder| folder.join(name)) {
        match file.metadata() {
            Ok(metadata) if metadata.is_dir() && is_bare => {}
            Ok(metadata) if metadata.is_dir() => obstacle = obstacle.or(Some("it is a directory")),
            Ok(_) if access(&file, Access::EXEC_OK).is_ok() => return Ok(file),
            Ok(_) => obstacle = obstacle.or(Some("it is not executable (chmod +x makes it so)")),
            Err(error) if error.kind() == ErrorKind::PermissionDenied && !is_bare => {
                obstacle = obstacle.or(Some("a directory on the way to it may not be entered"));
            }
            Err(_) => {}
        }
    }
    let (status, why) = match obstacle {
        Some(why) => (126, why.to_owned()),
        None if is_bare => (127, format!("it was not found in PATH or in {directory:?}")),
        None if Path::new(name).is_relative() => (127, format!("it was not found in {directory:?}")),
        None => (127, "it was not found".to_owned()),
    };
    Err(Refusal { status, reason: format!("cannot run {name:?}: {why}") })
}
