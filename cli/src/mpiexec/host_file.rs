//! Host files, in the spellings of both Open MPI (`a slots=2`) and MPICH (`a:2`).

use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::Path;

use super::hosts::{self, MAX_RANKS, Slots};

/// Room for a line for each rank of the largest job. Anything longer is not a host file.
const MAX_LEN: u64 = 64 << 20;

/// The error names the file and the line.
pub fn read(path: &Path) -> Result<Vec<Slots>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_LEN + 1).read_to_end(&mut bytes))
        .map_err(|cause| format!("cannot read the host file {path:?}: {cause}"))?;
    if bytes.len() as u64 > MAX_LEN {
        return Err(format!("the host file {path:?} is longer than {} MiB; check the name", MAX_LEN >> 20));
    }
    parse(&decode(&bytes)).map_err(|mistake| format!("the host file {path:?} {mistake}"))
}

/// Names are ASCII, so bytes of another encoding matter only outside comments, where they are refused.
pub(super) fn decode(bytes: &[u8]) -> String {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    }
}

pub(super) fn parse(text: &str) -> Result<Vec<Slots>, String> {
    let mut list = Vec::new();
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let line = ["#", "//"].iter().fold(line, |line, sign| line.split(sign).next().unwrap_or_default());
        // Files that were joined have a byte-order mark in the middle too.
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() {
            list.push(parse_line(line).map_err(|why| format!("has a mistake in line {number}: {why}"))?);
        }
    }
    if list.is_empty() { Err("names no host; expected a line such as `node1 slots=4`".into()) } else { Ok(list) }
}

fn parse_line(line: &str) -> Result<Slots, String> {
    if line.starts_with(['^', '+']) || line.starts_with("rank ") && line.contains("slot=") {
        return Err("exclusions (^), relative hosts (+) and rank files are not supported; name each host".into());
    }
    let line = close_up(&close_up(line, "="), ":");
    let mut words = line.split_whitespace();
    let entry = words.next().unwrap_or_default();
    let mut slots = hosts::parse_entry(entry)?;
    let mut is_counted = entry.rsplit(']').next().is_some_and(|rest| rest.contains(':'));
    for word in words {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        let count = || hosts::count(value).ok_or_else(|| format!("{word:?} is not a number from 1 to {MAX_RANKS}"));
        match &*key.to_ascii_lowercase().replace('-', "_") {
            "slots" | "cpu" | "count" if is_counted => return Err(format!("{word:?} gives the slots a second time")),
            "slots" | "cpu" | "count" => (slots.count, is_counted) = (count()?, true),
            "max_slots" | "max_cpu" | "max_count" | "slots_max" | "cpu_max" | "count_max" => {
                slots.most = Some(count()?)
            }
            "user" | "username" | "user_name"
                if !value.is_empty() && !value.contains(':') && !slots.host.contains('@') =>
            {
                slots.host = format!("{}@{}", hosts::parse_entry(value)?.host, slots.host);
            }
            "port" => {
                let port = value.parse().ok().filter(|&port| port != 0);
                slots.reach.port = Some(port.ok_or_else(|| format!("{word:?} is not a port from 1 to 65535"))?);
            }
            "ifhn" if !value.is_empty() => slots.reach.address = Some(resolve(value)?),
            "binding" => return Err(format!("{word:?} is not supported; remove it, and use --bind-to")),
            "boards" | "sockets" | "cores" | "sockets_per_board" | "cores_per_socket" => {
                return Err(format!("{word:?} is not supported; remove it, since each host finds its own cores"));
            }
            _ => {
                let expected = "one host, then slots=, max_slots=, user=, port= or ifhn=";
                return Err(format!("{word:?} is not understood; expected {expected}"));
            }
        }
    }
    match slots.most {
        Some(most) if !is_counted => Ok(Slots { count: most, ..slots }),
        Some(most) if most < slots.count => Err(format!("its {} slots are above max_slots={most}", slots.count)),
        _ => Ok(slots),
    }
}

fn resolve(name: &str) -> Result<IpAddr, String> {
    let mut addresses = (name, 0)
        .to_socket_addrs()
        .map_err(|_| format!("ifhn={name:?} is neither an address nor a known host name"))?
        .map(|address| address.ip());
    addresses
        .find(|address| !address.is_loopback())
        .ok_or_else(|| format!("ifhn={name:?} is a loopback address; give one that other hosts can reach"))
}

/// Removes the spaces around each `sign`.
fn close_up(line: &str, sign: &str) -> String {
    line.split(sign).map(str::trim).collect::<Vec<_>>().join(sign)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn listed(bytes: &[u8]) -> String {
        let list = parse(&decode(bytes)).unwrap();
        list.iter().map(|slots| format!("{}*{}", slots.host, slots.count)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn every_spelling_and_encoding_means_the_same() {
        for text in [
            "a:2\nb",
            "a slots=2\nb slots=1\n",
            "\u{feff}# été\r\n\r\n  a\tSlots = 2 max-slots=4 # two\r\nb : 1\r\n",
            "a max_slots=2\rb cpu=1\r",
            "a count=2 slots-max=3 port=2222 // two\nb:1 ifhn=192.0.2.2",
            "a max-cpu=2\nb count_max=1",
        ] {
            assert_eq!(listed(text.as_bytes()), "a*2 b*1", "{text:?}");
            for unit in [u16::to_le_bytes, u16::to_be_bytes] {
                let wide: Vec<u8> = [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(unit).collect();
                assert_eq!(listed(&wide), "a*2 b*1", "{text:?}");
            }
        }
        assert_eq!(listed(b"a:2 user=ann # caf\xe9\n[::2] slots=3"), "ann@a*2 ::2*3");
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (line, expected) in [
            ("b slots=0", "\"slots=0\" is not a number"),
            ("b 4", "\"4\" is not understood"),
            ("b:2 slots=2", "a second time"),
            ("b slots=4 max_slots=2", "above max_slots=2"),
            ("b binding=user:0", "\"binding=user:0\" is not supported; remove it, and use --bind-to"),
            ("b sockets=2", "finds its own cores"),
            ("b port=65536", "not a port"),
            ("b ifhn=", "\"ifhn=\" is not understood"),
            ("^b", "exclusions"),
            ("rank 0=b slot=1", "rank files"),
            ("2001:db8::2 slots=2", "as in [2001:db8::2]"),
            ("-oProxyCommand", "cannot start with `-`"),
            ("b user=-oProxyCommand", "cannot start with `-`"),
        ] {
            let mistake = parse(&format!("a\r\n\r\n{line}")).unwrap_err();
            assert!(mistake.contains("line 3") && mistake.contains(expected), "{line}: {mistake}");
        }
        assert!(parse("# a\n").unwrap_err().contains("names no host"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_accepted_name_is_an_option_or_shell_syntax(text in r"(a|[-:=#;$\[\] \n]|2| user=| slots=){0,8}") {
            for Slots { host, count, .. } in parse(&text).unwrap_or_default() {
                prop_assert!(count > 0 && !host.starts_with('-') && !host.contains([' ', ';', '$', '=', '[']));
            }
        }
    }
}
