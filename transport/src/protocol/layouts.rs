//! Telling a peer where a buffer's gaps are, once.
//!
//! ```text
//!   │── Layout, Layout … ────────▶│  both put it on a shelf, under the next number
//!   │── Announce or Ask: number ─▶│
//!   │── Announce or Ask: number ─▶│  later transfers send only that
//! ```
//! Packets keep their order, and both shelves drop their oldest layouts by the same rule. So the sender always knows
//! what the receiver has, and never needs to ask or to be told.

use std::collections::VecDeque;

use ironrail_datatype::{Buffer, Datatype, Hold};

use super::Protocol;
use super::outbox::{Outgoing, Step};
use super::wire::{Packet, Place};
use crate::channel::{Acceptance, Channels, Urgency};
use crate::team::PeerId;

/// The most layouts on a shelf, and the most bytes that their wire forms have together. A longer one is never sent.
const SHELF_LAYOUTS: usize = 32;
const SHELF_BYTES: usize = 256 << 10;

/// The latest layouts that went one way between two peers. They are numbered from 1.
struct Shelf<T> {
    /// With the lengths of their wire forms.
    entries: VecDeque<(T, usize)>,
    bytes: usize,
    dropped: u64,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), bytes: 0, dropped: 0 }
    }
}

impl<T> Shelf<T> {
    fn add(&mut self, layout: T, bytes: usize) -> u64 {
        self.entries.push_back((layout, bytes));
        self.bytes += bytes;
        while self.entries.len() > SHELF_LAYOUTS || self.bytes > SHELF_BYTES {
            self.bytes -= self.entries.pop_front().expect("an empty shelf is not too full").1;
            self.dropped += 1;
        }
        self.dropped + self.entries.len() as u64
    }

    fn find(&self, is_it: impl Fn(&T) -> bool) -> Option<u64> {
        self.entries.iter().position(|(layout, _)| is_it(layout)).map(|at| self.dropped + at as u64 + 1)
    }

    fn get(&self, number: u64) -> Option<&T> {
        self.entries.get(number.checked_sub(self.dropped + 1)?.try_into().ok()?).map(|(layout, _)| layout)
    }
}

/// The layouts that have passed between this process and one peer.
#[derive(Default)]
pub(super) struct Layouts {
    /// By their datatypes' ids.
    ours: Shelf<u64>,
    theirs: Shelf<Datatype>,
    /// A wire form for each [`Outgoing::Layout`] in the backlog.
    leaving: VecDeque<Vec<u8>>,
    arriving: Vec<u8>,
}

/// A buffer in a peer.
pub(super) struct Foreign {
    pub buffer: Buffer,
    /// The shelf may drop the layout meanwhile.
    _layout: Hold,
}

impl Protocol {
    /// Describes a buffer for the packet that is put in the peer's backlog next. `None` if its layout is too long.
    ///
    /// # Safety
    /// The buffer's datatype is alive.
    pub(super) unsafe fn describe(&mut self, to: PeerId, buffer: Buffer) -> Option<Place> {
        let address = buffer.base().expose_provenance() as u64;
        // SAFETY: the caller's promise.
        let Some(datatype) = (unsafe { buffer.datatype() }) else { return Some(Place { address, layout: 0 }) };
        let layouts = self.peers.get(to).layouts.get_or_insert_default();
        if let Some(layout) = layouts.ours.find(|&id| id == datatype.id()) {
            self.tally.layout_hits += 1;
            return Some(Place { address, layout });
        }
        let mut bytes = Vec::new();
        datatype.encode(&mut bytes);
        if bytes.len() > SHELF_BYTES {
            return None;
        }
        let layout = layouts.ours.add(datatype.id(), bytes.len());
        layouts.leaving.push_back(bytes);
        self.tally.layouts_sent += 1;
        self.enqueue(to, Outgoing::Layout { offset: 0 });
        Some(Place { address, layout })
    }

    /// Sends the next packet of the oldest layout that is waiting.
    pub(super) fn send_layout(&mut self, channels: &mut Channels, to: PeerId, offset: usize) -> Step {
        let peer = self.peers.get(to);
        let leaving = &mut peer.layouts.as_mut().expect("a layout is waiting").leaving;
        let (len, end) = (leaving[0].len(), leaving[0].len().min(offset + peer.limits.packet));
        let (header, part) = (Packet::Layout { len: len as u64 }.encode(), &leaving[0][offset..end]);
        // SAFETY: the channel gives room for the bytes that were asked for.
        let fill = |to: *mut u8| unsafe { to.copy_from_nonoverlapping(part.as_ptr(), part.len()) };
        if channels.try_send(peer.path, to, header, part.len(), Urgency::NextPoll, fill) == Acceptance::Refused {
            return Step::Refused;
        }
        if end < len {
            return Step::Then(Outgoing::Layout { offset: end });
        }
        leaving.pop_front();
        Step::Finished
    }

    /// Takes the next part of a layout of `len` bytes.
    pub(super) fn on_layout(&mut self, from: PeerId, len: usize, part: &[u8]) -> Option<()> {
        let layouts = self.peers.get(from).layouts.get_or_insert_default();
        layouts.arriving.extend_from_slice(part);
        if layouts.arriving.len() == len {
            layouts.theirs.add(Datatype::decode(&std::mem::take(&mut layouts.arriving)).ok()?, len);
        }
        (len <= SHELF_BYTES && layouts.arriving.len() < len).then_some(())
    }

    /// The buffer of `len` packed bytes that the packet in hand describes.
    pub(super) fn locate(&mut self, from: PeerId, Place { address, layout }: Place, len: usize) -> Option<Foreign> {
        let base = std::ptr::with_exposed_provenance_mut(address.try_into().ok()?);
        if layout == 0 {
            return Some(Foreign { buffer: Buffer::bytes(base, len), _layout: Hold::NONE });
        }
        let buffer = Buffer::with_len(base, len, self.peers.get(from).layouts.as_ref()?.theirs.get(layout)?).ok()?;
        // SAFETY: the datatype is on the shelf.
        Some(Foreign { buffer, _layout: unsafe { buffer.hold() } })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shelf_keeps_the_latest_layouts_within_both_bounds() {
        let mut shelf = Shelf::default();
        (1..=100).for_each(|number| assert_eq!(shelf.add(number, 10), number));
        assert_eq!(
            [0, 68, 69, 100, 101].map(|number| shelf.get(number).copied()),
            [None, None, Some(69), Some(100), None]
        );
        assert_eq!(shelf.add(101, SHELF_BYTES - 15), 101);
        assert_eq!([99, 100, 101].map(|number| shelf.find(|&it| it == number)), [None, Some(100), Some(101)]);
    }
}
