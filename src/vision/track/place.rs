//! Zones and lines as the user gives them, and what has been counted at each.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::border::room;
use super::boxes::{Corners, Size, size_of};
use super::events::{Happening, Reason};
use super::geometry::{Point, stretched};
use crate::vision::Detection;
use crate::vision::findings::rounded;

/// A point within this share of the region from its edge is meant to be on it. Nobody can click the very last pixel.
const NEAR_EDGE: f32 = 0.031;

/// In fractions of the frame.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Shape {
    Zone { polygon: Vec<Point> },
    Line { from: Point, to: Point },
}

impl Shape {
    pub fn is_zone(&self) -> bool {
        matches!(self, Self::Zone { .. })
    }
}

/// Returns the points in pixels, with those that nearly touch an edge of the region put on it. A shape that lies
/// wholly along that edge stays as it is.
pub fn reaching_edges(points: &[Point], frame: Size, region: Corners) -> Vec<Point> {
    let mut points: Vec<Point> = points.iter().map(|point| stretched(*point, frame)).collect();
    for edge in 0..4 {
        let axis = edge % 2;
        let near = NEAR_EDGE * size_of(region)[axis];
        if points.iter().any(|point| room(point[axis], edge, region) >= near) {
            let is_near = |point: &&mut Point| room(point[axis], edge, region).abs() < near;
            points.iter_mut().filter(is_near).for_each(|point| point[axis] = region[edge]);
        }
    }
    points
}

/// Returns the nearest point that is inside the region. What the region cuts off stands in any zone that reaches there.
pub fn inside_region(point: Point, region: Corners) -> Point {
    [0, 1].map(|axis| point[axis].min(region[axis + 2] - 0.01).max(region[axis] + 0.01))
}

/// A zone and a line may have the same name. In an event this is the field `zone` or `line`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PlaceName {
    Zone(String),
    Line(String),
}

impl PlaceName {
    pub fn of(name: &str, shape: &Shape) -> Self {
        if shape.is_zone() { Self::Zone(name.into()) } else { Self::Line(name.into()) }
    }

    pub fn name(&self) -> &str {
        let (Self::Zone(name) | Self::Line(name)) = self;
        name
    }

    /// Returns "zone" or "line".
    pub fn kind(&self) -> &'static str {
        if matches!(self, Self::Zone(_)) { "zone" } else { "line" }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub name: String,
    pub shape: Shape,
    /// `None` counts every class.
    pub class_ids: Option<Vec<usize>>,
}

impl Place {
    pub(super) fn counts(&self, detection: &Detection) -> bool {
        self.class_ids.as_ref().is_none_or(|ids| ids.contains(&detection.class.class_id))
    }

    pub fn is_zone(&self) -> bool {
        self.shape.is_zone()
    }
}

/// For a zone, `in` counts those who entered it and `out` those who left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    #[serde(rename = "in")]
    pub inward: u64,
    #[serde(rename = "out")]
    pub outward: u64,
    /// Spent in the zone by those who have left it.
    #[serde(default)]
    pub seconds: f64,
}

pub struct Tally {
    pub place: Place,
    /// Both by label.
    pub totals: BTreeMap<Arc<str>, Counts>,
    pub occupancy: BTreeMap<Arc<str>, usize>,
}

impl Tally {
    pub(super) fn new(place: Place) -> Self {
        Self { place, totals: BTreeMap::new(), occupancy: BTreeMap::new() }
    }

    pub(super) fn enter(&mut self, label: &Arc<str>) -> Happening {
        self.totals.entry(label.clone()).or_default().inward += 1;
        *self.occupancy.entry(label.clone()).or_default() += 1;
        Happening::ZoneEnter { zone: self.place.name.clone(), occupancy: self.occupancy.values().sum() }
    }

    pub(super) fn leave(&mut self, label: &Arc<str>, present_label: &str, seconds: f64, reason: Reason) -> Happening {
        let duration_s = rounded(seconds.max(0.0));
        let totals = self.totals.entry(label.clone()).or_default();
        totals.outward += 1;
        totals.seconds = rounded(totals.seconds + duration_s);
        self.occupancy.entry(label.clone()).and_modify(|count| *count = count.saturating_sub(1));
        let occupancy = self.occupancy.values().sum();
        let entered_as = (**label != *present_label).then(|| label.clone());
        Happening::ZoneLeave { zone: self.place.name.clone(), occupancy, duration_s, reason, entered_as }
    }

    pub(super) fn cross(&mut self, label: &Arc<str>, is_inward: bool) -> Happening {
        let totals = self.totals.entry(label.clone()).or_default();
        if is_inward {
            totals.inward += 1;
        } else {
            totals.outward += 1;
        }
        Happening::LineCross { line: self.place.name.clone(), direction: if is_inward { "in" } else { "out" } }
    }
}
