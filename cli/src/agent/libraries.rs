//! Which shared libraries a program asks for.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use elf::ElfBytes;
use elf::abi::{DT_NEEDED, DT_STRTAB, PT_INTERP, PT_LOAD};
use elf::endian::AnyEndian;
use memmap2::Mmap;

/// A dynamically linked program.
pub struct Linked {
    file: PathBuf,
    loader: PathBuf,
    /// The libraries that it names itself.
    pub needed: Vec<String>,
}

impl Linked {
    /// `None` for a script, a static program, or a file that cannot be read.
    pub fn read(file: &Path) -> Option<Linked> {
        // Opening a FIFO would wait for a writer.
        let opened = file.is_file().then(|| File::open(file).ok())??;
        // SAFETY: it is only read, and a program that changes as it starts is beyond help.
        let bytes = unsafe { Mmap::map(&opened) }.ok()?;
        let elf = ElfBytes::<AnyEndian>::minimal_parse(&bytes).ok()?;
        let (segments, dynamic) = (elf.segments()?, elf.dynamic().ok()??);
        let text_at = |offset: u64| CStr::from_bytes_until_nul(bytes.get(usize::try_from(offset).ok()?..)?).ok();

        let loader = text_at(segments.iter().find(|segment| segment.p_type == PT_INTERP)?.p_offset)?;
        let address = dynamic.iter().find(|entry| entry.d_tag == DT_STRTAB)?.d_ptr();
        let names = segments.iter().filter(|segment| segment.p_type == PT_LOAD).find_map(|segment| {
            address
                .checked_sub(segment.p_vaddr)
                .filter(|&within| within < segment.p_filesz)?
                .checked_add(segment.p_offset)
        })?;
        let needed = dynamic.iter().filter(|entry| entry.d_tag == DT_NEEDED);
        let needed =
            needed.filter_map(|entry| Some(text_at(names.checked_add(entry.d_val())?)?.to_string_lossy().into()));
        Some(Linked {
            file: file.into(),
            loader: OsStr::from_bytes(loader.to_bytes()).into(),
            needed: needed.collect(),
        })
    }

    /// The libraries that those need too, found or not. The loader says which, without running the program.
    pub fn all(&self, directory: &Path, library_path: Option<OsString>) -> Vec<String> {
        let mut loader = Command::new(&self.loader);
        // By its real path, from which `$ORIGIN` is reckoned.
        loader.arg(self.file.canonicalize().as_ref().unwrap_or(&self.file)).current_dir(directory);
        loader.env("LD_TRACE_LOADED_OBJECTS", "1").env_remove("LD_PRELOAD");
        loader.envs(library_path.map(|path| ("LD_LIBRARY_PATH", path))).stdin(Stdio::null());
        // Other loaders do not know that variable.
        let is_glibc = self.needed.iter().any(|name| name == "libc.so.6");
        let listing = is_glibc.then(|| loader.output().ok()).flatten().map(|output| output.stdout).unwrap_or_default();
        String::from_utf8_lossy(&listing)
            .lines()
            .filter_map(|line| line.split_whitespace().next())
            .map(Into::into)
            .collect()
    }
}
