//! Files: their life, size, hints and pointers.

mod accesses;
mod representations;
mod views;

use std::ffi::OsStr;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ironrail::Result;
use ironrail::raw::{self, Comm, ErrorHandler, ObjectKind};
use ironrail_io::raw::{File, Mode, Whence};
use parking_lot::Mutex;

use self::views::Viewed;
use super::info::Hints;
use crate::argument::{Deferred, Out};
use crate::{Abi, Argument, Calls, Handle, WideHandle};

/// That of `MPI_FILE_NULL`, which new files take.
static DEFAULT_HANDLER: Mutex<ErrorHandler> = Mutex::new(ErrorHandler::Return);

/// A file, and its view as the program gave it.
pub struct Opened {
    file: File,
    view: Mutex<Viewed>,
}

impl Deref for Opened {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

impl Opened {
    pub(crate) fn default_handler() -> ErrorHandler {
        DEFAULT_HANDLER.lock().clone()
    }

    pub(super) fn set_default_handler(handler: ErrorHandler) -> Result<()> {
        handler.check(ObjectKind::File).map(|()| *DEFAULT_HANDLER.lock() = handler)
    }
}

impl<A: Abi> Argument<A, WideHandle<A>> for &Opened {
    unsafe fn convert(file: WideHandle<A>, name: &'static str) -> Result<Self> {
        raw::runtime()?;
        // SAFETY: the caller's promise.
        unsafe { file.get(name) }
    }
}

/// `None` for `MPI_FILE_NULL`.
impl<A: Abi> Argument<A, WideHandle<A>> for Option<&Opened> {
    unsafe fn convert(file: WideHandle<A>, name: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise.
        (!file.is(A::FILE_NULL)).then(|| unsafe { <&Opened>::convert(file, name) }).transpose()
    }
}

impl<A: Abi> Argument<A, i32> for Whence {
    unsafe fn convert(whence: i32, name: &'static str) -> Result<Self> {
        match whence {
            _ if whence == A::SEEK_SET => Ok(Whence::Start),
            _ if whence == A::SEEK_CUR => Ok(Whence::Current),
            _ if whence == A::SEEK_END => Ok(Whence::End),
            _ => Err(error!(Arg, "{name} is {whence}; it must be MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END")),
        }
    }
}

fn path(name: &[u8]) -> &Path {
    OsStr::from_bytes(name).as_ref()
}

impl<A: Abi> Calls<A> {
    const MODES: [(i32, Mode); 9] = [
        (A::MODE_RDONLY, Mode::READ_ONLY),
        (A::MODE_WRONLY, Mode::WRITE_ONLY),
        (A::MODE_RDWR, Mode::READ_WRITE),
        (A::MODE_CREATE, Mode::CREATE),
        (A::MODE_EXCL, Mode::EXCLUSIVE),
        (A::MODE_APPEND, Mode::APPEND),
        (A::MODE_DELETE_ON_CLOSE, Mode::DELETE_ON_CLOSE),
        (A::MODE_UNIQUE_OPEN, Mode::UNIQUE),
        (A::MODE_SEQUENTIAL, Mode::SEQUENTIAL),
    ];

    fn amode(mode: Mode) -> i32 {
        Self::MODES.iter().filter(|&&(_, flag)| mode.contains(flag)).map(|&(bit, _)| bit).sum()
    }

    /// `MPI_File_open`.
    pub fn file_open(
        comm: &Comm,
        filename: Deferred<&[u8]>,
        amode: i32,
        info: Deferred<Hints>,
        fh: Deferred<Out<WideHandle<A>>>,
    ) -> Result<()> {
        let mode = Self::MODES.iter().filter(|&&(bit, _)| amode & bit != 0).map(|&(_, flag)| flag).collect();
        let arguments = info.check().and(fh.check()).and(filename.0).and_then(|name| match amode ^ Self::amode(mode) {
            0 => Ok((path(name), mode)),
            rest => Err(error!(Amode, "amode has the bits {rest:#x}, which are no mode of a file")),
        });
        let fh = fh.0.inspect(|fh| fh.set(Handle::new(A::FILE_NULL)));
        let file =
            File::open(comm, arguments, info.0.ok().and_then(|hints| hints.0).as_ref(), Opened::default_handler())?;
        let fh = fh?;
        fh.set(Handle::insert(Opened { file, view: Viewed::whole::<A>().into() })?);
        // SAFETY: the program has not seen it yet.
        unsafe { fh.get().get::<Opened>(fh.name) }.map(|file| file.keeper().set_handle(fh.get().bits() as usize))
    }

    /// `MPI_File_close`.
    pub fn file_close(fh: Out<WideHandle<A>>) -> Result<()> {
        // SAFETY: the standard lets no call use a file while it is closed.
        let Opened { file, .. } = unsafe { fh.get().remove(fh.name) }?;
        fh.set(Handle::new(A::FILE_NULL));
        file.close()
    }

    /// `MPI_File_delete`.
    pub fn file_delete(filename: &[u8], _: Hints) -> Result<()> {
        ironrail_io::delete(path(filename))
    }

    /// `MPI_File_get_amode`.
    pub fn file_get_amode(fh: &Opened, amode: Out<i32>) -> Result<()> {
        amode.set(Self::amode(fh.mode()));
        Ok(())
    }

    /// `MPI_File_get_group`.
    pub fn file_get_group(fh: &Opened, group: Out<Handle<A>>) -> Result<()> {
        group.set_group(fh.keeper().group())
    }

    /// `MPI_File_get_info`.
    pub fn file_get_info(fh: &Opened, info_used: Out<Handle<A>>) -> Result<()> {
        info_used.set_info(fh.info())
    }

    /// `MPI_File_set_info`.
    pub fn file_set_info(fh: &Opened, info: Deferred<Hints>) -> Result<()> {
        fh.set_info(info.0.as_ref().ok().and_then(|hints| hints.0.as_ref())).and(info.check())
    }

    /// `MPI_File_get_size`.
    pub fn file_get_size(fh: &Opened, size: Out<i64>) -> Result<()> {
        fh.size().map(|len| size.set(len as i64))
    }

    /// `MPI_File_set_size`.
    pub fn file_set_size(fh: &Opened, size: i64) -> Result<()> {
        fh.set_size(size)
    }

    /// `MPI_File_preallocate`.
    pub fn file_preallocate(fh: &Opened, size: i64) -> Result<()> {
        fh.preallocate(size)
    }

    /// `MPI_File_sync`.
    pub fn file_sync(fh: &Opened) -> Result<()> {
        fh.sync()
    }

    /// `MPI_File_get_atomicity`.
    pub fn file_get_atomicity(fh: &Opened, flag: Out<i32>) -> Result<()> {
        flag.set(fh.is_atomic().into());
        Ok(())
    }

    /// `MPI_File_set_atomicity`.
    pub fn file_set_atomicity(fh: &Opened, flag: bool) -> Result<()> {
        fh.set_atomic(flag)
    }

    /// `MPI_File_get_byte_offset`.
    pub fn file_get_byte_offset(fh: &Opened, offset: i64, disp: Out<i64>) -> Result<()> {
        fh.byte_offset(offset).map(|bytes| disp.set(bytes as i64))
    }

    /// `MPI_File_get_position`.
    pub fn file_get_position(fh: &Opened, offset: Out<i64>) -> Result<()> {
        fh.position().map(|position| offset.set(position))
    }

    /// `MPI_File_get_position_shared`.
    pub fn file_get_position_shared(fh: &Opened, offset: Out<i64>) -> Result<()> {
        fh.shared_position().map(|position| offset.set(position))
    }

    /// `MPI_File_seek`.
    pub fn file_seek(fh: &Opened, offset: i64, whence: Whence) -> Result<()> {
        fh.seek(offset, whence)
    }

    /// `MPI_File_seek_shared`.
    pub fn file_seek_shared(fh: &Opened, offset: i64, whence: Deferred<Whence>) -> Result<()> {
        fh.seek_shared(offset, whence.0)
    }
}
