//! Short enough to run under emulation. `scripts/test-package` runs these on each build that is shipped.

use crate::support::*;

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn the_binary_gives_the_reference_boxes_on_a_real_model() {
    let data = test_data();
    let project = Project::new();
    project.configure("cpu", &model_table(&data, "m", "version-RFB-320"));
    let result = project.infer(data.join("images/astronaut.png"));
    assert!(!result["detections"].as_array().unwrap().is_empty());
    assert_matches_reference(&data, "version-RFB-320", "astronaut", &result);
}

#[test]
fn a_short_run_spools_and_counts() {
    let project = Project::new();
    write_scene(&project);
    let zone = "[models.m.zones.all]\npolygon = [[0, 0], [1, 0], [1, 1], [0, 1]]";
    let camera = "source = 'gst://videotestsrc is-live=true ! video/x-raw,width=64,height=48'";
    project.configure_with(
        "backend = 'cpu'",
        camera,
        &format!("{CROWD}fps = 5\n{zone}\n{HTTP}{}", Proxy::start(0, Traffic::IsCut).table()),
    );
    let mut running = project.appliance();
    running.site().wait_for_status("it work", |status| {
        status["models"]["m"]["zones"]["all"]["occupancy"] == 100 && status["mqtt"]["spooled"].as_u64() > Some(200)
    });
    running.terminate();
}
