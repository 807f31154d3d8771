//! The bytes of one work request: a header, then any number of packets.
//!
//! ```text
//! | checksum 8 | sequence 2 | len 2 | receipt 12 |   | kind 1 | - 1 | len 2 | words 16 | payload, padded to 4 | ...
//! ```
//! Rings and the shared receive queue carry the same frames. Only rings need the checksum.

use bytemuck::{Pod, Zeroable};

use crate::channel::Header;

/// The longest frame, and so the size of each buffer: a whole number of packets at any MTU.
pub(super) const MAX_FRAME: usize = 8192;

pub(super) const FRAME_HEADER: usize = size_of::<FrameHeader>();
const PACKET_HEADER: usize = size_of::<PacketHeader>();
pub(super) const MAX_PAYLOAD: usize = MAX_FRAME - FRAME_HEADER - PACKET_HEADER;

/// How far the peer may go. The counts only grow, and wrap, so a receipt can be lost, repeated or overtaken.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Receipt {
    /// How many frames it may have sent to the shared receive queue in all.
    pub sends: u32,
    /// How many lines of its ring have been consumed.
    pub lines: u32,
    /// Its window of credits. With none, it must ask for each.
    pub window: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct FrameHeader {
    pub checksum: u64,
    /// The low bits of the frame's number among all from this sender to this receiver.
    pub sequence: u16,
    /// Of the whole frame.
    pub len: u16,
    pub receipt: Receipt,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct PacketHeader {
    kind: u8,
    unused: u8,
    len: u16,
    words: [u64; 2],
}

/// The room in a frame that a packet with this much payload takes.
pub(super) const fn packet_size(len: usize) -> usize {
    PACKET_HEADER + len.next_multiple_of(4)
}

/// Writes a packet's header, and returns where its payload goes.
///
/// # Safety
/// `at` must be valid for writing [`packet_size`] bytes.
#[inline]
pub(super) unsafe fn start_packet(at: *mut u8, header: Header, len: usize) -> *mut u8 {
    let header = PacketHeader { kind: header.kind, unused: 0, len: len as u16, words: header.words };
    // SAFETY: the caller's promise.
    unsafe {
        at.cast::<PacketHeader>().write_unaligned(header);
        at.add(PACKET_HEADER)
    }
}

/// Covers all of a frame but the checksum itself. `stamp` differs for each frame that a ring ever carries, so what an
/// earlier lap left behind never passes.
#[inline]
pub(super) fn checksum(frame: &[u8], stamp: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&frame[size_of::<u64>()..]) ^ stamp
}

/// Splits off a frame's header.
#[inline]
pub(super) fn open(frame: &[u8]) -> Option<(FrameHeader, &[u8])> {
    let (header, packets) = frame.split_at_checked(FRAME_HEADER)?;
    Some((bytemuck::pod_read_unaligned(header), packets))
}

/// Splits off the first packet: its header, its payload, and the packets after it. `None` if it is cut short.
#[inline]
pub(super) fn next_packet(packets: &[u8]) -> Option<(Header, &[u8], &[u8])> {
    let PacketHeader { kind, len, words, .. } = bytemuck::pod_read_unaligned(packets.get(..PACKET_HEADER)?);
    let (packet, rest) = packets.split_at_checked(packet_size(len.into()))?;
    Some((Header { kind, words }, &packet[PACKET_HEADER..][..len.into()], rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_fits_the_smallest_useful_inline_limit_and_the_longest_payload_fills_a_frame() {
        assert_eq!(FRAME_HEADER + packet_size(8), 52);
        assert_eq!(FRAME_HEADER + packet_size(MAX_PAYLOAD), MAX_FRAME);
    }

    #[test]
    fn a_packet_that_is_cut_short_is_refused() {
        let header = Header { kind: 7, words: [u64::MAX, 3] };
        let mut bytes = [0; packet_size(5)];
        // SAFETY: `bytes` has the packet's size.
        unsafe { start_packet(bytes.as_mut_ptr(), header, 5).copy_from(b"hello".as_ptr(), 5) };
        assert_eq!(next_packet(&bytes), Some((header, &b"hello"[..], &[][..])));
        assert!((0..bytes.len()).all(|len| next_packet(&bytes[..len]).is_none()));
    }
}
