//! Measuring a lane's rate, and dividing a transfer so that the lanes finish together.
//!
//! ```text
//!   fast  ▓▓▓▓▓▓▓▓▓▓▓▓│░░░░░░░░░░░░│░░░░░░░░░│░░░░░░│    ▓ under way    ░ its share of what is left
//!   slow  ▓▓▓▓│░░░░░░░░░░░░░░░░│░░░░░░░░░░░░│░░░░░░░│
//!         now                                   the same time
//! ```
//! A lane takes only part of its share at once, and the shares are worked out again as chunks end. So a rate that is
//! wrong, or that changes, costs little. Rates are in bytes a second.
//!
//! When the peer writes too, our acknowledgements queue behind its data, and chunks end late and in bursts. An average
//! would then have each side shun the lane that the other favours, and so favour the other lane still more. But a delay
//! can only make a lane seem slower since it was last idle, so its rate is the best that it has lately shown.

use std::time::Duration;

use smallvec::SmallVec;

use crate::fabric::face::MAX_RAILS;

/// A shorter transfer is not divided.
const LEAST_DIVIDED: usize = 64 << 10;
/// Chunks are multiples of this, but for a transfer's last.
const GRAIN: usize = 4 << 10;

/// A lane takes this fraction of its share at once, and has one chunk fewer under way.
const PARTS: usize = 4;
/// But no chunk need be shorter than this, or take less time. That is about ten round trips of a hardware adapter.
const LEAST_CHUNK: usize = 64 << 10;
const LEAST_SECONDS: f64 = 20e-6;
/// A measured lane may always have this much under way, which outlasts a burst of acknowledgements.
const WINDOW: usize = 1 << 20;
/// The most chunks under way on a lane, however short they are.
const MOST_CHUNKS: usize = 16;

/// A lane's first chunk is at most this long, and each one measured doubles that.
const FIRST_CHUNK: usize = 32 << 10;
/// What is assumed while no lane has been measured. Only ratios matter.
const ANY_RATE: f64 = 1e8;
/// A lane that shows this much of the quickest one's rate is taken to be its equal. Links come in few speeds.
const ALIKE: f64 = 0.89;
/// A lane counts as measured after this many chunks.
const SETTLED: u32 = 4;
/// How many spells are remembered, and after how many chunks one ends although the lane is still busy.
const SPELLS: usize = 4;
const LONGEST_SPELL: u32 = 4 * MOST_CHUNKS as u32;
/// A lane that has been passed over for this long is measured afresh.
const STALE: Duration = Duration::from_secs(1);

/// A time for which a lane is busy, and the chunks that have ended in it.
#[derive(Default)]
struct Spell {
    start: Duration,
    bytes: usize,
    chunks: u32,
    /// Whether chunks were under way at its start. Their ends would flatter it until it is over.
    is_sequel: bool,
}

#[derive(Default)]
pub(super) struct Meter {
    spell: Spell,
    /// The best rate of each of the latest spells, the present one first.
    best: [f64; SPELLS + 1],
    /// How many chunks have ended.
    samples: u32,
    /// The chunks under way, and their bytes.
    chunks: usize,
    flying: usize,
    /// None of them is longer.
    longest: usize,
    /// When the lane turned to the oldest of them, or fell idle.
    since: Duration,
}

impl Meter {
    pub fn start(&mut self, len: usize, now: Duration) {
        if self.chunks == 0 {
            (self.since, self.spell) = (now, Spell { start: now, ..Spell::default() });
        }
        self.chunks += 1;
        self.flying += len;
        self.longest = self.longest.max(len);
    }

    pub fn abandon(&mut self, len: usize) {
        self.chunks -= 1;
        self.flying -= len;
        self.longest = self.longest.min(self.flying);
    }

    pub fn finish(&mut self, len: usize, now: Duration) {
        self.abandon(len);
        (self.since, self.samples) = (now, self.samples.saturating_add(1));
        let spell = &mut self.spell;
        (spell.bytes, spell.chunks) = (spell.bytes + len, spell.chunks + 1);
        let (took, is_full) = (now.saturating_sub(spell.start).as_secs_f64(), spell.chunks == LONGEST_SPELL);
        if spell.is_sequel && !is_full {
            return;
        }
        if took > 0.0 {
            self.best[0] = self.best[0].max(spell.bytes as f64 / took);
        }
        // A short spell shows the round trip, and must not push out those that show the rate.
        if is_full || self.chunks == 0 && spell.bytes >= FIRST_CHUNK {
            self.spell = Spell { start: now, is_sequel: true, ..Spell::default() };
            self.best.rotate_right(1);
            self.best[0] = 0.0;
        }
    }

    pub fn rate(&self) -> Option<f64> {
        self.best.into_iter().reduce(f64::max).filter(|&rate| rate > 0.0)
    }

    /// About how many bytes have yet to move.
    fn backlog(&self, rate: f64, now: Duration) -> f64 {
        self.flying as f64 - (self.longest as f64).min(rate * now.saturating_sub(self.since).as_secs_f64())
    }

    pub fn has_room(&self) -> bool {
        let is_short = |rate: f64| self.flying < WINDOW.max((rate * LEAST_SECONDS) as usize * (PARTS - 1));
        let may_go_deeper = self.chunks < MOST_CHUNKS && self.samples >= SETTLED;
        self.chunks < PARTS - 1 || may_go_deeper && self.rate().is_some_and(is_short)
    }

    /// Forgets a rate that is much older than another lane's, since it may be what keeps this lane idle.
    pub fn refresh(&mut self, latest: Duration) {
        if self.chunks == 0 && self.since + STALE < latest {
            *self = Meter::default();
        }
    }

    pub fn since(&self) -> Duration {
        self.since
    }
}

/// The rate to assume for a lane that has not been measured.
pub(super) fn presumed<'a>(meters: impl Iterator<Item = &'a Meter>) -> f64 {
    meters.filter_map(Meter::rate).reduce(f64::max).unwrap_or(ANY_RATE)
}

struct Bid<'a> {
    lane: usize,
    meter: &'a Meter,
    rate: f64,
    backlog: f64,
}

/// What is to be divided.
#[derive(Clone, Copy)]
pub(super) struct Lot {
    /// The length of the transfer, and how much of it no lane has taken.
    pub len: usize,
    pub left: usize,
    /// The lane that gets a short transfer if it is idle, unless another is twice as quick.
    pub favourite: usize,
}

/// Which of these lanes takes the next chunk, and how long that is. `None` if those that should have no room.
pub(super) fn next_chunk(lanes: &[(usize, &Meter)], lot: Lot, now: Duration) -> Option<(usize, usize)> {
    let presumed = presumed(lanes.iter().map(|&(_, meter)| meter));
    let mut bids: SmallVec<[Bid; MAX_RAILS]> = SmallVec::new();
    for &(lane, meter) in lanes {
        let rate = meter.rate().filter(|&rate| rate < ALIKE * presumed).unwrap_or(presumed);
        bids.push(Bid { lane, meter, rate, backlog: meter.backlog(rate, now) });
    }
    let left = lot.left as f64;
    if lot.len < LEAST_DIVIDED || lot.left < 2 * GRAIN {
        let handicap = |bid: &Bid| if bid.lane == lot.favourite && bid.meter.chunks == 0 { 0.5 } else { 1.0 };
        let end = |bid: &Bid| handicap(bid) * (bid.backlog + left) / bid.rate;
        let best = bids.iter().min_by(|a, b| end(a).total_cmp(&end(b)))?;
        return best.meter.has_room().then_some((best.lane, lot.left));
    }
    let end = loop {
        let (rate, backlog) = bids.iter().fold((0.0, 0.0), |sum, bid| (sum.0 + bid.rate, sum.1 + bid.backlog));
        let end = (left + backlog) / rate;
        let shares = bids.iter().map(|bid| end * bid.rate - bid.backlog).enumerate();
        match shares.min_by(|a, b| a.1.total_cmp(&b.1))? {
            (smallest, share) if share < GRAIN as f64 => drop(bids.remove(smallest)),
            _ => break end,
        }
    };
    let willing = bids.iter().filter(|bid| bid.meter.has_room());
    let bid = willing.min_by(|a, b| (a.backlog / a.rate).total_cmp(&(b.backlog / b.rate)))?;
    let share = (end * bid.rate - bid.backlog).round() as usize;
    let least = LEAST_CHUNK.max((bid.rate * LEAST_SECONDS) as usize);
    let wanted = if share < 2 * least { share } else { least.max(share / PARTS) };
    // Rounding down leaves the odd bytes to the lane that would finish them first.
    let len = wanted.min(FIRST_CHUNK << bid.meter.samples.min(15)) / GRAIN * GRAIN;
    Some((bid.lane, if len + GRAIN > lot.left { lot.left } else { len }))
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Lanes that move their chunks one after another, each of which is known to have ended a round trip later.
    struct Model {
        rates: Vec<f64>,
        trip: f64,
        meters: Vec<Meter>,
        now: f64,
        chunks: usize,
    }

    impl Model {
        fn new(rates: &[f64], trip: f64) -> Model {
            let meters = rates.iter().map(|_| Meter::default()).collect();
            Model { rates: rates.to_vec(), trip, meters, now: 0.0, chunks: 0 }
        }

        /// Moves one transfer, and gives the fraction of the lanes' sum that it reached.
        fn efficiency(&mut self, len: usize) -> f64 {
            let (start, mut left) = (self.now, len);
            let mut flying = vec![VecDeque::<(f64, usize)>::new(); self.rates.len()];
            loop {
                let now = Duration::from_secs_f64(self.now);
                let lanes: Vec<_> = self.meters.iter().enumerate().collect();
                let next = (left > 0).then(|| next_chunk(&lanes, Lot { len, left, favourite: 0 }, now)).flatten();
                if let Some((lane, chunk)) = next {
                    let free = flying[lane].back().map_or(self.now, |&(end, _)| self.now.max(end - self.trip));
                    flying[lane].push_back((free + chunk as f64 / self.rates[lane] + self.trip, chunk));
                    self.meters[lane].start(chunk, now);
                    (left, self.chunks) = (left - chunk, self.chunks + 1);
                    continue;
                }
                let ends = flying.iter().enumerate().filter_map(|(lane, chunks)| Some((lane, chunks.front()?.0)));
                let Some((lane, end)) = ends.min_by(|a, b| a.1.total_cmp(&b.1)) else {
                    assert_eq!(left, 0, "idle lanes took nothing");
                    return len as f64 / self.rates.iter().sum::<f64>() / (self.now - start - self.trip);
                };
                self.now = end;
                self.meters[lane].finish(flying[lane].pop_front().unwrap().1, Duration::from_secs_f64(end));
            }
        }
    }

    #[test]
    fn lanes_of_any_rates_finish_together_once_they_are_measured() {
        let random = &mut fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let (base, trip) = [(2.5e6, 2e-3), (1e8, 50e-6), (3e9, 2e-6)][round % 3];
            let rates: Vec<f64> = (0..random.usize(2..=MAX_RAILS)).map(|_| base * random.u8(1..9) as f64).collect();
            let mut model = Model::new(&rates, trip);
            let first = model.efficiency(8 << 20);
            let later = model.efficiency(random.usize(2 << 20..8 << 20));
            assert!(first > 0.85 && later > 0.95, "{rates:?}: {first}, then {later}");
        }
    }

    #[test]
    fn a_rate_that_changes_is_followed() {
        let mut model = Model::new(&[1e10, 1e10], 2e-6);
        for rates in [[1e10, 1e10], [1e9, 1e10], [1e10, 3e9]] {
            model.rates = rates.to_vec();
            let last = (0..12).map(|_| model.efficiency(8 << 20)).fold(0.0, |_, last| last);
            assert!(last > 0.95, "{rates:?}: {last}");
        }
    }

    #[test]
    fn quick_lanes_take_few_chunks_and_a_short_transfer_takes_one() {
        let mut model = Model::new(&[25e9, 25e9], 2e-6);
        model.efficiency(8 << 20);
        for (len, chunks) in [(1 << 20, 2), (LEAST_DIVIDED, 2), (LEAST_DIVIDED - 1, 1), (1, 1)] {
            model.chunks = 0;
            model.efficiency(len);
            assert_eq!(model.chunks, chunks, "{len} bytes");
        }
    }

    #[test]
    fn ends_that_come_in_bursts_behind_the_peers_data_leave_the_rate_as_it_is() {
        let (mut meter, mut now) = (Meter::default(), Duration::ZERO);
        // Four chunks take 400 µs. The second burst waits for what the peer has on this lane.
        for delay in [0, 100, 200, 300, 300, 300] {
            (0..8).for_each(|_| meter.start(100_000, now));
            for micros in [400, 400 + delay] {
                now += Duration::from_micros(micros);
                (0..4).for_each(|_| meter.finish(100_000, now));
            }
            assert!((0.99e9..1.01e9).contains(&meter.rate().unwrap()), "{:?} after {delay}", meter.rate());
        }
    }

    #[test]
    fn a_lane_that_is_never_idle_is_followed_and_short_transfers_are_not() {
        let (mut meter, mut now) = (Meter::default(), Duration::ZERO);
        meter.start(100_000, now);
        for (micros, rate) in [(10, 1e10), (100, 1e9)] {
            for _ in 0..=LONGEST_SPELL * (SPELLS as u32 + 1) {
                meter.start(100_000, now);
                now += Duration::from_micros(micros);
                meter.finish(100_000, now);
            }
            assert!((meter.rate().unwrap() / rate - 1.0).abs() < 0.01, "{:?}", meter.rate());
        }
        meter.abandon(100_000);
        for _ in 0..100 {
            meter.start(64, now);
            now += Duration::from_micros(2);
            meter.finish(64, now);
        }
        assert!(meter.rate().unwrap() > 0.99e9);
    }

    #[test]
    fn one_end_that_is_polled_late_does_not_condemn_a_lane() {
        let mut meter = Meter::default();
        let mut now = Duration::ZERO;
        for micros in [10; 20].into_iter().chain([5_000_000]) {
            meter.start(100_000, now);
            now += Duration::from_micros(micros);
            meter.finish(100_000, now);
        }
        assert!(meter.rate().unwrap() > 0.7e10);
        meter.refresh(now + STALE);
        assert!(meter.rate().is_some());
        meter.refresh(now + 2 * STALE);
        assert!(meter.rate().is_none());
    }
}
