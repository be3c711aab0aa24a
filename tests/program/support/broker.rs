//! A real Mosquitto on loopback, with a subscriber to everything.

use std::fs::File;
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::{Project, free_port, wait_for};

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
            "listener {} 127.0.0.1\nallow_anonymous {allow_anonymous}\npassword_file passwords\nuser root\n",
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

        let received = File::create(self.files.path("received")).unwrap();
        self.processes.push(self.client("mosquitto_sub").args(["-v", "-t", "#"]).stdout(received).spawn().unwrap());
        assert!(self.client("mosquitto_pub").args(["-r", "-t", "subscribed", "-m", "yes"]).status().unwrap().success());
        self.wait_for_text("subscribed", "yes");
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
        for process in self.processes.iter_mut().rev() {
            process.kill().ok();
            process.wait().ok();
        }
    }
}
