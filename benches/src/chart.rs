//! The chart: Turnkeep against the best peer of each row.

use crate::report::{Row, short};
use std::fmt::Write;

const LINE: usize = 26;
const LEFT: f64 = 250.0;
/// The axis is logarithmic.
const PIXELS_A_DOUBLING: f64 = 62.0;

pub fn chart(rows: &[Row]) -> String {
    let against_best = |row: &'_ Row| {
        let ratios = row.peers.iter().map(|peer| (row.ratio(peer), peer.system.clone()));
        ratios
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(ratio, peer)| (row.name.clone(), ratio, peer))
    };
    let bars = Vec::from_iter(rows.iter().filter_map(against_best));
    let x = |ratio: f64| LEFT + (ratio.clamp(0.5, 64.0).log2() + 1.0) * PIXELS_A_DOUBLING;
    let (bottom, even) = (44 + LINE * bars.len(), x(1.0));
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 880 {}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='#fff'/>\n\
         <text x='16' y='24' font-weight='bold'>How many times better than the best peer</text>\n",
        bottom + 28
    );
    for ratio in [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0] {
        let at = x(ratio);
        _ = writeln!(svg, "<path d='M{at} 38V{bottom}' stroke='#ddd'/>");
        _ = writeln!(
            svg,
            "<text x='{at}' y='{}' text-anchor='middle' fill='#666'>{ratio}×</text>",
            bottom + 16
        );
    }
    for (index, (name, ratio, peer)) in bars.iter().enumerate() {
        let (top, end) = (42 + LINE * index, x(*ratio));
        let (start, width, colour) =
            (end.min(even), (end - even).abs(), if *ratio >= 1.0 { "#2f7d6d" } else { "#c2543a" });
        _ = writeln!(svg, "<text x='{LEFT}' y='{}' text-anchor='end'>{name}</text>", top + 14);
        _ = writeln!(
            svg,
            "<rect x='{start:.0}' y='{top}' width='{width:.0}' height='18' fill='{colour}'/>"
        );
        _ = writeln!(
            svg,
            "<text x='{:.0}' y='{}'>{}× {peer}</text>",
            end.max(even) + 6.0,
            top + 14,
            short(*ratio)
        );
    }
    svg + "</svg>\n"
}
