//! Broadcast by multicast: the root sends each datagram once, and a tree of messages repairs what is lost.
//!
//! ```text
//!   root ═══ a window of datagrams ═══════════════▶ everybody
//!   parent ── the message's length ───────────────▶ child        once the parent has the whole window
//!          ◀─ which datagrams are missing ─────────
//!          ── those, if any ──────────────────────▶
//! ```

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ironrail_datatype::Buffer;
use ironrail_transport::remote::{Installed, Port, Service, Token};
use ironrail_transport::{self as transport, ContextId, Endpoint, Lane, Mode, PeerId, Rank, Team};
use rustc_hash::FxHashMap;

use crate::algorithm::tree;
use crate::dispatch::{Agreed, BLOCKING, Meeting, Order, seat};
use crate::schedule::Place;
use crate::{Error, Result};

/// A set of a window's datagrams. There are a quarter as many as the receives that `ud` posts.
type Set = u128;
const WINDOW: usize = Set::BITS as usize;

/// How many windows a rank keeps, since the root may be ahead of it by one for each level of the tree.
const KEPT_WINDOWS: u64 = 8;
const RADIX: u32 = 4;

/// A datagram that is missing is lost once nothing has come for this long, and then for so many polls.
const PATIENCE: Duration = Duration::from_millis(2);
const LAST_POLLS: usize = 8;

/// Stands for the length where a rank has failed.
const FAILED: u64 = u64::MAX;

/// The datagrams that have come, by their words: the window's number times [`WINDOW`], plus their own.
struct Inbox {
    datagrams: FxHashMap<u64, Box<[u8]>>,
    window: u64,
    arrivals: Arc<AtomicU64>,
}

impl Service for Inbox {
    fn on_packet(&mut self, _: &mut Port<'_>, _: PeerId, word: u64, payload: &[u8]) {
        if (self.window..self.window + KEPT_WINDOWS).contains(&(word / WINDOW as u64)) {
            self.datagrams.insert(word, payload.into());
            self.arrivals.fetch_add(1, Relaxed);
        }
    }

    fn on_complete(&mut self, _: &mut Port<'_>, _: Token, _: transport::Result<u64>) {}
}

/// A team's place in the job's multicast group.
pub(crate) struct Antenna {
    inbox: Installed<Inbox>,
    context: ContextId,
    arrivals: Arc<AtomicU64>,
    /// The payload of a datagram.
    piece: usize,
    window: u64,
    /// The bytes of the present window, and those that are being repaired.
    stage: Vec<u8>,
    repairs: Vec<u8>,
}

impl Antenna {
    #[cold]
    pub fn open(meeting: &mut Meeting) -> Result<Agreed<Antenna>> {
        let endpoint = meeting.endpoint;
        let (context, arrivals) =
            (ContextId(meeting.collect(endpoint.new_context().0)?[0]), Arc::<AtomicU64>::default());
        let inbox =
            endpoint.install(context, Inbox { datagrams: Default::default(), window: 0, arrivals: arrivals.clone() });
        let joined = endpoint.join_group().map_err(|error| error.to_string());
        Ok(meeting.agree(joined.as_ref().copied())?.map(|pieces| {
            let piece = pieces.into_iter().fold(usize::MAX, usize::min);
            Antenna { inbox, context, arrivals, piece, window: 0, stage: Vec::new(), repairs: Vec::new() }
        }))
    }

    /// All follow the root's length, and take what fits.
    ///
    /// # Safety
    /// See [`Collectives`](crate::Collectives).
    pub unsafe fn broadcast(&mut self, endpoint: &Endpoint, team: &Team, order: &Order) -> Result<()> {
        let _attendance = endpoint.attend();
        let (buffer, node) = (order.operands.buffer(Place::OUTPUT), tree::node(seat(team), order.root, RADIX));
        let (line, children) = (Line { endpoint, team }, node.children.iter().map(|child| child.start));
        let (mut offset, mut len) = (0, buffer.len());
        loop {
            let got = match node.parent {
                Some(parent) => self.hear(&line, parent, offset).map(|sent| len = sent),
                None => {
                    self.stage.resize((len - offset).min(WINDOW * self.piece), 0);
                    // SAFETY: the caller's promise, and the window lies within the buffer.
                    unsafe { buffer.pack(offset, self.stage.as_mut_ptr(), self.stage.len()) };
                    self.transmit(endpoint);
                    Ok(())
                }
            };
            self.advance();
            let word = if got.is_ok() { len as u64 } else { FAILED };
            let told: Vec<_> = children.clone().map(|child| line.send(child, &word.to_ne_bytes())).collect();
            got?;
            if node.parent.is_some() && offset < buffer.len() {
                // SAFETY: the caller's promise, and no more is taken than fits.
                unsafe { buffer.unpack(offset, self.stage.as_ptr(), self.stage.len().min(buffer.len() - offset)) };
            }
            let served: Vec<_> =
                children.clone().zip(told).map(|(child, told)| told.and_then(|()| self.repair(&line, child))).collect();
            served.into_iter().collect::<Result<()>>()?;
            offset += self.stage.len();
            if offset >= len {
                break;
            }
        }
        let mismatch = || Error::Mismatch { from: Rank(order.root), sent: len, expected: buffer.len() }.boxed();
        if len == buffer.len() { Ok(()) } else { Err(mismatch()) }
    }

    fn transmit(&self, endpoint: &Endpoint) {
        for (word, piece) in (self.window * WINDOW as u64..).zip(self.stage.chunks(self.piece)) {
            endpoint.watch_until(|| endpoint.multicast(self.context, word, piece));
        }
    }

    /// Fills the stage with the window at `offset`, and gives the whole message's length.
    fn hear(&mut self, line: &Line, parent: u32, offset: usize) -> Result<usize> {
        let mut word = [0; 8];
        line.receive(parent, &mut word)?;
        let Some(len) = Some(u64::from_ne_bytes(word)).filter(|&len| len != FAILED).map(|len| len as usize) else {
            let text = format!("a broadcast by multicast has failed on rank {parent} of its communicator, or above it");
            return Err(Error::Transport(Box::new(transport::Error::Task(text))).boxed());
        };
        self.stage.resize(len.saturating_sub(offset).min(WINDOW * self.piece), 0);
        let missing = self.listen(line.endpoint);
        line.send(parent, &missing.to_ne_bytes())?;

        let repaired = select(self.stage.chunks(self.piece), missing).map(<[u8]>::len).sum();
        if missing != 0 {
            self.repairs.resize(repaired, 0);
            line.receive(parent, &mut self.repairs)?;
            let holes = select(self.stage.chunks_mut(self.piece), missing);
            holes.zip(self.repairs.chunks(self.piece)).for_each(|(hole, piece)| hole.copy_from_slice(piece));
        }
        line.endpoint.count("coll.multicast.bytes", (self.stage.len() - repaired) as u64);
        line.endpoint.count("coll.multicast.repaired_bytes", repaired as u64);
        Ok(len)
    }

    /// Takes the window's datagrams for as long as they keep coming, and gives those that are missing.
    fn listen(&mut self, endpoint: &Endpoint) -> Set {
        let mut missing = Set::MAX.checked_shr((WINDOW - self.stage.len().div_ceil(self.piece)) as u32).unwrap_or(0);
        loop {
            let seen = self.arrivals.load(Relaxed);
            self.inbox.with(|inbox, _| {
                for (index, hole) in select(self.stage.chunks_mut(self.piece).enumerate(), missing) {
                    let datagram = inbox.datagrams.get(&(self.window * WINDOW as u64 + index as u64));
                    if let Some(datagram) = datagram.filter(|datagram| datagram.len() == hole.len()) {
                        hole.copy_from_slice(datagram);
                        missing &= !(1 << index);
                    }
                }
            });
            let (deadline, has_news) = (Instant::now() + PATIENCE, || self.arrivals.load(Relaxed) != seen);
            if missing == 0 {
                return 0;
            }
            endpoint.watch_until(|| has_news() || Instant::now() >= deadline);
            // This thread may have been off its core for all that time.
            if !has_news() && !(0..LAST_POLLS).any(|_| endpoint.progress() && has_news()) {
                return missing;
            }
        }
    }

    fn repair(&mut self, line: &Line, child: u32) -> Result<()> {
        let mut missing = [0; size_of::<Set>()];
        line.receive(child, &mut missing)?;
        self.repairs.clear();
        select(self.stage.chunks(self.piece), Set::from_ne_bytes(missing)).for_each(|piece| self.repairs.extend(piece));
        if self.repairs.is_empty() { Ok(()) } else { line.send(child, &self.repairs) }
    }

    fn advance(&mut self) {
        self.window += 1;
        self.inbox.with(|inbox, _| {
            inbox.window = self.window;
            inbox.datagrams.retain(|&word, _| word / WINDOW as u64 >= self.window);
        });
    }
}

/// The items whose places are in the set.
fn select<T>(items: impl Iterator<Item = T>, set: Set) -> impl Iterator<Item = T> {
    items.enumerate().filter(move |&(index, _)| set >> index & 1 != 0).map(|(_, item)| item)
}

/// Reliable messages within the team.
struct Line<'a> {
    endpoint: &'a Endpoint,
    team: &'a Team,
}

impl Line<'_> {
    fn send(&self, to: u32, bytes: &[u8]) -> Result<()> {
        let route = self.team.route(Lane::Collective, Rank(to), BLOCKING).expect("the tree has only members");
        // SAFETY: the call blocks, and only reads.
        unsafe { self.endpoint.send(route, Buffer::bytes(bytes.as_ptr().cast_mut(), bytes.len()), Mode::Standard) }
            .map_err(|error| Error::Transport(error).boxed())
    }

    fn receive(&self, from: u32, bytes: &mut [u8]) -> Result<()> {
        let pattern = self.team.pattern(Lane::Collective, Some(Rank(from)), Some(BLOCKING));
        let buffer = Buffer::bytes(bytes.as_mut_ptr(), bytes.len());
        // SAFETY: the call blocks.
        match unsafe { self.endpoint.receive(pattern.expect("the tree has only members"), buffer) } {
            Ok(status) if status.len == bytes.len() => Ok(()),
            Ok(status) => Err(Error::Mismatch { from: Rank(from), sent: status.len, expected: bytes.len() }.boxed()),
            Err(error) => Err(Error::Transport(error).boxed()),
        }
    }
}
