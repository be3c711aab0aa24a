//! A model's file as bytes, or why it is not one.

use std::io::ErrorKind;
use std::path::Path;

use bytes::Bytes;

use super::limits::MAX_MODEL_BYTES;
use crate::error::{Context, Result, refuse};

pub fn read_model_bytes(path: &Path) -> Result<Bytes> {
    let shown = path.display();
    match std::fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            refuse!("{shown} does not exist. Check the path: it is relative to the configuration file")
        }
        Ok(found) if !found.is_file() => refuse!("{shown} is not a file. Name the model's .onnx or .engine file"),
        Ok(found) if found.len() == 0 => refuse!("{shown} is empty. Download or copy it again"),
        Ok(found) if found.len() > MAX_MODEL_BYTES => {
            refuse!("{shown} is larger than the limit of 2 GiB for a model file")
        }
        _ => {}
    }
    let bytes = std::fs::read(path).or_refuse(format!("cannot read {shown}"))?;
    if bytes.starts_with(b"version https://git-lfs") {
        refuse!("{shown} is a Git LFS pointer, not the model. Run `git lfs pull` in its repository");
    }
    let start = bytes[..bytes.len().min(64)].trim_ascii_start().to_ascii_lowercase();
    if start.starts_with(b"<!doctype") || start.starts_with(b"<html") {
        refuse!("{shown} is a web page, not the model. Download it from the page's \"raw\" or \"download\" link");
    }
    Ok(bytes.into())
}
