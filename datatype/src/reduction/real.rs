//! What kernels need of a floating-point type, and binary128, which Rust lacks.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Quad;

/// A floating-point type.
pub(super) trait Real: Copy + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {}

impl<T: Copy + PartialOrd + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Real for T {}

/// IEEE binary128, computed in software, as C compilers do it on both architectures.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Binary128(u128);

macro_rules! arithmetic {
    ($($trait:ident $method:ident),*) => {$(
        impl $trait for Binary128 {
            type Output = Binary128;

            fn $method(self, other: Binary128) -> Binary128 {
                Binary128(Quad::from_bits(self.0).$method(Quad::from_bits(other.0)).value.to_bits())
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul);

impl PartialEq for Binary128 {
    fn eq(&self, other: &Binary128) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Binary128 {
    fn partial_cmp(&self, other: &Binary128) -> Option<Ordering> {
        Quad::from_bits(self.0).partial_cmp(&Quad::from_bits(other.0))
    }
}
