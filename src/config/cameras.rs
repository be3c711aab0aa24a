//! `[cameras.NAME]`

use std::path::Path;

use super::document::Table;
use super::value::{Value, resolve_path};
use crate::camera::{CameraSettings, Source};
use crate::error::{Result, refuse};
use crate::vision::Rotation;

const MAX_CAMERAS: usize = 32;

pub fn read(root: &Table) -> Result<Vec<CameraSettings>> {
    root.named_tables("cameras", &["source", "fps", "width", "height", "rotate"], MAX_CAMERAS)?
        .into_iter()
        .map(read_camera)
        .collect()
}

fn read_camera((name, table): (String, Table)) -> Result<CameraSettings> {
    let source = table.read("source", |value| {
        parse_source(value.text()?, &value.document.folder).map_err(|error| value.error(error))
    })?;
    let side = |key| table.read(key, |value| value.whole(1..=8192));
    Ok(CameraSettings {
        name,
        source: source.ok_or_else(|| table.error("needs a `source`, such as a video file or \"test://\""))?,
        fps: table.read("fps", Value::fps)?,
        size: match (side("width")?, side("height")?) {
            (Some(width), Some(height)) => Some([width, height]),
            (None, None) => None,
            _ => return Err(table.error("has only one of `width` and `height`. Give both, or neither")),
        },
        rotation: table.read("rotate", rotation)?.unwrap_or_default(),
    })
}

fn rotation(value: &Value) -> Result<Rotation> {
    match value.whole(0..=270) {
        Ok(0) => Ok(Rotation::None),
        Ok(90) => Ok(Rotation::Quarter),
        Ok(180) => Ok(Rotation::Half),
        Ok(270) => Ok(Rotation::ThreeQuarters),
        _ => Err(value.wrong("0, 90, 180 or 270 (degrees clockwise)")),
    }
}

/// A path in `text` is relative to `folder`.
pub fn parse_source(text: &str, folder: &Path) -> Result<Source> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("file", text));
    match &*scheme.to_lowercase() {
        "test" => Ok(Source::Test),
        "file" => {
            let path = resolve_path(folder, rest);
            if !path.exists() {
                refuse!("the source {} does not exist. Check the path", path.display());
            }
            Ok(Source::of_path(path))
        }
        _ => refuse!("a source cannot start with {scheme:?}. Use a video, a picture, a folder of pictures, or test://"),
    }
}
