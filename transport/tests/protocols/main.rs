//! The protocols, through the endpoint's interface, on every channel.

mod harness;
mod helper;
mod pressure;
mod progress;
mod promotion;
mod remote;
mod schemes;
mod shm_gaps;
mod transfers;

/// On both sides of each size at which some channel changes protocol.
const LENGTHS: [usize; 14] = [0, 1, 40, 41, 1000, 4096, 8192, 8193, 16384, 16385, 65536, 65537, 300_001, 1_200_000];
