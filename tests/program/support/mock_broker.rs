//! A broker with the rules of a hosted one, and a long link.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::mocks::{Link, Tls, serve};

/// It refuses every subscription.
#[derive(Clone, Default)]
pub struct MockBroker {
    /// Publishes beyond this many a second are discarded with no acknowledgement, as AWS IoT Core does.
    pub quota: Option<u32>,
    /// So is a payload with this text in it.
    pub ignores: Option<&'static str>,
    /// It hangs up on a publish to a topic that starts with this, as AWS IoT Core does where its policy is silent.
    pub forbids: Option<&'static str>,
    pub answers_after: Duration,
    pub client_ids: Arc<Mutex<Vec<String>>>,
    /// Topics and payloads.
    pub accepted: Arc<Mutex<Vec<(String, String)>>>,
}

/// Returns its first byte and its body.
fn read_packet(link: &mut dyn Link) -> io::Result<(u8, Vec<u8>)> {
    let mut next_byte = || {
        let mut byte = [0];
        link.read_exact(&mut byte).map(|()| byte[0])
    };
    let (kind, mut length) = (next_byte()?, 0);
    for shift in [0, 7, 14, 21] {
        let byte = next_byte()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    let mut body = vec![0; length];
    link.read_exact(&mut body).map(|()| (kind, body))
}

/// Returns the text that `bytes` start with, and the rest.
fn split_text(bytes: &[u8]) -> (String, &[u8]) {
    let (text, rest) = bytes[2..].split_at(u16::from_be_bytes([bytes[0], bytes[1]]).into());
    (String::from_utf8_lossy(text).into(), rest)
}

impl MockBroker {
    /// Returns the port.
    pub fn start(&self, tls: Tls) -> u16 {
        let broker = self.clone();
        serve(tls, move |link| broker.talk(link))
    }

    pub fn payloads(&self, topic: &str) -> Vec<String> {
        let accepted = self.accepted.lock().unwrap();
        accepted.iter().filter(|(own, _)| own == topic).map(|(_, payload)| payload.clone()).collect()
    }

    fn talk(&self, link: &mut dyn Link) -> io::Result<()> {
        let (mut second_began, mut in_second) = (Instant::now(), 0);
        loop {
            let (kind, body) = read_packet(link)?;
            match kind >> 4 {
                1 => {
                    self.client_ids.lock().unwrap().push(split_text(&body[10..]).0);
                    std::thread::sleep(self.answers_after);
                    link.write_all(&[0x20, 2, 0, 0])?;
                }
                3 => {
                    if second_began.elapsed() >= Duration::from_secs(1) {
                        (second_began, in_second) = (Instant::now(), 0);
                    }
                    in_second += 1;
                    if self.quota.is_none_or(|quota| in_second <= quota) {
                        self.accept(kind, &body, link)?;
                    }
                }
                8 => link.write_all(&[0x90, 3, body[0], body[1], 0x80])?,
                12 => link.write_all(&[0xd0, 0])?,
                _ => {}
            }
        }
    }

    fn accept(&self, kind: u8, body: &[u8], link: &mut dyn Link) -> io::Result<()> {
        let (topic, rest) = split_text(body);
        if self.forbids.is_some_and(|start| topic.starts_with(start)) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let (id, payload) = rest.split_at(if kind & 0b110 == 0 { 0 } else { 2 });
        let payload = String::from_utf8_lossy(payload);
        if self.ignores.is_some_and(|text| payload.contains(text)) {
            return Ok(());
        }
        self.accepted.lock().unwrap().push((topic, payload.into()));
        if id.is_empty() { Ok(()) } else { link.write_all(&[&[0x40, 2], id].concat()) }
    }
}

/// Holds up what a server sends back. Returns its port, and the most bytes that it has held at once.
pub fn delaying_proxy(to: u16, delay: Duration) -> (u16, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, most_held) = (listener.local_addr().unwrap().port(), Arc::<AtomicUsize>::default());
    let most = most_held.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect(("127.0.0.1", to)).unwrap();
            let (mut from_client, mut to_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || {
                io::copy(&mut from_client, &mut to_server).and(to_server.shutdown(Shutdown::Both))
            });
            let (line, end_of_line) = channel::<(Instant, Vec<u8>)>();
            let held = Arc::<AtomicUsize>::default();
            let (most, entering) = (most.clone(), held.clone());
            std::thread::spawn(move || {
                let mut bytes = [0; 4096];
                while let Ok(count @ 1..) = server.read(&mut bytes) {
                    most.fetch_max(entering.fetch_add(count, Ordering::Relaxed) + count, Ordering::Relaxed);
                    line.send((Instant::now() + delay, bytes[..count].into())).ok();
                }
            });
            std::thread::spawn(move || {
                for (due, bytes) in end_of_line {
                    std::thread::sleep(due.saturating_duration_since(Instant::now()));
                    held.fetch_sub(bytes.len(), Ordering::Relaxed);
                    client.write_all(&bytes).ok();
                }
            });
        }
    });
    (port, most_held)
}
