//! Every family on a made-up scene, and what happens when a model is none of them.

mod activations;
mod basics;
mod beyond_boxes;
mod choosing;
mod doubts;
mod families;
mod heads;
mod raw_heads;
mod scene;

use std::sync::Arc;

use super::*;
use crate::vision::{Detection, Element, Frame};

const SIDE: usize = 256;
const INPUT: InputLayout =
    InputLayout { width: SIDE, height: SIDE, channels: 3, channels_last: false, element: Element::F32 };

fn tensor(name: &str, shape: &[usize], values: &[f32]) -> Tensor {
    let info = TensorInfo { name: name.into(), shape: shape.to_vec(), element: Element::F32 };
    assert_eq!(info.elements(), values.len(), "{info}");
    Tensor::new(info, values.to_vec())
}

fn filled(name: &str, shape: &[usize], value: f32) -> Tensor {
    tensor(name, shape, &vec![value; shape.iter().product()])
}

fn named(decoder: &str) -> DecodeSettings {
    DecodeSettings { kind: Some(DecoderKind::named(decoder).unwrap()), ..DecodeSettings::default() }
}

fn labelled(labels: &[&str], settings: DecodeSettings) -> DecodeSettings {
    DecodeSettings { labels: Some(labels.iter().collect()), ..settings }
}

fn described(columns: &str) -> DecodeSettings {
    let columns = vec![OutputColumns { output: None, fields: Field::parse_list(columns).unwrap() }];
    DecodeSettings { output: OutputSettings { columns, ..OutputSettings::default() }, ..DecodeSettings::default() }
}

fn from_ultralytics(task: &str, head: &str) -> Hints {
    Hints { task: Some(task.into()), head: Some(head.into()), ..Hints::default() }
}

fn infos(outputs: &[Tensor]) -> Vec<TensorInfo> {
    outputs.iter().map(|output| output.info.clone()).collect()
}

fn sampling_for(decoder: &mut Decoder, [width, height]: [usize; 2]) -> Sampling {
    let frame = Frame::from_rgb([width, height], Arc::new(vec![0; width * height * 3])).unwrap();
    decoder.fix_preprocess(&PreprocessSettings::default()).sampling(&frame)
}

#[derive(Debug)]
struct Attempt {
    decoder: &'static str,
    findings: Findings,
    doubts: Vec<String>,
}

/// As a model is started, on a frame of the input's own size.
fn attempt(settings: &DecodeSettings, hints: &Hints, outputs: &[Tensor]) -> Result<Attempt, String> {
    let run = || -> Result<Attempt> {
        let mut decoder = Decoder::new(settings, hints, INPUT, &infos(outputs))?;
        decoder.study(outputs)?;
        let sampling = sampling_for(&mut decoder, [SIDE; 2]);
        let findings = decoder.decode(outputs, &sampling)?;
        Ok(Attempt {
            decoder: decoder.name(),
            findings,
            doubts: decoder.take_doubts().iter().map(Doubt::to_string).collect(),
        })
    };
    run().map_err(|error| error.to_string())
}

fn automatic(outputs: &[Tensor]) -> Result<Attempt, String> {
    attempt(&DecodeSettings::default(), &Hints::default(), outputs)
}

/// Each label with its box, in whole pixels.
fn boxes(detections: &[Detection]) -> Vec<(String, [f32; 4])> {
    detections.iter().map(|found| (found.class.label.to_string(), found.corners.map(f32::round))).collect()
}

#[track_caller]
fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in: {text}");
    }
}
