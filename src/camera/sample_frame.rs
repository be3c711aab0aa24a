//! One frame from a camera that is not running yet.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::captured::Captured;
use super::consumer::{CameraHealth, Consumer};
use super::gstreamer::reads_a_pipe;
use super::picture::read_picture;
use super::recording::Recording;
use super::source::{CameraSettings, Source};
use super::status::CameraStatus;
use super::supervisor::{FIRST_FRAME_TIMEOUT, supervise};
use crate::error::{Context, Error, Result, refuse};
use crate::util::stop::Stop;
use crate::vision::Frame;

/// A camera's first frames are dark until it has set its exposure, and a video may fade in.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// Opens the source, and closes it again. A source whose frames can be read only once is refused.
pub fn sample_frame(settings: &CameraSettings) -> Result<Frame> {
    match &settings.source {
        Source::Picture(path) => Ok(read_picture(path, settings.size)?.rotated(settings.rotation.unwrap_or_default())),
        Source::Sequence(_) | Source::Folder(_) => frame_of_recording(settings, Duration::ZERO),
        Source::Video(_) => frame_of_recording(settings, SETTLING_TIME),
        Source::Pushed => refuse!("its frames are pushed only once the models run"),
        Source::Pipe(_) => refuse!("a pipe can be read only once"),
        Source::Pipeline(description) if reads_a_pipe(description) => refuse!("a pipe can be read only once"),
        _ => frame_of_live_source(settings),
    }
}

fn frame_of_recording(settings: &CameraSettings, wanted: Duration) -> Result<Frame> {
    let mut recording = Recording::open(settings)?;
    let mut last = None;
    while let Some(captured) = recording.next_frame()? {
        last = Some(captured.frame.detached());
        if captured.stamp.position.is_none_or(|position| position.from_start >= wanted) {
            break;
        }
    }
    last.ok_or_else(|| Error::refusal("it has no frame"))
}

struct Received {
    frame: Result<Frame>,
    deadline: Instant,
}

struct Receiver {
    received: Mutex<Received>,
    changed: Condvar,
    /// A second attempt can succeed where the first has failed, as with an RTSP camera that refuses TCP.
    time_after_loss: Duration,
}

impl Consumer for Receiver {
    fn wants_frame(&self) -> bool {
        true
    }

    fn wait_until_taken(&self) {}

    fn deliver(&self, captured: Captured) {
        let mut received = self.received.lock();
        if received.frame.is_err() {
            received.deadline = Instant::now() + SETTLING_TIME;
        }
        received.frame = Ok(captured.frame.detached());
        self.changed.notify_all();
    }

    fn health(&self, change: CameraHealth) {
        let mut received = self.received.lock();
        if let (CameraHealth::Lost(cause), Err(_)) = (change, &received.frame) {
            received.frame = Err(Error::failure(cause));
            received.deadline = received.deadline.min(Instant::now() + self.time_after_loss);
            self.changed.notify_all();
        }
    }
}

fn frame_of_live_source(settings: &CameraSettings) -> Result<Frame> {
    let received =
        Received { frame: Err(Error::failure("none came in time")), deadline: Instant::now() + FIRST_FRAME_TIMEOUT };
    let time_after_loss = if settings.source.address().is_some() { FIRST_FRAME_TIMEOUT } else { SETTLING_TIME };
    let receiver = Arc::new(Receiver { received: Mutex::new(received), changed: Condvar::new(), time_after_loss });
    let consumer: Arc<dyn Consumer> = receiver.clone();
    // Without a state folder, nothing that happens here counts as one of the camera's restarts.
    let settings = CameraSettings { state_folder: None, ..settings.clone() };
    let stop = Stop::default();
    std::thread::scope(|scope| {
        let read = || supervise(&settings, &Mutex::new(CameraStatus::default()), &consumer, &stop);
        let thread = std::thread::Builder::new().name(format!("camera {}", settings.name));
        thread.spawn_scoped(scope, read).or_fail("cannot start a thread")?;
        let mut received = receiver.received.lock();
        while Instant::now() < received.deadline {
            let deadline = received.deadline;
            receiver.changed.wait_until(&mut received, deadline);
        }
        stop.request();
        received.frame.clone()
    })
}
