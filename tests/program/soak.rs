//! Everything around the appliance fails, round after round. `scripts/soak` runs this.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::network_cameras::interrupt_an_rtsp_camera;
use crate::support::*;

const WARM_UP_ROUNDS: usize = 3;
/// In fewer rounds, a leak of a thread or a MiB in each would be lost in the noise.
const MIN_ROUNDS: usize = WARM_UP_ROUNDS + 10;
const UNEVEN: &str = "gst://videotestsrc is-live=true ! video/x-raw,width=64,height=48,framerate=15/1 \
    ! identity drop-probability=0.4";

const ALLOW_ALL: &str = "topic readwrite #";

#[derive(Default)]
struct Received {
    /// Every `seq` that has arrived, by topic.
    by_topic: BTreeMap<String, BTreeSet<u64>>,
    /// Those of the events that are alerts.
    alerts: BTreeSet<u64>,
}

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
            let message: Value = serde_json::from_str(&text).unwrap();
            let seq = message["seq"].as_u64().unwrap();
            if message["event"] == "alert" {
                self.alerts.insert(seq);
            }
            let seen = self.by_topic.entry(topic).or_default();
            assert!(seen.last() < Some(&seq) || seen.contains(&seq), "{seq} came out of order");
            seen.insert(seq);
        }
    }

    fn missing(&self, suffix: &str) -> u64 {
        self.by_topic
            .iter()
            .filter(|(topic, _)| topic.ends_with(suffix))
            .map(|(_, seen)| seen.last().unwrap() + 1 - seen.len() as u64)
            .sum()
    }
}

/// From one `variant` to the other, a line moves, a model's file changes and an engine is cut anew.
fn configure(project: &Project, cameras: &[RtspServer], outlets: &str, variant: usize) {
    // A field at the end makes it another file, with the same answers.
    project.write("mean.onnx", [MeanColor::default().onnx(), b"\x32\x01x".repeat(variant)].concat());
    let named = |table: &str, name: String| table.replace("models.m", &format!("models.{name}"));
    let mut tables = format!(
        "[cameras.c3]\nsource = 'walk'\nloop = true\nfps = 10\n{WALKER}camera = 'c3'\nfps = 5\nmax_fps = 10\nsnapshots = true\n"
    );
    tables += "[alerts.entry]\nmodel = 'm'\ncrosses = 'any'\n[cameras.posted]\nsource = 'push://'\n";
    tables += &format!("[models.m.lines.gate]\nfrom = [0.5{variant}, 1]\nto = [0.5, 0]\n");
    tables += &format!("[cameras.uneven]\nsource = '{UNEVEN}'\n");
    tables += &format!("{}camera = 'all'\nfps = 5\n", named(MeanColor::TABLE, "everywhere".into()));
    tables += &format!("{}on = 'crowd0'\nfps = 20\n", named(MeanColor::TABLE, "kind".into()));
    for (index, camera) in cameras.iter().enumerate() {
        tables += &format!("[cameras.c{index}]\n{}", camera.source());
        tables += &format!("{}camera = 'c{index}'\nfps = 5\n", named(CROWD, format!("crowd{index}")));
        let mean = named(MeanColor::TABLE, format!("mean{index}"));
        tables += &format!("{mean}camera = 'c{index}'\nfps = 10\nslices = {}\n", 2 - variant);
    }
    tables += "[models.mean0.serve]\nqueue = 4\n[models.m.serve]\nfps = 20\n";
    let runtime = "[runtime]\nbackend = 'tensorrt'\nfallback = false\n";
    let outlets =
        format!("[history]\nlimit = '1MiB'\n{HTTP}{TEGRASTATS}{outlets}home_assistant = true\nspool_limit = '8MiB'");
    project.write("tasuki.toml", format!("name = 'gate'\nstate_dir = 'disk'\n{runtime}{tables}{outlets}"));
}

/// Clients that flood, vanish and send nonsense while `work` goes on. Returns how many were answered.
fn with_clients(site: &Site, picture: &[u8], work: impl FnOnce()) -> usize {
    let is_over = &AtomicBool::new(false);
    let ask = |route: &'static str, headers: &'static str, body: Vec<u8>| {
        move || {
            let mut answered = 0;
            while !is_over.load(Ordering::Relaxed) {
                drop(site.send_post(route, headers, &body));
                assert!([400, 429].contains(&site.post(route, headers, &body[..body.len() / 2]).0));
                let status = Site::answer(site.send_post(route, headers, &body)).0;
                assert!([200, 429].contains(&status), "{route}: {status}");
                answered += usize::from(status == 200);
                std::thread::sleep(Duration::from_millis(100));
            }
            answered
        }
    };
    let tensors = || ask("/v2/models/mean0/infer", "Inference-Header-Content-Length: 0\r\n", vec![0; 3 * 16 * 16 * 4]);
    std::thread::scope(|scope| {
        let mut clients: Vec<_> = (0..5).map(|_| scope.spawn(tensors())).collect();
        clients.push(scope.spawn(ask("/api/models/m/infer", "", picture.into())));
        clients.push(scope.spawn(ask("/api/cameras/posted/frame", "", picture.into())));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    })
}

/// Of threads, descriptors and KiB.
fn medians(rounds: &[[usize; 3]]) -> [usize; 3] {
    [0, 1, 2].map(|kind| {
        let mut values: Vec<usize> = rounds.iter().map(|round| round[kind]).collect();
        values.sort_unstable();
        values[values.len() / 2]
    })
}

/// Compares the first rounds after the warm-up with the last.
fn shows_a_leak(rounds: &[[usize; 3]]) -> bool {
    // Memory swings by up to 6 MiB from round to round, and descriptors dip while a camera or tegrastats restarts.
    // The median of a long run's half evens that out. A short run compares its two ends, and allows for the swing.
    let measured = &rounds[WARM_UP_ROUNDS..];
    let is_long = measured.len() >= 24;
    let window = if is_long { measured.len() / 2 } else { 3 };
    let max_growth_kib = if is_long { 2048 } else { 6144 };
    let [early_threads, early_descriptors, early_kib] = medians(&measured[..window]);
    let [threads, descriptors, kib] = medians(&measured[measured.len() - window..]);
    eprintln!(
        "by the medians of {window} rounds, threads went from {early_threads} to {threads}, \
         descriptors from {early_descriptors} to {descriptors}, and KiB from {early_kib} to {kib}"
    );
    // The libraries' pools hold two threads more or less from one moment to the next.
    threads > early_threads + 2 || descriptors > early_descriptors || kib >= early_kib + max_growth_kib
}

#[test]
fn the_shortest_soak_notices_a_thread_a_descriptor_or_a_mib_that_leaks_in_each_round() {
    let leaking = |threads: usize, descriptors: usize, kib: usize| -> Vec<[usize; 3]> {
        (0..MIN_ROUNDS).map(|round| [70 + round * threads, 50 + round * descriptors, 50_000 + round * kib]).collect()
    };
    assert!(!shows_a_leak(&leaking(0, 0, 0)));
    assert!(shows_a_leak(&leaking(1, 0, 0)));
    assert!(shows_a_leak(&leaking(0, 1, 0)));
    assert!(shows_a_leak(&leaking(0, 0, 1024)));
}

#[test]
#[ignore = "runs under scripts/soak"]
fn an_rtsp_camera_that_is_killed_54_times_leaves_no_leak() {
    let resources = interrupt_an_rtsp_camera(55);
    // A reading can catch something that is just being opened or closed. A leak would lift them all.
    let early = [0, 1, 2].map(|kind| resources[4..15].iter().map(|round| round[kind]).max().unwrap());
    let late = [0, 1, 2].map(|kind| resources[44..].iter().map(|round| round[kind]).min().unwrap());
    eprintln!("with the RTSP camera, threads, descriptors and KiB went from {early:?} to {late:?}");
    assert!(late[0] <= early[0] && late[1] <= early[1], "{resources:?}");
    // The heap keeps its peak, which can rise by a few MiB in one step. A leak grows in most stretches of ten rounds.
    let kib: Vec<usize> = resources[4..].iter().step_by(10).map(|round| round[2]).collect();
    let growing_stretches = kib.windows(2).filter(|stretch| stretch[1] > stretch[0] + 512).count();
    assert!(growing_stretches <= 2 && late[2] <= early[2] + 8192, "{resources:?}");
}

#[test]
#[ignore = "runs under scripts/soak"]
fn cameras_broker_webhook_tegrastats_and_disk_fail_in_rounds() {
    let seconds = std::env::var("TASUKI_TEST_SOAK_SECONDS").expect("run scripts/soak");
    let (mut project, mut broker, mut received) = (Project::new(), Broker::new(), Received::default());
    Standin::install(&mut project, "8.2.1");
    std::os::unix::fs::symlink(path_in("TASUKI_TEST_SMALL_DISK"), project.path("disk")).unwrap();
    let mut cameras = [(); 3].map(|()| RtspServer::new(H264));
    cameras.iter_mut().for_each(RtspServer::start);
    broker.set_acl(ALLOW_ALL);
    broker.start_with_acl();
    let proxy = Proxy::start(broker.port, Traffic::Passes);
    let receiver = Receiver::accepting();
    let outlets = format!("[webhooks.w]\nurl = '{}'\nspool_limit = '1MiB'\n{}", receiver.url(), proxy.table());
    write_scene(&project);
    project.write_script("tegrastats", "echo $$ >tegrastats.pid; while echo 'RAM 5/9MB GPU@40C'; do sleep 1; done");
    configure(&project, &cameras, &outlets, 0);
    let mut running = project.set("STANDIN_LOG", "").start(&["run", "tasuki.toml", "--watch"]);
    let site = running.site();
    let wait_until_calm = || {
        site.wait_for_status("calm", |status| {
            let mut cameras = status["cameras"].as_object().unwrap().iter();
            cameras.all(|(name, camera)| camera["state"] == "running" || name == "posted")
                && status["webhooks"]["w"]["waiting"] == 0
                && status["mqtt"]["protocol"] == "5"
                && status["mqtt"]["connected"] == true
                && status["mqtt"]["spooled"] == 0
                && status["ram_used_mb"] == 5
        })
    };

    project.write_picture("client.png", [200, 255, 0]);
    let (picture, mut answered) = (std::fs::read(project.path("client.png")).unwrap(), 0);
    let (end, mut resources) = (Instant::now() + Duration::from_secs(seconds.parse().unwrap()), Vec::new());
    while Instant::now() < end || resources.len() < MIN_ROUNDS {
        let (round, dropped) = (resources.len(), wait_until_calm()["mqtt"]["dropped_results"].as_u64());
        answered += with_clients(&site, &picture, || {
            cameras[round % 3].kill();
            receiver.answer_all([None, Some("503 Busy")][round % 2]);
            project.shell("kill -9 $(cat tegrastats.pid)");
            received.kill(&mut broker, &proxy);
            site.wait_for_status("the spool grow", |status| status["mqtt"]["spooled"].as_u64() > Some(200));
            project.shell("! cat /dev/zero >disk/filler");
            let has_dropped = |status: &Value| status["mqtt"]["dropped_results"].as_u64() > dropped;
            site.wait_for_status("the full disk", |status| {
                status["mqtt"]["spool_error"].is_string() || has_dropped(status)
            });
            // Filling the memory too, and draining it again, takes a minute.
            if round.is_multiple_of(MIN_ROUNDS) {
                // The first few may have reached the broker before the cut, so only many leave a gap for certain.
                let many = dropped.map(|dropped| dropped + 100);
                site.wait_for_status("drops", |status| status["mqtt"]["dropped_results"].as_u64() > many);
            }
            cameras[round % 3].start();
            if round % 2 == 0 {
                std::fs::remove_file(project.path("disk/filler")).unwrap();
            }
            site.wait_for_status("the webhook fail", |status| status["webhooks"]["w"]["error"].is_string());
            receiver.accept_all();
            // Only MQTT 5 tells a client that the broker has denied its message.
            let denies_at_first = round % 3 == 1;
            broker.set_acl(if denies_at_first { "" } else { ALLOW_ALL });
            broker.start_with_acl();
            proxy.set(Traffic::Passes);
            if denies_at_first {
                let is_denied = |error: &str| error.contains("not authorized");
                site.wait_for_status("the denial", |status| status["mqtt"]["error"].as_str().is_some_and(is_denied));
                broker.set_acl(ALLOW_ALL);
            }
            wait_until_calm();
            std::fs::remove_file(project.path("disk/filler")).ok();
            configure(&project, &cameras, &outlets, (round + 1) % 2);
            let status = site.wait_for_status("the reload", |status| status["reloads"] == round + 1);
            assert_eq!(status["reload_error"], Value::Null);
        });
        site.text("/api/events");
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

    let arrived: usize = received.by_topic.values().map(BTreeSet::len).sum();
    let (missing, counted) = (received.missing("result"), status["mqtt"]["dropped_results"].as_u64().unwrap());
    eprintln!("{arrived} messages arrived; {missing} results are missing, and {counted} were counted as dropped");
    let served = ["m", "mean0"].map(|model| &status["models"][model]["serve"]);
    eprintln!("clients got {answered} answers; refusals: {} and {}", served[0]["refused"], served[1]["refused"]);
    let mut posted: Vec<u64> = receiver.wait_for(1).iter().map(|post| post.json()["seq"].as_u64().unwrap()).collect();
    posted.dedup();
    let lent = status["models"]["m"]["lent_results"].as_u64().unwrap();
    eprintln!("{} alerts reached the webhook; {lent} results were lent", posted.len());
    // An alert that is raised just before the stop may still be in the webhook's spool.
    let alerts = Vec::from_iter(received.alerts.iter().copied());
    assert!(alerts.starts_with(&posted) && alerts.len() <= posted.len() + 1, "{alerts:?} and {posted:?}");
    assert!(posted.len() >= resources.len() && lent > 0);
    assert!(answered > 0 && served.iter().all(|serve| serve["waiting"] == 0 && serve["refused"]["failed"] == 0));
    assert_eq!((received.by_topic.len(), received.missing("events")), (10, 0));
    assert!(status["history"]["bytes"].as_u64().is_some_and(|bytes| (1..=1 << 20).contains(&bytes)));
    assert!((1..=counted).contains(&missing));
    assert!(!shows_a_leak(&resources), "{resources:?}");
}
