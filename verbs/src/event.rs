//! Asynchronous events: what a device reports outside any completion.

use std::fmt;
use std::io::ErrorKind;

use ibverbs_sys::ibv_async_event;

use crate::library::status;
use crate::{Context, QueueId, QueuePairNumber, Result};

/// Something that happened to a device or one of its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AsyncEvent {
    /// What happened.
    pub kind: EventKind,
    /// What it happened to.
    pub subject: EventSubject,
}

/// What an event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventSubject {
    /// The whole device, or something unknown.
    Device,
    /// The port with this number.
    Port(u8),
    /// A queue pair.
    QueuePair(QueuePairNumber),
    /// A completion queue.
    CompletionQueue(QueueId),
    /// A shared receive queue.
    SharedReceiveQueue(QueueId),
}

/// Which member of an event's union is valid.
enum Element {
    None,
    Port,
    Qp,
    Cq,
    Srq,
}

macro_rules! kinds {
    ($($raw:ident($element:ident) => $name:ident: $text:literal,)*) => {
        /// What happened.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum EventKind {
            $(#[doc = concat!("`", stringify!($raw), "`: ", $text, ".")] $name,)*
            /// Any other value of `ibv_event_type`.
            Other(u32),
        }

        fn decode(raw: u32) -> (EventKind, Element) {
            match raw {
                $(ibverbs_sys::$raw => (EventKind::$name, Element::$element),)*
                _ => (EventKind::Other(raw), Element::None),
            }
        }

        impl fmt::Display for EventKind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$name => f.write_str(concat!(stringify!($raw), ": ", $text)),)*
                    Self::Other(raw) => write!(f, "event {raw}"),
                }
            }
        }
    };
}

kinds! {
    IBV_EVENT_CQ_ERR(Cq) => CompletionQueueError: "the completion queue overflowed or failed",
    IBV_EVENT_QP_FATAL(Qp) => QueuePairFatal: "the queue pair failed",
    IBV_EVENT_QP_REQ_ERR(Qp) => InvalidRequest: "the peer made an invalid request",
    IBV_EVENT_QP_ACCESS_ERR(Qp) => AccessViolation: "the peer used memory that is not registered for it",
    IBV_EVENT_COMM_EST(Qp) => Established: "the first packet arrived",
    IBV_EVENT_QP_LAST_WQE_REACHED(Qp) => LastReceiveReached: "the queue pair will take no more shared receives",
    IBV_EVENT_SRQ_ERR(Srq) => SrqError: "the shared receive queue failed",
    IBV_EVENT_SRQ_LIMIT_REACHED(Srq) => SrqLow: "the shared receive queue fell below its limit",
    IBV_EVENT_PORT_ACTIVE(Port) => PortActive: "the link came up",
    IBV_EVENT_PORT_ERR(Port) => PortDown: "the link went down",
    IBV_EVENT_LID_CHANGE(Port) => LidChanged: "the port's LID changed",
    IBV_EVENT_PKEY_CHANGE(Port) => PkeyChanged: "the port's partition table changed",
    IBV_EVENT_GID_CHANGE(Port) => GidChanged: "the port's GID table changed",
    IBV_EVENT_SM_CHANGE(Port) => SubnetManagerChanged: "another subnet manager took over",
    IBV_EVENT_CLIENT_REREGISTER(Port) => Reregister: "the subnet manager asks clients to register again",
    IBV_EVENT_DEVICE_FATAL(None) => DeviceFatal: "the device failed or was removed",
}

impl EventKind {
    /// Whether the event's subject has stopped working for good. A link that goes down may come back.
    pub fn is_fatal(self) -> bool {
        use EventKind::*;
        matches!(
            self,
            CompletionQueueError | QueuePairFatal | InvalidRequest | AccessViolation | SrqError | DeviceFatal
        )
    }
}

impl fmt::Display for AsyncEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.subject {
            EventSubject::Port(number) => write!(f, "{} (port {number})", self.kind),
            EventSubject::QueuePair(number) => write!(f, "{} (queue pair {number})", self.kind),
            _ => self.kind.fmt(f),
        }
    }
}

impl Context {
    /// Takes and acknowledges one asynchronous event, without blocking.
    pub fn next_event(&self) -> Result<Option<AsyncEvent>> {
        let mut event = ibv_async_event::default();
        // SAFETY: the context is open and `event` is writable.
        match status(unsafe { (self.library().ibv_get_async_event)(self.as_ptr(), &mut event) }) {
            Ok(()) => {}
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Ok(None),
            Err(cause) => return Err(self.refused("read an asynchronous event", cause)),
        }
        // SAFETY: the type says which member is valid. Destroying that object waits for the acknowledgement.
        unsafe {
            let (kind, element) = decode(event.event_type);
            let subject = match element {
                Element::None => EventSubject::Device,
                Element::Port => EventSubject::Port(event.element.port_num as u8),
                Element::Qp => EventSubject::QueuePair(QueuePairNumber((*event.element.qp).qp_num)),
                Element::Cq => EventSubject::CompletionQueue(QueueId::of(event.element.cq)),
                Element::Srq => EventSubject::SharedReceiveQueue(QueueId::of(event.element.srq)),
            };
            (self.library().ibv_ack_async_event)(&mut event);
            Ok(Some(AsyncEvent { kind, subject }))
        }
    }
}
