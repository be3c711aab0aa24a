//! Checks what is picked on the page as the configuration would check it, against the model that is running.

use serde::Serialize;

use crate::error::{Context, Error, Result, refuse};
use crate::pipeline::{ModelSpec, PerCamera, StatusReader};
use crate::vision::{MAX_IGNORED_AREAS, Point, Shape, Tiling, Unseen, check_line, check_polygon};

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PickedVerdict {
    Error(String),
    /// A line or a zone has none, since it is a new table of its own.
    Setting(Option<Setting>),
}

/// A key that is to be put into the configuration.
#[derive(Serialize)]
pub struct Setting {
    /// The heading of the table that it belongs in. No name of a model or a camera needs quotes there.
    table: String,
    has_table: bool,
    /// The table has this key already, so the text must replace it.
    has_key: bool,
    text: String,
}

pub fn check(status: &StatusReader, query: &str) -> PickedVerdict {
    check_query(status, query).map_or_else(|error| PickedVerdict::Error(error.to_string()), PickedVerdict::Setting)
}

fn check_query(status: &StatusReader, query: &str) -> Result<Option<Setting>> {
    let value_of = |name: &str| {
        let pair = url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name);
        pair.unwrap_or_default().1
    };
    let points: Vec<Point> =
        serde_json::from_str(&value_of("points")).or_refuse("`points` must be a list of [x, y]")?;
    if !points.as_flattened().iter().all(|share| (0.0..=1.0).contains(share)) {
        refuse!("`points` must be fractions of the frame, from 0 to 1");
    }
    let camera = value_of("camera");
    let model = status.model_spec(&value_of("model")).filter(|model| model.cameras.iter().any(|own| *own == camera));
    let model = model.ok_or_else(|| Error::refusal("that model does not run on this camera. Choose another"))?;
    match &*value_of("shape") {
        "region" => region(&model, &camera, &points).map(Some),
        "ignore" => {
            if !status.finds_boxes(&model.name) && model.max_fps_on(&camera).is_none() {
                refuse!("the model {} finds no boxes, so it has nothing to ignore. Pick a region for it", model.name);
            }
            ignored_area(&model, &camera, points).map(Some)
        }
        _ => check_place(&model.tiling_on(&camera), points).map(|()| None),
    }
}

fn check_place(tiling: &Tiling, points: Vec<Point>) -> Result<()> {
    let shape = match points[..] {
        [from, to] => check_line(from, to).map(|()| Shape::Line { from, to })?,
        _ => Shape::Zone { polygon: check_polygon(points)? },
    };
    match tiling.why_unseen(&shape) {
        Some(Unseen::OutsideRegion) => {
            refuse!("this is outside the model's region, so it would count nothing. Move it")
        }
        Some(Unseen::Ignored) => refuse!("this is in what the model ignores, so it would count nothing. Move it"),
        None => Ok(()),
    }
}

fn region(model: &ModelSpec, camera: &str, corners: &[Point]) -> Result<Setting> {
    let [[x1, y1], [x2, y2]] = corners[..] else { refuse!("a region is given by two opposite corners") };
    let region = [x1.min(x2), y1.min(y2), x1.max(x2), y1.max(y2)];
    if region[0] >= region[2] || region[1] >= region[3] {
        refuse!("a region needs a width and a height. Click two opposite corners");
    }
    check_reach(model, camera, &Tiling { region: Some(region), ..model.tiling_on(camera) })?;
    Ok(setting(model, camera, format!("region = {}", numbers(&region)), |keys| keys.region.is_some()))
}

fn ignored_area(model: &ModelSpec, camera: &str, points: Vec<Point>) -> Result<Setting> {
    let area = check_polygon(points)?;
    let mut tiling = model.tiling_on(camera);
    if tiling.ignore.contains(&area) {
        refuse!("the model {} ignores this area already", model.name);
    }
    if tiling.ignore.len() >= MAX_IGNORED_AREAS {
        refuse!("the model {} has {MAX_IGNORED_AREAS} ignored areas, which is the limit. Join some", model.name);
    }
    tiling.ignore.push(area);
    check_reach(model, camera, &tiling)?;
    let line = |area: &Vec<Point>| {
        let points: Vec<String> = area.iter().map(|point| numbers(point)).collect();
        format!("  [{}],\n", points.join(", "))
    };
    let lines: String = tiling.ignore.iter().map(line).collect();
    Ok(setting(model, camera, format!("ignore = [\n{lines}]"), |keys| keys.ignore.is_some()))
}

/// Refuses a tiling under which the model, or one of its zones or lines, would never find anything.
fn check_reach(model: &ModelSpec, camera: &str, tiling: &Tiling) -> Result<()> {
    if tiling.ignores_everything() {
        refuse!("the model {} would then ignore all that it sees on this camera. Pick again", model.name);
    }
    let mut places = model.tracking.iter().flat_map(|tracking| &tracking.places);
    if let Some(place) = places.find(|place| place.camera == camera && tiling.why_unseen(&place.shape).is_some()) {
        let kind = if place.shape.is_zone() { "zone" } else { "line" };
        refuse!("the {kind} {} would then count nothing, since the model would not see it. Pick again", place.name);
    }
    Ok(())
}

fn setting(model: &ModelSpec, camera: &str, text: String, has_key: fn(&PerCamera) -> bool) -> Setting {
    let own_keys = model.by_camera.get(camera);
    let has_own_key = own_keys.is_some_and(has_key);
    // A camera's own key would override one in the model's table.
    if model.cameras.len() > 1 || has_own_key {
        let table = format!("[models.{}.cameras.{camera}]", model.name);
        return Setting { table, has_table: own_keys.is_some(), has_key: has_own_key, text };
    }
    Setting {
        table: format!("[models.{}]", model.name),
        has_table: true,
        has_key: has_key(&model.on_all_cameras),
        text,
    }
}

fn numbers(numbers: &[f32]) -> String {
    format!("[{}]", numbers.iter().map(f32::to_string).collect::<Vec<_>>().join(", "))
}
