//! Settings of the `ud` channel.

use super::declare::settings;
use super::syntax::Integer;

settings! {
    /// Settings of the `ud` channel.
    pub struct UdSettings {
        /// From how many ranks on a job starts on `ud`. Smaller jobs use it only if `rc` is not allowed.
        threshold: u32 = 256, "IRONRAIL_UD_THRESHOLD", Integer(0..=u32::MAX);

        /// How many seconds a peer may leave every datagram unanswered before it has failed. With 0 it never has, which suits a debugger.
        timeout: u64 = 30, "IRONRAIL_UD_TIMEOUT", Integer(0..=86_400);
    }
}
