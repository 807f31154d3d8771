//! Futures, partitioned messages and connections, through the safe API.

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use ironrail::ErrorClass;
use ironrail::op::Sum;
use ironrail_suite::ranks;

#[test]
fn a_future_is_polled_only_when_it_is_woken() {
    ranks(2, |world| {
        if world.rank() == 0 {
            let (mut receive, mut polls) = (world.start_receive(vec![0u8; 100_000], 1, 0).unwrap().into_future(), 0);
            let counted = std::future::poll_fn(|context| {
                polls += 1;
                let outcome = pin!(&mut receive).poll(context);
                if polls == 1 {
                    world.send(&0u8, 1, 1).unwrap();
                }
                outcome
            });
            assert!(pollster::block_on(counted).unwrap().0.iter().all(|&byte| byte == 7));
            assert_eq!(polls, 2);
        } else {
            world.receive_value::<u8>(0, 1).unwrap();
            std::thread::sleep(Duration::from_millis(100));
            world.send(&vec![7u8; 100_000], 0, 0).unwrap();
        }
        let rest = async { world.start_duplicate()?.await?.start().all_reduce(vec![1], vec![0], Sum)?.await };
        assert_eq!(pollster::block_on(rest).unwrap().1, [2]);
    });
}

#[test]
fn a_dropped_future_cancels_its_receive() {
    ranks(1, |world| {
        let mut receive = world.start_receive(vec![0], 0, 0).unwrap().into_future();
        assert!(pin!(&mut receive).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        drop(receive);
        world.send(&5, 0, 0).unwrap();
        assert_eq!(world.receive_value::<i32>(0, 0).unwrap().0, 5);
    });
}

#[test]
fn partitions_leave_as_they_are_dropped_and_forgotten_ones_at_the_end() {
    ranks(2, |world| {
        if world.rank() == 0 {
            assert_eq!(world.partitioned_send(vec![0u32; 7], 2, 1, 0).err().unwrap().class(), ErrorClass::Count);
            let mut send = world.partitioned_send(vec![0u32; 30_000], 3, 1, 0).unwrap();
            for run in 1..3 {
                send.run(|mut partitions| {
                    partitions.iter_mut().for_each(|partition| partition.fill(run));
                    partitions.pop();
                    world.barrier().unwrap();
                    std::mem::forget(partitions);
                })
                .unwrap();
            }
        } else {
            let mut receive = world.partitioned_receive(vec![0u32; 30_000], 6, 0, 0).unwrap();
            for run in 1..3 {
                receive.start().unwrap();
                while receive.partition(5).unwrap().is_none() {}
                assert_eq!(
                    (receive.partition(4).unwrap(), receive.partition(3).unwrap()),
                    (Some(&[run; 5000][..]), None)
                );
                assert!(receive.buffer().is_err());
                world.barrier().unwrap();
                receive.wait().unwrap();
                assert_eq!(receive.buffer().unwrap(), [run; 30_000]);
            }
        }
    });
}

#[test]
fn two_halves_meet_at_a_port() {
    ranks(3, |world| {
        let is_server = world.rank() == 0;
        let half =
            world.found(&world.group().include(if is_server { 0..1 } else { 1..3 }).unwrap(), "half").unwrap().unwrap();
        let port = is_server.then(|| world.open_port().unwrap());
        let mut name = port.as_ref().map_or(Vec::new(), |port| port.name().into());
        world.broadcast_vec(&mut name, 0).unwrap();
        let name = String::from_utf8(name).unwrap();
        let others = if is_server { half.accept(0, &name) } else { half.dial(1, &name) }.unwrap();
        assert_eq!(others.all_reduce_value(1, Sum).unwrap(), 3 - half.size());
        others.disconnect().unwrap();
        drop(port);
        world.barrier().unwrap();
        assert_eq!(half.dial(0, &name).unwrap_err().class(), ErrorClass::Port);
    });
}

#[test]
fn a_rust_program_spawns_a_c_one() {
    ranks(1, |world| {
        assert!(world.parent().is_none());
        let child = ironrail::Program::new(ironrail_suite::c_program("processes"), 1).arguments(["0"]);
        assert_eq!(world.spawn(0, &[child]).unwrap().all_reduce_value(0i32, Sum).unwrap(), 5);

        let (mut port, service) = (world.open_port().unwrap(), format!("test {}", fastrand::u64(..)));
        port.publish(&service).unwrap();
        assert_eq!(world.look_up(&service).unwrap(), port.name());
        drop(port);
        assert_eq!(world.look_up(&service).unwrap_err().class(), ErrorClass::Name);
    });
}
