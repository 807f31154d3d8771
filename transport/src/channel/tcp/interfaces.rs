//! This host's addresses, and which of a peer's to try first.

use std::cmp::Reverse;
use std::ffi::CStr;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;

use ironrail_bootstrap::settings::{Interface, Subnet};

/// A rank publishes no more addresses than this.
const MOST_PUBLISHED: usize = 8;

pub(super) const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// An address of an interface that is up.
#[derive(Clone, Debug)]
pub(crate) struct Local {
    pub name: String,
    pub subnet: Subnet,
}

/// All of this host's, the likeliest to reach another host first: fast links, then slow ones, then bridges, which mostly
/// lead to containers. IPv4 comes before IPv6.
pub(crate) fn survey() -> io::Result<Vec<Local>> {
    let mut list = std::ptr::null_mut();
    // SAFETY: it writes one pointer.
    if unsafe { libc::getifaddrs(&mut list) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the list, and all that it points to, is valid until it is freed below.
    let entries = std::iter::successors(unsafe { list.as_ref() }, |entry| unsafe { entry.ifa_next.as_ref() });
    // SAFETY: as above.
    let mut all: Vec<_> = entries.filter_map(|entry| unsafe { usable(entry) }).collect();
    // SAFETY: nothing borrows from it any more.
    unsafe { libc::freeifaddrs(list) };
    all.sort_by_cached_key(|Local { name, subnet }| {
        let device = Path::new("/sys/class/net").join(name);
        let speed = std::fs::read_to_string(device.join("speed")).ok().and_then(|text| text.trim().parse::<u32>().ok());
        (device.join("bridge").exists(), Reverse(speed), subnet.address.is_ipv6())
    });
    Ok(all)
}

/// # Safety
/// The entry comes from `getifaddrs`.
unsafe fn usable(entry: &libc::ifaddrs) -> Option<Local> {
    // SAFETY: the caller's promise.
    let (address, mask, name) =
        unsafe { (ip(entry.ifa_addr)?, ip(entry.ifa_netmask)?, CStr::from_ptr(entry.ifa_name)) };
    let prefix = match mask {
        IpAddr::V4(mask) => mask.to_bits().count_ones(),
        IpAddr::V6(mask) => mask.to_bits().count_ones(),
    };
    // A link-local address means nothing without the number of an interface of the caller's.
    let is_scoped = matches!(address, IpAddr::V6(address) if address.is_unicast_link_local());
    (entry.ifa_flags & libc::IFF_UP as u32 != 0 && !is_scoped)
        .then(|| Local { name: name.to_string_lossy().into(), subnet: Subnet { address, prefix } })
}

/// # Safety
/// The pointer is null, or to an address as long as its family implies.
unsafe fn ip(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: the caller's promise.
    unsafe {
        match address.as_ref()?.sa_family.into() {
            libc::AF_INET => {
                Some(address.cast::<libc::sockaddr_in>().read_unaligned().sin_addr.s_addr.to_ne_bytes().into())
            }
            libc::AF_INET6 => {
                Some(Ipv6Addr::from(address.cast::<libc::sockaddr_in6>().read_unaligned().sin6_addr.s6_addr).into())
            }
            _ => None,
        }
    }
}

/// Those that other hosts may call: of the `wanted` interfaces in that order, or else of all.
pub(super) fn published<'a>(locals: &'a [Local], wanted: &[Interface]) -> Result<Vec<&'a Local>, String> {
    let place = |local: &Local| {
        wanted.iter().position(|interface| match interface {
            Interface::Named(name) => *name == local.name,
            Interface::Within(subnet) => subnet.contains(local.subnet.address),
        })
    };
    let mut chosen: Vec<_> = locals.iter().filter(|local| wanted.is_empty() || place(local).is_some()).collect();
    if chosen.is_empty() && !wanted.is_empty() {
        let list = |items: Vec<String>| items.join(", ");
        return Err(format!(
            "IRONRAIL_TCP_INTERFACES names {}, and the interfaces that are up on this host are: {}; name one of them",
            list(wanted.iter().map(Interface::to_string).collect()),
            list(locals.iter().map(|local| format!("{} ({})", local.name, local.subnet)).collect()),
        ));
    }
    chosen.retain(|local| !local.subnet.address.is_loopback());
    chosen.sort_by_key(|local| place(local));
    chosen.truncate(MOST_PUBLISHED);
    Ok(chosen)
}

/// Which of a peer's addresses to try, in order: first those on a subnet of ours. One that we have too, such as Docker's
/// on every host, would lead back here. If there is no other, the peer is here.
pub(super) fn candidates(locals: &[Local], theirs: &[IpAddr]) -> Vec<IpAddr> {
    let is_ours = |address| locals.iter().any(|local| local.subnet.address == address);
    let mut foreign: Vec<_> = theirs.iter().copied().filter(|&address| !is_ours(address)).collect();
    foreign.sort_by_key(|&address| !locals.iter().any(|local| local.subnet.contains(address)));
    if foreign.is_empty() { vec![LOOPBACK] } else { foreign }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host() -> Vec<Local> {
        [("eth0", "192.0.2.1/25"), ("eth0", "2001:db8::1/64"), ("lo", "127.0.0.1/8"), ("docker0", "172.17.0.1/16")]
            .map(|(name, subnet)| Local { name: name.into(), subnet: subnet.parse().unwrap() })
            .into()
    }

    fn addresses(list: &str) -> Vec<IpAddr> {
        list.split_whitespace().map(|address| address.parse().unwrap()).collect()
    }

    #[test]
    fn a_shared_subnet_comes_first_and_an_address_of_our_own_never() {
        for (theirs, tried) in [
            ("172.17.0.1 192.0.2.200 2001:db8::2 192.0.2.2", "2001:db8::2 192.0.2.2 192.0.2.200"),
            ("192.0.2.1 172.17.0.1", "127.0.0.1"),
            ("", "127.0.0.1"),
        ] {
            assert_eq!(candidates(&host(), &addresses(theirs)), addresses(tried));
        }
    }

    #[test]
    fn the_setting_chooses_and_orders_what_is_published() {
        let host = host();
        let publish = |wanted: &[Interface]| {
            published(&host, wanted).map(|chosen| chosen.iter().map(|local| local.subnet.address).collect::<Vec<_>>())
        };
        let named = |name: &str| Interface::Named(name.into());
        assert_eq!(publish(&[]), Ok(addresses("192.0.2.1 2001:db8::1 172.17.0.1")));
        let wanted = [named("absent"), named("docker0"), Interface::Within("192.0.0.0/8".parse().unwrap())];
        assert_eq!(publish(&wanted), Ok(addresses("172.17.0.1 192.0.2.1")));
        assert_eq!(publish(&[named("lo")]), Ok(Vec::new()));
        let mistake = publish(&[named("eth9")]).unwrap_err();
        assert!(mistake.contains("names eth9") && mistake.contains("eth0 (192.0.2.1/25)"), "{mistake}");
    }

    #[test]
    fn the_survey_finds_the_loopback_interface() {
        assert!(survey().unwrap().iter().any(|local| local.subnet == Subnet { address: LOOPBACK, prefix: 8 }));
    }
}
