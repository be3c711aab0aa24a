//! Each mistake gets its cause, its remedy and exit status 2.

use crate::support::*;

#[test]
fn model_files_that_are_not_models() {
    let project = Project::new();
    project.configure("cpu", MeanColor::TABLE);
    project.run(&["check", "tasuki.toml"], 2).assert_logged(&["tasuki.toml:13:", "mean.onnx does not exist"]);
    let onnx = MeanColor::default().onnx();
    let cases: [(&[u8], &[&str]); 6] = [
        (b"", &["is empty", "again"]),
        (&onnx[..onnx.len() / 2], &["cut short", "again"]),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", &["Git LFS pointer", "git lfs pull"]),
        (b"\n<!DOCTYPE html><html>", &["web page"]),
        (b"PK\x03\x04 a zip", &["not an ONNX file", "Export"]),
        (&MeanColor { dynamic: true, ..Default::default() }.onnx(), &["dynamic size", "input_size = [640, 640]"]),
    ];
    for (bytes, phrases) in cases {
        project.write("mean.onnx", bytes);
        for command in ["check", "run"] {
            project.run(&[command, "tasuki.toml"], 2).assert_logged(phrases);
        }
    }
}

#[test]
fn settings_that_do_not_fit_the_model() {
    let project = Project::new();
    project.write("mean.onnx", MeanColor::default().onnx());
    project.write("mean.engine", "ptrt");
    let cases: [(&str, &[&str]); 5] = [
        (
            "file = 'mean.onnx'\ndecoder = 'yolov8'",
            &["model m: the yolov8 decoder needs one output [1, 4 + classes, N]", "\"mean\" [1, 3]"],
        ),
        ("file = 'mean.onnx'", &["no decoder is known", "Set `decoder`"]),
        ("file = 'mean.onnx'\ninput_size = [8, 8]", &["has a fixed size"]),
        ("file = 'mean.onnx'\ndecoder = 'raw'\nslices = 40", &["its graph allows at most", "not 40"]),
        ("file = 'mean.engine'", &["only on the tensorrt back end"]),
    ];
    for (lines, phrases) in cases {
        project.configure("cpu", &format!("[models.m]\n{lines}"));
        project.run(&["run", "tasuki.toml"], 2).assert_logged(phrases);
    }
    project.run(&["infer", "tasuki.toml", "n", "x.png"], 2).assert_logged(&["no model \"n\""]);
    project.run(&["infer", "tasuki.toml", "m", "mean.onnx"], 2).assert_logged(&["cannot play mean.onnx"]);
}

#[test]
fn sources_that_have_no_frames() {
    let project = Project::new();
    project.write("empty/notes.txt", "");
    project.write("text.mp4", "This is no video, however long it goes on. ".repeat(20));
    project.write("empty.avi", "");
    for (source, phrase) in [
        ("empty", "has no pictures"),
        ("text.mp4", "cannot play"),
        ("empty.avi", "cannot play"),
        ("absent.avi", "does not exist"),
    ] {
        project.configure_with("", &format!("source = '{source}'"), "[models.m]\nsim_ms = 1");
        project.run(&["run", "tasuki.toml"], 2).assert_logged(&[phrase]);
    }
}

#[test]
fn no_cuda_driver() {
    let mut project = Project::new();
    // The loader stops at these empty files, so a real driver on this machine is not found.
    project.write("lib/libcuda.so", "");
    project.write("lib/libcuda.so.1", "");
    let libraries = project.path("lib");
    project.set("LD_LIBRARY_PATH", libraries);
    project.write("mean.onnx", MeanColor::default().onnx());
    project.configure("tensorrt", MeanColor::TABLE);
    project.run(&["run", "tasuki.toml"], 2).assert_logged(&["no CUDA driver", "backend = \"cpu\""]);
    assert!(project.run(&["check", "tasuki.toml"], 0).output().contains("is fine"));
}
