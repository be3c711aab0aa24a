//! Keeps one camera delivering: a source that is absent, ends or stalls is opened again. Nothing here
//! calls into a driver or GStreamer, so a loss is always reported.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::attempt::{Attempt, Update, stuck_threads_of};
use super::captured::Timing;
use super::consumer::Consumer;
use super::delivery::Delivery;
use super::gate::Gate;
use super::open::open;
use super::reader::{FILE_TIMEOUT, OpenContext, Quirks, Read};
use super::restarts::{DaemonRun, RESET_AFTER, Restarts};
use super::source::{CameraSettings, Source};
use super::status::CameraStatus;
use super::v4l2;
use crate::error::{Error, Result, fail};
use crate::util::backoff::Backoff;
use crate::util::heap::give_back_free_memory;
use crate::util::stop::Stop;

/// A stream shows nothing until its next key frame, which can be this far off.
pub(super) const FIRST_FRAME_TIMEOUT: Duration = Duration::from_secs(12);
/// A camera that is just starting can ignore a request, so the first wait for a response is short.
const SHORT_RESPONSE_TIMEOUT: Duration = Duration::from_millis(2500);
/// The next attempt waits longer, since a relay may have to reach its own camera first.
const LONG_RESPONSE_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_BACKOFF: Duration = Duration::from_secs(2);
/// With this many attempts that cannot be closed, no further attempt is made.
const MAX_STUCK_THREADS: usize = 3;
/// Argus gets this many attempts in a row to recover by itself.
const MAX_ARGUS_ATTEMPTS: u32 = 3;
const ARGUS_SOCKET: &str = "/tmp/argus_socket";

/// The run of Argus's daemon that this process first connected to, for any camera.
static FIRST_ARGUS_RUN: OnceLock<Option<DaemonRun>> = OnceLock::new();

/// Runs until `stop`, or until the end of a file that does not loop. The camera's state becomes `Ended` only after
/// the consumer has returned from `CameraHealth::Ended`. An error means that only a new process can bring the
/// camera back.
pub fn supervise(
    settings: &CameraSettings,
    status: &Mutex<CameraStatus>,
    consumer: &Arc<dyn Consumer>,
    stop: &Stop,
) -> Result<()> {
    if settings.source.uses_argus() {
        FIRST_ARGUS_RUN.get_or_init(|| DaemonRun::behind(Path::new(ARGUS_SOCKET)));
    }
    let supervisor = CameraSupervisor {
        settings: settings.clone(),
        status,
        consumer,
        delivery: Delivery::new(settings, status, &**consumer),
        stop,
        quirks: Arc::default(),
        restarts: Restarts::of(settings),
        has_worked: false,
        frames_delivered: 0,
        frames_read: 0,
        failures_in_a_row: 0,
        response_timeout: SHORT_RESPONSE_TIMEOUT,
        has_logged_delayed_exit: false,
    };
    let outcome = supervisor.run();
    give_back_free_memory();
    outcome
}

struct CameraSupervisor<'a> {
    settings: CameraSettings,
    status: &'a Mutex<CameraStatus>,
    consumer: &'a Arc<dyn Consumer>,
    delivery: Delivery<'a>,
    stop: &'a Stop,
    quirks: Arc<Quirks>,
    restarts: Restarts,
    has_worked: bool,
    /// If a file that plays once is reopened, this many frames are skipped, so that none is counted twice.
    frames_delivered: u64,
    /// Counts the frames that the latest attempt has read from a file, whether they were skipped or not.
    frames_read: u64,
    /// Counts the attempts that gave no frame.
    failures_in_a_row: u32,
    response_timeout: Duration,
    has_logged_delayed_exit: bool,
}

enum AttemptEnd {
    Stopped,
    FileEnded,
    Lost(Error),
    Panicked,
}

impl CameraSupervisor<'_> {
    fn run(mut self) -> Result<()> {
        let mut backoff = Backoff::up_to(MAX_BACKOFF);
        loop {
            if stuck_threads_of(&self.settings.source) >= MAX_STUCK_THREADS {
                self.report_loss(Error::failure(format!("{MAX_STUCK_THREADS} attempts to read it are stuck")), true);
            } else {
                let next = self.attempt()?;
                if next.is_break() {
                    return Ok(());
                }
                // The next decoder may not fit the gaps that this one has left in the heap, which would then add up.
                if self.failures_in_a_row == 0 {
                    give_back_free_memory();
                }
            }
            self.stop.sleep(backoff.after_attempt(self.failures_in_a_row == 0));
            if self.stop.is_requested() {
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
        let context = Arc::new(OpenContext {
            settings: self.settings.clone(),
            gate: Arc::new(Gate::new(self.consumer)),
            quirks: self.quirks.clone(),
            nvmm_importer: self.consumer.nvmm_importer(),
            response_timeout: self.response_timeout,
            frames_to_skip: if self.settings.loops { 0 } else { self.frames_delivered },
        });
        let attempt = Attempt::start(&context, open)?;
        let started = Instant::now();
        let next = match self.deliver_frames(&attempt, &context) {
            AttemptEnd::Panicked => fail!("its reading thread panicked"),
            AttemptEnd::Stopped => ControlFlow::Break(()),
            AttemptEnd::FileEnded => self.end(),
            AttemptEnd::Lost(error) if self.is_worth_reopening(&context) => {
                self.report_loss(error, true);
                self.adapt_to_loss(context.gate.has_delivered(), started.elapsed());
                ControlFlow::Continue(())
            }
            // The file is not at fault, so it goes on from where it was.
            AttemptEnd::Lost(_) if self.has_given_up_nvmm(&context) => ControlFlow::Continue(()),
            // A file that plays once would break off at the same place again.
            AttemptEnd::Lost(error) => {
                self.report_loss(error, false);
                self.end()
            }
        };
        attempt.close();
        Ok(next)
    }

    /// A file that comes over the network goes on from where it broke off, unless it has done so there before.
    fn is_worth_reopening(&self, failed: &OpenContext) -> bool {
        let has_failed_there_before = failed.frames_to_skip > 0 && self.frames_read == failed.frames_to_skip;
        !self.settings.has_one_attempt() && !has_failed_there_before
    }

    /// Returns whether the attempt took its frames in NVMM memory, and the next would bring them through RAM.
    fn has_given_up_nvmm(&self, failed: &OpenContext) -> bool {
        failed.nvmm_importer.is_some() && self.consumer.nvmm_importer().is_none()
    }

    fn end(&self) -> ControlFlow<()> {
        self.delivery.report_end();
        // A stop cuts the consumer's wait short, and a reload may be about to open another source for this camera.
        if !self.stop.is_requested() {
            self.status.lock().end();
        }
        ControlFlow::Break(())
    }

    fn deliver_frames(&mut self, attempt: &Attempt, context: &OpenContext) -> AttemptEnd {
        let gate = &context.gate;
        let started = Instant::now();
        let mut last_activity = started;
        let mut timeout = self.timeout_of_at_least(FIRST_FRAME_TIMEOUT);
        let mut negotiated = String::new();
        let mut logged_size = None;
        let mut last_damage = None;
        let mut has_logged_damage = false;
        self.frames_read = 0;
        while !self.stop.is_requested() {
            self.delivery.trim_if_due();
            let read = match attempt.next() {
                Some(Update::Read(read)) => read,
                Some(Update::Negotiated { description, max_silence }) => {
                    negotiated = description.map_or(String::new(), |description| format!(", {description},"));
                    timeout = self.timeout_of_at_least(max_silence);
                    continue;
                }
                Some(Update::Failed(error)) => return AttemptEnd::Lost(error),
                None => return AttemptEnd::Panicked,
            };
            let has_skipped = self.delivery.count_undelivered(gate);
            if has_skipped {
                last_activity = Instant::now();
            }
            match read {
                Read::Frame { position: Some(_), .. } if self.frames_read < context.frames_to_skip => {
                    self.frames_read += 1;
                    last_activity = Instant::now();
                }
                Read::Frame { frame, captured_at, position } => {
                    if position.is_some() {
                        self.frames_read += 1;
                        self.frames_delivered += 1;
                    }
                    self.delivery.wait_until_taken();
                    let at = if self.settings.on_demand { Instant::now() } else { captured_at };
                    let size = self.delivery.deliver(frame, Timing::at(at, position), gate);
                    if logged_size != Some(size) {
                        logged_size = Some(size);
                        let [width, height] = size;
                        let CameraSettings { name, source, .. } = &self.settings;
                        tracing::info!("camera {name}: {width} × {height}{negotiated} from {source}");
                    }
                    // The time that the consumer has taken, however long, is not the camera's silence.
                    last_activity = Instant::now();
                    last_damage = None;
                    if started.elapsed() > RESET_AFTER {
                        self.restarts.reset();
                    }
                }
                Read::Damaged(cause) => {
                    self.status.lock().dropped += 1;
                    if !has_logged_damage {
                        has_logged_damage = true;
                        tracing::warn!(
                            "camera {}: skipping a damaged frame, and counting any more in telemetry: {cause}",
                            self.settings.name
                        );
                    }
                    // A file that plays once comes to its end by itself, and may have good frames further on.
                    if self.settings.has_one_attempt() {
                        last_activity = Instant::now();
                    }
                    last_damage = Some(cause);
                }
                Read::Ended if self.frames_delivered == 0 => {
                    return AttemptEnd::Lost(Error::failure("none of its frames can be read"));
                }
                Read::Ended => return AttemptEnd::FileEnded,
                Read::NotDue => last_activity = Instant::now(),
                Read::Nothing => {}
            }
            if last_activity.elapsed() > timeout {
                return AttemptEnd::Lost(self.explain_silence(timeout, last_damage));
            }
        }
        AttemptEnd::Stopped
    }

    /// A file that plays once gets no second attempt, so a slow machine must not be taken for a stall.
    fn timeout_of_at_least(&self, minimum: Duration) -> Duration {
        let timeout = minimum.max(self.settings.min_timeout());
        if self.settings.has_one_attempt() { timeout.max(FILE_TIMEOUT) } else { timeout }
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

    fn report_loss(&self, error: Error, will_reopen: bool) {
        let log_suffix = if will_reopen { ". It will be tried again until it works" } else { "" };
        self.delivery.report_loss(&error.about(&self.settings.source).to_string(), log_suffix);
    }

    fn adapt_to_loss(&mut self, gave_frames: bool, lasted: Duration) {
        self.has_worked |= gave_frames;
        self.failures_in_a_row = if gave_frames { 0 } else { self.failures_in_a_row.saturating_add(1) };
        let may_be_slow =
            !gave_frames && self.response_timeout == SHORT_RESPONSE_TIMEOUT && lasted >= SHORT_RESPONSE_TIMEOUT;
        self.response_timeout = if may_be_slow { LONG_RESPONSE_TIMEOUT } else { SHORT_RESPONSE_TIMEOUT };
        let was_on_trial = self.quirks.hardware_jpeg_on_trial.swap(false, Relaxed);
        if was_on_trial {
            self.quirks.hardware_jpeg_fails.store(true, Relaxed);
            tracing::warn!(
                "camera {}: the hardware decoder fails on its JPEG frames, so they are now decoded on the CPU",
                self.settings.name
            );
        }
    }

    /// Says why no further attempt in this process can work, if that is so.
    fn reason_for_new_process(&self) -> Option<&'static str> {
        let stuck = stuck_threads_of(&self.settings.source);
        if stuck >= MAX_STUCK_THREADS {
            return Some("its driver or its decoder is stuck, and cannot be closed");
        }
        if !self.settings.source.uses_argus() || self.failures_in_a_row < MAX_ARGUS_ATTEMPTS {
            return None;
        }
        let argus_now = DaemonRun::behind(Path::new(ARGUS_SOCKET));
        let has_restarted = argus_now.is_some() && Some(&argus_now) != FIRST_ARGUS_RUN.get();
        if self.has_worked || has_restarted || stuck > 0 {
            return Some("Argus no longer gives frames, and a process connects to its daemon only once");
        }
        None
    }

    fn exit_if_that_helps(&mut self) -> Result<()> {
        let Some(cause) = self.reason_for_new_process() else {
            self.has_logged_delayed_exit = false;
            return Ok(());
        };
        // A pipeline of the user's own that has blocked from the start will most likely do so again.
        let source = &self.settings.source;
        let is_likely_to_help = self.has_worked || source.uses_argus() || !matches!(source, Source::Pipeline(_));
        let may_exit = self.restarts.try_record_exit(is_likely_to_help);
        if may_exit {
            fail!("{source}: {cause}. Only a new process can help");
        }
        if !self.has_logged_delayed_exit {
            self.has_logged_delayed_exit = true;
            tracing::warn!(
                "camera {}: {cause}. Only a new process can help. To keep the other cameras running, that waits \
                 until {} after the camera's start",
                self.settings.name,
                humantime::format_duration(self.restarts.backoff(is_likely_to_help))
            );
        }
        Ok(())
    }
}
