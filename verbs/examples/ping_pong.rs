//! Bounces a counter between two threads that each open the device, as two processes would.
//!
//! `cargo run -p ironrail-verbs --example ping_pong [DEVICE]`

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use ironrail_verbs::{
    Access, Completion, CompletionChannel, CompletionQueue, Device, PortOptions, QueuePairOptions, RcAddress,
    ReceiveRequest, RetryOptions, SendRequest,
};
use rustix::event::{PollFd, PollFlags, poll};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ROUND_TRIPS: u64 = 1000;

fn main() {
    run().unwrap_or_else(|error| fail(&*error));
}

fn fail(error: &dyn std::error::Error) -> ! {
    eprintln!("ping_pong: {error}");
    std::process::exit(1)
}

fn run() -> Result<()> {
    let wanted = std::env::args().nth(1);
    let devices = ironrail_verbs::devices()?;
    let device = devices.iter().find(|device| wanted.as_ref().is_none_or(|name| name == device.name()));
    let device = device.ok_or_else(|| format!("found no RDMA device {}", wanted.as_deref().unwrap_or("at all")))?;
    let (near, far) = UnixStream::pair()?;
    std::thread::scope(|scope| {
        for (socket, serves) in [(near, true), (far, false)] {
            scope.spawn(move || play(device, socket, serves).unwrap_or_else(|error| fail(&*error)));
        }
    });
    Ok(())
}

fn play(device: &Device, mut socket: UnixStream, serves: bool) -> Result<()> {
    let context = device.open()?;
    let port = context.local_port(1, &PortOptions::default())?;
    let domain = context.protection_domain()?;
    let channel = context.completion_channel()?;
    let (sends, receives) =
        (context.completion_queue(4, Some(&channel))?, context.completion_queue(4, Some(&channel))?);
    let mut memory = domain.allocate(16, Access::LOCAL_WRITE)?;
    let (outbox, inbox) = ([memory.sge(0..8)], [memory.sge(8..16)]);

    let prepared = domain.rc_queue_pair(&port, &QueuePairOptions::new(&sends, &receives))?;
    // SAFETY: `memory` outlives the queue pair, and the inbox is read only between a completion and the next post.
    unsafe { prepared.post_receive(&mut [ReceiveRequest::new(0, &inbox)]) }?;
    let mut peer = [0; RcAddress::LEN];
    socket.write_all(&prepared.address().to_bytes())?;
    socket.read_exact(&mut peer)?;
    let queue_pair = prepared.connect(&RcAddress::from_bytes(&peer)?, &RetryOptions::default())?;
    meet(&mut socket)?;

    let start = Instant::now();
    for count in 0..2 * ROUND_TRIPS {
        if count.is_multiple_of(2) == serves {
            memory.write(0, &count.to_le_bytes());
            // SAFETY: the outbox is left alone until the send has completed.
            unsafe { queue_pair.post(&mut [SendRequest::send(&outbox).signalled()]) }?;
            wait(&sends, &channel)?;
        } else {
            wait(&receives, &channel)?;
            let mut received = [0; 8];
            memory.read(8, &mut received);
            assert_eq!(u64::from_le_bytes(received), count);
            // SAFETY: as for the first receive.
            unsafe { queue_pair.post_receive(&mut [ReceiveRequest::new(0, &inbox)]) }?;
        }
    }
    if serves {
        let each = start.elapsed() / ROUND_TRIPS as u32;
        println!("{ROUND_TRIPS} round trips on {} at {}: {each:.1?} each", device.name(), port.address());
    }
    meet(&mut socket)
}

/// Returns when the other side has come this far too.
fn meet(socket: &mut UnixStream) -> Result<()> {
    socket.write_all(&[0])?;
    Ok(socket.read_exact(&mut [0])?)
}

/// Sleeps until `queue` has a completion.
fn wait(queue: &CompletionQueue, channel: &CompletionChannel) -> Result<()> {
    let mut room = [Completion::default()];
    loop {
        // Arm first: a completion that is already queued raises no event.
        queue.arm()?;
        if let [completion] = queue.poll(&mut room)? {
            completion.result()?;
            return Ok(());
        }
        poll(&mut [PollFd::new(channel, PollFlags::IN)], None)?;
        while channel.next_event()?.is_some() {}
    }
}
