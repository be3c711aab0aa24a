//! `[models.NAME]`

use std::path::PathBuf;

use super::document::Table;
use super::labels::read_labels;
use super::tracking;
use super::value::Value;
use crate::backend::{BackendKind, DeviceChoice, EngineSettings, Precision};
use crate::camera::CameraSettings;
use crate::error::Result;
use crate::model::{HubFile, ModelSource, catalog};
use crate::pipeline::{ModelSettings, Settings};
use crate::schedule::{MAX_SLICES, Priority, Task};
use crate::vision::{ClassChoice, Color, DecodeSettings, DecoderKind, Labels, PreprocessSettings, Resize};

const MAX_MODELS: usize = 64;
const KEYS: [&str; 31] = [
    "file",
    "catalog",
    "sim_ms",
    "camera",
    "fps",
    "decoder",
    "plugins",
    "threshold",
    "iou",
    "labels",
    "classes",
    "anchors",
    "precision",
    "priority",
    "weight",
    "slices",
    "lane",
    "device",
    "color",
    "resize",
    "mean",
    "std",
    "input_size",
    "track",
    "zones",
    "lines",
    "on",
    "on_classes",
    "snapshots",
    "snapshot_limit",
    "publish",
];

pub fn tables<'a>(root: &Table<'a>) -> Result<Vec<(String, Table<'a>)>> {
    root.named_tables("models", &KEYS, MAX_MODELS)
}

pub fn read(tables: &[(String, Table)], settings: &Settings) -> Result<Vec<ModelSettings>> {
    let mut models =
        tables.iter().map(|(name, table)| read_model(name, table, settings)).collect::<Result<Vec<_>>>()?;
    tracking::link_cascades(tables, &mut models)?;
    Ok(models)
}

/// A catalogue model with nothing else set.
pub fn catalog_model(name: &str, entry: &'static catalog::Entry) -> ModelSettings {
    let kind = DecoderKind::NAMES.into_iter().find(|(name, _)| *name == entry.decoder).map(|(_, kind)| kind);
    ModelSettings {
        task: Task { name: name.into(), ..Task::default() },
        source: Some(ModelSource::Catalog(entry)),
        decode: DecodeSettings { kind, threshold: entry.threshold, ..DecodeSettings::default() },
        ..ModelSettings::default()
    }
}

fn read_model(name: &str, table: &Table, settings: &Settings) -> Result<ModelSettings> {
    let is_simulated = settings.backend.kind == Some(BackendKind::Sim);
    let usual = match (table.get("file"), table.get("catalog")) {
        (Some(_), Some(both)) => return Err(both.error("a model has a `file` or a `catalog`, not both. Remove one")),
        (Some(file), None) => {
            ModelSettings { source: Some(model_file(file, !is_simulated)?), ..ModelSettings::default() }
        }
        (None, Some(entry)) => catalog_model(name, catalog::find(entry.text()?).map_err(|error| entry.error(error))?),
        (None, None) => ModelSettings::default(),
    };
    let sim_cost = table.read("sim_ms", |value| value.number(0.01..=60_000.0))?.map(|ms| ms / 1e3);
    if sim_cost.is_none() && is_simulated {
        return Err(table.error("needs a `sim_ms`, its cost in milliseconds, to run on the sim back end"));
    }
    if sim_cost.is_none() && usual.source.is_none() {
        return Err(table.error("needs a `file`, a `catalog` or a `sim_ms`"));
    }
    Ok(ModelSettings {
        task: read_task(name, table, &settings.cameras)?,
        source: usual.source,
        sim_cost,
        slices: table.read("slices", slices)?.flatten(),
        engine: EngineSettings {
            precision: table
                .read("precision", |value| value.choice(&[("fp16", Precision::Fp16), ("fp32", Precision::Fp32)]))?
                .unwrap_or_default(),
            plugins: table.read("plugins", |value| value.list(plugin))?.unwrap_or_default(),
            input_size: table.read("input_size", input_size)?,
            ..EngineSettings::default()
        },
        decode: read_decoding(table, usual.decode)?,
        preprocess: PreprocessSettings {
            color: table.read("color", |value| value.choice(&[("rgb", Color::Rgb), ("bgr", Color::Bgr)]))?,
            resize: table.read("resize", |value| {
                value.choice(&[("letterbox", Resize::Letterbox), ("stretch", Resize::Stretch), ("crop", Resize::Crop)])
            })?,
            mean: table.read("mean", |value| per_channel(value, -1000.0))?,
            std: table.read("std", |value| per_channel(value, 0.001))?,
        },
        device: table.read("device", device)?.unwrap_or_default(),
        tracking: tracking::read(table)?,
        on: None,
        feeds: Vec::new(),
    })
}

fn read_task(name: &str, table: &Table, cameras: &[CameraSettings]) -> Result<Task> {
    let names = || cameras.iter().map(|camera| &*camera.name);
    let camera = table.read("camera", |value| value.one_of("camera", names()))?;
    let on_crops = table.get("on").is_some();
    let no_camera = || table.error(format!("needs a `camera`: one of {}", names().collect::<Vec<_>>().join(", ")));
    let priorities = [("high", Priority::High), ("normal", Priority::Normal), ("low", Priority::Low)];
    let task = Task {
        name: name.into(),
        camera: camera.or((cameras.len() == 1 || on_crops).then_some(0)).ok_or_else(no_camera)?,
        on_crops,
        fps: table.read("fps", Value::fps)?,
        priority: table.read("priority", |value| value.choice(&priorities))?.unwrap_or_default(),
        weight: table.read("weight", |value| value.number(0.001..=1000.0))?,
        express: table.read("lane", |value| value.choice(&[("shared", false), ("express", true)]))?.unwrap_or_default(),
        ..Task::default()
    };
    if task.express && task.fps.is_none() {
        return Err(table.error("is on the express lane with no `fps`, so it could shut the others out. Give it one"));
    }
    Ok(task)
}

fn read_decoding(table: &Table, usual: DecodeSettings) -> Result<DecodeSettings> {
    let fraction = |key| table.read(key, |value| value.number(0.0..=1.0).map(|number| number as f32));
    Ok(DecodeSettings {
        kind: table.read("decoder", |value| value.choice_or_auto(&DecoderKind::NAMES))?.flatten().or(usual.kind),
        threshold: fraction("threshold")?.or(usual.threshold),
        iou: fraction("iou")?,
        labels: table.read("labels", labels)?,
        classes: table.read("classes", classes)?,
        anchors: table.read("anchors", anchors)?.unwrap_or_default(),
    })
}

pub fn classes(value: &Value) -> Result<Vec<ClassChoice>> {
    let class = |item: &Value| match item.content.is_str() {
        true => item.text().map(|label| ClassChoice::Label(label.into())),
        false => item.whole(0..=100_000).map(ClassChoice::Id),
    };
    if value.items().is_empty() { Err(value.wrong("at least one label or id")) } else { value.list(class) }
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
    if devices.is_empty() || (1..devices.len()).any(|index| devices[..index].contains(&devices[index])) {
        return Err(value.wrong("a list of at least one index, with none twice"));
    }
    Ok(DeviceChoice::Listed(devices))
}

fn model_file(value: &Value, must_exist: bool) -> Result<ModelSource> {
    match value.text()?.split_once("://") {
        Some((scheme, address)) => {
            let file = HubFile::parse(address).filter(|_| scheme.eq_ignore_ascii_case("hf"));
            file.map(ModelSource::Hub).ok_or_else(|| value.wrong("a path, or hf://owner/repo/file.onnx"))
        }
        None if must_exist => value.existing_path().map(ModelSource::File),
        None => value.path().map(ModelSource::File),
    }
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

fn per_channel(value: &Value, lowest: f64) -> Result<[f32; 3]> {
    match value.list(|item| item.number(lowest..=100_000.0).map(|number| number as f32))?[..] {
        [all] => Ok([all; 3]),
        [first, second, third] => Ok([first, second, third]),
        _ => Err(value.wrong("one number or three")),
    }
}

fn labels(value: &Value) -> Result<Labels> {
    if value.content.is_array() {
        return Ok(value.list(Value::text)?.into_iter().collect());
    }
    read_labels(&value.existing_path()?).map_err(|error| value.error(error))
}

/// Flat as in Darknet's files, in pairs, or in a list for each head.
fn anchors(value: &Value) -> Result<Vec<[f32; 2]>> {
    let items = value.items().into_iter().flat_map(|item| item.items()).flat_map(|item| item.items());
    let numbers =
        items.map(|item| item.number(0.01..=8192.0).map(|number| number as f32)).collect::<Result<Vec<_>>>()?;
    match numbers.as_chunks() {
        (pairs, []) => Ok(pairs.to_vec()),
        _ => Err(value.wrong("pairs of width and height")),
    }
}
