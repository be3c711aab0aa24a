//! Normalisations that are spelt out, on values whose squares FP16 cannot hold.

use super::*;
use crate::model::Slicer;

const SHAPE: [i64; 4] = [1, 8, 3, 6];

/// The graph as an engine may compute it, with every result rounded to FP16.
fn rounded_to_half(onnx: &Onnx) -> Onnx {
    let inferred = Inferred::of(onnx);
    let mut graph = Graph { node: Vec::new(), ..onnx.proto.graph.clone() };
    let cast = |from: &str, to: &str, element: i32| Node {
        op_type: "Cast".into(),
        input: vec![from.into()],
        output: vec![to.into()],
        attribute: vec![int("to", element.into())],
        ..Node::default()
    };
    for node in &onnx.proto.graph.node {
        let name = &node.output[0];
        assert_eq!(inferred.element(name), FLOAT);
        let [exact, half] = ["exact", "half"].map(|suffix| format!("{name} {suffix}"));
        graph.node.push(Node { output: vec![exact.clone()], ..node.clone() });
        graph.node.extend([cast(&exact, &half, FLOAT16), cast(&half, name, FLOAT)]);
    }
    onnx.derived(graph, "rounded")
}

impl Case {
    fn with_number(&mut self, operator: &str, input: &str, number: f64) -> String {
        let number = self.constant(FLOAT, &[], &[number]);
        self.node(operator, &[input, &number], &[])
    }

    /// In the form of `opset`.
    fn reduce(&mut self, operator: &str, input: &str, axis: i64, keeps_axis: bool, opset: i64) -> String {
        let keep = int("keepdims", keeps_axis.into());
        if opset < if operator == "ReduceSum" { 13 } else { 18 } {
            return self.node(operator, &[input], &[Attribute::of_ints("axes", &[axis]), keep]);
        }
        let axes = self.list(&[axis]);
        self.node(operator, &[input, &axes], &[keep])
    }

    /// As PyTorch spells it out, with the square as a `Pow` or as a `Mul`.
    fn layer_norm(&mut self, x: &str, axis: i64, square: &str, opset: i64) -> String {
        let mean = self.reduce("ReduceMean", x, axis, true, opset);
        let centred = self.node("Sub", &[x, &mean], &[]);
        self.rms_norm(&centred, axis, square, opset)
    }

    fn rms_norm(&mut self, x: &str, axis: i64, square: &str, opset: i64) -> String {
        let squares = if square == "Pow" { self.with_number("Pow", x, 2.0) } else { self.node("Mul", &[x, x], &[]) };
        let variance = self.reduce("ReduceMean", &squares, axis, true, opset);
        let padded = self.with_number("Add", &variance, 1e-5);
        let deviation = self.node("Sqrt", &[&padded], &[]);
        self.node("Div", &[x, &deviation], &[])
    }
}

/// Each is given its input and the opset.
const NORMS: [fn(&mut Case, &str, i64) -> String; 9] = [
    |case, x, opset| case.layer_norm(x, -1, "Pow", opset),
    |case, x, opset| case.layer_norm(x, 1, "Mul", opset),
    |case, x, opset| case.rms_norm(x, -1, "Mul", opset),
    // With Bessel's correction, epsilon first, and `rsqrt`.
    |case, x, opset| {
        let squares = case.with_number("Pow", x, 2.0);
        let mean = case.reduce("ReduceMean", &squares, 1, true, opset);
        let sum = case.with_number("Mul", &mean, 8.0);
        let variance = case.with_number("Div", &sum, 7.0);
        let epsilon = case.constant(FLOAT, &[], &[1e-4]);
        let padded = case.node("Add", &[&epsilon, &variance], &[]);
        let factor = case.with_number("Pow", &padded, -0.5);
        case.node("Mul", &[x, &factor], &[])
    },
    // TensorFlow's `l2_normalize`.
    |case, x, opset| {
        let squares = case.node("Mul", &[x, x], &[]);
        let sum = case.reduce("ReduceSum", &squares, -1, true, opset);
        let floored = case.with_number("Max", &sum, 1e-12);
        let length = case.node("Sqrt", &[&floored], &[]);
        case.node("Div", &[x, &length], &[])
    },
    // A length, without its axis.
    |case, x, opset| {
        let squares = case.with_number("Pow", x, 2.0);
        let sum = case.reduce("ReduceSum", &squares, 2, false, opset);
        let floored = case.with_number("Clip", &sum, 1e-3);
        case.with_number("Pow", &floored, 0.5)
    },
    |case, x, _| {
        let squares = case.node("Mul", &[x, x], &[]);
        let mean = case.node("GlobalAveragePool", &[&squares], &[]);
        case.node("Sqrt", &[&mean], &[])
    },
    // The parser spells the last two out.
    |case, x, opset| case.reduce("ReduceL2", x, 1, false, opset),
    |case, x, _| case.node("LpNormalization", &[x], &[int("axis", 1)]),
];

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn a_normalisation_that_is_spelt_out_stays_right_in_fp16() {
    for (index, norm) in NORMS.iter().enumerate() {
        for (opset, reach) in [(11, 3000.0), (13, 3000.0), (18, 3000.0), (13, 0.3)] {
            let mut case = Case::new(0);
            let x = case.input(&SHAPE, reach);
            let output = norm(&mut case, &x, opset);
            let (original, inputs) = case.finish(&[output], opset);
            let expected = run(&original, &inputs).remove(0).1;
            let is_right_in_half = |onnx: &Onnx| {
                let actual = run(&rounded_to_half(onnx), &inputs).remove(0).1;
                actual
                    .iter()
                    .zip(&expected)
                    .all(|(actual, expected)| (actual - expected).abs() < 0.01 * (1.0 + expected.abs()))
            };
            if index < NORMS.len() - 2 {
                assert_eq!(is_right_in_half(&original), reach < 1.0, "norm {index}");
            }
            for newest in [11, 13, 20] {
                let onnx = lower(&original, &dialect(newest)).unwrap().onnx;
                assert!(onnx.operators().all(|(operator, _)| !["ReduceL2", "LpNormalization"].contains(&operator)));
                assert_same(&original, &onnx, &inputs, 1e-5);
                assert!(is_right_in_half(&onnx), "norm {index} at opset {opset}, for {newest}");
            }
        }
    }
}

/// Convolutions with a norm between each two, whose inputs reach the thousands.
fn network_with_norms() -> (Onnx, Vec<Vec<f32>>) {
    let mut case = Case::new(0);
    let mut x = case.input(&SHAPE, 1.0);
    let weights: Vec<f64> = (0..64).map(|index| if index % 9 == 0 { 2000.0 } else { 0.0 }).collect();
    let kernel = case.constant(FLOAT, &[8, 8, 1, 1], &weights);
    for _ in 0..2 {
        x = case.node("Conv", &[&x, &kernel], &[]);
        x = case.rms_norm(&x, 1, "Mul", 13);
    }
    let unit = case.constant(FLOAT, &[1, 8, 1, 1], &[0.1; 8]);
    let output = case.node("Conv", &[&x, &unit], &[]);
    case.finish(&[output], 13)
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn typing_for_tensorrt_11_squares_nothing_large_in_fp16() {
    let (original, inputs) = network_with_norms();
    let typed = in_half_precision(&lower(&original, &dialect(20)).unwrap().onnx, &HalfPrecision::default());
    let inferred = Inferred::of(&typed);
    let mut squares =
        typed.proto.graph.node.iter().filter(|node| node.op_type == "Mul" && node.input[0] == node.input[1]);
    assert!(squares.clone().count() >= 2 && squares.all(|node| inferred.element(&node.output[0]) == FLOAT));
    assert_same(&original, &typed, &inputs, 0.01);
}

#[test]
fn no_cut_falls_inside_a_normalisation() {
    let slicer = Slicer::new(&network_with_norms().0, 64, false).unwrap();
    let parts = slicer.cut(slicer.max_slices()).unwrap().parts;
    let protected = parts.iter().filter(|part| !lower(part, &dialect(13)).unwrap().changes.is_empty());
    assert!(parts.len() > 3);
    assert_eq!(protected.count(), 2);
}
