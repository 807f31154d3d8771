//! Settings of the `tcp` channel.

use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::declare::settings;
use super::syntax::{Integer, List, Optional, Parsed, Syntax};

settings! {
    /// Settings of the `tcp` channel.
    pub struct TcpSettings {
        /// Where other hosts call a rank, the preferred first, as in `eth0` or `10.1.0.0/16`. By default, anywhere.
        interfaces: Vec<Interface> = Vec::new(), "IRONRAIL_TCP_INTERFACES", List(Interfaces);

        /// The ports that ranks listen on, as in `50000-50099`. A host needs one for each of its ranks.
        ports: Option<RangeInclusive<u16>> = None, "IRONRAIL_TCP_PORTS", Optional(Ports);

        /// After how many seconds a host that does not answer at all has failed. A rank that computes still answers.
        timeout: u64 = 30, "IRONRAIL_TCP_TIMEOUT", Integer(5..=3600);
    }
}

/// A choice among a host's network addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Interface {
    /// Those of the interface with this name.
    Named(String),
    /// Those in this subnet.
    Within(Subnet),
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => name.fmt(f),
            Self::Within(subnet) => subnet.fmt(f),
        }
    }
}

/// An address, and those that start as it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subnet {
    /// Any of its addresses.
    pub address: IpAddr,
    /// How many leading bits they share.
    pub prefix: u32,
}

impl Subnet {
    /// Whether `address` is in it.
    pub fn contains(&self, address: IpAddr) -> bool {
        match (self.address, address) {
            (IpAddr::V4(ours), IpAddr::V4(other)) => (ours.to_bits() ^ other.to_bits()).leading_zeros() >= self.prefix,
            (IpAddr::V6(ours), IpAddr::V6(other)) => (ours.to_bits() ^ other.to_bits()).leading_zeros() >= self.prefix,
            _ => false,
        }
    }
}

impl fmt::Display for Subnet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address, self.prefix)
    }
}

impl FromStr for Subnet {
    type Err = ();

    /// Reads `10.1.0.0/16`, or a lone address.
    fn from_str(text: &str) -> Result<Self, ()> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(address, prefix)| (address, Some(prefix)));
        let address: IpAddr = address.parse().map_err(drop)?;
        let bits = if address.is_ipv4() { 32 } else { 128 };
        let prefix = prefix.map_or(Ok(bits), str::parse).map_err(drop)?;
        if prefix <= bits { Ok(Self { address, prefix }) } else { Err(()) }
    }
}

struct Interfaces;

impl Syntax<Interface> for Interfaces {
    fn parse(&self, text: &str) -> Parsed<Interface> {
        match text.parse() {
            Ok(subnet) => Ok(Interface::Within(subnet)),
            Err(()) if text.contains('/') => Err(Some(format!("{text:?} is not a subnet such as 10.1.0.0/16"))),
            Err(()) => Ok(Interface::Named(text.into())),
        }
    }

    fn show(&self, interface: &Interface) -> String {
        interface.to_string()
    }

    fn allowed(&self) -> String {
        "interface names and subnets".into()
    }
}

struct Ports;

impl Syntax<RangeInclusive<u16>> for Ports {
    /// MPICH puts a colon between the two.
    fn parse(&self, text: &str) -> Parsed<RangeInclusive<u16>> {
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        let [first, last] = [first, last].map(|port| Integer(1..=u16::MAX).parse(port.trim()));
        Some(first?..=last?).filter(|ports| !ports.is_empty()).ok_or(None)
    }

    fn show(&self, ports: &RangeInclusive<u16>) -> String {
        format!("{}-{}", ports.start(), ports.end())
    }

    fn allowed(&self) -> String {
        "a range of ports from 1 to 65535, the lower first".into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_read_as_people_type_them() {
        assert_eq!(["7-9", "7 : 9", "7"].map(|text| Ports.parse(text)), [7..=9, 7..=9, 7..=7].map(Ok));
        assert!(["0-9", "9-7", "7-", "-7", "1-65536", "7-8-9", "x"].iter().all(|text| Ports.parse(text).is_err()));
    }

    #[test]
    fn a_subnet_holds_the_addresses_that_share_its_prefix() {
        for (subnet, inside, outside) in [
            ("10.1.2.3/15", "10.0.0.0", "10.2.0.0"),
            ("10.1.2.3", "10.1.2.3", "10.1.2.2"),
            ("0.0.0.0/0", "255.0.0.1", "::1"),
            ("fd00::/8", "fdff::1", "fc00::1"),
        ] {
            let Ok(Interface::Within(subnet)) = Interfaces.parse(subnet) else { panic!("{subnet}") };
            assert!(subnet.contains(inside.parse().unwrap()) && !subnet.contains(outside.parse().unwrap()), "{subnet}");
        }
        assert_eq!(Interfaces.parse("eth0.7"), Ok(Interface::Named("eth0.7".into())));
        assert!(["10.0.0.0/33", "10.0/8", "eth0/"].iter().all(|text| Interfaces.parse(text).is_err()));
    }
}
