//! Owned wrappers over rdma-core, and a registration cache.
