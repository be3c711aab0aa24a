//! The time by which one camera's tracks go. It never goes back, whatever the camera does: a file may start again, and
//! a reload or a restart may put another source in its place.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use crate::camera::Stamp;
use crate::pipeline::messages::EventTime;
use crate::schedule::Seconds;
use crate::util::wall_clock;
use crate::vision::Moment;

/// A crossing is dated by this many of the latest frames.
const MAX_TICKS: usize = 256;
/// The present rate is the mean over this many.
const TICKS_FOR_RATE: usize = 32;
/// Where the length of a break is not known, it is taken to be this.
const MIN_BREAK: Seconds = 0.001;
/// Frames whose published times are further apart than this have a step of the wall clock between them.
const MAX_PUBLISHED_GAP: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Default)]
pub struct TrackClock {
    /// A recording that waits for its models has a time of its own. This is its frame rate.
    recording_fps: Option<f64>,
    /// A live camera's own time counts from here.
    first_capture: Option<Instant>,
    /// This is added to the source's own time.
    offset: Seconds,
    /// The source has changed since the latest frame, so its own time says nothing of the time since then.
    has_new_source: bool,
    /// The clock was at 0 at this time, before a restart.
    stopped_at: Option<SystemTime>,
    /// The oldest is first.
    ticks: VecDeque<Tick>,
}

#[derive(Clone, Copy)]
struct Tick {
    seconds: Seconds,
    stamp: Stamp,
}

impl TrackClock {
    /// Returns a clock that was at 0 at that time, and has been stopped since.
    pub fn stopped_at(time: SystemTime) -> Self {
        Self { stopped_at: Some(time), ..Self::default() }
    }

    pub fn recording_fps(&self) -> Option<f64> {
        self.recording_fps
    }

    pub fn set_recording_fps(&mut self, fps: Option<f64>) {
        self.has_new_source |= fps != self.recording_fps;
        self.recording_fps = fps;
    }

    /// Returns whether a file that loops has started again between the latest frame and this one.
    pub fn starts_again_at(&self, stamp: Stamp) -> bool {
        let latest = self.ticks.back().and_then(|latest| latest.stamp.position);
        latest.zip(stamp.position).is_some_and(|(latest, now)| now.round > latest.round)
    }

    pub fn advance(&mut self, stamp: Stamp) -> Moment {
        let own_seconds = match (self.recording_fps, stamp.position) {
            (Some(_), Some(position)) => position.from_start.as_secs_f64(),
            (Some(fps), None) => stamp.number as f64 / fps,
            (None, _) => stamp.at.duration_since(*self.first_capture.get_or_insert(stamp.at)).as_secs_f64(),
        };
        let latest_seconds = self.ticks.back().map_or(0.0, |latest| latest.seconds);
        if let Some(length) = self.break_before(stamp, own_seconds) {
            self.offset = latest_seconds + length.max(MIN_BREAK) - own_seconds;
        }
        self.has_new_source = false;
        let seconds = (own_seconds + self.offset).max(latest_seconds);
        if self.ticks.len() == MAX_TICKS {
            self.ticks.pop_front();
        }
        self.ticks.push_back(Tick { seconds, stamp });
        Moment { seconds, frame: stamp.number }
    }

    /// Returns the time since the latest frame, if the source's own time does not tell it.
    fn break_before(&self, stamp: Stamp, own_seconds: Seconds) -> Option<Seconds> {
        let Some(latest) = self.ticks.back() else {
            return Some(wall_clock::time_between(self.stopped_at?, stamp.time).unwrap_or_default().as_secs_f64());
        };
        match self.recording_fps {
            None if self.has_new_source => Some(stamp.at.duration_since(latest.stamp.at).as_secs_f64()),
            Some(fps) if self.starts_again_at(stamp) => Some(fps.recip()),
            // Pushed frames bring their own `time`, and those of a file get it as they are read.
            Some(_) if self.has_new_source || own_seconds + self.offset < latest.seconds => {
                Some(published_time_between(latest.stamp, stamp).as_secs_f64())
            }
            _ => None,
        }
    }

    /// Returns how an earlier moment is published. It may lie between two frames.
    pub fn event_time(&self, moment: Moment) -> Option<EventTime> {
        let next = self.ticks.partition_point(|tick| tick.seconds < moment.seconds);
        let after = self.ticks.get(next).or(self.ticks.back())?;
        let mut event_time = EventTime { frame: moment.frame, ..EventTime::of(after.stamp) };
        let seconds_before = after.seconds - moment.seconds;
        let Ok(mut earlier_by) = Duration::try_from_secs_f64(seconds_before) else { return Some(event_time) };
        event_time.position = event_time.position.map(|position| position.saturating_sub(earlier_by));
        // A recording is read faster or slower than it plays, so its wall clock has another pace than this one.
        if let Some(before) = next.checked_sub(1).map(|index| &self.ticks[index]) {
            let between = published_time_between(before.stamp, after.stamp);
            earlier_by = between.mul_f64((seconds_before / (after.seconds - before.seconds)).min(1.0));
        }
        event_time.time = event_time.time.checked_sub(earlier_by).unwrap_or(event_time.time);
        Some(event_time)
    }

    /// Returns the rate of the latest frames after `since`, if there are enough of them to tell.
    pub fn fps_after(&self, since: Seconds) -> Option<f64> {
        let latest = self.ticks.back()?;
        let recent = self.ticks.iter().rev().take(TICKS_FOR_RATE).take_while(|tick| tick.seconds > since);
        let (intervals, oldest) = recent.enumerate().last()?;
        let span = latest.seconds - oldest.seconds;
        (span > 0.0).then(|| intervals as f64 / span)
    }

    pub fn seconds(&self) -> Seconds {
        self.ticks.back().map_or(0.0, |latest| latest.seconds)
    }
}

fn published_time_between(before: Stamp, after: Stamp) -> Duration {
    match after.time.duration_since(before.time) {
        Ok(gap) if gap < MAX_PUBLISHED_GAP => gap,
        _ => after.at.duration_since(before.at),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::camera::Position;

    const TODAY: u64 = 1_800_000_000;

    /// The wall clock says `wall_ms` after `TODAY`.
    fn in_file(number: u64, round: u64, position_ms: u64, wall_ms: u64) -> Stamp {
        Stamp {
            is_in_doubt: false,
            number,
            size: [8, 8],
            at: Instant::now(),
            time: SystemTime::UNIX_EPOCH + Duration::from_secs(TODAY) + Duration::from_millis(wall_ms),
            position: Some(Position { round, from_start: Duration::from_millis(position_ms) }),
        }
    }

    fn recording() -> TrackClock {
        let mut clock = TrackClock::default();
        clock.set_recording_fps(Some(4.0));
        clock
    }

    #[test]
    fn it_goes_on_through_a_loop_a_file_that_is_opened_again_and_a_change_to_a_live_camera() {
        let mut clock = recording();
        let stamps = [
            in_file(0, 0, 0, 0),
            in_file(1, 0, 250, 1),
            in_file(2, 1, 0, 2),
            in_file(3, 1, 250, 3),
            in_file(4, 0, 0, 2003),
            in_file(5, 0, 250, 2004),
        ];
        assert_eq!(stamps.map(|stamp| clock.advance(stamp).seconds), [0.0, 0.25, 0.5, 0.75, 2.75, 3.0]);
        clock.set_recording_fps(None);
        let live = |seconds| Stamp { at: stamps[5].at + Duration::from_secs(seconds), position: None, ..stamps[0] };
        assert_eq!([7, 8].map(|seconds| clock.advance(live(seconds)).seconds), [10.0, 11.0]);
    }

    #[test]
    fn the_time_away_counts_only_if_the_wall_clock_can_be_right_at_both_ends() {
        let first_frame_at = |stopped: u64, started: u64| {
            let time = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
            TrackClock::stopped_at(time(stopped)).advance(Stamp { time: time(started), ..in_file(0, 0, 0, 0) }).seconds
        };
        assert_eq!(first_frame_at(TODAY, TODAY + 600), 600.0);
        for (stopped, started) in [(TODAY, 30), (30, TODAY), (30, 90), (TODAY, TODAY - 5), (TODAY, TODAY + 400_000_000)]
        {
            assert_eq!(first_frame_at(stopped, started), MIN_BREAK, "from {stopped} to {started}");
        }
    }

    #[test]
    fn a_moment_between_two_frames_is_not_dated_between_1970_and_today() {
        let mut clock = recording();
        let after = in_file(1, 0, 250, 0);
        clock.advance(Stamp { at: after.at, time: SystemTime::UNIX_EPOCH, ..in_file(0, 0, 0, 0) });
        clock.advance(after);
        assert_eq!(clock.event_time(Moment { seconds: 0.125, frame: 1 }).unwrap().time, after.time);
    }

    #[test]
    fn an_earlier_moment_has_its_own_position_and_the_time_at_which_that_was_read() {
        let mut clock = recording();
        for frame in 0..4 {
            clock.advance(in_file(frame, 0, 250 * frame, 10 * frame));
        }
        for (seconds, expected) in [(0.25, in_file(1, 0, 250, 10)), (0.375, in_file(2, 0, 375, 15))] {
            assert_eq!(clock.event_time(Moment { seconds, frame: expected.number }), Some(EventTime::of(expected)));
        }
        assert_eq!([clock.fps_after(0.0), clock.fps_after(0.5)], [Some(4.0), None]);
    }
}
