//! The engine's side of remote access: it calls the services, and moves what they start.

use std::any::Any;
use std::collections::VecDeque;

use ironrail_bootstrap::hotline::Matter;
use rustc_hash::FxHashMap;

use super::emulation::Packet;
use super::exposure::Exposed;
use super::issue::Issuer;
use super::renewal::Renewals;
use super::stream::{FlightId, Pin, StreamId};
use super::traffic::Traffic;
use super::{Need, Port, Service};
use crate::channel::rc::Registration;
use crate::channel::{Channels, Header, Router};
use crate::counters::Counters;
use crate::error::Error;
use crate::protocol::Unregistered;
use crate::team::{ContextId, PeerId};

/// How often one flush gives tokens back and sends what that starts. A service may go on for ever.
const ROUNDS: usize = 8;

pub(crate) struct Hub {
    /// Each with the need that it last stated.
    services: FxHashMap<ContextId, (Box<dyn Service>, Need)>,
    /// How many of them have each need.
    needs: [u32; 3],
    traffic: Traffic,
    pub exposed: Exposed,
    /// Swapped with the list of pollers, so that a poll allocates nothing.
    polling: Vec<ContextId>,
}

impl Hub {
    pub fn new(me: PeerId, router: Router, piece: usize) -> Self {
        let traffic = Traffic::new(me, router, piece);
        Self {
            services: FxHashMap::default(),
            needs: [0; 3],
            traffic,
            exposed: Exposed::default(),
            polling: Vec::new(),
        }
    }

    pub fn install(&mut self, context: ContextId, service: Box<dyn Service>) {
        assert!(context != ContextId::UNSET && !self.services.contains_key(&context), "{context:?} is not free");
        let need = service.need();
        self.needs[need as usize] += 1;
        self.services.insert(context, (service, need));
    }

    pub fn remove(&mut self, context: ContextId) -> Option<Box<dyn Service>> {
        let (service, need) = self.services.remove(&context)?;
        self.needs[need as usize] -= 1;
        self.traffic.orphan(context);
        Some(service)
    }

    #[inline]
    fn visit<R>(&mut self, context: ContextId, call: impl FnOnce(&mut dyn Service, &mut Port<'_>) -> R) -> Option<R> {
        let (service, need) = self.services.get_mut(&context)?;
        let result = call(&mut **service, &mut Port { traffic: &mut self.traffic, context });
        self.needs[std::mem::replace(need, service.need()) as usize] -= 1;
        self.needs[*need as usize] += 1;
        Some(result)
    }

    /// Calls an installed service, and also says whether it did anything.
    #[inline]
    pub fn call<S: Service, R>(
        &mut self,
        context: ContextId,
        call: impl FnOnce(&mut S, &mut Port<'_>) -> R,
    ) -> (R, bool) {
        self.traffic.active = false;
        let result = self.visit(context, |service, port| Some(call((service as &mut dyn Any).downcast_mut()?, port)));
        (result.flatten().expect("a service stays until its handle is dropped"), self.traffic.active)
    }

    /// `None` if the packet makes no sense.
    pub fn deliver(&mut self, from: PeerId, header: Header, payload: &[u8]) -> Option<()> {
        match Packet::decode(header)? {
            Packet::Service { context, word } => {
                self.visit(context, |service, port| service.on_packet(port, from, word, payload));
                self.traffic.rejected.is_none().then_some(())
            }
            packet => self.traffic.emulate(&self.exposed, from, packet, payload),
        }
    }

    /// What a service called the packet that made no sense.
    pub fn take_rejection(&mut self) -> Option<&'static str> {
        self.traffic.rejected.take()
    }

    /// The adapter has ended a flight, with what it fetched unless it failed.
    pub fn on_landed(&mut self, flight: FlightId, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => self.traffic.land(flight, Ok(bytes)),
            None => self.traffic.lose(flight),
        }
    }

    /// The adapter has ended an atomic whose outcome is unknown.
    #[cold]
    pub fn on_doubt(&mut self, flight: FlightId, error: Box<Error>) {
        self.traffic.land(flight, Err(error));
    }

    pub fn on_registered(&mut self, stream: StreamId, registration: Option<Registration>) {
        self.traffic.streams[stream].pin = Pin::Answered(registration);
    }

    /// The router has a new path for a peer.
    pub fn on_promoted(&mut self, peer: PeerId) {
        self.traffic.reroute(peer);
    }

    #[cold]
    pub fn on_peer_failed(&mut self, peer: PeerId, error: &Error) {
        if self.traffic.fail_peer(peer, error) {
            for context in self.services.keys().copied().collect::<Vec<_>>() {
                self.visit(context, |service, port| service.on_peer_failed(port, peer, error));
            }
        }
    }

    #[inline]
    pub fn wants_poll(&self) -> bool {
        self.traffic.pollers.as_ref().is_some_and(|pollers| !pollers.is_empty())
    }

    /// Polls the services that asked for it, and says whether anything happened.
    pub fn poll(&mut self) -> bool {
        let Some(pollers) = &mut self.traffic.pollers else { return false };
        std::mem::swap(pollers, &mut self.polling);
        let mut happened = false;
        while let Some(context) = self.polling.pop() {
            happened |= self.visit(context, |service, port| service.on_poll(port)).unwrap_or(false);
        }
        happened
    }

    /// Whether [`Self::flush`] has anything to try.
    #[inline]
    pub fn has_output(&self) -> bool {
        !(self.traffic.listed.is_empty() && self.traffic.ended.is_empty() && self.traffic.forwarded.is_empty())
    }

    /// Hands the channels all that they will take, and gives tokens back. Says whether anything happened.
    #[inline(never)]
    pub fn flush(&mut self, channels: &mut Channels, unregistered: &mut VecDeque<Unregistered>) -> bool {
        let mut progressed = false;
        for _ in 0..ROUNDS {
            let (traffic, exposed) = (&mut self.traffic, &self.exposed);
            let mut issuer = Issuer { traffic, channels, exposed, unregistered, progressed };
            issuer.run();
            if issuer.traffic.ended.is_empty() {
                return issuer.progressed;
            }
            progressed = true;
            for _ in 0..self.traffic.ended.len() {
                let (context, token, outcome) = self.traffic.ended.pop_front().expect("they were counted");
                self.visit(context, |service, port| service.on_complete(port, token, outcome));
            }
        }
        progressed
    }

    /// Whether nothing awaits an answer.
    #[inline]
    pub fn is_quiet(&self) -> bool {
        self.traffic.flights.is_empty()
    }

    /// What the services and the exposures need, with nothing under way.
    #[inline]
    pub fn need(&self) -> Need {
        match self.needs {
            [_, 0, 0] if self.exposed.is_empty() => Need::Nothing,
            [_, _, 0] => Need::Answers,
            _ => Need::Everything,
        }
    }

    /// The endpoint has begun to close.
    pub fn stop_polling(&mut self) {
        self.traffic.pollers = None;
    }

    /// See [`Traffic::close`].
    pub fn close(&mut self, error: Box<Error>) {
        self.traffic.close(error);
    }

    /// Undoes [`Self::close`].
    pub fn reopen(&mut self) {
        self.traffic.reopen();
    }

    /// The adapters are new, and so are the keys of all exposures.
    pub fn renew(&mut self, renewals: Renewals, registrations: Vec<(u32, Registration)>) {
        self.exposed.renew(renewals.era, registrations);
        self.traffic.renewals = Some(renewals);
    }

    pub fn survey(&self) -> impl Iterator<Item = (ContextId, Matter)> {
        let of = |(&context, (service, _)): (_, &(Box<dyn Service>, _))| {
            service.survey().into_iter().map(move |it| (context, it))
        };
        self.services.iter().flat_map(of)
    }

    pub fn count(&mut self, name: &'static str, amount: u64) {
        Port { traffic: &mut self.traffic, context: ContextId::UNSET }.count(name, amount);
    }

    pub fn report(&self, counters: &mut Counters) {
        let tally = &self.traffic.tally;
        counters.add("remote.exposures", self.exposed.made);
        counters.add("remote.bounced_bytes", tally.bounced_bytes);
        counters.add("remote.zero_copy_bytes", tally.zero_copy_bytes);
        counters.add("remote.emulated_bytes", tally.emulated_bytes);
        counters.add("remote.adapter_atomics", tally.adapter_atomics);
        counters.add("remote.emulated_atomics", tally.emulated_atomics);
        counters.add("remote.forwarded_atomics", tally.forwarded_atomics);
        counters.add("remote.adapter_flushes", tally.adapter_flushes);
        counters.add("remote.emulated_flushes", tally.emulated_flushes);
        counters.add("remote.packets", tally.packets);
        counters.add("remote.served", tally.served);
        tally.named.iter().for_each(|(&name, &amount)| counters.add(name, amount));
    }
}
