//! What Frigate's requests mean, and the replies that it understands.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use crate::error::{Context, Result, refuse};
use crate::vision::{CocoNumbering, Detection, Element, Frame, check_frame_size};

const ROWS: usize = 20;
const COLUMNS: usize = 6;

pub enum Question {
    /// Whether its model is here. The endpoint decides which model answers, whatever Frigate calls it.
    HasModel,
    /// Its model's file follows.
    TakeModel,
    Detect(Region),
}

/// How the tensor that follows holds a picture.
#[derive(Clone, Copy)]
pub struct Region {
    size: [usize; 2],
    is_planar: bool,
    element: Element,
}

#[derive(Deserialize)]
struct Header {
    #[serde(default)]
    model_request: bool,
    #[serde(default)]
    model_data: bool,
    shape: Option<Vec<usize>>,
    dtype: Option<String>,
}

impl Question {
    pub fn parse(header: &[u8]) -> Result<Self> {
        match serde_json::from_slice(header).or_refuse("the request's first part is not Frigate's JSON")? {
            Header { model_request: true, .. } => Ok(Self::HasModel),
            Header { model_data: true, .. } => Ok(Self::TakeModel),
            Header { shape: Some(shape), dtype: Some(dtype), .. } => Region::new(&shape, &dtype).map(Self::Detect),
            _ => refuse!("the request has no `shape` and `dtype`"),
        }
    }
}

impl Region {
    fn new(shape: &[usize], dtype: &str) -> Result<Self> {
        let (size, is_planar) = match *shape {
            [1, height, width, 3] | [height, width, 1, 3] | [height, width, 3, 1] => ([width, height], false),
            [1, 3, height, width] => ([width, height], true),
            _ => refuse!("the shape {shape:?} is not one colour picture. In Frigate, set `input_pixel_format: rgb`"),
        };
        let element = match dtype {
            "uint8" => Element::U8,
            "float32" => Element::F32,
            _ => refuse!("the dtype {dtype:?} is not known. In Frigate, set `input_dtype: int`"),
        };
        check_frame_size(size[0], size[1]).map(|()| Self { size, is_planar, element })
    }

    pub fn bytes(&self) -> u64 {
        (self.size[0] * self.size[1] * 3 * self.element.size()) as u64
    }

    /// `tensor` has `bytes` bytes.
    pub fn to_frame(self, tensor: &[u8]) -> Result<Frame> {
        let mut values = Vec::new();
        self.element.widen(tensor, &mut values);
        // Frigate's `float` runs from 0 to 1 and its `float_denorm` to 255, and the header does not say which it is.
        let is_normalised = self.element == Element::F32 && values.iter().all(|value| *value <= 1.0);
        let scale = if is_normalised { 255.0 } else { 1.0 };
        let pixels = values.len() / 3;
        let place = |index: usize| if self.is_planar { index % 3 * pixels + index / 3 } else { index };
        let rgb: Vec<u8> = (0..pixels * 3).map(|index| (values[place(index)] * scale + 0.5) as u8).collect();
        Frame::from_rgb(self.size, Arc::new(rgb))
    }

    /// The best first, with corners as fractions of the region. `coco` is how the model numbers its classes, if they
    /// are COCO's. Frigate gets those as its `coco-80.txt` numbers them.
    pub fn reply_with(&self, detections: &[Detection], coco: Option<CocoNumbering>) -> Vec<Vec<u8>> {
        let number = |id: usize| coco.map_or(Some(id), |numbering| numbering.class_of(id));
        let mut best: Vec<(&Detection, usize)> =
            detections.iter().filter_map(|found| Some((found, number(found.class.class_id)?))).collect();
        best.sort_by(|(a, _), (b, _)| b.class.score.total_cmp(&a.class.score));
        let [width, height] = self.size.map(|side| side as f32);
        let row = |(found, class): &(&Detection, usize)| {
            let [left, top, right, bottom] = found.corners;
            let corners = [top / height, left / width, bottom / height, right / width].map(|edge| edge.clamp(0.0, 1.0));
            [*class as f32, found.class.score].into_iter().chain(corners)
        };
        vec![table(best.iter().flat_map(row))]
    }
}

fn table(values: impl Iterator<Item = f32>) -> Vec<u8> {
    values.chain(std::iter::repeat(0.0)).take(ROWS * COLUMNS).flat_map(f32::to_le_bytes).collect()
}

/// Always yes: after any other answer Frigate would send its own model, or never ask again.
pub fn model_is_here() -> Vec<Vec<u8>> {
    vec![json!({"model_available": true, "model_loaded": true}).to_string().into()]
}

pub fn model_is_not_taken() -> Vec<Vec<u8>> {
    let message = "tasuki runs only the models of its own configuration";
    vec![json!({"model_saved": false, "model_loaded": false, "message": message}).to_string().into()]
}

pub fn nothing_found() -> Vec<Vec<u8>> {
    vec![table(std::iter::empty())]
}

/// The protocol has no errors. Frigate reads this as nothing found, and another client can see why.
pub fn failure(cause: &str) -> Vec<Vec<u8>> {
    let header = json!({"shape": [ROWS, COLUMNS], "dtype": "float32", "error": cause});
    vec![header.to_string().into(), table(std::iter::empty())]
}
