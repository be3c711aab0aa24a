//! Everything around the appliance fails, round after round. `scripts/soak` runs this.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::*;

const WARM_UP_ROUNDS: usize = 3;

/// Every `seq` that has arrived, by topic.
#[derive(Default)]
struct Received(BTreeMap<String, BTreeSet<u64>>);

impl Received {
    /// The link is cut first: what a broker has acknowledged and then dies with is not the sender's loss.
    fn kill(&mut self, broker: &mut Broker, proxy: &Proxy) {
        proxy.set(Traffic::IsCut);
        broker.wait_for_text("tasuki/gate/status", "offline");
        broker.catch_up();
        broker.kill();
        for (topic, text) in
            broker.take_all().into_iter().filter(|(topic, _)| topic.ends_with("result") || topic.ends_with("events"))
        {
            let seq = serde_json::from_str::<Value>(&text).unwrap()["seq"].as_u64().unwrap();
            let seen = self.0.entry(topic).or_default();
            assert!(seen.last() < Some(&seq) || seen.contains(&seq), "{seq} came out of order");
            seen.insert(seq);
        }
    }

    fn missing(&self, suffix: &str) -> u64 {
        self.0
            .iter()
            .filter(|(topic, _)| topic.ends_with(suffix))
            .map(|(_, seen)| seen.last().unwrap() + 1 - seen.len() as u64)
            .sum()
    }
}

fn configure(project: &Project, cameras: &[RtspServer], mqtt: &str) {
    write_scene(project);
    project.write("mean.onnx", MeanColor::default().onnx());
    project.write_script("tegrastats", "echo $$ >tegrastats.pid; while echo 'RAM 5/9MB GPU@40C'; do sleep 1; done");
    let named = |table: &str, name: String| table.replace("models.m", &format!("models.{name}"));
    let mut tables =
        format!("[cameras.c3]\nsource = 'walk'\nfps = 10\n{WALKER}camera = 'c3'\nfps = 10\nsnapshots = true\n");
    tables += "[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]\n";
    tables += &format!("{}on = 'crowd0'\nfps = 20\n", named(MeanColor::TABLE, "kind".into()));
    for (index, camera) in cameras.iter().enumerate() {
        tables += &format!("[cameras.c{index}]\n{}", camera.source());
        tables += &format!("{}camera = 'c{index}'\nfps = 5\n", named(CROWD, format!("crowd{index}")));
        tables +=
            &format!("{}camera = 'c{index}'\nfps = 10\nslices = 2\n", named(MeanColor::TABLE, format!("mean{index}")));
    }
    let runtime = "[runtime]\nbackend = 'tensorrt'\nfallback = false\n";
    project.write(
        "tasuki.toml",
        format!("name = 'gate'\nstate_dir = 'disk'\n{runtime}{tables}{HTTP}{TEGRASTATS}{mqtt}home_assistant = true"),
    );
}

#[test]
fn cameras_broker_tegrastats_and_disk_fail_in_rounds() {
    let Ok(seconds) = std::env::var("TASUKI_TEST_SOAK_SECONDS") else { return skip("it runs only under scripts/soak") };
    let (mut project, mut broker, mut received) = (Project::new(), Broker::new(), Received::default());
    Standin::install(&mut project, "8.2.1");
    std::os::unix::fs::symlink(path_or_skip("TASUKI_TEST_SMALL_DISK").unwrap(), project.path("disk")).unwrap();
    let mut cameras = [(); 3].map(|()| RtspServer::new(H264));
    cameras.iter_mut().for_each(RtspServer::start);
    broker.start(true);
    let proxy = Proxy::start(broker.port, Traffic::Passes);
    configure(&project, &cameras, &proxy.table());
    let mut running = project.set("STANDIN_LOG", "").start(&["run", "tasuki.toml"]);
    let site = running.site();
    let wait_until_calm = || {
        site.wait_for_status("calm", |status| {
            status["cameras"].as_object().unwrap().values().all(|camera| camera["state"] == "running")
                && status["mqtt"]["connected"] == true
                && status["mqtt"]["spooled"] == 0
                && status["ram_used_mb"] == 5
        })
    };

    let (end, mut resources) = (Instant::now() + Duration::from_secs(seconds.parse().unwrap()), Vec::new());
    while Instant::now() < end || resources.len() < WARM_UP_ROUNDS + 4 {
        let (round, dropped) = (resources.len(), wait_until_calm()["mqtt"]["dropped_results"].as_u64());
        cameras[round % 3].kill();
        project.shell("kill -9 $(cat tegrastats.pid)");
        received.kill(&mut broker, &proxy);
        site.wait_for_status("the spool grow", |status| status["mqtt"]["spooled"].as_u64() > Some(200));
        project.shell("! cat /dev/zero >disk/filler");
        site.wait_for_status("a drop", |status| status["mqtt"]["dropped_results"].as_u64() > dropped);
        cameras[round % 3].start();
        if round % 2 == 0 {
            std::fs::remove_file(project.path("disk/filler")).unwrap();
        }
        broker.start(true);
        proxy.set(Traffic::Passes);
        wait_until_calm();
        std::fs::remove_file(project.path("disk/filler")).ok();
        site.ask("/cameras/c0/snapshot.jpg", "");
        site.text("/metrics");
        // Idle threads of the pools have ended by then.
        std::thread::sleep(Duration::from_secs(16));
        resources.push(running.resources());
        eprintln!("round {round}: threads, descriptors and KiB are {:?}", resources[round]);
    }
    let status = wait_until_calm();
    running.terminate();
    received.kill(&mut broker, &proxy);

    let arrived: usize = received.0.values().map(BTreeSet::len).sum();
    let (missing, counted) = (received.missing("result"), status["mqtt"]["dropped_results"].as_u64().unwrap());
    eprintln!("{arrived} messages arrived; {missing} results are missing, and {counted} were counted as dropped");
    assert_eq!((received.0.len(), received.missing("events")), (9, 0));
    assert!((1..=counted).contains(&missing));
    // The least of a few rounds, so that a passing buffer does not count as growth.
    let least = |rounds: &[[usize; 3]]| [0, 1, 2].map(|kind| rounds.iter().map(|round| round[kind]).min().unwrap());
    let (early, late) = (least(&resources[WARM_UP_ROUNDS..][..3]), least(&resources[resources.len() - 3..]));
    eprintln!("after the warm-up: {early:?}; at the end: {late:?}");
    assert!(late[0] <= early[0] && late[1] <= early[1] && late[2] < early[2] + 2048);
}
