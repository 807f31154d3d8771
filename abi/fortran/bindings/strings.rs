//! Fortran's strings have a length and are padded with blanks, where C's have a terminator.

use std::{ptr, slice};

use super::c;
use super::sentinel::Sentinel;

/// Without the blanks at its end.
pub(super) unsafe fn text<'a>(start: *const u8, len: usize) -> &'a [u8] {
    // SAFETY: the module's contract.
    let all = if len == 0 { &[] } else { unsafe { slice::from_raw_parts(start, len) } };
    &all[..all.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
}

/// Without those at either end.
pub(super) unsafe fn word<'a>(start: *const u8, len: usize) -> &'a [u8] {
    // SAFETY: the module's contract.
    let text = unsafe { text(start, len) };
    &text[text.iter().take_while(|&&byte| byte == b' ').count()..]
}

pub(super) fn terminated(text: &[u8]) -> Vec<u8> {
    [text, &[0]].concat()
}

/// A string that C may set. What does not fit in Fortran's variable is cut off.
pub(super) struct TextOut {
    start: *mut u8,
    len: usize,
    /// It has no terminator until C writes one.
    written: Vec<u8>,
}

impl TextOut {
    pub unsafe fn new(start: *mut u8, len: usize) -> TextOut {
        // No other string of C's is as long.
        TextOut { start, len, written: vec![b' '; c::MAX_LIBRARY_VERSION_STRING as usize] }
    }

    pub fn ptr(&mut self) -> *mut u8 {
        self.written.as_mut_ptr()
    }
}

impl Drop for TextOut {
    fn drop(&mut self) {
        if let Some(end) = self.written.iter().position(|&byte| byte == 0) {
            // SAFETY: the promise of `new`.
            unsafe {
                self.start.write_bytes(b' ', self.len);
                self.start.copy_from_nonoverlapping(self.written.as_ptr(), end.min(self.len));
            }
        }
    }
}

/// The room for a string, which becomes the room that it needs. C counts the terminator in both.
pub(super) struct Room(*mut i32, i32);

impl Room {
    pub unsafe fn new(place: *mut i32) -> Room {
        // SAFETY: the module's contract.
        let room = unsafe { place.read() };
        Room(place, room.saturating_add((room > 0).into()))
    }

    pub fn ptr(&mut self) -> *mut i32 {
        &raw mut self.1
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        // SAFETY: the promise of `new`.
        unsafe { self.0.write(self.1 - i32::from(self.1 > 0)) }
    }
}

/// A list of C's strings, which a null pointer ends.
#[derive(Default)]
pub(super) struct Words {
    words: Vec<Vec<u8>>,
    pointers: Vec<*mut u8>,
}

impl<'a> FromIterator<&'a [u8]> for Words {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(words: I) -> Words {
        Words { words: words.into_iter().map(terminated).collect(), pointers: Vec::new() }
    }
}

impl Words {
    pub unsafe fn commands(first: *mut u8, len: usize, count: usize) -> Words {
        // SAFETY: the module's contract.
        (0..count).map(|index| unsafe { word(first.add(index * len), len) }).collect()
    }

    /// A program's arguments, or `MPI_ARGV_NULL`.
    pub unsafe fn arguments(first: *mut u8, len: usize) -> Words {
        // SAFETY: the module's contract.
        if Sentinel::Argv.is(first) { Words::default() } else { unsafe { Words::until_blank(first, len, 1) } }
    }

    /// Takes every `step`th string.
    unsafe fn until_blank(first: *mut u8, len: usize, step: usize) -> Words {
        // SAFETY: the module's contract; nothing is read beyond the blank one.
        (0..).map(|index| unsafe { word(first.add(index * step * len), len) }).take_while(|it| !it.is_empty()).collect()
    }

    pub fn ptr(&mut self) -> *mut u8 {
        self.pointers = self.words.iter_mut().map(|word| word.as_mut_ptr()).chain([ptr::null_mut()]).collect();
        self.pointers.as_mut_ptr().cast()
    }
}

/// The arguments of several programs, which are the rows of an array; or `MPI_ARGVS_NULL`.
pub(super) struct Lists {
    lists: Vec<Words>,
    pointers: Vec<*mut u8>,
}

impl Lists {
    pub unsafe fn new(first: *mut u8, len: usize, count: usize) -> Lists {
        let row = |row: usize| match Sentinel::Argvs.is(first) {
            true => Words::default(),
            // SAFETY: the module's contract.
            false => unsafe { Words::until_blank(first.add(row * len), len, count) },
        };
        Lists { lists: (0..count).map(row).collect(), pointers: Vec::new() }
    }

    pub fn ptr(&mut self) -> *mut u8 {
        self.pointers = self.lists.iter_mut().map(Words::ptr).collect();
        self.pointers.as_mut_ptr().cast()
    }
}
