//! The package and its unit under a real systemd, in the machine that `scripts/test-systemd` boots.
//! TensorRT is the stand-in, and the camera is the kernel's `vivid` driver.

use std::process::Command;

use serde_json::Value;

use crate::support::*;

const CONFIG: &str = "/etc/tasuki/tasuki.toml";
const ENVIRONMENT: &str = "/etc/tasuki/environment";
const DROP_INS: &str = "/etc/systemd/system/tasuki.service.d";
/// The `boot` and the number of results of the run that the reboot ends.
const BEFORE_THE_REBOOT: &str = "/opt/before-the-reboot.json";
const BROKER_PORT: u16 = 18830;

#[track_caller]
fn shell(script: &str) -> String {
    println!("{:>7} s  {script}", std::fs::read_to_string("/proc/uptime").unwrap().split(' ').next().unwrap());
    let output = Command::new("sh").args(["-ec", script]).env("PATH", "/usr/sbin:/usr/bin").output().unwrap();
    let [said, complaint] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{script}: {said}{complaint}");
    said
}

fn property(name: &str) -> String {
    let output = Command::new("systemctl").args(["show", "--value", "-p", name, "tasuki"]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[track_caller]
fn wait_for_property(name: &str, value: &str) {
    wait_for(&format!("{name}={value}"), || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        (property(name) == value).then_some(())
    });
}

#[track_caller]
fn assert_in_journal(text: &str) {
    wait_for(text, || shell("journalctl -o cat -u tasuki").contains(text).then_some(()));
}

fn configure(fps: u32) {
    let config = format!(
        "name = 'gate'\nstate_dir = '/var/lib/tasuki'\n[runtime]\nbackend = 'tensorrt'\nfallback = false\n\
         [cameras.front]\nsource = '/dev/video0'\nwidth = 320\nheight = 180\nfps = 5\n{}fps = {fps}\n\
         [mqtt]\nurl = 'mqtt://127.0.0.1:{BROKER_PORT}'\n",
        MeanColor::TABLE
    );
    std::fs::write(CONFIG, config).unwrap();
}

fn site() -> Site {
    Site("127.0.0.1:8420".into())
}

#[track_caller]
fn wait_for_results() -> Value {
    site().wait_for_status("results", |status| status["models"]["m"]["results"].as_u64() > Some(2))
}

#[test]
#[ignore = "runs under scripts/test-systemd"]
fn before_a_reboot() {
    the_package_starts_the_service();
    add_power_rails_that_only_root_may_read();
    a_long_build_extends_the_time_out();
    the_hardening_is_on();
    a_reload_keeps_the_process();
    status_1_is_restarted_and_status_2_is_not();
    a_stall_is_ended_by_the_watchdog();
    std::fs::write(BEFORE_THE_REBOOT, wait_for_results().to_string()).unwrap();
}

fn the_package_starts_the_service() {
    // The disk lacks GStreamer's plugins.
    shell("ldconfig; dpkg --force-depends -i /opt/tasuki.deb");
    wait_for_property("ActiveState", "active");
    assert_eq!(property("UnitFileState"), "enabled");
    assert!(shell(&format!("tasuki status {CONFIG}")).contains("people"));
}

/// As JetPack 4.6 and JetPack 5 have them.
fn add_power_rails_that_only_root_may_read() {
    shell(
        "mount -t tmpfs none /sys/bus; cd /sys/bus
        old=i2c/drivers/ina3221x/0-0040/iio:device0 new=i2c/drivers/ina3221/1-0040/hwmon/hwmon1; mkdir -p $old $new
        umask 377; echo OLD >$old/rail_name_0; echo 2290 >$old/in_power0_input
        echo NEW >$new/in1_label; echo 5000 >$new/in1_input; echo 1000 >$new/curr1_input",
    );
}

/// The shim is compiled inside the sandbox, by a compiler that takes longer than the start may.
fn a_long_build_extends_the_time_out() {
    std::fs::write("/etc/tasuki/mean.onnx", MeanColor::default().onnx()).unwrap();
    configure(2);
    shell(&format!(
        "printf '#!/bin/sh\\nsleep 20\\nexec g++ \"$@\"\\n' >/opt/slow-c++; chmod 755 /opt/slow-c++; echo CXX=/opt/slow-c++ >{ENVIRONMENT}
         mkdir {DROP_INS}; printf '[Service]\\nTimeoutStartSec=20\\n' >{DROP_INS}/short.conf; systemctl daemon-reload"
    ));
    shell("systemctl restart tasuki");
    let at = |moment: &str| property(&format!("{moment}TimestampMonotonic")).parse::<u64>().unwrap();
    assert!(at("ActiveEnter") - at("ExecMainStart") > 20_000_000);
    assert_eq!((property("NRestarts"), property("StatusText")), ("0".into(), "Running".into()));
    let status = wait_for_results();
    assert!(status["backend"]["name"] == "tensorrt" && status["cameras"]["front"]["width"] == 320, "{status}");
    shell(&format!("rm -r {DROP_INS} {ENVIRONMENT}; systemctl daemon-reload"));
}

fn the_hardening_is_on() {
    let process = property("MainPID");
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    for line in ["NoNewPrivs:\t1", "Seccomp:\t2", "CapBnd:\t0000000000000000"] {
        assert!(status.contains(line), "{status}");
    }
    assert!(shell(&format!("findmnt --task {process} -no OPTIONS /")).starts_with("ro"));
    site().wait_for_status("the power rails", |status| {
        status["power_mw"]["OLD"].is_number() && status["power_mw"]["NEW"].is_number()
    });
    assert_eq!(shell(&format!("stat -c %U /proc/{process}")), "tasuki\n");
    assert_eq!(shell("stat -c %a /var/lib/tasuki"), "700\n");
}

fn a_reload_keeps_the_process() {
    let process = property("MainPID");
    configure(3);
    shell("systemctl reload tasuki");
    site().wait_for_status("the new rate", |status| status["models"]["m"]["target_fps"] == 3.0);
    wait_for_property("ActiveState", "active");
    assert_eq!(property("MainPID"), process);
}

fn status_1_is_restarted_and_status_2_is_not() {
    // The process that has the fault reads it as it starts, and the next one does not find it.
    shell(&format!("echo STANDIN_FAULT=sticky:6 >{ENVIRONMENT}; systemctl restart tasuki; rm {ENVIRONMENT}"));
    wait_for_property("NRestarts", "1");
    assert_in_journal("status=1/FAILURE");
    wait_for_property("ActiveState", "active");

    shell(&format!("echo nonsense >>{CONFIG}; ! systemctl restart tasuki"));
    // A restart would make it wait in the state "activating" instead.
    assert_eq!((property("ActiveState"), property("ExecMainStatus")), ("failed".into(), "2".into()));
    assert_in_journal("error: /etc/tasuki/tasuki.toml");
    configure(2);
    shell("systemctl reset-failed tasuki; systemctl start tasuki");
}

fn a_stall_is_ended_by_the_watchdog() {
    // A process that runs is not ended: it feeds the watchdog.
    let fed_at = property("WatchdogTimestampMonotonic");
    wait_for("the watchdog be fed", || (property("WatchdogTimestampMonotonic") != fed_at).then_some(()));
    shell(&format!("kill -STOP {}", property("MainPID")));
    wait_for_property("NRestarts", "1");
    assert_in_journal("Watchdog timeout");
    wait_for_property("ActiveState", "active");
}

#[test]
#[ignore = "runs under scripts/test-systemd"]
fn after_a_reboot() {
    wait_for_property("ActiveState", "active");
    let before: Value = serde_json::from_slice(&std::fs::read(BEFORE_THE_REBOOT).unwrap()).unwrap();
    let now = wait_for_results();
    // The subscriber must be there before the appliance can reach the broker.
    shell("systemctl stop tasuki");
    assert_eq!(property("Result"), "success");
    let mut broker = Broker::new();
    broker.port = BROKER_PORT;
    broker.start(true);
    shell("systemctl start tasuki");

    let topic = "tasuki/gate/models/m/result";
    broker.wait_for_message(topic, |result| result["boot"] == now["boot"]);
    let mut results = broker.messages(topic);
    results.retain(|result| result["boot"] == before["boot"]);
    assert_no_gap(&results);
    assert!(results.len() as u64 >= before["models"]["m"]["results"].as_u64().unwrap());
    assert!(broker.messages("tasuki/gate/events").iter().any(|event| event["event"] == "failure"));
}
