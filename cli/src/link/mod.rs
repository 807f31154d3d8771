//! The connection between `mpiexec` and the agent on one host: a pair of pipes, or a remote shell's input and output.

mod frames;
pub mod protocol;

use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use frames::Decoder;
pub use frames::FrameError;
use rustix::io::{Errno, ioctl_fionbio, read};
use serde::Serialize;

use crate::system::poller::{Outlet, Poller};

/// One end of a link. Neither sending nor receiving ever blocks.
pub struct Link {
    input: OwnedFd,
    output: Outlet,
    unsent: VecDeque<u8>,
    pub incoming: Decoder,
}

impl Link {
    /// `poller` will give `token` whenever [`fill`](Link::fill) or [`flush`](Link::flush) has work.
    pub fn new(input: OwnedFd, output: OwnedFd, poller: &Poller, token: u64) -> io::Result<Link> {
        ioctl_fionbio(&input, true)?;
        poller.watch(&input, token)?;
        Ok(Link { input, output: Outlet::new(output, token)?, unsent: VecDeque::new(), incoming: Decoder::default() })
    }

    /// Queues the agent's greeting.
    pub fn greet(&mut self) {
        self.unsent.extend(&frames::greeting());
    }

    /// Queues a message.
    pub fn send(&mut self, message: &impl Serialize) {
        self.unsent.extend(&frames::encode(message));
    }

    /// Writes what the other end has room for, and says whether that was everything.
    pub fn flush(&mut self, poller: &Poller) -> io::Result<bool> {
        self.output.drain(&mut self.unsent, poller)
    }

    /// Moves bytes that have arrived into `incoming`. False if the other end has gone.
    pub fn fill(&mut self) -> bool {
        match read(&self.input, &mut [MaybeUninit::uninit(); 2 * protocol::CHUNK_LEN]) {
            Ok((bytes, _)) => {
                self.incoming.push(bytes);
                !bytes.is_empty()
            }
            Err(error) => matches!(error, Errno::AGAIN | Errno::INTR),
        }
    }
}
