//! The rows that have a peer, as bars on either side of "level with it".

use std::fmt::Write;

use crate::row::{Row, Target, rounded};

const WIDTH: usize = 1000;
const ROW_HEIGHT: usize = 24;
const TOP: usize = 44;
/// Where a ratio of 1 stands, and how far each doubling moves.
const LEVEL: f64 = 660.0;
const DOUBLING: f64 = 40.0;

pub fn draw(rows: &[Row]) -> String {
    let has_peer = |row: &&Row| !matches!(row.target, Target::None) && !row.against.starts_with("Ropeline");
    let rows: Vec<_> = rows.iter().filter(has_peer).collect();
    let height = TOP + rows.len() * ROW_HEIGHT + 8;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2937">
<rect width="{WIDTH}" height="{height}" fill="#fff"/>
<text x="{LEVEL}" y="24" text-anchor="middle" font-weight="bold">Ropeline over its peer: right is better, on a log scale</text>
"##
    );
    for (index, row) in rows.iter().enumerate() {
        let (advantage, top) = (row.advantage(), TOP + index * ROW_HEIGHT);
        let end = LEVEL + DOUBLING * advantage.log2().clamp(-1.5, 7.0);
        let (left, length, baseline) = (end.min(LEVEL), (end - LEVEL).abs(), top + 13);
        let colour = if advantage >= 1.0 { "#0f766e" } else { "#b45309" };
        let _ = writeln!(
            svg,
            r##"<text x="12" y="{baseline}">{} <tspan fill="#6b7280">· {}</tspan></text><rect x="{left:.1}" y="{top}" width="{length:.1}" height="17" fill="{colour}"/><text x="{:.1}" y="{baseline}">{}×</text>"##,
            row.name.replace('`', ""),
            row.against.replace('`', ""),
            end.max(LEVEL) + 6.0,
            rounded(advantage),
        );
    }
    svg + &format!("<path d=\"M{LEVEL} {} V{height}\" stroke=\"#1f2937\"/>\n</svg>\n", TOP - 8)
}
