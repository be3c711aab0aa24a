//! A model's `region`, `tiles` and `ignore`.

use super::table::Table;
use super::tracking::polygon;
use super::value::Value;
use crate::error::Result;
use crate::pipeline::ModelSpec;
use crate::vision::{MAX_IGNORED_AREAS, MAX_TILES, Point, Tiles, Unseen};

pub fn region(value: &Value) -> Result<[f32; 4]> {
    const FORM: &str = "[left, top, right, bottom], in fractions of the frame, such as [0.5, 0, 1, 0.5]";
    let numbers = value.list(|item| item.number(f64::MIN..=f64::MAX).map_err(|_| value.wrong(FORM)))?;
    let Ok(edges) = <[f64; 4]>::try_from(numbers) else { return Err(value.wrong(FORM)) };
    if let Some(edge) = edges.iter().find(|edge| !(0.0..=1.0).contains(*edge)) {
        let remedy = if *edge >= 2.0 {
            "It is in fractions of the frame, not in pixels: divide left and right by the frame's width, and top and \
             bottom by its height"
        } else {
            "Give its left, top, right and bottom as fractions of the frame, from 0 to 1"
        };
        return Err(value.error(format!("`{}` reaches outside the frame, to {edge}. {remedy}", value.key)));
    }
    let region = edges.map(|edge| edge as f32);
    for (axis, first, second) in [(0, "left", "right"), (1, "top", "bottom")] {
        if region[axis] >= region[axis + 2] {
            return Err(value.error(format!(
                "`{}` is empty: its {second} edge, {}, must be greater than its {first} edge, {}. Give [left, top, \
                 right, bottom], counted from the frame's top left corner, and not a width and a height",
                value.key,
                region[axis + 2],
                region[axis]
            )));
        }
    }
    Ok(region)
}

pub fn tiles(value: &Value) -> Result<Tiles> {
    if value.is_word("auto") {
        return Ok(Tiles::Auto);
    }
    let wrong = || {
        let needed = format!("\"auto\" or [columns, rows], such as [3, 2], with 1 to {MAX_TILES} tiles in all");
        value.wrong(needed).with_remedy("For no tiles, give [1, 1]")
    };
    match value.list(|item| item.whole(1..=usize::MAX).map_err(|_| wrong()))?[..] {
        [columns, rows] if columns.saturating_mul(rows) <= MAX_TILES => Ok(Tiles::Grid([columns, rows])),
        [columns, rows] => Err(value.error(format!(
            "`{}` asks for {columns} × {rows} tiles, and the limit is {MAX_TILES} in all, since each is a turn. Use \
             fewer, or \"auto\", and a `region` to leave out what does not matter",
            value.key
        ))),
        _ => Err(wrong()),
    }
}

/// One polygon stands for a list of one.
pub fn polygons(value: &Value) -> Result<Vec<Vec<Point>>> {
    let items = value.items();
    if !items.iter().all(|item| item.content.is_array()) {
        return Err(value.wrong("a list of polygons, such as [[[0.8, 0], [1, 0], [1, 0.4]]]"));
    }
    let is_point = |item: &Value| item.items().first().is_some_and(|first| !first.content.is_array());
    let areas = if items.first().is_some_and(is_point) { vec![*value] } else { items };
    if areas.len() > MAX_IGNORED_AREAS {
        return Err(value.error(format!(
            "`{}` has {} polygons, and the limit is {MAX_IGNORED_AREAS}. Join some of them",
            value.key,
            areas.len()
        )));
    }
    let area = |area: &Value| polygon(area, |error| area.error(format!("in `{}`, {error}", value.key)));
    areas.iter().map(area).collect()
}

/// Refuses a camera, a zone or a line at which the model could never find anything.
pub fn check_reach(table: &Table, model: &ModelSpec) -> Result<()> {
    for camera in &model.cameras {
        let tiling = model.tiling_on(camera);
        if tiling.ignores_everything() {
            return Err(table.error(format!(
                "would find nothing on the camera {camera}, since `ignore` covers all that it sees there. `ignore` is \
                 what to leave out, and `region` what to look at"
            )));
        }
        for place in model.places().iter().filter(|place| place.camera == *camera) {
            let Some(unseen) = tiling.why_unseen(&place.shape) else { continue };
            let (position, remedy) = match unseen {
                Unseen::OutsideRegion => ("outside the model's `region`", "widen `region`"),
                Unseen::Ignored => ("in what the model ignores", "make `ignore` smaller"),
            };
            let kind = if place.shape.is_zone() { "zone" } else { "line" };
            let message = format!(
                "the {kind} {} lies wholly {position} on the camera {camera}, so it would count nothing. Move it, or \
                 {remedy}. All their points are in fractions of the whole frame",
                place.name
            );
            let places = table.get(&format!("{kind}s")).and_then(Table::within);
            let own_table = places.as_ref().and_then(|places| places.get(&place.name));
            return Err(own_table.map_or_else(|| table.error(&message), |value| value.error(&message)));
        }
    }
    Ok(())
}
