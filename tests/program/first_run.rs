//! Models on the command line, in place of a configuration.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use rten_onnx::onnx::*;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

/// A classifier that gives that class for any picture.
pub fn seeing(class: usize) -> Vec<u8> {
    let mut bias = [0.0; 5];
    bias[class] = 4.0;
    let weights: Vec<f32> = (0..15_u8).map(|index| f32::from(index % 4) / 10.0).collect();
    let graph = GraphProto {
        node: vec![
            node("GlobalAveragePool", &["image"], "pooled", Vec::new()),
            node("Flatten", &["pooled"], "colour", int("axis", 1)),
            node("Gemm", &["colour", "weights", "bias"], "logits", Vec::new()),
            node("Softmax", &["logits"], "scores", int("axis", 1)),
        ],
        initializer: vec![floats("weights", &[3, 5], &weights), floats("bias", &[5], &bias)],
        input: vec![value("image", DataType::FLOAT, &[1, 3, 16, 16])],
        output: vec![value("scores", DataType::FLOAT, &[1, 5])],
        value_info: Vec::new(),
    };
    let opset_import = vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(13) }];
    ModelProto { ir_version: Some(7), graph: Some(graph), opset_import, ..Default::default() }.write_buf().unwrap()
}

fn project() -> Project {
    let mut project = Project::new();
    project.write("a.onnx", seeing(1));
    project.write("b.onnx", seeing(2));
    project.write_picture("still.png", [9, 8, 7]);
    project.set("HF_HUB_OFFLINE", "1").set("HF_HUB_CACHE", "/absent");
    project
}

fn class_of(result: &Value) -> &Value {
    &result["classes"][0]["class_id"]
}

/// Runs it to its end in a mount namespace that has no camera, whatever this machine has.
#[track_caller]
fn run_without_cameras(project: &Project, arguments: &[&str], status: i32) -> Running {
    if !Path::new("/sys/class/video4linux").exists() {
        return project.run(arguments, status);
    }
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-ec",
        "mount -t tmpfs none /dev; touch /dev/null; exec \"$0\" \"$@\"",
    ]);
    command.arg(binary());
    let mut running = project.spawn(command, arguments);
    running.wait(status);
    running
}

#[test]
fn two_networks_run_with_no_configuration_and_a_hangup_takes_a_replaced_file() {
    let project = project();
    let mut running = project.start(&["run", "a.onnx", "b.onnx", "--fps", "10", "--source", "still.png"]);
    assert_eq!(class_of(&running.wait_for_results("a", 2)[0]), 1);
    assert_eq!(class_of(&running.wait_for_results("b", 2)[0]), 2);
    let status = running.site().status();
    assert!(status["models"]["a"]["target_fps"] == 10.0 && status["models"]["b"]["target_fps"] == 10.0, "{status}");

    project.write("a.onnx", seeing(3));
    running.signal(Signal::HUP);
    wait_for("the new model", || running.results("a").pop().filter(|result| class_of(result) == 3));
    running.terminate();
}

#[test]
fn runs_go_on_side_by_side_and_beside_an_appliance_and_status_finds_the_latest() {
    let project = project();
    project.write("tasuki.toml", format!("[cameras.c]\nsource = 'still.png'\n[models.m]\nsim_ms = 1\nfps = 1\n{HTTP}"));
    let mut appliance = project.appliance();
    appliance.wait_for_results("m", 1);
    let runs_folder = project.path("tasuki/runs-v1");
    let start = |model: &str, count: usize| {
        let mut running = project.start(&["run", &format!("{model}.onnx"), "--fps", "5", "--source", "still.png"]);
        running.wait_for_results(model, 1);
        let has_address = |entry: &std::fs::DirEntry| entry.metadata().is_ok_and(|file| file.len() > 0);
        wait_for("its address", || {
            (runs_folder.read_dir().ok()?.flatten().filter(has_address).count() == count).then_some(())
        });
        running
    };
    let mut first = start("a", 1);
    let second = start("b", 2);
    assert_ne!(first.site().0, second.site().0);
    let status = project.run(&["status", "--json"], 0);
    assert!(status.messages()[0]["models"]["b"].is_object());
    status.assert_logged(&[&first.site().0]);

    drop(second);
    assert!(project.run(&["status", "--json"], 0).messages()[0]["models"]["a"].is_object());
    first.terminate();
    assert_eq!(runs_folder.read_dir().unwrap().count(), 0);
}

#[test]
fn files_of_one_stem_each_get_a_name_and_a_rate_and_a_folder_plays_once() {
    let project = project();
    project.write("it's \"a\"/best.onnx", seeing(1));
    project.write("b/best.onnx", seeing(2));
    project.write("my net v1.2", seeing(3));
    (0..30).for_each(|number| project.write_picture(&format!("the [clip]/{number}.png"), [9, 8, 7]));
    let models = ["it's \"a\"/best.onnx", "b/best.onnx", "my net v1.2"];
    let options = ["--fps", "10,5", "--fps", "20", "--source", "the [clip]"];
    let plan = project.run(&[&["plan", "--json"][..], &models, &options].concat(), 0).messages().remove(0);
    let run = project.run(&[&["run"][..], &models, &options].concat(), 0);
    run.assert_logged(&["\"b/best.onnx\" is called best-2"]);
    for (name, class, fps) in [("best", 1, 10.0), ("best-2", 2, 5.0), ("my_net_v1", 3, 20.0)] {
        assert_eq!(class_of(&run.results(name)[0]), class);
        assert_eq!(plan["modes"]["paced"]["models"][name]["target_fps"], fps);
    }
}

#[test]
fn with_no_camera_run_says_how_to_go_on_and_the_other_commands_work() {
    let project = project();
    let run =
        |command: &[&str], status| run_without_cameras(&project, &[command, &["a.onnx", "b.onnx"]].concat(), status);
    run(&["run", "--fps", "10"], 2).assert_logged(&["no camera was found", "--source", "test://"]);
    let plan = run(&["plan", "--json"], 0).messages().remove(0);
    assert!(plan["modes"]["paced"]["models"]["b"]["target_fps"].is_null() && plan["fits"] == true, "{plan}");
    let overloaded = run(&["plan", "--fps", "500"], 3).output();
    assert!(overloaded.contains("--fps takes a rate for each model") && overloaded.contains("`tasuki init`"));
    assert!(run(&["memory", "--json"], 0).output().contains("\"b\""));
    assert!(run(&["check"], 0).output().contains("model b: "));
    assert!(run(&["build"], 0).output().contains("\nb "));
}

#[test]
fn bench_takes_models_too() {
    let arguments = ["bench", "a.onnx", "b.onnx", "--fps", "5", "--source", "still.png", "--duration", "1", "--json"];
    let bench = project().run(&arguments, 0).messages().remove(0);
    for mode in ["processes", "paced"] {
        assert_eq!(bench["modes"][mode]["models"]["b"]["target_fps"], 5.0, "{bench}");
    }
}

#[test]
fn infer_takes_a_model_or_a_configuration_of_one() {
    let project = project();
    assert_eq!(class_of(&project.run(&["infer", "b.onnx", "still.png"], 0).messages()[0]), 2);
    project.configure("cpu", "[models.m]\nfile = 'a.onnx'");
    assert_eq!(class_of(&project.run(&["infer", "tasuki.toml", "still.png"], 0).messages()[0]), 1);
    project.configure("cpu", "[models.m]\nfile = 'a.onnx'\n[models.n]\nfile = 'b.onnx'");
    project.run(&["infer", "tasuki.toml", "still.png"], 2).assert_logged(&["Name one before the input: m, n"]);
    let named = project.run(&["infer", "tasuki.toml", "n", "--draw", "drawn.png", "still.png"], 0);
    assert_eq!(class_of(&named.messages()[0]), 2);
}

#[test]
fn init_writes_the_same_for_any_folder_and_keeps_a_password_private() {
    let project = project();
    let read = |file: &str| std::fs::read_to_string(project.path(file)).unwrap();
    project.run(&["init", "a.onnx", "yolox-s", "hf://acme/nets/net.onnx", "--fps", "10", "--source", "still.png"], 0);
    let written = read("tasuki.toml");
    for lines in
        ["source = \"still.png\"", "[models.a]\nfile = \"a.onnx\"\nfps = 10", "catalog = \"yolox-s\"", "[models.net]"]
    {
        assert!(written.contains(lines), "{written}");
    }
    project.run(&["check", "tasuki.toml"], 0);

    project.write("site/c.onnx", seeing(3));
    project.run(&["init", "site/gate.toml", "a.onnx", "site/c.onnx", "--source", "still.png"], 0);
    assert!(read("site/gate.toml").contains("file = \"./c.onnx\""));
    project.run(&["check", "site/gate.toml"], 0);
    project.write("site/piped.toml", project.run(&["init", "-", "a.onnx", "--source", "still.png"], 0).output());
    project.run(&["check", "site/piped.toml"], 0);

    let source = "rtsp://admin:hunter2@127.0.0.1/a\"b'\\c";
    let init = project.run(&["init", "camera.toml", "a.onnx", "--source", source], 0);
    assert!(!init.log().contains("hunter2") && !init.output().contains("hunter2"));
    assert_eq!(
        read("camera.toml").parse::<toml::Table>().unwrap()["cameras"]["camera1"]["source"].as_str(),
        Some(source)
    );
    assert_eq!(project.path("camera.toml").metadata().unwrap().permissions().mode() & 0o077, 0);
    project.run(&["init", "gate.conf", "--source", "test://"], 0);
    project.run(&["check", "gate.conf"], 0);
}

#[test]
fn on_a_jetson_init_chooses_a_yolox_and_a_ready_engine_runs_by_its_name() {
    let mut project = project();
    Standin::install(&mut project, "8.2.1");
    let written = project.run(&["init", "-", "--source", "test://"], 0).output();
    assert!(written.contains("catalog = \"yolox-tiny\""), "{written}");

    project.run(&["build", "a.onnx", "--source", "still.png"], 0);
    let cached = project.path("tasuki/cache-v1/engines").read_dir().unwrap().next().unwrap().unwrap().path();
    let sealed = std::fs::read(cached).unwrap();
    project.write("ready.engine", &sealed[..sealed.len() - 32 - "tasuki-cache-1".len()]);
    let mut running = project.start(&["run", "ready.engine", "--fps", "5", "--source", "still.png"]);
    assert_eq!(class_of(&running.wait_for_results("ready", 1)[0]), 1);
}

#[test]
fn a_mistake_is_told_in_the_words_that_were_typed() {
    let project = project();
    project.configure("sim", "[models.m]\nsim_ms = 1");
    project.write("best.pt", "PK");
    project.write("open.onnx", MeanColor { dynamic: true, ..MeanColor::default() }.onnx());
    let cases = [
        ("run tasuki.toml --fps 5", "Set each model's `fps` in it"),
        ("plan tasuki.toml --source test://", "Set a camera's `source` in it"),
        ("run tasuki.toml a.onnx", "tasuki.toml is a configuration"),
        ("run a.onx", "a.onx does not exist. The nearest is \"a.onnx\""),
        ("run a.onnx b", "The nearest is \"b.onnx\""),
        ("run models/absent.onnx", "models/absent.onnx does not exist. Check the path"),
        ("run yolox-nanno", "The nearest is \"yolox-nano\""),
        ("init yolox-nanno", "The nearest is \"yolox-nano\""),
        ("init a.onnx mobilenet", "The choices are detr-resnet-50, "),
        ("run best.pt", "Export the model to ONNX"),
        ("run hf://acme", "Write hf://owner/repo/file.onnx"),
        ("run still.png", "still.png is neither a configuration nor"),
        ("models get https://127.0.0.1/a.onnx?key=hunter2", "with a `sha256`"),
        ("run a.onnx still.png", "goes after --source"),
        ("run a.onnx rtsp://admin:hunter2@127.0.0.1/", "goes after --source"),
        ("run a.onnx admin:hunter2@127.0.0.1/", "goes after --source"),
        ("run me:hunter2@127.0.0.1/a.onnx", "not a file that exists"),
        ("run https:/me:hunter2@127.0.0.1/a.onnx", "not a file that exists"),
        ("run me:hunter2@127.0.0.1/a.toml", "not a file that exists"),
        ("run me:hunter2@127.0.0.1/a.pt", "not a file that exists"),
        ("inspect me:hunter2@127.0.0.1/a.onnx", "Download the file first"),
        ("models get me:hunter2@127.0.0.1/a.onnx", "with a `sha256`"),
        ("infer a.onnx http://admin:hunter2@127.0.0.1/a.mp4", "takes a file or a folder"),
        ("infer a.onnx http://admin:hunter2@127.0.0.1/a.png a", "takes a file or a folder"),
        ("run https://127.0.0.1/a.onnx?key=hunter2", "set `file` and `sha256`"),
        ("run a.onnx b.onnx --fps 1,2,3", "3 rates for 2 models"),
        ("run a.onnx --fps 0", "from 0.001 to 1000"),
        ("run a.onnx --source absent.mp4", "--source: the source absent.mp4 does not exist"),
        ("run a.onnx --source rtsp://admin:hunter2#@127.0.0.1/", "--source: the camera's URL cannot be read"),
        (
            "run open.onnx --source test://",
            "`input_size = [640, 640]`. Keys go in a configuration file, which `tasuki init`",
        ),
        ("bench open.onnx --source test://", "Keys go in a configuration file"),
    ];
    for (line, expected) in cases {
        let log = project.run(&line.split(' ').collect::<Vec<_>>(), 2).log();
        assert!(log.contains(expected), "{line}: {log}");
        assert!(!["hunter2", ".toml:", "[models."].iter().any(|unwanted| log.contains(unwanted)), "{line}: {log}");
    }
    project.configure("cpu", "[models.m]\nfile = 'me:hunter2@127.0.0.1/a.onnx'");
    let log = project.run(&["check", "tasuki.toml"], 2).log();
    assert!(log.contains("the file does not exist") && !log.contains("hunter2"), "{log}");
}

#[test]
fn a_password_in_the_source_reaches_no_log() {
    let project = project();
    let port = mocks::refusing_rtsp_camera("401 Unauthorized");
    let source = format!("rtsp://admin:hunter2@127.0.0.1:{port}/stream");
    let mut running = project.start(&["-v", "run", "a.onnx", "--source", &source]);
    running.wait_for_messages("event", "camera_lost", 1);
    running.signal(Signal::HUP);
    running.wait_for_log("reloaded the command line");
    let status = running.site().text("/api/status");
    running.terminate();
    assert!(![running.log(), running.output(), status].concat().contains("hunter2"));
}
