//! Seeded random datatypes with their plain type maps, for the property tests of whatever moves them.
//!
//! ```
//! use ironrail_datatype::testing::Sample;
//!
//! let (sent, received) = Sample::pair(1, 1000);
//! let mut memory = received.blank();
//! // SAFETY: each buffer lies in a memory of its own.
//! unsafe { memory.buffer().copy_from(&sent.filled(7).buffer()) };
//! assert_eq!(memory, received.filled(7));
//! ```

mod model;
mod random;

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;

use self::model::Model;
use crate::{Buffer, Datatype, Primitive};

/// What memory holds where it holds no data.
pub const GAP: u8 = 0xee;
/// The bytes of [`GAP`] at each end of a [`Memory`].
const MARGIN: isize = 64;

/// A type and a count. `Debug` prints how the type was made.
#[derive(Clone)]
pub struct Sample {
    /// The type.
    pub datatype: Datatype,
    /// The number of elements.
    pub count: usize,
    model: Arc<Model>,
}

impl Sample {
    /// Any nest of constructors. It may be empty or overlap itself, so it is fit only for sending.
    pub fn random(seed: u64) -> Sample {
        let rng = &mut Rng::with_seed(seed);
        let depth = rng.u32(1..=4);
        Sample::new(random::wild(rng, depth), rng.usize(..5))
    }

    /// Two layouts of one signature, of roughly `about` packed bytes. Neither overlaps itself, whatever its count.
    pub fn pair(seed: u64, about: usize) -> (Sample, Sample) {
        let rng = &mut Rng::with_seed(seed);
        let members = random::members(rng);
        let factors = random::factors(rng, about / members.iter().map(|member| member.size()).sum::<usize>());
        let mut side = || {
            let (model, count) = random::tame(rng, &members, factors.clone());
            Sample::new(model, count)
        };
        (side(), side())
    }

    /// One element of about `primitives` values of one primitive. It does not overlap itself, whatever its count.
    pub fn of(seed: u64, primitive: Primitive, primitives: usize) -> Sample {
        let rng = &mut Rng::with_seed(seed);
        let factors = random::factors(rng, primitives);
        Sample::new(random::tame(rng, &[primitive], factors).0, 1)
    }

    fn new(model: Model, count: usize) -> Sample {
        Sample { datatype: model.datatype.clone(), count, model: Arc::new(model) }
    }

    /// The same type with another count.
    pub fn with_count(&self, count: usize) -> Sample {
        Sample { count, ..self.clone() }
    }

    /// The packed bytes.
    pub fn len(&self) -> usize {
        self.count * self.model.entries.iter().map(|(primitive, _)| primitive.size()).sum::<usize>()
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// One element's lower and upper bound, by the standard's definition.
    pub fn bounds(&self) -> Range<isize> {
        self.model.bounds()
    }

    /// The plain type map: each value's primitive and offset from the base, in packed order.
    pub fn entries(&self) -> impl Iterator<Item = (Primitive, isize)> {
        let extent = self.model.extent();
        let element = move |i| self.model.entries.iter().map(move |&(primitive, at)| (primitive, at + i * extent));
        (0..self.count as isize).flat_map(element)
    }

    /// Each packed byte's offset from the base.
    pub fn offsets(&self) -> Vec<isize> {
        let mut offsets = Vec::with_capacity(self.len());
        for (primitive, at) in self.entries() {
            model::runs(primitive).into_iter().for_each(|run| offsets.extend(at + run.start..at + run.end));
        }
        offsets
    }

    /// Memory that is all [`GAP`].
    pub fn blank(&self) -> Memory {
        let offsets = self.offsets();
        let low = offsets.iter().min().map_or(0, |low| low - low.rem_euclid(MARGIN)) - MARGIN;
        let high = offsets.iter().max().map_or(0, |high| high + 1) + MARGIN;
        Memory { bytes: vec![GAP; high.abs_diff(low)], low, offsets, sample: self.clone() }
    }

    /// Memory with data. The same seed gives the same packed bytes in any layout that does not overlap itself.
    pub fn filled(&self, seed: u64) -> Memory {
        let mut packed = vec![0; self.len()];
        Rng::with_seed(seed).fill(&mut packed);
        let mut memory = self.blank();
        memory.write(0, &packed);
        memory
    }
}

impl fmt::Debug for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} × {}", self.count, self.model.recipe)
    }
}

/// Room for a [`Sample`], and a margin. Two are equal if every byte is, gaps included.
#[derive(Clone)]
pub struct Memory {
    bytes: Vec<u8>,
    /// The offset of the first of them from the base.
    low: isize,
    offsets: Vec<isize>,
    sample: Sample,
}

impl Memory {
    /// The address of the first element, which may lie outside the memory.
    pub fn base(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_offset(-self.low)
    }

    /// The sample's elements.
    pub fn buffer(&mut self) -> Buffer {
        Buffer::new(self.base(), self.sample.count, &self.sample.datatype).expect("it fits in a vector")
    }

    /// The data, read by the plain type map.
    pub fn packed(&self) -> Vec<u8> {
        self.offsets.iter().map(|&at| self.bytes[at.abs_diff(self.low)]).collect()
    }

    /// Writes the packed bytes that begin at `offset`, by the plain type map.
    pub fn write(&mut self, offset: usize, packed: &[u8]) {
        for (&at, &byte) in self.offsets[offset..][..packed.len()].iter().zip(packed) {
            self.bytes[at.abs_diff(self.low)] = byte;
        }
    }
}

impl PartialEq for Memory {
    fn eq(&self, other: &Memory) -> bool {
        self.bytes == other.bytes
    }
}

impl fmt::Debug for Memory {
    /// Says whether it is the data or the gaps that differ, without printing megabytes.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        static HASH: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let packed = self.packed();
        let mut gaps = self.clone();
        gaps.write(0, &vec![GAP; packed.len()]);
        let written = gaps.bytes.iter().filter(|&&byte| byte != GAP).count();
        write!(f, "data of hash {:x} and {written} bytes written in gaps, as {:.500}", HASH.hash_one(packed), {
            format!("{:?}", self.sample)
        })
    }
}
