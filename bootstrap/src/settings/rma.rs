//! Settings of one-sided communication.

use super::declare::settings;
use super::syntax::Switch;

settings! {
    /// Settings of one-sided communication.
    pub struct RmaSettings {
        /// Within an epoch, start gets before puts and long transfers before short ones.
        reorder: bool = true, "IRONRAIL_RMA_REORDER", Switch;

        /// Within an epoch, merge short puts and gets that are adjacent, and pack those that are scattered.
        aggregate: bool = true, "IRONRAIL_RMA_AGGREGATE", Switch;

        /// Move a window's lock between its host's CPUs and its adapter, as local or remote ranks use it more.
        lock_migration: bool = true, "IRONRAIL_LOCK_MIGRATION", Switch;
    }
}
