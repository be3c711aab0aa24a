//! `[models.NAME.cameras.NAME]`: what a model does differently on one of its cameras.

use std::collections::BTreeMap;
use std::time::Duration;

use super::table::Table;
use super::value::Value;
use super::{decoding, regions};
use crate::error::Result;
use crate::pipeline::PerCamera;
use crate::util::spelling::hint;
use crate::vision::BoxPoint;

/// The model's own table has these keys too, for all of its cameras.
const KEYS: [&str; 8] = ["fps", "max_fps", "threshold", "region", "tiles", "ignore", "position", "lost_after"];

/// Reads the table of one of a model's cameras.
pub fn read(table: &Table) -> Result<PerCamera> {
    Ok(PerCamera {
        fps: table.read("fps", Value::fps)?,
        threshold: table.read("threshold", decoding::fraction)?,
        ..read_for_all(table)?
    })
}

/// Reads a model's own table, but for `fps` and `threshold`, which a model has even without a camera of its own.
pub fn read_for_all(table: &Table) -> Result<PerCamera> {
    let points = [("bottom", BoxPoint::Bottom), ("centre", BoxPoint::Centre), ("center", BoxPoint::Centre)];
    let lost_after = |value: &Value| value.duration(Duration::from_millis(100)..=Duration::from_secs(24 * 3600));
    Ok(PerCamera {
        fps: None,
        max_fps: table.read("max_fps", Value::fps)?,
        threshold: None,
        region: table.read("region", regions::region)?,
        tiles: table.read("tiles", regions::tiles)?,
        ignore: table.read("ignore", regions::polygons)?,
        position: table.read("position", |value| value.choice(&points))?,
        lost_after: table.read("lost_after", lost_after)?.map(|duration| duration.as_secs_f64()),
    })
}

/// `cameras` are the cameras that the model watches. The keys of the result are their names.
pub fn tables<'a>(model: &Table<'a>, cameras: &[String]) -> Result<BTreeMap<String, Table<'a>>> {
    if let Some(value) = model.get("cameras")
        && !value.content.is_table()
    {
        let error = value.wrong("a table for each camera, written [models.NAME.cameras.NAME]");
        return Err(error.with_remedy("To say which cameras the model watches, use `camera`"));
    }
    let mut by_camera = BTreeMap::new();
    for (name, table) in model.named_tables("cameras", &KEYS, super::cameras::MAX_CAMERAS)? {
        let exact = cameras.iter().find(|camera| **camera == name);
        let Some(camera) = exact.or_else(|| cameras.iter().find(|camera| camera.eq_ignore_ascii_case(&name))) else {
            let hint = hint(&name, cameras.iter().map(String::as_str));
            return Err(table.error(format!(
                "is for a camera that this model does not watch. {hint}. Rename the table, or \
                 add the camera to the model's `camera`"
            )));
        };
        if by_camera.contains_key(camera) {
            return Err(table.error(format!("is the second table for the camera {camera}. Remove one")));
        }
        by_camera.insert(camera.clone(), table);
    }
    Ok(by_camera)
}
