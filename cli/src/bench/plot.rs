//! The results as an SVG picture: a panel for each figure, against the logarithm of the size.

use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

use super::figures::{Figure, Scale, Series};
use super::report::{Report, Row};
use super::sizes::label;

const FONT: &str = "sans-serif";
const INKS: [RGBColor; 3] = [RGBColor(0x1f, 0x5f, 0xa8), RGBColor(0xd9, 0x6b, 0x0b), RGBColor(0x2a, 0x8a, 0x4a)];
/// A panel's width and height.
const PANEL: (u32, u32) = (560, 420);
const COLUMNS: usize = 2;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

pub fn svg(report: &Report) -> String {
    let mut svg = String::new();
    let rows = report.figures().count().div_ceil(COLUMNS);
    let size = (PANEL.0 * COLUMNS as u32, PANEL.1 * rows as u32 + 40 + report.footnote().map_or(0, |_| 30));
    draw(&SVGBackend::with_string(&mut svg, size).into_drawing_area(), report, rows).expect("strings can grow");
    svg
}

fn draw(page: &Area, report: &Report, rows: usize) -> Drawn {
    page.fill(&WHITE)?;
    let mut body = page.margin(12, 0, 0, 12).titled(&report.title(), (FONT, 24))?;
    if let Some(footnote) = report.footnote() {
        body = body.titled(&footnote, (FONT, 18))?;
    }
    let areas = body.split_evenly((rows.max(1), report.figures().count().clamp(1, COLUMNS)));
    for (area, figure) in areas.iter().zip(report.figures()) {
        match figure.scale {
            Scale::Percent => panel(area, figure, report, "% of the transfer's time hidden", 0.0..100.0)?,
            Scale::Logarithmic(unit) => {
                let all: Vec<_> =
                    figure.series.iter().flat_map(|series| points(figure, series, &report.results)).collect();
                let (bottom, top) = whole_bounds(all.iter().map(|(_, y)| y.log10()));
                panel(area, figure, report, unit, (10f64.powi(bottom)..10f64.powi(top)).log_scale())?;
            }
        }
    }
    page.present()
}

/// Empty messages stand one step left of single bytes.
fn x(row: &Row) -> f64 {
    (row.bytes as f64).max(0.5)
}

/// Zero has no place on a logarithmic scale.
fn points(figure: &Figure, series: &Series, rows: &[Row]) -> Vec<(f64, f64)> {
    let all = rows.iter().filter_map(|row| Some((x(row), (series.value)(row)?)));
    all.filter(|&(_, y)| y > 0.0 || matches!(figure.scale, Scale::Percent)).collect()
}

fn panel<Y>(area: &Area, figure: &'static Figure, report: &Report, unit: &str, scale: Y) -> Drawn
where
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let rows = &report.results;
    let (left, right) = whole_bounds(rows.iter().map(x).map(f64::log2));
    let mut chart = ChartBuilder::on(area)
        .caption(figure.title, (FONT, 20))
        .margin(16)
        .x_label_area_size(48)
        .y_label_area_size(68)
        .build_cartesian_2d((2f64.powi(left)..2f64.powi(right)).log_scale().base(2.0), scale)?;
    chart
        .configure_mesh()
        .x_desc("message size")
        .y_desc(unit)
        .x_labels(6)
        .x_label_formatter(&|&x| label((x + 0.25) as usize))
        .y_label_formatter(&|&y| number(y))
        .label_style((FONT, 15))
        .axis_desc_style((FONT, 16))
        .bold_line_style(BLACK.mix(0.15))
        .light_line_style(BLACK.mix(0.04))
        .draw()?;
    for (series, &ink) in report.series(figure).zip(INKS.iter().cycle()) {
        let line = LineSeries::new(points(figure, series, rows), ink.filled().stroke_width(2)).point_size(3);
        let sample = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], ink.stroke_width(2));
        chart.draw_series(line)?.label(series.heading).legend(sample);
    }
    if figure.series.len() > 1 {
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::UpperLeft)
            .background_style(WHITE.mix(0.8))
            .label_font((FONT, 15))
            .draw()?;
    }
    Ok(())
}

/// Two different whole numbers that enclose the values.
fn whole_bounds(values: impl Iterator<Item = f64> + Clone) -> (i32, i32) {
    let low = values.clone().reduce(f64::min).unwrap_or(0.0).floor() as i32;
    (low, (values.reduce(f64::max).unwrap_or(0.0).ceil() as i32).max(low + 1))
}

fn number(value: f64) -> String {
    let (scale, suffix) = [(1e6, "M"), (1e3, "k")].into_iter().find(|&(scale, _)| value >= scale).unwrap_or((1.0, ""));
    format!("{}{suffix}", (value / scale) as f32)
}

#[cfg(test)]
mod tests {
    use super::super::report::{Link, Overlap, Stream};
    use super::*;

    fn plot(host: &str, sizes: &[usize]) -> String {
        let row = |&bytes: &usize| {
            let latency_us = 0.2 + bytes as f64 / 1e4;
            let megabytes_per_second = bytes as f64 / latency_us;
            let stream = Some(Stream { megabytes_per_second, messages_per_second: 1e6 / latency_us, window: 64 });
            let [sender_overlap, receiver_overlap] = [1.0, 2.0].map(|both| Some(Overlap::new(1.0, 1.0, both)));
            Row { bytes, latency_us: Some(latency_us), stream, sender_overlap, receiver_overlap, ..Row::default() }
        };
        let link = Link { channel: "shm".into(), hosts: [host.into(), host.into()], ranks: 2, ..Link::default() };
        svg(&Report::new(link, sizes.iter().map(row).collect()))
    }

    #[test]
    fn draws_every_point_that_has_a_place() {
        for (sizes, points) in [(&[0][..], 4), (&[8], 5), (&[0, 1, 1000, 1 << 30], 19)] {
            assert_eq!(plot("node", sizes).matches("<circle").count(), points, "{sizes:?}");
        }
    }

    #[test]
    fn host_names_stay_text() {
        assert!(plot("<a>&", &[8]).contains("on &lt;a&gt;&amp;"));
    }
}
