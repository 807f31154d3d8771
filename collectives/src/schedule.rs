//! One rank's part in a collective, as a list of steps.

use std::ops::Range;

use ironrail_transport::Rank;

use crate::algorithm::Seat;

/// A piece of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    /// The block that belongs to a rank, or one of the [pieces](Schedule::cut_into) of a vector.
    Block(u32),
    /// So many blocks from this one on, where blocks follow each other.
    Run(u32, u32),
}

impl Part {
    pub fn of(blocks: Range<u32>) -> Part {
        Part::Run(blocks.start, blocks.end - blocks.start)
    }

    /// `None` for the whole.
    #[inline]
    pub fn blocks(self) -> Option<Range<usize>> {
        match self {
            Part::Whole => None,
            Part::Block(block) => Some(block as usize..block as usize + 1),
            Part::Run(first, count) => Some(first as usize..(first + count) as usize),
        }
    }
}

/// Memory that a step uses. Each call binds places to addresses anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Never written. When a call works in place, it is the same memory as the output.
    Input(Part),
    Output(Part),
    /// A numbered slot of scratch memory, holding as much as that part does. Where blocks are only moved, a slot holds
    /// one, and a run goes on into the next slots.
    Scratch(u32, Part),
    /// A part of a slot that is laid out as the whole vector is.
    Mirror(u32, Part),
}

impl Place {
    pub const INPUT: Place = Place::Input(Part::Whole);
    pub const OUTPUT: Place = Place::Output(Part::Whole);

    pub const fn scratch(slot: u32) -> Place {
        Place::Scratch(slot, Part::Whole)
    }

    /// A part of this place, which is a whole.
    pub const fn part(self, part: Part) -> Place {
        match self {
            Place::Input(_) => Place::Input(part),
            Place::Output(_) => Place::Output(part),
            Place::Scratch(slot, _) | Place::Mirror(slot, _) => Place::Mirror(slot, part),
        }
    }
}

/// The scratch memory that a schedule uses.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    pub slots: usize,
    /// The most blocks in one of them. It is `usize::MAX` for the whole.
    pub widest: usize,
    /// The slots, where each holds one block.
    pub blocks: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Starts a send.
    Send {
        to: Rank,
        from: Place,
    },
    /// Starts a receive. If it is the `last` transfer of its round, a blocking run may wait for it there and then.
    Receive {
        from: Rank,
        into: Place,
        last: bool,
    },
    /// Ends a round: waits for everything started.
    Wait,
    Copy {
        from: Place,
        into: Place,
    },
    /// `into = left op right`, where `left` stands for the lower ranks.
    Reduce {
        left: Place,
        right: Place,
        into: Place,
    },
}

/// The steps of one rank. Ranks are plain numbers here, as algorithms do arithmetic on them.
#[derive(Debug, Default)]
pub(crate) struct Schedule {
    steps: Vec<Step>,
    needs: Needs,
    pieces: u32,
    is_strict: bool,
    /// Whether each block starts where the last one ends, so that several can be one message.
    has_runs: bool,
    /// While building: whether transfers have started since the last wait.
    in_round: bool,
}

impl Schedule {
    pub fn new(is_strict: bool, has_runs: bool) -> Schedule {
        Schedule { is_strict, has_runs, pieces: 1, ..Schedule::default() }
    }

    #[inline]
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    #[inline]
    pub fn needs(&self) -> Needs {
        self.needs
    }

    /// Into how many even blocks a vector or a message is cut.
    #[inline]
    pub fn pieces(&self) -> usize {
        self.pieces as usize
    }

    pub fn cut_into(&mut self, pieces: u32) {
        self.pieces = pieces;
    }

    /// Whether a short message is an error, and a rank that has failed tells its receivers. That is so where ranks pass on or
    /// combine what they receive, or would in another algorithm, since they would spread bytes that nobody sent.
    #[inline]
    pub fn is_strict(&self) -> bool {
        self.is_strict
    }

    /// Adds the rounds of an algorithm that these ranks run by themselves, if `me` is one of them. It sees them numbered
    /// from 0.
    pub fn among(&mut self, ranks: &[u32], me: u32, build: impl FnOnce(&mut Schedule, Seat)) {
        let Some(place) = ranks.iter().position(|&rank| rank == me) else { return };
        self.wait();
        let start = self.steps.len();
        build(self, Seat { me: place as u32, size: ranks.len() as u32 });
        self.wait();
        for step in &mut self.steps[start..] {
            if let Step::Send { to: rank, .. } | Step::Receive { from: rank, .. } = step {
                rank.0 = ranks[rank.0 as usize];
            }
        }
    }

    /// Sends blocks of a whole, in as few messages as it can.
    pub fn send_blocks(&mut self, to: u32, whole: Place, blocks: impl IntoIterator<Item = u32>) {
        self.parts(blocks).into_iter().for_each(|part| self.send(to, whole.part(part)));
    }

    /// Receives what [`Self::send_blocks`] sends for the same list.
    pub fn receive_blocks(&mut self, from: u32, whole: Place, blocks: impl IntoIterator<Item = u32>) {
        self.parts(blocks).into_iter().for_each(|part| self.receive(from, whole.part(part)));
    }

    fn parts(&self, blocks: impl IntoIterator<Item = u32>) -> Vec<Part> {
        let mut parts = Vec::new();
        for block in blocks {
            match parts.last_mut() {
                Some(Part::Run(first, count)) if *first + *count == block => *count += 1,
                _ => parts.push(if self.has_runs { Part::Run(block, 1) } else { Part::Block(block) }),
            }
        }
        parts
    }

    pub fn send(&mut self, to: u32, from: Place) {
        self.in_round = true;
        self.steps.push(Step::Send { to: Rank(to), from });
    }

    pub fn receive(&mut self, from: u32, into: Place) {
        self.in_round = true;
        self.reserve(into);
        self.steps.push(Step::Receive { from: Rank(from), into, last: false });
    }

    pub fn wait(&mut self) {
        if let Some(Step::Receive { last, .. }) = self.steps.last_mut() {
            *last = true;
        }
        if std::mem::take(&mut self.in_round) {
            self.steps.push(Step::Wait);
        }
    }

    pub fn copy(&mut self, from: Place, into: Place) {
        if from != into {
            self.reserve(into);
            self.steps.push(Step::Copy { from, into });
        }
    }

    /// Ends the round first, so that a user's operation that panics leaves no transfer behind.
    ///
    /// A user's operation can only write over its right operand. So where `into` may be the same memory as `left`,
    /// `right` must be a scratch slot that is not needed afterwards.
    pub fn reduce(&mut self, left: Place, right: Place, into: Place) {
        self.wait();
        self.reserve(into);
        self.steps.push(Step::Reduce { left, right, into });
    }

    fn reserve(&mut self, place: Place) {
        let (slot, blocks) = match place {
            Place::Scratch(slot, part) => (slot as usize, part.blocks().map(|blocks| blocks.len())),
            Place::Mirror(slot, _) => (slot as usize, None),
            Place::Input(_) | Place::Output(_) => return,
        };
        self.needs.slots = self.needs.slots.max(slot + 1);
        self.needs.widest = self.needs.widest.max(blocks.unwrap_or(usize::MAX));
        self.needs.blocks = self.needs.blocks.max(slot + blocks.unwrap_or(1));
    }
}
