//! Other programs' requests over HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use rten_onnx::onnx::*;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const PICTURE_ROUTE: &str = "/api/models/m/infer";

/// No picture goes in. It looks up three rows of a table, mixes them with floats, and adds to integers.
fn lookup_network() -> Vec<u8> {
    let weights = |name: &str, rows: i64| TensorProto {
        name: Some(name.into()),
        dims: vec![rows, 4],
        data_type: Some(DataType::FLOAT),
        float_data: (0..rows * 4).map(|index| (index % 7) as f32 / 8.0).collect(),
        ..Default::default()
    };
    let graph = GraphProto {
        node: vec![
            node("MatMul", &["floats", "mixer"], "first", Vec::new()),
            node("MatMul", &["first", "mixer"], "second", Vec::new()),
            node("MatMul", &["second", "mixer"], "third", Vec::new()),
            node("Gather", &["table", "ids"], "rows", Vec::new()),
            node("Add", &["third", "rows"], "mixed", Vec::new()),
            node("Add", &["counts", "counts"], "doubled", Vec::new()),
        ],
        initializer: vec![weights("mixer", 4), weights("table", 200)],
        input: vec![
            value("floats", DataType::FLOAT, &[0, 3, 4]),
            value("ids", DataType::INT64, &[1, 3]),
            value("counts", DataType::INT32, &[1, 2]),
        ],
        output: vec![value("mixed", DataType::FLOAT, &[0, 3, 4]), value("doubled", DataType::INT32, &[1, 2])],
        value_info: Vec::new(),
    };
    let opset_import = vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(13) }];
    ModelProto { ir_version: Some(7), graph: Some(graph), opset_import, ..Default::default() }.write_buf().unwrap()
}

fn tritonclient_gets_onnx_runtime_s_outputs(backend: &str) {
    let mut project = Project::for_backend(backend);
    let standin = (backend == "tensorrt").then(|| Standin::install(&mut project, "8.2.1"));
    let files = [
        ("faces", test_data().join("models/version-RFB-320.onnx"), "fps = 2"),
        ("lookup", project.write("lookup.onnx", lookup_network()), "camera = []\nslices = 2"),
        ("bytes", project.write("bytes.onnx", MeanColor { bytes: true, ..MeanColor::default() }.onnx()), "camera = []"),
    ];
    let table =
        |(name, file, keys): &(_, _, _)| format!("[models.{name}]\nfile = {file:?}\n{keys}\n[models.{name}.serve]\n");
    project.configure(backend, &(files.iter().map(table).collect::<String>() + HTTP));
    let mut running = project.appliance();
    let named = files.map(|(name, file, _)| format!("{name}={}", file.display()));
    run_client("triton", &[&running.site().0, "0.002", &named[0], &named[1], &named[2]]);
    assert_no_gap(&running.wait_for_results("faces", 2));
    running.terminate();
    assert!(running.messages().iter().all(|message| message["event"] != "model_failed"));
    standin.map(|standin| standin.take_clean_calls());
}

#[test_with::env(TASUKI_TEST_DATA, TASUKI_TEST_CLIENTS_PYTHON)]
#[test]
fn tritonclient_works_on_the_cpu() {
    tritonclient_gets_onnx_runtime_s_outputs("cpu");
}

#[test_with::env(TASUKI_TEST_DATA, TASUKI_TEST_CLIENTS_PYTHON, ORT_DYLIB_PATH)]
#[test]
fn tritonclient_works_on_onnx_runtime() {
    tritonclient_gets_onnx_runtime_s_outputs("onnxruntime");
}

#[test_with::env(TASUKI_TEST_DATA, TASUKI_TEST_CLIENTS_PYTHON)]
#[test]
fn tritonclient_works_on_tensorrt() {
    tritonclient_gets_onnx_runtime_s_outputs("tensorrt");
}

/// With no camera at all.
fn start_serving(project: &Project, tables: &str) -> (Running, Site) {
    project.write(
        "tasuki.toml",
        format!("name = 'gate'\nstate_dir = 'state'\n[runtime]\nbackend = 'cpu'\n{tables}\n{HTTP}"),
    );
    let running = project.appliance();
    let site = running.site();
    (running, site)
}

fn png(project: &Project, color: [u8; 3]) -> Vec<u8> {
    project.write_picture("picture.png", color);
    std::fs::read(project.path("picture.png")).unwrap()
}

#[track_caller]
pub fn assert_refused((status, answer): (u16, Value), expected: u16, words: &str) {
    assert!(status == expected && answer["error"].as_str().unwrap().contains(words), "{status}: {answer}");
}

#[test]
fn integers_stay_exact_and_a_wrong_request_is_told_what_is_wrong() {
    let project = Project::new();
    project.write("lookup.onnx", lookup_network());
    let (mut running, site) = start_serving(&project, "[models.m]\nfile = 'lookup.onnx'\n[models.m.serve]");
    let good = json!({"inputs": [
        {"name": "counts", "shape": [1, 2], "datatype": "INT32", "data": [[16_777_217, -3]]},
        {"name": "ids", "shape": [1, 3], "datatype": "INT64", "data": [0, 1, 2]},
        {"name": "floats", "shape": [1, 3, 4], "datatype": "FP32", "data": vec![0; 12]},
    ]});
    let infer = |request: &Value| site.post("/v2/models/m/infer", "", request.to_string().as_bytes());
    let with = |input: usize, key: &str, value: Value| {
        let mut request = good.clone();
        request["inputs"][input][key] = value;
        infer(&request)
    };
    assert_refused(with(0, "datatype", json!("INT64")), 400, "the model takes INT32");
    assert_refused(with(0, "data", json!([1])), 400, "has 1 values, and its shape needs 2");
    assert_refused(with(0, "data", json!([1, 2, 3])), 400, "more than the 2 values");
    assert_refused(with(0, "data", json!([1, 2.5])), 400, "2.5 is no INT32");
    assert_refused(with(0, "data", json!([1, 1_u64 << 31])), 400, "2147483648 is no INT32");
    assert_refused(with(0, "shape", json!(vec![1; 2000])), 400, "may have 1024 items");
    assert_refused(with(0, "name", json!("count")), 400, "no input \"count\"");
    assert_refused(with(1, "data", json!([0, 1, 1_u64 << 40])), 400, "32-bit integers");
    assert_refused(with(1, "data", json!([0, 1, 200])), 500, "cannot run it");
    assert_refused(with(2, "data", json!(vec![0; 100_000])), 413, "at most 64 items");
    assert_refused(site.post("/v2/models/m/infer", "", b"{"), 400, "JSON");
    assert_refused(
        site.post("/v2/models/m/infer", "Inference-Header-Content-Length: 9\r\n", b"{}"),
        400,
        "has 2 bytes",
    );
    assert_refused(site.post("/v2/models/n/infer", "", b"{}"), 404, "The choices are m");
    assert_refused(site.post(PICTURE_ROUTE, "", &png(&project, [0; 3])), 400, "takes tensors only");

    let (status, answer) = infer(&good);
    assert_eq!((status, &answer["outputs"][1]["data"]), (200, &json!([33_554_434, -6])), "{answer}");
    let model =
        site.wait_for_status("the answer", |it| it["models"]["m"]["serve"]["answered"] == 1)["models"]["m"].take();
    assert_eq!([&model["state"], &model["camera"]], [&json!("running"), &Value::Null]);
    assert_eq!(["invalid", "failed", "too_large"].map(|reason| &model["serve"]["refused"][reason]), [11, 1, 1]);
    project.write(
        "metrics",
        wait_for("the metric", || Some(site.text("/metrics")).filter(|it| it.contains("answers_total{model=\"m\"} 1"))),
    );
    project.shell("promtool check metrics <metrics");
    assert!(project.run(&["status", "--address", &site.0], 0).output().contains("1 answered, 1 refused as failed"));
    let browser = Browser::open(&format!("http://{}/", site.0));
    browser.wait_for_text(".clients", "1 failed, 11 invalid, 1 too large");
    running.terminate();
}

#[test]
fn a_batch_gets_one_answer_with_what_each_item_gets_alone() {
    let project = Project::new();
    project.write("lookup.onnx", lookup_network());
    let (mut running, site) = start_serving(&project, "[models.m]\nfile = 'lookup.onnx'\nslices = 2\n[models.m.serve]");
    let request = |items: &[u64]| {
        let count = items.len();
        let repeated = |times: usize| items.iter().flat_map(|item| vec![*item; times]).collect::<Vec<_>>();
        json!({"parameters": {"sequence_id": 0}, "inputs": [
            {"name": "counts", "shape": [count, 2], "datatype": "INT32", "data": repeated(2)},
            {"name": "ids", "shape": [count, 3], "datatype": "INT64", "data": repeated(3)},
            {"name": "floats", "shape": [count, 3, 4], "datatype": "FP32", "data": repeated(12)},
        ]})
    };
    let infer = |request: Value| site.post("/v2/models/m/infer", "", request.to_string().as_bytes());
    let outputs = infer(request(&[5, 1, 9])).1["outputs"].take();
    assert_eq!([&outputs[0]["shape"], &outputs[1]["data"]], [&json!([3, 3, 4]), &json!([10, 10, 2, 2, 18, 18])]);
    let alone = [5, 1, 9].map(|item| numbers(&infer(request(&[item])).1["outputs"][0]["data"]));
    assert_eq!(numbers(&outputs[0]["data"]), alone.concat());

    assert_refused(infer(request(&[1; 65])), 400, "at most 64 items");
    assert_refused(infer(request(&[])), 400, "its shape is [0, 2]");
    let mut uneven = request(&[1, 2]);
    uneven["inputs"][0] = request(&[1])["inputs"][0].take();
    assert_refused(infer(uneven), 400, "the same number of items");
    for (id, status) in [(json!(""), 200), (json!(7), 400), (json!("a"), 400)] {
        let mut in_sequence = request(&[1]);
        in_sequence["parameters"]["sequence_id"] = id;
        assert_eq!(infer(in_sequence).0, status);
    }
    assert_eq!(site.text("/v2/models/m/ready"), r#"{"name":"m","ready":true}"#);
    running.terminate();
}

#[test]
fn a_batch_is_refused_for_an_output_whose_first_axis_depends_on_the_values() {
    let project = Project::new();
    let graph = GraphProto {
        node: vec![node("NonZero", &["x"], "places", Vec::new()), node("Transpose", &["places"], "rows", Vec::new())],
        input: vec![value("x", DataType::FLOAT, &[0, 1])],
        output: vec![value("rows", DataType::INT64, &[0, 2])],
        ..Default::default()
    };
    let opset_import = vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(13) }];
    let model = ModelProto { ir_version: Some(7), graph: Some(graph), opset_import, ..Default::default() };
    project.write("rows.onnx", model.write_buf().unwrap());
    let (_running, site) = start_serving(&project, "[models.m]\nfile = 'rows.onnx'\n[models.m.serve]");
    let request = json!({"inputs": [{"name": "x", "shape": [2, 1], "datatype": "FP32", "data": [1, 1]}]});
    assert_refused(site.post("/v2/models/m/infer", "", request.to_string().as_bytes()), 400, "no batch axis");
}

#[test]
fn the_metadata_of_a_dynamic_export_state_the_shape_that_is_served() {
    let project = Project::new();
    let mut model = ModelProto::parse_buf(&MeanColor { dynamic: true, ..MeanColor::default() }.onnx()).unwrap();
    for (key, text) in [("imgsz", "[640, 640]"), ("batch", "8"), ("args", "{'half': False, 'dynamic': True}")] {
        model.metadata_props.push(StringStringEntryProto { key: Some(key.into()), value: Some(text.into()) });
    }
    project.write("mean.onnx", model.write_buf().unwrap());
    project.write("lookup.onnx", lookup_network());
    let tables = "models.m = { file = 'mean.onnx', input_size = [64, 32], serve = {} }\n\
        models.n = { file = 'lookup.onnx', serve = {} }\n";
    project.write("tasuki.toml", format!("state_dir = 'state'\nruntime.backend = 'cpu'\n{tables}{HTTP}"));
    let running = project.appliance();
    let get = |path: &str| serde_json::from_str::<Value>(&running.site().text(path)).unwrap();
    let config = get("/v2/models/m/config");
    let stated: Value =
        serde_json::from_str(config["parameters"]["metadata"]["string_value"].as_str().unwrap()).unwrap();
    assert_eq!(config["input"][0]["dims"], json!([1, 3, 32, 64]));
    assert_eq!(
        ["imgsz", "batch", "args"].map(|key| &stated[key]),
        ["[32, 64]", "1", "{'half': False, 'dynamic': False}"]
    );
    assert_eq!(get("/v2/models/n")["outputs"][0]["shape"], json!([1, 3, 4]));
}

#[test]
fn a_picture_gives_what_infer_gives_and_only_to_those_who_may_ask() {
    let project = Project::new();
    write_scene(&project);
    project.configure("cpu", &format!("{WALKER}fps = 5\n[models.m.serve]\n[models.n]\nsim_ms = 1\nfps = 1\n{HTTP}"));
    let (mut running, picture) = (project.appliance(), png(&project, [200, 255, 0]));
    let site = running.site();
    let (status, result) = site.post(PICTURE_ROUTE, "", &picture);
    assert_eq!((status, &result["camera"], &result["width"]), (200, &Value::Null, &json!(48)));
    assert_eq!(result["detections"], project.infer("picture.png")["detections"]);
    assert_eq!(result["detections"].as_array().unwrap().len(), 1);

    assert_refused(site.post("/api/models/n/infer", "", &picture), 404, "[models.n.serve]");
    assert_refused(site.post(PICTURE_ROUTE, "", &picture[..60]), 400, "cannot read it");
    assert_refused(site.post(PICTURE_ROUTE, "", &vec![0; (32 << 20) + 1]), 413, "larger than");
    image::GrayImage::new(8000, 8000).save(project.path("huge.png")).unwrap();
    assert_refused(site.post(PICTURE_ROUTE, "", &std::fs::read(project.path("huge.png")).unwrap()), 413, "8000 × 8000");
    for header in ["Origin: http://example.com", "Origin: null", "Sec-Fetch-Site: same-site", "Host: example.com"] {
        assert_eq!(site.post(PICTURE_ROUTE, &format!("{header}\r\n"), &picture).0, 403, "{header}");
        assert_eq!(site.ask("/api/stream", &format!("{header}\r\n")).0, 403, "{header}");
    }
    assert_eq!(site.post(PICTURE_ROUTE, &format!("Origin: http://{}\r\n", site.0), &picture).0, 200);

    let mut stalled = TcpStream::connect(&site.0).unwrap();
    write!(stalled, "POST {PICTURE_ROUTE} HTTP/1.1\r\nContent-Length: 1000\r\n\r\nthe start").unwrap();
    let mut answer = String::new();
    stalled.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 408") && answer.contains("9 bytes in"), "{answer}");

    project.write("token", "hunter2");
    project.configure("cpu", &format!("{WALKER}fps = 5\n[models.m.serve]\n{HTTP}token_file = 'token'"));
    running.signal(Signal::HUP);
    running.wait_for_messages("event", "reloaded", 1);
    assert_refused(site.post("/v2/models/m/infer", "", b"{}"), 401, "bearer token");
    assert_eq!(site.post(PICTURE_ROUTE, "Authorization: Bearer hunter2\r\n", &picture).0, 200);
    assert_no_gap(&running.results("m"));
}

#[test]
fn beyond_the_queue_comes_429_and_requests_whose_clients_have_gone_are_not_run() {
    let project = Project::new();
    let tables = |fps: f64| format!("[models.m]\nsim_ms = 1\n[models.m.serve]\nfps = {fps}\nqueue = 3");
    let ((mut running, site), picture) = (start_serving(&project, &tables(0.001)), png(&project, [0; 3]));
    let wait_for_serve = |key: &str, count: u64| {
        let at = format!("/models/m/serve/{key}");
        site.wait_for_status(key, |status| status.pointer(&at).unwrap() == count)["models"]["m"]["serve"].take()
    };
    assert_eq!(site.post(PICTURE_ROUTE, "", &picture).0, 200);
    // The budget's next tick is a quarter of an hour away.
    let mut waiting: Vec<TcpStream> = (0..3).map(|_| site.send_post(PICTURE_ROUTE, "", &picture)).collect();
    wait_for_serve("waiting", 3);
    let idle: Vec<TcpStream> = (0..200).map(|_| TcpStream::connect(&site.0).unwrap()).collect();
    let mut answer = String::new();
    site.send_post(PICTURE_ROUTE, "", &vec![0; 20 << 20]).read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 429") && answer.contains("retry-after: 1"), "{answer}");
    drop(idle);

    waiting.truncate(1);
    assert_eq!(wait_for_serve("refused/gone", 2)["waiting"], 1);
    let impatient = br#"{"inputs": [], "parameters": {"timeout": 50000}}"#;
    assert_refused(site.post("/v2/models/m/infer", "", impatient), 504, "time-out");

    project.write("tasuki.toml", std::fs::read_to_string(project.path("tasuki.toml")).unwrap().replace("0.001", "50"));
    running.signal(Signal::HUP);
    assert_eq!(Site::json_answer(waiting.remove(0)).1["seq"], 1);
    wait_for_serve("answered", 2);
    running.terminate();
}

#[test]
fn plan_counts_a_budget_and_suggests_one_that_fits() {
    let project = Project::new();
    let configure = |fps: &Value| {
        project.configure("sim", &format!("[models.m]\nsim_ms = 20\nfps = 10\n[models.m.serve]\nfps = {fps}"))
    };
    configure(&json!(60));
    let plan = project.run(&["plan", "tasuki.toml", "--json"], 3).messages().remove(0);
    assert!(
        plan["advice"][0].as_str().unwrap().contains("serve.fps = ") && plan["suggested"]["m"]["fps"].is_null(),
        "{plan}"
    );
    configure(&plan["suggested"]["m"]["serve"]["fps"]);
    let model = project.report("plan")["modes"]["paced"]["models"]["m"].take();
    let budget = plan["suggested"]["m"]["serve"]["fps"].as_f64().unwrap();
    assert_close(&numbers(&json!([model["fps"], model["serve"]["fps"]])), &[10.0, budget], 0.05);
    assert!(budget > 20.0 && plan["modes"]["paced"]["models"]["m"]["slices"] == 1, "{plan}");

    for (table, words) in [
        ("camera = []", "`serve` table may have []"),
        ("camera = []\nfps = 5\nserve = {}", "the `fps` in its `serve` table"),
        ("camera = []\ntrack = true\nserve = {}", "only serves"),
        ("fps = 5\nlane = 'express'\nserve = {}", "express lane with no `fps`"),
        ("serve = { frigate = '127.0.0.1:5555' }", "tcp://127.0.0.1:5555"),
    ] {
        project.configure("sim", &format!("[models.m]\nsim_ms = 20\n{table}"));
        project.run(&["check", "tasuki.toml"], 2).assert_logged(&[words]);
    }
}

#[test]
fn a_stream_has_what_was_asked_for_until_the_token_changes() {
    let project = Project::new();
    let models = "[models.m]\nsim_ms = 1\nfps = 20\n[models.n]\nsim_ms = 1\nfps = 20\n";
    project.configure("sim", &format!("{models}{HTTP}"));
    let mut running = project.appliance();
    let site = running.site();
    let follow = |query: &str| {
        let answer =
            ureq::get(format!("http://{}/api/stream{query}", site.0)).config().proxy(None).build().call().unwrap();
        assert_eq!(answer.headers()["content-type"], "text/event-stream");
        let lines = BufReader::new(answer.into_body().into_reader()).lines().map(Result::unwrap);
        lines.filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok())
    };
    let (mut of_n, mut events) = (follow("?model=n&type=result"), follow("?type=event"));
    let results: Vec<Value> = of_n.by_ref().take(5).collect();
    let first = results[0]["seq"].as_u64().unwrap() as usize;
    assert_eq!(results, running.wait_for_results("n", first + 5)[first..first + 5]);
    running.signal(Signal::HUP);
    assert!(events.any(|event| event["event"] == "reloaded"));
    assert_eq!([site.ask("/api/stream?model=x", "").0, site.ask("/v2/health/live", "").0], [400, 404]);

    project.write("token", "hunter2");
    project.configure("sim", &format!("{models}{HTTP}token_file = 'token'"));
    running.signal(Signal::HUP);
    assert!(of_n.take(2000).count() < 2000);
}
