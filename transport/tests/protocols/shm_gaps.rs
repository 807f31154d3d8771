//! The two ways in which a long message with gaps crosses shared memory.

use std::collections::BTreeMap;

use ironrail_bootstrap::Settings;
use ironrail_bootstrap::settings::Noncontiguous;
use ironrail_datatype::{Buffer, Datatype, Primitive};
use ironrail_transport::Mode;
use ironrail_transport::strict::Network;

use crate::harness::{Member, Wiring, bytes, run};

/// Several chunks of a direct copy, and several laps of a ring.
const LEN: usize = (5 << 18) + 1234;
const GAP: u8 = 0xee;

/// Memory for [`LEN`] bytes in blocks with gaps between.
struct Blocks {
    memory: Vec<u8>,
    /// The length and the offset of each.
    blocks: Vec<(usize, isize)>,
    datatype: Datatype,
}

impl Blocks {
    /// The lengths vary, from `least` to half as much again.
    fn blank(least: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(least as u64);
        let (mut blocks, mut left, mut end) = (Vec::new(), LEN, 0);
        while left > 0 {
            let (len, start) = (random.usize(least..=least + least / 2).min(left), end + random.usize(1..100));
            blocks.push((len, start as isize));
            (left, end) = (left - len, start + len);
        }
        let datatype = Primitive::Byte.datatype().hindexed(blocks.iter().copied()).unwrap();
        Self { memory: vec![GAP; end + 100], blocks, datatype }
    }

    fn filled(least: usize) -> Self {
        let (mut this, message) = (Self::blank(least), bytes(1, LEN));
        let mut left = &message[..];
        for &(len, start) in &this.blocks {
            this.memory[start as usize..][..len].copy_from_slice(left.split_off(..len).unwrap());
        }
        this
    }

    fn buffer(&mut self) -> Buffer {
        Buffer::new(self.memory.as_mut_ptr(), 1, &self.datatype).unwrap()
    }
}

/// Sends from blocks of one length to blocks of another, and checks the blocks and the gaps. Each rank starts its side
/// and then calls `meanwhile`; the receiver starts only once the message has been announced.
fn transfer(
    wiring: Wiring,
    scheme: Option<Noncontiguous>,
    [from, to]: [usize; 2],
    meanwhile: impl Fn(&Member) + Sync,
) -> Vec<BTreeMap<String, u64>> {
    let mut settings = Settings::default();
    settings.rc.noncontiguous = scheme;
    // It would take chunks for a rank that is meant to be away.
    settings.transport.helper = false;
    run(wiring, 2, &settings, &Network::new(0), &|me: &Member| {
        let mut blocks = if me.rank() == 0 { Blocks::filled(from) } else { Blocks::blank(to) };
        let request = if me.rank() == 0 {
            // SAFETY: the blocks outlive the wait.
            unsafe { me.endpoint.start_send(me.route(1, 0), blocks.buffer(), Mode::Standard) }
        } else {
            me.probe(0, 0);
            // SAFETY: as above.
            unsafe { me.endpoint.start_receive(me.pattern(0, 0), blocks.buffer()) }
        };
        meanwhile(me);
        me.endpoint.wait(request).unwrap();
        assert!(me.rank() == 0 || blocks.memory == Blocks::filled(to).memory);
    })
}

#[test]
fn long_blocks_are_copied_directly_and_the_rest_go_through_the_ring() {
    const LONG: usize = 100_000;
    for (wiring, scheme, blocks, direct) in [
        (Wiring::Shm, None, [LONG, LONG + 7], true),
        (Wiring::Shm, None, [LEN, LONG], true),
        (Wiring::Shm, None, [LONG, LEN], true),
        (Wiring::Shm, None, [LONG, 4096], false),
        (Wiring::Shm, None, [200, LONG], false),
        (Wiring::Shm, Some(Noncontiguous::Pack), [LONG, LONG], false),
        (Wiring::Shm, Some(Noncontiguous::Sgrs), [200, 4096], true),
        (Wiring::ShmIndirect, None, [LONG, LONG], false),
        (Wiring::ShmIndirect, None, [LEN, LEN], false),
    ] {
        let counters = transfer(wiring, scheme, blocks, |_| ());
        let (sender, receiver) = (&counters[0], &counters[1]);
        let copied = receiver["shm.direct_read_bytes"] + sender["shm.direct_written_bytes"];
        let moved = [copied, receiver["rendezvous.streamed_bytes"]].map(|bytes| bytes as usize);
        assert_eq!(moved, if direct { [LEN, 0] } else { [0, LEN] }, "{wiring:?} {scheme:?} {blocks:?}");
        assert_eq!(sender["shm.non_temporal_bytes"] > 0, !direct && cfg!(target_arch = "x86_64"));
    }
}

/// Each has more blocks in a chunk than one system call takes.
#[test]
fn either_side_alone_copies_between_different_layouts() {
    for blocks in [[300, 5000], [5000, 300]] {
        for (worker, counter) in [(0, "shm.direct_written_bytes"), (1, "shm.direct_read_bytes")] {
            transfer(Wiring::Shm, Some(Noncontiguous::Sgrs), blocks, |me| {
                if me.rank() == worker {
                    me.endpoint.wait_until(|| me.counter(counter) == LEN as u64);
                }
                me.meet();
            });
        }
    }
}

#[test]
fn a_receiver_whose_layout_fits_no_invitation_copies_alone() {
    let counters = transfer(Wiring::Shm, Some(Noncontiguous::Sgrs), [5000, 30], |_| ());
    assert_eq!(counters[1]["shm.direct_read_bytes"], LEN as u64);
}
