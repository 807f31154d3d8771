//! Failed requests, asynchronous errors and bad arguments, on an InfiniBand or RoCE device.

mod rig;

use ironrail_verbs::*;
use rig::{PATIENCE, Rig, connect, contents, is_readable, next, post, receive};

#[track_caller]
fn assert_says<T: std::fmt::Debug>(outcome: Result<T>, words: &[&str]) {
    let text = outcome.unwrap_err().to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

#[test]
fn a_write_without_the_right_fails_changes_nothing_and_flushes_the_rest() {
    let rig = Rig::new();
    let ((a, _b), from) = (rig.pair(), rig.memory(8, b"intruder"));
    let target = rig.domain.allocate(8, Access::REMOTE_READ).unwrap();
    let list = [from.sge(0..8)];
    post(&a, &mut [SendRequest::write(&list, target.remote(0)).id(1), SendRequest::send(&list).id(2)]).unwrap();
    let got = [(); 2].map(|()| next(&rig.sends)).map(|got| (got.id(), got.result().unwrap_err().status));
    assert_eq!(got, [(1, CompletionStatus::RemoteAccess), (2, CompletionStatus::Flushed)]);
    assert_eq!(contents(&target, 0..8), [0; 8]);
}

#[test]
fn a_message_longer_than_its_receive_writes_nothing_past_it() {
    let rig = Rig::new();
    let ((a, b), from, into) = (rig.pair(), rig.memory(64, &[1; 64]), rig.memory(64, &[]));
    receive(&b, 4, &[into.sge(0..8)]);
    assert!(rig.run(&a, SendRequest::send(&[from.sge(0..64)])).is_err());
    let got = next(&rig.receives);
    assert!(got.id() == 4 && got.result().is_err(), "{got:?}");
    assert_eq!(contents(&into, 8..64), [0; 56]);
}

#[test]
fn a_peer_that_is_gone_or_never_ready_is_named_as_such() {
    let rig = Rig::new();
    let mut retry = RetryOptions::default();
    retry.receiver_retries = 1;
    let (a, _b) = connect(rig.prepare(&rig.options()), rig.prepare(&rig.options()), &retry);
    assert_eq!(rig.run(&a, SendRequest::send(&[])), Err(CompletionStatus::ReceiverNotReady));

    (retry.timeout, retry.retries) = (10, 1);
    let (a, b) = connect(rig.prepare(&rig.options()), rig.prepare(&rig.options()), &retry);
    drop(b);
    assert_eq!(rig.run(&a, SendRequest::send(&[])), Err(CompletionStatus::RetriesExceeded));
}

#[test]
fn a_full_queue_takes_part_of_a_chain_and_shutting_down_flushes_that_part() {
    let rig = Rig::new();
    let (a, _b) = rig.pair();
    let depth = a.capacity().receive_depth as usize;
    let mut chain: Vec<_> = (0..2 * depth as u64 + 2).map(|id| ReceiveRequest::new(id, &[])).collect();
    // SAFETY: the requests have no buffers.
    let PostError { accepted, cause } = unsafe { a.post_receive(&mut chain) }.unwrap_err();
    assert!(cause == PostFailure::Full && accepted >= depth, "{cause} after {accepted} of {depth}");
    a.shut_down().unwrap();
    for id in 0..accepted as u64 {
        let got = next(&rig.receives);
        assert_eq!((got.id(), got.result().unwrap_err().status), (id, CompletionStatus::Flushed));
    }
    assert!(rig.receives.poll(&mut [Completion::default()]).unwrap().is_empty());
}

#[test]
fn an_overflowing_completion_queue_raises_a_fatal_event() {
    let rig = Rig::new();
    let tiny = rig.context.completion_queue(1, None).unwrap();
    let options = QueuePairOptions::new(&tiny, &rig.receives);
    let (a, _b) = connect(rig.prepare(&options), rig.prepare(&rig.options()), &RetryOptions::default());
    let memory = rig.memory(16, &[]);
    let list = [memory.sge(0..8)];
    post(&a, &mut vec![SendRequest::write(&list, memory.remote(8)).signalled(); tiny.capacity() as usize + 4]).unwrap();
    let event = loop {
        assert!(is_readable(&rig.context, PATIENCE));
        match rig.context.next_event().unwrap().unwrap() {
            event if event.subject == EventSubject::CompletionQueue(tiny.id()) => break event,
            _ => {}
        }
    };
    assert!(event.kind == EventKind::CompletionQueueError && event.kind.is_fatal(), "{event}");
}

#[test]
fn bad_arguments_are_refused_with_the_value_and_the_limit() {
    let rig = Rig::new();
    let (context, number) = (&rig.context, rig.port.port().number);
    assert_says(context.port(0), &["port number is 0"]);
    assert_says(
        context.completion_queue(u32::MAX, None),
        &["4294967295", &context.limits().max_completions.to_string()],
    );
    assert_says(rig.domain.shared_receive_queue(0, 1), &["depth", "is 0"]);
    assert_says(rig.domain.allocate(0, Access::empty()), &["length", "is 0"]);
    assert_says(rig.domain.ud_queue_pair(&rig.port, QueueKey(1 << 31), &rig.options()), &["queue key"]);
    assert_says(rig.sends.arm(), &["without a channel"]);
    assert_says(rig.domain.rc_queue_pair(&rig.port, &Rig::new().options()), &["another context"]);

    let mut options = rig.options();
    options.capacity.send_sges = 9999;
    assert_says(rig.domain.rc_queue_pair(&rig.port, &options), &["9999", &context.limits().max_sges.to_string()]);

    let mut options = PortOptions::default();
    options.gid_index = Some(254);
    assert_says(context.local_port(number, &options), &["index 254", &rig.port.gid().to_string()]);
    (options.gid_index, options.pkey) = (None, Some(0x7abc));
    assert_says(context.local_port(number, &options), &["partition 0x7abc"]);

    let (mut retry, prepared) = (RetryOptions::default(), rig.prepare(&rig.options()));
    retry.retries = 7;
    let address = prepared.address();
    assert_says(prepared.connect(&address, &retry), &["is 7", "to 6"]);
}
