//! The results as an SVG picture: a panel for each figure, with both axes logarithmic.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::report::{Report, Row};
use super::sizes::label;

const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(0x1f, 0x5f, 0xa8);

type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

pub fn svg(report: &Report) -> String {
    let mut svg = String::new();
    draw(&SVGBackend::with_string(&mut svg, (1380, 460)).into_drawing_area(), report).expect("strings can grow");
    svg
}

fn draw(page: &DrawingArea<SVGBackend, Shift>, report: &Report) -> Drawn {
    page.fill(&WHITE)?;
    let panels = page.margin(12, 0, 0, 12).titled(&report.title(), (FONT, 24))?.split_evenly((1, 3));
    panel(&panels[0], "Latency", "microseconds", &report.results, |row| row.latency_us)?;
    panel(&panels[1], "Bandwidth", "MB/s", &report.results, |row| row.megabytes_per_second)?;
    panel(&panels[2], "Message rate", "messages/s", &report.results, |row| row.messages_per_second)?;
    page.present()
}

fn panel(
    area: &DrawingArea<SVGBackend, Shift>,
    title: &str,
    unit: &str,
    rows: &[Row],
    figure: fn(&Row) -> f64,
) -> Drawn {
    // Empty messages stand one step left of single bytes. Their bandwidth, zero, has no place on the scale.
    let x = |row: &Row| (row.bytes as f64).max(0.5);
    let points: Vec<_> = rows.iter().map(|row| (x(row), figure(row))).filter(|&(_, y)| y > 0.0).collect();
    let (left, right) = whole_bounds(rows.iter().map(x).map(f64::log2));
    let (bottom, top) = whole_bounds(points.iter().map(|(_, y)| y.log10()));

    let mut chart = ChartBuilder::on(area)
        .caption(title, (FONT, 20))
        .margin(16)
        .x_label_area_size(48)
        .y_label_area_size(68)
        .build_cartesian_2d(
            (2f64.powi(left)..2f64.powi(right)).log_scale().base(2.0),
            (10f64.powi(bottom)..10f64.powi(top)).log_scale(),
        )?;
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
    chart.draw_series(LineSeries::new(points, INK.filled().stroke_width(2)).point_size(3))?;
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
    use super::super::report::Link;
    use super::*;

    fn plot(host: &str, sizes: &[usize]) -> String {
        let row = |&bytes: &usize| {
            let latency_us = 0.2 + bytes as f64 / 1e4;
            let megabytes_per_second = bytes as f64 / latency_us;
            Row { bytes, latency_us, megabytes_per_second, messages_per_second: 1e6 / latency_us, window: 64 }
        };
        let link = Link { channel: "shm".into(), hosts: [host.into(), host.into()] };
        svg(&Report::new(link, sizes.iter().map(row).collect()))
    }

    #[test]
    fn draws_every_point_that_has_a_place() {
        for (sizes, points) in [(&[0][..], 2), (&[8], 3), (&[0, 1, 1000, 1 << 30], 11)] {
            assert_eq!(plot("node", sizes).matches("<circle").count(), points, "{sizes:?}");
        }
    }

    #[test]
    fn host_names_stay_text() {
        assert!(plot("<a>&", &[8]).contains("on &lt;a&gt;&amp;"));
    }
}
