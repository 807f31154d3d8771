//! Threads, sleep, tasks and the end of a job.

use std::task::Poll;

use ironrail_bootstrap::{Settings, in_process};
use ironrail_datatype::Buffer;
use ironrail_transport::{Endpoint, Lane, Mode, Pattern, Rank, Request, Result, Route, Tag, Task};

use crate::LENGTHS;
use crate::harness::{bytes, everywhere, everywhere_with};

fn sleepy() -> Settings {
    let mut settings = Settings::default();
    settings.transport.spin_micros = Some(0);
    settings
}

#[test]
fn threads_exchange_messages_at_once() {
    for settings in [Settings::default(), sleepy()] {
        everywhere_with(2, &settings, |me| {
            let exchange = |tag: u32| {
                for (seed, &len) in (0..60).zip(LENGTHS[..13].iter().cycle()) {
                    let to = if seed % 5 == 0 { me.rank() } else { 1 - me.rank() };
                    let send = me.start_send(to, tag, bytes(seed + u64::from(tag), len), Mode::Standard);
                    assert!(me.receive(to, tag, len) == bytes(seed + u64::from(tag), len));
                    me.finish(send).0.unwrap();
                }
            };
            std::thread::scope(|scope| {
                (1..4).for_each(|tag| _ = scope.spawn(move || exchange(tag)));
                exchange(0);
            });
        });
    }
}

#[test]
fn a_waiter_sleeps_and_is_woken() {
    everywhere_with(2, &sleepy(), |me| {
        for round in 0..40 {
            if me.rank() == round % 2 {
                std::thread::sleep(std::time::Duration::from_millis(2));
                me.send(1 - me.rank(), 0, &bytes(round.into(), 100));
            } else {
                assert!(me.receive(1 - me.rank(), 0, 100) == bytes(round.into(), 100));
            }
        }
        assert!(me.counter("progress.sleeps") > 0);
    });
}

/// Receives a word, and passes it on plus one.
struct Relay {
    word: Box<u64>,
    from: Option<Pattern>,
    to: Option<Route>,
    request: Request,
}

impl Task for Relay {
    fn advance(&mut self, endpoint: &Endpoint) -> Poll<Result<()>> {
        let buffer = Buffer::bytes((&raw mut *self.word).cast(), 8);
        while self.request.is_complete() {
            endpoint.wait(std::mem::replace(&mut self.request, Request::COMPLETE))?;
            if let Some(pattern) = self.from.take() {
                // SAFETY: the task keeps the word until its request is complete.
                self.request = unsafe { endpoint.start_receive(pattern, buffer) };
            } else if let Some(route) = self.to.take() {
                *self.word += 1;
                // SAFETY: as above.
                self.request = unsafe { endpoint.start_send(route, buffer, Mode::Synchronous) };
            } else {
                return Poll::Ready(Ok(()));
            }
        }
        Poll::Pending
    }
}

#[test]
fn tasks_advance_while_their_rank_waits_for_something_else() {
    everywhere_with(2, &sleepy(), |me| {
        if me.rank() == 0 {
            for tag in (0..5).rev() {
                me.send(1, tag, &u64::from(tag).to_ne_bytes());
                assert_eq!(me.receive(1, tag, 8), u64::from(tag + 1).to_ne_bytes());
            }
            return me.send(1, 9, &[]);
        }
        let relay = |tag| Relay {
            word: Box::new(0),
            from: Some(me.pattern(0, tag)),
            to: Some(me.route(0, tag)),
            request: Request::COMPLETE,
        };
        let tasks: Vec<_> = (0..5).map(|tag| me.endpoint.spawn(Box::new(relay(tag)))).collect();
        me.receive(0, 9, 0);
        tasks.into_iter().for_each(|task| assert!(me.endpoint.wait(task).is_ok()));
    });
}

#[test]
fn closing_delivers_detached_sends() {
    let messages = LENGTHS.map(|len| bytes(5, len));
    everywhere(2, |me| {
        for message in &messages {
            if me.rank() == 0 {
                let buffer = Buffer::bytes(message.as_ptr().cast_mut(), message.len());
                // SAFETY: the messages outlive the endpoint.
                me.endpoint.detach(unsafe { me.endpoint.start_send(me.route(1, 0), buffer, Mode::Standard) });
            } else {
                assert!(me.receive(0, 0, message.len()) == *message);
            }
        }
    });
}

#[test]
fn operations_started_after_closing_fail() {
    let endpoint = Endpoint::open(in_process(&[0]).remove(0), &Settings::default()).unwrap();
    let team = endpoint.world();
    endpoint.close().unwrap();
    let route = team.route(Lane::PointToPoint, Rank(0), Tag(0)).unwrap();
    // SAFETY: the buffer is empty.
    let mut requests = vec![unsafe { endpoint.start_send(route, Buffer::EMPTY, Mode::Standard) }];
    for from in [Some(Rank(0)), None] {
        let pattern = team.pattern(Lane::PointToPoint, from, None).unwrap();
        // SAFETY: as above.
        requests.push(unsafe { endpoint.start_receive(pattern, Buffer::EMPTY) });
    }
    for request in requests {
        assert!(request.outcome().expect("it has ended").unwrap_err().to_string().contains("closed its endpoint"));
    }
}
