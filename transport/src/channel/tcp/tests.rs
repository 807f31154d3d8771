//! The channel on loopback sockets. One thread drives every rank, and sets the clock forward itself.

use std::io::{ErrorKind, Read as _, Write as _};
use std::net::{SocketAddr, TcpListener, TcpStream};

use ironrail_bootstrap::in_process;

use super::door::{MOST_STRANGERS, PATIENCE};
use super::greeting::{Greeting, Kind, Terms};
use super::interfaces::LOOPBACK;
use super::peers::MOURNING;
use super::*;
use crate::secret::Secret;

#[derive(Default)]
struct Log {
    packets: Vec<(u32, u64, Vec<u8>)>,
    failures: Vec<(u32, String)>,
}

impl Sink for Log {
    fn deliver(&mut self, from: PeerId, header: Header, payload: &[u8]) {
        self.packets.push((from.0, header.words[0], payload.to_vec()));
    }

    fn is_hungry(&self) -> bool {
        true
    }

    fn transfer_ended(&mut self, _: u32, _: bool) {
        unreachable!("the channel has no transfers")
    }

    fn fetched(&mut self, _: u32, _: &[u8]) {
        unreachable!("the channel has no fetches")
    }

    fn peer_failed(&mut self, peer: PeerId, cause: String) {
        self.failures.push((peer.0, cause));
    }
}

struct Rank {
    tcp: Tcp,
    log: Log,
}

fn job<const N: usize>() -> [Rank; N] {
    let open = |job: Arc<dyn Job>| {
        let mut tcp = Tcp::open(&job, &TcpSettings::default()).unwrap();
        job.barrier(&mut || ()).unwrap();
        // Beyond the reach of the real clock.
        tcp.now += Duration::from_secs(1 << 20);
        Rank { tcp, log: Log::default() }
    };
    std::thread::scope(|scope| {
        let mut jobs = in_process(&[0; N]).into_iter();
        [(); N]
            .map(|()| jobs.next().map(|job| scope.spawn(move || open(job))))
            .map(|rank| rank.unwrap().join().unwrap())
    })
}

fn header(number: u64) -> Header {
    Header { kind: 1, words: [number, 0] }
}

fn bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

impl Rank {
    fn poll(&mut self) -> bool {
        self.after(Duration::ZERO)
    }

    fn after(&mut self, time: Duration) -> bool {
        self.tcp.poll_at(self.tcp.now + time, &mut self.log)
    }

    fn offer(&mut self, to: u32, number: u64, payload: &[u8], urgency: Urgency) -> Acceptance {
        // SAFETY: the channel gives room for the payload.
        let fill = |room: *mut u8| unsafe { room.copy_from(payload.as_ptr(), payload.len()) };
        self.tcp.try_send(PeerId(to), header(number), payload.len(), urgency, fill)
    }

    fn counter(&self, name: &str) -> u64 {
        let mut counters = Counters::default();
        self.tcp.report(&mut counters);
        counters.0[name]
    }

    fn address(&self) -> SocketAddr {
        SocketAddr::new(LOOPBACK, self.tcp.door.card.port)
    }

    fn call_at(&mut self, callee: &Rank, addresses: &[SocketAddr]) {
        self.tcp.call_at(PeerId(callee.tcp.job.rank()), &callee.tcp.door.card, addresses.iter().copied());
    }

    fn is_up(&self, peer: u32) -> bool {
        matches!(self.tcp.peers.get(&PeerId(peer)), Some(Peer::Up(_)))
    }

    /// Polls until a peer is lost, and gives the one report of it.
    fn failure(&mut self) -> String {
        until([&mut *self], |[rank]| !rank.tcp.obituaries.is_empty());
        assert!(self.log.failures.is_empty(), "the launcher should have time to speak first");
        for _ in 0..3 {
            self.after(MOURNING);
        }
        assert_eq!(self.log.failures.len(), 1);
        self.log.failures.remove(0).1
    }
}

fn until<const N: usize>(mut ranks: [&mut Rank; N], mut done: impl FnMut(&mut [&mut Rank; N]) -> bool) {
    let start = std::time::Instant::now();
    while !done(&mut ranks) {
        assert!(start.elapsed().as_secs() < 120, "it hangs");
        for rank in &mut ranks {
            rank.poll();
        }
    }
}

/// Passes a packet each way between ranks 0 and 1.
fn converse(a: &mut Rank, b: &mut Rank) {
    until([a, b], |[a, _]| a.offer(1, 7, b"ping", Urgency::Now) == Acceptance::Sent);
    until([a, b], |[_, b]| b.offer(0, 8, b"pong", Urgency::Now) == Acceptance::Sent);
    until([a, b], |ranks| ranks.iter().all(|rank| !rank.log.packets.is_empty()));
    assert_eq!(std::mem::take(&mut a.log.packets), [(1, 8, b"pong".into())]);
    assert_eq!(std::mem::take(&mut b.log.packets), [(0, 7, b"ping".into())]);
}

/// Whether the rank has closed a stranger's connection. It must not have said anything.
fn is_closed(mut stranger: &TcpStream) -> bool {
    stranger.set_nonblocking(true).unwrap();
    match stranger.read(&mut [0]) {
        Ok(0) => true,
        Ok(_) => panic!("a stranger got an answer"),
        Err(error) => error.kind() != ErrorKind::WouldBlock,
    }
}

/// An address that refuses connections for as long as the socket lasts.
fn closed_port() -> (std::os::fd::OwnedFd, SocketAddr) {
    let any = SocketAddr::new(LOOPBACK, 0);
    let socket = socket::open(any).unwrap();
    rustix::net::bind(&socket, &any).unwrap();
    let address = rustix::net::getsockname(&socket).unwrap().try_into().unwrap();
    (socket, address)
}

fn mock() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind((LOOPBACK, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

#[test]
fn calls_that_cross_make_one_link_and_keep_the_order() {
    const PACKETS: u64 = 6;
    for seed in 0..40 {
        let (mut ranks, mut random, mut sent) = (job::<3>(), fastrand::Rng::with_seed(seed), [[0; 3]; 3]);
        while ranks.iter().any(|rank| rank.log.packets.len() < 2 * PACKETS as usize) {
            let (from, to) = (random.usize(..3), random.usize(..3));
            let urgency = if random.bool() { Urgency::Now } else { Urgency::NextPoll };
            if from == to {
                ranks[from].poll();
            } else if sent[from][to] < PACKETS {
                sent[from][to] +=
                    u64::from(ranks[from].offer(to as u32, sent[from][to], &[], urgency) != Acceptance::Refused);
            }
        }
        for (me, rank) in (0..).zip(&ranks) {
            for from in (0..3).filter(|&from| from != me) {
                let numbers = rank.log.packets.iter().filter(|packet| packet.0 == from).map(|packet| packet.1);
                assert!(numbers.eq(0..PACKETS), "seed {seed}");
            }
            assert_eq!((rank.counter("tcp.connections"), rank.tcp.obituaries.len()), (2, 0), "seed {seed}");
        }
    }
}

#[test]
fn packets_that_may_wait_share_a_write() {
    let [mut a, mut b] = job();
    converse(&mut a, &mut b);
    assert!((0..100).all(|number| a.offer(1, number, &[0; 8], Urgency::NextPoll) == Acceptance::Held));
    assert_eq!(a.tcp.need(), Need::Everything);
    a.poll();
    assert_eq!((a.counter("tcp.writes"), a.tcp.need()), (2, Need::Nothing));
    until([&mut b], |[b]| b.log.packets.len() == 100);
}

#[test]
fn a_peer_whose_window_is_full_has_not_failed_and_loses_nothing() {
    let [mut a, mut b] = job();
    converse(&mut a, &mut b);
    let (mut message, mut pieces) = (bytes(1, frame::PIECE + 4096), 0);
    let buffer = Buffer::bytes(message.as_mut_ptr(), message.len());
    let range = |piece: u64| piece as usize % 4096..piece as usize % 4096 + frame::PIECE;
    // SAFETY: the range lies inside the message.
    while unsafe { a.tcp.try_stream(PeerId(1), header(pieces), &buffer, range(pieces)) }.0 == Acceptance::Sent {
        pieces += 1;
    }
    assert_eq!((a.tcp.need(), a.counter("tcp.stalls")), (Need::Everything, 1));
    assert!(a.counter("tcp.uncopied_bytes") >= (pieces - 1) * frame::PIECE as u64);
    a.tcp.timeout = Duration::ZERO;
    for _ in 0..10 {
        a.after(Duration::from_secs(3600));
    }
    until([&mut a, &mut b], |[_, b]| b.log.packets.len() == pieces as usize);
    assert!((0..).zip(&b.log.packets).all(|(at, (_, number, piece))| *number == at && *piece == message[range(at)]));
    assert!(a.tcp.is_flushed() && a.is_up(1));
}

#[test]
fn a_peer_that_computes_is_waited_for() {
    let [mut a, mut b] = job();
    assert_eq!(a.offer(1, 0, &[], Urgency::Now), Acceptance::Refused);
    for _ in 0..10 {
        a.after(Duration::from_secs(3600));
    }
    converse(&mut a, &mut b);
}

/// As behind a firewall that lets connections through in one direction.
#[test]
fn a_call_that_loses_is_answered_if_the_winner_fails() {
    let ([mut a, mut b], (listener, elsewhere)) = (job(), mock());
    a.call_at(&b, &[elsewhere]);
    b.offer(0, 0, &[], Urgency::Now);
    until([&mut a, &mut b], |[a, _]| matches!(&a.tcp.peers[&PeerId(1)], Peer::Calling(call) if call.rival.is_some()));
    drop(listener);
    converse(&mut a, &mut b);
}

#[test]
fn wrong_addresses_are_passed_over_and_learn_nothing_of_use() {
    let [mut a, mut b] = job();
    let ((_closed, refusing), (_silent, mute), (liar, lying)) = (closed_port(), mock(), mock());
    a.call_at(&b, &[refusing, lying, mute, b.address()]);
    liar.set_nonblocking(true).unwrap();
    let (mut line, mut heard) = (None, [0; size_of::<Greeting>()]);
    until([&mut a], |_| liar.accept().map(|(accepted, _)| line = Some(accepted)).is_ok());
    let mut line = line.unwrap();
    line.set_nonblocking(true).unwrap();
    until([&mut a], |_| line.read_exact(&mut heard).is_ok());
    line.write_all(&heard).unwrap();

    let mut replay = TcpStream::connect(b.address()).unwrap();
    replay.write_all(&heard).unwrap();
    until([&mut b], |_| is_closed(&replay));
    assert!(b.tcp.peers.is_empty());

    until([&mut a, &mut b], |[a, _]| a.after(ROUND) && a.is_up(1));
    converse(&mut a, &mut b);
}

#[test]
fn a_peer_that_no_address_reaches_fails_with_them_all() {
    let ([mut a, b], [_, mut foreigner]) = (job(), job());
    let (_closed, refusing) = closed_port();
    a.call_at(&b, &[refusing, foreigner.address()]);
    until([&mut a, &mut foreigner], |[a, _]| !a.tcp.obituaries.is_empty());
    let cause = a.failure();
    let expected = [format!("{refusing}: Connection refused"), format!("{}: it hangs up", foreigner.address())];
    assert!(expected.iter().all(|part| cause.contains(part)) && cause.contains("IRONRAIL_TCP_INTERFACES"), "{cause}");
    assert!(foreigner.tcp.peers.is_empty() && foreigner.counter("tcp.accepted") > 1, "it should have called again");
}

#[test]
fn strangers_are_bounded_and_sent_away_while_the_job_goes_on() {
    let [mut a, mut b] = job();
    let forged = Terms { caller: PeerId(0), callee: PeerId(1), dialled: b.address(), secret: Secret::random() };
    for garbage in [bytes(1, 3000), b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".into(), vec![0; 24], {
        bytemuck::bytes_of(&forged.greeting(Kind::Call)).into()
    }] {
        let mut stranger = TcpStream::connect(b.address()).unwrap();
        stranger.write_all(&garbage).unwrap();
        until([&mut b], |_| is_closed(&stranger));
    }
    let half_open = TcpStream::connect(b.address()).unwrap();
    half_open.shutdown(std::net::Shutdown::Write).unwrap();
    until([&mut b], |_| is_closed(&half_open));

    let (mut crowd, before) = (Vec::new(), b.counter("tcp.accepted"));
    for count in 1..=MOST_STRANGERS + 20 {
        let mut stranger = TcpStream::connect(b.address()).unwrap();
        stranger.write_all(&bytes(2, count % size_of::<Greeting>())).unwrap();
        crowd.push(stranger);
        until([&mut b], |[b]| b.counter("tcp.accepted") == before + count as u64);
    }
    until([&mut b], |_| crowd[..20].iter().all(is_closed));
    assert!(!crowd[20..].iter().any(is_closed) && b.tcp.peers.is_empty());
    converse(&mut a, &mut b);
    b.after(PATIENCE);
    until([&mut b], |_| crowd.iter().all(is_closed));
    converse(&mut a, &mut b);
}

#[test]
fn a_rank_that_sends_no_packets_fails() {
    let [_, mut b] = job();
    let terms = Terms { caller: PeerId(0), callee: PeerId(1), dialled: b.address(), secret: b.tcp.door.card.secret };
    let mut line = TcpStream::connect(b.address()).unwrap();
    line.write_all(&[bytemuck::bytes_of(&terms.greeting(Kind::Call)), &[0xff; 24]].concat()).unwrap();
    assert!(b.failure().contains("bytes that are no packet"));
}

#[test]
fn a_dead_peer_is_named_after_its_last_words() {
    let [mut a, mut b] = job();
    converse(&mut a, &mut b);
    let address = b.address();
    b.offer(0, 9, b"last", Urgency::Now);
    drop(b);
    // The first write draws a reset, and a later one would raise SIGPIPE.
    while a.offer(1, 0, &[], Urgency::Now) != Acceptance::Refused {}
    let cause = a.failure();
    assert!(cause.contains(&format!("{address} was closed")), "{cause}");
    assert_eq!(a.log.packets, [(1, 9, b"last".into())]);
    assert!(a.tcp.is_flushed());
}

#[test]
fn a_peer_that_has_finalised_is_no_error_until_it_is_sent_more() {
    let [mut a, mut b] = job();
    converse(&mut a, &mut b);
    a.tcp.expect_departures();
    drop(b);
    until([&mut a], |[a]| !a.is_up(1));
    a.after(MOURNING);
    assert!(a.log.failures.is_empty());
    assert_eq!(a.offer(1, 0, &[], Urgency::Now), Acceptance::Refused);
    assert!(a.failure().contains("finalised"));
}

#[test]
fn a_rank_with_no_peer_here_asks_the_kernel_only_when_roused_or_the_clock_ticks() {
    let [mut a] = job();
    for _ in 0..1000 {
        a.tcp.poll(&mut a.log);
    }
    assert_eq!(a.counter("tcp.polls"), 0);
    a.tcp.acknowledge();
    for _ in 0..1000 {
        a.tcp.poll(&mut a.log);
    }
    assert_eq!(a.counter("tcp.polls"), 1);
    a.tcp.now = Duration::ZERO;
    a.tcp.poll(&mut a.log);
    assert_eq!(a.counter("tcp.polls"), 2);
}

#[test]
fn a_range_with_no_free_port_is_named() {
    let (_taken, address) = mock();
    let mut settings = TcpSettings::default();
    settings.ports = Some(address.port()..=address.port());
    let cause = Tcp::open(&in_process(&[0])[0], &settings).err().unwrap();
    assert!(cause.contains(&format!("IRONRAIL_TCP_PORTS={0}-{0} is free", address.port())), "{cause}");
}
