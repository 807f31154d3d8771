//! Reading a trace, which may have been cut short anywhere. Errors are for users.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use ironrail_bootstrap::MAX_RANKS;

use crate::clock::Reading;
use crate::echo::{self, Originals};
use crate::note::{self, Note};
use crate::record::{self, Record};
use crate::{Call, Habit, Identity};

/// So much of an events file is read at a time. The file is closed in between, as a job may have many thousands.
const BLOCK: usize = 32 << 10;

/// The traces of a job's ranks.
pub struct Trace {
    /// The size of the job.
    pub size: u32,
    /// In order. A rank that never started, or that wrote to a folder of another host, is missing.
    pub ranks: Vec<Rank>,
}

/// One rank's trace.
pub struct Rank {
    /// Whose it is.
    pub identity: Identity,
    /// Indexed by [`Collective::habit`].
    pub habits: Vec<Habit>,
    /// Why it stops before `MPI_Finalize`, if it does.
    pub cut: Option<String>,
    /// When it starts, in nanoseconds since the first rank's did.
    pub start: u64,
    /// When it ends, if it is whole.
    pub end: Option<u64>,
    /// With their lengths.
    files: Vec<(PathBuf, u64)>,
    ns_per_tick: f64,
}

/// A call, or a run of polls.
#[derive(Clone, Debug)]
pub struct Event {
    /// Which function.
    pub call: Call,
    /// How many calls it stands for.
    pub count: u64,
    /// In nanoseconds, as [`Rank::start`] is.
    pub start: u64,
    /// In nanoseconds.
    pub duration: u64,
    /// What it sent or received, or the length of its message, vector or block.
    pub bytes: u64,
    /// The rank of the job that it deals with, if there is just one.
    pub peer: Option<u32>,
    /// Those that it made.
    pub collectives: Vec<Collective>,
    /// What it sent besides, to ranks of the job.
    pub transfers: Vec<Transfer>,
}

/// A rank's part in a collective.
#[derive(Clone, Debug)]
pub struct Collective {
    /// An index of [`Rank::habits`].
    pub habit: usize,
    /// A rank of its communicator.
    pub root: Option<u32>,
    /// The length of the message, the vector or a block, where all ranks know it.
    pub bytes: u64,
    /// What it sent to ranks of its communicator, if its habit [has flows](Habit::has_flows).
    pub flows: Vec<Transfer>,
}

/// Bytes that go to a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// The rank.
    pub to: u32,
    /// How many.
    pub bytes: u64,
}

impl Trace {
    /// Reads the notes of all the ranks in a folder.
    pub fn open(folder: &Path) -> Result<Trace, String> {
        let unreadable = |error| format!("cannot read the folder {folder:?}: {error}; name that of `mpiexec --trace`");
        let mut ranks = Vec::new();
        for entry in fs::read_dir(folder).map_err(unreadable)? {
            if let Some(rank) = entry.map_err(unreadable)?.file_name().to_str().and_then(note::rank_of) {
                ranks.extend(Rank::open(folder, rank)?);
            }
        }
        ranks.sort_by_key(|rank| rank.identity.rank);
        let Some(size) = ranks.first().map(|rank| rank.identity.ranks) else {
            return Err(format!("{folder:?} holds no trace; make one with `mpiexec --trace FOLDER PROGRAM`"));
        };
        if let Some(Identity { rank, ranks, .. }) = ranks.iter().map(|it| &it.identity).find(|it| it.ranks != size) {
            return Err(format!(
                "{folder:?} mixes two jobs: rank {rank} is one of {ranks}, and another of {size}; give each its own folder"
            ));
        }
        // No rank finalizes before all have started, but only one host's clock can show that.
        let mut latest = HashMap::new();
        for rank in &ranks {
            latest
                .entry(&rank.identity.host)
                .and_modify(|it: &mut u64| *it = rank.start.max(*it))
                .or_insert(rank.start);
        }
        if let Some(early) = ranks.iter().find(|rank| rank.end.is_some_and(|end| end < latest[&rank.identity.host])) {
            return Err(format!(
                "{folder:?} mixes two jobs: rank {} ended before another began; give each its own folder",
                early.identity.rank
            ));
        }
        let first = ranks.iter().map(|rank| rank.start).min().unwrap_or(0);
        for rank in &mut ranks {
            (rank.start, rank.end) = (rank.start - first, rank.end.map(|end| end - first));
        }
        Ok(Trace { size, ranks })
    }

    /// The length of all its events files.
    pub fn bytes(&self) -> u64 {
        self.ranks.iter().flat_map(|rank| &rank.files).map(|(_, len)| len).sum()
    }
}

impl Rank {
    /// `None` if the rank died before it had said who it is.
    fn open(folder: &Path, rank: u32) -> Result<Option<Rank>, String> {
        let path = note::notes_path(folder, rank);
        let unreadable = |error| format!("cannot read {path:?}: {error}");
        let mut file = BufReader::new(File::open(&path).map_err(unreadable)?);
        let (mut identity, mut habits, mut clocks) = (None, Vec::new(), None::<[Reading; 2]>);
        let (mut cut, mut lengths, mut line) = (None, None, Vec::new());
        file.read_until(b'\n', &mut line).map_err(unreadable)?;
        match String::from_utf8_lossy(&line).strip_prefix(note::HEADING).map(|version| version.trim().parse()) {
            Some(Ok(note::VERSION)) => {}
            Some(Ok(version)) => {
                return Err(format!("{path:?} has version {version} of the format; read it with a later Ironrail"));
            }
            _ if note::HEADING.as_bytes().starts_with(&line) => return Ok(None),
            _ => return Err(format!("{path:?} is not part of a trace; move it out of the folder")),
        }
        for number in 1.. {
            line.clear();
            file.read_until(0, &mut line).map_err(unreadable)?;
            if !line.ends_with(&[0]) {
                break;
            }
            let damaged = |why: &dyn std::fmt::Display| format!("{path:?} is damaged at note {number}: {why}");
            match postcard::from_bytes_cobs(&mut line).map_err(|_| damaged(&"it cannot be decoded"))? {
                Note::Identity(own) if own.rank == rank && rank < own.ranks && own.ranks <= MAX_RANKS => {
                    identity = Some(own)
                }
                Note::Identity(other) => {
                    return Err(damaged(&format!("it is of rank {} of {}", other.rank, other.ranks)));
                }
                Note::Clock(reading) => clocks.get_or_insert([reading; 2])[1] = reading,
                Note::Habit(habit) => match habit.members.iter().map(|run| run.len() as u64).sum::<u64>() {
                    size if size > 0 && size <= MAX_RANKS.into() => habits.push(habit),
                    size => return Err(damaged(&format!("a communicator has {size} members"))),
                },
                Note::Cut(why) => cut = Some(why),
                Note::End(written) => lengths = Some(written),
            }
        }
        let Some((identity, [first, last])) = identity.zip(clocks) else { return Ok(None) };
        let elapsed = last.steady_ns.saturating_sub(first.steady_ns);
        let measured = |thread| {
            let path = note::events_path(folder, rank, thread);
            match fs::metadata(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                other => {
                    Some(other.map_err(|error| format!("cannot read {path:?}: {error}")).map(|it| (path, it.len())))
                }
            }
        };
        let files: Vec<(PathBuf, u64)> = (0..).map_while(measured).collect::<Result<_, _>>()?;
        let shortened = (0..).zip(lengths.iter().flatten()).find_map(|(thread, &written)| {
            let (path, found) =
                (note::events_path(folder, rank, thread), files.get(thread as usize).map_or(0, |it| it.1));
            (found < written).then(|| format!("{path:?} has {found} of its {written} bytes; copy it again"))
        });
        let is_whole = lengths.is_some();
        Ok(Some(Rank {
            identity,
            habits,
            cut: shortened.or(cut).or_else(|| (!is_whole).then(|| "it did not finalize".into())),
            start: first.unix_ns,
            end: is_whole.then(|| first.unix_ns.saturating_add(elapsed)),
            files,
            ns_per_tick: elapsed as f64 / last.ticks.saturating_sub(first.ticks).max(1) as f64,
        }))
    }

    /// The events of each of its threads.
    pub fn threads(&self) -> impl ExactSizeIterator<Item = Events<'_>> {
        self.files.iter().map(|(path, len)| Events {
            rank: self,
            path,
            len: *len,
            block: Vec::new(),
            at: 0,
            offset: 0,
            ticks: 0,
            originals: Originals::default(),
            echoes: 0,
            event: Event {
                call: Call::Send,
                count: 1,
                start: 0,
                duration: 0,
                bytes: 0,
                peer: None,
                collectives: Vec::new(),
                transfers: Vec::new(),
            },
        })
    }
}

/// One thread's events, in order.
pub struct Events<'a> {
    rank: &'a Rank,
    path: &'a Path,
    len: u64,
    block: Vec<u8>,
    /// Of the next record, in the block and in the file.
    at: usize,
    offset: u64,
    /// When the last call ended.
    ticks: u64,
    originals: Originals,
    /// What is left of a record of echoes. The next is at the top.
    echoes: u128,
    event: Event,
}

impl Events<'_> {
    /// How many bytes of the file have been read.
    pub fn position(&self) -> u64 {
        self.offset
    }

    /// The next event. What belongs to a call that never returned is left out.
    #[inline]
    pub fn read(&mut self) -> Result<Option<&Event>, String> {
        self.event.collectives.clear();
        self.event.transfers.clear();
        self.event.count = 1;
        let mut wide = Record::default();
        while let Some(record @ Record { code, first, duration, bytes, peer }) =
            self.record(std::mem::take(&mut wide))?
        {
            let (event, peer) = (&mut self.event, peer.checked_sub(1));
            match (code, peer) {
                (0, _) => break,
                (record::FIRST_CALL.., _)
                    if let Some(&call) = Call::ALL.get(usize::from(code - record::FIRST_CALL)) =>
                {
                    let ns = |ticks: u64| (ticks as f64 * self.rank.ns_per_tick) as u64;
                    let start = self.ticks.saturating_add(first);
                    self.ticks = start.saturating_add(duration);
                    let [start, end] = [start, self.ticks].map(|ticks| self.rank.start.saturating_add(ns(ticks)));
                    (event.call, event.start, event.duration, event.bytes) = (call, start, end - start, bytes);
                    event.peer = peer.filter(|&peer| peer < self.rank.identity.ranks);
                    return Ok(Some(&self.event));
                }
                (record::WIDE, _) => wide = record,
                (record::REPEATS, _) => event.count = first,
                (record::COLLECTIVE, root) if first < self.rank.habits.len() as u64 => {
                    event.collectives.push(Collective { habit: first as usize, root, bytes, flows: Vec::new() })
                }
                // The job is still running, and has declared it since its notes were read.
                (record::COLLECTIVE, _) if self.rank.end.is_none() => break,
                (record::FLOW, Some(to)) => {
                    event.collectives.last_mut().into_iter().for_each(|it| it.flows.push(Transfer { to, bytes }))
                }
                (record::TRANSFER, Some(to)) => {
                    event.transfers.extend((to < self.rank.identity.ranks).then_some(Transfer { to, bytes }))
                }
                _ => return Err(self.damaged()),
            }
        }
        (self.offset, self.at, self.block) = (self.len, 0, Vec::new());
        Ok(None)
    }

    /// The next record, or the call that the next echo stands for.
    #[inline]
    fn record(&mut self, wide: Record) -> Result<Option<Record>, String> {
        if self.echoes == 0 {
            let Some(words @ [low, high]) = self.words()? else { return Ok(None) };
            let record = Record::decode(words, wide);
            if record.code < echo::FIRST_CODE {
                self.originals.remember(record);
                return Ok(Some(record));
            }
            self.echoes = u128::from(high) << u64::BITS | u128::from(low);
        }
        let echo = (self.echoes >> (u128::BITS - u32::BITS)) as u32;
        self.echoes <<= u32::BITS;
        self.originals.recall(echo).map(Some).ok_or_else(|| self.damaged())
    }

    #[cold]
    fn damaged(&self) -> String {
        format!("{:?} is damaged at byte {}", self.path, self.offset - record::LEN as u64)
    }

    #[inline]
    fn words(&mut self) -> Result<Option<record::Words>, String> {
        if self.at == self.block.len() {
            self.refill()?;
        }
        let ([one, two, ..], _) = self.block[self.at..].as_chunks() else { return Ok(None) };
        self.at += record::LEN;
        self.offset += record::LEN as u64;
        Ok(Some([*one, *two].map(u64::from_le_bytes)))
    }

    #[cold]
    fn refill(&mut self) -> Result<(), String> {
        self.block.resize((self.len - self.offset).min(BLOCK as u64) as usize, 0);
        self.at = 0;
        let read = File::open(self.path).and_then(|file| file.read_exact_at(&mut self.block, self.offset));
        read.map_err(|error| format!("cannot read {:?}: {error}", self.path))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::journal::Journal;

    /// Writes the calls, each behind a transfer if it says so, and gives those that are read back and the bytes that they took.
    fn round_trip(calls: &[(Record, bool)], can_map: bool) -> (Vec<(Record, bool)>, usize) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut journal = Journal::new(File::options().read(can_map).write(true).open(file.path()).unwrap());
        for &(call, has_transfer) in calls {
            if !journal.has_room() {
                journal.move_on(u64::MAX).unwrap();
            }
            if has_transfer {
                journal.append(Record { code: record::TRANSFER, peer: 1, ..Record::default() });
            }
            journal.append_call(call);
        }
        let written = fs::read(file.path()).unwrap();
        let rank = Rank {
            identity: Identity { rank: 0, ranks: 4, host: "a".into(), addresses: Vec::new(), program: "p".into() },
            habits: Vec::new(),
            cut: None,
            start: 0,
            end: None,
            files: vec![(file.path().into(), written.len() as u64)],
            ns_per_tick: 1.0,
        };
        let (mut events, mut end, mut found) = (rank.threads().next().unwrap(), 0, Vec::new());
        while let Some(&Event { call, start, duration, bytes, peer, ref transfers, .. }) = events.read().unwrap() {
            let (code, peer) = (record::FIRST_CALL + call as u8, peer.map_or(0, |peer| peer + 1));
            found.push((Record { code, first: start - end, duration, bytes, peer }, !transfers.is_empty()));
            end = start + duration;
        }
        (found, written.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1))
    }

    fn call() -> impl Strategy<Value = (Record, bool)> {
        let ticks = || prop_oneof![8 => 0..4096u64, 1 => prop::sample::select(&[4095, 4096, 16383, 16384, 1 << 33])];
        let sizes = prop::sample::select(&[0, 8, 1 << 35]);
        (0..3u8, ticks(), ticks(), sizes, 0..3u32, prop::bool::weighted(0.1)).prop_map(
            |(call, first, duration, bytes, peer, has_transfer)| {
                (Record { code: record::FIRST_CALL + call, first, duration, bytes, peer }, has_transfer)
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 12, ..ProptestConfig::default() })]

        #[test]
        fn calls_come_back_across_windows_echoed_or_not_and_mapped_or_not(calls in vec(call(), 0..12_000), can_map: bool) {
            prop_assert_eq!(round_trip(&calls, can_map).0, calls);
        }
    }

    #[test]
    fn a_short_call_that_repeats_takes_four_bytes() {
        let calls = [Call::Send, Call::Recv]
            .map(|call| Record { code: record::FIRST_CALL + call as u8, first: 9, duration: 500, bytes: 8, peer: 2 })
            .map(|call| (call, false))
            .repeat(1001);
        assert_eq!(round_trip(&calls, true), (calls.clone(), 2 * record::LEN + 2000 * echo::LEN));
    }
}
