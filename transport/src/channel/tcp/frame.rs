//! Packets in a stream of bytes.
//!
//! ```text
//!   length (4) │ kind (1) │ zeros (3) │ two words (16) │ payload (length)        little-endian, with no padding
//! ```

use crate::channel::Header;

/// What comes before a payload.
pub(super) const HEAD: usize = 24;

/// The longest payload, which is a piece of a long message.
pub(super) const PIECE: usize = 256 << 10;

/// How much is asked of a socket when the next frame's length is unknown, or short.
const GULP: usize = 128 << 10;

pub(crate) fn encode(Header { kind, words }: Header, len: usize) -> [u8; HEAD] {
    debug_assert!(len <= PIECE);
    bytemuck::cast([len as u64 | u64::from(kind) << 32, words[0], words[1]].map(u64::to_le))
}

/// Bytes that no rank of this version sends.
#[derive(Debug, PartialEq)]
pub(crate) struct Garbled;

/// The header of the frame that starts `bytes`, and its whole length, once its head is there.
fn decode(bytes: &[u8]) -> Result<Option<(Header, usize)>, Garbled> {
    let Some(&head) = bytes.first_chunk::<HEAD>() else { return Ok(None) };
    let [first, words @ ..] = bytemuck::cast::<_, [u64; 3]>(head).map(u64::from_le);
    match (first as u32 as usize, first >> 32) {
        (len @ ..=PIECE, kind @ ..128) => Ok(Some((Header { kind: kind as u8, words }, HEAD + len))),
        _ => Err(Garbled),
    }
}

/// How many bytes to read behind the unfinished frame in `input`. A long one is read up to the next head and no further,
/// so that [`drain`] has next to nothing to move.
pub(crate) fn appetite(input: &[u8]) -> usize {
    match decode(input) {
        Ok(Some((_, len))) if len > GULP / 2 => len - input.len() + HEAD,
        _ => GULP,
    }
}

/// Delivers the whole frames of `input`, and leaves the rest there.
pub(crate) fn drain(input: &mut Vec<u8>, mut deliver: impl FnMut(Header, &[u8])) -> Result<(), Garbled> {
    let mut rest = &input[..];
    while let Some((header, len)) = decode(rest)?
        && let Some((frame, after)) = rest.split_at_checked(len)
    {
        deliver(header, &frame[HEAD..]);
        rest = after;
    }
    input.drain(..input.len() - rest.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    type Packets = Vec<(Header, Vec<u8>)>;

    fn written(packets: &Packets) -> Vec<u8> {
        let frames = packets.iter().map(|(header, payload)| [&encode(*header, payload.len())[..], payload].concat());
        frames.collect::<Vec<_>>().concat()
    }

    /// Feeds `stream` as a socket would, in reads of chance lengths. Gives the packets, and the bytes left over.
    fn read(mut stream: &[u8], seed: u64) -> (Packets, Result<usize, Garbled>) {
        let (mut random, mut input, mut packets) = (fastrand::Rng::with_seed(seed), Vec::new(), Vec::new());
        while !stream.is_empty() {
            let most = appetite(&input).min(stream.len()).min(1 << random.u32(..20));
            input.extend(stream.split_off(..random.usize(1..=most)).unwrap());
            assert!(input.len() <= PIECE + 2 * HEAD);
            if let Err(garbled) = drain(&mut input, |header, payload| packets.push((header, payload.to_vec()))) {
                return (packets, Err(garbled));
            }
        }
        (packets, Ok(input.len()))
    }

    fn packets() -> impl Strategy<Value = Packets> {
        let len = prop_oneof![8 => 0..40usize, 1 => 0..=PIECE, 1 => Just(PIECE)];
        let packet = (0..128u8, any::<[u64; 2]>(), len).prop_map(|(kind, words, len)| {
            let mut payload = vec![0; len];
            fastrand::Rng::with_seed(words[0]).fill(&mut payload);
            (Header { kind, words }, payload)
        });
        vec(packet, 1..8)
    }

    #[test]
    fn a_head_that_no_rank_writes_is_refused() {
        for first in [PIECE as u64 + 1, u32::MAX.into(), 128 << 32, 1 << 40, 1 << 63] {
            assert_eq!(read(bytemuck::bytes_of(&[first.to_le(), 0, 0]), 0), (Vec::new(), Err(Garbled)));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn packets_survive_however_the_stream_is_cut(packets in packets(), seed: u64) {
            prop_assert!(read(&written(&packets), seed) == (packets, Ok(0)));
        }

        #[test]
        fn only_what_a_damaged_stream_holds_is_delivered(packets in packets(), damage in vec((0..200usize, any::<u8>()), 1..6), seed: u64) {
            let mut stream = written(&packets);
            let len = stream.len();
            damage.into_iter().for_each(|(at, byte)| stream[at % len] = byte);
            let (delivered, left) = read(&stream, seed);
            let consumed = written(&delivered);
            prop_assert!(stream.starts_with(&consumed));
            prop_assert!(left.ok().is_none_or(|left| consumed.len() + left == len));
        }
    }
}
