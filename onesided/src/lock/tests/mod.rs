#[cfg(loom)]
mod loom_tests;
#[cfg(not(loom))]
mod simulation;
