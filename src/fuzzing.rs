//! The parsers that we wrote, each as a function of any bytes that must not panic. `scripts/fuzz`
//! gives them to libFuzzer, and the test below gives them seeded mutations.

use std::sync::Arc;

use bytes::Bytes;

use crate::backend::Signature;
use crate::camera::Address;
use crate::config;
use crate::error::{Error, Result};
use crate::model::{HubFile, Metadata, Onnx, Plan, Slicer};
use crate::serving::{FrameReader, Ports, Question, parse_infer_request};
use crate::vision::{
    AnchorOrder, Anchors, Coding, Counter, DecodeSettings, Decoder, DecoderKind, Element, Field, Findings, Frame,
    GridSettings, Hints, InputLayout, KeypointCoding, OutputColumns, OutputSettings, PreprocessSettings, Tensor,
    TensorInfo,
};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// A valid input to start from.
    pub seed: fn() -> Vec<u8>,
}

pub const TARGETS: [Target; 15] = [
    Target {
        name: "infer_json",
        run: |bytes| infer_request(bytes, None),
        seed: || {
            br#"{"id":"1","parameters":{"timeout":5},"outputs":[{"name":"a"}],"inputs":[{"name":"a","shape":[1,2],
            "datatype":"FP16","data":[[1,-2.5e1]]},{"name":"b","shape":[2],"datatype":"INT32","data":[7,8.0]}]}"#
                .into()
        },
    },
    Target {
        name: "infer_binary",
        run: |bytes| infer_request(bytes, Some(bytes.iter().position(|byte| *byte == b'|').unwrap_or(0))),
        seed: || {
            br#"{"inputs":[{"name":"b","shape":[2],"datatype":"INT32","parameters":{"binary_data_size":8}},
            {"name":"a","shape":[1,2],"datatype":"FP16","parameters":{"binary_data_size":4}}]}|12345678901"#
                .into()
        },
    },
    Target {
        name: "frigate",
        run: frigate,
        seed: || {
            let greeting = [&[0xff; 9][..], b"\x7f\x03\x01NULL", &[0; 48]].concat();
            let request = b"\x04\x06\x05READY\x01\x00\x01\x23{\"shape\":[1,3,2,1],\"dtype\":\"uint8\"}\x00\x06pixels";
            [&greeting[..], request].concat()
        },
    },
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
    Target {
        name: "labels",
        run: labels,
        seed: || {
            br#"names: {0: 'a''s', "1": "\xE9"}|item { id: 1 name: '\303\251' }|id;name\n0;"a"|{0: 'a\'s'}"#.into()
        },
    },
    Target {
        name: "layouts",
        run: layouts,
        seed: || b"1 9 6,1 2 8 8|x1 y1 w h scores coefficients,prototypes|\0\0\0?\0\0\x80A".into(),
    },
    Target {
        name: "grids",
        run: grids,
        seed: || b"\x01\x01\0\0\0\x02\0\x011 16 9,1 4 9|scores distributions|\0\0\0?\0\0\x80A".into(),
    },
    Target {
        name: "cfg",
        run: cfg,
        seed: || b"[net]\n[yolo]\nmask=0\nanchors=8,8, 9,9\nclasses=2\nscale_x_y=1.1\nnew_coords=1\n".into(),
    },
    Target { name: "configuration", run: configuration, seed: || CONFIGURATION.into() },
    Target {
        name: "urls",
        run: urls,
        seed: || b"://us%40er:s3cret@[::1]:554/owner/repo@main/a.onnx?key=s3cret".into(),
    },
];

const CONFIGURATION: &str = "name = 'gate'
state_dir = 'state'
[runtime]
memory_limit = '1.5GiB'
[cameras.front]
source = 'rtsp://user:pass@camera'
[models.a]
sim_ms = 5
fps = 10
labels = ['cat']
anchors = [[8, 8], [9, 9]]
output = { columns = { out = 'x1 y1 x2 y2 score' }, keypoints = [17, 3] }
zones.door.polygon = [[0, 0], [0, 1], [1, 1]]
[models.b]
sim_ms = 1
on = 'a'
[mqtt]
url = 'mqtt://broker'
";

fn labels(bytes: &[u8]) {
    for text in String::from_utf8_lossy(bytes).split('|') {
        assert!(config::parse_labels(text).map_or(true, |labels| labels.names().any(|name| !name.is_empty())));
        let keys = ["names", "kpt_shape", "imgsz", "character", "rfdetr_inference", "model_info scale_values"];
        Metadata::from_properties(keys.map(|key| (key.into(), text.into())).into());
    }
}

/// The outputs' shapes, then their `columns`, then their values. With no columns, it is `auto`.
fn layouts(bytes: &[u8]) {
    described(bytes, DecodeSettings::default());
}

/// A byte for each key of a grid, and then as `layouts`.
fn grids(bytes: &[u8]) {
    fn pick<T: Copy>(choices: &[T], byte: u8) -> T {
        choices[usize::from(byte) % choices.len()]
    }
    let Some((&[strides, rows, order, coding, points, bins, anchors, flags], rest)) = bytes.split_first_chunk() else {
        return;
    };
    let grid = GridSettings {
        strides: pick(&[None, Some(&[8, 16][..]), Some(&[16]), Some(&[1, 64, 1024])], strides).map(<[usize]>::to_vec),
        rows_per_cell: Some(pick(&[&[][..], &[1], &[2, 6], &[64]], rows).to_vec()),
        anchor_order: Some(pick(&AnchorOrder::NAMES, order).1),
        coding: Some(pick(&Coding::NAMES, coding).1),
        keypoint_coding: Some(pick(&KeypointCoding::NAMES, points).1),
        bins: Some(usize::from(bins)).filter(|bins| *bins >= 2),
        even_cells: Some(flags & 2 != 0),
        ..GridSettings::default()
    };
    let output =
        OutputSettings { grid, blend: Some(flags & 1 != 0), keypoint_shape: Some([1, 2]), ..OutputSettings::default() };
    let anchors = Some(Anchors::SmallestFirst(vec![[8.0; 2]; usize::from(anchors % 8)]));
    described(rest, DecodeSettings { output, anchors, ..DecodeSettings::default() });
}

fn described(bytes: &[u8], mut settings: DecodeSettings) {
    let mut parts = bytes.splitn(3, |byte| *byte == b'|');
    let [shapes, columns] = [(); 2].map(|()| String::from_utf8_lossy(parts.next().unwrap_or_default()));
    let extents = |shape: &str| {
        shape.split(' ').filter_map(|extent| extent.parse::<u8>().ok().map(usize::from)).take(5).collect()
    };
    let shapes: Vec<Vec<usize>> = shapes.split(',').take(6).map(extents).collect();
    // The outputs of one stride have no names.
    let is_named = !settings.output.has_grid();
    let output = |(words, name): (&str, char)| {
        Some(OutputColumns { output: is_named.then(|| name.into()), fields: Field::parse_list(words).ok()? })
    };
    let columns: Option<Vec<_>> = columns.split(',').zip('a'..='f').map(output).collect();
    let columns = columns.filter(|columns| OutputColumns::check(columns).is_ok()).unwrap_or_default();
    if shapes.iter().all(|shape| shape.iter().fold(1_u64, |count, extent| count * *extent as u64) < 5000) {
        settings.output.columns = columns;
        let shapes: Vec<&[usize]> = shapes.iter().map(Vec::as_slice).collect();
        decode(&settings, &shapes, parts.next().unwrap_or_default()).ok();
    }
}

fn cfg(bytes: &[u8]) {
    let Ok(heads) = config::parse_cfg(&String::from_utf8_lossy(bytes)) else { return };
    let settings = DecodeSettings {
        kind: DecoderKind::named("yolov3"),
        anchors: Some(Anchors::ByHead(heads)),
        ..DecodeSettings::default()
    };
    decode(&settings, &[&[1, 7, 2, 2]], bytes).ok();
}

/// A configuration names files, so one that could reach beyond its own empty folder is passed over.
fn configuration(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).replace("://", "").replace('\0', "");
    if text.contains(['/', '\\', '~']) || text.contains("..") {
        return;
    }
    let folder = tempfile::tempdir().expect("there is a folder for temporary files");
    let path = folder.path().join("tasuki.toml");
    std::fs::write(&path, bytes).expect("it can be written");
    if let Err(error) = config::Config::load(&path) {
        assert!(error.to_string().contains("tasuki.toml") || error.to_string().contains("state_dir"), "{error}");
    }
}

/// They are only parsed. No login may show.
fn urls(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for scheme in ["rtsp", "https"] {
        assert!(Address::parse(&format!("{scheme}{text}")).map_or(true, |address| !address.to_string().contains('@')));
    }
    config::parse_broker(&format!("mqtts{text}")).ok();
    HubFile::parse(text.trim_start_matches(['/', ':']));
}

fn tegrastats(bytes: &[u8]) {
    let reading = crate::telemetry::parse_tegrastats(&String::from_utf8_lossy(bytes));
    assert!(reading.unwrap_or_default().temps_c.values().all(|degrees| degrees.is_finite()));
}

fn nvmap(bytes: &[u8]) {
    let found = crate::telemetry::nvmap_bytes(&String::from_utf8_lossy(bytes), 7);
    assert!(found.is_none() || bytes.contains(&b'7'));
}

fn command(bytes: &[u8]) {
    let change = crate::outlets::parse_command(bytes).command.unwrap_or_default();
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
    drop(crate::backend::tensorrt_support(&onnx));
    drop(crate::model::in_half_precision(&onnx, &Default::default()));
    let Ok(slicer) = Slicer::new(&onnx, 4, false) else { return };
    for count in 1..=slicer.shares().count() {
        assert!(slicer.cut(count).is_ok_and(|sliced| sliced.parts.len() == count));
    }
}

fn decoders(bytes: &[u8]) {
    const LAYOUTS: [(&str, &[&[usize]]); 31] = [
        ("yolov3", &[&[1, 7, 1, 1], &[1, 7, 2, 2]]),
        ("yolov3", &[&[1, 1, 1, 7], &[1, 2, 2, 7]]),
        ("yolov5", &[&[1, 63, 7]]),
        ("yolov7", &[&[1, 1, 1, 1, 7], &[1, 1, 2, 2, 7]]),
        ("yolov7", &[&[3, 7]]),
        ("yolov8", &[&[1, 6, 21]]),
        ("yolov10", &[&[1, 9, 6]]),
        ("yolox", &[&[1, 21, 7]]),
        ("ssd", &[&[1, 9, 3], &[1, 9, 4]]),
        ("nms", &[&[1, 1], &[1, 9, 4], &[1, 9], &[1, 9]]),
        ("detr", &[&[1, 9, 3], &[1, 9, 4]]),
        ("rf-detr", &[&[1, 9, 4], &[1, 9, 3], &[1, 9, 8, 8]]),
        ("detectnet", &[&[1, 1, 2, 2], &[1, 4, 2, 2]]),
        ("scrfd", &[&[32, 1], &[8, 1], &[2, 1], &[32, 4], &[8, 4], &[2, 4]]),
        ("nanodet", &[&[16, 2], &[4, 2], &[1, 2], &[16, 32], &[4, 32], &[1, 32]]),
        ("nanodet-plus", &[&[1, 22, 34]]),
        ("fastestdet", &[&[1, 7, 2, 2]]),
        ("yolo-fastestv2", &[&[1, 2, 2, 7], &[1, 1, 1, 7]]),
        ("blazeface", &[&[1, 56, 1], &[1, 56, 16]]),
        ("retinaface", &[&[1, 42, 4], &[1, 42, 2], &[1, 42, 10]]),
        ("yolov5-face", &[&[1, 1, 1, 1, 16], &[1, 1, 2, 2, 16]]),
        ("yolov8-face", &[&[1, 80, 4, 4], &[1, 80, 2, 2], &[1, 80, 1, 1]]),
        ("text", &[&[3, 9]]),
        ("pose", &[&[1, 56, 21]]),
        ("segment", &[&[1, 7, 21], &[1, 2, 8, 8]]),
        ("segment", &[&[1, 3, 8], &[1, 2, 8, 8]]),
        ("obb", &[&[1, 6, 21]]),
        ("classify", &[&[1, 9]]),
        ("classify", &[&[1, 1]]),
        ("text", &[&[1, 5, 3]]),
        ("embedding", &[&[1, 9]]),
    ];
    let (name, shapes) = LAYOUTS[bytes.iter().map(|byte| usize::from(*byte)).sum::<usize>() % LAYOUTS.len()];
    let settings = DecodeSettings {
        kind: DecoderKind::named(name),
        anchors: name.starts_with("yolo").then(|| Anchors::SmallestFirst(vec![[8.0; 2]; 2])),
        labels: (name == "text").then(|| ["a", "b"].iter().collect()),
        ..DecodeSettings::default()
    };
    decode(&settings, shapes, bytes).expect("these layouts are valid");
}

/// Whatever is accepted must be exactly the model's inputs.
fn infer_request(bytes: &[u8], json_length: Option<usize>) {
    let inputs = vec![
        TensorInfo { name: "a".into(), shape: vec![1, 2], element: Element::F16 },
        TensorInfo { name: "b".into(), shape: vec![2], element: Element::I32 },
    ];
    let ports = Ports { inputs: &inputs, outputs: &inputs, max_items: 4 };
    if let Ok(request) = parse_infer_request(&Bytes::copy_from_slice(bytes), json_length, ports) {
        let signature = Signature { inputs, outputs: Vec::new() };
        request.items.iter().try_for_each(|tensors| signature.check(tensors)).expect("they fit");
    }
}

fn frigate(bytes: &[u8]) {
    let read = async {
        let mut peer = FrameReader::open(bytes).await?;
        peer.envelope().await?;
        let length = peer.next_part().await?.unwrap_or(0);
        if let Ok(Question::Detect(region)) = Question::parse(&peer.body(length, 4096).await?)
            && peer.next_part().await? == Some(region.bytes())
        {
            region.to_frame(&peer.body(region.bytes(), 1 << 20).await?).expect("it has the length of its shape");
        }
        peer.skip_rest_of_message().await
    };
    crate::util::blocking::wait_for(read).ok();
}

/// Fails only if no decoder fits the shapes.
fn decode(settings: &DecodeSettings, shapes: &[&[usize]], values: &[u8]) -> Result<()> {
    const INPUT: InputLayout =
        InputLayout { width: 32, height: 32, channels: 3, channels_last: false, element: Element::F32 };
    let mut values =
        values.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).cycle().chain(std::iter::repeat(0.0));
    let info = |(shape, name): (&&[usize], char)| TensorInfo {
        name: name.into(),
        shape: shape.to_vec(),
        element: Element::F32,
    };
    let infos: Vec<_> = shapes.iter().zip('a'..).map(info).collect();
    let mut decoder = Decoder::new(settings, &Hints::default(), INPUT, &infos)?;
    let frame = Frame::from_rgb([48, 32], Arc::new(vec![0; 48 * 32 * 3]))?;
    let sampling = decoder.fix_preprocess(&PreprocessSettings::default()).sampling(&frame);
    let outputs: Vec<_> =
        infos.iter().map(|info| Tensor::new(info.clone(), values.by_ref().take(info.elements()).collect())).collect();
    // Most results are read with no check before it.
    for mut findings in decoder.decode(&outputs, &sampling).into_iter().chain([decoder.read(&outputs, &sampling)]) {
        if matches!(findings, Findings::Embedding(_) | Findings::Outputs(_)) {
            continue;
        }
        // JSON has no NaN, and would say null.
        assert!(!serde_json::json!(findings).to_string().contains("null"));
        if let Findings::Detections(detections) = &mut findings {
            Counter::new(Vec::new()).update(detections, 0.3, frame.size(), Default::default());
        }
    }
    Ok(())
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
