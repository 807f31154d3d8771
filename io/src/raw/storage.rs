//! The file as the kernel has it. Every error names the path, and has the standard's class.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::{self, OpenOptions};
use std::io;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use ironrail::{Error, ErrorClass, Result};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use super::Mode;

/// By which programs tell other libraries what kind of file system a name is on.
const PREFIXES: [&[u8]; 5] = [b"ufs:", b"nfs:", b"lustre:", b"gpfs:", b"xfs:"];

pub(super) struct Storage {
    file: fs::File,
    /// Absolute, since the program may change its directory.
    path: PathBuf,
}

/// The path that a program's name for a file stands for.
pub(super) fn path_of(name: &Path) -> Result<PathBuf> {
    let name = name.as_os_str().as_bytes();
    let name = OsStr::from_bytes(PREFIXES.iter().find_map(|&prefix| name.strip_prefix(prefix)).unwrap_or(name));
    std::path::absolute(name).map_err(|cause| error!(BadFile, "{name:?} is not the name of a file: {cause}"))
}

pub(super) fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).map_err(|cause| failure("delete", path, cause))
}

fn failure(action: impl Display, path: &Path, cause: io::Error) -> Error {
    let (class, cure) = match Errno::from_io_error(&cause) {
        Some(Errno::NOENT) => (ErrorClass::NoSuchFile, "; check the name and its folder, on every host"),
        Some(Errno::ACCESS | Errno::PERM) => {
            (ErrorClass::Access, "; check the permissions of the file and its folders")
        }
        Some(Errno::EXIST) => (ErrorClass::FileExists, "; delete it, or leave out MPI_MODE_EXCL"),
        Some(Errno::NOSPC) => (ErrorClass::NoSpace, "; free some, or use another file system"),
        Some(Errno::DQUOT) => (ErrorClass::Quota, "; delete files, or have it raised"),
        Some(Errno::ROFS) => (ErrorClass::ReadOnly, "; use another"),
        Some(Errno::BUSY | Errno::TXTBSY) => (ErrorClass::FileInUse, ""),
        Some(Errno::NAMETOOLONG | Errno::NOTDIR | Errno::ISDIR | Errno::LOOP) => (ErrorClass::BadFile, ""),
        None if cause.kind() == io::ErrorKind::InvalidInput => (ErrorClass::BadFile, ""),
        _ => (ErrorClass::Io, ""),
    };
    Error::new(class, format_args!("cannot {action} {path:?}: {cause}{cure}"))
}

impl Storage {
    pub fn open(path: PathBuf, mode: Mode, permissions: u32) -> Result<Storage> {
        let mut options = OpenOptions::new();
        options.read(!mode.contains(Mode::WRITE_ONLY)).write(!mode.contains(Mode::READ_ONLY)).mode(permissions);
        options.create(mode.contains(Mode::CREATE)).create_new(mode.contains(Mode::CREATE | Mode::EXCLUSIVE));
        // A named pipe would block until its other end is opened.
        let opened =
            options.custom_flags(libc::O_NONBLOCK).open(&path).and_then(|file| match file.metadata()?.is_dir() {
                true => Err(Errno::ISDIR.into()),
                false => Ok(file),
            });
        Ok(Storage { file: opened.map_err(|cause| failure("open", &path, cause))?, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> Result<usize> {
        self.file.metadata().map(|it| it.len() as usize).map_err(|cause| failure("find the size of", &self.path, cause))
    }

    pub fn set_len(&self, len: usize) -> Result<()> {
        self.file.set_len(len as u64).map_err(|cause| failure(format_args!("give {len} bytes to"), &self.path, cause))
    }

    /// Has the file system set aside the first `len` bytes. Where it cannot, those beyond the end are written.
    pub fn reserve(&self, len: usize) -> Result<()> {
        match fallocate(&self.file, FallocateFlags::empty(), 0, len as u64) {
            Err(Errno::INVAL) if len == 0 => Ok(()),
            Err(Errno::OPNOTSUPP) => {
                let zeros = vec![0; 1 << 20];
                (self.len()?..len)
                    .step_by(zeros.len())
                    .try_for_each(|at| self.write(&zeros[..zeros.len().min(len - at)], at))
            }
            outcome => {
                outcome.map_err(|cause| failure(format_args!("reserve {len} bytes for"), &self.path, cause.into()))
            }
        }
    }

    /// Fills `room`, and says how much of it: less than all only at the end of the file.
    pub fn read(&self, room: &mut [u8], at: usize) -> Result<usize> {
        let mut done = 0;
        while done < room.len() {
            match self.file.read_at(&mut room[done..], (at + done) as u64) {
                Ok(0) => break,
                Ok(len) => done += len,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => {
                    return Err(failure(format_args!("read {} bytes at {at} of", room.len()), &self.path, cause));
                }
            }
        }
        Ok(done)
    }

    pub fn write(&self, bytes: &[u8], at: usize) -> Result<()> {
        let failed = |cause| failure(format_args!("write {} bytes at {at} of", bytes.len()), &self.path, cause);
        self.file.write_all_at(bytes, at as u64).map_err(failed)
    }

    pub fn sync(&self) -> Result<()> {
        match rustix::fs::fdatasync(&self.file) {
            // A device such as /dev/null has nothing to flush.
            Ok(()) | Err(Errno::INVAL) => Ok(()),
            Err(cause) => Err(failure("flush", &self.path, cause.into())),
        }
    }

    /// A network file system may report a write's failure only here.
    pub fn close(self) -> Result<()> {
        // SAFETY: the descriptor is ours, and is closed once.
        match unsafe { libc::close(self.file.into_raw_fd()) } {
            0 => Ok(()),
            _ => Err(failure("finish writing", &self.path, io::Error::last_os_error())),
        }
    }
}
