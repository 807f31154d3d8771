//! A report's tables, which the text and the page share, and the text.

use std::cmp::Reverse;
use std::fmt::Write;

use ironrail_trace::Call;

use super::tally::{Groups, Tally};
use crate::markup::plain;
use crate::units::{bytes, share, time};

/// A table of ranks, pairs or communicators lists at most so many.
const MOST_ROWS: usize = 32;
/// The matrix has at most so many columns as text.
const MOST_COLUMNS: u32 = 8;

pub struct Table {
    pub title: String,
    /// The first is the heading.
    pub rows: Vec<Vec<String>>,
    /// So many columns hold names, and the others numbers.
    pub names: usize,
}

impl Table {
    fn new<const N: usize>(
        title: &str,
        heading: [&str; N],
        names: usize,
        rows: Vec<[String; N]>,
        most: usize,
    ) -> Table {
        let part = if rows.len() > most { format!(": the top {most} of {}", rows.len()) } else { String::new() };
        let rows = [heading.map(String::from)].into_iter().chain(rows.into_iter().take(most)).map(Vec::from).collect();
        Table { title: format!("{title}{part}"), rows, names }
    }

    fn text(&self) -> String {
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let (widths, mut text) = (Vec::from_iter((0..self.rows[0].len()).map(width)), format!("{}\n", self.title));
        for row in &self.rows {
            for (column, (cell, &width)) in row.iter().map(|cell| plain(cell)).zip(&widths).enumerate() {
                _ = if column < self.names {
                    write!(text, "  {cell:width$}")
                } else {
                    write!(text, "  {cell:>width$}")
                };
            }
            text.push('\n');
        }
        text + "\n"
    }
}

fn total(amounts: impl Iterator<Item = u64>) -> u64 {
    amounts.fold(0, u64::saturating_add)
}

pub fn program<'a>(tally: &Tally<'a>) -> &'a str {
    &tally.trace.ranks[0].identity.program
}

pub fn summary(tally: &Tally) -> String {
    let (life, calls) = (total(tally.ranks.iter().map(|it| it.life)), total(tally.calls.iter().map(|it| it.count)));
    format!(
        "{} ranks made {calls} calls in {}. They spent {} of their time in MPI, and {} waiting for each other.",
        tally.trace.size,
        time(tally.window.end - tally.window.start),
        share(total(tally.ranks.iter().map(|it| it.in_mpi())), life),
        share(total(tally.ranks.iter().map(|it| it.waiting())), life),
    )
}

/// Those that have rows.
pub fn all(tally: &Tally) -> impl Iterator<Item = Table> {
    [calls(tally), ranks(tally), collectives(tally), pairs(tally)].into_iter().filter(|table| table.rows.len() > 1)
}

fn calls(tally: &Tally) -> Table {
    let mut used: Vec<_> = Call::ALL.iter().zip(&tally.calls).filter(|(_, sums)| sums.count > 0).collect();
    used.sort_by_key(|(_, sums)| Reverse(sums.time));
    let whole = total(used.iter().map(|(_, sums)| sums.time));
    let rows = used.into_iter().map(|(call, sums)| {
        let [all, mean, longest] = [sums.time, sums.time / sums.count, sums.longest].map(time);
        [
            call.name().into(),
            sums.count.to_string(),
            sums.bytes.to_string(),
            all,
            share(sums.time, whole),
            mean,
            longest,
        ]
    });
    let heading = ["call", "count", "bytes", "time", "share", "mean", "longest"];
    Table::new("Calls, over all ranks", heading, 1, rows.collect(), usize::MAX)
}

fn ranks(tally: &Tally) -> Table {
    let mut ranks: Vec<_> = tally.trace.ranks.iter().map(|rank| &rank.identity).zip(&tally.ranks).collect();
    if ranks.len() > MOST_ROWS {
        ranks.sort_by_key(|(_, sums)| Reverse(sums.waiting()));
    }
    let rows = ranks.into_iter().map(|(who, sums)| {
        let [outside, inside, waiting] =
            [sums.life.saturating_sub(sums.in_mpi()), sums.in_mpi(), sums.waiting()].map(time);
        [who.rank.to_string(), who.host.clone(), outside, inside, waiting, share(sums.waiting(), sums.life)]
    });
    let heading = ["rank", "host", "outside MPI", "in MPI", "waiting", "share"];
    Table::new("Waiting, by rank", heading, 2, rows.collect(), MOST_ROWS)
}

fn collectives(tally: &Tally) -> Table {
    let mut used: Vec<_> = tally.collectives.iter().collect();
    used.sort_by_key(|(_, [_, time])| Reverse(time));
    let rows = used.into_iter().map(|(names, &[calls, spent])| {
        let [communicator, kind, algorithm] = names.clone();
        [communicator, kind, algorithm, calls.to_string(), time(spent)]
    });
    let heading = ["communicator", "collective", "algorithm", "count", "time"];
    Table::new("Collectives, over all ranks", heading, 3, rows.collect(), MOST_ROWS)
}

fn pairs(tally: &Tally) -> Table {
    let mut pairs: Vec<_> = tally.matrix.iter().filter(|_| tally.trace.size > MOST_COLUMNS).collect();
    pairs.sort_by_key(|&(_, sent)| Reverse(sent));
    let rows = pairs.into_iter().map(|((from, to), &sent)| [from.to_string(), to.to_string(), bytes(sent)]);
    Table::new("Pairs of ranks", ["from", "to", "sent"], 0, rows.collect(), 10)
}

fn matrix(tally: &Tally) -> Table {
    let groups = Groups::at_most(MOST_COLUMNS, tally.trace.size);
    let heading = [String::new()].into_iter().chain((0..groups.count()).map(|to| groups.label(to))).collect();
    let row = |(from, cells): (usize, Vec<u64>)| {
        [groups.label(from)].into_iter().chain(cells.iter().map(u64::to_string)).collect()
    };
    let rows = [heading].into_iter().chain(tally.matrix_of(groups).into_iter().enumerate().map(row)).collect();
    Table { title: "Bytes from the row's ranks to the column's".into(), rows, names: 1 }
}

pub fn text(tally: &Tally) -> String {
    let tables: String = all(tally).chain([matrix(tally)]).map(|table| table.text()).collect();
    format!("{}: {}\n\n{tables}", plain(program(tally)), summary(tally))
}
