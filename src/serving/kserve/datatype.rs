//! The protocol's names for the types of a tensor's values.

use crate::vision::Element;

pub fn name(element: Element) -> &'static str {
    match element {
        Element::F32 => "FP32",
        Element::F16 => "FP16",
        Element::U8 => "UINT8",
        Element::I8 => "INT8",
        Element::I32 => "INT32",
        Element::I64 => "INT64",
        Element::Bool => "BOOL",
    }
}
