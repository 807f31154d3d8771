//! The `ironrail` program, run as a user would run it, with shell commands as ranks.

mod compiler;
mod ending;
mod hosts;
mod info;
mod pmi;
mod sandbox;
mod starting;
mod streams;
mod terminal;
