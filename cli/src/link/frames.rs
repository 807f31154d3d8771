//! The bytes on a link: the agent's greeting, then frames of a four-byte little-endian length and a postcard message.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::VERSION;

/// Starts the greeting. The version follows, as four little-endian bytes. No banner holds a NUL.
const MAGIC: &[u8] = b"\0ironrail agent\0";

/// Far more than a command line and an environment can be.
const MAX_FRAME_LEN: usize = 64 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FrameError {
    #[error(
        "its Ironrail speaks version {0} of the agent protocol and ours speaks {VERSION}; install the same on both"
    )]
    Version(u32),
    #[error("the connection carried something other than the agent protocol; does the remote shell alter binary data?")]
    Garbled,
}

pub fn greeting() -> Vec<u8> {
    [MAGIC, &VERSION.to_le_bytes()].concat()
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).expect("the protocol's types can all be serialised");
    let len = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&len.to_le_bytes());
    frame
}

/// Bytes that have arrived and are not yet decoded.
#[derive(Default)]
pub struct Decoder {
    bytes: Vec<u8>,
    consumed: usize,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.consumed));
        self.bytes.extend_from_slice(bytes);
    }

    /// Discards whatever precedes the greeting, and says whether the greeting has come.
    pub fn take_greeting(&mut self) -> Result<bool, FrameError> {
        let len = MAGIC.len() + 4;
        while let Some(window) = self.bytes[self.consumed..].get(..len) {
            if let Some((MAGIC, &version)) = window.split_last_chunk() {
                self.consumed += len;
                let version = u32::from_le_bytes(version);
                return if version == VERSION { Ok(true) } else { Err(FrameError::Version(version)) };
            }
            self.consumed += 1;
        }
        Ok(false)
    }

    /// The next message, if all of it has arrived.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<Option<T>, FrameError> {
        let Some((&len, rest)) = self.bytes[self.consumed..].split_first_chunk() else { return Ok(None) };
        let len = u32::from_le_bytes(len) as usize;
        if len > MAX_FRAME_LEN {
            return Err(FrameError::Garbled);
        }
        let Some(body) = rest.get(..len) else { return Ok(None) };
        self.consumed += 4 + len;
        match postcard::take_from_bytes(body) {
            Ok((message, [])) => Ok(Some(message)),
            _ => Err(FrameError::Garbled),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::link::protocol::{Order, Report, Stream};

    #[test]
    fn another_version_is_refused() {
        let mut decoder = Decoder::default();
        decoder.push(&[MAGIC, &77u32.to_le_bytes()].concat());
        assert_eq!(decoder.take_greeting(), Err(FrameError::Version(77)));
    }

    #[test]
    fn text_is_not_a_frame() {
        let mut decoder = Decoder::default();
        decoder.push(b"Welcome");
        assert_eq!(decoder.take::<Report>(), Err(FrameError::Garbled));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn messages_survive_banners_and_fragmentation(
            banner in vec(any::<u8>(), 0..100),
            outputs in vec((any::<u32>(), vec(any::<u8>(), 0..300)), 0..5),
            piece in 1..50usize,
        ) {
            let sent: Vec<_> =
                outputs.into_iter().map(|(rank, bytes)| Report::Output { rank, stream: Stream::Err, bytes }).collect();
            let stream = [banner, greeting(), sent.iter().flat_map(encode).collect()].concat();
            let (mut decoder, mut greeted, mut received) = (Decoder::default(), false, Vec::<Report>::new());
            for bytes in stream.chunks(piece) {
                decoder.push(bytes);
                greeted = greeted || decoder.take_greeting().unwrap();
                while greeted && let Some(report) = decoder.take().unwrap() {
                    received.push(report);
                }
            }
            prop_assert!(greeted);
            prop_assert_eq!(received, sent);
        }

        #[test]
        fn a_whole_frame_is_decoded_or_refused(body in vec(0..8u8, 0..12)) {
            let mut decoder = Decoder::default();
            decoder.push(&[&(body.len() as u32).to_le_bytes()[..], &body].concat());
            prop_assert_ne!(decoder.take::<Order>(), Ok(None));
        }
    }
}
