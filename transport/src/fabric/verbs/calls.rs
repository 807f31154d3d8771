//! Calls through rdma_cm.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use ironrail_verbs::{self as verbs, ConnectionEvent, ConnectionManager, ConnectionRequest, LocalPort};
use rustix::time::{ClockId, Timespec, clock_gettime};

use super::{Adapter, Queue};
use crate::fabric::{Address, Calls, Fault, Outcome, Signal};

/// Begins the address of a port that takes calls. Its last 16 bytes are its IP address.
const MARK: &[u8; 8] = b"rdma_cm1";

/// A port's listener, and when it was last asked for events.
pub(super) struct Exchange {
    pub manager: ConnectionManager,
    /// The scheduler's tick. Reading it costs a few nanoseconds.
    tick: Timespec,
    /// Whether there has been an event in this tick. Calls come in bursts.
    lively: bool,
}

impl Exchange {
    pub fn open(port: &LocalPort) -> Result<Exchange, Fault> {
        Ok(Exchange { manager: ConnectionManager::listen(port)?, tick: Timespec::default(), lively: false })
    }

    /// With its service.
    pub fn address(&self) -> (Address, u32) {
        let (mut address, socket) = (Address::default(), self.manager.address());
        let ip = match socket.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        let (mark, rest) = address.split_at_mut(MARK.len());
        mark.copy_from_slice(MARK);
        rest.copy_from_slice(&ip.octets());
        (address, socket.port().into())
    }
}

/// `None` if the port takes no calls.
pub(super) fn ip_of(address: &Address) -> Option<IpAddr> {
    Some(Ipv6Addr::from(<[u8; 16]>::try_from(address.strip_prefix(MARK)?).ok()?).to_canonical())
}

#[cold]
pub(super) fn mismatch() -> Fault {
    let message = "only one of the two ranks connects through rdma_cm; give them adapters of one kind, and the same \
                   IRONRAIL_RDMA_CM";
    Fault { message: message.into(), out_of_memory: false }
}

impl Adapter {
    fn manager(&mut self) -> &mut ConnectionManager {
        &mut self.exchange.as_mut().expect("the port makes calls").manager
    }
}

impl Calls<Queue> for Adapter {
    type Call = ConnectionRequest;

    fn call(&mut self, queue: &mut Queue, (to, service): (&Address, u32), greeting: &[u8]) -> Result<(), Fault> {
        let to = SocketAddr::new(ip_of(to).ok_or_else(mismatch)?, service as u16);
        *queue = Queue::Called(self.manager().call(queue.take_prepared(), to, greeting)?);
        Ok(())
    }

    fn accept(&mut self, queue: &mut Queue, call: ConnectionRequest, reply: &[u8]) -> Result<bool, Fault> {
        match self.manager().accept(call, queue.take_prepared(), reply) {
            Ok(connection) => *queue = Queue::Called(connection),
            // The kernel's drivers agree on no error for a caller that has gone.
            Err(verbs::Error::Refused { cause, .. }) if cause.kind() != ErrorKind::OutOfMemory => return Ok(false),
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    fn reject(&mut self, call: ConnectionRequest, reason: &[u8]) {
        call.reject(reason);
    }

    #[inline]
    fn may_have_signal(&mut self) -> bool {
        let Some(Exchange { manager, tick, lively }) = &mut self.exchange else { return false };
        let now = clock_gettime(ClockId::MonotonicCoarse);
        let ticked = std::mem::replace(tick, now) != now;
        *lively &= !ticked;
        ticked || *lively || manager.is_calling()
    }

    fn next_signal(&mut self) -> Option<Signal<ConnectionRequest>> {
        let exchange = self.exchange.as_mut()?;
        let event = exchange.manager.next_event().transpose()?;
        exchange.lively = true;
        Some(match event {
            Ok(ConnectionEvent::Request(request)) => {
                let greeting = request.greeting().to_vec();
                Signal::Incoming(request, greeting)
            }
            Ok(ConnectionEvent::Outcome(queue, outcome)) => Signal::Outcome(queue.0, outcome.into()),
            Err(error) => Signal::Broken(error.to_string()),
        })
    }
}

impl From<verbs::Outcome> for Outcome {
    fn from(outcome: verbs::Outcome) -> Outcome {
        match outcome {
            verbs::Outcome::Accepted(reply) => Outcome::Accepted(reply),
            verbs::Outcome::Rejected(reason) => Outcome::Rejected(reason),
            verbs::Outcome::Unanswered => Outcome::Unanswered,
            verbs::Outcome::Failed(error) => Outcome::Unreachable(error.to_string()),
            verbs::Outcome::Closed => Outcome::Closed,
        }
    }
}
