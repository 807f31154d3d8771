use std::ptr;

use super::*;
use crate::Error;

const STANDARD: SendMode = SendMode::Standard;
/// Too long to be sent before it is received.
const LONG: usize = 1 << 20;

fn to(rank: u32) -> Destination {
    Destination::Rank(rank.into())
}

fn from(rank: u32) -> Source {
    Source::Rank(rank.into())
}

/// An index and a status for each position, and the error fields that were written.
#[derive(Default)]
struct Log {
    statuses: Vec<(usize, Status)>,
    errors: std::collections::BTreeMap<usize, Option<ErrorClass>>,
}

impl Reports for Log {
    fn set_status(&mut self, position: usize, index: usize, status: Status) {
        assert_eq!(position, self.statuses.len());
        self.statuses.push((index, status));
    }

    fn set_error(&mut self, position: usize, error: Option<&Error>) {
        self.errors.insert(position, error.map(Error::class));
    }
}

#[test]
fn bad_arguments_give_their_class_and_value() {
    ranks(1, |_, world| unsafe {
        let good = data(&[1]);
        let send = |data, to, tag| world.send(data, Destination::Rank(to), tag, STANDARD);
        assert_refused(send(good, 1, 0), ErrorClass::Rank, "rank 1 does not exist: MPI_COMM_WORLD has only rank 0");
        assert_refused(send(good, -7, 0), ErrorClass::Rank, "-7");
        assert_refused(send(good, 1 << 32, 0), ErrorClass::Rank, "4294967296");
        assert_refused(send(good, 0, -1), ErrorClass::Tag, "-1");
        assert_refused(send(good, 0, 1 << 31), ErrorClass::Tag, "2147483648");
        assert_refused(send(Data { count: -3, ..good }, 0, 0), ErrorClass::Count, "-3");
        assert_refused(
            send(Data::new(good.address, i64::MIN, Primitive::Byte.datatype()), 0, 0),
            ErrorClass::Count,
            "negative",
        );
        assert_refused(send(Data { count: 1 << 62, ..good }, 0, 0), ErrorClass::Count, "4611686018427387904");
        assert_refused(send(Data { address: ptr::null_mut(), ..good }, 0, 0), ErrorClass::Buffer, "null");
        assert_refused(world.send(good, Destination::Null, -2, STANDARD), ErrorClass::Tag, "-2");
        assert_refused(world.try_probe(from(3), None), ErrorClass::Rank, "source rank 3");
        assert_refused(world.persistent_receive(good, Source::Any, Some(-5)), ErrorClass::Tag, "-5");
        // The receive's checks come before the send starts.
        assert_refused(world.send_receive(good, to(0), 0, good, from(9), None), ErrorClass::Rank, "9");
        assert_eq!(world.try_probe(Source::Any, None)?, None);

        let nothing = Data { address: ptr::null_mut(), count: 0, ..good };
        let status = world.send_receive(nothing, to(0), MAX_TAG.into(), nothing, Source::Any, None)?;
        assert_eq!(status, Status { source: from(0), tag: Some(MAX_TAG), len: 0, cancelled: false });
        Ok(())
    });
}

#[test]
fn the_null_process_answers_at_once() {
    ranks(1, |runtime, world| unsafe {
        let mut word = [7];
        let word_data = room(&mut word);
        assert!(world.start_send(word_data, Destination::Null, 0, SendMode::Buffered)?.is_immediate());
        let mut receive = world.start_receive(word_data, Source::Null, Some(4))?;
        assert_eq!(runtime.test(&mut receive).transpose()?, Some(Status::NULL_SOURCE));
        assert_eq!(world.try_probe(Source::Null, None)?, Some(Status::NULL_SOURCE));
        let message = world.claim(Source::Null, None)?;
        assert!(message.is_no_proc());
        assert_eq!(runtime.receive_message(message, word_data)?, Status::NULL_SOURCE);
        assert_eq!(word, [7]);
        Ok(())
    });
}

#[test]
fn null_and_inactive_requests_are_passed_over() {
    ranks(1, |runtime, world| unsafe {
        let mut word = [0];
        let requests = &mut [None, Some(world.persistent_receive(room(&mut word), from(0), Some(1))?)][..];
        let mut log = Log::default();
        assert!(matches!(runtime.wait_any(requests), AnyOutcome::NoneActive));
        assert!(matches!(runtime.wait_some(requests, &mut log), (None, Ok(()))));
        runtime.wait_all(requests, &mut log)?;
        assert_eq!(log.statuses, [(0, Status::EMPTY), (1, Status::EMPTY)]);
        assert!(log.errors.is_empty());

        let persistent = requests[1].as_mut().unwrap();
        runtime.start(persistent)?;
        assert_refused(runtime.start(persistent), ErrorClass::Request, "already active");
        assert_refused(runtime.start(&mut Request::immediate()), ErrorClass::Request, "not persistent");
        assert!(matches!(runtime.test_any(requests), AnyOutcome::Pending));
        assert!(matches!(runtime.test_some(requests, &mut log), (Some(0), Ok(()))));
        assert!(runtime.test_all(requests, &mut log).is_none());

        world.send(data(&[9]), to(0), 1, STANDARD)?;
        assert!(matches!(runtime.wait_any(requests), AnyOutcome::Complete(1, Ok(Status { len: 4, .. }))));
        assert!(requests[1].as_ref().is_some_and(|request| !request.is_active()));
        assert_eq!(word, [9]);
        Ok(())
    });
}

#[test]
fn one_failed_request_sets_every_error_field() {
    ranks(1, |runtime, world| unsafe {
        let mut words = [[0, -1]; 3];
        let mut requests = vec![None];
        for (tag, word) in (0..).zip(&mut words) {
            requests.push(Some(world.start_receive(room(&mut word[..1]), from(0), Some(tag))?));
            world.send(data(&[5, 6][..if tag == 1 { 2 } else { 1 }]), to(0), tag, STANDARD)?;
        }
        let requests = &mut requests[..];
        while runtime.get_status_all(requests, &mut Log::default()).is_none() {}
        assert!(matches!(runtime.get_status_any(requests), AnyOutcome::Complete(1, Ok(_))));

        let mut log = Log::default();
        let (count, outcome) = runtime.get_status_some(requests, &mut log);
        assert_refused(outcome, ErrorClass::InStatus, "request 2 failed");
        assert_eq!((count, log.statuses[1].0), (Some(3), 2));
        assert_eq!(Vec::from_iter(log.errors), [(0, None), (1, Some(ErrorClass::Truncate)), (2, None)]);

        let mut log = Log::default();
        assert_refused(runtime.wait_all(requests, &mut log), ErrorClass::InStatus, "8 bytes");
        assert_eq!(Vec::from_iter(log.errors.into_values()), [None, None, Some(ErrorClass::Truncate), None]);
        assert_eq!(log.statuses[2].1, Status { source: from(0), tag: Some(1), len: 4, cancelled: false });
        assert!(requests.iter().all(Option::is_none));
        assert_eq!(words, [[5, -1]; 3]);
        Ok(())
    });
}

#[test]
fn buffered_sends_keep_within_what_is_attached() {
    ranks(2, |runtime, world| unsafe {
        let mut message = vec![0u8; LONG];
        if world.rank() == 1 {
            world.blocking().barrier()?;
            for expected in 1..=3 {
                world.receive(room(&mut message), from(0), None)?;
                assert!(message.iter().all(|&byte| byte == expected));
            }
            return Ok(());
        }
        let mut send = |byte| {
            message.fill(byte);
            world.send(data(&message), to(1), 0, SendMode::Buffered)
        };
        assert_refused(send(0), ErrorClass::Buffer, "MPI_Buffer_attach");
        assert_refused(runtime.budget().attach(Attachment::Memory { address: 8, size: -1 }), ErrorClass::Arg, "-1");
        let two = Attachment::Memory { address: 8, size: 2 * (LONG + BSEND_OVERHEAD) as i64 };
        runtime.budget().attach(two)?;
        assert_refused(runtime.budget().attach(Attachment::Automatic), ErrorClass::Buffer, "already");
        send(1)?;
        send(2)?;
        assert_refused(send(0), ErrorClass::Buffer, "1048576 bytes does not fit");
        let mut flush = runtime.budget().start_flush();
        assert!(runtime.test(&mut flush).is_none());
        world.blocking().barrier()?;
        runtime.wait(&mut flush)?;
        send(3)?;
        assert_eq!(runtime.budget().detach()?, Some(two));
        assert_eq!(runtime.budget().detach()?, None);
        Ok(())
    });
}

#[test]
fn an_exchange_sends_what_the_buffer_held_even_if_it_is_freed() {
    ranks(2, |runtime, world| unsafe {
        let (me, other) = (world.rank(), 1 - world.rank());
        let mut message = vec![me; LONG];
        let mut request = world.start_send_receive_replace(room(&mut message), to(other), 1, from(other), Some(1))?;
        assert_eq!(runtime.wait(&mut request)?.source, from(other));
        assert!(message.iter().all(|&word| word == other));

        if me == 0 {
            runtime.free(world.start_send_receive_replace(room(&mut message), to(1), 2, from(1), Some(2))?);
            world.blocking().barrier()?;
        } else {
            world.blocking().barrier()?;
            let mut request = world.start_send_receive(data(&[5u32]), to(0), 2, room(&mut message), from(0), None)?;
            runtime.wait(&mut request)?;
            assert!(message.iter().all(|&word| word == 1));
        }
        world.blocking().barrier()?;
        assert_eq!(message[0], [5, 1][me as usize]);
        Ok(())
    });
}
