//! A generated detector that really looks: its one box is around whatever is bright in the picture.

use image::{Rgb, RgbImage};
use rten_onnx::onnx::*;

use super::Project;
use super::network::{floats, int, ints, node, value};

const SIDE: i64 = 64;
const SCORE: f32 = 0.8;

pub struct Spot;

impl Spot {
    pub const TABLE: &str = "[models.m]\nfile = 'spot.onnx'\ndecoder = 'yolov10'\nresize = 'stretch'\n";

    pub fn write_detector(project: &Project) {
        let side = SIDE as f32;
        let rising: Vec<f32> = (1..=SIDE).map(|index| index as f32).collect();
        let falling: Vec<f32> = rising.iter().rev().copied().collect();
        let mut nodes = vec![
            node("Sub", &["image", "half"], "centred", Vec::new()),
            node("Mul", &["centred", "steep"], "steepened", Vec::new()),
            node("Sigmoid", &["steepened"], "bright", Vec::new()),
        ];
        // Each edge is the highest number that a bright pixel has, when they are counted from the opposite side.
        for (edge, numbers) in [("left", "leftwards"), ("top", "up"), ("right", "rightwards"), ("bottom", "down")] {
            let numbered = format!("{edge}_numbers");
            nodes.push(node("Mul", &["bright", numbers], &numbered, Vec::new()));
            nodes.push(node("ReduceMax", &[&numbered], edge, ints("axes", &[1, 2, 3])));
        }
        nodes.extend([
            node("ReduceMax", &["bright"], "any", ints("axes", &[1, 2, 3])),
            node("Concat", &["left", "top", "right", "bottom", "any", "any"], "joined", int("axis", 1)),
            node("Flatten", &["joined"], "row", int("axis", 1)),
            node("Mul", &["row", "factors"], "scaled", Vec::new()),
            node("Add", &["base", "scaled"], "found", Vec::new()),
            // A picture with nothing bright gives a row of zeros.
            node("Flatten", &["any"], "presence", int("axis", 1)),
            node("Mul", &["found", "presence"], "boxes", Vec::new()),
        ]);
        let graph = GraphProto {
            node: nodes,
            initializer: vec![
                floats("half", &[1], &[0.5]),
                floats("steep", &[1], &[10_000.0]),
                floats("leftwards", &[1, 1, 1, SIDE], &falling),
                floats("rightwards", &[1, 1, 1, SIDE], &rising),
                floats("up", &[1, 1, SIDE, 1], &falling),
                floats("down", &[1, 1, SIDE, 1], &rising),
                floats("factors", &[1, 6], &[-1.0, -1.0, 1.0, 1.0, SCORE, 0.0]),
                floats("base", &[1, 1, 6], &[side, side, 0.0, 0.0, 0.0, 0.0]),
            ],
            input: vec![value("image", DataType::FLOAT, &[1, 3, SIDE, SIDE])],
            output: vec![value("boxes", DataType::FLOAT, &[1, 1, 6])],
            value_info: Vec::new(),
        };
        let opset_import = vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(13) }];
        let model = ModelProto { ir_version: Some(7), graph: Some(graph), opset_import, ..Default::default() };
        project.write("spot.onnx", model.write_buf().unwrap());
    }

    /// Writes a dark picture with one white rectangle.
    pub fn write_picture(project: &Project, name: &str, [width, height]: [u32; 2], corners: [u32; 4]) {
        let [left, top, right, bottom] = corners;
        let pixel = |x, y| Rgb([if (left..right).contains(&x) && (top..bottom).contains(&y) { 255 } else { 30 }; 3]);
        RgbImage::from_fn(width, height, pixel).save(project.write(name, "")).unwrap();
    }
}
