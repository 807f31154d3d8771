//! Published names. Each is a file that only its user can read, and that its publisher keeps locked. So the names of a
//! process that has died are seen to be void.
//!
//! ```text
//!  ironrail name 1 ⏎ SERVICE ␀ PORT
//! ```

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_128;

use super::MAX_PORT_NAME_LEN;
use crate::error::{Result, error};
use crate::raw::Runtime;

const HEADING: &[u8] = b"ironrail name 1\n";

/// A name that this process has published, and withdraws when this is dropped.
pub(super) struct Notice {
    path: PathBuf,
    file: File,
    port: Vec<u8>,
}

impl Drop for Notice {
    fn drop(&mut self) {
        remove(&self.path, &self.file);
    }
}

/// Removes `path`, unless it has come to mean another file.
fn remove(path: &Path, file: &File) {
    if let (Ok(there), Ok(ours)) = (fs::metadata(path), file.metadata())
        && there.ino() == ours.ino()
    {
        _ = fs::remove_file(path);
    }
}

/// The file, if its publisher lives. If not, it is removed.
fn open_if_alive(path: &Path) -> io::Result<Option<File>> {
    let file = match File::open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    match file.try_lock_shared() {
        Ok(()) => {
            remove(path, &file);
            Ok(None)
        }
        Err(TryLockError::WouldBlock) => Ok(Some(file)),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

fn post(path: &Path, content: &[u8]) -> io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_data()?;
    draft.as_file().lock()?;
    open_if_alive(path)?;
    Ok(draft.persist_noclobber(path)?)
}

impl Runtime {
    fn notice_path(&self, service: &[u8]) -> Result<PathBuf> {
        let variable = |name| std::env::var_os(name).filter(|value: &OsString| !value.is_empty()).map(PathBuf::from);
        let folder = match &*self.settings.name_folder {
            "" => variable("XDG_CACHE_HOME")
                .or_else(|| Some(variable("HOME")?.join(".cache")))
                .map(|it| it.join("ironrail/names")),
            chosen => Some(chosen.into()),
        };
        let folder =
            folder.ok_or_else(|| error!(Service, "there is no folder for names; set HOME or IRONRAIL_NAME_FOLDER"))?;
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        Ok(folder.join(format!("{:032x}", xxh3_128(service))))
    }

    /// `MPI_Publish_name`. The name lasts until it is unpublished, or this process ends.
    pub fn publish(&self, service: &[u8], port: &[u8]) -> Result<()> {
        let (path, name) = (self.notice_path(service)?, service.escape_ascii());
        if port.len() > MAX_PORT_NAME_LEN {
            return Err(error!(Port, "the port's name has {} bytes; the limit is {MAX_PORT_NAME_LEN}", port.len()));
        }
        let file = post(&path, &[HEADING, service, b"\0", port].concat()).map_err(|cause| match cause.kind() {
            ErrorKind::AlreadyExists if path.exists() => {
                error!(Service, "\"{name}\" is published already; unpublish it, or choose another name")
            }
            _ => error!(
                Service,
                "cannot publish \"{name}\" as {path:?}: {cause}; IRONRAIL_NAME_FOLDER chooses the folder"
            ),
        })?;
        self.abroad.services.lock().insert(service.into(), Notice { path, file, port: port.into() });
        Ok(())
    }

    /// `MPI_Unpublish_name`.
    pub fn unpublish(&self, service: &[u8], port: &[u8]) -> Result<()> {
        let mut services = self.abroad.services.lock();
        if services.get(service).is_none_or(|notice| notice.port != port) {
            return Err(error!(
                Service,
                "this process has not published \"{}\" with that port",
                service.escape_ascii()
            ));
        }
        services.remove(service);
        Ok(())
    }

    /// `MPI_Lookup_name`.
    pub fn look_up(&self, service: &[u8]) -> Result<Vec<u8>> {
        let (path, name, mut content) = (self.notice_path(service)?, service.escape_ascii(), Vec::new());
        // On NFS a process's own lock does not stand in its way, and closing any copy of the file would release it.
        if let Some(notice) = self.abroad.services.lock().get(service) {
            return Ok(notice.port.clone());
        }
        let read =
            open_if_alive(&path).and_then(|file| file.map(|mut file| file.read_to_end(&mut content)).transpose());
        match read.map_err(|cause| error!(Name, "cannot look \"{name}\" up in {path:?}: {cause}"))? {
            None => Err(error!(Name, "nobody has published \"{name}\" in {:?}", path.parent().unwrap_or(&path))),
            Some(_) => content.strip_prefix(&*[HEADING, service, b"\0"].concat()).map(Vec::from).ok_or_else(|| {
                error!(
                    Name,
                    "\"{name}\" was published by another version of Ironrail, in {path:?}; use one for both jobs"
                )
            }),
        }
    }
}
