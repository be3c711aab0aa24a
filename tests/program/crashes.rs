//! `kill -9` at seeded moments leaves a state that the next start accepts.

use std::time::Duration;

use crate::support::*;

const SLICES: usize = 3;

/// Kills `tasuki build` shortly after the builder has begun on one of the slices.
fn kill_during_a_build(project: &Project, random: &mut fastrand::Rng) {
    for folder in ["engines", "timings", "costs", "shapes"] {
        std::fs::remove_dir_all(project.path("state/cache-v1").join(folder)).ok();
    }
    let calls = project.write("standin.log", "");
    let slice = random.usize(1..=SLICES);
    let _killed_when_dropped = project.start(&["build", "tasuki.toml"]);
    wait_for_every(Duration::from_micros(200), "a build begin", || {
        let builds_begun = std::fs::read_to_string(&calls).unwrap().matches("\tbuild\t").count();
        (builds_begun >= slice).then_some(())
    });
    std::thread::sleep(Duration::from_micros(random.u64(..5_000)));
}

#[test]
fn a_killed_engine_build_is_taken_up_again() {
    let mut project = Project::new();
    Standin::install(&mut project, "8.2.1");
    project.write("mean.onnx", MeanColor::default().onnx());
    project.write_picture("red.png", [200, 10, 20]);
    project.configure("tensorrt", &format!("{}slices = {SLICES}", MeanColor::TABLE));
    project.run(&["build", "tasuki.toml"], 0);
    let mut random = fastrand::Rng::with_seed(3);
    // On a busy machine a kill can come after the last engine is stored. Such a round does not count.
    let mut interrupted_builds = 0;
    for _ in 0..100 {
        kill_during_a_build(&project, &mut random);
        let calls = project.write("standin.log", "");
        let next = project.run(&["infer", "tasuki.toml", "m", "red.png"], 0);
        MeanColor::assert_sees(&next.messages()[0], [200, 10, 20], 0.5);
        assert!(!next.log().contains("damaged"), "{}", next.log());
        if std::fs::read_to_string(calls).unwrap().contains("\tbuild\t") {
            interrupted_builds += 1;
        }
        if interrupted_builds == 12 {
            return;
        }
    }
    panic!("only {interrupted_builds} kills came while engines were being built");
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
        let before = size();
        wait_for_every(Duration::from_micros(200), "a write to the spool", || (size() != before).then_some(()));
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
