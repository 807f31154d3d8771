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
    /// `None` before the first record, and after a failure.
    window: Option<MmapMut>,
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
        Journal { file, window: None, at: 0, vacant: 0, originals: Originals::default(), end: 0 }
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.window.as_ref().is_some_and(|window| self.at + LONGEST_ENTRY <= window.len())
    }

    /// Maps the next window, unless the file would exceed `limit` bytes.
    #[cold]
    pub fn move_on(&mut self, limit: u64) -> io::Result<()> {
        // Empty wide halves change nothing, and zeros would end the file.
        while self.window.as_ref().is_some_and(|window| self.at < window.len()) {
            self.push(Record { code: record::WIDE, ..Record::default() }.narrow());
        }
        (self.window, self.vacant) = (None, 0);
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
        let window = unsafe { MmapOptions::new().offset(self.end).len(len).map_mut(&self.file) }?;
        _ = window.advise(Advice::PopulateWrite);
        (self.window, self.at, self.end) = (Some(window), 0, end);
        Ok(())
    }

    /// There must be [room](Self::has_room).
    #[inline(always)]
    pub fn append(&mut self, record: Record) -> Mark {
        if let Some(wide) = record.wide() {
            self.push(wide);
        }
        if record.code >= record::FIRST_CALL {
            self.originals.remember(record);
        }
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
        let at = self.at - record::LEN + self.vacant;
        if let Some(place) = self.window.as_mut().and_then(|window| window.get_mut(at..at + echo::LEN)) {
            place.copy_from_slice(&echo.to_le_bytes());
        }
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
        if let Some(place) = self.window.as_mut().and_then(|window| window.get_mut(at..at + record::LEN)) {
            place[..8].copy_from_slice(&one.to_le_bytes());
            compiler_fence(Ordering::Release);
            place[8..].copy_from_slice(&two.to_le_bytes());
        }
    }
}
