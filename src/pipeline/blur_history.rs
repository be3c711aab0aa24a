//! A `blur` model's latest results on one camera, from which any recent frame gets its blur. Other models may take
//! other frames than this one does.

use std::collections::VecDeque;
use std::time::Duration;

use crate::camera::Stamp;
use crate::vision::{Blur, BlurBoxes};

/// Two results say where things are between them only if they are no further apart than this. A model at 2 FPS meets it.
pub const MAX_BLUR_GAP: Duration = Duration::from_millis(600);
/// An alert may keep its frame for ten seconds, while it waits for an attribute.
const MAX_RESULTS: usize = 1024;

#[derive(Default)]
pub struct BlurHistory {
    /// The oldest is first.
    results: VecDeque<BlurResult>,
}

struct BlurResult {
    stamp: Stamp,
    /// This is `None` for a result that was dropped.
    boxes: Option<BlurBoxes>,
}

/// Returns whether `earlier` was captured before `later`. A camera that is opened again may number its frames anew.
fn is_before(earlier: Stamp, later: Stamp) -> bool {
    (earlier.at, earlier.number) < (later.at, later.number)
}

impl BlurHistory {
    pub fn add(&mut self, stamp: Stamp, boxes: Option<BlurBoxes>) {
        if self.results.len() == MAX_RESULTS {
            self.results.pop_front();
        }
        self.results.push_back(BlurResult { stamp, boxes });
    }

    /// Returns whether the model has got as far as that frame, so that waiting would bring nothing more.
    pub fn has_reached(&self, frame: Stamp) -> bool {
        self.results.back().is_some_and(|latest| !is_before(latest.stamp, frame))
    }

    /// Returns whether the next result could be near enough to the latest to serve that frame.
    pub fn may_soon_cover(&self, frame: Stamp) -> bool {
        self.results.back().is_some_and(|latest| frame.at.saturating_duration_since(latest.stamp.at) < MAX_BLUR_GAP)
    }

    /// `is_continuous` says that the camera's frames show motion in real time, which a folder's pictures need not.
    pub fn blur_for(&self, frame: Stamp, is_continuous: bool) -> Blur {
        self.known_blur(frame, is_continuous).unwrap_or(Blur::Everything)
    }

    fn known_blur(&self, frame: Stamp, is_continuous: bool) -> Option<Blur> {
        let next = self.results.iter().rposition(|result| is_before(result.stamp, frame)).map_or(0, |last| last + 1);
        let after = self.results.get(next)?;
        if !is_before(frame, after.stamp) {
            return Some(after.boxes.as_ref()?.in_own_frame());
        }
        let before = &self.results[next.checked_sub(1)?];
        let round = |stamp: Stamp| stamp.position.map(|position| position.round);
        let is_same_view = |other: Stamp| other.size == frame.size && round(other) == round(frame);
        let is_near = after.stamp.at.duration_since(before.stamp.at) <= MAX_BLUR_GAP;
        if !(is_continuous && is_near && is_same_view(before.stamp) && is_same_view(after.stamp)) {
            return None;
        }
        let seconds = [frame.at - before.stamp.at, after.stamp.at - frame.at].map(|time| time.as_secs_f32());
        Some(BlurBoxes::between(before.boxes.as_ref()?, after.boxes.as_ref()?, seconds))
    }
}

#[test]
fn a_frame_is_wholly_blurred_unless_a_good_result_is_of_it_or_two_are_close_around_it() {
    use crate::vision::{BlurTracker, Moment};

    let start = std::time::Instant::now();
    let stamp = |number: u64| Stamp {
        number,
        size: [100, 100],
        at: start + Duration::from_millis(100 * number),
        time: std::time::UNIX_EPOCH,
        position: None,
        is_in_doubt: false,
    };
    let no_faces = BlurTracker::new().update(Vec::new(), 0.5, [100; 2], [0.0, 0.0, 100.0, 100.0], Moment::default());
    let mut history = BlurHistory::default();
    assert_eq!(history.blur_for(stamp(0), true), Blur::Everything);
    for (number, is_good) in [(1, true), (4, true), (12, true), (14, false), (16, true)] {
        history.add(stamp(number), is_good.then(|| no_faces.clone()));
    }
    let sharp_frames = |is_continuous| {
        (0..20).filter(|number| history.blur_for(stamp(*number), is_continuous) != Blur::Everything).collect::<Vec<_>>()
    };
    assert_eq!(sharp_frames(true), [1, 2, 3, 4, 12, 16]);
    assert_eq!(sharp_frames(false), [1, 4, 12, 16]);
    assert_eq!(history.blur_for(Stamp { size: [200, 200], ..stamp(2) }, true), Blur::Everything);
    assert_eq!([16, 17].map(|number| history.has_reached(stamp(number))), [true, false]);
}
