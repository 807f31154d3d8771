//! The `ud` channel between two guests.

use ironrail_collectives::Kind;
use ironrail_suite::{HostChange, Job, algorithms};

#[test]
fn every_message_arrives_once_and_in_order_on_a_link_that_loses_reorders_and_duplicates() {
    let _weather = HostChange::new(
        "tc qdisc add dev eth0 root netem delay 2ms reorder 25% loss 5% duplicate 5%",
        "tc qdisc del dev eth0 root",
    );
    let outcome = Job::ranks(2).env("IRONRAIL_CHANNELS", "ud").arg("1000").c("ordered_traffic").passed();
    outcome.assert_counted(&["ud.retransmissions", "ud.duplicates", "ud.reordered"]);
}

#[test]
fn a_job_that_starts_on_ud_promotes_its_busy_peers_and_reorders_nothing() {
    let job = Job::ranks(4).env("IRONRAIL_UD_THRESHOLD", "4").expecting("shm,ud,rc");
    let outcome = job.arg("400").c("ordered_traffic").passed();
    assert!((0..4).all(|rank| outcome.counter(rank, "promotion.peers") == 2), "{outcome}");
}

#[test]
fn traffic_moves_to_the_other_rail_when_a_link_goes_down() {
    let _link = HostChange::new("true", "ip link set eth0 up");
    let job = Job::ranks(2).env("IRONRAIL_CHANNELS", "ud").env("IRONRAIL_DEVICES", "rxe0,rxe1");
    let outcome = job.arg("400").arg("ip link set eth0 down").c("ordered_traffic").passed();
    outcome.assert_counted(&["ud.moves", "ud.rxe0.bytes", "ud.rxe1.bytes"]);
    assert!(outcome.stderr().contains("the rail rxe0 has failed"), "{outcome}");
}

#[test]
fn a_broadcast_by_multicast_reaches_the_other_host_without_repair() {
    let job = Job::ranks(2).env("IRONRAIL_COLL_ALGORITHMS", "multicast").env("IRONRAIL_CHANNELS", "ud");
    let outcome = job.rust(|world| (0..4).for_each(|_| algorithms::check(world, Kind::Broadcast, 30_000).unwrap()));
    let [heard, repaired] = ["bytes", "repaired_bytes"].map(|name| outcome.total(&format!("coll.multicast.{name}")));
    assert!(heard + repaired == 4 * 240_000 && heard > 9 * repaired, "{outcome}");
}
