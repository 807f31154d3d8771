//! `IRONRAIL_RDMA_CM` on InfiniBand or RoCE.

mod calls;

const HAS_ATOMICS: bool = true;
