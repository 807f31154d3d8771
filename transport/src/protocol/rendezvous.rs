//! The receiver's side of a long message that moves with no copy. [`super::errand`] is the sender's.
//!
//! ```text
//!        read                      write, or Multi-W                      SGRS
//!   │── Announce ──▶│         │── Announce ──▶│ registers piece 1    │── Announce ──▶│ registers,
//!   │◀════ read ════│         │◀───── Ask ────│ registers piece 2    │◀───── Ask ────│ posts scatter lists
//!   │◀──── Done ────│         │═══ write 1 ══▶│                      │═══ gather ═══▶│
//!                             │◀───── Ask ────│
//!                             │─── Written ──▶│ releases piece 1, registers piece 3 …
//! ```
//! Only a very long message has several pieces. A piece that either side cannot register or move comes in `Data` packets.

use std::collections::VecDeque;
use std::ops::Range;

use ironrail_datatype::Buffer;

use super::inbound::Stage;
use super::outbox::{Direct, Outgoing, Step};
use super::scheme::{Scheme, block_len};
use super::wire::{Ask, Carriage, Packet, Place, ReceiveId};
use super::{Protocol, Token};
use crate::channel::rc::{Access, Registration};
use crate::channel::{Acceptance, Channels, Keyring, Read, Transfer, Urgency, Verb};
use crate::team::PeerId;

/// One piece moves while the next is registered.
const PIECES_AT_ONCE: usize = 2;

/// Part of a buffer that an adapter is to reach. The answer goes to [`Protocol::on_registered`], and until then the
/// buffer and its datatype stay valid.
pub(crate) struct Unregistered {
    pub token: Token,
    /// Whose adapter.
    pub peer: PeerId,
    pub buffer: Buffer,
    pub range: Range<usize>,
    pub access: Access,
}

/// A receive that the sender is asked to fill.
pub(super) struct Asking {
    scheme: Scheme,
    piece_len: usize,
    /// Where the next piece starts.
    asked: usize,
    /// Whether a thread that registers, or the channel, has the buffer and will report back.
    lent: bool,
    pieces: VecDeque<Piece>,
}

/// What has been asked for, and has not all come.
struct Piece {
    range: Range<usize>,
    missing: usize,
    /// Without this, it is asked for in packets.
    exposure: Option<(Registration, Place)>,
}

impl Asking {
    fn next_range(&self, wanted: usize) -> Range<usize> {
        self.asked..wanted.min(self.asked.saturating_add(self.piece_len))
    }

    fn piece_at(&mut self, offset: usize) -> Option<&mut Piece> {
        self.pieces.iter_mut().find(|piece| piece.range.contains(&offset))
    }

    /// Accounts for bytes that have come in a packet. `None` if they were not asked for.
    pub fn accept(&mut self, offset: usize, len: usize) -> Option<()> {
        let piece = self.piece_at(offset).filter(|piece| len <= piece.range.end - offset)?;
        piece.missing = piece.missing.checked_sub(len)?;
        Some(())
    }
}

impl Protocol {
    /// Chooses the scheme of an offer that has just been matched, and starts it.
    pub(super) fn take_up(&mut self, id: ReceiveId) {
        let inbound = &mut self.receives[id.0 as usize];
        let (peer, buffer, len) = (self.peers.get(inbound.from), inbound.buffer(), inbound.wanted());
        let Some(source) = &inbound.source else { return self.pull(id) };
        let (mut limits, mut piece_len) = (peer.limits, self.policy.piece);
        let piecewise = matches!(inbound.announcement.carriage, Carriage::Piecewise { .. });
        if let Carriage::Piecewise { piece } = inbound.announcement.carriage {
            // Scatter lists cannot be taken back if the sender then fails to register.
            (limits.lists, piece_len) = (0, piece_len.min(piece));
        }
        // SAFETY: the receive keeps the one datatype alive, and `source` the other.
        let block = unsafe { [block_len(buffer), block_len(source.buffer)] }.into_iter().flatten().min();
        let (scheme, piece_len) = match self.policy.choose(peer.path, limits, block, len) {
            Scheme::Stream => return self.pull(id),
            Scheme::Read if !peer.path.needs_registration() => return self.read(id, None),
            Scheme::Read if !piecewise => {
                inbound.stage = Stage::Registering;
                let (token, access) = (Token::Receive(id), Access::Destination);
                return self.unregistered.push_back(Unregistered {
                    token,
                    peer: inbound.from,
                    buffer,
                    range: 0..len,
                    access,
                });
            }
            Scheme::Read | Scheme::Write => (Scheme::Write, piece_len),
            Scheme::Sgrs => (Scheme::Sgrs, len),
        };
        let asking = Asking { scheme, piece_len, asked: 0, lent: false, pieces: VecDeque::new() };
        inbound.stage = Stage::Asking(Box::new(asking));
        self.pursue(id);
    }

    /// Releases the pieces that have come, and then ends the receive or prepares its next piece.
    pub(super) fn pursue(&mut self, id: ReceiveId) {
        let inbound = &mut self.receives[id.0 as usize];
        let (buffer, wanted) = (inbound.buffer(), inbound.wanted());
        let Stage::Asking(asking) = &mut inbound.stage else { unreachable!("only what is asked for is pursued") };
        if asking.lent {
            return;
        }
        asking.pieces.retain(|piece| piece.missing > 0);
        if asking.asked == wanted && asking.pieces.is_empty() {
            self.finish(id, false);
        } else if let Some(error) = self.peers.get(inbound.from).failure.clone() {
            self.fail_receive(id, error);
        } else if asking.asked < wanted && asking.pieces.len() < PIECES_AT_ONCE {
            asking.lent = true;
            let access = if asking.scheme == Scheme::Write { Access::Target } else { Access::Destination };
            let (token, range) = (Token::Receive(id), asking.next_range(wanted));
            self.unregistered.push_back(Unregistered { token, peer: inbound.from, buffer, range, access });
        }
    }

    /// Goes on with a receive whose buffer could, or could not, be registered.
    pub(super) fn on_receive_registered(&mut self, id: ReceiveId, registration: Option<Registration>) {
        match self.receives[id.0 as usize].stage {
            Stage::Asking(_) => self.ask(id, registration),
            _ if registration.is_some() => self.read(id, registration),
            _ => self.fall_back(id),
        }
    }

    fn read(&mut self, id: ReceiveId, registration: Option<Registration>) {
        let inbound = &mut self.receives[id.0 as usize];
        let (Carriage::Exposed { key: remote_key, .. }, Some(source)) =
            (inbound.announcement.carriage, &inbound.source)
        else {
            unreachable!("only what is exposed is read");
        };
        let local_key = registration.as_ref().map(Registration::local_key).unwrap_or_default();
        let (from, to, len, token) = (source.buffer, inbound.buffer(), inbound.wanted(), Token::Receive(id).encode());
        inbound.stage = Stage::Reading(registration);
        self.outbox.start(inbound.from, Direct::Read(Read { from, to, len, remote_key, local_key, token }));
    }

    fn ask(&mut self, id: ReceiveId, registration: Option<Registration>) {
        let inbound = &self.receives[id.0 as usize];
        let (from, here, wanted) = (inbound.from, inbound.buffer(), inbound.wanted());
        let there = inbound.source.as_ref().expect("an offer with no source is pulled").buffer;
        // SAFETY: the receive keeps its datatype alive.
        let exposure = registration.and_then(|it| Some((it, unsafe { self.describe(from, here) }?)));
        let Stage::Asking(asking) = &mut self.receives[id.0 as usize].stage else { unreachable!("it was just seen") };
        let range = asking.next_range(wanted);
        let scattered = exposure.as_ref().filter(|_| asking.scheme == Scheme::Sgrs);
        (asking.asked, asking.lent) = (range.end, scattered.is_some());
        // Both queues keep their order, so the sender gathers for its asks in the order in which we scatter.
        if let Some((registration, _)) = scattered {
            let (local_keys, remote_keys) = (registration.local_keys(), Keyring::default());
            let (verb, range, token) = (Verb::Scatter, range.clone(), Token::Receive(id).encode());
            let transfer = Transfer { verb, here, local_keys, there, remote_keys, range, token };
            self.outbox.start(from, Direct::Transfer(Box::new(transfer)));
        }
        let offset = range.start;
        asking.pieces.push_back(Piece { missing: range.len(), range, exposure });
        self.enqueue(from, Outgoing::Ask { receive: id, offset });
        self.pursue(id);
    }

    pub(super) fn send_ask(&mut self, channels: &mut Channels, receive: ReceiveId, offset: usize) -> Step {
        let inbound = &mut self.receives[receive.0 as usize];
        let (to, send, total) = (inbound.from, inbound.announcement.send, inbound.wanted());
        let Stage::Asking(asking) = &mut inbound.stage else { unreachable!("a receive waits for what it asks") };
        let (scheme, piece) = (asking.scheme, asking.piece_at(offset).expect("a piece waits for what it asks"));
        let (scheme, place, keys) = match &piece.exposure {
            Some((registration, place)) if scheme == Scheme::Write => (scheme, *place, registration.remote_keys()),
            Some((_, place)) => (scheme, *place, Keyring::default()),
            None => (Scheme::Stream, Place::default(), Keyring::default()),
        };
        let bytes = Ask { scheme, range: piece.range.clone(), total, place, keys }.encode();
        // SAFETY: the channel gives room for the bytes that were asked for.
        let fill = |to: *mut u8| unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        let header = Packet::Ask { send, receive }.encode();
        match channels.try_send(self.peers.get(to).path, to, header, bytes.len(), Urgency::Summons, fill) {
            Acceptance::Refused => Step::Refused,
            Acceptance::Sent | Acceptance::Held => Step::Finished,
        }
    }

    pub(super) fn on_written(&mut self, from: PeerId, id: ReceiveId, offset: usize) -> Option<()> {
        let inbound = self.receives.get_mut(id.0 as usize).filter(|inbound| inbound.from == from)?;
        let Stage::Asking(asking) = &mut inbound.stage else { return None };
        self.tally.written_bytes += std::mem::take(&mut asking.piece_at(offset)?.missing) as u64;
        self.pursue(id);
        Some(())
    }

    /// The channel has finished reading or scattering.
    pub(super) fn on_receive_moved(&mut self, id: ReceiveId, succeeded: bool) {
        let inbound = &mut self.receives[id.0 as usize];
        match &mut inbound.stage {
            Stage::Asking(asking) => {
                asking.lent = false;
                if succeeded {
                    self.tally.sgrs_bytes += std::mem::take(&mut asking.pieces[0].missing) as u64;
                } else {
                    self.peers.get(inbound.from).limits.lists = 0;
                }
                self.pursue(id);
            }
            _ if succeeded => {
                self.tally.read_bytes += inbound.wanted() as u64;
                self.finish(id, true);
            }
            _ => self.fall_back(id),
        }
    }
}
