//! Prometheus's text format.

use std::fmt::Write;

use crate::pipeline::Histogram;

/// Each label's name and value.
pub type Labels<'a> = [(&'a str, &'a str)];

/// Samples may be added in any order. They are grouped by family, as the format demands.
#[derive(Default)]
pub struct Metrics {
    families: Vec<Family>,
}

struct Family {
    name: &'static str,
    text: String,
}

impl Metrics {
    /// A name that ends in `_total` is a counter's, and any other is a gauge's. A value of `None` is left out.
    pub fn add(&mut self, name: &'static str, help: &str, labels: &Labels, value: impl Into<Option<f64>>) {
        if let Some(value) = value.into() {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            write_sample(self.text_of(name, kind, help), name, labels, value);
        }
    }

    pub fn histogram(&mut self, name: &'static str, help: &str, labels: &Labels, histogram: &Histogram) {
        let text = self.text_of(name, "histogram", help);
        let bounded = Histogram::BOUNDS.iter().map(f64::to_string).zip(histogram.within);
        for (bound, count) in bounded.chain([("+Inf".into(), histogram.count)]) {
            write_sample(text, &format!("{name}_bucket"), &[labels, &[("le", &bound)]].concat(), count as f64);
        }
        write_sample(text, &format!("{name}_sum"), labels, histogram.sum);
        write_sample(text, &format!("{name}_count"), labels, histogram.count as f64);
    }

    pub fn into_text(self) -> String {
        self.families.into_iter().map(|family| family.text).collect()
    }

    fn text_of(&mut self, name: &'static str, kind: &str, help: &str) -> &mut String {
        let index = self.families.iter().position(|family| family.name == name).unwrap_or(self.families.len());
        if index == self.families.len() {
            let text = format!("# HELP tasuki_{name} {help}.\n# TYPE tasuki_{name} {kind}\n");
            self.families.push(Family { name, text });
        }
        &mut self.families[index].text
    }
}

fn write_sample(text: &mut String, name: &str, labels: &Labels, value: f64) {
    let escaped = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let labels: Vec<String> = labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).collect();
    let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
    writeln!(text, "tasuki_{name}{labels} {value}").ok();
}
