//! The real YOLOv8n, with its output rearranged as other exporters have theirs.

use std::path::Path;

use rten_onnx::onnx::*;

use super::network::{int, ints, node, value};

/// The columns from which every layout is put together. Each of the last two has one for each class.
const WORDS: [&str; 14] =
    ["cx", "cy", "w", "h", "x1", "y1", "x2", "y2", "score", "class", "coco_id", "zero", "scores", "logits"];
const LENGTHS: i64 = 8;
const CLASSES: i64 = 80;

pub struct Export {
    model: ModelProto,
    graph: GraphProto,
    /// The tensor `[1, rows, columns]` of `WORDS`.
    table: String,
}

impl Export {
    pub const CANDIDATES: i64 = 8400;
    pub const PIXELS: f32 = 1.0;
    pub const FRACTIONS: f32 = 1.0 / 640.0;

    /// A row for every candidate, and no output yet.
    pub fn of_all_candidates(data: &Path) -> Self {
        let mut model = ModelProto::parse_buf(&std::fs::read(data.join("models/yolov8n_float.onnx")).unwrap()).unwrap();
        let mut graph = model.graph.take().unwrap();
        graph.output.clear();
        graph.node.last_mut().unwrap().output = vec!["original".into()];
        model.metadata_props.clear();
        let mut it = Self { model, graph, table: String::new() };
        it.table = it.apply("Transpose", &["original"], ints("perm", &[0, 2, 1]));
        let [centres, sizes, scores] =
            [0..2, 2..4, 4..4 + CLASSES].map(|columns| it.columns(&columns.collect::<Vec<_>>()));
        let [half, zero, one, tiny] = [0.5, 0.0, 1.0, 1e-6].map(|number| it.floats(&[number]));
        let reach = it.apply("Mul", &[&sizes, &half], Vec::new());
        let [first, second] = ["Sub", "Add"].map(|operator| it.apply(operator, &[&centres, &reach], Vec::new()));
        let last_axis = it.integers(&[2]);
        let score = it.apply("ReduceMax", &[&scores, &last_axis], Vec::new());
        let index = it.apply("ArgMax", &[&scores], int("axis", 2));
        let class = it.apply("Cast", &[&index], int("to", DataType::FLOAT.0));
        let gaps = [12, 26, 29, 30, 45, 66, 68, 69, 71, 83];
        let coco_ids = it.floats(&(1..=90_u8).filter(|id| !gaps.contains(id)).map(f32::from).collect::<Vec<_>>());
        let coco_id = it.apply("Gather", &[&coco_ids, &index], Vec::new());
        let zeros = it.apply("Mul", &[&score, &zero], Vec::new());
        let (chance, against) =
            (it.apply("Max", &[&scores, &tiny], Vec::new()), it.apply("Sub", &[&one, &scores], Vec::new()));
        let odds = it.apply("Div", &[&chance, &against], Vec::new());
        let logits = it.apply("Log", &[&odds], Vec::new());
        let all = [&centres, &sizes, &first, &second, &score, &class, &coco_id, &zeros, &scores, &logits];
        it.table = it.apply("Concat", &all.map(String::as_str), int("axis", 2));
        it
    }

    /// Keeps the rows that NMS leaves. With `padded_to`, copies of the first candidate make up that many.
    pub fn after_nms(mut self, padded_to: Option<i64>) -> Self {
        let (boxes, scores) = (self.columns(&[4, 5, 6, 7]), self.columns(&(12..12 + CLASSES).collect::<Vec<_>>()));
        let best = self.columns(&[8]);
        let is_best = self.apply("Equal", &[&scores, &best], Vec::new());
        let [zero, iou, threshold] = [0.0, 0.45, 0.25].map(|number| self.floats(&[number]));
        let only_best = self.apply("Where", &[&is_best, &scores, &zero], Vec::new());
        let by_class = self.apply("Transpose", &[&only_best], ints("perm", &[0, 2, 1]));
        let [at_most, third, flat] = [50, 2, -1].map(|number| self.integers(&[number]));
        let kept = self.apply("NonMaxSuppression", &[&boxes, &by_class, &at_most, &iou, &threshold], Vec::new());
        let column = self.apply("Gather", &[&kept, &third], int("axis", 1));
        let mut rows = self.apply("Reshape", &[&column, &flat], Vec::new());
        if let Some(count) = padded_to {
            let (padding, first) =
                (self.integers(&vec![0; count as usize]), self.integers(&(0..count).collect::<Vec<_>>()));
            let padded = self.apply("Concat", &[&rows, &padding], int("axis", 0));
            rows = self.apply("Gather", &[&padded, &first], Vec::new());
        }
        self.table = self.apply("Gather", &[&self.table.clone(), &rows], int("axis", 1));
        self
    }

    /// Lengths are multiplied by `unit`. An extent of 0 depends on the picture.
    pub fn output(mut self, name: &str, words: &str, unit: f32, shape: &[i64]) -> Self {
        let columns_of = |word: &str| match WORDS.iter().position(|known| *known == word).unwrap() as i64 {
            first @ 12 => first..first + CLASSES,
            13 => 12 + CLASSES..12 + 2 * CLASSES,
            only => only..only + 1,
        };
        let columns: Vec<i64> = words.split(' ').flat_map(columns_of).collect();
        let factors: Vec<f32> = columns.iter().map(|column| if *column < LENGTHS { unit } else { 1.0 }).collect();
        let (chosen, factors) = (self.columns(&columns), self.floats(&factors));
        let scaled = self.apply("Mul", &[&chosen, &factors], Vec::new());
        let extents =
            self.integers(&shape.iter().map(|extent| if *extent == 0 { -1 } else { *extent }).collect::<Vec<_>>());
        self.graph.node.push(node("Reshape", &[&scaled, &extents], name, Vec::new()));
        self.graph.output.push(value(name, DataType::FLOAT, shape));
        self
    }

    pub fn constant_output(mut self, name: &str, number: f32, shape: &[i64]) -> Self {
        let (number, extents) = (self.floats(&[number]), self.integers(shape));
        self.graph.node.push(node("Expand", &[&number, &extents], name, Vec::new()));
        self.graph.output.push(value(name, DataType::FLOAT, shape));
        self
    }

    /// Multiplies the last output, a box in fractions, by a second input of width and height.
    pub fn times_size_input(mut self) -> Self {
        let name = std::mem::replace(&mut self.graph.node.last_mut().unwrap().output[0], "fractions".into());
        self.graph.node.last_mut().unwrap().name = None;
        self.graph.input.push(value("orig_target_sizes", DataType::INT64, &[0, 2]));
        let twice = self.apply("Concat", &["orig_target_sizes"; 2], int("axis", 1));
        let sizes = self.apply("Cast", &[&twice], int("to", DataType::FLOAT.0));
        self.graph.node.push(node("Mul", &["fractions", &sizes], &name, Vec::new()));
        self
    }

    pub fn with_metadata(mut self, key: &str, value: &str) -> Self {
        self.model.metadata_props.push(StringStringEntryProto { key: Some(key.into()), value: Some(value.into()) });
        self
    }

    pub fn onnx(self) -> Vec<u8> {
        ModelProto { graph: Some(self.graph), ..self.model }.write_buf().unwrap()
    }

    fn columns(&mut self, columns: &[i64]) -> String {
        let indices = self.integers(columns);
        self.apply("Gather", &[&self.table.clone(), &indices], int("axis", 2))
    }

    fn apply(&mut self, operator: &str, inputs: &[&str], attributes: Vec<AttributeProto>) -> String {
        let name = format!("step_{}", self.graph.node.len());
        self.graph.node.push(node(operator, inputs, &name, attributes));
        name
    }

    fn constant(&mut self, length: usize, element: DataType, tensor: TensorProto) -> String {
        let name = format!("constant_{}", self.graph.initializer.len());
        let tensor =
            TensorProto { name: Some(name.clone()), dims: vec![length as i64], data_type: Some(element), ..tensor };
        self.graph.initializer.push(tensor);
        name
    }

    fn floats(&mut self, values: &[f32]) -> String {
        self.constant(values.len(), DataType::FLOAT, TensorProto { float_data: values.into(), ..Default::default() })
    }

    fn integers(&mut self, values: &[i64]) -> String {
        self.constant(values.len(), DataType::INT64, TensorProto { int64_data: values.into(), ..Default::default() })
    }
}
