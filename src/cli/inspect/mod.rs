//! `tasuki inspect`

mod report;

use std::path::PathBuf;

use super::terminal::say;
use super::trial::TestEngine;
use crate::backend::{self, Signature};
use crate::config;
use crate::error::{Context, Result, refuse};
use crate::model::{Cache, Declared, Hub, HubFile, Metadata, ModelFile, ModelSource, Onnx};
use crate::pipeline::{ModelFacts, ModelSpec};
use crate::util::secret::is_address_in_place_of_file;
use report::{Decoding, Report, TensorReport, TensorRtReport};

/// Tried where the file leaves the size open: the usual one of text recognisers, and of everything else.
const TEXT_SIZE: [usize; 2] = [320, 48];
const USUAL_SIZE: [usize; 2] = [640, 640];

#[derive(clap::Args)]
pub struct Arguments {
    /// An .onnx or .engine file, or hf://owner/repo/file.onnx
    model_file: String,
    /// The size at which to try a model that leaves it open, such as 640x384
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = parse_size)]
    input_size: Option<[usize; 2]>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_size(text: &str) -> Result<[usize; 2], String> {
    let (width, height) = text.split_once(['x', '×', ',']).unwrap_or((text, text));
    match [width, height].map(|side| side.trim().parse()) {
        [Ok(width @ 1..=8192), Ok(height @ 1..=8192)] => Ok([width, height]),
        _ => Err("give a width and a height from 1 to 8192, such as 640x384".into()),
    }
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let state_dir = config::defaults(None)?.state_dir;
    let hub = Hub::new(&state_dir);
    let cache = Cache::new(&state_dir);
    let source = match arguments.model_file.strip_prefix("hf://").and_then(HubFile::parse) {
        Some(file) => ModelSource::Hub(file),
        // The address is not repeated, since it may hold a secret.
        None if is_address_in_place_of_file(arguments.model_file.as_ref()) => {
            refuse!("inspect takes a file or hf://owner/repo/file.onnx. Download the file first")
        }
        None => ModelSource::File(
            std::path::absolute(PathBuf::from(&arguments.model_file)).or_refuse("cannot find the file")?,
        ),
    };
    let mut report = Report { file: source.to_string(), input_size: arguments.input_size, ..Report::default() };
    let file = match source.read(&hub, &|_| {})?.file {
        ModelFile::Onnx(onnx) => fix_input(onnx, &mut report),
        plan => Ok(plan),
    };
    if let Err(error) = file.and_then(|file| examine(&file, &cache, &mut report)) {
        report.problem = Some(error.to_string());
    }
    report.config = report.configuration();
    say(if arguments.json {
        serde_json::to_string(&report).or_fail("cannot write the report")?
    } else {
        report.to_string()
    })
}

fn fix_input(onnx: Onnx, report: &mut Report) -> Result<ModelFile> {
    let inputs = onnx.inputs();
    report.opset = Some(onnx.opset());
    report.inputs = inputs.iter().map(TensorReport::of_declared).collect();
    report.outputs = onnx.outputs().iter().map(TensorReport::of_declared).collect();
    if let Some(picture) = inputs.iter().find(|input| input.shape.len() == 4) {
        report.input_size = report.input_size.or_else(|| size_to_try(picture, &onnx.metadata()));
    }
    let onnx = onnx.with_input_size(report.input_size)?;
    report.tensorrt = backend::tensorrt_support(&onnx).into_iter().map(TensorRtReport::from).collect();
    Ok(ModelFile::Onnx(onnx))
}

/// `None` if the file fixes it.
fn size_to_try(input: &Declared, metadata: &Metadata) -> Option<[usize; 2]> {
    let ([_, Some(1 | 3), height, width] | [_, height, width, Some(1 | 3)] | [_, _, height, width]) = input.shape[..]
    else {
        return None;
    };
    let usual = metadata.input.size.unwrap_or(if metadata.alphabet.is_some() { TEXT_SIZE } else { USUAL_SIZE });
    (width.is_none() || height.is_none()).then(|| [width.unwrap_or(usual[0]), height.unwrap_or(usual[1])])
}

fn examine(file: &ModelFile, cache: &Cache, report: &mut Report) -> Result<()> {
    let metadata = file.metadata();
    report.task = metadata.task.clone();
    report.labels = metadata.names.clone().or(metadata.alphabet.clone()).unwrap_or_default();
    report.labels_from = (!report.labels.is_empty()).then_some("the file's metadata");

    let (engine, signature) = match (TestEngine::load(file, report.input_size, cache), Signature::declared(file)?) {
        (Ok(engine), _) => {
            let signature = engine.facts.signature.clone();
            (Some(engine), signature)
        }
        (Err(error), Some(declared)) => {
            report.doubts.push(format!("it cannot be run here, so its values are not checked: {error}"));
            (None, declared)
        }
        (Err(error), None) => return Err(error.about("only running it can show its outputs")),
    };
    if report.inputs.is_empty() {
        report.inputs = signature.inputs.iter().map(TensorReport::of).collect();
    }
    report.outputs = signature.outputs.iter().map(TensorReport::of).collect();

    let model = ModelSpec::default();
    let facts = match engine {
        Some(mut engine) => engine.examine(&model, &Vec::new).map(|()| engine.facts)?,
        None => ModelFacts::new(metadata, signature),
    };
    let mut decoder = facts.decoder(&model)?;
    report.doubts.extend(facts.open_question().map(String::from));
    report.doubts.extend(decoder.take_doubts().iter().map(ToString::to_string));
    if let names @ [_, _, ..] = &decoder.open_names()[..] {
        report.doubts.push(format!(
            "it could be {}. The first picture in which it finds something will tell",
            names.join(" or ")
        ));
    }
    let (labels, origin) = decoder.labels();
    if labels.count() > 0 {
        report.labels = labels.names().map(String::from).collect();
        report.labels_from = Some(origin);
    }
    report.decoding = Some(Decoding {
        decoder: decoder.name(),
        reason: decoder.reason(),
        columns: decoder.columns().map(String::from),
        preprocessing: decoder.usual_preprocess().to_string(),
    });
    Ok(())
}
