//! The keys of a model that say how its outputs are read, and `[models.NAME.output]`.

use super::darknet::parse_cfg;
use super::labels::read_labels;
use super::table::Table;
use super::text::read_text;
use super::value::Value;
use crate::error::Result;
use crate::vision::{
    Activation, AnchorOrder, Anchors, Background, ClassChoice, CocoNumbering, Coding, DecodeSettings, DecoderKind,
    Field, GridSettings, Head, KeypointCoding, Labels, OutputColumns, OutputSettings, Units,
};

const OUTPUT_KEYS: [&str; 21] = [
    "columns",
    "units",
    "activation",
    "background",
    "class_offset",
    "nms",
    "transposed",
    "keypoints",
    "blank",
    "objectness_weight",
    "blend",
    "strides",
    "rows_per_cell",
    "anchor_order",
    "cell_offset",
    "coding",
    "keypoint_coding",
    "variances",
    "bins",
    "even_cells",
    "clip_anchors",
];
const MAX_STRIDES: usize = 8;

pub fn read(model: &Table, defaults: DecodeSettings) -> Result<DecodeSettings> {
    let kind = model.read("decoder", |value| value.choice_or_auto(&DecoderKind::choices()))?.flatten();
    Ok(DecodeSettings {
        kind: kind.or(defaults.kind),
        threshold: model.read("threshold", fraction)?.or(defaults.threshold),
        iou: model.read("iou", fraction)?,
        labels: model.read("labels", labels)?,
        classes: model.read("classes", classes)?,
        anchors: model.read("anchors", anchors)?,
        output: model.table("output", &OUTPUT_KEYS)?.as_ref().map(output).transpose()?.unwrap_or_default(),
    })
}

pub fn fraction(value: &Value) -> Result<f32> {
    value.number(0.0..=1.0).map(|number| number as f32)
}

pub fn classes(value: &Value) -> Result<Vec<ClassChoice>> {
    let class = |item: &Value| match item.content.is_str() {
        true => item.text().map(|label| ClassChoice::Label(label.into())),
        false => item.whole(0..=100_000).map(ClassChoice::Id),
    };
    if value.items().is_empty() { Err(value.wrong("at least one label or id")) } else { value.list(class) }
}

fn labels(value: &Value) -> Result<Labels> {
    if value.content.is_array() {
        // A space is a letter of an alphabet, and an empty name is a gap.
        let name = |item: &Value| item.content.as_str().map(|name| name.trim().to_string());
        return Ok(value.list(|item| name(item).ok_or_else(|| item.wrong("names in quotes")))?.into_iter().collect());
    }
    if value.content.as_str() == Some("coco") {
        return Ok(CocoNumbering::PLAIN.labels());
    }
    read_labels(&value.existing_path()?).map_err(|error| value.error(error))
}

/// A `.cfg` file, or numbers: flat as in Darknet's files, in pairs, or in a list for each head.
fn anchors(value: &Value) -> Result<Anchors> {
    if value.content.is_str() {
        let path = value.existing_path()?;
        let heads = read_text(&path).and_then(|text| parse_cfg(&text).map_err(|error| error.about(path.display())));
        return heads.map(Anchors::ByHead).map_err(|error| value.error(error));
    }
    let pairs = |list: &Value| {
        let items = list.items().into_iter().flat_map(|item| item.items());
        let numbers: Vec<f32> =
            items.map(|item| item.number(0.01..=8192.0).map(|number| number as f32)).collect::<Result<_>>()?;
        match numbers.as_chunks() {
            (pairs @ [_, ..], []) => Ok(pairs.to_vec()),
            _ => Err(value.wrong("pairs of width and height, or the name of a .cfg file")),
        }
    };
    let is_head = |item: &Value| item.items().len() > 2 || item.items().iter().any(|inner| inner.content.is_array());
    if value.items().len() > 1 && value.items().iter().any(is_head) {
        return value.list(|head| pairs(head).map(Head::with_anchors)).map(Anchors::ByHead);
    }
    match &value.items()[..] {
        [wrapped] if wrapped.content.is_array() => pairs(wrapped),
        _ => pairs(value),
    }
    .map(Anchors::SmallestFirst)
}

fn output(table: &Table) -> Result<OutputSettings> {
    let keypoints = |value: &Value| match value.list(|item| item.whole(1..=1000))?[..] {
        [points, values @ (2 | 3)] => Ok([points, values]),
        _ => Err(value.wrong("[points, values for each], with 2 or 3 values, such as [17, 3]")),
    };
    Ok(OutputSettings {
        columns: table.read("columns", columns)?.unwrap_or_default(),
        units: table.read("units", |value| value.choice(&Units::NAMES))?,
        activation: table.read("activation", |value| value.choice(&Activation::NAMES))?,
        background: table.read("background", |value| value.choice(&Background::NAMES))?,
        class_offset: table.read("class_offset", |value| value.whole(0..=100_000))?,
        nms: table.read("nms", Value::flag)?,
        transposed: table.read("transposed", Value::flag)?,
        keypoint_shape: table.read("keypoints", keypoints)?,
        blank: table.read("blank", |value| value.choice(&Background::NAMES))?,
        objectness_weight: table.read("objectness_weight", |value| Ok(value.number(0.01..=1.0)? as f32))?,
        blend: table.read("blend", Value::flag)?,
        grid: grid(table)?,
    })
}

fn grid(table: &Table) -> Result<GridSettings> {
    let strides = |value: &Value| {
        let strides = value.list(|item| item.whole(1..=1024))?;
        if !(1..=MAX_STRIDES).contains(&strides.len()) || !strides.is_sorted_by(|finer, coarser| finer < coarser) {
            return Err(
                value.wrong(format!("1 to {MAX_STRIDES} strides, each larger than the last, such as [8, 16, 32]"))
            );
        }
        Ok(strides)
    };
    let variances = |value: &Value| match value.list(|item| item.number(0.001..=1000.0))?[..] {
        [centre, size] => Ok([centre as f32, size as f32]),
        _ => Err(value.wrong("one number for the centre and one for the size, such as [0.1, 0.2]")),
    };
    Ok(GridSettings {
        strides: table.read("strides", strides)?,
        rows_per_cell: table.read("rows_per_cell", |value| value.list(|item| item.whole(1..=64)))?,
        anchor_order: table.read("anchor_order", |value| value.choice(&AnchorOrder::NAMES))?,
        cell_offset: table.read("cell_offset", |value| Ok(value.number(0.0..=1.0)? as f32))?,
        coding: table.read("coding", |value| value.choice(&Coding::NAMES))?,
        keypoint_coding: table.read("keypoint_coding", |value| value.choice(&KeypointCoding::NAMES))?,
        variances: table.read("variances", variances)?,
        bins: table.read("bins", |value| value.whole(2..=256))?,
        even_cells: table.read("even_cells", Value::flag)?,
        clip_anchors: table.read("clip_anchors", Value::flag)?,
    })
}

/// The fields of outputs that are found by their shapes, or a table of them by the outputs' names.
fn columns(value: &Value) -> Result<Vec<OutputColumns>> {
    let fields = |list: &Value| {
        let texts = list.list(Value::text)?;
        Field::parse_list(&texts.join(" ")).map_err(|error| list.error(error))
    };
    let outputs = match value.content.as_table() {
        None => {
            OutputColumns::parse_unnamed(&value.list(Value::text)?.join(" ")).map_err(|error| value.error(error))?
        }
        Some(by_name) => by_name
            .iter()
            .map(|(name, list)| {
                let list = Value { offset: name.span().start, content: list.get_ref(), ..*value };
                Ok(OutputColumns { output: Some(name.get_ref().to_string()), fields: fields(&list)? })
            })
            .collect::<Result<_>>()?,
    };
    OutputColumns::check(&outputs).map_err(|error| value.error(error))?;
    Ok(outputs)
}
