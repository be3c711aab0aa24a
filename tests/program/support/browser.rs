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
        wait_for(&format!("{text} in {selector}"), || (self.evaluate(&expression) == true).then_some(()));
    }

    /// At that share of the element's width and height.
    pub fn click(&self, selector: &str, [x, y]: [f64; 2]) {
        let place = format!(
            "(it => [it.left + {x} * it.width, it.top + {y} * it.height])(document.querySelector({selector:?}).getBoundingClientRect())"
        );
        let place = super::numbers(&self.evaluate(&place));
        let steps = json!([
            {"type": "pointerMove", "x": place[0].round() as i64, "y": place[1].round() as i64},
            {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0},
        ]);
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
