//! The messages that never wait behind the backlog, and are not spooled.

use std::collections::{BTreeMap, VecDeque};

use crate::outlets::outbox::Message;

const MAX_REPLIES: usize = 64;
const MAX_DISCOVERY: usize = 1024;

#[derive(Default)]
pub struct Notices {
    /// The parts of one reading.
    telemetry: VecDeque<Message>,
    /// That reading's first part has been taken.
    is_telemetry_begun: bool,
    replies: VecDeque<Message>,
    /// The latest picture of each alert, by its topic.
    pictures: BTreeMap<String, Message>,
    /// Home Assistant's, to be sent in order.
    discovery: VecDeque<Message>,
    /// The last on each topic of discovery, which a broker may forget.
    retained: BTreeMap<String, Message>,
}

impl Notices {
    /// Only the newest reading is worth sending, but one that is on its way is finished.
    pub fn set_telemetry(&mut self, parts: impl Iterator<Item = Message>) {
        if !self.is_telemetry_begun {
            self.telemetry = parts.collect();
        }
    }

    pub fn add_reply(&mut self, reply: Message) {
        self.replies.truncate(MAX_REPLIES - 1);
        self.replies.push_back(reply);
    }

    pub fn set_picture(&mut self, picture: Message) {
        self.pictures.insert(picture.topic.clone(), picture);
    }

    /// An empty message clears its topic.
    pub fn add_discovery(&mut self, message: Message) {
        if message.payload.is_empty() {
            self.retained.remove(&message.topic);
        } else {
            self.retained.insert(message.topic.clone(), message.clone());
        }
        self.discovery.truncate(MAX_DISCOVERY - 1);
        self.discovery.push_back(message);
    }

    pub fn start_connection(&mut self) {
        self.telemetry.clear();
        self.is_telemetry_begun = false;
        for message in self.retained.values() {
            if !self.discovery.contains(message) {
                self.discovery.push_back(message.clone());
            }
        }
    }

    pub fn next_discovery(&mut self) -> Option<Message> {
        self.discovery.pop_front()
    }

    /// A picture is sent as a reply is: once, and ahead of the backlog.
    pub fn next_reply(&mut self) -> Option<Message> {
        self.replies.pop_front().or_else(|| Some(self.pictures.pop_first()?.1))
    }

    pub fn next_telemetry(&mut self) -> Option<Message> {
        let part = self.telemetry.pop_front();
        self.is_telemetry_begun = !self.telemetry.is_empty();
        part
    }
}
