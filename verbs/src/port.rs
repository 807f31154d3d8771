//! Ports, and how traffic leaves through one.

use std::fmt;

use ibverbs_sys::ibv_port_state::{IBV_PORT_ACTIVE, IBV_PORT_ACTIVE_DEFER, IBV_PORT_ARMED, IBV_PORT_INIT};
use ibverbs_sys::{ibv_ah_attr, ibv_gid, ibv_gid_entry, ibv_global_route, ibv_port_attr};

use crate::error::check_range;
use crate::library::status;
use crate::{Address, Context, Error, Gid, GidEntry, GidKind, Result, Transport, choose_gid};

/// The bit of a partition key that lets its holder talk to every member, and not only to full ones.
const FULL_MEMBER: u16 = 0x8000;
/// `IBV_LINK_LAYER_ETHERNET`.
const ETHERNET: u8 = 2;
/// `IBV_QPF_GRH_REQUIRED`.
const GRH_REQUIRED: u8 = 1;

/// The largest payload of one packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Mtu {
    /// 256 bytes.
    B256 = 1,
    /// 512 bytes.
    B512,
    /// 1,024 bytes.
    B1024,
    /// 2,048 bytes.
    B2048,
    /// 4,096 bytes.
    B4096,
}

impl Mtu {
    /// The size in bytes.
    pub const fn bytes(self) -> usize {
        128 << self as usize
    }

    /// The largest known size that does not exceed the one with this code.
    pub(crate) fn from_raw(code: u32) -> Self {
        match code {
            0 | 1 => Self::B256,
            2 => Self::B512,
            3 => Self::B1024,
            4 => Self::B2048,
            _ => Self::B4096,
        }
    }
}

/// The logical state of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PortState {
    /// There is no link.
    Down,
    /// There is a link, but no subnet manager has finished configuring it.
    Initialising,
    /// The port carries traffic.
    Active,
}

impl fmt::Display for PortState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Down => "down",
            Self::Initialising => "initialising",
            Self::Active => "active",
        })
    }
}

/// The kind of network that a port is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkLayer {
    /// InfiniBand.
    InfiniBand,
    /// Ethernet, carrying RoCE or iWARP.
    Ethernet,
}

impl fmt::Display for LinkLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::InfiniBand => "InfiniBand",
            Self::Ethernet => "Ethernet",
        })
    }
}

/// A port's attributes at the time of asking.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Port {
    /// The number, from 1.
    pub number: u8,
    /// The logical state.
    pub state: PortState,
    /// The kind of network.
    pub link_layer: LinkLayer,
    /// The MTU in force.
    pub mtu: Mtu,
    /// The longest message, in bytes.
    pub max_message_len: u32,
    /// The local identifier; zero on Ethernet.
    pub lid: u16,
    /// Whether every packet needs a global routing header.
    pub needs_grh: bool,
    /// The link's nominal rate in Mbit/s, if it is known.
    pub megabits_per_second: Option<u32>,
    gid_table_len: u32,
    pkey_table_len: u16,
}

/// How to use a port. The default chooses everything automatically.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PortOptions {
    /// The GID to send from, instead of [`choose_gid`]'s choice.
    pub gid_index: Option<u8>,
    /// The partition to join, with or without its membership bit, instead of the first with full membership.
    pub pkey: Option<u16>,
    /// The service level, from 0 to 15.
    pub service_level: u8,
    /// The traffic class; on RoCE v2, the IP header's DSCP and ECN bits.
    pub traffic_class: u8,
}

/// An active port with its GID and partition chosen: the local end of every path.
#[derive(Clone, Debug)]
pub struct LocalPort {
    pub(crate) context: Context,
    pub(crate) pkey_index: u16,
    port: Port,
    gid: GidEntry,
    address: Address,
    options: PortOptions,
}

impl LocalPort {
    /// The port's attributes when it was chosen.
    pub fn port(&self) -> &Port {
        &self.port
    }

    /// The GID that packets are sent from.
    pub fn gid(&self) -> GidEntry {
        self.gid
    }

    /// What a peer must know to reach this port.
    pub fn address(&self) -> Address {
        self.address
    }

    pub(crate) fn path_to(&self, peer: &Address) -> Result<ibv_ah_attr> {
        let global = self.address.needs_grh_to(peer)?;
        let route = ibv_global_route {
            dgid: ibv_gid { raw: peer.gid().0 },
            flow_label: 0,
            sgid_index: self.gid.index,
            hop_limit: u8::MAX,
            traffic_class: self.options.traffic_class,
        };
        Ok(ibv_ah_attr {
            grh: if global { route } else { ibv_global_route::default() },
            dlid: peer.lid(),
            sl: self.options.service_level,
            src_path_bits: 0,
            static_rate: 0,
            is_global: global.into(),
            port_num: self.port.number,
        })
    }
}

impl Context {
    /// Queries every port.
    pub fn ports(&self) -> Result<Vec<Port>> {
        (1..=self.limits().ports).map(|number| self.port(number)).collect()
    }

    /// Queries one port. Ports are numbered from 1.
    pub fn port(&self, number: u8) -> Result<Port> {
        check_range("the port number", number, 1, self.limits().ports)?;
        let mut raw = ibv_port_attr::default();
        // SAFETY: the context is open and `raw` is writable.
        status(unsafe { (self.library().ibv_query_port)(self.as_ptr(), number, &mut raw) })
            .map_err(|cause| self.refused(format!("query port {number}"), cause))?;
        let link_layer = if raw.link_layer == ETHERNET { LinkLayer::Ethernet } else { LinkLayer::InfiniBand };
        Ok(Port {
            number,
            state: match raw.state {
                IBV_PORT_INIT | IBV_PORT_ARMED => PortState::Initialising,
                IBV_PORT_ACTIVE | IBV_PORT_ACTIVE_DEFER => PortState::Active,
                _ => PortState::Down,
            },
            link_layer,
            mtu: Mtu::from_raw(raw.active_mtu),
            max_message_len: raw.max_msg_sz,
            lid: raw.lid,
            needs_grh: link_layer == LinkLayer::Ethernet || raw.flags & GRH_REQUIRED != 0,
            megabits_per_second: link_rate(raw.active_width, raw.active_speed),
            gid_table_len: u32::try_from(raw.gid_tbl_len).unwrap_or(0),
            pkey_table_len: raw.pkey_tbl_len,
        })
    }

    /// The occupied entries of a port's GID table, among the 256 that a path can name.
    pub fn gids(&self, port: &Port) -> Result<Vec<GidEntry>> {
        let mut table = Vec::new();
        for index in (0..=u8::MAX).take(port.gid_table_len as usize) {
            let mut entry = ibv_gid_entry::default();
            let query = self.library()._ibv_query_gid_ex;
            // SAFETY: the context is open, and `entry` is writable and has the size given.
            match status(unsafe {
                query(self.as_ptr(), port.number.into(), index.into(), &mut entry, 0, size_of_val(&entry))
            }) {
                Ok(()) => {
                    // SAFETY: every bit pattern is a valid array of bytes.
                    let gid = Gid(unsafe { entry.gid.raw });
                    table.extend(GidKind::from_raw(entry.gid_type).map(|kind| GidEntry { index, gid, kind }));
                }
                Err(cause) if cause.raw_os_error() == Some(libc::ENODATA) => {}
                Err(cause) => return Err(self.refused(format!("query GID {index} of port {}", port.number), cause)),
            }
        }
        Ok(table)
    }

    /// Prepares to send through a port, choosing its GID and partition.
    ///
    /// # Errors
    /// [`Error::PortUnusable`] if the port is not active, or lacks the GID or the partition.
    pub fn local_port(&self, number: u8, options: &PortOptions) -> Result<LocalPort> {
        check_range("the service level", options.service_level, 0, 15)?;
        let port = self.port(number)?;
        let unusable = |reason| Error::PortUnusable { device: self.device().name().to_owned(), port: number, reason };
        match port.state {
            PortState::Active => {}
            PortState::Down => return Err(unusable("it is down; check the cable and `rdma link`".into())),
            PortState::Initialising => {
                return Err(unusable("it is not configured; check that a subnet manager (opensm) runs".into()));
            }
        }

        let gids = self.gids(&port)?;
        let gid = choose_gid(&gids, options.gid_index).ok_or_else(|| {
            unusable(match options.gid_index {
                Some(index) if !gids.is_empty() => {
                    format!(
                        "it has no GID with index {index}; choose from {}",
                        list(gids.iter().map(GidEntry::to_string))
                    )
                }
                _ => "it has no GID; give its network interface an IP address".into(),
            })
        })?;

        let pkeys = self.pkeys(&port)?;
        let (pkey_index, pkey) = choose_pkey(&pkeys, options.pkey).ok_or_else(|| {
            let partition = options.pkey.map_or("any partition".into(), |key| format!("partition {key:#06x}"));
            let held = list(pkeys.iter().filter(|&key| key & !FULL_MEMBER != 0).map(|key| format!("{key:#06x}")));
            unusable(format!("it is not a full member of {partition}; the subnet manager gave it these keys: {held}"))
        })?;

        let address = Address::new(gid.gid, gid.kind, port.lid, pkey, port.mtu, port.needs_grh);
        Ok(LocalPort { context: self.clone(), pkey_index, port, gid, address, options: options.clone() })
    }

    fn pkeys(&self, port: &Port) -> Result<Vec<u16>> {
        if self.device().transport() == Transport::Iwarp {
            // iWARP has no partitions, which amounts to everyone being in the default one.
            return Ok(vec![u16::MAX]);
        }
        (0..port.pkey_table_len)
            .map(|index| {
                let mut key = 0;
                // SAFETY: the context is open and `key` is writable.
                status(unsafe { (self.library().ibv_query_pkey)(self.as_ptr(), port.number, index.into(), &mut key) })
                    .map_err(|cause| self.refused(format!("query pkey {index} of port {}", port.number), cause))?;
                Ok(u16::from_be(key))
            })
            .collect()
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.reduce(|all, item| format!("{all}, {item}")).unwrap_or_else(|| "none".into())
}

/// The index and value of the first full-membership key, of the partition `wanted` if there is one.
fn choose_pkey(table: &[u16], wanted: Option<u16>) -> Option<(u16, u16)> {
    (0..=u16::MAX)
        .zip(table.iter().copied())
        .find(|&(_, key)| key > FULL_MEMBER && wanted.is_none_or(|wanted| wanted | FULL_MEMBER == key))
}

fn link_rate(width: u8, speed: u8) -> Option<u32> {
    let lanes = match width {
        1 => 1,
        2 => 4,
        4 => 8,
        8 => 12,
        16 => 2,
        _ => return None,
    };
    let lane_rate = match speed {
        1 => 2_500,
        2 => 5_000,
        4 | 8 => 10_000,
        16 => 14_000,
        32 => 25_000,
        64 => 50_000,
        128 => 100_000,
        _ => return None,
    };
    Some(lanes * lane_rate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_partition_is_the_first_with_full_membership() {
        let table = [0x7fff, 0x8000, 0, 0x8012, 0xffff];
        assert_eq!(choose_pkey(&table, None), Some((3, 0x8012)));
        assert_eq!(choose_pkey(&table, Some(0x7fff)), Some((4, 0xffff)));
        assert_eq!(choose_pkey(&table, Some(0x8012)), Some((3, 0x8012)));
        assert_eq!(choose_pkey(&table, Some(0x13)), None);
        assert_eq!(choose_pkey(&table[..3], None), None);
    }

    #[test]
    fn rates_and_sizes_are_decoded() {
        assert_eq!(link_rate(2, 32), Some(100_000));
        assert_eq!(link_rate(16, 64), Some(100_000));
        assert_eq!(link_rate(2, 0), None);
        assert_eq!([1, 3, 5, 6].map(|code| Mtu::from_raw(code).bytes()), [256, 1024, 4096, 4096]);
    }
}
