//! Q/DQ graphs in the habits of each quantiser, in INT8's form and folded to floats.

use super::*;
use crate::model::Slicer;
use crate::model::onnx::proto::{INT8, INT16, INT32};

/// The type of an activation's integers, its step and its zero point.
#[derive(Clone, Copy)]
struct Grid(i32, f64, f64);

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    /// Weights are floats, and go through a pair.
    Nvidia,
    /// Weights and biases are integers.
    OnnxRuntime,
    /// As that, with a `Cast` after each tensor of integers, and scales that come through an `Identity`.
    PyTorch,
}

impl Case {
    fn pair(&mut self, x: &str, Grid(element, step, zero): Grid, habit: Habit) -> String {
        let mut step = self.constant(FLOAT, &[], &[step]);
        let zero = self.constant(element, &[], &[zero]);
        let mut integers = self.node("QuantizeLinear", &[x, &step, &zero], &[]);
        if habit == Habit::PyTorch {
            integers = self.cast(&integers, element);
            step = self.node("Identity", &[&step], &[]);
        }
        self.node("DequantizeLinear", &[&integers, &step, &zero], &[])
    }

    /// From and to that many channels, with a step for each of the latter.
    fn quantised_convolution(&mut self, x: &str, channels: [i64; 2], habit: Habit) -> String {
        let [from, to] = channels;
        let step_values: Vec<f64> = (0..to).map(|channel| 0.002 * (1 + channel % 3) as f64).collect();
        let steps = self.constant(FLOAT, &[to], &step_values);
        let zeros = self.constant(INT8, &[to], &vec![0.0; to as usize]);
        let numbers: Vec<f64> = (0..from * to).map(|_| self.random.i8(..).into()).collect();
        let mut integers = if habit == Habit::Nvidia {
            let floats: Vec<f64> = numbers.iter().map(|number| number * 0.0031).collect();
            let floats = self.constant(FLOAT, &[to, from, 1, 1], &floats);
            self.node("QuantizeLinear", &[&floats, &steps, &zeros], &[int("axis", 0)])
        } else {
            self.constant(INT8, &[to, from, 1, 1], &numbers)
        };
        if habit == Habit::PyTorch {
            integers = self.cast(&integers, INT8);
        }
        let kernel = self.node("DequantizeLinear", &[&integers, &steps, &zeros], &[int("axis", -4)]);
        if habit == Habit::Nvidia {
            return self.node("Conv", &[x, &kernel], &[]);
        }
        let integers = self.constant(INT32, &[to], &numbers[..to as usize]);
        let bias = self.node("DequantizeLinear", &[&integers, &steps], &[int("axis", 0)]);
        self.node("Conv", &[x, &kernel, &bias], &[])
    }
}

/// Three convolutions, with more channels after the first than the inference of values works out.
fn network(grid: Grid, habit: Habit) -> (Onnx, Vec<Vec<f32>>) {
    let mut case = Case::new(3);
    let mut x = case.input(&[1, 3, 4, 4], 1.0);
    for channels in [[3, 300], [300, 2], [2, 2]] {
        x = case.pair(&x, grid, habit);
        x = case.quantised_convolution(&x, channels, habit);
    }
    case.finish(&[x], 21)
}

fn operators(onnx: &Onnx) -> String {
    onnx.operators().map(|(operator, _)| operator).collect::<Vec<_>>().join(" ")
}

const SYMMETRIC: Grid = Grid(INT8, 0.02, 0.0);

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn a_symmetric_graph_gets_the_one_form_that_tensorrt_takes_and_keeps_its_values() {
    for habit in [Habit::Nvidia, Habit::OnnxRuntime, Habit::PyTorch] {
        for grid in [SYMMETRIC, Grid(UINT8, 0.02, 128.0)] {
            let (original, inputs) = network(grid, habit);
            let graph = QuantisedGraph::of(&original).unwrap();
            assert_eq!(graph.obstacle_to_int8(false), None);
            let onnx = graph.in_int8();
            assert_eq!(
                operators(&onnx),
                format!("{}Conv ", "QuantizeLinear DequantizeLinear ".repeat(2)).repeat(3) + "Cast"
            );
            assert!(onnx.proto.graph.initializer.iter().all(|weights| [FLOAT, INT8].contains(&weights.data_type)));
            assert_same(&original, &onnx, &inputs, 1e-6);
            // Each convolution is to be fused with the pairs before it.
            assert_eq!(operators(&in_half_precision(&onnx, &HalfPrecision::default())), operators(&onnx));
        }
    }
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn a_folded_graph_keeps_the_clipping_that_stands_for_an_activation() {
    // A `Relu`, twice; a `Clip` from 0 to 0.5; one from -0.25 to 0.25; and a `Relu` in 16 bits.
    let grids = [
        Grid(UINT8, 0.01, 0.0),
        Grid(INT8, 0.01, -128.0),
        Grid(UINT8, 0.002, 0.0),
        Grid(INT8, 0.002, 0.0),
        Grid(INT16, 1e-4, -32768.0),
    ];
    for habit in [Habit::Nvidia, Habit::OnnxRuntime, Habit::PyTorch] {
        for grid in grids {
            let (original, inputs) = network(grid, habit);
            let onnx = QuantisedGraph::of(&original).unwrap().folded();
            assert_eq!(operators(&onnx), "Clip Conv Clip Conv Clip Conv Cast");
            assert_same(&original, &onnx, &inputs, 0.02);
        }
    }
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn folding_clips_nothing_twice() {
    let mut case = Case::new(0);
    let x = case.input(&[1, 2, 4, 4], 4.0);
    let positive = case.node("Relu", &[&x], &[]);
    let first = case.pair(&positive, SYMMETRIC, Habit::Nvidia);
    let pooled = case.node("MaxPool", &[&first], &[Attribute::of_ints("kernel_shape", &[2, 2])]);
    let second = case.pair(&pooled, SYMMETRIC, Habit::Nvidia);
    let (original, inputs) = case.finish(&[second], 13);
    let onnx = QuantisedGraph::of(&original).unwrap().folded();
    assert_eq!(operators(&onnx), "Clip MaxPool Identity Cast");
    assert_same(&original, &onnx, &inputs, 0.01);
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn integers_outside_a_pair_become_arithmetic() {
    for element in [UINT8, INT8] {
        let mut case = Case::new(0);
        let bytes = case.input_of(&[2, 3], |random| random.u8(..).into());
        case.graph.input[0].kind.as_mut().unwrap().tensor.as_mut().unwrap().element = UINT8;
        let steps = case.constant(FLOAT, &[3], &[0.01, 0.02, 0.03]);
        let middles = case.constant(UINT8, &[3], &[100.0, 110.0, 120.0]);
        let floats = case.node("DequantizeLinear", &[&bytes, &steps, &middles], &[]);
        let step = case.constant(FLOAT, &[], &[0.013]);
        let zero = case.constant(element, &[], &[20.0]);
        let integers = case.node("QuantizeLinear", &[&floats, &step, &zero], &[]);
        let turned = case.node("Transpose", &[&integers], &[]);
        let output = case.node("DequantizeLinear", &[&turned, &step, &zero], &[]);
        let (original, inputs) = case.finish(&[output], 13);
        let folded = QuantisedGraph::of(&original).unwrap().folded();
        let onnx = lower(&folded, &dialect(13)).unwrap().onnx;
        assert!(!onnx.is_quantised());
        assert_same(&original, &onnx, &inputs, 1e-6);
    }
}

#[test]
fn what_keeps_a_graph_from_int8_is_named() {
    let obstacle = |onnx: Onnx| QuantisedGraph::of(&onnx).unwrap().obstacle_to_int8(false).unwrap();
    for grid in [Grid(UINT8, 0.01, 0.0), Grid(INT8, 0.01, 5.0), Grid(INT16, 0.01, 0.0)] {
        assert!(obstacle(network(grid, Habit::OnnxRuntime).0).contains("not symmetric in 8 bits"));
    }
    let mut case = Case::new(0);
    let x = case.input(&[1, 3, 4, 4], 1.0);
    let output = case.quantised_convolution(&x, [3, 2], Habit::OnnxRuntime);
    let onnx = case.finish(&[output], 21).0;
    assert!(obstacle(onnx.clone()).contains("only its weights"));

    let mut in_blocks = onnx.proto.graph.clone();
    in_blocks.node[0].attribute.push(int("block_size", 2));
    let error = QuantisedGraph::of(&onnx.derived(in_blocks, "")).err().unwrap().to_string();
    assert!(error.contains("Quantise it to INT8"), "{error}");
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn in_every_slice_each_convolution_reads_a_whole_pair() {
    let (original, inputs) = network(SYMMETRIC, Habit::OnnxRuntime);
    let slicer = Slicer::new(&original, 64, false).unwrap();
    assert!(slicer.max_slices() > 3);
    for count in 2..=slicer.max_slices() {
        let mut values = inputs.clone();
        for part in slicer.cut(count).unwrap().parts {
            assert!(part.inputs().iter().all(|input| input.element == FLOAT));
            let graph = &part.proto.graph;
            let pairs: Vec<&String> =
                graph.node.iter().filter(|node| node.op_type == "DequantizeLinear").flat_map(Node::outputs).collect();
            assert!(graph.node.iter().all(|node| node.op_type != "Conv" || pairs.contains(&&node.input[0])));
            values = run(&part, &values).into_iter().map(|(_, values)| values).collect();
        }
        assert_eq!(values[0], run(&original, &inputs)[0].1);
    }
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn a_model_in_fp16_with_casts_around_its_pairs_is_in_int8_only_from_tensorrt_10_on() {
    let mut case = Case::new(0);
    let x = case.input(&[1, 1, 4, 4], 1.0);
    let weights = case.constant(FLOAT, &[300, 1, 1, 1], &[0.5; 300]);
    let [x, kernel] = [x, weights].map(|floats| {
        let dequantised = case.pair(&floats, SYMMETRIC, Habit::Nvidia);
        case.cast(&dequantised, FLOAT16)
    });
    let output = case.node("Conv", &[&x, &kernel], &[]);
    let (original, inputs) = case.finish(&[output], 13);
    let graph = QuantisedGraph::of(&original).unwrap();
    assert_eq!(graph.obstacle_to_int8(true), None);
    assert_eq!(operators(&graph.in_int8()), operators(&original));
    assert!(graph.obstacle_to_int8(false).unwrap().contains("needs TensorRT 10"));
    let folded = lower(&graph.folded(), &dialect(13)).unwrap().onnx;
    assert_eq!(operators(&folded), "Clip Cast Conv Cast");
    assert_same(&original, &folded, &inputs, 0.01);
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn a_graph_in_int8_is_rewritten_and_checked_like_any_other() {
    let mut case = Case::new(0);
    let x = case.input(&[1, 3, 4, 4], 1.0);
    let activated = case.node("HardSwish", &[&x], &[]);
    let dequantised = case.pair(&activated, SYMMETRIC, Habit::Nvidia);
    let output = case.quantised_convolution(&dequantised, [3, 2], Habit::OnnxRuntime);
    let original = case.finish(&[output], 21).0;
    let lowered = lower(&QuantisedGraph::of(&original).unwrap().in_int8(), &dialect(13)).unwrap();
    assert!(operators(&lowered.onnx).starts_with("HardSigmoid Mul QuantizeLinear"));
    assert_check_sees_a_lost_slope(lowered);
}
