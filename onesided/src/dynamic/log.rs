//! A rank's record of what it has attached and detached, which origins read without its help.
//!
//! ```text
//!   control block:  Header { page, edition, len, check } ──▶ page: | Entry | Entry | Entry |       |
//! ```
//!
//! Entries are only added, so an origin reads just those that are new to it. A full page is written afresh, as the next
//! edition, with only the regions that remain. Readers race with that, and an adapter reads bytes in any order, so the
//! header and each entry have a checksum. Outgrown pages stay exposed, since an origin may be about to read one.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

use bytemuck::{Pod, Zeroable};
use ironrail_transport::Rank;
use ironrail_transport::remote::{Exposure, Handle, Pinning};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Window;
use crate::site::Site;

const LEAST_ENTRIES: usize = 64;
const ENTRY_WORDS: usize = size_of::<Entry>() / 8;
const HEADER_WORDS: usize = size_of::<Header>() / 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Attached,
    Detached,
}

/// All zeros until something is attached.
#[derive(Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub page: Handle,
    pub edition: u64,
    pub len: u64,
    check: u64,
}

impl Header {
    fn checksum(&self) -> u64 {
        xxh3_64_with_seed(bytemuck::bytes_of(&Header { check: 0, ..*self }), 0)
    }

    pub fn is_whole(&self) -> bool {
        self.check == self.checksum() || *self == Header::default()
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    pub handle: Handle,
    /// It also says which change this is.
    check: u64,
}

impl Entry {
    fn new(handle: Handle, change: Change, edition: u64) -> Entry {
        Entry { handle, check: xxh3_64_with_seed(bytemuck::bytes_of(&handle), edition << 1 | change as u64) }
    }

    /// `None` if it is torn, or of another edition.
    pub fn change(&self, edition: u64) -> Option<Change> {
        [Change::Attached, Change::Detached]
            .into_iter()
            .find(|&it| Entry::new(self.handle, it, edition).check == self.check)
    }
}

/// A header, and then how often its rank has detached. `None` if they are not mapped here.
pub(super) fn near_words(site: &Site, rank: Rank) -> Option<(&[AtomicU64; HEADER_WORDS], &AtomicU64)> {
    let control = site.seat(rank).near_control;
    // SAFETY: the site keeps the block mapped, and this aligned part of it is used only atomically.
    let words: &[AtomicU64; HEADER_WORDS + 1] =
        (!control.is_null()).then(|| unsafe { &*control.add(site.control.header).cast() })?;
    Some((words.first_chunk()?, words.last()?))
}

#[derive(Default)]
pub(super) struct Log {
    /// The last is the one in use. Each exposure is dropped before its memory.
    pages: Vec<(Exposure, Vec<AtomicU64>)>,
    header: Header,
}

impl Log {
    /// Makes room to attach one more region, and then to detach all, so that detaching cannot fail.
    pub fn reserve(
        &mut self,
        window: &Window,
        regions: impl ExactSizeIterator<Item = Handle>,
        pinning: Pinning,
    ) -> ironrail_transport::Result<()> {
        let room = self.header.page.len() / size_of::<Entry>();
        if self.header.len as usize + regions.len() + 2 <= room {
            return Ok(());
        }
        // With a quarter free, the rewriting takes constant time for each change.
        let wanted = (3 * regions.len()).max(LEAST_ENTRIES);
        if wanted > room {
            let words: Vec<AtomicU64> = (0..wanted.max(2 * room) * ENTRY_WORDS).map(|_| 0.into()).collect();
            // SAFETY: the words stay where they are until the exposure has been dropped.
            let exposure =
                unsafe { window.endpoint.expose(words.as_ptr().cast_mut().cast(), 8 * words.len(), pinning) }?;
            self.header.page = exposure.handle();
            self.pages.push((exposure, words));
        }
        (self.header.edition, self.header.len) = (self.header.edition + 1, 0);
        regions.for_each(|handle| self.write(Change::Attached, handle));
        self.publish(&window.site);
        Ok(())
    }

    pub fn append(&mut self, site: &Site, change: Change, handle: Handle) {
        self.write(change, handle);
        self.publish(site);
        if let (Change::Detached, Some((_, detachments))) = (change, near_words(site, site.me())) {
            detachments.fetch_add(1, SeqCst);
        }
    }

    fn write(&mut self, change: Change, handle: Handle) {
        let (_, page) = self.pages.last().expect("room was reserved");
        let words = &page[self.header.len as usize * ENTRY_WORDS..][..ENTRY_WORDS];
        store(words, &Entry::new(handle, change, self.header.edition));
        self.header.len += 1;
    }

    fn publish(&mut self, site: &Site) {
        self.header.check = self.header.checksum();
        store(near_words(site, site.me()).expect("a rank maps its own control block").0, &self.header);
        fence(SeqCst);
    }
}

fn store<T: Pod>(words: &[AtomicU64], value: &T) {
    let values: &[u64] = bytemuck::cast_slice(std::slice::from_ref(value));
    words.iter().zip(values).for_each(|(word, &value)| word.store(value, Relaxed));
}
