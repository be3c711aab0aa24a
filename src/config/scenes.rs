//! A camera's `privacy`, `blur` and `ground`.

use std::collections::BTreeMap;

use super::regions::polygons;
use super::table::Table;
use super::tracking::point;
use super::value::Value;
use crate::error::Result;
use crate::pipeline::{ModelSpec, SceneSettings};
use crate::vision::{Ground, PrivateAreas, Tiling};

/// `cameras` are the cameras' tables.
pub fn read(cameras: &[(String, Table)], models: &[ModelSpec]) -> Result<BTreeMap<String, SceneSettings>> {
    let mut scenes = BTreeMap::new();
    for (name, table) in cameras {
        let scene = SceneSettings {
            privacy: table.read("privacy", |value| privacy(value, name, models))?.unwrap_or_default(),
            blur: table.read("blur", |value| value.list(|item| blur_model(item, name, models)))?.unwrap_or_default(),
            ground: table.table("ground", &["picture", "metres", "meters"])?.as_ref().map(ground).transpose()?,
        };
        scenes.insert(name.clone(), scene);
    }
    Ok(scenes)
}

fn privacy(value: &Value, camera: &str, models: &[ModelSpec]) -> Result<PrivateAreas> {
    let areas = polygons(value)?;
    for model in models.iter().filter(|model| model.cameras.iter().any(|own| own == camera)) {
        let own = model.tiling_on(camera);
        let tiling = Tiling { ignore: [own.ignore, areas.clone()].concat(), ..own };
        if tiling.ignores_everything() {
            return Err(value.error(format!(
                "`privacy` covers all that the model {} sees, so it would find nothing. It is for what must not be \
                 seen, so make it smaller",
                model.name
            )));
        }
        let mut places = model.places().iter().filter(|place| place.camera == camera);
        if let Some(place) = places.find(|place| tiling.why_unseen(&place.shape).is_some()) {
            return Err(value.error(format!(
                "`privacy` covers the {} {} of the model {}, so that would count nothing. Move one of them",
                if place.shape.is_zone() { "zone" } else { "line" },
                place.name,
                model.name
            )));
        }
    }
    Ok(PrivateAreas(areas))
}

/// A cascade does not get every box in every frame, so the boxes within which it looks are blurred in place of its own.
fn blur_model(value: &Value, camera: &str, models: &[ModelSpec]) -> Result<String> {
    let mut model = &models[value.one_of("model", models.iter().map(|model| &*model.name))?];
    if !model.cameras.iter().any(|own| own == camera) {
        return Err(value.error(format!(
            "`blur` names the model {}, which does not watch this camera. Add {camera} to that model's `camera`",
            model.name
        )));
    }
    while let Some(parent) = model.on.as_ref().and_then(|on| models.iter().find(|parent| parent.name == on.parent)) {
        model = parent;
    }
    Ok(model.name.clone())
}

fn ground(table: &Table) -> Result<Ground> {
    let in_metres = |value: &Value| match value.list(|item| item.number(-1e8..=1e8))?[..] {
        [x, y] => Ok([x, y]),
        _ => Err(value.wrong("made of points such as [16, 4.5]")),
    };
    let (Some(picture), Some(metres)) = (table.get("picture"), table.get("metres").or(table.get("meters"))) else {
        return Err(table.error("needs `picture` and `metres`, with four points each. The page helps to pick them"));
    };
    Ground::new(four_points(picture, point)?, four_points(metres, in_metres)?).map_err(|error| picture.error(error))
}

fn four_points<T>(value: &Value, read: impl Fn(&Value) -> Result<T>) -> Result<[T; 4]> {
    value.list(read)?.try_into().map_err(|points: Vec<T>| {
        value.error(format!(
            "`{}` has {} points. Give exactly four, such as an area's corners",
            value.key,
            points.len()
        ))
    })
}
