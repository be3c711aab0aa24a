//! `MeanColor` as quantisers write it, with `QuantizeLinear` and `DequantizeLinear` around its convolutions.

use rten_onnx::onnx::*;

use super::network::{MeanColor, floats, int, integers, node};

/// Each form gives exactly the colour that it sees, if that is made of even numbers below 255.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QuantisedColor {
    /// As NVIDIA's tools write it: signed, with a zero point of 0, and weights that are floats in the file.
    Nvidia,
    /// As ONNX Runtime writes it when told to be symmetric: weights in INT8 and biases in INT32.
    Symmetric,
    /// The same with unsigned activations, which TensorRT cannot run in INT8.
    Unsigned,
}

impl QuantisedColor {
    pub fn onnx(self) -> Vec<u8> {
        let mut model = ModelProto::parse_buf(&MeanColor::default().onnx()).unwrap();
        let graph = model.graph.as_mut().unwrap();
        let activations = if self == Self::Unsigned { DataType::UINT8 } else { DataType::INT8 };
        graph.initializer.extend([
            floats("step", &[], &[2.0]),
            integers("zero", activations, &[], &[0]),
            floats("unit_steps", &[3], &[1.0 / 64.0, 1.0 / 32.0, 1.0 / 16.0]),
            integers("unit_zeros", DataType::INT8, &[3], &[0; 3]),
            integers("unit_integers", DataType::INT8, &[3, 3, 1, 1], &[64, 0, 0, 0, 32, 0, 0, 0, 16]),
            floats("bias_step", &[], &[0.125]),
            integers("bias_zero", DataType::INT32, &[], &[0]),
            integers("bias_integers", DataType::INT32, &[3], &[0; 3]),
        ]);
        for mut original in std::mem::take(&mut graph.node) {
            if original.op_type.as_deref() == Some("Conv") {
                graph.node.extend(self.inputs_of(&mut original));
            }
            graph.node.push(original);
        }
        model.write_buf().unwrap()
    }

    /// Gives the convolution quantised inputs, and returns the nodes that make them.
    fn inputs_of(self, convolution: &mut NodeProto) -> Vec<NodeProto> {
        let [bytes, input, kernel_bytes, kernel, bias] = ["bytes", "input", "kernel_bytes", "kernel", "bias"]
            .map(|part| format!("{}_{part}", convolution.output[0]));
        let mut nodes = vec![
            node("QuantizeLinear", &[&convolution.input[0], "step", "zero"], &bytes, Vec::new()),
            node("DequantizeLinear", &[&bytes, "step", "zero"], &input, Vec::new()),
        ];
        convolution.input = vec![input, kernel.clone()];
        let by_channel =
            |operator, input, output| node(operator, &[input, "unit_steps", "unit_zeros"], output, int("axis", 0));
        if self == Self::Nvidia {
            nodes.push(by_channel("QuantizeLinear", "unit", &kernel_bytes));
            nodes.push(by_channel("DequantizeLinear", &kernel_bytes, &kernel));
        } else {
            nodes.push(by_channel("DequantizeLinear", "unit_integers", &kernel));
            nodes.push(node("DequantizeLinear", &["bias_integers", "bias_step", "bias_zero"], &bias, Vec::new()));
            convolution.input.push(bias);
        }
        nodes
    }
}
