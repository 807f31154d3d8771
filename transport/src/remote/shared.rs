//! Memory that some ranks of one host all map.
//!
//! ```text
//!   first member                               the others
//!   makes the memory, listens ── its name ───▶ connect
//!   hands it to each          ◀── verdicts ──▶
//!   backs its part, maps all                   take it, back their parts, map all
//!                             ◀── verdicts ──▶
//! ```
//! Nobody blocks on a socket, so one member's failure reaches the rest. Each backs its own part, which puts the pages
//! near it, and makes a shortage an error now and not a `SIGBUS` later.

use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;

use ironrail_datatype::Buffer;
use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, fallocate};

use super::room;
use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::handover;
use crate::protocol::Mode;
use crate::team::{Lane, Rank, Tag, Team};

/// A signal undoes the call that it interrupts, so each call backs only this much.
const BACKING_STEP: usize = 2 << 20;
/// The longest verdict, with the byte that says which kind it is.
const VERDICT: usize = 1024;

/// A mapping of memory that other ranks map too. Dropping it unmaps it here.
pub struct SharedMemory {
    map: MmapRaw,
    len: usize,
}

impl SharedMemory {
    /// The first byte, which is aligned to a page.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.map.as_mut_ptr()
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

/// A value, or what went wrong, for users.
type Verdict<T> = std::result::Result<T, String>;

impl Endpoint {
    /// Makes `len` zeroed bytes that all of `members` map. They are ranks of `team` on this host, this one among them,
    /// and all call this with the same list and length. Their ranges `own` cover the memory between them.
    ///
    /// It uses messages with `tag` in the collective lane, and fails on all the members or on none.
    pub fn share(
        &self,
        team: &Team,
        tag: Tag,
        members: &[Rank],
        len: usize,
        own: Range<usize>,
    ) -> Result<SharedMemory> {
        let _attendance = self.attend();
        let (&first, others) = members.split_first().expect("this rank is a member");
        let party = Party { endpoint: self, team, tag };
        let outcome = if team.rank() == first { party.lead(others, len, own) } else { party.follow(first, len, own) };
        outcome.map_err(|cause| Error::remote(format!("cannot make {len} bytes of shared memory: {cause}")))
    }
}

struct Party<'a> {
    endpoint: &'a Endpoint,
    team: &'a Team,
    tag: Tag,
}

impl Party<'_> {
    fn lead(&self, others: &[Rank], len: usize, own: Range<usize>) -> Verdict<SharedMemory> {
        // Finding the room takes longer than making a small window.
        let fits = if len <= BACKING_STEP { Ok(()) } else { room::check(len) };
        let memory = fits.and_then(|()| handover::memory(len.max(1)));
        if others.is_empty() {
            return self.blame(memory.and_then(|memory| adopt(&memory, len, own)));
        }
        let opened = self.blame(memory.and_then(|memory| Ok((handover::listen()?, memory))));
        self.announce(others, opened.as_ref().map(|((name, _), _)| name.as_str()));
        let ((_, listener), memory) = opened?;

        let served = self.collect(others).and_then(|()| self.blame(serve(&listener, &memory)));
        self.announce(others, served.as_ref().map(|()| ""));
        served?;

        let mine = self.blame(adopt(&memory, len, own));
        let all = self.collect(others).and(mine);
        self.announce(others, all.as_ref().map(|_| ""));
        all
    }

    fn follow(&self, first: Rank, len: usize, own: Range<usize>) -> Verdict<SharedMemory> {
        let socket = self.report(first, handover::connect(&self.hear(first)?))?;
        let memory = socket.set_nonblocking(true).and_then(|()| handover::take(&socket));
        self.report(first, memory.and_then(|memory| adopt(&memory, len, own)))
    }

    /// Tells the first member how a step went here, and learns how it went everywhere.
    fn report<T>(&self, first: Rank, outcome: io::Result<T>) -> Verdict<T> {
        let outcome = self.blame(outcome);
        self.announce(&[first], outcome.as_ref().map(|_| ""));
        self.hear(first).and(outcome)
    }

    /// Hears all of them, whatever the first ones say.
    fn collect(&self, others: &[Rank]) -> Verdict<()> {
        let mut verdict = Ok(());
        for &other in others {
            verdict = verdict.and(self.hear(other).map(drop));
        }
        verdict
    }

    fn announce(&self, to: &[Rank], verdict: std::result::Result<&str, &String>) {
        let (kind, text) = verdict.map_or_else(|cause| (1, cause.as_str()), |text| (0, text));
        let mut bytes = [&[kind], text.as_bytes()].concat();
        let buffer = Buffer::bytes(bytes.as_mut_ptr(), bytes.len().min(VERDICT));
        for &rank in to {
            let route = self.team.route(Lane::Collective, rank, self.tag).expect("members are of the team");
            // SAFETY: the bytes outlive the call. A peer that has failed is noticed when it is next heard.
            _ = unsafe { self.endpoint.send(route, buffer, Mode::Standard) };
        }
    }

    fn hear(&self, from: Rank) -> Verdict<String> {
        let pattern = self.team.pattern(Lane::Collective, Some(from), Some(self.tag));
        let mut bytes = [0; VERDICT];
        let buffer = Buffer::bytes(bytes.as_mut_ptr(), VERDICT);
        // SAFETY: the bytes outlive the call.
        let status = unsafe { self.endpoint.receive(pattern.expect("members are of the team"), buffer) };
        let len = status.map_err(|error| error.to_string())?.len.max(1);
        let text = String::from_utf8_lossy(&bytes[1..len]).into_owned();
        if bytes[0] == 0 { Ok(text) } else { Err(text) }
    }

    fn blame<T>(&self, outcome: io::Result<T>) -> Verdict<T> {
        outcome.map_err(|cause| format!("on rank {}, {cause}", self.team.rank().0))
    }
}

/// Hands the memory to those that have connected.
fn serve(listener: &UnixListener, memory: &OwnedFd) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    loop {
        match listener.accept() {
            Ok((guest, _)) if handover::is_same_user(&guest) => handover::give(&guest, memory)?,
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

fn adopt(memory: &OwnedFd, len: usize, own: Range<usize>) -> io::Result<SharedMemory> {
    let map = MmapOptions::new().len(len.max(1)).map_raw(memory)?;
    let end = own.end.min(len);
    for start in (own.start..end).step_by(BACKING_STEP) {
        let step = BACKING_STEP.min(end - start);
        rustix::io::retry_on_intr(|| fallocate(memory, FallocateFlags::empty(), start as u64, step as u64))?;
    }
    Ok(SharedMemory { map, len })
}
