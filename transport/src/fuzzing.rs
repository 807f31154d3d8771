//! What the fuzzer calls, since the decoders are private.

use crate::channel::Header;
use crate::channel::tcp::frame;
use crate::channel::ud::reliable::format::{Preamble, Record};
use crate::protocol::wire::{Announcement, Ask, Packet};
use crate::remote::emulation;

/// Reads bytes as a TCP stream and as a datagram. It panics if what a decoder accepts does not survive being encoded again.
pub fn read_wire(bytes: &[u8]) {
    let (mut rest, mut again) = (bytes.to_vec(), Vec::new());
    let framed = frame::drain(&mut rest, |header, payload| {
        again.extend(frame::encode(header, payload.len()).iter().chain(payload));
        read_packet(header, payload);
    });
    if framed.is_ok() {
        assert!(frame::appetite(&rest) > 0);
        assert_eq!([again, rest].concat(), bytes);
    }
    if let Some((_, segment)) = Preamble::parse(bytes) {
        assert!(Record::read_all(segment, &mut read_packet).unwrap_or(0) <= segment.len());
    }
}

fn read_packet(header: Header, payload: &[u8]) {
    if let Some(header) = Packet::decode(header).map(Packet::encode) {
        assert_eq!(Packet::decode(header).map(Packet::encode), Some(header));
    }
    if let Some(header) = emulation::Packet::decode(header).map(emulation::Packet::encode) {
        assert_eq!(emulation::Packet::decode(header).map(emulation::Packet::encode), Some(header));
    }
    if let Some(encoded) = Announcement::decode(payload).map(Announcement::encode) {
        assert!(Announcement::decode(encoded.bytes()).is_some_and(|again| again.encode().bytes() == encoded.bytes()));
    }
    if let Some(ask) = Ask::decode(payload) {
        assert_eq!(ask.encode(), payload);
    }
}
