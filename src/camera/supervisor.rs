//! Keeps one camera delivering: whatever is absent, ends or stalls is opened again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::gate::Gate;
use super::status::{CameraState, CameraStatus};
use super::{CameraSettings, Captured, Read, Source, v4l2};
use crate::backoff::Backoff;
use crate::error::{Result, fail};
use crate::stop::Stop;

/// Healthy IP cameras pause for half a second now and then.
const STALL: Duration = Duration::from_secs(5);
/// A stream shows nothing until its next key frame, which can be this far off.
const FIRST_PICTURE_PATIENCE: Duration = Duration::from_secs(12);
/// A camera that is just starting can swallow a request, so the first wait for an answer is short.
/// A relay that has to reach its own camera first gets the long one on the next attempt.
const ANSWER_WITHIN: [Duration; 2] = [Duration::from_millis(2500), Duration::from_secs(8)];
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub enum CameraHealth {
    Lost(String),
    Back,
}

pub trait Consumer: Send + Sync {
    /// Whether any model would use a frame that arrives now. If not, that frame is skipped.
    fn wants_frame(&self) -> bool;
    /// Returns once every model has taken the last frame, or on a stop.
    fn wait_until_taken(&self);
    fn deliver(&self, captured: Captured);
    fn health(&self, change: CameraHealth);
}

/// Runs until `stop`.
pub fn supervise(settings: &CameraSettings, status: &Mutex<CameraStatus>, consumer: &Arc<dyn Consumer>, stop: &Stop) {
    let mut settings = settings.clone();
    let mut backoff = Backoff::up_to(LONGEST_PAUSE);
    let mut is_patient = false;
    loop {
        if let Source::V4l2(path) = &mut settings.source
            && let Some(stable) = v4l2::stable_path(path)
        {
            *path = stable;
        }
        let (started, answer_within) = (Instant::now(), ANSWER_WITHIN[usize::from(is_patient)]);
        let Err(error) = deliver_frames(&settings, answer_within, status, consumer, stop) else { return };
        let cause = error.about(&settings.source).to_string();
        let (was, last_cause) = status.lock().lose(&cause);
        is_patient = !is_patient && was != CameraState::Running && started.elapsed() >= answer_within;
        // A camera can be away for weeks, and the log is on flash.
        if last_cause.as_ref() != Some(&cause) {
            tracing::warn!(
                "camera {}: {}. It will be tried again until it works",
                settings.name,
                cause.trim_end_matches('.')
            );
        }
        if was != CameraState::Lost {
            consumer.health(CameraHealth::Lost(cause));
        }
        if !stop.sleep(backoff.after_attempt(was == CameraState::Running)) {
            return;
        }
    }
}

fn deliver_frames(
    settings: &CameraSettings,
    answer_within: Duration,
    status: &Mutex<CameraStatus>,
    consumer: &Arc<dyn Consumer>,
    stop: &Stop,
) -> Result<()> {
    let gate = Gate::new(consumer.clone());
    let mut reader = settings.open(gate.clone(), answer_within)?;
    let (mut heard, mut patience) = (Instant::now(), FIRST_PICTURE_PATIENCE);
    let (mut size, mut has_complained) = (None, false);
    while !stop.is_requested() {
        let read = reader.read(stop)?;
        let (skipped, dropped) = gate.take_counts();
        status.lock().count_unseen(skipped, dropped);
        if skipped > 0 || matches!(read, Read::Early | Read::Frame(..)) {
            heard = Instant::now();
        }
        match read {
            Read::Frame(frame, mut at) => {
                if settings.on_demand {
                    consumer.wait_until_taken();
                    (at, heard) = (Instant::now(), Instant::now());
                }
                let frame = frame.rotated(settings.rotation);
                let (was, number) = status.lock().count_frame(frame.size());
                if size.replace(frame.size()) != size {
                    let ([width, height], mode) =
                        (frame.size(), reader.describe().map_or(String::new(), |mode| format!(", {mode},")));
                    tracing::info!("camera {}: {width} × {height}{mode} from {}", settings.name, settings.source);
                }
                if was == CameraState::Lost {
                    consumer.health(CameraHealth::Back);
                }
                gate.mark_proven();
                patience = STALL;
                consumer.deliver(Captured::new(number, frame, at));
            }
            Read::Damaged(cause) => {
                status.lock().dropped += 1;
                if !std::mem::replace(&mut has_complained, true) {
                    tracing::warn!(
                        "camera {}: skipping a damaged frame, and counting any more in telemetry: {cause}",
                        settings.name
                    );
                }
            }
            Read::Early | Read::Nothing => {}
        }
        if heard.elapsed() > patience {
            fail!("it has sent no picture for {} s", patience.as_secs());
        }
    }
    Ok(())
}
