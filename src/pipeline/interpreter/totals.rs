//! The totals of a model's zones and lines, which go by name and so follow a place from camera to camera.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::vision::{Counts, Shape, Tally};

pub type CountsByLabel = BTreeMap<Arc<str>, Counts>;
/// The keys are those of `totals_key`.
pub type PlaceTotals = BTreeMap<String, CountsByLabel>;

pub fn totals_key(place: &str, shape: &Shape) -> String {
    match shape {
        Shape::Zone { .. } => format!("zones/{place}"),
        Shape::Line { .. } => format!("lines/{place}"),
    }
}

/// Keeps the totals of places that are no longer in use.
pub fn put_aside(tallies: Vec<Tally>, unused: &mut PlaceTotals) {
    for tally in tallies.into_iter().filter(|tally| !tally.totals.is_empty()) {
        unused.insert(totals_key(&tally.place.name, &tally.place.shape), tally.totals);
    }
}

/// Gives places that have just come into use the totals that they had before.
pub fn resume(tallies: &mut [Tally], unused: &mut PlaceTotals) {
    for tally in tallies {
        if let Some(totals) = unused.remove(&totals_key(&tally.place.name, &tally.place.shape)) {
            tally.totals = totals;
        }
    }
}
