//! What `inspect` has found, for people and as JSON.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::backend::TensorRtSupport;
use crate::cli::terminal::{printable, table};
use crate::model::Declared;
use crate::vision::{Element, TensorInfo};

const LABELS_SHOWN: usize = 6;

#[derive(Default, Serialize)]
pub struct Report {
    pub file: String,
    pub opset: Option<i64>,
    pub task: Option<String>,
    pub inputs: Vec<TensorReport>,
    /// Set where the file leaves it open.
    pub input_size: Option<[usize; 2]>,
    pub outputs: Vec<TensorReport>,
    pub labels: Vec<String>,
    pub labels_from: Option<&'static str>,
    #[serde(flatten)]
    pub decoding: Option<Decoding>,
    /// Why no decoder was chosen.
    pub problem: Option<String>,
    pub doubts: Vec<String>,
    pub tensorrt: Vec<TensorRtReport>,
    /// A `[models]` block.
    pub config: String,
}

#[derive(Serialize)]
pub struct Decoding {
    pub decoder: &'static str,
    pub reason: String,
    pub columns: Option<String>,
    pub preprocessing: String,
}

#[derive(Serialize)]
pub struct TensorReport {
    name: String,
    /// `None` for an axis that is open.
    shape: Vec<Option<usize>>,
    #[serde(rename = "type")]
    element: &'static str,
}

#[derive(Serialize)]
pub struct TensorRtReport {
    version: String,
    jetpack: &'static str,
    runs: bool,
    rewrites: Vec<String>,
    problem: Option<String>,
}

impl From<TensorRtSupport> for TensorRtReport {
    fn from(support: TensorRtSupport) -> Self {
        Self {
            version: support.tensorrt,
            jetpack: support.jetpack,
            runs: support.outcome.is_ok(),
            problem: support.outcome.as_ref().err().map(ToString::to_string),
            rewrites: support.outcome.unwrap_or_default(),
        }
    }
}

fn element_name(element: Option<Element>) -> &'static str {
    match element {
        Some(Element::F32) => "float32",
        Some(Element::F16) => "float16",
        Some(Element::U8) => "uint8",
        Some(Element::I8) => "int8",
        Some(Element::I32) => "int32",
        Some(Element::I64) => "int64",
        Some(Element::Bool) => "bool",
        None => "unsupported",
    }
}

impl TensorReport {
    pub fn of(info: &TensorInfo) -> Self {
        let shape = info.shape.iter().copied().map(Some).collect();
        Self { name: info.name.clone(), shape, element: element_name(Some(info.element)) }
    }

    pub fn of_declared(declared: &Declared) -> Self {
        let element = element_name(Element::from_onnx(declared.element));
        Self { name: declared.name.clone(), shape: declared.shape.clone(), element }
    }
}

impl fmt::Display for TensorReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes: Vec<String> =
            self.shape.iter().map(|axis| axis.map_or("?".into(), |extent| extent.to_string())).collect();
        write!(f, "{:?} [{}] {}", self.name, axes.join(", "), self.element)
    }
}

impl Report {
    /// Naming a decoder ends the warnings about its choice, so one that is in doubt is left as a comment.
    pub fn configuration(&self) -> String {
        let name = crate::config::name_of_file(Path::new(&self.file));
        // JSON's strings are TOML's too.
        let mut lines = vec![format!("[models.{name}]"), format!("file = {}", serde_json::json!(self.file))];
        lines.extend(self.input_size.map(|size| format!("input_size = {size:?}")));
        lines.push(match &self.decoding {
            Some(Decoding { decoder, .. }) if self.doubts.is_empty() => format!("decoder = {decoder:?}"),
            Some(Decoding { decoder, .. }) => format!("# decoder = {decoder:?}   # see the doubt above"),
            None => "# decoder = \"…\"   # see the problem above".into(),
        });
        if self.decoding.as_ref().is_some_and(|decoding| decoding.decoder != "text")
            && self.labels_from != Some("the file's metadata")
        {
            lines.push("# labels = \"labels.txt\"   # the file names no classes".into());
        }
        lines.push("fps = 5".into());
        lines.join("\n")
    }

    fn labels_in_short(&self) -> String {
        let Some(origin) = self.labels_from else { return "none".into() };
        let named = || self.labels.iter().filter(|label| !label.is_empty());
        let first: Vec<&str> = named().take(LABELS_SHOWN).map(String::as_str).collect();
        let more = if named().count() > LABELS_SHOWN { ", …" } else { "" };
        format!("{} ({origin}): {}{more}", named().count(), first.join(", "))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut facts = vec![("file", self.file.clone())];
        facts.extend(self.opset.map(|opset| ("opset", opset.to_string())));
        facts.extend(self.task.clone().map(|task| ("task", task)));
        facts.extend(self.inputs.iter().map(|input| ("input", input.to_string())));
        facts.extend(
            self.input_size
                .map(|[width, height]| ("tried at", format!("{width} × {height}; --input-size sets another"))),
        );
        facts.extend(self.outputs.iter().map(|output| ("output", output.to_string())));
        facts.push(("labels", self.labels_in_short()));
        if let Some(Decoding { decoder, reason, columns, preprocessing }) = &self.decoding {
            facts.push(("decoder", format!("{decoder}, going by {reason}")));
            facts.extend(columns.clone().map(|columns| ("columns", columns)));
            facts.push(("usual input", preprocessing.clone()));
        }
        facts.extend(self.doubts.iter().map(|doubt| ("doubt", doubt.clone())));
        facts.extend(self.problem.clone().map(|problem| ("problem", problem)));
        for (title, fact) in facts {
            writeln!(f, "{title:<13}{}", printable(&fact))?;
        }
        let row = |support: &TensorRtReport| {
            let answer = match (&support.problem, &support.rewrites[..]) {
                (Some(problem), _) => format!("no: {problem}"),
                (None, []) => "yes".into(),
                (None, rewrites) => format!("yes, once rewritten: {}", rewrites.join("; ")),
            };
            vec![support.version.clone(), support.jetpack.into(), printable(&answer)]
        };
        if !self.tensorrt.is_empty() {
            let rows: Vec<_> = self.tensorrt.iter().map(row).collect();
            writeln!(f, "\n{}", table(&["TensorRT", "JetPack", "has its operators"], &rows))?;
        }
        write!(f, "\n{}", self.config)
    }
}
