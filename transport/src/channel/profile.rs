//! What a rank tells the others of its ways off the host, and the path that two such profiles agree on.

use ironrail_bootstrap::{ChannelKind, ChannelSet, Job};
use smallvec::SmallVec;

use super::Path;
use crate::fabric::face::{self, Face, MAX_RAILS};
use crate::team::PeerId;

/// Changes with the format: the set of channels, the number of faces, the faces, and then the excuse.
const KEY: &str = "profile.1";

/// The most bytes of an excuse that are published.
const LONGEST_EXCUSE: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Profile {
    pub open: ChannelSet,
    /// One for each rail.
    pub faces: SmallVec<[Face; MAX_RAILS]>,
    /// Why a channel that was allowed is not open, if there is one.
    pub excuse: String,
}

impl Profile {
    pub fn publish(&self, job: &dyn Job) -> Result<(), String> {
        job.publish(KEY, &self.encode()).map_err(|error| error.to_string())
    }

    pub fn of(job: &dyn Job, peer: PeerId) -> Result<Profile, String> {
        let bytes = job.lookup(peer.0, KEY).map_err(|error| error.to_string())?;
        bytes.as_deref().and_then(Self::decode).ok_or_else(|| {
            "it has opened no network, or runs another version of Ironrail; give IRONRAIL_CHANNELS the same value in \
             every rank"
                .into()
        })
    }

    /// The best channel between the two ranks. Both get the same answer.
    pub fn path_to(&self, other: &Profile) -> Option<Path> {
        let both_have = |kind| self.open.contains(kind) && other.open.contains(kind);
        let wired = !face::pair(&self.faces, &other.faces).is_empty();
        let choices = [
            (Path::Ud, wired && both_have(ChannelKind::Ud)),
            (Path::Rc, wired && both_have(ChannelKind::Rc)),
            (Path::Tcp, both_have(ChannelKind::Tcp)),
        ];
        choices.into_iter().find_map(|(path, possible)| possible.then_some(path))
    }

    /// Says why there is no [path](Self::path_to).
    #[cold]
    pub fn explain(&self, other: &Profile) -> String {
        format!(
            "the two ranks have no channel in common: this one has {}, and that one {}; allow tcp in \
             IRONRAIL_CHANNELS, or see `ironrail info` on both hosts",
            self.describe(),
            other.describe()
        )
    }

    fn describe(&self) -> String {
        let faces = self.faces.iter().map(Face::to_string).collect::<Vec<_>>().join(", ");
        let remarks = [&faces, &self.excuse].into_iter().filter(|remark| !remark.is_empty());
        remarks.fold(self.open.to_string(), |text, remark| format!("{text} ({remark})"))
    }

    fn encode(&self) -> Vec<u8> {
        let open = self.open.iter().fold(0, |bits, kind| bits | 1 << kind as u8);
        let excuse = &self.excuse[..self.excuse.floor_char_boundary(LONGEST_EXCUSE)];
        [&[open, self.faces.len() as u8], bytemuck::cast_slice(&self.faces), excuse.as_bytes()].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Profile> {
        let (&[open, rails], rest) = bytes.split_first_chunk()?;
        let (faces, excuse) = rest.split_at_checked(usize::from(rails) * size_of::<Face>())?;
        (usize::from(rails) <= MAX_RAILS).then(|| Profile {
            open: ChannelKind::ALL.iter().copied().filter(|&kind| open & 1 << kind as u8 != 0).collect(),
            faces: faces.chunks_exact(size_of::<Face>()).map(bytemuck::pod_read_unaligned).collect(),
            excuse: String::from_utf8_lossy(excuse).into_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_profile(random: &mut fastrand::Rng) -> Profile {
        let open = ChannelKind::ALL.iter().copied().filter(|_| random.bool()).collect();
        let rails = random.usize(..=MAX_RAILS);
        let mut face = || bytemuck::pod_read_unaligned(&[(); size_of::<Face>()].map(|()| random.u8(..8) / 7));
        Profile { open, faces: (0..rails).map(|_| face()).collect(), excuse: "é".repeat(random.usize(..3)) }
    }

    #[test]
    fn both_ranks_choose_the_same_path_from_what_was_published() {
        let random = &mut fastrand::Rng::with_seed(1);
        let mut joined = 0;
        for _ in 0..2000 {
            let [a, b] = [(); 2].map(|()| random_profile(random));
            assert_eq!(Profile::decode(&a.encode()).as_ref(), Some(&a));
            assert_eq!(a.path_to(&b), b.path_to(&a), "{a:?} and {b:?}");
            joined += usize::from(a.path_to(&b).is_some());
        }
        assert!((1..2000).contains(&joined));
    }

    #[test]
    fn a_profile_that_is_cut_short_or_has_too_many_rails_is_refused() {
        assert_eq!(Profile::decode(&[2]), None);
        assert_eq!(Profile::decode(&[2, 1]), None);
        assert_eq!(Profile::decode(&[5; 2 + 5 * size_of::<Face>()]), None);
    }
}
