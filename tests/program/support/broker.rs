//! A real Mosquitto on loopback, with its own default limits and a subscriber to everything.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Project, free_port, wait_for};

/// Runs a test with MQTT 5, which is the default, and with MQTT 3.1.1, side by side. It gets the lines for its `[mqtt]`.
pub fn over_both_protocols(test: impl Fn(&str) + Sync) {
    let test = &test;
    std::thread::scope(|scope| {
        for (name, lines) in [("MQTT 5", ""), ("MQTT 3.1.1", "protocol = '3.1.1'\n")] {
            std::thread::Builder::new().name(name.into()).spawn_scoped(scope, move || test(lines)).unwrap();
        }
    });
}

pub struct Broker {
    pub port: u16,
    files: Project,
    processes: Vec<Child>,
}

impl Broker {
    /// Not started yet.
    pub fn new() -> Self {
        Self { port: free_port(), files: Project::new(), processes: Vec::new() }
    }

    pub fn table(&self) -> String {
        format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{}'\n", self.port)
    }

    fn client(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-u", "gate", "-P", "hunter2", "-q", "1"]);
        command
    }

    /// The user `gate` has the password `hunter2`.
    pub fn start(&mut self, allow_anonymous: bool) {
        self.start_with(allow_anonymous, "");
    }

    /// `more` is added to its settings. What the subscriber has received is kept across restarts.
    pub fn start_with(&mut self, allow_anonymous: bool, more: &str) {
        let passwords = self.files.write("passwords", "");
        assert!(
            Command::new("mosquitto_passwd")
                .arg("-b")
                .arg(&passwords)
                .args(["gate", "hunter2"])
                .status()
                .unwrap()
                .success()
        );
        // As root it would otherwise become a user that cannot read its files.
        let settings = format!(
            "listener {} 127.0.0.1\nallow_anonymous {allow_anonymous}\npassword_file passwords\nuser root\n{more}",
            self.port
        );
        let program =
            ["/usr/sbin/mosquitto"].into_iter().find(|path| std::fs::exists(path).unwrap()).unwrap_or("mosquitto");
        let mut server = Command::new(program);
        server
            .arg("-c")
            .arg(self.files.write("mosquitto.conf", settings))
            .current_dir(self.files.path(""))
            .stderr(Stdio::null());
        self.processes.push(server.spawn().unwrap());
        wait_for("the broker", || TcpStream::connect(("127.0.0.1", self.port)).ok());

        let received = File::options().append(true).create(true).open(self.files.path("received")).unwrap();
        self.processes.push(self.client("mosquitto_sub").args(["-v", "-t", "#"]).stdout(received).spawn().unwrap());
        self.catch_up();
    }

    /// Starts it with an ACL, which `set_acl` must have written.
    pub fn start_with_acl(&mut self) {
        self.start_with(true, "acl_file acl");
    }

    /// The rules are for anonymous clients. The user `gate` may do anything.
    pub fn set_acl(&self, rules: &str) {
        self.files.write("acl", format!("{rules}\nuser gate\ntopic readwrite #\n"));
        if let Some(server) = self.processes.first() {
            kill_process(Pid::from_child(server), Signal::HUP).unwrap();
        }
    }

    /// Starts a subscriber that spends that long on each message, and returns the payloads that it has dealt with.
    pub fn subscribe_slowly(&mut self, topic: &str, work: Duration) -> Arc<Mutex<Vec<String>>> {
        self.publish("ready", "ready", true);
        let mut command = self.client("mosquitto_sub");
        let mut subscriber = command.args(["-t", topic, "-t", "ready"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(subscriber.stdout.take().unwrap()).lines().map_while(Result::ok);
        self.processes.push(subscriber);
        assert_eq!(lines.next().unwrap(), "ready");
        let payloads = Arc::<Mutex<Vec<String>>>::default();
        let dealt_with = payloads.clone();
        std::thread::spawn(move || {
            for line in lines {
                std::thread::sleep(work);
                dealt_with.lock().unwrap().push(line);
            }
        });
        payloads
    }

    /// Returns once the subscriber has all that was published before.
    pub fn catch_up(&self) {
        let mark = fastrand::u64(..).to_string();
        // A subscriber that has only just started may miss the first.
        wait_for("the mark", || {
            self.publish("mark", &mark, false);
            self.texts("mark").contains(&mark).then_some(())
        });
    }

    pub fn publish(&self, topic: &str, payload: &str, retained: bool) {
        let mut publisher = self.client("mosquitto_pub");
        publisher.args(["-t", topic, "-f"]).arg(self.files.write("payload", payload)).args(retained.then_some("-r"));
        assert!(publisher.status().unwrap().success());
    }

    /// It forgets every client and everything that it retained.
    pub fn kill(&mut self) {
        for mut process in self.processes.drain(..).rev() {
            process.kill().ok();
            process.wait().ok();
        }
    }

    /// Each topic and payload so far, which are then forgotten. For while it is not running.
    pub fn take_all(&self) -> Vec<(String, String)> {
        let received = std::fs::read_to_string(self.files.path("received")).unwrap();
        self.files.write("received", "");
        received
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(topic, text)| (topic.into(), text.into()))
            .collect()
    }

    pub fn texts(&self, topic: &str) -> Vec<String> {
        let received = std::fs::read_to_string(self.files.path("received")).unwrap();
        received
            .split_inclusive('\n')
            .filter_map(|line| Some(line.strip_prefix(topic)?.strip_prefix(' ')?.strip_suffix('\n')?.into()))
            .collect()
    }

    pub fn messages(&self, topic: &str) -> Vec<Value> {
        self.texts(topic).iter().map(|text| serde_json::from_str(text).unwrap()).collect()
    }

    /// Returns them as a subscriber should take them, since QoS 1 may repeat a message.
    pub fn first_deliveries(&self, topic: &str) -> Vec<Value> {
        let mut seen = std::collections::BTreeSet::new();
        let mut messages = self.messages(topic);
        messages.retain(|message| seen.insert((message["boot"].to_string(), message["seq"].as_u64())));
        messages
    }

    #[track_caller]
    pub fn wait_for_text(&self, topic: &str, text: &str) {
        wait_for(text, || self.texts(topic).pop().filter(|last| last == text));
    }

    #[track_caller]
    pub fn wait_for_message(&self, topic: &str, is_it: impl Fn(&Value) -> bool) -> Value {
        wait_for(topic, || self.messages(topic).into_iter().find(&is_it))
    }

    pub fn retained(&self, topic: &str) -> String {
        String::from_utf8(
            self.client("mosquitto_sub").args(["-t", topic, "-C", "1", "-N", "-W", "60"]).output().unwrap().stdout,
        )
        .unwrap()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
    }
}
