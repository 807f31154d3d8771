//! The control sequence: a program's collectives in order. `docs/sdn.md` describes its JSON.

mod check;
mod fold;
mod order;

use std::io::{self, Write};
use std::net::IpAddr;

use ironrail_trace::Form;
pub use order::of;
use serde::{Deserialize, Serialize};
use serde_json::json;

const FORMAT: &str = "ironrail-sequence";
const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sequence {
    format: String,
    version: u32,
    pub communicators: Vec<Communicator>,
    pub steps: Vec<Step>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Communicator {
    #[serde(default)]
    pub name: String,
    /// In the order of their ranks in it.
    pub members: Vec<Member>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Member {
    /// In the job.
    pub rank: u32,
    pub host: String,
    #[serde(default)]
    pub addresses: Vec<IpAddr>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Step {
    Collective(Collective),
    /// On communicators that have no member in common.
    Concurrent(Vec<Collective>),
    Loop {
        times: u64,
        steps: Vec<Step>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Collective {
    pub kind: String,
    /// An index of [`Sequence::communicators`].
    pub communicator: usize,
    pub root: Option<u32>,
    /// Of the message, the vector or a block. Where there are flows, of all those.
    pub bytes: u64,
    pub algorithm: String,
    #[serde(default)]
    pub form: Form,
    /// Whether the component sees it, and so tells the controller.
    pub announced: bool,
    /// The sender, the receiver and the bytes, where they do not follow from the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flows: Option<Vec<(u32, u32, u64)>>,
}

impl Sequence {
    /// With a line for each member and each collective.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Sequence { format, version, communicators, steps } = self;
        write!(out, "{{\n  \"format\": {},\n  \"version\": {version},\n  \"communicators\": ", json!(format))?;
        list(out, 1, communicators, |out, Communicator { name, members }| {
            write!(out, "{{\"name\": {}, \"members\": ", json!(name))?;
            list(out, 2, members, |out, member| Ok(serde_json::to_writer(out, member)?))?;
            write!(out, "}}")
        })?;
        write!(out, ",\n  \"steps\": ")?;
        write_steps(out, 1, steps)?;
        writeln!(out, "\n}}")
    }
}

fn write_steps(out: &mut dyn Write, depth: usize, steps: &[Step]) -> io::Result<()> {
    let write_one = |out: &mut dyn Write, collective: &Collective| Ok(serde_json::to_writer(out, collective)?);
    list(out, depth, steps, |out, step| {
        match step {
            Step::Collective(one) => write!(out, "{{\"collective\": ").and_then(|()| write_one(out, one))?,
            Step::Concurrent(all) => {
                write!(out, "{{\"concurrent\": ").and_then(|()| list(out, depth + 1, all, write_one))?
            }
            Step::Loop { times, steps } => {
                write!(out, "{{\"loop\": {{\"times\": {times}, \"steps\": ")?;
                write_steps(out, depth + 1, steps).and_then(|()| write!(out, "}}"))?;
            }
        }
        write!(out, "}}")
    })
}

fn list<T>(
    out: &mut dyn Write,
    depth: usize,
    items: &[T],
    write_item: impl Fn(&mut dyn Write, &T) -> io::Result<()>,
) -> io::Result<()> {
    let indent = "  ".repeat(depth);
    write!(out, "[")?;
    for (index, item) in items.iter().enumerate() {
        write!(out, "{}\n  {indent}", if index == 0 { "" } else { "," })?;
        write_item(out, item)?;
    }
    write!(out, "\n{indent}]")
}
