//! Numbers the events and sends them, on a thread of their own: a snapshot takes longer to encode
//! than a model can wait.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, SystemTime};

use crate::camera::Captured;
use crate::error::Result;
use crate::pipeline::messages::{Event, EventMessage, Identity, Report, Sink};
use crate::util::supervisor::Supervisor;
use crate::vision::Shape;

const MAX_QUEUED: usize = 16_384;
const MAX_PICTURES_QUEUED: usize = 8;

pub struct Picture {
    pub captured: Arc<Captured>,
    /// The zone or line that the event is about.
    pub place: Option<Shape>,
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
    pub fn start(identity: Identity, sink: Arc<dyn Sink>, supervisor: &Supervisor) -> Result<Self> {
        let (queue, queued) = sync_channel::<Item>(MAX_QUEUED);
        let pictures_queued = Arc::<AtomicUsize>::default();
        let pictures = pictures_queued.clone();
        supervisor.spawn("events", move || {
            let mut seq = 0;
            for item in queued {
                match item {
                    Item::Flush(done) => drop(done.try_send(())),
                    Item::Event(time, mut event, picture) => {
                        if let (Event::Track(event), Some(picture)) = (&mut *event, picture) {
                            event.attach_snapshot(&picture.captured.frame, picture.place, picture.limit);
                            pictures.fetch_sub(1, Relaxed);
                        }
                        sink.send(Report::Event(EventMessage {
                            header: identity.header("event", time),
                            seq,
                            event: *event,
                        }));
                        seq += 1;
                    }
                }
            }
            Ok(())
        })?;
        Ok(Self { queue, pictures_queued, dropped: AtomicU64::new(0) })
    }

    pub fn publish(&self, event: Event) {
        self.publish_at(SystemTime::now(), event, None);
    }

    pub fn publish_at(&self, time: SystemTime, mut event: Event, mut picture: Option<Picture>) {
        let has_room = |queued| (queued < MAX_PICTURES_QUEUED).then_some(queued + 1);
        if let Event::Track(event) = &mut event
            && picture.is_some()
            && self.pictures_queued.fetch_update(Relaxed, Relaxed, has_room).is_err()
        {
            (picture, event.snapshot_error) = (None, Some("too many events came at once"));
        }
        let has_picture = picture.is_some();
        if self.queue.try_send(Item::Event(time, Box::new(event), picture)).is_err() {
            if has_picture {
                self.pictures_queued.fetch_sub(1, Relaxed);
            }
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
