//! Messages arrive whole, once, in order, and nowhere but in their buffers.

use ironrail_bootstrap::Settings;
use ironrail_datatype::{Buffer, Datatype, Primitive};
use ironrail_transport::strict::Network;
use ironrail_transport::{Error, Lane, Mode, Rank, Status, Tag, Team};

use crate::LENGTHS;
use crate::harness::{Member, Wiring, bytes, everywhere, run};

#[test]
fn every_length_arrives_whichever_side_comes_first() {
    everywhere(2, |me| {
        for (len, mode) in LENGTHS.into_iter().flat_map(|len| [(len, Mode::Standard), (len, Mode::Synchronous)]) {
            let message = bytes(len as u64, len);
            if me.rank() == 0 {
                me.meet();
                for tag in [1, 2] {
                    me.finish(me.start_send(1, tag, message.clone(), mode)).0.unwrap();
                }
                continue;
            }
            let early = me.start_receive(me.pattern(0, 1), len);
            me.meet();
            let status = |tag| Status { source: Rank(0), tag: Tag(tag), len, ..Status::default() };
            let (outcome, got) = me.finish(early);
            assert!(outcome.unwrap() == status(1) && got == message);
            assert_eq!(me.probe(0, 2), status(2));
            assert!(me.receive(0, 2, len + 5) == message);
        }
    });
}

#[test]
fn a_long_message_is_read_where_it_can_be_and_streamed_elsewhere() {
    const LEN: u64 = 3 << 20;
    everywhere(2, |me| {
        if me.rank() == 0 {
            return me.send(1, 0, &bytes(1, LEN as usize));
        }
        assert!(me.receive(0, 0, LEN as usize) == bytes(1, LEN as usize));
        let moved = (me.counter("rendezvous.read_bytes"), me.counter("rendezvous.streamed_bytes"));
        assert_eq!(
            moved,
            if matches!(me.wiring, Wiring::ShmIndirect | Wiring::Ud | Wiring::Tcp) { (0, LEN) } else { (LEN, 0) }
        );
    });
}

#[test]
fn on_shared_memory_either_side_alone_can_make_a_long_copy() {
    const LEN: usize = 2 << 20;
    let mut settings = Settings::default();
    settings.transport.helper = false;
    let counters = run(Wiring::Shm, 2, &settings, &Network::new(0), &|me: &Member| {
        if me.rank() == 0 {
            let first = me.start_send(1, 0, bytes(1, LEN), Mode::Standard);
            let second = me.start_send(1, 1, bytes(2, LEN), Mode::Standard);
            me.meet();
            me.endpoint.wait_until(|| me.counter("shm.direct_written_bytes") == LEN as u64);
            me.meet();
            assert!(me.finish(first).0.is_ok() && me.finish(second).0.is_ok());
        } else {
            assert!(me.receive(0, 0, LEN) == bytes(1, LEN));
            me.probe(0, 1);
            let second = me.start_receive(me.pattern(0, 1), LEN);
            me.meet();
            me.meet();
            assert!(me.finish(second).1 == bytes(2, LEN));
        }
    });
    assert_eq!(counters[1]["shm.direct_read_bytes"], LEN as u64);
}

#[test]
fn truncation_fills_the_buffer_and_no_more() {
    everywhere(2, |me| {
        for (len, expected) in LENGTHS[1..].iter().flat_map(|&len| [(len, true), (len, false)]) {
            for room in [0, len / 2, len - 1] {
                if me.rank() == 0 {
                    me.meet();
                    me.send(1, 0, &bytes(7, len));
                    continue;
                }
                let early = expected.then(|| me.start_receive(me.pattern(0, 0), room));
                me.meet();
                let (outcome, got) = me.finish(early.unwrap_or_else(|| {
                    me.probe(0, 0);
                    me.start_receive(me.pattern(0, 0), room)
                }));
                let Error::Truncated { status, message_len } = *outcome.unwrap_err() else { panic!("another error") };
                assert!((status.len, message_len) == (room, len) && got == bytes(7, len)[..room]);
            }
        }
    });
}

#[test]
fn gaps_in_a_buffer_are_neither_sent_nor_written() {
    let pair = Datatype::primitive(Primitive::ShortInt);
    everywhere(2, |me| {
        for count in [1, 7, 3000, 50_000] {
            let sent = bytes(3, 8 * count);
            let mut memory = if me.rank() == 0 { sent.clone() } else { vec![0xee; 8 * count] };
            let buffer = Buffer::new(memory.as_mut_ptr(), count, &pair).unwrap();
            if me.rank() == 0 {
                // SAFETY: the memory outlives the call.
                unsafe { me.endpoint.send(me.route(1, 0), buffer, Mode::Standard) }.unwrap();
            } else {
                // SAFETY: as above.
                assert_eq!(unsafe { me.endpoint.receive(me.pattern(0, 0), buffer) }.unwrap().len, 6 * count);
                assert!((0..8 * count).all(|at| memory[at] == if matches!(at % 8, 2 | 3) { 0xee } else { sent[at] }));
            }
        }
    });
}

#[test]
fn a_rank_sends_to_itself() {
    everywhere(1, |me| {
        for len in LENGTHS {
            let send = me.start_send(0, 0, bytes(1, len), Mode::Synchronous);
            assert!(me.receive(0, 0, len) == bytes(1, len));
            me.finish(send).0.unwrap();
        }
        me.send(0, 0, &bytes(2, 65536));
        assert!(me.receive(0, 0, 65536) == bytes(2, 65536));
    });
}

#[test]
fn a_synchronous_send_waits_for_its_receive() {
    everywhere(2, |me| {
        for len in [0, 8, 20_000, 100_000] {
            if me.rank() == 0 {
                let send = me.start_send(1, 1, bytes(1, len), Mode::Synchronous);
                me.receive(1, 2, 0);
                assert!(!send.request.is_complete());
                me.send(1, 3, &[]);
                me.finish(send).0.unwrap();
            } else {
                me.probe(0, 1);
                me.send(0, 2, &[]);
                me.receive(0, 3, 0);
                assert!(me.receive(0, 1, len) == bytes(1, len));
            }
        }
    });
}

#[test]
fn cancelling_takes_back_what_has_not_matched() {
    everywhere(2, |me| {
        let receive = me.start_receive(me.pattern(None, None), 8);
        me.endpoint.cancel(&receive.request);
        assert!(me.finish(receive).0.unwrap().cancelled);
        me.meet();
        for (len, mode) in [(0, Mode::Synchronous), (20_000, Mode::Synchronous), (100_000, Mode::Standard)] {
            if me.rank() == 0 {
                let send = me.start_send(1, 1, bytes(1, len), mode);
                me.endpoint.cancel(&send.request);
                assert!(me.finish(send).0.unwrap().cancelled);
                me.send(1, 2, &[]);

                let send = me.start_send(1, 3, bytes(1, len), mode);
                me.receive(1, 4, 0);
                me.endpoint.cancel(&send.request);
                me.send(1, 5, &[]);
                assert!(!me.finish(send).0.unwrap().cancelled);
            } else {
                me.receive(0, 2, 0);
                assert_eq!(me.endpoint.probe(me.pattern(0, 1)), None);

                me.probe(0, 3);
                let message = me.endpoint.claim(me.pattern(0, 3)).unwrap();
                assert_eq!((message.status().len, me.endpoint.probe(me.pattern(0, 3))), (len, None));
                me.send(0, 4, &[]);
                me.receive(0, 5, 0);
                // SAFETY: the harness keeps the buffer with the request.
                let receive =
                    me.start_into(len, |buffer| unsafe { me.endpoint.start_receive_claimed(message, buffer) });
                assert!(me.finish(receive).1 == bytes(1, len));
            }
        }
    });
}

#[test]
fn contexts_and_lanes_keep_messages_apart_even_before_they_are_known() {
    everywhere(2, |me| {
        if me.rank() == 0 {
            let context = me.endpoint.new_context();
            let team = Team::new(me.team.members().clone(), Rank(0), context);
            for (team, lane, mut byte) in [(&team, Lane::PointToPoint, 1), (&me.team, Lane::Collective, 2)] {
                let route = team.route(lane, Rank(1), Tag(0)).unwrap();
                // SAFETY: the byte outlives the call.
                unsafe { me.endpoint.send(route, Buffer::bytes(&raw mut byte, 1), Mode::Standard) }.unwrap();
            }
            return me.send(1, 0, &context.0.to_ne_bytes());
        }
        let context = me.finish(me.start_receive(me.pattern(None, None), 8)).1;
        let context = ironrail_transport::ContextId(u64::from_ne_bytes(context.try_into().unwrap()));
        assert_ne!(context, me.endpoint.new_context());
        let team = Team::new(me.team.members().clone(), Rank(1), context);
        for (team, lane, byte) in [(&me.team, Lane::Collective, 2), (&team, Lane::PointToPoint, 1)] {
            assert_eq!(me.finish(me.start_receive(team.pattern(lane, None, None).unwrap(), 1)).1, [byte]);
        }
    });
}

/// Every rank sends every rank a script that both can work out from a seed, while receiving with random wildcards.
#[test]
fn random_traffic_keeps_each_senders_order() {
    const RANKS: u32 = 4;
    const EACH: usize = 60;
    const LONGEST: usize = 150_000;
    let script = |seed: u64, from: u32, to: u32| {
        let mut random = fastrand::Rng::with_seed(seed << 16 | u64::from(from << 8 | to));
        (0..EACH).map(move |_| {
            let longest = [40, 40, 2000, 20_000, LONGEST][random.usize(..5)];
            let mode = if random.u8(..8) == 0 { Mode::Synchronous } else { Mode::Standard };
            (random.u32(..3), bytes(random.u64(..), random.usize(..=longest)), mode)
        })
    };
    for (seed, wiring) in (0..).zip(Wiring::ALL.repeat(3)) {
        let counters = run(wiring, RANKS, &Settings::default(), &Network::new(seed), &|me: &Member| {
            let mut random = fastrand::Rng::with_seed(seed ^ u64::from(me.rank()) << 8);
            let mut due: Vec<Vec<_>> = (0..RANKS).map(|from| script(seed, from, me.rank()).collect()).collect();
            let mut sends = Vec::new();
            for to in 0..RANKS {
                for (tag, message, mode) in script(seed, me.rank(), to) {
                    sends.push(me.start_send(to, tag, message, mode));
                    (0..random.u8(..3)).for_each(|_| _ = me.endpoint.progress());
                }
            }
            while let Some(from) =
                random.choice((0..RANKS).filter(|&from| !due[from as usize].is_empty()).collect::<Vec<_>>())
            {
                let tag = random.choice(&due[from as usize]).unwrap().0;
                let pattern = me.pattern(random.bool().then_some(from), random.bool().then_some(tag));
                let (outcome, got) = me.finish(me.start_receive(pattern, LONGEST));
                let status = outcome.unwrap();
                let queue = &mut due[status.source.0 as usize];
                let (_, message, _) = queue.remove(queue.iter().position(|&(tag, ..)| tag == status.tag.0).unwrap());
                assert!(got[..status.len] == message);
            }
            sends.into_iter().for_each(|send| assert!(me.finish(send).0.is_ok()));
        });
        let used = |name| counters.iter().all(|rank| rank.get(name).is_some_and(|&count| count > 0));
        assert_eq!(used("shm.ring_packets") && used("shm.queue_packets"), !wiring.is_all_remote());
        assert_eq!(used("tcp.messages"), wiring == Wiring::Tcp);
        assert_eq!(used("rc.messages"), wiring.has_rdma());
        assert_eq!(used("ud.messages"), wiring == Wiring::Ud);
    }
}
