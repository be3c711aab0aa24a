//! Gives a live camera's frames to its health watch, and asks for frames while the models take too few.

use std::time::{Duration, Instant};

use super::captured::Captured;
use super::source::{CameraSettings, Source};
use crate::vision::{HealthWatch, Impairment, Rotation};

/// A frame whose shape differs by more than this share is of another part of the sensor, and so of another view.
const MAX_CHANGE_OF_SHAPE: f32 = 0.03;

/// This outlasts the camera's thread, so that a reload which reopens the camera forgets nothing about its view.
pub struct HealthCheck {
    subject: Subject,
    watch: HealthWatch,
    /// Files over HTTP are checked only if the user has asked for that.
    checks_files: bool,
    /// The frames' width, divided by their height.
    shape: Option<f32>,
    started: Instant,
    /// This is `None` until a frame has been checked.
    next_frame_due: Option<Instant>,
}

/// The settings that decide what the watch sees, and what it looks for.
#[derive(PartialEq)]
struct Subject {
    source: Source,
    rotation: Option<Rotation>,
    causes: Vec<Impairment>,
}

impl HealthCheck {
    /// Goes on with the `earlier` check if that is of the same view. `reported` is the impairment that was last
    /// published. Returns `None` for a camera that is not checked.
    pub fn resume(earlier: Option<Self>, settings: &CameraSettings, reported: Option<Impairment>) -> Option<Self> {
        let subject =
            Subject { source: settings.source.clone(), rotation: settings.rotation, causes: settings.watched_causes() };
        if subject.causes.is_empty() {
            return None;
        }
        let checks_files = settings.health.is_some();
        if let Some(mut earlier) = earlier.filter(|earlier| earlier.subject == subject) {
            earlier.interrupt();
            return Some(Self { checks_files, ..earlier });
        }
        let watch = HealthWatch::new(&subject.causes, reported);
        Some(Self { subject, watch, checks_files, shape: None, started: Instant::now(), next_frame_due: None })
    }

    pub fn impairment(&self) -> Option<Impairment> {
        self.watch.impairment()
    }

    /// Returns whether the frame that is arriving is needed, even if no model would use it.
    pub fn claim_frame(&mut self, now: Instant) -> bool {
        let is_due = self.next_frame_due.is_some_and(|due| due <= now);
        if is_due {
            // Further frames may arrive before this one has been converted.
            self.next_frame_due = Some(now + Duration::from_secs_f64(HealthWatch::INTERVAL));
        }
        is_due
    }

    /// Call this when the camera is lost.
    pub fn interrupt(&mut self) {
        self.watch.interrupt();
    }

    /// Marks the frame if it may not show the scene.
    pub fn check(&mut self, captured: &mut Captured, now: Instant) {
        if captured.stamp.position.is_some() && !self.checks_files {
            if self.watch.impairment().is_some() {
                self.watch = HealthWatch::new(&self.subject.causes, None);
            }
            self.next_frame_due = None;
            return;
        }
        let Some(thumbnail) = &captured.thumbnail else { return };
        let [width, height] = captured.stamp.size;
        let shape = width as f32 / height as f32;
        if self.shape.replace(shape).is_some_and(|before| (shape / before - 1.0).abs() > MAX_CHANGE_OF_SHAPE) {
            self.watch = HealthWatch::new(&self.subject.causes, self.watch.impairment());
        }
        self.watch.update(thumbnail, now.duration_since(self.started).as_secs_f64());
        self.next_frame_due = Some(now + Duration::from_secs_f64(HealthWatch::INTERVAL));
        captured.stamp.is_in_doubt = self.watch.is_in_doubt();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::camera::{Address, Position, Recording, test_pattern};
    use crate::vision::Thumbnail;

    fn still_picture(at: Instant) -> Captured {
        let frame = test_pattern([64, 48]).unwrap();
        Captured { thumbnail: Some(Arc::new(Thumbnail::of(&frame))), ..Captured::new(0, frame, at) }
    }

    /// Gives the check the same picture for half a minute, and returns what it makes of that.
    fn impairment_of_still_picture(settings: &CameraSettings, position: Option<Position>) -> Option<Impairment> {
        let mut check = HealthCheck::resume(None, settings, None)?;
        let start = Instant::now();
        let mut captured = still_picture(start).with_position(position);
        for seconds in [0, 15, 30] {
            check.check(&mut captured, start + Duration::from_secs(seconds));
        }
        assert_eq!(captured.stamp.is_in_doubt, check.impairment().is_some());
        check.impairment()
    }

    #[test]
    fn two_frames_a_second_are_claimed_while_no_model_takes_any_and_none_while_one_takes_enough() {
        for (model_takes_every, expected) in [(1000, 20), (4, 0)] {
            let mut check = HealthCheck::resume(None, &CameraSettings::new("front", Source::Pushed), None).unwrap();
            let start = Instant::now();
            let mut captured = still_picture(start);
            let mut claimed = 0;
            for frame in 0..=100 {
                let now = start + Duration::from_millis(100 * frame);
                let is_taken = frame % model_takes_every == 0;
                let is_claimed = !is_taken && check.claim_frame(now);
                if is_taken || is_claimed {
                    check.check(&mut captured, now);
                }
                claimed += usize::from(is_claimed);
            }
            assert_eq!(claimed, expected);
        }
    }

    #[test]
    fn live_cameras_are_checked_and_files_and_test_patterns_only_on_request() {
        let http = Source::Http(Address::parse("http://camera.example/video").unwrap());
        let in_file = Some(Position { round: 0, from_start: Duration::ZERO });
        let cases = [
            (Source::Pushed, None, true),
            (Source::Csi(0), None, true),
            (Source::Pipe("pipe".into()), None, true),
            (Source::Pipeline("v4l2src".into()), None, true),
            (http.clone(), None, true),
            (http, in_file, false),
            (Source::Video("clip.mp4".into()), in_file, false),
            (Source::Picture("still.png".into()), None, false),
            (Source::Pipeline("videotestsrc ! queue".into()), None, false),
            (Source::Test, None, false),
        ];
        for (source, position, is_checked) in cases {
            let mut settings = CameraSettings::new("front", source.clone());
            let frozen = Some(Impairment::Frozen);
            assert_eq!(impairment_of_still_picture(&settings, position) == frozen, is_checked, "{source}");
            settings.health = Some(Impairment::ALL.into());
            assert_eq!(impairment_of_still_picture(&settings, position), frozen, "{source}");
            settings.health = Some(vec![Impairment::Moved]);
            assert_eq!(impairment_of_still_picture(&settings, position), None, "{source}");
        }
        let recording = CameraSettings { on_demand: true, ..CameraSettings::new("front", Source::Pushed) };
        assert!(HealthCheck::resume(None, &recording, None).is_none());
    }

    #[test_with::env(TASUKI_TEST_DATA)]
    #[test]
    fn real_footage_is_never_in_doubt_in_a_loop_or_darkened_and_is_moved_when_it_is_turned() {
        let folder = std::path::PathBuf::from(std::env::var_os("TASUKI_TEST_DATA").unwrap()).join("clips");
        // Each step is about the time between two pictures below.
        for (name, step) in [("car-detection", 9), ("bottle-detection", 23), ("one-by-one-person-detection", 8)] {
            let settings = CameraSettings::new(name, Source::Video(folder.join(format!("{name}.mp4"))));
            let mut recording = Recording::open(&settings).unwrap();
            let frames = std::iter::from_fn(|| recording.next_frame().unwrap()).step_by(step).take(30);
            let pictures: Vec<Thumbnail> = frames.map(|captured| Thumbnail::of(&captured.frame)).collect();
            let mut watch = HealthWatch::new(&Impairment::ALL, None);
            let mut now = 0.0;
            for (gain, turn) in [(1.0, 0), (0.3, 0), (1.0, 0), (1.0, Thumbnail::WIDTH / 10)] {
                for picture in &pictures {
                    let shown = Thumbnail::from_fn(|x, y| {
                        let sample = picture.samples()[y * Thumbnail::WIDTH + (x + turn).min(Thumbnail::WIDTH - 1)];
                        (gain * f32::from(sample) + 0.5) as u8
                    });
                    watch.update(&shown, now);
                    now += 0.75;
                    assert!(turn > 0 || !watch.is_in_doubt(), "{name} at {now} s");
                }
            }
            assert_eq!(watch.impairment(), Some(Impairment::Moved), "{name}");
        }
    }
}
