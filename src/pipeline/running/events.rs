//! Numbers the events and sends them to the sink, on a thread of their own, since a snapshot takes longer to
//! encode than a model can wait. When it falls behind, it gives up snapshots before any event.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::camera::Stamp;
use crate::pipeline::messages::{Event, Identity, PendingEvent, Report, Sink};
use crate::util::stop::Stop;
use crate::util::wall_clock;
use crate::vision::PrivacyMask;

const MAX_EVENTS: u64 = 16_384;
/// The number of frames that may be held for snapshots. Alerts may use a few more.
const MAX_FRAMES: usize = 8;
const MAX_FRAMES_FOR_ALERTS: usize = 12;
/// An event that has waited this long goes without its snapshot, so that those behind it are not delayed further. An
/// alert keeps its picture unless the appliance is stopping.
const MAX_SNAPSHOT_WAIT: Duration = Duration::from_secs(2);

/// The events of one result, or a single event of another kind.
pub struct EventBatch {
    pub events: Vec<PendingEvent>,
    /// A recording waits for room before each frame, so none of its events or snapshots is given up.
    pub is_from_recording: bool,
}

impl EventBatch {
    fn frame_count(&self) -> usize {
        self.events.iter().filter_map(PendingEvent::frame).map(Arc::as_ptr).collect::<BTreeSet<_>>().len()
    }
}

fn has_alert_picture(event: &PendingEvent) -> bool {
    event.snapshot.as_ref().is_some_and(|request| request.is_for_alert)
}

#[derive(Default)]
struct State {
    batches: VecDeque<(EventBatch, Instant)>,
    /// This includes the frame of the batch that is being sent.
    frames_held: usize,
    /// These three count events from the start.
    accepted: u64,
    sent: u64,
    dropped: u64,
    is_closed: bool,
}

impl State {
    fn unsent(&self) -> u64 {
        self.accepted - self.sent
    }
}

#[derive(Default)]
pub struct EventQueue {
    state: Mutex<State>,
    changed: Condvar,
}

impl EventQueue {
    pub fn publish(&self, event: Event) {
        let events = vec![PendingEvent { time: wall_clock::now(), event, snapshot: None }];
        self.publish_batch(EventBatch { events, is_from_recording: false });
    }

    /// This never waits.
    pub fn publish_batch(&self, mut batch: EventBatch) {
        let count = batch.events.len() as u64;
        if count == 0 {
            return;
        }
        let mut state = self.state.lock();
        if !batch.is_from_recording && state.unsent() + count > MAX_EVENTS {
            if state.dropped == 0 {
                tracing::warn!("events come faster than they can be sent, so some are being dropped");
            }
            state.dropped += count;
            return;
        }
        for event in &mut batch.events {
            let max_frames = if has_alert_picture(event) { MAX_FRAMES_FOR_ALERTS } else { MAX_FRAMES };
            if !batch.is_from_recording && state.frames_held >= max_frames {
                event.give_up_snapshot("too many events came at once");
            }
        }
        state.frames_held += batch.frame_count();
        state.accepted += count;
        state.batches.push_back((batch, Instant::now()));
        self.changed.notify_all();
    }

    /// This is the whole work of the events' thread. It returns once the queue has been closed and is empty.
    pub fn send_all(
        &self,
        identity: &Identity,
        sink: &dyn Sink,
        stop: &Stop,
        mask_for: impl Fn(&str, Stamp) -> Option<PrivacyMask>,
    ) {
        let mut seq = 0;
        while let Some((batch, queued_at)) = self.next_batch() {
            let frame_count = batch.frame_count();
            for mut event in batch.events {
                if batch.is_from_recording {
                    // A live camera's events must not wait behind it. The recording itself still waits for the sink.
                    stop.wait_for(|timeout| self.has_live_events() || sink.wait_for_room(timeout));
                }
                if queued_at.elapsed() > MAX_SNAPSHOT_WAIT {
                    if stop.is_requested() {
                        event.give_up_snapshot("the appliance was stopping");
                    } else if !batch.is_from_recording && !has_alert_picture(&event) {
                        event.give_up_snapshot("too many events came at once");
                    }
                }
                sink.send(Report::Event(event.into_message(identity, seq, &mask_for)));
                seq += 1;
                self.state.lock().sent = seq;
            }
            self.state.lock().frames_held -= frame_count;
            self.changed.notify_all();
        }
    }

    fn has_live_events(&self) -> bool {
        self.state.lock().batches.iter().any(|(batch, _)| !batch.is_from_recording)
    }

    fn next_batch(&self) -> Option<(EventBatch, Instant)> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.batches.is_empty() && !state.is_closed);
        state.batches.pop_front()
    }

    /// Returns whether a recording may go on. It leaves half of the room to live cameras.
    pub fn wait_for_room(&self, timeout: Duration) -> bool {
        let is_full = |state: &mut State| state.unsent() >= MAX_EVENTS / 2 || state.frames_held >= MAX_FRAMES / 2;
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, is_full, timeout);
        !is_full(&mut state)
    }

    /// Waits until the events that have been published so far have been sent, or for `stop`.
    pub fn flush(&self, stop: &Stop) {
        let published = self.state.lock().accepted;
        stop.wait_for(|timeout| {
            let mut state = self.state.lock();
            self.changed.wait_while_for(&mut state, |state| state.sent < published, timeout);
            state.sent >= published
        });
    }

    /// Ends the thread after the last event. Returns how many of those published so far are unsent at the deadline.
    pub fn close(&self, deadline: Instant) -> u64 {
        let mut state = self.state.lock();
        let published = state.accepted;
        state.is_closed = true;
        self.changed.notify_all();
        self.changed.wait_while_until(&mut state, |state| state.sent < published, deadline);
        published.saturating_sub(state.sent)
    }

    pub fn dropped(&self) -> u64 {
        self.state.lock().dropped
    }
}
