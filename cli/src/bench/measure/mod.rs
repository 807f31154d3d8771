//! The measurements, which all ranks run.

mod batches;
mod collectives;
mod messages;
mod overlap;
mod payload;
mod windows;

use std::collections::BTreeMap;
use std::time::Duration;

use clap::ValueEnum;
use ironrail::Communicator;
use ironrail_bootstrap::ChannelKind;
use ironrail_collectives::Kind;

pub use self::collectives::time as time_collective;
use self::overlap::Side;
pub use self::windows::Flavour;
use self::windows::Windows;
use super::present::Event;
use super::report::{Link, Row};
use super::{Error, Options};

const TAG: u32 = 0;

/// Something to measure for each size. It fills its own part of a [`Row`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Measure {
    /// Half a round trip
    Latency,
    /// Bytes and messages a second, in a one-way stream
    Bandwidth,
    /// How much of a transfer's time is hidden while its sender, or its receiver, computes
    Overlap,
    /// A put with its flush, and the bandwidth of many
    Put,
    /// A get, and the bandwidth of many
    Get,
    /// An accumulate with its flush; fetch-and-add, and compare-and-swap
    Atomics,
    /// An exclusive lock around a put, and a shared lock around a get
    Locks,
    /// A barrier, which has no size
    Barrier,
    /// A broadcast
    #[value(alias = "bcast")]
    Broadcast,
    /// A gather, with blocks of the size
    Gather,
    /// A scatter, with blocks of the size
    Scatter,
    /// An allgather, with blocks of the size
    Allgather,
    /// An alltoall, with blocks of the size
    Alltoall,
    /// A sum of doubles at a root
    Reduce,
    /// A sum of doubles at every rank
    Allreduce,
}

impl Measure {
    pub fn collective(self) -> Option<Kind> {
        Some(match self {
            Measure::Barrier => Kind::Barrier,
            Measure::Broadcast => Kind::Broadcast,
            Measure::Gather => Kind::Gather,
            Measure::Scatter => Kind::Scatter,
            Measure::Allgather => Kind::Allgather,
            Measure::Alltoall => Kind::Alltoall,
            Measure::Reduce => Kind::Reduce,
            Measure::Allreduce => Kind::Allreduce,
            _ => return None,
        })
    }

    fn needs_window(self) -> bool {
        matches!(self, Measure::Put | Measure::Get | Measure::Atomics | Measure::Locks)
    }

    fn run(self, world: &Communicator, flavour: Flavour, time: Duration, row: &mut Row) -> Result<(), Error> {
        let halves = Windows { world, flavour, time: time / 2 };
        match self {
            Measure::Latency => row.latency_us = Some(messages::latency(world, row.bytes, time)?),
            Measure::Bandwidth => row.stream = Some(messages::stream(world, row.bytes, time)?),
            Measure::Overlap => {
                row.sender_overlap = overlap::at(Side::Sender, world, row.bytes, time / 2)?;
                row.receiver_overlap = overlap::at(Side::Receiver, world, row.bytes, time / 2)?;
            }
            Measure::Put => row.put = Some(halves.put(row.bytes)?),
            Measure::Get => row.get = Some(halves.get(row.bytes)?),
            Measure::Atomics => row.accumulate_us = Windows { time, ..halves }.accumulate(row.bytes)?,
            Measure::Locks => {
                row.locked_put_us = Some(halves.locked_put(row.bytes)?);
                row.locked_get_us = Some(halves.locked_get(row.bytes)?);
            }
            _ => {
                let kind = self.collective().expect("the rest are collectives");
                row.collectives_us.insert(kind.name().into(), time_collective(world, world, kind, row.bytes, time)?);
            }
        }
        Ok(())
    }
}

/// Only rank 0's events hold the real figures.
pub fn all(
    world: &Communicator,
    options: &Options,
    report: &mut dyn FnMut(Event) -> Result<(), Error>,
) -> Result<(), Error> {
    let &Options { measure: ref wanted, ref sizes, time, window: flavour, .. } = options;
    let measures: Vec<_> = Measure::value_variants().iter().filter(|measure| wanted.contains(measure)).collect();
    for &bytes in sizes.as_slice() {
        let mut row = Row { bytes, ..Row::default() };
        for measure in &measures {
            measure.run(world, flavour, time / measures.len() as u32, &mut row)?;
        }
        report(Event::Row(row))?;
    }
    let atomics = wanted.contains(&Measure::Atomics).then(|| Windows { world, flavour, time: time / 2 }.atomics());
    let atomics = atomics.transpose()?;
    let mut last = ironrail::processor_name().into_bytes();
    world.broadcast_vec(&mut last, world.size() - 1)?;
    let (hosts, ranks) = ([ironrail::processor_name(), String::from_utf8_lossy(&last).into_owned()], world.size());
    let window_flavour = wanted.iter().any(|measure| measure.needs_window()).then_some(flavour);
    report(Event::Link(Link { channel: channels_used(&world.counters()), hosts, ranks, window_flavour, atomics }))
}

fn channels_used(counters: &BTreeMap<String, u64>) -> String {
    let names = ChannelKind::ALL.iter().map(ChannelKind::to_string);
    names
        .filter(|name| counters.get(&format!("{name}.messages")).is_some_and(|&sent| sent > 0))
        .collect::<Vec<_>>()
        .join("+")
}
