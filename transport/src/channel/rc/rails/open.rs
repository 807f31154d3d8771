//! Opening the rails. The kernel charges each registration to `RLIMIT_MEMLOCK` again on every rail, so they share it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use ironrail_bootstrap::{Job, RcSettings};
use slab::Slab;

use super::bond::Bonds;
use super::{Rails, Tally};
use crate::channel::rc::directory::Directory;
use crate::channel::rc::driver::Driver;
use crate::fabric::{Depths, Fabric, Fault, LockedLimit};
use crate::team::PeerId;

/// With less than this for each rail, what pools, pieces and windows lose outweighs another rail.
const LEAST_SHARE: usize = 16 << 20;

impl<F: Fabric> Rails<F> {
    /// Opens as many of the first `ports` as the limit allows, and publishes their cards. The first must open; a later one
    /// that does not is left out with a warning, and so are those after it.
    pub fn open(
        job: &Arc<dyn Job>,
        settings: &RcSettings,
        limit: LockedLimit,
        ports: usize,
        mut open: impl FnMut(usize, Depths) -> Result<F, Fault>,
    ) -> Result<Rails<F>, String> {
        let rails = limit.enforced().map_or(ports, |bytes| (bytes / LEAST_SHARE).clamp(1, ports));
        let share = LockedLimit { bytes: limit.bytes.map(|bytes| bytes / rails), ..limit };
        let mut drivers = Vec::with_capacity(rails);
        for rail in 0..rails {
            let limit = if limit.enforced().is_some() { share } else { limit };
            match Driver::open(job, settings, limit, rail, |depths| open(rail, depths)) {
                Ok(driver) => drivers.push(driver),
                Err(cause) if rail == 0 => return Err(cause),
                Err(cause) => {
                    ironrail_bootstrap::warn(format_args!(
                        "rank {} uses {rail} of its {ports} rails: {cause}",
                        job.rank()
                    ));
                    break;
                }
            }
        }
        let mut directory = Directory::new(job);
        directory.publish(&drivers.iter().map(Driver::entry).collect::<Vec<_>>())?;
        drivers.iter_mut().for_each(|driver| driver.directory = directory.clone());
        Ok(Rails {
            bonds: Bonds::new(directory, drivers.iter().map(|driver| driver.entry().face.distance).collect()),
            drivers,
            errands: Slab::new(),
            news: VecDeque::new(),
            busy: Vec::new(),
            lockable: share.enforced(),
            me: PeerId(job.rank()),
            polls: 0,
            next_round: Duration::ZERO,
            warned: Default::default(),
            tally: Tally::default(),
        })
    }
}
