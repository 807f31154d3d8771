//! A [`Job`] over PMI-1.
//!
//! PMI's values are short and are text. A value is therefore stored as its hexadecimal digits and a final `.`, cut
//! into as many pieces as it needs, under the keys `RANK:KEY:0`, `RANK:KEY:1` and so on.

use std::collections::HashSet;
use std::fmt::Write;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::process;
use std::sync::OnceLock;

use parking_lot::{Mutex, MutexGuard};

use super::connection::{Connection, adopt, maker_of_pair, send_line, unexpected};
use super::{Line, MAPPING_KEY, NETWORK_FIELD, OWN_STORE, parse_mapping};
use crate::hotline::{self, Hotline};
use crate::job::{BARRIER_TICK, check_key};
use crate::{Error, HostId, Job, exit};

/// The longest piece of a value. Some launchers read whole requests into 1024 bytes, whatever limits they state.
const MAX_PIECE_LEN: usize = 640;

/// This process's place in its job. It may join again once it has left, as sessions need.
enum Seat {
    Empty,
    Taken,
    Left(BorrowedFd<'static>),
}

static SEAT: Mutex<Seat> = Mutex::new(Seat::Empty);

pub(crate) struct Client {
    rank: u32,
    app_number: u32,
    hosts: Vec<HostId>,
    neighbours: Vec<u32>,
    /// The name of the job's key-value store.
    store: String,
    piece_len: usize,
    /// The process that joined. A forked child shares the socket, and must leave it alone.
    owner: u32,
    socket: BorrowedFd<'static>,
    connection: Mutex<Connection>,
    published: Mutex<HashSet<String>>,
}

impl Client {
    /// Joins through the descriptor that the launcher left open.
    pub(crate) fn inherit(fd: RawFd, rank: u32, size: u32) -> Result<Client, Error> {
        let mut seat = SEAT.lock();
        let socket = match *seat {
            Seat::Empty => adopt(fd)?,
            Seat::Taken => return Err(Error::AlreadyJoined),
            Seat::Left(socket) => socket,
        };
        *seat = Seat::Taken;
        Client::connect(socket, rank, size)
    }

    fn connect(socket: BorrowedFd<'static>, rank: u32, size: u32) -> Result<Client, Error> {
        let mut connection = Connection::new(socket);
        let init = Line::new("init").with("pmi_version", 1).with("pmi_subversion", 1);
        connection.demand(&init, "response_to_init", |_| Some(()))?;
        // The stated limit counts a C string's terminator.
        let piece_len = connection.demand(&Line::new("get_maxes"), "maxes", |answer| {
            answer.number::<usize>("vallen_max").filter(|&limit| limit > 1).map(|limit| MAX_PIECE_LEN.min(limit - 1))
        })?;
        // A launcher that does not number its programs answers -1.
        let app_number = connection.demand(&Line::new("get_appnum"), "appnum", |answer| {
            answer.number::<i32>("appnum").map(|number| number.max(0) as u32)
        })?;
        let store = connection
            .demand(&Line::new("get_my_kvsname"), "my_kvsname", |answer| answer.get("kvsname").map(str::to_owned))?;
        let hosts = if size == 1 {
            vec![HostId(0)]
        } else {
            let mut request = Line::new("get").with("kvsname", &store).with("key", MAPPING_KEY);
            if store.starts_with(OWN_STORE) {
                request = request.with(NETWORK_FIELD, std::fs::metadata("/proc/self/ns/net").map_or(0, |it| it.ino()));
            }
            connection.demand(&request, "get_result", |answer| parse_mapping(answer.get("value")?, size))?
        };
        Ok(Client {
            rank,
            app_number,
            neighbours: (0..size).filter(|&other| hosts[other as usize] == hosts[rank as usize]).collect(),
            hosts,
            store,
            piece_len,
            owner: process::id(),
            socket,
            connection: Mutex::new(connection),
            published: Mutex::default(),
        })
    }

    fn connection(&self) -> Result<MutexGuard<'_, Connection>, Error> {
        if process::id() == self.owner { Ok(self.connection.lock()) } else { Err(Error::Forked { rank: self.rank }) }
    }

    fn request(&self, command: &str, rank: u32, key: &str, piece: usize) -> Line {
        Line::new(command).with("kvsname", &self.store).with("key", format_args!("{rank}:{key}:{piece}"))
    }
}

impl Job for Client {
    fn rank(&self) -> u32 {
        self.rank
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
        check_key(key)?;
        let mut connection = self.connection()?;
        if !self.published.lock().insert(key.to_owned()) {
            return Err(Error::DuplicateKey { key: key.to_owned() });
        }
        for (index, piece) in encode(value).as_bytes().chunks(self.piece_len).enumerate() {
            let request = self.request("put", self.rank, key, index).with("value", piece.escape_ascii());
            connection.demand(&request, "put_result", |_| Some(()))?;
        }
        Ok(())
    }

    fn barrier(&self, meanwhile: &mut dyn FnMut()) -> Result<(), Error> {
        let request = Line::new("barrier_in");
        let mut connection = self.connection()?;
        send_line(self.socket, &request)?;
        while !connection.is_released(&request, BARRIER_TICK)? {
            MutexGuard::unlocked_fair(&mut connection, &mut *meanwhile);
        }
        Ok(())
    }

    fn lookup(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>, Error> {
        check_key(key)?;
        let mut connection = self.connection()?;
        let mut text = String::new();
        let mut index = 0;
        loop {
            let request = self.request("get", rank, key, index);
            let answer = connection.ask(&request, "get_result")?;
            // A later piece can be missing too, while its rank is still publishing.
            let Some(piece) = answer.get("value").filter(|_| answer.is_success()) else { return Ok(None) };
            text.push_str(piece);
            if let Some(digits) = text.strip_suffix('.') {
                return decode(digits).map(Some).ok_or_else(|| unexpected(&request, &answer));
            }
            index += 1;
        }
    }

    fn abort(&self, code: i32, message: &str) -> ! {
        exit::abort(code, message, |status| {
            // Without the lock, which another thread may hold for good. So short a line is sent whole.
            if process::id() == self.owner {
                let _ = send_line(self.socket, &Line::new("abort").with("exitcode", status));
            }
        })
    }

    fn finalize(&self) -> Result<(), Error> {
        self.connection()?.demand(&Line::new("finalize"), "finalize_ack", |_| Some(()))?;
        *SEAT.lock() = Seat::Left(self.socket);
        Ok(())
    }

    fn hotline(&self) -> Option<Hotline> {
        static SOCKET: OnceLock<Option<BorrowedFd<'static>>> = OnceLock::new();
        let inherit = || {
            let socket = adopt(std::env::var(hotline::VARIABLE).ok()?.parse().ok()?).ok()?;
            // Otherwise it is that of a rank which has run another launcher.
            (maker_of_pair(socket) == maker_of_pair(self.socket)).then_some(socket)
        };
        SOCKET.get_or_init(inherit).map(Hotline::new)
    }
}

fn encode(value: &[u8]) -> String {
    let mut text = String::with_capacity(2 * value.len() + 1);
    for byte in value {
        let _ = write!(text, "{byte:02x}");
    }
    text + "."
}

fn decode(digits: &str) -> Option<Vec<u8>> {
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok()).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::io::{BufRead, BufReader, Write};
    use std::os::fd::{AsFd, AsRawFd};
    use std::os::unix::net::UnixStream;

    use super::*;

    /// Rank 1 of 3, whose launcher keeps values of 9 bytes, ends a barrier just before it answers a `get`, and dies
    /// when it is told to finalize.
    fn client() -> Client {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        std::thread::spawn(move || {
            let mut values = HashMap::from([(MAPPING_KEY.to_owned(), "(vector,(0,1,1),(1,1,2))".to_owned())]);
            let mut release = "";
            for request in BufReader::new(theirs.try_clone().unwrap()).lines() {
                let request: Line = request.unwrap().parse().unwrap();
                let answer = match request.command() {
                    "init" => "cmd=response_to_init rc=0".into(),
                    "get_maxes" => "cmd=maxes vallen_max=10".into(),
                    "get_appnum" => "cmd=appnum appnum=4".into(),
                    "get_my_kvsname" => "cmd=my_kvsname kvsname=store".into(),
                    "put" => {
                        assert!(request.get("value").unwrap().len() < 10);
                        values.insert(request.get("key").unwrap().into(), request.get("value").unwrap().into());
                        "cmd=put_result rc=0".into()
                    }
                    "get" => match values.get(request.get("key").unwrap()) {
                        Some(value) => format!("{}cmd=get_result rc=0 value={value}", std::mem::take(&mut release)),
                        None => "cmd=get_result rc=-1 msg=not found value=unknown".into(),
                    },
                    "barrier_in" => {
                        release = "cmd=barrier_out\n";
                        continue;
                    }
                    _ => return,
                };
                writeln!(theirs, "{answer}").unwrap();
            }
        });
        let ours: &UnixStream = Box::leak(Box::new(ours));
        Client::connect(ours.as_fd(), 1, 3).unwrap()
    }

    #[test]
    fn the_layout_comes_from_the_launcher() {
        let job = client();
        assert_eq!((job.size(), job.app_number(), job.host_of(0), job.neighbours()), (3, 4, HostId(0), &[1, 2][..]));
    }

    #[test]
    fn values_of_any_length_round_trip() {
        let job = client();
        for len in 0..30u8 {
            let value: Vec<u8> = (0..len).map(|byte| byte.wrapping_mul(37)).collect();
            job.publish(&format!("key-{len}"), &value).unwrap();
            assert_eq!(job.lookup(1, &format!("key-{len}")).unwrap(), Some(value));
        }
        assert_eq!(job.lookup(0, "key-1").unwrap(), None);
        assert!(matches!(job.publish("key-1", b""), Err(Error::DuplicateKey { .. })));
    }

    #[test]
    fn a_barrier_can_end_during_a_lookup() {
        let job = client();
        job.publish("card", b"x").unwrap();
        let mut found = Vec::new();
        job.barrier(&mut || found.push(job.lookup(1, "card").unwrap())).unwrap();
        assert_eq!(found, [Some(b"x".to_vec())]);
    }

    #[test]
    fn a_dead_launcher_is_an_error() {
        let job = client();
        assert!(matches!(job.finalize(), Err(Error::LauncherLost(_))));
        assert!(matches!(job.barrier(&mut || {}), Err(Error::LauncherLost(_))));
    }

    #[test]
    fn descriptors_that_are_not_a_launchers_are_left_alone() {
        let (socket, _peer) = UnixStream::pair().unwrap();
        rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::empty()).unwrap();
        let file = std::fs::File::open("/dev/null").unwrap();
        for fd in [socket.as_raw_fd(), file.as_raw_fd(), 1 << 20] {
            assert!(matches!(adopt(fd), Err(Error::NotALauncher { .. })));
        }
    }
}
