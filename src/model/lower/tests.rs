//! Each rewrite against ONNX Runtime, on random shapes, attributes and values. ONNX Runtime also
//! refuses a graph that is not valid in the opset and the types that it states.

mod misread;
mod overflow;
mod quantisers;

use std::sync::LazyLock;

use fastrand::Rng;
use ort::environment::Environment;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use ort::session::{Session, SessionInputValue};

use super::*;
use crate::model::inference::Inferred;
use crate::model::onnx::proto::{
    Attribute, BOOL, FLOAT, FLOAT16, Graph, INT64, Model, Node, OperatorSet, Tensor, UINT8, Value,
};

const REWRITTEN: &str = "CastLike Celu GatherElements Gelu GreaterOrEqual GridSample GroupNormalization HardSwish IsNaN \
                         LayerNormalization LessOrEqual Mish Mod RMSNormalization Round Sign Swish Trilu Xor";

fn load(onnx: &Onnx) -> Session {
    static ENVIRONMENT: LazyLock<Environment> =
        LazyLock::new(|| ort::init_from(std::env::var("ORT_DYLIB_PATH").unwrap()).unwrap().build().unwrap());
    let builder = SessionBuilder::new(&ENVIRONMENT).unwrap().with_intra_threads(1).unwrap();
    let mut builder = builder.with_optimization_level(GraphOptimizationLevel::Disable).unwrap();
    builder.commit_from_memory(&onnx.to_bytes()).unwrap()
}

/// Each output's shape and values.
fn run(onnx: &Onnx, inputs: &[Vec<f32>]) -> Vec<(Vec<i64>, Vec<f32>)> {
    let mut session = load(onnx);
    let value = |(input, values): (crate::model::Declared, &Vec<f32>)| -> SessionInputValue {
        let shape = input.fixed_shape().unwrap();
        if input.element == UINT8 {
            return ort::value::Tensor::from_array((shape, Vec::from_iter(values.iter().map(|value| *value as u8))))
                .unwrap()
                .into();
        }
        ort::value::Tensor::from_array((shape, values.clone())).unwrap().into()
    };
    let inputs: Vec<_> = onnx.inputs().into_iter().zip(inputs).map(value).collect();
    let outputs = session.run(&inputs[..]).unwrap();
    let read = |output: ort::value::ValueRef| {
        let (shape, values) = output.try_extract_tensor::<f32>().unwrap();
        (shape.to_vec(), values.to_vec())
    };
    outputs.values().map(read).collect()
}

/// A graph in the making, with values for its inputs.
struct Case {
    random: Rng,
    graph: Graph,
    inputs: Vec<Vec<f32>>,
    names: usize,
}

impl Case {
    fn new(seed: u64) -> Self {
        let graph = Graph { name: "case".into(), ..Graph::default() };
        Self { random: Rng::with_seed(seed), graph, inputs: Vec::new(), names: 0 }
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("t{}", self.names)
    }

    fn shape(&mut self, rank: usize) -> Vec<i64> {
        (0..rank).map(|_| self.random.i64(2..6)).collect()
    }

    /// Counted from the front or from the back.
    fn axis(&mut self, rank: usize) -> i64 {
        self.random.i64(-(rank as i64)..rank as i64)
    }

    fn input_of(&mut self, shape: &[i64], mut value: impl FnMut(&mut Rng) -> f32) -> String {
        let (name, extents) = (self.name(), Vec::from_iter(shape.iter().map(|extent| *extent as usize)));
        self.inputs.push((0..shape.iter().product()).map(|_| value(&mut self.random)).collect());
        self.graph.input.push(Value::new(&name, FLOAT, Some(&extents)));
        name
    }

    fn input(&mut self, shape: &[i64], reach: f32) -> String {
        self.input_of(shape, |random| reach * (2.0 * random.f32() - 1.0))
    }

    /// Few different values, halves among them, so that ties and equal pairs are common.
    fn halves(&mut self, shape: &[i64]) -> String {
        self.input_of(shape, |random| random.i32(-7..=7) as f32 / 2.0)
    }

    fn constant(&mut self, element: i32, shape: &[i64], values: &[f64]) -> String {
        let name = self.name();
        self.graph.initializer.extend(Tensor::of_numbers(&name, element, shape, values));
        name
    }

    fn list(&mut self, values: &[i64]) -> String {
        self.constant(INT64, &[values.len() as i64], &Vec::from_iter(values.iter().map(|value| *value as f64)))
    }

    fn nodes(&mut self, operator: &str, inputs: &[&str], attribute: &[Attribute], outputs: usize) -> Vec<String> {
        let output: Vec<String> = (0..outputs).map(|_| self.name()).collect();
        let (input, attribute) = (inputs.iter().map(ToString::to_string).collect(), attribute.to_vec());
        self.graph.node.push(Node {
            op_type: operator.into(),
            input,
            output: output.clone(),
            attribute,
            ..Node::default()
        });
        output
    }

    fn node(&mut self, operator: &str, inputs: &[&str], attribute: &[Attribute]) -> String {
        self.nodes(operator, inputs, attribute, 1).remove(0)
    }

    fn cast(&mut self, input: &str, element: i32) -> String {
        self.node("Cast", &[input], &[int("to", element.into())])
    }

    fn finish(mut self, outputs: &[String], opset: i64) -> (Onnx, Vec<Vec<f32>>) {
        for output in outputs {
            let as_float = self.cast(output, FLOAT);
            self.graph.output.push(Value::new(&as_float, FLOAT, None));
        }
        let opset_import = vec![OperatorSet { domain: String::new(), version: opset }];
        (
            Onnx::new(Model { ir_version: 8, graph: self.graph, opset_import, ..Model::default() }, String::new()),
            self.inputs,
        )
    }
}

fn int(name: &str, value: i64) -> Attribute {
    Attribute::of_int(name, value)
}

fn dialect(opset: i64) -> Dialect {
    let release = match opset {
        ..=10 => (6, 0),
        11..=12 => (7, 1),
        13..=16 => (8, 2),
        17..=19 => (8, 5),
        _ => (10, 3),
    };
    Dialect { release, opset, lacking: REWRITTEN.split(' ').collect(), takes_bytes: false }
}

#[track_caller]
fn assert_same(original: &Onnx, rewritten: &Onnx, inputs: &[Vec<f32>], tolerance: f32) {
    for ((expected_shape, expected), (shape, actual)) in run(original, inputs).into_iter().zip(run(rewritten, inputs)) {
        assert_eq!(shape, expected_shape);
        for (actual, expected) in actual.iter().zip(expected) {
            assert!(
                (actual - expected).abs() <= tolerance * (1.0 + expected.abs()),
                "{actual} for {expected} in {:?}",
                original.proto.graph.node
            );
        }
    }
}

/// `make` writes a graph of `opset`, and returns its outputs. It is rewritten for each of `older`.
#[track_caller]
fn holds(opset: i64, older: &[i64], make: impl Fn(&mut Case) -> Vec<String>) {
    for (seed, older) in (0..36).zip(older.iter().cycle()) {
        let mut case = Case::new(seed);
        let outputs = make(&mut case);
        let (original, inputs) = case.finish(&outputs, opset);
        let Lowered { onnx, .. } = lower(&original, &dialect(*older)).unwrap();
        assert!(onnx.operators().all(|(operator, _)| !REWRITTEN.split(' ').any(|lacking| lacking == operator)));
        // Left as it is, a graph must need nothing but another number to be of the older opset.
        let mut graph = onnx.proto.graph.clone();
        let inferred = Inferred::of(&onnx);
        for node in &mut graph.node {
            *node = forms::without_newer_attributes(&inferred.site(node, opset), opset.min(*older)).unwrap();
        }
        assert_same(&original, &onnx.derived(graph, "").at_opset(opset.min(*older)), &inputs, 2e-5);
        for (output, (shape, _)) in onnx.proto.graph.output.iter().zip(run(&original, &inputs)) {
            assert_eq!(inferred.shape(&output.name), Some(&shape[..]));
        }
    }
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn activations() {
    holds(20, &[11, 13, 17], |case| {
        let x = case.input(&[3, 40], 12.0);
        let alpha = Attribute::of_float("alpha", 0.2 + case.random.f32());
        let by_tanh = Attribute::of_text("approximate", "tanh");
        let operators =
            [("Gelu", None), ("Gelu", Some(by_tanh)), ("HardSwish", None), ("Mish", None), ("Celu", Some(alpha))];
        operators.map(|(operator, attribute)| case.node(operator, &[&x], attribute.as_slice())).into()
    });
    holds(24, &[13, 20], |case| {
        let (x, alpha) = (case.input(&[50], 12.0), Attribute::of_float("alpha", 0.2 + case.random.f32()));
        vec![case.node("Swish", &[&x], &[alpha])]
    });
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn normalisations() {
    for (operator, opset) in [("LayerNormalization", 17), ("RMSNormalization", 23)] {
        holds(opset, &[11, 13, 20], |case| {
            let (shape, axis) = (case.shape(3), case.axis(3));
            let reach = [0.01, 1.0, 3000.0][case.random.usize(..3)];
            let normalised = &shape[axis.rem_euclid(3) as usize..];
            let inputs = [case.input(&shape, reach), case.input(normalised, 2.0), case.input(normalised, 2.0)];
            let count = if opset == 17 { case.random.usize(2..=3) } else { 2 };
            let inputs: Vec<&str> = inputs[..count].iter().map(String::as_str).collect();
            vec![case.node(operator, &inputs, &[int("axis", axis), Attribute::of_float("epsilon", 1e-4)])]
        });
    }
    holds(21, &[11, 13, 17], |case| {
        let (groups, each) = (case.random.i64(1..4), case.random.i64(1..4));
        let x = case.input(&[2, groups * each, 3, 5], 50.0);
        let (scale, bias) = (case.input(&[groups * each], 2.0), case.input(&[groups * each], 2.0));
        vec![case.node("GroupNormalization", &[&x, &scale, &bias], &[int("num_groups", groups)])]
    });
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn grid_samples() {
    for (opset, linear) in [(16, "bilinear"), (20, "linear")] {
        holds(opset, &[11, 13], |case| {
            let (shape, rows) = (case.shape(4), case.random.i64(1..9));
            let (picture, grid) = (case.input(&shape, 1.0), case.input(&[shape[0], rows, 7, 2], 3.5));
            let mut samples = Vec::new();
            for (mode, padding) in [linear, "nearest"]
                .into_iter()
                .flat_map(|mode| ["zeros", "border", "reflection"].map(|padding| (mode, padding)))
            {
                let corners = int("align_corners", case.random.i64(0..2));
                let attributes =
                    [Attribute::of_text("mode", mode), Attribute::of_text("padding_mode", padding), corners];
                samples.push(case.node("GridSample", &[&picture, &grid], &attributes));
            }
            samples
        });
    }
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn integers_and_comparisons() {
    holds(16, &[11, 13], |case| {
        let dividend = case.input(&[4, 9], 700_000.0);
        let divisor = case.input_of(&[9], |random| (random.i32(1..90) * if random.bool() { 1 } else { -1 }) as f32);
        let (dividend, divisor) = (case.cast(&dividend, INT64), case.cast(&divisor, INT64));
        let (a, b) = (case.halves(&[4, 9]), case.halves(&[9]));
        let (at_least, at_most) =
            (case.node("GreaterOrEqual", &[&a, &b], &[]), case.node("LessOrEqual", &[&a, &b], &[]));
        let (ratio, truth) = (case.node("Div", &[&a, &a], &[]), case.cast(&a, BOOL));
        vec![
            case.node("Mod", &[&dividend, &divisor], &[]),
            case.node("Mod", &[&dividend, &divisor], &[int("fmod", 1)]),
            case.node("Xor", &[&at_least, &truth], &[]),
            case.node("Round", &[&a], &[]),
            case.node("Sign", &[&a], &[]),
            case.node("IsNaN", &[&ratio], &[]),
            case.node("CastLike", &[&a, &dividend], &[]),
            at_least,
            at_most,
        ]
    });
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn selections() {
    holds(14, &[11, 13], |case| {
        let (shape, axis) = (case.shape(3), case.axis(3));
        let extent = shape[axis.rem_euclid(3) as usize] as i32;
        let wanted: Vec<i64> = shape.iter().map(|extent| case.random.i64(1..=*extent)).collect();
        let (x, indices) =
            (case.input(&shape, 1.0), case.input_of(&wanted, |random| random.i32(-extent..extent) as f32));
        let (indices, diagonal) = (case.cast(&indices, INT64), case.random.i32(-3..=3));
        let (diagonal, upper, two) =
            (case.constant(INT64, &[], &[diagonal.into()]), case.random.i64(0..2), case.list(&[2]));
        let mut outputs = case.nodes("TopK", &[&x, &two], &[int("axis", axis), int("largest", 0)], 2);
        outputs.push(case.node("GatherElements", &[&x, &indices], &[int("axis", axis)]));
        outputs.push(case.node("Trilu", &[&x, &diagonal], &[int("upper", upper)]));
        outputs
    });
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn newer_forms_of_old_operators() {
    /// `make` is given an input, its shape, and one of its axes.
    fn each(make: impl Fn(&mut Case, &str, &[i64], i64) -> Vec<String>) {
        holds(19, &[10, 11, 13, 17], |case| {
            let (shape, axis) = (case.shape(4), case.axis(4));
            let x = case.input(&shape, 3.0);
            make(case, &x, &shape, axis)
        });
    }
    each(|case, x, _, axis| {
        let (axes, keep) = (case.list(&[axis]), int("keepdims", case.random.i64(0..2)));
        let reductions = ["ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2"];
        let mut outputs =
            Vec::from(reductions.map(|operator| case.node(operator, &[x, &axes], std::slice::from_ref(&keep))));
        outputs.push(case.node("ReduceMin", &[x], &[int("noop_with_empty_axes", 1)]));
        outputs
    });
    each(|case, x, _, axis| {
        let axes = case.list(&[axis]);
        let widened = case.node("Unsqueeze", &[x, &axes], &[]);
        vec![case.node("Squeeze", &[&widened, &axes], &[]), widened]
    });
    each(|case, x, _, axis| case.nodes("Split", &[x], &[int("axis", axis), int("num_outputs", 2)], 2));
    each(|case, x, shape, axis| {
        let lengths = case.list(&[1, shape[axis.rem_euclid(4) as usize] - 1]);
        case.nodes("Split", &[x, &lengths], &[int("axis", axis)], 2)
    });
    each(|case, x, _, axis| vec![case.node("Softmax", &[x], &[int("axis", axis)]), case.node("LogSoftmax", &[x], &[])]);
    each(|case, x, _, _| {
        let (low, high) = (case.constant(FLOAT, &[], &[-1.0]), case.constant(FLOAT, &[], &[0.5]));
        let ratio = case.constant(FLOAT, &[], &[0.3]);
        vec![
            case.node("Clip", &[x, &low, &high], &[]),
            case.node("Clip", &[x, "", &high], &[]),
            case.node("Dropout", &[x, &ratio], &[]),
        ]
    });
    each(|case, x, _, axis| {
        let (pads, value, axes) = (case.list(&[1, 2]), case.constant(FLOAT, &[], &[7.0]), case.list(&[axis]));
        vec![case.node("Pad", &[x, &pads, &value, &axes], &[]), case.node("Pad", &[x, &pads, "", &axes], &[])]
    });
    each(|case, x, shape, _| {
        let (scales, sizes) = (case.constant(FLOAT, &[2], &[2.0, 3.0]), case.list(&[shape[2] * 3, shape[3] * 2]));
        let axes = Attribute::of_ints("axes", &[2, 3]);
        let floored = [("coordinate_transformation_mode", "asymmetric"), ("nearest_mode", "floor")];
        let floored =
            [floored.map(|(name, value)| Attribute::of_text(name, value)).into(), vec![axes.clone()]].concat();
        vec![case.node("Resize", &[x, "", &scales], &floored), case.node("Resize", &[x, "", "", &sizes], &[axes])]
    });
    each(|case, x, shape, _| {
        let (first, rest) = (case.node("Shape", &[x], &[int("end", 1)]), case.list(&[-1]));
        let rows = case.node("Concat", &[&first, &rest], &[int("axis", 0)]);
        let flat = case.node("Reshape", &[x, &rows], &[int("allowzero", 1)]);
        let weights = case.input(&[shape[1..].iter().product(), 3], 0.1);
        vec![case.node("Gemm", &[&flat, &weights], &[])]
    });
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn bytes_go_in_and_out_as_floats() {
    for seed in 0..20 {
        let mut case = Case::new(seed);
        let shape = case.shape(4);
        // Beyond a byte's range, as preprocessing with the user's own `mean` may give.
        let x = case.input_of(&shape, |random| 300.0 * random.f32() - 20.0);
        case.graph.input[0].kind.as_mut().unwrap().tensor.as_mut().unwrap().element = UINT8;
        let turned = case.node("Transpose", &[&x], &[Attribute::of_ints("perm", &[0, 3, 1, 2])]);
        let (floats, third) = (case.cast(&turned, FLOAT), case.constant(FLOAT, &[], &[0.3]));
        let dimmed = case.node("Mul", &[&floats, &third], &[]);
        let outputs = [case.cast(&dimmed, UINT8), dimmed];
        let (original, inputs) = case.finish(&outputs, 13);
        let lowered = lower(&original, &dialect(13)).unwrap().onnx;
        assert_eq!(lowered.inputs()[0].element, FLOAT);
        assert_same(&original, &lowered, &inputs, 0.0);
    }
}

#[test]
fn what_has_no_exact_older_form_is_named() {
    let mut case = Case::new(0);
    let (x, scales) = (case.input(&[1, 1, 8, 8], 1.0), case.constant(FLOAT, &[4], &[1.0, 1.0, 0.5, 0.5]));
    let smaller = case.node("Resize", &[&x, "", &scales], &[int("antialias", 1)]);
    let error = lower(&case.finish(&[smaller], 18).0, &dialect(13)).err().unwrap().to_string();
    assert!(error.contains("Resize with `antialias` set"), "{error}");
}

#[test]
fn shape_arithmetic_alone_is_reason_to_rewrite_where_the_parser_would_stumble_on_it() {
    let operators_left = |opset| {
        let mut case = Case::new(0);
        let (x, axis, first) = (case.input(&[3, 8], 1.0), case.list(&[0]), case.constant(INT64, &[], &[0.0]));
        let shape = case.node("Shape", &[&x], &[]);
        let rows = case.node("Gather", &[&shape, &first], &[]);
        let count = case.node("Unsqueeze", &[&rows, &axis], &[]);
        let output = if opset == 11 {
            case.node("Expand", &[&x, &count], &[])
        } else {
            case.nodes("TopK", &[&x, &count], &[], 2).remove(0)
        };
        let lowered = lower(&case.finish(&[output], 13).0, &dialect(opset)).unwrap().onnx;
        lowered.operators().map(|(operator, _)| operator).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(operators_left(11), "Expand Cast");
    assert_eq!(operators_left(13), "TopK Cast");
    assert_eq!(operators_left(20), "Shape Gather Unsqueeze TopK Cast");
}

#[test]
fn a_graph_that_needs_nothing_keeps_its_digest_and_so_its_engine() {
    let onnx = crate::model::catalog::residual_network(4);
    assert_eq!(lower(&onnx, &dialect(10)).unwrap().onnx.digest(), onnx.digest());
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn the_check_tells_a_wrong_rewrite_from_a_right_one() {
    let mut case = Case::new(0);
    let x = case.input(&[4, 9], 3.0);
    let output = case.node("HardSwish", &[&x], &[]);
    assert_check_sees_a_lost_slope(lower(&case.finish(&[output], 14).0, &dialect(13)).unwrap());
}

/// Its first node is the `HardSigmoid` that a `HardSwish` has become.
fn assert_check_sees_a_lost_slope(mut lowered: Lowered) {
    let values =
        |onnx: &Onnx, inputs: &[Vec<f32>]| Ok(run(onnx, inputs).into_iter().map(|(_, values)| values).collect());
    assert!(matches!(lowered.check(values), Ok(Comparison::Same)));
    let mut graph = lowered.onnx.proto.graph.clone();
    graph.node[0].attribute.clear();
    lowered.onnx = lowered.onnx.derived(graph, "with the default slope");
    assert!(matches!(lowered.check(values), Ok(Comparison::Different { .. })));
}

fn real_models() -> impl Iterator<Item = Onnx> {
    let data = std::path::PathBuf::from(std::env::var("TASUKI_TEST_DATA").unwrap());
    let files = ["models", "tasks/models"].into_iter().flat_map(move |folder| data.join(folder).read_dir().unwrap());
    let files =
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|kind| kind == "onnx"));
    let read = |path| Onnx::parse(std::fs::read(path).unwrap().into(), |_| unreachable!()).unwrap();
    let sized =
        |onnx: Onnx| onnx.clone().with_input_size(None).or_else(|_| onnx.with_input_size(Some([320, 48]))).unwrap();
    files.map(read).map(sized).filter(|onnx| onnx.inputs()[0].element == FLOAT)
}

/// On a flat picture every pixel's rounding error would be the same, and they would add up.
fn noise(onnx: &Onnx) -> Vec<Vec<f32>> {
    let (mut random, count) = (Rng::with_seed(1), onnx.inputs()[0].fixed_shape().unwrap().iter().product());
    vec![(0..count).map(|_| random.f32()).collect()]
}

#[test_with::env(ORT_DYLIB_PATH, TASUKI_TEST_DATA)]
#[test]
fn every_shape_in_real_models_is_inferred_as_a_run_finds_it() {
    for onnx in real_models() {
        let onnx = split_off_tail(&onnx).map_or(onnx, |(head, _)| head);
        let names: Vec<String> = onnx.proto.graph.node.iter().flat_map(Node::outputs).cloned().collect();
        let mut case = Case {
            graph: Graph { output: Vec::new(), value_info: Vec::new(), ..onnx.proto.graph.clone() },
            ..Case::new(0)
        };
        let shapes: Vec<String> = names.iter().map(|name| case.node("Shape", &[name], &[])).collect();
        let inferred = Inferred::of(&onnx);
        for (name, (_, shape)) in names.iter().zip(run(&case.finish(&shapes, onnx.opset()).0, &noise(&onnx))) {
            assert_eq!(
                inferred.shape(name),
                Some(&Vec::from_iter(shape.iter().map(|extent| *extent as i64))[..]),
                "{name}"
            );
        }
    }
}

#[test_with::env(ORT_DYLIB_PATH, TASUKI_TEST_DATA)]
#[test]
fn real_models_are_well_typed_in_half_precision_and_all_their_convolutions_are_in_it() {
    let is_quick =
        |onnx: &Onnx| onnx.size() < 4 << 20 && onnx.operators().all(|(operator, _)| operator != "ConvInteger");
    for onnx in real_models().filter(is_quick) {
        let onnx = split_off_tail(&onnx).map_or(onnx, |(head, _)| head);
        let halved = in_half_precision(&onnx, &HalfPrecision::default());
        let inferred = Inferred::of(&halved);
        let mut convolutions = halved.proto.graph.node.iter().filter(|node| node.op_type == "Conv");
        assert!(convolutions.all(|node| node.inputs().all(|name| inferred.element(name) == FLOAT16)));
        assert!(halved.size() < onnx.size() * 3 / 4 + 100_000);
        // A choice among ties, which these have, turns on the last bit.
        if onnx.operators().any(|(operator, _)| ["TopK", "ArgMax"].contains(&operator)) {
            load(&halved);
        } else {
            for ((_, expected), (_, actual)) in run(&onnx, &noise(&onnx)).into_iter().zip(run(&halved, &noise(&onnx))) {
                let is_near = |(a, b): &(&f32, &f32)| (*a - *b).abs() < 0.05 * (1.0 + a.abs());
                assert!(expected.iter().zip(&actual).filter(is_near).count() * 100 >= expected.len() * 97);
            }
        }
    }
}
