//! The ways between ranks of one host that need no engine.

use ironrail_bootstrap::Settings;
use ironrail_bootstrap::settings::Emulation;
use ironrail_transport::remote::Reach;
use ironrail_transport::strict::Network;
use ironrail_transport::{PeerId, Rank, Tag};

use super::desk::{buffer, span};
use super::scenarios::bytes;
use super::{at_desks, settings};
use crate::harness::{Wiring, run};

#[test]
fn members_map_the_same_zeroed_memory_or_all_learn_why_not() {
    run(Wiring::Shm, 4, &Settings::default(), &Network::new(0), &|me| {
        let rank = me.rank() as usize;
        let members = if rank == 1 { &[Rank(1)][..] } else { &[Rank(2), Rank(0), Rank(3)] };
        let share = |len, own| me.endpoint.share(&me.team, Tag(5), members, len, own);
        assert!(share(0, 0..0).unwrap().is_empty());

        let error = share(1 << 50, 0..0).err().unwrap().to_string();
        assert!(error.contains(&format!("on rank {}, that is above the", members[0].0)), "{error}");

        let memory = share(4 * 5000, [0..10_000, 0..20_000, 10_000..15_000, 15_000..20_000][rank].clone()).unwrap();
        // SAFETY: each rank writes its own part, and all look between barriers.
        unsafe { memory.as_ptr().add(5000 * rank).write_bytes(1 + rank as u8, 5000) };
        me.meet();
        // SAFETY: as above.
        let all = unsafe { std::slice::from_raw_parts(memory.as_ptr(), memory.len()) };
        let expected = if rank == 1 { [0, 2, 0, 0] } else { [1, 0, 3, 4] };
        assert!(all == expected.map(|byte| [byte; 5000]).concat());
    });
}

#[test]
fn neighbours_copy_lists_of_any_length_where_that_is_allowed() {
    const LEN: usize = 30_000;
    for (wiring, emulation) in [Wiring::Shm, Wiring::ShmIndirect, Wiring::Rc]
        .map(|it| (it, Emulation::None))
        .into_iter()
        .chain([(Wiring::Shm, Emulation::All)])
    {
        at_desks(wiring, 2, &settings(emulation), &Network::new(0), |desk| {
            let (mut memory, mut source, mut copy) = (vec![0; 2 * LEN], bytes(1, LEN), vec![0; LEN]);
            let exposures = desk.expose(buffer(&mut memory));
            let target = exposures.targets[1 - desk.rank as usize];
            let reach = if wiring == Wiring::Rc { Reach::Network } else { Reach::SharedMemory };
            assert_eq!([PeerId(desk.rank), target.peer].map(|peer| desk.endpoint.reach(peer)), [Reach::Itself, reach]);
            let neighbour = desk.endpoint.neighbour(target.peer);
            assert_eq!(neighbour.is_some(), (wiring, emulation) == (Wiring::Shm, Emulation::None));
            let Some(neighbour) = neighbour else { return };

            // Thousands of entries, cut differently on the two sides, with empty ones among them.
            let entry = |start: *mut u8, iov_len| libc::iovec { iov_base: start.cast(), iov_len };
            let there: Vec<_> = (0..LEN / 10).map(|at| entry(span(target, 20 * at, 0).base(), 10)).collect();
            let list = |bytes: &mut [u8]| -> Vec<_> {
                bytes.chunks_mut(7).flat_map(|part| [0, part.len()].map(|len| entry(part.as_mut_ptr(), len))).collect()
            };
            // SAFETY: the peer keeps its memory until the barrier.
            unsafe {
                neighbour.write_list(&there, &list(&mut source)).unwrap();
                neighbour.read_list(&there, &list(&mut copy)).unwrap();
                assert!(copy == source);
                neighbour.write(&span(target, 10, 2), &buffer(&mut [5, 6])).unwrap();
                neighbour.read(&span(target, 9, 4), &buffer(&mut copy[..4])).unwrap();
                assert_eq!(copy[..4], [source[9], 5, 6, 0]);
                let unmapped = neighbour.read_list(&[entry(std::ptr::null_mut(), 1)], &list(&mut copy[..1]));
                assert_eq!(unmapped.unwrap_err().raw_os_error(), Some(libc::EFAULT));
            }
            desk.meet();
            assert!(memory.chunks(20).flat_map(|part| &part[..10]).eq(&source));
            assert_eq!(desk.counter("shm.window_written_bytes"), LEN as u64 + 2);
        });
    }
}
