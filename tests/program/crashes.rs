//! `kill -9` at seeded moments leaves a state that the next start accepts.

use std::time::Duration;

use crate::support::*;

#[test]
fn a_killed_engine_build_is_taken_up_again() {
    let mut project = Project::new();
    Standin::install(&mut project, "8.2.1");
    project.write("mean.onnx", MeanColor::default().onnx());
    project.write_picture("red.png", [200, 10, 20]);
    project.configure("tensorrt", &format!("{}slices = 3", MeanColor::TABLE));
    project.run(&["build", "tasuki.toml"], 0);
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..12 {
        for folder in ["engines", "timings", "costs", "shapes"] {
            std::fs::remove_dir_all(project.path("state/cache-v1").join(folder)).ok();
        }
        let building = project.start(&["build", "tasuki.toml"]);
        std::thread::sleep(Duration::from_millis(random.u64(..90)));
        drop(building);
        let next = project.run(&["infer", "tasuki.toml", "m", "red.png"], 0);
        MeanColor::assert_sees(&next.messages()[0], [200, 10, 20], 0.5);
        assert!(!next.log().contains("damaged"), "{}", next.log());
    }
}

#[test]
fn a_spool_that_is_killed_in_mid_write_opens_whole() {
    let (project, mut broker) = (Project::new(), Broker::new());
    broker.start(true);
    let proxy = Proxy::start(broker.port, Traffic::IsCut);
    write_scene(&project);
    // Large results at a high rate, so that a write takes a while.
    project.configure_with(
        "backend = 'cpu'",
        "source = 'test://'\nwidth = 16\nheight = 16\nfps = 200",
        &format!("{CROWD}{}", proxy.table()),
    );
    let size = || project.path("state/spool.sqlite").metadata().map_or(0, |file| file.len());
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..8 {
        let mut running = project.appliance();
        running.wait_for_messages("type", "result", 1);
        let (before, start) = (size(), std::time::Instant::now());
        while size() == before && start.elapsed().as_secs() < 60 {
            std::thread::sleep(Duration::from_micros(200));
        }
        std::thread::sleep(Duration::from_micros(random.u64(..12_000)));
        assert!(!running.log().contains("set aside"), "{}", running.log());
    }
    proxy.set(Traffic::Passes);
    let mut running = project.appliance();
    let boot = running.wait_for_messages("type", "result", 1).remove(0)["boot"].take();
    wait_for("the backlog", || {
        broker.texts("tasuki/gate/models/m/result").pop().filter(|last| last.contains(boot.as_str().unwrap()))
    });
    running.terminate();
    assert!(!running.log().contains("set aside"), "{}", running.log());
    broker.messages("tasuki/gate/models/m/result").chunk_by(|a, b| a["boot"] == b["boot"]).for_each(assert_no_gap);
}
