//! A broadcast whose root sends each piece once, and leaves the copying to the switches.
//!
//! ```text
//!  all          everybody is listening, and nobody objects         reliable
//!  root ──► all Piece, Piece, ... End                              datagrams, a window ahead of the slowest
//!  root ◄── one Seen, for every few pieces or a Probe              datagrams
//!  all          how many pieces each lacks                         reliable
//!  root ◄─► one which, and then those                              reliable
//! ```

use std::time::{Duration, Instant};

use crate::datagrams::{Datagram, Network, PIECE_LEN};

/// So many pieces fit in a socket's default buffer.
const WINDOW: u32 = 64;
const SEEN_EVERY: u32 = 16;
const PROBE_AFTER: Duration = Duration::from_millis(20);
/// After so long with no news, a tree is taken to be broken.
const PATIENCE: Duration = Duration::from_secs(1);

/// Ironrail could not carry a message, and knows why.
#[derive(Debug)]
pub struct Failed;

/// The members, and the reliable ways between them.
pub trait Team {
    fn rank(&self) -> u32;
    fn size(&self) -> u32;
    /// Every member's word.
    fn collect(&self, own: u32) -> Result<Vec<u32>, Failed>;
    fn send(&self, to: u32, bytes: &[u8]) -> Result<(), Failed>;
    fn receive(&self, from: u32, room: &mut [u8]) -> Result<(), Failed>;
    /// Moves the program's own messages.
    fn progress(&self);
}

/// It is the same on all members.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    Delivered,
    /// A member objected, and nothing was sent.
    Refused,
    /// This member missed most of it, so nothing was repaired.
    Unreached(u32),
}

pub fn run(
    team: &impl Team,
    network: &mut impl Network,
    message: &mut [u8],
    root: u32,
    objects: bool,
) -> Result<Outcome, Failed> {
    network.turn();
    if team.collect(objects.into())?.contains(&1) {
        return Ok(Outcome::Refused);
    }
    let pieces = message.len().div_ceil(PIECE_LEN);
    let mut lacks = vec![u8::from(team.rank() != root); pieces];
    if team.rank() == root {
        speak(team, network, message)
    } else {
        listen(team, network, message, &mut lacks)
    }

    let counts = team.collect(lacks.iter().map(|&lacks| u32::from(lacks)).sum())?;
    if let Some(member) = counts.iter().position(|&count| count as usize > pieces / 2) {
        return Ok(Outcome::Unreached(member as u32));
    }
    for (member, _) in (0..).zip(counts).filter(|&(_, count)| count > 0) {
        if team.rank() == root {
            team.receive(member, &mut lacks)?;
            team.send(member, &lacking(message, &lacks).concat())?;
        } else if team.rank() == member {
            team.send(root, &lacks)?;
            let gaps = lacking(message, &lacks);
            let mut repairs = vec![0; gaps.iter().map(|gap| gap.len()).sum()];
            team.receive(root, &mut repairs)?;
            gaps.into_iter().zip(repairs.chunks(PIECE_LEN)).for_each(|(gap, piece)| gap.copy_from_slice(piece));
        }
    }
    Ok(Outcome::Delivered)
}

fn lacking<'a>(message: &'a mut [u8], lacks: &[u8]) -> Vec<&'a mut [u8]> {
    message.chunks_mut(PIECE_LEN).zip(lacks).filter_map(|(piece, &lacks)| (lacks != 0).then_some(piece)).collect()
}

fn speak(team: &impl Team, network: &mut impl Network, message: &[u8]) {
    let mut seen = vec![0; team.size() as usize];
    seen[team.rank() as usize] = u32::MAX;
    let mut slowest = 0u32;
    'pieces: for (index, piece) in (0..).zip(message.chunks(PIECE_LEN)) {
        let mut stall = None;
        while index >= slowest.saturating_add(WINDOW) {
            if let Some((Datagram::Seen(member, count), _)) = network.receive(true) {
                seen.get_mut(member as usize).into_iter().for_each(|seen| *seen = count.max(*seen));
                slowest = seen.iter().copied().min().unwrap_or(u32::MAX);
                continue;
            }
            team.progress();
            let now = Instant::now();
            let (since, probed) = stall.get_or_insert((now, now));
            if now - *since > PATIENCE {
                break 'pieces;
            } else if now - *probed > PROBE_AFTER {
                *probed = now;
                network.send(Datagram::Probe(index), None);
            }
        }
        network.send(Datagram::Piece(index, piece), None);
    }
    // A member that misses the last piece and these too has to run out of patience.
    (0..2).for_each(|_| network.send(Datagram::End, None));
}

fn listen(team: &impl Team, network: &mut impl Network, message: &mut [u8], lacks: &mut [u8]) {
    let (mut missing, mut told, mut silence) = (lacks.len(), 0, None);
    while missing > 0 {
        let (seen, root) = match network.receive(false) {
            Some((Datagram::Piece(index, bytes), root)) => {
                let place = message.chunks_mut(PIECE_LEN).nth(index as usize);
                let Some(place) = place.filter(|place| place.len() == bytes.len()) else { continue };
                place.copy_from_slice(bytes);
                missing -= usize::from(std::mem::take(&mut lacks[index as usize]));
                (Some(index + 1).filter(|&seen| seen >= told + SEEN_EVERY), root)
            }
            Some((Datagram::Probe(sent), root)) => (Some(sent), root),
            Some((Datagram::End, _)) => return,
            _ if silence.get_or_insert_with(Instant::now).elapsed() > PATIENCE => return,
            _ => {
                team.progress();
                continue;
            }
        };
        silence = None;
        if let Some(seen) = seen {
            told = seen;
            network.send(Datagram::Seen(team.rank(), seen), Some(root));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::net::{Ipv4Addr, SocketAddr};
    use std::sync::mpsc::{Receiver, Sender, channel};

    use super::*;
    use crate::datagrams::Sockets;

    const SIZE: u32 = 3;
    const ROOT: u32 = 1;

    struct Threads(u32, Vec<Sender<Vec<u8>>>, Vec<Receiver<Vec<u8>>>);

    impl Team for Threads {
        fn rank(&self) -> u32 {
            self.0
        }
        fn size(&self) -> u32 {
            SIZE
        }
        fn collect(&self, own: u32) -> Result<Vec<u32>, Failed> {
            self.1.iter().for_each(|to| to.send(own.to_le_bytes().into()).unwrap());
            Ok(self.2.iter().map(|from| u32::from_le_bytes(from.recv().unwrap().try_into().unwrap())).collect())
        }
        fn send(&self, to: u32, bytes: &[u8]) -> Result<(), Failed> {
            self.1[to as usize].send(bytes.into()).map_err(|_| Failed)
        }
        fn receive(&self, from: u32, room: &mut [u8]) -> Result<(), Failed> {
            self.2[from as usize].recv().map(|bytes| room.copy_from_slice(&bytes)).map_err(|_| Failed)
        }
        fn progress(&self) {}
    }

    /// Loses some of what it receives, and counts the pieces that it sends.
    struct Lossy<F>(Sockets, F, Cell<usize>);

    impl<F: FnMut(Datagram) -> bool> Network for Lossy<F> {
        fn turn(&mut self) {
            self.0.turn();
        }
        fn send(&self, datagram: Datagram, to: Option<SocketAddr>) {
            self.2.update(|count| count + usize::from(matches!(datagram, Datagram::Piece(..))));
            self.0.send(datagram, to);
        }
        fn receive(&mut self, is_root: bool) -> Option<(Datagram<'_>, SocketAddr)> {
            self.0.receive(is_root).filter(|&(datagram, _)| !(self.1)(datagram))
        }
    }

    /// The outcome, and the pieces that the root sent.
    fn broadcast(len: usize, objector: Option<u32>, loses: fn(u32, Datagram) -> bool) -> (Outcome, usize) {
        let mut token = [0; 8];
        rustix::rand::getrandom(&mut token, rustix::rand::GetRandomFlags::empty()).unwrap();
        let group = Ipv4Addr::new(239, 193, token[0], token[1]);
        let mut teams: Vec<_> = (0..SIZE).map(|rank| Threads(rank, Vec::new(), Vec::new())).collect();
        for (from, to) in (0..teams.len()).flat_map(|from| (0..SIZE as usize).map(move |to| (from, to))) {
            let (sender, receiver) = channel();
            teams[from].1.push(sender);
            teams[to].2.push(receiver);
        }
        let member = |team: Threads| {
            std::thread::spawn(move || {
                let (rank, sent) = (team.0, Vec::from_iter((0..len).map(|at| (at % 251) as u8)));
                let sockets = Sockets::open(Ipv4Addr::LOCALHOST, group, token).unwrap();
                let mut network = Lossy(sockets, |datagram: Datagram| loses(rank, datagram), Cell::new(0));
                let mut message = if rank == ROOT { sent.clone() } else { vec![0; len] };
                let outcome = run(&team, &mut network, &mut message, ROOT, objector == Some(rank)).unwrap();
                assert!(message == sent || outcome != Outcome::Delivered && rank != ROOT);
                (outcome, network.2.get())
            })
        };
        let threads: Vec<_> = teams.into_iter().map(member).collect();
        let mut outcomes: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
        assert!(outcomes.iter().all(|(outcome, _)| *outcome == outcomes[0].0));
        outcomes.swap_remove(ROOT as usize)
    }

    #[test]
    fn the_root_sends_each_piece_once() {
        for (len, pieces) in [(1, 1), (PIECE_LEN, 1), (PIECE_LEN + 1, 2), (500 * PIECE_LEN, 500)] {
            assert_eq!(broadcast(len, None, |_, _| false), (Outcome::Delivered, pieces));
        }
    }

    #[test]
    fn lost_pieces_and_whole_windows_are_repaired() {
        let loses = |rank, datagram: Datagram| match datagram {
            Datagram::Piece(index, _) => index % 7 == rank || rank == 2 && (100..200).contains(&index) || index == 500,
            Datagram::Seen(_, seen) => seen < 64,
            _ => false,
        };
        assert_eq!(broadcast(500 * PIECE_LEN + 3, None, loses), (Outcome::Delivered, 501));
    }

    #[test]
    fn all_give_up_together() {
        assert_eq!(broadcast(9000, Some(2), |_, _| false), (Outcome::Refused, 0));
        assert_eq!(broadcast(500 * PIECE_LEN, None, |rank, _| rank == 0), (Outcome::Unreached(0), WINDOW as usize));
    }
}
