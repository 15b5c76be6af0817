//! The README's picture: for each family and kind of work, our speed over each peer's, all on one scale.

use crate::comparison::{Comparison, Machine, Row};
use crate::summary::{self, FAMILIES, WORKS};
use std::collections::BTreeSet;

const LEFT: f64 = 220.0;
const TOP: f64 = 104.0;
const PANEL: f64 = 220.0;
/// The room in a panel for the number after its longest bar.
const LABEL: f64 = 46.0;
const LINE: f64 = 34.0;
const BAR: f64 = 13.0;
/// The type of weights that goes without saying.
const USUAL_WEIGHTS: &str = "Q4_K_M";

struct Peer {
    legend: &'static str,
    colour: &'static str,
    ratio: fn(&Row) -> Option<f64>,
}

const PEERS: [Peer; 2] = [
    Peer { legend: "Against ggml's own backend", colour: "#a9c6e3", ratio: |row| Some(row.over_upstream.median) },
    Peer {
        legend: "Against the fastest peer, where ik_llama.cpp runs the model",
        colour: "#1f5c99",
        ratio: |row| row.other.map(|_| row.over_fastest.median),
    },
];

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.0}" y="{y:.0}"{attributes}>{words}</text>"#)
}

fn bar(x: f64, y: f64, width: f64, colour: &str) -> String {
    format!(r#"<rect x="{x:.0}" y="{y:.0}" width="{width:.0}" height="{BAR}" fill="{colour}"/>"#)
}

pub fn draw(comparison: &Comparison) -> String {
    let family = |row: &Row| FAMILIES.iter().position(|family| family.0 == row.subject.model);
    let line = |row: &Row| Some((family(row)?, Some(row.subject.weights.clone()).filter(|it| it != USUAL_WEIGHTS)));
    let lines: BTreeSet<_> = comparison.rows().filter_map(line).collect();
    let (mut parts, mut bars) = (Vec::new(), Vec::new());
    for (number, key @ (index, weights)) in lines.iter().enumerate() {
        let (y, model) = (TOP + LINE * number as f64, FAMILIES[*index].1);
        let name = weights.as_ref().map_or(model.to_owned(), |weights| format!("{model}, {weights}"));
        parts.push(text(LEFT - 10.0, y + BAR + 4.0, r#" text-anchor="end""#, &name));
        for (panel, (work, _)) in WORKS.iter().enumerate() {
            for (place, peer) in PEERS.iter().enumerate() {
                let rows = summary::rows(comparison, work);
                let rows = rows.filter(|row| line(row).as_ref() == Some(key));
                let (x, y) = (LEFT + PANEL * panel as f64, y + BAR * place as f64);
                bars.extend(summary::mean(rows.filter_map(peer.ratio)).map(|ratio| (x, y, ratio, peer.colour)));
            }
        }
    }

    let unit = (PANEL - LABEL) / bars.iter().map(|bar| bar.2).fold(1.0, f64::max);
    for (x, y, ratio, colour) in bars {
        parts.push(bar(x, y, ratio * unit, colour));
        parts.push(text(x + ratio.max(1.0) * unit + 4.0, y + BAR - 2.0, r#" font-size="11""#, &format!("{ratio:.2}")));
    }
    let bottom = TOP + LINE * lines.len() as f64;
    for (panel, (_, title)) in WORKS.iter().enumerate() {
        let x = LEFT + PANEL * panel as f64;
        parts.push(text(x, TOP - 12.0, r#" font-weight="bold""#, title));
        parts.push(format!(
            r#"<path d="M{:.0} {}V{bottom}" stroke="black" stroke-dasharray="3"/>"#,
            x + unit,
            TOP - 4.0
        ));
        parts.push(text(x + unit, bottom + 14.0, r#" text-anchor="middle" font-size="11""#, "same speed"));
    }
    for (place, peer) in PEERS.iter().enumerate() {
        let x = LEFT + PANEL * place as f64;
        parts.extend([bar(x, 48.0, BAR, peer.colour), text(x + BAR + 6.0, 59.0, "", peer.legend)]);
    }
    let Machine { cpu, threads, .. } = &comparison.machine;
    let title = format!("How many times as fast llama.cpp is with ggml-fat: {cpu}, {threads} threads");
    parts.push(text(14.0, 28.0, r#" font-size="15" font-weight="bold""#, &title));

    let caveat = format!("Each model is a few layers of the real one's shape, with random weights in {USUAL_WEIGHTS}.");
    parts.push(text(14.0, bottom + 38.0, r#" font-size="11" fill="dimgray""#, &caveat));

    let size = format!(r#"width="{}" height="{}""#, LEFT + PANEL * WORKS.len() as f64, bottom + 50.0);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" {size} font-family=\"sans-serif\" font-size=\"12\">\n\
         <rect {size} fill=\"white\"/>\n{}\n</svg>\n",
        parts.join("\n")
    )
}
