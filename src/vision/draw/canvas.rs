//! A picture of a frame, or of a part of one, and the strokes that can be made on it.

use font8x8::{BASIC_FONTS, LATIN_FONTS, UnicodeFonts};
use image::{Rgb, RgbImage};

use crate::vision::track::geometry::{crossings_at, edges};
use crate::vision::transform::enclosing;
use crate::vision::{Element, Frame, InputLayout, Point, Preprocess, Resampler};

pub type Color = [u8; 3];

pub struct Canvas {
    pub picture: RgbImage,
    /// Keeps text legible in large frames.
    pub zoom: i32,
    /// Its pixels for each of the frame's.
    pub scale: f32,
    /// The frame's point that is at its top left.
    origin: Point,
}

impl Canvas {
    /// `part` is in the frame's pixels.
    pub fn of(frame: &Frame, part: [f32; 4], scale: f32) -> Self {
        let (frame, origin) = frame.cropped(part);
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
        Resampler::default().fill(&Preprocess::plain(layout).sampling(&frame), frame.bytes(), &mut values);
        let mut picture = RgbImage::new(width as u32, height as u32);
        let (reds, rest) = values.split_at(values.len() / 3);
        let (greens, blues) = rest.split_at(reds.len());
        for (pixel, ((red, green), blue)) in
            picture.as_chunks_mut().0.iter_mut().zip(reds.iter().zip(greens).zip(blues))
        {
            *pixel = [*red as u8, *green as u8, *blue as u8];
        }
        Self { picture, zoom: 1 + width / 1200, scale, origin: origin.map(|at| at as f32) }
    }

    pub fn blank([width, height]: [u32; 2], color: Color) -> Self {
        Self { picture: RgbImage::from_pixel(width, height, Rgb(color)), zoom: 2, scale: 1.0, origin: [0.0; 2] }
    }

    /// Turns a point of the frame into one of the canvas.
    pub fn place(&self, point: Point) -> Point {
        [0, 1].map(|axis| (point[axis] - self.origin[axis]) * self.scale)
    }

    pub fn place_box(&self, corners: [f32; 4]) -> [f32; 4] {
        std::array::from_fn(|edge| (corners[edge] - self.origin[edge % 2]) * self.scale)
    }

    pub fn caption_height(&self) -> i32 {
        12 * self.zoom
    }

    /// The corners are in the canvas's own pixels, as is a caption's. All other points are in the frame's.
    pub fn fill(&mut self, [left, top, right, bottom]: [i32; 4], color: Color) {
        for y in top.max(0)..bottom.min(self.picture.height() as i32) {
            for x in left.max(0)..right.min(self.picture.width() as i32) {
                self.picture.put_pixel(x as u32, y as u32, Rgb(color));
            }
        }
    }

    pub fn dot(&mut self, centre: Point, radius: i32, color: Color) {
        let [x, y] = self.place(centre).map(|at| at.clamp(-1e6, 1e6).round() as i32);
        self.fill([x - radius, y - radius, x + radius, y + radius], color);
    }

    pub fn line(&mut self, from: Point, to: Point, color: Color) {
        let length = (to[0] - from[0]).hypot(to[1] - from[1]) * self.scale;
        // An oriented box can reach far beyond the picture.
        let steps = length.ceil().clamp(1.0, 20_000.0);
        for step in 0..=steps as i32 {
            self.dot([0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * step as f32 / steps), self.zoom, color);
        }
    }

    pub fn polygon(&mut self, points: &[Point], color: Color) {
        for [from, to] in edges(points) {
            self.line(from, to, color);
        }
    }

    /// Changes each pixel that the polygon encloses.
    pub fn paint(&mut self, points: &[Point], change: impl Fn(Color) -> Color) {
        let points: Vec<Point> = points.iter().map(|point| self.place(*point)).collect();
        let [_, top, _, bottom] = enclosing(&points);
        for y in top as u32..(bottom.ceil() as u32).min(self.picture.height()) {
            let column = |x: f32| (x.round() as u32).min(self.picture.width());
            let crossings: Vec<u32> = crossings_at(&points, y as f32 + 0.5).into_iter().map(column).collect();
            for x in crossings.as_chunks().0.iter().flat_map(|[start, end]| *start..*end) {
                let pixel = &mut self.picture[(x, y)].0;
                *pixel = change(*pixel);
            }
        }
    }

    /// Mixes the colour into what the polygon encloses.
    pub fn tint(&mut self, points: &[Point], color: Color) {
        let mix = |old: Color| [0, 1, 2].map(|index| ((2 * u16::from(old[index]) + u16::from(color[index])) / 3) as u8);
        self.paint(points, mix);
    }

    pub fn caption(&mut self, [left, top]: [i32; 2], text: &str, color: Color) {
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
