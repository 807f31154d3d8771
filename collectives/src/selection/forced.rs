//! The algorithms that a user asks for.

use std::str::FromStr;

use crate::{Algorithm, Kind};

/// At most one algorithm for each collective. It is read from a list such as `allreduce=ring, hierarchical`, in which a
/// name by itself is for every collective that has it, and later entries win.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Forced([Option<Algorithm>; Kind::ALL.len()]);

impl Forced {
    /// The algorithm for a collective.
    pub fn get(&self, kind: Kind) -> Option<Algorithm> {
        self.0[kind as usize]
    }

    pub(crate) fn needs_datagrams(&self) -> bool {
        self.0.iter().any(|algorithm| matches!(algorithm, Some(Algorithm::Datagram | Algorithm::Multicast)))
    }
}

impl FromStr for Forced {
    type Err = String;

    fn from_str(list: &str) -> Result<Forced, String> {
        let mut forced = Forced::default();
        for entry in list.split([',', ';']).map(str::trim).filter(|entry| !entry.is_empty()) {
            if let Some((kind, name)) = entry.split_once(['=', ':']) {
                let kind = Kind::parse(kind.trim())?;
                forced.0[kind as usize] = Some(kind.algorithm(name.trim())?);
            } else {
                let algorithm = Algorithm::parse(entry)?;
                let kinds = Kind::ALL.iter().filter(|kind| kind.algorithms().contains(&algorithm));
                kinds.for_each(|&kind| forced.0[kind as usize] = Some(algorithm));
            }
        }
        Ok(forced)
    }
}
