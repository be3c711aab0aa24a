//! A frame as a picture that may be shown: with what is private taken out, and its findings drawn on it.

mod canvas;
mod mask;

use image::RgbImage;
use image::codecs::jpeg::JpegEncoder;

use super::findings::{Class, Detection, Findings};
use super::track::boxes::{centre_of, size_of};
use super::track::geometry::stretched;
use super::{Blur, Frame, KM_PER_HOUR, Shape, Tiling};
use canvas::Canvas;
pub use mask::PrivacyMask;

const PALETTE: [[u8; 3]; 6] =
    [[255, 214, 10], [80, 227, 160], [90, 200, 250], [255, 140, 90], [220, 160, 255], [255, 130, 170]];
const PLACE_COLOR: [u8; 3] = [255, 60, 220];
const REGION_COLOR: [u8; 3] = [255; 3];
const IGNORED_COLOR: [u8; 3] = [255, 40, 40];
/// The pairs of COCO's 17 points that limbs join. The page has the same list.
const LIMBS: [[usize; 2]; 16] = [
    [0, 1],
    [0, 2],
    [1, 3],
    [2, 4],
    [5, 6],
    [5, 7],
    [7, 9],
    [6, 8],
    [8, 10],
    [5, 11],
    [6, 12],
    [11, 12],
    [11, 13],
    [13, 15],
    [12, 14],
    [14, 16],
];
const BODY_POINTS: usize = 17;
/// A point that scores less is hidden or out of the picture.
const VISIBLE: f32 = 0.5;
/// A close-up is this many times as large as its object, and at least this many of the frame's pixels high.
const CLOSE_UP_FACTOR: f32 = 2.2;
const MIN_CLOSE_UP_HEIGHT: f32 = 160.0;
const CLOSE_UP_ASPECT: f32 = 4.0 / 3.0;
/// A smaller close-up is enlarged to this width, so that its caption does not cover it.
const MIN_CLOSE_UP_WIDTH: f32 = 480.0;

/// This is the only way from a frame to a picture, so none can be made without a `PrivacyMask`.
pub struct Drawing<'a> {
    pub frame: &'a Frame,
    pub mask: &'a PrivacyMask,
    pub findings: &'a [&'a Findings],
    pub places: &'a [Shape],
    /// The region and the ignored areas of this are drawn.
    pub tiling: Option<&'a Tiling>,
    /// Only this box and its surroundings are shown.
    pub close_up_of: Option<[f32; 4]>,
}

impl<'a> Drawing<'a> {
    /// The whole frame, with nothing drawn on it.
    pub fn of(frame: &'a Frame, mask: &'a PrivacyMask) -> Self {
        Self { frame, mask, findings: &[], places: &[], tiling: None, close_up_of: None }
    }

    /// The picture is made smaller if a side would be longer than `longest`.
    pub fn render(&self, longest: i32) -> RgbImage {
        let frame_size = self.frame.size();
        let part = self.part();
        let [width, height] = size_of(part);
        let wanted_scale = if self.close_up_of.is_some() { (MIN_CLOSE_UP_WIDTH / width).max(1.0) } else { 1.0 };
        let mut canvas = Canvas::of(self.frame, part, wanted_scale.min(longest as f32 / width.max(height)));
        self.mask.apply(&mut canvas, frame_size);
        if let Some(tiling) = self.tiling {
            draw_tiling(&mut canvas, tiling, frame_size);
        }
        for place in self.places {
            draw_place(&mut canvas, place, frame_size);
        }
        // A caption must not spell out the plate that has been blurred.
        let shows_attributes = self.mask.blur == Blur::default();
        for findings in self.findings {
            draw_on(&mut canvas, findings, shows_attributes);
        }
        canvas.picture
    }

    fn part(&self) -> [f32; 4] {
        let frame = self.frame.size().map(|side| side as f32);
        let Some(object) = self.close_up_of else { return [0.0, 0.0, frame[0], frame[1]] };
        let [width, height] = size_of(object);
        let height = (CLOSE_UP_FACTOR * height.max(width / CLOSE_UP_ASPECT)).max(MIN_CLOSE_UP_HEIGHT);
        let size = [(height * CLOSE_UP_ASPECT).min(frame[0]), height.min(frame[1])];
        let [left, top] =
            [0, 1].map(|axis| (centre_of(object)[axis] - size[axis] / 2.0).min(frame[axis] - size[axis]).max(0.0));
        [left, top, left + size[0], top + size[1]]
    }

    /// Returns the largest of a few sizes that takes no more than `limit` bytes.
    pub fn jpeg_within(&self, limit: usize) -> Option<Vec<u8>> {
        let attempts = [(960, 75), (640, 65), (480, 55), (320, 50), (160, 45), (80, 40)].into_iter();
        attempts.map(|(side, quality)| to_jpeg(&self.render(side), quality)).find(|jpeg| jpeg.len() <= limit)
    }
}

pub fn to_jpeg(picture: &RgbImage, quality: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    JpegEncoder::new_with_quality(&mut bytes, quality).encode_image(picture).expect("a frame is within JPEG's limits");
    bytes
}

/// Returns a dark picture with a line of text, which stands in for a camera's.
pub fn placeholder(size: [u32; 2], text: &str) -> RgbImage {
    let mut canvas = Canvas::blank(size, [32; 3]);
    canvas.caption([16, 16], text, [200; 3]);
    canvas.picture
}

/// Darkens what is outside the region, and tints what is ignored.
fn draw_tiling(canvas: &mut Canvas, tiling: &Tiling, frame_size: [i32; 2]) {
    let frame @ [width, height] = frame_size.map(|side| side as f32);
    if tiling.region.is_some() {
        let rectangle =
            |[left, top, right, bottom]: [f32; 4]| [[left, top], [right, top], [right, bottom], [left, bottom]];
        let region @ [left, top, right, bottom] = tiling.region_in(frame_size);
        for outside in [
            [0.0, 0.0, width, top],
            [0.0, top, left, bottom],
            [right, top, width, bottom],
            [0.0, bottom, width, height],
        ] {
            canvas.tint(&rectangle(outside), [0; 3]);
        }
        canvas.polygon(&rectangle(region), REGION_COLOR);
    }
    for area in &tiling.ignore {
        let polygon: Vec<[f32; 2]> = area.iter().map(|point| stretched(*point, frame)).collect();
        canvas.tint(&polygon, IGNORED_COLOR);
        canvas.polygon(&polygon, IGNORED_COLOR);
    }
}

fn draw_place(canvas: &mut Canvas, place: &Shape, frame_size: [i32; 2]) {
    let in_pixels = |point: [f32; 2]| [0, 1].map(|axis| point[axis] * frame_size[axis] as f32);
    match place {
        Shape::Zone { polygon } => {
            canvas.polygon(&polygon.iter().copied().map(in_pixels).collect::<Vec<_>>(), PLACE_COLOR)
        }
        Shape::Line { from, to } => {
            let [from, to] = [*from, *to].map(in_pixels);
            canvas.line(from, to, PLACE_COLOR);
            // An arrowhead to the right of someone who walks along the line, which is the way "in".
            let length = (to[0] - from[0]).hypot(to[1] - from[1]);
            let [x, y] = [0, 1].map(|axis| (to[axis] - from[axis]) / length * 7.0 * canvas.zoom as f32 / canvas.scale);
            let middle = [0, 1].map(|axis| from[axis].midpoint(to[axis]));
            let head = [[x, y], [-x, -y], [-2.0 * y, 2.0 * x]].map(|[x, y]| [middle[0] + x, middle[1] + y]);
            canvas.polygon(&head, PLACE_COLOR);
        }
    }
}

fn draw_on(canvas: &mut Canvas, findings: &Findings, shows_attributes: bool) {
    match findings {
        Findings::Detections(detections) => {
            for detection in detections.iter().rev() {
                draw_detection(canvas, detection, shows_attributes);
            }
        }
        Findings::Classes(classes) => {
            for (row, class) in (0..).zip(classes) {
                canvas.caption([0, row * canvas.caption_height()], &caption_of(class), color_of(class));
            }
        }
        Findings::Text { text, score } if !text.is_empty() => {
            canvas.caption([0, 0], &format!("{text} {score:.2}"), PALETTE[0])
        }
        Findings::Text { .. } | Findings::Embedding(_) | Findings::Outputs(_) => {}
    }
}

fn draw_detection(canvas: &mut Canvas, detection: &Detection, shows_attributes: bool) {
    let color = color_of(&detection.class);
    let [left, top, right, bottom] = canvas.place_box(detection.corners).map(|edge| edge as i32);
    if let Some(oriented) = &detection.oriented {
        canvas.polygon(&oriented.corners, color);
    } else {
        let line = 2 * canvas.zoom;
        for edge in [
            [left, top, right, top + line],
            [left, bottom - line, right, bottom],
            [left, top, left + line, bottom],
            [right - line, top, right, bottom],
        ] {
            canvas.fill(edge, color);
        }
    }
    for outline in detection.mask.iter().flat_map(|mask| &mask.outlines) {
        canvas.tint(outline, color);
        canvas.polygon(outline, color);
    }
    let visible: Vec<Option<[f32; 2]>> = detection
        .keypoints
        .iter()
        .map(|point| point.score.is_none_or(|score| score >= VISIBLE).then_some(point.at))
        .collect();
    if visible.len() == BODY_POINTS {
        for (from, to) in LIMBS.iter().filter_map(|[from, to]| visible[*from].zip(visible[*to])) {
            canvas.line(from, to, color);
        }
    }
    for point in visible.into_iter().flatten() {
        canvas.dot(point, 2 * canvas.zoom, [255; 3]);
    }
    let above = [left, top.saturating_sub(canvas.caption_height()).max(0)];
    let mut caption = caption_of(&detection.class);
    if shows_attributes {
        caption.extend(detection.attributes.values().map(|attribute| format!(" {}", attribute.value)));
    }
    caption.extend(detection.speed.map(|speed| format!(" {:.0} km/h", speed * KM_PER_HOUR)));
    canvas.caption(above, &caption, color);
}

fn caption_of(class: &Class) -> String {
    format!("{} {:.2}", class.label, class.score)
}

fn color_of(class: &Class) -> [u8; 3] {
    PALETTE[class.class_id % PALETTE.len()]
}
