//! A file's life, and what its ranks set together.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ironrail::Result;
use ironrail::raw::{Comm, ErrorHandler, Info, ObjectKind, Request};
use ironrail_trace::{self as trace, Call};
use parking_lot::Mutex;

use super::access::Task;
use super::hints::{self, Hints};
use super::ledger::{Change, Ledger};
use super::storage::{self, Storage};
use super::view::View;
use super::worker::Worker;
use super::{Direction, Mode, Pattern};

/// A file that the ranks of a communicator have open. It must be [closed](Self::close) or [abandoned](Self::abandon).
pub struct File {
    /// Carries the blocking collectives, and keeps the error handler.
    pub(super) keeper: Arc<Comm>,
    /// Carries the others.
    pub(super) background: Arc<Comm>,
    /// For independent accesses, and for collective ones, which wait for other ranks.
    pub(super) workers: [Worker; 2],
    pub(super) common: Arc<Common>,
    /// As the program has given it.
    name: PathBuf,
    pub(super) mode: Mode,
    pub(super) state: Mutex<State>,
}

/// What a file shares with its jobs.
pub(super) struct Common {
    pub storage: Storage,
    pub ledger: Ledger,
    /// The non-blocking writes that have failed.
    pub failures: Mutex<Vec<Arc<Task>>>,
}

impl Common {
    /// Fails if a write has, whose request the program has not completed.
    fn check_writes(&self) -> Result<()> {
        std::mem::take(&mut *self.failures.lock()).iter().try_for_each(|task| task.unreported())
    }
}

pub(super) struct State {
    pub view: Arc<View>,
    pub hints: Arc<Hints>,
    /// The individual one, in bytes of the view's stream.
    pub pointer: usize,
    pub is_atomic: bool,
    /// The split collective that has begun.
    pub split: Option<(Direction, Request)>,
}

/// `MPI_File_delete`.
pub fn delete(name: &Path) -> Result<()> {
    storage::remove(&storage::path_of(name)?)
}

impl File {
    /// `MPI_File_open`. Collective: if it fails on one rank it fails on all, with that rank's cause.
    pub fn open(
        comm: &Comm,
        arguments: Result<(&Path, Mode)>,
        info: Option<&Info>,
        handler: ErrorHandler,
    ) -> Result<File> {
        let _span = trace::enter(Call::File_open);
        if comm.is_inter() {
            return Err(error!(Comm, "a file needs an intracommunicator; MPI_Intercomm_merge makes one of this"));
        }
        let keeper = comm.duplicate(None)?;
        keeper.choose_handler(ObjectKind::File, handler)?;
        let (name, path, mode) = keeper.agree(
            arguments.and_then(|(name, mode)| Ok((name.to_owned(), storage::path_of(name)?, mode.checked()?))),
        )?;
        require_same(&keeper, "the access mode", mode.bits().into())?;

        let mut created = None;
        let (wishes, start) = keeper.announce(0, || {
            let storage = created.insert(Storage::open(path.clone(), mode, hints::permissions(info))?);
            Ok((Hints::wishes(info), if mode.contains(Mode::APPEND) { storage.len()? } else { 0 }))
        })?;
        // The others may create it too: with their own disks, they would not find it.
        let storage = created.map_or_else(|| Storage::open(path, mode - Mode::EXCLUSIVE, hints::permissions(info)), Ok);
        let storage = keeper.agree(storage)?;
        let (hosts, background) = (keeper.hosts(), keeper.duplicate(None)?);
        let mut hints = Hints::new(&hosts);
        hints.take(wishes, &hosts);
        let ledger = Ledger::new(&keeper)?;
        keeper.announce(0, || ledger.change(Change::Set(start as i64)))?;
        let state =
            State { view: View::whole().into(), hints: hints.into(), pointer: start, is_atomic: false, split: None };
        let common = Arc::new(Common { storage, ledger, failures: Mutex::default() });
        Ok(File { keeper, background, workers: Default::default(), common, name, mode, state: state.into() })
    }

    /// `MPI_File_close`. Collective. It waits for accesses that are still running, and not for the disk.
    pub fn close(self) -> Result<()> {
        let _span = trace::enter(Call::File_close);
        let (keeper, mode) = (self.keeper.clone(), self.mode);
        let common = self.into_common();
        let (written, Common { storage, ledger, .. }) = (common.check_writes(), common);
        let path = storage.path().to_owned();
        let mut outcome = keeper.agree(written.and(storage.close())).and(ledger.free());
        if mode.contains(Mode::DELETE_ON_CLOSE) {
            outcome = outcome.and(keeper.announce(0, || storage::remove(&path)));
        }
        outcome.map_err(|error| keeper.own(error))
    }

    /// [`close`](Self::close), without waiting for the other ranks to do so. Nobody learns of an error.
    pub fn abandon(self) {
        if self.mode.contains(Mode::DELETE_ON_CLOSE) && self.keeper.rank() == 0 {
            _ = storage::remove(self.common.storage.path());
        }
        self.into_common().ledger.abandon();
    }

    fn into_common(self) -> Common {
        drop(self.workers);
        Arc::into_inner(self.common).expect("a job lets go of the file when it ends")
    }

    /// What stands for the file where errors are handled. It has the file's group.
    pub fn keeper(&self) -> &Comm {
        &self.keeper
    }

    /// How it was opened.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The hints in force.
    pub fn info(&self) -> Info {
        let mut info = self.state.lock().hints.info();
        info.offer("filename", self.name.as_os_str().as_encoded_bytes());
        info
    }

    /// Takes the hints that it knows from rank 0's `info`. Collective.
    pub fn set_info(&self, info: Option<&Info>) -> Result<()> {
        let wishes = self.keeper.announce(0, || Ok(Hints::wishes(info)))?;
        Arc::make_mut(&mut self.state.lock().hints).take(wishes, &self.keeper.hosts());
        Ok(())
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<usize> {
        self.common.storage.len()
    }

    /// `MPI_File_set_size`. Collective.
    pub fn set_size(&self, size: i64) -> Result<()> {
        let _span = trace::enter(Call::File_set_size);
        self.resize(size, Storage::set_len)
    }

    /// `MPI_File_preallocate`. Collective.
    pub fn preallocate(&self, size: i64) -> Result<()> {
        let _span = trace::enter(Call::File_set_size);
        self.resize(size, Storage::reserve)
    }

    fn resize(&self, size: i64, resize: fn(&Storage, usize) -> Result<()>) -> Result<()> {
        let len = usize::try_from(size).map_err(|_| error!(Arg, "size is {size}; it must be 0 or more"));
        let len = self.keeper.agree(self.permit(Direction::Write).and(self.require_random_access()).and(len))?;
        require_same(&self.keeper, "the size", size)?;
        self.keeper.announce(0, || resize(&self.common.storage, len))
    }

    /// `MPI_File_sync`: has every rank's writes reach the disk. Collective, since a rank's bytes may be in another's cache.
    pub fn sync(&self) -> Result<()> {
        let _span = trace::enter(Call::File_sync);
        self.keeper.agree(self.require_no_split().and_then(|()| {
            self.workers.iter().for_each(Worker::drain);
            self.common.check_writes()?;
            if self.mode.contains(Mode::READ_ONLY) { Ok(()) } else { self.common.storage.sync() }
        }))
    }

    /// Whether each access happens as a whole, before or after any other.
    pub fn is_atomic(&self) -> bool {
        self.state.lock().is_atomic
    }

    /// `MPI_File_set_atomicity`. Collective.
    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        require_same(&self.keeper, "the atomicity", is_atomic.into()).map(|()| self.state.lock().is_atomic = is_atomic)
    }

    /// Where the view begins.
    pub fn displacement(&self) -> usize {
        self.state.lock().view.displacement
    }

    /// `MPI_File_set_view`. Collective. No displacement is `MPI_DISPLACEMENT_CURRENT`.
    pub fn set_view(&self, displacement: Option<i64>, pattern: Result<Pattern>, info: Option<&Info>) -> Result<()> {
        let _span = trace::enter(Call::File_set_view);
        let checked = || {
            self.require_no_split()?;
            match (displacement, self.mode.contains(Mode::SEQUENTIAL)) {
                (Some(0..), false) | (None, true) => View::new(pattern?, !self.mode.contains(Mode::READ_ONLY)),
                (Some(_), true) => Err(error!(Arg, "with MPI_MODE_SEQUENTIAL, disp must be MPI_DISPLACEMENT_CURRENT")),
                (_, false) => Err(error!(
                    Arg,
                    "disp is {}; it must be 0 or more, or with MPI_MODE_SEQUENTIAL, MPI_DISPLACEMENT_CURRENT",
                    displacement.unwrap_or(-1)
                )),
            }
        };
        let view = self.keeper.agree(checked())?;
        let (shared, wishes) =
            self.keeper.announce(0, || Ok((self.common.ledger.change(Change::Set(0))?, Hints::wishes(info))))?;
        let displacement =
            displacement.map_or_else(|| self.byte_offset(shared / self.unit()), |bytes| Ok(bytes as usize))?;
        let state = &mut *self.state.lock();
        (state.view, state.pointer) = (View { displacement, ..view }.into(), 0);
        Arc::make_mut(&mut state.hints).take(wishes, &self.keeper.hosts());
        Ok(())
    }

    pub(super) fn permit(&self, direction: Direction) -> Result<()> {
        let path = self.common.storage.path();
        match direction {
            Direction::Write if self.mode.contains(Mode::READ_ONLY) => {
                Err(error!(ReadOnly, "cannot write {path:?}, which was opened with MPI_MODE_RDONLY"))
            }
            Direction::Read if self.mode.contains(Mode::WRITE_ONLY) => {
                Err(error!(Access, "cannot read {path:?}, which was opened with MPI_MODE_WRONLY"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn require_random_access(&self) -> Result<()> {
        let refusal = || {
            error!(
                UnsupportedOperation,
                "the file was opened with MPI_MODE_SEQUENTIAL; use only its shared pointer, and do not seek"
            )
        };
        if self.mode.contains(Mode::SEQUENTIAL) { Err(refusal()) } else { Ok(()) }
    }

    pub(super) fn require_no_split(&self) -> Result<()> {
        let refusal = || error!(Io, "a split collective access has begun on this file; end it first");
        if self.state.lock().split.is_some() { Err(refusal()) } else { Ok(()) }
    }
}

/// Collective. No rank leaves it before all have come.
pub(super) fn require_same(comm: &Comm, what: &str, value: i64) -> Result<()> {
    use ironrail::raw::{Operation, Operator, bridge};
    let mut extremes = [value, !value];
    // SAFETY: the array is borrowed for the call.
    unsafe { comm.blocking().allreduce(None, bridge::data_mut(&mut extremes), Operation::Predefined(Operator::Max)) }?;
    if extremes[0] == !extremes[1] {
        Ok(())
    } else {
        Err(error!(NotSame, "{what} differs between the ranks; all must give the same"))
    }
}
