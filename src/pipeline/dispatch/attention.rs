//! What one model looks at on one camera: the parts of each frame, and, with `max_fps`, in which of them
//! something happens.

use crate::camera::Captured;
use crate::schedule::{Busy, Seconds};
use crate::vision::{ChangeDetector, Part, Tiling, overlap};

/// The settings of one model for one of its cameras.
#[derive(Clone, Default)]
pub struct CameraPlan {
    /// This is set only if the camera has a threshold of its own.
    pub threshold: Option<f32>,
    pub tiling: Tiling,
    pub input_size: [usize; 2],
    /// The model has a `max_fps` there, and the camera is live.
    pub looks_for_change: bool,
    /// Its boxes are blurred, so no result may keep a tile's boxes from an earlier frame.
    pub needs_all_tiles: bool,
}

/// What a result says of whether its camera is busy.
#[derive(Clone, Default)]
pub struct Activity {
    /// The boxes of the tracks that are moving or tentative, in the camera's pixels.
    pub moving: Vec<[f32; 4]>,
    /// The model does not track, so it cannot tell whether the objects that it has found move.
    pub has_untracked_objects: bool,
}

#[derive(Default)]
pub struct Attention {
    pub plan: CameraPlan,
    /// This is `None` until a frame has come, and always where the plan does not look for change.
    gate: Option<Gate>,
}

/// It holds for frames of one size.
struct Gate {
    frame_size: [i32; 2],
    parts: Vec<Part>,
    detector: ChangeDetector,
    /// For each part, whether the newest frame differs from the one on which the model last saw that part.
    changed: Vec<bool>,
    activity: Activity,
    needs_all_tiles: bool,
}

impl Attention {
    pub fn new(plan: CameraPlan) -> Self {
        Self { plan, gate: None }
    }

    /// The next result will look at every part. Call this whenever the interpreter may have lost the boxes that it
    /// keeps for the tiles that a lent result leaves out.
    pub fn forget(&mut self) {
        self.gate = None;
    }

    pub fn note_frame(&mut self, captured: &Captured, now: Seconds) {
        let frame_size = captured.stamp.size;
        self.gate.take_if(|gate| gate.frame_size != frame_size);
        let gate = self.gate.get_or_insert_with(|| Gate::new(&self.plan, frame_size));
        match &captured.thumbnail {
            Some(thumbnail) => gate.changed = gate.detector.changed_parts(thumbnail, now),
            None => gate.changed.fill(true),
        }
    }

    pub fn note_result(&mut self, activity: Activity) {
        if let Some(gate) = &mut self.gate {
            gate.activity = activity;
        }
    }

    pub fn busy(&self) -> Option<Busy> {
        let gate = self.gate.as_ref()?;
        let has_changed = gate.changed.contains(&true);
        if !gate.activity.moving.is_empty() || has_changed && gate.activity.has_untracked_objects {
            Some(Busy::Objects)
        } else {
            has_changed.then_some(Busy::Change)
        }
    }

    /// Returns whether the picture has been looked at, and nothing happens in it.
    pub fn is_quiet(&self) -> bool {
        self.gate.is_some() && self.busy().is_none()
    }

    /// Returns how many tiles a lent result would look at.
    pub fn busy_tiles(&self) -> usize {
        self.gate.as_ref().map_or(0, |gate| gate.parts.iter().skip(1).filter(|tile| gate.is_busy_in(tile)).count())
    }

    /// Returns the parts of that frame for a result that is beginning. A promised one gets them all.
    pub fn take_parts(&mut self, captured: &Captured, is_lent: bool, now: Seconds) -> Vec<Part> {
        let frame_size = captured.stamp.size;
        let Some(gate) = self.gate.as_mut().filter(|gate| gate.frame_size == frame_size) else {
            return self.plan.tiling.parts(frame_size, self.plan.input_size);
        };
        let is_taken: Vec<bool> =
            gate.parts.iter().map(|part| !is_lent || part.index == 0 || gate.is_busy_in(part)).collect();
        if let Some(thumbnail) = &captured.thumbnail {
            gate.detector.note_inferred(thumbnail, &is_taken, now);
        }
        gate.parts.iter().copied().filter(|part| is_taken[part.index]).collect()
    }
}

impl Gate {
    fn new(plan: &CameraPlan, frame_size: [i32; 2]) -> Self {
        let parts = plan.tiling.parts(frame_size, plan.input_size);
        let fractions: Vec<[f32; 4]> = parts.iter().map(|part| part.fractions(frame_size)).collect();
        let detector = ChangeDetector::new(&fractions, &plan.tiling.ignore);
        Self {
            frame_size,
            changed: vec![true; parts.len()],
            parts,
            detector,
            activity: Activity::default(),
            needs_all_tiles: plan.needs_all_tiles,
        }
    }

    fn is_busy_in(&self, part: &Part) -> bool {
        self.needs_all_tiles
            || self.changed[part.index]
            || self.activity.moving.iter().any(|corners| overlap(*corners, part.corners) > 0.0)
    }
}

#[test]
fn a_lent_result_of_a_model_whose_boxes_are_blurred_looks_at_the_quiet_tiles_too() {
    use crate::vision::{Thumbnail, Tiles};

    let mut captured = Captured::new(0, crate::camera::test_pattern([640, 320]).unwrap(), std::time::Instant::now());
    captured.thumbnail = Some(Thumbnail::of(&captured.frame).into());
    let lent_parts = |needs_all_tiles| {
        let tiling = Tiling { tiles: Some(Tiles::Grid([2, 1])), ..Tiling::default() };
        let mut attention =
            Attention::new(CameraPlan { tiling, input_size: [64, 64], needs_all_tiles, ..CameraPlan::default() });
        attention.note_frame(&captured, 0.0);
        attention.take_parts(&captured, false, 0.0);
        attention.note_frame(&captured, 0.1);
        attention.take_parts(&captured, true, 0.1).len()
    };
    assert_eq!([false, true].map(lent_parts), [1, 3]);
}
