//! How the stand-in TensorRT reads and runs an ONNX graph. `network.cpp` is the other side. It
//! shares no code with tasuki's own handling of ONNX.

#![allow(unsafe_code, clippy::missing_safety_doc)]

mod objections;

use std::ffi::{CString, c_char};
use std::sync::Arc;

use rten::{Model, RunOptions, ThreadPool, Value, ValueOrView};
use rten_onnx::onnx::{DataType, ModelProto, NodeProto, TensorProto, ValueInfoProto};
use rten_tensor::{AsView, Layout, TensorView};

pub struct Graph {
    bytes: Vec<u8>,
    description: CString,
    objection: CString,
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
/// A line of `layer` has a node's inputs and its outputs. A line of `half` says that there are FP16 weights.
fn describe(model: ModelProto) -> Option<String> {
    let graph = model.graph?;
    let tensor = |kind: &str, value: &ValueInfoProto| {
        let tensor = value.r#type.as_ref()?.tensor_type.as_ref()?;
        let extents =
            tensor.shape.iter().flat_map(|shape| &shape.dim).map(|axis| format!(" {}", axis.dim_value.unwrap_or(-1)));
        Some(format!("{kind}\t{}\t{}{}\n", value.name.as_ref()?, tensor.elem_type?.0, extents.collect::<String>()))
    };
    let has_half_weights = graph.initializer.iter().any(|weights| weights.data_type == Some(DataType::FLOAT16));
    let inputs = graph.input.iter().filter(|input| graph.initializer.iter().all(|weights| weights.name != input.name));
    let nodes = graph
        .node
        .iter()
        .map(|node| Some(format!("node\t{}\t{}\n", node.domain.as_deref().unwrap_or(""), node.op_type.as_ref()?)));
    inputs
        .map(|input| tensor("input", input))
        .chain(graph.output.iter().map(|output| tensor("output", output)))
        .chain(nodes)
        .chain(
            graph.node.iter().map(|node| Some(format!("layer\t{}\t{}\n", node.input.join("|"), node.output.join("|")))),
        )
        .chain(has_half_weights.then(|| Some("half\tweights\t\n".into())))
        .collect()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn compute_open(onnx: *const u8, size: usize) -> Option<Box<Graph>> {
    // SAFETY: the caller passes that many bytes.
    let bytes = unsafe { std::slice::from_raw_parts(onnx, size) }.to_vec();
    let description = CString::new(describe(ModelProto::parse_buf(&bytes).ok()?)?).ok()?;
    Some(Box::new(Graph { bytes, description, objection: CString::default(), model: None, results: Vec::new() }))
}

#[unsafe(no_mangle)]
pub extern "C" fn compute_close(_: Option<Box<Graph>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn compute_describe(graph: &Graph) -> *const c_char {
    graph.description.as_ptr()
}

/// Before the first run. The text is empty if there is no objection, and lasts until the next call.
#[unsafe(no_mangle)]
pub extern "C" fn compute_objection(graph: &mut Graph, version: i32) -> *const c_char {
    let objection = objections::first(&ModelProto::parse_buf(&graph.bytes).unwrap(), version);
    graph.objection = CString::new(objection.unwrap_or_default()).unwrap();
    graph.objection.as_ptr()
}

/// For the fault `squares-overflow`: a power, or a tensor times itself, is infinite from 2¹⁶ on, as in FP16.
fn with_overflowing_squares(bytes: &[u8]) -> Vec<u8> {
    let mut model = ModelProto::parse_buf(bytes).unwrap();
    let graph = model.graph.as_mut().unwrap();
    // FP32 ends at 2¹²⁸. A smaller number comes back unchanged from this factor and its reciprocal.
    for (name, exponent) in [("standin up", 112), ("standin down", -112)] {
        let float_data = vec![2_f32.powi(exponent)];
        let data_type = Some(DataType::FLOAT);
        graph.initializer.push(TensorProto { name: Some(name.into()), data_type, float_data, ..Default::default() });
    }
    let times = |input: &str, factor: &str, output: &str| NodeProto {
        op_type: Some("Mul".into()),
        input: vec![input.into(), factor.into()],
        output: vec![output.into()],
        ..Default::default()
    };
    for mut node in std::mem::take(&mut graph.node) {
        let operator = node.op_type.as_deref().unwrap();
        if operator == "Pow" || operator == "Mul" && node.input[0] == node.input[1] {
            let output = node.output[0].clone();
            let [exact, raised] = ["exact", "raised"].map(|stage| format!("{output} {stage}"));
            node.output[0].clone_from(&exact);
            graph.node.extend([node, times(&exact, "standin up", &raised), times(&raised, "standin down", &output)]);
        } else {
            graph.node.push(node);
        }
    }
    model.write_buf().unwrap()
}

/// `rten` has opset 10's `Resize` only under its earlier name.
fn load(mut bytes: Vec<u8>) -> Model {
    if std::env::var("STANDIN_FAULT").is_ok_and(|fault| fault == "squares-overflow") {
        bytes = with_overflowing_squares(&bytes);
    }
    let mut model = ModelProto::parse_buf(&bytes).unwrap();
    if model.opset_import[0].version != Some(10) {
        return Model::load(bytes).unwrap();
    }
    let nodes = model.graph.iter_mut().flat_map(|graph| &mut graph.node);
    for node in nodes.filter(|node| node.op_type.as_deref() == Some("Resize")) {
        node.op_type = Some("Upsample".into());
    }
    Model::load(model.write_buf().unwrap()).unwrap()
}

/// Both arrays are in the order of the description. The outputs last until the next run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn compute_run(graph: &mut Graph, inputs: *const Values, outputs: *mut Values) {
    let model = graph.model.get_or_insert_with(|| load(std::mem::take(&mut graph.bytes)));
    let input = |(index, id): (usize, &rten::NodeId)| -> (_, ValueOrView) {
        // SAFETY: the caller passes an entry for each input, with the data that its shape needs.
        let view = unsafe {
            let Values { rank, shape, data } = &*inputs.add(index);
            TensorView::from_data(&shape[..*rank], std::slice::from_raw_parts(*data, shape[..*rank].iter().product()))
        };
        match model.node_info(*id).and_then(|info| info.dtype()) {
            Some(rten::ValueType::Tensor(rten::DataType::UInt8)) => (*id, view.map(|value| *value as u8).into()),
            Some(rten::ValueType::Tensor(rten::DataType::Int32)) => (*id, view.map(|value| *value as i32).into()),
            _ => (*id, view.into()),
        }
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
