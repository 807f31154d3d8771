//! Recording this process's calls. Threads share nothing while they do.

use std::cell::RefCell;
use std::fs::{self, File};
use std::hint::cold_path;
use std::io::{self, ErrorKind, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ironrail_bootstrap::warn;
use parking_lot::Mutex;

use crate::clock::Clock;
use crate::journal::{Journal, Mark};
use crate::note::{self, Note};
use crate::record::{self, Record};
use crate::{Call, Habit, Identity};

/// Polls that follow each other within so many ticks, or a few hundred nanoseconds, are one event.
const POLL_GAP: u64 = 1000;

static IS_ON: AtomicBool = AtomicBool::new(false);
static RECORDER: OnceLock<Recorder> = OnceLock::new();

thread_local! {
    static SEAT: Seat = const { Seat(RefCell::new(None)) };
}

struct Recorder {
    folder: PathBuf,
    rank: u32,
    clock: Clock,
    origin: u64,
    limit: u64,
    shared: Mutex<Shared>,
}

struct Shared {
    notes: File,
    habits: u64,
    threads: u32,
    /// Those of threads that have ended.
    idle: Vec<Scribe>,
    has_warned: bool,
}

struct Seat(RefCell<Option<Scribe>>);

/// Writes one thread's events.
struct Scribe {
    clock: Clock,
    /// `None` once it has failed.
    journal: Option<Journal>,
    is_in_call: bool,
    last_end: u64,
    /// The last event, if it is a run of polls.
    polls: Option<Polls>,
}

#[derive(Clone, Copy)]
struct Polls {
    repeats: (Mark, Record),
    call: (Mark, Record),
}

/// Starts to record into `folder`, and lets each thread write up to `limit` bytes. The error is for users.
pub fn begin(folder: &Path, identity: Identity, limit: u64) -> Result<(), String> {
    let path = note::notes_path(folder, identity.rank);
    let (clock, rank) = (Clock::find(), identity.rank);
    let origin = clock.reading();
    let open = || -> io::Result<Recorder> {
        fs::create_dir_all(folder)?;
        let notes = File::options().append(true).create_new(true).open(&path)?;
        let mut shared = Shared { notes, habits: 0, threads: 0, idle: Vec::new(), has_warned: false };
        // A second reading gives the length of a tick, even if the process dies at once.
        std::thread::sleep(Duration::from_millis(1));
        shared.notes.write_all(format!("{}{}\n", note::HEADING, note::VERSION).as_bytes())?;
        let opening = [Note::Identity(identity), Note::Clock(origin), Note::Clock(clock.reading())];
        opening.iter().try_for_each(|note| shared.note(note))?;
        let folder = std::path::absolute(folder)?;
        Ok(Recorder { folder, rank, clock, origin: origin.ticks, limit, shared: shared.into() })
    };
    if RECORDER.get().is_none() {
        _ = RECORDER.set(open().map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists if path.exists() => {
                format!("{folder:?} already holds a trace; remove it, or trace into another folder")
            }
            _ => format!("cannot write the trace {path:?}: {error}; trace into another folder"),
        })?);
    }
    IS_ON.store(true, Relaxed);
    Ok(())
}

/// Stops recording, and marks the trace as whole.
pub fn end() {
    if let Some(recorder) = RECORDER.get().filter(|_| IS_ON.swap(false, Relaxed)) {
        recorder.note(&Note::Clock(recorder.clock.reading()));
        let len =
            |thread| fs::metadata(note::events_path(&recorder.folder, recorder.rank, thread)).map_or(0, |it| it.len());
        let threads = recorder.shared.lock().threads;
        recorder.note(&Note::End((0..threads).map(len).collect()));
    }
}

/// Whether calls are being recorded.
#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// A call in progress, which is recorded when this is dropped. Calls within it count only by what they send.
#[must_use]
pub struct Span {
    /// 0 if it is not recorded, or [`NESTED`].
    start: u64,
    call: Call,
    peer: u32,
    bytes: u64,
    _stays_on_its_thread: PhantomData<*const ()>,
}

const NESTED: u64 = 1;

/// Starts to time a call, if calls are being recorded.
#[inline(always)]
pub fn enter(call: Call) -> Span {
    #[inline(never)]
    fn start() -> u64 {
        let start = |scribe: &mut Scribe| match std::mem::replace(&mut scribe.is_in_call, true) {
            true => NESTED,
            false => scribe.clock.ticks().max(scribe.last_end),
        };
        with_scribe(start).unwrap_or(0)
    }
    let start = if is_on() {
        cold_path();
        start()
    } else {
        0
    };
    Span { start, call, peer: 0, bytes: 0, _stays_on_its_thread: PhantomData }
}

impl Span {
    /// Whether anything comes of it.
    #[inline(always)]
    pub fn is_recorded(&self) -> bool {
        self.start != 0
    }

    /// Says how many bytes the call moves, and with which rank of the job if there is just one.
    #[inline(always)]
    pub fn moves(&mut self, peer: Option<u32>, bytes: usize) {
        (self.peer, self.bytes) = (peer.map_or(0, |peer| peer.wrapping_add(1)), bytes as u64);
    }
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn finish(start: u64, call: Call, peer: u32, bytes: u64) {
            with_scribe(
                #[inline(always)]
                |scribe| match start {
                    NESTED if peer != 0 && call.gives() => {
                        scribe.detail(Record { code: record::TRANSFER, peer, bytes, ..Record::default() })
                    }
                    NESTED => {}
                    _ => scribe.call(start, call, peer, bytes),
                },
            );
        }
        if self.start != 0 {
            cold_path();
            finish(self.start, self.call, self.peer, self.bytes);
        }
    }
}

/// Stands for a [`Habit`] in events.
#[derive(Clone, Copy, Debug)]
pub struct HabitId(u64);

/// Writes a habit down, unless this thread's events have stopped.
pub fn declare(habit: Habit) -> Option<HabitId> {
    let recorder = RECORDER.get().filter(|_| with_scribe(|scribe| scribe.journal.is_some()) == Some(true))?;
    let mut shared = recorder.shared.lock();
    let written = shared.note(&Note::Habit(habit));
    let id = HabitId(shared.habits);
    shared.habits += u64::from(written.is_ok());
    drop(shared);
    written.inspect_err(|error| recorder.abandon(error)).ok().map(|()| id)
}

/// Records that the call in progress makes a collective.
pub fn collective(HabitId(first): HabitId, root: Option<u32>, bytes: usize) {
    let (peer, bytes) = (root.map_or(0, |root| root + 1), bytes as u64);
    with_scribe(|scribe| scribe.detail(Record { code: record::COLLECTIVE, first, peer, bytes, duration: 0 }));
}

/// Records what that collective sends to one rank of its communicator.
pub fn flow(to: u32, bytes: usize) {
    let record = Record { code: record::FLOW, peer: to.wrapping_add(1), bytes: bytes as u64, ..Record::default() };
    with_scribe(|scribe| scribe.detail(record));
}

/// `None` on a thread that is ending.
#[inline(always)]
fn with_scribe<T>(work: impl FnOnce(&mut Scribe) -> T) -> Option<T> {
    let seated = |Seat(seat): &Seat| {
        let mut seat = seat.try_borrow_mut().ok()?;
        if seat.is_none() {
            RECORDER.get()?.hire(&mut seat);
        }
        seat.as_mut().map(work)
    };
    SEAT.try_with(seated).ok()?
}

impl Drop for Seat {
    fn drop(&mut self) {
        if let Some((recorder, scribe)) = RECORDER.get().zip(self.0.take()) {
            // In a forked child the lock may be held for ever.
            if let Some(mut shared) = recorder.shared.try_lock_for(Duration::from_millis(100)) {
                shared.idle.push(Scribe { is_in_call: false, ..scribe });
            }
        }
    }
}

impl Shared {
    fn note(&mut self, note: &Note) -> io::Result<()> {
        self.notes.write_all(&postcard::to_allocvec_cobs(note).map_err(io::Error::other)?)
    }
}

impl Recorder {
    #[cold]
    #[inline(never)]
    fn hire(&self, seat: &mut Option<Scribe>) {
        let mut shared = self.shared.lock();
        *seat = shared.idle.pop().or_else(move || {
            let path = note::events_path(&self.folder, self.rank, shared.threads);
            let file = File::options().read(true).write(true).create_new(true).open(path);
            shared.threads += u32::from(file.is_ok());
            drop(shared);
            let journal = file.inspect_err(|error| self.cut(error)).ok().map(Journal::new);
            Some(Scribe { clock: self.clock, journal, is_in_call: false, last_end: self.origin, polls: None })
        });
    }

    fn note(&self, note: &Note) {
        let written = self.shared.lock().note(note);
        _ = written.inspect_err(|error| self.abandon(error));
    }

    /// After a note that may be cut short, no other can follow.
    fn abandon(&self, error: &io::Error) {
        IS_ON.store(false, Relaxed);
        self.warn(error);
    }

    fn cut(&self, error: &io::Error) {
        self.warn(error);
        self.note(&Note::Cut(error.to_string()));
    }

    fn warn(&self, error: &io::Error) {
        if !std::mem::replace(&mut self.shared.lock().has_warned, true) {
            warn(format_args!("rank {} goes on, but its trace in {:?} stops here: {error}", self.rank, self.folder));
        }
    }
}

impl Scribe {
    #[inline(always)]
    fn call(&mut self, start: u64, call: Call, peer: u32, bytes: u64) {
        let end = self.clock.ticks().max(start);
        let (code, first) = (record::FIRST_CALL + call as u8, start - self.last_end);
        let record = Record { code, first, duration: end - start, bytes, peer };
        (self.is_in_call, self.last_end) = (false, end);
        if call.is_poll() {
            self.poll(record);
        } else if let Some(journal) = self.journal() {
            journal.append_call(record);
        }
    }

    #[inline(always)]
    fn detail(&mut self, record: Record) {
        if let Some(journal) = self.journal() {
            journal.append(record);
        }
    }

    #[inline(never)]
    fn poll(&mut self, record: Record) {
        if let (Some(Polls { repeats, call }), Some(journal)) = (&mut self.polls, &mut self.journal)
            && call.1.code == record.code
            && record.first < POLL_GAP
        {
            repeats.1.first += 1;
            call.1.duration += record.first + record.duration;
            // A poll takes more than a tick, so the count fits if the duration does.
            if journal.amend(call.0, call.1) && journal.amend(repeats.0, repeats.1) {
                return;
            }
        }
        let once = Record { code: record::REPEATS, first: 1, ..Record::default() };
        self.polls = (self.journal())
            .map(|journal| Polls { repeats: (journal.append(once), once), call: (journal.append(record), record) });
    }

    /// With room for an event, which ends any run of polls.
    #[inline(always)]
    fn journal(&mut self) -> Option<&mut Journal> {
        self.polls = None;
        if !self.journal.as_ref()?.has_room() {
            self.make_room();
        }
        self.journal.as_mut()
    }

    #[cold]
    #[inline(never)]
    fn make_room(&mut self) {
        let Some((recorder, journal)) = RECORDER.get().zip(self.journal.as_mut()) else { return };
        match journal.move_on(recorder.limit) {
            Ok(()) => recorder.note(&Note::Clock(self.clock.reading())),
            Err(error) => {
                self.journal = None;
                recorder.cut(&error);
            }
        }
    }
}
