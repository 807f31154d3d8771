use super::*;

fn hatch() -> Hatch {
    Hatch { word: AtomicU64::new(0), body: UnsafeCell::new(Body { address: 0, bytes: MaybeUninit::uninit() }) }
}

#[cfg(not(loom))]
mod real {
    use super::*;

    fn order(hatch: &Hatch, way: Direction, here: &mut [u8], own: &mut [u8], wait: impl FnMut() -> bool) -> Outcome {
        // SAFETY: no test passes more than `ROOM`, or less of `own` than of `here`.
        unsafe { hatch.order(way, here.as_mut_ptr(), own.as_mut_ptr().expose_provenance(), here.len(), || false, wait) }
    }

    fn serve(hatch: &Hatch) -> bool {
        // SAFETY: its orders name this process's memory.
        unsafe { hatch.serve() }
    }

    #[test]
    fn every_length_goes_both_ways_and_touches_nothing_else() {
        let hatch = hatch();
        for len in 0..=ROOM {
            let (mut sent, mut own, mut back) = ([0; ROOM], [0; ROOM + 2], [0; ROOM + 1]);
            sent.fill_with(|| fastrand::u8(1..));
            for (way, here) in [(Direction::ToPeer, &mut sent[..len]), (Direction::FromPeer, &mut back[..len])] {
                assert_eq!(order(&hatch, way, here, &mut own[1..], || serve(&hatch)), Outcome::Copied);
            }
            assert_eq!([&own[1..][..len], &back[..len]], [&sent[..len]; 2]);
            assert!(own[..1].iter().chain(&own[1 + len..]).chain(&back[len..]).all(|&byte| byte == 0));
            assert!(!serve(&hatch));
        }
    }

    #[test]
    fn a_missed_order_is_never_carried_out_and_shuts_the_hatch_until_the_owner_is_back() {
        let (hatch, mut own) = (hatch(), [0]);
        assert_eq!(order(&hatch, Direction::ToPeer, &mut [1], &mut own, || false), Outcome::Missed);
        assert_eq!(order(&hatch, Direction::ToPeer, &mut [2], &mut own, || unreachable!()), Outcome::Shut);
        assert!(serve(&hatch));
        assert_eq!(own, [0]);
        assert_eq!(order(&hatch, Direction::ToPeer, &mut [3], &mut own, || serve(&hatch)), Outcome::Copied);
        assert_eq!(own, [3]);
    }
}

#[cfg(loom)]
mod model {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;

    /// Orders a copy of a byte, and gives up at once if it may. Gives the guest's byte, if the copy was made.
    fn visit(hatch: &Hatch, direction: Direction, mut byte: u8, address: usize) -> Option<u8> {
        let give_up = || {
            thread::yield_now();
            false
        };
        // SAFETY: each test keeps the byte at `address` until its threads have ended.
        (unsafe { hatch.order(direction, &raw mut byte, address, 1, || false, give_up) } == Outcome::Copied)
            .then_some(byte)
    }

    fn spawn_owner(hatch: &Arc<Hatch>, polls: u32) -> thread::JoinHandle<()> {
        let hatch = hatch.clone();
        // SAFETY: its orders name this process's memory.
        thread::spawn(move || (0..polls).for_each(|_| _ = unsafe { hatch.serve() }))
    }

    fn check(model: impl Fn(Arc<Hatch>) + Send + Sync + 'static) {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = Some(3);
        builder.check(move || model(Arc::new(hatch())));
    }

    /// Loom's cell reports two threads in the body at once.
    #[test]
    fn loom_two_guests_each_learn_the_fate_of_their_own_order() {
        for direction in [Direction::ToPeer, Direction::FromPeer] {
            check(move |hatch| {
                let mut own = [7u8; 2];
                let (address, theirs) = (own.as_mut_ptr().expose_provenance(), hatch.clone());
                let owner = spawn_owner(&hatch, 2);
                let other = thread::spawn(move || visit(&theirs, Direction::ToPeer, 2, address + 1));
                let outcomes = [visit(&hatch, direction, 1, address), other.join().unwrap()];
                owner.join().unwrap();
                assert_eq!(own, outcomes.map(|byte| byte.unwrap_or(7)));
            });
        }
    }

    #[test]
    fn loom_one_of_the_owners_threads_serves_an_order() {
        check(|hatch| {
            let mut own = 7u8;
            let owners = [spawn_owner(&hatch, 1), spawn_owner(&hatch, 1)];
            let outcome = visit(&hatch, Direction::ToPeer, 1, (&raw mut own).expose_provenance());
            owners.into_iter().for_each(|owner| owner.join().unwrap());
            assert_eq!(own, outcome.unwrap_or(7));
        });
    }
}
