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
