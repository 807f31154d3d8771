//! Settings of the protocols, the progress engine and the `shm` channel.

use super::declare::settings;
use super::syntax::{Bytes, Choice, Integer, Optional, Switch};

/// How the system schedules the helper thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HelperPolicy {
    /// As it does the program's threads.
    Default,
    /// `SCHED_RR`, ahead of every ordinary thread.
    RoundRobin,
}

/// Which one-sided operations the target's engine serves, though the channel could do without it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emulation {
    /// None.
    None,
    /// Atomics, as on an adapter that has none.
    Atomics,
    /// Puts and gets too, on any memory that the origin has not mapped.
    All,
}

settings! {
    /// Settings of the protocols, the progress engine and the `shm` channel.
    pub struct TransportSettings {
        /// How many microseconds a waiting rank polls before it sleeps. With `auto` it also polls on for a while if its CPU is free.
        spin_micros: Option<u64> = None, "IRONRAIL_SPIN_MICROS", Optional(Integer(0..=3_600_000_000));

        /// Let a helper thread move messages while the program computes.
        helper: bool = true, "IRONRAIL_HELPER", Switch;

        /// How the helper is scheduled. With `round-robin` it runs as soon as it wakes, which needs `ulimit -r 1`.
        helper_policy: HelperPolicy = HelperPolicy::Default, "IRONRAIL_HELPER_POLICY",
            Choice(&[("default", HelperPolicy::Default), ("round-robin", HelperPolicy::RoundRobin)]);

        /// How much memory a rank spends on messages that arrive before their receives. Beyond it, senders wait.
        unexpected_limit: usize = 64 << 20, "IRONRAIL_UNEXPECTED_LIMIT", Bytes(0..=1 << 40);

        /// Copy large messages straight between processes on one host, where the system allows it.
        shm_direct: bool = true, "IRONRAIL_SHM_DIRECT", Switch;

        /// The longest message that is pushed through shared memory. By default 12K on Intel's processors, and 64K on others.
        shm_eager_limit: Option<usize> = None, "IRONRAIL_SHM_EAGER_LIMIT", Optional(Bytes(8 << 10..=1 << 20));

        /// The shortest blocks, on average, that are copied straight between processes. By default 4K on Intel's processors, and 64K on others.
        shm_direct_block: Option<usize> = None, "IRONRAIL_SHM_DIRECT_BLOCK", Optional(Bytes(1..=1 << 30));

        /// Which one-sided operations the target serves from packets, even where the adapter or the kernel could do them.
        rma_emulate: Emulation = Emulation::None, "IRONRAIL_RMA_EMULATE",
            Choice(&[("none", Emulation::None), ("atomics", Emulation::Atomics), ("all", Emulation::All)]);
    }
}
