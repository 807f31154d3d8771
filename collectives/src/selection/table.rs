//! Tuning tables: which algorithm was quickest, by collective, team and size.
//!
//! ```text
//! ironrail-tuning 1
//! # collective  ranks  hosts  up to  algorithm
//! allreduce     8      2      4096   hierarchical
//! allreduce     8      2      any    rabenseifner
//! ```

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use crate::{Algorithm, Kind};

const MAGIC: &str = "ironrail-tuning";
/// The format that is written. Every earlier one stays readable.
const VERSION: u32 = 1;
const MOST_RULES: usize = 4096;
const LONGEST_FILE: u64 = 1 << 20;

/// One line of a [`Table`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The collective.
    pub kind: Kind,
    /// The size of the team that was measured.
    pub ranks: u32,
    /// The number of its hosts.
    pub hosts: u32,
    /// The longest message, vector or block that it is for, in bytes. `usize::MAX` stands for any.
    pub up_to: usize,
    /// What to use.
    pub algorithm: Algorithm,
}

/// Rules, in any order. It is displayed in the form in which it is read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    /// No two have the same collective, team and limit.
    pub rules: Vec<Rule>,
}

impl Table {
    /// Reads a file. The error names it, and the line that is wrong.
    pub fn load(path: &Path) -> Result<Table, String> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(LONGEST_FILE + 1).read_to_end(&mut bytes));
        let table = match read {
            Err(cause) => Err(format!("cannot be read: {cause}")),
            Ok(len) if len as u64 > LONGEST_FILE => Err("is longer than 1 MiB".into()),
            Ok(_) if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") => {
                Err("is in UTF-16; save it as UTF-8".into())
            }
            Ok(_) => String::from_utf8_lossy(&bytes).parse().map_err(|problem| format!("is wrong in {problem}")),
        };
        table.map_err(|problem| format!("the tuning table {} {problem}", path.display()))
    }

    /// Looks among the teams that, as this one, have one host or several, and are within a factor of 2 of its size.
    pub(crate) fn find(&self, kind: Kind, ranks: u32, hosts: u32, bytes: usize) -> Option<Algorithm> {
        let is_alike = |rule: &&Rule| {
            rule.kind == kind
                && (rule.hosts == 1) == (hosts == 1)
                && rule.ranks.abs_diff(ranks) <= rule.ranks.min(ranks)
        };
        let distance = |rule: &Rule| (rule.ranks.abs_diff(ranks), rule.hosts.abs_diff(hosts), rule.ranks, rule.hosts);
        let nearest = self.rules.iter().filter(is_alike).map(distance).min()?;
        let fitting =
            self.rules.iter().filter(is_alike).filter(|rule| distance(rule) == nearest && bytes <= rule.up_to);
        fitting.min_by_key(|rule| rule.up_to).map(|rule| rule.algorithm)
    }
}

impl FromStr for Table {
    /// Starts with the line's number.
    type Err = String;

    fn from_str(text: &str) -> Result<Table, String> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let words = |line: &'_ str| line.split('#').next().unwrap_or("").split_whitespace().map(String::from).collect();
        let mut lines =
            (1..).zip(text.split(['\n', '\r']).map(words)).filter(|(_, words): &(_, Vec<_>)| !words.is_empty());
        let (number, first) = lines.next().unwrap_or((1, Vec::new()));
        check_header(&first).map_err(|problem| format!("line {number}: {problem}"))?;
        let mut table = Table::default();
        for (number, words) in lines {
            table.add(&words).map_err(|problem| format!("line {number}: {problem}"))?;
        }
        Ok(table)
    }
}

fn check_header(words: &[String]) -> Result<(), String> {
    match words {
        [magic, version] if magic.eq_ignore_ascii_case(MAGIC) => match version.parse() {
            Ok(1..=VERSION) => Ok(()),
            _ => {
                Err(format!("its version is {version:?}, and this Ironrail reads {VERSION}; run `ironrail tune` again"))
            }
        },
        _ => Err(format!("a table starts with \"{MAGIC} {VERSION}\"; `ironrail tune` makes one")),
    }
}

impl Table {
    fn add(&mut self, words: &[String]) -> Result<(), String> {
        let [kind, ranks, hosts, up_to, algorithm] = words else {
            let count = words.len();
            return Err(format!(
                "it has {count} words, and a rule has 5: collective, ranks, hosts, size and algorithm"
            ));
        };
        let count = |what, word: &str| {
            word.parse().ok().filter(|&count| count > 0).ok_or_else(|| format!("{word:?} is not a number of {what}"))
        };
        let (kind, ranks, hosts) = (Kind::parse(kind)?, count("ranks", ranks)?, count("hosts", hosts)?);
        if hosts > ranks {
            return Err(format!("{ranks} ranks cannot fill {hosts} hosts; the ranks come first"));
        }
        let up_to = size(up_to).ok_or_else(|| format!("{up_to:?} is not a size, such as 4096, 64K or any"))?;
        let rule = Rule { kind, ranks, hosts, up_to, algorithm: kind.algorithm(algorithm)? };
        if self.rules.iter().any(|&other| Rule { algorithm: rule.algorithm, ..other } == rule) {
            return Err("an earlier line has the same collective, ranks, hosts and size; remove one".into());
        } else if self.rules.len() == MOST_RULES {
            return Err(format!("a table can have {MOST_RULES} rules"));
        }
        self.rules.push(rule);
        Ok(())
    }
}

fn size(word: &str) -> Option<usize> {
    let word = word.to_ascii_lowercase();
    let (digits, unit) = word.split_at(word.find(|c: char| !c.is_ascii_digit()).unwrap_or(word.len()));
    let shift = match unit {
        "any" if digits.is_empty() => return Some(usize::MAX),
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    digits.parse::<usize>().ok()?.checked_mul(1 << shift)
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{MAGIC} {VERSION}\n\n{:<14} {:>7} {:>6} {:>10}  algorithm",
            "# collective", "ranks", "hosts", "up to"
        )?;
        for &Rule { kind, ranks, hosts, up_to, algorithm } in &self.rules {
            let up_to = if up_to == usize::MAX { "any".into() } else { up_to.to_string() };
            writeln!(f, "{kind:<14} {ranks:>7} {hosts:>6} {up_to:>10}  {algorithm}")?;
        }
        Ok(())
    }
}
