//! Rails that fail and return under messages and windows. Rank 0 breaks them, while the others are wherever they are.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ironrail_bootstrap::Settings;
use ironrail_bootstrap::settings::Emulation;
use ironrail_datatype::{Buffer, Primitive};
use ironrail_onesided::LockKind::Exclusive;
use ironrail_onesided::{Assertions, Flavour, Update};
use ironrail_transport::{Lane, Mode, Rank, Tag};

use crate::cells::{SUM, lend, total};
use crate::harness::{Fixture, Member, NONE, Wiring, noise, run, sink, source};

const RANKS: u32 = 3;
const LONG: usize = 100_000;

/// The places of the two subnets that all ranks share among each rank's rails.
const SHARED: [[usize; 2]; RANKS as usize] = [[0, 1], [1, 0], [0, 3]];

struct Traffic<'a> {
    member: &'a Member<'a>,
    /// A sum, a count that the lock guards, and bytes.
    window: Fixture,
    /// The same on all ranks.
    random: fastrand::Rng,
    rounds: u64,
    locks: u64,
}

impl Traffic<'_> {
    fn neighbours(&self) -> (u32, u32) {
        ((self.member.rank() + RANKS - 1) % RANKS, (self.member.rank() + 1) % RANKS)
    }

    fn bytes_of(&self, rank: u32, len: usize) -> Vec<u8> {
        noise(self.rounds << 8 | u64::from(rank), len)
    }

    /// Sends so many blocks round the ring, with gaps between them.
    fn pass_on(&self, blocks: usize, block: usize, meanwhile: impl FnOnce()) {
        let ((left, right), endpoint, len) = (self.neighbours(), self.member.endpoint, 2 * blocks * block);
        let datatype =
            Primitive::U8.datatype().hindexed((0..blocks).map(|at| (block, (2 * at * block) as isize))).unwrap();
        let (mut ours, mut theirs, team) = (self.bytes_of(self.member.rank(), len), vec![0; len], endpoint.world());
        let [from, to] = [&mut ours, &mut theirs].map(|bytes| Buffer::new(bytes.as_mut_ptr(), 1, &datatype).unwrap());
        let (route, pattern) = (
            team.route(Lane::PointToPoint, Rank(right), Tag(0)).unwrap(),
            team.pattern(Lane::PointToPoint, Some(Rank(left)), Some(Tag(0))).unwrap(),
        );
        // SAFETY: both buffers and their datatype outlive the waits.
        let requests =
            unsafe { [endpoint.start_receive(pattern, to), endpoint.start_send(route, from, Mode::Standard)] };
        meanwhile();
        requests.into_iter().for_each(|request| _ = endpoint.wait(request).unwrap());
        let mut expected = self.bytes_of(left, len);
        expected.chunks_mut(block).skip(1).step_by(2).for_each(|gap| gap.fill(0));
        assert!(theirs == expected, "a message of {blocks} blocks of {block} bytes is wrong");
    }

    fn access(&self, piece: usize, meanwhile: impl FnOnce()) {
        let ((left, right), window) = (self.neighbours(), &self.window);
        let (ours, mut back, mut one) = (self.bytes_of(self.member.rank(), LONG), vec![0; LONG], [1]);
        let places = || (16..).step_by(piece).map(|at| window.at(right, at, piece));
        window.fence(NONE).unwrap();
        // SAFETY: the buffers outlive the fences.
        unsafe {
            ours.chunks(piece).zip(places()).for_each(|(bytes, at)| window.put(source(bytes), at).unwrap());
            let sum = Update::accumulate(lend(&mut one), Primitive::U64, SUM).unwrap();
            window.update(&sum, window.at(right, 0, 8)).unwrap();
            meanwhile();
            window.fence(NONE).unwrap();
            back.chunks_mut(piece).zip(places()).for_each(|(bytes, at)| window.get(sink(bytes), at).unwrap());
        }
        assert!(window.own_cells()[0] == self.rounds && window.bytes()[16..] == self.bytes_of(left, LONG));
        window.fence(Assertions::NO_SUCCEED).unwrap();
        assert!(back == ours);
    }

    fn count_under_lock(&mut self, meanwhile: impl FnOnce()) {
        let (window, target) = (&self.window, self.random.u32(..RANKS));
        let mut next = [0];
        window.locked(Exclusive, target, || {
            next[0] = window.cell(target, 1) + 1;
            // SAFETY: the value outlives the epoch.
            unsafe { window.put(lend(&mut next), window.at(target, 8, 8)) }.unwrap();
            meanwhile();
        });
        window.barrier().unwrap();
        self.locks += u64::from(RANKS);
    }

    /// Some of everything. Rank 0 calls `event` in the middle of one of the first `steps` of it.
    fn round(&mut self, steps: u8, event: impl Fn()) {
        self.rounds += 1;
        let (chosen, is_first) = (self.random.u8(..steps), self.member.rank() == 0);
        let at = |step| {
            let event = &event;
            move || {
                if is_first && step == chosen {
                    event()
                }
            }
        };
        self.pass_on(1, 300, at(0));
        self.pass_on(1, LONG, at(1));
        self.pass_on(12, 9000, at(2));
        let piece = [2000, 10_000, LONG][self.random.usize(..3)];
        self.access(piece, at(3));
        if steps > 4 {
            self.count_under_lock(at(4));
        }
    }

    /// Goes on until the ranks have counted so many events, and then once more with locks.
    fn go_on_until(&mut self, counter: &str, count: u64) {
        while self.member.gather(self.member.counter(counter)).iter().sum::<u64>() < count {
            self.pass_on(1, 300, || ());
            // Only naps and polls make the strict fabric's time pass.
            (0..2000).for_each(|_| _ = self.member.endpoint.progress());
        }
        self.round(5, || ());
    }
}

#[test]
fn nothing_is_lost_or_applied_twice_while_rails_fail_and_return() {
    let seeds = std::env::var("TEST_SEEDS").map_or(6, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        // An adapter's atomic that meets a failure is an error. One in a packet is not.
        let (mut settings, is_emulated) = (Settings::default(), seed % 2 == 1);
        settings.transport.rma_emulate = if is_emulated { Emulation::Atomics } else { Emulation::None };
        let counters = run(Wiring::Rails, RANKS, &settings, seed, &|member| {
            let window = member.window(Flavour::Created, 16 + LONG);
            let mut traffic = Traffic { member, window, random: fastrand::Rng::with_seed(seed), rounds: 0, locks: 0 };
            traffic.round(5, || ());
            for turn in 1..=3 {
                let (rank, is_silent) = (traffic.random.u32(..RANKS), traffic.random.bool());
                let rail = SHARED[rank as usize][traffic.random.usize(..2)];
                let network = member.network;
                traffic.round(4 + u8::from(is_emulated), || {
                    if is_silent { network.cut_rail(rank, rail) } else { network.close_rail(rank, rail) }
                });
                // It has a lane to each of two peers, and both ends count.
                traffic.go_on_until("rc.failovers", 4 * turn);
                traffic.round(5, || network.mend_rail(rank, rail));
                traffic.go_on_until("rc.returns", 4 * turn);
            }
            assert_eq!(member.gather(traffic.window.own_cells()[1]).iter().sum::<u64>(), traffic.locks);
        });
        assert!(is_emulated || total(&counters, "remote.adapter_atomics") > 0);
    }
}

#[test]
fn a_waiter_is_told_when_the_holders_unlock_is_in_doubt() {
    let doubts = AtomicU64::new(0);
    for seed in 0..4 {
        run(Wiring::Rails, RANKS, &Settings::default(), seed, &|member| {
            let window = member.window(Flavour::Created, 16);
            if member.rank() == 1 {
                window.lock(Exclusive, Rank(0), NONE).unwrap();
                window.cell(0, 0);
            }
            window.barrier().unwrap();
            if member.rank() == 2 {
                window.lock(Exclusive, Rank(0), NONE).unwrap();
                member.endpoint.wait_until(|| member.counter("lock.waits") > 0);
            }
            window.barrier().unwrap();
            if member.rank() == 1 {
                member.network.cut_rail(1, SHARED[1][0]);
            }
            let error = (member.rank() > 0).then(|| window.unlock(Rank(0)).err()).flatten();
            assert!(error.iter().all(|error| error.to_string().contains("outcome is unknown")), "{error:?}");
            let failed = member.gather(error.is_some().into());
            assert_eq!(failed[1], failed[2]);
            doubts.fetch_add(failed[2], Relaxed);
        });
    }
    assert!(doubts.into_inner() > 0);
}
