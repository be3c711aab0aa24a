//! Keeps one camera delivering: whatever is absent, ends or stalls is opened again. Nothing here
//! calls into a driver or GStreamer, so a loss is always reported.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::attempt::{Attempt, Update, stuck_threads_of};
use super::captured::Captured;
use super::consumer::{CameraHealth, Consumer};
use super::gate::Gate;
use super::open::open;
use super::reader::{Opening, Quirks, Read};
use super::restarts::{DaemonRun, FORGIVEN_AFTER, Restarts};
use super::source::{CameraSettings, Source};
use super::status::{CameraState, CameraStatus};
use super::v4l2;
use crate::error::{Error, Result, fail};
use crate::util::backoff::Backoff;
use crate::util::stop::Stop;

/// A stream shows nothing until its next key frame, which can be this far off.
const FIRST_PICTURE_WITHIN: Duration = Duration::from_secs(12);
/// A camera that is just starting can swallow a request, so the first wait for an answer is short.
const QUICK_ANSWER: Duration = Duration::from_millis(2500);
/// A relay that has to reach its own camera first gets this on the next attempt.
const SLOW_ANSWER: Duration = Duration::from_secs(8);
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// With this many attempts that cannot be closed, no other is made.
const MAX_STUCK: usize = 3;
/// Argus gets this many attempts in a row to recover by itself.
const ARGUS_ATTEMPTS: u32 = 3;
const ARGUS_SOCKET: &str = "/tmp/argus_socket";

/// Runs until `stop`, or the end of a file that does not loop. An error means that only a new
/// process can bring the camera back.
pub fn supervise(
    settings: &CameraSettings,
    status: &Mutex<CameraStatus>,
    consumer: &Arc<dyn Consumer>,
    stop: &Stop,
) -> Result<()> {
    let supervisor = Supervisor {
        settings: settings.clone(),
        status,
        consumer,
        stop,
        quirks: Arc::default(),
        restarts: Restarts::of(settings),
        argus_at_start: DaemonRun::behind(Path::new(ARGUS_SOCKET)),
        has_worked: false,
        failures_in_a_row: 0,
        answer_within: QUICK_ANSWER,
        has_announced_exit: false,
    };
    supervisor.run()
}

struct Supervisor<'a> {
    settings: CameraSettings,
    status: &'a Mutex<CameraStatus>,
    consumer: &'a Arc<dyn Consumer>,
    stop: &'a Stop,
    quirks: Arc<Quirks>,
    restarts: Restarts,
    argus_at_start: Option<DaemonRun>,
    has_worked: bool,
    /// Attempts that gave no frame.
    failures_in_a_row: u32,
    answer_within: Duration,
    /// The log has been told of an exit that has to wait.
    has_announced_exit: bool,
}

enum Outcome {
    Stopped,
    Ended,
    Lost(Error),
    Panicked,
}

impl Supervisor<'_> {
    fn run(mut self) -> Result<()> {
        let mut backoff = Backoff::up_to(MAX_PAUSE);
        loop {
            if stuck_threads_of(&self.settings.source) >= MAX_STUCK {
                self.report_loss(&Error::failure(format!("{MAX_STUCK} attempts to read it are stuck")));
            } else if self.attempt()?.is_break() {
                return Ok(());
            }
            if !self.stop.sleep(backoff.after_attempt(self.failures_in_a_row == 0)) {
                return Ok(());
            }
            self.exit_if_that_helps()?;
        }
    }

    fn attempt(&mut self) -> Result<ControlFlow<()>> {
        if let Source::V4l2(path) = &mut self.settings.source
            && let Some(stable) = v4l2::stable_path(path)
        {
            *path = stable;
        }
        let opening = Arc::new(Opening {
            settings: self.settings.clone(),
            gate: Arc::new(Gate::new(self.consumer)),
            quirks: self.quirks.clone(),
            nvmm_importer: self.consumer.nvmm_importer(),
            answer_within: self.answer_within,
        });
        let (attempt, started) = (Attempt::start(&opening, open)?, Instant::now());
        let next = match self.deliver_frames(&attempt, &opening.gate) {
            Outcome::Panicked => fail!("its reading thread panicked"),
            Outcome::Stopped => ControlFlow::Break(()),
            Outcome::Ended => self.end(),
            // To open it again would count its first part twice.
            Outcome::Lost(error) if !self.settings.loops => {
                self.report_loss(&error);
                self.end()
            }
            Outcome::Lost(error) => {
                self.report_loss(&error);
                self.learn_from_loss(opening.gate.is_proven(), started.elapsed());
                ControlFlow::Continue(())
            }
        };
        attempt.close();
        Ok(next)
    }

    fn end(&self) -> ControlFlow<()> {
        tracing::info!("camera {} has ended", self.settings.name);
        self.consumer.health(CameraHealth::Ended);
        self.status.lock().end();
        ControlFlow::Break(())
    }

    fn deliver_frames(&mut self, attempt: &Attempt, gate: &Gate) -> Outcome {
        let (started, mut heard) = (Instant::now(), Instant::now());
        // A camera that is set to be slow is not lost between its frames.
        let three_frames = Duration::from_secs_f64(3.0 / self.settings.asked_mode().fps);
        let mut timeout = FIRST_PICTURE_WITHIN.max(three_frames);
        let (mut negotiated, mut size, mut damage) = (String::new(), None, None);
        let mut has_complained = false;
        while !self.stop.is_requested() {
            let read = match attempt.next() {
                Some(Update::Read(read)) => read,
                Some(Update::Negotiated { description, max_silence }) => {
                    negotiated = description.map_or(String::new(), |description| format!(", {description},"));
                    timeout = max_silence.max(three_frames);
                    continue;
                }
                Some(Update::Failed(error)) => return Outcome::Lost(error),
                None => return Outcome::Panicked,
            };
            let unseen = gate.take_unseen();
            self.status.lock().count_unseen(&unseen);
            if unseen.skipped > 0 {
                heard = Instant::now();
            }
            match read {
                Read::Frame { frame, mut captured_at, position } => {
                    if self.settings.on_demand {
                        self.consumer.wait_until_taken();
                        captured_at = Instant::now();
                    }
                    let frame = frame.rotated(self.settings.rotation.unwrap_or_default());
                    if size != Some(frame.size()) {
                        size = Some(frame.size());
                        let ([width, height], CameraSettings { name, source, .. }) = (frame.size(), &self.settings);
                        tracing::info!("camera {name}: {width} × {height}{negotiated} from {source}");
                    }
                    let (is_back, number) = self.status.lock().count_frame(frame.size());
                    if is_back {
                        self.consumer.health(CameraHealth::Back);
                    }
                    gate.mark_proven();
                    self.consumer.deliver(Captured::new(number, frame, captured_at).with_position(position));
                    (heard, damage) = (Instant::now(), None);
                    if started.elapsed() > FORGIVEN_AFTER {
                        self.restarts.forgive();
                    }
                }
                Read::Damaged(cause) => {
                    self.status.lock().dropped += 1;
                    if !has_complained {
                        has_complained = true;
                        tracing::warn!(
                            "camera {}: skipping a damaged frame, and counting any more in telemetry: {cause}",
                            self.settings.name
                        );
                    }
                    damage = Some(cause);
                }
                Read::Ended if size.is_none() => {
                    return Outcome::Lost(Error::failure("none of its frames can be read"));
                }
                Read::Ended => {
                    if self.settings.on_demand {
                        self.consumer.wait_until_taken();
                    }
                    return Outcome::Ended;
                }
                Read::Early => heard = Instant::now(),
                Read::Nothing => {}
            }
            if heard.elapsed() > timeout {
                return Outcome::Lost(self.explain_silence(timeout, damage));
            }
        }
        Outcome::Stopped
    }

    fn explain_silence(&self, timeout: Duration, damage: Option<String>) -> Error {
        let seconds = timeout.as_secs();
        let silence = Error::failure(format!("it has sent no picture for {seconds} s"));
        match (damage, &self.settings.source) {
            (Some(cause), _) => Error::failure(format!("it has sent only damaged pictures for {seconds} s: {cause}")),
            (None, Source::Pipe(_)) => silence.with_remedy("Check that a program writes a video into this pipe"),
            (None, _) => silence,
        }
    }

    fn report_loss(&self, error: &Error) {
        let cause = error.clone().about(&self.settings.source).to_string();
        let (was, last_cause) = self.status.lock().lose(&cause);
        if was != CameraState::Lost {
            self.consumer.health(CameraHealth::Lost(cause.clone()));
        }
        // A camera can be away for weeks, and the log is on flash.
        if last_cause.as_ref() != Some(&cause) {
            let (name, cause) = (&self.settings.name, cause.trim_end_matches('.'));
            let outlook = if self.settings.loops { ". It will be tried again until it works" } else { "" };
            tracing::warn!("camera {name}: {cause}{outlook}");
        }
    }

    fn learn_from_loss(&mut self, gave_frames: bool, lasted: Duration) {
        self.has_worked |= gave_frames;
        self.failures_in_a_row = if gave_frames { 0 } else { self.failures_in_a_row.saturating_add(1) };
        let may_be_slow = !gave_frames && self.answer_within == QUICK_ANSWER && lasted >= QUICK_ANSWER;
        self.answer_within = if may_be_slow { SLOW_ANSWER } else { QUICK_ANSWER };
        if self.quirks.hardware_jpeg_on_trial.swap(false, Relaxed) {
            self.quirks.hardware_jpeg_fails.store(true, Relaxed);
            tracing::warn!(
                "camera {}: the hardware decoder fails on its JPEG frames, so they are now decoded on the CPU",
                self.settings.name
            );
        }
    }

    /// Why no further attempt in this process can work, if that is so.
    fn dead_end(&self) -> Option<&'static str> {
        let stuck = stuck_threads_of(&self.settings.source);
        if stuck >= MAX_STUCK {
            return Some("its driver or its decoder is stuck, and cannot be closed");
        }
        if !self.settings.source.uses_argus() || self.failures_in_a_row < ARGUS_ATTEMPTS {
            return None;
        }
        let argus_now = DaemonRun::behind(Path::new(ARGUS_SOCKET));
        let has_restarted = argus_now.is_some() && argus_now != self.argus_at_start;
        (self.has_worked || has_restarted || stuck > 0)
            .then_some("Argus no longer gives frames, and a process connects to its daemon only once")
    }

    fn exit_if_that_helps(&mut self) -> Result<()> {
        let Some(cause) = self.dead_end() else {
            self.has_announced_exit = false;
            return Ok(());
        };
        // A pipeline of the user's own that has blocked from the start will most likely do so again.
        let source = &self.settings.source;
        let is_promising = self.has_worked || source.uses_argus() || !matches!(source, Source::Pipeline(_));
        if self.restarts.claim(is_promising) {
            fail!("{source}: {cause}. Only a new process can help");
        }
        if !self.has_announced_exit {
            self.has_announced_exit = true;
            tracing::warn!(
                "camera {}: {cause}. Only a new process can help. To keep the other cameras running, that waits \
                 until {} after the camera's start",
                self.settings.name,
                humantime::format_duration(self.restarts.wait(is_promising))
            );
        }
        Ok(())
    }
}
