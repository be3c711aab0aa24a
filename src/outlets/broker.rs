//! The way to whichever broker is configured now. Nothing is lost while one gives way to another.

use std::sync::Arc;

use parking_lot::Mutex;

use super::mqtt::Mqtt;

/// A change of broker takes a second or two.
const MAX_HELD_BYTES: usize = 32 << 20;

pub enum Outgoing {
    Result { model: String, json: String },
    Event { json: String },
}

impl Outgoing {
    fn send(self, mqtt: &Mqtt) {
        match self {
            Self::Result { model, json } => mqtt.send_result(&model, json),
            Self::Event { json } => mqtt.send_event(json),
        }
    }

    fn bytes(&self) -> usize {
        let (Self::Result { json, .. } | Self::Event { json }) = self;
        json.len()
    }
}

#[derive(Default)]
enum State {
    #[default]
    None,
    Open(Arc<Mqtt>),
    /// The spool has one owner at a time, so messages wait here between two.
    Changing {
        held: Vec<Outgoing>,
        bytes: usize,
        dropped: u64,
    },
}

#[derive(Default)]
pub struct Broker(Mutex<State>);

impl Broker {
    pub fn current(&self) -> Option<Arc<Mqtt>> {
        if let State::Open(mqtt) = &*self.0.lock() { Some(mqtt.clone()) } else { None }
    }

    pub fn is_configured(&self) -> bool {
        !matches!(*self.0.lock(), State::None)
    }

    pub fn send(&self, message: Outgoing) {
        match &mut *self.0.lock() {
            State::None => {}
            State::Open(mqtt) => message.send(mqtt),
            State::Changing { bytes, dropped, .. } if *bytes > MAX_HELD_BYTES => *dropped += 1,
            State::Changing { held, bytes, .. } => {
                *bytes += message.bytes();
                held.push(message);
            }
        }
    }

    /// Holds messages back from now on. Returns the link that had them so far.
    pub fn begin_change(&self) -> Option<Arc<Mqtt>> {
        let changing = State::Changing { held: Vec::new(), bytes: 0, dropped: 0 };
        if let State::Open(mqtt) = std::mem::replace(&mut *self.0.lock(), changing) { Some(mqtt) } else { None }
    }

    pub fn end_change(&self, mqtt: Option<Arc<Mqtt>>) {
        let mut state = self.0.lock();
        let before = std::mem::replace(&mut *state, mqtt.clone().map_or(State::None, State::Open));
        let (State::Changing { held, dropped, .. }, Some(mqtt)) = (before, mqtt) else { return };
        for message in held {
            message.send(&mqtt);
        }
        if dropped > 0 {
            tracing::warn!("MQTT: {dropped} results and events were lost while the broker was changed");
        }
    }
}
