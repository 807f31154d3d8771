//! The ways in which a test may connect its ranks.

use ironrail_bootstrap::settings::Interface;
use ironrail_bootstrap::{ChannelKind, ChannelSet, Settings};

use super::{Network, Weather};

/// One way of connecting ranks that are threads. Unless it says otherwise, each has a host of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wiring {
    /// All on one host.
    Shm,
    /// The same, as in a sandbox that forbids copies between processes.
    ShmIndirect,
    /// One RoCE rail.
    Rc,
    /// One iWARP rail.
    Iwarp,
    /// Two to four rails a rank, in different orders.
    Rails,
    /// Datagrams of three sizes, with some loss.
    Ud,
    /// Two ranks on each host.
    Mixed,
    /// Through the loopback interface.
    Tcp,
}

impl Wiring {
    /// All of them.
    pub const ALL: [Wiring; 8] =
        [Self::Shm, Self::ShmIndirect, Self::Rc, Self::Iwarp, Self::Rails, Self::Ud, Self::Mixed, Self::Tcp];

    /// Those that differ for so many ranks.
    pub fn all_for(ranks: u32) -> impl Iterator<Item = Wiring> {
        Self::ALL.into_iter().filter(move |&wiring| wiring != Self::Mixed || ranks > 2)
    }

    /// Whether no two ranks share a host.
    pub fn is_all_remote(self) -> bool {
        !matches!(self, Self::Shm | Self::ShmIndirect | Self::Mixed)
    }

    /// Whether some ranks are joined by `rc`.
    pub fn has_rdma(self) -> bool {
        matches!(self, Self::Rc | Self::Iwarp | Self::Rails | Self::Mixed)
    }

    /// Prepares a network and the settings, before any rank opens. Gives each rank's host.
    pub fn lay(self, network: &Network, ranks: u32, settings: &mut Settings) -> Vec<u32> {
        settings.transport.shm_direct = self != Self::ShmIndirect;
        // The defaults depend on the processor.
        settings.transport.shm_eager_limit.get_or_insert(64 << 10);
        settings.transport.shm_direct_block.get_or_insert(64 << 10);
        // The threads share the CPUs without the endpoints knowing, so they should not spin for long.
        settings.transport.spin_micros.get_or_insert(20);
        match self {
            Self::Shm | Self::ShmIndirect => return vec![0; ranks as usize],
            Self::Mixed => return (0..ranks).map(|rank| rank / 2).collect(),
            Self::Rc => {}
            Self::Iwarp => network.lock().iwarp = true,
            Self::Rails => network.mix_rails(ranks),
            Self::Ud => {
                settings.channels = ChannelSet::only(ChannelKind::Ud);
                // A loss that takes a timer costs a real nap. The channel's own tests have worse weather, in virtual time.
                network.set_weather(Weather { loss: 0.01, duplication: 0.02, reordering: 0.02 });
                (0..ranks).for_each(|rank| network.set_mtu(rank, 4096 >> (rank % 3)));
            }
            Self::Tcp => {
                settings.channels = ChannelSet::only(ChannelKind::Tcp);
                settings.tcp.interfaces = vec![Interface::Named("lo".into())];
            }
        }
        (0..ranks).collect()
    }
}
