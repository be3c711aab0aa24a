//! The page, in Chromium.

mod picking;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const LABEL: &str = r#"<img src=x onerror="window.broken=1"> \ 猫"#;
const CAMERA: &str = "source = 'walk'\nloop = true\nfps = 20\nwidth = 480\nheight = 320";
const PLACES: &str = "[models.m.zones.door]\npolygon = [[0.6, 0.5], [1, 0.5], [1, 1], [0.6, 1]]\n\
    [models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]\n";

fn open(running: &Running) -> Browser {
    Browser::open(&format!("http://{}/", running.site().0))
}

#[track_caller]
fn wait_for_texts(browser: &Browser, expected: &[(&str, &str)]) {
    for (selector, text) in expected {
        browser.wait_for_text(selector, text);
    }
}

fn find_events_and_counts(browser: &Browser) {
    // On a busy machine a warning about a rate could push a control away from under the pointer.
    browser.evaluate("document.getElementById('warnings').hidden = true");
    browser.choose("#events [name=place]", "gate");
    browser.wait_for_text(".events li", "crossed gate");
    browser.choose("#events [name=place]", "door");
    browser.wait_for_text(".events li", "entered door");
    browser.evaluate("document.querySelector('#alerts button').click()");
    browser.wait_for_text(".events li", "Alert visit: ");
    browser.choose("#events [name=event]", "track_start");
    browser.wait_for_text(".hours", " appeared");
    browser.evaluate("document.querySelector('.hours button').click()");
    browser.wait_until("document.querySelector('[name=up_to]').value.endsWith(':59')");
    browser.wait_for_text(".hours [aria-pressed=true]", " appeared");

    browser.choose("#report [name=by]", "day");
    wait_for_texts(browser, &[("#report td", &format!("door {LABEL}")), ("#report td", "gate")]);
    browser.wait_until("/report.by=day.*format=csv/.test(document.querySelector('#report a').href)");
}

/// Other tests bring attributes, speeds and blur about. Here they are put into the answers.
fn show_a_plate_unless_it_is_blurred(browser: &Browser) {
    browser.evaluate(
        "(read => Response.prototype.json = async function () {
            const answer = await read.call(this);
            const car = {label: 'car', box: [0, 30, 90, 90], speed: 10, attributes: {plate: {value: 'KRN301'}}};
            if (answer.boxes) Object.assign(answer, {boxes: {m: [car]}}, window.scene);
            return answer;
        })(Response.prototype.json), scrollTo(0, 0)",
    );
    browser.wait_for_text(".picture text", "car · KRN301 · 36");
    browser.evaluate("window.scene = {blur: ['plates'], wholly_blurred: true}");
    wait_for_texts(browser, &[(".picture text", "car · 36"), (".blur-notice", "plates has no fresh result")]);
}

#[test]
fn it_shows_labels_as_text_finds_crossings_and_says_when_it_is_cut_off() {
    let project = Project::new();
    write_scene(&project);
    project.write("token", "first");
    let address = format!("127.0.0.1:{}", free_port());
    let http = format!("[http]\nlisten = '{address}'\ntoken_file = 'token'\n");
    let model = format!("{WALKER}labels = ['{LABEL}']\nsnapshots = true\n{PLACES}");
    let alert = "[alerts.visit]\nmodel = 'm'\nline = 'gate'\ncrosses = 'in'\n";
    let tables = format!("{model}[models.n]\nsim_ms = 5\nfps = 4\n{alert}{http}");
    project.configure_with("backend = 'cpu'", CAMERA, &tables);
    let running = project.appliance();
    running.site();
    let browser = Browser::open(&format!("http://me:first@{address}/"));
    wait_for_texts(
        &browser,
        &[
            (".picture text", LABEL),
            (".sees", LABEL),
            (".picture text", "door"),
            ("#models", "of 4 FPS"),
            ("#memory", "shared by all"),
            ("#cameras dd", "entered"),
            (".events li", "crossed gate, in"),
            (".hours", &format!(" × {LABEL} crossed in")),
            ("#cameras dd", "today"),
            ("#alerts .raised", "visit"),
            ("#events", "Add [history]"),
        ],
    );
    browser.wait_until("document.querySelector('.events img').naturalWidth == 480");
    browser.wait_until("(img => img.width > img.parentNode.clientWidth)(document.querySelector('.thumbnail img'))");
    browser.wait_until("document.querySelector('#turns rect')");
    let facts = "[window.broken, [...document.querySelectorAll('.badge')].map(it => it.parentNode.textContent)]";
    assert_eq!(browser.evaluate(facts), json!([null, ["n simulated"]]));
    let foreign = "performance.getEntriesByType('resource').filter(it => new URL(it.name).host != location.host)";
    assert_eq!(browser.evaluate(foreign), json!([]));
    assert_eq!(browser.send("se/log", json!({"type": "browser"})), json!([]));
    browser.choose("#events [name=event]", "zone_leave");
    browser.wait_for_text(".events li", "left door");
    assert_eq!(browser.evaluate("document.querySelector('.events').textContent.includes('crossed')"), false);
    find_events_and_counts(&browser);
    show_a_plate_unless_it_is_blurred(&browser);

    browser.devtools("Network.enable", json!({}));
    browser.devtools("Network.setBlockedURLs", json!({"urls": ["*view.json*"]}));
    browser.wait_for_text(".age", "s old");
    browser.devtools("Network.setBlockedURLs", json!({"urls": []}));

    drop(running);
    browser.wait_for_text("#lost", "does not answer");
    assert_eq!(browser.evaluate("document.title"), "⚠ No answer · gate · tasuki");
    let again = project.appliance();
    browser.wait_until("document.getElementById('lost').hidden");
    drop(again);
    project.write("token", "second");
    let _with_another_token = project.appliance();
    browser.wait_for_text("#lost a", "Log in again");
}

#[test]
fn lent_time_is_shown_with_its_reason_and_an_impaired_camera_with_its_remedy() {
    let project = Project::new();
    let live = |pattern: &str| {
        format!(
            "source = 'gst://videotestsrc is-live=true pattern={pattern} ! video/x-raw,width=160,height=120,framerate=10/1'"
        )
    };
    let configure = |is_watched: bool| {
        let yard = format!("[cameras.yard]\n{}\nhealth = {is_watched}\n", live("black"));
        let model =
            "[models.m]\ncamera = 'all'\nsim_ms = 1\nfps = 0.5\nmax_fps = 10\n[models.m.cameras.yard]\nfps = 1\n";
        project.configure_with("backend = 'sim'", &live("ball"), &format!("{yard}{model}{HTTP}"));
    };
    configure(true);
    // It takes 20 s to notice a cover, so this one has been noticed before the start.
    project.write("state/impaired.json", json!({"version": 1, "cameras": {"yard": "covered"}}).to_string());
    let running = project.appliance();
    let browser = open(&running);
    wait_for_texts(
        &browser,
        &[
            ("#models .row", "FPS (0.5 to 1 promised, up to 10)"),
            ("#models dd:first-of-type", "(0.5 to 10)changing picture"),
            ("#models dd:last-of-type", "(1 to 10)quiet now"),
            ("#warnings li", "The camera yard is covered. Its picture has lost its detail."),
            ("#cameras section:last-child .impairment", "This camera is covered. Clear what is in front of it"),
        ],
    );
    // The busy camera's curve rises above both targets, and stays within the chart.
    browser.wait_until(
        "(chart => {
            const curve = chart.querySelectorAll('polyline')[1]?.getBBox();
            const isUnder = line => line.y1.baseVal.value > curve?.y + 0.1;
            return curve?.y > 0 && [...chart.querySelectorAll('.target')].filter(isUnder).length == 2;
        })(document.querySelector('.chart'))",
    );
    browser.wait_until(
        "!/lowered/.test(document.getElementById('models').textContent) && !document.querySelector('#models .bad')",
    );

    configure(false);
    running.signal(Signal::HUP);
    browser.choose("#events [name=event]", "camera_clear");
    wait_for_texts(&browser, &[(".events li", "The camera yard sees clearly again"), (".hours", "1 × camera clear")]);
    browser.wait_until("[...document.querySelectorAll('.impairment')].every(it => it.hidden)");

    // Other tests bring these about, and check the event and the status. Here they are put into the answers.
    browser.evaluate(
        "(read => Response.prototype.json = async function () {
            const answer = await read.call(this);
            if (answer.events) Object.assign(answer.events[0], {id: -1, event: 'camera_impaired', cause: 'moved'});
            if (answer.models) answer.models.m.cameras.yard.gate_misses = 3;
            if (answer.models) answer.cameras.yard.state = 'lost';
            return answer;
        })(Response.prototype.json), null",
    );
    let missed = "no picture · 3 objects were found only by a promised turn";
    wait_for_texts(&browser, &[(".events li", "The camera yard has been moved"), ("#models dd", missed)]);
}

#[test]
fn on_a_phone_the_faults_of_a_board_come_first_and_stay_selected() {
    let project = Project::new();
    for (path, text) in [
        ("proc/device-tree/compatible", "nvidia,quill\0nvidia,tegra186\0"),
        ("sys/devices/gpu.0/load", "734"),
        ("sys/class/thermal/thermal_zone2/type", "GPU-therm"),
        ("sys/class/thermal/thermal_zone2/temp", "96000"),
        ("sys/bus/i2c/drivers/ina3221x/0-0041/iio:device1/rail_name_0", "VDD_IN"),
        ("sys/bus/i2c/drivers/ina3221x/0-0041/iio:device1/in_power0_input", "7100"),
    ] {
        project.write(&format!("tx2/{path}"), text);
    }
    let models = ["a", "b"].map(|name| format!("[models.{name}]\ncamera = 'front'\nsim_ms = 80\nfps = 10\n")).concat();
    let absent = "[cameras.yard]\nsource = '/dev/video-absent'\n[models.c]\ncamera = 'yard'\nsim_ms = 1\nfps = 1\n";
    project.configure("sim", &format!("{models}{absent}{}{HTTP}", Proxy::start(0, Traffic::IsCut).table()));
    // No spool can be made where a folder has its name.
    project.write("state/spool.sqlite/in the way", "");
    project.write("state/totals.json", "damaged");
    let running = project.appliance_after(
        r#"mkdir host; mount --rbind /proc host; ln -s "$PWD"/host/* tx2/proc; mount --bind tx2/sys /sys; mount --bind tx2/proc /proc"#,
    );
    let browser = open(&running);
    browser.become_a_phone();
    wait_for_texts(
        &browser,
        &[
            ("#warnings li:first-child", "The camera yard is lost"),
            ("#warnings li", "is not connected"),
            ("#warnings li", "The spool does not work"),
            ("#warnings li", "totals.json has been set aside"),
            ("#warnings li", "throttling for heat"),
            ("#warnings .short-rate", "a gets"),
            ("#warnings .short-rate", "b gets"),
            ("#about", "Jetson TX2"),
            ("#machine .row", "GPU73%"),
            ("#machine", "96.0 °C"),
            ("#machine", "7.10 W"),
        ],
    );
    wait_for("the advice", || {
        let advice = running.site().status()["models"]["a"]["short"]["advice"].clone();
        let shown = browser.evaluate("document.getElementById('warnings').textContent");
        shown.as_str()?.to_lowercase().contains(&advice.as_str()?.to_lowercase()).then_some(())
    });
    let layout = "[document.documentElement.scrollWidth, document.getElementById('warnings').offsetTop < 150]";
    assert_eq!(browser.evaluate(layout), json!([360, true]));
    let small = "[...document.querySelectorAll('button, .button, select, input')]
        .filter(control => control.checkVisibility() && control.offsetHeight < 44).map(control => control.outerHTML)";
    assert_eq!(browser.evaluate(small), json!([]));
    assert_eq!(browser.evaluate("/lowered to 0(?![.])/.test(document.getElementById('models').innerText)"), false);

    // This entry has a count in it, which goes on changing.
    let selected = browser.evaluate(
        "getSelection().selectAllChildren(document.querySelectorAll('#warnings li')[1]), getSelection().toString()",
    );
    let link = browser.evaluate("document.getElementById('mqtt').textContent");
    browser.wait_until(&format!("document.getElementById('mqtt').textContent != {link}"));
    assert!(selected.as_str().unwrap().contains("Messages waiting"), "{selected}");
    assert_eq!(browser.evaluate("getSelection().toString()"), selected);
    browser.wait_for_text("#paused", "Selected figures are paused");
}

#[test]
fn a_refusing_broker_lost_data_an_unset_clock_and_a_zone_that_is_not_seen_are_said_in_words() {
    let mut project = Project::new();
    write_scene(&project);
    let mqtt = Proxy::start(0, Traffic::IsCut).table();
    let tables = format!("{WALKER}{PLACES}[history]\n{mqtt}{HTTP}");
    project.configure_with("backend = 'cpu'", "source = '/dev/video-absent'", &tables);
    set_wall_clock(&mut project, "@1970-01-02 00:00:00");
    let running = project.appliance();
    let browser = open(&running);
    wait_for_texts(&browser, &[("#warnings li", "The clock is not set. It says 1970"), ("#cameras dd", "? inside")]);
    browser.evaluate("document.querySelector('#cameras button').click()");
    browser.wait_for_text(".picker .bad", "There is no picture to pick on. The camera is lost.");

    // Other tests bring these faults about, and check the status. Here they are put into its answer.
    let faults = json!({
        "mqtt": {"connected": true, "error": "not authorized", "dropped_events": 7},
        "history": {"error": "the disk is full", "dropped": 8, "replaced": 1},
        "needs_restart": ["runtime.threads"],
        "webhooks": {"phone": {"receiver": "http://phone", "error": "http://phone is down", "refused": 9}},
    });
    browser.evaluate(&format!(
        "((read) => Response.prototype.json = async function () {{
            const answer = await read.call(this);
            if (answer.mqtt) for (const [part, fields] of Object.entries({faults})) {{
                answer[part] = Object.assign(answer[part] ?? fields, fields);
            }}
            return answer;
        }})(Response.prototype.json), null"
    ));
    wait_for_texts(
        &browser,
        &[
            ("#warnings li", "refuses messages. Not authorized."),
            ("#warnings li", "The history does not work as it should. The disk is full."),
            ("#warnings li", "Events for the broker: 7; events for the history: 8"),
            ("#warnings li", "set aside: 1; events that the webhook phone has refused: 9"),
            ("#warnings li", "The webhook phone has trouble with http://phone. http://phone is down."),
            ("#warnings li", "Changes to runtime.threads are not in effect"),
            ("#mqtt .bad", "refuses messages"),
        ],
    );
}

#[test]
fn a_failing_model_and_a_fallback_to_the_cpu_are_said_in_words() {
    let mut project = Project::new();
    project.write("mean.onnx", MeanColor::default().onnx());
    let models = format!("{}fps = 10\nslices = 1\n{HTTP}", MeanColor::TABLE);
    Standin::install(&mut project, "8.2.1");
    project.configure("tensorrt", &models);
    let broken = project.path("broken");
    let mut running = project.set("STANDIN_BROKEN", &broken).appliance();
    running.wait_for_messages("type", "result", 1);
    let browser = open(&running);
    project.write("broken", "model m");
    wait_for_texts(&browser, &[("#warnings strong", "The model m is failing"), ("#warnings", " failed")]);

    project.set("LD_LIBRARY_PATH", "/absent").configure_with("backend = 'tensorrt'", "source = 'test://'", &models);
    drop(running);
    let running = project.appliance();
    browser.send("url", json!({"url": format!("http://{}/", running.site().0)}));
    browser.wait_for_text("#warnings", "It has fallen back to");
}

#[test]
fn many_models_long_names_no_labels_and_a_tall_camera_stay_readable() {
    let project = Project::new();
    write_scene(&project);
    let long_name = |index| format!("a_model_with_a_name_that_is_far_longer_than_a_phone_is_wide_{index}");
    let simulated: String =
        (0..8).map(|index| format!("[models.{}]\nsim_ms = 1\nfps = 2\n", long_name(index))).collect();
    let line = format!("[models.m.lines.{}]\nfrom = [1, 1]\nto = [0, 0]\n", long_name(9));
    let models = format!("{CROWD}labels = ['1']\nfps = 5\n{line}{simulated}{HTTP}");
    project.configure_with("backend = 'cpu'", "source = 'test://'\nwidth = 360\nheight = 960", &models);
    let running = project.appliance();
    let browser = open(&running);
    browser.become_a_phone();
    wait_for_texts(&browser, &[(".sees", "100 of class 1"), (".picture text", "class 1"), (".picture text", "…")]);
    let facts = browser.evaluate(
        "(() => {
            const all = selector => [...document.querySelectorAll(selector)];
            const picture = all('.picture')[0].getBoundingClientRect();
            const captions = all('.picture text').map(it => it.getBoundingClientRect());
            const cover = (a, b) => a != b && a.left < b.right && b.left < a.right && Math.abs(a.top - b.top) < 12;
            return {
                colours: new Set(all('#turns svg').map(it => it.getAttribute('fill'))).size,
                fits: picture.height < innerHeight && document.documentElement.scrollWidth == innerWidth,
                cut: captions.some(it => it.left < picture.left || it.right > picture.right + 1)
                    || all('.lane span').some(it => it.scrollWidth > it.clientWidth),
                piled: captions.some(a => captions.some(b => cover(a, b))),
            };
        })()",
    );
    assert_eq!(facts, json!({"colours": 9, "fits": true, "cut": false, "piled": false}));
}

#[test]
fn a_picture_has_only_the_boxes_that_were_found_in_it() {
    use base64::Engine;

    let project = Project::new();
    write_scene(&project);
    let slow = WALKER.replace("models.m", "models.slow");
    project.configure_with("backend = 'cpu'", CAMERA, &format!("{WALKER}fps = 20\n{slow}fps = 1\n{HTTP}"));
    let running = project.appliance();
    for (query, model) in [("", "m"), ("?model=slow", "slow")].repeat(4) {
        wait_for("boxes", || {
            let (_, body) = running.site().ask(&format!("/cameras/front/view.json{query}"), "");
            let view: Value = serde_json::from_slice(&body).ok()?;
            let jpeg = base64::engine::general_purpose::STANDARD.decode(view["jpeg"].as_str()?).unwrap();
            // The walker's place follows from the picture's red, and moves by 10 pixels a frame.
            let left = f64::from(image::load_from_memory(&jpeg).unwrap().into_rgb8()[(0, 0)].0[0]) / 255.0 * 420.0;
            for found in view["boxes"].as_object()?.values().flat_map(|boxes| boxes.as_array().unwrap()) {
                assert_close(&numbers(&found["box"])[..1], &[left], 6.0);
            }
            view["boxes"][model].get(0).map(drop)
        });
    }
}
