//! What the component and the controller say to each other. A message is four bytes of length, and then `postcard`.
//!
//! ```text
//! Hello ───────────────►
//! Join ────────────────►  ◄── Welcome    for a communicator, once the rules of its first step are in
//! Step ────────────────►  ◄── Go         only if it asks, once its rules are in
//! Trouble ─────────────►  ◄── Stop       at any time, and for good
//! ```

use std::net::Ipv4Addr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Changes with any message.
pub const VERSION: u32 = 1;

/// The variable that gives the component the controller's address.
pub const CONTROLLER_VARIABLE: &str = "IRONRAIL_COMPONENT_SDN_CONTROLLER";
/// The variable with the word by which the controller knows its job.
pub const KEY_VARIABLE: &str = "IRONRAIL_COMPONENT_SDN_KEY";

/// The most members that a steered communicator can have.
pub const MOST_MEMBERS: usize = 4096;
const LONGEST_MESSAGE: usize = 16 * MOST_MEMBERS;

/// From a rank.
#[derive(Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the diagram above has them")]
pub enum Request {
    Hello { version: u32, key: String, rank: u32 },
    Join { members: Vec<u32> },
    Step { circle: u32, signature: Signature, asks: bool },
    Trouble(String),
}

/// From the controller.
#[derive(Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the diagram above has them")]
pub enum Reply {
    Welcome(Welcome),
    Go,
    Stop(String),
}

/// What tells one collective from another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// As in `broadcast`.
    pub kind: String,
    /// If it has one.
    pub root: Option<u32>,
    /// Of the message, the vector or a block.
    pub bytes: u64,
}

/// What a communicator needs to know.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Welcome {
    /// The controller's number for communicators with these members.
    pub circle: u32,
    /// Shorter broadcasts have no tree.
    pub least_bytes: u64,
    /// Where its broadcasts are sent.
    pub group: Ipv4Addr,
    /// Tells its datagrams from all others.
    pub token: [u8; 8],
    /// Those of the members' hosts.
    pub addresses: Vec<Ipv4Addr>,
}

/// A message as it travels.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let body = postcard::to_allocvec(message).expect("it is plain data");
    [&(body.len() as u32).to_le_bytes()[..], &body].concat()
}

/// The bytes are no message of this protocol.
#[derive(Debug)]
pub struct Garbled;

/// Takes the first message out of what has arrived, if all of it is there.
pub fn decode<T: DeserializeOwned>(arrived: &mut Vec<u8>) -> Result<Option<T>, Garbled> {
    let Some((&len, rest)) = arrived.split_first_chunk() else { return Ok(None) };
    let len = Some(u32::from_le_bytes(len) as usize).filter(|&len| len <= LONGEST_MESSAGE).ok_or(Garbled)?;
    let Some(body) = rest.get(..len) else { return Ok(None) };
    let message = postcard::from_bytes(body).map_err(|_| Garbled)?;
    arrived.drain(..4 + len);
    Ok(Some(message))
}
