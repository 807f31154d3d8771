//! Choosing the ports.

use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;

use ironrail_bootstrap::Settings;
use ironrail_verbs::{
    CacheLimits, Context, Device, GidKind, LocalPort, PortOptions, ProtectionDomain, RegistrationCache, Transport,
};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, CpuSet, capabilities, sched_getaffinity};

use super::nearness::{self, Prospect};
use crate::channel::tcp::interfaces;
use crate::fabric::LockedLimit;
use crate::fabric::face::{Face, MAX_RAILS, Subnet};

/// An active port, and a protection domain on its device. Each port has the device opened for itself, so that it gets its
/// own events.
pub(crate) struct Site {
    pub(super) port: LocalPort,
    pub domain: ProtectionDomain,
    face: Face,
    /// Whether rdma_cm makes the connections even where it need not.
    pub(super) prefers_calls: bool,
}

type Opened = (Context, LocalPort);

impl Site {
    /// The ports that the settings name, or else all that are usable: the nearest first, and at most [`MAX_RAILS`]. Each
    /// name must have a usable port.
    pub fn survey(settings: &Settings) -> Result<Vec<Site>, String> {
        let opened = candidates(settings)?;
        let prospects = opened.iter().map(|(context, port)| Prospect {
            device: context.device().name(),
            software: context.limits().is_software(),
            megabits_per_second: port.port().megabits_per_second,
        });
        let cpus = sched_getaffinity(None).ok();
        let runs_on = |cpu| cpus.is_none_or(|cpus| cpu < CpuSet::MAX_CPU && cpus.is_set(cpu));
        let distances = nearness::distances(Path::new("/sys"), runs_on, &prospects.collect::<Vec<_>>());
        let mut ranked: Vec<_> = distances.into_iter().zip(0..=u8::MAX).zip(opened).collect();
        ranked.sort_by_key(|&(rank, _)| rank);
        let site = |((distance, place), (context, port)): (_, Opened)| {
            let domain = context.protection_domain().map_err(|error| error.to_string())?;
            let face = Face { place, distance, ..face_of(&context, &port)? };
            Ok(Site { face, port, domain, prefers_calls: settings.rc.rdma_cm })
        };
        let sites = ranked.into_iter().map(site);
        let mut sites = if settings.devices.is_empty() { successes(sites, String::new) } else { sites.collect() }?;
        sites.truncate(MAX_RAILS);
        Ok(sites)
    }

    pub fn face(&self) -> Face {
        self.face
    }

    /// As `IRONRAIL_DEVICES` may spell it.
    pub(super) fn name(&self) -> String {
        match (self.domain.context().device().name(), self.port.port().number) {
            (device, 1) => device.into(),
            (device, number) => format!("{device}:{number}"),
        }
    }

    /// A cache that keeps at most so many bytes registered.
    pub fn cache(&self, bytes: usize) -> RegistrationCache {
        let mut limits = CacheLimits::default();
        limits.bytes = bytes;
        RegistrationCache::new(self.domain.clone(), limits)
    }
}

pub(crate) fn locked_limit() -> LockedLimit {
    LockedLimit {
        bytes: getrlimit(Resource::Memlock).current.and_then(|bytes| bytes.try_into().ok()),
        privileged: capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK)),
    }
}

fn face_of(context: &Context, port: &LocalPort) -> Result<Face, String> {
    // The GID of an iWARP port is its MAC address.
    if context.device().transport() == Transport::Iwarp {
        let address = match port.ip_address().map_err(|error| error.to_string())? {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        return Ok(Face {
            protocol: Face::IWARP,
            subnet: Subnet::new(address, prefix_len(address)),
            ..Face::default()
        });
    }
    let (gid, partition) = (port.gid(), port.address().pkey().to_be_bytes());
    let address = Ipv6Addr::from(gid.gid.0);
    let bits = if gid.kind == GidKind::InfiniBand { 64 } else { prefix_len(address) };
    Ok(Face { protocol: gid.kind as u8, partition, subnet: Subnet::new(address, bits), ..Face::default() })
}

/// That of the interface with this address, counted as in IPv6. An address that no interface lists is link-local, or else
/// alone in its subnet.
fn prefix_len(address: Ipv6Addr) -> u8 {
    let (ip, locals) = (address.to_canonical(), interfaces::survey().unwrap_or_default());
    match locals.iter().find(|local| local.subnet.address == ip) {
        Some(local) => local.subnet.prefix as u8 + if ip.is_ipv4() { 96 } else { 0 },
        None if address.is_unicast_link_local() => 64,
        None => 128,
    }
}

/// Opens each usable port once, in the settings' order or else the host's.
fn candidates(settings: &Settings) -> Result<Vec<Opened>, String> {
    let devices = ironrail_verbs::devices().map_err(|error| error.to_string())?;
    let mut options = PortOptions::default();
    (options.gid_index, options.pkey) = (settings.rc.gid_index, settings.rc.pkey);
    options.service_level = settings.rc.service_level;
    if settings.devices.is_empty() {
        let all = successes(devices.iter().map(|device| open(device, None, &options)), || inventory(&devices))?;
        return Ok(all.into_iter().flatten().collect());
    }
    let mut all: Vec<Opened> = Vec::new();
    for name in &settings.devices {
        let named = open_named(&devices, name, &options)
            .map_err(|why| format!("IRONRAIL_DEVICES names \"{name}\", but {why}; {}", inventory(&devices)))?;
        for (context, port) in named {
            let is_same = |(other, its): &Opened| {
                other.device().name() == context.device().name() && its.port().number == port.port().number
            };
            if !all.iter().any(is_same) {
                all.push((context, port));
            }
        }
    }
    Ok(all)
}

/// Opens `DEVICE` or `DEVICE:PORT`.
fn open_named(devices: &[Device], name: &str, options: &PortOptions) -> Result<Vec<Opened>, String> {
    let (name, port) = name.split_once(':').map_or((name, None), |(name, port)| (name, Some(port)));
    let port = port.map(|port| port.trim().parse().map_err(|_| format!("\"{port}\" is not a port number")));
    let device = devices.iter().find(|device| device.name().eq_ignore_ascii_case(name.trim()));
    open(device.ok_or("there is no such device")?, port.transpose()?, options)
}

/// Opens one of a device's ports, or all that are usable.
fn open(device: &Device, port: Option<u8>, options: &PortOptions) -> Result<Vec<Opened>, String> {
    let name = device.name();
    if !matches!(device.transport(), Transport::InfiniBand | Transport::Iwarp) {
        return Err(format!("{name} is not InfiniBand, RoCE or iWARP"));
    }
    let first = device.open().map_err(|error| error.to_string())?;
    let (numbers, mut first) = (port.map_or(1..=first.limits().ports, |port| port..=port), Some(first));
    let open = |number| {
        let context = first.take().map_or_else(|| device.open(), Ok)?;
        context.local_port(number, options).map(|port| (context, port))
    };
    successes(numbers.map(open).map(|opened| opened.map_err(|error| error.to_string())), || {
        format!("{name} has no ports")
    })
}

/// With no success, the error gives every reason, or `none` if there was nothing to try.
fn successes<T>(
    attempts: impl Iterator<Item = Result<T, String>>,
    none: impl Fn() -> String,
) -> Result<Vec<T>, String> {
    let mut reasons = Vec::new();
    let found: Vec<T> = attempts.filter_map(|attempt| attempt.map_err(|reason| reasons.push(reason)).ok()).collect();
    match (found.is_empty(), reasons.is_empty()) {
        (false, _) => Ok(found),
        (true, true) => Err(none()),
        (true, false) => Err(reasons.join("; ")),
    }
}

#[cold]
fn inventory(devices: &[Device]) -> String {
    let describe = |device: &Device| match device.open().and_then(|context| context.ports()) {
        Ok(ports) => ports.iter().map(|port| format!("{}:{} ({})", device.name(), port.number, port.state)).collect(),
        Err(_) => vec![format!("{} (cannot be opened)", device.name())],
    };
    match devices.iter().flat_map(describe).collect::<Vec<_>>().join(", ") {
        ports if ports.is_empty() => "this host has no RDMA device".into(),
        ports => format!("this host has {ports}"),
    }
}
