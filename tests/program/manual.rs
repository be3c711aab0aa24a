//! What the documentation shows is true of the program.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let all = std::fs::read_dir(Path::new(ROOT).join(folder)).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    [files_in("", "md"), files_in("docs", "md")]
        .concat()
        .into_iter()
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn every_configuration_in_the_docs_and_in_deploy_passes_check() {
    let data = test_data();
    let mut project = Project::new();
    project.set("HF_HUB_CACHE", "/absent");
    for (name, file) in [
        ("yolov8n", "yolov8n_float"),
        ("yolov5n", "yolov5n"),
        ("yolox_nano", "yolox_nano"),
        ("version-RFB-320", "version-RFB-320"),
    ] {
        std::os::unix::fs::symlink(data.join(format!("models/{file}.onnx")), project.path(&format!("{name}.onnx")))
            .unwrap();
    }
    for (name, file) in [
        ("yolo11n-pose", "yolo11n-pose"),
        ("plates", "yunet_n_320_320"),
        ("ch_PP-OCRv4_rec_infer", "ch_PP-OCRv4_rec_infer"),
    ] {
        let file = data.join(format!("tasks/models/{file}.onnx"));
        std::os::unix::fs::symlink(file, project.path(&format!("{name}.onnx"))).unwrap();
    }
    project.shell("echo x | tee token camera-password >mqtt-password; openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -keyout gate.key -out gate.pem; cp gate.pem ca.pem");
    project.write("site.toml", "[models.people]\nfile = 'yolov8n.onnx'\nfps = 5\n");
    project.launch("videotestsrc num-buffers=5 ! jpegenc ! qtmux ! filesink location=monday.mp4");
    let examples = [files_in("deploy", "toml"), files_in("deploy/examples", "toml")].concat();
    let mut texts: Vec<String> = examples.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
    texts.extend(pages().flat_map(|(_, page)| {
        page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect::<Vec<_>>()
    }));
    assert!(texts.len() > 8);
    for text in texts {
        // An excerpt gets what it leaves out.
        let lacking =
            [("[cameras.", "[cameras.front]\nsource = 'test://'\n"), ("[models.", "[models.any]\nsim_ms = 1\n")];
        let rest: String = lacking.iter().filter(|(table, _)| !text.contains(table)).map(|(_, lines)| *lines).collect();
        project.write("tasuki.toml", format!("{text}\n{rest}"));
        project.run(&["check", "tasuki.toml"], 0);
    }
}

#[test]
fn every_link_leads_to_a_file_a_heading_or_a_test_that_exists() {
    for (path, page) in pages() {
        for (before, rest) in page.split("](").zip(page.split("](").skip(1)) {
            let (text, target) = (before.rsplit('[').next().unwrap(), rest.split(')').next().unwrap());
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            if target.contains("://") {
                continue;
            }
            let file = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(file.exists(), "{} links to {target}", path.display());
            let content = std::fs::read_to_string(&file).unwrap_or_default();
            let slug = |line: &str| {
                line.trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|it: char| it != '-' && it != '_' && !it.is_alphanumeric(), "")
            };
            assert!(
                heading.is_empty() || content.lines().any(|line| line.starts_with('#') && slug(line) == heading),
                "{target}"
            );
            if target.ends_with(".rs") && text.starts_with('`') && !text.contains('.') {
                assert!(content.contains(&format!("fn {}(", text.trim_matches('`'))), "{target} has no {text}");
            }
        }
    }
}

/// Each folder of `src/`, with those that it may import from besides `util`.
const LAYERS: [(&str, &str); 14] = [
    ("util", ""),
    ("schedule", ""),
    ("vision", ""),
    ("model", ""),
    ("telemetry", ""),
    ("backend", "model vision"),
    ("camera", "vision"),
    ("pipeline", "schedule vision model telemetry backend camera"),
    ("serving", "schedule vision camera pipeline"),
    ("outlets", "schedule vision telemetry camera pipeline serving"),
    ("http", "schedule vision telemetry camera pipeline serving outlets"),
    ("config", "schedule vision model telemetry backend camera pipeline serving outlets http"),
    ("library", "schedule vision model telemetry backend camera pipeline serving outlets http config"),
    ("cli", "schedule vision model telemetry backend camera pipeline serving outlets http config library"),
];

#[test]
fn imports_run_one_way() {
    let folders = LAYERS.map(|(folder, _)| folder);
    for entry in std::fs::read_dir(format!("{ROOT}/src")).unwrap() {
        let path = entry.unwrap().path();
        assert!(path.is_file() || folders.iter().any(|folder| path.ends_with(folder)), "{path:?} is not in LAYERS");
    }
    for (folder, imports) in LAYERS {
        let allowed: Vec<&str> = imports.split(' ').chain([folder, "util"]).collect();
        let forbidden: Vec<&str> = folders.into_iter().filter(|other| !allowed.contains(other)).collect();
        if forbidden.is_empty() {
            continue;
        }
        let pattern = format!(r"crate::({})\b", forbidden.join("|"));
        let output = Command::new("grep").args(["-rE", &pattern, &format!("{ROOT}/src/{folder}")]).output().unwrap();
        assert!(output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
        let found = String::from_utf8(output.stdout).unwrap();
        // A test may read its settings from a configuration's text.
        let wrong: Vec<&str> = found.lines().filter(|line| !line.ends_with("/tests.rs:use crate::config;")).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}
