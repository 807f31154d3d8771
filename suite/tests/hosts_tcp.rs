//! The `tcp` channel between two guests.

use ironrail_suite::{HostChange, Job, Outcome, c_program};

/// Ranks 0 and 1 share node1, and ranks 2 and 3 node2. Rank 3 finds no working libibverbs.
fn with_one_rank_lacking_an_adapter(program: &str, argument: &str) -> Outcome {
    let script = r#"unset IRONRAIL_DEVICES
        [ $PMI_RANK = 3 ] && export LD_LIBRARY_PATH=$(mktemp -d) && touch $LD_LIBRARY_PATH/libibverbs.so.1
        exec "$0" $1"#;
    let job = Job::ranks(4).options(["--host", "node1:2,node2:2"]).env("IRONRAIL_CHANNELS", "");
    let outcome = job.arg("-c").arg(script).arg(c_program(program)).arg(argument).program("sh");
    assert_eq!(outcome.code(), 0, "{outcome}");
    outcome
}

#[test]
fn a_rank_with_no_adapter_is_reached_by_tcp_while_the_others_use_theirs() {
    let outcome = with_one_rank_lacking_an_adapter("verified_traffic", "300000");
    let each = |name| [0, 1, 2, 3].map(|rank| outcome.counter(rank, name));
    assert_eq!(each("tcp.connections"), [1, 1, 0, 2], "{outcome}");
    assert!(each("shm.bytes").iter().all(|&bytes| bytes >= 32_000), "{outcome}");
    assert!((0..3).all(|rank| outcome.counter(rank, "rc.bytes") >= 32_000), "{outcome}");

    let outcome = with_one_rank_lacking_an_adapter("rma_contention", "4");
    assert_eq!(outcome.stdout().matches(" passed\n").count(), 4, "{outcome}");
    assert!(outcome.counter(3, "tcp.messages") > 0 && outcome.counter(2, "lock.adapter_atomics") > 0, "{outcome}");
}

#[test]
fn addresses_that_lead_back_or_nowhere_are_passed_over() {
    // Each host has a network of its own on the same subnet, and the same address there too. Only IPv6 joins them.
    let _networks = HostChange::new(
        "ip address add 198.51.100.$N/24 dev lo && ip address add 203.0.113.1/24 dev lo && \
         ip address add 2001:db8::$N/64 dev eth1 nodad",
        "ip address del 198.51.100.$N/24 dev lo; ip address del 203.0.113.1/24 dev lo; \
         ip address del 2001:db8::$N/64 dev eth1",
    );
    let job = Job::ranks(2).options(["--host", "node1,node2"]).env("IRONRAIL_CHANNELS", "tcp");
    let job = job.env("IRONRAIL_TCP_INTERFACES", "lo,2001:db8::/64").env("IRONRAIL_TCP_PORTS", "50000-50001");
    let outcome = job.arg("sockets").c("tcp_conditions").success();
    assert_eq!(outcome.stdout().matches("socket tcp6 B80D0120").count(), 2, "{outcome}");
}

#[test]
fn a_link_that_goes_down_is_an_error_for_a_rank_that_sends_and_one_that_only_waits() {
    let _link = HostChange::new("true", "tc qdisc del dev eth1 root 2>/dev/null; true");
    let job = Job::ranks(2).options(["--host", "node1,node2"]).env("IRONRAIL_CHANNELS", "tcp");
    let job = job.env("IRONRAIL_TCP_INTERFACES", "eth1").env("IRONRAIL_TCP_TIMEOUT", "5");
    let cut = "for shell in '/job/rsh node2' ''; do $shell tc qdisc add dev eth1 root netem loss 100%; done";
    let outcome = job.arg("outage").arg("1000").arg(cut).c("tcp_conditions");
    for (rank, address) in [("rank 0", "192.0.2.18:"), ("rank 1", "192.0.2.17:")] {
        let names_it =
            |line: &str| line.starts_with(rank) && line.contains(address) && line.contains("no answer for 5 s");
        assert!(outcome.stdout().lines().any(names_it), "{outcome}");
    }
}
