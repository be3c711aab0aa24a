//! `max_fps`, and each camera's own settings, with real videos. The rates are tested on the virtual clock.

use serde_json::{Value, json};

use crate::support::*;

/// Writes `busy.avi`, in which bars drift sideways, and `quiet.avi`, in which they stand still. Both loop.
fn write_videos(project: &Project) -> String {
    let mut tables = String::new();
    for (name, speed) in [("busy", 8), ("quiet", 0)] {
        project.launch(&format!(
            "videotestsrc pattern=smpte75 horizontal-speed={speed} num-buffers=40 ! \
             video/x-raw,width=320,height=192,framerate=15/1 ! jpegenc ! avimux ! filesink location={name}.avi"
        ));
        tables += &format!("[cameras.{name}]\nsource = '{name}.avi'\nloop = true\n");
    }
    tables
}

#[test]
fn time_is_lent_to_the_busy_camera_alone_and_the_status_the_metrics_and_the_command_say_so() {
    let project = Project::new();
    let cameras = write_videos(&project);
    let model = "[models.m]\nsim_ms = 5\ncamera = ['busy', 'quiet']\nfps = 1\nmax_fps = 15\n";
    project.configure("sim", &format!("{cameras}{model}{HTTP}"));
    let mut running = project.appliance();
    let site = running.site();
    let status = site.wait_for_status("lent results", |status| {
        let cameras = &status["models"]["m"]["cameras"];
        cameras["busy"]["lent_results"].as_u64() >= Some(30) && cameras["quiet"]["results"].as_u64() >= Some(3)
    });
    let model = &status["models"]["m"];
    let [busy, quiet] = ["busy", "quiet"].map(|camera| &model["cameras"][camera]);
    assert_eq!(json!([busy["busy"], quiet["busy"], model["busy"]]), json!(["change", null, "change"]));
    assert_eq!(json!([busy["target_fps"], busy["max_fps"], quiet["gate_misses"]]), json!([1.0, 15.0, 0]));
    assert!(busy["lent_fps"].as_f64() > Some(0.0) && busy["lent_fps"].as_f64() < busy["fps"].as_f64(), "{busy}");
    // Its first frame is a change from nothing.
    assert!(quiet["lent_results"].as_u64() <= Some(1), "{quiet}");

    let metrics = site.text("/metrics");
    for line in [
        "tasuki_model_busy{model=\"m\",camera=\"busy\",reason=\"change\"} 1",
        "tasuki_model_busy{model=\"m\",camera=\"quiet\",reason=\"change\"} 0",
        "tasuki_model_max_fps{model=\"m\",camera=\"quiet\"} 15",
        "tasuki_model_lent_results_total{model=\"m\",camera=\"busy\"} ",
    ] {
        assert!(metrics.contains(line), "{line} in {metrics}");
    }
    let text = project.run(&["status", "--address", &site.0], 0).output();
    assert!(text.contains("m on busy: busy with a changing picture") && text.contains("m on quiet: quiet"), "{text}");
    running.terminate();
    assert_no_gap(&running.results("m"));
}

#[test]
fn a_moving_track_keeps_a_camera_busy_whose_picture_hardly_changes() {
    let project = Project::new();
    write_scene(&project);
    // The walker goes by the picture's red, which changes its brightness far too slowly for the gate.
    for step in 0..200 {
        project.write_picture(&format!("slow/{step:03}.png"), [step, 230, 0]);
    }
    let model = format!("{WALKER}fps = 1\nmax_fps = 10\ntrack = true\n{HTTP}");
    project.configure_with("backend = 'cpu'", "source = 'slow'\nfps = 10\nloop = true", &model);
    let mut running = project.appliance();
    running.site().wait_for_status("a moving track", |status| {
        let model = &status["models"]["m"];
        model["busy"] == "objects" && model["lent_results"].as_u64() >= Some(30)
    });
    running.terminate();
}

#[test]
fn a_camera_keeps_its_own_rate_and_threshold_through_a_command() {
    let (project, mut broker) = (Project::new(), Broker::new());
    broker.start(true);
    write_scene(&project);
    // The walker has a score of 0.6.
    project.write_picture("still.png", [30, 153, 0]);
    let own = "[models.m.cameras.yard]\nfps = 2\nthreshold = 0.7\n";
    let rest = format!(
        "[cameras.yard]\nsource = 'still.png'\n{WALKER}camera = 'all'\nfps = 5\nthreshold = 0.5\n{own}{HTTP}{}commands = true",
        broker.table()
    );
    project.configure_with("backend = 'cpu'", "source = 'still.png'", &rest);
    let mut running = project.appliance();
    let site = running.site();
    let figures =
        |status: &Value, key: &str| json!(["front", "yard"].map(|name| &status["models"]["m"]["cameras"][name][key]));
    let status =
        site.wait_for_status("results", |status| figures(status, "current_counts") == json!([{"person": 1}, {}]));
    assert_eq!(figures(&status, "target_fps"), json!([5.0, 2.0]));
    assert_eq!(figures(&status, "threshold"), json!([null, 0.7]));

    broker.wait_for_text("tasuki/gate/status", "online");
    broker.publish("tasuki/gate/models/m/set", r#"{"fps": 4, "threshold": 0.3}"#, false);
    let status = site.wait_for_status("the command", |status| status["models"]["m"]["threshold"] == 0.3);
    assert_eq!(figures(&status, "target_fps"), json!([4.0, 2.0]));
    let before = figures(&status, "results")[1].as_u64().unwrap();
    let later =
        site.wait_for_status("more results", |status| figures(status, "results")[1].as_u64() > Some(before + 1));
    assert_eq!(figures(&later, "current_counts"), json!([{"person": 1}, {}]));
    running.terminate();
}

#[test]
fn plan_gives_the_rates_of_one_busy_camera_and_of_all_and_counts_every_tile() {
    let project = Project::new();
    let cameras: String = (1..8).map(|index| format!("[cameras.c{index}]\nsource = 'test://'\nfps = 15\n")).collect();
    let plan = |keys: &str| {
        let model = format!("{cameras}[models.m]\nsim_ms = 45\ncamera = 'all'\nfps = 1\n{keys}");
        project.configure_with("backend = 'sim'", "source = 'test://'\nfps = 15\nwidth = 1920\nheight = 1080", &model);
        project.report("plan")
    };
    let without = plan("");
    assert!(without["modes"]["paced"]["models"]["m"].get("one_busy_fps").is_none());

    let with = plan("max_fps = 15");
    let model = &with["modes"]["paced"]["models"]["m"];
    assert_eq!(with["utilization"], without["utilization"]);
    assert_close(&numbers(&json!([model["fps"], model["all_busy_fps"]])), &[1.0, 2.77], 0.05);
    assert!((13.0..=15.0).contains(&model["one_busy_fps"].as_f64().unwrap()), "{model}");
    assert!(project.run(&["plan", "tasuki.toml"], 0).output().contains("FPS if only it is busy"));

    for tiles in ["[3, 2]", "'auto'"] {
        let tiled = plan(&format!("[models.m.cameras.front]\ntiles = {tiles}"));
        let turns = tiled["modes"]["paced"]["models"]["m"]["cameras"]["front"]["turns_per_result"].as_f64().unwrap();
        assert!(turns == 7.0 || tiles == "'auto'" && turns > 2.0);
        assert_close(&[tiled["utilization"].as_f64().unwrap()], &[(7.0 + turns) * 0.04515], 0.001);
    }
}
