//! A served model's metadata, its `config` in Triton's form, and its entry in the repository's index.

use serde_json::{Map, Value, json};

use super::{VERSION, datatype};
use crate::pipeline::ServedModel;
use crate::vision::TensorInfo;

#[derive(Default)]
struct Described {
    inputs: Vec<Value>,
    outputs: Vec<Value>,
}

/// Returns what `describe` makes of each input and of each output, given its shape with -1 for an open axis.
fn ports(model: &ServedModel, describe: impl Fn(&TensorInfo, Vec<i64>) -> Value) -> Described {
    let Some(facts) = model.facts() else { return Default::default() };
    // An output that was empty when the model was tried depends on the input, whatever the file says.
    let shape_of = |port: &TensorInfo| {
        let open = facts.metadata.open_axes.iter().find(|(name, _)| *name == port.name).map(|(_, axes)| axes);
        let is_open = |axis: usize| port.shape[axis] == 0 || open.is_some_and(|axes| axes.contains(&axis));
        (0..port.shape.len()).map(|axis| if is_open(axis) { -1 } else { port.shape[axis] as i64 }).collect()
    };
    let describe_all = |ports: &[TensorInfo]| ports.iter().map(|port| describe(port, shape_of(port))).collect();
    Described { inputs: describe_all(&facts.signature.inputs), outputs: describe_all(&facts.signature.outputs) }
}

pub fn metadata(model: &ServedModel) -> Value {
    let Described { inputs, outputs } = ports(
        model,
        |port, shape| json!({"name": port.name, "datatype": datatype::name(port.element), "shape": shape}),
    );
    json!({"name": model.name(), "versions": [VERSION], "platform": model.backend(), "inputs": inputs, "outputs": outputs})
}

pub fn config(model: &ServedModel) -> Value {
    let Described { inputs, outputs } = ports(
        model,
        |port, dims| json!({"name": port.name, "data_type": format!("TYPE_{}", datatype::name(port.element)), "dims": dims}),
    );
    let properties = model.facts().into_iter().flat_map(|facts| &facts.metadata.properties);
    let served = |(key, text): &(String, String)| (key.clone(), as_served(key, text, model).into());
    let properties: Map<String, Value> = properties.map(served).collect();
    let mut parameters = Map::new();
    if !properties.is_empty() {
        // Ultralytics reads this as a Python literal, which a JSON object of strings also is.
        parameters.insert("metadata".into(), json!({"string_value": Value::from(properties).to_string()}));
    }
    json!({
        "name": model.name(),
        "platform": model.backend(),
        "backend": model.backend(),
        "max_batch_size": 0,
        "input": inputs,
        "output": outputs,
        "parameters": parameters,
    })
}

/// Ultralytics shapes its requests by what the file says of its export. The served model has one fixed shape, which
/// may be another.
fn as_served(key: &str, text: &str, model: &ServedModel) -> String {
    let picture = model.signature().and_then(|signature| signature.picture().ok());
    match (key, picture.map(|picture| &picture.shape[..])) {
        ("imgsz", Some([_, 1 | 3, height, width] | [_, height, width, 1 | 3])) => format!("[{height}, {width}]"),
        ("batch", Some([batch, ..])) => batch.to_string(),
        ("args", _) => {
            // A ready engine has them as JSON, whose words Python does not read.
            let literal = text.replace(":true", ": True").replace(":false", ": False").replace(":null", ": None");
            literal.replace("'dynamic': True", "'dynamic': False").replace("\"dynamic\": True", "\"dynamic\": False")
        }
        _ => text.into(),
    }
}

pub fn index_entry(model: &ServedModel) -> Value {
    let unavailable_reason = model.unavailable_reason();
    let state = if unavailable_reason.is_none() { "READY" } else { "UNAVAILABLE" };
    json!({"name": model.name(), "version": VERSION, "state": state, "reason": unavailable_reason.unwrap_or_default()})
}
