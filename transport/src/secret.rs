//! What only the ranks of a job know. Each rank makes its own, and publishes it through the launcher.

use bytemuck::{Pod, Zeroable};
use rustix::rand::{GetRandomFlags, getrandom};
use siphasher::sip128::SipHasher24;
use subtle::ConstantTimeEq;

/// 128 bits that nobody can guess.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Secret([u8; 16]);

impl Secret {
    /// # Panics
    /// If the system has no source of randomness, as the standard library's hash tables do.
    pub fn random() -> Self {
        let mut bytes = [0; 16];
        // So short a request is never cut short, but a sandbox may refuse it.
        if getrandom(&mut bytes, GetRandomFlags::empty()).is_err() {
            std::fs::File::open("/dev/urandom")
                .and_then(|mut device| std::io::Read::read_exact(&mut device, &mut bytes))
                .expect("getrandom is refused and /dev/urandom cannot be read; allow one of them");
        }
        Self(bytes)
    }

    /// Half of it, for a packet's header. One comparison of words takes the same time whatever they hold.
    pub fn word(self) -> u64 {
        u128::from_le_bytes(self.0) as u64
    }

    /// One of many words that follow from another secret's [word](Self::word), and do not give it away.
    pub fn derive(word: u64, which: u8) -> u64 {
        SipHasher24::new_with_keys(word, 0).hash(&[which]).h1
    }

    /// Vouches for `claim` in a way that only a holder of the secret can, and that does not give the secret away.
    pub fn prove(&self, claim: &[u8]) -> Proof {
        Proof(SipHasher24::new_with_key(&self.0).hash(claim).as_bytes())
    }
}

/// Bytes that nobody can guess.
pub fn random_bytes() -> [u8; 16] {
    Secret::random().0
}

/// A keyed hash. Comparing two takes the same time wherever they differ.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Proof([u8; 16]);

impl PartialEq for Proof {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}
