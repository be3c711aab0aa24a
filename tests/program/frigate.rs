//! Frigate's ZeroMQ detector, with libzmq as the client.

use std::io::{Read, Write};
use std::net::TcpStream;

use rten_onnx::onnx::DataType;
use rustix::process::Signal;

use crate::support::*;

fn endpoint_of(running: &Running) -> String {
    wait_for("the endpoint", || Some(running.log().split_once("Frigate is heard at ")?.1.split_once('\n')?.0.into()))
}

#[test_with::env(TASUKI_TEST_DATA, TASUKI_TEST_CLIENTS_PYTHON)]
#[test]
fn frigate_gets_the_golden_boxes_in_each_of_its_tensor_forms() {
    let (project, data) = (Project::new(), test_data());
    let serve = "camera = []\n[models.m.serve]\nfrigate = 'tcp://127.0.0.1:0'\n";
    project.configure("cpu", &format!("{}{serve}{HTTP}", model_table(&data, "m", "yolox_nano")));
    let running = project.appliance();
    let site = running.site();
    for picture in ["vtest_000", "chelsea"] {
        let path = data.join(format!("images/{picture}.png"));
        let results = run_client("frigate", &[&endpoint_of(&running), path.to_str().unwrap()]);
        assert_eq!(results.len(), 3);
        for result in results {
            assert_matches_reference(&data, "yolox_nano", picture, &result);
        }
    }
    let served = site.wait_for_status("the counts", |status| status["models"]["m"]["serve"]["answered"] == 6);
    assert_eq!(served["models"]["m"]["serve"]["refused"]["invalid"], 2);
    running.assert_logged(&["the tensor has 192 bytes, and its shape needs 216"]);
    project.shell("test -z \"$(find . -name any.onnx -o -size +20M)\"");
}

#[test_with::env(TASUKI_TEST_CLIENTS_PYTHON)]
#[test]
fn frigate_gets_cocos_classes_as_its_label_map_numbers_them() {
    let project = Project::new();
    // A person and a stop sign, among DETR's 91 ids and its background.
    let mut logits = [0.0; 2 * 92];
    logits[1] = 12.0;
    logits[92 + 13] = 11.0;
    let model = ConstantModel::taking(&[1, 3, 64, 64]).giving("logits", DataType::FLOAT, &[1, 2, 92], &logits).giving(
        "pred_boxes",
        DataType::FLOAT,
        &[1, 2, 4],
        &[0.3, 0.5, 0.2, 0.2, 0.7, 0.5, 0.2, 0.2],
    );
    project.write("m.onnx", model.onnx());
    project.write_picture("any.png", [0; 3]);
    let serve = "camera = []\nserve.frigate = 'tcp://127.0.0.1:0'\n";
    project.configure("cpu", &format!("[models.m]\nfile = 'm.onnx'\ndecoder = 'detr'\n{serve}{HTTP}"));
    let running = project.appliance();
    running.site();
    let result = run_client("frigate", &[&endpoint_of(&running), project.path("any.png").to_str().unwrap()]).remove(0);
    let ids: Vec<_> = result["detections"].as_array().unwrap().iter().map(|found| &found["class_id"]).collect();
    assert_eq!(ids, [0, 11]);
}

#[test_with::env(TASUKI_TEST_CLIENTS_PYTHON)]
#[test]
fn frigate_is_answered_while_the_engine_is_being_built() {
    let mut project = Project::for_backend("tensorrt");
    write_scene(&project);
    project.write_picture("red.png", [200, 255, 0]);
    // The shim's compiler holds the start up until the test lets it go on.
    project.write_script("slow-compiler", "until [ -e go ]; do sleep 0.1; done; cd \"$OLDPWD\"; exec g++ \"$@\"");
    project.configure("tensorrt", &format!("{WALKER}[models.m.serve]\nfrigate = 'ipc://detector'\n{HTTP}"));
    let compiler = project.path("slow-compiler");
    let mut running = project.set("CXX", compiler).appliance();
    let picture = project.path("red.png");
    let detect =
        |running: &Running| run_client("frigate", &[&endpoint_of(running), picture.to_str().unwrap()]).remove(0);
    assert_eq!(detect(&running)["detections"], serde_json::json!([]));
    assert!(running.messages().is_empty());

    running.wait_for_log("Frigate is asking while the model is still loading");

    project.write("go", "");
    let serve = running.site().status()["models"]["m"]["serve"].take();
    // The client sends its picture in three forms, and then one that is cut short.
    assert!(serve["refused"]["unavailable"] == 4 && serve["frigate"]["last_asked_s"].is_u64(), "{serve}");
    assert_eq!(detect(&running)["detections"].as_array().unwrap().len(), 1);
    running.terminate();
    assert!(!project.path("detector").exists());
}

#[test]
fn only_allowed_hosts_are_heard_and_no_stated_length_is_believed() {
    let (project, port) = (Project::new(), free_port());
    let configure =
        |serve: &str| project.configure("sim", &format!("[models.m]\nsim_ms = 1\nfps = 10\n[models.m.serve]\n{serve}"));
    configure(&format!("frigate = 'tcp://0.0.0.0:{port}'"));
    project.run(&["check", "tasuki.toml"], 2).assert_logged(&["has no password", "allow = "]);

    // What the appliance sends before it hangs up.
    let exchange = |bytes: &[u8]| {
        let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), Vec::new());
        stream.write_all(bytes).ok();
        stream.read_to_end(&mut answer).ok();
        answer.len()
    };
    configure(&format!("frigate = 'tcp://127.0.0.1:{port}'\nallow = ['127.0.0.2', '10.0.0.0/8']\n{HTTP}"));
    let mut running = project.appliance();
    running.wait_for_results("m", 1);
    assert!(project.run(&["status", "--address", &running.site().0], 0).output().contains("Frigate has not asked"));
    assert_eq!(exchange(b""), 0);
    running.wait_for_log("127.0.0.1 is turned away from Frigate's endpoint: its address is not in `allow`");

    configure(&format!("frigate = 'tcp://127.0.0.1:{port}'\nallow = ['127.0.0.0/8']"));
    running.signal(Signal::HUP);
    running.wait_for_messages("event", "reloaded", 1);
    let greeting = [&[0xff; 9][..], b"\x7f\x03\x01NULL", &[0; 48]].concat();
    assert!(exchange(&[&greeting[..], &[6], &(1_u64 << 62).to_be_bytes()].concat()) > 64);
    running.wait_for_log("a part of 4611686018427387904 bytes where the limit is 4096");
    exchange(b"POST /v1/vision/detection HTTP/1.1\r\n\r\n");
    running.wait_for_log("`type: zmq`");

    configure("");
    running.signal(Signal::HUP);
    running.wait_for_messages("event", "reloaded", 2);
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    running.terminate();
}
