//! Windows between ranks that are threads, on shared memory and on the strict fabric.

mod absence;
mod accumulates;
mod cells;
mod creation;
mod dynamic;
mod epochs;
mod failover;
mod failure;
mod harness;
mod locks;
mod model;
mod threads;
