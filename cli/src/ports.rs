//! What jobs would make of an adapter's port.

use ironrail_bootstrap::Settings;
use ironrail_verbs::{Context, Device, LinkLayer, Port, PortOptions, Transport};

/// Whether `IRONRAIL_DEVICES` lets jobs use the port.
pub fn is_chosen(device: &Device, port: &Port, settings: &Settings) -> bool {
    let names = [device.name().to_owned(), format!("{}:{}", device.name(), port.number)];
    settings.devices.is_empty()
        || settings.devices.iter().any(|entry| names.iter().any(|name| entry.eq_ignore_ascii_case(name)))
}

pub fn describe(device: &Device, port: &Port) -> String {
    let fabric = match (device.transport(), port.link_layer) {
        (Transport::InfiniBand, LinkLayer::Ethernet) => "RoCE".into(),
        (transport, _) => transport.to_string(),
    };
    let rate = port.megabits_per_second.map(|rate| format!(", {} Gb/s", f64::from(rate) / 1000.0)).unwrap_or_default();
    format!("port {}: {fabric}, {}, MTU {}{rate}", port.number, port.state, port.mtu.bytes())
}

/// The address that the `rc` channel would have on `port`, or why it would have none.
pub fn address(context: &Context, port: &Port, settings: &Settings) -> Result<String, String> {
    let transport = context.device().transport();
    if !matches!(transport, Transport::InfiniBand | Transport::Iwarp) {
        return Err("Ironrail runs only on InfiniBand, RoCE and iWARP".into());
    }
    let mut options = PortOptions::default();
    options.gid_index = settings.rc.gid_index;
    options.pkey = settings.rc.pkey;
    let local = context.local_port(port.number, &options).map_err(|error| error.to_string())?;
    if transport == Transport::Iwarp {
        return local.ip_address().map(|address| format!("IP address {address}")).map_err(|error| error.to_string());
    }
    let gid = local.gid();
    Ok(if port.link_layer == LinkLayer::InfiniBand {
        format!("LID {}, GID {gid}", port.lid)
    } else {
        format!("GID {gid}")
    })
}
