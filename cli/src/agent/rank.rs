//! Relaying between one running rank and `mpiexec`.

use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::io::{Errno, read};
use rustix::net::{SendFlags, send};

use super::Source;
use super::spawn::Started;
use crate::link::Link;
use crate::link::protocol::{CHUNK_LEN, OUTPUT_WINDOW, Report, Stream};
use crate::system::poller::{Outlet, Poller};

/// Enough reads to empty the largest pipe. The bound matters only if something that cannot be killed still writes.
const LAST_READS: usize = 256;

pub struct Rank {
    rank: u32,
    pmi: Option<OwnedFd>,
    hotline: Option<OwnedFd>,
    /// Notices that a stopped rank has no room for, and a second descriptor to be watched meanwhile.
    unsent: (VecDeque<u8>, Option<Outlet>),
    outputs: [Output; 2],
}

struct Output {
    pipe: Option<OwnedFd>,
    /// Bytes sent and not yet reported written. The pipe is watched exactly while they are fewer than the window.
    in_flight: usize,
}

impl Rank {
    pub fn new(Started { rank, pmi, hotline, outputs, .. }: Started, poller: &Poller) -> io::Result<Rank> {
        poller.watch(&pmi, Source::Pmi(rank).token())?;
        poller.watch(&hotline, Source::Hotline(rank).token())?;
        for (pipe, stream) in outputs.iter().zip(Stream::BOTH) {
            pipe.iter().try_for_each(|pipe| poller.watch(pipe, Source::Output(rank, stream).token()))?;
        }
        Ok(Rank {
            rank,
            pmi: Some(pmi),
            hotline: Some(hotline),
            unsent: Default::default(),
            outputs: outputs.map(|pipe| Output { pipe, in_flight: 0 }),
        })
    }

    /// Relays one read from the PMI socket. False if there was nothing.
    pub fn relay_requests(&mut self, link: &mut Link) -> bool {
        let bytes = read_some(&mut self.pmi).filter(|bytes| !bytes.is_empty());
        bytes.map(|bytes| link.send(&Report::Pmi { rank: self.rank, bytes })).is_some()
    }

    /// The same for the hotline.
    pub fn relay_words(&mut self, link: &mut Link) -> bool {
        let bytes = read_some(&mut self.hotline).filter(|bytes| !bytes.is_empty());
        self.unsent.1.take_if(|_| self.hotline.is_none());
        bytes.map(|bytes| link.send(&Report::Hotline { rank: self.rank, bytes })).is_some()
    }

    /// Relays what an ended rank left in its sockets.
    pub fn relay_last_requests(&mut self, link: &mut Link) {
        (0..LAST_READS).find(|_| !self.relay_words(link));
        (0..LAST_READS).find(|_| !self.relay_requests(link));
        (self.pmi, self.hotline, self.unsent) = Default::default();
    }

    /// Writes `bytes` to the hotline, behind those that are still waiting.
    pub fn notify(&mut self, bytes: &[u8], poller: &Poller) -> io::Result<()> {
        let (Some(socket), (unsent, outlet)) = (&self.hotline, &mut self.unsent) else { return Ok(()) };
        unsent.extend(bytes);
        let mut writer =
            outlet.take().map_or_else(|| Outlet::new(socket.try_clone()?, Source::Hotline(self.rank).token()), Ok)?;
        *outlet = matches!(writer.drain(unsent, poller), Ok(false)).then_some(writer);
        Ok(())
    }

    /// A rank waits for each answer, so its socket has room. One that never reads loses the socket.
    pub fn answer(&mut self, bytes: &[u8]) {
        self.pmi.take_if(|socket| send(socket, bytes, SendFlags::NOSIGNAL) != Ok(bytes.len()));
    }

    /// Relays one read from `stream`, and stops watching it if that fills the window.
    pub fn relay_output(&mut self, stream: Stream, link: &mut Link, poller: &Poller) -> io::Result<()> {
        let output = &mut self.outputs[stream as usize];
        let Some(bytes) = read_some(&mut output.pipe) else { return Ok(()) };
        output.in_flight += bytes.len();
        link.send(&Report::Output { rank: self.rank, stream, bytes });
        output.pipe.iter().filter(|_| output.in_flight >= OUTPUT_WINDOW).try_for_each(|pipe| poller.unwatch(pipe))
    }

    /// Notes that `len` bytes of `stream` have been written.
    pub fn credit(&mut self, stream: Stream, len: usize, poller: &Poller) -> io::Result<()> {
        let output = &mut self.outputs[stream as usize];
        let was_full = output.in_flight >= OUTPUT_WINDOW;
        output.in_flight = output.in_flight.saturating_sub(len);
        match &output.pipe {
            Some(pipe) if was_full && output.in_flight < OUTPUT_WINDOW => {
                poller.watch(pipe, Source::Output(self.rank, stream).token())
            }
            _ => Ok(()),
        }
    }

    /// The rank's next write to `stream` will meet a broken pipe.
    pub fn close_output(&mut self, stream: Stream) {
        self.outputs[stream as usize].pipe = None;
    }

    /// Relays what is left in the pipes, whatever the window says.
    pub fn relay_last_output(self, link: &mut Link) {
        for (mut output, stream) in self.outputs.into_iter().zip(Stream::BOTH) {
            for bytes in std::iter::from_fn(|| read_some(&mut output.pipe)).take(LAST_READS) {
                link.send(&Report::Output { rank: self.rank, stream, bytes });
            }
        }
    }
}

/// The bytes that can be read now, if any. At the end of the stream they are empty, and `source` is closed.
fn read_some(source: &mut Option<OwnedFd>) -> Option<Vec<u8>> {
    let bytes = match read(source.as_ref()?, &mut [MaybeUninit::uninit(); CHUNK_LEN]) {
        Ok((bytes, _)) => bytes.to_vec(),
        Err(Errno::AGAIN | Errno::INTR) => return None,
        // A terminal ends with an error, and so may a socket.
        Err(_) => Vec::new(),
    };
    if bytes.is_empty() {
        *source = None;
    }
    Some(bytes)
}
