//! `ironrail sdn` and its component, with mock switches. `make test-sdn` has real ones.

mod switches;

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ironrail_suite::{c_program, prefix};
use serde_json::Value;
use switches::Network;
use tempfile::TempDir;

const JOB: &str = "mpiexec --host h0,h1,h2,h3 $PROGRAM";
const SDN: &str = "ironrail sdn -s sequence -t topology --listen $CONTROLLER";
/// Three broadcasts, as many allreduces, and fifteen barriers.
const ARGUMENTS: &str = "3 100000 'sh hook'";

struct Rig {
    folder: TempDir,
    controller: String,
    digest: String,
}

impl Rig {
    /// Traces the job, and puts its ranks on the hosts of a fat tree.
    fn new() -> Rig {
        let free = TcpListener::bind((Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), 1), 0)).unwrap();
        let controller = free.local_addr().unwrap().to_string();
        let mut rig = Rig { folder: tempfile::tempdir().unwrap(), controller, digest: String::new() };
        rig.write("rsh", "shift; exec sh -c \"$*\"");
        rig.write("hook", "");
        let traced = rig.run(&format!(
            "ironrail sdn fat-tree --first-address 127.0.0.1 >topology; IRONRAIL_TRACE=trace {JOB} {ARGUMENTS}"
        ));
        rig.digest = traced.lines().find(|line| line.starts_with("digest")).expect(&traced).into();
        let mut sequence: Value = serde_json::from_str(&rig.run("ironrail trace sequence trace")).unwrap();
        for member in sequence["communicators"][0]["members"].as_array_mut().unwrap() {
            member["host"] = format!("h{}", member["rank"]).into();
        }
        rig.write("sequence", &sequence.to_string());
        rig
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn switches(&self) -> Arc<Mutex<Network>> {
        Network::start(
            &fs::read_to_string(self.folder.path().join("topology")).unwrap(),
            self.controller.parse().unwrap(),
        )
    }

    /// All that a line of shell prints.
    fn run(&self, line: &str) -> String {
        let mut shell = Command::new("timeout");
        shell.args(["120", "sh", "-c", &format!("exec 2>&1; {line}")]).current_dir(&self.folder);
        shell.env("PATH", format!("{}:{}", prefix().join("bin").display(), std::env::var("PATH").unwrap()));
        shell.env("IRONRAIL_RSH", format!("sh '{}/rsh'", self.folder.path().display())).env("IRONRAIL_STATS", "1");
        let output = shell.env("PROGRAM", c_program("steered")).env("CONTROLLER", &self.controller).output().unwrap();
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// The job has the right result, and warns once.
    #[track_caller]
    fn assert_fell_back(&self, output: &str, why: &str, steered_broadcasts: u32) {
        let warnings: Vec<_> = output.lines().filter(|line| line.contains("warning")).collect();
        assert!(
            matches!(warnings[..], [one] if one.contains(why) && one.ends_with("ordinary collectives")),
            "{output}"
        );
        // The component makes one more, as it joins the communicator.
        let ordinary = format!("rank 3 coll.broadcast.binomial {}\n", 4 - steered_broadcasts);
        assert!(output.contains(&self.digest) && output.contains(&ordinary), "{output}");
    }
}

#[test]
fn a_job_is_steered_and_leaves_no_rule() {
    let rig = Rig::new();
    let network = rig.switches();
    let output = rig.run(&format!("{SDN} -- {JOB} {ARGUMENTS}; echo status $?"));
    assert!(output.contains(&rig.digest) && output.contains("rank 3 coll.broadcast.sdn 3\n"), "{output}");
    assert!(output.contains("steered 21 collectives") && output.ends_with("in place\nstatus 0\n"), "{output}");
    let network = network.lock().unwrap();
    assert_eq!((network.rules.len(), network.most_copies, network.lasting_rules), (0, 2, 0));
}

#[test]
fn a_program_that_departs_goes_on() {
    let rig = Rig::new();
    rig.switches();
    let output = rig.run(&format!("sed -i 's/\"bytes\":100000/\"bytes\":5000/g' sequence; {SDN} -- {JOB} {ARGUMENTS}"));
    rig.assert_fell_back(
        &output,
        "is broadcast of 100000 bytes with root 0, where the sequence has broadcast of 5000",
        0,
    );
}

#[test]
fn a_job_outlives_its_controller() {
    for (signal, why) in [("KILL", "the controller has gone"), ("TERM", "the controller got signal 15")] {
        let rig = Rig::new();
        rig.switches();
        rig.write("hook", &format!("[ \"$*\" != 'allreduce 1' ] || {{ kill -{signal} $(cat pid); sleep 0.5; }}"));
        rig.assert_fell_back(&rig.run(&format!("echo $$ >pid; exec {SDN} -- {JOB} {ARGUMENTS}")), why, 1);
    }
}

#[test]
fn rank_0_warns_though_others_met_the_trouble_first() {
    let (rig, component) = (Rig::new(), prefix().join("lib/ironrail/sdn.so"));
    let settings = format!("IRONRAIL_COMPONENT_PATH='{}' IRONRAIL_COMPONENT_SDN_CONTROLLER=none", component.display());
    let output = rig.run(&format!("PROGRAM='{}'; {settings} {JOB} subgroup", c_program("traced").display()));
    assert_eq!(output.matches("and not an address with a port").count(), 1, "{output}");
}

#[test]
fn a_job_outlives_its_rules() {
    let rig = Rig::new();
    let (network, paused) = (rig.switches(), rig.folder.path().join("paused"));
    rig.write("hook", "[ \"$*\" != 'allreduce 2' ] || { touch paused; while [ -e paused ]; do sleep 0.05; done; }");
    std::thread::spawn(move || {
        let until = |is_done: &dyn Fn() -> bool| {
            (0..6000).find(|_| is_done() || (std::thread::sleep(Duration::from_millis(10)), false).1)
        };
        until(&|| paused.exists());
        network.lock().unwrap().wipe("leaf1");
        until(&|| network.lock().unwrap().rules.is_empty());
        fs::remove_file(paused).unwrap();
    });
    rig.assert_fell_back(
        &rig.run(&format!("{SDN} -- {JOB} {ARGUMENTS}")),
        "rules have vanished from the switch leaf1",
        2,
    );
}

#[test]
fn a_controller_by_itself_takes_only_its_own_job() {
    let rig = Rig::new();
    rig.switches();
    let stranger = format!("IRONRAIL_COMPONENT_SDN_KEY=guess {JOB} {ARGUMENTS}");
    let output = rig.run(&format!("{SDN} | {{ eval \"$(head -n 3)\"; {stranger}; echo THEN; {JOB} {ARGUMENTS}; }}"));
    let (refused, own) = output.split_once("THEN").expect(&output);
    rig.assert_fell_back(refused, "the controller serves another job", 0);
    assert!(own.contains("steered 21 collectives") && own.contains("coll.broadcast.sdn 3"), "{output}");
}

#[test]
fn cables_that_differ_from_the_topology_are_found_before_the_job_starts() {
    for (change, complaint) in [
        ("s/leaf1:3/leaf1:9/", "what leaves by leaf1:9 does not arrive at spine0:2"),
        ("s/127.0.0.4/127.0.0.9/", "h3 does not answer for 127.0.0.9 at leaf1:2"),
        (
            "s/0x20001/0x7/",
            "3 of 4 switches have connected, and spine1 has not; a caller's datapath id, 0x20001, is not",
        ),
    ] {
        let rig = Rig::new();
        let network = rig.switches();
        let output = rig.run(&format!("sed -i {change} topology; {SDN} --wait 3 -- echo started"));
        assert!(output.contains(complaint) && !output.contains("started"), "{output}");
        assert!(network.lock().unwrap().rules.is_empty());
    }
}

#[test]
fn a_dry_run_shows_rules_loads_and_the_network() {
    let rig = Rig::new();
    let output = rig.run(&format!("sed -i 's/spine1/<b>/' topology; {SDN} --dry-run --picture tree.svg; cat tree.svg"));
    let output = output.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "leaf1 ├─1── h2 127.0.0.3 └─2── h3 127.0.0.4",
        "broadcast of 100000 bytes with root 0 on MPI_COMM_WORLD, 3 times",
        "leaf0 priority=60000,ip,in_port=1,nw_src=127.0.0.1,nw_dst=239.192.0.0 actions=output:2,output:3",
        "h0 -> leaf0:1 100000 200000",
        ">&#60;b&#62;</text>",
    ] {
        assert!(output.contains(part), "{part}: {output}");
    }
    let stranger = rig.run(&format!("sed -i '/^host h3/d' topology; {SDN} --dry-run"));
    assert!(stranger.contains("sequence: communicators[0]: rank 3 ran on \"h3\""), "{stranger}");
}
