//! Generated detectors, whose boxes follow from a picture's colour, and pictures for them.

use rten_onnx::onnx::*;

use super::Project;
use super::network::{int, node, value};

/// One box, an eighth of the frame wide, that moves right with red. Its score is green.
pub const WALKER: &str = "[models.m]\nfile = 'walker.onnx'\ndecoder = 'yolov10'\nresize = 'stretch'\n";
/// A camera that gives the folder `walk` over and over, as fast as the models take it.
pub const WALK: &str = "source = 'walk'\nloop = true\nfps = 10\nrealtime = false\nwidth = 480\nheight = 320";
/// A hundred boxes that stand still, in a grid of ten by ten.
pub const CROWD: &str = "[models.m]\nfile = 'crowd.onnx'\ndecoder = 'yolov10'\nresize = 'stretch'\n";
/// People, one above the other, who stand left of the middle in a black picture and right of it in a red one.
pub const SWAYERS: &str = "[models.m]\nfile = 'swayers.onnx'\ndecoder = 'yolov10'\nresize = 'stretch'\n";
pub const SWAYER_COUNT: usize = 20;
const WALKER_AT_LEFT: [[f32; 6]; 1] = [[0.0, 6.0, 2.0, 12.0, 0.0, 0.0]];
const WALKER_SLOPES: [[f32; 6]; 3] = [[14.0, 0.0, 14.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0, 1.0, 0.0], [0.0; 6]];

/// Each row of the output is its `base`, plus `slopes` times the mean red, green and blue.
pub fn detector(base: &[[f32; 6]], slopes: [[f32; 6]; 3]) -> Vec<u8> {
    let constant = |name: &str, dims: &[i64], values: &[[f32; 6]]| TensorProto {
        name: Some(name.into()),
        dims: dims.into(),
        data_type: Some(DataType::FLOAT),
        float_data: values.concat(),
        ..Default::default()
    };
    let shape = [1, base.len() as i64, 6];
    let graph = GraphProto {
        node: vec![
            node("GlobalAveragePool", &["image"], "pooled", Vec::new()),
            node("Flatten", &["pooled"], "colour", int("axis", 1)),
            node("MatMul", &["colour", "slopes"], "moves", Vec::new()),
            node("Add", &["base", "moves"], "boxes", Vec::new()),
        ],
        initializer: vec![constant("slopes", &[3, 6], &slopes), constant("base", &shape, base)],
        input: vec![value("image", DataType::FLOAT, &[1, 3, 16, 16])],
        output: vec![value("boxes", DataType::FLOAT, &shape)],
        value_info: Vec::new(),
    };
    let opset_import = vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(13) }];
    ModelProto { ir_version: Some(7), graph: Some(graph), opset_import, ..Default::default() }.write_buf().unwrap()
}

/// A `detector` whose file calls its one class a person.
pub fn people_detector(base: &[[f32; 6]], slopes: [[f32; 6]; 3]) -> Vec<u8> {
    let mut model = ModelProto::parse_buf(&detector(base, slopes)).unwrap();
    model.metadata_props.push(StringStringEntryProto { key: Some("names".into()), value: Some("['person']".into()) });
    model.write_buf().unwrap()
}

/// Writes both detectors, and the folder `walk`: 40 pictures in which the walker crosses from
/// left to right, seen badly for a few of them, and then 20 in which nobody is there.
pub fn write_scene(project: &Project) {
    project.write("walker.onnx", people_detector(&WALKER_AT_LEFT, WALKER_SLOPES));
    let cell = |index: u8| {
        let [left, top] = [index % 10, index / 10].map(|step| 1.6 * f32::from(step));
        [left + 0.2, top + 0.2, left + 1.4, top + 1.4, 0.9, 0.0]
    };
    project.write("crowd.onnx", people_detector(&(0..100).map(cell).collect::<Vec<_>>(), [[0.0; 6]; 3]));
    for step in 0..60_u8 {
        let green = if step >= 40 {
            0
        } else if (10..14).contains(&step) {
            40
        } else {
            230
        };
        project.write_picture(&format!("walk/{step:02}.png"), [step.min(39) * 6, green, 0]);
    }
}

/// As `write_scene`, with a walker whose file names no classes.
pub fn write_scene_without_names(project: &Project) {
    write_scene(project);
    project.write("walker.onnx", detector(&WALKER_AT_LEFT, WALKER_SLOPES));
}

/// Writes `SWAYERS`, and the folder `sway` in which each of them crosses the middle that often, in three pictures a
/// time. After an even number they are back at their start.
pub fn write_swayers(project: &Project, crossings: usize) {
    let person = |row: usize| [3.0, 0.8 * row as f32 + 0.05, 9.0, 0.8 * row as f32 + 0.7, 0.9, 0.0];
    let slopes = [[4.0, 0.0, 4.0, 0.0, 0.0, 0.0], [0.0; 6], [0.0; 6]];
    project.write("swayers.onnx", people_detector(&(0..SWAYER_COUNT).map(person).collect::<Vec<_>>(), slopes));
    for index in 0..=3 * crossings {
        project.write_picture(&format!("sway/{index:04}.png"), [[0, 64, 191, 255, 191, 64][index % 6], 0, 0]);
    }
}
