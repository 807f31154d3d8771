//! The measurements, which both ranks run.

mod batches;
mod messages;
mod overlap;
mod payload;

use std::collections::BTreeMap;
use std::time::Duration;

use clap::ValueEnum;
use ironrail::Communicator;
use ironrail_bootstrap::ChannelKind;

use self::overlap::Side;
use super::Error;
use super::present::Event;
use super::report::{Link, Row};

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
}

impl Measure {
    fn run(self, world: &Communicator, time: Duration, row: &mut Row) -> Result<(), Error> {
        match self {
            Measure::Latency => row.latency_us = Some(messages::latency(world, row.bytes, time)?),
            Measure::Bandwidth => row.stream = Some(messages::stream(world, row.bytes, time)?),
            Measure::Overlap => {
                row.sender_overlap = overlap::at(Side::Sender, world, row.bytes, time / 2)?;
                row.receiver_overlap = overlap::at(Side::Receiver, world, row.bytes, time / 2)?;
            }
        }
        Ok(())
    }
}

/// Spends about `time` on each size. Only rank 0's events hold the real figures.
pub fn all(
    world: &Communicator,
    wanted: &[Measure],
    sizes: &[usize],
    time: Duration,
    report: &mut dyn FnMut(Event) -> Result<(), Error>,
) -> Result<(), Error> {
    let measures: Vec<_> = Measure::value_variants().iter().filter(|measure| wanted.contains(measure)).collect();
    for &bytes in sizes {
        let mut row = Row { bytes, ..Row::default() };
        for measure in &measures {
            measure.run(world, time / measures.len() as u32, &mut row)?;
        }
        report(Event::Row(row))?;
    }
    let (mine, other) = (ironrail::processor_name(), 1 - world.rank());
    let (theirs, _) = world.scope(|scope| {
        scope.send(&mine, other, TAG)?;
        world.receive_vec::<u8>(other, TAG)
    })?;
    let hosts = [mine, String::from_utf8_lossy(&theirs).into_owned()];
    report(Event::Link(Link { channel: channels_used(&world.counters()), hosts }))
}

fn channels_used(counters: &BTreeMap<String, u64>) -> String {
    let names = ChannelKind::ALL.iter().map(ChannelKind::to_string);
    names
        .filter(|name| counters.get(&format!("{name}.messages")).is_some_and(|&sent| sent > 0))
        .collect::<Vec<_>>()
        .join("+")
}
