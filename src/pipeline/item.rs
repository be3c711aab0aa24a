//! A job is the work behind one result, and is a list of items. An engine runs each item through all of the
//! model's slices, and the interpreter merges what comes out.

use std::sync::Arc;

use crate::backend::Outputs;
use crate::camera::Captured;
use crate::vision::{Crop, Detection, Frame, Part, Preprocess, PrivateAreas, RawTensor, Sampling, Transform};

#[derive(Clone)]
pub enum Item {
    Picture {
        captured: Arc<Captured>,
        part: FramePart,
    },
    /// There is one tensor for each of the model's inputs.
    Tensors(Arc<[RawTensor]>),
}

/// The part of a frame that a model sees.
#[derive(Clone)]
pub enum FramePart {
    Whole,
    /// A model's region, or one of its tiles.
    Part(Part),
    /// The surroundings of a box that another model has found.
    Around(Detection),
}

/// How a model's input was made from a frame, and so the way back from its outputs to the camera's pixels.
#[derive(Clone, Copy)]
pub struct Framing {
    pub sampling: Sampling,
    /// This maps a part's pixels to the whole frame's. The whole frame needs none.
    pub to_camera: Option<Transform>,
    /// This says which part it was, for a `FramePart::Part`.
    pub part: Option<Part>,
}

/// What an engine has made of one item.
pub struct EngineOutput {
    pub outputs: Outputs,
    /// This is `None` for an item of tensors.
    pub framing: Option<Framing>,
}

impl FramePart {
    /// As `cut_from`, but the `hidden` areas are black. The frame is copied if any of them reaches into the part.
    pub fn cut_without(&self, hidden: &PrivateAreas, frame: &Frame, preprocess: &Preprocess) -> (Frame, Framing) {
        let [width, height] = frame.size().map(|side| side as f32);
        let reach = match self {
            Self::Whole => [0.0, 0.0, width, height],
            Self::Part(part) => part.corners,
            Self::Around(Detection { corners: [left, top, right, bottom], .. }) => {
                // An aligned face is turned and scaled, so it may take in as much again as its box.
                let share = if preprocess.align { 1.0 + 2.0 * preprocess.margin } else { preprocess.margin };
                let margin = share * (right - left).max(bottom - top);
                [left - margin, top - margin, right + margin, bottom + margin]
            }
        };
        // A part begins at an even pixel.
        let reach = [reach[0] - 2.0, reach[1] - 2.0, reach[2], reach[3]];
        self.cut_from(hidden.black_out(frame, reach).as_ref().unwrap_or(frame), preprocess)
    }

    /// Returns the part as a frame of its own, which shares the pixels of `frame`.
    pub fn cut_from(&self, frame: &Frame, preprocess: &Preprocess) -> (Frame, Framing) {
        match self {
            Self::Whole => {
                (frame.clone(), Framing { sampling: preprocess.sampling(frame), to_camera: None, part: None })
            }
            Self::Part(part) => {
                let (cut, top_left) = frame.cropped(part.corners);
                let to_camera = (top_left != [0, 0]).then(|| Transform::shift(top_left.map(|at| at as f32)));
                let framing = Framing { sampling: preprocess.sampling(&cut), to_camera, part: Some(*part) };
                (cut, framing)
            }
            Self::Around(detection) => {
                let crop = Crop::of(frame, detection, preprocess);
                (crop.frame, Framing { sampling: crop.sampling, to_camera: Some(crop.to_whole), part: None })
            }
        }
    }
}
