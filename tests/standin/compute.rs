//! How the stand-in TensorRT reads and runs an ONNX graph. `network.cpp` is the other side. It
//! shares no code with tasuki's own handling of ONNX.

#![allow(unsafe_code, clippy::missing_safety_doc)]

use std::ffi::{CString, c_char};
use std::sync::Arc;

use rten::{Model, RunOptions, ThreadPool, Value, ValueOrView};
use rten_onnx::onnx::{ModelProto, NodeProto, ValueInfoProto};
use rten_tensor::{AsView, Layout, TensorView};

pub struct Graph {
    bytes: Vec<u8>,
    description: CString,
    model: Option<Model>,
    results: Vec<Vec<f32>>,
}

#[repr(C)]
pub struct Values {
    rank: usize,
    shape: [usize; 8],
    data: *const f32,
}

/// Lines of `input`, `output` or `node`, a name, and then a type and extents or an operator.
fn describe(model: ModelProto) -> Option<String> {
    let graph = model.graph?;
    let tensor = |kind: &str, value: &ValueInfoProto| {
        let tensor = value.r#type.as_ref()?.tensor_type.as_ref()?;
        let extents =
            tensor.shape.iter().flat_map(|shape| &shape.dim).map(|axis| format!(" {}", axis.dim_value.unwrap_or(-1)));
        Some(format!("{kind}\t{}\t{}{}\n", value.name.as_ref()?, tensor.elem_type?.0, extents.collect::<String>()))
    };
    // A `Reshape` that leaves out `allowzero`, where that is optional, is marked for the parser.
    let is_optional = model.opset_import.first()?.version >= Some(14);
    let operator = |node: &NodeProto| match node.op_type.as_deref()? {
        "Reshape" if is_optional && node.attribute.is_empty() => Some("Reshape without allowzero".to_string()),
        other => Some(other.to_string()),
    };
    let inputs = graph.input.iter().filter(|input| graph.initializer.iter().all(|weights| weights.name != input.name));
    let nodes = graph
        .node
        .iter()
        .map(|node| Some(format!("node\t{}\t{}\n", node.domain.as_deref().unwrap_or(""), operator(node)?)));
    inputs
        .map(|input| tensor("input", input))
        .chain(graph.output.iter().map(|output| tensor("output", output)))
        .chain(nodes)
        .collect()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn compute_open(onnx: *const u8, size: usize) -> Option<Box<Graph>> {
    // SAFETY: the caller passes that many bytes.
    let bytes = unsafe { std::slice::from_raw_parts(onnx, size) }.to_vec();
    let description = CString::new(describe(ModelProto::parse_buf(&bytes).ok()?)?).ok()?;
    Some(Box::new(Graph { bytes, description, model: None, results: Vec::new() }))
}

#[unsafe(no_mangle)]
pub extern "C" fn compute_close(_: Option<Box<Graph>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn compute_describe(graph: &Graph) -> *const c_char {
    graph.description.as_ptr()
}

/// Both arrays are in the order of the description. The outputs last until the next run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn compute_run(graph: &mut Graph, inputs: *const Values, outputs: *mut Values) {
    let model = graph.model.get_or_insert_with(|| Model::load(std::mem::take(&mut graph.bytes)).unwrap());
    let input = |(index, id): (usize, &rten::NodeId)| -> (_, ValueOrView) {
        // SAFETY: the caller passes an entry for each input, with the data that its shape needs.
        let view = unsafe {
            let Values { rank, shape, data } = &*inputs.add(index);
            TensorView::from_data(&shape[..*rank], std::slice::from_raw_parts(*data, shape[..*rank].iter().product()))
        };
        let takes_bytes =
            model.node_info(*id).and_then(|info| info.dtype()) == Some(rten::ValueType::Tensor(rten::DataType::UInt8));
        (*id, if takes_bytes { view.map(|value| *value as u8).into() } else { view.into() })
    };
    let options = RunOptions::default().with_thread_pool(Some(Arc::new(ThreadPool::with_num_threads(2))));
    let results = model
        .run(model.input_ids().iter().enumerate().map(input).collect(), model.output_ids(), Some(options))
        .unwrap();
    graph.results.clear();
    for (index, result) in results.into_iter().enumerate() {
        let floats = match result {
            Value::FloatTensor(floats) => floats,
            Value::Int32Tensor(integers) => integers.map(|value| *value as f32),
            _ => panic!("the stand-in computes only floats and integers"),
        };
        let (rank, shape) = (floats.ndim(), std::array::from_fn(|axis| floats.shape().get(axis).copied().unwrap_or(0)));
        graph.results.push(floats.into_data());
        // SAFETY: the caller passes an entry for each output.
        unsafe { outputs.add(index).write(Values { rank, shape, data: graph.results[index].as_ptr() }) };
    }
}
