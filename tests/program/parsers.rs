//! Valid graphs that a version's parser would misread or refuse, as its stand-in does.

use rten_onnx::onnx::*;

use crate::support::*;

const COLOR: [u8; 3] = [30, 200, 90];

/// `MeanColor`, with nodes that lead from `joined` to `same` and leave a flat picture as it is.
fn project_with(opset: i64, nodes: Vec<NodeProto>, weights: Vec<TensorProto>) -> Project {
    let mut model = ModelProto::parse_buf(&MeanColor::default().onnx()).unwrap();
    model.opset_import[0].version = Some(opset);
    let graph = model.graph.as_mut().unwrap();
    let place = graph.node.iter().position(|node| node.output == ["same"]).unwrap();
    graph.node.splice(place..=place, nodes);
    graph.initializer.extend(weights);
    let project = Project::new();
    project.write("mean.onnx", model.write_buf().unwrap());
    project.write_picture("color.png", COLOR);
    project.configure("tensorrt", MeanColor::TABLE);
    project
}

/// The model gives the right answer on that version, and `inspect` names the same rewrites as the log.
#[track_caller]
fn assert_runs(project: &mut Project, version: &str, rewrites: &[&str]) {
    Standin::install(project, version);
    let run = project.run(&["infer", "tasuki.toml", "m", "color.png"], 0);
    run.assert_logged(rewrites);
    MeanColor::assert_sees(&run.messages()[0], COLOR, 0.01);
    assert_eq!(row_of_inspect(project, version)["rewrites"], serde_json::json!(rewrites));
}

fn row_of_inspect(project: &Project, version: &str) -> serde_json::Value {
    let report = project.run(&["inspect", "mean.onnx", "--json"], 0).messages().remove(0);
    report["tensorrt"].as_array().unwrap().iter().find(|row| row["version"] == version).unwrap().clone()
}

fn text(name: &str, value: &str) -> AttributeProto {
    AttributeProto {
        name: Some(name.into()),
        s: Some(value.into()),
        r#type: Some(AttributeType::STRING),
        ..Default::default()
    }
}

fn list(name: &str, values: &[i64]) -> TensorProto {
    TensorProto { int64_data: values.into(), ..integers(name, DataType::INT64, &[values.len() as i64], &[]) }
}

#[test]
fn grid_sample_of_opset_20_is_not_taken_for_nearest() {
    for version in ["8.6.2", "10.3.0", "11.4.1"] {
        let sampling = node("GridSample", &["joined", "grid"], "same", vec![text("mode", "linear")]);
        let mut project = project_with(20, vec![sampling], vec![floats("grid", &[1, 2, 2, 2], &[0.1; 8])]);
        assert_runs(&mut project, version, &["GridSample"]);
    }
}

#[test]
fn weights_that_pytorch_passes_through_identity_reach_the_parser_as_weights() {
    for version in ["7.1.3", "8.0.1", "8.2.1", "8.4.1"] {
        let nodes = vec![
            node("Identity", &["zeros"], "shared", Vec::new()),
            node("Identity", &["shared"], "bias", Vec::new()),
            node("Identity", &["unit"], "kernel", Vec::new()),
            node("Conv", &["joined", "kernel", "bias"], "same", ints("kernel_shape", &[1, 1])),
        ];
        assert_runs(&mut project_with(14, nodes, vec![floats("zeros", &[3], &[0.0; 3])]), version, &["Identity"]);
    }
}

#[test]
fn tensorrt_7_gets_no_booleans_no_negative_indices_and_no_resize_that_it_mistakes() {
    let sampling = vec![text("mode", "linear"), text("coordinate_transformation_mode", "asymmetric")];
    let nodes = vec![
        node("Where", &["mask", "joined", "first"], "chosen", Vec::new()),
        node("Gather", &["chosen", "channels"], "gathered", int("axis", 1)),
        node("Resize", &["gathered", "region", "scales"], "same", sampling),
    ];
    let weights = vec![
        integers("mask", DataType::BOOL, &[3, 1, 1], &[1, 0, 1]),
        list("channels", &[0, -2, -1]),
        floats("region", &[0], &[]),
        floats("scales", &[4], &[1.0, 1.0, 2.0, 2.0]),
    ];
    assert_runs(&mut project_with(11, nodes, weights), "7.1.3", &["Gather", "Resize", "boolean constants"]);
}

#[test]
fn a_normalisation_that_is_spelt_out_survives_squares_that_overflow() {
    for (version, operator, second_input) in [("8.2.1", "Pow", "two"), ("11.4.1", "Mul", "large")] {
        // A flat picture that is divided by its root mean square is 1 everywhere.
        let nodes = vec![
            node("Mul", &["joined", "twenty"], "large", Vec::new()),
            node(operator, &["large", second_input], "squares", Vec::new()),
            node("ReduceMean", &["squares"], "mean_square", ints("axes", &[-1])),
            node("Add", &["mean_square", "epsilon"], "padded", Vec::new()),
            node("Sqrt", &["padded"], "root", Vec::new()),
            node("Div", &["large", "root"], "ones", Vec::new()),
            node("Mul", &["joined", "ones"], "same", Vec::new()),
        ];
        let weights =
            [("twenty", 20.0), ("two", 2.0), ("epsilon", 1e-5)].map(|(name, value)| floats(name, &[], &[value]));
        let mut project = project_with(13, nodes, weights.into());
        project.set("STANDIN_FAULT", "squares-overflow");
        assert_runs(&mut project, version, &["normalisations, against overflow in FP16"]);
    }
}

/// It keeps `count` of the 4096 values in each channel of an enlarged picture, and ends with `last`.
fn project_with_top_k(count: i64, last: NodeProto) -> Project {
    let ranking = node("TopK", &["rows", "count"], "top", int("axis", -1));
    let nodes = vec![
        node("Tile", &["joined", "repeats"], "large", Vec::new()),
        node("Reshape", &["large", "one_row"], "rows", Vec::new()),
        NodeProto { output: vec!["top".into(), "places".into()], ..ranking },
        last,
    ];
    project_with(
        14,
        nodes,
        vec![list("repeats", &[1, 1, 4, 4]), list("one_row", &[1, 3, 1, -1]), list("count", &[count])],
    )
}

#[test]
fn a_top_k_above_the_limit_runs_on_the_cpu_where_no_layer_follows_it() {
    for (version, count, rewrites) in
        [("8.2.1", 1024, &[][..]), ("8.2.1", 1025, &["TopK on the CPU"]), ("10.3.0", 3841, &["TopK on the CPU"])]
    {
        let mut project = project_with_top_k(count, node("Identity", &["top"], "same", Vec::new()));
        Standin::install(&mut project, version);
        for slices in [1, 3] {
            project.configure("tensorrt", &format!("{}slices = {slices}", MeanColor::TABLE));
            MeanColor::assert_sees(&project.infer("color.png"), COLOR, 0.01);
        }
        assert_eq!(row_of_inspect(&project, version)["rewrites"], serde_json::json!(rewrites));
    }
}

#[test]
fn a_top_k_above_the_limit_inside_a_network_is_refused_before_any_build() {
    let mut project = project_with_top_k(1025, node("Conv", &["top", "unit"], "same", ints("kernel_shape", &[1, 1])));
    let standin = Standin::install(&mut project, "8.2.1");
    let remedy = "keeps 1025 values, and TensorRT 8.2.1 keeps at most 1024. Export the model with at most 1024";
    project.run(&["infer", "tasuki.toml", "m", "color.png"], 2).assert_logged(&[remedy]);
    assert!(Standin::details(&standin.take_calls(), "parse").is_empty());
    assert_eq!(row_of_inspect(&project, "8.2.1")["runs"], false);
    assert_runs(&mut project, "8.4.1", &[]);
}
