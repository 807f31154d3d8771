//! Owned wrappers over rdma-core's verbs, and a registration cache.
//!
//! libibverbs is loaded at run time, so a program that uses this crate also starts on a machine without it. Every
//! object keeps its parents alive, so objects may be dropped in any order, and all are `Send` and `Sync`. A forked
//! child that drops them releases nothing of its parent's. Posting and polling never allocate.
//!
//! ```text
//! devices() ─ Device ─ Context ─┬─ LocalPort ─ Address            (what peers exchange)
//!                               ├─ ConnectionManager ─ Connection   (rdma_cm, which iWARP needs)
//!                               ├─ CompletionChannel, CompletionQueue
//!                               └─ ProtectionDomain ─┬─ MemoryRegion, RegisteredMemory, RegistrationCache
//!                                                    ├─ PreparedQueuePair ─connect─▶ RcQueuePair
//!                                                    ├─ UdQueuePair, AddressHandle
//!                                                    └─ SharedReceiveQueue
//! ```
//!
//! # Example
//!
//! An RDMA write between two queue pairs of one device. Two processes would swap the bytes of their [`RcAddress`]es.
//!
//! ```no_run
//! use ironrail_verbs::{Access, Completion, PortOptions, QueuePairOptions, RetryOptions, SendRequest};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let context = ironrail_verbs::devices()?.first().ok_or("no RDMA device")?.open()?;
//! let port = context.local_port(1, &PortOptions::default())?;
//! let domain = context.protection_domain()?;
//! let queue = context.completion_queue(256, None)?;
//!
//! let options = QueuePairOptions::new(&queue, &queue);
//! let (a, b) = (domain.rc_queue_pair(&port, &options)?, domain.rc_queue_pair(&port, &options)?);
//! let (address_of_a, address_of_b) = (a.address(), b.address());
//! let a = a.connect(&address_of_b, &RetryOptions::default())?;
//! let _b = b.connect(&address_of_a, &RetryOptions::default())?;
//!
//! let mut memory = domain.allocate(4096, Access::LOCAL_WRITE | Access::REMOTE_WRITE)?;
//! memory.write(0, b"hello");
//! let source = [memory.sge(0..5)];
//! // SAFETY: `memory` lives, untouched, until the request completes.
//! unsafe { a.post(&mut [SendRequest::write(&source, memory.remote(100)).signalled()])? };
//!
//! let mut completions = [Completion::default()];
//! while queue.poll(&mut completions)?.is_empty() {}
//! completions[0].result()?;
//! # Ok(())
//! # }
//! ```

mod address;
mod cache;
mod cm;
mod completion;
mod completion_queue;
mod device;
mod domain;
mod error;
mod event;
mod fork;
mod gid;
mod handle;
mod library;
mod memory;
mod port;
mod queue_pair;
mod rc;
mod request;
mod srq;
mod ud;

pub use address::{Address, RcAddress};
pub use cache::{CacheCounters, CacheLimits, Registrar, Registration, RegistrationCache};
pub use cm::{Connection, ConnectionEvent, ConnectionManager, ConnectionRequest, MAX_GREETING, Outcome};
pub use completion::{Completion, CompletionError, CompletionKind, CompletionStatus};
pub use completion_queue::{CompletionChannel, CompletionQueue};
pub use device::{Atomicity, Context, Device, DeviceLimits, Transport, devices};
pub use domain::ProtectionDomain;
pub use error::{Error, Result};
pub use event::{AsyncEvent, EventKind, EventSubject};
pub use fork::ForkSafety;
pub use gid::{Gid, GidEntry, GidKind, choose_gid};
pub use handle::QueueId;
pub use memory::{Access, LocalKey, MemoryRegion, RegisteredMemory, RemoteAddress, RemoteKey};
pub use port::{LinkLayer, LocalPort, Mtu, Port, PortOptions, PortState};
pub use queue_pair::{Capacity, QueuePair, QueuePairNumber, QueuePairOptions};
pub use rc::{PreparedQueuePair, RcQueuePair, RetryOptions};
pub use request::{PostError, PostFailure, ReceiveRequest, SendRequest, Sge};
pub use srq::SharedReceiveQueue;
pub use ud::{AddressHandle, DatagramRequest, GRH_LEN, QueueKey, UdQueuePair};
