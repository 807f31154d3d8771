//! One rank's part in a collective, as a list of steps.

use ironrail_transport::Rank;

/// A piece of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    /// The block that belongs to a rank.
    Block(u32),
}

/// Memory that a step uses. Each call binds places to addresses anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Never written. When a call works in place, it is the same memory as the output.
    Input(Part),
    Output(Part),
    /// A numbered slot of scratch memory, holding as much as that part does.
    Scratch(u32, Part),
}

impl Place {
    pub const INPUT: Place = Place::Input(Part::Whole);
    pub const OUTPUT: Place = Place::Output(Part::Whole);

    pub const fn scratch(slot: u32) -> Place {
        Place::Scratch(slot, Part::Whole)
    }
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
    slots: u32,
    relays: bool,
    /// While building: whether transfers have started since the last wait.
    in_round: bool,
}

impl Schedule {
    #[inline]
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The number of scratch slots that the steps use.
    #[inline]
    pub fn slots(&self) -> usize {
        self.slots as usize
    }

    /// Whether ranks pass on or combine what they receive. A short message is then an error, as its receiver would
    /// spread bytes that nobody sent.
    #[inline]
    pub fn relays(&self) -> bool {
        self.relays
    }

    pub fn set_relays(&mut self, relays: bool) {
        self.relays = relays;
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
        if let Place::Scratch(slot, _) = place {
            self.slots = self.slots.max(slot + 1);
        }
    }
}
