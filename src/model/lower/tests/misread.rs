//! Valid nodes that a parser gets wrong: what takes their place gives the same values, and is not misread in turn.

use prost::Message;

use super::*;
use crate::model::lower::misreadings::Misreading;
use crate::model::onnx::proto::{Function, INT32};

fn text(name: &str, value: &str) -> Attribute {
    Attribute::of_text(name, value)
}

/// The dialect of that opset, which lacks no operator.
fn with_every_operator(opset: i64) -> Dialect {
    Dialect { lacking: Vec::new(), ..dialect(opset) }
}

/// `make` writes a graph of `opset` with a node that the dialect's parser misreads, and returns its outputs.
#[track_caller]
fn is_worked_around(opset: i64, dialect: &Dialect, make: impl Fn(&mut Case) -> Vec<String>) {
    for seed in 0..8 {
        let mut case = Case::new(seed);
        let outputs = make(&mut case);
        let (original, inputs) = case.finish(&outputs, opset);
        let Lowered { onnx, changes, .. } = lower(&original, dialect).unwrap();
        assert!(!changes.is_empty() && onnx.digest() != original.digest());
        let inferred = Inferred::of(&onnx);
        for node in &onnx.proto.graph.node {
            assert!(Misreading::of(&inferred.site(node, onnx.opset()), dialect.release).is_none(), "{node:?}");
        }
        assert_same(&original, &onnx, &inputs, 1e-4);
    }
}

fn grid_sample(mode: &str) -> Onnx {
    let mut case = Case::new(0);
    let picture = case.input(&[1, 2, 4, 4], 1.0);
    let grid = case.input(&[1, 3, 3, 2], 1.0);
    let samples = case.node("GridSample", &[&picture, &grid], &[text("mode", mode)]);
    case.finish(&[samples], 20).0
}

#[test]
fn grid_sample_has_the_old_names_of_its_modes_for_every_parser() {
    for (mode, old_name) in [("linear", "bilinear"), ("cubic", "bicubic"), ("nearest", "nearest")] {
        for opset in [17, 20] {
            let original = grid_sample(mode);
            let onnx = lower(&original, &with_every_operator(opset)).unwrap().onnx;
            assert_eq!(onnx.proto.graph.node[0].attribute, [text("mode", old_name)]);
            assert_eq!(onnx.digest() == original.digest(), mode == old_name);
        }
    }
}

#[test]
fn a_workaround_changes_the_digest_only_of_the_graphs_that_need_it() {
    let digest = |mode: &str| {
        let mut case = Case::new(0);
        let picture = case.input(&[1, 2, 4, 4], 1.0);
        let grid = case.input(&[1, 3, 3, 2], 1.0);
        let samples = case.node("GridSample", &[&picture, &grid], &[text("mode", mode)]);
        let output = case.node("Mish", &[&samples], &[]);
        lower(&case.finish(&[output], 20).0, &Dialect { lacking: vec!["Mish"], ..dialect(20) })
            .unwrap()
            .onnx
            .digest()
            .to_string()
    };
    // Engines that users have built are cached under this.
    let stored =
        crate::model::digest(&[b"", br#"rules 1 for Dialect { opset: 20, lacking: ["Mish"], takes_bytes: false }"#]);
    assert_eq!(digest("nearest"), stored);
    assert_ne!(digest("linear"), stored);
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn every_way_of_resizing_gives_the_same_pixels() {
    let resize = |case: &mut Case, scales: [f64; 2], attributes: &[Attribute]| {
        let shape = [1, 2, 2 * case.random.i64(2..5) + 1, 2 * case.random.i64(2..5) + 1];
        let x = case.input(&shape, 1.0);
        let region = case.constant(FLOAT, &[0], &[]);
        let scales = case.constant(FLOAT, &[4], &[1.0, 1.0, scales[0], scales[1]]);
        vec![case.node("Resize", &[&x, &region, &scales], attributes)]
    };
    for transformation in ["asymmetric", "half_pixel", "pytorch_half_pixel"] {
        let ways = [
            vec![text("mode", "linear")],
            vec![text("mode", "cubic")],
            vec![text("mode", "cubic"), int("exclude_outside", 1), Attribute::of_float("cubic_coeff_a", -0.5)],
            vec![text("nearest_mode", "floor")],
            vec![text("nearest_mode", "ceil")],
            vec![text("nearest_mode", "round_prefer_ceil")],
            vec![],
        ];
        // The sides are odd, so these scales fall between two sizes.
        for mut attributes in ways {
            attributes.push(text("coordinate_transformation_mode", transformation));
            is_worked_around(19, &dialect(20), |case| resize(case, [1.53, 0.51], &attributes));
        }
    }
    for (mode, transformation) in [("linear", "asymmetric"), ("linear", "align_corners"), ("nearest", "half_pixel")] {
        let attributes = [text("mode", mode), text("coordinate_transformation_mode", transformation)];
        is_worked_around(11, &dialect(11), |case| resize(case, [2.0, 3.0], &attributes));
    }
    let symmetric = [text("mode", "linear"), text("coordinate_transformation_mode", "half_pixel_symmetric")];
    is_worked_around(19, &dialect(20), |case| resize(case, [1.53, 0.51], &symmetric));
    is_worked_around(13, &dialect(13), |case| resize(case, [2.0, 3.0], &[text("mode", "cubic")]));
    for (operator, opset, mode) in [("Resize", 10, "nearest"), ("Resize", 10, "linear"), ("Upsample", 9, "linear")] {
        is_worked_around(opset, &dialect(11), |case| {
            let x = case.input(&[1, 2, 3, 4], 1.0);
            let scales = case.constant(FLOAT, &[4], &[1.0, 1.0, 2.0, 2.0]);
            vec![case.node(operator, &[&x, &scales], &[text("mode", mode)])]
        });
    }
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn attributes_and_constants_that_old_parsers_mistake() {
    is_worked_around(11, &dialect(11), |case| {
        let x = case.input(&[3, 5], 1.0);
        let indices = case.list(&[-1, 0, -5]);
        vec![case.node("Gather", &[&x, &indices], &[int("axis", 1)])]
    });
    is_worked_around(13, &dialect(13), |case| {
        let x = case.input(&[3, 5], 1.0);
        vec![case.node("Flatten", &[&x], &[int("axis", 0)])]
    });
    is_worked_around(13, &dialect(17), |case| {
        let x = case.input(&[3, 5], 1.0);
        let no_axes = case.list(&[]);
        let kept = case.node("ReduceSum", &[&x], &[int("noop_with_empty_axes", 1)]);
        vec![case.node("ReduceSum", &[&kept, &no_axes], &[]), kept]
    });
    is_worked_around(13, &dialect(13), |case| {
        let x = case.input(&[2, 3], 1.0);
        let weights = case.constant(FLOAT, &[2, 2], &[1.0, 2.0, 3.0, 4.0]);
        vec![case.node("Gemm", &[&x, &weights], &[int("transA", 1)])]
    });
    for (element, value) in [(FLOAT16, 0.0), (FLOAT16, 3.0), (INT32, 3.0)] {
        is_worked_around(13, &dialect(13), |case| {
            let x = case.halves(&[3, 5]);
            let typed = case.cast(&x, element);
            let pads = case.list(&[1, 0, 0, 2]);
            let value = case.constant(element, &[], &[value]);
            vec![case.node("Pad", &[&typed, &pads, &value], &[])]
        });
    }
    is_worked_around(13, &dialect(13), |case| {
        let x = case.halves(&[3, 5]);
        let halved = case.cast(&x, FLOAT16);
        let [low, high] = [-1.0, 2.0].map(|bound| case.constant(FLOAT16, &[], &[bound]));
        vec![case.node("Clip", &[&halved, &low, &high], &[]), case.node("Clip", &[&halved, "", &high], &[])]
    });
    is_worked_around(16, &dialect(17), |case| {
        let x = case.input(&[1, 1, 9, 9], 1.0);
        let regions = case.constant(FLOAT, &[1, 4], &[1.0, 1.0, 7.0, 8.0]);
        let batches = case.list(&[0]);
        vec![case.node("RoiAlign", &[&x, &regions, &batches], &[])]
    });
    is_worked_around(10, &dialect(10), |case| {
        let x = case.input(&[1, 2, 5, 5], 1.0);
        let window = [
            Attribute::of_ints("kernel_shape", &[3, 3]),
            Attribute::of_ints("pads", &[1; 4]),
            int("count_include_pad", 1),
        ];
        vec![case.node("AveragePool", &[&x], &window)]
    });
    is_worked_around(10, &dialect(10), |case| {
        let x = case.input(&[1, 2, 5, 5], 0.02);
        let [scale, bias] = [[1.0, 2.0], [0.5, -1.0]].map(|values| case.constant(FLOAT, &[2], &values));
        vec![case.node("InstanceNormalization", &[&x, &scale, &bias], &[])]
    });
}

#[test]
fn what_a_parser_would_ignore_and_has_no_other_form_is_refused() {
    let mut case = Case::new(0);
    let x = case.input(&[4], 1.0);
    let places = case.constant(INT64, &[4, 1], &[0.0, 0.0, 1.0, 1.0]);
    let sums = case.node("ScatterND", &[&x, &places, &x], &[text("reduction", "add")]);
    let onnx = case.finish(&[sums], 16).0;
    let error = lower(&onnx, &dialect(17)).err().unwrap().to_string();
    assert!(error.contains("is a ScatterND, whose reduction it would get wrong"), "{error}");
    assert!(lower(&onnx, &dialect(20)).unwrap().changes.is_empty());
}

#[test]
fn a_graph_with_a_branch_is_rewritten_around_it_and_refused_for_what_is_inside() {
    let with_body = |body: Graph| {
        let mut case = Case::new(0);
        let x = case.input(&[3, 5], 1.0);
        let axes = case.list(&[1]);
        let mean = case.node("ReduceMean", &[&x, &axes], &[]);
        let branch =
            Attribute { name: "then_branch".into(), graph: Some(body.encode_to_vec().into()), ..Attribute::default() };
        let chosen = case.node("If", &[&x], &[branch]);
        case.finish(&[mean, chosen], 20).0
    };
    let lowered = lower(&with_body(Graph::default()), &dialect(13)).unwrap().onnx;
    assert_eq!(lowered.proto.graph.node[0].attribute, [Attribute::of_ints("axes", &[1])]);

    let sampling = grid_sample("linear").proto.graph.clone();
    let mut with_function = (*grid_sample("nearest").proto).clone();
    with_function.functions.push(Function { node: sampling.node.clone() }.encode_to_vec().into());
    for onnx in [with_body(sampling), Onnx::new(with_function, String::new())] {
        let error = lower(&onnx, &with_every_operator(20)).err().unwrap().to_string();
        assert!(error.contains("GridSample in a form that it would get wrong"), "{error}");
    }
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn tensorrt_7_gets_no_constant_of_truth_values() {
    let value =
        |tensor| Attribute { name: "value".into(), tensor: Some(Box::new(tensor)), kind: 4, ..Attribute::default() };
    for has_trilu in [false, true] {
        let mut case = Case::new(0);
        let x = case.input(&[3, 3], 1.0);
        let negated = case.node("Neg", &[&x], &[]);
        let shape = case.list(&[3]);
        let masks = [
            case.constant(BOOL, &[3], &[1.0, 0.0, 1.0]),
            case.node("Constant", &[], &[value(Tensor::of_numbers("", BOOL, &[3], &[0.0, 1.0, 1.0]).unwrap())]),
            case.node("ConstantOfShape", &[&shape], &[value(Tensor::of_numbers("", BOOL, &[1], &[1.0]).unwrap())]),
        ];
        let mut outputs = Vec::from(masks.map(|mask| case.node("Where", &[&mask, &x, &negated], &[])));
        if has_trilu {
            outputs.push(case.node("Trilu", &[&x], &[]));
        }
        let (original, inputs) = case.finish(&outputs, 14);
        let onnx = lower(&original, &dialect(11)).unwrap().onnx;
        let graph = &onnx.proto.graph;
        let in_nodes = graph.node.iter().flat_map(|node| &node.attribute).filter_map(|value| value.tensor.as_deref());
        assert!(in_nodes.chain(&graph.initializer).all(|constant| constant.data_type != BOOL));
        assert_same(&original, &onnx, &inputs, 0.0);
    }
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn weights_that_pass_through_nodes_become_plain_weights() {
    // Few channels are within what the inference of values works out, and many are beyond it.
    for (channels, opset) in [(4, 11), (300, 11), (4, 13), (300, 13), (300, 20)] {
        let mut case = Case::new(0);
        let x = case.input(&[1, 2, 3, 3], 1.0);
        let numbers: Vec<f64> = (0..2 * channels).map(|index| index as f64 / 8.0).collect();
        let mut kernel = case.constant(FLOAT, &[1, 1, 2, channels], &numbers);
        kernel = case.node("Transpose", &[&kernel], &[Attribute::of_ints("perm", &[3, 2, 0, 1])]);
        let stored = Tensor::of_numbers("", FLOAT, &[channels], &numbers[..channels as usize]).map(Box::new);
        let mut bias = case.node(
            "Constant",
            &[],
            &[Attribute { name: "value".into(), tensor: stored, kind: 4, ..Attribute::default() }],
        );
        for _ in 0..3 {
            bias = case.node("Identity", &[&bias], &[]);
        }
        let output = case.node("Conv", &[&x, &kernel, &bias], &[]);
        let (original, inputs) = case.finish(&[output], 13);
        let onnx = lower(&original, &dialect(opset)).unwrap().onnx;
        let operators: Vec<&str> = onnx.operators().map(|(operator, _)| operator).collect();
        let keeps_transpose = opset > 13 && channels > 4;
        assert_eq!(operators, ["Transpose", "Conv", "Cast"][usize::from(!keeps_transpose)..]);
        assert_same(&original, &onnx, &inputs, 0.0);
    }
}

#[test]
fn a_bias_that_depends_on_the_input_is_refused_where_the_parser_wants_weights() {
    let mut case = Case::new(0);
    let x = case.input(&[1, 1, 3, 3], 1.0);
    let bias = case.input(&[1], 1.0);
    let kernel = case.constant(FLOAT, &[1, 1, 1, 1], &[2.0]);
    let output = case.node("Conv", &[&x, &kernel, &bias], &[]);
    let onnx = case.finish(&[output], 13).0;
    let error = lower(&onnx, &dialect(13)).err().unwrap().to_string();
    assert!(error.contains("is computed where it takes only weights"), "{error}");
    assert!(lower(&onnx, &dialect(17)).unwrap().changes.is_empty());
}
