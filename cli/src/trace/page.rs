//! The report as one HTML page, with no script and nothing to fetch.

use std::fmt::{self, Write};

use ironrail_trace::Activity;

use super::tables::{self, Table};
use super::tally::{COLUMNS, Groups, Tally, Times};
use crate::markup::Escaped;
use crate::units::{bytes, share, time};

/// In pixels: the room for labels, a column of the timeline, and the side of the heat map.
const MARGIN: usize = 56;
const COLUMN: usize = 2;
const HEAT_SIDE: usize = 320;
const MOST_CELLS: u32 = 64;

fn legend(activity: Activity) -> &'static str {
    match activity {
        Activity::Sending => "sending or starting",
        Activity::Receiving => "waiting for messages",
        Activity::Collective => "in collectives",
        Activity::Synchronising => "waiting on windows",
        Activity::File => "in file calls",
    }
}

pub fn html(tally: &Tally) -> String {
    let mut page = String::new();
    write_page(&mut page, tally).expect("a string takes everything");
    page
}

fn write_page(page: &mut String, tally: &Tally) -> fmt::Result {
    let (program, style) = (Escaped(tables::program(tally)), include_str!("page.css"));
    writeln!(
        page,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>Trace of {program}</title>\n<style>\n{style}</style>\n<h1>Trace of {program}</h1>\n<p>{}</p>",
        tables::summary(tally)
    )?;
    super::gaps(tally.trace).try_for_each(|gap| writeln!(page, "<p class=\"gap\">Note: {}.</p>", Escaped(&gap)))?;
    timeline(page, tally)?;
    page.push_str("<div class=\"tiles\">\n");
    heat_map(page, tally)?;
    tables::all(tally).try_for_each(|it| table(page, &it))?;
    page.write_str("</div>\n</html>\n")
}

fn timeline(page: &mut String, tally: &Tally) -> fmt::Result {
    page.push_str("<h2>Timeline</h2>\n<p>");
    let keys = Activity::ALL.map(|activity| (format!("a{}", activity as usize), legend(activity)));
    for (class, text) in [("idle".into(), "outside MPI")].into_iter().chain(keys) {
        let swatch = format!("<svg viewBox=\"0 0 1 1\"><rect class=\"{class}\" width=\"1\" height=\"1\"/></svg>");
        write!(page, "<span class=\"key\">{swatch}{text}</span> ")?;
    }
    let (rows, width) = (tally.rows.count(), COLUMNS * COLUMN);
    let pitch = (320 / rows).clamp(12, 32);
    let (bottom, height) = (rows * pitch, pitch - 2);
    writeln!(
        page,
        "</p>\n<svg class=\"timeline\" role=\"img\" aria-label=\"What each rank does over time\" viewBox=\"-{MARGIN} 0 {} {}\">",
        width + MARGIN + 2,
        bottom + 22
    )?;
    for (row, columns) in tally.timeline.iter().enumerate() {
        let (label, full) = (tally.rows.label(row), tally.column().saturating_mul(tally.rows.ranks(row).len() as u64));
        writeln!(
            page,
            "<g transform=\"translate(0 {})\"><text x=\"-6\" y=\"{}\" text-anchor=\"end\">{label}</text>\
             <rect class=\"idle\" width=\"{width}\" height=\"{height}\"/>",
            row * pitch,
            height / 2 + 4
        )?;
        // Each layer reaches from the floor to its own top, and the lower ones cover it.
        for (layer, &activity) in Activity::ALL.iter().enumerate().rev() {
            let spent = columns.iter().fold(0u64, |sum, times| sum.saturating_add(times[layer]));
            let top = |times: &Times| {
                let sum = |times: &[u64]| times.iter().map(|&time| time as f64).sum::<f64>();
                // Several threads can be in MPI for longer than a column lasts.
                (height as f64 * (1.0 - sum(&times[..=layer]) / sum(times).max(full as f64))).round() as usize
            };
            if spent > 0 {
                let (outline, part) = (
                    outline(&columns.map(|times| top(&times)), height),
                    share(spent, full.saturating_mul(COLUMNS as u64)),
                );
                let tip = format!("rank {label}: {} {}, or {part}", time(spent), legend(activity));
                writeln!(page, "<path class=\"a{layer}\" d=\"{outline}\"><title>{tip}</title></path>")?;
            }
        }
        page.push_str("</g>\n");
    }
    for (tick, anchor) in ["start", "middle", "middle", "middle", "middle", "end"].into_iter().enumerate() {
        let x = width * tick / 5;
        let at = time(tally.window.start.saturating_add(tally.column().saturating_mul((x / COLUMN) as u64)));
        write!(page, "<line x1=\"{x}\" x2=\"{x}\" y1=\"{bottom}\" y2=\"{}\"/>", bottom + 5)?;
        writeln!(page, "<text x=\"{x}\" y=\"{}\" text-anchor=\"{anchor}\">{at}</text>", bottom + 18)?;
    }
    writeln!(
        page,
        "</svg>\n<p class=\"hint\">Each row is a rank or a run of ranks, and shows how it divided every {}. \
         To look closer, give <code>--from</code> and <code>--to</code>.</p>",
        time(tally.column())
    )
}

/// A path around columns that rise from `floor` to these heights.
fn outline(tops: &[usize], floor: usize) -> String {
    let runs = tops.chunk_by(|one, other| one == other).map(|run| format!("V{}h{}", run[0], run.len() * COLUMN));
    format!("M0 {floor}{}V{floor}z", runs.collect::<String>())
}

fn heat_map(page: &mut String, tally: &Tally) -> fmt::Result {
    let groups = Groups::at_most(MOST_CELLS, tally.trace.size);
    let (cells, side) = (tally.matrix_of(groups), HEAT_SIDE as f64 / groups.count() as f64);
    let most = cells.iter().flatten().copied().max().unwrap_or(0);
    writeln!(
        page,
        "<section>\n<h2>Bytes between ranks</h2>\n\
         <svg class=\"heat\" role=\"img\" aria-label=\"Bytes between ranks\" viewBox=\"-{MARGIN} -20 {} {}\">\
         <rect class=\"idle\" width=\"{HEAT_SIDE}\" height=\"{HEAT_SIDE}\"/>",
        HEAT_SIDE + MARGIN + 8,
        HEAT_SIDE + 20
    )?;
    for (from, row) in cells.iter().enumerate() {
        let (y, label) = (from as f64 * side, groups.label(from));
        if from % groups.count().div_ceil(8) == 0 {
            let (middle, first) = (y + side / 2.0, groups.ranks(from).start);
            write!(page, "<text x=\"-6\" y=\"{:.1}\" text-anchor=\"end\">{first}</text>", middle + 4.0)?;
            writeln!(page, "<text x=\"{middle:.1}\" y=\"-6\" text-anchor=\"middle\">{first}</text>")?;
        }
        for (to, &sent) in row.iter().enumerate().filter(|&(_, &sent)| sent > 0) {
            writeln!(
                page,
                "<rect class=\"cell\" x=\"{:.1}\" y=\"{y:.1}\" width=\"{side:.1}\" height=\"{side:.1}\" opacity=\"{:.2}\">\
                 <title>{label} to {}: {}</title></rect>",
                to as f64 * side,
                0.12 + 0.88 * sent as f64 / most as f64,
                groups.label(to),
                bytes(sent)
            )?;
        }
    }
    writeln!(
        page,
        "</svg>\n<p class=\"hint\">Rows send, and columns receive. The strongest is {}.</p>\n</section>",
        bytes(most)
    )
}

fn table(page: &mut String, table: &Table) -> fmt::Result {
    writeln!(page, "<section>\n<h2>{}</h2>\n<table>", table.title)?;
    for (index, row) in table.rows.iter().enumerate() {
        let tag = if index == 0 { "th" } else { "td" };
        page.push_str("<tr>");
        for (column, cell) in row.iter().enumerate() {
            let class = if column < table.names { " class=\"name\"" } else { "" };
            write!(page, "<{tag}{class}>{}</{tag}>", Escaped(cell))?;
        }
        page.push_str("</tr>\n");
    }
    page.write_str("</table>\n</section>\n")
}
