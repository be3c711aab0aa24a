//! Checks a model's `fps` and `max_fps`, its own and each camera's, against each other and against its lines.

use std::collections::BTreeMap;

use super::table::Table;
use super::value::Value;
use crate::camera::Source;
use crate::error::Result;
use crate::pipeline::{ModelSpec, Spec};
use crate::schedule::Policy;

/// `camera_tables` are its `[models.NAME.cameras.CAMERA]`.
pub fn check<'a>(
    table: &Table<'a>,
    camera_tables: &BTreeMap<String, Table<'a>>,
    model: &ModelSpec,
    spec: &Spec,
) -> Result<()> {
    if let (Some(fps), Some(max_fps)) = (table.get("fps"), table.get("max_fps")) {
        check_order(fps, max_fps, "")?;
    }
    for camera in &model.cameras {
        let own_table = camera_tables.get(camera);
        let key = |key: &str| own_table.and_then(|own| own.get(key)).or(table.get(key)).copied();
        if let Some(max_fps) = key("max_fps") {
            let Some(fps) = key("fps") else {
                return Err(max_fps.error(format!(
                    "`max_fps` needs an `fps`, the rate that is promised, and the model has none on the camera \
                     {camera}. Add one, or remove `max_fps`"
                )));
            };
            check_order(&fps, &max_fps, &format!(" on the camera {camera}"))?;
            check_can_borrow(&max_fps, model, spec)?;
        }
        if let Some(fps) = key("fps") {
            model.check_lines_on(camera, fps.fps()?).map_err(|error| fps.error(error))?;
        }
    }
    let Some(lines) = table.get("lines") else { return Ok(()) };
    // A video plays at its own rate, which is checked when the file is read.
    for camera in spec.cameras.iter().filter(|camera| !matches!(camera.source, Source::Video(_))) {
        if let Some(fps) = camera.fps {
            model.check_camera_fps(&camera.name, fps).map_err(|error| lines.error(error))?;
        }
    }
    Ok(())
}

fn check_order(fps: &Value, max_fps: &Value, place: &str) -> Result<()> {
    let promised = fps.fps()?;
    let highest = max_fps.fps()?;
    if highest >= promised {
        return Ok(());
    }
    Err(max_fps.error(format!(
        "`max_fps` is {highest}{place}, which is under the {promised} that `fps` promises. Raise `max_fps` to \
         {promised} or more{}, or lower `fps`",
        if place.is_empty() { "" } else { " for that camera" }
    )))
}

fn check_can_borrow(max_fps: &Value, model: &ModelSpec, spec: &Spec) -> Result<()> {
    if model.engine.express {
        return Err(max_fps.error(
            "`max_fps` is not for a model with lane = \"express\", which waits for nobody, so its extra turns would \
             delay the others' promised ones. Remove `max_fps` or `lane`",
        ));
    }
    if spec.policy != Policy::Paced {
        return Err(max_fps.error(
            "`max_fps` needs policy = \"paced\", since no other knows what time is spare. Remove `max_fps`, or the \
             `policy` in [runtime]",
        ));
    }
    Ok(())
}
