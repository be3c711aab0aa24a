//! The little of SVG that the timeline and the plot need.

use std::path::Path;

use crate::error::{Context, Result};

/// Told apart with any kind of colour vision (Okabe and Ito's set).
const COLORS: [&str; 7] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7f7f7f"];
pub const WIDTH: f64 = 960.0;

pub fn color(index: usize) -> &'static str {
    COLORS[index % COLORS.len()]
}

#[derive(Default)]
pub struct Svg(Vec<String>);

impl Svg {
    pub fn rectangle(&mut self, [x, y]: [f64; 2], [width, height]: [f64; 2], fill: &str) {
        self.0.push(format!(r#"<rect x="{x:.2}" y="{y:.2}" width="{width:.2}" height="{height:.2}" fill="{fill}"/>"#));
    }

    /// `style` holds further attributes.
    pub fn line(&mut self, points: impl IntoIterator<Item = [f64; 2]>, stroke: &str, style: &str) {
        let points: Vec<String> = points.into_iter().map(|[x, y]| format!("{x:.1},{y:.1}")).collect();
        self.0.push(format!(r#"<polyline points="{}" fill="none" stroke="{stroke}" {style}/>"#, points.join(" ")));
    }

    pub fn text(&mut self, [x, y]: [f64; 2], text: &str, style: &str) {
        let text = super::terminal::printable(text).replace('&', "&amp;").replace('<', "&lt;");
        self.0.push(format!(r#"<text x="{x:.1}" y="{y:.1}" {style}>{text}</text>"#));
    }

    pub fn save(self, path: &Path, height: f64) -> Result<()> {
        let document = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\" \
             font-family=\"sans-serif\" font-size=\"13\" fill=\"#222\">\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{}\n</svg>\n",
            self.0.join("\n")
        );
        std::fs::write(path, document).or_refuse(format!("cannot write {}", path.display()))
    }
}

pub const BOLD: &str = r#"font-weight="bold""#;
pub const RIGHT_ALIGNED: &str = r#"text-anchor="end""#;
pub const CENTRED: &str = r#"text-anchor="middle""#;
