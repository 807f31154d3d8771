//! Merging the ranks' output into one stream of whole lines, with no I/O and no clock of its own.
//!
//! No byte is added or dropped. The end of a rank's output that is not yet a line is held back, but only up to a size
//! and for a time, since it may be endless or a prompt. Once it is let out, its line is *open*, and other ranks wait
//! for it to be finished. They too wait only for a time, since the line's owner may be waiting for them.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

/// The most of an unfinished line that is held back.
pub const HOLD_LIMIT: usize = 64 << 10;

/// How long rank 0's unfinished line is held. It has the standard input, so this may be a prompt.
const PROMPT_HOLD: Duration = Duration::from_millis(100);
/// How long another rank's is held.
const OTHER_HOLD: Duration = Duration::from_secs(3);
/// How long it is held if it came in whole blocks, as when the C library flushes a full buffer in mid-line.
const BLOCK_HOLD: Duration = Duration::from_secs(60);
const BLOCK_LEN: usize = 4096;
/// How long others wait for an open line that grows by less than a block.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Merger {
    /// There is one rank, so nothing needs holding.
    is_alone: bool,
    /// No more input will come, so nothing is worth waiting for.
    is_finished: bool,
    held: HashMap<u32, Held>,
    /// Every rank in `held`, by when its bytes are due.
    queue: BTreeSet<(Instant, u32)>,
    open: Option<OpenLine>,
}

struct Held {
    bytes: Vec<u8>,
    /// How many of the bytes are whole lines.
    whole: usize,
    /// How long the rest may be held.
    hold: Duration,
    due: Instant,
}

struct OpenLine {
    rank: u32,
    /// When those who wait for it give up. Unset until one does.
    until: Option<Instant>,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Write(u32, Vec<u8>),
    /// Ask again after more input, or at this time.
    Wait(Option<Instant>),
}

impl Merger {
    pub fn new(ranks: usize) -> Merger {
        Merger { is_alone: ranks == 1, ..Merger::default() }
    }

    /// Takes more of a rank's output, or its end if `bytes` is empty.
    pub fn push(&mut self, rank: u32, bytes: &[u8], now: Instant) {
        let hold = match bytes.len() {
            _ if self.is_alone => Duration::ZERO,
            len if len > 0 && len.is_multiple_of(BLOCK_LEN) => BLOCK_HOLD,
            _ if rank == 0 => PROMPT_HOLD,
            _ => OTHER_HOLD,
        };
        let mut held = self.remove(rank).unwrap_or(Held { bytes: Vec::new(), whole: 0, hold, due: now + hold });
        if let Some(end) = bytes.iter().rposition(|&byte| byte == b'\n') {
            held.whole = held.bytes.len() + end + 1;
        }
        held.bytes.extend_from_slice(bytes);
        held.hold = hold;
        if bytes.is_empty()
            && let Some(open) = self.open.as_mut().filter(|open| open.rank == rank)
        {
            open.until = Some(now);
        }
        self.insert(rank, held, now);
    }

    pub fn finish(&mut self) {
        self.is_finished = true;
    }

    pub fn next(&mut self, now: Instant) -> Next {
        if let Some(rank) = self.open.as_ref().map(|open| open.rank).filter(|rank| self.held.contains_key(rank)) {
            return self.release(rank, now);
        }
        let Some(&(due, rank)) = self.queue.first() else { return Next::Wait(None) };
        let due = match &mut self.open {
            Some(open) if due <= now => *open.until.get_or_insert(now + PATIENCE),
            _ => due,
        };
        if due <= now || self.is_finished { self.release(rank, now) } else { Next::Wait(Some(due)) }
    }

    /// Lets out a rank's whole lines, or its unfinished line if it has none.
    fn release(&mut self, rank: u32, now: Instant) -> Next {
        let Some(Held { mut bytes, whole, hold, .. }) = self.remove(rank) else { return Next::Wait(None) };
        let previous = self.open.take().filter(|open| open.rank == rank);
        if whole > 0 {
            self.insert(rank, Held { bytes: bytes.split_off(whole), whole: 0, hold, due: now + hold }, now);
        } else {
            let until = previous.filter(|_| bytes.len() < BLOCK_LEN).and_then(|open| open.until);
            self.open = Some(OpenLine { rank, until });
        }
        Next::Write(rank, bytes)
    }

    fn remove(&mut self, rank: u32) -> Option<Held> {
        self.held.remove(&rank).inspect(|held| _ = self.queue.remove(&(held.due, rank)))
    }

    fn insert(&mut self, rank: u32, mut held: Held, now: Instant) {
        if !held.bytes.is_empty() {
            let is_ready = held.whole > 0 || held.bytes.len() >= HOLD_LIMIT;
            held.due = held.due.min(if is_ready { now } else { now + held.hold });
            self.queue.insert((held.due, rank));
            self.held.insert(rank, held);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A merger of three ranks in virtual time.
    struct Run {
        merger: Merger,
        now: Instant,
        written: String,
    }

    impl Run {
        fn new() -> Run {
            Run { merger: Merger::new(3), now: Instant::now(), written: String::new() }
        }

        fn say(&mut self, rank: u32, text: &str) -> &str {
            self.merger.push(rank, text.as_bytes(), self.now);
            self.pass(Duration::ZERO)
        }

        fn pass(&mut self, time: Duration) -> &str {
            self.now += time;
            while let Next::Write(_, bytes) = self.merger.next(self.now) {
                self.written += str::from_utf8(&bytes).unwrap();
            }
            &self.written
        }
    }

    #[test]
    fn a_prompt_appears_and_others_wait_for_its_end() {
        let mut run = Run::new();
        assert_eq!(run.say(0, "name? "), "");
        assert_eq!(run.pass(PROMPT_HOLD), "name? ");
        run.pass(10 * PATIENCE);
        assert_eq!(run.say(1, "other\n"), "name? ");
        assert_eq!(run.say(0, "ok\n"), "name? ok\nother\n");
    }

    #[test]
    fn a_trickle_cannot_silence_the_others() {
        let mut run = Run::new();
        run.say(0, ".");
        run.pass(PROMPT_HOLD);
        run.say(1, "other\n");
        run.pass(PATIENCE / 2);
        assert_eq!(run.say(0, "."), "..");
        assert_eq!(run.pass(PATIENCE / 2), "..other\n");
    }

    #[test]
    fn the_tail_of_a_full_buffer_is_not_a_prompt() {
        let mut run = Run::new();
        run.say(0, &format!("{}tail", "\n".repeat(BLOCK_LEN - 4)));
        assert!(run.pass(OTHER_HOLD).ends_with('\n'));
    }

    #[test]
    fn an_endless_line_is_not_hoarded() {
        assert_eq!(Run::new().say(1, &"x".repeat(HOLD_LIMIT)).len(), HOLD_LIMIT);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn lines_stay_whole_however_they_arrive(steps in vec((0..3u32, 1..HOLD_LIMIT, any::<bool>(), 0..3usize), 0..20)) {
            let mut run = Run::new();
            let mut sent = [String::new(), String::new(), String::new()];
            for (rank, len, ends, tail) in steps.into_iter().chain((0..3).map(|rank| (rank, 1, true, 0))) {
                let digit = rank.to_string();
                let text = digit.repeat(len) + if ends { "\n" } else { "" } + &digit.repeat(tail);
                run.say(rank, &text);
                sent[rank as usize] += &text;
            }
            for (rank, sent) in ['0', '1', '2'].into_iter().zip(sent) {
                let received: String = run.written.split_inclusive('\n').filter(|line| line.starts_with(rank)).collect();
                prop_assert!(received == sent);
            }
        }
    }
}
