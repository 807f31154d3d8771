//! The packets that carry updates to a target's engine. Each request stands alone, so the target needs no datatype.
//!
//! ```text
//! word:     | action (2 bytes) | stretches (2) | flags (1) |
//! request:  | stretches | operands, packed | the value to compare with |
//! answer:   | old values, packed, if the request fetches |
//! ```

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use ironrail_transport::remote::MAX_PACKET;

use super::action::{Action, ELEMENT, Effect};

/// A request ends with the element that takes it past this. That adds at most two stretches and two values.
const FULL: usize = MAX_PACKET - 2 * (size_of::<Stretch>() + ELEMENT);

const _: () = assert!(MAX_PACKET <= u16::MAX as usize);

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Flags: u8 {
        /// It is an answer, which says that its request and all before it have been applied.
        const ANSWER = 1;
        const ASKS = 1 << 1;
        const FETCHES = 1 << 2;
        /// The origin has more to send when it is answered, so its helper should be woken.
        const PRESSES = 1 << 3;
        /// One of the requests that an answer covers lay outside the window, and was skipped.
        const REFUSED = 1 << 4;
        /// One of them was given up at a range that a failed rank may hold.
        const STRANDED = 1 << 5;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Head {
    pub action: [u8; 2],
    pub stretches: u16,
    pub flags: Flags,
}

impl Head {
    pub fn to_word(self) -> u64 {
        let ([a, b], [c, d]) = (self.action, self.stretches.to_le_bytes());
        u64::from_le_bytes([a, b, c, d, self.flags.bits(), 0, 0, 0])
    }

    pub fn from_word(word: u64) -> Head {
        let [a, b, c, d, flags, ..] = word.to_le_bytes();
        Head { action: [a, b], stretches: u16::from_le_bytes([c, d]), flags: Flags::from_bits_retain(flags) }
    }
}

/// `count` runs of `len` bytes, `stride` apart.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Stretch {
    address: u64,
    stride: i32,
    len: u16,
    count: u16,
}

impl Stretch {
    fn run(&self, index: u16) -> usize {
        (self.address as usize).wrapping_add_signed(self.stride as isize * index as isize)
    }

    /// Takes in a run if it continues the pattern.
    fn extend(&mut self, address: usize, len: usize) -> bool {
        if self.count == 1 {
            self.stride = (address.wrapping_sub(self.address as usize) as isize).try_into().unwrap_or(0);
        }
        let fits = len == usize::from(self.len) && address == self.run(self.count);
        self.count += u16::from(fits);
        fits
    }
}

/// Lists as many of `runs` as one request has room for, in whole elements of `size` bytes. Gives their length.
pub(super) fn describe(runs: impl Iterator<Item = (usize, usize)>, size: usize, stretches: &mut Vec<Stretch>) -> usize {
    stretches.clear();
    let mut len = 0usize;
    for (address, left) in runs {
        let room = FULL.saturating_sub(len + size_of_val(&stretches[..]));
        let taken = if left <= room { left } else { left.min((len + room).next_multiple_of(size) - len) };
        if taken != 0 && !stretches.last_mut().is_some_and(|last| last.extend(address, taken)) {
            stretches.push(Stretch { address: address as u64, stride: 0, len: taken as u16, count: 1 });
        }
        len += taken;
        if taken < left {
            break;
        }
    }
    len
}

/// A request's payload.
pub(super) struct Request<'a> {
    pub action: Action,
    stretches: &'a [u8],
    /// The operands, and then the value to compare with.
    pub values: &'a [u8],
}

impl<'a> Request<'a> {
    pub fn parse(head: Head, payload: &'a [u8]) -> Option<Request<'a>> {
        let (stretches, values) = payload.split_at_checked(usize::from(head.stretches) * size_of::<Stretch>())?;
        Some(Request { action: Action::decode(head.action)?, stretches, values })
    }

    /// Whether it has whole elements, the values for just those, and an answer that would fit a packet.
    pub fn is_consistent(&self) -> bool {
        let (len, size, values) = (self.len(), self.action.primitive.size(), self.values.len());
        let has_values = match self.action.effect {
            Effect::Read => values == 0,
            Effect::CompareSwap => len == size && values == 2 * size,
            Effect::Reduce(..) | Effect::Replace => values == len,
        };
        has_values && len <= MAX_PACKET && len.is_multiple_of(size)
    }

    /// The bytes that it touches.
    pub fn len(&self) -> usize {
        self.stretches().map(|stretch| usize::from(stretch.len) * usize::from(stretch.count)).sum()
    }

    /// Whether `exposes` holds of all the bytes that it touches.
    pub fn is_within(&self, exposes: impl Fn(Range<u64>) -> bool) -> bool {
        self.stretches().all(|stretch| {
            let covers = |first: usize, last: usize| {
                (last as u64).checked_add(stretch.len.into()).is_some_and(|end| exposes(first as u64..end))
            };
            let ends = [stretch.run(0), stretch.run(stretch.count.saturating_sub(1))];
            // The gaps between the runs need not be attached.
            covers(ends[0].min(ends[1]), ends[0].max(ends[1]))
                || (0..stretch.count).all(|index| covers(stretch.run(index), stretch.run(index)))
        })
    }

    /// The addresses and lengths of the bytes from packed offset `skipped` on.
    pub fn runs(&self, mut skipped: usize) -> impl Iterator<Item = (usize, usize)> {
        let runs =
            |stretch: Stretch| (0..stretch.count).map(move |index| (stretch.run(index), usize::from(stretch.len)));
        self.stretches().flat_map(runs).filter_map(move |(address, len)| {
            let skip = skipped.min(len);
            skipped -= skip;
            (skip < len).then_some((address + skip, len - skip))
        })
    }

    fn stretches(&self) -> impl Iterator<Item = Stretch> {
        self.stretches.chunks_exact(size_of::<Stretch>()).map(bytemuck::pod_read_unaligned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(runs: impl Iterator<Item = (usize, usize)>) -> impl Iterator<Item = usize> {
        runs.flat_map(|(address, len)| address..address + len)
    }

    #[test]
    fn a_request_lists_a_prefix_of_whole_elements_and_fits_a_packet() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let size = random.choice([1, 6, 8, 20, 32]).unwrap();
            let (longest, spread) = (1 << random.usize(..12), 1 << random.usize(..40));
            let mut runs = Vec::new();
            for index in 0..random.usize(1..1500) {
                let (address, len) = ((index << 20) + random.usize(..spread), size * random.usize(1..=longest));
                // Some runs end inside an element, as those of `MPI_SHORT_INT` do.
                let cut = if seed % 2 == 0 { random.usize(..size) } else { 0 };
                runs.extend([(address, cut), (address + cut + 2, len - cut)].into_iter().filter(|run| run.1 != 0));
            }
            let mut stretches = Vec::new();
            let len = describe(runs.iter().copied(), size, &mut stretches);
            assert!(len != 0 && len.is_multiple_of(size), "seed {seed}");
            assert!(size_of_val(&stretches[..]) + len <= MAX_PACKET, "seed {seed}");
            let head = Head::from_word(Head { stretches: stretches.len() as u16, ..Head::default() }.to_word());
            let (request, skipped) =
                (Request::parse(head, bytemuck::cast_slice(&stretches)).unwrap(), random.usize(..len));
            assert_eq!(request.len(), len);
            assert!(bytes(request.runs(skipped)).eq(bytes(runs.into_iter()).take(len).skip(skipped)), "seed {seed}");
        }
    }

    #[test]
    fn a_vector_is_one_stretch() {
        let mut stretches = Vec::new();
        assert_eq!(describe((0..500).map(|index| (1_000_000 - 24 * index, 8)), 8, &mut stretches), 4000);
        assert_eq!(stretches.len(), 1);
    }
}
