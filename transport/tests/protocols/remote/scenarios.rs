//! What must hold on every channel. The tests on a device run these too.

use ironrail_datatype::Buffer;
use ironrail_datatype::testing::Sample;
use ironrail_transport::remote::{Atomic, Delivery, Flush, MAX_PACKET, Order};

use super::desk::{Desk, buffer, span};

pub fn bytes(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

/// Each rank puts to the rank `distance` on, which looks with no call of its own, and gets the bytes back.
pub fn copies(desk: &Desk, distance: u32, lengths: &[usize]) {
    let mut memory = vec![0xa5; lengths.iter().max().unwrap() + 6];
    let exposures = desk.expose(buffer(&mut memory));
    let target = exposures.targets[((desk.rank + distance) % desk.size) as usize];
    let origin = ((desk.rank + desk.size - distance) % desk.size) as usize;
    for &len in lengths {
        let (mut source, mut copy) = (bytes(len + desk.rank as usize, len), vec![0; len]);
        desk.put(target, span(target, 3, len), buffer(&mut source)).unwrap();
        // The buffer is free, which the strict fabric checks.
        source.fill(0);
        desk.flush(target).unwrap();
        assert!(desk.clerk.with(|_, port| port.is_settled(target.peer)));
        desk.meet();
        assert!(memory[3..3 + len] == bytes(len + origin, len), "a put of {len} bytes");
        assert!(memory[..3].iter().chain(&memory[3 + len..]).all(|&byte| byte == 0xa5), "beside {len} bytes");
        desk.get(target, span(target, 3, len), buffer(&mut copy)).unwrap();
        assert!(copy == bytes(len + desk.rank as usize, len), "a get of {len} bytes");
        desk.meet();
    }
}

/// The same between two layouts with gaps, to the next rank.
pub fn layouts(desk: &Desk, seed: u64, about: usize) {
    let (ours, theirs) = Sample::pair(seed, about);
    let (mut memory, mut source, mut copy) = (theirs.blank(), ours.filled(seed), ours.blank());
    let layout = memory.buffer();
    // SAFETY: the memory holds its datatype.
    let (reach, datatype) = unsafe { (layout.span(), layout.datatype()) };
    let exposures = desk.expose(Buffer::bytes(std::ptr::with_exposed_provenance_mut(reach.start), reach.len()));
    let target = exposures.targets[((desk.rank + 1) % desk.size) as usize];
    let base = layout.base().wrapping_sub(reach.start).wrapping_add(target.handle.base() as usize);
    let there =
        datatype.map_or(Buffer::bytes(base, layout.len()), |it| Buffer::with_len(base, layout.len(), it).unwrap());
    desk.put(target, there, source.buffer()).unwrap();
    desk.flush(target).unwrap();
    desk.get(target, there, copy.buffer()).unwrap();
    desk.meet();
    assert_eq!((memory, copy), (theirs.filled(seed), source), "seed {seed}");
}

/// Every rank, the owner too, counts in rank 0's memory: by fetch-and-add, and in a long record under a spin lock.
pub fn counting(desk: &Desk, rounds: u64, words: usize) {
    let mut memory = vec![0u64; 2 + words];
    let exposures = desk.expose(buffer(bytemuck::cast_slice_mut(&mut memory)));
    let target = exposures.targets[0];
    let add = |port: &mut ironrail_transport::remote::Port<'_>, token| {
        port.atomic(target, target.handle.base() + 8, Atomic::FetchAdd(1), Order::Relaxed, Some(token));
    };
    let tokens: Vec<_> = (0..rounds).map(|_| desk.start(add)).collect();
    let found: Vec<_> = tokens.into_iter().map(|token| desk.finish(token).unwrap()).collect();
    assert!(found.is_sorted_by(|earlier, later| earlier < later), "atomics apply in order: {found:?}");

    let (mut record, there) = (vec![0u64; words], span(target, 16, 8 * words));
    for _ in 0..rounds {
        while desk.atomic(target, 0, Atomic::CompareSwap { expected: 0, new: 1 }, Order::Relaxed).unwrap() != 0 {}
        desk.get(target, there, buffer(bytemuck::cast_slice_mut(&mut record))).unwrap();
        assert!(record.iter().all(|&word| word == record[0]), "the last holder's put was torn");
        record.iter_mut().for_each(|word| *word += 1);
        // SAFETY: the release below waits.
        desk.start(|port, _| unsafe { port.put(target, there, buffer(bytemuck::cast_slice_mut(&mut record)), None) });
        assert_eq!(desk.atomic(target, 0, Atomic::FetchAdd(u64::MAX), Order::Release).unwrap(), 1);
        assert!(desk.clerk.with(|_, port| port.is_settled(target.peer)), "a release is a flush");
    }
    desk.meet();
    assert!(desk.rank != 0 || memory[0] == 0 && memory[1..].iter().all(|&word| word == rounds * u64::from(desk.size)));
}

/// A release of either kind passes neither a put nor a get.
pub fn releases(desk: &Desk, len: usize) {
    let mut memory = vec![0u64; 1 + len.div_ceil(8)];
    let memory = bytemuck::cast_slice_mut::<u64, u8>(&mut memory);
    let exposures = desk.expose(buffer(memory));
    let target = exposures.targets[((desk.rank + 1) % desk.size) as usize];
    let (mut source, mut copies) = (bytes(1, len), [vec![0; len], vec![0; len]]);
    let (there, release) = (span(target, 8, len), Delivery { release: true, ..Delivery::default() });

    let flush = desk.start(|port, token| {
        // SAFETY: the flush is waited for.
        unsafe { port.put(target, there, buffer(&mut source), None) };
        port.send(target.peer, 0, &[], release);
        port.flush(target.peer, Flush::Local, token);
    });
    desk.until(|clerk| clerk.packets.pop());
    assert!(memory[8..8 + len] == source, "a packet passed a put");
    desk.finish(flush).unwrap();
    desk.meet();

    // The overwriting put is behind the atomic, and that is behind the get.
    let mut other = bytes(2, len);
    desk.run(|port, token| {
        // SAFETY: the flush is waited for.
        unsafe { port.get(target, there, buffer(&mut copies[0]), None) };
        port.atomic(target, target.handle.base(), Atomic::FetchAdd(1), Order::Release, None);
        // SAFETY: as above.
        unsafe { port.put(target, there, buffer(&mut other), None) };
        port.flush(target.peer, Flush::Remote, token);
    })
    .unwrap();
    assert!(copies[0] == source, "an atomic passed a get");

    let flush = desk.start(|port, token| {
        // SAFETY: the flush is waited for.
        unsafe { port.get(target, there, buffer(&mut copies[1]), None) };
        port.send(target.peer, 0, &[], release);
        port.flush(target.peer, Flush::Local, token);
    });
    desk.until(|clerk| clerk.packets.pop());
    memory.fill(0);
    desk.finish(flush).unwrap();
    assert!(copies[1] == other, "a packet passed a get");
    desk.meet();
}

/// Far more packets than a channel has room for go from each rank to each, and a flush shows that they were handled.
pub fn packets(desk: &Desk, count: usize) {
    // As in a window, this keeps the helper listening.
    let exposures = desk.expose(Buffer::EMPTY);
    let len_of = |number: usize| [0, 5, 70, 3000, MAX_PACKET][number % 5];
    let (body, flushed) = (bytes(3, MAX_PACKET), Delivery { flushed: true, ..Delivery::default() });
    for target in &exposures.targets {
        for number in 0..count {
            let (head, rest) = body[..len_of(number)].split_at(len_of(number).min(3));
            desk.start(|port, _| port.send(target.peer, number as u64, &[head, rest], flushed));
        }
    }
    exposures.targets.iter().for_each(|&target| _ = desk.flush(target).unwrap());
    desk.meet();
    let packets = desk.clerk.with(|clerk, _| std::mem::take(&mut clerk.packets));
    for origin in 0..desk.size {
        let theirs =
            packets.iter().filter(|packet| packet.0 == origin).map(|packet| (packet.1 as usize, &packet.2[..]));
        assert!(theirs.eq((0..count).map(|number| (number, &body[..len_of(number)]))), "from rank {origin}");
    }
    desk.meet();
}

/// Rank 0 locks, puts, gets and unlocks at rank 1, which has no helper and makes no call.
pub fn unattended(desk: &Desk, lengths: &[usize]) {
    let mut memory = vec![0u64; 2 + lengths.iter().max().unwrap() / 8];
    let memory = bytemuck::cast_slice_mut::<u64, u8>(&mut memory);
    let exposures = desk.expose(buffer(memory));
    let target = exposures.targets[1];
    for &len in lengths {
        desk.meet();
        if desk.rank == 0 {
            let (mut source, mut copy) = (bytes(len, len), vec![0; len]);
            assert_eq!(desk.atomic(target, 0, Atomic::CompareSwap { expected: 0, new: 7 }, Order::Relaxed).unwrap(), 0);
            desk.put(target, span(target, 8, len), buffer(&mut source)).unwrap();
            desk.flush(target).unwrap();
            desk.get(target, span(target, 8, len), buffer(&mut copy)).unwrap();
            assert!(copy == source);
            assert_eq!(desk.atomic(target, 0, Atomic::FetchAdd(7u64.wrapping_neg()), Order::Release).unwrap(), 7);
            desk.flush(target).unwrap();
        }
        desk.meet();
        assert!(desk.rank != 1 || memory[..8] == [0; 8] && memory[8..8 + len] == bytes(len, len));
    }
    let (count, bulk) = (lengths.len() as u64, lengths.iter().filter(|&&len| len > 16 << 10).sum::<usize>() as u64);
    let all = lengths.iter().sum::<usize>() as u64;
    let names = ["adapter_atomics", "adapter_flushes", "zero_copy_bytes", "bounced_bytes", "emulated_bytes", "served"];
    let expected = if desk.rank == 0 { [2 * count, count, 2 * bulk, 2 * (all - bulk), 0, 0] } else { [0; 6] };
    assert_eq!(names.map(|name| desk.counter(&format!("remote.{name}"))), expected, "{names:?}");
}
