//! Headless Chromium, through its driver.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::{free_port, wait_for};

pub struct Browser {
    driver: Child,
    session: String,
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into()
}

fn post(url: &str, body: Value) -> Option<Value> {
    let answer = agent().post(url).send(body.to_string()).ok()?.body_mut().read_to_string().unwrap();
    let value = serde_json::from_str::<Value>(&answer).unwrap()["value"].take();
    assert!(value["error"].is_null(), "{url}: {value}");
    Some(value)
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let port = free_port();
        let driver = Command::new("chromedriver")
            .arg(format!("--port={port}"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let mut browser = Self { driver: driver.unwrap(), session: format!("http://127.0.0.1:{port}/session") };
        let mut arguments =
            vec!["--headless", "--disable-background-networking", "--disable-dev-shm-usage", "--no-proxy-server"];
        arguments.extend(["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1280,900"]);
        // It does not start as root otherwise.
        arguments.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "ALL"}}}});
        let session = wait_for("the browser", || post(&browser.session, wanted.clone()));
        browser.session = format!("{}/{}", browser.session, session["sessionId"].as_str().unwrap());
        browser.send("url", json!({"url": url}));
        browser
    }

    pub fn send(&self, command: &str, body: Value) -> Value {
        post(&format!("{}/{command}", self.session), body).unwrap()
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.send("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, text: &str) {
        let expression = format!(
            "[...document.querySelectorAll({selector:?})].some(it => it.checkVisibility() && it.textContent.includes({text:?}))"
        );
        self.wait_until(&expression);
    }

    #[track_caller]
    pub fn wait_until(&self, expression: &str) {
        wait_for(expression, || (self.evaluate(&format!("Boolean({expression})")) == true).then_some(()));
    }

    pub fn devtools(&self, command: &str, parameters: Value) {
        self.send("goog/cdp/execute", json!({"cmd": command, "params": parameters}));
    }

    pub fn become_a_phone(&self) {
        let phone = json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": true});
        self.devtools("Emulation.setDeviceMetricsOverride", phone);
    }

    /// Does that to the element which the expression gives, as a user would.
    fn act_on(&self, expression: &str, action: &str, body: Value) {
        let element = self.evaluate(expression);
        let id = element.as_object().and_then(|element| element.values().next()?.as_str()).expect(expression);
        self.send(&format!("element/{id}/{action}"), body);
    }

    /// The first button with that text.
    pub fn press(&self, within: &str, text: &str) {
        let button =
            format!("[...document.querySelectorAll('{within} button')].find(it => it.textContent == {text:?})");
        self.act_on(&button, "click", json!({}));
    }

    pub fn choose(&self, menu: &str, value: &str) {
        self.act_on(&format!("document.querySelector('{menu} option[value={value}]')"), "click", json!({}));
    }

    /// In place of what it holds.
    pub fn type_into(&self, selector: &str, text: &str) {
        let field = format!("document.querySelector({selector:?})");
        self.act_on(&field, "clear", json!({}));
        self.act_on(&field, "value", json!({"text": text}));
    }

    /// Returns what Ctrl+V puts into an empty text area.
    pub fn paste(&self) -> String {
        let area = "document.querySelector('textarea')";
        self.evaluate("document.body.append(document.createElement('textarea'))");
        // This is WebDriver's code for the control key.
        self.act_on(area, "value", json!({"text": "\u{e009}v"}));
        let text = self.evaluate(&format!("{area}.value"));
        self.evaluate(&format!("{area}.remove()"));
        text.as_str().unwrap().into()
    }

    /// At that share of the element's width and height.
    pub fn click(&self, selector: &str, place: [f64; 2]) {
        self.click_slowly(selector, place, || ());
    }

    /// The button stays down until `meanwhile` has returned.
    pub fn click_slowly(&self, selector: &str, [x, y]: [f64; 2], meanwhile: impl FnOnce()) {
        self.evaluate(&format!("document.querySelector({selector:?}).scrollIntoView({{block: 'center'}})"));
        let place = format!(
            "(it => [it.left + {x} * it.width, it.top + {y} * it.height])(document.querySelector({selector:?}).getBoundingClientRect())"
        );
        let place = super::numbers(&self.evaluate(&place));
        self.use_mouse(json!([
            {"type": "pointerMove", "x": place[0].round() as i64, "y": place[1].round() as i64},
            {"type": "pointerDown", "button": 0},
        ]));
        meanwhile();
        self.use_mouse(json!([{"type": "pointerUp", "button": 0}]));
    }

    fn use_mouse(&self, steps: Value) {
        self.send("actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": steps}]}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        agent().delete(&self.session).call().ok();
        self.driver.kill().ok();
        self.driver.wait().ok();
    }
}
