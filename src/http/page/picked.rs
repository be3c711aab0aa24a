//! Checks what is picked on the page as the configuration would check it, against the models that are running.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Error, Result, refuse};
use crate::pipeline::{ModelSpec, PerCamera, SceneSettings, StatusReader};
use crate::vision::{Ground, MAX_IGNORED_AREAS, Point, Shape, Tiling, Unseen, check_line, check_polygon};

/// The configuration takes no coordinate of the ground that is larger.
const MAX_METRES: f64 = 1e8;

type Polygon = Vec<Point>;

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PickedVerdict {
    Error(String),
    /// A line or a zone has none, since it is a new table of its own. A ground has none until its metres are given.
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

/// What the page asks about.
struct Picked {
    shape: String,
    model: String,
    camera: String,
    points: Vec<Point>,
    /// Areas of the same key that have been copied since the last reload. The key must keep them.
    copied_areas: Vec<Polygon>,
    /// Where the four points of a ground are.
    metres: Option<[[f64; 2]; 4]>,
}

impl Picked {
    fn parse(query: &str) -> Result<Self> {
        let value_of = |name: &str| {
            let pair = url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name);
            pair.unwrap_or_default().1.into_owned()
        };
        let picked = Self {
            shape: value_of("shape"),
            model: value_of("model"),
            camera: value_of("camera"),
            points: serde_json::from_str(&value_of("points")).or_refuse("`points` must be a list of [x, y]")?,
            copied_areas: optional_json(&value_of("copied"), "`copied` must be a list of polygons")?,
            metres: optional_json(&value_of("metres"), "`metres` must be four points [x, y]")?,
        };
        let all_points = picked.points.iter().chain(picked.copied_areas.iter().flatten());
        if !all_points.flatten().all(|share| (0.0..=1.0).contains(share)) {
            refuse!("`points` must be fractions of the frame, from 0 to 1");
        }
        Ok(picked)
    }

    /// Returns the areas that are in effect, those that have been copied since, and the new one.
    fn added_to(&self, in_effect: &[Polygon]) -> Result<Vec<Polygon>> {
        let mut areas = in_effect.to_vec();
        for points in self.copied_areas.iter().chain([&self.points]) {
            let area = check_polygon(points.clone())?;
            if !areas.contains(&area) {
                areas.push(area);
            }
            if areas.len() > MAX_IGNORED_AREAS {
                refuse!("there are {MAX_IGNORED_AREAS} such areas already, which is the limit. Join some");
            }
        }
        Ok(areas)
    }
}

fn optional_json<T: DeserializeOwned + Default>(text: &str, refusal: &str) -> Result<T> {
    if text.is_empty() { Ok(T::default()) } else { serde_json::from_str(text).or_refuse(refusal) }
}

pub fn check(status: &StatusReader, query: &str) -> PickedVerdict {
    check_query(status, query).map_or_else(|error| PickedVerdict::Error(error.to_string()), PickedVerdict::Setting)
}

fn check_query(status: &StatusReader, query: &str) -> Result<Option<Setting>> {
    let picked = Picked::parse(query)?;
    let scene = status.camera_id(&picked.camera).and_then(|camera| status.scene(camera));
    let mut models: Vec<ModelSpec> = status.model_names().iter().filter_map(|name| status.model_spec(name)).collect();
    models.retain(|model| model.cameras.contains(&picked.camera));
    let chosen_model = || {
        let model = models.iter().find(|model| model.name == picked.model);
        model.ok_or_else(|| Error::refusal("that model does not run on this camera. Choose another"))
    };
    let scene = scene.ok_or_else(|| Error::refusal("there is no such camera"))?;
    match &*picked.shape {
        "privacy" => private_area(&picked, &models, &scene).map(Some),
        "ground" => ground(&picked, &scene),
        "region" => region(&picked, chosen_model()?, &scene).map(Some),
        "ignore" => {
            let model = chosen_model()?;
            if !status.finds_boxes(&model.name) && model.max_fps_on(&picked.camera).is_none() {
                refuse!("the model {} finds no boxes, so it has nothing to ignore. Pick a region for it", model.name);
            }
            ignored_area(&picked, model, &scene).map(Some)
        }
        _ => check_place(&picked, chosen_model()?, &scene).map(|()| None),
    }
}

/// A model finds as little in a private area as in one that it ignores.
fn with_privacy(mut tiling: Tiling, privacy: &[Polygon]) -> Tiling {
    tiling.ignore.extend_from_slice(privacy);
    tiling
}

fn check_place(picked: &Picked, model: &ModelSpec, scene: &SceneSettings) -> Result<()> {
    let shape = match picked.points[..] {
        [from, to] => check_line(from, to).map(|()| Shape::Line { from, to })?,
        _ => Shape::Zone { polygon: check_polygon(picked.points.clone())? },
    };
    let tiling = model.tiling_on(&picked.camera);
    match tiling.why_unseen(&shape) {
        Some(Unseen::OutsideRegion) => {
            refuse!("this is outside the model's region, so it would count nothing. Move it")
        }
        Some(Unseen::Ignored) => refuse!("this is in what the model ignores, so it would count nothing. Move it"),
        None => {}
    }
    if with_privacy(tiling, &scene.privacy.0).why_unseen(&shape).is_some() {
        refuse!("this is in a private area, so it would count nothing. Move it");
    }
    Ok(())
}

fn region(picked: &Picked, model: &ModelSpec, scene: &SceneSettings) -> Result<Setting> {
    let [[x1, y1], [x2, y2]] = picked.points[..] else { refuse!("a region is given by two opposite corners") };
    let region = [x1.min(x2), y1.min(y2), x1.max(x2), y1.max(y2)];
    if region[0] >= region[2] || region[1] >= region[3] {
        refuse!("a region needs a width and a height. Click two opposite corners");
    }
    let camera = &picked.camera;
    let tiling = Tiling { region: Some(region), ..model.tiling_on(camera) };
    check_reach(model, camera, &with_privacy(tiling, &scene.privacy.0))?;
    Ok(model_setting(model, camera, format!("region = {}", numbers(&region)), |keys| keys.region.is_some()))
}

fn ignored_area(picked: &Picked, model: &ModelSpec, scene: &SceneSettings) -> Result<Setting> {
    let camera = &picked.camera;
    let mut tiling = model.tiling_on(camera);
    if tiling.ignore.contains(&check_polygon(picked.points.clone())?) {
        refuse!("the model {} ignores this area already", model.name);
    }
    tiling.ignore = picked.added_to(&tiling.ignore)?;
    let text = format!("ignore = {}", polygon_list(&tiling.ignore));
    check_reach(model, camera, &with_privacy(tiling, &scene.privacy.0))?;
    Ok(model_setting(model, camera, text, |keys| keys.ignore.is_some()))
}

/// `models` are those that watch the camera.
fn private_area(picked: &Picked, models: &[ModelSpec], scene: &SceneSettings) -> Result<Setting> {
    let camera = &picked.camera;
    if scene.privacy.0.contains(&check_polygon(picked.points.clone())?) {
        refuse!("this area is private already");
    }
    let areas = picked.added_to(&scene.privacy.0)?;
    for model in models {
        check_reach(model, camera, &with_privacy(model.tiling_on(camera), &areas))?;
    }
    Ok(camera_setting(camera, format!("privacy = {}", polygon_list(&areas)), !scene.privacy.is_empty()))
}

fn ground(picked: &Picked, scene: &SceneSettings) -> Result<Option<Setting>> {
    let Ok(picture) = <[Point; 4]>::try_from(&picked.points[..]) else { refuse!("the ground is given by four points") };
    let Some(metres) = picked.metres else {
        // The points stand in for their own metres, so that bad ones are refused before the user goes out to measure.
        Ground::new(picture, picture.map(|point| point.map(f64::from)))?;
        return Ok(None);
    };
    if metres.as_flattened().iter().any(|coordinate| coordinate.abs() > MAX_METRES) {
        refuse!("no coordinate may be over {MAX_METRES} metres");
    }
    Ground::new(picture, metres)?;
    let text = format!("ground = {{ picture = {}, metres = {} }}", point_list(&picture), point_list(&metres));
    Ok(Some(camera_setting(&picked.camera, text, scene.ground.is_some())))
}

/// Refuses a tiling under which the model, or one of its zones or lines, would never find anything.
fn check_reach(model: &ModelSpec, camera: &str, tiling: &Tiling) -> Result<()> {
    if tiling.ignores_everything() {
        refuse!("the model {} would then ignore all that it sees on this camera. Pick again", model.name);
    }
    let mut places = model.places().iter();
    if let Some(place) = places.find(|place| place.camera == camera && tiling.why_unseen(&place.shape).is_some()) {
        let kind = if place.shape.is_zone() { "zone" } else { "line" };
        refuse!("the {kind} {} would then count nothing, since the model would not see it. Pick again", place.name);
    }
    Ok(())
}

fn camera_setting(camera: &str, text: String, has_key: bool) -> Setting {
    Setting { table: format!("[cameras.{camera}]"), has_table: true, has_key, text }
}

fn model_setting(model: &ModelSpec, camera: &str, text: String, has_key: fn(&PerCamera) -> bool) -> Setting {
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

fn numbers<T: ToString>(numbers: &[T]) -> String {
    format!("[{}]", numbers.iter().map(T::to_string).collect::<Vec<_>>().join(", "))
}

fn point_list<T: ToString>(points: &[[T; 2]]) -> String {
    format!("[{}]", points.iter().map(|point| numbers(point)).collect::<Vec<_>>().join(", "))
}

/// Each polygon has a line of its own.
fn polygon_list(polygons: &[Polygon]) -> String {
    let lines: Vec<String> = polygons.iter().map(|polygon| format!("  {},\n", point_list(polygon))).collect();
    format!("[\n{}]", lines.concat())
}
