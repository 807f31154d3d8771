//! Real messages between two ranks.

use std::thread;
use std::time::Duration;

use super::host::Rail;
use super::{Finding, Verdict, job};

/// One length for each protocol.
const LENGTHS: [usize; 3] = [8, 6000, 1 << 20];
/// A pair of rails with no path may say nothing, so a transfer gets this long, and so many run together. That is fewer than the
/// ten logins that sshd takes at once.
const PATIENCE: Duration = Duration::from_secs(15);
const AT_ONCE: usize = 8;
const CHANNELS: &str = "IRONRAIL_CHANNELS";
const DEVICES: &str = "IRONRAIL_DEVICES";
const SINGLE_COPY: &str = "single copy";

/// The part of a rank. Rank 0 says whether a long message was copied straight across.
pub fn take_part() -> u8 {
    let outcome = ironrail::run(|world| {
        thread::spawn(|| {
            thread::sleep(PATIENCE);
            crate::complain("ironrail", format_args!("the messages have not arrived after {} s", PATIENCE.as_secs()));
            std::process::exit(1)
        });
        let other = 1 - world.rank().min(1);
        let bytes = |len, rank: usize| (0..len).map(|at: usize| (at % 251 + rank) as u8).collect::<Vec<_>>();
        for len in LENGTHS {
            let mut received = vec![0u8; len];
            world.send_receive(&bytes(len, world.rank())[..], other, 0, &mut received[..], other, 0)?;
            if received != bytes(len, other) {
                return Err(format!("a message of {len} bytes arrived damaged").into());
            }
        }
        let is_direct = world.counters().iter().any(|(name, &bytes)| name.starts_with("shm.direct_") && bytes > 0);
        Ok(if world.rank() == 0 && is_direct { SINGLE_COPY } else { "" })
    });
    outcome.inspect_err(|error| crate::complain("ironrail", error)).map_or(1, |text| crate::print("ironrail", text))
}

fn transfer(ends: [(&str, Vec<(&str, &str)>); 2]) -> Result<String, String> {
    job(&ends, "--internal-transfer")
}

pub fn within(host: &str) -> Finding {
    match transfer([0, 1].map(|_| (host, vec![(CHANNELS, "shm")]))) {
        Ok(answer) if answer == SINGLE_COPY => {
            Finding::fine("shared memory carries messages, with cross-memory copy".into())
        }
        Ok(_) => Finding::new(
            Verdict::Remark,
            "shared memory carries messages, but without cross-memory copy long ones are copied twice",
            "sudo sysctl kernel.yama.ptrace_scope=1    # or give the container --cap-add SYS_PTRACE",
        ),
        Err(why) => Finding::new(Verdict::Fault, format!("shared memory fails: {why}"), "ulimit -n 4096 -v unlimited"),
    }
}

/// Tries each rail of one host with each of the other's, or TCP if either has none.
pub fn between((here, ours): &(&str, Vec<Rail>), (there, theirs): &(&str, Vec<Rail>)) -> Vec<Finding> {
    if ours.is_empty() || theirs.is_empty() {
        return vec![match transfer([here, there].map(|&host| (host, vec![(CHANNELS, "tcp")]))) {
            Ok(_) => Finding::fine("TCP carries messages".into()),
            Err(why) => Finding::new(
                Verdict::Fault,
                format!("TCP fails: {why}"),
                "export IRONRAIL_TCP_INTERFACES=INTERFACE    # one that the hosts share, and that no firewall closes",
            ),
        }];
    }
    let pairs: Vec<_> = ours.iter().flat_map(|one| theirs.iter().map(move |other| (one, other))).collect();
    let attempt = |&(one, other): &(&Rail, &Rail)| {
        let ends = [(*here, one), (*there, other)];
        transfer(ends.map(|(host, rail)| (host, vec![(CHANNELS, "rc"), (DEVICES, &*rail.name)])))
    };
    let outcomes: Vec<_> = (pairs.chunks(AT_ONCE))
        .flat_map(|batch| {
            thread::scope(|scope| {
                let attempts: Vec<_> = batch.iter().map(|pair| scope.spawn(|| attempt(pair))).collect();
                attempts.into_iter().map(|it| it.join().expect("running a job does not panic")).collect::<Vec<_>>()
            })
        })
        .collect();
    let working = || pairs.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok()).map(|(pair, _)| pair);
    let judge = |(&(one, other), outcome): (&(&Rail, &Rail), &Result<String, String>)| {
        let path = format!("{} to {}", one.name, other.name);
        match outcome {
            Ok(_) if one.mtu == other.mtu => Finding::fine(format!("{path} carries messages")),
            Ok(_) => Finding::new(
                Verdict::Remark,
                format!("{path} carries messages, but their MTUs are {} and {}", one.mtu, other.mtu),
                format!(
                    "sudo ip link set {} mtu 4200    # and the same for {} on {there}",
                    one.interface, other.interface
                ),
            ),
            Err(_)
                if working().any(|pair| pair.0.name == one.name) && working().any(|pair| pair.1.name == other.name) =>
            {
                Finding::fine(format!("{path} has no path, and each reaches another rail"))
            }
            Err(why) => Finding::new(
                Verdict::Fault,
                format!("{path} fails: {why}"),
                format!(
                    "ping -I {} {there}    # RoCE also needs UDP port 4791 open\nexport {DEVICES}=OTHER    # to do without that rail",
                    one.interface
                ),
            ),
        }
    };
    pairs.iter().zip(&outcomes).map(judge).collect()
}
