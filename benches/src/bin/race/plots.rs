//! A race as SVG pictures: every row's ratio, and the rows of many sizes as curves.

use plotters::prelude::*;

use crate::Fallible;
use crate::channels::Target;
use crate::plan::{Plan, Results};
use crate::report::{median, ratios};

const FONT: (&str, u32) = ("sans-serif", 13);
const BLUE: RGBColor = RGBColor(0x1f, 0x5f, 0xa8);
const ORANGE: RGBColor = RGBColor(0xd9, 0x6b, 0x0b);
const RED: RGBColor = RGBColor(0xb8, 0x1f, 0x2d);
const INKS: [RGBColor; 5] = [BLUE, ORANGE, RGBColor(0x2a, 0x8a, 0x4a), RGBColor(0x80, 0x4a, 0xa8), RED];
/// Where the axis of ratios ends. A bar that would be longer stops there.
const WIDEST: f64 = 1.5;
/// A kind of row is drawn as curves if it was run in so many sizes.
const FEWEST_SIZES: usize = 8;

/// A bar for each row that a peer ran too. `None` if there is no such row.
pub fn bars(plan: &Plan, results: &Results) -> Fallible<Option<String>> {
    let rows = plan.rows.iter().zip(results).rev();
    let rows: Vec<_> = rows
        .filter_map(|(row, cells)| {
            let ours = cells[0].as_ref().ok()?;
            Some((row, median(ours), ratios(ours, &cells[1 + plan.variants..])?))
        })
        .collect();
    if rows.is_empty() {
        return Ok(None);
    }
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (760, 90 + 17 * rows.len() as u32)).into_drawing_area();
        page.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&page)
            .caption(plan.channel.description(), FONT)
            .margin(10)
            .x_label_area_size(40)
            .y_label_area_size(170)
            .build_cartesian_2d(0.0..WIDEST, 0.0..rows.len() as f64)?;
        let legend = "Our figure over the best peer's. Line: the rounds' range. Tick: the target. Orange misses it; red is behind";
        chart.configure_mesh().disable_mesh().y_labels(0).label_style(FONT).x_desc(legend).draw()?;
        for (place, (row, ours, ratios)) in rows.iter().enumerate() {
            let (y, ratio) = (place as f64 + 0.5, median(ratios));
            let target = match plan.channel.target(row) {
                Some(Target::Ratio(target)) => Some(target),
                Some(Target::Under(limit)) => Some(ratio * limit / ours),
                Some(Target::Instructions { aim, .. }) => aim.map(|aim| ratio * f64::from(aim) / ours),
                Some(Target::Reference) | None => None,
            };
            let ink = match target {
                _ if ratio > 1.0 + crate::report::LEVEL => RED,
                Some(target) if ratio > target => ORANGE,
                _ => BLUE,
            };
            let range = [f64::min, f64::max].map(|pick| (ratios.iter().copied().fold(ratio, pick).min(WIDEST), y));
            chart.draw_series([Rectangle::new(
                [(0.0, y - 0.35), (ratio.min(WIDEST), y + 0.35)],
                ink.mix(0.7).filled(),
            )])?;
            chart.draw_series([PathElement::new(range, BLACK)])?;
            chart.draw_series(target.map(|x| PathElement::new([(x, y - 0.5), (x, y + 0.5)], BLACK.stroke_width(2))))?;
            page.draw(&Text::new(row.to_string(), (12, chart.backend_coord(&(0.0, y)).1 - 6), FONT))?;
        }
        chart.draw_series([PathElement::new([(1.0, 0.0), (1.0, rows.len() as f64)], RED)])?;
        page.present()?;
    }
    Ok(Some(svg))
}

/// A panel for each kind of row that was run in many sizes. `None` if there is no such kind.
pub fn curves(plan: &Plan, results: &Results) -> Fallible<Option<String>> {
    let rows: Vec<_> = plan.rows.iter().map(|row| row.parts()).zip(results).collect();
    let kinds: Vec<_> = rows.chunk_by(|a, b| a.0.0 == b.0.0).filter(|kind| kind.len() >= FEWEST_SIZES).collect();
    if kinds.is_empty() {
        return Ok(None);
    }
    let (mut svg, down) = (String::new(), kinds.len().div_ceil(2));
    {
        let page = SVGBackend::with_string(&mut svg, (960, 300 * down as u32)).into_drawing_area();
        page.fill(&WHITE)?;
        for (panel, kind) in page.split_evenly((down, 2)).iter().zip(kinds) {
            let points = |library: usize| {
                kind.iter().filter_map(move |((_, size), cells)| {
                    Some((((*size)?.max(1) as f64).log2(), median(cells[library].as_ref().ok()?)))
                })
            };
            let all = || (0..plan.libraries.len()).flat_map(points);
            let [(left, least), (right, most)] = [f64::min, f64::max]
                .map(|pick| all().reduce(|a, b| (pick(a.0, b.0), pick(a.1, b.1))).unwrap_or((1.0, 1.0)));
            let mut chart = ChartBuilder::on(panel)
                .caption(kind[0].0.0, FONT)
                .margin(10)
                .x_label_area_size(36)
                .y_label_area_size(56)
                .build_cartesian_2d(left..right, (0.8 * least..1.2 * most).log_scale())?;
            let bytes = |power: &f64| format!("{:.0}", power.exp2());
            let mut mesh = chart.configure_mesh();
            mesh.max_light_lines(0)
                .label_style(FONT)
                .x_labels(6)
                .x_label_formatter(&bytes)
                .x_desc("bytes")
                .y_desc("µs")
                .draw()?;
            for ((index, library), ink) in plan.libraries.iter().enumerate().zip(INKS.into_iter().cycle()) {
                let curve = chart.draw_series(LineSeries::new(points(index), ink.stroke_width(2)))?;
                curve
                    .label(&library.name)
                    .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], ink.stroke_width(2)));
            }
            chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).label_font(FONT).draw()?;
        }
        page.present()?;
    }
    Ok(Some(svg))
}
