//! Short gets, read together with the gaps between them. That needs nothing of the target's CPU.
//!
//! ```text
//!   target    ..aa.bbb....c................................dd..
//!   reads       └──────────┘                               └┘
//!   stage     aa.bbb....cdd      ──▶ each get's own buffer
//! ```

use std::ptr;

use ironrail_datatype::{Buffer, Hold, copy_short};
use ironrail_transport::remote::{Handle, Port, Target};
use slab::Slab;

use super::desk::{Desk, Step};
use super::lane::Books;
use super::ledger::Period;
use super::operation::copy_failed;
use super::schedule::Block;
use crate::site::bytes_at;

/// Reading a gap of up to this many bytes is cheaper than another read. It is less than a page, so every page that a
/// read touches holds a wanted byte.
const WIDEST_GAP: u64 = 512;
/// The transport copies reads of up to this length through memory that is registered already.
const LONGEST_READ: u64 = 16 << 10;
const MOST_BLOCKS: usize = 1024;
const MOST_BYTES: usize = 64 << 10;
const MOST_IN_FLIGHT: usize = 8;

struct Gathering {
    /// Once they have been dispatched, their addresses are offsets in the stage.
    blocks: Vec<Block>,
    bytes: usize,
    layouts: Vec<Hold>,
    handle: Handle,
    /// The earliest of the blocks' periods.
    period: Period,
    stage: Vec<u8>,
    unfinished_reads: usize,
    has_failed: bool,
}

#[derive(Default)]
pub(super) struct Gets {
    filling: Option<Gathering>,
    in_flight: Slab<Gathering>,
    /// Kept for their allocations.
    spare_blocks: Vec<Block>,
    spans: Vec<(u64, usize)>,
}

impl Gets {
    /// # Safety
    /// The block's datatype is alive now, its buffer is lent until its period is left, and `handle` covers it.
    #[inline]
    pub unsafe fn add(
        &mut self,
        books: &mut Books,
        desk: &mut Desk,
        port: &mut Port<'_>,
        handle: &Handle,
        block: Block,
    ) {
        let fits = |it: &Gathering| it.blocks.len() < MOST_BLOCKS && it.bytes < MOST_BYTES && it.handle == *handle;
        if !self.filling.as_ref().is_some_and(fits) {
            self.dispatch(books, desk, port);
        }
        let gathering = self.filling.get_or_insert_with(|| Gathering {
            blocks: std::mem::take(&mut self.spare_blocks),
            bytes: 0,
            layouts: Vec::new(),
            handle: *handle,
            period: books.lent.enter(block.period),
            stage: Vec::new(),
            unfinished_reads: 0,
            has_failed: false,
        });
        if block.period < gathering.period {
            let later = std::mem::replace(&mut gathering.period, books.lent.enter(block.period));
            books.lent.leave(later);
        }
        // The blocks of one layout come one after the other, and need one hold.
        let continues = |last: &Block| last.here.base() == block.here.base() && last.offset + last.len == block.offset;
        if block.here.contiguous().is_none() && !gathering.blocks.last().is_some_and(continues) {
            // SAFETY: the caller's promise.
            gathering.layouts.push(unsafe { block.here.hold() });
        }
        gathering.bytes += block.len;
        gathering.blocks.push(block);
    }

    /// Starts the reads for the blocks so far, and says whether there were any.
    #[inline]
    pub fn dispatch(&mut self, books: &mut Books, desk: &mut Desk, port: &mut Port<'_>) -> bool {
        self.filling.take().map(|gathering| self.read(gathering, books, desk, port)).is_some()
    }

    pub fn on_read(&mut self, books: &mut Books, desk: &mut Desk, key: usize, succeeded: bool) {
        let gathering = &mut self.in_flight[key];
        gathering.unfinished_reads -= 1;
        gathering.has_failed |= !succeeded;
        if gathering.unfinished_reads == 0 {
            self.spare_blocks = self.in_flight.remove(key).deliver(books, desk);
        }
    }

    #[inline]
    pub fn is_gathering(&self) -> bool {
        self.filling.is_some()
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.in_flight.len() >= MOST_IN_FLIGHT
    }

    fn read(&mut self, mut gathering: Gathering, books: &mut Books, desk: &mut Desk, port: &mut Port<'_>) {
        let len = plan(&mut gathering.blocks, &mut self.spans);
        if gathering.blocks.len() > self.spans.len() {
            port.count("rma.merged_blocks", (gathering.blocks.len() - self.spans.len()) as u64);
        }
        gathering.stage = desk.spares.pop().unwrap_or_default();
        gathering.stage.reserve(len);
        let mut stage = gathering.stage.as_mut_ptr();
        if let Some(neighbour) = &desk.site.seat(books.rank).neighbour {
            let iovec =
                |&(at, iov_len): &(u64, _)| libc::iovec { iov_base: ptr::without_provenance_mut(at as _), iov_len };
            let there = &mut desk.lists[0];
            there.clear();
            there.extend(self.spans.iter().map(iovec));
            // SAFETY: the stage has room for the spans.
            let outcome =
                unsafe { neighbour.read_list(there, &[libc::iovec { iov_base: stage.cast(), iov_len: len }]) };
            gathering.has_failed = outcome.is_err();
            books.note(outcome.map_err(|cause| copy_failed(desk.site.seat(books.rank).peer, &cause)));
            self.spare_blocks = gathering.deliver(books, desk);
            return;
        }
        let target = Target { peer: books.peer, handle: gathering.handle };
        gathering.unfinished_reads = self.spans.len();
        let key = self.in_flight.insert(gathering);
        for &(address, len) in &self.spans {
            let token = desk.step(books.rank, Step::Read(key));
            // SAFETY: the stage has room for the spans, and stays until each token has come back.
            unsafe { port.get(target, bytes_at(address, len), Buffer::bytes(stage, len), Some(token)) };
            stage = stage.wrapping_add(len);
        }
    }
}

impl Gathering {
    /// Copies each block from the stage to its buffer, and gives back the emptied list.
    fn deliver(mut self, books: &mut Books, desk: &mut Desk) -> Vec<Block> {
        for Block { address, len, here, offset, .. } in self.blocks.drain(..).filter(|_| !self.has_failed) {
            // SAFETY: the reads have filled the stage, and the buffer is lent until its period is left.
            unsafe {
                let from = self.stage.as_ptr().add(address as usize);
                match here.contiguous() {
                    Some(to) => copy_short(from, to.add(offset), len),
                    None => here.unpack(offset, from, len),
                }
            }
        }
        books.lent.leave(self.period);
        desk.recycle(self.stage);
        self.blocks
    }
}

/// Lists spans that cover the blocks, and makes each block's address its offset among them. Gives their total length.
fn plan(blocks: &mut [Block], spans: &mut Vec<(u64, usize)>) -> usize {
    blocks.sort_unstable_by_key(|block| block.address);
    spans.clear();
    let mut total = 0;
    for block in blocks {
        let end = block.address + block.len as u64;
        let is_close = |&(start, len): &(u64, usize)| {
            block.address <= start + len as u64 + WIDEST_GAP && end - start <= LONGEST_READ
        };
        if !spans.last().is_some_and(is_close) {
            spans.push((block.address, 0));
        }
        let (start, len) = spans.last_mut().expect("there is one now");
        let before = total - *len;
        *len = (*len).max((end - *start) as usize);
        total = before + *len;
        block.address = before as u64 + (block.address - *start);
    }
    total
}
