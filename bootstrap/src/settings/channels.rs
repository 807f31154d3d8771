//! The channels that a job may use.

use std::fmt;

use super::syntax::{List, Parsed, Syntax};

/// A way to move bytes between ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChannelKind {
    /// Shared memory, between ranks on one host.
    Shm,
    /// Reliable connections through an RDMA device.
    Rc,
    /// Datagrams through an RDMA device, made reliable by the library.
    Ud,
    /// TCP connections, for hosts with no RDMA device.
    Tcp,
}

impl ChannelKind {
    /// Every channel, the preferred one first.
    pub const ALL: &[ChannelKind] = &[ChannelKind::Shm, ChannelKind::Rc, ChannelKind::Ud, ChannelKind::Tcp];

    /// The channel's name in `IRONRAIL_CHANNELS`.
    pub const fn name(self) -> &'static str {
        match self {
            ChannelKind::Shm => "shm",
            ChannelKind::Rc => "rc",
            ChannelKind::Ud => "ud",
            ChannelKind::Tcp => "tcp",
        }
    }
}

impl fmt::Display for ChannelKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A set of channels. The default is all of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ChannelSet(u8);

impl ChannelSet {
    /// The set of `kind` alone.
    pub const fn only(kind: ChannelKind) -> ChannelSet {
        ChannelSet(1 << kind as u8)
    }

    /// Whether `kind` is in the set.
    pub const fn contains(self, kind: ChannelKind) -> bool {
        self.0 & ChannelSet::only(kind).0 != 0
    }

    /// The channels in the set, the preferred one first.
    pub fn iter(self) -> impl Iterator<Item = ChannelKind> {
        ChannelKind::ALL.iter().copied().filter(move |&kind| self.contains(kind))
    }
}

impl Default for ChannelSet {
    fn default() -> ChannelSet {
        ChannelKind::ALL.iter().copied().collect()
    }
}

impl FromIterator<ChannelKind> for ChannelSet {
    fn from_iter<I: IntoIterator<Item = ChannelKind>>(kinds: I) -> ChannelSet {
        ChannelSet(kinds.into_iter().fold(0, |bits, kind| bits | ChannelSet::only(kind).0))
    }
}

impl fmt::Display for ChannelSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Channels.show(self))
    }
}

impl fmt::Debug for ChannelSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

struct Channel;

impl Syntax<ChannelKind> for Channel {
    fn parse(&self, text: &str) -> Parsed<ChannelKind> {
        let kind = ChannelKind::ALL.iter().find(|kind| kind.name().eq_ignore_ascii_case(text));
        kind.copied().ok_or_else(|| Some(format!("Ironrail does not offer a channel called {text:?}")))
    }

    fn show(&self, kind: &ChannelKind) -> String {
        kind.name().into()
    }

    fn allowed(&self) -> String {
        let names: Vec<_> = ChannelKind::ALL.iter().map(|kind| kind.name()).collect();
        let (last, others) = names.split_last().expect("there are channels");
        format!("{} and {last}", others.join(", "))
    }
}

/// A list of channels.
pub(super) struct Channels;

impl Syntax<ChannelSet> for Channels {
    fn parse(&self, text: &str) -> Parsed<ChannelSet> {
        List(Channel).parse(text).map(ChannelSet::from_iter)
    }

    fn show(&self, set: &ChannelSet) -> String {
        List(Channel).show(&set.iter().collect())
    }

    fn allowed(&self) -> String {
        List(Channel).allowed()
    }
}
