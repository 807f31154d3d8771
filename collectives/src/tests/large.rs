//! Many ranks, and many bytes. `make test-collectives` runs those that take long.
#![expect(clippy::undocumented_unsafe_blocks, reason = "every buffer is a live vector of the count given")]

use std::sync::Barrier;
use std::time::Instant;

use ironrail_datatype::{Buffer, Primitive};
use ironrail_transport::Rank;
use ironrail_transport::strict::{Network, Weather};
use parking_lot::Mutex;

use super::failure::sum;
use super::{Member, lossy, ranks, ranks_with};
use crate::{Algorithm, Blocks, Form, Kind};

/// Checks a collective whose blocks have so many words, in place where that saves memory.
fn check(member: &Member, kind: Kind, count: usize) {
    check_by(member, kind, count, |call| call(member.endpoint.into()).unwrap());
}

/// The same, where `run` chooses the form and sees the call to its end.
fn check_by(member: &Member, kind: Kind, count: usize, run: impl FnOnce(&dyn Fn(Form) -> crate::Result<()>)) {
    let &Member { me, size, ref collectives, .. } = member;
    let word = |from: usize, to: usize, at: usize| ((at * size + from) * size + to) as u64;
    let has_many = matches!(kind, Kind::Gather | Kind::Scatter | Kind::Allgather | Kind::Alltoall);
    let (root, blocks) = (size / 3, if has_many { size } else { 1 });
    let own = |block| if matches!(kind, Kind::Scatter | Kind::Alltoall) { block } else { 0 };
    let mut words: Vec<_> = (0..blocks).flat_map(|block| (0..count).map(move |at| word(me, own(block), at))).collect();
    // Only the direct algorithms do not work in place.
    let input = (kind == Kind::Alltoall && count < 1 << 20).then(|| words.clone());
    let (base, at_root) = (words.as_mut_ptr().cast::<u8>(), Rank(root as u32));
    let each = |base| Blocks::Uniform { base, count, datatype: Primitive::U64.datatype() };
    let first = Some(Buffer::bytes(base, 8 * count)).filter(|_| me != root);
    let send = Some(base.cast_const()).filter(|_| me != root);
    run(&|form| unsafe {
        match kind {
            Kind::Broadcast => collectives.broadcast(form, Buffer::bytes(base, 8 * count), at_root),
            Kind::Gather => collectives.gather(form, first, each(base), at_root),
            Kind::Scatter => collectives.scatter(form, each(base), first, at_root),
            Kind::Allgather => collectives.allgather(form, None, each(base)),
            Kind::Alltoall => {
                collectives.alltoall(form, input.as_ref().map(|it| each(it.as_ptr().cast_mut().cast())), each(base))
            }
            Kind::Reduce => collectives.reduce(form, send, base, count, sum(), at_root),
            Kind::Allreduce => collectives.allreduce(form, None, base, count, sum()),
            _ => collectives.barrier(form),
        }
    });
    let total = |at| size as u64 * word(0, 0, at) + (size * size * (size - 1) / 2) as u64;
    for (block, words) in words.chunks(count).enumerate() {
        let expected = |at| match kind {
            Kind::Broadcast => word(root, 0, at),
            Kind::Gather if me == root => word(block, 0, at),
            Kind::Scatter if block == 0 && me != root => word(root, me, at),
            Kind::Allgather | Kind::Alltoall => word(block, own(me), at),
            Kind::Reduce if me == root => total(at),
            Kind::Allreduce => total(at),
            _ => word(me, own(block), at),
        };
        assert!(words.iter().copied().eq((0..count).map(expected)), "{kind}, block {block}");
    }
}

fn check_each(member: &Member, check: impl Fn(Kind, Algorithm)) {
    for &kind in Kind::ALL.iter().filter(|kind| kind.algorithms().len() > 1) {
        member.with_each(kind, |algorithm| {
            let start = Instant::now();
            check(kind, algorithm);
            if member.me == 0 {
                println!("{} ranks: {kind} by {algorithm} took {:.1?}", member.size, start.elapsed());
            }
        });
    }
}

#[test]
#[ignore = "it needs 20 GB"]
fn above_2_gib() {
    let is_whole = |kind| matches!(kind, Kind::Broadcast | Kind::Reduce | Kind::Allreduce);
    let count = |kind| if kind == Kind::Barrier { 1 } else { (1 << (27 + u8::from(is_whole(kind)))) + 1 };
    ranks(2, |member| check_each(member, |kind, _| check(member, kind, count(kind))));
}

/// Ranks that only ever yield, since waking one for each datagram takes far longer.
const CROWD: [(&str, &str); 3] = [("HELPER", "0"), ("SPIN_MICROS", "3600000000"), ("COLL_LEADERS", "2")];

fn calm(ranks: usize) -> Network {
    let network = lossy(7, ranks);
    network.set_weather(Weather::CALM);
    network
}

/// One thread makes progress for all the ranks, which is many times quicker than a thousand that contend for the fabric.
#[test]
#[ignore = "it takes minutes"]
fn on_1024_ranks() {
    let (hosts, together) = ((0..1024).map(|rank| rank / 16).collect::<Vec<_>>(), Barrier::new(1024));
    let started = Mutex::new(Vec::new());
    ranks_with(&CROWD, &hosts, &calm(1024), |member| {
        let run_together = |call: &dyn Fn(Form) -> crate::Result<()>| {
            let request = member.start(call);
            started.lock().push((member.endpoint.clone(), request));
            if together.wait().is_leader() {
                let all = std::mem::take(&mut *started.lock());
                while !all.iter().all(|(_, request)| request.is_complete()) {
                    all.iter().for_each(|(endpoint, _)| _ = (0..64).all(|_| endpoint.progress()));
                }
                all.into_iter().for_each(|(endpoint, request)| _ = endpoint.wait(request).unwrap());
            }
            together.wait();
        };
        check_each(member, |kind, algorithm| match algorithm {
            Algorithm::Shared | Algorithm::Rdma | Algorithm::Datagram => {}
            Algorithm::Multicast => check(member, kind, 1031),
            _ => check_by(member, kind, if kind.reduces() || kind == Kind::Broadcast { 1031 } else { 1 }, run_together),
        });
        member.force(Kind::Alltoall, Algorithm::Datagram);
        check(member, Kind::Alltoall, 1);
        Kind::ALL.iter().filter(|kind| kind.algorithms().len() > 1).for_each(|&kind| member.assert_each_ran(kind));
    });
}

/// The most that any one rank adds to each of these counters in one call, once all is set up.
fn load<const N: usize>(
    hosts: &[u32],
    channels: &str,
    kind: Kind,
    algorithm: Algorithm,
    count: usize,
    names: [&str; N],
) -> [u64; N] {
    let (network, most) = (calm(hosts.len()), Mutex::new([0; N]));
    (0..hosts.len() as u32)
        .for_each(|rank| network.set_rails(rank, &[1, 2][..1 + usize::from(kind == Kind::Allgather)]));
    let together = Barrier::new(hosts.len());
    ranks_with(&[&CROWD[2..], &[("CHANNELS", channels)]].concat(), hosts, &network, |member| {
        member.force(kind, algorithm);
        check(member, kind, count);
        together.wait();
        let before = names.map(|name| member.count(name));
        check(member, kind, count);
        together.wait();
        let added = names.iter().zip(before).map(|(name, before)| member.count(name) - before);
        most.lock().iter_mut().zip(added).for_each(|(most, added)| *most = added.max(*most));
    });
    let most = most.into_inner();
    println!(
        "{kind} of {} bytes by {algorithm} on {channels}: {:?}",
        8 * count,
        names.iter().zip(most).collect::<Vec<_>>()
    );
    most
}

#[test]
fn more_leaders_share_the_network_traffic() {
    let hosts: Vec<_> = (0..32).map(|rank| rank / 8).collect();
    let names = ["rc.strict0.bytes", "rc.strict1.bytes", "rc.messages", "shm.bytes"];
    let [single, multiple] = [Algorithm::Hierarchical, Algorithm::MultiLeader]
        .map(|it| load(&hosts, "shm,rc", Kind::Allgather, it, 64, names));
    assert!(multiple[0].max(multiple[1]) * 10 < single[0].max(single[1]) * 6 && multiple[0].min(multiple[1]) > 0);
}

#[test]
#[ignore = "it prints figures for the documentation"]
fn traffic_of_alltoall_and_of_rdma() {
    let hosts: Vec<_> = (0..64).collect();
    let names = ["eager.messages", "eager.bytes", "coll.rdma.writes", "remote.packets"];
    let [datagram, bruck, direct] = [("ud", Algorithm::Datagram), ("rc", Algorithm::Bruck), ("rc", Algorithm::Direct)]
        .map(|(channels, algorithm)| load(&hosts, channels, Kind::Alltoall, algorithm, 16, names));
    assert!(datagram == direct && bruck[0] == 6 && bruck[1] > 3 * direct[1]);
    let [sent, written] =
        [Algorithm::RecursiveDoubling, Algorithm::Rdma].map(|it| load(&hosts, "rc", Kind::Allreduce, it, 1, names));
    assert_eq!([sent[0], written[0], written[2]], [6, 0, 6]);
}
