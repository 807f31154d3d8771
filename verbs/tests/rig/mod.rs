//! The device named by `TEST_DEVICE` (or else the first), with queue pairs connected to each other.
#![allow(dead_code, reason = "each test program uses a part")]

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use ironrail_verbs::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn open() -> Context {
    let wanted = std::env::var("TEST_DEVICE").ok();
    let devices = devices().unwrap();
    let device = devices.iter().find(|device| wanted.as_ref().is_none_or(|name| name == device.name()));
    device.unwrap_or_else(|| panic!("no RDMA device {wanted:?} among {devices:?}")).open().unwrap()
}

pub struct Rig {
    pub context: Context,
    pub port: LocalPort,
    pub domain: ProtectionDomain,
    pub channel: CompletionChannel,
    pub sends: CompletionQueue,
    pub receives: CompletionQueue,
}

impl Rig {
    pub fn new() -> Self {
        let context = open();
        let port = context.ports().unwrap().into_iter().find(|port| port.state == PortState::Active).unwrap();
        let channel = context.completion_channel().unwrap();
        Self {
            port: context.local_port(port.number, &PortOptions::default()).unwrap(),
            domain: context.protection_domain().unwrap(),
            sends: context.completion_queue(256, None).unwrap(),
            receives: context.completion_queue(256, Some(&channel)).unwrap(),
            channel,
            context,
        }
    }

    pub fn options(&self) -> QueuePairOptions<'_> {
        let mut options = QueuePairOptions::new(&self.sends, &self.receives);
        (options.capacity.send_sges, options.capacity.receive_sges) = (3, 3);
        options
    }

    pub fn prepare(&self, options: &QueuePairOptions<'_>) -> PreparedQueuePair {
        self.domain.rc_queue_pair(&self.port, options).unwrap()
    }

    pub fn pair(&self) -> (RcQueuePair, RcQueuePair) {
        connect(self.prepare(&self.options()), self.prepare(&self.options()), &RetryOptions::default())
    }

    /// Memory with every right, that begins with `contents`.
    pub fn memory(&self, len: usize, contents: &[u8]) -> RegisteredMemory {
        let mut memory = self.domain.allocate(len, Access::all()).unwrap();
        memory.write(0, contents);
        memory
    }

    /// Posts one request and waits for its outcome.
    pub fn run(&self, queue_pair: &RcQueuePair, request: SendRequest<'_>) -> Result<CompletionKind, CompletionStatus> {
        post(queue_pair, &mut [request.id(77).signalled()]).unwrap();
        let completion = next(&self.sends);
        assert_eq!((completion.id(), completion.queue_pair()), (77, queue_pair.number()));
        completion.result().map_err(|error| error.status)
    }
}

pub fn connect(a: PreparedQueuePair, b: PreparedQueuePair, retry: &RetryOptions) -> (RcQueuePair, RcQueuePair) {
    let [to_a, to_b] = [&a, &b].map(|end| RcAddress::from_bytes(&end.address().to_bytes()).unwrap());
    (a.connect(&to_b, retry).unwrap(), b.connect(&to_a, retry).unwrap())
}

pub fn post(queue_pair: &RcQueuePair, requests: &mut [SendRequest<'_>]) -> Result<(), PostError> {
    // SAFETY: tests leave their buffers alone until the requests have completed.
    unsafe { queue_pair.post(requests) }
}

pub fn receive(queue_pair: &QueuePair, id: u64, into: &[Sge]) {
    // SAFETY: as above.
    unsafe { queue_pair.post_receive(&mut [ReceiveRequest::new(id, into)]) }.unwrap();
}

pub fn next(queue: &CompletionQueue) -> Completion {
    let (deadline, mut room) = (Instant::now() + PATIENCE, [Completion::default()]);
    while queue.poll(&mut room).unwrap().is_empty() {
        assert!(Instant::now() < deadline, "no completion came");
        std::thread::yield_now();
    }
    room[0]
}

pub fn is_readable(descriptor: &impl AsFd, within: Duration) -> bool {
    poll(&mut [PollFd::new(descriptor, PollFlags::IN)], Some(&Timespec::try_from(within).unwrap())).unwrap() == 1
}

pub fn contents(memory: &RegisteredMemory, range: std::ops::Range<usize>) -> Vec<u8> {
    let mut bytes = vec![0; range.len()];
    memory.read(range.start, &mut bytes);
    bytes
}

pub fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|index| (index % 251) as u8 + 1).collect()
}
