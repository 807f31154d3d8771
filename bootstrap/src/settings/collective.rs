//! Settings of collective operations.

use super::declare::settings;
use super::syntax::{Integer, Optional, Switch, Text};

/// How the name of a component's setting starts. The component's name follows, and then its own.
pub const COMPONENT_PREFIX: &str = "IRONRAIL_COMPONENT_";

settings! {
    /// Settings of collective operations. Rank 0's hold for the whole job, but for the path to components.
    pub struct CollectiveSettings {
        /// The algorithms to use wherever they can serve a call. `ironrail info` lists them.
        algorithms: String = String::new(), "IRONRAIL_COLL_ALGORITHMS",
            Text("a comma-separated list, as in allreduce=ring,broadcast=k-nomial or just hierarchical");

        /// Priorities for sets of algorithms and for components, in place of their own. One with priority 0 is not used.
        priorities: String = String::new(), "IRONRAIL_COLL_PRIORITIES",
            Text("a comma-separated list, as in rdma=60,shared=0");

        /// Into how many parts each level of a k-nomial tree divides its ranks.
        radix: u32 = 4, "IRONRAIL_COLL_RADIX", Integer(2..=64);

        /// Into how many groups, each with a leader, a host's ranks are cut. With `auto`, those that share a last-level cache or a socket are a group.
        leaders: Option<u32> = None, "IRONRAIL_COLL_LEADERS", Optional(Integer(1..=256));

        /// Make reductions give the same bits wherever the ranks are placed, and whatever is tuned or loaded.
        reproducible: bool = false, "IRONRAIL_COLL_REPRODUCIBLE", Switch;

        /// A table from `ironrail tune`, which says which algorithm is quickest for each size. Only rank 0 reads it.
        tuning: String = String::new(), "IRONRAIL_TUNING", Text("a file");

        /// Where to find components.
        component_path: String = String::new(), "IRONRAIL_COMPONENT_PATH",
            Text("folders and shared libraries, between colons");
    }
}
