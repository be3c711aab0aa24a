//! Files with `QuantizeLinear` and `DequantizeLinear` nodes.

use crate::support::*;

const COLOR: [u8; 3] = [30, 200, 90];

#[test]
fn a_quantised_file_runs_whole_and_sliced_where_there_is_no_int8() {
    for (version, form, slices) in [
        ("6.0.1", QuantisedColor::Nvidia, 1),
        ("7.1.3", QuantisedColor::Symmetric, 1),
        ("8.2.1", QuantisedColor::Unsigned, 3),
        ("11.4.1", QuantisedColor::Symmetric, 3),
    ] {
        let mut project = Project::new();
        let standin = Standin::install(&mut project, version);
        project.write("mean.onnx", form.onnx());
        project.write_picture("color.png", COLOR);
        project.configure("tensorrt", &format!("{}slices = {slices}", MeanColor::TABLE));
        let run = project.run(&["infer", "tasuki.toml", "m", "color.png"], 0);
        run.assert_logged(&["it is quantised, and will run in floats"]);
        MeanColor::assert_sees(&run.messages()[0], COLOR, 0.01);
        assert_eq!(Standin::details(&standin.take_clean_calls(), "build").len(), slices);
    }
}

/// The quantised network on a GPU of that compute capability.
fn on_gpu(compute: &str, version: &str, form: QuantisedColor, lines: &str) -> (Project, Standin) {
    let (mut project, standin) = Standin::with_mean_color(version, COLOR, lines);
    project.set("STANDIN_COMPUTE", compute).write("mean.onnx", form.onnx());
    (project, standin)
}

/// Checks the answer too.
fn precisions_built(project: &Project, standin: &Standin) -> Vec<String> {
    MeanColor::assert_sees(&project.infer("color.png"), COLOR, 0.01);
    standin.take_precisions_built()
}

#[test]
fn it_runs_in_int8_on_a_xavier_and_an_orin_and_not_on_a_tx2_or_a_nano() {
    for (compute, version, form, lines, expected) in [
        ("7.2", "8.2.1", QuantisedColor::Nvidia, "", "int8"),
        ("7.2", "8.5.2", QuantisedColor::Symmetric, "", "int8"),
        ("8.7", "10.3.0", QuantisedColor::Symmetric, "", "int8"),
        ("8.7", "11.4.1", QuantisedColor::Nvidia, "", "int8"),
        ("8.7", "10.3.0", QuantisedColor::Unsigned, "", "fp16"),
        ("8.7", "10.3.0", QuantisedColor::Nvidia, "precision = 'fp32'", "fp32"),
        ("6.2", "8.2.1", QuantisedColor::Nvidia, "", "fp16"),
        ("5.3", "8.2.1", QuantisedColor::Nvidia, "", "fp16"),
    ] {
        let (project, standin) = on_gpu(compute, version, form, lines);
        assert_eq!(precisions_built(&project, &standin), [expected], "{compute} {version} {form:?}");
        let table = project.run(&["build", "tasuki.toml"], 0).output();
        assert!(table.contains(expected) && table.contains("proved"), "{table}");
    }
}

#[test]
fn a_folded_engine_is_not_blamed_for_being_more_exact_than_its_file() {
    let (project, standin) = on_gpu("6.2", "8.2.1", QuantisedColor::Nvidia, "");
    // The file rounds to steps of 2, so it takes all of this faint input for 0.
    let text = std::fs::read_to_string(project.path("tasuki.toml")).unwrap();
    project.write("tasuki.toml", text.replace("std = 1", "std = 255"));
    let run = project.run(&["infer", "tasuki.toml", "m", "color.png"], 0);
    run.assert_logged(&["the engine agrees with the CPU"]);
    assert_close(
        &numbers(&run.messages()[0]["outputs"][0]["values"]),
        &COLOR.map(|level| f64::from(level) / 255.0),
        0.01,
    );
    assert_eq!(Standin::details(&standin.take_clean_calls(), "build").len(), 1);
}

#[test]
fn an_int8_engine_that_is_wrong_or_cannot_be_built_gives_way_to_floats_for_good() {
    for fault in ["int8-finds-nothing", "no-int8-kernel"] {
        let (mut project, standin) = on_gpu("8.7", "10.3.0", QuantisedColor::Nvidia, "");
        let mut built = precisions_built(project.set("STANDIN_FAULT", fault), &standin);
        built.dedup();
        assert_eq!(built, ["int8", "fp16"], "{fault}");
        assert!(precisions_built(&project, &standin).is_empty(), "{fault}");
    }
}

#[test]
fn inspect_says_where_a_quantised_file_runs_in_int8() {
    let project = Project::new();
    let rows_of = |form: QuantisedColor| {
        project.write("mean.onnx", form.onnx());
        let output = project.run(&["inspect", "mean.onnx"], 0).output();
        ["7.1.3", "8.5.2"].map(|version| output.lines().find(|line| line.starts_with(version)).unwrap().to_string())
    };
    for form in [QuantisedColor::Nvidia, QuantisedColor::Symmetric] {
        let [old, new] = rows_of(form);
        assert!(old.contains("Q/DQ in floats, since INT8 needs TensorRT 8"), "{old}");
        assert!(new.contains("Q/DQ in INT8, or in floats on a GPU without it"), "{new}");
    }
    let [_, new] = rows_of(QuantisedColor::Unsigned);
    assert!(new.contains("Q/DQ in floats, since its quantisation is not symmetric"), "{new}");
}
