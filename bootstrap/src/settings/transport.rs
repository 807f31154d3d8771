//! Settings of the protocols, the progress engine and the `shm` channel.

use super::declare::settings;
use super::syntax::{Bytes, Integer, Optional, Switch};

settings! {
    /// Settings of the protocols, the progress engine and the `shm` channel.
    pub struct TransportSettings {
        /// How many microseconds a waiting rank polls before it sleeps.
        spin_micros: Option<u64> = None, "IRONRAIL_SPIN_MICROS", Optional(Integer(0..=3_600_000_000));

        /// How much memory a rank spends on messages that arrive before their receives. Beyond it, senders wait.
        unexpected_limit: usize = 64 << 20, "IRONRAIL_UNEXPECTED_LIMIT", Bytes(0..=1 << 40);

        /// Copy large messages straight between processes on one host, where the system allows it.
        shm_direct: bool = true, "IRONRAIL_SHM_DIRECT", Switch;
    }
}
