//! Every operation, on an InfiniBand or RoCE device, with its data checked.

mod rig;

use std::os::fd::AsFd;
use std::time::Duration;

use ironrail_verbs::*;
use rig::{PATIENCE, Rig, connect, contents, is_readable, next, pattern, post, receive};

#[test]
fn the_device_describes_itself_as_sysfs_does() {
    let Rig { context, port, .. } = Rig::new();
    let (name, number, gid) = (context.device().name(), port.port().number, port.gid());
    let sysfs = |file: &str| std::fs::read_to_string(format!("/sys/class/infiniband/{name}/{file}")).unwrap();
    assert_eq!(context.device().transport(), Transport::InfiniBand);
    assert_eq!(format!("{:016x}", context.device().guid()), sysfs("node_guid").trim().replace(':', ""));
    assert_eq!(port.port().link_layer.to_string(), sysfs(&format!("ports/{number}/link_layer")).trim());
    let listed = sysfs(&format!("ports/{number}/gids/{}", gid.index));
    assert_eq!(gid.gid.0, listed.trim().parse::<std::net::Ipv6Addr>().unwrap().octets());

    for entry in context.gids(port.port()).unwrap() {
        let mut options = PortOptions::default();
        options.gid_index = Some(entry.index);
        assert_eq!(context.local_port(number, &options).unwrap().gid(), entry);
    }
}

#[test]
fn a_send_is_gathered_and_scattered_into_a_receive_posted_before_connecting() {
    let (rig, data) = (Rig::new(), pattern(20_000));
    let (from, into) = (rig.memory(20_000, &data), rig.memory(30_000, &[]));
    let (a, b) = (rig.prepare(&rig.options()), rig.prepare(&rig.options()));
    receive(&b, 5, &[into.sge(100..107), into.sge(1000..30_000)]);
    let (a, b) = connect(a, b, &RetryOptions::default());

    let list = [from.sge(10_000..20_000), from.sge(0..1), from.sge(1..5000)];
    assert_eq!(rig.run(&a, SendRequest::send(&list)), Ok(CompletionKind::Send));
    let got = next(&rig.receives);
    assert_eq!((got.id(), got.queue_pair(), got.result()), (5, b.number(), Ok(CompletionKind::Receive)));
    assert_eq!((got.byte_len(), got.immediate()), (15_000, None));
    let scattered = [contents(&into, 100..107), contents(&into, 1000..15_994)].concat();
    assert_eq!(scattered, [&data[10_000..], &data[..5000], &[0]].concat());
}

#[test]
fn immediate_data_arrives_with_sends_and_writes() {
    let rig = Rig::new();
    let ((a, b), memory) = (rig.pair(), rig.memory(64, b"abcd"));
    receive(&b, 1, &[]);
    receive(&b, 2, &[]);
    rig.run(&a, SendRequest::send_with_immediate(&[], 0x0102_0304)).unwrap();
    rig.run(&a, SendRequest::write_with_immediate(&[memory.sge(0..4)], memory.remote(8), 0x0506_0708)).unwrap();
    let got = [(); 2].map(|()| next(&rig.receives)).map(|got| (got.result().unwrap(), got.immediate()));
    assert_eq!(got, [(CompletionKind::Receive, Some(0x0102_0304)), (CompletionKind::ReceiveWrite, Some(0x0506_0708))]);
    assert_eq!(contents(&memory, 8..12), b"abcd");
}

#[test]
fn what_is_written_can_be_read_back() {
    let (rig, data) = (Rig::new(), pattern(100_000));
    let (a, _b) = rig.pair();
    let (from, remote, back) = (rig.memory(100_000, &data), rig.memory(100_002, &[]), rig.memory(100_000, &[]));
    let list = [from.sge(0..33), from.sge(33..100_000)];
    assert_eq!(rig.run(&a, SendRequest::write(&list, remote.remote(1))), Ok(CompletionKind::Write));
    let list = [back.sge(99_000..100_000), back.sge(0..99_000)];
    assert_eq!(rig.run(&a, SendRequest::read(&list, remote.remote(1))), Ok(CompletionKind::Read));
    assert_eq!(contents(&remote, 0..100_002), [&[0], &data[..], &[0]].concat());
    assert_eq!(contents(&back, 0..100_000), [&data[1000..], &data[..1000]].concat());
}

#[test]
fn atomics_return_the_old_value() {
    let rig = Rig::new();
    let ((a, _b), memory) = (rig.pair(), rig.memory(16, &40u64.to_ne_bytes()));
    let (word, old) = (memory.remote(0), memory.sge(8..16));
    for (request, kind, word_and_old) in [
        (SendRequest::fetch_add(&old, word, 2), CompletionKind::FetchAdd, [42, 40]),
        (SendRequest::compare_swap(&old, word, 41, 7), CompletionKind::CompareSwap, [42, 42]),
        (SendRequest::compare_swap(&old, word, 42, 1 << 40), CompletionKind::CompareSwap, [1 << 40, 42]),
    ] {
        assert_eq!(rig.run(&a, request.fenced()), Ok(kind));
        assert_eq!(contents(&memory, 0..16), word_and_old.map(u64::to_ne_bytes).concat());
    }
}

#[test]
fn the_inline_limit_is_discovered_and_usable_to_the_last_byte() {
    let rig = Rig::new();
    let mut options = rig.options();
    options.capacity.inline_len = 1 << 20;
    let (a, b) = connect(rig.prepare(&options), rig.prepare(&rig.options()), &RetryOptions::default());
    let len = a.capacity().inline_len as usize;
    assert!((32..1 << 20).contains(&len), "{len}");

    let (memory, mut data) = (rig.memory(len, &[]), pattern(len + 1));
    let refused = post(&a, &mut [SendRequest::send(&[Sge::unregistered(&data)]).inline()]);
    assert_eq!(refused.unwrap_err().accepted, 0);
    post(&a, &mut [SendRequest::send(&[Sge::unregistered(&data[..len])]).inline()]).unwrap();
    data.fill(0);
    receive(&b, 0, &[memory.sge(0..len)]);
    assert_eq!(next(&rig.receives).byte_len(), len);
    assert_eq!(contents(&memory, 0..len), pattern(len));
}

#[test]
fn a_chain_runs_in_order_and_allocates_nothing() {
    let rig = Rig::new();
    let ((a, b), memory) = (rig.pair(), rig.memory(64, &pattern(16)));
    let from: [_; 16] = std::array::from_fn(|n| [memory.sge(n..n + 1)]);
    let into: [_; 16] = std::array::from_fn(|n| [memory.sge(32 + n..33 + n)]);

    let allocations = allocation_counter::measure(|| {
        let mut receives: [_; 16] = std::array::from_fn(|n| ReceiveRequest::new(n as u64, &into[n]));
        // SAFETY: `memory` outlives the requests.
        unsafe { b.post_receive(&mut receives) }.unwrap();
        let mut sends: [_; 16] = std::array::from_fn(|n| SendRequest::send(&from[n]).id(n as u64));
        sends[15] = sends[15].signalled();
        post(&a, &mut []).unwrap();
        post(&a, &mut sends).unwrap();
        assert_eq!(next(&rig.sends).id(), 15);
        (0..16).for_each(|n| assert_eq!(next(&rig.receives).id(), n));
    });
    assert_eq!(allocations.count_total, 0);
    assert_eq!(contents(&memory, 32..48), pattern(16));
}

#[test]
fn queue_pairs_share_receives_and_the_pool_reports_running_low() {
    let rig = Rig::new();
    let shared = rig.domain.shared_receive_queue(8, 1).unwrap();
    let mut options = rig.options();
    options.shared_receives = Some(&shared);
    let pairs = [(); 2].map(|()| connect(rig.prepare(&rig.options()), rig.prepare(&options), &RetryOptions::default()));
    let memory = rig.memory(64, &[]);
    let lists = [0, 1, 2, 3].map(|n| [memory.sge(n..n + 1)]);
    // SAFETY: `memory` outlives the requests.
    unsafe { shared.post_receive(&mut [0, 1, 2].map(|n| ReceiveRequest::new(n as u64, &lists[n]))) }.unwrap();
    receive(&pairs[0].1, 3, &lists[3]);
    shared.arm(2).unwrap();
    assert_eq!(rig.context.next_event().unwrap(), None);

    for (n, (a, b)) in (0..4).zip(pairs.iter().cycle()) {
        rig.run(a, SendRequest::send(&[Sge::unregistered(&[n + 10])]).inline()).unwrap();
        let got = next(&rig.receives);
        assert_eq!((got.id(), got.queue_pair()), (n.into(), b.number()));
    }
    assert_eq!(contents(&memory, 0..4), [10, 11, 12, 13]);
    assert!(is_readable(&rig.context, PATIENCE));
    let low = AsyncEvent { kind: EventKind::SrqLow, subject: EventSubject::SharedReceiveQueue(shared.id()) };
    assert_eq!(rig.context.next_event().unwrap(), Some(low));
}

#[test]
fn an_armed_queue_wakes_its_channel_once() {
    let rig = Rig::new();
    let (a, b) = rig.pair();
    for descriptor in [rig.channel.as_fd(), rig.context.as_fd()] {
        assert!(rustix::io::fcntl_getfd(descriptor).unwrap().contains(rustix::io::FdFlags::CLOEXEC));
    }
    let deliver = |request| {
        receive(&b, 0, &[]);
        rig.run(&a, request).unwrap();
        next(&rig.receives).result().unwrap();
    };
    let expect_event = || {
        assert!(is_readable(&rig.channel, PATIENCE));
        assert_eq!(rig.channel.next_event().unwrap(), Some(rig.receives.id()));
        assert_eq!(rig.channel.next_event().unwrap(), None);
    };
    rig.receives.arm().unwrap();
    deliver(SendRequest::send(&[]));
    deliver(SendRequest::send(&[]));
    expect_event();

    rig.receives.arm_solicited().unwrap();
    deliver(SendRequest::send(&[]));
    assert!(!is_readable(&rig.channel, Duration::from_millis(50)));
    deliver(SendRequest::send(&[]).solicited());
    expect_event();
}

#[test]
fn datagrams_arrive_after_the_routing_header_and_only_with_the_right_key() {
    let (rig, key) = (Rig::new(), QueueKey(0x1234));
    let [a, b] = [(); 2].map(|()| rig.domain.ud_queue_pair(&rig.port, key, &rig.options()).unwrap());
    let address = Address::from_bytes(&rig.port.address().to_bytes()).unwrap();
    let path = rig.domain.address_handle(&rig.port, &address).unwrap();
    let mtu = path.mtu().bytes();
    let (from, into) = (rig.memory(mtu + 1, &pattern(mtu)), rig.memory(GRH_LEN + mtu, &[]));
    receive(&b, 9, &[into.sge(0..into.len())]);

    let (short, full, long) = ([Sge::unregistered(b"lost")], [from.sge(0..mtu)], [from.sge(0..1), from.sge(0..mtu)]);
    let datagram = |list, key| DatagramRequest::new(list, &path, b.number(), key);
    assert_eq!(datagram(&long, key).unwrap_err(), PostFailure::TooLong { len: mtu + 1, mtu });
    let mut chain = [datagram(&short, QueueKey(1)).unwrap().inline(), datagram(&full, key).unwrap().id(3).signalled()];
    // SAFETY: `from` and `path` outlive the requests.
    unsafe { a.post(&mut chain) }.unwrap();
    let (sent, got) = (next(&rig.sends), next(&rig.receives));
    assert_eq!((sent.id(), sent.result()), (3, Ok(CompletionKind::Send)));
    assert_eq!((got.id(), got.byte_len(), got.source_queue_pair()), (9, GRH_LEN + mtu, a.number()));
    assert_eq!(contents(&into, GRH_LEN..into.len()), pattern(mtu));
}

#[test]
fn children_keep_their_parents_alive() {
    let rig = Rig::new();
    let ((a, _b), memory, sends) = (rig.pair(), rig.memory(8, b"kept"), rig.sends.clone());
    drop(rig);
    post(&a, &mut [SendRequest::write(&[memory.sge(0..4)], memory.remote(4)).signalled()]).unwrap();
    next(&sends).result().unwrap();
    assert_eq!(contents(&memory, 0..8), b"keptkept");
}

#[test]
fn only_soft_roce_is_taken_for_software() {
    let Rig { context, .. } = Rig::new();
    // Only rxe says which network interface it runs over in this file.
    let is_rxe = std::fs::exists(format!("/sys/class/infiniband/{}/parent", context.device().name())).unwrap();
    assert_eq!(context.limits().is_software(), is_rxe, "{:?}", context.limits());
}
