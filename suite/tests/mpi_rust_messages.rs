//! Point-to-point communication through the safe Rust API.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread;

use ironrail::op::Sum;
use ironrail::{Any, Communicator, ErrorClass, Located, MAX_TAG, RequestSet, Result, SendMode};
use ironrail_suite::{Job, ranks};

/// Elements of `u32` that are too many to be sent before they are received.
const LONG: usize = 80_000;

fn pattern(rank: usize, len: usize) -> Vec<u32> {
    (0..len).map(|index| (index * 31 + rank * 1_000_003) as u32).collect()
}

/// The ranks before and after this one, in a ring.
fn neighbours(world: &Communicator) -> (usize, usize) {
    ((world.rank() + world.size() - 1) % world.size(), (world.rank() + 1) % world.size())
}

fn every_check(world: &Communicator) {
    let checks: [fn(&Communicator) -> Result<()>; 10] = [
        send_modes,
        order_and_wildcards,
        exchanges,
        probes,
        truncation,
        persistent_requests,
        request_sets,
        cancelled_and_dropped_requests,
        scopes_complete_what_is_forgotten,
        failed_scopes_give_their_buffers_back,
    ];
    for check in checks {
        check(&world.duplicate().unwrap()).unwrap();
    }
}

#[test]
fn messages_on_one_rank() {
    ranks(1, every_check);
}

#[test]
fn messages_on_two_ranks() {
    ranks(2, every_check);
}

#[test]
fn messages_on_five_ranks() {
    ranks(5, every_check);
}

fn send_modes(world: &Communicator) -> Result<()> {
    let (left, right) = neighbours(world);
    for mode in [SendMode::Standard, SendMode::Buffered, SendMode::Synchronous, SendMode::Ready] {
        for len in [0, 1, 1000, LONG] {
            let receive = world.start_receive(vec![0; len], left, MAX_TAG)?;
            world.barrier()?;
            world.send_with(&pattern(world.rank(), len), right, MAX_TAG, mode)?;
            let (received, status) = receive.wait()?;
            assert!(received == pattern(left, len), "{len} elements in {mode:?} mode");
            assert_eq!((status.source(), status.tag(), status.count::<u32>()), (Some(left), Some(MAX_TAG), Some(len)));
        }
    }

    // With no receive posted, a synchronous send cannot complete, and a buffered one must.
    let synchronous = world.start_send_with(vec![1u8], right, 1, SendMode::Synchronous)?;
    world.send_with(&pattern(world.rank(), LONG), right, 2, SendMode::Buffered)?;
    world.barrier()?;
    assert!(!synchronous.test());
    world.barrier()?;
    assert!(world.receive_vec::<u32>(left, 2)?.0 == pattern(left, LONG));
    assert_eq!(world.receive_value::<u8>(left, 1)?.0, 1);
    synchronous.wait()?;
    world.flush_buffered()
}

fn order_and_wildcards(world: &Communicator) -> Result<()> {
    const EACH: u32 = 20;
    let sends = (0..EACH).map(|tag| world.start_send(vec![world.rank()], 0, tag));
    let mut sends = sends.collect::<Result<RequestSet<_>>>()?;
    if world.rank() == 0 {
        let mut next = vec![0; world.size()];
        for _ in 0..EACH as usize * world.size() {
            let (sender, status) = world.receive_value::<usize>(Any, Any)?;
            assert_eq!((status.source(), status.tag()), (Some(sender), Some(next[sender])));
            next[sender] += 1;
        }
    }
    sends.wait_all().map(drop)
}

fn exchanges(world: &Communicator) -> Result<()> {
    let (left, right) = neighbours(world);
    let mut buffer = pattern(world.rank(), LONG);
    world.send_receive_replace(&mut buffer, right, 0, left, 0)?;
    assert!(buffer == pattern(left, LONG));

    // A line and not a ring, with a type that has a gap in it.
    let (before, after) = (world.rank().checked_sub(1), Some(right).filter(|&rank| rank != 0));
    let pairs = |rank: usize| [1, 2].map(|value: i16| Located { value, index: rank as i32 });
    let mut received = pairs(99);
    let status = world.send_receive(&pairs(world.rank()), after, 1, &mut received, before, 1)?;
    assert_eq!((received, status.source()), (pairs(before.unwrap_or(99)), before));
    assert_eq!(status.bytes(), before.map_or(0, |_| 12));
    Ok(())
}

fn probes(world: &Communicator) -> Result<()> {
    let (left, right) = neighbours(world);
    let long: Arc<[u32]> = pattern(world.rank(), LONG).into();
    let sends = (1..=3).map(|tag| world.start_send(Arc::clone(&long), right, tag));
    let mut sends = sends.collect::<Result<RequestSet<_>>>()?;
    world.send("odd", right, 4)?;

    assert_eq!(world.probe(Any, 4)?.count::<u16>(), None);
    assert_eq!(world.try_probe(left, Any)?.map(|status| (status.tag(), status.bytes())), Some((Some(1), 4 * LONG)));
    let (first, second) = (world.matched_probe(Any, Any)?, world.try_matched_probe(left, Any)?.unwrap());
    assert_eq!(world.probe(Any, Any)?.tag(), Some(3));
    let second = second.start_receive(vec![0; LONG])?;
    let mut buffer = vec![0; LONG];
    assert_eq!(first.receive(&mut buffer)?.tag(), Some(1));
    assert!(buffer == pattern(left, LONG) && second.wait()?.0 == buffer);

    // Its sender must not be left waiting for a message that is dropped.
    drop(world.matched_probe(left, 3)?);
    assert_eq!(world.receive_vec::<u16>(left, 4).unwrap_err().class(), ErrorClass::Type);
    assert!(world.try_matched_probe(Any, Any)?.is_none());
    sends.wait_all()?;
    assert_eq!(Arc::strong_count(&long), 1);
    Ok(())
}

fn truncation(world: &Communicator) -> Result<()> {
    let (left, right) = neighbours(world);
    for (len, room) in [(2, 0), (10, 9), (LONG, 3), (LONG, LONG - 1)] {
        let mut buffer = vec![u32::MAX; len];
        let error =
            world.send_receive(&pattern(world.rank(), len), right, 0, &mut buffer[..room], left, 0).unwrap_err();
        assert_eq!(error.class(), ErrorClass::Truncate);
        assert!(error.message().contains(&format!("{} bytes", 4 * len)), "{error}");
        assert!(buffer[..room] == pattern(left, room) && buffer[room..].iter().all(|&word| word == u32::MAX));
    }
    world.send(&1u8, right, 0)?;
    assert_eq!(world.receive_value::<u64>(left, 0).unwrap_err().class(), ErrorClass::Count);
    Ok(())
}

fn persistent_requests(world: &Communicator) -> Result<()> {
    let (left, right) = neighbours(world);
    let mut send = world.persistent_send(vec![0; 100], right, 0, SendMode::Synchronous)?;
    let mut receive = world.persistent_receive(vec![0; 100], left, 0)?;
    receive.start()?;
    assert_eq!(receive.start().unwrap_err().class(), ErrorClass::Request);
    assert_eq!(receive.buffer_mut().unwrap_err().class(), ErrorClass::Request);
    receive.cancel();
    assert!(receive.wait()?.is_cancelled());
    world.barrier()?;
    for round in 0..5 {
        send.buffer_mut()?.copy_from_slice(&pattern(world.rank() + round, 100));
        receive.start()?;
        send.start()?;
        let statuses = RequestSet::from_iter([&mut send, &mut receive]).wait_all()?;
        assert_eq!((statuses[1].source(), receive.buffer()?), (Some(left), &*pattern(left + round, 100)));
    }
    assert!(!receive.is_active() && receive.test());
    Ok(())
}

fn request_sets(world: &Communicator) -> Result<()> {
    let (left, right) = neighbours(world);
    let mut rooms = [0u32; 40];
    world.scope(|scope| {
        let receives = rooms.iter_mut().zip(0..).map(|(room, tag): (_, u32)| scope.receive(room, left, tag));
        let mut set = receives.collect::<Result<RequestSet<_>>>()?;
        assert!(set.test_any().is_none() && set.test_some().is_empty() && !set.test_all());
        world.barrier()?;

        world.send(&107u32, right, 7)?;
        let (index, outcome) = set.wait_any().unwrap();
        assert_eq!((index, *outcome?.0), (7, 107));
        assert_eq!(set.push(scope.receive(Box::leak(Box::new(0)), left, 7)?), 40);
        world.barrier()?;

        (0..40).rev().try_for_each(|tag| world.send(&(100 + tag), right, tag))?;
        while !set.is_empty() {
            for (index, outcome) in set.wait_some() {
                assert_eq!(*outcome?.0, if index == 40 { 107 } else { 100 + index as u32 });
            }
        }
        assert!(set.wait_any().is_none() && set.test_all());
        Ok(())
    })?;
    assert!(rooms.into_iter().eq(100..140));
    Ok(())
}

fn cancelled_and_dropped_requests(world: &Communicator) -> Result<()> {
    let (left, right) = neighbours(world);
    let cancelled = world.start_receive(vec![5u32], Any, Any)?;
    cancelled.cancel();
    let (buffer, status) = cancelled.wait()?;
    assert_eq!((buffer, status.is_cancelled(), status.source()), (vec![5], true, None));
    drop(world.start_receive(vec![0u32; LONG], left, 0)?);
    world.barrier()?;

    // The dropped send still arrives, the dropped receive does not take it, and the buffer is then let go.
    let message: Arc<[u32]> = pattern(world.rank(), LONG).into();
    drop(world.start_send(Arc::clone(&message), right, 0)?);
    assert!(world.receive_vec::<u32>(left, 0)?.0 == pattern(left, LONG));
    while Arc::strong_count(&message) > 1 {
        world.try_probe(Any, Any)?;
    }

    // A request outlives its communicator.
    let brief = world.duplicate()?;
    let (receive, send) = (brief.start_receive(vec![0; LONG], left, 0)?, brief.start_send(message, right, 0)?);
    drop(brief);
    assert!(receive.wait()?.0 == pattern(left, LONG));
    send.wait().map(drop)
}

fn scopes_complete_what_is_forgotten(world: &Communicator) -> Result<()> {
    let (left, right) = neighbours(world);
    let (message, mut buffer, mut short) = (pattern(world.rank(), LONG), vec![0; LONG], [0u8]);
    let outcome = world.scope(|scope| {
        scope.receive(&mut short, left, 1)?;
        let _forgotten = std::mem::ManuallyDrop::new(scope.receive(&mut buffer, left, 0)?);
        scope.send(&message, right, 0)?;
        scope.send("long", right, 1).map(drop)
    });
    assert_eq!(outcome.unwrap_err().class(), ErrorClass::Truncate);
    assert!(buffer == pattern(left, LONG));
    Ok(())
}

fn failed_scopes_give_their_buffers_back(world: &Communicator) -> Result<()> {
    let (left, right) = neighbours(world);
    for panics in [false, true] {
        let receive = world.start_receive(vec![0; 100], left, 0)?;
        world.barrier()?;
        let (mut message, mut untouched) = (pattern(world.rank(), 100), 0u32);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            world.scope(|scope| {
                scope.receive(&mut untouched, left, 1)?;
                scope.send_with(&message, right, 0, SendMode::Synchronous)?;
                if panics { resume_unwind(Box::new(())) } else { scope.send(&0, world.size(), 0).map(drop) }
            })
        }));
        assert_eq!(outcome.ok().map(|result| result.unwrap_err().class()), (!panics).then_some(ErrorClass::Rank));
        message.fill(0);
        assert_eq!(receive.wait()?.0, pattern(left, 100));
        world.barrier()?;
        let mut late = 0u32;
        world.send_receive(&9u32, right, 1, &mut late, left, 1)?;
        assert_eq!((late, untouched), (9, 0));
    }
    Ok(())
}

#[test]
fn threads_share_a_communicator() {
    const THREADS: u32 = 3;
    const ROUNDS: u32 = 40;
    ranks(2, |world| {
        let other = 1 - world.rank();
        let work = |thread: u32, own: Communicator| -> Result<u32> {
            let mut sum = 0;
            for round in 0..ROUNDS {
                let len = if round % 20 == 0 { LONG } else { round as usize };
                let (seed, mut buffer) = ((thread + round) as usize, vec![0; len]);
                world.send_receive(&pattern(seed, len), other, thread, &mut buffer, other, thread)?;
                assert!(buffer == pattern(seed, len));
                // Whichever thread gets it, each of these is received exactly once.
                world.send_with(&[thread * ROUNDS + round], other, THREADS, SendMode::Buffered)?;
                sum += world.receive_vec::<u32>(Any, THREADS)?.0[0];
                assert_eq!(own.all_reduce_value(thread, Sum)?, 2 * thread);
            }
            let pair = world.create_group(&world.group(), thread)?.unwrap();
            assert_eq!(pair.all_reduce_value(thread, Sum)?, 2 * thread);
            Ok(sum)
        };
        let sum: u32 = thread::scope(|threads| {
            let start = |thread| {
                let own = world.duplicate().unwrap();
                threads.spawn(move || work(thread, own).unwrap())
            };
            let running: Vec<_> = (0..THREADS).map(start).collect();
            running.into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        assert_eq!(sum, (0..THREADS * ROUNDS).sum());
    });
}

#[test]
fn short_messages_go_eagerly_and_long_ones_by_rendezvous() {
    let outcome = Job::ranks(2).rust(|world| {
        if world.rank() == 0 {
            (0..10).for_each(|_| world.send(&[0u8; 8], 1, 0).unwrap());
            world.send(&pattern(0, LONG), 1, 1).unwrap();
        } else {
            assert!(world.receive_vec::<u32>(0, 1).unwrap().0 == pattern(0, LONG));
            (0..10).for_each(|_| assert_eq!(world.receive_value::<u64>(0, 0).unwrap().0, 0));
        }
    });
    outcome.success();
    assert_eq!((outcome.total("eager.messages"), outcome.total("eager.bytes")), (10, 80), "{outcome}");
    assert_eq!(outcome.total("rendezvous.messages"), 1, "{outcome}");
    let moved = outcome.total("rendezvous.read_bytes") + outcome.total("rendezvous.streamed_bytes");
    assert_eq!(moved, 4 * LONG as u64, "{outcome}");
    assert_eq!(outcome.counter(1, "unexpected.messages"), 11, "{outcome}");
}
