//! The PMI-1 wire protocol, by which a rank talks to its launcher over an inherited socket.
//!
//! ```text
//! rank                                        launcher
//! cmd=init pmi_version=1 pmi_subversion=1     cmd=response_to_init rc=0
//! cmd=get_maxes                               cmd=maxes keylen_max=.. vallen_max=..
//! cmd=get_appnum                              cmd=appnum appnum=..
//! cmd=get_my_kvsname                          cmd=my_kvsname kvsname=..
//! cmd=put kvsname=.. key=.. value=..          cmd=put_result rc=0
//! cmd=barrier_in                              cmd=barrier_out          (once every rank is in)
//! cmd=get kvsname=.. key=..                   cmd=get_result rc=0 value=..
//! cmd=finalize                                cmd=finalize_ack
//! cmd=abort exitcode=..                       (ends the job)
//! ```
//!
//! The codec is public so that a launcher can share it. The client is behind [`join`](crate::join).

pub(crate) mod client;
pub(crate) mod connection;
mod line;
mod mapping;

pub use line::{Line, LineBuffer, LineError, MAX_LINE_LEN};
pub use mapping::{MAPPING_KEY, format_mapping, parse_mapping};

/// How the names of our own launcher's stores begin.
pub const OWN_STORE: &str = "ironrail-";

/// In a request to our own launcher for the mapping: the rank's network namespace, or 0 if it cannot tell. The answer comes
/// once all ranks have asked, and puts those of different namespaces on different hosts.
pub const NETWORK_FIELD: &str = "network";
