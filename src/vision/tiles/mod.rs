//! What a model sees of a camera's frames: a region, the tiles that it is cut into, and the areas that are ignored.

mod areas;
mod join;
mod latest;
mod layout;
mod merge;
mod reach;
#[cfg(test)]
mod tests;

use serde::{Serialize, Serializer};

use super::track::geometry::contains;
use super::track::place::{inside_region, reaching_edges};
use super::{BoxPoint, Detection, Point};
pub use latest::LatestBoxes;
pub use layout::MAX_TILES;
pub use merge::PartBoxes;
pub use reach::Unseen;

pub const MAX_IGNORED_AREAS: usize = 64;

/// A model's `region`, `tiles` and `ignore` on one camera. The default is the whole frame in one piece.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Tiling {
    /// Left, top, right and bottom, in fractions of the frame. `None` is the whole frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<[f32; 4]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tiles: Option<Tiles>,
    /// Polygons, in fractions of the frame.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<Vec<Point>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tiles {
    /// Columns, then rows.
    Grid([usize; 2]),
    /// The grid follows from the sizes of the region and of the model's input.
    Auto,
}

/// A piece of a frame that a model sees in one go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    /// 0 is the whole region. The tiles follow, row after row.
    pub index: usize,
    /// Left, top, right and bottom, in whole pixels of the camera.
    pub corners: [f32; 4],
}

impl Tiling {
    pub const WHOLE_FRAME: [f32; 4] = [0.0, 0.0, 1.0, 1.0];

    /// Returns the region's corners in a frame of that size, in whole pixels.
    pub fn region_in(&self, frame_size: [i32; 2]) -> [f32; 4] {
        layout::region_in(self.region.unwrap_or(Self::WHOLE_FRAME), frame_size)
    }

    /// Returns the columns and rows of tiles. `[1, 1]` means that there are none.
    pub fn grid(&self, frame_size: [i32; 2], input_size: [usize; 2]) -> [usize; 2] {
        match self.tiles {
            None => [1, 1],
            Some(Tiles::Grid(grid)) => grid,
            Some(Tiles::Auto) => layout::choose_grid(self.region_in(frame_size), input_size),
        }
    }

    /// Returns the whole region, and then any tiles. The whole region is needed for objects that no tile holds.
    pub fn parts(&self, frame_size: [i32; 2], input_size: [usize; 2]) -> Vec<Part> {
        let region = self.region_in(frame_size);
        let tiles = layout::tiles(region, self.grid(frame_size, input_size));
        std::iter::once(region).chain(tiles).enumerate().map(|(index, corners)| Part { index, corners }).collect()
    }

    /// Returns a test of whether an object's `position` is in an ignored area, in a frame of that size.
    pub fn ignores(&self, frame_size: [i32; 2], position: BoxPoint) -> impl Fn(&Detection) -> bool + use<> {
        let region = self.region_in(frame_size);
        let frame = frame_size.map(|side| side as f32);
        let areas: Vec<Vec<Point>> = self.ignore.iter().map(|area| reaching_edges(area, frame, region)).collect();
        move |found| areas.iter().any(|area| contains(area, inside_region(position.of(found.corners), region)))
    }
}

impl Part {
    /// Returns its corners in fractions of the frame.
    pub fn fractions(&self, frame_size: [i32; 2]) -> [f32; 4] {
        std::array::from_fn(|edge| self.corners[edge] / frame_size[edge % 2] as f32)
    }
}

/// As in the configuration.
impl Serialize for Tiles {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Grid(grid) => grid.serialize(serializer),
            Self::Auto => serializer.serialize_str("auto"),
        }
    }
}
