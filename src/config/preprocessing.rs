//! The keys of `[models.NAME]` that say how a frame becomes the model's input.

use super::table::Table;
use super::value::Value;
use crate::error::Result;
use crate::vision::{Color, PreprocessSettings, Resize, Smoothing};

/// `defaults` is what the catalogue says of the model.
pub fn read(table: &Table, defaults: PreprocessSettings) -> Result<PreprocessSettings> {
    let number = |key, range| table.read(key, |value| value.number(range).map(|number| number as f32));
    Ok(PreprocessSettings {
        color: table.read("color", |value| value.choice(&[("rgb", Color::Rgb), ("bgr", Color::Bgr)]))?,
        resize: read_resize(table)?,
        crop: number("crop", 0.01..=1.0)?.or(defaults.crop),
        smoothing: table.read("smoothing", |value| value.choice(&Smoothing::NAMES))?.or(defaults.smoothing),
        centred: table.read("centred", Value::flag)?,
        pad: number("pad", 0.0..=255.0)?,
        mean: table.read("mean", |value| per_channel(value, -1000.0))?,
        std: table.read("std", |value| per_channel(value, 0.001))?,
        margin: number("margin", 0.0..=2.0)?,
        align: table.read("align", Value::flag)?,
    })
}

/// `crop` and `centred` each belong to one kind of `resize`, and choose it where `resize` is left out.
fn read_resize(table: &Table) -> Result<Option<Resize>> {
    let mut resize = table.read("resize", |value| value.choice(&Resize::NAMES))?;
    for (key, name, needed) in [("crop", "crop", Resize::Crop), ("centred", "letterbox", Resize::Letterbox)] {
        let Some(value) = table.get(key) else { continue };
        if resize.is_some_and(|resize| resize != needed) {
            return Err(value.error(format!(
                "`{key}` is for `resize = \"{name}\"`, and this model is resized another way. Remove `{key}`"
            )));
        }
        resize = Some(needed);
    }
    Ok(resize)
}

fn per_channel(value: &Value, lowest: f64) -> Result<[f32; 3]> {
    match value.list(|item| item.number(lowest..=100_000.0).map(|number| number as f32))?[..] {
        [all] => Ok([all; 3]),
        [first, second, third] => Ok([first, second, third]),
        _ => Err(value.wrong("one number or three")),
    }
}
