//! Webhooks, to receivers that fail in every way, and to a real ntfy.

use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

const SECRET: &str = "hunter2";

/// Twenty people cross a line that many times, and each crossing is an alert. A second camera keeps the program running.
fn configure(project: &Project, crossings: usize, model: &str, webhooks: &str) {
    write_swayers(project, crossings);
    let rest = format!(
        "[cameras.idle]\nsource = 'test://'\nwidth = 64\nheight = 48\nfps = 1\n[models.idle]\nsim_ms = 1\ncamera = 'idle'\n\
         {SWAYERS}camera = 'front'\n{model}\nlines.door = {{ from = [0.5, 1], to = [0.5, 0] }}\n\
         [alerts.entry]\nmodel = 'm'\ncrosses = 'any'\n{HTTP}{webhooks}"
    );
    project.configure_with("backend = 'cpu'", "source = 'sway'\nfps = 3\nrealtime = false", &rest);
}

fn numbers_of(events: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut numbers: Vec<Value> = events.into_iter().map(|event| json!([event["boot"], event["seq"]])).collect();
    numbers.dedup();
    numbers
}

#[test]
fn every_alert_arrives_in_order_through_an_outage_a_pause_that_is_asked_for_and_a_crash() {
    let project = Project::new();
    let asked = std::sync::atomic::AtomicUsize::new(0);
    let receiver =
        Receiver::start(None, move |_, accepted| match asked.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            3 => None,
            5 => Some("500 Oops".into()),
            8 => Some("429 Slow Down\r\nRetry-After: 2".into()),
            _ => (accepted < 12).then(|| "204 No Content".into()),
        });
    configure(&project, 1, "", &format!("[webhooks.w]\nurl = '{}'", receiver.url()));
    let mut running = project.appliance();
    let alerts = running.wait_for_messages("event", "alert", SWAYER_COUNT);
    running.site().wait_for_status("the outage", |status| {
        let webhook = &status["webhooks"]["w"];
        webhook["delivered"] == 12 && webhook["spooled"] == 8 && webhook["error"].is_string()
    });
    drop(running);
    let posts = receiver.posts();
    assert!(posts[9].at - posts[8].at >= Duration::from_secs(2));

    receiver.accept_all();
    configure(&project, 1, "threshold = 0.95", &format!("[webhooks.w]\nurl = '{}'", receiver.url()));
    let mut running = project.appliance();
    let delivered = receiver.wait_for(SWAYER_COUNT);
    assert_eq!(delivered.iter().map(Post::json).collect::<Vec<_>>(), alerts);
    assert_eq!(delivered[0].header("content-type"), Some("application/json"));
    running.terminate();
}

#[test]
fn receivers_that_hang_refuse_or_redirect_hold_nothing_up_lose_nothing_and_show_no_secret() {
    let project = Project::new();
    let elsewhere = Receiver::accepting();
    let moved = format!("307 Moved\r\nLocation: {}", elsewhere.url());
    let answering = |answer: String| Receiver::start(None, move |_, _| Some(answer.clone()));
    let tls = mocks::self_signed(&project);
    let good = Receiver::start(tls, |_, _| Some("200 OK".into()));
    let [refusing, moved] = ["400 Bad Request".into(), moved].map(answering);
    let hanging = Receiver::start(None, |_, _| {
        loop {
            std::thread::park();
        }
    });
    // It takes no picture, and never the third person.
    let choosy = Receiver::start(None, |post, _| {
        let event = post.json();
        Some(
            if event["snapshot"].is_string() {
                "413 Large"
            } else if event["track_id"] == 3 {
                "422 No"
            } else {
                "200 OK"
            }
            .into(),
        )
    });
    let table = |name: &str, scheme: &str, port: u16| {
        format!("[webhooks.{name}]\nurl = '{scheme}://ann:{SECRET}%40@127.0.0.1:{port}/{SECRET}?key={SECRET}'\n")
    };
    project.write("headers", format!("\u{feff}X-Key: {SECRET}\r\n\r\n"));
    let others = [
        table("good", "https", good.port)
            + "ca_file = 'camera.pem'\nheaders_file = 'headers'\nevents = ['line_cross']\n",
        table("untrusted", "https", good.port),
        table("hanging", "http", hanging.port),
        table("moved", "http", moved.port),
        table("choosy", "http", choosy.port),
        table("dead", "http", free_port()),
    ]
    .concat();
    configure(&project, 1, "", &(others.clone() + &table("refusing", "http", refusing.port)));
    let mut running = project.start(&["run", "tasuki.toml", "--print", "--verbose"]);
    let crossings = good.wait_for(SWAYER_COUNT);
    assert!(crossings.iter().all(|post| post.json()["event"] == "line_cross"));
    assert_eq!(crossings[0].header("authorization"), Some("Basic YW5uOmh1bnRlcjJA"));
    assert_eq!(crossings[0].header("x-key"), Some(SECRET));
    assert!(crossings[0].head.starts_with(&format!("POST /{SECRET}?key={SECRET} ")));

    let causes = [
        ("untrusted", "certificate"),
        ("hanging", "slow"),
        ("moved", "Redirects are not followed"),
        ("dead", "cannot be reached"),
        ("refusing", "400 Bad Request"),
    ];
    let site = running.site();
    let status = site.wait_for_status("every cause", |status| {
        let is_shown = |(name, cause): &(&str, &str)| {
            let webhook = &status["webhooks"][name];
            webhook["waiting"] == SWAYER_COUNT && webhook["error"].as_str().is_some_and(|error| error.contains(cause))
        };
        causes.iter().all(is_shown)
            && status["webhooks"]["choosy"]["waiting"] == 0
            && status["webhooks"]["choosy"]["delivered"] == SWAYER_COUNT - 1
    });
    assert_eq!([&status["webhooks"]["choosy"]["refused"], &status["webhooks"]["refusing"]["refused"]], [1, 0]);
    assert!(choosy.wait_for(1)[0].json()["snapshot_error"].is_string() && elsewhere.posts().is_empty());
    let metrics = site.text("/metrics");
    assert!(metrics.contains("webhook_up{webhook=\"dead\"} 0") && metrics.contains("alerts_total{alert=\"entry\"} 20"));

    // Once the address is mended, all that was refused arrives.
    let mended = Receiver::accepting();
    configure(&project, 1, "", &(others + &table("refusing", "http", mended.port)));
    running.signal(rustix::process::Signal::HUP);
    let alerts = running.wait_for_messages("event", "alert", SWAYER_COUNT);
    assert_eq!(numbers_of(mended.wait_for(SWAYER_COUNT).iter().map(Post::json)), numbers_of(alerts));
    running.terminate();
    let checked = project.run(&["check", "tasuki.toml"], 0).output();
    let events = running.messages().into_iter().filter(|message| message["snapshot"].is_null()).collect::<Value>();
    for text in [running.log(), events.to_string(), status.to_string(), metrics, checked] {
        assert!(!text.contains(SECRET), "{text}");
    }
}

/// Returns the address of a server with ntfy's own defaults, but for those `options`.
fn start_ntfy(project: &Project, options: &[&str]) -> (Running, Site) {
    let address = format!("127.0.0.1:{}", free_port());
    let base_url = format!("http://{address}");
    let arguments = [&["serve", "--listen-http", &address, "--base-url", &base_url], options].concat();
    let running = project.spawn(Command::new(path_in("TASUKI_TEST_NTFY")), &arguments);
    wait_for("ntfy", || std::net::TcpStream::connect(&address).ok());
    (running, Site(address))
}

#[test_with::env(TASUKI_TEST_NTFY)]
#[test]
fn ntfy_gets_the_text_as_it_is_with_the_picture_or_without_where_it_keeps_none() {
    const LABEL: &str = "猫 \"=?a?= \\n";
    let project = Project::new();
    let (_full, full) = start_ntfy(&project, &["--attachment-cache-dir", "attachments"]);
    let (_plain, plain) = start_ntfy(&project, &[]);
    let table =
        |name: &str, site: &Site| format!("[webhooks.{name}]\nurl = 'http://{}/phone'\nformat = 'ntfy'\n", site.0);
    configure(&project, 1, &format!("labels = ['{LABEL}']"), &(table("full", &full) + &table("plain", &plain)));
    let mut running = project.appliance();
    running.site().wait_for_status("both deliveries", |status| {
        ["full", "plain"].iter().all(|name| status["webhooks"][name]["delivered"] == SWAYER_COUNT)
    });
    let get =
        |url: String| ureq::get(url).config().proxy(None).build().call().unwrap().body_mut().read_to_vec().unwrap();
    let [with_picture, without]: [Value; 2] = [&full, &plain].map(|site| {
        let lines = get(format!("http://{}/phone/json?poll=1", site.0));
        serde_json::Deserializer::from_slice(&lines).into_iter().next().unwrap().unwrap()
    });
    for notification in [&with_picture, &without] {
        assert_eq!(notification["title"], "gate: entry");
        let text = notification["message"].as_str().unwrap().replace('\u{200b}', "");
        assert!(text.starts_with(&format!("{LABEL} crossed door (in), camera front, 20")), "{text}");
    }
    assert_eq!([&with_picture["attachment"]["type"], &without["attachment"]], [&json!("image/jpeg"), &Value::Null]);
    let sent = running.wait_for_messages("event", "alert", 1).remove(0);
    assert_eq!(get(with_picture["attachment"]["url"].as_str().unwrap().into()), snapshot_of(&sent));
}
