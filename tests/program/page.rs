//! The page, in Chromium.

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

#[test]
fn it_shows_labels_as_text_finds_crossings_and_says_when_it_is_cut_off() {
    let project = Project::new();
    write_scene(&project);
    project.write("token", "first");
    let address = format!("127.0.0.1:{}", free_port());
    let http = format!("[http]\nlisten = '{address}'\ntoken_file = 'token'\n");
    let model = format!("{WALKER}labels = ['{LABEL}']\nsnapshots = true\n{PLACES}");
    project.configure_with("backend = 'cpu'", CAMERA, &format!("{model}[models.n]\nsim_ms = 5\nfps = 4\n{http}"));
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
            (".hours", &format!(" × {LABEL}")),
            ("#events", "Add [history]"),
        ],
    );
    browser.wait_until("document.querySelector('.events img').naturalWidth == 480");
    browser.wait_until("document.querySelector('#turns rect')");
    let facts = "[window.broken, [...document.querySelectorAll('.badge')].map(it => it.parentNode.textContent)]";
    assert_eq!(browser.evaluate(facts), json!([null, ["n simulated"]]));
    let foreign = "performance.getEntriesByType('resource').filter(it => new URL(it.name).host != location.host)";
    assert_eq!(browser.evaluate(foreign), json!([]));
    assert_eq!(browser.send("se/log", json!({"type": "browser"})), json!([]));
    browser.choose("#events [name=event]", "zone_leave");
    browser.wait_for_text(".events li", "left door");
    assert_eq!(browser.evaluate("document.querySelector('.events').textContent.includes('crossed')"), false);

    browser.devtools("Network.enable", json!({}));
    browser.devtools("Network.setBlockedURLs", json!({"urls": ["*view.json*"]}));
    browser.wait_for_text(".age", "s old");
    browser.devtools("Network.setBlockedURLs", json!({"urls": []}));

    drop(running);
    browser.wait_for_text("#lost", "does not answer");
    let again = project.appliance();
    browser.wait_until("document.getElementById('lost').hidden");
    drop(again);
    project.write("token", "second");
    let _with_another_token = project.appliance();
    browser.wait_for_text("#lost a", "Log in again");
}

#[test]
fn what_is_picked_is_checked_and_counts_once_it_is_pasted() {
    let project = Project::new();
    write_scene(&project);
    // The model that comes first finds nothing.
    let blind = WALKER.replace("models.m", "models.faces");
    let models = format!(
        "[cameras.yard]\n{CAMERA}\n{blind}camera = 'front'\nthreshold = 1\n{CROWD}camera = 'all'\nfps = 5\n{HTTP}"
    );
    project.configure_with("backend = 'cpu'", CAMERA, &models);
    let running = project.appliance();
    let browser = open(&running);
    wait_for_texts(
        &browser,
        &[("#models dt", "yard"), ("#models dd", "100 person"), ("#cameras [name=boxes]", "faces")],
    );
    let press = |text: &str| browser.press("#cameras", text);
    let pick = |points: &[[f64; 2]]| points.iter().for_each(|point| browser.click(".picture", *point));
    // On a busy machine a warning about a rate could push the picture away from under the pointer.
    browser.evaluate("document.getElementById('warnings').hidden = true");
    press("Pick points");
    pick(&[[0.1, 0.2], [0.1, 0.2], [0.9, 0.2]]);
    browser.wait_for_text(
        "pre",
        "[models.m.lines.front_line_x50_y20]\ncamera = \"front\"\nfrom = [0.1, 0.2]\nto = [0.9, 0.2]",
    );
    pick(&[[0.1, 0.8], [0.9, 0.8]]);
    browser.wait_for_text(".picker .bad", "crosses itself");
    assert_eq!(browser.evaluate("document.querySelector('pre').textContent"), "");
    press("Undo");
    // The zone under the pointer is drawn anew while the button is down.
    browser.click_slowly(".picture", [0.3, 0.4], || {
        browser.evaluate("window.shape = document.querySelector('.picture polygon')");
        browser.wait_until("!window.shape.isConnected");
    });
    browser.wait_for_text("pre", "[0.1, 0.8], [0.3, 0.4]]");
    press("Undo");
    pick(&[[0.11, 0.21]]);
    browser.evaluate("document.getElementById('warnings').hidden = false");
    browser.type_into(".picker input", "my porch");
    browser.wait_for_text(".picker .bad", "A name may have");
    browser.type_into(".picker input", "porch");
    browser.choose(".picker select", "faces");
    browser.wait_for_text("pre", "[models.faces.zones.porch]\npolygon = [[0.1, 0.2], [0.9, 0.2], [0.1, 0.8]]");
    browser.choose(".picker select", "m");
    wait_for_texts(&browser, &[("pre", "[models.m.zones.porch]"), (".picker", "systemctl reload")]);
    press("Copy");
    browser.wait_for_text(".picker button", "Copied");

    let copied = browser.evaluate("getSelection().toString()");
    project.configure_with("backend = 'cpu'", CAMERA, &format!("{models}{}", copied.as_str().unwrap()));
    running.signal(Signal::HUP);
    wait_for_texts(&browser, &[("#cameras dd", "inside"), (".picker .bad", "m already has porch")]);

    project.configure_with("backend = 'cpu'", CAMERA, &format!("{CROWD}{HTTP}"));
    running.signal(Signal::HUP);
    browser.wait_until(
        "document.querySelectorAll('.picture').length == 1 && document.querySelectorAll('.model').length == 1",
    );
    project.configure_with("backend = 'cpu'", CAMERA, &format!("{CROWD}fsp = 3\n{HTTP}"));
    running.signal(Signal::HUP);
    wait_for_texts(&browser, &[("#warnings", "The last reload failed"), ("#warnings", "fsp")]);
}

/// Waits for a snippet with that text, and for those words on where to put it. Returns the snippet.
#[track_caller]
fn picked(browser: &Browser, text: &str, place: &str) -> String {
    wait_for_texts(browser, &[("pre", text), (".picker", place)]);
    browser.evaluate("document.querySelector('pre').textContent").as_str().unwrap().into()
}

#[test]
fn a_picked_region_and_ignored_areas_pass_the_check_and_are_drawn_with_the_tiles() {
    let project = Project::new();
    write_scene(&project);
    let old_area = "ignore = [[[0.9, 0.9], [1, 0.9], [1, 1]]]\n";
    let line = "[models.m.lines.gate]\ncamera = 'front'\nfrom = [0.5, 1]\nto = [0.5, 0.5]\n";
    let single = WALKER.replace("models.m", "models.single");
    let configure = |for_single: &str, at_end: &str| {
        let several = format!("{WALKER}camera = 'all'\nfps = 1\ntiles = [2, 1]\n{old_area}{line}");
        let tables = format!("[cameras.yard]\n{CAMERA}\n{several}{single}camera = 'front'\nfps = 1\n{for_single}");
        project.configure_with("backend = 'cpu'", CAMERA, &format!("{tables}{HTTP}{at_end}"));
        project.run(&["check", "tasuki.toml"], 0);
    };
    configure(old_area, "");
    let running = project.appliance();
    let browser = open(&running);
    wait_for_texts(&browser, &[(".picture text", "m: 2 tiles"), (".picture text", "m: ignored")]);
    let pick = |points: &[[f64; 2]]| points.iter().for_each(|point| browser.click(".picture", *point));
    browser.evaluate("document.getElementById('warnings').hidden = true");
    browser.press("#cameras", "Pick points");

    browser.choose(".picker [name=shape]", "region");
    pick(&[[0.1, 0.1], [0.4, 0.4]]);
    browser.wait_for_text(".picker .bad", "The line gate would then count nothing");
    pick(&[[0.99, 0.99], [0.3, 0.2]]);
    let region = picked(&browser, "[models.m.cameras.front]\nregion = [0.3, 0.2, 1, 1]", "at the end");
    configure(old_area, &region);
    running.signal(Signal::HUP);
    picked(&browser, "region = [0.3, 0.2, 1, 1]", "in place of the key \"region\" under [models.m.cameras.front]");
    browser.wait_for_text(".picture text", "m: region, 2 tiles");
    let edges = browser.evaluate(
        "[...document.querySelector('.picture').querySelectorAll('.tile')].map(tile => tile.getBBox())
            .flatMap(box => [box.x, box.x + box.width].map(x => x / document.querySelector('.picture').clientWidth))",
    );
    assert_close(&numbers(&edges), &[0.3, 0.69, 0.61, 1.0], 0.01);

    browser.choose(".picker [name=shape]", "place");
    pick(&[[0.1, 0.3], [0.1, 0.9]]);
    browser.wait_for_text(".picker .bad", "outside the model's region");

    browser.choose(".picker [name=shape]", "ignore");
    pick(&[[0.6, 0.3], [0.8, 0.3], [0.8, 0.6]]);
    let both = "ignore = [\n  [[0.9, 0.9], [1, 0.9], [1, 1]],\n  [[0.6, 0.3], [0.8, 0.3], [0.8, 0.6]],\n]";
    let for_camera = picked(&browser, both, "right under the line [models.m.cameras.front]");
    browser.choose(".picker [name=model]", "single");
    let for_model = picked(&browser, both, "in place of the key \"ignore\" under [models.single]");
    configure(&for_model, &(region + &for_camera));
    running.signal(Signal::HUP);
    browser.wait_for_text(".picker .bad", "single ignores this area already");
    browser.press("#cameras", "Stop picking");
    browser.wait_until(
        "String([...document.querySelectorAll('.picture')].map(it => it.querySelectorAll('.ignored').length)) == '4,1'",
    );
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
            ("#warnings li", "a gets"),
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

    // This entry has a count in it, which goes on changing.
    let selected = browser.evaluate(
        "getSelection().selectAllChildren(document.querySelectorAll('#warnings li')[1]), getSelection().toString()",
    );
    let link = browser.evaluate("document.getElementById('mqtt').textContent");
    browser.wait_until(&format!("document.getElementById('mqtt').textContent != {link}"));
    assert!(selected.as_str().unwrap().contains("Messages waiting"), "{selected}");
    assert_eq!(browser.evaluate("getSelection().toString()"), selected);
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

    // Other tests bring these faults about, and check the status. Here they are put into its answer.
    let faults = json!({
        "mqtt": {"connected": true, "error": "not authorized", "dropped_events": 7},
        "history": {"error": "the disk is full", "dropped": 8},
    });
    browser.evaluate(&format!(
        "((read) => Response.prototype.json = async function () {{
            const answer = await read.call(this);
            if (answer.mqtt) for (const [part, fields] of Object.entries({faults})) Object.assign(answer[part], fields);
            return answer;
        }})(Response.prototype.json), null"
    ));
    wait_for_texts(
        &browser,
        &[
            ("#warnings li", "refuses messages. Not authorized."),
            ("#warnings li", "The history does not work as it should. The disk is full."),
            ("#warnings li", "Events for the broker: 7; events for the history: 8"),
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
