//! A frame with its findings drawn on it.

use font8x8::{BASIC_FONTS, LATIN_FONTS, UnicodeFonts};
use image::codecs::jpeg::JpegEncoder;
use image::{Rgb, RgbImage};

use super::findings::{Class, Findings};
use super::{Element, Frame, InputLayout, Preprocess, Resampler};

const PALETTE: [[u8; 3]; 6] =
    [[255, 214, 10], [80, 227, 160], [90, 200, 250], [255, 140, 90], [220, 160, 255], [255, 130, 170]];

/// The picture is made smaller if a side would be longer than `longest`.
pub fn draw<'a>(frame: &Frame, findings: impl IntoIterator<Item = &'a Findings>, longest: i32) -> RgbImage {
    let mut canvas = Canvas::of(frame, longest);
    findings.into_iter().for_each(|findings| draw_on(&mut canvas, findings));
    canvas.picture
}

pub fn to_jpeg(picture: &RgbImage, quality: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    JpegEncoder::new_with_quality(&mut bytes, quality).encode_image(picture).expect("a frame is within JPEG's limits");
    bytes
}

/// The largest of a few sizes that takes no more than `limit` bytes.
pub fn jpeg_within(frame: &Frame, findings: &Findings, limit: usize) -> Option<Vec<u8>> {
    let attempts = [(960, 75), (640, 65), (480, 55), (320, 50), (160, 45), (80, 40)].into_iter();
    attempts.map(|(side, quality)| to_jpeg(&draw(frame, [findings], side), quality)).find(|jpeg| jpeg.len() <= limit)
}

fn draw_on(canvas: &mut Canvas, findings: &Findings) {
    match findings {
        Findings::Detections(detections) => {
            for detection in detections.iter().rev() {
                let [left, top, right, bottom] = detection.corners.map(|corner| (corner * canvas.scale) as i32);
                let line = 2 * canvas.zoom;
                for edge in [
                    [left, top, right, top + line],
                    [left, bottom - line, right, bottom],
                    [left, top, left + line, bottom],
                    [right - line, top, right, bottom],
                ] {
                    canvas.fill(edge, color_of(&detection.class));
                }
                canvas.caption(left, (top - canvas.caption_height()).max(0), &detection.class);
            }
        }
        Findings::Classes(classes) => {
            for (row, class) in (0..).zip(classes) {
                canvas.caption(0, row * canvas.caption_height(), class);
            }
        }
        Findings::Outputs(_) => {}
    }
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
            channels_last: true,
            element: Element::U8,
        };
        let mut values = Vec::new();
        Resampler::default().fill(&Preprocess::plain(layout).sampling(frame), frame.bytes(), &mut values);
        let mut picture = RgbImage::new(width as u32, height as u32);
        for (byte, value) in picture.iter_mut().zip(values) {
            *byte = value as u8;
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

    fn caption(&mut self, left: i32, top: i32, class: &Class) {
        let text = format!("{} {:.2}", class.label, class.score);
        let zoom = self.zoom;
        let width = (8 * text.chars().count() as i32 + 4) * zoom;
        let left = left.min(self.picture.width() as i32 - width).max(0);
        self.fill([left, top, left + width, top + self.caption_height()], color_of(class));
        for (index, letter) in (0..).zip(text.chars()) {
            let glyph = BASIC_FONTS
                .get(letter)
                .or_else(|| LATIN_FONTS.get(letter))
                .or_else(|| BASIC_FONTS.get('?'))
                .unwrap_or_default();
            for (row, bits) in (0..).zip(glyph) {
                for column in (0..8).filter(|column| bits >> column & 1 == 1) {
                    let (x, y) = (left + (2 + 8 * index + column) * zoom, top + (2 + row) * zoom);
                    self.fill([x, y, x + zoom, y + zoom], [0; 3]);
                }
            }
        }
    }
}
