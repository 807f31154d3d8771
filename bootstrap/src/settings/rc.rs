//! Settings of the `rc` channel.

use super::declare::settings;
use super::syntax::{Integer, Optional};

settings! {
    /// Settings of the `rc` channel.
    pub struct RcSettings {
        /// Which entry of the port's GID table to use as its address.
        gid_index: Option<u8> = None, "IRONRAIL_GID_INDEX", Optional(Integer(0..=255));
    }
}
