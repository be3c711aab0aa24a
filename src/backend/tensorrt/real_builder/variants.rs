//! Every form in which tasuki may hand one model to a TensorRT.

use std::collections::HashSet;

use crate::backend::tensorrt::operators::{Adapted, SHIPPED, Target};
use crate::backend::tensorrt::version::Version;
use crate::error::Result;
use crate::model::{HalfPrecision, Onnx, Sliced, Slicer};

/// With three, one slice has a cut at each end.
const SLICES: usize = 3;

/// Each TensorRT that JetPack has shipped, from the oldest. A quantised model also depends on the GPU.
pub fn targets(onnx: &Onnx) -> Vec<Target> {
    let mut targets = Vec::new();
    for (number, _) in SHIPPED {
        let target = Target { version: Version::from_number(number), has_plugins: false, has_int8: false };
        targets.push(target);
        if onnx.is_quantised() {
            targets.push(Target { has_int8: true, ..target });
        }
    }
    targets
}

pub struct Variants {
    pub whole: Sliced,
    /// It is an error if the model cannot be cut.
    pub sliced: Result<Sliced>,
    /// These stand for tensors that overflow in FP16. One set of them crosses a cut, and another is inside a slice.
    overflowing: HashSet<String>,
}

impl Variants {
    pub fn new(onnx: &Onnx, needs_batch_axis: bool) -> Self {
        let slicer = Slicer::new(onnx, SLICES, needs_batch_axis);
        let cut = |count: usize| {
            let slicer = slicer.as_ref().map_err(Clone::clone)?;
            slicer.cut(count.min(slicer.max_slices()))
        };
        let sliced = cut(SLICES);
        let mut overflowing = cut(2).map(|halves| halves.carried).unwrap_or_default();
        if let Ok(sliced) = &sliced {
            overflowing.extend(sliced.parts[0].outputs().into_iter().map(|output| output.name));
        }
        Self { whole: Sliced::whole(onnx), sliced, overflowing }
    }

    /// Makes each part's graph in each precision, as `Builder` does, and gives it to `take` with a title.
    pub fn hand_over(&self, sliced: &Sliced, target: Target, take: &mut dyn FnMut(&str, &[u8])) -> Result<()> {
        let parts: Vec<Adapted> = sliced.parts.iter().map(|part| Adapted::new(part, target)).collect::<Result<_>>()?;
        for (index, part) in parts.iter().enumerate() {
            let onnx = &part.lowered.onnx;
            let ports = onnx.inputs().into_iter().chain(onnx.outputs()).map(|port| port.name);
            let carried: HashSet<String> = ports.filter(|name| sliced.carried.contains(name)).collect();
            let mixed = HalfPrecision { carried: &carried - &self.overflowing, overflowing: self.overflowing.clone() };
            let half = HalfPrecision { carried, overflowing: HashSet::new() };
            let mut precisions = vec![("FP32", None), ("FP16", Some(&half))];
            // The slices have every change of type that the whole would have, and also those at their ports.
            if parts.len() > 1 {
                precisions.push(("mixed precision", Some(&mixed)));
            }
            for (precision, half) in precisions {
                take(&format!("part {} of {} in {precision}", index + 1, parts.len()), &part.for_parser(half));
            }
        }
        Ok(())
    }
}
