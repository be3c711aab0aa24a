//! A frame with its findings drawn on it.

use font8x8::{BASIC_FONTS, LATIN_FONTS, UnicodeFonts};
use image::codecs::jpeg::JpegEncoder;
use image::{Rgb, RgbImage};

use super::findings::{Class, Detection, Findings};
use super::track::geometry::{crossings_at, edges, stretched};
use super::transform::enclosing;
use super::{Element, Frame, InputLayout, Preprocess, Resampler, Shape, Tiling};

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

/// The picture is made smaller if a side would be longer than `longest`.
pub fn draw<'a>(frame: &Frame, findings: impl IntoIterator<Item = &'a Findings>, longest: i32) -> RgbImage {
    draw_with_places(frame, findings, &[], &Tiling::default(), longest)
}

/// The same, over those zones and lines, and over the region and the ignored areas of `tiling`.
pub fn draw_with_places<'a>(
    frame: &Frame,
    findings: impl IntoIterator<Item = &'a Findings>,
    places: &[Shape],
    tiling: &Tiling,
    longest: i32,
) -> RgbImage {
    let mut canvas = Canvas::of(frame, longest);
    draw_tiling(&mut canvas, tiling, frame.size());
    for place in places {
        draw_place(&mut canvas, place, frame.size());
    }
    findings.into_iter().for_each(|findings| draw_on(&mut canvas, findings));
    canvas.picture
}

pub fn to_jpeg(picture: &RgbImage, quality: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    JpegEncoder::new_with_quality(&mut bytes, quality).encode_image(picture).expect("a frame is within JPEG's limits");
    bytes
}

/// The largest of a few sizes that takes no more than `limit` bytes.
pub fn jpeg_within(frame: &Frame, findings: &Findings, places: &[Shape], limit: usize) -> Option<Vec<u8>> {
    let attempts = [(960, 75), (640, 65), (480, 55), (320, 50), (160, 45), (80, 40)].into_iter();
    attempts
        .map(|(side, quality)| to_jpeg(&draw_with_places(frame, [findings], places, &Tiling::default(), side), quality))
        .find(|jpeg| jpeg.len() <= limit)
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

fn draw_on(canvas: &mut Canvas, findings: &Findings) {
    match findings {
        Findings::Detections(detections) => {
            for detection in detections.iter().rev() {
                draw_detection(canvas, detection);
            }
        }
        Findings::Classes(classes) => {
            for (row, class) in (0..).zip(classes) {
                canvas.caption([0, row * canvas.caption_height()], &class.label, class.score, color_of(class));
            }
        }
        Findings::Text { text, score } if !text.is_empty() => canvas.caption([0, 0], text, *score, PALETTE[0]),
        Findings::Text { .. } | Findings::Embedding(_) | Findings::Outputs(_) => {}
    }
}

fn draw_detection(canvas: &mut Canvas, detection: &Detection) {
    let color = color_of(&detection.class);
    let [left, top, right, bottom] = detection.corners.map(|corner| (corner * canvas.scale) as i32);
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
        canvas.dot(point.map(|at| at * canvas.scale), 2 * canvas.zoom, [255; 3]);
    }
    let above = [left, top.saturating_sub(canvas.caption_height()).max(0)];
    canvas.caption(above, &detection.class.label, detection.class.score, color);
}

fn color_of(class: &Class) -> [u8; 3] {
    PALETTE[class.class_id % PALETTE.len()]
}

struct Canvas {
    picture: RgbImage,
    /// Keeps text legible in large frames.
    zoom: i32,
    /// Its pixels for each of the frame's.
    scale: f32,
}

impl Canvas {
    fn of(frame: &Frame, longest: i32) -> Self {
        let scale = (longest as f32 / frame.size()[0].max(frame.size()[1]) as f32).min(1.0);
        let [width, height] = frame.size().map(|side| ((side as f32 * scale).round() as i32).max(1));
        let layout = InputLayout {
            width: width as usize,
            height: height as usize,
            channels: 3,
            // The resampler is several times as fast with planes.
            channels_last: false,
            element: Element::U8,
        };
        let mut values = Vec::new();
        Resampler::default().fill(&Preprocess::plain(layout).sampling(frame), frame.bytes(), &mut values);
        let mut picture = RgbImage::new(width as u32, height as u32);
        let (reds, rest) = values.split_at(values.len() / 3);
        let (greens, blues) = rest.split_at(reds.len());
        for (pixel, ((red, green), blue)) in
            picture.as_chunks_mut().0.iter_mut().zip(reds.iter().zip(greens).zip(blues))
        {
            *pixel = [*red as u8, *green as u8, *blue as u8];
        }
        Self { picture, zoom: 1 + width / 1200, scale }
    }

    fn caption_height(&self) -> i32 {
        12 * self.zoom
    }

    fn fill(&mut self, [left, top, right, bottom]: [i32; 4], color: [u8; 3]) {
        for y in top.max(0)..bottom.min(self.picture.height() as i32) {
            for x in left.max(0)..right.min(self.picture.width() as i32) {
                self.picture.put_pixel(x as u32, y as u32, Rgb(color));
            }
        }
    }

    /// The centre is in the canvas's own pixels. Other points are in the frame's.
    fn dot(&mut self, centre: [f32; 2], radius: i32, color: [u8; 3]) {
        let [x, y] = centre.map(|at| at.clamp(-1e6, 1e6).round() as i32);
        self.fill([x - radius, y - radius, x + radius, y + radius], color);
    }

    fn line(&mut self, from: [f32; 2], to: [f32; 2], color: [u8; 3]) {
        let length = (to[0] - from[0]).hypot(to[1] - from[1]) * self.scale;
        // An oriented box can reach far beyond the picture.
        let steps = length.ceil().clamp(1.0, 20_000.0);
        for step in 0..=steps as i32 {
            let at = [0, 1].map(|axis| (from[axis] + (to[axis] - from[axis]) * step as f32 / steps) * self.scale);
            self.dot(at, self.zoom, color);
        }
    }

    fn polygon(&mut self, points: &[[f32; 2]], color: [u8; 3]) {
        for [from, to] in edges(points) {
            self.line(from, to, color);
        }
    }

    /// Mixes the colour into what the polygon encloses.
    fn tint(&mut self, points: &[[f32; 2]], color: [u8; 3]) {
        let [_, top, _, bottom] = enclosing(points).map(|edge| (edge * self.scale) as u32);
        for y in top..bottom.min(self.picture.height()) {
            let level = (y as f32 + 0.5) / self.scale;
            let column = |x: f32| ((x * self.scale) as u32).min(self.picture.width());
            let crossings: Vec<u32> = crossings_at(points, level).into_iter().map(column).collect();
            for x in crossings.as_chunks().0.iter().flat_map(|[start, end]| *start..*end) {
                for (value, tint) in self.picture[(x, y)].0.iter_mut().zip(color) {
                    *value = ((2 * u16::from(*value) + u16::from(tint)) / 3) as u8;
                }
            }
        }
    }

    fn caption(&mut self, [left, top]: [i32; 2], label: &str, score: f32, color: [u8; 3]) {
        let text = format!("{label} {score:.2}");
        let top = top.min(self.picture.height() as i32);
        let zoom = self.zoom;
        let width = (8 * text.chars().count() as i32 + 4) * zoom;
        let left = left.min(self.picture.width() as i32 - width).max(0);
        self.fill([left, top, left + width, top + self.caption_height()], color);
        for (index, letter) in (0..).zip(text.chars()) {
            let glyph = BASIC_FONTS
                .get(letter)
                .or_else(|| LATIN_FONTS.get(letter))
                .or_else(|| BASIC_FONTS.get('?'))
                .unwrap_or_default();
            for (row, bits) in (0..).zip(glyph) {
                for column in (0..8).filter(|column| bits >> column & 1 == 1) {
                    let x = left + (2 + 8 * index + column) * zoom;
                    let y = top + (2 + row) * zoom;
                    self.fill([x, y, x + zoom, y + zoom], [0; 3]);
                }
            }
        }
    }
}
