//! Which parts of a frame are blurred, from the boxes of a `blur` model. It errs towards blurring too much.

use super::track::boxes::{Corners, centre_of, enclosing, size_of, widened};
use super::track::geometry::length;
use super::{Counter, Detection, Moment};

/// A box is widened on each side by this share of its size, so that hair, ears and chin go with a face.
const MARGIN: f32 = 0.35;
/// Between two results, an object is taken to move by up to this many times its shorter side in a second.
const MAX_SPEED: f32 = 6.0;
/// A box of one result may be the same object as one of the next that is up to this many of its sizes away.
const MAX_STEP: f32 = 12.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Blur {
    /// Left, top, right and bottom, in the frame's pixels.
    Areas(Vec<Corners>),
    /// It is not known where things are in this frame.
    Everything,
}

impl Default for Blur {
    fn default() -> Self {
        Self::Areas(Vec::new())
    }
}

impl Blur {
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Areas(own), Self::Areas(others)) => Self::Areas([own, others].concat()),
            _ => Self::Everything,
        }
    }
}

/// What one result says is to be blurred, in the pixels of its frame.
#[derive(Clone, Debug)]
pub struct BlurBoxes {
    /// These include unsure boxes, and the places of objects that have been seen and are now hidden.
    objects: Vec<Corners>,
    /// The model has not looked outside this part of the frame.
    region: Corners,
    frame_size: [i32; 2],
}

impl BlurBoxes {
    /// Returns what is blurred in the result's own frame.
    pub fn in_own_frame(&self) -> Blur {
        Blur::Areas(self.outside_region().chain(self.widened_for(0.0)).collect())
    }

    /// Returns what is blurred in a frame that lies between two results, that many seconds from each.
    pub fn between(before: &Self, after: &Self, [since, until]: [f32; 2]) -> Blur {
        let mut areas: Vec<Corners> = before.outside_region().chain(after.outside_region()).collect();
        for (own, seconds, other) in [(before, since, after), (after, until, before)] {
            areas.extend(own.widened_for(seconds));
            // What moves faster than `MAX_SPEED` is somewhere on the way between its two boxes.
            let ways = own.objects.iter().filter_map(|start| Some((*start, other.nearest_to(*start)?)));
            areas.extend(ways.map(|(start, end)| enclosing(with_margin(start, 0.0), with_margin(end, 0.0))));
        }
        Blur::Areas(areas)
    }

    fn widened_for(&self, seconds: f32) -> impl Iterator<Item = Corners> {
        self.objects.iter().map(move |corners| with_margin(*corners, seconds))
    }

    fn nearest_to(&self, corners: Corners) -> Option<Corners> {
        let distance = |other: &Corners| length([centre_of(corners), centre_of(*other)]);
        let [width, height] = size_of(corners);
        let nearest = self.objects.iter().copied().min_by(|a, b| distance(a).total_cmp(&distance(b)));
        nearest.filter(|nearest| distance(nearest) <= MAX_STEP * width.min(height))
    }

    fn outside_region(&self) -> impl Iterator<Item = Corners> {
        let [width, height] = self.frame_size.map(|side| side as f32);
        let [left, top, right, bottom] = self.region;
        let strips = [
            [0.0, 0.0, width, top],
            [0.0, top, left, bottom],
            [right, top, width, bottom],
            [0.0, bottom, width, height],
        ];
        strips.into_iter().filter(|[left, top, right, bottom]| left < right && top < bottom)
    }
}

fn with_margin(corners: Corners, seconds: f32) -> Corners {
    let size @ [width, height] = size_of(corners);
    widened(corners, size.map(|side| MARGIN * side + MAX_SPEED * seconds * width.min(height)))
}

/// Follows a `blur` model's boxes on one camera, so that a face stays blurred while the detector misses it.
pub struct BlurTracker {
    counter: Counter,
}

impl BlurTracker {
    pub fn new() -> Self {
        let mut counter = Counter::new(Vec::new());
        counter.set_view_is_clear(true);
        Self { counter }
    }

    /// `found` has the unsure boxes too, and those in ignored areas.
    pub fn update(
        &mut self,
        mut found: Vec<Detection>,
        threshold: f32,
        frame_size: [i32; 2],
        region: Corners,
        now: Moment,
    ) -> BlurBoxes {
        let mut objects: Vec<Corners> = found.iter().map(|found| found.corners).collect();
        self.counter.update(&mut found, threshold, frame_size, now);
        objects.extend(self.counter.hidden_boxes());
        BlurBoxes { objects, region, frame_size }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vision::findings::Class;

    const FRAME: Corners = [0.0, 0.0, 1000.0, 1000.0];

    fn face(left: f32, score: f32) -> Detection {
        Detection::new(Class { label: "face".into(), class_id: 0, score }, [left, 500.0, left + 20.0, 525.0])
    }

    fn covers(blur: &Blur, [left, top, right, bottom]: Corners) -> bool {
        let Blur::Areas(areas) = blur else { panic!("everything is blurred") };
        areas.iter().any(|area| area[0] <= left && area[1] <= top && area[2] >= right && area[3] >= bottom)
    }

    fn see(tracker: &mut BlurTracker, frame: u64, found: Vec<Detection>, region: Corners) -> BlurBoxes {
        tracker.update(found, 0.5, [1000, 1000], region, Moment { seconds: frame as f64 / 10.0, frame })
    }

    #[test]
    fn unsure_boxes_and_faces_that_the_detector_has_lost_are_blurred() {
        let mut tracker = BlurTracker::new();
        let walker = |frame: u64| face(100.0 + 4.0 * frame as f32, 0.9);
        for frame in 0..20 {
            let blur = see(&mut tracker, frame, vec![walker(frame), face(800.0, 0.15)], FRAME).in_own_frame();
            assert!(covers(&blur, face(800.0, 0.0).corners) && !covers(&blur, face(500.0, 0.0).corners));
        }
        for frame in 20..60 {
            let blur = see(&mut tracker, frame, Vec::new(), FRAME).in_own_frame();
            assert!(covers(&blur, walker(frame).corners), "frame {frame}");
        }
        let much_later = (60..200).map(|frame| see(&mut tracker, frame, Vec::new(), FRAME)).last().unwrap();
        assert_eq!(much_later.in_own_frame(), Blur::default());
    }

    #[test]
    fn between_two_results_the_whole_way_is_blurred_and_so_is_what_the_model_does_not_look_at() {
        let region = [0.0, 200.0, 1000.0, 1000.0];
        let at = |left| see(&mut BlurTracker::new(), 0, vec![face(left, 0.9)], region);
        let blur = BlurBoxes::between(&at(100.0), &at(300.0), [0.1, 0.1]);
        assert!(covers(&blur, face(200.0, 0.0).corners) && covers(&blur, [0.0, 0.0, 1000.0, 200.0]));
        assert!(!covers(&blur, face(600.0, 0.0).corners));
    }
}
