//! The Linux interfaces that both `mpiexec` and its agents stand on.

pub mod children;
pub mod descriptors;
pub mod poller;
pub mod session;
pub mod signals;
