//! Every scheme for long messages puts each byte where the type map says, and writes nothing else.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use ironrail_bootstrap::{Noncontiguous, Rendezvous, Settings};
use ironrail_datatype::testing::{GAP, Memory, Sample};
use ironrail_datatype::{Buffer, Datatype, Primitive};
use ironrail_transport::strict::Network;
use ironrail_transport::{Error, Mode, Request, Result, Status};

use crate::harness::{Member, Wiring, bytes, run};
use crate::helper::{LARGE, away_until, transfer};

const SCHEMES: [Option<Noncontiguous>; 4] =
    [None, Some(Noncontiguous::Sgrs), Some(Noncontiguous::MultiW), Some(Noncontiguous::Pack)];

fn forcing(noncontiguous: Option<Noncontiguous>) -> Settings {
    let mut settings = Settings::default();
    (settings.rc.noncontiguous, settings.rc.eager_limit) = (noncontiguous, Some(8 << 10));
    settings
}

/// The bytes that a rank has received by reads, writes, SGRS and packets.
fn moved(counters: &BTreeMap<String, u64>) -> [u64; 4] {
    ["read", "written", "sgrs", "streamed"].map(|way| counters[&format!("rendezvous.{way}_bytes")])
}

fn start_send(me: &Member, to: u32, tag: u32, buffer: Buffer, mode: Mode) -> Request {
    // SAFETY: each test keeps its memory until it has waited.
    unsafe { me.endpoint.start_send(me.route(to, tag), buffer, mode) }
}

fn start_receive(me: &Member, from: u32, tag: u32, buffer: Buffer) -> Request {
    // SAFETY: as above.
    unsafe { me.endpoint.start_receive(me.pattern(from, tag), buffer) }
}

/// Blocks of bytes, and the memory around them.
struct Blocks {
    datatype: Datatype,
    /// Their lengths and offsets.
    blocks: Vec<(usize, isize)>,
    memory: Vec<u8>,
}

impl Blocks {
    fn at(blocks: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let blocks: Vec<_> = blocks.into_iter().map(|(len, offset)| (len, offset as isize)).collect();
        let datatype = Primitive::Byte.datatype().hindexed(blocks.iter().copied()).unwrap();
        Self { memory: vec![GAP; datatype.upper_bound() as usize + 64], datatype, blocks }
    }

    fn vector(count: usize, len: usize) -> Self {
        Self::at((0..count).map(|block| (len, 2 * len * block)))
    }

    /// Blocks whose gaps follow no rule, so that their layout is long.
    fn irregular(count: usize, len: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(0);
        Self::at((0..count).map(|block| (len + block % 2, (len + 9) * block + random.usize(..7))))
    }

    fn buffer(&mut self) -> Buffer {
        Buffer::new(self.memory.as_mut_ptr(), 1, &self.datatype).unwrap()
    }

    fn image(&self, seed: u64) -> Vec<u8> {
        let (mut image, packed) = (vec![GAP; self.memory.len()], bytes(seed, self.datatype.size()));
        let places = self.blocks.iter().flat_map(|&(len, offset)| offset as usize..offset as usize + len);
        places.zip(packed).for_each(|(at, byte)| image[at] = byte);
        image
    }

    fn start_send(&mut self, me: &Member, to: u32, tag: u32) -> Request {
        self.memory = self.image(tag.into());
        // A receiver that is idle would fetch a short standard send before it has a receive.
        start_send(me, to, tag, self.buffer(), Mode::Synchronous)
    }

    fn start_receive(&mut self, me: &Member, from: u32, tag: u32) -> Request {
        start_receive(me, from, tag, self.buffer())
    }

    /// Rank 0 sends them to rank 1.
    fn pass(&mut self, me: &Member, tag: u32) {
        let request = if me.rank() == 0 { self.start_send(me, 1, tag) } else { self.start_receive(me, 0, tag) };
        me.endpoint.wait(request).unwrap();
        assert!(self.memory == self.image(tag.into()));
    }
}

/// Checks a receive of a message made by `filled(seed)`, against the plain type map.
fn check(sample: &Sample, seed: u64, room: usize, outcome: Result<Status>, got: &Memory) {
    let (mut expected, packed) = (sample.blank(), sample.filled(seed).packed());
    expected.write(0, &packed[..room]);
    assert!(*got == expected, "seed {seed}, room {room}: {sample:?}");
    match outcome.map_err(|error| *error) {
        Ok(status) => assert_eq!((status.len, room), (sample.len(), sample.len())),
        Err(Error::Truncated { status, message_len }) => assert_eq!((status.len, message_len), (room, sample.len())),
        Err(error) => panic!("seed {seed}: {error}"),
    }
}

/// Rank 0 sends to rank 1. The seed chooses the two layouts, who posts first, who is away, and whether it all fits.
fn random_transfer(me: &Member, seed: u64, lens: std::ops::Range<usize>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (sent, received) = Sample::pair(seed, random.usize(lens));
    let room = if random.u8(..4) == 0 { random.usize(..=sent.len()) } else { sent.len() };
    let (first, away) = (random.u32(..2), [random.bool(), random.bool()]);
    // A short standard send to a posted receive calls for no help.
    let mode = if away[1] || random.bool() { Mode::Synchronous } else { Mode::Standard };
    let mut memory = if me.rank() == 0 { sent.filled(seed) } else { received.blank() };
    if me.rank() != first {
        me.meet();
    }
    let request = match me.rank() {
        0 => start_send(me, 1, 0, memory.buffer(), mode),
        _ => start_receive(me, 0, 0, memory.buffer().prefix(room)),
    };
    if me.rank() == first {
        me.meet();
    }
    if away[me.rank() as usize] && me.rank() == 1 {
        away_until(&request);
    }
    // Whoever is away does nothing until the other has finished.
    if away[me.rank() as usize] {
        me.meet();
    }
    let outcome = me.endpoint.wait(request);
    if !away[me.rank() as usize] {
        me.meet();
    }
    match me.rank() {
        0 => assert!(outcome.is_ok() && memory == sent.filled(seed)),
        _ => check(&received, seed, room, outcome, &memory),
    }
}

#[test]
fn random_layouts_cross_the_strict_fabric_by_every_scheme() {
    for scheme in SCHEMES {
        let mut total = [0; 4];
        for network in 0..12 {
            let test = |me: &Member| (0..8).for_each(|round| random_transfer(me, 8 * network + round, 6000..40_000));
            let counters = run(Wiring::Rc, 2, &forcing(scheme), &Network::new(network), &test);
            total = std::array::from_fn(|way| total[way] + moved(&counters[1])[way]);
        }
        let [_, written, sgrs, streamed] = total;
        match scheme {
            Some(Noncontiguous::Sgrs) => assert!(written == 0 && sgrs > 4 * streamed, "{total:?}"),
            Some(Noncontiguous::MultiW) => assert!(sgrs == 0 && written > 4 * streamed, "{total:?}"),
            Some(Noncontiguous::Pack) => assert!(written + sgrs == 0 && streamed > 0, "{total:?}"),
            None => assert!(streamed > 0),
        }
    }
}

#[test]
fn random_layouts_cross_shared_memory_by_every_scheme() {
    for (wiring, scheme) in [Wiring::Shm, Wiring::ShmIndirect].into_iter().flat_map(|it| SCHEMES.map(|s| (it, s))) {
        let test = |me: &Member| (100..116).for_each(|seed| random_transfer(me, seed, 40_000..120_000));
        let [read, _, _, streamed] = moved(&run(wiring, 2, &forcing(scheme), &Network::new(0), &test)[1]);
        assert!(read + streamed > 0 && (wiring == Wiring::Shm || read == 0));
        if wiring == Wiring::Shm && matches!(scheme, Some(Noncontiguous::Sgrs | Noncontiguous::MultiW)) {
            assert_eq!(streamed, 0);
        }
    }
}

#[test]
fn random_layouts_reach_the_same_rank() {
    for scheme in [None, Some(Noncontiguous::Pack)] {
        let counters = run(Wiring::Shm, 1, &forcing(scheme), &Network::new(0), &|me: &Member| {
            for seed in 0..30 {
                let (sent, received) = Sample::pair(seed, [100, 20_000, 100_000][seed as usize % 3]);
                let (mut source, mut target) = (sent.filled(seed), received.blank());
                let room = sent.len() - sent.len() / 3 * usize::from(seed % 4 == 0);
                let send = start_send(me, 0, 0, source.buffer(), Mode::Standard);
                let outcome = me.endpoint.wait(start_receive(me, 0, 0, target.buffer().prefix(room)));
                me.endpoint.wait(send).unwrap();
                check(&received, seed, room, outcome, &target);
            }
        });
        let [read, _, _, streamed] = moved(&counters[0]);
        assert!(if scheme.is_none() { read > 0 && streamed == 0 } else { streamed > 0 });
    }
}

#[test]
fn many_transfers_with_more_layouts_than_are_kept_run_both_ways_in_any_order() {
    const COUNT: u32 = 50;
    for (seed, scheme) in (0..6).zip(SCHEMES[1..3].iter().cycle()) {
        let counters = run(Wiring::Rc, 2, &forcing(*scheme), &Network::new(seed), &|me: &Member| {
            let (other, mut random) = (1 - me.rank(), fastrand::Rng::with_seed(seed + u64::from(me.rank())));
            let len = |tag: u32| 100 + tag as usize;
            let mut sources: Vec<_> = (0..COUNT).map(|tag| Blocks::vector(90, len(tag))).collect();
            let mut targets: Vec<_> = (0..COUNT).map(|tag| (tag, Blocks::vector(len(tag), 90))).collect();
            for _ in 0..2 {
                random.shuffle(&mut targets);
                let mut requests: Vec<_> =
                    (0..).zip(&mut sources).map(|(tag, it)| it.start_send(me, other, tag)).collect();
                requests.extend(targets.iter_mut().map(|(tag, it)| it.start_receive(me, other, *tag)));
                requests.into_iter().for_each(|request| _ = me.endpoint.wait(request).unwrap());
                for (tag, target) in &mut targets {
                    assert!(target.memory == target.image((*tag).into()));
                    target.memory.fill(GAP);
                }
            }
        });
        assert!(counters.iter().all(|rank| rank["layouts.sent"] > 2 * u64::from(COUNT)));
    }
}

#[test]
fn a_layout_is_sent_once_and_only_if_it_will_be_used() {
    let exchanged = |scheme, make: fn() -> Blocks| {
        let counters = run(Wiring::Rc, 2, &forcing(scheme), &Network::new(1), &|me: &Member| {
            let mut blocks = make();
            (0..3).for_each(|tag| blocks.pass(me, tag));
        });
        let streamed = counters[1]["rendezvous.streamed_bytes"] > 0;
        ([0, 1].map(|rank| (counters[rank]["layouts.sent"], counters[rank]["layouts.hits"])), streamed)
    };
    assert_eq!(exchanged(None, || Blocks::vector(10, 16 << 10)), ([(1, 2); 2], false));
    assert_eq!(exchanged(None, || Blocks::vector(10_000, 8)), ([(0, 0); 2], true));
    // Longer than a packet, and then longer than all that is kept.
    assert_eq!(exchanged(SCHEMES[1], || Blocks::irregular(9000, 2)), ([(1, 2); 2], false));
    assert_eq!(exchanged(SCHEMES[1], || Blocks::irregular(200_000, 1)), ([(0, 0); 2], true));
}

#[test]
fn contiguous_messages_are_read_or_written_whoever_is_away() {
    let (read, write) = (Some(Rendezvous::Read), Some(Rendezvous::Write));
    let cases = [(None, 2 << 20, 0, 1), (write, 2 << 20, 1, 1), (None, 128 << 10, 1, 10), (read, 128 << 10, 0, 1)];
    for (seed, (rendezvous, piece, way, pieces)) in (0..12).zip(cases.into_iter().cycle()) {
        let mut settings = Settings::default();
        (settings.rc.rendezvous, settings.rc.registration_piece) = (rendezvous, piece);
        let counters = run(Wiring::Rc, 2, &settings, &Network::new(seed), &|me: &Member| {
            for away in [[false, false], [false, true], [true, false], [true, true]] {
                transfer(me, LARGE, Mode::Standard, seed as u32 % 2, away, false);
            }
        });
        assert_eq!(moved(&counters[1])[way], 4 * LARGE as u64);
        assert_eq!([0, 1].map(|rank| counters[rank]["rc.registrations"]), [4 * pieces; 2]);
    }
}

#[test]
fn a_message_longer_than_can_be_locked_is_not_copied_unless_it_must_be_locked_whole() {
    const LEN: usize = 3 << 20;
    let moved_between = |scheme, sent: fn() -> Blocks, received: fn() -> Blocks| {
        let network = Network::new(2);
        network.limit_locked_memory(2 << 20);
        let test = |me: &Member| if me.rank() == 0 { sent() } else { received() }.pass(me, 0);
        moved(&run(Wiring::Rc, 2, &forcing(scheme), &network, &test)[1]).map(|bytes| bytes as usize)
    };
    let (whole, vector) = (|| Blocks::vector(1, LEN), || Blocks::vector(LEN >> 16, 1 << 16));
    assert_eq!(moved_between(None, whole, whole), [0, LEN, 0, 0]);
    assert_eq!(moved_between(None, whole, vector), [0, LEN, 0, 0]);
    assert_eq!(moved_between(SCHEMES[1], whole, vector), [0, LEN, 0, 0]);
    assert_eq!(moved_between(SCHEMES[1], vector, whole), [0, 0, 0, LEN]);
    // The sender's 64 KiB can be locked, and the pages of the receiver's cannot.
    for scheme in &SCHEMES[1..3] {
        let sparse = || Blocks::at((0..1024).map(|block| (64, 4096 * block)));
        assert_eq!(moved_between(*scheme, || Blocks::vector(1, 1 << 16), sparse), [0, 0, 0, 1 << 16]);
    }
}

#[test]
fn pieces_that_either_side_cannot_lock_come_in_packets_among_the_others() {
    const LEN: usize = 1 << 20;
    let is_mixed = |&seed: &u64| {
        let network = Network::new(seed);
        network.limit_locked_memory(1 << 20);
        let counters = run(Wiring::Rc, 2, &Settings::default(), &network, &|me: &Member| {
            let other = 1 - me.rank();
            let sends: Vec<_> =
                (0..6).map(|tag| me.start_send(other, tag, bytes(tag.into(), LEN), Mode::Standard)).collect();
            let receives: Vec<_> = (0..6).map(|tag| me.start_receive(me.pattern(other, tag), LEN)).collect();
            (0..).zip(receives).for_each(|(tag, receive)| assert!(me.finish(receive).1 == bytes(tag, LEN)));
            sends.into_iter().for_each(|send| assert!(me.finish(send).0.is_ok()));
        });
        let [_, written, _, streamed] = [0, 1, 2, 3].map(|way| moved(&counters[0])[way] + moved(&counters[1])[way]);
        assert_eq!(written + streamed, 12 * LEN as u64);
        streamed > 0
    };
    // On a crowded machine the transfers may happen to take turns, and all fit.
    assert_eq!((0..20).filter(is_mixed).take(4).count(), 4);
}

#[test]
fn peers_beyond_the_list_queues_use_the_other_schemes() {
    const LEN: u64 = 20_000;
    for (seed, hub_sends) in (0..6).zip([true, false].into_iter().cycle()) {
        // That leaves each rank one list queue.
        let network = Network::new(seed);
        network.limit_locked_memory(1 << 20);
        let counters = run(Wiring::Rc, 3, &forcing(SCHEMES[1]), &network, &|me: &Member| {
            let mut blocks = Blocks::vector(40, 500);
            for (tag, spoke) in (0..).zip([1, 2, 2, 1]).filter(|&(_, spoke)| me.rank() == 0 || me.rank() == spoke) {
                let other = spoke - me.rank();
                let sends = (me.rank() == 0) == hub_sends;
                let request =
                    if sends { blocks.start_send(me, other, tag) } else { blocks.start_receive(me, other, tag) };
                me.endpoint.wait(request).unwrap();
                assert!(blocks.memory == blocks.image(tag.into()));
            }
        });
        let total = [0, 1, 2, 3].map(|way| counters.iter().map(|rank| moved(rank)[way]).sum::<u64>());
        assert_eq!(total, [0, LEN, 2 * LEN, LEN]);
    }
}

#[test]
fn a_link_that_fails_at_any_moment_ends_every_transfer_whole_or_with_an_error() {
    let failures = AtomicU32::new(0);
    for (seed, scheme) in (0..40).zip(SCHEMES.into_iter().cycle()) {
        let (network, mut settings) = (Network::new(seed), forcing(scheme));
        (settings.rc.registration_piece, settings.transport.helper) = (32 << 10, false);
        run(Wiring::Rc, 2, &settings, &network, &|me: &Member| {
            let other = 1 - me.rank();
            let greeting = me.start_send(other, 9, vec![], Mode::Synchronous);
            me.receive(other, 9, 0);
            me.finish(greeting).0.unwrap();
            let make = |tag| if tag == 0 { Blocks::vector(1, 200_000) } else { Blocks::vector(400, 500) };
            let [mut sources, mut targets] = [(); 2].map(|()| [0, 1, 2].map(make));
            let sends: Vec<_> = (0..).zip(&mut sources).map(|(tag, it)| it.start_send(me, other, tag)).collect();
            let receives: Vec<_> = (0..).zip(&mut targets).map(|(tag, it)| it.start_receive(me, other, tag)).collect();
            for _ in 0..seed * seed / 8 {
                me.endpoint.progress();
                me.meet();
            }
            network.fail_link(0, 1);
            // A rank that only waits learns nothing.
            assert!(me.finish(me.start_send(other, 8, vec![], Mode::Synchronous)).0.is_err());
            let has_failed = |request| match me.endpoint.wait(request).map_err(|error| *error) {
                Ok(_) => false,
                Err(Error::PeerFailed { .. }) => {
                    failures.fetch_add(1, Relaxed);
                    true
                }
                Err(error) => panic!("{error}"),
            };
            sends.into_iter().for_each(|send| _ = has_failed(send));
            for ((tag, receive), target) in (0..).zip(receives).zip(&targets) {
                assert!(has_failed(receive) || target.memory == target.image(tag));
            }
        });
    }
    assert!((1..40 * 12).contains(&failures.into_inner()));
}
