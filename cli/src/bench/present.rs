//! Shows progress while the figures come in, and writes them out at the end.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::{Deserialize, Serialize};

use super::Error;
use super::output::Outputs;
use super::report::{Link, Report, Row};
use super::sizes::label;

/// A piece of the results.
#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    Row(Row),
    /// Comes last, when it is known which channel carried the messages.
    Link(Link),
}

pub struct Presenter {
    outputs: Outputs,
    sizes: Vec<usize>,
    /// On standard error, and only if that is a terminal.
    bar: ProgressBar,
    rows: Vec<Row>,
    link: Option<Link>,
}

impl Presenter {
    pub fn new(outputs: Outputs, sizes: &[usize]) -> Presenter {
        let style = ProgressStyle::with_template("measuring {msg:>8} [{bar:30}] {pos}/{len} {elapsed}");
        let style = style.expect("the template is valid").progress_chars("=> ");
        let bar = ProgressBar::new(sizes.len() as u64).with_style(style).with_finish(ProgressFinish::AndClear);
        let presenter = Presenter { outputs, sizes: sizes.to_vec(), bar, rows: Vec::new(), link: None };
        presenter.draw();
        presenter
    }

    pub fn show(&mut self, event: Event) {
        match event {
            Event::Row(row) => self.rows.push(row),
            Event::Link(link) => self.link = Some(link),
        }
        self.draw();
    }

    pub fn finish(self) -> Result<(), Error> {
        self.outputs.write(&Report::new(self.link.ok_or(Error::Incomplete)?, self.rows))
    }

    /// The bar moves only between sizes: a thread that animated it would disturb the measurement.
    fn draw(&self) {
        match self.sizes.get(self.rows.len()) {
            Some(&next) => {
                self.bar.set_message(label(next));
                self.bar.set_position(self.rows.len() as u64);
            }
            None => self.bar.finish_and_clear(),
        }
    }
}
