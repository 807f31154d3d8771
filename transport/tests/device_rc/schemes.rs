//! The schemes for long messages on a real device.

use ironrail_bootstrap::{Noncontiguous, Rendezvous, Settings};
use ironrail_datatype::testing::Sample;
use ironrail_datatype::{Buffer, Primitive};
use memmap2::MmapMut;
use rustix::mm::{MprotectFlags, mprotect};

use crate::ranks::{Counters, pattern, run, settings};
use crate::work_requests;

fn forcing(noncontiguous: Option<Noncontiguous>) -> Settings {
    let mut settings = settings();
    settings.rc.noncontiguous = noncontiguous;
    settings
}

/// Sends 1 MiB twice, in blocks of 4 KiB with equal gaps.
fn vector(scheme: Option<Noncontiguous>) -> Vec<Counters> {
    const BLOCK: usize = 4096;
    let datatype = Primitive::Byte.datatype().vector(256, BLOCK, 2 * BLOCK as isize).unwrap();
    run(2, &forcing(scheme), |me| {
        let mut memory = MmapMut::map_anon(2 << 20).unwrap();
        for round in 0..2 {
            let sent = pattern(round, memory.len());
            if me.rank == 0 {
                memory.copy_from_slice(&sent);
            }
            let buffer = Buffer::new(memory.as_mut_ptr(), 1, &datatype).unwrap();
            // SAFETY: the memory and the datatype outlive the call.
            unsafe { me.pass(buffer) };
            let mut blocks = memory.chunks(2 * BLOCK).zip(sent.chunks(2 * BLOCK));
            assert!(
                me.rank == 0 || blocks.all(|(got, sent)| got[..BLOCK] == sent[..BLOCK] && got[BLOCK..] == [0; BLOCK])
            );
        }
    })
}

#[test]
fn a_vector_travels_by_sgrs_with_no_copy_and_a_tenth_of_the_work_of_a_write_for_each_block() {
    let (sgrs, written) = (vector(None), vector(Some(Noncontiguous::MultiW)));
    assert_eq!((sgrs[0]["rc.gathered_bytes"], sgrs[1]["rendezvous.sgrs_bytes"]), (2 << 20, 2 << 20));
    assert_eq!((written[0]["rc.written_bytes"], written[1]["rendezvous.written_bytes"]), (2 << 20, 2 << 20));
    for rank in &sgrs {
        assert_eq!((rank["rendezvous.streamed_bytes"], rank["eager.bytes"]), (0, 0));
        assert!(rank["rc.copied_bytes"] < 500, "only the protocol's own packets are copied: {rank:?}");
        assert_eq!(
            ["layouts.sent", "layouts.hits", "rc.registrations", "rc.cache_hits"].map(|name| rank[name]),
            [1; 4]
        );
    }
    let work =
        |ranks: &[Counters]| ranks.iter().map(|rank| rank[&work_requests()] + rank["rc.scatter_lists"]).sum::<u64>();
    assert!(10 * work(&sgrs) < work(&written), "{} against {}", work(&sgrs), work(&written));
}

#[test]
fn random_layouts_arrive_by_every_scheme() {
    for (scheme, way) in
        [(Noncontiguous::Sgrs, "sgrs"), (Noncontiguous::MultiW, "written"), (Noncontiguous::Pack, "streamed")]
    {
        let mut settings = forcing(Some(scheme));
        settings.rc.eager_limit = Some(8 << 10);
        let counters = run(2, &settings, |me| {
            for seed in 0..6 {
                let (sent, received) = Sample::pair(seed, 12_000);
                let mut memory = if me.rank == 0 { sent.filled(seed) } else { received.blank() };
                // SAFETY: the memory, which holds its datatype, outlives the call.
                unsafe { me.pass(memory.buffer()) };
                assert!(me.rank == 0 || memory == received.filled(seed), "seed {seed}: {sent:?} to {received:?}");
            }
        });
        assert!(counters[1][&format!("rendezvous.{way}_bytes")] > 0, "{counters:?}");
    }
}

#[test]
fn blocks_with_forbidden_pages_between_them_are_registered_one_by_one_or_else_packed() {
    // SAFETY: it only reads a constant of the system.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    for (count, scheme, way) in [
        (5, Noncontiguous::Sgrs, "sgrs"),
        (20, Noncontiguous::Sgrs, "sgrs"),
        (20, Noncontiguous::MultiW, "written"),
        (70, Noncontiguous::Sgrs, "streamed"),
    ] {
        let counters = run(2, &forcing(Some(scheme)), |me| {
            let map = memmap2::MmapRaw::from(MmapMut::map_anon(2 * count * page).unwrap());
            let starts: Vec<_> = (0..count).map(|block| map.as_mut_ptr().wrapping_add(2 * block * page)).collect();
            let blocks = starts.iter().map(|start| (page, start.expose_provenance() as isize));
            let datatype = Primitive::Byte.datatype().hindexed(blocks).unwrap();
            // SAFETY: every page is in the mapping, which outlives the transfer, and the forbidden ones are never used.
            unsafe {
                for (block, &start) in starts.iter().enumerate() {
                    start.write_bytes(if me.rank == 0 { block as u8 + 1 } else { 0 }, page);
                    mprotect(start.add(page).cast(), page, MprotectFlags::empty()).unwrap();
                }
                me.pass(Buffer::new(std::ptr::null_mut(), 1, &datatype).unwrap());
                for (block, &start) in starts.iter().enumerate() {
                    assert!(std::slice::from_raw_parts(start, page) == vec![block as u8 + 1; page]);
                }
            }
        });
        assert_eq!(counters[1][&format!("rendezvous.{way}_bytes")], (count * page) as u64, "{count}: {counters:?}");
    }
}

#[test]
fn contiguous_messages_are_written_on_request_and_when_they_are_longer_than_a_piece() {
    const LEN: usize = 300_001;
    for (rendezvous, piece, pieces) in [(Some(Rendezvous::Write), 1 << 20, 1), (None, 64 << 10, 5)] {
        let mut settings = settings();
        (settings.rc.rendezvous, settings.rc.registration_piece) = (rendezvous, piece);
        for rank in run(2, &settings, |me| me.ping_pong(1, LEN)) {
            assert_eq!((rank["rc.written_bytes"], rank["rc.read_bytes"]), (LEN as u64, 0));
            assert_eq!(rank["rc.registrations"] + rank["rc.cache_hits"], 2 * pieces);
        }
    }
}
