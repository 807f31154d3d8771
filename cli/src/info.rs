//! `ironrail info`: what Ironrail finds on this machine, and how it is set.

use ironrail_bootstrap::settings::{self, Description};
use ironrail_bootstrap::{ChannelKind, Settings};
use ironrail_collectives::{Component, Draft, Kind, Library, Set, Supposition};
use ironrail_verbs::{Device, Transport};

use crate::bench::Sizes;
use crate::ports;

const WIDTH: usize = 100;

const SOFT_ROCE: &str = "To try the rc channel without an adapter, make a soft-RoCE device with \
    `sudo rdma link add rxe0 type rxe netdev INTERFACE`, or run `make run-rxe` in Ironrail's source tree.";

#[derive(clap::Args)]
pub struct Options {
    /// List the MPI functions that are not implemented, of which there are none
    #[arg(long)]
    missing: bool,
    /// Say which algorithm a collective such as allreduce would use, and why
    #[arg(long, value_name = "COLLECTIVE", value_parser = Kind::parse, conflicts_with = "missing")]
    explain: Option<Kind>,
    /// For --explain: the size of the communicator
    #[arg(short = 'n', long, default_value = "2", requires = "explain", value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
    ranks: u32,
    /// For --explain: how many hosts it is spread over
    #[arg(long, default_value = "1", requires = "explain", value_parser = clap::value_parser!(u32).range(1..))]
    hosts: u32,
    /// For --explain: the sizes of the message, the vector or a block, as in 8,4K,1M
    #[arg(short, long, default_value = "8,4K,64K,1M", requires = "explain")]
    sizes: Sizes,
    /// For --explain: the call is non-blocking or persistent
    #[arg(long, requires = "explain")]
    non_blocking: bool,
}

/// Prints the report, and returns the exit status.
pub fn main(options: &Options) -> u8 {
    if options.missing {
        // The library does not compile without every function of the table.
        return crate::print("ironrail", "");
    }
    for unknown in settings::unknown_names(std::env::vars_os()) {
        crate::complain("ironrail", format_args!("warning: {unknown}"));
    }
    // A bad value is reported and left out, since this report is where the user looks for a good one.
    let mut status = 0;
    let good = std::env::vars_os().filter(|(name, value)| {
        let checked = Settings::from_vars([(name, value)]).inspect_err(|error| {
            crate::complain("ironrail", error);
            status = 2;
        });
        checked.is_ok()
    });
    let settings = Settings::from_vars(good).unwrap_or_default();
    let library = Draft::new(&mut settings.clone(), options.ranks, true).and_then(|draft| {
        draft.warnings.iter().for_each(|warning| crate::complain("ironrail", format_args!("warning: {warning}")));
        draft.finish()
    });
    let library = library.inspect_err(|problem| {
        crate::complain("ironrail", problem);
        status = 2;
    });
    let text = match (options.explain, &library) {
        (None, _) => report(&settings, library.as_deref().ok()),
        (Some(_), _) if options.hosts > options.ranks => {
            crate::complain(
                "ironrail",
                format_args!("{} ranks cannot fill {} hosts; give --ranks", options.ranks, options.hosts),
            );
            return 2;
        }
        (Some(kind), Ok(library)) => explain(kind, options, &settings, library),
        (Some(_), Err(_)) => String::new(),
    };
    crate::print("ironrail", text).max(status)
}

fn explain(kind: Kind, options: &Options, settings: &Settings, library: &Library) -> String {
    let &Options { ranks, hosts, non_blocking, .. } = options;
    let mut page = Page(format!("{kind} on {ranks} ranks of {hosts} host{}\n", if hosts == 1 { "" } else { "s" }));
    for &bytes in if kind == Kind::Barrier { &[0] } else { options.sizes.as_slice() } {
        let has_shm = settings.channels.contains(ChannelKind::Shm);
        let call = Supposition { kind, bytes, ranks, hosts, is_blocking: !non_blocking, has_shm };
        page.paragraph(2, &format!("{bytes} bytes: {}", library.explain(call)));
    }
    page.0
}

fn describe_collectives(page: &mut Page, library: &Library) {
    page.heading("Collective algorithms");
    for kind in Kind::ALL {
        page.paragraph(
            2,
            &format!("{kind}: {}", kind.algorithms().iter().map(|it| it.name()).collect::<Vec<_>>().join(", ")),
        );
    }
    page.paragraph(2, "`ironrail info --explain allreduce --ranks 64 --hosts 4` says which one a call would use.");
    page.heading("Components");
    for &set in Set::ALL {
        page.paragraph(2, &format!("{set}: built in, priority {}. {}", library.priority(set), set.summary()));
    }
    library.components().for_each(|component| describe_component(page, component));
}

fn describe_component(page: &mut Page, component: &Component) {
    page.paragraph(2, &format!("{}: {}. {}", component.name(), component.path().display(), component.summary()));
    let mut parts: Vec<_> = Kind::ALL.iter().filter(|&&kind| component.supplies(kind)).map(Kind::to_string).collect();
    parts.extend((component.kernel_count() > 0).then(|| format!("reduction kernels ({})", component.kernel_count())));
    parts.extend(component.maps().then(|| "rank mapping".into()));
    page.paragraph(4, &format!("Supplies: {}", parts.join(", ")));
    for setting in component.settings() {
        page.0 += &format!("    {}={}\n", setting.variable, setting.value);
        page.paragraph(6, &format!("{} The default is {:?}.", setting.help, setting.default));
    }
}

fn report(settings: &Settings, library: Option<&Library>) -> String {
    let mut page = Page(format!("Ironrail {}\n", crate::VERSION));

    page.heading("Devices");
    let (mut usable, mut with_datagrams) = (Vec::new(), Vec::new());
    match ironrail_verbs::devices() {
        Ok(devices) if !devices.is_empty() => {
            for device in &devices {
                let ports = describe_device(&mut page, device, settings);
                with_datagrams.extend(ports.iter().filter(|_| device.transport() != Transport::Iwarp).cloned());
                usable.extend(ports);
            }
        }
        none => {
            page.paragraph(
                2,
                &none.map_or_else(|error| format!("None: {error}."), |_| "No RDMA device was found.".into()),
            );
            page.paragraph(2, SOFT_ROCE);
        }
    }

    page.heading("Channels");
    for &kind in ChannelKind::ALL {
        let state = match kind {
            _ if !settings.channels.contains(kind) => "excluded by IRONRAIL_CHANNELS".into(),
            ChannelKind::Shm => "available".into(),
            ChannelKind::Tcp => describe_tcp(settings),
            _ if usable.is_empty() && settings.devices.is_empty() => "unavailable: no usable port".into(),
            _ if usable.is_empty() => "unavailable: IRONRAIL_DEVICES names no usable port".into(),
            ChannelKind::Ud if with_datagrams.is_empty() => "unavailable: iWARP has no datagrams".into(),
            ChannelKind::Ud => format!("available on {}", with_datagrams.join(", ")),
            _ => format!("available on {}", usable.join(", ")),
        };
        page.paragraph(2, &format!("{kind}: {state}"));
    }

    library.into_iter().for_each(|library| describe_collectives(&mut page, library));

    page.heading("Settings");
    for Description { name, help, allowed, default, value, .. } in settings.describe() {
        let changed = if value == default { String::new() } else { format!(" (default: {name}={default})") };
        page.0 += &format!("  {name}={value}{changed}\n");
        page.paragraph(6, &format!("{help} Takes {allowed}."));
    }

    page.heading("MPI functions");
    page.paragraph(2, &format!("All {} are implemented; none is missing.", ironrail_abi_table::functions().count()));
    page.0
}

fn describe_tcp(settings: &Settings) -> String {
    match ironrail_transport::tcp_addresses(&settings.tcp) {
        Ok(addresses) if addresses.is_empty() => "available on loopback alone".into(),
        Ok(addresses) => {
            let list: Vec<_> = addresses.iter().map(|(name, address)| format!("{name} ({address})")).collect();
            format!("available on {}", list.join(", "))
        }
        Err(cause) => format!("unavailable: {cause}"),
    }
}

/// Describes `device`, and returns the ports of it that the `rc` channel may use.
fn describe_device(page: &mut Page, device: &Device, settings: &Settings) -> Vec<String> {
    let name = device.name();
    let (context, ports) = match device.open().and_then(|context| Ok((context.clone(), context.ports()?))) {
        Ok(opened) => opened,
        Err(error) => {
            page.paragraph(2, &format!("{name}: {error}"));
            return Vec::new();
        }
    };
    page.paragraph(2, &format!("{name}: GUID {:016x}, firmware {}", device.guid(), context.limits().firmware));
    let mut usable = Vec::new();
    for port in &ports {
        page.paragraph(4, &ports::describe(device, port));
        let label = format!("{name}:{}", port.number);
        match ports::address(&context, port, settings) {
            Ok(address) if ports::is_chosen(device, port, settings) => {
                page.paragraph(6, &address);
                usable.push(label);
            }
            Ok(address) => page.paragraph(6, &format!("{address}; excluded by IRONRAIL_DEVICES")),
            Err(why) => page.paragraph(6, &why),
        }
    }
    usable
}

struct Page(String);

impl Page {
    fn heading(&mut self, title: &str) {
        self.0.extend(["\n", title, "\n"]);
    }

    /// Adds `text`, indented and wrapped between words. A command in backquotes stays on one line.
    fn paragraph(&mut self, indent: usize, text: &str) {
        let mut is_quoted = false;
        let words = text.split(|c| {
            is_quoted ^= c == '`';
            c == ' ' && !is_quoted
        });
        let mut lines = Vec::<String>::new();
        for word in words {
            match lines.last_mut() {
                Some(line) if line.len() + 1 + word.len() <= WIDTH => line.extend([" ", word]),
                _ => lines.push(" ".repeat(indent) + word),
            }
        }
        self.0 += &(lines.join("\n") + "\n");
    }
}
