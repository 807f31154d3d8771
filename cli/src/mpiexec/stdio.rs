//! What our own standard streams are, and reading the input for a rank 0 that cannot inherit it.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::fstat;
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::tcgetwinsize;

use super::notices::{Notice, Notifier};
use crate::link::protocol::{CHUNK_LEN, Wiring};
use crate::system::{session, signals};

/// How many chunks of input may be on their way to rank 0.
const INPUT_WINDOW: usize = 4;

/// How often a job in the background looks whether it may read its terminal. Nothing announces `fg`.
const BACKGROUND_RETRY: Duration = Duration::from_millis(200);

/// How to make the ranks' streams resemble ours.
pub fn wiring(rank_0_is_local: bool) -> Wiring {
    let identity = |fd| fstat(fd).ok().map(|file| (file.st_dev, file.st_ino));
    Wiring {
        // Job control does not reach the ranks' session, so from the background rank 0 would steal the shell's input.
        inherit_input: rank_0_is_local && !session::is_in_background(),
        joined: identity(stdout()).is_some_and(|out| Some(out) == identity(stderr())),
        terminal: tcgetwinsize(stdout()).ok().map(|size| (size.ws_row, size.ws_col)),
    }
}

/// A thread that turns standard input into notices, no faster than rank 0 takes them.
pub struct InputReader(Sender<()>);

impl InputReader {
    pub fn start(notifier: Notifier) -> io::Result<InputReader> {
        let (sender, credits) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            // A read from the background then fails, instead of stopping the job.
            signals::block(libc::SIGTTIN);
            for () in [(); INPUT_WINDOW].into_iter().chain(credits) {
                match read_chunk() {
                    Ok(bytes) if bytes.is_empty() => return notifier.send(Notice::Input(bytes)),
                    Ok(bytes) => notifier.send(Notice::Input(bytes)),
                    Err(error) => return notifier.send(Notice::ReadFailed(error)),
                }
            }
        })?;
        Ok(InputReader(sender))
    }

    /// Allows one more chunk to be read.
    pub fn credit(&self) {
        let _ = self.0.send(());
    }
}

fn read_chunk() -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; CHUNK_LEN];
    let len = loop {
        match rustix::io::read(stdin(), &mut bytes) {
            Ok(len) => break len,
            Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], None),
            Err(Errno::IO) if session::is_in_background() => thread::sleep(BACKGROUND_RETRY),
            // `nohup` leaves an input that cannot be read, and means an empty one.
            Err(Errno::BADF) => break 0,
            Err(error) => return Err(error.into()),
        }
    };
    bytes.truncate(len);
    Ok(bytes)
}
