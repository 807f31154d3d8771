//! Going through a trace's events, with progress shown on a terminal.

use std::ops::Range;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ironrail_trace::{Event, Events, Habit, Trace};

/// The bar moves after so many bytes of a file.
const STRIDE: u64 = 1 << 20;

pub struct Progress(ProgressBar);

/// One thread's events.
pub struct Scan<'a> {
    events: Events<'a>,
    progress: &'a Progress,
    shown: u64,
}

impl Progress {
    /// For going through the trace so many times.
    pub fn new(trace: &Trace, passes: u64) -> Progress {
        let style = ProgressStyle::with_template("reading the trace [{bar:30}] {percent}% {elapsed}");
        let style = style.expect("the template is valid").progress_chars("=> ");
        Progress(ProgressBar::new(trace.bytes() * passes).with_style(style).with_finish(ProgressFinish::AndClear))
    }

    pub fn scan<'a>(&'a self, events: Events<'a>) -> Scan<'a> {
        Scan { events, progress: self, shown: 0 }
    }
}

impl Scan<'_> {
    #[inline]
    pub fn read(&mut self) -> Result<Option<&Event>, String> {
        if self.events.position() - self.shown >= STRIDE {
            self.show();
        }
        self.events.read()
    }

    fn show(&mut self) {
        let position = self.events.position();
        self.progress.0.inc(position - std::mem::replace(&mut self.shown, position));
    }
}

impl Drop for Scan<'_> {
    fn drop(&mut self) {
        self.show();
    }
}

/// The part of an event that is in a window of time.
#[inline]
pub fn within(event: &Event, window: &Range<u64>) -> Option<Range<u64>> {
    let end = event.start + event.duration;
    (event.start < window.end && end >= window.start).then(|| event.start.max(window.start)..end.min(window.end))
}

/// The ranks in the job of a communicator's members.
pub fn members(habit: &Habit) -> Vec<u32> {
    habit.members.iter().cloned().flatten().collect()
}
