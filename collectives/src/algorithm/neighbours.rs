//! The neighbourhood collectives: one round of direct messages.

use crate::Neighbours;
use crate::schedule::{Part, Place, Schedule};

pub(super) fn build(steps: &mut Schedule, neighbours: &Neighbours) {
    // Messages between two ranks match in order, and on a grid the first of a pair to arrive was sent downwards.
    for block in (0..neighbours.sources.len()).map(|block| block ^ usize::from(neighbours.is_grid)) {
        if let Some(source) = neighbours.sources[block] {
            steps.receive(source.0, Place::Output(Part::Block(block as u32)));
        }
    }
    for (block, destination) in (0..).zip(&neighbours.destinations) {
        if let Some(destination) = destination {
            steps.send(destination.0, Place::Input(Part::Block(block)));
        }
    }
}
