//! Mappings and child processes for tests.
#![allow(dead_code, reason = "each test program uses a part")]

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::ptr::null_mut;

pub fn page() -> usize {
    // SAFETY: the function has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Private anonymous pages between two guard pages, which keep the kernel from merging them with a neighbour.
pub struct Pages {
    start: usize,
    count: usize,
}

impl Pages {
    pub fn new(count: usize) -> Self {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new mapping disturbs nothing.
        let guard = unsafe { libc::mmap(null_mut(), (count + 2) * page(), libc::PROT_NONE, flags, -1, 0) };
        assert_ne!(guard, libc::MAP_FAILED);
        let pages = Self { start: guard.expose_provenance() + page(), count };
        pages.overlay(0..count);
        pages
    }

    pub fn at(&self, index: usize) -> *mut u8 {
        assert!(index <= self.count);
        std::ptr::with_exposed_provenance_mut(self.start + index * page())
    }

    pub fn fill(&self, pages: Range<usize>, byte: u8) {
        assert!(pages.end <= self.count);
        // SAFETY: the pages are ours.
        unsafe { self.at(pages.start).write_bytes(byte, pages.len() * page()) }
    }

    pub fn first_byte(&self, index: usize) -> u8 {
        // SAFETY: the page is ours.
        unsafe { self.at(index).read_volatile() }
    }

    fn map(&self, pages: Range<usize>, placement: i32) -> bool {
        let (start, flags) = (self.at(pages.start).cast(), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | placement);
        // SAFETY: the pages are ours, or `placement` forbids replacing them.
        unsafe { libc::mmap(start, pages.len() * page(), libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) == start }
    }

    pub fn overlay(&self, pages: Range<usize>) {
        assert!(self.map(pages, libc::MAP_FIXED));
    }

    /// Maps pages again if they are unmapped.
    pub fn fill_hole(&self, pages: Range<usize>) -> bool {
        self.map(pages, libc::MAP_FIXED_NOREPLACE)
    }

    pub fn unmap(&self, pages: Range<usize>) {
        // SAFETY: the pages are ours.
        assert_eq!(unsafe { libc::munmap(self.at(pages.start).cast(), pages.len() * page()) }, 0);
    }

    pub fn unmap_and_map(&self, pages: Range<usize>) {
        self.unmap(pages.clone());
        assert!(self.fill_hole(pages));
    }

    pub fn advise(&self, pages: Range<usize>, advice: i32) {
        // SAFETY: the pages are ours.
        assert_eq!(unsafe { libc::madvise(self.at(pages.start).cast(), pages.len() * page(), advice) }, 0);
    }

    pub fn make_read_only(&self) {
        self.protect(libc::PROT_READ);
    }

    pub fn make_writable(&self) {
        self.protect(libc::PROT_READ | libc::PROT_WRITE);
    }

    fn protect(&self, protection: i32) {
        // SAFETY: the pages are ours.
        assert_eq!(unsafe { libc::mprotect(self.at(0).cast(), self.count * page(), protection) }, 0);
    }

    /// Moves pages with `mremap`, and maps new ones where they were.
    pub fn move_to(&self, pages: Range<usize>, to: *mut u8) {
        let (len, flags) = (pages.len() * page(), libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // SAFETY: both ranges are the test's.
        assert_eq!(unsafe { libc::mremap(self.at(pages.start).cast(), len, len, flags, to) }, to.cast());
        assert!(self.fill_hole(pages));
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the pages and their guards are ours.
        unsafe { libc::munmap(self.at(0).wrapping_sub(page()).cast(), (self.count + 2) * page()) };
    }
}

/// Runs `body` in a forked child, and checks that it did not panic or crash.
pub fn in_forked_child(body: impl FnOnce()) {
    // SAFETY: the child runs only `body`, and leaves without unwinding into the test harness.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::_exit(catch_unwind(AssertUnwindSafe(body)).is_err().into());
        }
        let mut status = -1;
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        assert_eq!(status, 0, "the child failed");
    }
}

/// Runs the calling test's `body` in a process of its own, where no other test maps, unmaps or pins memory.
pub fn alone(body: impl FnOnce()) {
    const VARIABLE: &str = "VERBS_TEST_ALONE";
    if std::env::var_os(VARIABLE).is_some() {
        return body();
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .env(VARIABLE, "1")
        .output()
        .unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains("1 passed"), "{}\n{stdout}\n{stderr}", output.status);
}
