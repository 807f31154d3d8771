//! Making windows of every flavour and size, and failing to.

use std::ptr::null_mut;

use ironrail_bootstrap::Settings;
use ironrail_onesided::{Class, Flavour, Hints, LockKind, Memory, Place};
use ironrail_transport::Rank;

use crate::harness::{NONE, Wiring, everywhere, run, source};

#[test]
fn one_rank_has_windows_of_every_flavour() {
    run(Wiring::Shm, 1, &Settings::default(), 0, &|me| {
        for flavour in me.flavours() {
            let window = me.window(flavour, 16);
            window.locked(LockKind::Exclusive, 0, || window.write(0, 3, b"abc"));
            window.start(&[Rank(0)], NONE).unwrap();
            // SAFETY: the bytes are static.
            unsafe { window.put(source(b"de"), window.at(0, 6, 2)) }.unwrap();
            assert_eq!(window.bytes()[2..9], *b"\0abc\0\0\0", "the put waits for the post");
            window.post(&[Rank(0)], NONE).unwrap();
            window.complete().unwrap();
            window.wait().unwrap();
            assert_eq!(window.bytes()[2..9], *b"\0abcde\0");
        }
    });
}

#[test]
fn a_rank_may_have_no_bytes() {
    everywhere(3, |me| {
        for (flavour, owner) in me.flavours().into_iter().flat_map(|flavour| [(flavour, 1), (flavour, 9)]) {
            let window = me.window(flavour, if me.rank() == owner { 3 } else { 0 });
            window.lock_all(NONE).unwrap();
            for rank in 0..3 {
                window.write(rank, 0, &[]);
                // SAFETY: the byte is static.
                let outcome = unsafe { window.put(source(&[7]), window.at(rank, me.rank() as usize, 1)) };
                assert_eq!(outcome.err().map(|error| error.class()), (rank != owner).then_some(Class::Range));
            }
            window.unlock_all().unwrap();
            window.barrier().unwrap();
            assert_eq!(window.bytes(), if me.rank() == owner { vec![7; 3] } else { vec![] });
        }
    });
}

#[test]
fn a_displacement_counts_the_targets_units() {
    everywhere(3, |me| {
        // SAFETY: the window has memory of its own.
        let window = unsafe { me.try_window(Memory::Allocated(64), 1 + me.rank() as usize, Hints::default()) }.unwrap();
        window.fence(NONE).unwrap();
        let layout = ironrail_datatype::Buffer::bytes(null_mut(), 1);
        // SAFETY: the byte is static.
        unsafe { window.put(source(&[9]), Place { rank: Rank((me.rank() + 1) % 3), displacement: 5, layout }) }
            .unwrap();
        window.fence(NONE).unwrap();
        // SAFETY: the window has so many bytes, and no epoch has operations.
        let bytes = unsafe { std::slice::from_raw_parts(window.base(), window.len()) };
        assert_eq!(bytes.iter().position(|&byte| byte == 9), Some(5 * window.unit()));
    });
}

#[test]
fn shared_parts_are_contiguous_or_each_aligned() {
    const LENS: [usize; 4] = [0, 5, 4099, 3];
    run(Wiring::Shm, 4, &Settings::default(), 0, &|me| {
        for (noncontiguous, alignment) in [(false, 0), (true, 0), (false, 1 << 20), (true, 1 << 20)] {
            let hints = Hints { noncontiguous, alignment, ..Hints::default() };
            let window = me.window_with(Flavour::Shared, LENS[me.rank() as usize], hints);
            window.store(0, &vec![me.rank() as u8; window.len()]);
            window.fence(NONE).unwrap();
            let parts: Vec<_> = (0..4).map(|rank| window.shared_query(Some(Rank(rank))).unwrap()).collect();
            assert_eq!(window.shared_query(None).unwrap(), parts[1]);
            assert_eq!((parts[0].len, parts[0].base.is_null()), (0, noncontiguous));
            for (rank, part) in parts.iter().enumerate().skip(1) {
                // SAFETY: the part is mapped, and nobody writes it any more.
                assert_eq!(unsafe { std::slice::from_raw_parts(part.base, part.len) }, vec![rank as u8; LENS[rank]]);
            }
            let touch = parts.windows(2).all(|pair| pair[0].base.wrapping_add(pair[0].len) == pair[1].base);
            assert_eq!(touch, !noncontiguous);
            if noncontiguous || me.rank() == 1 {
                assert!(window.base().addr().is_multiple_of(alignment.max(4096)), "{hints:?}");
            }
        }
    });
}

#[test]
fn only_mapped_memory_is_offered_for_loads_and_stores() {
    run(Wiring::Mixed, 3, &Settings::default(), 0, &|me| {
        let lens = |flavour| {
            let window = me.window(flavour, 8);
            // Whichever rank asks, no rank means the lowest that has memory, mapped here or not.
            assert_eq!(window.shared_query(None).ok(), window.shared_query(Some(Rank(0))).ok());
            [0, 1, 2].map(|rank| window.shared_query(Some(Rank(rank))).map(|part| part.len).map_err(|it| it.class()))
        };
        assert_eq!(lens(Flavour::Allocated), [0, 1, 2].map(|rank| Ok(if rank / 2 == me.rank() / 2 { 8 } else { 0 })));
        assert_eq!(lens(Flavour::Created), [0, 1, 2].map(|rank| Ok(if rank == me.rank() { 8 } else { 0 })));
        assert_eq!(lens(Flavour::Dynamic), [Err(Class::Flavour); 3]);
    });
}

#[test]
fn one_ranks_failure_fails_all_with_its_cause() {
    run(Wiring::Mixed, 3, &Settings::default(), 0, &|me| {
        let fails = |usual, odd, unit, class, words: &str| {
            let (memory, unit) = if me.rank() == 2 { (odd, unit) } else { (usual, 1) };
            // SAFETY: no window comes of it.
            let error = unsafe { me.try_window(memory, unit, Hints::default()) }.err().expect(words);
            assert!(error.class() == class && error.to_string().contains(words), "{error}");
        };
        let small = Memory::Allocated(8);
        fails(small, Memory::Allocated(1 << 60), 1, Class::NoMemory, "rank 2 cannot have its part");
        fails(small, Memory::Allocated(usize::MAX), 1, Class::NoMemory, "rank 2 cannot have");
        fails(small, small, 0, Class::Argument, "rank 2 gave a displacement unit of 0");
        fails(small, Memory::Dynamic, 1, Class::Flavour, "different flavours");
        fails(Memory::Shared(8), Memory::Shared(8), 1, Class::Shared, "ranks 0 and 2 are on different hosts");
        me.meet();
        me.network.limit_locked_memory(32 << 20);
        me.meet();
        let mut large = vec![0; 64 << 20];
        let [usual, odd] = [8, large.len()].map(|len| Memory::Created { base: large.as_mut_ptr(), len });
        fails(usual, odd, 1, Class::NoMemory, "RLIMIT_MEMLOCK");

        let window = me.window(Flavour::Allocated, 3);
        window.locked(LockKind::Shared, 2, || window.write(2, me.rank() as usize, &[1]));
        window.barrier().unwrap();
        assert_eq!(window.bytes(), [u8::from(me.rank() == 2); 3]);
    });
}
