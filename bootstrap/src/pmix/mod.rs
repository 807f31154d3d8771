//! A [`Job`] over PMIx, whose library is loaded when it is needed.
//!
//! PMIx waits for a key that is missing. So at each barrier a rank puts its whole [`Card`] under that barrier's number, and
//! a lookup fetches a card that is sure to be there. Barriers collect nothing: a card travels when a peer first asks for it.

mod library;

use std::ffi::{CStr, CString};
use std::process;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::mpsc::RecvTimeoutError;

use parking_lot::Mutex;

use self::library::{Found, Library, Process, WILDCARD};
use crate::card::Card;
use crate::job::{BARRIER_TICK, check_key};
use crate::{Error, HostId, Job, MAX_RANKS, exit, spawn_thread};

static IS_JOINED: AtomicBool = AtomicBool::new(false);
/// The barriers that have ended. A process that joins again goes on counting, since the launcher keeps the old cards.
static BARRIERS: AtomicU32 = AtomicU32::new(0);

pub(crate) struct Client {
    library: Library,
    me: Process,
    app_number: u32,
    hosts: Vec<HostId>,
    neighbours: Vec<u32>,
    /// The process that joined. A forked child lacks the library's thread.
    owner: u32,
    first_barrier: u32,
    card: Mutex<Card>,
}

impl Client {
    pub fn join() -> Result<Client, Error> {
        if IS_JOINED.swap(true, Acquire) {
            return Err(Error::AlreadyJoined);
        }
        // The library's thread inherits the mask of the one that starts it, and so takes none of the program's signals.
        let starter = spawn_thread("ironrail-pmix", || Library::load().and_then(|it| it.init().map(|me| (it, me))));
        let starter = starter.map_err(|cause| Error::Pmix(format!("cannot start a thread for PMIx: {cause}")))?;
        let (library, me) = starter.join().expect("it does not panic")?;

        // The launcher has given these to every process, so none needs a message.
        let fact = |rank, key: &CStr| library.get(Process::of(me, rank), key, Some("pmix.optional"));
        let size = match library.get(Process::of(me, WILDCARD), c"pmix.job.size", None)? {
            Found::Number(size) if me.rank < size && size <= MAX_RANKS => size,
            _ => {
                return Err(Error::Pmix(format!(
                    "the launcher's PMIx gave no size of a job that has rank {}",
                    me.rank
                )));
            }
        };
        let hosts_by = |key| (0..size).map(|rank| fact(rank, key)).collect::<Result<Vec<_>, _>>();
        let hosts = HostId::number(hosts_by(c"pmix.nodeid").or_else(|_| hosts_by(c"pmix.hname"))?.into_iter());
        Ok(Client {
            app_number: if let Ok(Found::Number(number)) = fact(me.rank, c"pmix.appnum") { number } else { 0 },
            neighbours: (0..size).filter(|&other| hosts[other as usize] == hosts[me.rank as usize]).collect(),
            hosts,
            library,
            me,
            owner: process::id(),
            first_barrier: BARRIERS.load(Acquire),
            card: Mutex::default(),
        })
    }

    fn library(&self) -> Result<&Library, Error> {
        if process::id() == self.owner { Ok(&self.library) } else { Err(Error::Forked { rank: self.me.rank }) }
    }

    fn find(&self, rank: u32, barrier: u32, key: &str) -> Result<Option<Vec<u8>>, Error> {
        // What the library has kept of that rank may be older.
        let directive = (barrier > 0 && rank != self.me.rank).then_some("pmix.get.refresh");
        Ok(match self.library()?.get(Process::of(self.me, rank), &key_of(barrier), directive)? {
            Found::Bytes(bytes) => Card(bytes).find(key).map(Vec::from),
            Found::Number(_) => None,
        })
    }
}

impl Process {
    fn of(mut job: Process, rank: u32) -> Process {
        job.rank = rank;
        job
    }
}

fn key_of(barrier: u32) -> CString {
    CString::new(format!("ironrail.{barrier}")).expect("it has no zero byte")
}

impl Job for Client {
    fn rank(&self) -> u32 {
        self.me.rank
    }

    fn size(&self) -> u32 {
        self.hosts.len() as u32
    }

    fn app_number(&self) -> u32 {
        self.app_number
    }

    fn host_of(&self, rank: u32) -> HostId {
        self.hosts[rank as usize]
    }

    fn neighbours(&self) -> &[u32] {
        &self.neighbours
    }

    fn publish(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.card.lock().add(key, value)
    }

    fn barrier(&self, meanwhile: &mut dyn FnMut()) -> Result<(), Error> {
        let (library, number) = (self.library()?, BARRIERS.load(Acquire));
        // A value must not be empty, and a card is read no further than it makes sense.
        library.publish(&key_of(number), &[&self.card.lock().0[..], &[0]].concat())?;
        let ending = library.start_fence();
        let status = loop {
            match ending.recv_timeout(BARRIER_TICK) {
                Err(RecvTimeoutError::Timeout) => meanwhile(),
                status => break status.expect("the status is sent before the channel closes"),
            }
        };
        library.check("PMIx_Fence", status).map(|()| BARRIERS.store(number + 1, Release))
    }

    fn lookup(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>, Error> {
        check_key(key)?;
        let Some(last) = BARRIERS.load(Acquire).checked_sub(1).filter(|&last| last >= self.first_barrier) else {
            return Ok(None);
        };
        match self.find(rank, self.first_barrier, key)? {
            None if last > self.first_barrier => self.find(rank, last, key),
            found => Ok(found),
        }
    }

    fn abort(&self, code: i32, message: &str) -> ! {
        exit::abort(code, message, |status| self.library().into_iter().for_each(|library| library.abort(status)))
    }

    fn finalize(&self) -> Result<(), Error> {
        self.library()?.finalize().map(|()| IS_JOINED.store(false, Release))
    }
}
