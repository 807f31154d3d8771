use super::*;

fn header(number: u64) -> Header {
    Header { kind: number as u8, words: [number, !number] }
}

fn fill(number: u64, len: usize) -> impl FnOnce(*mut u8) {
    // SAFETY: a ring gives room for the length that it was asked for.
    move |to| (0..len).for_each(|at| unsafe { to.add(at).write(number as u8 ^ at as u8) })
}

fn check(number: u64, len: usize, got: Header, payload: &[u8]) {
    assert_eq!(got, header(number));
    assert!(payload.iter().copied().eq((0..len).map(|at| number as u8 ^ at as u8)));
}

/// Starts just before the positions wrap, and runs until the stamps have too.
#[cfg(not(loom))]
#[test]
fn packets_of_any_length_arrive_whole_and_in_order() {
    let ring = Ring::boxed();
    let start = Cursor { slot: u32::MAX - 1000, line: u32::MAX - 1000 };
    ring.read.store(start.to_bits(), Relaxed);
    let mut writer = Writer { ring: &ring, written: start, read: start };
    let mut reader = Reader { ring: &ring, read: start };
    let mut random = fastrand::Rng::with_seed(1);
    let mut in_flight = std::collections::VecDeque::new();
    let (mut number, mut refusals) = (0, 0);
    while number < 80_000 {
        let longest = [INLINE, 200, 200, INLINE, 2000, MAX_PAYLOAD][random.usize(..6)];
        for _ in 0..random.usize(..700) {
            let len = random.usize(..=longest);
            // SAFETY: the length is allowed.
            if !unsafe { writer.push(header(number), len, fill(number, len)) } {
                assert!(!in_flight.is_empty());
                refusals += 1;
                break;
            }
            in_flight.push_back((number, len));
            number += 1;
        }
        for _ in 0..random.usize(..8) {
            assert_eq!(reader.is_ready(), !in_flight.is_empty());
            reader.drain(|_, got, payload| {
                let (number, len) = in_flight.pop_front().unwrap();
                check(number, len, got, payload);
                random.u8(..) != 0
            });
        }
    }
    assert!(refusals > 0);
}

#[cfg(not(loom))]
#[test]
fn packets_behind_a_dead_writers_room_are_salvaged() {
    const LENGTHS: [usize; 4] = [8, 300, 0, 1000];
    let ring = Ring::boxed();
    let mut reader = Reader { ring: &ring, read: Cursor::from_bits(0) };
    let push = |number: u64| {
        let len = LENGTHS[number as usize % 4];
        // SAFETY: the length is allowed.
        assert!(unsafe { ring.push_shared(Postmark { sender: 1, note: 0 }, header(number), len, fill(number, len)) });
    };
    let mut next = 0;
    let mut take = |_, got, payload: &[u8]| {
        check(next, LENGTHS[next as usize % 4], got, payload);
        next += 1;
        true
    };
    // Enough to go round the ring.
    for round in 0..300 {
        ring.reserved.store(
            Cursor::from_bits(ring.reserved.load(Relaxed)).after(LENGTHS[round as usize % 4]).to_bits(),
            Relaxed,
        );
        (0..2).for_each(|index| push(3 * round + index));
        assert!(!reader.is_ready() && !reader.salvage(|| false, &mut take));
        assert!(reader.salvage(|| true, &mut take));
        push(3 * round + 2);
        reader.drain(&mut take);
    }
    assert_eq!(next, 900);
}

#[cfg(loom)]
mod models {
    use super::*;

    const LENGTHS: [usize; 3] = [LINE, 8, LINE];

    fn ring() -> std::sync::Arc<Ring> {
        let body = || UnsafeCell::new(Body { words: [0; 2], payload: [0; INLINE] });
        std::sync::Arc::new(Ring {
            read: CachePadded::new(AtomicU64::new(0)),
            reserved: CachePadded::new(AtomicU64::new(0)),
            slots: std::array::from_fn(|_| Slot { word: AtomicU64::new(0), body: body() }),
            lines: std::array::from_fn(|_| UnsafeCell::new(Line([0; LINE]))),
        })
    }

    /// Reads what is there, expecting each sender's packets in order.
    fn read(reader: &mut Reader, next: &mut [usize; 2]) {
        reader.drain(|postmark, got, payload| {
            let number = &mut next[usize::from(postmark.sender)];
            check(*number as u64, LENGTHS[*number], got, payload);
            *number += 1;
            true
        });
    }

    #[test]
    fn loom_one_writer_laps_the_reader() {
        loom::model(|| {
            let ring = ring();
            let theirs = ring.clone();
            let writer = loom::thread::spawn(move || {
                // SAFETY: the only writer, with allowed lengths.
                unsafe {
                    let mut writer = Writer::new(&theirs);
                    (0..).zip(LENGTHS).take_while(|&(n, len)| writer.push(header(n), len, fill(n, len))).count()
                }
            });
            // SAFETY: the only reader.
            let (mut reader, mut next) = (unsafe { Reader::new(&ring) }, [0; 2]);
            (0..2).for_each(|_| read(&mut reader, &mut next));
            let written = writer.join().unwrap();
            (0..2).for_each(|_| read(&mut reader, &mut next));
            assert_eq!(next, [written, 0]);
        });
    }

    #[test]
    fn loom_two_writers_share_a_ring() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let ring = ring();
            let writers = [0, 1].map(|sender| {
                let ring = ring.clone();
                // SAFETY: there is no lone writer, and the lengths are allowed.
                let push = move |&(n, len): &_| unsafe {
                    ring.push_shared(Postmark { sender, note: 0 }, header(n), len, fill(n, len))
                };
                loom::thread::spawn(move || (0..2).zip(LENGTHS).take_while(push).count())
            });
            // SAFETY: the only reader.
            let (mut reader, mut next) = (unsafe { Reader::new(&ring) }, [0; 2]);
            read(&mut reader, &mut next);
            let written = writers.map(|writer| writer.join().unwrap());
            (0..2).for_each(|_| read(&mut reader, &mut next));
            assert_eq!(next, written);
        });
    }
}
