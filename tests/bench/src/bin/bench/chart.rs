//! Renders read latencies as an SVG chart: one row per page, and one marker per reader on a logarithmic axis.

use std::fmt::Write;

use crate::timing::Timing;

const SERIES_COLOURS: [&str; 7] =
    ["#0b6a92", "#56b4e9", "#d55e00", "#e69f00", "#cc79a7", "#009e73", "#777777"];

fn compute_x_coordinate(latency_ms: f64) -> f64 {
    240.0 + 280.0 * (latency_ms / 25.0).log10().clamp(0.0, 2.28)
}

/// Each of `results` is a row label, with one `Timing` for each of `reader_names`.
pub(crate) fn render_svg(reader_names: &[&str], results: &[(String, Vec<Timing>)]) -> String {
    let bottom_y = 80 + 24 * results.len();
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 {}" font-family="sans-serif" font-size="13">
<title>Milliseconds to read the first and the next page of each site</title><rect width="100%" height="100%" fill="white"/>"#,
        bottom_y + 30
    );
    let mut append_element = |element: String| writeln!(svg, "{element}").unwrap();
    let render_marker = |x: f64, y: usize, colour: &str, is_filled: bool| {
        format!(
            r#"<circle cx="{x:.0}" cy="{y}" r="5" stroke="{colour}" stroke-width="1.5" fill="{}"/>"#,
            if is_filled { colour } else { "none" }
        )
    };
    let legend_entries = reader_names
        .iter()
        .zip(SERIES_COLOURS)
        .map(|(name, colour)| (*name, colour, true))
        .chain([("Hollow: content missing", "black", false)]);
    for ((name, colour, is_filled), legend_index) in legend_entries.zip(0_u8..) {
        let (x, y) = (30.0 + 215.0 * f64::from(legend_index % 4), 20 + 22 * usize::from(legend_index / 4));
        append_element(
            render_marker(x, y, colour, is_filled)
                + &format!(r#"<text x="{}" y="{}">{name}</text>"#, x + 12.0, y + 4),
        );
    }
    for latency_ms in [30.0, 100.0, 300.0, 1000.0, 3000.0] {
        let x = compute_x_coordinate(latency_ms);
        append_element(format!(
            r#"<path d="M{x:.0} 65V{bottom_y}" stroke="gainsboro"/><text x="{x:.0}" y="{}" text-anchor="middle">{latency_ms} ms</text>"#,
            bottom_y + 16
        ));
    }
    for (index, (page_name, timings)) in results.iter().enumerate() {
        let y = 80 + 24 * index;
        append_element(format!(
            r#"<path d="M240 {y}H880" stroke="whitesmoke"/><text x="230" y="{}" text-anchor="end">{page_name}</text>"#,
            y + 4
        ));
        for (timing, colour) in timings.iter().zip(SERIES_COLOURS).rev() {
            append_element(render_marker(
                compute_x_coordinate(timing.elapsed_ms),
                y,
                colour,
                timing.is_complete,
            ));
        }
    }
    svg + "</svg>\n"
}
