//! A right engine must pass, since one that is taken for wrong costs a second build and half its speed. The tests
//! on the stand-ins show that wrong ones do not.

use std::path::{Path, PathBuf};

use half::f16;
use rten_onnx::onnx::{DataType, ModelProto, NodeProto, TensorProto};

use super::*;
use crate::backend::StagedOutputs;
use crate::config;
use crate::model::{ModelFile, OutputKind};
use crate::pipeline::loading::{Alone, Loader};
use crate::vision::{Element, Tensor, TensorInfo};

/// FP16 has 11.
const SIGNIFICANT_BITS: i32 = 8;

/// Rounds what each convolution and matrix product gives, by Veltkamp's splitting: `c - (c - x)` with `c = k * x`.
fn with_rounding(onnx: &[u8]) -> Vec<u8> {
    let mut model = ModelProto::parse_buf(onnx).unwrap();
    let graph = model.graph.as_mut().unwrap();
    let factor = 2.0_f32.powi(f32::MANTISSA_DIGITS as i32 - SIGNIFICANT_BITS) + 1.0;
    let name = Some("factor".into());
    graph.initializer.push(TensorProto {
        name,
        data_type: Some(DataType::FLOAT),
        float_data: vec![factor],
        ..Default::default()
    });
    for mut node in std::mem::take(&mut graph.node) {
        if !["Conv", "MatMul", "Gemm"].contains(&node.op_type.as_deref().unwrap()) {
            graph.node.push(node);
            continue;
        }
        let rounded = node.output[0].clone();
        let [exact, scaled, high] = ["exact", "scaled", "high"].map(|step| format!("{rounded}/{step}"));
        node.output[0] = exact.clone();
        graph.node.push(node);
        for (operator, inputs, output) in [
            ("Mul", [&*exact, "factor"], &scaled),
            ("Sub", [&scaled, &exact], &high),
            ("Sub", [&scaled, &high], &rounded),
        ] {
            let input = inputs.map(String::from).into();
            graph.node.push(NodeProto {
                op_type: Some(operator.into()),
                input,
                output: vec![output.clone()],
                ..Default::default()
            });
        }
    }
    model.write_buf().unwrap()
}

fn in_fp16(tensors: Vec<Tensor>) -> Vec<Tensor> {
    let rounded = |value: &f32| f16::from_f32(*value).to_f32();
    let round = |tensor: Tensor| Tensor::new(tensor.info, tensor.values.iter().map(rounded).collect());
    tensors.into_iter().map(|tensor| if tensor.info.element.is_float() { round(tensor) } else { tensor }).collect()
}

/// How the proof ends for the model with coarse rounding.
fn outcome_with_rounding(file: &Path, keys: &str, source: &str) -> ProofOutcome {
    let folder = tempfile::tempdir().unwrap();
    let rounded = folder.path().join("rounded.onnx");
    std::fs::write(&rounded, with_rounding(&std::fs::read(file).unwrap())).unwrap();
    let text = format!(
        "state_dir = {:?}\n[runtime]\nbackend = 'cpu'\n[cameras.c]\nsource = {source:?}\n\
         [models.exact]\nfile = {file:?}\n{keys}\n[models.rounded]\nfile = {rounded:?}\n{keys}\n",
        folder.path()
    );
    let spec = config::Config::of_generated(text).unwrap().spec;
    let loader = Loader::open(&spec).unwrap();
    let exact = loader.open_alone(&spec.models[0], &spec).unwrap();
    let ModelFile::Onnx(onnx) = exact.content.as_file().unwrap().file(&loader.hub).unwrap() else { panic!() };
    let frames = CameraFrames::new(spec.cameras.clone(), None, &Alone, &loader.cache);
    let reference = Reference::new(onnx, i64::MAX, exact.on_cpu().unwrap(), &["c".into()], &frames).unwrap();
    let mut engine = loader.open_alone(&spec.models[1], &spec).unwrap().on_cpu().unwrap();
    let outcome = reference.compare_with(|input| {
        let finished = in_fp16(engine.run_on(input, &Alone)?.read()?);
        Ok(StagedOutputs { fetched: finished.clone(), finished })
    });
    outcome.unwrap()
}

fn test_data() -> PathBuf {
    std::env::var_os("TASUKI_TEST_DATA").unwrap().into()
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn real_models_are_proved_with_eight_times_the_rounding_of_fp16() {
    let alphabet = format!("input_size = [160, 32]\nlabels = {:?}", test_data().join("exports/en_dict.txt"));
    for (model, keys) in [
        ("models/yolox_nano", ""),
        ("models/version-RFB-320", ""),
        ("tasks/models/yunet_n_320_320", ""),
        ("tasks/models/yolo11n-pose", ""),
        ("tasks/models/osnet_x0_25_msmt17", ""),
        ("exports/deimv2_hgnetv2_atto_coco", ""),
        ("exports/en_number_mobile_v2.0_rec_infer", &alphabet),
    ] {
        let picture = test_data().join("images/astronaut.png");
        let outcome =
            outcome_with_rounding(&test_data().join(format!("{model}.onnx")), keys, picture.to_str().unwrap());
        assert!(matches!(outcome, ProofOutcome::Proved(_)), "{model}: {outcome:?}");
    }
}

fn table(shape: &[usize], value: impl Fn(usize) -> f32) -> Tensor {
    let info = TensorInfo { name: "out".into(), shape: shape.to_vec(), element: Element::F32 };
    Tensor::new(info.clone(), (0..info.elements()).map(value).collect())
}

fn agreement(actual: &Tensor, expected: &Tensor, kind: OutputKind) -> Agreement {
    tensors::compare(actual, expected, kind, &Tolerance::FLOATS)
}

#[test]
fn one_lost_score_is_seen_among_thousands_of_boxes() {
    let with_score = |score: f32| {
        table(&[1, 84, 8400], |index| match index {
            _ if index < 4 * 8400 => (index % 640) as f32,
            50_000 => score,
            _ => 1e-6,
        })
    };
    assert_eq!(agreement(&with_score(0.019), &with_score(0.02), OutputKind::Computed), Agreement::Same);
    assert!(matches!(agreement(&with_score(0.0), &with_score(0.02), OutputKind::Computed), Agreement::Different(_)));
}

#[test]
fn outputs_that_say_nothing_prove_nothing() {
    let faint = table(&[1, 300, 6], |_| 1e-5);
    assert_eq!(agreement(&table(&[1, 300, 6], |_| 0.0), &faint, OutputKind::Computed), Agreement::Unknown);
    assert_eq!(agreement(&faint, &faint, OutputKind::Ranked), Agreement::Unknown);
}

#[test]
fn rows_that_tie_may_be_other_rows_but_their_scores_may_not_be_lost() {
    let ranked = |first_row: usize, score: f32| {
        table(&[1, 300, 6], |index| if index % 6 == 4 { score } else { ((index / 6 + first_row) * 37 % 640) as f32 })
    };
    assert_eq!(agreement(&ranked(7, 0.1), &ranked(0, 0.1), OutputKind::Ranked), Agreement::Unknown);
    assert!(matches!(agreement(&ranked(7, 0.1), &ranked(0, 0.1), OutputKind::Computed), Agreement::Different(_)));
    assert!(matches!(agreement(&ranked(7, 0.0), &ranked(0, 0.1), OutputKind::Ranked), Agreement::Different(_)));
}

#[test]
fn a_mask_may_become_infinite_and_a_number_may_not() {
    let with_first = |first: f32| table(&[1, 16], |index| if index == 0 { first } else { index as f32 });
    assert_eq!(agreement(&with_first(f32::NEG_INFINITY), &with_first(f32::MIN), OutputKind::Computed), Agreement::Same);
    assert!(matches!(
        agreement(&with_first(f32::INFINITY), &with_first(7e4), OutputKind::Computed),
        Agreement::Different(_)
    ));
}

#[test]
fn a_map_of_classes_may_differ_at_its_edges_but_not_as_a_whole() {
    let map = |class: f32, end: usize| table(&[1, 1, 20, 20], |index| if index < end { class } else { 0.0 });
    let agreement = |actual| agreement(&actual, &map(3.0, 100), OutputKind::Picked);
    assert_eq!(agreement(map(3.0, 100)), Agreement::Same);
    assert_eq!(agreement(map(3.0, 90)), Agreement::Same);
    assert!(matches!(agreement(map(0.0, 100)), Agreement::Different(_)));
    assert!(matches!(agreement(map(4.0, 100)), Agreement::Different(_)));
}
