//! A model's `track`, zones, lines and `on`.

use super::decoding::classes;
use super::table::Table;
use super::value::Value;
use crate::error::{Error, Result};
use crate::pipeline::{Cascade, ModelSpec, PlaceSpec, Tracking};
use crate::vision::{Happening, Point, Shape, check_polygon};

const MAX_PLACES: usize = 64;

/// `cameras` are the cameras that the model watches. `has_lost_after` says whether any of them has that key.
pub fn read(model: &Table, cameras: &[String], has_lost_after: bool) -> Result<Option<Tracking>> {
    let zones = model.named_tables("zones", &["polygon", "camera", "classes"], MAX_PLACES)?;
    let lines = model.named_tables("lines", &["from", "to", "camera", "classes"], MAX_PLACES)?;
    let shapes = zones.iter().map(|(name, zone)| (name, zone, read_zone(zone)));
    let shapes = shapes.chain(lines.iter().map(|(name, line)| (name, line, read_line(line))));
    let places = shapes.map(|(name, table, shape)| {
        let classes = table.read("classes", classes)?;
        Ok(PlaceSpec { name: name.clone(), shape: shape?, camera: camera_of(table, cameras)?, classes })
    });
    let defaults = Tracking::default();
    let read_snapshots = |value: &Value| snapshots(value, !zones.is_empty(), !lines.is_empty());
    let tracking = Tracking {
        places: places.collect::<Result<_>>()?,
        snapshots: model.read("snapshots", read_snapshots)?.unwrap_or(defaults.snapshots),
        snapshot_limit: model.read("snapshot_limit", snapshot_limit)?.unwrap_or(defaults.snapshot_limit),
        alerts: Vec::new(),
    };
    // Snapshots are of a track's events and `lost_after` is its timeout, so asking for either is asking for tracks.
    let is_wanted = model.read("track", Value::flag)? == Some(true)
        || !tracking.places.is_empty()
        || !tracking.snapshots.is_empty()
        || has_lost_after;
    Ok(is_wanted.then_some(tracking))
}

fn camera_of(place: &Table, cameras: &[String]) -> Result<String> {
    match (place.get("camera"), cameras) {
        // A cascade has no cameras, and is refused its places later.
        (_, []) => Ok(String::new()),
        (None, [only]) => Ok(only.clone()),
        (None, _) => Err(place.error(format!("needs a `camera`, since its model has several: {}", cameras.join(", ")))),
        (Some(value), _) => {
            Ok(cameras[value.one_of("camera of this model called", cameras.iter().map(String::as_str))?].clone())
        }
    }
}

pub fn point(value: &Value) -> Result<Point> {
    let fraction = |item: &Value| {
        item.number(0.0..=1.0)
            .map_err(|error| error.with_remedy("A point is in fractions of the frame's width and height"))
    };
    match value.list(fraction)?[..] {
        [x, y] => Ok([x as f32, y as f32]),
        _ => Err(value.wrong("made of points such as [0.5, 0.25]")),
    }
}

/// `place_error` says where in the file a fault of the polygon's shape is.
pub fn polygon(value: &Value, place_error: impl FnOnce(Error) -> Error) -> Result<Vec<Point>> {
    check_polygon(value.list(point)?).map_err(place_error)
}

fn read_zone(zone: &Table) -> Result<Shape> {
    zone.read("polygon", |value| polygon(value, |error| value.error(error)))?
        .map(|polygon| Shape::Zone { polygon })
        .ok_or_else(|| zone.error("needs a `polygon`. The page helps to pick its points"))
}

fn read_line(line: &Table) -> Result<Shape> {
    match (line.read("from", point)?, line.read("to", point)?) {
        (Some(from), Some(to)) if from != to => Ok(Shape::Line { from, to }),
        _ => Err(line.error("needs two different points, `from` and `to`. The page helps to pick them")),
    }
}

fn snapshots(value: &Value, has_zone: bool, has_line: bool) -> Result<Vec<&'static str>> {
    let event = |item: &Value| {
        let name = Happening::NAMES[item.one_of("event", Happening::NAMES.into_iter())?];
        let lacking = match name {
            "zone_enter" | "zone_leave" if !has_zone => "zone",
            "line_cross" if !has_line => "line",
            _ => return Ok(name),
        };
        Err(item.error(format!("this model has no {lacking}, so {name} never happens. Add one, or remove the event")))
    };
    match value.content.as_bool() {
        Some(true) => Ok(vec!["track_start", "zone_enter", "line_cross"]),
        Some(false) => Ok(Vec::new()),
        None => value.list(event),
    }
}

fn snapshot_limit(value: &Value) -> Result<usize> {
    match value.size(2 << 10)? {
        size if size <= 1 << 20 => Ok(size as usize),
        _ => Err(value.wrong("at most \"1MiB\"")),
    }
}

/// Resolves each `on`. A cascade gets the cameras of the model at the top, which then tracks.
pub fn link_cascades(tables: &[(String, Table)], models: &mut [ModelSpec]) -> Result<()> {
    let names = || tables.iter().map(|(name, _)| &**name);
    let mut parents = Vec::new();
    for (model, (_, table)) in models.iter().zip(tables) {
        let parent = table.read("on", |value| value.one_of("model", names()))?;
        let misplaced = if parent.is_some() { table.get("camera") } else { table.get("on_classes") };
        if let Some(value) = misplaced {
            return Err(value.error("a model has either a `camera`, or `on` with any `on_classes`. Remove this"));
        }
        let aligns = if model.preprocess.align == Some(true) { table.get("align") } else { None };
        if let (None, Some(value)) = (parent, table.get("margin").or(aligns)) {
            return Err(
                value.error(format!("`{}` is for a model that runs `on` another. Remove it, or set `on`", value.key))
            );
        }
        if parent.is_some() && model.tracking.is_some() {
            return Err(table.error(
                "runs `on` another model, whose tracks it answers for. Give `track`, zones and lines to that one",
            ));
        }
        parents.push(parent);
    }
    for (index, (_, table)) in tables.iter().enumerate() {
        let Some(parent) = parents[index] else { continue };
        let Some(value) = table.get("on") else { continue };
        let mut chain = vec![index];
        while let Some(above) = parents[chain[chain.len() - 1]] {
            let is_loop = chain.contains(&above);
            chain.push(above);
            if is_loop {
                let names: Vec<&str> = chain.iter().map(|model| &*tables[*model].0).collect();
                return Err(value
                    .error(format!("`on` goes in a loop: {}. One of them must run on a camera", names.join(" on "))));
            }
        }
        let top = chain[chain.len() - 1];
        if models[top].cameras.is_empty() {
            return Err(value.error(format!("{} is on no camera, so it finds no boxes to run on", models[top].name)));
        }
        models[top].tracking.get_or_insert_default();
        models[index].cameras = models[top].cameras.clone();
        models[index].on =
            Some(Cascade { parent: tables[parent].0.clone(), classes: table.read("on_classes", classes)? });
    }
    Ok(())
}
