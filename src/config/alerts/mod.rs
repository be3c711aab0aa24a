//! `[alerts.NAME]`. An alert that could never be raised is refused.

#[cfg(test)]
mod tests;
mod values;

use super::decoding::classes;
use super::table::Table;
use super::value::Value;
use crate::error::Result;
use crate::pipeline::{AlertSite, AlertSpec, AttributeFilter, MIN_FPS_FOR_LINES, ModelSpec, PlaceSpec, Spec, Trigger};
use crate::vision::{ClassChoice, PlaceName, Point, Shape, comparable};

const MAX_ALERTS: usize = 256;
const KEYS: [&str; 14] = [
    "model",
    "camera",
    "zone",
    "line",
    "classes",
    "stays",
    "more_than",
    "crosses",
    "faster_than",
    "attribute",
    "one_of",
    "none_of",
    "between",
    "cooldown",
];

/// Gives each alert to its model, which then tracks.
pub fn read(root: &Table, spec: &mut Spec) -> Result<()> {
    for (name, table) in root.named_tables("alerts", &KEYS, MAX_ALERTS)? {
        let index = model_index(&table, spec)?;
        let alert = read_alert(name, &table, &spec.models[index], spec)?;
        spec.models[index].tracking.get_or_insert_default().alerts.push(alert);
    }
    Ok(())
}

fn has_own_tracks(model: &ModelSpec) -> bool {
    model.on.is_none() && !model.cameras.is_empty()
}

fn model_index(table: &Table, spec: &Spec) -> Result<usize> {
    let on_cameras: Vec<usize> = (0..spec.models.len()).filter(|index| has_own_tracks(&spec.models[*index])).collect();
    let Some(value) = table.get("model") else {
        let names: Vec<&str> = on_cameras.iter().map(|index| &*spec.models[*index].name).collect();
        return match on_cameras[..] {
            [only] => Ok(only),
            [] => Err(table.error("needs a model that watches a camera, and there is none")),
            _ => Err(table.error(format!("needs a `model`: one of {}", names.join(", ")))),
        };
    };
    let index = value.one_of("model", spec.models.iter().map(|model| &*model.name))?;
    let name = &spec.models[index].name;
    match spec.first_link_to(name) {
        _ if on_cameras.contains(&index) => Ok(index),
        Some(on) => Err(value.error(format!(
            "{name} runs on another model's boxes, and has no tracks of its own. Write model = \"{}\", with attribute = \
             \"{name}\" and a list",
            on.parent
        ))),
        None => Err(value.error(format!("{name} watches no camera, so it could raise no alert. Name another model"))),
    }
}

fn read_alert(name: String, table: &Table, model: &ModelSpec, spec: &Spec) -> Result<AlertSpec> {
    let trigger = values::trigger(table)?;
    let classes = table.read("classes", classes)?;
    let attribute = read_attribute(table, model, spec)?;
    let cascade = attribute.as_ref().and_then(|filter| spec.first_link_to(&filter.cascade));
    let read_classes = cascade.and_then(|on| on.classes.as_ref());
    if !may_overlap(classes.as_ref(), read_classes) {
        return Err(table.error("has `classes` that its attribute's `on_classes` leave out. Add them there"));
    }

    let mut sites = read_sites(table, trigger, model)?;
    sites.retain(|(_, place)| {
        let counted = place.and_then(|place| place.classes.as_ref());
        may_overlap(classes.as_ref(), counted) && may_overlap(read_classes, counted)
    });
    if sites.is_empty() {
        return Err(table.error("is for classes that its zone or line does not count. Add them to the `classes` there"));
    }
    let mut sites: Vec<AlertSite> = sites.into_iter().map(|(site, _)| site).collect();
    if let Trigger::FasterThan(_) = trigger {
        keep_sites_with_speed(&mut sites, table, model, spec)?;
    }
    Ok(AlertSpec {
        name,
        trigger,
        sites,
        classes,
        attribute,
        between: table.read("between", values::hours)?,
        cooldown: table.read("cooldown", values::seconds)?.unwrap_or(0.0),
    })
}

/// A label may be the same class as an id, which only the model's file can tell.
fn may_overlap(first: Option<&Vec<ClassChoice>>, second: Option<&Vec<ClassChoice>>) -> bool {
    let (Some(first), Some(second)) = (first, second) else { return true };
    let may_be_same = |own: &ClassChoice, other: &ClassChoice| match (own, other) {
        (ClassChoice::Label(own), ClassChoice::Label(other)) => comparable(own) == comparable(other),
        (ClassChoice::Id(own), ClassChoice::Id(other)) => own == other,
        _ => true,
    };
    first.iter().any(|own| second.iter().any(|other| may_be_same(own, other)))
}

fn read_attribute(table: &Table, model: &ModelSpec, spec: &Spec) -> Result<Option<AttributeFilter>> {
    let list = match (table.get("one_of"), table.get("none_of")) {
        (Some(_), Some(both)) => return Err(both.error("an alert has `one_of` or `none_of`, not both. Remove one")),
        (one_of, none_of) => one_of.or(none_of),
    };
    let (attribute, list) = match (table.get("attribute"), list) {
        (None, None) => return Ok(None),
        (Some(attribute), Some(list)) => (attribute, list),
        (Some(alone), None) => {
            return Err(alone.error("`attribute` needs a list of its values. Add `one_of` or `none_of`"));
        }
        (None, Some(alone)) => {
            return Err(
                alone.error(format!("`{}` needs an `attribute`: the name of the cascade that reads it", alone.key))
            );
        }
    };
    let known = spec.attributes_of(&model.name);
    let index = attribute.one_of("attribute", known.iter().map(String::as_str)).map_err(|error| {
        error.with_remedy(format!("An attribute is the name of the last of the models that run `on` {}", model.name))
    })?;
    let wants_listed = table.get("one_of").is_some();
    Ok(Some(AttributeFilter { cascade: known[index].clone(), values: values::list(list)?, wants_listed }))
}

/// Without `zone` or `line`, an alert watches all those of the model that its trigger can use. Speed needs none.
fn read_sites<'a>(
    table: &Table,
    trigger: Trigger,
    model: &'a ModelSpec,
) -> Result<Vec<(AlertSite, Option<&'a PlaceSpec>)>> {
    if let Some(value) =
        ["camera", "zone", "line"].into_iter().filter_map(|key| table.get(key)).find(|value| value.items().is_empty())
    {
        return Err(value.wrong("a name, or a list of at least one"));
    }
    let chosen_cameras = |value: &Value| {
        let camera =
            |item: &Value| item.one_of("camera of this model called", model.cameras.iter().map(String::as_str));
        Ok(value.list(camera)?.into_iter().map(|index| model.cameras[index].clone()).collect::<Vec<_>>())
    };
    let cameras = table.read("camera", chosen_cameras)?.unwrap_or(model.cameras.clone());
    let Some(kind) = kind_of_place(table, trigger)? else {
        let whole_picture = |camera: &String| (AlertSite { camera: camera.clone(), place: None }, None);
        return Ok(model.cameras.iter().filter(|camera| cameras.contains(camera)).map(whole_picture).collect());
    };
    let mut places: Vec<&PlaceSpec> =
        model.places().iter().filter(|place| place.shape.is_zone() == (kind == "zone")).collect();
    if places.is_empty() {
        return Err(table.error(format!(
            "needs a {kind}, and the model {0} has none. Add [models.{0}.{kind}s.NAME]; the page helps to pick its points",
            model.name
        )));
    }
    if let Some(value) = table.get(kind) {
        let chosen = value.list(|item| item.one_of(kind, places.iter().map(|place| &*place.name)))?;
        places = places
            .into_iter()
            .enumerate()
            .filter(|(index, _)| chosen.contains(index))
            .map(|(_, place)| place)
            .collect();
    }
    places.retain(|place| cameras.contains(&place.camera));
    if places.is_empty() {
        return Err(
            table.error(format!("has no such {kind} on its `camera`. Remove `camera`, or name a {kind} that is on it"))
        );
    }
    let site = |place: &PlaceSpec| AlertSite {
        camera: place.camera.clone(),
        place: Some(PlaceName::of(&place.name, &place.shape)),
    };
    Ok(places.into_iter().map(|place| (site(place), Some(place))).collect())
}

/// Returns "zone" or "line", or `None` for the whole picture.
fn kind_of_place(table: &Table, trigger: Trigger) -> Result<Option<&'static str>> {
    let key = trigger.key();
    match (trigger, table.get("zone"), table.get("line")) {
        (_, Some(_), Some(both)) => Err(both.error("an alert has a `zone` or a `line`, not both. Remove one")),
        (Trigger::Crosses(_), Some(zone), _) => {
            Err(zone.error("`crosses` is for a `line`. For anyone who enters a zone, write stays = \"0s\""))
        }
        (Trigger::Stays(_) | Trigger::MoreThan(_), _, Some(line)) => {
            Err(line.error(format!("`{key}` is for a `zone`. At a line, use `crosses` or `faster_than`")))
        }
        (Trigger::Stays(_) | Trigger::MoreThan(_), ..) | (_, Some(_), _) => Ok(Some("zone")),
        (Trigger::Crosses(_), ..) | (.., Some(_)) => Ok(Some("line")),
        (Trigger::FasterThan(_), None, None) => Ok(None),
    }
}

/// An alert that names no camera or place is for those cameras that have `ground`.
fn keep_sites_with_speed(sites: &mut Vec<AlertSite>, table: &Table, model: &ModelSpec, spec: &Spec) -> Result<()> {
    let is_narrowed = ["camera", "zone", "line"].into_iter().any(|key| table.get(key).is_some());
    let lacking: Vec<AlertSite> = sites.extract_if(.., |site| spec.scene(&site.camera).ground.is_none()).collect();
    if let Some(AlertSite { camera, .. }) = lacking.first()
        && (is_narrowed || sites.is_empty())
    {
        return Err(table.error(format!(
            "needs a speed, and the camera {camera} has no `ground` to measure it by. Add one to [cameras.{camera}]; the \
             page helps to pick its points"
        )));
    }
    for site @ AlertSite { camera, .. } in &*sites {
        let is_the_site = |place: &&PlaceSpec| Some(PlaceName::of(&place.name, &place.shape)) == site.place;
        let is_on_the_ground =
            |point: &Point| spec.scene(camera).ground.as_ref().and_then(|ground| ground.locate(*point)).is_some();
        let has_speeds = model.places().iter().find(is_the_site).is_none_or(|place| match &place.shape {
            Shape::Zone { polygon } => polygon.iter().any(is_on_the_ground),
            Shape::Line { from, to } => [from, to].into_iter().any(is_on_the_ground),
        });
        if !has_speeds {
            return Err(table.error(format!(
                "needs a speed, and {site} is too near the horizon of its `ground` for one. Pick that ground's points around it"
            )));
        }
        if model.max_fps_on(camera).or(model.fps_on(camera)).is_some_and(|fps| fps < MIN_FPS_FOR_LINES) {
            return Err(table.error(format!(
                "needs a speed, which takes a result at least every 10 s. Raise the `fps` of the model {} on {camera}",
                model.name
            )));
        }
    }
    Ok(())
}
