//! Windows between ranks that are threads, on shared memory and on the strict fabric.

mod absence;
mod creation;
mod dynamic;
mod epochs;
mod failure;
mod harness;
mod model;
mod threads;
