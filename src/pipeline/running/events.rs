//! Numbers the events and sends them, on a thread of their own: a snapshot takes longer to encode
//! than a model can wait.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::camera::Captured;
use crate::error::{Context, Result};
use crate::pipeline::messages::{Event, EventMessage, Identity, Report, Sink, TrackEvent};
use crate::vision::{Findings, jpeg_within};

const MOST_QUEUED: usize = 16_384;
const MOST_PICTURES_QUEUED: usize = 8;

pub struct Picture {
    pub captured: Arc<Captured>,
    /// On the JPEG's bytes.
    pub limit: usize,
}

enum Item {
    Event(SystemTime, Box<Event>, Option<Picture>),
    /// Answered when all before it have been sent.
    Flush(SyncSender<()>),
}

pub struct Events {
    queue: SyncSender<Item>,
    pictures_queued: Arc<AtomicUsize>,
    dropped: AtomicU64,
}

impl Events {
    pub fn start(identity: Identity, sink: Sink) -> Result<Self> {
        let (queue, queued) = sync_channel::<Item>(MOST_QUEUED);
        let pictures_queued = Arc::<AtomicUsize>::default();
        let pictures = pictures_queued.clone();
        let thread = std::thread::Builder::new().name("events".into()).spawn(move || {
            let events = queued.iter().filter_map(|item| match item {
                Item::Event(time, event, picture) => Some((time, *event, picture)),
                Item::Flush(done) => done.try_send(()).ok().and(None),
            });
            for (seq, (time, mut event, picture)) in (0..).zip(events) {
                if let (Event::Track(event), Some(picture)) = (&mut event, picture) {
                    attach(event, &picture);
                    pictures.fetch_sub(1, Relaxed);
                }
                sink(Report::Event(EventMessage { header: identity.header("event", time), seq, event }));
            }
        });
        thread.or_fail("cannot start a thread")?;
        Ok(Self { queue, pictures_queued, dropped: AtomicU64::new(0) })
    }

    pub fn publish(&self, event: Event) {
        self.publish_at(SystemTime::now(), event, None);
    }

    pub fn publish_at(&self, time: SystemTime, mut event: Event, mut picture: Option<Picture>) {
        let has_room = |queued| (queued < MOST_PICTURES_QUEUED).then_some(queued + 1);
        if let Event::Track(event) = &mut event
            && picture.take_if(|_| self.pictures_queued.fetch_update(Relaxed, Relaxed, has_room).is_err()).is_some()
        {
            event.snapshot_error = Some("too many events came at once");
        }
        let pictures = usize::from(picture.is_some());
        if self.queue.try_send(Item::Event(time, Box::new(event), picture)).is_err() {
            self.pictures_queued.fetch_sub(pictures, Relaxed);
            if self.dropped.fetch_add(1, Relaxed) == 0 {
                tracing::warn!("events come faster than they can be sent, so some are being dropped");
            }
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    pub fn flush(&self) {
        let (done, wait) = sync_channel(1);
        if self.queue.try_send(Item::Flush(done)).is_ok() {
            wait.recv_timeout(Duration::from_millis(400)).ok();
        }
    }
}

fn attach(event: &mut TrackEvent, picture: &Picture) {
    let subject = Findings::Detections(vec![event.occurrence.detection.clone()]);
    event.snapshot = jpeg_within(&picture.captured.frame, &subject, picture.limit).map(|jpeg| STANDARD.encode(jpeg));
    event.snapshot_error = event.snapshot.is_none().then_some("no picture fits in `snapshot_limit`");
}
