#[cfg(loom)]
mod loom_tests;
#[cfg(not(loom))]
mod packets;
#[cfg(not(loom))]
mod simulation;
