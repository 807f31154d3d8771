//! One thread's events file, of which a window is mapped at a time.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{Ordering, compiler_fence};

use memmap2::{Advice, MmapMut, MmapOptions};
use rustix::process::{Resource, getrlimit};

use crate::echo::{self, Originals};
use crate::record::{self, Record, Words};

/// Windows double from the first length to the last. Each is a multiple of any page size.
const FIRST_WINDOW: usize = 64 << 10;
const LAST_WINDOW: usize = 1 << 20;

static ZEROS: [u8; LAST_WINDOW] = [0; LAST_WINDOW];

/// The most that one event takes: a count of repeats and a call, each with its wide half.
const LONGEST_ENTRY: usize = 4 * record::LEN;

pub(crate) struct Journal {
    file: File,
    /// Where the file system cannot map files, there is none, and each store is a write.
    mapping: Option<MmapMut>,
    /// Why such a write has failed.
    failure: Option<io::Error>,
    /// The window's. It is 0 before the first record, and after a failure.
    len: usize,
    /// Where the next record goes, in the window.
    at: usize,
    /// How many bytes at the start of the last record are free for echoes.
    vacant: usize,
    originals: Originals,
    /// Where the window ends, in the file.
    end: u64,
}

/// Where a record is in the window. It is good until [`Journal::move_on`].
#[derive(Clone, Copy)]
pub(crate) struct Mark(usize);

impl Journal {
    pub fn new(file: File) -> Journal {
        Journal {
            file,
            mapping: None,
            failure: None,
            len: 0,
            at: 0,
            vacant: 0,
            originals: Originals::default(),
            end: 0,
        }
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.at + LONGEST_ENTRY <= self.len
    }

    /// Maps the next window, unless the file would exceed `limit` bytes.
    #[cold]
    pub fn move_on(&mut self, limit: u64) -> io::Result<()> {
        // Empty wide halves change nothing, and zeros would end the file.
        while self.at < self.len {
            self.push(Record { code: record::WIDE, ..Record::default() }.narrow());
        }
        (self.mapping, self.len, self.vacant) = (None, 0, 0);
        self.failure.take().map_or(Ok(()), Err)?;
        let len = (self.end as usize).clamp(FIRST_WINDOW, LAST_WINDOW);
        let end = self.end + len as u64;
        if end > limit {
            return Err(io::Error::other(format!("it has reached IRONRAIL_TRACE_MIB={}; raise that", limit >> 20)));
        } else if getrlimit(Resource::Fsize).current.is_some_and(|most| end > most) {
            return Err(io::Error::other("it has reached the limit on a file's size; raise that with `ulimit -f`"));
        }
        // A full disk is an error here, where a store would get a signal. It is also the quickest way to get the pages.
        self.file.write_all_at(&ZEROS[..len], self.end)?;
        // SAFETY: this process made the file, and nothing else writes or shortens it.
        self.mapping = unsafe { MmapOptions::new().offset(self.end).len(len).map_mut(&self.file) }.ok();
        self.mapping.iter().for_each(|mapping| _ = mapping.advise(Advice::PopulateWrite));
        (self.len, self.at, self.end) = (len, 0, end);
        Ok(())
    }

    /// There must be [room](Self::has_room).
    #[inline(always)]
    pub fn append(&mut self, record: Record) -> Mark {
        if let Some(wide) = record.wide() {
            self.push(wide);
        }
        self.originals.remember(record);
        self.push(record.narrow())
    }

    /// Appends a call that will not be amended, as an echo if it is one.
    #[inline(always)]
    pub fn append_call(&mut self, call: Record) {
        let Some(echo) = self.originals.echo(call) else {
            self.append(call);
            return;
        };
        if self.vacant == 0 {
            (self.at, self.vacant) = (self.at + record::LEN, record::LEN);
        }
        self.vacant -= echo::LEN;
        self.put(self.at - record::LEN + self.vacant, echo.to_le_bytes());
    }

    /// Replaces a record, unless the new one would need a wide half.
    #[inline]
    pub fn amend(&mut self, Mark(at): Mark, record: Record) -> bool {
        let fits = record.wide().is_none();
        if fits {
            self.store(at, record.narrow());
        }
        fits
    }

    #[inline(always)]
    fn push(&mut self, words: Words) -> Mark {
        let at = self.at;
        self.store(at, words);
        (self.at, self.vacant) = (at + record::LEN, 0);
        Mark(at)
    }

    /// The word with the code goes last, so a process that is killed leaves a whole record or none.
    #[inline(always)]
    fn store(&mut self, at: usize, [one, two]: Words) {
        self.put(at, one.to_le_bytes());
        compiler_fence(Ordering::Release);
        self.put(at + size_of_val(&one), two.to_le_bytes());
    }

    #[inline(always)]
    fn put<const N: usize>(&mut self, at: usize, bytes: [u8; N]) {
        match self.mapping.as_mut().and_then(|mapping| mapping.get_mut(at..at + N)) {
            Some(place) => place.copy_from_slice(&bytes),
            None => self.write(at, bytes),
        }
    }

    #[cold]
    #[inline(never)]
    fn write<const N: usize>(&mut self, at: usize, bytes: [u8; N]) {
        if at + N <= self.len
            && let Err(error) = self.file.write_all_at(&bytes, self.end - (self.len - at) as u64)
        {
            (self.failure, self.len) = (Some(error), 0);
        }
    }
}
