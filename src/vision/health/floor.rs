//! Tells a plain floor from a cover, by something sharp that moves over it. What lies on the lens is out of focus.

use super::freeze::MIDDLE_SAMPLES;
use crate::vision::thumbnail::Thumbnail;

/// A picture is plain if this share of it is within `MAX_SHADING` levels of its median. Noise at full gain is not.
const MIN_PLAIN_SHARE: f32 = 0.7;
const MAX_SHADING: u8 = 12;
/// An edge is sharp and new if a sample differs by this many levels from the one beside it, and from what it was.
const MIN_STEP: u8 = 30;
/// It takes this many such samples to make a thing.
const MIN_SAMPLES_ON_EDGES: usize = 6;
/// A cover that is being put on moves too, so motion counts only after this many seconds, and in this many pictures.
const SETTLING_SECONDS: f64 = 3.0;
const MIN_PICTURES: usize = 3;

#[derive(Default)]
pub struct FloorWatch(Option<PlainStretch>);

/// Pictures in a row that are plain, and of much the same brightness.
struct PlainStretch {
    since: f64,
    brightness: u8,
    previous: Thumbnail,
    pictures_with_motion: usize,
}

impl FloorWatch {
    /// Returns whether the picture is of a plain floor over which sharp things have moved.
    pub fn update(&mut self, picture: &Thumbnail, now: f64) -> bool {
        let Some(brightness) = brightness_if_plain(picture) else {
            self.0 = None;
            return false;
        };
        self.0.take_if(|stretch| stretch.brightness.abs_diff(brightness) > MAX_SHADING);
        let new = || PlainStretch { since: now, brightness, previous: picture.clone(), pictures_with_motion: 0 };
        let stretch = self.0.get_or_insert_with(new);
        if now - stretch.since >= SETTLING_SECONDS && has_new_edges(&stretch.previous, picture) {
            stretch.pictures_with_motion += 1;
        }
        stretch.previous.clone_from(picture);
        stretch.pictures_with_motion >= MIN_PICTURES
    }
}

fn brightness_if_plain(picture: &Thumbnail) -> Option<u8> {
    let mut samples = picture.samples()[MIDDLE_SAMPLES].to_vec();
    let middle = samples.len() / 2;
    let median = *samples.select_nth_unstable(middle).1;
    let plain = samples.iter().filter(|sample| sample.abs_diff(median) <= MAX_SHADING).count();
    (plain as f32 >= MIN_PLAIN_SHARE * samples.len() as f32).then_some(median)
}

/// A camera's clock is sharp too, so the rows in which it may stand are left out.
fn has_new_edges(before: &Thumbnail, picture: &Thumbnail) -> bool {
    let [before, now] = [before, picture].map(Thumbnail::samples);
    let is_on_new_edge =
        |at: &usize| now[*at].abs_diff(before[*at]) >= MIN_STEP && now[*at].abs_diff(now[at - 1]) >= MIN_STEP;
    let past_left_edge = MIDDLE_SAMPLES.filter(|at| !at.is_multiple_of(Thumbnail::WIDTH));
    past_left_edge.filter(is_on_new_edge).count() >= MIN_SAMPLES_ON_EDGES
}
