//! Hearing from the drivers. Packets and fetched bytes go straight on to the sink, and the rest is handled after the poll.

use std::collections::VecDeque;

use slab::Slab;

use super::Rails;
use super::bond::Bonds;
use super::custody::{REPORT, Report};
use super::order::Fetching;
use super::stripe::Chunk;
use crate::channel::{Channel, Header, Sink};
use crate::fabric::Fabric;
use crate::team::PeerId;

/// The token of work whose end means nothing, because later work vouches for it.
pub(super) const UNHEEDED: u32 = u32::MAX;

/// What a driver's token stands for.
pub(super) enum Errand {
    Chunk(Chunk),
    Fetch(Fetching),
    /// A gather or a scatter, with the sink's token. A gather that awaits a verdict has its serial.
    Listed {
        peer: PeerId,
        token: u32,
        gather: Option<u64>,
    },
    /// The proof of writes that have been made again.
    Rewritten(PeerId),
}

pub(super) enum News {
    Ended {
        errand: u32,
        succeeded: bool,
    },
    Failed {
        peer: PeerId,
        cause: String,
    },
    /// `None` if it is garbled.
    Reported(PeerId, Option<Report>),
    /// The peer is owed a report.
    Counted(PeerId),
}

struct Relay<'a, S> {
    sink: &'a mut S,
    bonds: &'a mut Bonds,
    errands: &'a Slab<Errand>,
    news: &'a mut VecDeque<News>,
}

impl<S: Sink> Sink for Relay<'_, S> {
    #[inline]
    fn deliver(&mut self, from: PeerId, header: Header, payload: &[u8]) {
        if header.kind == REPORT {
            return self.news.push_back(News::Reported(from, bytemuck::try_pod_read_unaligned(payload).ok()));
        }
        let bond = self.bonds.get(from);
        if bond.is_redundant() && bond.custody.count(payload.len()) {
            self.news.push_back(News::Counted(from));
        }
        self.sink.deliver(from, header, payload);
    }

    #[inline]
    fn is_hungry(&self) -> bool {
        self.sink.is_hungry()
    }

    fn transfer_ended(&mut self, errand: u32, succeeded: bool) {
        if errand != UNHEEDED {
            self.news.push_back(News::Ended { errand, succeeded });
        }
    }

    fn fetched(&mut self, errand: u32, bytes: &[u8]) {
        if let Errand::Fetch(Fetching { token: Some(token), .. }) = self.errands[errand as usize] {
            self.sink.fetched(token, bytes);
        }
        self.transfer_ended(errand, true);
    }

    fn peer_failed(&mut self, peer: PeerId, cause: String) {
        self.news.push_back(News::Failed { peer, cause });
    }
}

impl<F: Fabric> Rails<F> {
    #[inline]
    pub(super) fn poll_rail(&mut self, rail: usize, sink: &mut impl Sink) -> bool {
        let happened = self.drivers[rail].poll(&mut Relay {
            sink,
            bonds: &mut self.bonds,
            errands: &self.errands,
            news: &mut self.news,
        });
        while let Some(news) = self.news.pop_front() {
            match news {
                News::Ended { errand, succeeded } => match self.errands.remove(errand as usize) {
                    Errand::Chunk(chunk) => self.chunk_ended(chunk, succeeded, sink),
                    Errand::Fetch(fetching) => self.fetch_ended(fetching, succeeded),
                    Errand::Listed { peer, token, gather } => self.list_ended(peer, token, gather, succeeded, sink),
                    Errand::Rewritten(peer) => self.rewritten(peer, errand, succeeded),
                },
                News::Reported(peer, report) => self.accept_report(peer, report),
                News::Counted(peer) => self.list(peer),
                News::Failed { peer, cause } => self.lane_failed(rail, peer, cause),
            }
        }
        happened
    }
}
