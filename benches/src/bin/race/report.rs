//! Medians, ratios and verdicts, as a table.

use crate::channels::Target;
use crate::plan::{Cell, Plan, Results};
use crate::timed::Failure;

/// Ratios within this much of 1 are noise.
pub const LEVEL: f64 = 0.05;

const CREPT: &str = "CREPT UP";
const FAILED: &str = "FAILED";

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// Our figure over the best peer's, in each round. The best peer is the one against which the median is worst.
pub fn ratios(ours: &[f64], peers: &[Cell]) -> Option<Vec<f64>> {
    let against = |peer: &Vec<f64>| ours.iter().zip(peer).map(|(ours, theirs)| ours / theirs).collect::<Vec<_>>();
    peers.iter().flatten().map(against).max_by(|a, b| median(a).total_cmp(&median(b)))
}

fn verdict(ours: f64, ratio: Option<f64>, target: Option<Target>) -> &'static str {
    match (target, ratio) {
        // The ceilings are those of one instruction set.
        (Some(Target::Instructions { ceiling, .. }), _) if cfg!(target_arch = "x86_64") && ours > ceiling.into() => {
            CREPT
        }
        (Some(Target::Instructions { aim: Some(aim), .. }), _) if ours < aim.into() => "on target",
        (Some(Target::Under(limit)), _) if ours < limit => "on target",
        (Some(Target::Under(_)), _) => "over",
        (Some(Target::Ratio(target)), Some(ratio)) if ratio <= target => "on target",
        (_, Some(ratio)) if ratio < 1.0 - LEVEL => "ahead",
        (_, Some(ratio)) if ratio <= 1.0 + LEVEL => "level",
        (_, Some(_)) => "behind",
        (_, None) => "no peer",
    }
}

/// At least three significant digits.
fn rounded(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize)
}

/// A variant's median, and its ratio to our default.
fn beside(variant: &[f64], ours: &Cell) -> String {
    let ratios = ratios(variant, std::slice::from_ref(ours));
    rounded(median(variant)) + &ratios.map(|ratios| format!(" ({:.2})", median(&ratios))).unwrap_or_default()
}

/// How each row of derived types compares with packing by hand, under the library that does that best.
fn against_packing(plan: &Plan, results: &Results) -> impl Iterator<Item = String> {
    plan.rows.iter().zip(results).filter_map(|(row, cells)| {
        let by_hand = row.by_hand()?;
        let theirs = &results[plan.rows.iter().position(|other| *other == by_hand)?];
        let ratio = median(&ratios(cells[0].as_ref().ok()?, theirs)?);
        Some(format!("our {row} over the best {by_hand}: {ratio:.3}, {}", verdict(0.0, Some(ratio), None)))
    })
}

/// How each row that has a yardstick compares with that.
fn against_yardsticks(plan: &Plan, results: &Results) -> impl Iterator<Item = String> {
    plan.rows.iter().zip(results).filter_map(|(row, cells)| {
        let (yardstick, most) = row.yardstick()?;
        let theirs = &results[plan.rows.iter().position(|other| *other == yardstick)?];
        let ratio = median(&ratios(cells[0].as_ref().ok()?, &theirs[..1])?);
        Some(format!(
            "our {row} over our {yardstick}: {ratio:.3}, {} {most}",
            if ratio <= most { "within" } else { "beyond" }
        ))
    })
}

/// The ratio, its range over the rounds, the target and the verdict.
fn judgement(ours: &Cell, peers: &[Cell], target: Option<Target>) -> [String; 4] {
    let goal = match target {
        Some(Target::Ratio(ratio)) => format!("{ratio:.*}", if ratio < 0.01 { 3 } else { 2 }),
        Some(Target::Under(limit)) => format!("under {limit}"),
        Some(Target::Instructions { aim: Some(aim), .. }) => format!("under {aim}"),
        Some(Target::Instructions { .. } | Target::Reference) | None => String::new(),
    };
    let Ok(ours) = ours else { return [String::new(), String::new(), goal, FAILED.into()] };
    let ratios = ratios(ours, peers);
    let verdict = verdict(median(ours), ratios.as_deref().map(median), target).into();
    let Some(mut ratios) = ratios else { return [String::new(), String::new(), goal, verdict] };
    ratios.sort_by(f64::total_cmp);
    let (least, middle, most) = (ratios[0], median(&ratios), ratios[ratios.len() - 1]);
    let (fine, coarse) = if middle < 0.01 { (4, 4) } else { (3, 2) };
    [format!("{middle:.fine$}"), format!("{least:.coarse$}-{most:.coarse$}"), goal, verdict]
}

pub struct Report {
    title: String,
    /// The heading, then the rows.
    lines: Vec<Vec<String>>,
    notes: Vec<String>,
    /// Whether Ironrail failed on a row, or needs more instructions than it did.
    pub has_failed: bool,
}

impl Report {
    pub fn new(plan: &Plan, results: &Results, mut notes: Vec<String>) -> Report {
        let names = || plan.libraries.iter().map(|library| library.name.as_str());
        let heading = ["row", "unit"].into_iter().chain(names()).chain(["ratio", "range", "target", "verdict"]);
        let (mut lines, mut has_failed) = (vec![heading.map(String::from).collect()], false);
        for (row, cells) in plan.rows.iter().zip(results) {
            let mut line = vec![row.to_string(), row.unit().into()];
            for (column, (name, cell)) in names().zip(cells).enumerate() {
                line.push(match cell {
                    Ok(rounds) if (1..=plan.variants).contains(&column) => beside(rounds, &cells[0]),
                    Ok(rounds) => rounded(median(rounds)),
                    Err(Failure::Failed(_) | Failure::Ended(..)) => "failed".into(),
                    Err(Failure::Absent) => String::new(),
                    Err(Failure::Wrong) => "wrong".into(),
                    Err(Failure::Hung(..)) => "hung".into(),
                });
                let failure = cell.as_ref().err().filter(|failure| !matches!(failure, Failure::Absent));
                has_failed |= failure.is_some() && column <= plan.variants;
                notes.extend(failure.map(|failure| format!("{name} on {row}: {failure}")));
            }
            let mut judgement = judgement(&cells[0], &cells[1 + plan.variants..], plan.channel.target(row));
            has_failed |= judgement[3] == CREPT;
            if cells[0].is_ok() && !row.is_for_peers() {
                judgement[3] = if row.is_limit() { "the machine's" } else { "" }.into();
            }
            line.extend(judgement);
            lines.push(line);
        }
        notes.extend(against_packing(plan, results).chain(against_yardsticks(plan, results)));
        if plan.variants > 0 {
            notes.push("in brackets: a variant's time over that of our defaults".into());
        }
        let place = plan.channel.description();
        Report { title: format!("{place}. Medians; interleaved rounds: {}.", plan.rounds), lines, notes, has_failed }
    }

    pub fn text(&self) -> String {
        self.render(&self.lines, ["", "  ", ""])
    }

    pub fn markdown(&self) -> String {
        let mut lines = self.lines.clone();
        let rule = (0..lines[0].len()).map(|column| if self.is_numeric(column) { "--:" } else { "---" }.into());
        lines.insert(1, rule.collect());
        self.render(&lines, ["| ", " | ", " |"])
    }

    fn is_numeric(&self, column: usize) -> bool {
        (2..self.lines[0].len() - 1).contains(&column)
    }

    fn render(&self, lines: &[Vec<String>], [before, between, after]: [&str; 3]) -> String {
        let pad = |(column, text): (usize, &String)| {
            let width = lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
            if self.is_numeric(column) { format!("{text:>width$}") } else { format!("{text:<width$}") }
        };
        let mut page = format!("{}\n\n", self.title);
        for line in lines {
            let cells: Vec<_> = line.iter().enumerate().map(pad).collect();
            page += format!("{before}{}{after}", cells.join(between)).trim_end();
            page += "\n";
        }
        if !self.notes.is_empty() {
            page += "\n";
            page.extend(self.notes.iter().map(|note| format!("- {note}\n")));
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed() -> Cell {
        Err(Failure::Failed(String::new()))
    }

    #[test]
    fn the_ratio_pairs_rounds_and_takes_the_best_peer() {
        // The ratio of the medians would be 1.
        let cells = [Ok(vec![1.0, 4.0, 5.0]), Ok(vec![9.0, 9.0, 9.0]), failed(), Ok(vec![2.0, 8.0, 4.0])];
        assert_eq!(
            judgement(&cells[0], &cells[1..], Some(Target::Ratio(0.4))),
            ["0.500", "0.50-1.25", "0.40", "ahead"]
        );
    }

    #[test]
    fn a_variant_is_paired_with_our_default() {
        assert_eq!(beside(&[2.0, 8.0, 4.0], &Ok(vec![1.0, 4.0, 5.0])), "4.00 (2.00)");
        assert_eq!(beside(&[2.0], &failed()), "2.00");
    }

    #[test]
    fn a_missing_figure_is_never_a_win() {
        assert_eq!(judgement(&failed(), &[Ok(vec![1.0])], None)[3], "FAILED");
        assert_eq!(judgement(&Ok(vec![1.0]), &[failed()], Some(Target::Ratio(0.9)))[3], "no peer");
    }

    #[test]
    fn verdicts_change_at_their_bounds() {
        for (ratio, expected) in
            [(0.8, "on target"), (0.81, "ahead"), (0.96, "level"), (1.05, "level"), (1.06, "behind")]
        {
            assert_eq!(verdict(1.0, Some(ratio), Some(Target::Ratio(0.8))), expected);
        }
        assert_eq!([9.9, 10.0].map(|ours| verdict(ours, Some(0.1), Some(Target::Under(10.0)))), ["on target", "over"]);
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn instructions_may_miss_their_aim_but_not_creep_up() {
        let target = Some(Target::Instructions { aim: Some(100), ceiling: 120 });
        assert_eq!([99.0, 120.0, 121.0].map(|ours| verdict(ours, Some(0.5), target)), ["on target", "ahead", CREPT]);
    }

    #[test]
    fn figures_keep_three_digits() {
        assert_eq!([0.04912, 1.846, 25436.4].map(rounded), ["0.0491", "1.85", "25436"]);
    }
}
