//! Bar charts of ratios, as SVG.

use crate::cost::show_ratio;
use crate::text::markup;

const WIDTH: f64 = 760.0;
const MARGIN: f64 = 16.0;
const BARS_LEFT: f64 = 210.0;
/// Leaves room for the longest bar's figure.
const BARS_WIDTH: f64 = WIDTH - BARS_LEFT - 80.0;
const BAR_PITCH: f64 = 12.0;
const LINE: f64 = 22.0;
const ROW_GAP: f64 = 6.0;
const LEGEND_PITCH: f64 = 110.0;
/// A bar is cut short at this many times the first series' longest, which it would otherwise dwarf.
const WIDEST_SPREAD: f64 = 8.0;
const LABEL_CHARACTERS: usize = 28;

/// The chart brings its own background, since a page may be dark where the system's theme is not.
const STYLE: &str = "\
.chart { --paper: #fff; --ink: #1f2328; --faint: #59636e; font: 13px system-ui, sans-serif }
@media (prefers-color-scheme: dark) { .chart { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1 } }
.chart .paper { fill: var(--paper) }
.chart text { fill: var(--ink); dominant-baseline: central }
.chart .heading { font-weight: 600 }
.chart .label { text-anchor: end }
.chart .figure { fill: var(--faint); font-size: 11px }
.chart line { stroke: var(--ink); stroke-dasharray: 2 3 }";

/// Told apart with any kind of colour vision, on either background.
const COLOURS: [&str; 3] = ["#2f81f7", "#d98a1f", "#8c959f"];

pub struct Chart {
    pub title: String,
    /// What the dashed line at 1 stands for.
    pub baseline: &'static str,
    pub series: Vec<&'static str>,
    pub sections: Vec<Section>,
}

pub struct Section {
    pub heading: Option<&'static str>,
    /// A label, and the ratio of each series that has one.
    pub rows: Vec<(String, Vec<Option<f64>>)>,
}

impl Chart {
    pub fn svg(&self) -> String {
        let largest = |series: usize| {
            let rows = self.sections.iter().flat_map(|section| &section.rows);
            let ratios = rows.flat_map(|(_, ratios)| ratios.iter().take(series).flatten());
            ratios.copied().fold(1.0, f64::max)
        };
        let scale = BARS_WIDTH / largest(usize::MAX).min(WIDEST_SPREAD * largest(1));

        let mut body = text("heading", MARGIN, LINE, &self.title) + &self.legend(2.0 * LINE);
        let top = 2.7 * LINE;
        let mut y = top;
        for section in &self.sections {
            if let Some(heading) = section.heading {
                body += &text("heading", MARGIN, y + LINE / 2.0, heading);
                y += LINE;
            }
            for (label, ratios) in &section.rows {
                let height = BAR_PITCH * ratios.iter().flatten().count().max(1) as f64;
                body += &text(
                    "label",
                    BARS_LEFT - 8.0,
                    y + height / 2.0,
                    &shortened(label),
                );
                body += &bars(ratios, y, scale);
                y += height + ROW_GAP;
            }
        }
        let one = BARS_LEFT + scale;
        body += &format!(r#"<line x1="{one:.1}" x2="{one:.1}" y1="{top:.1}" y2="{y:.1}"/>"#);
        body += &text("figure", one, y + 8.0, &format!("1× = {}", self.baseline));

        let (height, title) = ((y + LINE + ROW_GAP).ceil(), markup(&self.title));
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" class="chart" role="img" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}">
<title>{title}</title>
<style>{STYLE}</style>
<rect class="paper" width="{WIDTH}" height="{height}" rx="6"/>
{body}</svg>
"#
        )
    }

    fn legend(&self, y: f64) -> String {
        let entries = self.series.iter().zip(COLOURS).enumerate();
        String::from_iter(entries.map(|(index, (name, colour))| {
            let x = BARS_LEFT + LEGEND_PITCH * index as f64;
            bar(x, y, BAR_PITCH, colour) + &text("key", x + 1.5 * BAR_PITCH, y, name)
        }))
    }
}

fn bars(ratios: &[Option<f64>], top: f64, scale: f64) -> String {
    let present = ratios.iter().zip(COLOURS);
    let present = present.filter_map(|(ratio, colour)| Some(((*ratio)?, colour)));
    String::from_iter(present.enumerate().map(|(index, (ratio, colour))| {
        let (y, length) = (top + BAR_PITCH * (index as f64 + 0.5), ratio * scale);
        let cut = if length > BARS_WIDTH + 1.0 {
            "… "
        } else {
            ""
        };
        let (length, figure) = (
            length.min(BARS_WIDTH),
            format!("{cut}{}", show_ratio(ratio)),
        );
        let figure = text("figure", BARS_LEFT + length + 5.0, y, &figure);
        bar(BARS_LEFT, y, length, colour) + &figure
    }))
}

fn bar(x: f64, middle: f64, width: f64, colour: &str) -> String {
    let height = BAR_PITCH - 2.0;
    let y = middle - height / 2.0;
    format!(r#"<rect x="{x}" y="{y:.1}" width="{width:.1}" height="{height}" fill="{colour}"/>"#)
}

fn text(class: &str, x: f64, y: f64, content: &str) -> String {
    let content = markup(content);
    format!("<text class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\">{content}</text>\n")
}

/// Keeps the end, where the names of files differ.
fn shortened(label: &str) -> String {
    match label.chars().count().saturating_sub(LABEL_CHARACTERS) {
        0 => label.into(),
        excess => String::from_iter(['…'].into_iter().chain(label.chars().skip(excess + 1))),
    }
}
