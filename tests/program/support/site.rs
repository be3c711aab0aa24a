//! An appliance's HTTP side.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::wait_for;

/// On a port that the kernel chooses.
pub const HTTP: &str = "[http]\nlisten = '127.0.0.1:0'\n";

/// Its address.
pub struct Site(pub String);

impl Site {
    /// Returns the status and the body. `headers` are whole lines.
    pub fn ask(&self, path: &str, headers: &str) -> (u16, Vec<u8>) {
        let (mut stream, mut answer) = (TcpStream::connect(&self.0).unwrap(), Vec::new());
        let host = if headers.contains("Host:") { String::new() } else { format!("Host: {}\r\n", self.0) };
        stream
            .write_all(format!("GET {path} HTTP/1.1\r\n{host}Connection: close\r\n{headers}\r\n").as_bytes())
            .unwrap();
        stream.read_to_end(&mut answer).unwrap();
        let body = answer.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4;
        (std::str::from_utf8(&answer[9..12]).unwrap().parse().unwrap(), answer[body..].into())
    }

    pub fn text(&self, path: &str) -> String {
        let (status, body) = self.ask(path, "");
        assert_eq!(status, 200, "{path}");
        String::from_utf8(body).unwrap()
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.text("/api/status")).unwrap()
    }

    #[track_caller]
    pub fn wait_for_status(&self, what: &str, is_it: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || Some(self.status()).filter(&is_it))
    }
}
