//! How the two ends of a new connection prove that they belong to the job.
//!
//! ```text
//!   caller ── Call:   ranks, proof ──▶ callee      A proof is a keyed hash of the greeting's kind, both ranks and
//!          ◀─ Answer: ranks, proof ──              the address that was dialled. The key is the callee's secret.
//! ```
//! So the secret never travels. Whatever listens at a wrong address cannot answer, and what it hears is of no use at the
//! right one. A caller hears nothing until it has proved itself.

use std::net::SocketAddr;

use bytemuck::{Pod, Zeroable};
use rustix::io::{Errno, Result};
use rustix::net::{RecvFlags, SendFlags};

use super::socket::Socket;
use crate::secret::{Proof, Secret};
use crate::team::PeerId;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Call,
    Answer,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Greeting {
    caller: [u8; 4],
    callee: [u8; 4],
    proof: Proof,
}

/// What a greeting vouches for.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub caller: PeerId,
    pub callee: PeerId,
    pub dialled: SocketAddr,
    pub secret: Secret,
}

impl Terms {
    pub fn greeting(&self, kind: Kind) -> Greeting {
        let Self { caller: PeerId(caller), callee: PeerId(callee), dialled, secret } = *self;
        let proof = secret.prove(format!("{} {caller} {callee} {dialled}", kind as u8).as_bytes());
        Greeting { caller: caller.to_le_bytes(), callee: callee.to_le_bytes(), proof }
    }

    pub fn admit(&self, kind: Kind, greeting: &Greeting) -> bool {
        let expected = self.greeting(kind);
        expected.proof == greeting.proof && (expected.caller, expected.callee) == (greeting.caller, greeting.callee)
    }
}

impl Greeting {
    /// Who it claims is calling.
    pub fn caller(&self) -> PeerId {
        PeerId(u32::from_le_bytes(self.caller))
    }

    /// A connection that has carried nothing takes so few bytes whole. One that is still being made would block.
    pub fn send(&self, socket: &Socket) -> Result<()> {
        let sent = rustix::net::send(socket, bytemuck::bytes_of(self), SendFlags::NOSIGNAL)?;
        if sent == size_of::<Self>() { Ok(()) } else { Err(Errno::NOBUFS) }
    }
}

/// As much of a greeting as has come.
#[derive(Default)]
pub(super) struct Hearing {
    bytes: [u8; size_of::<Greeting>()],
    len: usize,
}

impl Hearing {
    /// Reads no further than the greeting's end, and would block until that is there.
    pub fn hear(&mut self, socket: &Socket) -> Result<Greeting> {
        while self.len < self.bytes.len() {
            match rustix::net::recv(socket, &mut self.bytes[self.len..], RecvFlags::empty())? {
                (0, _) => return Err(Errno::CONNRESET),
                (len, _) => self.len += len,
            }
        }
        Ok(bytemuck::cast(self.bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greeting_holds_only_for_its_own_terms() {
        let dialled = "192.0.2.1:4000".parse().unwrap();
        let terms = Terms { caller: PeerId(1), callee: PeerId(2), dialled, secret: Secret::random() };
        let call = terms.greeting(Kind::Call);
        assert!(terms.admit(Kind::Call, &call) && !terms.admit(Kind::Answer, &call));
        for other in [
            Terms { caller: PeerId(3), ..terms },
            Terms { callee: PeerId(3), ..terms },
            Terms { dialled: "192.0.2.2:4000".parse().unwrap(), ..terms },
            Terms { dialled: "192.0.2.1:4001".parse().unwrap(), ..terms },
            Terms { secret: Secret::random(), ..terms },
        ] {
            assert!(!other.admit(Kind::Call, &Greeting { proof: call.proof, ..other.greeting(Kind::Call) }));
        }
        for bit in 0..8 * size_of::<Greeting>() {
            let mut damaged = call;
            bytemuck::bytes_of_mut(&mut damaged)[bit / 8] ^= 1 << (bit % 8);
            assert!(!terms.admit(Kind::Call, &damaged));
        }
    }
}
