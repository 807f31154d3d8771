//! The measurements, which both ranks run.

mod batches;
mod messages;
mod overlap;
mod payload;
mod windows;

use std::collections::BTreeMap;
use std::time::Duration;

use clap::ValueEnum;
use ironrail::Communicator;
use ironrail_bootstrap::ChannelKind;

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
}

impl Measure {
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
    let (mine, other) = (ironrail::processor_name(), 1 - world.rank());
    let (theirs, _) = world.scope(|scope| {
        scope.send(&mine, other, TAG)?;
        world.receive_vec::<u8>(other, TAG)
    })?;
    let hosts = [mine, String::from_utf8_lossy(&theirs).into_owned()];
    let window_flavour = wanted.iter().any(|measure| measure.needs_window()).then_some(flavour);
    report(Event::Link(Link { channel: channels_used(&world.counters()), hosts, window_flavour, atomics }))
}

fn channels_used(counters: &BTreeMap<String, u64>) -> String {
    let names = ChannelKind::ALL.iter().map(ChannelKind::to_string);
    names
        .filter(|name| counters.get(&format!("{name}.messages")).is_some_and(|&sent| sent > 0))
        .collect::<Vec<_>>()
        .join("+")
}
