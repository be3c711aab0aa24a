//! `[models.NAME]`

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::table::Table;
use super::value::Value;
use super::{decoding, model_cameras, preprocessing, rates, regions, serving, tracking};
use crate::backend::{BackendKind, DeviceChoice, Precision};
use crate::camera::CameraSettings;
use crate::error::Result;
use crate::model::{Checksum, HubFile, ModelSource, WebFile, catalog};
use crate::pipeline::{EngineSpec, ModelSpec, Spec};
use crate::schedule::{MAX_SLICES, Priority};
use crate::vision::{DecodeSettings, DecoderKind, PreprocessSettings, Smoothing};

pub const MAX_MODELS: usize = 64;
/// A task is one model on one camera.
const MAX_TASKS: usize = 256;
const KEYS: [&str; 47] = [
    "file",
    "sha256",
    "catalog",
    "sim_ms",
    "camera",
    "cameras",
    "fps",
    "max_fps",
    "decoder",
    "plugins",
    "threshold",
    "iou",
    "labels",
    "classes",
    "anchors",
    "output",
    "precision",
    "priority",
    "weight",
    "slices",
    "lane",
    "device",
    "color",
    "resize",
    "crop",
    "smoothing",
    "centred",
    "pad",
    "mean",
    "std",
    "input_size",
    "region",
    "tiles",
    "ignore",
    "track",
    "zones",
    "lines",
    "position",
    "lost_after",
    "on",
    "on_classes",
    "margin",
    "align",
    "snapshots",
    "snapshot_limit",
    "publish",
    "serve",
];

pub fn tables<'a>(root: &Table<'a>) -> Result<Vec<(String, Table<'a>)>> {
    let tables = root.named_tables("models", &KEYS, MAX_MODELS)?;
    if tables.is_empty() { Err(root.lacks("models", "file")) } else { Ok(tables) }
}

pub fn is_any_served(root: &Table) -> bool {
    let Some(models) = root.get("models").and_then(Table::within) else { return false };
    models.values().iter().filter_map(Table::within).any(|model| model.get("serve").is_some())
}

pub fn read(tables: &[(String, Table)], spec: &Spec) -> Result<Vec<ModelSpec>> {
    let mut models = tables.iter().map(|(name, table)| read_model(name, table, spec)).collect::<Result<Vec<_>>>()?;
    tracking::link_cascades(tables, &mut models)?;
    let mut tasks = 0;
    for (model, (_, table)) in models.iter().zip(tables) {
        tasks += model.cameras.len();
        if tasks > MAX_TASKS {
            return Err(table.error(format!(
                "takes the file past the limit of {MAX_TASKS} pairs of a model and a camera. Give models fewer cameras"
            )));
        }
    }
    Ok(models)
}

/// Returns a catalogue model with nothing else set.
pub fn catalog_model(name: &str, entry: &'static catalog::Entry) -> ModelSpec {
    let kind = DecoderKind::named(&entry.decoder);
    ModelSpec {
        name: name.into(),
        engine: EngineSpec { source: Some(ModelSource::Catalog(entry)), ..EngineSpec::default() },
        decode: DecodeSettings { kind, threshold: entry.threshold, ..DecodeSettings::default() },
        preprocess: PreprocessSettings {
            crop: entry.crop,
            smoothing: entry.smoothing.as_deref().and_then(Smoothing::named),
            ..PreprocessSettings::default()
        },
        ..ModelSpec::default()
    }
}

fn read_model(name: &str, table: &Table, spec: &Spec) -> Result<ModelSpec> {
    let is_simulated = spec.backend.kind == Some(BackendKind::Sim);
    let mut defaults = ModelSpec::default();
    if let (Some(value), None) = (table.get("sha256"), table.get("file")) {
        return Err(value.error("`sha256` is the checksum of a `file`, and this model has none. Remove it"));
    }
    let sha256 = table.read("sha256", checksum)?;
    match (table.get("file"), table.get("catalog")) {
        (Some(_), Some(both)) => return Err(both.error("a model has a `file` or a `catalog`, not both. Remove one")),
        (Some(file), None) => defaults.engine.source = Some(model_file(file, sha256, !is_simulated)?),
        (None, Some(entry)) => {
            defaults = catalog_model(name, catalog::find(entry.text()?).map_err(|error| entry.error(error))?)
        }
        (None, None) => {}
    }
    let engine = read_engine(table, defaults.engine.source)?;
    if engine.sim_cost.is_none() && is_simulated {
        return Err(table.error("needs a `sim_ms`, its cost in milliseconds, to run on the sim back end"));
    }
    if engine.sim_cost.is_none() && engine.source.is_none() {
        return Err(table.error("needs a `file`, a `catalog` or a `sim_ms`"));
    }
    let cameras = read_cameras(table, &spec.cameras)?;
    let fps = table.read("fps", Value::fps)?;
    let serve = serving::read(table)?;
    let only_serves = cameras.is_empty() && table.get("on").is_none();
    check_keys_apply(table, only_serves)?;
    let camera_tables = model_cameras::tables(table, &cameras)?;
    let mut by_camera = BTreeMap::new();
    for (camera, own_table) in &camera_tables {
        by_camera.insert(camera.clone(), model_cameras::read(own_table)?);
    }
    let has_own_fps = |camera: &String| by_camera.get(camera).is_some_and(|own| own.fps.is_some());
    let lacks_fps = fps.is_none() && (table.get("on").is_some() || !cameras.iter().all(has_own_fps));
    if engine.express && (lacks_fps || serve.as_ref().is_some_and(|serve| serve.fps.is_none())) {
        return Err(table.error("is on the express lane with no `fps`, so it could shut the others out. Give it one"));
    }
    let priorities = [("high", Priority::High), ("normal", Priority::Normal), ("low", Priority::Low)];
    let on_all_cameras = model_cameras::read_for_all(table)?;
    let has_lost_after = by_camera.values().chain([&on_all_cameras]).any(|keys| keys.lost_after.is_some());
    let model = ModelSpec {
        name: name.into(),
        on: None,
        fps,
        priority: table.read("priority", |value| value.choice(&priorities))?.unwrap_or_default(),
        weight: table.read("weight", |value| value.number(0.001..=1000.0))?,
        engine,
        decode: decoding::read(table, defaults.decode)?,
        preprocess: preprocessing::read(table, defaults.preprocess)?,
        tracking: tracking::read(table, &cameras, has_lost_after)?,
        on_all_cameras,
        by_camera,
        cameras,
        serve,
    };
    rates::check(table, &camera_tables, &model, spec)?;
    regions::check_reach(table, &model)?;
    Ok(model)
}

/// Refuses a key that would have no effect on a cascade, or on a model that only serves.
fn check_keys_apply(table: &Table, only_serves: bool) -> Result<()> {
    let first_of = |keys: &[&str]| keys.iter().find_map(|key| table.get(key));
    let for_tracks = first_of(&["position", "lost_after"]);
    let for_frames = first_of(&["max_fps", "region", "tiles", "ignore", "cameras"]);
    for (value, kind) in [(for_tracks, "has tracks of its own"), (for_frames, "takes a camera's frames")] {
        if let Some(value) = value
            && table.get("on").is_some()
        {
            return Err(value.error(format!(
                "`{}` is for a model that {kind}, and this one runs `on` another. Give it to that one",
                value.key
            )));
        }
    }
    let for_cameras = first_of(&["fps", "track", "zones", "lines", "snapshots", "publish"]);
    if only_serves && let Some(value) = for_cameras.or(for_tracks).or(for_frames) {
        let has_fps = table.get("fps").is_some();
        let remedy = if has_fps { "A budget for clients is the `fps` in its `serve` table" } else { "Remove it" };
        return Err(
            value.error(format!("`{}` is for a model on a camera, and this one only serves. {remedy}", value.key))
        );
    }
    Ok(())
}

fn read_engine(table: &Table, source: Option<ModelSource>) -> Result<EngineSpec> {
    let precisions = [("fp16", Precision::Fp16), ("fp32", Precision::Fp32)];
    Ok(EngineSpec {
        source,
        sim_cost: table.read("sim_ms", |value| value.number(0.01..=60_000.0))?.map(|ms| ms / 1e3),
        slices: table.read("slices", slices)?.flatten(),
        precision: table.read("precision", |value| value.choice(&precisions))?.unwrap_or_default(),
        plugins: table.read("plugins", |value| value.list(plugin))?.unwrap_or_default(),
        input_size: table.read("input_size", input_size)?,
        device: table.read("device", device)?.unwrap_or_default(),
        express: table.read("lane", |value| value.choice(&[("shared", false), ("express", true)]))?.unwrap_or_default(),
        is_served: table.get("serve").is_some(),
    })
}

/// A cascade has no cameras of its own.
fn read_cameras(table: &Table, cameras: &[CameraSettings]) -> Result<Vec<String>> {
    let all: Vec<String> = cameras.iter().map(|camera| camera.name.clone()).collect();
    let is_served = table.get("serve").is_some();
    if all.is_empty() && !is_served && table.get("on").is_none() {
        return Err(table.error("has no camera to watch, and no `serve` table. Add one of them"));
    }
    let Some(value) = table.get("camera") else {
        return match (table.get("on"), all.len()) {
            (Some(_), _) => Ok(Vec::new()),
            (None, 0 | 1) => Ok(all),
            (None, _) => {
                Err(table.error(format!("needs a `camera`: one of {}, a list of them, or \"all\"", all.join(", "))))
            }
        };
    };
    // A camera that is really called so keeps its name.
    if value.is_word("all") && !all.iter().any(|name| name.eq_ignore_ascii_case("all")) {
        return Ok(all);
    }
    let chosen = value.list(|item| item.one_of("camera", all.iter().map(String::as_str)))?;
    if chosen.is_empty() && !is_served || has_a_repeat(&chosen) {
        let needed = "\"all\", a camera's name, or a list of at least one name with none twice";
        return Err(value.wrong(needed).with_remedy("Only a model with a `serve` table may have []"));
    }
    Ok(chosen.into_iter().map(|index| all[index].clone()).collect())
}

fn has_a_repeat(indices: &[usize]) -> bool {
    (1..indices.len()).any(|index| indices[..index].contains(&indices[index]))
}

fn device(value: &Value) -> Result<DeviceChoice> {
    if value.content.is_str() {
        let names = [("auto", 0), ("most-free-memory", 1), ("least-busy", 2)];
        let choices = [DeviceChoice::Auto, DeviceChoice::MostFreeMemory, DeviceChoice::LeastBusy];
        let choice =
            value.choice(&names).map_err(|error| error.with_remedy("An index, or a list of them, takes no quotes"))?;
        return Ok(choices[choice].clone());
    }
    let devices = value.list(|item| item.whole(0..=63))?;
    if devices.is_empty() || has_a_repeat(&devices) {
        return Err(value.wrong("a list of at least one index, with none twice"));
    }
    Ok(DeviceChoice::Listed(devices))
}

fn model_file(value: &Value, sha256: Option<Checksum>, must_exist: bool) -> Result<ModelSource> {
    let text = value.text()?;
    let wrong = || value.wrong("a path, an https:// address, or hf://owner/repo/file.onnx");
    let Some((scheme, address)) = text.split_once("://") else {
        let path = if must_exist { value.existing_path()? } else { value.path()? };
        return Ok(match sha256 {
            Some(sha256) => ModelSource::CheckedFile { path, sha256 },
            None => ModelSource::File(path),
        });
    };
    match (&*scheme.to_lowercase(), sha256) {
        ("hf", sha256) => Ok(ModelSource::Hub(HubFile { sha256, ..HubFile::parse(address).ok_or_else(wrong)? })),
        ("https" | "http", Some(sha256)) => {
            WebFile::new(text, sha256).map(ModelSource::Web).map_err(|error| value.error(error))
        }
        ("https" | "http", None) => Err(value.error(
            "a `file` that is downloaded needs a `sha256`, so that it cannot change unnoticed. Add the checksum that \
             its publisher states, or that `sha256sum FILE` prints for a copy",
        )),
        _ => Err(wrong()),
    }
}

fn checksum(value: &Value) -> Result<Checksum> {
    Checksum::parse(value.text()?).ok_or_else(|| value.wrong("the 64 hexadecimal digits that `sha256sum` prints"))
}

/// A bare name that is not beside the file is left to the system's search for libraries.
fn plugin(value: &Value) -> Result<PathBuf> {
    let name = value.text()?;
    value.existing_path().or_else(|missing| if name.contains('/') { Err(missing) } else { Ok(name.into()) })
}

fn slices(value: &Value) -> Result<Option<usize>> {
    if value.is_word("auto") {
        return Ok(None);
    }
    value
        .whole(1..=MAX_SLICES)
        .map(Some)
        .map_err(|_| value.wrong(format!("\"auto\" or a whole number from 1 to {MAX_SLICES}")))
}

fn input_size(value: &Value) -> Result<[usize; 2]> {
    match value.list(|item| item.whole(1..=8192))?[..] {
        [side] => Ok([side; 2]),
        [width, height] => Ok([width, height]),
        _ => Err(value.wrong("[width, height]")),
    }
}
