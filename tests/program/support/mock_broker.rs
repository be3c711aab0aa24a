//! A broker with the rules of a hosted one, and a long link.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::mocks::{Link, Tls, serve};

/// What the broker does when a client asks for MQTT 5.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mqtt5 {
    #[default]
    Spoken,
    /// It answers in MQTT 3.1.1 that it has no such version, as Mosquitto 1.4 does.
    Refused,
    HungUpOn,
    /// It does not look at the version.
    AnsweredAsVersion3,
    /// It hangs up on its first client, as a proxy does before the broker behind it has started.
    SpokenOnceStarted,
}

/// It refuses every subscription, and states no limit.
#[derive(Clone, Default)]
pub struct MockBroker {
    pub mqtt_5: Mqtt5,
    /// Publishes beyond this many a second are refused in MQTT 5, and get no answer in MQTT 3.1.1.
    pub quota: Option<u32>,
    /// A payload with this text in it is refused as invalid in MQTT 5, and is hung up on in MQTT 3.1.1.
    pub dislikes: Option<&'static str>,
    /// It hangs up on a publish to a topic that starts with this, as AWS IoT Core does where its policy is silent.
    pub forbids: Option<&'static str>,
    /// Once this is set, it forbids and dislikes nothing.
    pub has_relented: Arc<AtomicBool>,
    /// It answers publishes on this topic in pairs, the later one first.
    pub swaps_answers_on: Option<&'static str>,
    pub answers_after: Duration,
    pub client_ids: Arc<Mutex<Vec<String>>>,
    /// Topics and payloads.
    pub accepted: Arc<Mutex<Vec<(String, String)>>>,
}

const QUOTA_EXCEEDED: u8 = 0x97;
const PAYLOAD_FORMAT_INVALID: u8 = 0x99;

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

    /// Returns whether the client speaks MQTT 5.
    fn greet(&self, link: &mut dyn Link) -> io::Result<bool> {
        let (_, body) = read_packet(link)?;
        let is_5 = body[6] == 5;
        let properties = if is_5 { 1 + usize::from(body[10]) } else { 0 };
        let mut client_ids = self.client_ids.lock().unwrap();
        client_ids.push(split_text(&body[10 + properties..]).0);
        let is_first = client_ids.len() == 1;
        drop(client_ids);
        std::thread::sleep(self.answers_after);
        let hang_up = Err(io::ErrorKind::ConnectionRefused.into());
        match self.mqtt_5 {
            _ if !is_5 => link.write_all(&[0x20, 2, 0, 0])?,
            Mqtt5::Refused => return link.write_all(&[0x20, 2, 0, 1]).and(hang_up),
            Mqtt5::AnsweredAsVersion3 => link.write_all(&[0x20, 2, 0, 0])?,
            Mqtt5::HungUpOn => return hang_up,
            Mqtt5::SpokenOnceStarted if is_first => return hang_up,
            _ => link.write_all(&[0x20, 3, 0, 0, 0])?,
        }
        Ok(is_5)
    }

    fn talk(&self, link: &mut dyn Link) -> io::Result<()> {
        let is_5 = self.greet(link)?;
        let mut second_began = Instant::now();
        let mut in_second = 0;
        let mut swappable = 0;
        let mut held_answer = Vec::new();
        loop {
            let (kind, body) = read_packet(link)?;
            match kind >> 4 {
                3 => {
                    if second_began.elapsed() >= Duration::from_secs(1) {
                        second_began = Instant::now();
                        in_second = 0;
                    }
                    in_second += 1;
                    let is_within_quota = self.quota.is_none_or(|quota| in_second <= quota);
                    let answer = self.answer(kind, &body, is_5, is_within_quota)?;
                    let is_swappable = self.swaps_answers_on == Some(&split_text(&body).0);
                    swappable += u32::from(is_swappable);
                    // The first on a topic comes alone.
                    if is_swappable && swappable.is_multiple_of(2) {
                        held_answer = answer;
                    } else {
                        link.write_all(&[answer, std::mem::take(&mut held_answer)].concat())?;
                    }
                }
                8 if is_5 => link.write_all(&[0x90, 4, body[0], body[1], 0, 0x87])?,
                8 => link.write_all(&[0x90, 3, body[0], body[1], 0x80])?,
                12 => link.write_all(&[0xd0, 0])?,
                _ => {}
            }
        }
    }

    fn answer(&self, kind: u8, body: &[u8], is_5: bool, is_within_quota: bool) -> io::Result<Vec<u8>> {
        let (topic, rest) = split_text(body);
        let (id, rest) = rest.split_at(if kind & 0b110 == 0 { 0 } else { 2 });
        // In MQTT 5 an empty list of properties comes first.
        let payload = String::from_utf8_lossy(&rest[usize::from(is_5)..]);
        let is_strict = !self.has_relented.load(Ordering::Relaxed);
        let is_disliked = is_strict && self.dislikes.is_some_and(|text| payload.contains(text));
        let is_forbidden = is_strict && self.forbids.is_some_and(|start| topic.starts_with(start));
        if is_forbidden || is_disliked && !is_5 {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let refusal = match is_within_quota {
            false => Some(QUOTA_EXCEEDED),
            true if is_disliked => Some(PAYLOAD_FORMAT_INVALID),
            true => None,
        };
        if refusal.is_none() {
            self.accepted.lock().unwrap().push((topic, payload.into()));
        }
        Ok(match refusal {
            _ if id.is_empty() => Vec::new(),
            None => [&[0x40, 2], id].concat(),
            Some(code) if is_5 => [&[0x40, 3], id, &[code]].concat(),
            Some(_) => Vec::new(),
        })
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
