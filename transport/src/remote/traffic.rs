//! All the streams, and how their operations end.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;
use slab::Slab;

use super::emulation::Run;
use super::forward::Forwarded;
use super::stream::{Carrier, Entry, Flight, FlightId, Purpose, Stream, StreamId, Waiter};
use super::{Order, Token};
use crate::channel::Router;
use crate::error::{Error, Result};
use crate::team::{ContextId, PeerId};

#[derive(Default)]
pub(super) struct Streams(Slab<Stream>);

impl Index<StreamId> for Streams {
    type Output = Stream;

    #[inline]
    fn index(&self, id: StreamId) -> &Stream {
        &self.0[id.0 as usize]
    }
}

impl IndexMut<StreamId> for Streams {
    #[inline]
    fn index_mut(&mut self, id: StreamId) -> &mut Stream {
        &mut self.0[id.0 as usize]
    }
}

/// docs/verbs.md says what each counts.
#[derive(Default)]
pub(super) struct Tally {
    pub bounced_bytes: u64,
    pub zero_copy_bytes: u64,
    pub emulated_bytes: u64,
    pub adapter_atomics: u64,
    pub emulated_atomics: u64,
    pub forwarded_atomics: u64,
    pub adapter_flushes: u64,
    pub emulated_flushes: u64,
    pub packets: u64,
    pub served: u64,
    /// Those of the layers above.
    pub named: FxHashMap<&'static str, u64>,
}

pub(super) struct Traffic {
    pub me: PeerId,
    pub router: Router,
    /// The most bytes that are registered at once for one put or get.
    pub piece: usize,
    pub streams: Streams,
    index: FxHashMap<(ContextId, PeerId), StreamId>,
    /// The streams with a queue.
    pub listed: Vec<StreamId>,
    pub flights: Slab<Flight>,
    /// Other origins' atomics that wait for room in this rank's adapter.
    pub forwarded: VecDeque<Forwarded>,
    /// Tokens that have yet to be given back.
    pub ended: VecDeque<(ContextId, Token, Result<u64>)>,
    /// The services that want a poll. `None` once the endpoint is closing, which they must not put off.
    pub pollers: Option<Vec<ContextId>>,
    /// Whether a service has done anything since this was cleared.
    pub active: bool,
    /// What a service has [called](super::Port::reject) the packet that it was given.
    pub rejected: Option<&'static str>,
    failures: FxHashMap<PeerId, Box<Error>>,
    /// Why no peer can be reached any more.
    closed: Option<Box<Error>>,
    /// Once the endpoint has been resumed.
    pub renewals: Option<super::Renewals>,
    /// Room to build a packet in.
    pub runs: Vec<Run>,
    pub tally: Tally,
}

impl Traffic {
    pub fn new(me: PeerId, router: Router, piece: usize) -> Self {
        Self {
            me,
            router,
            piece,
            streams: Streams::default(),
            index: FxHashMap::default(),
            listed: Vec::new(),
            flights: Slab::new(),
            forwarded: VecDeque::new(),
            ended: VecDeque::new(),
            pollers: Some(Vec::new()),
            active: false,
            rejected: None,
            failures: FxHashMap::default(),
            closed: None,
            renewals: None,
            runs: Vec::new(),
            tally: Tally::default(),
        }
    }

    #[inline]
    pub fn find(&self, context: ContextId, peer: PeerId) -> Option<StreamId> {
        self.index.get(&(context, peer)).copied()
    }

    #[inline]
    pub fn open(&mut self, context: ContextId, peer: PeerId) -> StreamId {
        self.active = true;
        self.find(context, peer).unwrap_or_else(|| self.add(context, peer))
    }

    #[cold]
    fn add(&mut self, context: ContextId, peer: PeerId) -> StreamId {
        let (path, _) = self.router.route(peer);
        let stream = Stream::new(context, peer, path, self.router.abilities(path).copies);
        let id = StreamId(self.streams.0.insert(stream) as u32);
        self.index.insert((context, peer), id);
        id
    }

    /// Puts and gets that have been started still go by packets, which flushes and releases go on proving.
    #[cold]
    pub fn reroute(&mut self, peer: PeerId) {
        let (path, _) = self.router.route(peer);
        for (_, stream) in self.streams.0.iter_mut().filter(|(_, stream)| stream.peer == peer) {
            (stream.path, stream.copies) = (path, self.router.abilities(path).copies);
        }
    }

    /// Lets a service's streams run dry with nobody to tell.
    pub fn orphan(&mut self, context: ContextId) {
        let orphans: Vec<_> = self.index.extract_if(|key, _| key.0 == context).map(|(_, id)| id).collect();
        for id in orphans {
            self.streams[id].context = None;
            self.reap(id);
        }
        self.ended.retain(|ended| ended.0 != context);
        self.pollers.iter_mut().for_each(|pollers| pollers.retain(|&poller| poller != context));
    }

    #[inline]
    pub fn reap(&mut self, id: StreamId) {
        let stream = &self.streams[id];
        if stream.context.is_none() && !stream.listed && stream.is_idle() {
            self.streams.0.remove(id.0 as usize);
        }
    }

    #[inline]
    pub fn enqueue(&mut self, id: StreamId, entry: Entry) {
        let stream = &mut self.streams[id];
        stream.queue.push_back(entry);
        if !std::mem::replace(&mut stream.listed, true) {
            self.listed.push(id);
        }
    }

    pub fn poll_again(&mut self, context: ContextId) {
        if let Some(pollers) = self.pollers.as_mut().filter(|pollers| !pollers.contains(&context)) {
            pollers.push(context);
            self.active = true;
        }
    }

    /// Gives a token back. With none, an error is kept for the next flush.
    #[inline]
    pub fn end(&mut self, id: StreamId, token: Option<Token>, outcome: Result<u64>) {
        let stream = &mut self.streams[id];
        match (stream.context.zip(token), outcome) {
            (Some((context, token)), outcome) => self.ended.push_back((context, token, outcome)),
            (None, Err(error)) => stream.note_error(None, error),
            (None, Ok(_)) => {}
        }
    }

    /// Gives a token back once the stream's flights so far have landed. See [`Waiter`].
    pub fn end_after_flights(&mut self, id: StreamId, token: Token, first: Option<u64>) {
        let stream = &mut self.streams[id];
        stream.waiters.push_back(Waiter { token, end: stream.next(), first });
        self.serve_waiters(id);
    }

    fn serve_waiters(&mut self, id: StreamId) {
        while let Some(Waiter { token, end, first }) = self.streams[id].next_due() {
            let stream = &mut self.streams[id];
            let (error, peer) = (stream.take_error(first, end), stream.peer);
            self.end(id, Some(token), error.or_else(|| self.failure(peer)).map_or(Ok(0), Err));
        }
    }

    /// The name that the next flight gets, for the channel that may yet refuse it.
    pub fn next_flight(&self) -> FlightId {
        FlightId(self.flights.vacant_key() as u32)
    }

    pub fn take_off(&mut self, id: StreamId, carrier: Carrier, purpose: Purpose) {
        let reads = matches!(purpose, Purpose::Bytes { .. } | Purpose::Transfer { reads: true, .. });
        let passable = reads || carrier != Carrier::Adapter;
        if let Purpose::Atomic(..) = purpose {
            self.streams[id].note_atomic(carrier);
        }
        let number = self.streams[id].take_off(passable);
        self.flights.insert(Flight { stream: id, number, carrier, passable, purpose });
    }

    /// Ends a flight with the bytes that it has fetched, of which there are as many as it asked for.
    pub fn land(&mut self, id: FlightId, outcome: Result<&[u8]>) {
        let flight = self.flights.remove(id.0 as usize);
        let (id, number) = (flight.stream, flight.number);
        let stream = &mut self.streams[id];
        stream.land(&flight);
        if let Purpose::Transfer { len, .. } = flight.purpose {
            stream.pinned -= len;
        }
        match (flight.purpose, outcome) {
            (Purpose::Atomic(order, token), outcome) => {
                let is_flush = order == Order::Release && token.is_some();
                let earlier = is_flush.then(|| stream.take_error(None, number)).flatten();
                self.end(id, token, earlier.map_or(outcome.map(bytemuck::pod_read_unaligned), Err));
            }
            (Purpose::Forwarded(caller), outcome) => self.relay(caller, outcome),
            (_, Err(error)) => stream.note_error(Some(number), error),
            (Purpose::Bytes { here, range, _layout }, Ok(bytes)) => {
                // SAFETY: the get has lent the buffer until this lands, and the range lies within it.
                unsafe { here.unpack(range.start, bytes[..range.len()].as_ptr(), range.len()) }
            }
            (Purpose::Transfer { .. } | Purpose::Proof, Ok(_)) => {}
        }
        self.serve_waiters(id);
        self.reap(id);
    }

    /// The adapter has given up a flight, which it does only when its peer fails.
    #[cold]
    pub fn lose(&mut self, id: FlightId) {
        let flight = &mut self.flights[id.0 as usize];
        flight.carrier = Carrier::Nobody;
        let peer = self.streams[flight.stream].peer;
        if let Some(error) = self.failure(peer) {
            self.land(id, Err(error));
        }
    }

    #[inline]
    pub fn failure(&self, peer: PeerId) -> Option<Box<Error>> {
        self.failures.get(&peer).or(self.closed.as_ref()).cloned()
    }

    /// Fails a peer's flights, but for those whose memory the adapter may still touch. False if this is no news.
    #[cold]
    pub fn fail_peer(&mut self, peer: PeerId, error: &Error) -> bool {
        let is_news = self.failure(peer).is_none();
        self.failures.entry(peer).or_insert_with(|| Box::new(error.clone()));
        self.fail_flights(error, |flight, stream| stream.peer == peer && flight.carrier != Carrier::Adapter);
        is_news
    }

    /// Fails all that is left, and all that is started from now on. The channels are gone.
    pub fn close(&mut self, error: Box<Error>) {
        self.fail_flights(&error, |_, _| true);
        self.closed = Some(error);
    }

    pub fn reopen(&mut self) {
        self.closed = None;
    }

    /// The target, with the keys that it has now.
    #[inline]
    pub fn current(&mut self, target: super::Target) -> super::Target {
        self.renewals.as_mut().map_or(target, |renewals| renewals.apply(target))
    }

    fn fail_flights(&mut self, error: &Error, is_doomed: impl Fn(&Flight, &Stream) -> bool) {
        let doomed = self.flights.iter().filter(|(_, flight)| is_doomed(flight, &self.streams[flight.stream]));
        for id in doomed.map(|(key, _)| FlightId(key as u32)).collect::<Vec<_>>() {
            self.land(id, Err(Box::new(error.clone())));
        }
    }
}
