//! The component `sdn`. It tells the controller of each collective, and broadcasts on the trees that the controller has the
//! switches keep. It knows Ironrail only through `ironrail/component.h`, as anybody's component would.
//!
//! Of each communicator one member talks to the controller: the one with the lowest rank in the job. The others learn what
//! they need from it, so all of them use a tree or none does.

mod broadcast;
mod datagrams;
mod header;
mod link;
pub mod protocol;
mod session;
mod table;
