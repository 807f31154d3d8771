//! MPI on RDMA verbs and shared memory, with a safe Rust API.
