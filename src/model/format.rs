//! What kind of model a file's name says it holds.

use std::fmt::Display;
use std::path::Path;

use crate::error::{Result, refuse};

const OTHER_FRAMEWORKS: [&str; 9] = ["pt", "pth", "weights", "safetensors", "tflite", "h5", "pb", "caffemodel", "uff"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Onnx,
    Engine,
    /// Another framework's file, with this extension.
    Other(&'static str),
}

impl Format {
    /// Returns `None` if the extension is not a model's.
    pub fn of(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_string_lossy().to_lowercase() {
            "onnx" => Some(Self::Onnx),
            "engine" | "plan" | "trt" => Some(Self::Engine),
            extension => OTHER_FRAMEWORKS.into_iter().find(|other| *other == extension).map(Self::Other),
        }
    }

    pub fn check_runnable(self, file: impl Display) -> Result<()> {
        let Self::Other(extension) = self else { return Ok(()) };
        let example =
            if extension == "pt" { ", as with Ultralytics' `yolo export model=FILE format=onnx`" } else { "" };
        refuse!(
            "{file} is a .{extension} file, and only .onnx and .engine files can be run. Export the model to ONNX{example}"
        )
    }
}
