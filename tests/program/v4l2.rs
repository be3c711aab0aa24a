//! A real V4L2 device: the kernel's `vivid` driver, in the small machine that `scripts/test-v4l2` boots.

use std::os::unix::process::CommandExt;

use v4l::control::{Control, Value};

use crate::sources::watching;
use crate::support::*;

const TEST_PATTERN: u32 = 0x00f0_f000;
const TEXT_OVERLAY: u32 = 0x00f0_f001;
const DISCONNECT: u32 = 0x00f0_f041;
const DAMAGE_NEXT_BUFFER: u32 = 0x00f0_f042;
const PURE_BLUE: i64 = 9;
const NO_TEXT: i64 = 2;

fn control(id: u32, value: Value) {
    v4l::Device::new(0).unwrap().set_control(Control { id, value }).unwrap();
}

/// One test, since there is one camera.
#[test]
#[ignore = "runs under scripts/test-v4l2"]
fn captures_every_format_and_returns_after_an_unplug() {
    assert!(std::env::var_os("TASUKI_TEST_VIVID").is_some(), "this changes /dev/video0, so run scripts/test-v4l2");
    control(TEST_PATTERN, Value::Integer(PURE_BLUE));
    control(TEXT_OVERLAY, Value::Integer(NO_TEXT));
    let camera = "source = '/dev/video0'\nwidth = 300\nheight = 200\nfps = 9";
    for format in ["yuyv", "uyvy", "nv12", "yu12", "rgb3", "bgr3", "grey"] {
        let project = watching(&format!("{camera}\nformat = '{format}'"));
        let mut running = project.appliance();
        let result = running.wait_for_messages("type", "result", 2).remove(1);
        MeanColor::assert_sees(&result, if format == "grey" { [18; 3] } else { [0, 0, 255] }, 3.0);
        running.assert_logged(&[&format!("320 × 180, {} at 10 FPS", format.to_uppercase())]);
        running.terminate();
    }

    let project = watching(camera);
    assert!(project.run(&["devices"], 0).output().contains("YUYV 640 × 360 at "));
    assert!(project.run(&["init", "-"], 0).output().contains("source = \"/dev/video0\"\nwidth = "));
    project.write("net.onnx", crate::first_run::seeing(1));
    let mut found = project.start(&["run", "net.onnx", "--fps", "2"]);
    found.wait_for_results("net", 1);
    found.assert_logged(&["found the camera /dev/video0"]);
    found.terminate();
    let mut running = project.appliance();
    running.wait_for_messages("type", "result", 2);
    watching(camera).appliance().wait_for_log("another program is using it");
    let as_nobody =
        std::process::Command::new(env!("CARGO_BIN_EXE_tasuki")).arg("devices").uid(65534).gid(65534).output().unwrap();
    assert!(String::from_utf8_lossy(&as_nobody.stdout).contains("usermod -aG video"));

    control(DAMAGE_NEXT_BUFFER, Value::None);
    running.wait_for_log("the driver marked a frame as damaged");
    control(DISCONNECT, Value::None);
    assert!(
        running.wait_for_messages("event", "camera_lost", 1)[0]["reason"].as_str().unwrap().contains("not plugged in")
    );
    running.wait_for_messages("event", "camera_back", 1);
    let results = running.wait_for_messages("type", "result", 0).len();
    running.wait_for_messages("type", "result", results + 3);
    running.terminate();
}
