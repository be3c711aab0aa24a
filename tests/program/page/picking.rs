//! Shapes that are picked on the page, and pasted into the configuration.

use rustix::process::Signal;

use super::{CAMERA, open, wait_for_texts};
use crate::support::*;

/// Presses "Copy", and returns what a paste then gives.
fn copy(browser: &Browser) -> String {
    browser.press("#cameras", "Copy");
    browser.wait_for_text(".picker button", "Copied");
    browser.paste()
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
    browser.wait_for_text(".picker .bad", "Choose the model");
    browser.choose(".picker [name=model]", "m");
    pick(&[[0.01, 0.5], [0.99, 0.5]]);
    browser.wait_for_text("pre", "from = [0, 0.5]\nto = [1, 0.5]");
    let line = copy(&browser);
    press("New shape");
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
    browser.choose(".picker [name=model]", "faces");
    browser.wait_for_text("pre", "[models.faces.zones.porch]\npolygon = [[0.1, 0.2], [0.9, 0.2], [0.1, 0.8]]");
    browser.choose(".picker [name=model]", "m");
    wait_for_texts(&browser, &[("pre", "[models.m.zones.porch]"), (".picker", "systemctl reload")]);
    let zone = copy(&browser);

    // The file's last line has no line break.
    project.configure_with("backend = 'cpu'", CAMERA, &format!("{}{line}{zone}", models.trim_end()));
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

    let camera_keys = pick_private_areas_and_the_ground(&browser);
    project.configure_with("backend = 'cpu'", &format!("{CAMERA}{camera_keys}"), &format!("{WALKER}{HTTP}"));
    running.signal(Signal::HUP);
    browser.wait_for_text(".picture text", "private");
    picked(&browser, "ground = ", "in place of the key \"ground\" under [cameras.front]");
}

/// Returns the text for the camera's table.
fn pick_private_areas_and_the_ground(browser: &Browser) -> String {
    let pick = |points: &[[f64; 2]]| points.iter().for_each(|point| browser.click(".picture", *point));
    browser.press("#cameras", "Pick points");
    browser.choose(".picker [name=shape]", "privacy");
    pick(&[[0.4, 0.4], [0.6, 0.4], [0.6, 0.99], [0.4, 0.99]]);
    browser.wait_for_text(".picker .bad", "The line gate would then count nothing");
    browser.press("#cameras", "New shape");
    pick(&[[0.1, 0.1], [0.2, 0.1], [0.2, 0.2]]);
    picked(browser, "privacy = [", "right under the line [cameras.front]");
    copy(browser);
    // With no reload between them, the second snippet must stand in for the first.
    browser.press("#cameras", "New shape");
    pick(&[[0.7, 0.1], [0.8, 0.1], [0.8, 0.2]]);
    picked(browser, "[0.2, 0.2]],\n  [[0.7, 0.1]", "in place of the key \"privacy\" under [cameras.front]");
    let privacy = copy(browser);

    browser.choose(".picker [name=shape]", "ground");
    pick(&[[0.2, 0.5], [0.5, 0.5], [0.8, 0.5], [0.5, 0.9]]);
    browser.wait_for_text(".picker .bad", "lie on one line");
    pick(&[[0.3, 0.5], [0.7, 0.5], [0.9, 0.9], [0.1, 0.9]]);
    browser.type_into(".picker [name=width]", "12");
    browser.type_into(".picker [name=length]", "4.5");
    picked(browser, "metres = [[0, 0], [12, 0], [12, 4.5], [0, 4.5]] }", "right under the line [cameras.front]");
    browser.wait_until("document.querySelectorAll('.picture .grid').length == 11 + 4");
    privacy + &copy(browser)
}

#[test]
fn text_that_is_pasted_wrongly_is_refused_with_its_true_cause() {
    let project = Project::new();
    for (text, cause) in [
        ("to = [1, 0.5][models.m.lines.secret]", "needs a line of its own"),
        ("[models.secret]\n[models.secret]", "has been given before"),
        ("lines = { a = 1 }\n[lines.secret]", "was written with { and }"),
        ("secret = [[0.1 0.2]]", "numbers need commas"),
        ("secret = 1,5", "a decimal point"),
        ("secret =", "has no value"),
        ("secret = True", "in lower case"),
        ("[secret", "unclosed table"),
        ("source = \"secret", "lacks its closing quote"),
        ("source = rtsp://me:secret@camera", "needs straight quotes"),
        ("source = 192.168.1.2", "needs straight quotes"),
    ] {
        project.write("tasuki.toml", format!("{text}\n"));
        let log = project.run(&["check", "tasuki.toml"], 2).log();
        assert!(log.contains(cause) && !log.contains("secret"), "{text}: {log}");
        assert_eq!(log.contains("quote"), cause.contains("quote"), "{text}: {log}");
    }
}
