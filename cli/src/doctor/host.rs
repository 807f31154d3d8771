//! What one host can tell about itself.

use std::fs;

use ironrail_bootstrap::Settings;
use ironrail_verbs::{Context, Device, LinkLayer, Port, PortState, Transport};
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

use super::{Finding, Verdict};
use crate::ports;

/// Below this, long messages are registered in pieces or copied.
const AMPLE_LOCKED_MEMORY: u64 = 1 << 30;
/// Below this, few ranks can open an adapter at all.
const LEAST_LOCKED_MEMORY: u64 = 8 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Examination {
    pub findings: Vec<Finding>,
    pub rails: Vec<Rail>,
}

/// A port that jobs can use.
#[derive(Serialize, Deserialize)]
pub struct Rail {
    /// As `IRONRAIL_DEVICES` has it.
    pub name: String,
    pub mtu: usize,
    pub interface: String,
}

pub fn examine() -> Examination {
    let (settings, mut found) = (Settings::from_vars(std::env::vars_os()).unwrap_or_default(), Examination::default());
    let interface = usual_interface();
    let soft_roce = format!(
        "sudo modprobe rdma_rxe && sudo rdma link add rxe0 type rxe netdev {interface}    # soft-RoCE, for a laptop"
    );
    let has_adapter = fs::read_dir("/sys/class/infiniband").is_ok_and(|mut devices| devices.next().is_some());
    let packages =
        "sudo apt install libibverbs1 ibverbs-providers rdma-core    # or: sudo dnf install rdma-core libibverbs";
    match ironrail_verbs::devices() {
        Ok(devices) if !devices.is_empty() => {
            devices.iter().for_each(|device| found.device(device, &settings));
            found.findings.push(locked_memory());
        }
        none => {
            let why = none.map_or_else(|error| error.to_string(), |_| "libibverbs finds no RDMA device".into());
            found.findings.push(match has_adapter {
                true => Finding::new(
                    Verdict::Fault,
                    format!("the kernel has an adapter, but {why}"),
                    format!("{packages}\nsudo modprobe ib_uverbs"),
                ),
                false => Finding::new(
                    Verdict::Remark,
                    format!("{why}, so jobs use shared memory and TCP"),
                    format!("{packages}\n{soft_roce}"),
                ),
            });
        }
    }
    found
}

impl Examination {
    fn device(&mut self, device: &Device, settings: &Settings) {
        match device.open().and_then(|context| Ok((context.ports()?, context))) {
            Ok((ports, context)) => ports.iter().for_each(|port| self.port(&context, port, settings)),
            Err(error) => {
                self.findings.push(Finding::new(Verdict::Fault, error, "sudo chmod a+rw /dev/infiniband/uverbs*"))
            }
        }
    }

    fn port(&mut self, context: &Context, port: &Port, settings: &Settings) {
        let (device, number) = (context.device(), port.number);
        let name = format!("{}:{number}", device.name());
        let text = format!("{} {}", device.name(), ports::describe(device, port));
        if !ports::is_chosen(device, port, settings) {
            return self.findings.push(Finding::fine(format!("{text}; excluded by IRONRAIL_DEVICES")));
        }
        let read = |file: &str| fs::read_to_string(format!("/sys/class/infiniband/{}/{file}", device.name())).ok();
        let interface = read(&format!("ports/{number}/gid_attrs/ndevs/0")).or_else(|| read("parent"));
        let interface = interface.as_deref().map_or("INTERFACE", str::trim);
        let is_infiniband = device.transport() == Transport::InfiniBand && port.link_layer == LinkLayer::InfiniBand;
        let unused = "\nexport IRONRAIL_DEVICES=OTHER    # if this port is not meant to be used";
        let fault = |why: &str, cure: String| Finding::new(Verdict::Fault, format!("{text}; {why}"), cure + unused);
        let finding = match (port.state, ports::address(context, port, settings)) {
            (PortState::Down, _) if is_infiniband => {
                fault("it has no link", format!("ibstat {} {number}    # and check its cable", device.name()))
            }
            (PortState::Initialising, _) if is_infiniband => {
                fault("no subnet manager has set it up", "sudo systemctl start opensm    # on one host".into())
            }
            (PortState::Down | PortState::Initialising, _) => {
                fault("it has no link", format!("sudo ip link set {interface} up"))
            }
            (_, Err(why)) if is_infiniband => fault(&why, "unset IRONRAIL_GID_INDEX IRONRAIL_PKEY".into()),
            (_, Err(why)) => fault(&why, format!("sudo ip address add ADDRESS/PREFIX dev {interface}")),
            (_, Ok(address)) => {
                self.rails.push(Rail { name, mtu: port.mtu.bytes(), interface: interface.into() });
                match format!("{text}, {address}") {
                    text if is_infiniband || device.transport() == Transport::Iwarp || port.mtu.bytes() >= 4096 => {
                        Finding::fine(text)
                    }
                    text => Finding::new(
                        Verdict::Remark,
                        text + "; an MTU of 4096 would be quicker",
                        format!("sudo ip link set {interface} mtu 4200    # on every host, if the switches allow it"),
                    ),
                }
            }
        };
        self.findings.push(finding);
    }
}

fn locked_memory() -> Finding {
    let cure = "printf '* %s memlock unlimited\\n' soft hard | sudo tee /etc/security/limits.d/rdma.conf    # and log in again";
    match getrlimit(Resource::Memlock).current {
        None => Finding::fine("locked memory is unlimited".into()),
        Some(bytes @ AMPLE_LOCKED_MEMORY..) => {
            Finding::fine(format!("locked memory is limited to {} MiB", bytes >> 20))
        }
        Some(bytes) => {
            let verdict = if bytes < LEAST_LOCKED_MEMORY && !rustix::process::geteuid().is_root() {
                Verdict::Fault
            } else {
                Verdict::Remark
            };
            Finding::new(
                verdict,
                format!("locked memory is limited to {} KiB, and adapters need it", bytes >> 10),
                cure,
            )
        }
    }
}

/// That of the default route.
fn usual_interface() -> String {
    let routes = fs::read_to_string("/proc/net/route").unwrap_or_default();
    let default =
        routes.lines().filter_map(|line| line.split_once('\t')).find(|(_, rest)| rest.starts_with("00000000"));
    default.map_or("INTERFACE", |(name, _)| name).into()
}
