//! What a consumer sees of files and of pushed frames.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Barrier};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::reader::DEFAULT_MAX_SILENCE;
use super::*;
use crate::util::stop::Stop;

/// This only bounds a test that would otherwise hang.
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Wait,
    Deliver,
    Lost,
    Back,
    Ended,
}

type Hook = Box<dyn Fn(Call, &Recorder) + Send + Sync>;

struct Recorder {
    calls: Mutex<Vec<Call>>,
    times: Mutex<Vec<SystemTime>>,
    status: Mutex<CameraStatus>,
    stop: Stop,
    /// This runs inside each call, once that has been recorded.
    hook: Hook,
}

impl Recorder {
    fn new(hook: impl Fn(Call, &Recorder) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            calls: Mutex::default(),
            times: Mutex::default(),
            status: Mutex::default(),
            stop: Stop::default(),
            hook: Box::new(hook),
        })
    }

    fn record(&self, call: Call) {
        assert_ne!(self.status.lock().state, CameraState::Ended, "it has ended before {call:?} has returned");
        self.calls.lock().push(call);
        (self.hook)(call, self);
    }

    fn frames(&self) -> usize {
        self.times.lock().len()
    }

    fn play(self: &Arc<Self>, path: &Path) {
        let consumer: Arc<dyn Consumer> = self.clone();
        supervise(&on_demand(Source::of_path(path.into())), &self.status, &consumer, &self.stop).unwrap();
    }

    fn relay(self: &Arc<Self>, pushed: &PushedFrames, settings: &CameraSettings) {
        let consumer: Arc<dyn Consumer> = self.clone();
        pushed.relay(settings, &self.status, &consumer, &self.stop);
    }
}

impl Consumer for Recorder {
    fn wants_frame(&self) -> bool {
        true
    }

    fn wait_until_taken(&self) {
        self.record(Call::Wait);
    }

    fn deliver(&self, captured: Captured) {
        self.times.lock().push(captured.stamp.time);
        self.record(Call::Deliver);
    }

    fn health(&self, change: CameraHealth) {
        self.record(match change {
            CameraHealth::Lost(_) => Call::Lost,
            CameraHealth::Back => Call::Back,
            CameraHealth::Ended => Call::Ended,
        });
    }
}

fn on_demand(source: Source) -> CameraSettings {
    CameraSettings { on_demand: true, ..CameraSettings::new("front", source) }
}

/// Returns a YUV4MPEG2 video of 16 × 16 pixels.
fn raw_video(frames: usize) -> Vec<u8> {
    let frame = [&b"FRAME\n"[..], &[128; 16 * 16 * 3 / 2]].concat();
    [&b"YUV4MPEG2 W16 H16 F10:1 Ip A1:1 C420\n"[..], &frame.repeat(frames)].concat()
}

fn calls_for_frames(frames: usize, then: &[Call]) -> Vec<Call> {
    [&[Call::Wait, Call::Deliver].repeat(frames), then].concat()
}

#[test]
fn a_file_has_ended_only_after_its_consumer_has_taken_every_frame_and_the_end() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, raw_video(20)).unwrap();
    let recorder = Recorder::new(|_, _| {});
    recorder.play(file.path());
    assert_eq!(*recorder.calls.lock(), calls_for_frames(20, &[Call::Wait, Call::Ended]));
    assert_eq!(recorder.status.lock().state, CameraState::Ended);

    let stopped_at_the_end = Recorder::new(|call, recorder| {
        if call == Call::Ended {
            recorder.stop.request();
        }
    });
    stopped_at_the_end.play(file.path());
    assert_eq!(stopped_at_the_end.status.lock().state, CameraState::Running);
}

#[test]
fn a_file_that_breaks_off_gives_a_slow_consumer_every_frame_before_the_break() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [raw_video(20), vec![b'x'; 2000]].concat()).unwrap();
    let recorder = Recorder::new(|_, _| std::thread::sleep(Duration::from_millis(10)));
    recorder.play(file.path());
    assert_eq!(*recorder.calls.lock(), calls_for_frames(20, &[Call::Wait, Call::Lost, Call::Wait, Call::Ended]));
    let status = recorder.status.lock();
    assert!(status.state == CameraState::Ended && status.error.is_some());
}

/// It reads a pipe, which goes the same way as a file and has a shorter timeout.
#[test]
fn a_consumer_that_blocks_for_longer_than_the_timeout_loses_no_frame() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let recorder = Recorder::new(|call, recorder| match call {
        Call::Wait if recorder.frames() == 3 => std::thread::sleep(DEFAULT_MAX_SILENCE + Duration::from_millis(500)),
        Call::Lost => _ = recorder.stop.request(),
        _ => {}
    });
    std::thread::scope(|scope| {
        scope.spawn(|| std::fs::write(&pipe, raw_video(20)).unwrap());
        recorder.play(&pipe);
    });
    assert_eq!(*recorder.calls.lock(), calls_for_frames(20, &[Call::Wait, Call::Lost]));
}

fn push(pushed: &PushedFrames, number: u64) {
    pushed.push(test_pattern([8, 8]).unwrap(), time_of(number));
}

fn time_of(number: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(number)
}

/// Returns the recorder, which has had all that was queued.
fn relay_all(pushed: &PushedFrames, settings: &CameraSettings) -> Arc<Recorder> {
    let recorder = Recorder::new(|_, _| {});
    std::thread::scope(|scope| {
        scope.spawn(|| recorder.relay(pushed, settings));
        let is_delivered = pushed.wait_until_delivered(TIMEOUT);
        recorder.stop.request();
        assert!(is_delivered);
    });
    recorder
}

#[test]
fn no_frame_is_dropped_when_many_threads_find_room_at_once() {
    let pushed = &PushedFrames::default();
    let all_have_room = &Barrier::new(16);
    std::thread::scope(|scope| {
        for number in 0..16 {
            scope.spawn(move || {
                let has_room = pushed.wait_for_room();
                all_have_room.wait();
                assert!(has_room);
                push(pushed, number);
            });
        }
    });
    assert!(!pushed.wait_for_room());
    let mut times = relay_all(pushed, &on_demand(Source::Pushed)).times.lock().clone();
    times.sort();
    assert_eq!(times, (0..16).map(time_of).collect::<Vec<_>>());
}

#[test]
fn a_real_time_camera_keeps_the_newest_pushed_frames_and_counts_the_rest() {
    let pushed = PushedFrames::default();
    (0..10).for_each(|number| push(&pushed, number));
    let recorder = relay_all(&pushed, &CameraSettings::new("front", Source::Pushed));
    assert_eq!(*recorder.times.lock(), [6, 7, 8, 9].map(time_of));
    assert_eq!(recorder.status.lock().dropped, 6);
}

#[test]
fn a_pushed_frame_is_pending_until_deliver_has_returned_and_outlasts_a_reload() {
    let settings = on_demand(Source::Pushed);
    let pushed = Arc::new(PushedFrames::default());
    push(&pushed, 0);
    let replaced = Recorder::new(|_, recorder| _ = recorder.stop.request());
    replaced.relay(&pushed, &settings);
    assert_eq!(*replaced.calls.lock(), [Call::Wait]);

    let seen_by_hook = pushed.clone();
    let successor = Recorder::new(move |call, recorder| {
        assert!(!seen_by_hook.wait_until_delivered(Duration::ZERO));
        if call == Call::Deliver {
            recorder.stop.request();
        }
    });
    successor.relay(&pushed, &settings);
    assert_eq!(successor.frames(), 1);
    assert!(pushed.wait_until_delivered(Duration::ZERO));
}
