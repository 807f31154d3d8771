//! Compiling a loop for each set of vector instructions, and choosing among them at run time.

/// A set of vector instructions. Each has all that the ones before it have, and they all give the same results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Width {
    /// What every processor of the architecture has: SSE2, or NEON.
    Portable,
    /// 256 bits, on x86-64.
    Avx2,
    /// 512 bits, on x86-64.
    Avx512,
}

impl Width {
    /// The widest that this processor has.
    #[inline]
    pub fn widest() -> Width {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            let has_512 = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512dq");
            return if has_512 { Width::Avx512 } else { Width::Avx2 };
        }
        Width::Portable
    }

    /// All that this processor has.
    pub fn available() -> impl Iterator<Item = Width> {
        [Width::Portable, Width::Avx2, Width::Avx512].into_iter().filter(|&width| width <= Width::widest())
    }

    /// Runs a loop over `count` elements, which is inlined.
    ///
    /// # Safety
    /// The processor has this width.
    #[inline(always)]
    pub(super) unsafe fn run<T>(self, count: usize, body: impl FnOnce()) {
        // No vector has lanes for the types that are aligned to more.
        let gains = const { align_of::<T>() <= 8 } && count >= 64 / size_of::<T>();
        match self {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: the caller's promise.
            Width::Avx512 if gains => unsafe { avx512(body) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: the caller's promise.
            Width::Avx2 if gains => unsafe { avx2(body) },
            _ => {
                _ = gains;
                body();
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn avx2(body: impl FnOnce()) {
    body();
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512bw,avx512dq")]
fn avx512(body: impl FnOnce()) {
    body();
}
