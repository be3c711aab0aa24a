//! An appliance's HTTP side.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::wait_for;

/// On a port that the kernel chooses.
pub const HTTP: &str = "[http]\nlisten = '127.0.0.1:0'\n";

/// Its address.
pub struct Site(pub String);

/// A wait that times out says only what it has not seen. This adds what it has.
struct ShownOnPanic(Value);

impl Drop for ShownOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the last status was {}", self.0);
        }
    }
}

impl Site {
    /// Returns the status and the body. `headers` are whole lines.
    pub fn ask(&self, path: &str, headers: &str) -> (u16, Vec<u8>) {
        Self::answer(self.send("GET", path, headers))
    }

    fn send(&self, method: &str, path: &str, headers: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.0).unwrap();
        let host = if headers.contains("Host:") { String::new() } else { format!("Host: {}\r\n", self.0) };
        let head = format!("{method} {path} HTTP/1.1\r\n{host}Connection: close\r\n{headers}\r\n");
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    pub fn answer(mut stream: TcpStream) -> (u16, Vec<u8>) {
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        let body = answer.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4;
        (std::str::from_utf8(&answer[9..12]).unwrap().parse().unwrap(), answer[body..].into())
    }

    /// Sends the whole body before it reads anything, as most clients do.
    pub fn send_post(&self, path: &str, headers: &str, body: &[u8]) -> TcpStream {
        let mut stream = self.send("POST", path, &format!("{headers}Content-Length: {}\r\n", body.len()));
        stream.write_all(body).unwrap();
        stream
    }

    pub fn json_answer(stream: TcpStream) -> (u16, Value) {
        let (status, body) = Self::answer(stream);
        (status, serde_json::from_slice(&body).unwrap())
    }

    pub fn post(&self, path: &str, headers: &str, body: &[u8]) -> (u16, Value) {
        Self::json_answer(self.send_post(path, headers, body))
    }

    pub fn text(&self, path: &str) -> String {
        let (status, body) = self.ask(path, "");
        assert_eq!(status, 200, "{path}");
        String::from_utf8(body).unwrap()
    }

    #[track_caller]
    pub fn picture(&self, camera: &str) -> image::RgbImage {
        let ask =
            || Some(self.ask(&format!("/cameras/{camera}/snapshot.jpg"), "")).filter(|(status, _)| *status == 200);
        image::load_from_memory(&wait_for("a picture", ask).1).unwrap().into_rgb8()
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.text("/api/status")).unwrap()
    }

    #[track_caller]
    pub fn wait_for_status(&self, what: &str, is_it: impl Fn(&Value) -> bool) -> Value {
        let mut latest = ShownOnPanic(Value::Null);
        wait_for(what, || {
            latest.0 = self.status();
            Some(latest.0.clone()).filter(&is_it)
        })
    }
}
