//! The parsers that we wrote, each as a function of any bytes that must not panic. `scripts/fuzz`
//! gives them to libFuzzer, and the test below gives them seeded mutations.

use std::sync::Arc;

use bytes::Bytes;

use crate::error::Error;
use crate::model::{Onnx, Plan, Shapes, Slicer};
use crate::vision::{
    Counter, DecodeSettings, Decoder, DecoderKind, Element, Findings, Frame, Hints, InputLayout, Tensor, TensorInfo,
};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// A valid input to start from.
    pub seed: fn() -> Vec<u8>,
}

pub const TARGETS: [Target; 6] = [
    Target {
        name: "tegrastats",
        run: tegrastats,
        seed: || b"RAM 1/2MB CPU [off,9%@10] GR3D_FREQ 0%@[305,305] gpu@41.8C/45C VDD_IN 5mW/6mW".into(),
    },
    Target { name: "nvmap", run: nvmap, seed: || b"CLIENT PROCESS PID SIZE\nuser a b 7 118372K\ntotal 141896K".into() },
    Target { name: "command", run: command, seed: || br#"{"fps":5e0,"threshold":0.5,"enabled":true,"id":[1]}"#.into() },
    Target { name: "onnx", run: onnx, seed: small_onnx },
    Target {
        name: "engine",
        run: engine,
        seed: || [&[37, 0, 0, 0], &br#"{"task":"detect","names":{"0":"cat"}}ptrt"#[..]].concat(),
    },
    Target {
        name: "decoders",
        run: decoders,
        seed: || [0.9, 3.0, f32::NAN, 20.0, 0.5, f32::INFINITY, 40.0].map(f32::to_le_bytes).concat(),
    },
];

fn tegrastats(bytes: &[u8]) {
    let reading = crate::telemetry::parse_tegrastats(&String::from_utf8_lossy(bytes));
    assert!(reading.unwrap_or_default().temps_c.values().all(|degrees| degrees.is_finite()));
}

fn nvmap(bytes: &[u8]) {
    let found = crate::telemetry::nvmap_bytes(&String::from_utf8_lossy(bytes), 7);
    assert!(found.is_none() || bytes.contains(&b'7'));
}

fn command(bytes: &[u8]) {
    let change = crate::publish::parse_command(bytes).1.unwrap_or_default();
    assert!(change.fps.flatten().is_none_or(|fps| fps > 0.0 && fps.is_finite()));
}

fn engine(bytes: &[u8]) {
    assert!(bytes.ends_with(&Plan::parse(Bytes::copy_from_slice(bytes)).bytes));
}

fn small_onnx() -> Vec<u8> {
    crate::model::catalog::residual_network(2).to_bytes()
}

fn onnx(bytes: &[u8]) {
    let parsed = Onnx::parse(Bytes::copy_from_slice(bytes), |_| Err(Error::refusal("no such file")));
    let Ok(onnx) = parsed.and_then(|onnx| onnx.with_input_size(None)) else { return };
    drop((onnx.metadata(), onnx.with_weights_as_inputs(), onnx.with_allowzero_stated()));
    // Any shapes will do, and a real runtime would be what is fuzzed.
    let shapes = Shapes::probe(&onnx, |probe| Ok(vec![vec![1.0, 2.0, 8.0, 8.0]; probe.outputs().len()]));
    let Ok(slicer) = shapes.and_then(|shapes| Slicer::new(&onnx, &shapes, 4, false)) else { return };
    for count in 1..=slicer.shares().count() {
        assert!(slicer.cut(count).is_ok_and(|sliced| sliced.parts.len() == count));
    }
}

fn decoders(bytes: &[u8]) {
    use DecoderKind::*;
    const INPUT: InputLayout =
        InputLayout { width: 32, height: 32, channels: 3, channels_last: false, element: Element::F32 };
    let layouts: [(DecoderKind, &[&[usize]]); 9] = [
        (Yolov3, &[&[1, 7, 1, 1], &[1, 7, 2, 2]]),
        (Yolov5, &[&[1, 63, 7]]),
        (Yolov8, &[&[1, 6, 21]]),
        (Yolov10, &[&[1, 9, 6]]),
        (Yolox, &[&[1, 21, 7]]),
        (Ssd, &[&[1, 9, 3], &[1, 9, 4]]),
        (Nms, &[&[1, 1], &[1, 9, 4], &[1, 9], &[1, 9]]),
        (Detr, &[&[1, 9, 3], &[1, 9, 4]]),
        (Classify, &[&[1, 9]]),
    ];
    let mut values =
        bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).cycle().chain(std::iter::repeat(0.0));
    let (frame, mut counter) =
        (Frame::from_rgb([48, 32], Arc::new(vec![0; 48 * 32 * 3])).expect("it fits"), Counter::new(Vec::new()));
    for (step, (kind, shapes)) in (0..).zip(layouts) {
        let infos = shapes.iter().zip(["a", "b", "scores", "classes"]);
        let infos: Vec<_> = infos
            .map(|(shape, name)| TensorInfo { name: name.into(), shape: shape.to_vec(), element: Element::F32 })
            .collect();
        let settings = DecodeSettings { kind: Some(kind), anchors: vec![[8.0; 2]; 2], ..DecodeSettings::default() };
        let decoder = Decoder::new(&settings, &Hints::default(), INPUT, &infos).expect("these layouts are valid");
        let outputs: Vec<_> = infos
            .into_iter()
            .map(|info| Tensor { values: values.by_ref().take(info.elements()).collect(), info })
            .collect();
        let mut findings = decoder.decode(&outputs, &decoder.usual_preprocess().sampling(&frame));
        // JSON has no NaN, and would say null.
        assert!(!serde_json::json!(findings).to_string().contains("null"));
        if let Findings::Detections(detections) = &mut findings {
            counter.update(detections, 0.3, frame.size(), f64::from(step) / 10.0);
        }
    }
}

#[test]
fn no_mutation_of_a_valid_input_brings_a_panic() {
    const ODD: [&[u8]; 6] =
        [&[0xff; 9], &[0, 0, 0xc0, 0x7f], &[0, 0, 0x80, 0xff], &[0], b"99999999999999999999", "é".as_bytes()];
    let mut random = fastrand::Rng::with_seed(9);
    for target in TARGETS {
        let seed = (target.seed)();
        for _ in 0..3000 {
            let mut bytes = seed.clone();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..bytes.len());
                match random.u8(..8) {
                    0 => bytes.truncate(at + 1),
                    1 | 2 => drop(bytes.splice(at..=at, ODD[random.usize(..ODD.len())].iter().copied())),
                    3..6 => bytes[at] ^= 1 << random.u8(..8),
                    _ => bytes[at] = seed[random.usize(..seed.len())],
                }
            }
            let outcome = std::panic::catch_unwind(|| (target.run)(&bytes));
            assert!(outcome.is_ok(), "{}: {bytes:?}", target.name);
        }
    }
}
