//! Choosing the port.

use ironrail_bootstrap::{RcSettings, Settings};
use ironrail_verbs::{
    CacheLimits, Context, Device, LocalPort, PortOptions, ProtectionDomain, RegistrationCache, Transport,
};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

use crate::fabric::LockedLimit;
use crate::fabric::face::Face;

/// An active port, and a protection domain on its device.
pub(crate) struct Site {
    pub(super) port: LocalPort,
    pub domain: ProtectionDomain,
}

impl Site {
    /// Takes the first port that the settings name, all of which must be usable, or else the first that is usable.
    pub fn survey(settings: &Settings) -> Result<Vec<Site>, String> {
        let devices = ironrail_verbs::devices().map_err(|error| error.to_string())?;
        let mut options = PortOptions::default();
        (options.gid_index, options.pkey) = (settings.rc.gid_index, settings.rc.pkey);
        options.service_level = settings.rc.service_level;

        let named = settings.devices.iter().map(|name| {
            open_named(&devices, name, &options)
                .map_err(|why| format!("IRONRAIL_DEVICES names \"{name}\", but {why}; {}", inventory(&devices)))
        });
        let (context, port) = match named.collect::<Result<Vec<_>, _>>()?.into_iter().next() {
            Some(first) => first,
            None => first_success(devices.iter().map(|device| open(device, None, &options)), || inventory(&devices))?,
        };
        Ok(vec![Site { port, domain: context.protection_domain().map_err(|error| error.to_string())? }])
    }

    pub fn face(&self) -> Face {
        Face { protocol: self.port.gid().kind as u8 }
    }

    /// Each of a rank's two caches gets at most an eighth of the lockable memory, so that connections still fit.
    pub fn cache(&self, settings: &RcSettings) -> RegistrationCache {
        let mut limits = CacheLimits::default();
        limits.bytes = settings.registration_cache.min(locked_limit().enforced().map_or(usize::MAX, |bytes| bytes / 8));
        RegistrationCache::new(self.domain.clone(), limits)
    }
}

pub(crate) fn locked_limit() -> LockedLimit {
    LockedLimit {
        bytes: getrlimit(Resource::Memlock).current.and_then(|bytes| bytes.try_into().ok()),
        privileged: capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK)),
    }
}

/// Opens `DEVICE` or `DEVICE:PORT`.
fn open_named(devices: &[Device], name: &str, options: &PortOptions) -> Result<(Context, LocalPort), String> {
    let (name, port) = name.split_once(':').map_or((name, None), |(name, port)| (name, Some(port)));
    let port = port.map(|port| port.trim().parse().map_err(|_| format!("\"{port}\" is not a port number")));
    let device = devices.iter().find(|device| device.name().eq_ignore_ascii_case(name.trim()));
    open(device.ok_or("there is no such device")?, port.transpose()?, options)
}

fn open(device: &Device, port: Option<u8>, options: &PortOptions) -> Result<(Context, LocalPort), String> {
    let name = device.name();
    match device.transport() {
        Transport::InfiniBand => {}
        Transport::Iwarp => {
            return Err(format!("{name} is iWARP, which needs rdma_cm, and the rc channel does not use it"));
        }
        _ => return Err(format!("{name} is neither InfiniBand nor RoCE")),
    }
    let context = device.open().map_err(|error| error.to_string())?;
    let numbers = port.map_or(1..=context.limits().ports, |port| port..=port);
    let ports = numbers.map(|number| context.local_port(number, options).map_err(|error| error.to_string()));
    let port = first_success(ports, || format!("{name} has no ports"))?;
    Ok((context, port))
}

/// Stops at the first success. The error gives every reason, or `none` if there was nothing to try.
fn first_success<T>(attempts: impl Iterator<Item = Result<T, String>>, none: impl Fn() -> String) -> Result<T, String> {
    let mut reasons = Vec::new();
    for attempt in attempts {
        match attempt {
            Ok(found) => return Ok(found),
            Err(reason) => reasons.push(reason),
        }
    }
    Err(if reasons.is_empty() { none() } else { reasons.join("; ") })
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
